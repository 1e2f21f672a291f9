//! `pty_key`.

use std::sync::Arc;
use std::time::Duration;

use crate::agent::gate::{self, State};
use crate::agent::profile::Profile;
use crate::api::{Code, Reply, Result, args};
use crate::daemon::context::Context;
use crate::daemon::drivers;
use crate::daemon::drivers::observer::{Observer, REDRAW};
use crate::daemon::job::Handle;
use crate::daemon::locks::Lock;
use crate::daemon::retries::{self, Claim};
use crate::daemon::sessions;
use crate::daemon::wait::{DEFAULT_WAIT, Wait};
use crate::holder::protocol::{Expect, Guard, Input};
use crate::receipts::{Session, Work};
use crate::screen::Snapshot;
use crate::screen::keys::Key;

const MAX_KEYS: usize = 200;
const TURN_START: Duration = Duration::from_secs(15);

pub async fn call(cx: &Context, request: args::Key) -> Result<Reply> {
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
    sessions::look_alive(&mut link, &session).await?;
    let profile = cx.daemon.profile_of(&session)?;
    let (keys, guard) = match &profile {
        Some(profile) => {
            let screen = agreeing_screen(cx, &session, profile).await?;
            for_agent(profile, keys, &screen).map(|(keys, guard)| (keys, Some(guard)))?
        }
        None => (keys, None),
    };
    let session = Session { last_input: ticket.id.clone(), ..cx.daemon.store.session(session.terminal)? };
    let (job, input) = (ticket.begin(cx, session, Work::Keys).await?, Input::Keys(keys));
    let handle = match profile.zip(guard) {
        Some((profile, guard)) => job.drive(|job| drivers::agent_keys::press(job, profile, input, guard, keyboard)),
        None => job.drive(|job| drivers::terminal::type_now(job, link, input, Expect::Anything, keyboard)),
    };
    wait.reply(cx, handle.into()).await
}

/// The screen, once it has caught up with a turn that has just begun or ended. Else a C-c would miss its turn.
async fn agreeing_screen(cx: &Context, session: &Session, profile: &Arc<Profile>) -> Result<Snapshot> {
    let mut observer = Observer::new(cx.daemon.link(session.terminal, None), profile.clone()).await;
    loop {
        let mut turns = cx.daemon.live_operations(session.terminal);
        turns.retain(|live| live.read(|live| matches!(live.work, Work::Turn(_))));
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

/// The keys to press on this screen, if they are safe there.
fn for_agent(profile: &Profile, keys: Vec<Key>, screen: &Snapshot) -> Result<(Vec<Key>, Guard)> {
    let blocked = |message: String| Err(Code::Blocked.error(message).with_screen(screen.trimmed()));
    let Some(found) = gate::recognise(&profile.rules, screen) else {
        let error = Code::NotReady.error("The agent shows a screen that its profile does not know, so no key was pressed. Repeat the call, or close the session.");
        return Err(error.with_screen(screen.trimmed()));
    };
    let stops = |key: &Key| key.is_interrupt() || Some(key) == profile.prompt.interrupt.as_ref();
    let keys = match (found.rule.state, &keys[..]) {
        (State::Working, [key]) if stops(key) => vec![profile.prompt.interrupt.clone().unwrap_or(key.clone())],
        (State::Working, _) => return blocked("The agent is working, and a dialog could open under these keys. Only one C-c, to interrupt, is allowed now.".into()),
        // The turn ended first. Pressed now, the key could quit the agent.
        (State::Idle, [key]) if stops(key) => Vec::new(),
        (State::Idle | State::Draft, _) if !keys.iter().any(|key| key.is_enter() || *key == profile.prompt.submit) => keys,
        (State::Idle | State::Draft, _) => return blocked("Submitted by key, text could run a command that changes the agent's settings, and would have no receipt. Send prompts with pty_send.".into()),
        (_, [key]) if found.rule.cancel.contains(key) => keys,
        (_, [key]) if key.is_interrupt() && !found.rule.cancel.is_empty() => found.rule.cancel[..1].to_vec(),
        _ if found.rule.cancel.is_empty() => return blocked("A dialog is opening, so no key was pressed. Repeat the call, or close the session.".into()),
        _ => {
            let allowed = found.rule.cancel.iter().map(Key::name).collect::<Vec<_>>().join(" or ");
            return blocked(format!("A dialog is open, where a key could approve something. Only one {allowed}, to decline it, is allowed now."));
        }
    };
    Ok((keys, found.guard))
}
