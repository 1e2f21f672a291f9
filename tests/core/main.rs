//! Tests of the real binary that need nothing but bash.

mod bad_requests;
mod cli;
mod guard;
mod housekeeping;
mod http;
mod layers;
mod machine;
mod mcp;
mod plans;
mod profiles;
mod reading;
mod restarts;
mod retries;
mod secrets;
mod setup;
mod state;
#[path = "../support/mod.rs"]
mod support;
mod terminals;
