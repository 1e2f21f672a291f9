//! Closing sessions that have long been idle, and letting old receipts and logs go.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::drivers::{agent, close};
use super::locks::Lock;
use super::{Daemon, locked, sessions};
use crate::agent::gate::State;
use crate::config::Config;
use crate::holder::{self, protocol};
use crate::home::Home;
use crate::receipts::{Batch, Run, Session};
use crate::shell::note::Phase;

const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A round is due this many times in the period that it enforces.
const ROUNDS_A_PERIOD: u32 = 30;
/// Calls are served between batches of this many.
const BATCH: usize = 200;

pub async fn run(daemon: Weak<Daemon>, home: Home) {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let variables: BTreeMap<_, _> = variables.collect();
    let periods = || {
        let limits = Config::load(&home, &variables).ok()?.limits;
        Some([limits.max_idle_seconds, limits.retention_seconds].map(|seconds| Duration::from_secs(seconds.get())))
    };
    loop {
        let shortest = periods().and_then(|periods| periods.into_iter().min());
        tokio::time::sleep(shortest.map_or(LONGEST_PAUSE, |period| LONGEST_PAUSE.min(period / ROUNDS_A_PERIOD))).await;
        let Some(daemon) = daemon.upgrade() else { return };
        // Settings that do not parse may have asked for longer than the defaults.
        let Some([max_idle, retention]) = periods() else { continue };
        if let Err(error) = close_idle(&daemon, max_idle).await.and(expire(&daemon, retention).await) {
            tracing::warn!("housekeeping failed: {error:#}");
        }
    }
}

fn is_older(time: Option<Timestamp>, age: Duration) -> bool {
    time.is_some_and(|time| Duration::try_from(Timestamp::now().duration_since(time)).is_ok_and(|since| since > age))
}

/// When the session's last operation ended, if it has; long ago if that has expired.
fn last_used(daemon: &Daemon, session: &Session) -> Result<Option<Timestamp>> {
    let last = daemon.operation(&session.last_operation)?;
    Ok(last.map_or(Some(Timestamp::UNIX_EPOCH), |last| last.read(|last| last.receipt.finished_at)))
}

async fn close_idle(daemon: &Arc<Daemon>, max_idle: Duration) -> Result<()> {
    for terminal in daemon.store.unclosed_sessions()?.into_iter().map(|session| session.terminal) {
        let is_unused = || {
            let is_old = is_older(last_used(daemon, &daemon.store.session(terminal)?)?, max_idle);
            anyhow::Ok(is_old && daemon.live_operations(terminal).is_empty())
        };
        if !is_unused()? {
            continue;
        }
        let _keyboard = daemon.locks.take(Lock::Keyboard(terminal)).await;
        let (session, mut link) = (daemon.store.session(terminal)?, daemon.link(terminal, None));
        let census = async { (link.look().await, link.count_processes().await) };
        let is_dispensable = match tokio::time::timeout(sessions::HOLDER_PATIENCE, census).await {
            Ok((Ok(status), Some(processes))) => has_nothing_to_lose(daemon, &session, &status, processes, max_idle)?,
            Ok(_no_holder) => holder::strays(terminal).is_empty(),
            Err(_stopped) => false,
        };
        if is_dispensable && is_unused()? {
            let _already_gone = link.close(None).await;
            close::record(daemon, terminal).await?;
            tracing::info!(%terminal, "closed an idle session");
        }
    }
    Ok(())
}

fn has_nothing_to_lose(
    daemon: &Daemon,
    session: &Session,
    status: &protocol::Status,
    processes: usize,
    max_idle: Duration,
) -> Result<bool> {
    if status.exit_code.is_some() {
        return Ok(processes == 0);
    }
    let is_at_rest = match daemon.profile_of(session)?.zip(status.screen.as_ref()) {
        None => status.shell == Some(Phase::Prompt) && status.shell_is_local && processes == 1,
        Some((profile, screen)) => {
            let is_idle = profile.recognise(screen).is_some_and(|found| found.rule.state == State::Idle);
            is_idle
                && (profile.resume.is_some() || !session.has_history)
                && agent::background_work(&profile, &mut agent::Subagents::of(&profile, session)?, screen)?.is_empty()
        }
    };
    Ok(is_at_rest && status.people.viewers == 0 && Duration::from_millis(status.idle_ms) > max_idle)
}

async fn expire(daemon: &Arc<Daemon>, retention: Duration) -> Result<()> {
    if !is_older(Some(daemon.store.swept_at()?), retention / ROUNDS_A_PERIOD) {
        return Ok(());
    }
    let store = daemon.store.clone();
    let survey = move || {
        let (mut old, mut in_use) = (Vec::new(), HashSet::new());
        // A repeated open rejoins its session by these.
        let openings: HashSet<_> = store.unclosed_sessions()?.into_iter().map(|session| session.opened_by).collect();
        for operation in store.all_finished() {
            let operation = operation?;
            if is_older(operation.receipt.finished_at, retention) && !openings.contains(operation.id()) {
                old.push(operation.receipt.operation_id);
            } else {
                in_use.insert(operation.terminal);
            }
        }
        let mut closed = store.all_sessions().collect::<Result<Vec<_>>>()?;
        closed.retain(|session| is_older(session.closed_at, retention) && !in_use.contains(&session.terminal));
        anyhow::Ok((old, closed))
    };
    let (old, closed) = tokio::task::spawn_blocking(survey).await??;
    for ids in old.chunks(BATCH) {
        let mut batch = Batch::default();
        for id in ids {
            // It may have been tried again since the survey.
            if let Some(operation) =
                daemon.store.finished(id)?.filter(|again| is_older(again.receipt.finished_at, retention))
            {
                daemon.store.expire(&mut batch, &operation)?;
            }
        }
        daemon.commit(batch).await?;
        tokio::task::yield_now().await;
    }
    for terminal in closed.into_iter().map(|session| session.terminal) {
        let folder = daemon.home.terminal(terminal).0;
        tokio::task::spawn_blocking(move || std::fs::remove_dir_all(folder)).await?.unwrap_or_default();
        let (session, mut batch) = (daemon.store.session(terminal)?, Batch::default());
        if daemon.operation(&session.last_operation)?.is_none_or(|last| last.read(|last| last.terminal != terminal)) {
            daemon.store.forget(&mut batch, &session)?;
            daemon.commit(batch).await?;
        }
    }
    let mut batch = Batch::default();
    let runs = daemon.store.all_runs().collect::<Result<Vec<_>>>()?;
    let is_wanted = |run: &&Run| !is_older(run.finished_at, retention) || locked(&daemon.runs).contains_key(&run.id);
    let wanted: HashSet<_> = runs.iter().filter(is_wanted).map(|run| &run.family).collect();
    for run in runs.iter().filter(|run| !wanted.contains(&run.family)) {
        daemon.store.forget_run(&mut batch, run)?;
    }
    batch.set_swept_at(Timestamp::now());
    daemon.commit(batch).await
}
