//! Giving a new session its name and its record, for `pty_open` and launches.

use uuid::Uuid;

use crate::api::{Code, Result};
use crate::daemon::context::Context;
use crate::daemon::drivers::close;
use crate::daemon::locks::{Guard, Lock};
use crate::daemon::retries::{Admitted, Repeat, Ticket};
use crate::daemon::screening;
use crate::daemon::sessions::is_alive;
use crate::receipts::{Batch, Session};
use crate::screen::Size;

const MAX_NAME_CHARS: usize = 100;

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
        close::end_terminal(daemon, earlier.terminal, None).await;
        close::record(daemon, earlier.terminal).await?;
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
        denial.map_or(Ok(session), |denial| Err(screening::refusal(denial, "")))
    }
}
