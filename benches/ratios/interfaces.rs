//! One call, made through each interface that users have.

use serde_json::{Value, json};

use crate::support::http::{Connection, Server};
use crate::support::mcp::Client;
use crate::support::{Yard, text};

pub const MCP: usize = 0;
pub const CLI: usize = 1;
pub const REST: usize = 2;
/// The number of the side that they are compared with.
pub const BESIDE: usize = 3;

pub struct Interfaces<'a> {
    yard: &'a Yard,
    pub mcp: Client,
    rest: Connection,
    pub server: Server,
}

impl<'a> Interfaces<'a> {
    /// With a bash session named `sh`.
    pub fn new(yard: &'a Yard) -> Self {
        let (mcp, server) = (yard.shell(), Server::start(yard));
        Self { yard, mcp, rest: server.connect(), server }
    }

    pub fn call(&mut self, interface: usize, tool: &str, arguments: &Value) -> Value {
        let launcher = tool.strip_suffix("_agent");
        let subcommand = tool.rsplit('_').next().unwrap();
        match interface {
            MCP => self.mcp.call(tool, arguments.clone()),
            CLI => self.run_command([subcommand].into_iter().chain(launcher), arguments),
            _ => {
                let path = match (subcommand, arguments["session_id"].as_str()) {
                    ("agent", _) => format!("/agents/{}", launcher.unwrap()),
                    ("open" | "list", _) => "/sessions".into(),
                    (_, Some(session)) => format!("/sessions/{session}/{subcommand}"),
                    _ => format!("/{subcommand}"),
                };
                match subcommand {
                    "list" | "doctor" => {
                        serde_json::from_str(&self.rest.send(&format!("GET /api/v1{path}"), "").2).unwrap()
                    }
                    _ => self.rest.post(&path, arguments).1,
                }
            }
        }
    }

    fn run_command<'w>(&self, command: impl Iterator<Item = &'w str>, arguments: &Value) -> Value {
        let mut words: Vec<String> = command.chain(["--json"]).map(String::from).collect();
        for (name, value) in arguments.as_object().unwrap() {
            let flag = |value: &Value| {
                let value = value.as_str().map_or_else(|| value.to_string(), String::from);
                format!("--{}={}", name.replace('_', "-"), if name == "text" { "-" } else { &value })
            };
            match value {
                Value::Array(items) => words.extend(items.iter().map(flag)),
                Value::Object(pairs) => {
                    words.extend(pairs.iter().map(|(key, value)| flag(&format!("{key}={}", text(value)).into())))
                }
                _ => words.push(flag(value)),
            }
        }
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let output = self.yard.cli_with_stdin(&words, arguments["text"].as_str().unwrap_or_default());
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }

    /// The output of a command that succeeds in `sh`.
    pub fn run(&mut self, interface: usize, command: &str) -> String {
        let receipt = self.call(interface, "pty_send", &json!({"session_id": "sh", "text": command, "timeout": 100}));
        crate::assert_has!(receipt, {"exit_code": 0});
        text(&receipt["output"]).into()
    }
}
