//! `pty_send` to an agent.

use super::send::{Request, WhenBusy};
use crate::agent::gate::State;
use crate::agent::profile::Profile;
use crate::agent::prompt;
use crate::api::{Code, Result};
use crate::daemon::context::Context;
use crate::daemon::drivers::agent;
use crate::daemon::job::Handle;
use crate::daemon::locks::Lock;
use crate::daemon::retries::Ticket;
use crate::daemon::screening::Screening;
use crate::daemon::sessions;
use crate::receipts::{Session, Turn, Work};

pub fn check_prompt(cx: &Context, profile: &Profile, prompt: &str) -> Result<()> {
    cx.admit(prompt.len())?;
    if let Some(limit) = profile.prompt.max_chars.filter(|limit| prompt.chars().count() > *limit) {
        return Err(Code::TooLarge.error(format!(
            "{} takes up to {limit} characters. Put the text in a file and name it in the prompt.",
            profile.title
        )));
    }
    if prompt::printable(prompt).trim().is_empty() {
        return Err(Code::InvalidArgument.error("The prompt is empty. Give it some text."));
    }
    Ok(())
}

fn check_request(cx: &Context, profile: &Profile, request: &Request) -> Result<()> {
    if request.enter.or(request.mark).is_some() || request.until.is_some() || request.quiet.is_some() {
        return Err(Code::InvalidArgument.error(
            "An agent takes whole prompts and its record says when a turn ends. Leave out enter, mark, until and quiet.",
        ));
    }
    check_prompt(cx, profile, &request.text)?;
    let command = request.verbatim.map(|_| prompt::as_command(&request.text));
    let refusal = command.and_then(|command| profile.prompt.refuse.iter().find(|rule| rule.when.0.is_match(&command)));
    refusal.map_or(Ok(()), |refusal| Err(Code::InvalidArgument.error(&refusal.message)))
}

pub async fn send(
    cx: &Context,
    ticket: Ticket,
    session: &Session,
    profile: &Profile,
    request: Request,
) -> Result<Handle> {
    check_request(cx, profile, &request)?;
    let (daemon, verbatim) = (&cx.daemon, request.verbatim.is_some());
    let _keyboard = daemon.locks.take(Lock::Keyboard(session.terminal)).await;
    let status = sessions::look_alive(&mut daemon.link(session.terminal, None), session).await?;
    let screen = status.screen.unwrap_or_default();
    let state = profile.recognise(&screen).map(|found| found.rule.state);
    if state.is_some_and(|state| state == State::Blocked || state.dialog().is_some()) {
        let error = Code::Blocked.error("The agent has a dialog open, where typing could approve something. Get its request_id with pty_read, and use agent_answer.");
        return Err(error.with_screen(profile.gist(&screen)));
    }
    let mut session = daemon.store.session(session.terminal)?;
    let typed = if verbatim { prompt::as_command(&request.text) } else { String::new() };
    if let Some(command) = typed.strip_prefix(&profile.prompt.shell_prefix).filter(|_| verbatim) {
        let screening = Screening::new(cx, &ticket, &session, status.people)?;
        if let Some(objection) = screening.of_command(command).await {
            return ticket
                .refuse(cx, session, Work::Send, screening.ending(daemon, objection, &request.text, false))
                .await;
        }
    }
    let is_unfinished = |id: &String| {
        *id != ticket.id && daemon.operation(id).ok().flatten().is_some_and(|turn| !turn.status().is_final())
    };
    let last_in_line = session.last_turn.clone().filter(is_unfinished);
    let behind: Vec<String> =
        agent::live_turns(daemon, session.terminal, |turn| turn.steers || turn.record_offset.is_some())
            .iter()
            .map(Handle::id)
            .collect();
    let at_work = behind.last().cloned();
    let can_steer = !verbatim && profile.rules.iter().any(|rule| rule.steer.is_some());
    let is_busy = last_in_line.is_some() || at_work.is_some() || state == Some(State::Working);
    let steers = match request.when_busy {
        Some(WhenBusy::Reject) if is_busy => {
            let with = last_in_line.map_or("a turn of its own".into(), |id| format!("operation {id:?}"));
            return Err(Code::Busy
                .error(format!("The agent is busy with {with}. Wait with op_result, or set when_busy to \"queue\".")));
        }
        Some(WhenBusy::Steer) if is_busy && !can_steer => {
            let what = if verbatim {
                "A turn cannot be steered with a command"
            } else {
                "This launcher has no safe way to steer"
            };
            return Err(
                Code::Busy.error(format!("{what}. Use when_busy \"queue\", or interrupt the turn with pty_key C-c."))
            );
        }
        Some(when_busy) => when_busy == WhenBusy::Steer && is_busy,
        None => can_steer && at_work.is_some() && session.run.is_none(),
    };
    let after = at_work.filter(|_| steers).or(last_in_line.clone());
    // A steered prompt goes ahead of those that are queued.
    if last_in_line.is_none() || after == last_in_line {
        session.last_turn = Some(ticket.id.clone());
    }
    let turn = Turn { prompt: Some(request.text), verbatim, after, steers, behind, ..Turn::default() };
    Ok(ticket.begin(cx, session, Work::Turn(turn.clone())).await?.drive(|job| agent::drive(job, turn)))
}
