//! One step, from its worktree to its last check.

use std::time::Duration;

use jiff::Timestamp;

use super::{Runner, is_over};
use crate::api::{Code, Error, Receipt, Shown, Status, StepReport, StepStatus, word};
use crate::daemon::deputy::{Deputy, Script};
use crate::daemon::job::{DRIVER_LAG, Handle};
use crate::daemon::worktrees;
use crate::plan::Task;
use crate::receipts::StepRecord;
use crate::worktree::Worktree;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// The most of a command's output that later steps get.
const WHOLE_OUTPUT_CHARS: usize = 16_000_000;

/// Why a step has not passed.
pub struct Setback {
    pub status: StepStatus,
    pub reason: String,
    pub message: String,
}

impl Setback {
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { status: StepStatus::Failed, reason: reason.into(), message: message.into() }
    }

    /// For an operation that has not completed.
    pub fn of(receipt: &Receipt) -> Self {
        let status = word(&receipt.status);
        let message = receipt.message.clone().unwrap_or(format!("Operation {} is {status}.", receipt.operation_id));
        let setback = Self::new(receipt.reason.as_ref().unwrap_or(&status), message);
        if receipt.status == Status::Unknown { Self { status: StepStatus::Unknown, ..setback } } else { setback }
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        let screen = error.screen.map(|screen| format!("\n{screen}")).unwrap_or_default();
        Self::new(&word(&error.code), error.message + &screen)
    }
}

impl From<anyhow::Error> for Setback {
    fn from(error: anyhow::Error) -> Self {
        Error::from(error).into()
    }
}

pub struct Step<'a> {
    pub runner: &'a Runner,
    pub deputy: Deputy,
    index: usize,
    pub task: &'a Task,
    pub record: StepRecord,
    /// Of its agent's session.
    pub name: String,
    pub cwd: String,
}

/// Takes a task to its end, or finds that it has reached that. `blocker` says why it is to be skipped.
pub async fn run(runner: &Runner, index: usize, blocker: Option<String>) -> anyhow::Result<StepReport> {
    let (task, cwd) =
        (&runner.plan.tasks[index], runner.admitted[index].as_ref().expect("it is scheduled").cwd.clone());
    let (record, name) = (runner.record(index)?, runner.name_of(index)?);
    let mut step =
        Step { runner, deputy: runner.deputy.colleague(runner.stop.clone()), index, task, record, name, cwd };
    let status = step.record.report.status;
    if let Some(why) =
        blocker.or((*runner.stop.borrow()).then(|| "The run was stopped.".into())).filter(|_| !status.has_started())
    {
        (step.record.report.status, step.record.report.message) = (StepStatus::Skipped, Some(why));
        runner.save(&step.record)?;
    } else {
        if !is_over(status) {
            step.work_within_limits().await?;
        }
        if !step.record.is_tidy {
            step.tidy_up().await?;
        }
        runner.write_output(&task.id, task.step.run.is_some(), &runner.outcome(index), step.record.diff.as_ref())?;
    }
    runner.announce(&step.record.report);
    Ok(step.record.report)
}

impl Step<'_> {
    pub fn id(&self, operation: &str) -> String {
        self.runner.id_prefix(self.index, &self.record) + operation
    }

    fn command_session(&self) -> String {
        format!("{}-sh", self.name)
    }

    /// Stores how it is going, and tells whoever is watching.
    pub fn publish(&mut self, status: StepStatus, message: Option<String>) -> anyhow::Result<()> {
        (self.record.report.status, self.record.report.message) = (status, message);
        self.runner.announce(&self.record.report);
        self.runner.save(&self.record)
    }

    async fn work_within_limits(&mut self) -> anyhow::Result<()> {
        let started_at = *self.record.started_at.get_or_insert_with(Timestamp::now);
        // What an earlier runner saw of these is found, and reported, again.
        (self.record.report.usage, self.record.report.input) = (None, None);
        self.publish(StepStatus::Running, None)?;
        let (timeout, mut stop) =
            (self.task.step.timeout.map_or(DEFAULT_TIMEOUT, |period| period.0), self.runner.stop.clone());
        // What has ended while no daemon was there counts. The deputy begins nothing new.
        let grace = if *stop.borrow() { DRIVER_LAG } else { Duration::ZERO };
        let stopped = async {
            drop(stop.wait_for(|is_stopped| *is_stopped).await);
            tokio::time::sleep(grace).await;
        };
        let setback = tokio::select! {
            biased;
            () = stopped => Some(Setback::new("stopped", "The run was stopped.")),
            result = self.work() => result.err(),
            () = tokio::time::sleep(timeout) => Some(Setback::new("timeout", format!("It was ended after {timeout:?}. Give it a longer timeout if it needs one."))),
        };
        // The step is not at fault, and its operations may be going on.
        if let Some(Setback { message, .. }) = setback.as_ref().filter(|setback| setback.reason == word(&Code::Storage))
        {
            anyhow::bail!("{message}");
        }
        let report = &mut self.record.report;
        report.status = setback.as_ref().map_or(StepStatus::Passed, |setback| setback.status);
        (report.reason, report.message) = setback.map(|setback| (setback.reason, setback.message)).unzip();
        report.input = None;
        report.seconds = Some(Timestamp::now().duration_since(started_at).as_millis() as f64 / 1000.0);
        self.runner.save(&self.record)
    }

    /// Ends its processes, and then takes stock.
    async fn tidy_up(&mut self) -> anyhow::Result<()> {
        self.deputy.finish_call().await;
        for session in [worktrees::set_up_session(&self.name), self.name.clone(), self.command_session()] {
            self.deputy.close(&session).await?;
        }
        let daemon = &self.runner.deputy.daemon;
        let latest = self.record.report.operation_id.as_deref().map(|id| daemon.operation(id)).transpose()?.flatten();
        if let Some(command) = latest.filter(|_| self.task.step.run.is_some()) {
            self.record.report.shown = self.deputy.receipt(&command, None, true).await?.shown;
            if self.record.report.shown.omitted_lines.is_some() {
                self.record.whole_output =
                    self.deputy.receipt(&command, Some(WHOLE_OUTPUT_CHARS), true).await?.shown.output;
                // A secret cannot be recognised once it has been cut.
                self.record.report.shown = self.deputy.receipt(&command, None, false).await?.shown;
            }
        }
        self.record.report.shown.output.get_or_insert_default();
        let worktree = self.task.worktree_of.map(|owner| self.runner.name_of(owner)).transpose()?;
        if let Some(worktree) =
            worktree.and_then(|name| Worktree::named(&daemon.home, &name)).filter(Worktree::is_ready)
        {
            let report = &mut self.record.report;
            match worktrees::changes(daemon, &worktree.path, true).await.transpose() {
                Ok(measured) => {
                    (report.changes, self.record.diff) = measured.unzip();
                    self.record.measured_at = Some(Timestamp::now());
                }
                Err(error) if report.status == StepStatus::Passed => {
                    (report.status, report.reason, report.message) =
                        (StepStatus::Failed, Some("worktree".into()), Some(error.message));
                }
                Err(_) => {}
            }
        }
        self.record.is_tidy = true;
        self.runner.save(&self.record)
    }

    async fn work(&mut self) -> Result<(), Setback> {
        if let Some(owner) = self.task.worktree_of {
            self.enter_worktree(owner).await?;
        }
        let step = &self.task.step;
        let mut prompt = self
            .runner
            .plan
            .prompt(self.task, |task| self.runner.outcome(task))
            .map_err(|problem| Setback::new("prompt", problem))?;
        let (attempts, mut turns) = (step.attempts.map_or(1, u32::from), 0);
        for attempt in 1.. {
            self.record.report.attempts = Some(attempt);
            let mut trouble = match &step.run {
                Some(command) => self.run_command(command, attempt).await?,
                None => self.converse(&prompt, &mut turns).await?,
            };
            if let (None, Some(check)) = (&trouble, &step.check) {
                trouble = self.check(check, attempt).await?;
            }
            let Some(trouble) = trouble else { break };
            if attempt == attempts {
                return Err(trouble);
            }
            self.publish(StepStatus::Running, Some(format!("Attempt {attempt} of {attempts}: {}.", trouble.reason)))?;
            prompt = format!("{}\n\nGo on with the task, and take that into account.", trouble.message);
        }
        Ok(())
    }

    async fn enter_worktree(&mut self, owner: usize) -> Result<(), Setback> {
        let (step, admitted) =
            (&self.runner.plan.tasks[owner].step, self.runner.admitted[owner].as_ref().expect("it is needed"));
        let (deputy, name, cwd) = (self.deputy.clone(), self.runner.name_of(owner)?, admitted.cwd.clone());
        let copy = step.worktree_copy.clone().unwrap_or_default();
        let worktree = self
            .deputy
            .shielded(async move { worktrees::check_out(&deputy.daemon, &deputy.caller, &name, &cwd, &copy).await })
            .await?;
        // One that has been removed, or left on another machine, gets back what its steps had done.
        let sharers = (0..self.runner.plan.tasks.len()).filter(|task| {
            owner != self.index && !worktree.is_ready() && self.runner.plan.tasks[*task].worktree_of == Some(owner)
        });
        let latest = sharers
            .map(|task| self.runner.record(task))
            .collect::<anyhow::Result<Vec<_>>>()?
            .into_iter()
            .max_by_key(|record| record.measured_at);
        let command = self.runner.command(owner, step.worktree_setup.as_deref().unwrap_or_default());
        worktrees::set_up(&self.deputy, &worktree, command, latest.and_then(|record| record.diff).unwrap_or_default())
            .await?;
        self.cwd = worktree.cwd().display().to_string();
        Ok(())
    }

    /// Gives the command's exit code.
    async fn script(&self, id: &str, text: &str) -> Result<(Handle, i32), Setback> {
        let command = self.runner.command(self.index, text);
        let handle =
            self.deputy.script(Script { id, session: &self.command_session(), cwd: &self.cwd, ..command }).await?;
        let receipt = handle.read(|operation| operation.receipt.clone());
        match (receipt.status, receipt.exit_code) {
            (Status::Completed, Some(code)) => Ok((handle, code)),
            (Status::Completed, None) => Err(Setback::new(
                "needs_input",
                "The command asked for input on its terminal. Make it run without any.",
            )),
            _ => Err(Setback::of(&receipt)),
        }
    }

    /// The inner setback is one that another attempt may overcome.
    async fn run_command(&mut self, command: &str, attempt: u32) -> Result<Option<Setback>, Setback> {
        let id = self.id(&format!("run-{attempt}"));
        let report = &mut self.record.report;
        (report.operation_id, report.exit_code, report.shown) = (Some(id.clone()), None, Shown::default());
        let (_, code) = self.script(&id, command).await?;
        self.record.report.exit_code = Some(code);
        Ok((code != 0).then(|| Setback::new("exit_code", format!("It exited with code {code}."))))
    }

    async fn check(&mut self, check: &str, attempt: u32) -> Result<Option<Setback>, Setback> {
        let (handle, code) = self.script(&self.id(&format!("check-{attempt}")), check).await?;
        if code == 0 {
            return Ok(None);
        }
        let output = self.deputy.receipt(&handle, None, false).await?.shown.output.unwrap_or_default();
        Ok(Some(Setback::new(
            "check_failed",
            format!("The check `{}` failed with exit code {code}:\n\n{output}", check.trim()).trim_end(),
        )))
    }
}
