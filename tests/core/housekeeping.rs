//! Retention, idle closing and the export.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::{Yard, assert_error, eventually, text};

fn export(yard: &Yard) -> Vec<Value> {
    String::from_utf8(yard.cli(&["export"]).stdout)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn an_expired_receipt_leaves_a_tombstone_and_unfinished_work_stays() {
    let yard = Yard::new();
    yard.write(yard.home.join(".ptyard/config.toml"), "[limits]\nretention_seconds = 2");
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    client.call(
        "pty_send",
        json!({"session_id": "sh", "text": "read < gate; echo late", "operation_id": "slow", "timeout": 0}),
    );
    client.call("pty_open", json!({"session_name": "old"}));
    let request = json!({"session_id": "old", "text": "echo ran >> runs; seq 5000", "operation_id": "x"});
    client.call("pty_send", request.clone());
    client.close("old");

    eventually(|| client.call("pty_read", json!({"session_id": "old"}))["error"]["code"] == "not_found");
    yard.kill_daemon();
    assert_error(&client.call("op_result", json!({"operation_ids": ["x"]})), "not_found", "ended as completed");
    client.call("pty_open", json!({"session_name": "old"}));
    assert_error(&client.call("pty_send", request), "conflict", "not run again");
    assert_has!(export(&yard)[3], {"operation_id": "x", "status": "completed", "exit_code": 0, "expired": true, "output": null});
    assert_eq!((yard.count_lines("runs"), std::fs::read_dir(yard.state().join("terminals")).unwrap().count()), (1, 2));
    let result = client.begin("op_result", json!({"operation_ids": ["slow"], "timeout": 100}));
    gate.open();
    assert_has!(client.finish(result)["results"][0], {"output": "late"});
}

#[test]
fn only_idle_sessions_with_nothing_to_lose_are_closed() {
    let yard = Yard::new();
    yard.install("parrot", include_str!("../../fixtures/agent/parrot"));
    let profile = include_str!("../../fixtures/agent/parrot.toml");
    yard.write(yard.home.join(".ptyard/launchers/parrot.toml"), profile);
    yard.write(yard.home.join(".ptyard/launchers/resumable.toml"), "extends = 'parrot'\nnew = {}\nresume = {}");
    let (mut client, gate) = (yard.connect(), yard.gate("turn-gate"));
    for (name, command) in [
        ("job", "sleep 1000 &"),
        ("busy", "sleep 1000"),
        ("detached", "setsid sleep 1000; exit"),
        ("ended", "exit"),
        ("idle", "true"),
    ] {
        client.call("pty_open", json!({"session_name": name}));
        client.call("pty_send", json!({"session_id": name, "text": command, "timeout": 0}));
    }
    for (earlier_prompts, launcher) in ["parrot", "resumable"].into_iter().enumerate() {
        client.call(
            &format!("{launcher}_agent"),
            json!({"session_name": launcher, "prompt": "hi", "operation_id": launcher, "timeout": 0}),
        );
        eventually(|| yard.count_lines("prompts") > earlier_prompts);
        // This has the supervisor see it at work.
        client.call("op_result", json!({"operation_ids": [launcher]}));
        gate.open();
        assert_has!(client.result(launcher), {"status": "completed"});
    }
    yard.write(yard.home.join(".ptyard/config.toml"), "[limits]\nmax_idle_seconds = 1");
    yard.kill_daemon();
    let mut names =
        || client.sessions().iter().map(|session| text(&session["session_id"]).to_owned()).collect::<Vec<_>>();
    eventually(|| names().len() <= 4);
    assert_eq!(names(), ["busy", "detached", "job", "parrot"]);
    assert_error(&client.send_to("idle", "true"), "session_exited", "closed");
}

#[test]
fn the_export_has_every_operation_in_order_and_nothing_that_was_typed() {
    let yard = Yard::new();
    let mut client = yard.shell();
    client.run("echo \"$((6 * 7))\"; : typed-words");
    client.call("pty_send", json!({"session_id": "sh", "text": "sleep 1000", "timeout": 0}));
    let lines = export(&yard);
    assert_has!(lines[0], {"kind": "open", "session_id": "sh", "cwd": yard.project});
    assert_has!(lines[1], {"kind": "send", "status": "completed", "exit_code": 0, "output": "42"});
    assert_has!(lines[2], {"status": "running", "finished_at": null});
    assert!(
        lines.len() == 3 && lines[1]["created_at"].is_string() && !json!(lines).to_string().contains("typed-words")
    );
}
