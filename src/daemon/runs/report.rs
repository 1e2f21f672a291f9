//! A run as it stands in the store.

use anyhow::Result;

use crate::api::{RunReport, RunStatus, StepReport, StepStatus};
use crate::daemon::{Daemon, locked};
use crate::receipts::Run;

pub fn of(daemon: &Daemon, run: Run) -> Result<RunReport> {
    let is_live = locked(&daemon.runs).contains_key(&run.id);
    from_steps(daemon, run, is_live)
}

/// The same without its steps.
pub fn summary(daemon: &Daemon, run: Run) -> Result<RunReport> {
    let status = run.status.map_or_else(|| of(daemon, run.clone()).map(|report| report.status), Ok)?;
    Ok(RunReport {
        run_id: run.id,
        status,
        plan: run.plan,
        started_at: Some(run.started_at),
        steps: Vec::new(),
        hint: None,
    })
}

/// The run as it is to be stored once its steps are over.
pub fn finished(daemon: &Daemon, run: Run) -> Result<Run> {
    let run = Run { finished_at: Some(jiff::Timestamp::now()), ..run };
    Ok(Run { status: Some(from_steps(daemon, run.clone(), false)?.status), ..run })
}

fn from_steps(daemon: &Daemon, run: Run, is_live: bool) -> Result<RunReport> {
    let step = |id: &String| anyhow::Ok(daemon.store.step(&run.family, id)?.unwrap_or_default().report);
    let steps: Vec<StepReport> = run.steps.iter().map(step).collect::<Result<_>>()?;
    let has = |status| steps.iter().any(|step| step.status == status);
    let (status, hint) = match (is_live, run.finished_at) {
        (true, _) if has(StepStatus::NeedsInput) => {
            (RunStatus::NeedsInput, Some("Answer the step's agent, then run the plan again with this run_id."))
        }
        (true, _) => (RunStatus::Running, Some("Not finished. To wait for it, run the plan again with this run_id.")),
        (false, None) => (
            RunStatus::Paused,
            Some(
                "It was cut short, by the daemon's end or a full disk. To go on, run the plan again with this run_id.",
            ),
        ),
        _ if has(StepStatus::Unknown) => (
            RunStatus::Unknown,
            Some(
                "A step may or may not have happened. Check its effects, then run the plan again with this run_id, and retry or accept that step by name.",
            ),
        ),
        _ if steps.iter().all(StepReport::is_good_enough) => (RunStatus::Passed, None),
        _ => (
            RunStatus::Failed,
            Some(
                "To go on, mend the cause and run the plan again with this run_id and retry \"*\" to run the steps that failed anew.",
            ),
        ),
    };
    Ok(RunReport {
        run_id: run.id,
        status,
        plan: run.plan,
        started_at: Some(run.started_at),
        steps,
        hint: hint.map(Into::into),
    })
}
