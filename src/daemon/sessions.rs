//! The state of sessions, and the steps that `pty_open` and launches share.

use std::time::Duration;

use uuid::Uuid;

use super::Daemon;
use super::context::Context;
use super::drivers::agent::observer;
use super::locks::{Guard, Lock};
use super::retries::{Admitted, Repeat, Ticket};
use crate::agent::gate::State;
use crate::api::{Code, Error, Input, InputKind, Result, SessionState};
use crate::holder::protocol::{People, Status};
use crate::holder::{Gone, Link};
use crate::receipts::{Batch, Session};
use crate::screen::Size;
use crate::shell::note::Phase;

/// A holder answers within milliseconds unless it has been stopped.
pub const HOLDER_PATIENCE: Duration = Duration::from_secs(5);
const MAX_NAME_CHARS: usize = 100;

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
        People { is_typing: true, .. } => "A person is typing in this terminal, so nothing was typed. Repeat the call in a moment.",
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
    let input = found.and_then(|found| observer::pending(daemon, session.terminal, status, &screen, &found));
    (state, input.map(|input| with_command(daemon, session, input)))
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

pub enum Naming {
    /// The name is live, and was opened by this same request.
    Rejoined(Admitted),
    Free(Vacancy),
}

/// A name that a new session may take, and that nobody else can while this is held.
pub struct Vacancy {
    name: String,
    is_named: bool,
    replaced: Option<Uuid>,
    _lock: Guard,
}

pub async fn reserve_name(cx: &Context, ticket: &Ticket, requested: Option<&str>, stem: &str) -> Result<Naming> {
    let daemon = &cx.daemon;
    let name = match requested {
        Some(name) => checked_name(name)?,
        None => loop {
            let name = format!("{stem}-{}", &Uuid::new_v4().to_string()[..6]);
            if daemon.store.session_named(&name)?.is_none() {
                break name;
            }
        },
    };
    let lock = daemon.locks.take(Lock::Name(name.clone())).await;
    let Some(earlier) = daemon.store.session_named(&name)? else {
        return Ok(Naming::Free(Vacancy { name, is_named: requested.is_some(), replaced: None, _lock: lock }));
    };
    if earlier.closed_at.is_none() {
        if is_alive(daemon, &earlier).await? {
            return rejoin(cx, ticket, &earlier).await.map(Naming::Rejoined);
        }
        // Its program has exited. Without its name, nobody could end what that left behind.
        super::drivers::close::end_terminal(daemon, earlier.terminal, None).await;
        let mut batch = Batch::default();
        batch.close_session(&Session {
            closed_at: Some(jiff::Timestamp::now()),
            ..daemon.store.session(earlier.terminal)?
        });
        daemon.commit(batch).await?;
    }
    Ok(Naming::Free(Vacancy { name, is_named: requested.is_some(), replaced: Some(earlier.terminal), _lock: lock }))
}

async fn rejoin(cx: &Context, ticket: &Ticket, session: &Session) -> Result<Admitted> {
    let opening = cx
        .daemon
        .operation(&session.opened_by)?
        .filter(|opening| opening.read(|opening| opening.request == ticket.request));
    let Some(handle) = opening else {
        return Err(Code::Conflict.error(format!(
            "Session {:?} is open, and was started with other arguments. Use it with pty_send, close it, or choose another session_name.",
            session.name
        )));
    };
    if ticket.id != session.opened_by {
        let mut batch = Batch::default();
        batch.set_alias(&ticket.id, Some(&session.opened_by));
        cx.daemon.commit(batch).await?;
    }
    let id = if ticket.id == cx.call.fallback_id { &session.opened_by } else { &ticket.id };
    Ok(Admitted { id: id.clone(), handle, repeat: Some(Repeat::Named) })
}

fn checked_name(name: &str) -> Result<String> {
    let allowed = |character: char| character.is_alphanumeric() || " -_.:@+#=,".contains(character);
    if name.starts_with(|first: char| first.is_alphanumeric() || first == '_')
        && name.chars().all(allowed)
        && name.chars().count() <= MAX_NAME_CHARS
    {
        return Ok(name.into());
    }
    Err(Code::InvalidArgument.error(format!(
        "session_name must start with a letter or digit, and have up to {MAX_NAME_CHARS} letters, digits, spaces and -_.:@+#=, characters."
    )))
}

impl Vacancy {
    /// The record of a new session. Store it before the next `await`, or the limit on sessions may be passed.
    pub fn session(
        &self,
        cx: &Context,
        ticket: &Ticket,
        terminal: Uuid,
        command: &std::path::Path,
        cwd: &str,
        size: Size,
    ) -> Result<Session> {
        let limit = cx.limits()?.max_sessions;
        if cx.daemon.store.count_unclosed() as u64 >= limit.get() {
            return Err(Code::TooLarge.error(format!(
                "{limit} sessions are open, which is the limit. Close some: see pty_list and pty_close."
            )));
        }
        let session = Session {
            name: self.name.clone(),
            terminal,
            replaced: self.replaced,
            is_named: self.is_named,
            is_one_shot: false,
            launcher: None,
            choices: None,
            parent: None,
            command: command.display().to_string(),
            cwd: cwd.into(),
            home: cx.caller()?.env.path("HOME").map(|home| home.canonicalize().unwrap_or(home).display().to_string()),
            is_sandboxed: false,
            run: cx.errand.as_ref().and_then(|errand| errand.run.clone()),
            worktree: None,
            size,
            opened_by: ticket.id.clone(),
            last_operation: ticket.id.clone(),
            last_input: ticket.id.clone(),
            last_turn: None,
            has_draft: false,
            has_history: false,
            record_root: None,
            resumed_at: None,
            conversation: None,
            nonce: Uuid::new_v4().simple().to_string(),
            cursor: 0,
            closed_at: None,
        };
        let denial = cx.config.clone()?.guard.folder_denial(cwd.as_ref(), &session.place(None));
        denial.map_or(Ok(session), |denial| Err(super::screening::refusal(denial, "")))
    }
}
