//! A minimal MCP client, written against the wire so that it shares nothing with the server.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use rustix::event::{PollFd, PollFlags};
use serde_json::{Value, json};

use super::{PATIENCE, PTYARD, Yard, text};

pub struct Client {
    pub server: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    next_id: u64,
    /// Messages read while waiting for another.
    unclaimed: Vec<Value>,
}

impl Client {
    pub fn start(yard: &Yard) -> Self {
        let mut command = yard.command(PTYARD);
        command.arg("mcp");
        Self::over(command)
    }

    pub fn over(mut server: std::process::Command) -> Self {
        let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, output) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()));
        Self { server, input, output, next_id: 0, unclaimed: Vec::new() }
    }

    pub fn initialize(&mut self) -> Value {
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "0"}});
        let reply = self.request("initialize", hello);
        self.notify("notifications/initialized", json!({}));
        reply
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    fn write(&mut self, message: &Value) {
        // A server that has died is noticed when its answer is read.
        let _ = self.input.write_all(format!("{message}\n").as_bytes());
    }

    pub fn begin_request(&mut self, method: &str, params: Value) -> u64 {
        self.next_id += 1;
        self.write(&json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params}));
        self.next_id
    }

    /// The next message that is `wanted`. Every line on stdout must be JSON-RPC.
    pub fn message(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        self.try_message(wanted).expect("the server has died")
    }

    fn try_message(&mut self, wanted: impl Fn(&Value) -> bool) -> Option<Value> {
        loop {
            if let Some(found) = self.unclaimed.iter().position(&wanted) {
                return Some(self.unclaimed.remove(found));
            }
            if self.output.buffer().is_empty() {
                let ready = rustix::event::poll(
                    &mut [PollFd::new(self.output.get_ref(), PollFlags::IN)],
                    Some(&PATIENCE.try_into().unwrap()),
                );
                assert_eq!(ready, Ok(1), "the server did not answer");
            }
            let mut line = String::new();
            self.output.read_line(&mut line).ok().filter(|_| line.ends_with('\n'))?;
            let message: Value = serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line:?}"));
            assert_eq!(message["jsonrpc"], "2.0");
            self.unclaimed.push(message);
        }
    }

    /// The whole response.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin_request(method, params);
        self.message(|message| message["id"] == id)
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.begin_request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The call's structured result.
    pub fn finish(&mut self, id: u64) -> Value {
        self.try_finish(id).expect("the server has died")
    }

    /// `None` if the server dies first.
    pub fn try_finish(&mut self, id: u64) -> Option<Value> {
        let mut response = self.try_message(|message| message["id"] == id)?;
        let result = response["result"]["structuredContent"].take();
        assert!(result.is_object(), "{response}");
        assert_eq!(response["result"]["isError"] == true, result["error"].is_object());
        Some(result)
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        self.finish(id)
    }

    pub fn send_to(&mut self, session: &str, text: &str) -> Value {
        self.call("pty_send", json!({"session_id": session, "text": text, "timeout": 100}))
    }

    /// Sends to the session `sh`.
    pub fn send(&mut self, text: &str) -> Value {
        self.send_to("sh", text)
    }

    /// The output of a command that succeeds in the session `sh`.
    #[track_caller]
    pub fn run(&mut self, command: &str) -> String {
        let receipt = self.send(command);
        crate::assert_has!(receipt, {"status": "completed", "exit_code": 0});
        text(&receipt["output"]).into()
    }

    pub fn press(&mut self, session: &str, keys: &[&str]) -> Value {
        self.call("pty_key", json!({"session_id": session, "keys": keys}))
    }

    pub fn close(&mut self, session: &str) -> Value {
        self.call("pty_close", json!({"session_id": session}))
    }

    /// Waits until the operation is final or needs input.
    pub fn result(&mut self, operation: impl Into<Value>) -> Value {
        let mut results = self.call("op_result", json!({"operation_ids": [operation.into()], "timeout": 100}));
        assert!(results["results"].is_array(), "{results}");
        results["results"][0].take()
    }

    /// Keeps two cores busy until the installation is stopped.
    pub fn load_the_machine(&mut self) {
        (0..2)
            .for_each(|_| _ = self.begin("pty_open", json!({"command": "sh", "args": ["-c", "while :; do :; done"]})));
    }

    pub fn sessions(&mut self) -> Vec<Value> {
        self.call("pty_list", json!({}))["sessions"].as_array().unwrap().clone()
    }

    /// Goes away as a killed client does: the pipes close, and nobody signals the server.
    pub fn vanish(mut self) {
        let null = std::fs::File::open("/dev/null").unwrap();
        self.output = BufReader::new(ChildStdout::from(std::os::fd::OwnedFd::from(null)));
        super::wait_for_exit(self.server.id() as i32);
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _already_gone = self.server.kill();
        self.server.wait().unwrap();
    }
}
