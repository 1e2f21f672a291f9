//! Each tool's arguments. The doc comments are the descriptions that models and
//! `--help` show, and every model pays for them in every conversation: keep them short.
//!
//! Serializing one of these gives the request's identity for retries, so fields
//! that only shape the wait or the reply are `skip_serializing`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use super::{Code, Result};

pub type Arguments = Map<String, Value>;

/// Reads a tool's arguments, naming the one that is wrong. A null counts as absent.
pub fn parse<T: DeserializeOwned>(tool: &str, mut arguments: Arguments) -> Result<T> {
    arguments.retain(|_, value| !value.is_null());
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        let problem: String = error.to_string().chars().take(500).collect();
        Code::InvalidArgument.error(format!("{problem}. Correct the arguments of {tool} and call it again."))
    })
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Open {
    /// Becomes the session_id
    pub session_name: Option<String>,
    /// Program to run; default: the user's shell
    pub command: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
    pub cwd: Option<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub cols: Option<u16>,
    pub rows: Option<u16>,
    /// Confine writes to cwd and temp, with no network
    pub sandbox: Option<bool>,
    /// Allow network in the sandbox
    pub network: Option<bool>,
    #[serde(skip_serializing)]
    pub operation_id: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Send {
    pub session_id: String,
    pub text: String,
    /// Press Enter after it; default true
    pub enter: Option<bool>,
    /// Seconds to wait (25); the work goes on after it
    #[serde(skip_serializing)]
    pub timeout: Option<f64>,
    /// Stop waiting when output matches this regex
    #[serde(skip_serializing)]
    pub until: Option<String>,
    /// Stop waiting after this many silent seconds
    #[serde(skip_serializing)]
    pub quiet: Option<f64>,
    /// The nested program (ssh, docker exec) is a shell: get exit codes in it
    pub mark: Option<bool>,
    /// Default: reject for terminals; for agents steer, or else queue
    #[serde(skip_serializing)]
    pub when_busy: Option<WhenBusy>,
    /// Run an agent's own command, such as /compact
    pub verbatim: Option<bool>,
    #[serde(skip_serializing)]
    pub max_chars: Option<usize>,
    /// Your id for this call; a repeat replays it
    #[serde(skip_serializing)]
    pub operation_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WhenBusy {
    Reject,
    Queue,
    Steer,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Read {
    pub session_id: String,
    /// From an earlier read; default: where the last read or send ended
    pub cursor: Option<u64>,
    /// Seconds to wait for output (0)
    pub timeout: Option<f64>,
    /// Wait for output matching this regex
    pub until: Option<String>,
    /// Wait for this many silent seconds
    pub quiet: Option<f64>,
    /// The rendered screen
    #[serde(default)]
    pub screen: bool,
    /// Lines of the whole log: "100:200", ":50", "-50:"
    pub lines: Option<String>,
    /// Numbered lines of the whole log that match this regex
    pub grep: Option<String>,
    /// Lines around each match (2)
    pub context: Option<u8>,
    /// Unreduced, with escape codes
    #[serde(default)]
    pub raw: bool,
    pub max_chars: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Key {
    pub session_id: String,
    /// Such as ["C-c"] or ["Down","Enter"]
    pub keys: Vec<String>,
    #[serde(skip_serializing)]
    pub operation_id: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Close {
    pub session_id: String,
    /// Sent first (TERM); KILL follows after 2 s
    pub signal: Option<String>,
    #[serde(skip_serializing)]
    pub operation_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Confirm {
    pub operation_id: String,
    pub text: String,
    /// Why it is meant; kept on record
    pub justification: String,
    pub timeout: Option<f64>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Launch {
    pub prompt: Option<String>,
    pub session_name: Option<String>,
    pub cwd: Option<String>,
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    /// Default: the user's
    pub access: Option<Access>,
    /// Trust cwd; its config may run code
    #[serde(default)]
    pub trust: bool,
    /// Work in a new git worktree
    pub worktree: Option<bool>,
    pub worktree_copy: Option<Vec<String>>,
    pub worktree_setup: Option<String>,
    /// An earlier conversation_id
    pub resume: Option<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing)]
    pub timeout: Option<f64>,
    #[serde(skip_serializing)]
    pub operation_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    ReadOnly,
    Workspace,
    Full,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    pub session_id: String,
    pub request_id: String,
    /// One of its choices; approve is for this once
    pub choice: Option<String>,
    /// Your own answer to a question
    pub text: Option<String>,
    /// Seconds to wait (25)
    #[serde(skip_serializing)]
    pub timeout: Option<f64>,
}

impl Answer {
    /// A request has one answer, so its id serves for the operation.
    pub fn operation_id(request_id: &str) -> String {
        format!("answer-{request_id:.100}")
    }
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Configure {
    pub session_id: String,
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Results {
    pub operation_ids: Vec<String>,
    /// Seconds to wait (0)
    pub timeout: Option<f64>,
    /// Default: all
    pub wait: Option<WaitFor>,
    /// A receipt's next_offset, to continue a long answer
    pub offset: Option<usize>,
    pub max_chars: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaitFor {
    All,
    Any,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub path: String,
    /// The same id rejoins the run
    pub run_id: Option<String>,
    #[serde(default)]
    pub vars: BTreeMap<String, String>,
    /// Steps to run again; "*": all failed
    #[serde(default)]
    pub retry: Vec<String>,
    #[serde(default)]
    pub stop: bool,
    pub timeout: Option<f64>,
    /// The rest are the command line's.
    #[serde(default)]
    #[schemars(skip)]
    pub accept: Vec<String>,
    #[serde(default)]
    #[schemars(skip)]
    pub dry_run: bool,
    #[schemars(skip)]
    pub shard: Option<(usize, usize)>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Runs {
    pub run_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Receipts {
    pub session_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}
