//! What survives when front ends, the daemon or a holder die.

use rustix::process::Signal;
use serde_json::json;

use crate::assert_has;
use crate::support::{PTYARD, Yard, assert_error, is_running, kill, signal, text, wait_for_exit};

#[test]
fn a_shell_keeps_its_folder_variables_and_jobs() {
    let yard = Yard::new();
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    client.run("mkdir sub; cd sub; kept=yes; sleep 1000 &");
    client.call(
        "pty_send",
        json!({"session_id": "sh", "text": "read < ../gate; echo late; (exit 4)", "timeout": 0, "operation_id": "job"}),
    );
    drop(client);
    assert!(yard.cli(&["stop"]).status.success());
    assert_has!(yard.connect().sessions()[0], {"state": "busy", "last_operation": "job"});
    yard.kill_daemon();
    gate.open();

    let mut client = yard.connect();
    assert_has!(client.result("job"), {"status": "completed", "exit_code": 4, "output": "late"});
    yard.kill_daemon();
    assert_eq!(client.run("echo ${PWD##*/} $kept $(jobs -r | wc -l)"), "sub yes 1");
}

#[test]
fn an_exit_while_the_daemon_is_down_is_still_reported() {
    let yard = Yard::new();
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    client.call(
        "pty_send",
        json!({"session_id": "sh", "text": "read < gate; echo last; exit 6", "timeout": 0, "operation_id": "job"}),
    );
    let holder = yard.processes("holder")[0];
    yard.kill_daemon();
    gate.open();
    wait_for_exit(holder);
    assert_has!(client.result("job"), {"status": "completed", "evidence": "exit", "exit_code": 6, "output": "last\nexit"});
}

#[test]
fn a_killed_holder_makes_its_command_unknown_and_it_is_never_resent() {
    let yard = Yard::new();
    let (mut client, started) = (yard.shell(), yard.gate("started"));
    let request =
        json!({"session_id": "sh", "text": "echo > started; sleep 1000", "operation_id": "job", "timeout": 100});
    let call = client.begin("pty_send", request.clone());
    started.reached();
    kill(yard.processes("holder")[0]);
    assert_has!(client.finish(call), {"status": "unknown", "reason": "terminal_lost"});
    assert_has!(client.call("pty_send", request), {"status": "unknown", "replayed": true});
    assert_error(&client.send("echo"), "session_exited", "nothing was typed");
    assert!(text(&client.close("sh")["message"]).contains("could not be found"));
}

#[test]
fn a_send_that_the_daemon_died_before_typing_is_not_delivered_until_retried() {
    let yard = Yard::new();
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    client.call("pty_send", json!({"session_id": "sh", "text": "read < gate", "timeout": 0}));
    let request = json!({"session_id": "sh", "text": "echo ran >> runs", "operation_id": "x", "when_busy": "queue", "timeout": 100});
    let mut waiting = yard.connect();
    let call = waiting.begin("pty_send", request);
    while client.call("op_result", json!({"operation_ids": ["x"]}))["results"][0]["status"] != "queued" {}
    signal(waiting.server.id() as i32, Signal::STOP);
    yard.kill_daemon();
    gate.open();
    assert_has!(client.result("x"), {"status": "not_delivered", "reason": "restarted"});
    signal(waiting.server.id() as i32, Signal::CONT);
    assert_has!(waiting.finish(call), {"status": "completed", "exit_code": 0});
    assert_eq!(yard.read("runs"), "ran\n");
}

#[test]
fn every_command_runs_once_while_the_daemon_is_killed_again_and_again() {
    let yard = Yard::new();
    let mut client = yard.shell();
    for number in 0..60 {
        let daemons = yard.processes("daemon");
        let call = client.begin(
            "pty_send",
            json!({"session_id": "sh", "text": format!("echo {number} | tee -a runs"), "timeout": 100}),
        );
        // Not a wait for anything: it moves the kill through the steps of a send.
        std::thread::sleep(std::time::Duration::from_micros(number * 100));
        daemons.into_iter().for_each(kill);
        assert_has!(client.finish(call), {"status": "completed", "output": number.to_string()});
    }
    assert!(yard.read("runs").lines().map(|line| line.parse::<u32>().unwrap()).eq(0..60));
}

#[test]
fn front_ends_that_start_together_share_one_daemon() {
    let yard = Yard::new();
    let mut clients: Vec<_> = (0..8).map(|_| yard.connect()).collect();
    let calls: Vec<u64> =
        clients.iter_mut().map(|client| client.begin("pty_open", json!({"session_name": "sh"}))).collect();
    let opened: Vec<_> = clients.iter_mut().zip(calls).map(|(client, call)| client.finish(call)).collect();
    assert!(
        opened
            .iter()
            .all(|receipt| receipt["operation_id"] == opened[0]["operation_id"] && receipt["status"] == "completed"),
        "{opened:?}"
    );
    assert_eq!(yard.processes("holder").len(), 1);
}

#[test]
fn closing_a_session_spares_a_daemon_that_was_started_inside_it() {
    let yard = Yard::new();
    let (mut client, done) = (yard.shell(), yard.gate("done"));
    client.call(
        "pty_send",
        json!({"session_id": "sh", "text": format!("read < done; {PTYARD} open inner > done"), "timeout": 0}),
    );
    yard.kill_daemon();
    done.open();
    assert_eq!(done.reached(), "inner\n");
    let daemon = yard.processes("daemon")[0];
    assert_has!(client.close("sh"), {"outcome": "closed", "survivors": null});
    assert!(is_running(daemon));
    assert_eq!(text(&client.send_to("inner", "echo alive")["output"]), "alive");
}
