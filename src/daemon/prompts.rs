//! Shells that were left at their prompt, so that the next send need not ask first.
//! The holder still checks as it types.

use std::collections::HashMap;
use std::sync::Mutex;

use uuid::Uuid;

use super::job::Job;
use super::locked;
use crate::holder::Link;
use crate::receipts::Session;

/// Each costs a descriptor.
const MAX_KEPT: usize = 32;

/// By terminal: the operation that ended at the prompt, and its open link.
#[derive(Default)]
pub struct Prompts(Mutex<HashMap<Uuid, (String, Link)>>);

impl Prompts {
    pub fn left_by(&self, job: &Job, link: Link) {
        let mut prompts = locked(&self.0);
        if prompts.len() >= MAX_KEPT {
            prompts.clear();
        }
        prompts.insert(job.terminal, (job.id.clone(), link));
    }

    /// A link for `operation`, if nothing has been typed since the shell was seen at its prompt.
    pub fn take(&self, session: &Session, operation: &str) -> Option<Link> {
        let (last, link) = locked(&self.0).remove(&session.terminal)?;
        link.reused_for(operation).filter(|_| last == session.last_input)
    }
}
