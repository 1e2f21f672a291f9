//! Shells that were left at their prompt, so that the next send need not ask first.
//! The holder still checks as it types.

use std::collections::VecDeque;
use std::sync::Mutex;

use uuid::Uuid;

use super::job::Job;
use super::locked;
use crate::holder::Link;
use crate::holder::protocol::Status;
use crate::receipts::Session;
use crate::shell::note::Phase;

/// Each costs a descriptor.
const MAX_KEPT: usize = 32;

/// Oldest first: the terminal, the operation that ended at the prompt, its open link, and the shell as it was then.
#[derive(Default)]
pub struct Prompts(Mutex<VecDeque<(Uuid, String, Link, Status)>>);

impl Prompts {
    pub fn left_by(&self, job: &Job, link: Link, status: &Status) {
        if status.people.viewers > 0 {
            return;
        }
        let mut prompts = locked(&self.0);
        prompts.retain(|(terminal, ..)| *terminal != job.terminal);
        if prompts.len() >= MAX_KEPT {
            prompts.pop_front();
        }
        let (foreground, shell_is_local) = (status.foreground.clone(), status.shell_is_local);
        let status = Status {
            shell: Some(Phase::Prompt),
            foreground,
            shell_is_local,
            people: status.people,
            ..Status::default()
        };
        prompts.push_back((job.terminal, job.id.clone(), link, status));
    }

    /// A link for `operation`, if nothing has been typed since the shell was seen at its prompt.
    pub fn take(&self, session: &Session, operation: &str) -> Option<(Link, Status)> {
        let mut prompts = locked(&self.0);
        let index = prompts.iter().position(|(terminal, ..)| *terminal == session.terminal)?;
        let (_, last, link, status) = prompts.remove(index)?;
        link.reused_for(operation).filter(|_| last == session.last_input).map(|link| (link, status))
    }
}
