//! Results. Models read these as JSON, so fields with nothing to say are left out.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

use super::RunReport;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    Receipt(Box<Receipt>),
    /// The receipt of an agent's turn, which a front end may wait for in its own way.
    Turn(Box<Receipt>),
    Results(Vec<Receipt>),
    Reading(Box<Reading>),
    Sessions(Vec<SessionSummary>),
    Health(Health),
    Address(Address),
    Run(RunReport),
    Runs(Vec<RunReport>),
}

impl Reply {
    /// The tool's structured result.
    pub fn to_json(&self) -> Value {
        match self {
            Self::Receipt(receipt) | Self::Turn(receipt) => json!(receipt),
            Self::Results(results) => json!({ "results": results }),
            Self::Reading(reading) => json!(reading),
            Self::Sessions(sessions) => json!({ "sessions": sessions }),
            Self::Health(health) => json!(health),
            Self::Address(address) => json!(address),
            Self::Run(run) => json!(run),
            Self::Runs(runs) => json!({ "runs": runs }),
        }
    }
}

/// What is known about one operation.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    pub operation_id: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub session_id: String,
    pub status: Status,
    pub outcome: Option<Outcome>,
    pub exit_code: Option<i32>,
    /// A stable word for why it did not complete.
    pub reason: Option<String>,
    /// The reason in full, in the vendor's words where it gave any.
    pub message: Option<String>,
    /// The guard's rule that refused it, or whose refusal was confirmed.
    pub rule: Option<String>,
    pub justification: Option<String>,
    pub evidence: Option<Evidence>,
    pub input: Option<Input>,
    #[serde(flatten)]
    pub shown: Shown,
    pub conversation_id: Option<String>,
    pub model: Option<String>,
    pub usage: Option<Usage>,
    pub changes: Option<Changes>,
    /// When a usage limit ends, in the vendor's words.
    pub resets: Option<String>,
    /// The other operations whose prompts were part of the same turn.
    pub joined: Option<Vec<String>>,
    /// The kinds of work that the agent still had running when the turn ended.
    pub background: Option<Vec<String>>,
    /// How the prompt that the vendor recorded differs from the one that was sent.
    pub altered: Option<String>,
    /// Whether a person typed in its terminal while it was under way.
    pub touched: Option<bool>,
    /// Processes that a close could not end.
    pub survivors: Option<Vec<i32>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replayed: bool,
    /// When an agent's operation was accepted.
    pub created_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub hint: Option<String>,
}

/// Output, cut to the caller's budget, with the way to the rest.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shown {
    pub output: Option<String>,
    pub omitted_lines: Option<u64>,
    /// Values for `pty_read`'s `lines` that fetch what was left out or cut short.
    pub omitted_ranges: Option<Vec<String>>,
    /// Bytes of the requested output that the log no longer holds.
    pub dropped_bytes: Option<u64>,
    /// The `offset` for `op_result` that continues an answer.
    pub next_offset: Option<usize>,
    /// How many markers stand for secrets in the reply.
    pub redacted: Option<usize>,
}

impl Shown {
    pub fn whole(text: String) -> Self {
        Self { output: Some(text), ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Queued,
    Running,
    NeedsInput,
    Completed,
    Failed,
    Interrupted,
    NotDelivered,
    Unknown,
}

impl Status {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::NeedsInput)
    }

    /// Whether waiting longer is pointless unless the caller acts.
    pub fn ends_wait(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

/// What ended a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    Exit,
    Mark,
    Record,
    Prompt,
    Reading,
    Screen,
    Until,
    Quiet,
    Timeout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Closed,
    AlreadyClosed,
}

/// What a program is asking for.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    pub kind: InputKind,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The command to approve, exactly, where the vendor's record has it. The screen may wrap or cut it.
    pub command: Option<String>,
    /// What the guard makes of the command to approve.
    pub guard: Option<Verdict>,
    /// For `agent_answer`. No other dialog has it, not even a later one with the same text.
    pub request_id: Option<String>,
    pub choices: Option<Vec<String>>,
}

impl Input {
    pub fn new(kind: InputKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), command: None, guard: None, request_id: None, choices: None }
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub allowed: bool,
    pub rule: Option<String>,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InputKind {
    Line,
    Password,
    Prompt,
    Screen,
    Approval,
    Question,
    Trust,
    Login,
}

/// Tokens used by one turn. `input_tokens` includes the cached ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens += more.input_tokens;
        self.cached_input_tokens += more.cached_input_tokens;
        self.output_tokens += more.output_tokens;
    }
}

/// What has changed in a worktree since it was set up, as git measures it.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub branch: String,
    pub path: String,
    pub files: Vec<ChangedFile>,
    pub omitted_files: Option<usize>,
    /// Whether the branch lacks some of them.
    pub uncommitted: Option<bool>,
}

impl Changes {
    pub fn count(&self) -> usize {
        self.files.len() + self.omitted_files.unwrap_or(0)
    }
}

/// A binary file has no counts of lines.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: String,
    pub added: Option<u64>,
    pub removed: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionState {
    Starting,
    Idle,
    Busy,
    NeedsInput,
    Exited,
    Unknown,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    pub session_id: String,
    pub state: SessionState,
    pub exit_code: Option<i32>,
    pub evidence: Option<Evidence>,
    pub input: Option<Input>,
    #[serde(flatten)]
    pub shown: Shown,
    pub cursor: u64,
    pub hint: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionSummary {
    pub session_id: String,
    pub state: SessionState,
    /// What it is asking.
    pub input: Option<Input>,
    pub exit_code: Option<i32>,
    pub launcher: Option<String>,
    pub command: Option<String>,
    pub sandbox: Option<bool>,
    /// The run of a plan that it belongs to.
    pub run_id: Option<String>,
    /// The session in which the caller that opened it was running.
    pub parent: Option<String>,
    pub conversation_id: Option<String>,
    pub cwd: String,
    pub last_operation: String,
    /// How many people are attached.
    pub viewers: Option<usize>,
    pub output_bytes: Option<u64>,
    pub idle_seconds: Option<u64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Health {
    pub version: String,
    pub daemon_pid: u32,
    pub home: String,
    pub store: StoreHealth,
    pub launchers: Vec<LauncherHealth>,
    /// Settings and profiles that could not be loaded.
    pub problems: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoreHealth {
    pub ok: bool,
    pub format: u32,
    pub bytes: u64,
    pub sessions: usize,
    pub open_operations: usize,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LauncherHealth {
    pub name: String,
    pub ok: bool,
    pub executable: Option<String>,
    pub version: Option<String>,
    /// Checks that would stop a launch.
    pub failures: Option<Vec<String>>,
    /// Doubts that would not.
    pub notes: Option<Vec<String>>,
}

/// The dashboard's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Address {
    pub url: String,
    pub hint: String,
}

/// A list for a field that is left out when empty.
pub fn non_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    (!items.is_empty()).then_some(items)
}
