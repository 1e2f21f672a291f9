//! Each kind of process is killed at each point of each kind of operation. The caller then repeats its call,
//! and the receipt is checked against the outside truth.

use std::io::{BufRead, BufReader};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::mcp::Client;
use crate::support::model::{Model, Script, answer_to};
use crate::support::vendors::yard_with_vendors;
use crate::support::{Yard, descendants, eventually, kill, text};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    FrontEnd,
    Daemon,
    Holder,
    /// The shell or the agent.
    Program,
}

#[derive(Clone, Copy)]
struct Blow {
    victim: Victim,
    /// Whether the holder had taken the input by then.
    is_written: bool,
}

/// A point, and how many times it has been passed before.
type Point = (String, usize);

struct Scenario {
    /// Sets the stage, and gives the tool and its arguments.
    prepare: fn(&mut Client, &Model) -> (&'static str, Value),
    /// How often the effect has happened.
    effects: fn(&Yard, &Model) -> usize,
    output: Option<String>,
}

#[derive(Default)]
struct Trap {
    is_set: bool,
    passed: Vec<Point>,
    target: Option<(Point, Victim)>,
    front_end: i32,
    blow: Option<Blow>,
}

/// Lets each process go on from its point once the victim, if it is time, is dead.
fn serve(listener: &UnixListener, trap: &Mutex<Trap>, yard: &Yard) {
    for held in listener.incoming() {
        let (held, mut name) = (held.unwrap(), String::new());
        let _killed_meanwhile = BufReader::new(&held).read_line(&mut name);
        let mut trap = trap.lock().unwrap();
        match name.trim_end() {
            "end" => return,
            // Not the last point of the call before.
            "" | "daemon: replied" if trap.passed.is_empty() => {}
            name if trap.is_set => {
                let point = (name.to_owned(), trap.passed.iter().filter(|(passed, _)| passed == name).count());
                if let Some((_, victim)) = trap.target.take_if(|(target, _)| *target == point) {
                    let victims = match victim {
                        Victim::FrontEnd => vec![trap.front_end],
                        Victim::Daemon => yard.processes("daemon"),
                        Victim::Holder => yard.processes("holder"),
                        Victim::Program => yard.processes("holder").into_iter().flat_map(descendants).collect(),
                    };
                    let is_written = trap.passed.iter().chain([&point]).any(|(name, _)| name == "holder: input noted");
                    trap.blow = (!victims.is_empty()).then_some(Blow { victim, is_written });
                    victims.into_iter().for_each(kill);
                }
                trap.passed.push(point);
            }
            _ => {}
        }
    }
}

/// Ends the serving thread, also when an assertion fails.
struct Serving(std::path::PathBuf);

impl Drop for Serving {
    fn drop(&mut self) {
        std::io::Write::write_all(&mut UnixStream::connect(&self.0).unwrap(), b"end\n").unwrap();
    }
}

/// Returns the points passed, and whether the victim was there to be killed.
fn run(scenario: &Scenario, target: Option<(Point, Victim)>) -> (Vec<Point>, bool) {
    let (yard, model) = yard_with_vendors();
    let socket = yard.home.join("points");
    let (yard, listener) =
        (yard.with_env("PTYARD_CRASH_POINTS", socket.display()), UnixListener::bind(&socket).unwrap());
    let trap = Arc::new(Mutex::new(Trap { target: target.clone(), ..Trap::default() }));
    std::thread::scope(|scope| {
        let (served, yard) = (trap.clone(), &yard);
        scope.spawn(move || serve(&listener, &served, yard));
        let _serving = Serving(socket.clone());
        let mut client = yard.connect();
        let (tool, arguments) = (scenario.prepare)(&mut client, &model);
        {
            let mut trap = trap.lock().unwrap();
            (trap.is_set, trap.front_end) = (true, client.server.id() as i32);
        }
        let call = client.begin(tool, arguments.clone());
        let first = client.try_finish(call);
        let mut client = yard.connect();
        // By its answer the daemon is past the last point of the call before.
        let passed = (client.sessions(), std::mem::take(&mut *trap.lock().unwrap())).1;
        let reply = client.call(tool, arguments);
        println!("{target:?}: {first:?}, then {reply}");
        check(scenario, passed.blow, first, &reply, &mut client, (yard, &model));
        (passed.passed, passed.blow.is_some())
    })
}

fn check(
    scenario: &Scenario,
    blow: Option<Blow>,
    first: Option<Value>,
    reply: &Value,
    client: &mut Client,
    (yard, model): (&Yard, &Model),
) {
    let victim = blow.map(|blow| blow.victim);
    let is_work_intact = !matches!(victim, Some(Victim::Holder | Victim::Program));
    let receipt = if reply["error"].is_null() { client.result(reply["operation_id"].clone()) } else { reply.clone() };
    let status = receipt["status"].as_str().unwrap_or("not_delivered");
    // The front end hides a daemon's death, so the caller has no error to recover from.
    assert!(!is_work_intact || first.as_ref().is_none_or(|first| first["error"].is_null()), "{first:?}");
    // What a caller has been told is final stays so.
    if let Some(first) = first
        .filter(|first| ["completed", "failed", "interrupted", "unknown"].map(Value::from).contains(&first["status"]))
    {
        assert_has!(receipt, {"status": first["status"], "exit_code": first["exit_code"], "output": first["output"]});
    }
    for session in client.sessions() {
        assert_has!(client.close(text(&session["session_id"])), {"survivors": null});
    }
    // Only now can no effect still be on its way.
    eventually(|| yard.programs().is_empty() && yard.processes("holder").is_empty());
    let effects = (scenario.effects)(yard, model);
    assert!(effects <= 1, "it happened {effects} times");
    match status {
        "completed" if receipt["exit_code"] == 137 => assert_eq!(victim, Some(Victim::Program)),
        "completed" => {
            assert_eq!(effects, 1);
            assert!(scenario.output.as_ref().is_none_or(|output| receipt["output"] == *output), "{receipt}");
        }
        "not_delivered" => assert!(effects == 0 && !is_work_intact, "{receipt}"),
        "failed" | "interrupted" => assert!(!is_work_intact, "{receipt}"),
        "unknown" => {
            assert!(victim == Some(Victim::Holder) || (!is_work_intact && blow.unwrap().is_written), "{receipt}")
        }
        _ => panic!("it has not settled: {receipt}"),
    }
}

/// Finds the scenario's points by running it, so that a new one is covered as soon as it is in the code.
fn matrix(scenario: &Scenario, expected: &[&str]) {
    let (mut points, _) = run(scenario, None);
    points.truncate(points.iter().position(|(name, _)| name == "daemon: replied").unwrap() + 1);
    assert!(expected.iter().all(|name| points.iter().any(|(passed, _)| passed == name)), "{points:?}");
    let victims = [Victim::FrontEnd, Victim::Daemon, Victim::Holder, Victim::Program];
    let cases = points.iter().flat_map(|point| victims.map(|victim| (point.clone(), victim)));
    let kills = cases.filter(|target| run(scenario, Some(target.clone())).1).count();
    println!("matrix: {} points, {kills} kills", points.len());
    assert!(kills >= 2 * points.len());
}

fn runs(yard: &Yard, _: &Model) -> usize {
    yard.count_lines("runs")
}

fn turns(_: &Yard, model: &Model) -> usize {
    model.prompts().iter().filter(|prompt| *prompt == "work").count()
}

fn launch(more: Value) -> Value {
    let mut arguments = json!({"session_name": "s", "trust": true, "timeout": 100});
    arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    arguments
}

fn answer(asking: &Value) -> (&'static str, Value) {
    (
        "agent_answer",
        json!({"session_id": "s", "request_id": asking["input"]["request_id"], "choice": "approve", "timeout": 100}),
    )
}

#[test]
fn opening_a_program_in_a_new_store() {
    let prepare = |_: &mut Client, _: &Model| {
        ("pty_open", json!({"command": "sh", "args": ["-c", "echo ran >> runs; echo done"], "operation_id": "x"}))
    };
    matrix(
        &Scenario { prepare, effects: runs, output: Some("done".into()) },
        &["daemon: store half created", "holder: program started"],
    );
}

#[test]
fn sending_a_command() {
    let prepare = |client: &mut Client, _: &Model| {
        client.call("pty_open", json!({"session_name": "s"}));
        (
            "pty_send",
            json!({"session_id": "s", "text": "echo ran >> runs; echo done", "operation_id": "x", "timeout": 100}),
        )
    };
    matrix(
        &Scenario { prepare, effects: runs, output: Some("done".into()) },
        &["holder: input noted", "daemon: written"],
    );
}

#[test]
fn sending_a_command_when_the_journal_is_full() {
    let prepare = |client: &mut Client, _: &Model| {
        client.call("pty_open", json!({"session_name": "s"}));
        let journal = format!("{}/.ptyard/state/receipts/journal", text(&client.send_to("s", "echo ~")["output"]));
        let length = || std::fs::metadata(&journal).unwrap().len();
        let empty = length();
        while length() == empty {
            client.send_to("s", "printf %14000s | tr ' ' x");
        }
        ("pty_send", json!({"session_id": "s", "text": "echo ran >> runs", "operation_id": "x", "timeout": 100}))
    };
    matrix(&Scenario { prepare, effects: runs, output: None }, &["daemon: journal copied", "daemon: journal retired"]);
}

#[test]
fn closing_a_shell_with_a_detached_job() {
    let prepare = |client: &mut Client, _: &Model| {
        client.call("pty_open", json!({"session_name": "s"}));
        client.send_to("s", "setsid sleep 1000");
        ("pty_close", json!({"session_id": "s", "operation_id": "x"}))
    };
    let effects = |yard: &Yard, _: &Model| usize::from(yard.programs().is_empty());
    matrix(&Scenario { prepare, effects, output: None }, &["holder: close begun"]);
}

#[test]
fn launching_an_agent() {
    let prepare = |_: &mut Client, _: &Model| ("codex_agent", launch(json!({"prompt": "work", "operation_id": "x"})));
    matrix(
        &Scenario { prepare, effects: turns, output: Some(answer_to("work")) },
        &["daemon: holder spawned", "daemon: prompt accepted"],
    );
}

#[test]
fn prompting_an_agent() {
    let prepare = |client: &mut Client, _: &Model| {
        client.call("claude_agent", launch(json!({"prompt": "first"})));
        ("pty_send", json!({"session_id": "s", "text": "work", "operation_id": "x", "timeout": 100}))
    };
    matrix(
        &Scenario { prepare, effects: turns, output: Some(answer_to("work")) },
        &["holder: input typed", "daemon: prompt accepted"],
    );
}

#[test]
fn approving_a_command() {
    let prepare = |client: &mut Client, model: &Model| {
        model.script(
            "work",
            Script::Steps(vec![Script::Run("sh -c 'echo ran >> runs'".into()), Script::Say("done".into())]),
        );
        answer(&client.call("claude_agent", launch(json!({"prompt": "work"}))))
    };
    matrix(&Scenario { prepare, effects: runs, output: Some("done".into()) }, &["holder: input noted"]);
}

#[test]
fn granting_trust() {
    let prepare = |client: &mut Client, _: &Model| {
        answer(&client.call("codex_agent", launch(json!({"prompt": "work", "trust": false}))))
    };
    matrix(
        &Scenario { prepare, effects: turns, output: Some(answer_to("work")) },
        &["holder: restart noted", "daemon: prompt accepted"],
    );
}

#[test]
fn confirming_a_command() {
    let prepare = |client: &mut Client, _: &Model| {
        let text = "git reset -q --hard; echo ran >> runs; echo done";
        client.call("pty_open", json!({"session_name": "s"}));
        client.call("pty_send", json!({"session_id": "s", "text": text, "operation_id": "x"}));
        ("pty_confirm", json!({"operation_id": "x", "text": text, "justification": "a test", "timeout": 100}))
    };
    matrix(&Scenario { prepare, effects: runs, output: Some("done".into()) }, &["holder: input noted"]);
}

#[test]
fn launching_in_a_worktree() {
    let prepare = |client: &mut Client, _: &Model| {
        client.call("pty_open", json!({"session_name": "git"}));
        client.send_to("git", "git add -A; git -c user.name=test -c user.email=test@example.com commit -qm start");
        client.close("git");
        ("claude_agent", launch(json!({"prompt": "work", "operation_id": "x", "worktree": true})))
    };
    matrix(&Scenario { prepare, effects: turns, output: Some(answer_to("work")) }, &["daemon: worktree added"]);
}
