//! Driving an agent. A turn takes its place and passes the gate in [`entry`], and
//! is then [`follow`]ed to its end. The rest act on an agent between and during turns.

pub mod answer;
mod entry;
mod follow;
pub mod keys;
pub mod launch;
pub mod observer;
pub mod restart;

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;

use super::close;
use crate::agent::profile::Profile;
use crate::agent::records::{Event, Record};
use crate::daemon::job::{Ending, Handle, Job};
use crate::daemon::{Daemon, worktrees};
use crate::receipts::{Batch, Session, Turn, Work};
use crate::screen::Snapshot;
use observer::Observer;

pub const SUBAGENT: &str = "subagent";

pub async fn drive(job: Job, turn: Turn) -> Result<Ending> {
    let (mut ending, is_closing) = match turn.outcome {
        Some(outcome) => (Ending::of(outcome.0, outcome.1), true),
        None => (take_turn(&job, turn).await?, false),
    };
    if !is_closing && ending.refused.is_none() {
        match worktrees::changes(&job.daemon, job.session()?.cwd.as_ref(), false).await {
            Some(Ok((changes, _))) => ending.receipt.changes = Some(changes),
            Some(Err(error)) => drop(ending.receipt.message.get_or_insert(error.message)),
            None => {}
        }
    }
    let session = job.session()?;
    // Someone who has sent another prompt has a use for it.
    if is_closing || (session.is_one_shot && session.opened_by == job.id && session.last_turn.as_ref() == Some(&job.id))
    {
        if ending.refused.is_none() {
            let outcome = Some(Box::new((ending.receipt.clone(), ending.output.clone())));
            job.amend(Work::Turn(Turn { launch: true, outcome, record_offset: Some(0), ..Turn::default() })).await?;
        }
        close::along_with(&job, &mut ending).await;
    }
    Ok(ending)
}

async fn take_turn(job: &Job, mut turn: Turn) -> Result<Ending> {
    if turn.record_offset.is_none()
        && let Some(ending) = entry::wait_in_line(job, &turn).await?
    {
        return Ok(ending);
    }
    let mut observer = Observer::of(job).await?;
    let maybe_typed = match &observer.status {
        Ok(status) => {
            status.note(&job.id).is_some() || (turn.log_offset.is_some() && status.forgotten >= turn.log_offset)
        }
        Err(_) => turn.record_offset.is_some(),
    };
    if !maybe_typed && let Some(ending) = entry::pass_gate(job, &mut turn, &mut observer).await? {
        return Ok(ending);
    }
    follow::follow(job, turn, observer).await
}

/// The unfinished turns of a terminal that are `wanted`, oldest first.
pub fn live_turns(daemon: &Daemon, terminal: uuid::Uuid, wanted: impl Fn(&Turn) -> bool) -> Vec<Handle> {
    let mut turns = daemon.live_operations(terminal);
    turns.retain(|live| live.read(|live| matches!(&live.work, Work::Turn(turn) if wanted(turn))));
    turns.sort_by_key(|live| live.read(|live| live.created_at));
    turns
}

/// The record of the session's conversation, once the vendor has begun one.
pub fn open_record(profile: &Profile, session: &Session) -> Option<Record> {
    let root = Path::new(session.record_root.as_ref()?);
    Record::open(profile.record.as_ref()?.format, root, session.conversation.as_ref()?)
}

/// The sub-agents that a conversation has running, which show only in its record.
pub struct Subagents {
    record: Option<Record>,
    running: HashSet<String>,
}

impl Subagents {
    pub fn of(profile: &Profile, session: &Session) -> Result<Self> {
        let mut record = open_record(profile, session);
        record.iter_mut().try_for_each(|record| record.skip_to(session.resumed_at.unwrap_or_default()))?;
        Ok(Self { record, running: HashSet::new() })
    }

    /// Reads only what the record has gained since the last time.
    pub fn are_running(&mut self) -> Result<bool> {
        for event in self.record.as_mut().map(Record::news).transpose()?.into_iter().flatten() {
            match event {
                Event::Subagent { id, is_running: true } => _ = self.running.insert(id),
                Event::Subagent { id, is_running: false } => _ = self.running.remove(&id),
                _ => {}
            }
        }
        Ok(!self.running.is_empty())
    }
}

/// The kinds of work that would end with the agent.
pub fn background_work(profile: &Profile, subagents: &mut Subagents, screen: &Snapshot) -> Result<Vec<String>> {
    Ok(profile.background(screen).into_iter().chain(subagents.are_running()?.then(|| SUBAGENT.into())).collect())
}

/// Looks for the record. A vendor that chooses the conversation's id has the start of the current one in its title.
async fn find_record(job: &Job, observer: &Observer) -> Result<Option<Record>> {
    let (mut session, profile) = (job.session()?, &observer.profile);
    let known = session.conversation.clone();
    let pattern = profile.record.as_ref().and_then(|record| record.conversation_in_title.as_ref());
    let in_title = pattern.and_then(|pattern| pattern.extract(&observer.screen.title));
    if let Some(id) = in_title.filter(|id| !known.as_ref().is_some_and(|known| known.starts_with(id))) {
        session.conversation = Some(id.into());
    }
    let record = open_record(profile, &session);
    session.conversation = record.as_ref().map(|record| record.conversation.clone()).or(session.conversation);
    if session.conversation != known {
        let mut batch = Batch::default();
        batch.bind_conversation(&session);
        job.daemon.commit(batch).await?;
    }
    Ok(record)
}
