//! Ending a terminal.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use uuid::Uuid;

use crate::api::{Outcome, Receipt, Status, non_empty};
use crate::daemon::job::{DRIVER_LAG, Ending, Job};
use crate::daemon::locks::Lock;
use crate::daemon::{Daemon, worktrees};
use crate::holder::{self, Gone};
use crate::receipts::{Batch, Session, Work};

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
        let set_up =
            job.session()?.worktree.map(|name| job.daemon.store.session_named(&worktrees::set_up_session(&name)));
        if let Some(set_up) = set_up.transpose()?.flatten().filter(|set_up| set_up.closed_at.is_none()) {
            end_terminal(&job.daemon, set_up.terminal, signal).await;
        }
        let Remains { survivors, is_certain } = end_terminal(&job.daemon, job.terminal, signal).await;
        receipt.survivors = non_empty(survivors);
        receipt.message = (!is_certain).then(|| {
            "Its holder had been killed, so its processes were found by their environment. One that had both cleared that and detached would be missed.".into()
        });
    }
    Ok(Ending { closes: true, ..Ending::of(receipt, None) })
}

/// Stores a close that no operation has asked for, once the terminal's processes have ended.
pub async fn record(daemon: &Arc<Daemon>, terminal: Uuid) -> Result<()> {
    worktrees::release_own(daemon, &daemon.store.session(terminal)?).await;
    let (session, mut batch) = (daemon.store.session(terminal)?, Batch::default());
    batch.close_session(&Session { closed_at: session.closed_at.or(Some(Timestamp::now())), ..session });
    daemon.commit(batch).await
}

/// Makes `ending` that of the job's terminal too.
pub async fn along_with(job: &Job, ending: &mut Ending) {
    ending.receipt.survivors = non_empty(end_processes(&job.daemon, job.terminal, None).await.survivors);
    ending.closes = true;
}

pub struct Remains {
    pub survivors: Vec<i32>,
    /// Whether every process of the terminal could be found.
    is_certain: bool,
}

/// Ends the processes, and lets the operations that this cuts short settle.
pub async fn end_terminal(daemon: &Daemon, terminal: Uuid, signal: Option<i32>) -> Remains {
    // A terminal that is still being started would look as if it had already gone.
    drop(daemon.locks.take(Lock::Keyboard(terminal)).await);
    let remains = end_processes(daemon, terminal, signal).await;
    let settled = async {
        for live in daemon.live_operations(terminal) {
            if live.read(|operation| !matches!(operation.work, Work::Close { .. } | Work::Answer(_))) {
                live.until(Status::is_final).await;
            }
        }
    };
    // One that is late settles by itself.
    let _ = tokio::time::timeout(DRIVER_LAG, settled).await;
    remains
}

pub async fn end_processes(daemon: &Daemon, terminal: Uuid, signal: Option<i32>) -> Remains {
    match daemon.link(terminal, None).close(signal).await {
        Ok(status) if status.is_last => Remains { survivors: status.survivors, is_certain: true },
        Err(Gone::NeverStarted) => Remains { survivors: Vec::new(), is_certain: true },
        Ok(_) | Err(Gone::Lost) => {
            let survivors = tokio::task::spawn_blocking(move || holder::end_strays(terminal, signal)).await;
            Remains { survivors: survivors.unwrap_or_default(), is_certain: false }
        }
    }
}
