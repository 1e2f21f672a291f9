//! What a front end and the daemon say to each other: one [`Request`] at a time
//! on a connection, answered by [`Answer`]s. Hanging up ends the wait, not the work.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::args::Arguments;
use super::{Reply, Result, StepReport};

pub const VARIABLE_PREFIX: &str = "PTYARD_";

#[derive(Serialize, Deserialize)]
pub enum Request<C = Box<Call>> {
    Call(C),
    /// Answered by [`Answer::Exported`]s.
    Export {
        is_exact: bool,
    },
    /// Ends the daemon, which answers by closing the connection.
    Stop,
}

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub tool: String,
    pub arguments: Arguments,
    /// The operation's id if the arguments give none, so that the front end can repeat the call safely.
    pub fallback_id: String,
    pub audience: Audience,
    /// Whether secrets are to be left in the reply.
    #[serde(default)]
    pub is_exact: bool,
    /// How long the call has already waited, on daemons that died.
    pub waited: Duration,
    /// The terminal that this front end last saw under the session's name.
    pub known_terminal: Option<Uuid>,
    /// The front end's `PTYARD_*` variables.
    pub settings: BTreeMap<String, String>,
    /// Sent with calls that start processes.
    pub caller: Option<Caller>,
}

/// Whose defaults apply to waits and to the size of answers.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Audience {
    /// Short waits and paged answers: clients time out and contexts are small.
    Model,
    /// Waits to the end, and whole answers.
    Script,
}

/// What a new terminal inherits from the front end that asked for it. Never stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct Caller {
    /// Absent if the front end's folder has been deleted.
    pub cwd: Option<OsString>,
    pub umask: u32,
    pub env: Environment,
}

impl Caller {
    /// Call this while no other thread creates files.
    pub fn this_process() -> Self {
        let cwd = std::env::current_dir().ok().map(Into::into);
        Self { cwd, umask: crate::os::process::current_umask(), env: Environment(std::env::vars_os().collect()) }
    }

    /// What a server passes on to callers over HTTP, who are not the one that started it.
    pub fn for_http(&self) -> Self {
        const KEPT: [&str; 8] = ["HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER"];
        let mut caller = self.clone();
        caller.env.0.retain(|name, _| {
            name.to_str().is_some_and(|name| KEPT.contains(&name) || name.starts_with(VARIABLE_PREFIX))
        });
        caller
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Environment(
    #[serde(with = "serde_with::As::<serde_with::Seq<(serde_with::Same, serde_with::Same)>>")]
    pub  BTreeMap<OsString, OsString>,
);

impl Environment {
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from)
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(OsStr::new(name));
    }
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// The call joined this earlier operation; repeat it under that id. Another answer follows.
    Joined(String),
    /// A step of the call's plan has changed. Another answer follows.
    Progress(Box<StepReport>),
    /// A receipt, or the end of them.
    Exported(Option<ExportLine>),
    Done {
        result: Result<Reply>,
        /// The terminal behind each session name in the reply.
        terminals: Vec<(String, Uuid)>,
    },
}

/// These come in no order, and there can be several of one id.
#[derive(Serialize, Deserialize)]
pub struct ExportLine {
    pub created_at: jiff::Timestamp,
    pub id: String,
    pub json: String,
}
