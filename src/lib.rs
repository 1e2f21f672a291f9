//! Persistent terminals, and a supervisor for coding agents' TUIs.
//!
//! An operation reaches its terminal at most once, its receipt tells the truth,
//! and its result can always be fetched again. `docs/design.md` says how, and maps
//! these modules. The interface is the binary's: this library is not a public API.

mod agent;
mod api;
mod cli;
mod client;
mod config;
mod crash;
mod daemon;
mod dashboard;
mod environment;
mod frame;
mod guard;
mod holder;
mod home;
mod http;
mod logging;
mod mcp;
mod os;
mod output;
mod plan;
mod receipts;
mod screen;
mod secrets;
mod shell;
mod worktree;

pub use cli::run;

/// Property tests see the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
