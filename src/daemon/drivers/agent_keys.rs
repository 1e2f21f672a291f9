//! Keys for an agent.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::observer::Observer;
use super::terminal::KEY_EFFECT;
use crate::agent::gate::State;
use crate::agent::profile::Profile;
use crate::api::{Code, Evidence, Receipt, Status};
use crate::daemon::job::{Ending, Job};
use crate::daemon::locks::Guard;
use crate::holder::protocol;
use crate::receipts::Output;

/// Vendors discard keys that arrive just as a dialog is drawn.
const DIALOG_DEAF: Duration = Duration::from_millis(300);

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
    let is_nothing = matches!(&input, protocol::Input::Keys(keys) if keys.is_empty());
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
        Some(State::Idle | State::Draft) => is_nothing || now.screen != screen,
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
