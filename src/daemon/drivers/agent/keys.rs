//! Keys for an agent.

use anyhow::Result;
use tokio::time::Instant;

use super::observer::Observer;
use crate::agent::gate::State;
use crate::api::{Code, Evidence, Receipt, Status};
use crate::daemon::drivers::terminal::KEY_EFFECT;
use crate::daemon::job::{Ending, Job};
use crate::daemon::locks::Guard;
use crate::holder::protocol::{self, Input};
use crate::receipts::Output;
use crate::screen::keys::Key;

/// Presses keys that were cleared for the screen that `guard` describes, and waits for the agent to react.
pub async fn press(job: Job, keys: Vec<Key>, guard: protocol::Guard, _keyboard: Guard) -> Result<Ending> {
    let mut observer = Observer::of(&job).await?;
    let (state, screen, is_nothing) = (observer.state, observer.screen.clone(), keys.is_empty());
    let writes = keys.iter().any(|key| key.character().is_some());
    let pressed = match state.and_then(State::dialog) {
        Some(_) => observer.write_in_dialog(&job, Input::Keys(keys), guard).await,
        None => observer.write(&job, Input::Keys(keys), guard).await,
    };
    if !pressed {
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
        Some(state) if state.is_at_rest() => is_nothing || now.screen != screen,
        _ => now.state.is_some_and(State::is_at_rest),
    };
    // The last turn's footer may still be drawn. A vendor drops a character that a paste overtakes, so that must not count.
    let has_written = |now: &Observer| !writes || now.screen.composer != screen.composer;
    observer.until(Instant::now() + 2 * KEY_EFFECT, |now| has_reacted(now) && has_written(now)).await;
    let evidence = has_reacted(&observer).then_some(Evidence::Screen);
    let receipt = Receipt {
        status: Status::Completed,
        evidence,
        message: evidence.is_none().then(|| "The keys were pressed, but the agent has not visibly reacted.".into()),
        exit_code: observer.status.as_ref().ok().and_then(|status| status.exit_code),
        ..Receipt::default()
    };
    Ok(Ending::of(receipt, Some(Output::Text(observer.profile.gist(&observer.screen)))))
}
