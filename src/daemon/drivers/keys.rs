//! Keys for a terminal. At a prompt they can make a command, so each line is judged before its Enter.

use anyhow::Result;

use super::terminal::{self, KEY_EFFECT};
use crate::api::Status;
use crate::daemon::job::{Ending, Job};
use crate::daemon::locks::Guard;
use crate::daemon::screening::{self, Screening};
use crate::holder::Link;
use crate::holder::protocol::{self, Expect, Input};
use crate::screen::keys::Key;

pub async fn press(
    job: Job,
    mut link: Link,
    mut status: protocol::Status,
    mut keys: Vec<Key>,
    mut screening: Option<Screening>,
    keyboard: Guard,
) -> Result<Ending> {
    let mut has_pressed = false;
    while let Some(screening) = screening.as_mut().filter(|_| screening::reader(&status, "").is_some())
        && let Some(enter) = keys.iter().position(Key::runs_line)
    {
        // After any other key, only the screen can say what the line is.
        let typed: Option<String> = keys[..enter].iter().map(Key::character).collect();
        if let Some(typed) = &typed
            && let Some(objection) = screening.of_line(&status, typed).await
        {
            if !has_pressed {
                return Ok(screening.ending(&job.daemon, objection, &status.line_with(typed), true));
            }
            let message = format!(
                "Only the keys before Enter were pressed, because the line {}. Clear it with C-c, or press Enter alone and confirm that.",
                objection.reason
            );
            let mut ending = Ending::because(Status::Failed, "refused", message);
            ending.receipt.rule = Some(objection.rule);
            return Ok(ending);
        }
        let count = enter + usize::from(typed.is_some());
        if count == keys.len() {
            break;
        }
        match terminal::type_aside(&job, Input::Keys(keys.drain(..count).collect()), Expect::Anything, KEY_EFFECT)
            .await?
        {
            Err(ending) if !has_pressed => return Ok(ending),
            _ => (has_pressed, screening.is_confirmed) = (true, false),
        }
        status = link.look().await.unwrap_or_default();
    }
    let ending = terminal::type_now(job, link, Input::Keys(keys), Expect::Anything, keyboard).await?;
    Ok(if has_pressed && ending.refused.is_some() { terminal::partly_pressed() } else { ending })
}
