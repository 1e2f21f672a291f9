//! Ending a terminal.

use anyhow::Result;
use uuid::Uuid;

use crate::api::{Outcome, Receipt, Status, non_empty};
use crate::daemon::Daemon;
use crate::daemon::job::{DRIVER_LAG, Ending, Job};
use crate::daemon::locks::Lock;
use crate::holder::Gone;
use crate::receipts::Work;

pub async fn drive(job: Job, signal: Option<i32>) -> Result<Ending> {
    job.publish(Status::Running, None, u64::MAX);
    // Of two closes, the second must see the first one's receipt.
    let turn = job.daemon.locks.take(Lock::Closing(job.terminal)).await;
    let handle = job.handle();
    tokio::spawn(async move {
        handle.until(Status::is_final).await;
        drop(turn);
    });
    let mut receipt =
        Receipt { status: Status::Completed, outcome: Some(Outcome::AlreadyClosed), ..Receipt::default() };
    if job.session()?.closed_at.is_none() {
        receipt.outcome = Some(Outcome::Closed);
        match end_terminal(&job.daemon, job.terminal, signal).await {
            Ok(survivors) => receipt.survivors = non_empty(survivors),
            Err(Gone::NeverStarted) => {}
            Err(Gone::Lost) => {
                receipt.message = Some(
                    "Its holder had been killed, so processes that had detached from the terminal could not be found."
                        .into(),
                )
            }
        }
    }
    Ok(Ending { closes: true, ..Ending::of(receipt, None) })
}

/// Ends the processes, and lets the operations that this cuts short settle. Returns the processes that survived.
pub async fn end_terminal(daemon: &Daemon, terminal: Uuid, signal: Option<i32>) -> Result<Vec<i32>, Gone> {
    // A terminal that is still being started would look as if it had already gone.
    drop(daemon.locks.take(Lock::Keyboard(terminal)).await);
    let survivors = daemon.link(terminal, None).close(signal).await.map(|status| status.survivors);
    let settled = async {
        for live in daemon.live_operations(terminal) {
            if live.read(|operation| !matches!(operation.work, Work::Close { .. } | Work::Answer(_))) {
                live.until(Status::is_final).await;
            }
        }
    };
    // One that is late settles by itself.
    let _ = tokio::time::timeout(DRIVER_LAG, settled).await;
    survivors
}
