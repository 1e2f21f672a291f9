//! Drivers take an operation from its stored intent to its ending.
//!
//! Each asks the holder what has happened before it acts, so it can start at any
//! point of an operation's life. That is all there is to recovery.

pub mod agent;
pub mod close;
pub mod keys;
pub mod nested_shell;
pub mod terminal;

use std::sync::Arc;

use anyhow::{Context, Result};

use super::Daemon;
use super::job::{Ending, Job};
use super::locks::Guard;
use crate::api::Code;
use crate::holder;
use crate::holder::protocol::Start;
use crate::os::process;
use crate::receipts::{Batch, Work};

/// Takes over the operations that an earlier daemon left unfinished.
pub fn recover(daemon: &Arc<Daemon>) -> Result<()> {
    let unfinished = daemon.store.unfinished()?;
    tracing::info!(operations = unfinished.len(), "recovering");
    let boot = process::boot_id();
    if daemon.store.boot()?.as_ref() != Some(&boot) {
        // A power cut can take a new terminal's log with it, whose absence would then pass for proof that nothing ran.
        for operation in &unfinished {
            std::fs::create_dir_all(daemon.home.terminal(operation.terminal).output())?;
        }
        let mut batch = Batch::default();
        batch.set_boot(&boot);
        daemon.store.apply(batch)?;
    }
    if !unfinished.is_empty() {
        // The last daemon may have died between writing an intent and syncing it.
        daemon.store.sync()?;
    }
    for operation in unfinished {
        let work = operation.work.clone();
        let job = Job::register(daemon.clone(), operation);
        match work {
            Work::Open | Work::Send | Work::Keys => job.drive(terminal::resume),
            Work::Close { signal } => job.drive(move |job| close::drive(job, signal)),
            Work::Turn(turn) => job.drive(|job| agent::drive(job, turn)),
            Work::Answer(answer) if answer.closes => job.drive(agent::answer::by_closing),
            Work::Answer(_) => job.drive(agent::answer::resume),
            Work::Restart(restart) => job.drive(|job| agent::restart::drive(job, restart, None)),
        };
    }
    Ok(())
}

/// Starts the job's terminal, or gives the ending if it cannot. Until then, `keyboard` keeps input away from it.
pub async fn start_terminal(job: &Job, start: Start, keyboard: Guard) -> Option<Ending> {
    let started = holder::spawn(&job.daemon.home.terminal(job.terminal), &start).await;
    drop(keyboard);
    match started.context("cannot start the terminal") {
        Ok(Ok(())) => None,
        Ok(Err(problem)) => Some(Ending::refused(
            Code::PreflightFailed.error(format!("{problem}. Check the program, its #! line and the folder.")),
        )),
        // The holder may have got as far as running the program; the driver finds out.
        Err(_) if job.daemon.home.terminal(job.terminal).output().exists() => None,
        Err(error) => Some(Ending::refused(error.into())),
    }
}

/// The ending of an operation whose daemon died between storing a session and starting it.
fn never_started() -> Ending {
    Ending::refused(Code::NotReady.error("The daemon stopped before the terminal had started. Repeat the call."))
}
