//! A run as it stands in the store.

use anyhow::Result;

use crate::api::{RunReport, RunStatus, StepReport, StepStatus};
use crate::daemon::{Daemon, locked};
use crate::receipts::Run;

pub fn of(daemon: &Daemon, run: Run) -> Result<RunReport> {
    let step = |id: &String| anyhow::Ok(daemon.store.step(&run.family, id)?.unwrap_or_default().report);
    let steps: Vec<StepReport> = run.steps.iter().map(step).collect::<Result<_>>()?;
    let has = |status| steps.iter().any(|step| step.status == status);
    let (status, hint) = match (locked(&daemon.runs).contains_key(&run.id), run.finished_at) {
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
