//! Claude Code's `projects/<folder>/<id>.jsonl`, which has a line for each block of a message.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Ending, Event, OpenCalls, Reader, below_some_folder, content_text, text, turned_away};
use crate::api::Usage;

#[derive(Default)]
pub struct Transcript {
    /// The latest message from the model: its id, and its text blocks so far.
    message_id: String,
    blocks: Vec<String>,
    /// The turn's usage before that message, and with it.
    before: Usage,
    usage: Usage,
    calls: OpenCalls,
}

impl Reader for Transcript {
    fn locate(&mut self, root: &Path, conversation: &str) -> Option<(PathBuf, String)> {
        Some((below_some_folder(root, &format!("{conversation}.jsonl"))?, conversation.to_owned()))
    }

    fn read(&mut self, line: &Value) -> Vec<Event> {
        if line["isSidechain"] == true || line["isMeta"] == true {
            return Vec::new();
        }
        let said = content_text(&line["message"]["content"]);
        match text(&line["type"]) {
            "user" if line["origin"]["kind"] == "human" => {
                *self = Self::default();
                vec![Event::Submitted, Event::Prompt(said)]
            }
            "user" if said.starts_with("[Request interrupted by user") => vec![Event::End(Ending::Interruption)],
            "user" => {
                blocks(&line["message"], "tool_result").map(|result| self.calls.close(&result["tool_use_id"])).collect()
            }
            // A prompt that has joined the turn.
            "attachment"
                if line["attachment"]["type"] == "queued_command"
                    && line["attachment"]["origin"]["kind"] == "human" =>
            {
                vec![Event::Prompt(content_text(&line["attachment"]["prompt"]))]
            }
            "assistant" if line["isApiErrorMessage"] == true => {
                let reason = match text(&line["error"]) {
                    "rate_limit" | "billing_error" => "usage_limit",
                    "authentication_failed" => "auth",
                    _ => "api_error",
                };
                vec![Event::End(Ending::Failure { reason, message: said })]
            }
            "assistant" => self.take_block(&line["message"], said),
            "system" if line["promptSubmitEnding"]["promptKept"] == false => {
                turned_away(text(&line["promptSubmitEnding"]["ending"]["reason"]))
            }
            // Written after the Stop hooks, any of which could have sent the model back to work.
            "system" if line["subtype"] == "turn_duration" => {
                vec![Event::End(Ending::Answer(self.blocks.join("\n\n")))]
            }
            _ => Vec::new(),
        }
    }
}

impl Transcript {
    fn take_block(&mut self, message: &Value, said: String) -> Vec<Event> {
        if self.message_id != text(&message["id"]) {
            (self.message_id, self.blocks, self.before) = (text(&message["id"]).into(), Vec::new(), self.usage);
        }
        self.blocks.extend(Some(said).filter(|said| !said.is_empty()));
        let count = |name: &str| message["usage"][name].as_u64().unwrap_or_default().min(u32::MAX.into());
        let cached = count("cache_read_input_tokens");
        self.usage = Usage {
            input_tokens: self.before.input_tokens
                + count("input_tokens")
                + count("cache_creation_input_tokens")
                + cached,
            cached_input_tokens: self.before.cached_input_tokens + cached,
            output_tokens: self.before.output_tokens + count("output_tokens"),
        };
        let calls =
            blocks(message, "tool_use").map(|call| self.calls.open(&call["id"], call["input"]["command"].as_str()));
        calls.chain([Event::Model(text(&message["model"]).into()), Event::Usage(self.usage)]).collect()
    }
}

fn blocks<'a>(message: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    message["content"].as_array().into_iter().flatten().filter(move |block| block["type"] == kind)
}
