//! `pty_key`.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::definition::{Effect, Kind, Tool, served_by};
use crate::agent::gate::{Recognised, State};
use crate::agent::profile::Profile;
use crate::api::{Code, Reply, Result};
use crate::daemon::context::Context;
use crate::daemon::drivers;
use crate::daemon::drivers::agent::live_turns;
use crate::daemon::drivers::agent::observer::{Observer, REDRAW};
use crate::daemon::job::Handle;
use crate::daemon::locks::Lock;
use crate::daemon::retries::{self, Claim};
use crate::daemon::screening::{self, Screening};
use crate::daemon::sessions;
use crate::daemon::wait::{DEFAULT_WAIT, Wait};
use crate::holder::protocol::Guard;
use crate::receipts::{Session, Work};
use crate::screen::Snapshot;
use crate::screen::keys::Key;

const MAX_KEYS: usize = 200;
const TURN_START: Duration = Duration::from_secs(15);

pub const TOOL: Tool = Tool {
    kind: Kind::Key,
    name: "pty_key",
    subcommand: "key",
    positional: &["session_id", "keys"],
    effect: Effect::Runs,
    description: "Press named keys. C-c interrupts a command or an agent's turn.",
    examples: &["work C-c"],
    ..served_by!(call, Request)
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Request {
    session_id: String,
    /// Such as ["C-c"] or ["Down","Enter"]
    keys: Vec<String>,
    #[serde(skip_serializing)]
    operation_id: Option<String>,
}

async fn call(cx: &Context, request: Request) -> Result<Reply> {
    if !(1..=MAX_KEYS).contains(&request.keys.len()) {
        return Err(
            Code::InvalidArgument.error(format!("keys must name 1 to {MAX_KEYS} keys. Type text with pty_send."))
        );
    }
    let keys: Result<Vec<Key>, String> = request.keys.iter().cloned().map(Key::try_from).collect();
    let keys = keys.map_err(|problem| Code::InvalidArgument.error(format!("{problem}. No key was pressed.")))?;
    let wait = Wait::new(cx, None, DEFAULT_WAIT)?;
    let ticket = match retries::claim(cx, request.operation_id.as_deref(), &request, false).await? {
        Claim::Repeat(earlier) => return wait.reply(cx, earlier).await,
        Claim::New(ticket) => ticket,
    };
    let session = cx.session(&request.session_id)?;
    let keyboard = cx.daemon.locks.take(Lock::Keyboard(session.terminal)).await;
    let mut link = cx.daemon.link(session.terminal, Some(&ticket.id));
    let status = sessions::look_alive(&mut link, &session).await?;
    let (keys, agent) = match cx.daemon.profile_of(&session)? {
        Some(profile) => {
            let screen = agreeing_screen(cx, &session, &profile).await?;
            if status.people.is_typing || (status.people.can_type && profile.has_persons_draft(&screen, status.people))
            {
                return Err(sessions::attended(status.people));
            }
            for_agent(&profile, keys, &screen).map(|(keys, guard, drafts)| (keys, Some((guard, drafts))))?
        }
        None => (keys, None),
    };
    let mut session = cx.daemon.store.session(session.terminal)?;
    let may_run = agent.is_none() && keys.iter().any(Key::runs_line) && screening::reader(&status, "").is_some();
    let screening = may_run.then(|| Screening::new(cx, &ticket, &session, status.people)).transpose()?;
    session.last_input.clone_from(&ticket.id);
    session.has_draft |= agent.as_ref().is_some_and(|(_, drafts)| *drafts);
    let job = ticket.begin(cx, session, Work::Keys).await?;
    let handle = match agent {
        Some((guard, _)) => job.drive(|job| drivers::agent::keys::press(job, keys, guard, keyboard)),
        None => job.drive(|job| drivers::keys::press(job, link, status, keys, screening, keyboard)),
    };
    wait.reply(cx, handle.into()).await
}

/// The screen, once it has caught up with a turn that has just begun or ended. Else a C-c would miss its turn.
async fn agreeing_screen(cx: &Context, session: &Session, profile: &Arc<Profile>) -> Result<Snapshot> {
    let mut observer = Observer::new(cx.daemon.clone(), session.terminal, None, profile.clone()).await;
    loop {
        let turns = live_turns(&cx.daemon, session.terminal, |_| true);
        let has_turn = !turns.is_empty();
        let lags = match observer.state {
            None | Some(State::Idle | State::Draft) => has_turn,
            // An agent says that it is working a moment before it can be interrupted.
            Some(State::Working) => !turns.iter().any(Handle::is_under_way),
            Some(state) => state == State::Blocked,
        };
        if !lags || observer.alive().is_none() || (!has_turn && cx.began.elapsed() > REDRAW) {
            return Ok(observer.screen);
        }
        if cx.began.elapsed() > TURN_START {
            let error = Code::Busy.error("The agent has a prompt that it has not visibly started on, so no key was pressed. Repeat the call, or close the session.");
            return Err(error.with_screen(observer.screen.trimmed()));
        }
        observer.next().await;
    }
}

/// The keys to press on this screen, if they are safe there, and whether they may write in the composer.
fn for_agent(profile: &Profile, keys: Vec<Key>, screen: &Snapshot) -> Result<(Vec<Key>, Guard, bool)> {
    let blocked = |message: &str| Err(Code::Blocked.error(message).with_screen(profile.gist(screen)));
    let Some(Recognised { rule, guard }) = profile.recognise(screen) else {
        let error = Code::NotReady.error("The agent shows a screen that its profile does not know, so no key was pressed. Repeat the call, or close the session.");
        return Err(error.with_screen(screen.trimmed()));
    };
    let interrupt = profile.prompt.interrupt.as_ref();
    let mut own_keys = [interrupt, rule.cancel.as_ref()].into_iter().flatten();
    let stops =
        matches!(&keys[..], [key] if key.is_interrupt() || key.is_escape()) || own_keys.any(|own| own.0 == keys);
    let submits = |key: &Key| {
        let mut ways = profile.rules.iter().filter_map(|rule| rule.steer.as_ref()).chain([&profile.prompt.submit]);
        key.is_enter() || ways.any(|way| way.0.contains(key))
    };
    match (rule.state, &rule.cancel) {
        (State::Working, _) if stops => Ok((interrupt.map_or(keys, |own| own.0.clone()), guard, false)),
        (State::Working, _) => blocked(
            "The agent is working, and a dialog could open under these keys. Only one C-c, to interrupt, is allowed now.",
        ),
        // The turn ended first. Pressed now, the key could quit the agent.
        (State::Idle, _) if stops => Ok((Vec::new(), guard, false)),
        (State::Draft, _) if stops => Ok((rule.clear.clone().unwrap_or_default().0, guard, false)),
        (State::Idle | State::Draft, _) if !keys.iter().any(|key| submits(key) || key.is_interrupt()) => {
            Ok((keys, guard, true))
        }
        (State::Idle | State::Draft, _) => blocked(
            "These keys could submit text, which would have no receipt, or quit the agent. Send prompts with pty_send, and its own commands with verbatim.",
        ),
        (_, Some(cancel)) if stops => Ok((cancel.0.clone(), guard, false)),
        (_, Some(_)) => {
            blocked("A dialog is open, where a key could approve something. Use agent_answer, or one C-c to decline.")
        }
        (_, None) => blocked("A dialog is opening, so no key was pressed. Repeat the call, or close the session."),
    }
}
