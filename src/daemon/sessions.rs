//! The state of sessions.

use std::time::Duration;

use uuid::Uuid;

use super::Daemon;
use super::locks::Lock;
use crate::agent::gate::{Recognised, State};
use crate::api::{Code, Error, Input, InputKind, Result, SessionState};
use crate::holder::protocol::{People, Status};
use crate::holder::{Gone, Link};
use crate::receipts::{Session, Work};
use crate::screen::Snapshot;
use crate::shell::note::Phase;

/// A holder answers within milliseconds unless it has been stopped.
pub const HOLDER_PATIENCE: Duration = Duration::from_secs(5);

/// The holder's status, for a caller that must not be kept waiting.
pub async fn look(link: &mut Link, session: &Session) -> Result<Result<Status, Gone>> {
    tokio::time::timeout(HOLDER_PATIENCE, link.look()).await.map_err(|_| {
        Code::NotReady.error(format!(
            "The process that holds session {:?} does not answer; it may be stopped. Repeat the call later.",
            session.name
        ))
    })
}

/// The status of a session that can take input.
pub async fn look_alive(link: &mut Link, session: &Session) -> Result<Status> {
    match look(link, session).await? {
        Ok(status) if status.exit_code.is_none() => Ok(status),
        Err(Gone::NeverStarted) if session.closed_at.is_none() => Err(Code::NotReady
            .error("The session is still being set up. Wait for its launch with op_result, then repeat the call.")),
        ended => Err(exited(&session.name, ended.ok().as_ref())),
    }
}

/// Waits for a terminal that is being started, which would look as if it had already gone.
pub async fn is_alive(daemon: &Daemon, session: &Session) -> Result<bool> {
    let _keyboard = daemon.locks.take(Lock::Keyboard(session.terminal)).await;
    Ok(look(&mut daemon.link(session.terminal, None), session).await?.is_ok_and(|status| status.exit_code.is_none()))
}

pub fn exited(name: &str, status: Option<&Status>) -> Error {
    let how = match status.map(|status| (status.closed, status.exit_code)) {
        Some((true, _)) => "was closed".into(),
        Some((_, Some(code))) => format!("exited with code {code}"),
        _ => "has ended".into(),
    };
    Code::SessionExited.error(format!(
        "Session {name:?} {how}, and nothing was typed. Read its output with pty_read, or start a new session."
    ))
}

pub fn attended(people: People) -> Error {
    Code::Blocked.error(match people {
        // With no draft either, their pause has become long enough since the refusal.
        People { is_typing: true, .. } | People { has_draft: false, .. } => "A person is typing in this terminal, so nothing was typed. Repeat the call in a moment.",
        People { can_type: true, .. } => "A person has an unfinished line in this terminal, so nothing was typed. Repeat the call when they are done.",
        _ => "A person has left an unfinished line in this terminal, so nothing was typed. Look with pty_read; pty_key C-c discards it.",
    })
}

/// What a terminal's program is asking, if anything.
pub fn question(status: &Status) -> Option<Input> {
    let waiting = status.waiting.as_ref()?;
    let text = if waiting.kind == InputKind::Screen { "" } else { &waiting.text };
    Some(Input::new(waiting.kind, text))
}

pub fn state(daemon: &Daemon, session: &Session, status: &Result<Status, Gone>) -> (SessionState, Option<Input>) {
    let status = match status {
        Err(Gone::NeverStarted) if session.closed_at.is_none() => return (SessionState::Starting, None),
        Ok(status) if status.exit_code.is_none() => status,
        _ => return (SessionState::Exited, None),
    };
    let Ok(Some(profile)) = daemon.profile_of(session) else {
        let state = match (status.shell, &status.waiting) {
            (Some(Phase::Prompt), _) => SessionState::Idle,
            (None, Some(waiting)) if waiting.kind == InputKind::Prompt => SessionState::Idle,
            (_, Some(_)) => SessionState::NeedsInput,
            (Some(Phase::Starting), None) => SessionState::Starting,
            _ => SessionState::Busy,
        };
        return (state, question(status));
    };
    let screen = status.screen.clone().unwrap_or_default();
    let found = profile.recognise(&screen);
    let has_work = !daemon.live_operations(session.terminal).is_empty();
    let state = match found.as_ref().map(|found| found.rule.state) {
        Some(State::Idle | State::Draft) if !has_work => SessionState::Idle,
        Some(State::Idle | State::Draft | State::Working) => SessionState::Busy,
        Some(_) => SessionState::NeedsInput,
        None if has_work && status.notes.iter().all(|note| note.operation.is_empty()) => SessionState::Starting,
        None => SessionState::Unknown,
    };
    let input = found.and_then(|found| pending(daemon, session.terminal, status, &screen, &found));
    (state, input.map(|input| with_command(daemon, session, input)))
}

/// The dialog on this screen, unless an answer to it is on its way.
///
/// Any input gives it a new `request_id`, so that an answer can never reach a later dialog with the same text.
pub fn pending(
    daemon: &Daemon,
    terminal: Uuid,
    status: &Status,
    screen: &Snapshot,
    found: &Recognised<'_>,
) -> Option<Input> {
    let dialog = found.dialog()?;
    let is_answered =
        daemon.live_operations(terminal).iter().any(|live| live.read(|live| matches!(live.work, Work::Answer(_))));
    let last_input = status.notes.last().map_or("", |note| &note.operation);
    (!is_answered).then(|| dialog.input(screen, &format!("{terminal}{last_input}")))
}

/// Adds the exact command to a dialog. The turn that it holds up has read that in the vendor's record.
pub fn with_command(daemon: &Daemon, session: &Session, input: Input) -> Input {
    let live = daemon.live_operations(session.terminal);
    let held_up = live.iter().filter_map(|live| live.read(|live| live.receipt.input.clone()));
    Input {
        command: held_up.filter(|known| known.request_id == input.request_id).find_map(|known| known.command),
        ..input
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_draft_is_called_an_unfinished_line() {
        let paused = People { viewers: 1, can_type: true, ..People::default() };
        assert!(attended(paused).message.contains("is typing"));
        assert!(attended(People { has_draft: true, ..paused }).message.contains("unfinished line"));
    }
}
