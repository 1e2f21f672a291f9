//! Following a prompt that has been typed, in the vendor's record and on its screen, to the end of its turn.

use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::observer::{Observer, REDRAW, SETTLING};
use super::{entry, find_record, live_turns};
use crate::agent::gate::State;
use crate::agent::turn::{Agent, Turn};
use crate::agent::{dialog, prompt};
use crate::api::{Input, InputKind, Receipt, Status, non_empty};
use crate::crash;
use crate::daemon::job::{Ending, Job};
use crate::holder::protocol;
use crate::receipts::{self, Output, Work};

/// How long the screen may take to show the end of a turn that the record already has.
const SCREEN_LAG: Duration = Duration::from_millis(500);

pub async fn follow(job: &Job, stored: receipts::Turn, mut observer: Observer) -> Result<Ending> {
    let profile = observer.profile.clone();
    let mut turn = Turn::new(&profile, stored.prompt.clone().unwrap_or_default(), stored.verbatim);
    if profile.record.is_none() && profile.resume.is_some() {
        turn.facts.conversation_id = job.session()?.conversation;
    }
    let mut source = None;
    let verdict = loop {
        if source.is_none()
            && let Some(mut record) = find_record(job, &observer).await?
        {
            record.skip_to(stored.record_offset.unwrap_or_default())?;
            turn.facts.conversation_id = Some(record.conversation.clone());
            source = Some((job.daemon.files.watch(&record.path), record));
        }
        if let Some((_, record)) = &mut source {
            let was_under_way = turn.is_under_way();
            record.news()?.into_iter().for_each(|event| turn.recorded(event));
            if turn.is_under_way() && !was_under_way {
                crash::point("daemon: prompt accepted");
            }
        }
        if !turn.is_under_way() {
            entry::submit_again(job, &stored, &mut observer).await;
        }
        if let Some(verdict) = turn.verdict(agent(job, &observer)?) {
            break verdict;
        }
        let retrying = profile.screen.retrying.as_ref().filter(|_| observer.state == Some(State::Working));
        let retrying = retrying.and_then(|pattern| pattern.extract(&observer.screen.text));
        job.describe(turn.is_under_way(), turn.facts.conversation_id.as_deref(), retrying.map(one_line));
        observer.publish(job, Status::Running, hindrance(&observer, &turn));
        let settled_at = observer.state_since + turn.settling;
        match source.as_ref().map(|(watch, _)| &watch.changed) {
            None if settled_at > Instant::now() => _ = tokio::time::timeout_at(settled_at, observer.next()).await,
            None => observer.next().await,
            Some(changed) => tokio::select! {
                () = changed.notified() => {}
                () = observer.next() => {}
            },
        }
    };
    let failure = profile.screen.failed.as_ref().and_then(|pattern| pattern.extract(&observer.screen.text));
    let verdict = verdict.unless_failed(failure.map(one_line));
    let background = background(&mut observer, &turn).await;
    if stored.verbatim {
        observer.until(Instant::now() + REDRAW, |now| now.screen_since.elapsed() > SETTLING).await;
    }
    let output = match verdict.answer {
        Some(answer) if !(stored.verbatim && answer.is_empty()) => Some(answer),
        _ => (stored.verbatim || profile.record.is_none()).then(|| profile.gist(&observer.screen)),
    };
    let (reason, message) = verdict.reason.map(|(reason, message)| (reason.to_owned(), message)).unzip();
    let (status, evidence, resets) = (verdict.status, verdict.evidence, verdict.resets);
    let joined = non_empty(followers(job, &turn.interjections));
    let touched = observer.status.as_ref().ok().and_then(|status| status.note(&job.id)?.is_touched.then_some(true));
    let mut receipt = Receipt { status, evidence, touched, reason, message, resets, background, joined, ..turn.facts };
    if stored.steers {
        join_earlier(job, &stored, &mut receipt).await?;
    }
    Ok(Ending::of(receipt, output.map(Output::Text)))
}

fn one_line(rows: &str) -> String {
    dialog::unframed(rows).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn agent(job: &Job, observer: &Observer) -> Result<Agent> {
    let status = match &observer.status {
        Err(_) => return Ok(Agent::Lost),
        Ok(protocol::Status { exit_code: Some(_), closed: true, .. }) => return Ok(Agent::Closed),
        Ok(protocol::Status { exit_code: Some(code), .. }) => return Ok(Agent::Exited(*code)),
        Ok(status) => status,
    };
    let later = status.notes.last().filter(|latest| latest.operation != job.id);
    let later = later.map_or(Ok(None), |latest| job.daemon.operation(&latest.operation))?;
    let stops = |work: &Work| matches!(work, Work::Keys | Work::Answer(receipts::Answer { denies: true, .. }));
    Ok(Agent::Alive {
        state: observer.state,
        since: observer.state_since.elapsed(),
        reacted: status.note(&job.id).is_none_or(|note| status.log_end > note.typed_at),
        stopped: later.is_some_and(|later| later.read(|later| stops(&later.work))),
    })
}

/// What holds the turn up, if anything. A screen that no rule knows may be a dialog too.
fn hindrance(observer: &Observer, turn: &Turn) -> Option<Input> {
    let age = observer.state_since.elapsed();
    let Some(mut input) = observer.dialog() else {
        return (observer.state.is_none() && age > observer.profile.patience()).then(|| observer.whole_screen());
    };
    if input.kind == InputKind::Approval {
        input.command = dialog::command_shown(&turn.commands, &input.text).map(Into::into);
    }
    Some(input)
}

/// The kinds of work that go on after the turn.
async fn background(observer: &mut Observer, turn: &Turn) -> Option<Vec<String>> {
    observer.until(Instant::now() + SCREEN_LAG, |now| now.state != Some(State::Working)).await;
    let mut kinds = observer.profile.background(&observer.screen);
    kinds.extend((!turn.subagents.is_empty()).then(|| super::SUBAGENT.into()));
    observer.alive().and_then(|_| non_empty(kinds))
}

/// The steered operations whose prompts the record has within this turn.
fn followers(job: &Job, interjections: &[String]) -> Vec<String> {
    let mut steered = live_turns(&job.daemon, job.terminal, |turn| turn.steers && turn.record_offset.is_some());
    let began = job.handle().read(|own| own.created_at);
    let mut take = |text: &String| {
        let says = |work: &Work| matches!(work, Work::Turn(turn) if turn.prompt.as_ref().is_some_and(|ours| prompt::is_same(ours, text)));
        let found = steered.iter().position(|live| live.read(|live| live.created_at > began && says(&live.work)))?;
        Some(steered.remove(found).id())
    };
    interjections.iter().filter_map(&mut take).collect()
}

/// A steered prompt settles after the one before it, which has seen in the record whether they shared a turn.
async fn join_earlier(job: &Job, stored: &receipts::Turn, receipt: &mut Receipt) -> Result<()> {
    let Some(earlier) = entry::earlier(job, stored)? else { return Ok(()) };
    earlier.until(Status::is_final).await;
    let earlier = earlier.read(|earlier| earlier.receipt.clone());
    if let Some(mut joined) = earlier.joined.filter(|joined| joined.contains(&job.id)) {
        joined.retain(|id| *id != job.id);
        joined.insert(0, earlier.operation_id);
        // The turn's usage is counted once, in its first operation.
        (receipt.joined, receipt.model, receipt.usage) = (Some(joined), earlier.model, None);
    }
    Ok(())
}
