//! What survives when front ends, the daemon or a holder die.

use rustix::process::Signal;
use serde_json::json;

use crate::assert_has;
use crate::support::{PTYARD, Yard, assert_error, files_under, is_running, kill, signal, text, wait_for_exit};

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
    assert!(text(&client.close("sh")["message"]).contains("by their environment"));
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

#[test]
fn a_close_finds_detached_processes_after_their_holder_was_killed() {
    let yard = Yard::new();
    let mut client = yard.shell();
    client.run("setsid sleep 1000 & nohup sh -c 'env -i sleep 1000; :' > /dev/null 2>&1 &");
    client.call("pty_open", json!({"session_name": "other", "cwd": "/"}));
    let holder = client.run("echo $PPID").parse().unwrap();
    kill(holder);
    assert_has!(client.close("sh"), {"outcome": "closed", "survivors": null});
    assert_eq!(yard.programs(), [0; 0]);
    assert_has!(client.send_to("other", "true"), {"exit_code": 0});
}

#[test]
fn after_a_reboot_every_session_is_on_record_and_nothing_runs_again() {
    let yard = Yard::new();
    let (mut client, started) = (yard.connect(), yard.gate("started"));
    let job = |name| json!({"session_id": name, "text": "echo ran >> runs; echo > started; sleep 1000", "operation_id": name, "timeout": 0});
    for name in ["a", "b", "c"] {
        client.call("pty_open", json!({"session_name": name}));
        client.call("pty_send", job(name));
        started.reached();
    }
    yard.kill_everything();
    assert_eq!(client.sessions().iter().map(|session| text(&session["state"])).collect::<Vec<_>>(), ["exited"; 3]);
    for name in ["a", "b", "c"] {
        assert_has!(client.result(name), {"status": "unknown", "reason": "terminal_lost"});
        assert_has!(client.call("pty_send", job(name)), {"status": "unknown", "replayed": true});
    }
    assert_eq!(yard.count_lines("runs"), 3);
}

#[test]
fn deleted_sockets_are_made_again() {
    let yard = Yard::new();
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    client.call(
        "pty_send",
        json!({"session_id": "sh", "text": "read < gate; echo late", "timeout": 0, "operation_id": "job"}),
    );
    let daemon = yard.processes("daemon");
    let delete_sockets = || {
        let sockets =
            files_under(&yard.state()).into_iter().filter(|file| file.extension().is_some_and(|end| end == "sock"));
        assert_eq!(sockets.map(|socket| std::fs::remove_file(socket).unwrap()).count(), 2);
    };
    delete_sockets();
    assert_has!(yard.connect().sessions()[0], {"state": "busy"});
    assert!(is_running(daemon[0]));
    delete_sockets();
    kill(daemon[0]);
    gate.open();
    assert_has!(client.result("job"), {"status": "completed", "output": "late"});
}

#[test]
fn a_new_binary_takes_over_from_the_daemon_and_keeps_the_terminals() {
    let yard = Yard::new();
    let installed = yard.bin.join("ptyard");
    let install = || {
        assert!(yard.command("cp").arg("--remove-destination").arg(PTYARD).arg(&installed).status().unwrap().success())
    };
    let run = |args: &[&str]| String::from_utf8(yard.command(&installed).args(args).output().unwrap().stdout).unwrap();
    install();
    run(&["open", "sh"]);
    run(&["send", "sh", "kept=yes"]);
    let old = yard.processes("daemon")[0];
    install();
    assert_eq!(run(&["send", "sh", "echo $kept"]), "yes\n");
    assert!(!is_running(old));
    assert_eq!(run(&["open", "new"]), "new\n");
}
