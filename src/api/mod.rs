//! What callers send and get back, on every interface.
//!
//! A front end wraps a request in a [`call::Call`]; the daemon answers with a
//! [`Reply`] or an [`Error`], which [`text`] renders for readers.

pub mod args;
pub mod call;
mod error;
mod reply;
mod run;
mod text;

pub use error::{Code, Error, Refusal, Result};
pub use reply::*;
pub use run::*;

/// The word that a unit variant has on the wire.
pub fn word(variant: &impl serde::Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(word)) => word,
        other => unreachable!("not a unit variant: {other:?}"),
    }
}
