//! The model APIs as each vendor's CLI speaks them, and the tools that each offers its model.

use serde_json::{Value, json};

use super::model::Script;

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    /// OpenAI Responses.
    Codex,
    /// Anthropic Messages.
    Claude,
    OpenCode,
    /// Chat completions.
    Grok,
    Gemini,
    /// Gemini's choice of a model, which is not streamed.
    GeminiRouting,
}

pub enum Said {
    Text(String),
    Call(&'static str, Value),
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The texts of content that is a string or a list of blocks.
fn texts(content: &Value) -> Vec<&str> {
    content.as_str().into_iter().chain(list(content).iter().filter_map(|block| block["text"].as_str())).collect()
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.rsplit_once(after)?.0)
}

/// The user's own words in a text, without what the CLI has put around them.
fn prompt_in(text: &str) -> Option<&str> {
    let wrapped = between(text, "<user_query>\n", "\n</user_query>")
        .or_else(|| between(text, "while you were working:\n", "\n\nThis is how Claude Code"));
    let is_context =
        ["<system-reminder>", "<subagent_notification>", "<turn_aborted>"].iter().any(|tag| text.starts_with(tag));
    wrapped.or((!is_context).then_some(text))
}

impl Api {
    pub fn of(path: &str, body: &Value) -> Option<Self> {
        Some(match path {
            "/v1/responses" => Self::Codex,
            "/v1/messages" if list(&body["tools"]).iter().any(|tool| tool["name"] == "read") => Self::OpenCode,
            "/v1/messages" => Self::Claude,
            "/v1/chat/completions" => Self::Grok,
            _ if path.ends_with(":streamGenerateContent") => Self::Gemini,
            _ if path.ends_with(":generateContent") => Self::GeminiRouting,
            _ => return None,
        })
    }

    /// The prompt and the tool results since, if the request belongs to a turn of the conversation.
    pub fn turn(self, body: &Value) -> Option<(String, Vec<String>)> {
        let (items, content) = match self {
            Self::Codex if body["text"]["format"].is_null() => (list(&body["input"]), "content"),
            Self::Claude | Self::OpenCode | Self::Grok if list(&body["tools"]).len() > 1 => {
                (list(&body["messages"]), "content")
            }
            Self::Gemini => (list(&body["contents"]), "parts"),
            _ => return None,
        };
        let said = |item: &Value| {
            if item["type"] == "agent_message" && item["author"] == "/root" {
                return Some(item[content][1]["encrypted_content"].as_str()?.into());
            }
            texts(&item[content])
                .into_iter()
                .rev()
                .find_map(prompt_in)
                .filter(|_| item["role"] == "user")
                .map(String::from)
        };
        let (at, prompt) = items.iter().enumerate().rev().find_map(|(at, item)| Some((at, said(item)?)))?;
        let result = |item: &Value| match self {
            Self::Codex => item.get("output").map(|output| texts(output).concat()),
            Self::Grok => (item["role"] == "tool").then(|| texts(&item["content"]).concat()),
            Self::Gemini => {
                list(&item["parts"]).iter().find_map(|part| Some(part.get("functionResponse")?["response"].to_string()))
            }
            _ => list(&item["content"])
                .iter()
                .find(|block| block["type"] == "tool_result")
                .map(|block| texts(&block["content"]).concat()),
        };
        Some((prompt, items[at + 1..].iter().filter_map(result).collect()))
    }

    pub fn tool_call(self, script: Script) -> Said {
        let exec = |arguments: Value| ("exec", format!("text(await tools.exec_command({arguments}))").into());
        let shell = match self {
            Self::Claude => "Bash",
            Self::OpenCode => "bash",
            Self::Grok => "run_terminal_command",
            _ => "run_shell_command",
        };
        let options = json!([{"label": "Red", "description": "warm"}, {"label": "Blue", "description": "cold"}]);
        let question = |more: &str, value: Value| json!({"questions": [{"question": "Which colour?", "header": "Colour", "options": options, more: value}]});
        let (name, input) = match (script, self) {
            (Script::Call(name, input), _) => (name, input),
            (Script::Run(command), Self::Codex) => {
                exec(json!({"cmd": command, "sandbox_permissions": "require_escalated", "justification": "needed"}))
            }
            (Script::Run(command), _) => (shell, json!({"command": command, "description": "needed"})),
            (Script::Background(command), Self::Codex) => exec(json!({"cmd": command, "yield_time_ms": 250})),
            (Script::Background(command), _) => {
                let flag = if self == Self::Claude { "run_in_background" } else { "background" };
                (shell, json!({"command": command, "description": "needed", flag: true}))
            }
            (Script::Ask, Self::Codex) => ("request_user_input", question("id", "colour".into())),
            (Script::Ask, Self::Claude) => ("AskUserQuestion", question("multiSelect", false.into())),
            (Script::Ask, Self::Grok) => ("ask_user_question", question("multiSelect", false.into())),
            (Script::Ask, Self::OpenCode) => ("question", question("multiple", false.into())),
            (Script::Ask, _) => ("ask_user", question("type", "choice".into())),
            (Script::Delegate(prompt), Self::Codex) => {
                ("spawn_agent", json!({"task_name": "helper", "message": prompt, "fork_turns": "none"}))
            }
            (Script::Delegate(prompt), Self::Grok) => {
                ("spawn_subagent", json!({"description": "helper", "prompt": prompt}))
            }
            (Script::Delegate(prompt), _) => {
                ("Agent", json!({"description": "helper", "prompt": prompt, "subagent_type": "general-purpose"}))
            }
            (Script::Say(_) | Script::Fail(..) | Script::Steps(_), _) => unreachable!("not a tool call"),
        };
        Said::Call(name, input)
    }

    /// The content type and the body.
    pub fn response(self, model: &str, said: Said) -> (&'static str, String) {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let events = match self {
            Self::Codex => responses(&id, said),
            Self::Claude | Self::OpenCode => messages(&id, model, said),
            Self::Grok => chat(&id, model, said),
            Self::Gemini => vec![candidate(said)],
            Self::GeminiRouting => return ("application/json", candidate(said).to_string()),
        };
        let named = |event: &Value| event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
        let stream: String = events.iter().map(|event| format!("{}data: {event}\n\n", named(event))).collect();
        ("text/event-stream", stream + if self == Self::Grok { "data: [DONE]\n\n" } else { "" })
    }
}

fn responses(id: &str, said: Said) -> Vec<Value> {
    let item = match said {
        Said::Call(name, Value::String(script)) => {
            json!({"type": "custom_tool_call", "id": format!("ctc_{id}"), "call_id": id, "name": name, "input": script})
        }
        Said::Call(name, input) => {
            let namespace = (name == "spawn_agent").then_some("collaboration");
            json!({"type": "function_call", "call_id": id, "name": name, "namespace": namespace, "arguments": input.to_string()})
        }
        Said::Text(text) => json!({
            "type": "message", "id": format!("msg_{id}"), "role": "assistant", "phase": "final_answer",
            "content": [{"type": "output_text", "text": text}],
        }),
    };
    let usage = json!({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 10}, "output_tokens": 20, "total_tokens": 120});
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}

fn messages(id: &str, model: &str, said: Said) -> Vec<Value> {
    let (block, delta, stop) = match said {
        Said::Call(name, input) => (
            json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
        Said::Text(text) => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn")
        }
    };
    let usage = json!({"input_tokens": 90, "cache_read_input_tokens": 10, "output_tokens": 1});
    let message = json!({"id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 20}}),
        json!({"type": "message_stop"}),
    ]
}

fn chat(id: &str, model: &str, said: Said) -> Vec<Value> {
    let (delta, stop) = match said {
        Said::Call(name, input) => {
            let call = json!({"index": 0, "id": id, "type": "function", "function": {"name": name, "arguments": input.to_string()}});
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        }
        Said::Text(text) => (json!({"role": "assistant", "content": text}), "stop"),
    };
    let usage = json!({"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 10}, "completion_tokens": 20, "total_tokens": 120});
    let choice = json!({"index": 0, "delta": delta, "finish_reason": stop});
    vec![
        json!({"id": id, "object": "chat.completion.chunk", "created": 0, "model": model, "choices": [choice], "usage": usage}),
    ]
}

fn candidate(said: Said) -> Value {
    let part = match said {
        Said::Call(name, input) => json!({"functionCall": {"name": name, "args": input}}),
        Said::Text(text) => json!({"text": text}),
    };
    let usage = json!({"promptTokenCount": 100, "candidatesTokenCount": 20, "totalTokenCount": 120});
    json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}], "usageMetadata": usage})
}
