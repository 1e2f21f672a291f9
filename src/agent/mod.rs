//! Driving other agents' TUIs.
//!
//! A [`profile`] from the [`registry`] says everything about a vendor that is
//! data. A [`launch`] is planned from it and checked by [`preflight`]; the
//! [`gate`] says what the screen shows, and [`dialog`] how to answer it; and a [`turn`] is judged from the vendor's
//! own [`records`], whose readers are the only code that knows a vendor.

pub mod dialog;
pub mod gate;
pub mod launch;
pub mod preflight;
pub mod profile;
pub mod prompt;
pub mod records;
pub mod registry;
pub mod turn;
