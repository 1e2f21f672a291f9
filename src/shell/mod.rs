//! When a command or a program has finished, and when it is asking for input.
//!
//! A shell that has had our [`setup`] prints [`marks`]. The [`ledger`] turns marks,
//! kernel evidence (see [`waiting`]) and exits into a [`note`] for each input, and
//! [`typing`] says which bytes deliver a text exactly. The holder supplies the events.

pub mod draft;
mod echo;
pub mod ledger;
pub mod marks;
pub mod note;
pub mod setup;
pub mod typing;
pub mod waiting;
