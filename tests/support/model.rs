//! A mock model on loopback that speaks the OpenAI Responses and Anthropic Messages APIs.
//! Its log of requests is the outside truth about what reached the model, and how often.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::PATIENCE;

#[derive(Clone)]
pub enum Script {
    Say(String),
    /// Fails with this HTTP status and error object.
    Fail(u16, Value),
    /// Calls a tool, then repeats the tool's result as its answer. Codex's `exec` takes a script.
    Call(&'static str, Value),
}

#[derive(Clone)]
pub struct Request {
    pub prompt: String,
    /// Set when the request carries the result of a tool call.
    pub tool_result: Option<String>,
    pub body: Value,
}

#[derive(Default)]
struct State {
    scripts: HashMap<String, Script>,
    held: HashSet<String>,
    requests: Vec<Request>,
}

#[derive(Clone)]
pub struct Model {
    pub url: String,
    shared: Arc<(Mutex<State>, Condvar)>,
}

/// What the model says to a prompt that has no script.
pub fn answer_to(prompt: &str) -> String {
    format!("answer {}", &blake3::hash(prompt.as_bytes()).to_hex()[..16])
}

impl Model {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { url: format!("http://{}", listener.local_addr().unwrap()), shared: Arc::default() };
        let server = model.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                // An error is a client that has gone, as interrupted ones do.
                std::thread::spawn(move || server.serve(stream));
            }
        });
        model
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.shared.0.lock().unwrap());
        self.shared.1.notify_all();
    }

    fn wait(&self, reached: impl Fn(&State) -> bool) -> Option<MutexGuard<'_, State>> {
        let (state, waited) =
            self.shared.1.wait_timeout_while(self.shared.0.lock().unwrap(), PATIENCE, |state| !reached(state)).unwrap();
        (!waited.timed_out()).then_some(state)
    }

    pub fn script(&self, prompt: &str, script: Script) {
        self.change(|state| drop(state.scripts.insert(prompt.into(), script)));
    }

    /// Keeps the turn for `prompt` running until it is released.
    pub fn hold(&self, prompt: &str) {
        self.change(|state| _ = state.held.insert(prompt.into()));
    }

    pub fn release(&self, prompt: &str) {
        self.change(|state| _ = state.held.remove(prompt));
    }

    /// Waits for a request with this prompt, and returns the latest.
    pub fn request(&self, prompt: &str) -> Request {
        let latest = |state: &State| state.requests.iter().rfind(|request| request.prompt == prompt).cloned();
        let state = self.wait(|state| latest(state).is_some()).expect("the prompt never reached the model");
        latest(&state).unwrap()
    }

    /// Every prompt that has started a turn, in order.
    pub fn prompts(&self) -> Vec<String> {
        let state = self.shared.0.lock().unwrap();
        state
            .requests
            .iter()
            .filter(|request| request.tool_result.is_none())
            .map(|request| request.prompt.clone())
            .collect()
    }

    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let (path, body) = read_request(&stream)?;
        let api = match path.split('?').next() {
            Some("/v1/responses") => Api::Responses,
            Some("/v1/messages") => Api::Messages,
            _ => return respond(&mut stream, 404, "application/json", "{}"),
        };
        let script = match api.turn(body) {
            // The CLIs also ask for titles and the like.
            None => Script::Say(r#"{"title":"Mock"}"#.into()),
            Some(request) => {
                let (prompt, tool_result) = (request.prompt.clone(), request.tool_result.clone());
                self.change(|state| state.requests.push(request));
                let state = self.wait(|state| !state.held.contains(&prompt)).ok_or(io::ErrorKind::TimedOut)?;
                tool_result
                    .map(Script::Say)
                    .or(state.scripts.get(&prompt).cloned())
                    .unwrap_or_else(|| Script::Say(answer_to(&prompt)))
            }
        };
        if let Script::Fail(status, error) = script {
            return respond(
                &mut stream,
                status,
                "application/json",
                &json!({"type": "error", "error": error}).to_string(),
            );
        }
        let events = api
            .events(&script)
            .into_iter()
            .map(|event| format!("event: {}\ndata: {event}\n\n", super::text(&event["type"])));
        respond(&mut stream, 200, "text/event-stream", &events.collect::<String>())
    }
}

fn read_request(stream: &TcpStream) -> io::Result<(String, Value)> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().to_owned();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok((path, serde_json::from_slice(&body).unwrap_or_default()))
}

fn respond(stream: &mut TcpStream, status: u16, kind: &str, body: &str) -> io::Result<()> {
    let head = format!(
        "HTTP/1.1 {status} Mock\r\ncontent-type: {kind}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
        body.len()
    );
    stream.write_all((head + body).as_bytes())
}

/// The texts of content that is a string or a list of blocks.
fn texts(content: &Value) -> Vec<&str> {
    match content.as_array() {
        Some(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect(),
        None => content.as_str().into_iter().collect(),
    }
}

#[derive(Clone, Copy)]
enum Api {
    Responses,
    Messages,
}

impl Api {
    /// The request, if it belongs to a turn of the conversation.
    fn turn(self, body: Value) -> Option<Request> {
        let items = match self {
            Self::Responses if body["text"]["format"].is_null() => body["input"].as_array()?,
            Self::Messages if body["tools"].as_array().is_some_and(|tools| !tools.is_empty()) => {
                body["messages"].as_array()?
            }
            _ => return None,
        };
        let said = |item: &Value| {
            let said = texts(&item["content"]).into_iter().rfind(|text| !text.starts_with("<system-reminder>"));
            said.filter(|_| item["role"] == "user").map(String::from)
        };
        let (at, prompt) = items.iter().enumerate().rev().find_map(|(at, item)| Some((at, said(item)?)))?;
        let tool_result = items[at + 1..].iter().rev().find_map(|item| match self {
            Self::Responses => item.get("output").map(|output| texts(output).concat()),
            Self::Messages => item["content"]
                .as_array()?
                .iter()
                .find(|block| block["type"] == "tool_result")
                .map(|block| texts(&block["content"]).concat()),
        });
        Some(Request { prompt, tool_result, body })
    }

    fn events(self, script: &Script) -> Vec<Value> {
        let id = uuid::Uuid::new_v4().simple().to_string();
        match self {
            Self::Responses => {
                let item = match script {
                    Script::Call(name, input) => {
                        json!({"type": "custom_tool_call", "id": format!("ctc_{id}"), "call_id": id, "name": name, "input": input})
                    }
                    Script::Say(text) => json!({
                        "type": "message", "id": format!("msg_{id}"), "role": "assistant", "phase": "final_answer",
                        "content": [{"type": "output_text", "text": text}],
                    }),
                    Script::Fail(..) => unreachable!("answered without a stream"),
                };
                let usage = json!({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 10}, "output_tokens": 20, "total_tokens": 120});
                vec![
                    json!({"type": "response.created", "response": {"id": id}}),
                    json!({"type": "response.output_item.done", "item": item}),
                    json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
                ]
            }
            Self::Messages => {
                let (block, delta, stop) = match script {
                    Script::Call(name, input) => (
                        json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {}}),
                        json!({"type": "input_json_delta", "partial_json": input.to_string()}),
                        "tool_use",
                    ),
                    Script::Say(text) => {
                        (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn")
                    }
                    Script::Fail(..) => unreachable!("answered without a stream"),
                };
                let usage = json!({"input_tokens": 90, "cache_read_input_tokens": 10, "output_tokens": 1});
                let message = json!({"id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": "mock-model", "content": [], "usage": usage});
                vec![
                    json!({"type": "message_start", "message": message}),
                    json!({"type": "content_block_start", "index": 0, "content_block": block}),
                    json!({"type": "content_block_delta", "index": 0, "delta": delta}),
                    json!({"type": "content_block_stop", "index": 0}),
                    json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 20}}),
                    json!({"type": "message_stop"}),
                ]
            }
        }
    }
}
