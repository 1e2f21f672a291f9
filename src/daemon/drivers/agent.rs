//! An agent's turn: wait in line, pass the gate, type once, and follow the vendor's record.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::terminal::KEY_EFFECT;
use crate::agent::gate::{self, Recognised, State};
use crate::agent::profile::Profile;
use crate::agent::prompt;
use crate::agent::records::Record;
use crate::agent::turn::{Agent, Turn};
use crate::api::{Code, Error, Evidence, Input, InputKind, Receipt, Status};
use crate::daemon::job::{Ending, Job};
use crate::daemon::locks::Guard;
use crate::daemon::sessions;
use crate::holder::protocol::{self, Expect, Write};
use crate::holder::{Gone, Link};
use crate::receipts::{self, Batch, Output, Session, Work};
use crate::screen::Snapshot;

/// An unknown screen that keeps moving, as at a slow start, gets this many times the profile's patience.
const MOVING_PATIENCE: u32 = 6;
/// A composer takes a moment to clear, and an announced dialog to be drawn.
const REDRAW: Duration = Duration::from_secs(3);
/// Vendors discard keys that arrive just as a dialog is drawn.
const DIALOG_DEAF: Duration = Duration::from_millis(300);
/// How often time alone is taken into account.
const TICK: Duration = Duration::from_millis(250);

/// An agent's screen as it changes, and for how long it has been so.
struct Observer {
    link: Link,
    profile: Arc<Profile>,
    status: Result<protocol::Status, Gone>,
    screen: Snapshot,
    state: Option<State>,
    screen_since: Instant,
    state_since: Instant,
}

impl Observer {
    async fn new(mut link: Link, profile: Arc<Profile>) -> Self {
        let (status, now) = (link.look().await, Instant::now());
        let mut observer = Self {
            link,
            profile,
            status: Err(Gone::Lost),
            screen: Snapshot::default(),
            state: None,
            screen_since: now,
            state_since: now,
        };
        observer.take(status);
        observer
    }

    fn take(&mut self, mut status: Result<protocol::Status, Gone>) {
        if let Some(screen) =
            status.as_mut().ok().and_then(|status| status.screen.take()).filter(|screen| *screen != self.screen)
        {
            (self.screen, self.screen_since) = (screen, Instant::now());
            let state = self.recognised().map(|found| found.rule.state);
            if state != self.state {
                (self.state, self.state_since) = (state, Instant::now());
            }
        }
        self.status = status;
    }

    fn recognised(&self) -> Option<Recognised<'_>> {
        gate::recognise(&self.profile.rules, &self.screen)
    }

    /// The holder's status while the agent lives.
    fn alive(&self) -> Option<&protocol::Status> {
        self.status.as_ref().ok().filter(|status| status.exit_code.is_none())
    }

    /// Waits for a change or a tick. Cancel-safe.
    async fn next(&mut self) {
        if let Ok(status) = &self.status
            && let Ok(status) = tokio::time::timeout(TICK, self.link.watch(status, true)).await
        {
            self.take(status);
        }
    }

    fn dialog(&self) -> Option<Input> {
        let undrawn = self.state == Some(State::Blocked) && self.state_since.elapsed() > REDRAW;
        let whole_screen = || undrawn.then(|| Input { kind: InputKind::Screen, text: self.screen.trimmed() });
        self.recognised()?.input(&self.screen).or_else(whole_screen)
    }

    /// Tells waiters that the operation has this status, unless a dialog holds it up.
    fn publish(&self, job: &Job, status: Status) {
        let dialog = self.dialog();
        job.publish(
            if dialog.is_some() { Status::NeedsInput } else { status },
            dialog,
            self.alive().map_or(0, |status| status.events),
        );
    }

    /// Types if the screen is still the one recognised. Returns whether it may have.
    async fn write(&mut self, job: &Job, input: protocol::Input, guard: protocol::Guard) -> bool {
        let written = self.link.write(Write { operation: job.id.clone(), input, expect: Expect::Screen(guard) }).await;
        let typed = !matches!(written, Ok((_, Some(_))));
        self.take(written.map(|(status, _)| status));
        self.state_since = if typed { Instant::now() } else { self.state_since };
        typed
    }
}

pub async fn drive(job: Job, mut turn: receipts::Turn) -> Result<Ending> {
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
    let profile = job.daemon.profile(job.session()?.launcher.as_deref().unwrap_or_default())?;
    let mut observer = Observer::new(job.link(), profile).await;
    let maybe_typed = match &observer.status {
        Ok(status) => status.note(&job.id).is_some(),
        Err(_) => turn.record_offset.is_some(),
    };
    if !maybe_typed && let Some(ending) = pass_gate(&job, &mut turn, &mut observer).await? {
        return Ok(ending);
    }
    follow(&job, turn, observer).await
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
                    let offset = Some(open_record(&profile, &job.session()?).map_or(Ok(0), |record| record.length())?);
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

fn open_record(profile: &Profile, session: &Session) -> Option<Record> {
    Record::open(
        profile.record.as_ref()?.format,
        Path::new(session.record_root.as_ref()?),
        session.conversation.as_ref()?,
    )
}

/// Learns the conversation's id from the title, for vendors that choose it, and looks for the record.
async fn find_record(job: &Job, observer: &Observer) -> Result<Option<Record>> {
    let mut session = job.session()?;
    let in_title = observer.profile.record.as_ref().and_then(|record| record.conversation_in_title.as_ref());
    if session.conversation.is_none()
        && let Some(id) = in_title.and_then(|pattern| pattern.extract(&observer.screen.title))
    {
        session.conversation = Some(id.into());
        let mut batch = Batch::default();
        batch.put_session(&session);
        job.daemon.commit(batch).await?;
    }
    Ok(open_record(&observer.profile, &session))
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

/// Presses keys that were cleared for the screen that `guard` describes, and waits for the agent to react.
pub async fn press(
    job: Job,
    profile: Arc<Profile>,
    input: protocol::Input,
    guard: protocol::Guard,
    _keyboard: Guard,
) -> Result<Ending> {
    let mut observer = Observer::new(job.link(), profile).await;
    let (state, screen) = (observer.state, observer.screen.clone());
    if state.and_then(State::dialog).is_some() {
        tokio::time::sleep(DIALOG_DEAF).await;
    }
    if !observer.write(&job, input, guard).await {
        let error = Code::Blocked.error("The agent's screen changed just before the keys, so none was pressed. Look with pty_read, then repeat the call.");
        return Ok(Ending::refused(error));
    }
    if observer.status.is_err() {
        return Ok(Ending::because(
            Status::Unknown,
            "terminal_lost",
            "The terminal was killed as the keys were being pressed.",
        ));
    }
    // A spinner changes the screen by itself; at work or in a dialog, the effect is to come to rest.
    let has_reacted = |now: &Observer| match state {
        Some(State::Idle | State::Draft) => now.screen != screen,
        _ => matches!(now.state, Some(State::Idle | State::Draft)),
    };
    let pressed = Instant::now();
    while observer.alive().is_some() && !has_reacted(&observer) && pressed.elapsed() < 2 * KEY_EFFECT {
        observer.next().await;
    }
    let evidence = has_reacted(&observer).then_some(Evidence::Screen);
    let receipt = Receipt {
        status: Status::Completed,
        evidence,
        message: evidence.is_none().then(|| "The keys were pressed, but the agent has not visibly reacted.".into()),
        exit_code: observer.status.as_ref().ok().and_then(|status| status.exit_code),
        ..Receipt::default()
    };
    Ok(Ending::of(receipt, Some(Output::Text(observer.screen.trimmed()))))
}
