//! `plan_run`, and the list of runs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::definition::{Effect, Kind, Tool, served_by};
use crate::api::call::{Answer, Audience};
use crate::api::{Code, Reply, Result, RunReport, RunStatus, Shown, StepStatus};
use crate::daemon::context::Context;
use crate::daemon::locks::Lock;
use crate::daemon::runs::admission::Candidate;
use crate::daemon::runs::{LiveRun, report};
use crate::daemon::wait::{DEFAULT_WAIT, Wait};
use crate::daemon::{locked, outgoing};

const MAX_RUN_ID_CHARS: usize = 100;
/// A model's share of all steps' output.
const OUTPUT_CHARS: usize = 30_000;

pub const TOOL: Tool = Tool {
    kind: Kind::Plan,
    name: "plan_run",
    subcommand: "run",
    positional: &["path"],
    effect: Effect::Runs,
    description: "Run a TOML plan of [[step]]s: id, needs, and run or launcher and prompt; worktree, check, attempts.",
    needs_caller: true,
    examples: &["examples/quickstart.toml", "nightly.toml --run-id 2027-01-02 --junit report.xml"],
    ..served_by!(call, Request)
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub path: String,
    /// The same id rejoins the run
    pub run_id: Option<String>,
    #[serde(default)]
    pub vars: BTreeMap<String, String>,
    /// Steps to run again; "*": all failed
    #[serde(default)]
    pub retry: Vec<String>,
    #[serde(default)]
    pub stop: bool,
    pub timeout: Option<f64>,
    /// The rest are the command line's.
    #[serde(default)]
    #[schemars(skip)]
    pub accept: Vec<String>,
    #[serde(default)]
    #[schemars(skip)]
    pub dry_run: bool,
    #[schemars(skip)]
    pub shard: Option<(usize, usize)>,
}

pub const RUNS: Tool = Tool {
    kind: Kind::Runs,
    name: "plan_runs",
    subcommand: "runs",
    positional: &["run_id"],
    effect: Effect::Observes,
    description: "List past runs of plans, or show one.",
    examples: &["2027-01-02 --summary report.md"],
    is_listed: false,
    ..served_by!(list, Runs)
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Runs {
    pub run_id: Option<String>,
}

async fn call(cx: &Context, request: Request) -> Result<Reply> {
    let wait = Wait::new(cx, request.timeout, DEFAULT_WAIT)?;
    let id = request.run_id.as_ref().unwrap_or(&cx.call.fallback_id);
    if !(1..=MAX_RUN_ID_CHARS).contains(&id.chars().count()) || id.contains(char::is_control) {
        return Err(
            Code::InvalidArgument.error(format!("run_id must be a line of 1 to {MAX_RUN_ID_CHARS} characters."))
        );
    }
    let id = &request.shard.map_or(id.clone(), |(number, count)| format!("{id}:{number}/{count}"));
    let admission = cx.daemon.locks.take(Lock::Run(id.clone())).await;
    let live = locked(&cx.daemon.runs).get(id).cloned();
    let live = match live.filter(|_| !request.dry_run) {
        Some(live) => rejoin(cx, id, &request, live)?,
        None if request.stop && cx.daemon.store.run(id)?.is_none() => return Err(no_such_run(id)),
        None => {
            let mut candidate = Candidate::read(cx, id, &request)?;
            candidate.reconcile(cx, &request)?;
            if !request.stop {
                cx.admit(0)?;
                candidate.preflight(cx).await?;
            }
            if request.dry_run {
                let (run_id, plan) = (id.clone(), candidate.run.plan.clone());
                return Ok(Reply::Run(RunReport {
                    run_id,
                    status: RunStatus::Valid,
                    plan,
                    started_at: None,
                    steps: candidate.reports(),
                    hint: None,
                }));
            }
            candidate.start(cx, request.stop)?
        }
    };
    drop(admission);
    tokio::select! {
        () = follow(cx, live) => {}
        () = wait.expiry(&cx.presence) => {}
    }
    show(cx, id)
}

fn rejoin(cx: &Context, id: &str, request: &Request, live: LiveRun) -> Result<LiveRun> {
    let decides = !(request.retry.is_empty() && request.accept.is_empty()) && live.call != cx.call.fallback_id;
    if request.stop {
        live.stop.send_replace(true);
    } else if Candidate::read(cx, id, request)?.fingerprint != live.fingerprint {
        let message = format!(
            "Run {id:?} is under way with another plan, other variables or in another folder. Wait for it or stop it first."
        );
        return Err(Code::Conflict.error(message));
    } else if decides {
        return Err(Code::Busy
            .error(format!("Run {id:?} is still under way. Wait for its end, then retry or accept its steps.")));
    }
    Ok(live)
}

/// Passes each change on to a script. A model is called back as soon as it has something to answer.
async fn follow(cx: &Context, mut live: LiveRun) {
    for seen in 0.. {
        let Ok(mut step) = live.events.wait_for(|events| events.len() > seen).await.map(|events| events[seen].clone())
        else {
            return;
        };
        let is_still_asking = || {
            live.events
                .borrow()
                .iter()
                .rfind(|latest| latest.id == step.id)
                .is_some_and(|latest| latest.status == step.status)
        };
        if cx.call.audience == Audience::Script {
            outgoing::filter_step(cx, &mut step);
            // A front end that has gone is noticed elsewhere.
            let _ = cx.news.send(Answer::Progress(Box::new(step)));
        } else if step.status == StepStatus::NeedsInput && !*live.stop.borrow() && is_still_asking() {
            return;
        }
    }
}

fn no_such_run(id: &str) -> crate::api::Error {
    Code::NotFound.error(format!("There is no run {id:?}. `ptyard runs` lists them."))
}

fn show(cx: &Context, id: &str) -> Result<Reply> {
    let mut report = report::of(&cx.daemon, cx.daemon.store.run(id)?.ok_or_else(|| no_such_run(id))?)?;
    let share = OUTPUT_CHARS / report.steps.len().max(1);
    for step in report.steps.iter_mut().filter(|_| cx.call.audience == Audience::Model) {
        let output = step.shown.output.take().map(|output| cx.shown(output));
        let cut = |output: String| match output.char_indices().nth(share) {
            Some((end, _)) => format!("{}… [op_result has the rest]", &output[..end]),
            None => output,
        };
        step.shown = Shown { output: output.map(cut), ..Shown::default() };
    }
    Ok(Reply::Run(report))
}

async fn list(cx: &Context, request: Runs) -> Result<Reply> {
    if let Some(id) = &request.run_id {
        return show(cx, id);
    }
    let summary = |run| report::summary(&cx.daemon, run?);
    let mut runs = cx.daemon.store.all_runs().map(summary).collect::<anyhow::Result<Vec<_>>>()?;
    runs.sort_by_key(|run| run.started_at);
    Ok(Reply::Runs(runs))
}
