//! What ptyard costs a model: characters to read, and calls to make.

use serde_json::{Value, json};

use crate::support::mcp::Client;
use crate::support::model::{Script, answer_to};
use crate::support::vendors::yard_with_vendors;
use crate::support::{Yard, text};
use crate::table::{row, size_row};

/// A client that counts.
struct Tally<'a> {
    client: &'a mut Client,
    calls: usize,
    characters: usize,
}

impl Tally<'_> {
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let result = self.client.call(tool, arguments);
        (self.calls, self.characters) = (self.calls + 1, self.characters + result.to_string().chars().count());
        result
    }

    fn send(&mut self, text: &str) -> Value {
        self.call("pty_send", json!({"session_id": "sh", "text": text}))
    }

    fn launch(&mut self, launcher: &str, prompt: &str, timeout: u32) -> Value {
        self.call(&format!("{launcher}_agent"), json!({"prompt": prompt, "trust": true, "timeout": timeout}))
    }
}

/// Each starts with the shell `sh` open, and its last result must have the given text.
type Task = (&'static str, fn(&mut Tally<'_>) -> (Value, String));

const TASKS: [Task; 10] = [
    ("Run a command and get its exit code", |tally| (tally.send("echo hi; (exit 3)"), r#""exit_code":3"#.into())),
    ("Find the failure in 20,000 lines of test output", |tally| {
        (tally.send("seq -f 'test case_%.0f ... ok' 20000 | sed '9000s/ok/FAILED/'"), "case_9000 ... FAILED".into())
    }),
    ("Answer a script's question", |tally| {
        tally.send("read -p 'Go on? ' reply; echo said $reply");
        (tally.send("y"), "said y".into())
    }),
    ("Start Python and evaluate something", |tally| {
        tally.send("/usr/bin/python3 -q");
        (tally.send("6 * 7"), r#""output":"42""#.into())
    }),
    ("Start a server, wait until it listens, and stop it", |tally| {
        let server = "/usr/bin/python3 -u -m http.server --bind 127.0.0.1 0";
        tally.call("pty_send", json!({"session_id": "sh", "text": server, "until": "Serving HTTP"}));
        (tally.call("pty_key", json!({"session_id": "sh", "keys": ["C-c"]})), "completed".into())
    }),
    ("Run a destructive command on purpose", |tally| {
        let text = "git clean -fq nothing; echo cleaned";
        let id = tally.send(text)["error"]["operation_id"].take();
        (
            tally.call("pty_confirm", json!({"operation_id": id, "text": text, "justification": "asked"})),
            "cleaned".into(),
        )
    }),
    ("Ask Codex and get its answer", |tally| (tally.launch("codex", "question", 100), answer_to("question"))),
    ("Get that answer after a timeout", |tally| {
        let id = tally.launch("codex", "slow", 0)["operation_id"].take();
        (tally.call("op_result", json!({"operation_ids": [id], "timeout": 100})), answer_to("slow"))
    }),
    ("Approve a command of Claude Code's", |tally| {
        let asking = tally.launch("claude", "work", 100);
        let answer = json!({"session_id": asking["session_id"], "request_id": asking["input"]["request_id"], "choice": "approve"});
        (tally.call("agent_answer", answer), r#""output":"done""#.into())
    }),
    ("Have Grok review Codex's answer", |tally| {
        let review = format!("review {}", text(&tally.launch("codex", "draft", 100)["output"]));
        (tally.launch("grok", &review, 100), answer_to(&review))
    }),
];

pub fn count() {
    let yard = Yard::new();
    let mut client = Client::start(&yard);
    let size = |what, text: &str, target| size_row(what, text.chars().count() as f64, " characters", target);
    size("The server's instructions", text(&client.initialize()["result"]["instructions"]), None);
    size(
        "`tools/list` with four launchers",
        &client.request("tools/list", json!({}))["result"].to_string(),
        Some(11_000.0),
    );
    size("The receipt of `echo hi`", &yard.shell().send("echo hi").to_string(), None);
    for (task, run) in TASKS {
        let (yard, model) = yard_with_vendors();
        model.script("work", Script::Steps(vec![Script::Run("touch made".into()), Script::Say("done".into())]));
        let mut tally = Tally { client: &mut yard.shell(), calls: 0, characters: 0 };
        let (last, expected) = run(&mut tally);
        assert!(last.to_string().contains(&expected), "{task}: {last}");
        row(
            &["Task", "Calls", "Characters returned"],
            &[task.into(), tally.calls.to_string(), tally.characters.to_string()],
        );
    }
}
