//! Worktrees for sessions and steps.

use std::path::Path;

use super::Daemon;
use super::deputy::{Deputy, Script};
use super::locks::Lock;
use crate::api::call::Caller;
use crate::api::{Changes, Code, Result, Status};
use crate::receipts::Session;
use crate::worktree::{Diff, Source, Worktree};

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> anyhow::Result<T> + Send + 'static) -> Result<T> {
    let failed = |error| {
        Code::PreflightFailed.error(format!("The worktree cannot be used: {error:#}. Mend that, then try again."))
    };
    tokio::task::spawn_blocking(work).await.map_err(anyhow::Error::new)?.map_err(failed)
}

pub async fn source(caller: &Caller, cwd: &str, copy: &[String]) -> Result<Source> {
    let (caller, cwd, copy) = (caller.clone(), cwd.to_owned(), copy.to_vec());
    off_thread(move || Source::at(&caller, cwd.as_ref(), &copy)).await
}

/// The worktree of this name, which is made from `cwd` if it is new, and again if it has been cleaned up.
pub async fn check_out(daemon: &Daemon, caller: &Caller, name: &str, cwd: &str, copy: &[String]) -> Result<Worktree> {
    let _lock = daemon.locks.take(Lock::Worktree(name.into())).await;
    let mut worktree = match Worktree::named(&daemon.home, name) {
        Some(known) => known,
        None => Worktree::new(&daemon.home, name, source(caller, cwd, copy).await?)?,
    };
    let caller = caller.clone();
    off_thread(move || match worktree.check_out(&caller) {
        Ok(()) => Ok(worktree),
        // Only one that is half made can be removed by this.
        Err(error) => Err(error).inspect_err(|_| drop(worktree.remove(false))),
    })
    .await
}

pub fn set_up_session(worktree: &str) -> String {
    format!("{worktree}-setup")
}

/// Runs the `command`'s text if there is one, once for each time that the worktree is checked out.
pub async fn set_up(deputy: &Deputy, worktree: &Worktree, command: Script<'_>, earlier_work: Diff) -> Result<()> {
    if worktree.is_ready() {
        return Ok(());
    }
    if !command.text.is_empty() {
        let (id, session) = (format!("{}/setup-{}", worktree.name, worktree.checkout), set_up_session(&worktree.name));
        let cwd = worktree.cwd().display().to_string();
        let script = Script { id: &id, session: &session, cwd: &cwd, ..command };
        let receipt = deputy.receipt(&deputy.script(script).await?, None, false).await?;
        if (receipt.status, receipt.exit_code) != (Status::Completed, Some(0)) {
            return Err(
                Code::PreflightFailed.error(format!("worktree_setup failed. Mend it, then try again.\n{receipt}"))
            );
        }
    }
    let _lock = deputy.daemon.locks.take(Lock::Worktree(worktree.name.clone())).await;
    match Worktree::named(&deputy.daemon.home, &worktree.name).filter(|now| !now.is_ready()) {
        Some(mut worktree) => off_thread(move || worktree.mark_ready(&earlier_work)).await,
        None => Ok(()),
    }
}

/// The changes and the diff in the worktree that `cwd` is in, if it is in one of ours.
pub async fn changes(daemon: &Daemon, cwd: &Path, with_diff: bool) -> Option<Result<(Changes, Diff)>> {
    let worktree = Worktree::containing(&daemon.home, cwd)?;
    Some(off_thread(move || worktree.changes(with_diff)).await)
}

/// Removes it if it is untouched, and no session is in it but the one that is `leaving`.
pub async fn release(daemon: &Daemon, name: &str, leaving: Option<&Session>) {
    let _lock = daemon.locks.take(Lock::Worktree(name.into())).await;
    let Some(mut worktree) = Worktree::named(&daemon.home, name) else { return };
    let is_user = |session: &Session| {
        Path::new(&session.cwd).starts_with(&worktree.path)
            && leaving.is_none_or(|leaving| leaving.terminal != session.terminal)
    };
    if daemon.store.unclosed_sessions().is_ok_and(|sessions| !sessions.iter().any(is_user))
        && let Err(error) = off_thread(move || worktree.remove(false)).await
    {
        tracing::warn!(name, "a worktree is kept: {error}");
    }
}

pub async fn release_own(daemon: &Daemon, session: &Session) {
    if let Some(name) = &session.worktree {
        release(daemon, name, Some(session)).await;
    }
}
