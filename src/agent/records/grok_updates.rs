//! Grok's `sessions/<folder>/<id>/updates.jsonl`, created at the first prompt, and the files beside it.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Ending, Event, OpenCalls, Reader, Settings, below_some_folder, text, turned_away};
use crate::api::Usage;

#[derive(Default)]
pub struct Updates {
    folder: PathBuf,
    /// The model's text since its last tool call.
    answer: String,
    /// Why the turn's latest request had to be made again.
    setback: Option<Value>,
    calls: OpenCalls,
}

impl Reader for Updates {
    fn locate(&mut self, root: &Path, conversation: &str) -> Option<(PathBuf, String)> {
        self.folder = below_some_folder(root, conversation)?;
        Some((self.folder.join("updates.jsonl"), conversation.to_owned()))
    }

    fn read(&mut self, line: &Value) -> Vec<Event> {
        let update = &line["params"]["update"];
        let said = text(&update["content"]["text"]);
        match text(&update["sessionUpdate"]) {
            // It wakes itself with a hidden prompt when a background task ends.
            "user_message_chunk" if update["_meta"]["hideFromScrollback"] != true => {
                return vec![Event::Prompt(said.into()), Event::Model(text(&update["_meta"]["modelId"]).into())];
            }
            "agent_message_chunk" => self.answer += said,
            "tool_call" => {
                self.answer.clear();
                return vec![self.calls.open(&update["toolCallId"], update["rawInput"]["command"].as_str())];
            }
            "tool_call_update" if matches!(text(&update["status"]), "completed" | "failed") => {
                return vec![self.calls.close(&update["toolCallId"])];
            }
            "retry_state" => self.setback = Some(update.clone()),
            "hook_execution" if update["event_name"] == "user_prompt_submit" => {
                let mut outcomes = update["runs"].as_array().into_iter().flatten().map(|run| &run["status"]);
                if let Some(refusal) = outcomes.find(|outcome| outcome["blocked"] == true) {
                    return turned_away(text(&refusal["error"]));
                }
            }
            "turn_completed" => {
                let count = |name: &str| update["usage"][name].as_u64();
                let usage = count("inputTokens").map(|input_tokens| Usage {
                    input_tokens,
                    cached_input_tokens: count("cachedReadTokens").unwrap_or_default(),
                    output_tokens: count("outputTokens").unwrap_or_default(),
                });
                return usage.map(Event::Usage).into_iter().chain([Event::End(self.ending(update))]).collect();
            }
            _ => {}
        }
        Vec::new()
    }

    /// It takes another model than the one asked for without a word.
    fn settings(&self, root: &Path, conversation: &str) -> Settings {
        let summary = || {
            let summary = fs::read(below_some_folder(root, conversation)?.join("summary.json")).ok()?;
            serde_json::from_slice::<Value>(&summary).ok()
        };
        summary().map_or(Settings::NotYetKnown, |summary| Settings::Known {
            model: text(&summary["current_model_id"]).into(),
            reasoning_effort: text(&summary["reasoning_effort"]).into(),
        })
    }
}

impl Updates {
    fn ending(&mut self, end: &Value) -> Ending {
        let (answer, setback) = (std::mem::take(&mut self.answer), self.setback.take());
        let failure = |reason| {
            let message = end["agent_result"].as_str().or(setback.as_ref().map(|setback| text(&setback["reason"])));
            Ending::Failure { reason, message: message.unwrap_or_default().into() }
        };
        match text(&end["stop_reason"]) {
            "end_turn" if setback.is_some() => Ending::Answer(self.last_attempt(&answer).unwrap_or(answer)),
            "end_turn" => Ending::Answer(answer),
            "cancelled" | "interrupted" => Ending::Interruption,
            "rate_limit" => failure("usage_limit"),
            _ if setback.as_ref().is_some_and(|setback| text(&setback["error_type"]).starts_with("auth")) => {
                failure("auth")
            }
            _ => failure("api_error"),
        }
    }

    /// After a retry, the updates have the failed attempt's text before the good one. The history has only the latter.
    fn last_attempt(&self, attempts: &str) -> Option<String> {
        let history = fs::read_to_string(self.folder.join("chat_history.jsonl")).ok()?;
        let entries = history.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut answers =
            entries.filter(|entry| entry["type"] == "assistant").map(|entry| text(&entry["content"]).to_owned());
        answers.find(|answer| !answer.is_empty() && attempts.ends_with(answer))
    }
}
