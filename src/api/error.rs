//! The one error type that callers see.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A stable word for programs to branch on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidArgument,
    NotFound,
    Conflict,
    PreflightFailed,
    NotReady,
    Blocked,
    Busy,
    SessionExited,
    Refused,
    TooLarge,
    Storage,
}

impl Code {
    /// An error of this kind. The message names the cause and the next step.
    pub fn error(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into(), screen: None, refusal: None }
    }
}

/// A call that had no effect: nothing was typed and no new session is left.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub code: Code,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screen: Option<String>,
    #[serde(flatten)]
    pub refusal: Option<Box<Refusal>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub rule: String,
    pub operation_id: Option<String>,
    /// What `pty_confirm` must be given, where the call had no `text`.
    pub text: Option<String>,
}

impl Error {
    pub fn with_screen(self, screen: String) -> Self {
        Self { screen: Some(screen).filter(|text| !text.is_empty()), ..self }
    }
}

/// Internal failures all come from the state folder: its store, logs and sockets.
impl From<anyhow::Error> for Error {
    fn from(cause: anyhow::Error) -> Self {
        Code::Storage.error(format!(
            "{cause:#}. Check the free space and permissions of the ptyard folder, then repeat the call."
        ))
    }
}
