//! An agent's step: its turns, and whatever would hold them up with nobody there.

use std::time::Duration;

use serde_json::{Value, json};

use super::step::{Setback, Step};
use crate::agent::dialog::{APPROVE, DENY};
use crate::agent::records::{Ending, Event};
use crate::api::{Input, InputKind, Receipt, SessionState, Shown, Status, StepStatus};
use crate::daemon::drivers::agent::{self, Subagents};
use crate::daemon::tools::AGENT_SUFFIX;
use crate::daemon::{outgoing, sessions};
use crate::plan::{OnApproval, Task};

/// A vendor says when a limit ends only in words and in some time zone, so it is tried ever less often.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const AFTER_LIMIT: &str = "A usage limit stopped your last turn. Go on with it.";
/// No one event says that an agent's helpers have ended, or that a dialog did not take its answer.
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// An agent may wake itself for what its helper has found, so it must be seen idle this often.
const IDLE_LOOKS: u32 = 3;

/// Without the prompt.
pub fn launch_arguments(task: &Task, cwd: &str) -> Value {
    let step = &task.step;
    json!({
        "cwd": cwd, "model": step.model, "reasoning_effort": step.reasoning_effort, "access": step.access,
        "trust": step.trust, "resume": step.resume, "env": step.env, "timeout": 0,
    })
}

impl Step<'_> {
    /// Gets an answer to `prompt`. The inner setback is one that another attempt may overcome.
    pub async fn converse(&mut self, mut prompt: &str, turns: &mut u32) -> Result<Option<Setback>, Setback> {
        let mut pause = FIRST_PAUSE;
        let receipt = loop {
            *turns += 1;
            let receipt = self.turn(prompt, *turns).await?;
            if receipt.reason.as_deref() != Some("usage_limit") {
                break receipt;
            }
            if self.deputy.daemon.operation(&self.id(&format!("turn-{}", *turns + 1)))?.is_none() {
                let resets = receipt.resets.map(|resets| format!(", which resets {resets}")).unwrap_or_default();
                self.publish(StepStatus::Running, Some(format!("Waiting out a usage limit{resets}.")))?;
                tokio::time::sleep(pause).await;
            }
            (prompt, pause) = (AFTER_LIMIT, LONGEST_PAUSE.min(pause * 4));
        };
        match (receipt.status, self.record.denials.get(&receipt.operation_id)) {
            (Status::Completed, _) if receipt.background.iter().flatten().any(|kind| kind == agent::SUBAGENT) => {
                self.await_helpers().await?
            }
            (Status::Completed, _) => {}
            (Status::Interrupted, Some(denial)) => return Ok(Some(Setback::new("approval_denied", denial))),
            _ => return Err(Setback::of(&receipt)),
        }
        Ok(None)
    }

    async fn turn(&mut self, prompt: &str, number: u32) -> Result<Receipt, Setback> {
        let id = self.id(&format!("turn-{number}"));
        let (tool, arguments) = if number == 1 {
            let mut arguments = launch_arguments(self.task, &self.cwd);
            (arguments["prompt"], arguments["session_name"]) = (prompt.into(), self.name.as_str().into());
            (format!("{}{AGENT_SUFFIX}", self.task.step.launcher.as_deref().unwrap_or_default()), arguments)
        } else {
            ("pty_send".into(), json!({"session_id": self.name, "text": prompt, "when_busy": "queue", "timeout": 0}))
        };
        (self.record.report.operation_id, self.record.report.session_id) = (Some(id.clone()), Some(self.name.clone()));
        self.runner.save(&self.record)?;
        let handle = self.deputy.operation(&tool, &id, arguments).await?;
        while !handle.status().is_final() {
            self.attend(handle.read(|turn| turn.receipt.input.clone())).await?;
            let held = self.record.report.input.clone();
            let changes = handle.until_receipt(|now| now.input != held);
            if held.is_some() { drop(tokio::time::timeout(LOOK_AGAIN, changes).await) } else { changes.await }
        }
        self.attend(None).await?;
        if let Some(error) = handle.read(|turn| turn.refused.clone()) {
            return Err(error.into());
        }
        let receipt = self.deputy.receipt(&handle, Some(usize::MAX), true).await?;
        let report = &mut self.record.report;
        report.shown = Shown { output: receipt.shown.output.clone(), ..Shown::default() };
        report.conversation_id.clone_from(&receipt.conversation_id);
        receipt.usage.into_iter().for_each(|usage| *report.usage.get_or_insert_default() += usage);
        Ok(receipt)
    }

    /// Deals with what the agent is asking, as the step's policy says.
    async fn attend(&mut self, asked: Option<Input>) -> Result<(), Setback> {
        let policy = self.task.step.on_approval.unwrap_or_default();
        if std::mem::replace(&mut self.record.report.input, asked.clone()) != asked && policy == OnApproval::Wait {
            let how = asked.as_ref().map(|asked| match &asked.request_id {
                Some(request) => format!("Answer with: ptyard answer {} {request} CHOICE", self.name),
                None => format!("Look with: ptyard read {}", self.name),
            });
            self.publish(if asked.is_some() { StepStatus::NeedsInput } else { StepStatus::Running }, how)?;
        }
        let Some(asked) = asked.filter(|_| policy != OnApproval::Wait) else { return Ok(()) };
        let remedy = match asked.kind {
            InputKind::Approval => return self.decide(&asked, policy).await,
            InputKind::Trust => "The agent asks whether to trust its folder. Set trust = true if you do.",
            InputKind::Login => "The agent is not logged in. Log in with its own CLI.",
            InputKind::Question => {
                "The agent asked a question. Settle that in the prompt, or set on_approval = \"wait\"."
            }
            _ => {
                "The agent shows a screen that its profile does not know. Run it by hand in this folder to get past that."
            }
        };
        Err(Setback::new(&crate::api::word(&asked.kind), format!("{remedy}\n{}", asked.text)))
    }

    async fn decide(&mut self, asked: &Input, policy: OnApproval) -> Result<(), Setback> {
        let cx = self.deputy.context("agent_answer");
        let denial = match outgoing::objection_to(&cx, &cx.session(&self.name)?, asked) {
            Some(objection) => Some(format!("it {}", objection.reason)),
            None if policy == OnApproval::Deny => {
                Some("this step's on_approval is \"deny\", and its access does not cover that".into())
            }
            None => (!asked.choices.iter().flatten().any(|choice| choice == APPROVE))
                .then(|| "it cannot be approved for just once".into()),
        };
        if let (Some(why), Some(turn)) = (&denial, self.record.report.operation_id.clone()) {
            let request = asked.command.as_ref().unwrap_or(&asked.text);
            self.record.denials.insert(turn, format!("This request was denied, because {why}:\n\n{request}"));
            self.runner.save(&self.record)?;
        }
        let choice = if denial.is_some() { DENY } else { APPROVE };
        // If the dialog has changed or has been answered, the next look shows what is pending.
        let _ = self
            .deputy
            .call(
                "agent_answer",
                json!({"session_id": self.name, "request_id": asked.request_id, "choice": choice, "timeout": 0}),
            )
            .await;
        Ok(())
    }

    /// Waits for the sub-agents that a turn has left running, and takes the agent's last word as its answer.
    async fn await_helpers(&mut self) -> Result<(), Setback> {
        let cx = self.deputy.context("pty_read");
        let (session, profile) = cx.agent(&self.name)?;
        let (mut subagents, mut idle_looks) = (Subagents::of(&profile, &session)?, 0);
        while idle_looks < IDLE_LOOKS {
            let status = sessions::look_alive(&mut cx.daemon.link(session.terminal, None), &session).await?;
            let background =
                agent::background_work(&profile, &mut subagents, &status.screen.clone().unwrap_or_default())?;
            let (state, asked) = sessions::state(&cx.daemon, &session, &Ok(status));
            let is_done = state == SessionState::Idle && !background.iter().any(|kind| kind == agent::SUBAGENT);
            idle_looks = if is_done { idle_looks + 1 } else { 0 };
            self.attend(asked).await?;
            tokio::time::sleep(LOOK_AGAIN).await;
        }
        let events = agent::open_record(&profile, &session)
            .map(|mut record| record.news())
            .transpose()
            .map_err(anyhow::Error::new)?;
        if let Some(Event::End(Ending::Answer(answer))) =
            events.into_iter().flatten().rfind(|event| matches!(event, Event::End(_)))
        {
            self.record.report.shown.output = Some(answer);
        }
        Ok(())
    }
}
