//! An agent's turn: wait in line, pass the gate, type once, and follow the vendor's record.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::observer::{Observer, REDRAW};
use crate::agent::gate::State;
use crate::agent::prompt;
use crate::agent::records::Record;
use crate::agent::turn::{Agent, Turn};
use crate::api::{Code, Error, Evidence, Receipt, Status};
use crate::daemon::job::{Ending, Job};
use crate::daemon::sessions;
use crate::holder::{Gone, protocol};
use crate::receipts::{self, Batch, Output, Work};

/// An unknown screen that keeps moving, as at a slow start, gets this many times the profile's patience.
const MOVING_PATIENCE: u32 = 6;

pub async fn drive(job: Job, turn: receipts::Turn) -> Result<Ending> {
    let mut ending = take_turn(&job, turn).await?;
    let session = job.session()?;
    // Someone who has queued another prompt has a use for it.
    if session.is_one_shot && session.opened_by == job.id && session.last_turn.as_ref() == Some(&job.id) {
        ending.receipt.survivors =
            job.link().close(None).await.ok().and_then(|status| crate::api::non_empty(status.survivors));
        ending.closes = true;
    }
    Ok(ending)
}

async fn take_turn(job: &Job, mut turn: receipts::Turn) -> Result<Ending> {
    if let Some(earlier) = turn.after.as_deref().filter(|_| turn.record_offset.is_none())
        && let Some(earlier) = job.daemon.operation(earlier)?
    {
        job.publish(Status::Queued, None, 0);
        earlier.until(Status::is_final).await;
        let (status, reason) = earlier.read(|earlier| (earlier.receipt.status, earlier.receipt.reason.clone()));
        if status != Status::Completed {
            let message = format!("It was queued behind a turn that ended as {}.", crate::api::word(&status));
            return Ok(Ending::because(
                Status::NotDelivered,
                if reason.as_deref() == Some("closed") { "closed" } else { "earlier_turn" },
                message,
            ));
        }
    }
    let profile = job.daemon.profile_of(&job.session()?)?.context("the session is not an agent")?;
    let mut observer = Observer::new(job.link(), profile).await;
    let maybe_typed = match &observer.status {
        Ok(status) => status.note(&job.id).is_some(),
        Err(_) => turn.record_offset.is_some(),
    };
    if !maybe_typed && let Some(ending) = pass_gate(job, &mut turn, &mut observer).await? {
        return Ok(ending);
    }
    follow(job, turn, observer).await
}

/// Types the prompt once the agent is idle. Gives an ending if nothing was typed.
async fn pass_gate(job: &Job, turn: &mut receipts::Turn, observer: &mut Observer) -> Result<Option<Ending>> {
    let profile = observer.profile.clone();
    let patience = Duration::from_millis(profile.patience_ms);
    let error = loop {
        if observer.alive().is_none() {
            return ended_before_typing(job, turn, observer).await.map(Some);
        }
        let still = observer.screen_since.elapsed();
        match observer.recognised().map(|found| (found.rule.state, found.guard)) {
            Some((State::Idle, guard)) => {
                let Some(prompt) = &turn.prompt else {
                    let receipt =
                        Receipt { status: Status::Completed, evidence: Some(Evidence::Screen), ..Receipt::default() };
                    return Ok(Some(Ending::of(receipt, None)));
                };
                let (text, submit) = (prompt::to_paste(&profile.prompt, prompt), Some(profile.prompt.submit.clone()));
                if turn.record_offset.is_none() {
                    let offset = Some(find_record(job, observer).await?.map_or(Ok(0), |record| record.length())?);
                    turn.record_offset = offset;
                    job.commit_to_typing(|operation| operation.work = Work::Turn(turn.clone())).await?;
                }
                if observer
                    .write(job, protocol::Input::Text { text, submit, pause_ms: profile.prompt.pause_ms }, guard)
                    .await
                {
                    return Ok(None);
                }
            }
            Some((State::Login, _)) if turn.launch => {
                break Code::PreflightFailed.error(format!(
                    "{} is not logged in. Log in with its own CLI, then repeat the call.",
                    profile.title
                ));
            }
            Some((State::Draft, _)) if still > REDRAW => {
                break Code::Blocked.error("The agent's composer already holds text, which would join the prompt. Clear it with pty_key C-u, then repeat the call.");
            }
            None if still > patience || observer.state_since.elapsed() / MOVING_PATIENCE > patience => {
                break Code::NotReady.error(format!(
                    "{} shows a screen that its profile does not know, so nothing was typed. Run it by hand in this folder to get past that screen, then repeat the call.",
                    profile.title
                ));
            }
            _ => {}
        }
        observer.publish(job, Status::Queued);
        observer.next().await;
    };
    Ok(Some(refuse(turn, observer, error).await))
}

/// A launch that is refused leaves no process behind.
async fn refuse(turn: &receipts::Turn, observer: &mut Observer, error: Error) -> Ending {
    if turn.launch {
        // A holder that has already gone needs no closing.
        let _ = observer.link.close(None).await;
    }
    Ending::refused(error.with_screen(observer.screen.trimmed()))
}

async fn ended_before_typing(job: &Job, turn: &receipts::Turn, observer: &mut Observer) -> Result<Ending> {
    let reported_as_held = job.handle().status() == Status::NeedsInput;
    Ok(match &observer.status {
        Err(Gone::NeverStarted) => super::never_started(),
        Err(Gone::Lost) => Ending::because(
            Status::NotDelivered,
            "terminal_lost",
            "The terminal was killed, or the machine restarted, before this was typed.",
        ),
        Ok(status) if status.closed => {
            Ending::because(Status::NotDelivered, "closed", "The session was closed before this was typed.")
        }
        Ok(_) if reported_as_held => Ending::because(Status::NotDelivered, "exited", "The agent exited at its dialog."),
        Ok(status) if turn.launch => {
            let (title, code) = (&observer.profile.title, status.exit_code.unwrap_or_default());
            let error = Code::NotReady.error(format!("{title} exited with code {code} before it was ready. Mend what its screen reports, then repeat the call."));
            refuse(turn, observer, error).await
        }
        Ok(status) => Ending::refused(sessions::exited(&job.session()?.name, Some(status))),
    })
}

/// Looks for the record. For vendors that choose the conversation's id, the title has the current one.
async fn find_record(job: &Job, observer: &Observer) -> Result<Option<Record>> {
    let (mut session, Some(record)) = (job.session()?, &observer.profile.record) else { return Ok(None) };
    let in_title = record.conversation_in_title.as_ref().and_then(|pattern| pattern.extract(&observer.screen.title));
    if let Some(id) = in_title.filter(|id| session.conversation.as_deref() != Some(id)) {
        session.conversation = Some(id.into());
        let mut batch = Batch::default();
        batch.put_session(&session);
        job.daemon.commit(batch).await?;
    }
    Ok(session
        .record_root
        .zip(session.conversation)
        .and_then(|(root, id)| Record::open(record.format, Path::new(&root), &id)))
}

async fn follow(job: &Job, stored: receipts::Turn, mut observer: Observer) -> Result<Ending> {
    let has_record = observer.profile.record.is_some();
    let mut turn = Turn::new(stored.prompt.unwrap_or_default(), has_record);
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
            record.news()?.into_iter().for_each(|event| turn.recorded(event));
        }
        let agent = match &observer.status {
            Err(_) => Agent::Lost,
            Ok(protocol::Status { exit_code: Some(_), closed: true, .. }) => Agent::Closed,
            Ok(protocol::Status { exit_code: Some(code), .. }) => Agent::Exited(*code),
            Ok(status) => Agent::Alive {
                state: observer.state,
                since: observer.state_since.elapsed(),
                reacted: status.note(&job.id).is_some_and(|note| status.log_end > note.typed_at),
                key_pressed: status.notes.last().is_some_and(|latest| latest.operation != job.id),
            },
        };
        if let Some(verdict) = turn.verdict(agent) {
            break verdict;
        }
        job.set_under_way(turn.is_under_way());
        observer.publish(job, Status::Running);
        match source.as_ref().map(|(watch, _)| &watch.changed) {
            None => observer.next().await,
            Some(changed) => tokio::select! {
                () = changed.notified() => {}
                () = observer.next() => {}
            },
        }
    };
    let (reason, message) = verdict.reason.map(|(reason, message)| (reason.to_owned(), message)).unzip();
    let output = if has_record { verdict.answer } else { Some(observer.screen.trimmed()) };
    let receipt = Receipt { status: verdict.status, evidence: verdict.evidence, reason, message, ..turn.facts };
    Ok(Ending::of(receipt, output.map(Output::Text)))
}
