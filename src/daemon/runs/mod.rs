//! Running plans.
//!
//! [`admission`] checks a call against what the store has of its run. The [`Runner`] then starts each
//! [`step`] as its needs are met. All that a step does is an ordinary operation, whose id derives from
//! the run's, so a runner that starts over finds what has been done and does the rest.

pub mod admission;
mod agent;
pub mod report;
mod step;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::deputy::{Deputy, Script};
use super::{locked, worktrees};
use crate::api::{StepReport, StepStatus, word};
use crate::plan::{Outcome, Plan, graph};
use crate::receipts::{Batch, Run, StepRecord};
use crate::worktree::{Diff, Worktree};

/// A run that this daemon is working on.
#[derive(Clone)]
pub struct LiveRun {
    /// Of the plan, its variables and its folders.
    pub fingerprint: String,
    /// The call that started this runner.
    pub call: String,
    /// Each change of a step, without its output. The sender is dropped when the run is over.
    pub events: watch::Receiver<Vec<StepReport>>,
    pub stop: watch::Sender<bool>,
}

/// What admission has found out about a task.
pub struct Admitted {
    pub cwd: String,
    /// The tripwire's rule, if the task is to run in spite of it.
    pub intent: Option<String>,
}

pub struct Runner {
    deputy: Deputy,
    run: Run,
    plan: Plan,
    /// By task; `None` for those of other shards.
    admitted: Vec<Option<Admitted>>,
    events: watch::Sender<Vec<StepReport>>,
    stop: watch::Receiver<bool>,
}

impl Runner {
    async fn run_to_end(self: Arc<Self>) {
        let daemon = &self.deputy.daemon;
        let ended = async {
            std::fs::create_dir_all(self.outputs())?;
            self.schedule().await?;
            for task in self
                .own_tasks(0..self.plan.tasks.len())
                .filter(|task| self.plan.tasks[*task].worktree_of == Some(*task))
            {
                worktrees::release(daemon, &self.name_of(task)?, None).await;
            }
            std::fs::remove_dir_all(self.outputs())?;
            let mut batch = Batch::default();
            batch.put_run(&report::finished(daemon, self.run.clone())?);
            daemon.commit(batch).await
        };
        if let Err(error) = ended.await {
            tracing::error!(run = self.run.id, "a run is paused: {error:#}");
        }
        locked(&daemon.runs).remove(&self.run.id);
    }

    fn own_tasks(&self, tasks: std::ops::Range<usize>) -> impl Iterator<Item = usize> {
        tasks.filter(|task| self.admitted[*task].is_some())
    }

    async fn schedule(self: &Arc<Self>) -> Result<()> {
        let Plan { groups, needs, tasks, concurrency, .. } = &self.plan;
        let dependants = graph::dependants(needs);
        let mut unmet: Vec<usize> = needs.iter().map(Vec::len).collect();
        let mut unfinished: Vec<usize> =
            groups.iter().map(|group| self.own_tasks(group.tasks.clone()).count()).collect();
        // For each group, a task that has not passed and stops it.
        let mut stopped_by: Vec<Option<String>> = vec![None; groups.len()];
        let mut unlocked: Vec<usize> = (0..groups.len()).filter(|group| unmet[*group] == 0).collect();
        let (mut ready, mut running, mut failure) = (VecDeque::new(), JoinSet::new(), Ok(()));
        loop {
            for task in unlocked.drain(..).flat_map(|group| self.own_tasks(groups[group].tasks.clone())) {
                // What an earlier runner has started already counts against the limit.
                if self.record(task)?.report.status.has_started() {
                    ready.push_front(task)
                } else {
                    ready.push_back(task)
                }
            }
            while running.len() < *concurrency
                && let Some(task) = ready.pop_front()
            {
                let (runner, blocker) = (self.clone(), stopped_by[tasks[task].group].clone());
                running.spawn(async move { anyhow::Ok((task, step::run(&runner, task, blocker).await?)) });
            }
            let (task, report) = match running.join_next().await {
                None => return failure,
                Some(Ok(Ok(ended))) => ended,
                Some(error) => {
                    failure = error.map_err(Into::into).and_then(|result| result.map(drop));
                    continue;
                }
            };
            let group = tasks[task].group;
            unfinished[group] -= 1;
            if unfinished[group] == 0 && groups[group].is_fanned_out && !dependants[group].is_empty() {
                self.write_output(&groups[group].id, true, &self.plan.outcome(group, |task| self.outcome(task)), None)?;
            }
            for dependant in dependants[group].iter().copied() {
                if !report.is_good_enough() {
                    stopped_by[dependant]
                        .get_or_insert_with(|| format!("It needs {}, which is {}.", report.id, word(&report.status)));
                }
                unmet[dependant] -= usize::from(unfinished[group] == 0);
                unlocked.extend((unfinished[group] == 0 && unmet[dependant] == 0).then_some(dependant));
            }
        }
    }

    fn record(&self, task: usize) -> Result<StepRecord> {
        Ok(self.deputy.daemon.store.step(&self.run.family, &self.plan.tasks[task].id)?.unwrap_or_default())
    }

    /// The change is on disk no later than the next intent, which is all that could depend on it.
    fn save(&self, record: &StepRecord) -> Result<()> {
        let mut batch = Batch::default();
        batch.put_step(&self.run.family, &record.report.id, record);
        self.deputy.daemon.apply(batch)
    }

    fn announce(&self, report: &StepReport) {
        self.events.send_modify(|events| events.push(StepReport { shown: Default::default(), ..report.clone() }));
    }

    fn outcome(&self, task: usize) -> Outcome {
        let StepRecord { report, whole_output, diff, .. } = self.record(task).unwrap_or_default();
        let (branch, path) = report.changes.map(|changes| (changes.branch, changes.path)).unzip();
        let output = whole_output.or(report.shown.output).unwrap_or_default();
        // A step that may fail may have got no further than that.
        let text = |text: Option<String>| self.plan.tasks[task].worktree_of.map(|_| text.unwrap_or_default());
        Outcome {
            status: word(&report.status),
            output,
            diff: text(diff.map(|diff| diff.text)),
            branch: text(branch),
            path: text(path),
            ..Outcome::default()
        }
    }

    /// One of a task's commands, but for where and under which id it runs.
    fn command<'a>(&'a self, task: usize, text: &'a str) -> Script<'a> {
        let (step, mut env) = (&self.plan.tasks[task].step, self.plan.variables(&self.plan.tasks[task]));
        env.insert("PTYARD_OUTPUTS".into(), self.outputs().display().to_string());
        let intent = self.admitted[task].as_ref().and_then(|admitted| admitted.intent.as_deref());
        Script {
            text,
            intent,
            more: serde_json::json!({"env": env, "sandbox": step.sandbox, "network": step.network}),
            ..Script::default()
        }
    }

    /// The folder of `$PTYARD_OUTPUTS`. It is filled anew by each runner.
    fn outputs(&self) -> PathBuf {
        self.deputy.daemon.home.run_outputs(&self.deputy.daemon.store.hash(self.run.id.as_bytes()))
    }

    /// Replaced in one step, because a command that an earlier runner started may be reading it.
    fn write_output(&self, id: &str, is_lines: bool, outcome: &Outcome, diff: Option<&Diff>) -> std::io::Result<()> {
        let draft = self.outputs().join(format!(".{id}"));
        let write = |name: &str, bytes: &[u8]| {
            std::fs::write(&draft, bytes).and_then(|()| std::fs::rename(&draft, self.outputs().join(name)))
        };
        diff.map(Diff::patch)
            .or(outcome.diff.as_deref().map(str::as_bytes))
            .iter()
            .try_for_each(|patch| write(&format!("{id}.diff"), patch))?;
        // A command's receipt lacks its last newline, without which `read` and `wc` miss the last line.
        write(
            id,
            [outcome.output.as_str(), if is_lines && !outcome.output.is_empty() { "\n" } else { "" }]
                .concat()
                .as_bytes(),
        )
    }

    /// What the ids of a task's operations start with.
    fn id_prefix(&self, task: usize, record: &StepRecord) -> String {
        let retry = if record.retries > 0 { format!("retry-{}-", record.retries) } else { String::new() };
        format!("{}/{}/{retry}", self.run.family, self.plan.tasks[task].id)
    }

    /// The name of a task's session and worktree.
    fn name_of(&self, task: usize) -> Result<String> {
        let key = self.deputy.daemon.store.hash(self.id_prefix(task, &self.record(task)?).as_bytes());
        Ok(Worktree::name_for(&self.plan.tasks[task].id, &key))
    }
}

fn is_over(status: StepStatus) -> bool {
    status.has_started() && !status.is_under_way()
}
