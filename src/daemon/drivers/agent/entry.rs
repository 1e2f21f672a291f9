//! A prompt's way in: behind the turn before it, then through the gate, to be typed once.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::observer::{Observer, REDRAW, SETTLING};
use super::{find_record, live_turns};
use crate::agent::gate::{Recognised, State};
use crate::agent::records::Settings;
use crate::agent::{launch, profile, prompt};
use crate::api::{Code, Error, Evidence, Receipt, Status, word};
use crate::daemon::job::{Ending, Handle, Job};
use crate::daemon::sessions;
use crate::holder::Gone;
use crate::holder::protocol::{Guard, Input, Refusal};
use crate::receipts::{Turn, Work};
use crate::screen::keys::{Key, Keys};

/// An unknown screen that is blank or keeps moving, as at a slow start, gets this many times the profile's patience.
const MOVING_PATIENCE: u32 = 6;

pub fn earlier(job: &Job, turn: &Turn) -> Result<Option<Handle>> {
    turn.after.as_deref().map_or(Ok(None), |after| job.daemon.operation(after))
}

/// Gives an ending if the turn before did not go well.
pub async fn wait_in_line(job: &Job, turn: &Turn) -> Result<Option<Ending>> {
    let Some(earlier) = earlier(job, turn)? else { return Ok(None) };
    job.publish(Status::Queued, None, 0);
    if turn.steers {
        earlier.until_under_way().await
    } else {
        earlier.until(Status::is_final).await
    }
    let at_work = turn.behind.iter().map(|id| job.daemon.operation(id)).collect::<Result<Vec<_>>>()?;
    Ok(at_work.iter().flatten().chain([&earlier]).find_map(dropped_after))
}

fn dropped_after(earlier: &Handle) -> Option<Ending> {
    let (status, reason) = earlier.read(|earlier| (earlier.receipt.status, earlier.receipt.reason.clone()));
    let reason = if reason.as_deref() == Some("closed") { "closed" } else { "earlier_turn" };
    let message = format!("It was queued behind a turn that ended as {}.", word(&status));
    (status.is_final() && status != Status::Completed).then(|| Ending::because(Status::NotDelivered, reason, message))
}

/// Types the prompt once the agent can take it. Gives an ending if nothing was typed.
pub async fn pass_gate(job: &Job, turn: &mut Turn, observer: &mut Observer) -> Result<Option<Ending>> {
    let profile = observer.profile.clone();
    // Prompts that were steered past this one count as before it.
    let mut before = live_turns(&job.daemon, job.terminal, |other| other.steers && !turn.steers);
    before.extend(earlier(job, turn)?);
    let patience = profile.patience();
    let mut may_clear = !turn.launch;
    let error = loop {
        if observer.alive().is_none() {
            return ended_before_typing(job, turn, observer).await.map(Some);
        }
        if let Some(ending) = before.iter().find_map(dropped_after) {
            return Ok(Some(ending));
        }
        let (still, is_blank) = (observer.screen_since.elapsed(), observer.screen.text.is_empty());
        let found = profile.recognise(&observer.screen);
        let (mut submit, people) = (None, observer.alive().map(|status| status.people).unwrap_or_default());
        match found.as_ref().map(|found| (found.rule.state, found.rule, &found.guard)) {
            _ if people.is_typing => {}
            Some((State::Draft, ..)) if people.has_draft && !has_rival(job) => break sessions::attended(people),
            Some((State::Idle, ..)) if is_resuming(job, turn, observer)? => {}
            Some((State::Idle, ..)) => match wrong_settings(job, turn, observer)? {
                Some(error) if observer.state_since.elapsed() > REDRAW => break error,
                Some(_) => {}
                None if turn.prompt.is_none() => return ready(job, observer).await.map(Some),
                None if turn.verbatim => submit = Some(Keys(vec![Key::enter()])),
                None => submit = Some(profile.prompt.submit.clone()),
            },
            Some((State::Working, rule, _)) if turn.steers => submit.clone_from(&rule.steer),
            Some((State::Draft, ..)) if has_rival(job) => {}
            // Where no caller has typed, this is a prompt of ours that the agent has handed back.
            Some((State::Draft, rule, guard))
                if may_clear
                    && rule.clear.is_some()
                    && !job.session()?.has_draft
                    && observer.state_since.elapsed() > SETTLING =>
            {
                let keys = Input::Keys(rule.clear.clone().unwrap_or_default().0);
                may_clear = !observer.write_aside(job, keys, guard.clone()).await;
            }
            Some((State::Draft, ..)) if still > REDRAW => {
                break Code::Blocked.error("The agent's composer already holds text, which would join the prompt. Clear it with pty_key C-c, then repeat the call.");
            }
            Some((State::Login, ..)) if turn.launch => {
                break Code::PreflightFailed.error(format!(
                    "{} is not logged in. Log in with its own CLI, then repeat the call.",
                    profile.title
                ));
            }
            None if (still > patience && !is_blank) || observer.state_since.elapsed() / MOVING_PATIENCE > patience => {
                break Code::NotReady.error(format!(
                    "{} shows a screen that its profile does not know, so nothing was typed. Run it by hand in this folder to get past that screen, then repeat the call.",
                    profile.title
                ));
            }
            _ => {}
        }
        if let Some((submit, found)) = submit.zip(found)
            && type_prompt(job, turn, observer, submit, found.guard).await?
        {
            return Ok(None);
        }
        if observer.refusal == Some(Refusal::LineTooLong) {
            break Code::TooLarge.error(format!(
                "{} takes no pastes, so it could not get this prompt whole. Send one short line, which can name a file.",
                profile.title
            ));
        }
        observer.publish(job, Status::Queued, observer.dialog());
        observer.next().await;
    };
    Ok(Some(refuse(turn, observer, error).await))
}

/// Whether another prompt has been typed and has not settled. An idle screen may then be out of date.
fn has_rival(job: &Job) -> bool {
    let typed = live_turns(&job.daemon, job.terminal, |turn| turn.record_offset.is_some());
    typed.iter().any(|typed| typed.id() != job.id)
}

/// Returns whether it may have been typed.
async fn type_prompt(job: &Job, turn: &mut Turn, observer: &mut Observer, submit: Keys, guard: Guard) -> Result<bool> {
    // A person may have had a turn since an earlier try, even with the same words.
    if turn.record_offset.is_none() || observer.alive().is_some_and(|status| status.people.inputs > 0) {
        let offset = find_record(job, observer).await?.map_or(Ok(0), |record| record.length())?;
        if observer.state == Some(State::Idle) && has_rival(job) {
            return Ok(false);
        }
        (turn.record_offset, turn.log_offset) = (Some(offset), observer.alive().map(|status| status.log_end));
        job.commit_to_typing(|operation, session| {
            operation.work = Work::Turn(turn.clone());
            (session.has_draft, session.has_history) = (false, session.has_history || !turn.verbatim);
        })
        .await?;
    }
    let (rules, prompt) = (&observer.profile.prompt, turn.prompt.as_deref().unwrap_or_default());
    let text = if turn.verbatim { prompt::as_command(prompt) } else { prompt::to_paste(rules, prompt) };
    let steer_echo = rules.steer_echo.as_ref().filter(|_| observer.state == Some(State::Working));
    let echo = steer_echo.or(rules.echo.as_ref()).map(|echo| echo.0.as_str().into());
    let pause_ms = match early_try(rules, turn) {
        Some(early) if follows_a_turn(job, observer)? => early.pause_ms,
        _ => rules.pause_ms,
    };
    Ok(observer.write(job, Input::Prompt { text, pause_ms, submit: submit.0, echo }, guard).await)
}

/// Only for the profile's own `submit` keys, and where no menu can take them.
fn early_try<'a>(rules: &'a profile::Prompt, turn: &Turn) -> Option<&'a profile::EarlyTry> {
    rules.early_try.as_ref().filter(|_| !turn.verbatim && !turn.steers)
}

/// Whether the last input was a prompt that went well. Just after its start, a vendor often drops early keys.
fn follows_a_turn(job: &Job, observer: &Observer) -> Result<bool> {
    let Some(last_input) = observer.alive().and_then(|status| status.notes.last()) else { return Ok(false) };
    let is_turn = |last: &Handle| last.read(|last| matches!(last.work, Work::Turn(_)));
    let last_turn = job.daemon.operation(&last_input.operation)?.filter(is_turn);
    Ok(last_turn.is_some_and(|turn| turn.status() == Status::Completed))
}

/// Presses the `submit` keys once more, if the composer proves that the first did nothing and nobody has typed since.
/// A composer that merely stands still may be about to submit, so it gets the `probe` keys, which are read after them.
pub async fn submit_again(job: &Job, turn: &Turn, observer: &mut Observer) {
    let profile = observer.profile.clone();
    let rules = &profile.prompt;
    let probe = format!("{} probe", job.id);
    let last_input = observer.alive().and_then(|status| status.notes.last());
    if observer.state == Some(State::Draft)
        && let Some(early) = early_try(rules, turn)
        && observer.screen_since.elapsed() >= Duration::from_millis(rules.pause_ms)
        && let Some(last) = last_input.filter(|note| [&job.id, &probe].contains(&&note.operation) && !note.is_touched)
        && let Some(Recognised { guard, .. }) = observer.recognised()
    {
        let guard = Guard { composer: Some(observer.screen.composer.clone()), ..guard };
        if early.too_soon.0.is_match(&observer.screen.composer) {
            observer.write_aside(job, Input::Keys(rules.submit.0.clone()), guard).await;
        } else if last.operation != probe {
            observer.write_as(probe, Input::Keys(early.probe.0.clone()), guard).await;
        }
    }
}

/// The ending of a launch without a prompt.
async fn ready(job: &Job, observer: &Observer) -> Result<Ending> {
    let conversation_id = find_record(job, observer).await?.map(|record| record.conversation);
    let (status, evidence) = (Status::Completed, Some(Evidence::Screen));
    Ok(Ending::of(Receipt { status, evidence, conversation_id, ..Receipt::default() }, None))
}

/// A vendor may draw its composer first, and discard what is typed there as it loads the conversation.
fn is_resuming(job: &Job, turn: &Turn, observer: &Observer) -> Result<bool> {
    let Some(sign) = observer.profile.screen.resumed.as_ref().filter(|_| turn.launch) else { return Ok(false) };
    let is_overdue = observer.state_since.elapsed() > observer.profile.patience();
    Ok(job.session()?.has_history && !is_overdue && !sign.0.is_match(&observer.screen.text))
}

/// An agent that has started with another model or effort than it was asked for gets no prompt.
fn wrong_settings(job: &Job, turn: &Turn, observer: &Observer) -> Result<Option<Error>> {
    let profile = &observer.profile;
    let Some(record) = profile.record.as_ref().filter(|_| turn.launch) else { return Ok(None) };
    let session = job.session()?;
    let (asked_model, asked_effort) = launch::asked_for(profile, &session.choices.unwrap_or_default());
    if asked_model.is_none() && asked_effort.is_none() {
        return Ok(None);
    }
    let (root, conversation) = session.record_root.zip(session.conversation).unwrap_or_default();
    let problem = match record.format.settings(Path::new(&root), &conversation) {
        Settings::Known { model, .. } if asked_model.is_some_and(|asked| asked != model) => {
            format!("has started with another model, {model}")
        }
        Settings::Known { model, reasoning_effort } if asked_effort.is_some_and(|asked| asked != reasoning_effort) => {
            format!("does not apply that reasoning_effort to {model} here")
        }
        Settings::NotYetKnown => "has not said which model it has started with".into(),
        Settings::Known { .. } | Settings::AsAsked => return Ok(None),
    };
    let why =
        profile.keeps_model.as_ref().filter(|_| session.has_history).map_or(String::new(), |why| format!(" {why}"));
    let message =
        format!("{} {problem}, so nothing was typed.{why} Change the arguments and repeat the call.", profile.title);
    Ok(Some(Code::PreflightFailed.error(message)))
}

/// A launch that is refused leaves no process behind.
async fn refuse(turn: &Turn, observer: &mut Observer, error: Error) -> Ending {
    if turn.launch {
        // A holder that has already gone needs no closing.
        let _ = observer.link.close(None).await;
    }
    Ending::refused(error.with_screen(observer.screen.trimmed()))
}

async fn ended_before_typing(job: &Job, turn: &Turn, observer: &mut Observer) -> Result<Ending> {
    let reported_as_held = job.handle().status() == Status::NeedsInput;
    Ok(match &observer.status {
        Err(Gone::NeverStarted) => crate::daemon::drivers::never_started(),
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
