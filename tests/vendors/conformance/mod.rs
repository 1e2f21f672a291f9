//! One suite for every launcher, on its real CLI. Each case takes a [`Worker`], and `suite!` makes a test of it.

mod dialogs;
mod lifetime;
mod turns;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::mcp::Client;
use crate::support::model::{Model, Script, answer_to};
use crate::support::vendors::yard_with_vendors;
use crate::support::{Yard, descendants, text, try_signal};
use crate::{assert_has, launch};

macro_rules! suite {
    ($($launcher:ident)+ => $cases:tt) => { $(mod $launcher { suite!($launcher $cases); })+ };
    ($launcher:ident { $($part:ident::$case:ident,)+ }) => {
        $(#[test] fn $case() { crate::conformance::$part::$case(crate::conformance::Worker::new(stringify!($launcher))) })+
    };
}

mod every {
    suite!(codex grok composer claude opencode gemini => {
        turns::launch_and_follow_up,
        turns::prompts_that_look_like_commands_reach_the_model,
        dialogs::an_approval_is_for_one_command_once,
        dialogs::an_approval_shows_the_guards_verdict_and_obeys_policy,
        dialogs::a_question_takes_a_label_or_text,
        dialogs::an_answer_that_quotes_a_dialog_is_no_dialog,
        dialogs::trust_is_asked_for_and_holds_for_one_launch,
    });
}

mod resumable {
    suite!(codex claude gemini => {
        lifetime::a_restart_keeps_the_conversation_and_its_limits,
    });
}

mod pausing {
    suite!(gemini => {
        turns::a_stalled_agent_still_takes_its_prompt,
        turns::an_enter_that_came_too_soon_loses_no_prompt,
    });
}

mod delegating {
    suite!(codex => {
        lifetime::a_resumed_agent_has_no_subagents,
    });
}

mod forms {
    suite!(claude opencode => {
        dialogs::a_multiple_choice_is_ticked_and_then_submitted,
    });
}

mod recorded {
    suite!(codex grok composer claude => {
        turns::long_prompts_and_answers_arrive_exactly,
        turns::prompts_are_not_judged_and_answers_are_redacted,
        turns::failures_end_the_turn_with_their_reason,
        turns::a_hook_that_rejects_the_prompt_fails_the_turn,
        turns::an_interrupt_drops_the_queue_and_spares_an_idle_agent,
        turns::an_interjection_joins_the_turn_or_follows_it,
        turns::an_interrupt_drops_what_is_queued_behind_an_interjection,
        turns::verbatim_runs_its_own_commands,
        turns::background_work_is_reported_and_misleads_nothing,
        turns::agents_in_one_folder_each_get_their_own_answer,
        turns::two_hundred_turns_under_load,
        dialogs::a_stalled_agent_gets_one_key_for_one_dialog,
        dialogs::a_long_command_is_given_exactly,
        dialogs::a_prompt_racing_an_approval_never_approves,
        lifetime::failed_preflight_leaves_no_session,
        lifetime::access_is_enforced,
        lifetime::a_crash_fails_the_turn_and_the_conversation_resumes,
        lifetime::a_conversation_outlives_the_machine,
        lifetime::the_model_changes_or_the_reason_is_given,
    });
}

/// A launcher in a scratch installation. Its session is `w`.
pub struct Worker {
    name: &'static str,
    client: Client,
    model: Model,
    yard: Yard,
}

impl Worker {
    fn new(name: &'static str) -> Self {
        let (yard, model) = yard_with_vendors();
        Self { name, client: yard.connect(), model, yard }
    }

    fn is_grok(&self) -> bool {
        matches!(self.name, "grok" | "composer")
    }

    fn has_record(&self) -> bool {
        !matches!(self.name, "opencode" | "gemini")
    }

    fn tool(&self) -> String {
        format!("{}_agent", self.name)
    }

    /// A model other than the user's default.
    fn other_model(&self) -> &'static str {
        match self.name {
            "codex" => "gpt-6-luna",
            "grok" => "grok-4.5",
            "composer" => "grok-composer-2.5-fast",
            "claude" => "claude-sonnet-4-6",
            "opencode" => "anthropic/other",
            _ => "gemini-2.5-pro",
        }
    }

    fn launch(&mut self, prompt: &str, more: Value) -> Value {
        let mut arguments = launch(prompt, more);
        arguments.as_object_mut().unwrap().entry("session_name").or_insert("w".into());
        self.client.call(&self.tool(), arguments)
    }

    /// Launches it, and sees a first turn through.
    fn start(&mut self, more: Value) -> Value {
        let receipt = self.launch("first", more);
        self.assert_answers(&receipt, "first");
        receipt
    }

    fn call(&mut self, tool: &str, mut arguments: Value) -> Value {
        arguments["session_id"] = "w".into();
        self.client.call(tool, arguments)
    }

    fn send(&mut self, prompt: &str) -> Value {
        self.client.send_to("w", prompt)
    }

    /// Sends a prompt, under an id of the same text, without waiting.
    fn post(&mut self, prompt: &str, when_busy: Option<&str>) -> Value {
        self.call("pty_send", json!({"text": prompt, "operation_id": prompt, "timeout": 0, "when_busy": when_busy}))
    }

    fn send_scripted(&mut self, prompt: &str, script: Script) -> Value {
        self.model.script(prompt, script);
        self.send(prompt)
    }

    #[track_caller]
    fn converse(&mut self, prompt: &str) -> Value {
        let receipt = self.send(prompt);
        self.assert_answers(&receipt, prompt);
        receipt
    }

    fn answer(&mut self, asking: &Value, choice: &str) -> Value {
        self.call(
            "agent_answer",
            json!({"request_id": asking["input"]["request_id"], "choice": choice, "timeout": 100}),
        )
    }

    #[track_caller]
    fn assert_answers(&self, receipt: &Value, prompt: &str) {
        if self.has_record() {
            assert_has!(receipt, {"status": "completed", "evidence": "record", "output": answer_to(prompt)});
        } else {
            assert_has!(receipt, {"status": "completed", "evidence": "screen"});
            assert!(text(&receipt["output"]).contains(&answer_to(prompt)), "{receipt}");
        }
    }

    /// Does `work` while the agent's processes are stopped.
    fn while_stalled<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let agent = descendants(self.yard.processes("holder")[0]);
        // A helper of the agent's may have ended since.
        let signal = |signal| agent.iter().for_each(|pid| _ = try_signal(*pid, signal));
        signal(Signal::STOP);
        let result = work(self);
        signal(Signal::CONT);
        result
    }

    /// How often [`counted`] has run.
    fn runs(&self, name: &str) -> usize {
        self.yard.count_lines(name)
    }
}

/// A command that every vendor asks about, and that leaves a line in the file `name`.
pub fn counted(name: &str) -> String {
    format!("sh -c 'echo ran >> {name}'")
}
