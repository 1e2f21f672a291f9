//! The report on a run of a plan.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Changes, Input, Shown, Usage};

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunReport {
    pub run_id: String,
    pub status: RunStatus,
    pub plan: String,
    pub started_at: Option<Timestamp>,
    pub steps: Vec<StepReport>,
    pub hint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    /// It has only been checked.
    Valid,
    Running,
    NeedsInput,
    /// Its daemon has died, and its environment with that. It goes on when it is run again.
    Paused,
    Passed,
    Failed,
    Unknown,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepReport {
    pub id: String,
    pub status: StepStatus,
    pub item: Option<String>,
    pub launcher: Option<String>,
    pub needs: Option<Vec<String>>,
    /// Whether its failure is no failure of the run.
    pub may_fail: Option<bool>,
    /// A stable word for why it did not pass.
    pub reason: Option<String>,
    pub message: Option<String>,
    pub input: Option<Input>,
    pub exit_code: Option<i32>,
    #[serde(flatten)]
    pub shown: Shown,
    pub attempts: Option<u32>,
    pub changes: Option<Changes>,
    pub usage: Option<Usage>,
    pub seconds: Option<f64>,
    /// Its latest turn or command.
    pub operation_id: Option<String>,
    pub session_id: Option<String>,
    pub conversation_id: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    #[default]
    Pending,
    Running,
    NeedsInput,
    Passed,
    Failed,
    Skipped,
    Unknown,
}

impl StepStatus {
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Running | Self::NeedsInput)
    }

    pub fn has_started(self) -> bool {
        !matches!(self, Self::Pending | Self::Skipped)
    }
}

impl StepReport {
    /// Whether the steps that need it may go on.
    pub fn is_good_enough(&self) -> bool {
        let may_fail = self.may_fail.is_some() && self.reason.as_deref() != Some("stopped");
        self.status == StepStatus::Passed || (self.status == StepStatus::Failed && may_fail)
    }
}
