//! One call, as its tool sees it.

use std::sync::{Arc, Mutex};

use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use uuid::Uuid;

use super::{Daemon, locked};
use crate::agent::profile::Profile;
use crate::api::call::{Answer, Call, Caller};
use crate::api::{Code, Result};
use crate::config::{Config, Limits};
use crate::environment::Lineage;
use crate::output::View;
use crate::receipts::{Hold, Session};

pub struct Context {
    pub daemon: Arc<Daemon>,
    pub call: Call,
    pub began: Instant,
    /// The front end's process.
    pub peer: Option<i32>,
    /// Broken settings stop new work, but not reading results or closing.
    pub config: Result<Config>,
    /// The refusal that this call confirms.
    pub confirmed: Option<Hold>,
    pub errand: Option<Errand>,
    pub presence: Presence,
    /// Answers for the front end, ahead of the last.
    pub news: mpsc::UnboundedSender<Answer>,
    /// The terminal behind each name that the reply mentions.
    pub terminals: Mutex<Vec<(String, Uuid)>>,
}

/// What sets a deputy's call apart. Nobody attends the commands that it opens.
#[derive(Clone)]
pub struct Errand {
    pub run: Option<String>,
    pub parent: Lineage,
}

/// Whether anyone is still waiting for the call's reply.
#[derive(Clone)]
pub struct Presence(pub watch::Receiver<()>);

impl Presence {
    pub fn is_gone(&self) -> bool {
        self.0.has_changed().is_err()
    }

    pub async fn gone(&self) {
        // Nothing is ever sent, so this ends only when the sender is dropped.
        let _ = self.0.clone().changed().await;
    }
}

impl Context {
    pub fn limits(&self) -> Result<Limits> {
        self.config.clone().map(|config| config.limits)
    }

    /// That of the terminal in which the caller runs.
    pub fn lineage(&self) -> Lineage {
        self.errand.as_ref().map_or_else(|| Lineage::around(self.peer), |errand| errand.parent.clone())
    }

    pub fn redacts(&self) -> bool {
        !self.call.is_exact && self.config.as_ref().map_or(true, |config| config.output.redact)
    }

    pub fn view(&self, session: &Session) -> View {
        View { size: session.size, redacts: self.redacts() }
    }

    /// A screen or an answer, as the caller may see it.
    pub fn shown(&self, mut text: String) -> String {
        if self.redacts() {
            crate::secrets::redact(&mut text);
        }
        text
    }

    pub fn caller(&self) -> Result<&Caller> {
        self.call
            .caller
            .as_ref()
            .ok_or_else(|| Code::InvalidArgument.error("The front end sent no environment. Restart it."))
    }

    /// The session that a call names, unless this front end knew the name as another terminal.
    pub fn session(&self, name: &str) -> Result<Session> {
        let Some(session) = self.daemon.store.session_named(name)? else {
            let name: String = name.chars().take(100).collect();
            return Err(
                Code::NotFound.error(format!("There is no session {name:?}. See pty_list, or open one with pty_open."))
            );
        };
        if self.call.known_terminal.is_some_and(|known| known != session.terminal) {
            return Err(Code::Conflict.error(format!(
                "The terminal that you knew as {name:?} has ended, and the name now belongs to a new one. \
                 To use the new one, call pty_list first."
            )));
        }
        self.mention(name, session.terminal);
        Ok(session)
    }

    /// The same for a call that only agents take, with the agent's profile.
    pub fn agent(&self, name: &str) -> Result<(Session, Arc<Profile>)> {
        let session = self.session(name)?;
        let not_an_agent =
            || Code::InvalidArgument.error(format!("Session {name:?} is a terminal, not an agent. Use pty_send."));
        let profile = self.daemon.profile_of(&session)?.ok_or_else(not_an_agent)?;
        Ok((session, profile))
    }

    pub fn mention(&self, name: &str, terminal: Uuid) {
        locked(&self.terminals).push((name.into(), terminal));
    }

    /// Whether new work, with this much input, may be accepted.
    pub fn admit(&self, bytes: usize) -> Result<()> {
        let limit = self.limits()?.max_input_bytes;
        if bytes as u64 > limit.get() {
            return Err(Code::TooLarge.error(format!(
                "The input is {bytes} bytes and the limit is {limit}. Put it in a file and send the path."
            )));
        }
        self.daemon.space.check(&self.daemon.home)
    }
}
