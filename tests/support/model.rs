//! A mock model on loopback. Its log of requests is the outside truth about what reached the model, and how often.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::PATIENCE;
use super::wire::{Api, Said};

const GROK_MODELS: [&str; 3] = ["grok-4.6", "grok-4.5", "grok-composer-2.5-fast"];

/// What the model does with a prompt. After its last tool call, it repeats that call's result as its answer.
#[derive(Clone)]
pub enum Script {
    Say(String),
    /// Fails with this HTTP status and error object.
    Fail(u16, Value),
    /// Calls a tool. Codex's `exec` takes a script.
    Call(&'static str, Value),
    /// Runs a shell command through the vendor's own tool, in a way that needs approval.
    Run(String),
    /// Leaves a shell command running.
    Background(String),
    /// Asks "Which colour?", offering Red and Blue.
    Ask,
    /// Starts a sub-agent on this prompt, and does not wait for it.
    Delegate(&'static str),
    /// One for each request of the turn.
    Steps(Vec<Script>),
}

#[derive(Clone)]
pub struct Request {
    pub prompt: String,
    /// The results of the turn's tool calls so far.
    pub tool_results: Vec<String>,
    pub model: String,
    pub body: Value,
}

#[derive(Default)]
struct State {
    scripts: HashMap<String, Script>,
    /// Each replaces a script once that has been used.
    next_scripts: HashMap<String, Script>,
    held: HashSet<String>,
    unlisted: HashSet<String>,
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

    pub fn script_after_next(&self, prompt: &str, script: Script) {
        self.change(|state| drop(state.next_scripts.insert(prompt.into(), script)));
    }

    /// Keeps the turn for `prompt` running until it is released.
    pub fn hold(&self, prompt: &str) {
        self.change(|state| _ = state.held.insert(prompt.into()));
    }

    pub fn release(&self, prompt: &str) {
        self.change(|state| _ = state.held.remove(prompt));
    }

    /// Takes a model out of the account's list.
    pub fn unlist(&self, model: &str) {
        self.change(|state| _ = state.unlisted.insert(model.into()));
    }

    /// Waits for a request with this prompt, and returns the latest.
    pub fn request(&self, prompt: &str) -> Request {
        let latest = |state: &State| state.requests.iter().rfind(|request| request.prompt == prompt).cloned();
        let state = self.wait(|state| latest(state).is_some()).expect("the prompt never reached the model");
        latest(&state).unwrap()
    }

    /// Waits for a request that has this text anywhere.
    pub fn request_containing(&self, text: &str) {
        let has_it = |state: &State| state.requests.iter().any(|request| request.body.to_string().contains(text));
        assert!(self.wait(has_it).is_some(), "{text:?} never reached the model");
    }

    /// Every prompt that has started a turn, in order.
    pub fn prompts(&self) -> Vec<String> {
        let state = self.shared.0.lock().unwrap();
        let firsts = state.requests.iter().filter(|request| request.tool_results.is_empty());
        firsts.map(|request| request.prompt.clone()).collect()
    }

    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let (path, body) = read_request(&stream)?;
        if path == "/v1/models" {
            return respond(&mut stream, 200, "application/json", &self.catalogue().to_string());
        }
        let Some(api) = Api::of(&path, &body) else { return respond(&mut stream, 404, "application/json", "{}") };
        let model = body["model"].as_str().or(path.split(['/', ':']).nth(3)).unwrap_or_default().to_owned();
        let script = match api.turn(&body) {
            // The CLIs also ask for titles and the like.
            None => Script::Say(r#"{"title":"Mock"}"#.into()),
            Some((prompt, tool_results)) => {
                self.take_turn(Request { prompt, tool_results, model: model.clone(), body })?
            }
        };
        let said = match script {
            Script::Fail(status, error) => {
                return respond(
                    &mut stream,
                    status,
                    "application/json",
                    &json!({"type": "error", "error": error}).to_string(),
                );
            }
            Script::Say(text) => Said::Text(text),
            call => api.tool_call(call),
        };
        let (kind, body) = api.response(&model, said);
        respond(&mut stream, 200, kind, &body)
    }

    fn take_turn(&self, request: Request) -> io::Result<Script> {
        /// Every request has the whole conversation, which long runs could not keep.
        const KEPT_BODIES: usize = 20;
        let (prompt, mut results) = (request.prompt.clone(), request.tool_results.clone());
        self.change(|state| {
            state.requests.push(request);
            state.requests.iter_mut().nth_back(KEPT_BODIES).map(|old| old.body.take());
        });
        let mut state = self.wait(|state| !state.held.contains(&prompt)).ok_or(io::ErrorKind::TimedOut)?;
        let steps = match state.scripts.get(&prompt).cloned() {
            Some(Script::Steps(steps)) => steps,
            script => Vec::from_iter(script),
        };
        let next = state.next_scripts.remove_entry(&prompt);
        state.scripts.extend(next);
        let unscripted = |last_result: Option<String>| Script::Say(last_result.unwrap_or_else(|| answer_to(&prompt)));
        Ok(steps.into_iter().nth(results.len()).unwrap_or_else(|| unscripted(results.pop())))
    }

    fn catalogue(&self) -> Value {
        let state = self.shared.0.lock().unwrap();
        let entry = |id: &&str| {
            let reasons = !id.contains("composer");
            json!({"id": id, "object": "model", "context_window": 2_000_000, "supports_reasoning_effort": reasons})
        };
        let listed = GROK_MODELS.iter().filter(|id| !state.unlisted.contains(**id));
        json!({"object": "list", "data": listed.map(entry).collect::<Vec<_>>()})
    }
}

fn read_request(stream: &TcpStream) -> io::Result<(String, Value)> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default().to_owned();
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
