//! The process that owns one terminal, and the daemon's way to reach it.
//!
//! A holder is small and single-threaded, and outlives the daemon. Its [`server`]
//! answers the [`protocol`] for one [`terminal`]; the daemon talks to it over a [`Link`].

mod client;
mod console;
mod link;
pub mod protocol;
mod rest;
mod server;
mod teardown;
mod terminal;
mod trial;
mod typist;
mod viewer;
mod window;

pub use link::{Gone, Link, spawn};
pub use rest::resting_status;
pub use server::run;
pub use teardown::{TERMINAL_VARIABLE, end_strays, strays};
pub use trial::trial;
pub use window::Window;
