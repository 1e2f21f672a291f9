//! Starting an agent again in its terminal, to give it other arguments.

use anyhow::Result;
use tokio::time::Instant;

use super::observer::{Observer, REDRAW};
use super::{answer, entry};
use crate::agent::gate::State;
use crate::api::Status;
use crate::daemon::job::{Ending, Job};
use crate::daemon::locks::Guard;
use crate::daemon::sessions;
use crate::holder::protocol;
use crate::receipts::{Batch, Restart, Session, Turn};

/// Without a `command`, this takes over from an earlier daemon, whose command has gone with it.
pub async fn drive(job: Job, restart: Restart, command: Option<(protocol::Restart, Guard)>) -> Result<Ending> {
    let is_resumed = command.is_none();
    let status = match command {
        Some((command, _keyboard)) => job.link().restart(command).await,
        None => job.link().look().await,
    };
    match status {
        Ok(status) if status.note(&job.id).is_some() => {}
        Ok(_) if is_resumed => {
            return Ok(Ending::because(
                Status::NotDelivered,
                "restarted",
                "The daemon stopped before it had begun this.",
            ));
        }
        ended => return Ok(Ending::refused(sessions::exited(&job.session()?.name, ended.ok().as_ref()))),
    }
    let mut batch = Batch::default();
    batch.bind_conversation(&Session {
        choices: Some(restart.choices),
        conversation: restart.conversation,
        ..job.session()?
    });
    job.daemon.commit(batch).await?;
    let mut observer = Observer::of(&job).await?;
    if restart.held.is_some() {
        let has_left = |now: &Observer| now.state != Some(State::Trust);
        return Ok(answer::ending(observer.until(Instant::now() + REDRAW, has_left).await));
    }
    let launch = &mut Turn { launch: true, ..Turn::default() };
    let mut ending = entry::pass_gate(&job, launch, &mut observer).await?.unwrap_or_default();
    // An error would say that nothing had happened.
    if ending.receipt.status == Status::NotDelivered {
        ending.receipt.message = ending.refused.take().map(|error| error.to_string()).or(ending.receipt.message);
        ending.receipt.status = Status::Failed;
    }
    Ok(ending)
}
