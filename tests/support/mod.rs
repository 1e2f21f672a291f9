//! What the tests and the benchmark share: a scratch installation, an MCP client and a mock model.

// Each of them uses a different part.
#![allow(dead_code)]

pub mod http;
pub mod mcp;
pub mod model;
pub mod tmux;
pub mod vendors;
mod wire;
mod yard;

use std::time::Duration;

pub use yard::*;

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Asserts that a JSON object has these fields with these values; `null` means absent.
#[macro_export]
macro_rules! assert_has {
    ($actual:expr, $($expected:tt)+) => {{
        let (actual, expected) = (&$actual, serde_json::json!($($expected)+));
        for (key, value) in expected.as_object().unwrap() {
            assert!(actual[key] == *value, "{key} should be {:.300} in {:.9000}", value.to_string(), actual.to_string());
        }
    }};
}

/// Asserts that a result is an error with this code, whose message has these words.
#[track_caller]
pub fn assert_error(result: &serde_json::Value, code: &str, words: &str) {
    assert!(result["error"]["code"] == code && text(&result["error"]["message"]).contains(words), "{result}");
}

#[track_caller]
pub fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// A run's status and its steps', as `failed: passed failed`.
#[track_caller]
pub fn statuses(report: &serde_json::Value) -> String {
    let steps = report["steps"].as_array().unwrap_or_else(|| panic!("{report} is not a run's report"));
    format!(
        "{}: {}",
        text(&report["status"]),
        steps.iter().map(|step| text(&step["status"])).collect::<Vec<_>>().join(" ")
    )
}

/// Property tests see the same cases on every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
