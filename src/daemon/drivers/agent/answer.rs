//! Answering an agent's dialog.

use anyhow::Result;
use tokio::time::Instant;

use super::observer::{Observer, REDRAW};
use crate::agent::{dialog, prompt};
use crate::api::{Code, Evidence, Receipt, Status};
use crate::daemon::drivers::close;
use crate::daemon::job::{Ending, Job};
use crate::daemon::locks::Guard;
use crate::holder::protocol::{self, Input};
use crate::screen::keys::{Key, Keys};

/// What to do in a dialog that `guard` describes: press keys, then type text where those have led.
pub struct Reply {
    pub guard: protocol::Guard,
    pub keys: Option<Keys>,
    pub text: Option<String>,
}

pub async fn give(job: Job, Reply { guard, keys, text }: Reply, _keyboard: Guard) -> Result<Ending> {
    let mut observer = Observer::of(&job).await?;
    let rules = &observer.profile.prompt;
    let mut text = text.map(|text| Input::Prompt {
        text: prompt::printable(&text),
        pause_ms: rules.pause_ms,
        submit: vec![Key::enter()],
        // The pattern is for the composer. In a dialog's field, any redraw stands for it.
        echo: rules.echo.as_ref().filter(|_| !text.is_empty()).map(|_| String::new()),
    });
    let first = keys.map(|keys| Input::Keys(keys.0)).or_else(|| text.take()).unwrap_or(Input::Keys(Vec::new()));
    if !observer.write_in_dialog(&job, first, guard.clone()).await {
        if let Some(status) = observer.alive().filter(|status| status.people.is_typing) {
            return Ok(Ending::refused(crate::daemon::sessions::attended(status.people)));
        }
        let message =
            "The dialog changed just before the answer, so nothing was pressed. See what is pending with pty_read.";
        return Ok(Ending::refused(Code::Conflict.error(message)));
    }
    let Some(text) = text else { return Ok(ending(has_moved_on(&mut observer, &guard).await)) };
    let field = |now: &Observer| now.recognised().filter(|found| found.rule.takes_text).map(|found| found.guard);
    observer.until(Instant::now() + REDRAW, |now| field(now).is_some()).await;
    let Some(guard) = field(&observer) else { return Ok(ending(false)) };
    Ok(ending(observer.write_aside(&job, text, guard.clone()).await && has_moved_on(&mut observer, &guard).await))
}

async fn has_moved_on(observer: &mut Observer, before: &protocol::Guard) -> bool {
    // A vendor may move its selection to the row before it closes the dialog.
    let words = |guard: &protocol::Guard| guard.text.as_deref().map(dialog::letters);
    let is_gone = |now: &Observer| now.recognised().is_none_or(|found| words(&found.guard) != words(before));
    let is_typed = |now: &Observer| now.recognised().is_none_or(|found| !found.rule.takes_text);
    observer.until(Instant::now() + REDRAW, |now| is_gone(now) && is_typed(now)).await
}

pub fn ending(was_taken: bool) -> Ending {
    if !was_taken {
        let message = "The agent has not visibly taken the answer. If it still asks, it is under a new request_id.";
        return Ending::because(Status::Unknown, "no_effect", message);
    }
    Ending::of(Receipt { status: Status::Completed, evidence: Some(Evidence::Screen), ..Receipt::default() }, None)
}

/// A denial of trust, after which the agent has nothing to do.
pub async fn by_closing(job: Job) -> Result<Ending> {
    close::end_terminal(&job.daemon, job.terminal, None).await;
    Ok(Ending { closes: true, ..ending(true) })
}

/// Settles an answer that an earlier daemon began. What it did not press is not pressed now.
pub async fn resume(job: Job) -> Result<Ending> {
    let mut observer = Observer::of(&job).await?;
    Ok(match observer.status.as_ref().map(|status| status.note(&job.id).is_some()) {
        Ok(false) => {
            Ending::because(Status::NotDelivered, "restarted", "The daemon stopped before it had pressed this.")
        }
        Ok(true) => ending(
            observer.until(Instant::now() + REDRAW, |now| now.state.is_none_or(|state| state.dialog().is_none())).await,
        ),
        Err(_) => ending(false),
    })
}
