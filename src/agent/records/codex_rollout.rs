//! Codex's `sessions/YYYY/MM/DD/rollout-<time>-<id>.jsonl`, created at the first prompt.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;
use serde_json::Value;

use super::{Ending, Event, OpenCalls, Reader, content_text, text};
use crate::api::Usage;

const DAY_MS: i64 = 24 * 60 * 60 * 1000;
const ID_LENGTH: usize = 36;

/// A shell call's command, in its JSON arguments or in the script that makes the call.
static COMMAND: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\bcmd"?\s*:\s*("(?:[^"\\]|\\.)*")"#).expect("the pattern is valid"));

#[derive(Default)]
pub struct Rollout {
    calls: OpenCalls,
    /// A plan that the model has proposed in this turn, which is cut out of its message.
    plan: String,
}

impl Reader for Rollout {
    /// The id starts with its creation time, so only the days that time zones allow are listed.
    fn locate(&mut self, root: &Path, conversation: &str) -> Option<(PathBuf, String)> {
        let created = i64::from_str_radix(&conversation.get(..13)?.replace('-', ""), 16).ok()?;
        let days =
            [0, DAY_MS, -DAY_MS].into_iter().filter_map(|shift| Timestamp::from_millisecond(created + shift).ok());
        let folders = days.filter_map(|day| fs::read_dir(root.join(day.strftime("%Y/%m/%d").to_string())).ok());
        folders.flatten().flatten().find_map(|file| {
            let name = file.file_name();
            let stem = name.to_str()?.strip_suffix(".jsonl")?;
            let id = stem.get(stem.len().checked_sub(ID_LENGTH)?..)?;
            id.starts_with(conversation).then(|| (file.path(), id.to_owned()))
        })
    }

    fn read(&mut self, line: &Value) -> Vec<Event> {
        let payload = &line["payload"];
        let by_user = || matches!(text(&payload["turn_attribution"]["turn_trigger"]), "user" | "");
        vec![match (text(&line["type"]), text(&payload["type"])) {
            ("event_msg", "task_started") if by_user() => Event::Submitted,
            ("event_msg", "item_completed") if payload["item"]["type"] == "UserMessage" => {
                Event::Prompt(content_text(&payload["item"]["content"]))
            }
            ("event_msg", "item_completed") if payload["item"]["type"] == "SubAgentActivity" => Event::Subagent {
                id: text(&payload["item"]["agent_thread_id"]).into(),
                is_running: matches!(text(&payload["item"]["kind"]), "started" | "interacted"),
            },
            ("event_msg", "item_completed") if payload["item"]["type"] == "Plan" => {
                self.plan = text(&payload["item"]["text"]).into();
                return Vec::new();
            }
            ("response_item", "function_call" | "custom_tool_call") => {
                let call = payload["arguments"].as_str().unwrap_or(text(&payload["input"]));
                let commands =
                    COMMAND.captures_iter(call).filter_map(|found| serde_json::from_str::<String>(&found[1]).ok());
                self.calls.open(&payload["call_id"], commands)
            }
            ("response_item", "function_call_output" | "custom_tool_call_output") => {
                self.calls.close(&payload["call_id"])
            }
            ("turn_context", _) => Event::Model(text(&payload["model"]).into()),
            ("token_usage_record", _) => {
                let count = |name: &str| payload["turn_token_usage"][name].as_u64().unwrap_or_default();
                Event::Usage(Usage {
                    input_tokens: count("input_tokens"),
                    cached_input_tokens: count("cached_input_tokens"),
                    output_tokens: count("output_tokens"),
                })
            }
            ("event_msg", "task_complete") if payload["error"].is_null() => Event::End(Ending::Answer(
                text(&payload["last_agent_message"]).to_owned() + &std::mem::take(&mut self.plan),
            )),
            ("event_msg", "task_complete") => Event::End(failure(&payload["error"])),
            ("event_msg", "turn_aborted") => Event::End(Ending::Interruption),
            _ => return Vec::new(),
        }]
    }
}

fn failure(error: &Value) -> Ending {
    // A word, or an object that holds the HTTP status under the word.
    let info = &error["codex_error_info"];
    let status = info.as_object().and_then(|info| info.values().next()?["http_status_code"].as_u64());
    let reason = match (text(info), status) {
        ("usage_limit_exceeded", _) => "usage_limit",
        ("unauthorized", _) | (_, Some(401 | 403)) => "auth",
        _ => "api_error",
    };
    Ending::Failure { reason, message: text(&error["message"]).into() }
}
