//! What the daemon asks a holder. Every [`Request`] but a viewer's gets one [`Response`].
//!
//! Holders outlive upgrades of the binary, so this only grows: a new field has a
//! default, and a new action is sent only to holders whose `version` has it.

use std::ffi::OsString;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::api::InputKind;
use crate::api::call::Environment;
use crate::os::sandbox::Sandbox;
use crate::os::tty_wait::Foreground;
use crate::screen::keys::Key;
use crate::screen::{Size, Snapshot};
use crate::shell::note::{Note, Phase};
use crate::shell::waiting::Waiting;

pub const VERSION: u32 = 2;

/// The first message of a holder's first connection. Answered by `Result<(), String>`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Start {
    pub operation: String,
    pub program: OsString,
    pub args: Vec<OsString>,
    pub cwd: OsString,
    pub env: Environment,
    pub umask: u32,
    pub size: Size,
    pub max_log_bytes: u64,
    pub kind: ProgramKind,
    /// What marks must carry to count.
    pub nonce: String,
    pub sandbox: Option<Sandbox>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum ProgramKind {
    /// Set up to print marks.
    Shell,
    /// Judged by its profile's rules, so never probed, and every status has its screen.
    Agent,
    /// Nobody will type to it, so its stdin is empty.
    Unattended,
    Other,
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub action: Action,
    /// The operation whose note the status should have.
    pub note: Option<String>,
    pub all_notes: bool,
    pub screen: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Action {
    Look,
    /// Answered once there is something newer, or when another request arrives.
    Watch {
        events: u64,
        log_end: Option<u64>,
    },
    /// Repeating an operation's write does nothing.
    Write(Write),
    /// Answered once the processes have ended.
    Close {
        signal: Option<i32>,
    },
    /// Ends an agent's processes and runs its program again. Repeating an operation's restart does nothing.
    Restart(Restart),
    /// Answered with the variables that an agent was started with, which are kept nowhere else.
    Environment,
    CountProcesses,
    /// Since version 2. Makes the connection a viewer's, or gives its new size. Without one, it takes the screen as it
    /// is. It then gets [`Frame`]s.
    Attach {
        window: Option<Size>,
        can_type: bool,
    },
    /// Comes with the descriptors of a viewer's keyboard and display, before [`Action::Attach`]. The holder then uses
    /// those, and sends nothing but [`Detached`].
    Lend {
        detach_key: Vec<u8>,
    },
    /// A viewer's keys.
    Type(Vec<u8>),
}

#[derive(Serialize, Deserialize)]
pub struct Detached;

#[derive(Serialize, Deserialize)]
pub struct Frame {
    /// Of the terminal.
    pub size: Size,
    /// Escape codes and text that bring the viewer's screen up to date.
    pub drawing: String,
}

#[derive(Serialize, Deserialize)]
pub struct Restart {
    pub operation: String,
    pub args: Vec<OsString>,
    pub env: Environment,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Write {
    pub operation: String,
    pub input: Input,
    /// Checked at the moment of writing.
    pub expect: Expect,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Input {
    /// Pasted if the program has asked for pastes.
    Text {
        text: String,
        submit: Option<Key>,
    },
    /// The same for an agent. The text, the pause and the keys are one unit.
    Prompt {
        text: String,
        pause_ms: u64,
        submit: Vec<Key>,
        /// A pattern that the composer must match before the pause begins. Other input before then drops the keys.
        echo: Option<String>,
    },
    /// Lines for a shell that has no marks yet, entered as they are.
    Script(String),
    Keys(Vec<Key>),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Expect {
    Anything,
    ShellPrompt,
    /// Some program other than our shell is asking for input.
    Question(InputKind),
    Screen(Guard),
}

/// The parts of a screen that a rule recognised it by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    pub status: String,
    pub composer: Option<String>,
    pub title: Option<String>,
    pub text: Option<String>,
}

impl Guard {
    pub fn holds(&self, screen: &Snapshot) -> bool {
        self.status == screen.status
            && self.composer.as_ref().is_none_or(|composer| *composer == screen.composer)
            && self.title.as_ref().is_none_or(|title| *title == screen.title)
            && self.text.as_ref().is_none_or(|text| screen.text.contains(text))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Response {
    pub status: Status,
    /// Why a write typed nothing.
    pub refusal: Option<Refusal>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<Environment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub processes: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Refusal {
    /// The terminal is no longer as expected.
    Changed,
    Exited,
    /// A person has the keyboard.
    Attended,
    /// The tty is in line mode, and would silently cut a line this long; or an agent would get a prompt in pieces.
    LineTooLong,
}

/// The people at a terminal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct People {
    pub viewers: usize,
    pub can_type: bool,
    pub is_typing: bool,
    /// Whether one of them has left a line unfinished. For an agent: whether a draft on its screen is theirs.
    pub has_draft: bool,
    /// How often they have typed.
    pub inputs: u64,
}

impl People {
    fn is_nobody(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub version: u32,
    /// Counts every change other than output, and for an agent that too.
    pub events: u64,
    pub log_end: u64,
    /// Since the last input or output.
    pub idle_ms: u64,
    pub shell: Option<Phase>,
    /// Whether that shell is the terminal's own program, rather than one reached through it.
    pub shell_is_local: bool,
    pub waiting: Option<Waiting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub foreground: Option<Foreground>,
    /// What has been typed at a prompt and has not run, before the cursor and after it. It is never saved.
    pub draft: [String; 2],
    #[serde(skip_serializing_if = "People::is_nobody")]
    pub people: People,
    /// The requested operation's note if it has one, and the latest input's last.
    pub notes: Vec<Note>,
    /// The log offset up to which an input may have lost its note to later ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forgotten: Option<u64>,
    pub screen: Option<Snapshot>,
    /// Of the terminal's program; 128 plus the signal if one ended it.
    pub exit_code: Option<i32>,
    /// Whether a close is what ended it.
    pub closed: bool,
    /// Output that a full disk has kept out of the log.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<Range<u64>>,
    /// Whether the holder has no process left to look after. It outlives its program for those that remain.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_last: bool,
    /// Processes that outlived a close.
    pub survivors: Vec<i32>,
}

impl Status {
    /// With the `survivors`, if the processes are gone.
    pub fn finished(self, survivors: Option<&[i32]>) -> Self {
        Self { is_last: survivors.is_some(), survivors: survivors.unwrap_or_default().into(), ..self }
    }

    pub fn lost_within(&self, span: &Range<u64>) -> Option<u64> {
        let overlap = |lost: &Range<u64>| lost.end.min(span.end).saturating_sub(lost.start.max(span.start));
        Some(self.lost.iter().map(overlap).sum()).filter(|bytes| *bytes > 0)
    }

    pub fn has_draft(&self) -> bool {
        self.draft.iter().any(|part| !part.is_empty())
    }

    /// The line, once `text` has been typed.
    pub fn line_with(&self, text: &str) -> String {
        self.draft.join(text)
    }

    pub fn note(&self, operation: &str) -> Option<&Note> {
        self.notes.iter().find(|note| note.operation == operation)
    }
}
