//! What the store holds, as JSON. These types are the on-disk format: a change
//! that old records would not parse under needs a new format number and a migration.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use uuid::Uuid;

use crate::api::args::{Access, Arguments};
use crate::api::{Error, Receipt, RunStatus, Status, StepReport};
use crate::output::Excerpt;
use crate::screen::Size;
use crate::worktree::Diff;

#[skip_serializing_none]
#[derive(Clone, Serialize, Deserialize)]
pub struct Operation {
    /// A keyed hash: enough to recognise a retry, without keeping what was typed.
    pub request: String,
    pub terminal: Uuid,
    pub created_at: Timestamp,
    pub work: Work,
    /// Without its output, which is cut to each caller's budget from `output`.
    pub receipt: Receipt,
    pub output: Option<Output>,
    /// The error that the call ended with, before any effect. The id is then free.
    pub refused: Option<Error>,
    pub hold: Option<Hold>,
    /// The session's operation before it.
    pub previous: Option<String>,
}

/// A call that the tripwire has refused, as far as `pty_confirm` needs it to make the call again.
#[skip_serializing_none]
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Hold {
    pub rule: String,
    pub tool: String,
    /// Without the text, of which only a keyed hash is kept.
    pub arguments: Arguments,
    pub text_hash: String,
    pub refused_at: Timestamp,
    /// The session's last input then.
    pub after: String,
    /// How often people had typed in it.
    pub people_inputs: u64,
    /// Set once it has been confirmed.
    pub justification: Option<String>,
}

impl Operation {
    pub fn id(&self) -> &str {
        &self.receipt.operation_id
    }

    /// The operation as it is kept once final: without its prompt.
    pub fn settled(&self, receipt: Receipt, output: Option<Output>, refused: Option<Error>) -> Self {
        let work = match &self.work {
            Work::Turn(turn) => Work::Turn(Turn { launch: turn.launch, ..Turn::default() }),
            other => other.clone(),
        };
        Self {
            request: self.request.clone(),
            work,
            receipt,
            output,
            refused,
            hold: self.hold.clone(),
            previous: self.previous.clone(),
            ..*self
        }
    }
}

/// What is kept of an operation for good, so that its id never runs again.
#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Tombstone {
    pub operation_id: String,
    pub status: Status,
    pub exit_code: Option<i32>,
    pub created_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

impl std::fmt::Display for Tombstone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (id, status, at) =
            (&self.operation_id, crate::api::word(&self.status), self.finished_at.unwrap_or_default());
        write!(f, "Operation {id:?} ended as {status} at {at:.0}, and its receipt has expired (retention_seconds).")
    }
}

/// What a new daemon needs in order to take an operation over.
#[derive(Clone, Serialize, Deserialize)]
pub enum Work {
    Open,
    Send,
    Keys,
    Close { signal: Option<i32> },
    Turn(Turn),
    Answer(Answer),
    Restart(Restart),
}

impl Work {
    /// The operation that this lets go on.
    pub fn held(&self) -> Option<&str> {
        match self {
            Self::Answer(Answer { held, .. }) | Self::Restart(Restart { held, .. }) => held.as_deref(),
            _ => None,
        }
    }
}

/// An answer to an agent's dialog.
#[derive(Clone, Serialize, Deserialize)]
pub struct Answer {
    /// The operation that the dialog held up.
    pub held: Option<String>,
    pub denies: bool,
    /// Whether it is given by closing the session.
    pub closes: bool,
}

/// Starting an agent again in its terminal. The session takes these on once that has happened.
#[derive(Clone, Serialize, Deserialize)]
pub struct Restart {
    pub choices: Choices,
    pub conversation: Option<String>,
    /// The operation that waits at the trust screen, if that is the reason.
    pub held: Option<String>,
}

/// What a launch chose, and a restart chooses again.
#[skip_serializing_none]
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Choices {
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    pub access: Option<Access>,
    pub trust: bool,
    /// The names of the variables that the caller set, which outrank the profile's.
    pub own_variables: Vec<String>,
}

#[skip_serializing_none]
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Turn {
    /// Whether the operation also starts the agent.
    pub launch: bool,
    /// Kept until the operation settles.
    pub prompt: Option<String>,
    /// Whether it is one of the vendor's own commands.
    #[serde(default)]
    pub verbatim: bool,
    /// The operation that must complete first or, to be steered, be under way.
    pub after: Option<String>,
    #[serde(default)]
    pub steers: bool,
    /// The turns that the agent had in hand when this was queued. None of them may end badly either.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub behind: Vec<String>,
    /// The length of the vendor's record just before typing. While this is unset, nothing has been typed.
    pub record_offset: Option<u64>,
    /// The same for the terminal's log.
    pub log_offset: Option<u64>,
    /// How a turn has ended, while its session is being closed: that destroys the evidence.
    pub outcome: Option<Box<(Receipt, Option<Output>)>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Output {
    /// An agent's answer or a screen, whole.
    Text(String),
    Terminal {
        span: Range<u64>,
        excerpt: Excerpt,
        /// Kept too if it differs, since a secret cannot be recognised once it has been cut.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        redacted: Option<Excerpt>,
        resume_at: u64,
    },
}

#[skip_serializing_none]
#[derive(Clone, Serialize, Deserialize)]
pub struct Session {
    pub name: String,
    pub terminal: Uuid,
    /// The closed terminal that had the name before.
    pub replaced: Option<Uuid>,
    /// Whether the caller chose the name.
    pub is_named: bool,
    /// Whether the session ends with its first operation, as a script's unnamed launch and a plan's command do.
    pub is_one_shot: bool,
    pub launcher: Option<String>,
    pub choices: Option<Choices>,
    pub parent: Option<String>,
    /// The program, without its arguments, which may hold secrets.
    pub command: String,
    pub cwd: String,
    /// What `~` stands for in it.
    pub home: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sandboxed: bool,
    /// The run of a plan that it belongs to.
    pub run: Option<String>,
    /// The worktree that was made for it, and goes with it if it is untouched.
    pub worktree: Option<String>,
    pub size: Size,
    pub opened_by: String,
    pub last_operation: String,
    /// The last operation whose input was, or was about to be, typed.
    pub last_input: String,
    /// The last prompt in an agent's queue.
    pub last_turn: Option<String>,
    /// Whether a caller has put text in an agent's composer, which is then not ours to clear.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_draft: bool,
    /// Whether an agent's conversation has had a prompt, here or before it was resumed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_history: bool,
    /// Where an agent's vendor keeps its records.
    pub record_root: Option<String>,
    /// The length of a resumed conversation's record at the launch. The sub-agents before it died with their agent.
    pub resumed_at: Option<u64>,
    /// The id of an agent's conversation, or as much of it as is known.
    pub conversation: Option<String>,
    /// What the terminal's shells put in their marks.
    pub nonce: String,
    /// Where the next read without a cursor starts.
    pub cursor: u64,
    pub closed_at: Option<Timestamp>,
}

#[skip_serializing_none]
#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    /// The same without the shard. Steps are stored under this, so one that moves to another shard does not run again.
    pub family: String,
    /// The plan's path.
    pub plan: String,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    /// How it ended, so that listing it need not read its steps.
    pub status: Option<RunStatus>,
    pub steps: Vec<String>,
    /// What each `for_each_file` found at the start.
    pub files: BTreeMap<String, Vec<String>>,
}

/// What a run knows of a step besides its operations.
#[skip_serializing_none]
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepRecord {
    /// A keyed hash of its definition.
    pub fingerprint: String,
    /// How often it has been asked to run again. Each time has operations of its own.
    pub retries: u32,
    /// The call under which it last ran.
    pub call: String,
    pub started_at: Option<Timestamp>,
    /// By turn, why the plan denied the agent's request.
    pub denials: BTreeMap<String, String>,
    pub report: StepReport,
    /// Whether it has ended, its sessions are closed, and the rest is filled in.
    pub is_tidy: bool,
    /// If the report has it reduced.
    pub whole_output: Option<String>,
    pub diff: Option<Diff>,
    /// When that was taken.
    pub measured_at: Option<Timestamp>,
}
