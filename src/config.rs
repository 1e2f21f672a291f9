//! Settings, from `config.toml` and the caller's environment.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;

use serde::Deserialize;

use crate::api::{Code, Result};
use crate::guard;
use crate::home::Home;

/// These hold for no one call, so the daemon takes them from the front end that starts it.
pub const DAEMON_VARIABLES: [&str; 2] = ["PTYARD_MAX_IDLE_SECONDS", "PTYARD_RETENTION_SECONDS"];
const DAY: u64 = 24 * 60 * 60;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub limits: Limits,
    pub output: Output,
    pub guard: Arc<guard::Settings>,
    pub sandbox: Sandbox,
    pub dashboard: Dashboard,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dashboard {
    /// Whether `ptyard mcp` starts it.
    pub start: bool,
    /// 0 takes a free one.
    pub port: u16,
}

/// The defaults of `pty_open`'s `sandbox` and `network`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub enabled: bool,
    pub network: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    /// Whether long output keeps its relevant lines, rather than only its ends.
    pub reduce: bool,
    pub redact: bool,
}

impl Default for Output {
    fn default() -> Self {
        Self { reduce: true, redact: true }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub max_input_bytes: NonZeroU64,
    pub max_sessions: NonZeroU64,
    pub max_log_bytes: NonZeroU64,
    pub max_wait_seconds: NonZeroU64,
    pub max_agent_depth: NonZeroU64,
    pub max_idle_seconds: NonZeroU64,
    pub retention_seconds: NonZeroU64,
}

impl Default for Limits {
    fn default() -> Self {
        let limit = |value| NonZeroU64::new(value).expect("defaults are not zero");
        Self {
            max_input_bytes: limit(1 << 20),
            max_sessions: limit(500),
            max_log_bytes: limit(256 << 20),
            max_wait_seconds: limit(3600),
            max_agent_depth: limit(3),
            max_idle_seconds: limit(DAY),
            retention_seconds: limit(30 * DAY),
        }
    }
}

impl Config {
    /// The file's settings, with limits overridden by `PTYARD_*` variables.
    pub fn load(home: &Home, variables: &BTreeMap<String, String>) -> Result<Self> {
        let file = &home.config();
        let invalid = |problem| Code::InvalidArgument.error(format!("{problem}\nCorrect it and repeat the call."));
        let mut config: Self = match std::fs::read_to_string(file) {
            Ok(text) => toml::from_str(&text).map_err(|error| invalid(format!("{}: {error}", file.display())))?,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Self::default(),
            Err(error) => return Err(invalid(format!("cannot read {}: {error}", file.display()))),
        };
        // A worktree is judged by the folder that it is made from.
        Arc::get_mut(&mut config.guard).expect("it is new").allow_folder(home.worktrees());
        let limits = &mut config.limits;
        for (name, limit) in [
            ("PTYARD_MAX_INPUT_BYTES", &mut limits.max_input_bytes),
            ("PTYARD_MAX_SESSIONS", &mut limits.max_sessions),
            ("PTYARD_MAX_LOG_BYTES", &mut limits.max_log_bytes),
            ("PTYARD_MAX_WAIT_SECONDS", &mut limits.max_wait_seconds),
            ("PTYARD_MAX_AGENT_DEPTH", &mut limits.max_agent_depth),
            (DAEMON_VARIABLES[0], &mut limits.max_idle_seconds),
            (DAEMON_VARIABLES[1], &mut limits.retention_seconds),
        ] {
            if let Some(value) = variables.get(name) {
                let not_a_number = |_| invalid(format!("{name} must be a whole number above 0, not {value:?}."));
                *limit = value.trim().parse().map_err(not_a_number)?;
            }
        }
        Ok(config)
    }
}
