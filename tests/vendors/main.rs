//! Tests on the real vendor CLIs, against the mock model. Run them with `scripts/test`.

mod as_clients;
mod attach;
mod codex;
mod conformance;
mod docs;
mod plans;
mod recovery;
#[path = "../support/mod.rs"]
mod support;
mod teams;
mod web;

use serde_json::{Value, json};

/// The arguments of a trusted launch that waits to its end, with `more` added.
fn launch(prompt: &str, more: Value) -> Value {
    let mut arguments = json!({"prompt": prompt, "trust": true, "timeout": 100});
    arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    arguments
}
