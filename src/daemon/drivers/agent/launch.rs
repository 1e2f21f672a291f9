//! Starting an agent, after its worktree has been set up.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::api::Status;
use crate::daemon::deputy::{Deputy, Script};
use crate::daemon::job::{Ending, Job};
use crate::daemon::locks::{Guard, Lock};
use crate::daemon::{drivers, worktrees};
use crate::holder::protocol::Start;
use crate::receipts::{Turn, Work};
use crate::worktree::{Diff, Worktree};

pub struct SetUp {
    pub deputy: Deputy,
    pub worktree: Worktree,
    pub command: String,
    pub env: BTreeMap<String, String>,
}

pub async fn drive(job: Job, set_up: Option<SetUp>, start: Start, turn: Turn, mut keyboard: Guard) -> Result<Ending> {
    if let Some(SetUp { deputy, worktree, command, env }) = set_up {
        // That may take minutes, and a close must not have to wait for it.
        drop(keyboard);
        let command = Script { text: &command, more: serde_json::json!({ "env": env }), ..Script::default() };
        let done = worktrees::set_up(&deputy, &worktree, command, Diff::default()).await;
        keyboard = job.daemon.locks.take(Lock::Keyboard(job.terminal)).await;
        let is_closing = job
            .daemon
            .live_operations(job.terminal)
            .iter()
            .any(|live| live.read(|live| matches!(live.work, Work::Close { .. })));
        if is_closing || job.session()?.closed_at.is_some() {
            return Ok(Ending::because(
                Status::NotDelivered,
                "closed",
                "The session was closed while its worktree was being set up.",
            ));
        }
        if let Err(error) = done {
            return Ok(Ending::refused(error));
        }
    }
    match drivers::start_terminal(&job, start, keyboard).await {
        Some(ending) => Ok(ending),
        None => super::drive(job, turn).await,
    }
}
