//! Everything that is settled before a run's first step starts.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::Context as _;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Admitted, LiveRun, Runner, agent, is_over};
use crate::api::call::Audience;
use crate::api::{Code, Error, Result, StepReport, StepStatus, args};
use crate::daemon::context::Context;
use crate::daemon::deputy::Deputy;
use crate::daemon::tools::{launch, plan};
use crate::daemon::{locked, screening, worktrees};
use crate::environment::{self, WorkingFolder};
use crate::guard::{self, Place, Reader};
use crate::os::file;
use crate::plan::{Plan, Task, graph};
use crate::receipts::{Batch, Run, StepRecord};

const MAX_PLAN_BYTES: u64 = 16 << 20;
/// In `retry`, this stands for every step that has failed.
const ALL_FAILED: &str = "*";

/// A plan, as it would be run now under its id.
pub struct Candidate {
    pub run: Run,
    pub fingerprint: String,
    plan: Plan,
    admitted: Vec<Option<Admitted>>,
    /// By task, as they are to be stored.
    records: Vec<StepRecord>,
}

impl Candidate {
    pub fn read(cx: &Context, id: &str, request: &plan::Request) -> Result<Self> {
        let (caller, store) = (cx.caller()?, &cx.daemon.store);
        let path = WorkingFolder::resolve(caller, Some(&request.path)).path;
        let text = read_text(path.as_ref()).map_err(|error| {
            Code::InvalidArgument.error(format!(
                "Cannot read the plan {path:.300}: {error:#}. Give the path of a TOML file, saved as UTF-8."
            ))
        })?;
        let earlier = store.run(id)?;
        // The steps themselves may add files, which must not change what the run is.
        let mut files: BTreeMap<_, _> = earlier.as_ref().map(|run| run.files.clone()).unwrap_or_default();
        let plan = Plan::read(&request.path, text, request.vars.clone(), |step, pattern| {
            let (cwd, key) = (
                WorkingFolder::resolve(caller, step.cwd.as_deref()).path,
                json!([step.id, step.cwd, pattern]).to_string(),
            );
            let found = files.get(&key).cloned().map_or_else(|| file::matching(cwd.as_ref(), pattern), Ok)?;
            anyhow::ensure!(
                !found.is_empty(),
                "nothing in {cwd} matches {pattern:?}. A glob is expanded before any step runs"
            );
            Ok(files.entry(key).or_insert(found).clone())
        })?;
        let (number, count) = request.shard.unwrap_or((1, 1));
        if !(1..=count).contains(&number) {
            return Err(Code::InvalidArgument.error("shard must be K/N, with K from 1 to N."));
        }
        let sizes: Vec<usize> = plan.groups.iter().map(|group| group.tasks.len()).collect();
        let (mut admitted, mut records) = (Vec::new(), Vec::new());
        for (task, shard) in plan.tasks.iter().zip(graph::shards(&plan.needs, &sizes, count)) {
            let cwd = WorkingFolder::resolve(caller, task.step.cwd.as_deref()).path;
            // A folder that an earlier step makes resolves differently once it exists, so it counts as it is written.
            let identity =
                json!([task.step, task.item, plan.vars, caller.cwd.as_ref().map(|cwd| cwd.to_string_lossy())]);
            records.push(StepRecord {
                fingerprint: store.hash(identity.to_string().as_bytes()),
                report: blank_report(task),
                ..StepRecord::default()
            });
            admitted.push((shard + 1 == number).then_some(Admitted { cwd, intent: None }));
        }
        let fingerprint =
            store.hash(records.iter().map(|record| record.fingerprint.as_str()).collect::<String>().as_bytes());
        let own = plan.tasks.iter().zip(&admitted).filter(|(_, admitted)| admitted.is_some());
        let steps = own.map(|(task, _)| task.id.clone()).collect();
        let started_at = earlier.map_or_else(Timestamp::now, |run| run.started_at);
        let run = Run {
            id: id.into(),
            family: request.run_id.as_ref().unwrap_or(&cx.call.fallback_id).clone(),
            plan: path,
            started_at,
            finished_at: None,
            status: None,
            steps,
            files,
        };
        Ok(Self { run, fingerprint, plan, admitted, records })
    }

    /// Takes over what the run has done so far, and the caller's decisions on that.
    pub fn reconcile(&mut self, cx: &Context, request: &plan::Request) -> Result<()> {
        let (store, run, call, plan) = (&cx.daemon.store, &self.run.family, &cx.call.fallback_id, &self.plan);
        let known: HashSet<&str> = plan.tasks.iter().map(|task| task.id.as_str()).collect();
        let advice = "Undo the change, or use a new run id";
        for id in store
            .run(&self.run.id)?
            .into_iter()
            .flat_map(|earlier| earlier.steps)
            .filter(|id| !known.contains(id.as_str()))
        {
            let status = store.step(run, &id)?.unwrap_or_default().report.status;
            if status.has_started() && status != StepStatus::Failed {
                return Err(Code::Conflict
                    .error(format!("Step {id} has started in run {run:?}, and is no longer in the plan. {advice}.")));
            }
        }
        let stored = plan.tasks.iter().map(|task| store.step(run, &task.id)).collect::<anyhow::Result<Vec<_>>>()?;
        // A step that may fail has been built on as it was.
        let started = plan
            .tasks
            .iter()
            .zip(&stored)
            .filter(|(_, stored)| stored.as_ref().is_some_and(|stored| stored.report.status.has_started()));
        let built_on: HashSet<usize> = started.flat_map(|(task, _)| plan.needs[task.group].iter().copied()).collect();
        let mut unheeded: Vec<&String> =
            request.retry.iter().chain(&request.accept).filter(|id| *id != ALL_FAILED && !request.stop).collect();
        for ((task, record), stored) in plan.tasks.iter().zip(&mut self.records).zip(stored) {
            let Some(mut stored) = stored else { continue };
            let (status, is_changed) = (stored.report.status, stored.fingerprint != record.fingerprint);
            let is_open = matches!(status, StepStatus::Failed | StepStatus::Unknown) && !built_on.contains(&task.group);
            if is_changed && status.has_started() && !(is_open && status == StepStatus::Failed) {
                let problem = format!(
                    "step {} has started in run {run:?}, and it, a variable or the folder has changed since. {advice}",
                    task.id
                );
                return Err(plan.error(task.group, "id", Code::Conflict, &problem));
            }
            let is_its_name = |id: &String| *id == task.id || *id == task.step.id;
            let names = |ids: &[String]| {
                ids.iter().any(|id| is_its_name(id) || (id == ALL_FAILED && status == StepStatus::Failed))
            };
            unheeded.retain(|id| !(is_its_name(id) && (is_open || stored.call == *call)));
            // A call that is repeated because the daemon died must not retry what it has itself seen fail.
            let is_open = is_open && stored.call != *call && !request.stop;
            if is_open && names(&request.accept) {
                (stored.report.status, stored.report.reason, stored.report.message) =
                    (StepStatus::Passed, Some("accepted".into()), None);
                (stored.fingerprint, stored.call) = (record.fingerprint.clone(), call.clone());
            } else if !status.has_started() || (is_open && stored.is_tidy && (is_changed || names(&request.retry))) {
                record.retries = stored.retries + u32::from(status.has_started());
                continue;
            }
            *record = stored;
        }
        if let Some(id) = unheeded.first() {
            return Err(Code::InvalidArgument.error(format!(
                "Run {run:?} has no failed or unknown step {id:?} that later ones have yet to build on. Name one, or \"{ALL_FAILED}\" for all that failed."
            )));
        }
        self.records
            .iter_mut()
            .filter(|record| !is_over(record.report.status))
            .for_each(|record| record.call.clone_from(call));
        Ok(())
    }

    /// Fails on anything that can be known to stop a step which has yet to end.
    pub async fn preflight(&mut self, cx: &Context) -> Result<()> {
        let (caller, settings, plan) = (cx.caller()?, cx.config.clone()?.guard, &self.plan);
        let limit = cx.limits()?.max_sessions;
        if plan.concurrency.min(self.run.steps.len()) as u64 > limit.get() {
            return Err(
                Code::TooLarge.error(format!("The plan's concurrency is over max_sessions, {limit}. Lower it."))
            );
        }
        let (mut checked, mut failures, home) = (HashSet::new(), Vec::new(), caller.env.path("HOME"));
        for ((task, admitted), record) in plan.tasks.iter().zip(&mut self.admitted).zip(&self.records) {
            let (Some(admitted), step) = (admitted, &task.step) else { continue };
            let at = |key: &str, error: Error| Error {
                refusal: error.refusal,
                ..plan.error(task.group, key, error.code, &error.message)
            };
            let place = Place::local(admitted.cwd.as_ref(), admitted.cwd.as_ref(), home.as_deref());
            let variables: String = plan
                .variables(task)
                .iter()
                .map(|(name, value)| format!("{name}={};", guard::command_line([value.as_str()])))
                .collect();
            let outside = settings.folder_denial(admitted.cwd.as_ref(), &place).map(|denial| ("cwd", denial));
            let judged = step.commands().filter_map(|(key, command)| {
                Some((key, guard::judge(&settings, Reader::Shell, place.clone(), &(variables.clone() + command))?))
            });
            for (key, objection) in outside.into_iter().chain(judged) {
                let is_script = cx.call.audience == Audience::Script;
                if is_script && step.intended == Some(true) && !objection.is_policy {
                    admitted.intent = Some(objection.rule);
                } else if !is_over(record.report.status) {
                    let advice = if is_script {
                        "If that is really meant, set intended = true on the step"
                    } else {
                        "Only `ptyard run` runs a step that is marked as intended"
                    };
                    return Err(at(key, screening::refusal(objection, advice)));
                }
            }
            if record.report.status.has_started() {
                continue;
            }
            environment::add_requested(&mut Default::default(), &plan.variables(task))
                .map_err(|error| at("env", error))?;
            if step.network == Some(false) && !step.sandbox.unwrap_or(cx.config.clone()?.sandbox.enabled) {
                return Err(at(
                    "network",
                    Code::InvalidArgument.error("only a sandbox can turn it off. Set sandbox = true"),
                ));
            }
            // An earlier step may make the folder.
            let missing = WorkingFolder::resolve(caller, Some(&admitted.cwd)).problem;
            let (cwd, is_first) =
                (if missing.is_some() { "/" } else { &admitted.cwd }, plan.needs[task.group].is_empty());
            failures
                .extend(missing.filter(|_| is_first).map(|problem| at("cwd", Code::PreflightFailed.error(problem))));
            let has_own_worktree = task.worktree_of.is_some_and(|owner| plan.tasks[owner].id == task.id);
            if has_own_worktree && is_first && checked.insert(json!([cwd, step.worktree_copy])) {
                failures.extend(
                    worktrees::source(caller, cwd, step.worktree_copy.as_deref().unwrap_or_default())
                        .await
                        .err()
                        .map(|error| at("worktree", error)),
                );
            }
            let Some(launcher) = &step.launcher else { continue };
            if let Value::Object(arguments) = agent::launch_arguments(task, cwd)
                && checked.insert(json!([launcher, arguments]))
            {
                failures.extend(
                    launch::preflight(cx, launcher, args::parse("a step", arguments)?)
                        .await
                        .err()
                        .map(|error| at("launcher", error)),
                );
            }
        }
        environment::preflight_verdict(failures.into_iter().take(20).map(|error| error.message).collect())
    }

    pub fn reports(self) -> Vec<StepReport> {
        self.records
            .into_iter()
            .zip(self.admitted)
            .filter(|(_, admitted)| admitted.is_some())
            .map(|(record, _)| record.report)
            .collect()
    }

    pub fn start(self, cx: &Context, is_stopped: bool) -> Result<LiveRun> {
        let Self { run, fingerprint, plan, admitted, records } = self;
        let mut batch = Batch::default();
        batch.put_run(&run);
        for (record, _) in records.iter().zip(&admitted).filter(|(_, admitted)| admitted.is_some()) {
            batch.put_step(&run.family, &record.report.id, record);
        }
        cx.daemon.apply(batch)?;
        let (events, stop) = (watch::Sender::new(Vec::new()), watch::Sender::new(is_stopped));
        let live =
            LiveRun { fingerprint, call: cx.call.fallback_id.clone(), events: events.subscribe(), stop: stop.clone() };
        let deputy = Deputy::of(cx, Some(&run.id))?;
        locked(&cx.daemon.runs).insert(run.id.clone(), live.clone());
        tokio::spawn(Arc::new(Runner { deputy, run, plan, admitted, events, stop: stop.subscribe() }).run_to_end());
        Ok(live)
    }
}

fn blank_report(Task { id, item, step, .. }: &Task) -> StepReport {
    let (launcher, needs, may_fail) = (step.launcher.clone(), step.needs.clone(), step.may_fail.filter(|may| *may));
    StepReport { id: id.clone(), item: item.clone(), launcher, needs, may_fail, ..StepReport::default() }
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    let size = path.metadata()?;
    anyhow::ensure!(size.is_file() && size.len() <= MAX_PLAN_BYTES, "it is not a file of up to 16 MiB");
    std::fs::read_to_string(path).context("it cannot be read as text")
}
