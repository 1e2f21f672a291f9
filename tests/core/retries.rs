//! Both retry rules, checked against a file that each run appends to.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::{Yard, assert_error, text};

const GATED: &str = "echo ran >> runs; echo > started; read < gate; echo done";

fn send(text: &str, id: Value, timeout: u32) -> Value {
    json!({"session_id": "sh", "text": text, "operation_id": id, "timeout": timeout})
}

#[test]
fn an_id_runs_once_on_every_tool() {
    let yard = Yard::new();
    let mut client = yard.connect();
    let calls = [
        ("pty_open", json!({"session_name": "sh", "operation_id": "open"})),
        (
            "pty_send",
            json!({"session_id": "sh", "text": "echo ran >> runs; echo done", "operation_id": "send 日本語/.."}),
        ),
        ("pty_key", json!({"session_id": "sh", "keys": ["Up", "Enter"], "operation_id": "key"})),
        ("pty_send", json!({"session_id": "sh", "text": "true", "when_busy": "queue", "operation_id": "sync"})),
        ("pty_close", json!({"session_id": "sh", "operation_id": "close"})),
    ];
    let firsts = calls.clone().map(|(tool, arguments)| client.call(tool, arguments));
    yard.kill_daemon();
    let mut other = yard.connect();
    for ((tool, arguments), first) in calls.into_iter().zip(firsts) {
        assert_has!(first, {"status": "completed", "replayed": null});
        assert_has!(other.call(tool, arguments), {"status": "completed", "replayed": true, "output": first["output"], "outcome": first["outcome"]});
    }
    assert_eq!((yard.read("runs").as_str(), other.sessions().len()), ("ran\nran\n", 0));
}

#[test]
fn only_the_effect_of_a_request_identifies_it() {
    let yard = Yard::new();
    let mut client = yard.shell();
    assert_error(
        &client.call("pty_send", json!({"session_id": "nope", "text": "echo a", "operation_id": "x"})),
        "not_found",
        "nope",
    );
    assert_has!(client.call("pty_send", send("echo a", json!("x"), 100)), {"output": "a", "replayed": null});
    let reshaped = json!({"session_id": "sh", "text": "echo a", "operation_id": "x", "enter": true, "max_chars": 99, "until": "a"});
    assert_has!(client.call("pty_send", reshaped), {"output": "a", "replayed": true});
    assert_error(&client.call("pty_send", send("echo b", json!("x"), 100)), "conflict", "op_result");
    assert_error(&client.call("pty_close", json!({"session_id": "sh", "operation_id": "x"})), "conflict", "op_result");
    assert_error(&client.call("pty_send", send("echo b", json!("x".repeat(201)), 100)), "invalid_argument", "200");
    assert_error(&client.call("op_result", json!({"operation_ids": ["never"]})), "not_found", "never");
}

#[test]
fn simultaneous_repeats_share_one_run() {
    let yard = Yard::new();
    let _open = yard.shell();
    let mut clients: Vec<_> = (0..6).map(|_| yard.connect()).collect();
    let calls: Vec<u64> =
        clients.iter_mut().map(|client| client.begin("pty_send", send("echo ran >> runs", json!("x"), 100))).collect();
    let receipts: Vec<Value> = clients.iter_mut().zip(calls).map(|(client, call)| client.finish(call)).collect();
    assert_eq!(receipts.iter().filter(|receipt| receipt["replayed"] == true && receipt["exit_code"] == 0).count(), 5);
    assert_eq!(yard.read("runs"), "ran\n");
}

#[test]
fn without_an_id_an_unheard_run_is_joined_then_replayed_once() {
    let yard = Yard::new();
    let (mut lost, gate, started) = (yard.shell(), yard.gate("gate"), yard.gate("started"));
    lost.begin("pty_send", send(GATED, Value::Null, 100));
    started.reached();
    lost.vanish();

    let mut client = yard.connect();
    assert_has!(client.call("pty_send", send(GATED, Value::Null, 0)), {"status": "running", "replayed": true});
    gate.open();
    client.call("pty_read", json!({"session_id": "sh", "until": "done\n.", "timeout": 100}));
    let replayed = client.send(GATED);
    assert_has!(replayed, {"status": "completed", "output": "done", "replayed": true});
    assert!(text(&replayed["hint"]).contains("not run again"));
    assert_eq!(yard.read("runs"), "ran\n");

    yard.cli(&["stop"]);
    assert_has!(client.call("pty_send", send(GATED, Value::Null, 0)), {"status": "running", "replayed": null});
    started.reached();
    assert_eq!(yard.read("runs"), "ran\nran\n");
}

#[test]
fn without_an_id_repeats_are_otherwise_new_runs() {
    let yard = Yard::new();
    let mut client = yard.shell();
    client.run("echo ran >> runs");
    client.run("echo ran >> runs");
    assert_eq!(yard.read("runs"), "ran\nran\n");

    let unheard = send("bash -c 'echo > started; exec sleep 1000'", Value::Null, 0);
    let started = yard.gate("started");
    for _ in 0..2 {
        assert_has!(client.call("pty_send", unheard.clone()), {"status": "running", "replayed": null});
        started.reached();
        client.press("sh", &["C-c"]);
        client.call("pty_send", json!({"session_id": "sh", "text": "", "when_busy": "queue"}));
    }
    client.send("read a; read b; echo $a$b");
    client.send("y");
    assert_has!(client.send("y"), {"output": "yy", "replayed": null});
}

#[test]
fn op_result_waits_for_all_or_any() {
    let yard = Yard::new();
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    client.call("pty_send", send("echo quick", json!("quick"), 100));
    client.call("pty_send", send("read < gate", json!("slow"), 0));
    let statuses = |reply: Value| {
        reply["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|receipt| text(&receipt["status"]).to_owned())
            .collect::<Vec<_>>()
    };
    let any = client.call("op_result", json!({"operation_ids": ["slow", "quick"], "wait": "any", "timeout": 100}));
    assert_eq!(statuses(any), ["running", "completed"]);
    let all = client.begin("op_result", json!({"operation_ids": ["slow", "quick"], "timeout": 100}));
    gate.open();
    assert_eq!(statuses(client.finish(all)), ["completed", "completed"]);
}
