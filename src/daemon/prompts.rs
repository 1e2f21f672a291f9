//! Shells that were left at their prompt, so that the next send need not ask first.
//! The holder still checks as it types.

use std::collections::HashMap;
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

/// By terminal: the operation that ended at the prompt, its open link, and the shell as it was then.
#[derive(Default)]
pub struct Prompts(Mutex<HashMap<Uuid, (String, Link, Status)>>);

impl Prompts {
    pub fn left_by(&self, job: &Job, link: Link, status: &Status) {
        if status.people.viewers > 0 {
            return;
        }
        let mut prompts = locked(&self.0);
        if prompts.len() >= MAX_KEPT {
            prompts.clear();
        }
        let (foreground, shell_is_local) = (status.foreground.clone(), status.shell_is_local);
        let status = Status {
            shell: Some(Phase::Prompt),
            foreground,
            shell_is_local,
            people: status.people,
            ..Status::default()
        };
        prompts.insert(job.terminal, (job.id.clone(), link, status));
    }

    /// A link for `operation`, if nothing has been typed since the shell was seen at its prompt.
    pub fn take(&self, session: &Session, operation: &str) -> Option<(Link, Status)> {
        let (last, link, status) = locked(&self.0).remove(&session.terminal)?;
        link.reused_for(operation).filter(|_| last == session.last_input).map(|link| (link, status))
    }
}
