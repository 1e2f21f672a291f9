//! The tripwire, confirmation and policy. `terraform` here is a script that only counts its runs.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::mcp::Client;
use crate::support::{Yard, assert_error, text};

const DESTROY: &str = "terraform destroy";

fn yard() -> Yard {
    let yard = Yard::new();
    yard.install("terraform", &format!("#!/bin/sh\necho \"$*\" >> {}/runs; echo gone", yard.project.display()));
    yard
}

fn configure(yard: &Yard, config: &str) {
    yard.write(yard.home.join(".ptyard/config.toml"), config);
}

#[track_caller]
fn assert_refused(reply: &Value, rule: &str) {
    assert_has!(reply["error"], {"code": "refused", "rule": rule});
}

fn confirm(client: &mut Client, refused: &Value, text: &str) -> Value {
    let id = &refused["error"]["operation_id"];
    client.call("pty_confirm", json!({"operation_id": id, "text": text, "justification": "asked for", "timeout": 100}))
}

fn piece(client: &mut Client, text: &str) {
    assert_has!(client.call("pty_send", json!({"session_id": "sh", "text": text, "enter": false})), {"status": "completed"});
}

#[test]
fn a_refusal_is_confirmed_once_with_its_exact_text_and_stays_on_record() {
    let yard = yard();
    let mut client = yard.shell();
    let request = json!({"session_id": "sh", "text": DESTROY, "operation_id": "x"});
    let refused = client.call("pty_send", request.clone());
    assert_has!(refused["error"], {"code": "refused", "rule": "infrastructure", "operation_id": "x"});
    assert_has!(client.result("x"), {"status": "not_delivered", "reason": "refused", "rule": "infrastructure"});
    assert_error(&confirm(&mut client, &refused, "terraform destroy -all"), "conflict", "differs");
    let unjustified = json!({"operation_id": "x", "text": DESTROY, "justification": " "});
    assert_error(&client.call("pty_confirm", unjustified), "invalid_argument", "justification");
    assert!(yard.count_lines("runs") == 0 && !yard.stored(|_| true).contains(DESTROY));

    yard.kill_daemon();
    let expected = json!({"operation_id": "x", "status": "completed", "output": "gone", "justification": "asked for"});
    assert_has!(confirm(&mut client, &refused, DESTROY), expected);
    assert_has!(confirm(&mut client, &refused, DESTROY), {"replayed": true, "output": "gone"});
    assert_has!(client.call("pty_send", request), {"replayed": true, "output": "gone"});
    assert_refused(&client.send(DESTROY), "infrastructure");
    assert_eq!(yard.count_lines("runs"), 1);
    let export = String::from_utf8(yard.cli(&["export"]).stdout).unwrap();
    assert!(export.contains(r#""rule":"infrastructure","justification":"asked for""#), "{export}");
}

#[test]
fn a_refusal_lapses_with_any_other_input() {
    let yard = yard();
    let mut client = yard.shell();
    let refused = client.send(DESTROY);
    client.run("cd .");
    assert_error(&confirm(&mut client, &refused, DESTROY), "conflict", "lapsed");
    let refused = client.send(DESTROY);
    client.close("sh");
    let mut client = yard.shell();
    assert_error(&confirm(&mut client, &refused, DESTROY), "conflict", "lapsed");
    assert_error(
        &confirm(&mut client, &json!({"error": {"operation_id": "no"}}), DESTROY),
        "not_found",
        "holds nothing",
    );
    assert_eq!(yard.count_lines("runs"), 0);
}

#[test]
fn pieces_keys_and_history_are_judged_as_the_line_that_they_make() {
    let yard = yard();
    let mut client = yard.shell();
    piece(&mut client, "terraform de");
    yard.kill_daemon();
    client.press("sh", &["s", "t"]);
    assert_refused(&client.send("roy"), "infrastructure");
    piece(&mut client, "royed");
    let edited = client.press("sh", &["Backspace", "Backspace", "Enter"]);
    assert_has!(edited, {"status": "failed", "reason": "refused", "rule": "infrastructure"});
    let refused = client.press("sh", &["Enter"]);
    assert_has!(refused["error"], {"code": "refused", "text": DESTROY});
    assert_eq!(yard.count_lines("runs"), 0);
    assert_has!(confirm(&mut client, &refused, DESTROY), {"status": "completed"});
    client.call("pty_read", json!({"session_id": "sh", "cursor": 0, "until": "gone\n.*[$#] ", "timeout": 100}));

    assert_has!(client.press("sh", &["Up", "Enter"]), {"reason": "refused"});
    client.press("sh", &["C-c"]);
    client.press("sh", &["C-r", "d", "e", "s"]);
    assert_refused(&client.press("sh", &["Enter"]), "infrastructure");
    client.press("sh", &["C-c"]);
    piece(&mut client, "destroy");
    client.press("sh", &["Home"]);
    assert_error(&client.send("terraform "), "refused", "already on the line");
    client.press("sh", &["C-c"]);
    piece(&mut client, "echo ");
    assert_eq!(client.run(DESTROY), DESTROY);
    assert_has!(client.press("sh", &["Up", "Enter"]), {"status": "completed"});
    assert_eq!(yard.count_lines("runs"), 1);
}

#[test]
fn keys_that_a_program_took_are_no_part_of_the_next_line() {
    let yard = yard();
    let mut client = yard.shell();
    for (asking, key) in [("read -n1 -p 'Sure? '", "y"), ("cat", "C-d"), ("PS1='inner$ ' bash --norc", "C-d")] {
        let held = client.send(asking);
        client.press("sh", &[key]);
        crate::support::eventually(|| client.result(held["operation_id"].clone())["status"] == "completed");
        assert_refused(&client.send(DESTROY), "infrastructure");
    }
}

#[test]
fn targets_are_judged_where_the_shell_is_when_they_are_typed() {
    let yard = yard();
    ["build/a.o", "kept"].iter().for_each(|file| yard.write(file, ""));
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    assert_refused(&client.send("rm -rf *"), "recursive-delete");
    client.run("cd build");
    client.run("rm -rf *");
    client.call("pty_send", json!({"session_id": "sh", "text": "read < ../gate; cd ..", "timeout": 0}));
    let queued =
        json!({"session_id": "sh", "text": "rm -rf *", "when_busy": "queue", "timeout": 100, "operation_id": "q"});
    let call = client.begin("pty_send", queued);
    crate::support::eventually(|| client.call("op_result", json!({"operation_ids": ["q"]}))["results"].is_array());
    assert_refused(
        &client.call("pty_send", json!({"session_id": "sh", "text": DESTROY, "when_busy": "steer"})),
        "infrastructure",
    );
    gate.open();
    assert_refused(&client.finish(call), "recursive-delete");
    assert!(yard.project.join("kept").exists() && !yard.project.join("build/a.o").exists());
}

#[test]
fn a_nested_shell_is_judged_and_text_for_a_file_is_not() {
    let yard = yard();
    let mut client = yard.shell();
    client.send("read -p 'Message: '");
    assert_has!(client.send(DESTROY), {"status": "completed"});
    client.send("cat > notes");
    client.send(DESTROY);
    client.press("sh", &["C-d"]);
    assert_eq!(yard.read("notes").trim(), DESTROY);
    client.call("pty_send", json!({"session_id": "sh", "text": "bash --norc", "when_busy": "queue", "timeout": 100}));
    assert_refused(&client.send(DESTROY), "infrastructure");
    client.send("terraform \\");
    assert_refused(&client.send("destroy"), "infrastructure");
    client.send("plan");
    for line in ["cat <<END", DESTROY, "END"] {
        assert!(client.send(line)["error"].is_null());
    }
    assert_eq!(yard.read("runs"), "plan\n");
}

#[test]
fn an_open_is_judged_and_confirmed_too() {
    let yard = yard();
    let mut client = yard.connect();
    let refused = client.call("pty_open", json!({"session_name": "job", "command": "sh", "args": ["-c", DESTROY]}));
    assert_has!(refused["error"], {"code": "refused", "text": "sh -c 'terraform destroy'"});
    assert!(client.sessions().is_empty());
    let opened = confirm(&mut client, &refused, text(&refused["error"]["text"]));
    assert_has!(client.result(opened["operation_id"].clone()), {"session_id": "job", "output": "gone", "justification": "asked for"});
    assert_has!(confirm(&mut client, &refused, text(&refused["error"]["text"])), {"replayed": true});

    let with_variables =
        client.call("pty_open", json!({"command": "terraform", "args": ["destroy"], "env": {"KEY": "hunter2"}}));
    assert_error(&with_variables, "refused", "open a shell");
    assert!(yard.count_lines("runs") == 1 && !yard.stored(|_| true).contains("hunter2"));
}

#[test]
fn policy_cannot_be_confirmed_away_and_a_broken_one_stops_new_work() {
    let yard = yard();
    let mut client = yard.shell();
    let before = client.send(DESTROY);
    configure(
        &yard,
        &format!("\u{feff}[guard]\r\ndeny = ['terraform']\r\nfolders = ['{}']\r\n", yard.project.display()),
    );
    assert_refused(&confirm(&mut client, &before, DESTROY), "policy-deny");
    let denied = client.send("env terraform plan");
    assert_error(&denied, "refused", "cannot be confirmed");
    assert_refused(&confirm(&mut client, &denied, "env terraform plan"), "policy-deny");
    assert_refused(&client.call("pty_open", json!({"cwd": yard.home})), "policy-folder");
    client.run("cd ..");
    assert_refused(&client.send("ls"), "policy-folder");
    client.run("cd project && ls");

    piece(&mut client, "terraform plan");
    configure(&yard, "[guard]\ndenied = ['terraform']");
    for reply in [client.send(""), client.press("sh", &["Enter"]), client.call("pty_open", json!({}))] {
        assert_error(&reply, "invalid_argument", "line 2");
    }
    assert_has!(client.press("sh", &["C-c"]), {"status": "completed"});
    assert_eq!(yard.count_lines("runs"), 0);
    configure(&yard, "[guard]\ntripwire = false");
    assert_eq!(client.run(DESTROY), "gone");
}

#[test]
fn the_command_line_judges_without_running_and_confirms() {
    let yard = yard();
    assert_eq!(yard.json(&["guard", "--", "rm -f a.o"]), json!({"allowed": true, "rule": null}));
    assert_has!(yard.json(&["guard", "--", "rm", "-rfv", "/"]), {"allowed": false, "rule": "recursive-delete"});
    assert_eq!(yard.cli_with_stdin(&["guard", "-"], "ls\r\nterraform destroy\r\n").status.code(), Some(1));
    assert!(yard.processes("daemon").is_empty());

    yard.cli(&["open", "sh"]);
    let refused = yard.cli(&["send", "sh", DESTROY, "--operation-id", "x"]);
    assert!(refused.status.code() == Some(2) && String::from_utf8_lossy(&refused.stderr).contains("operation_id=x"));
    assert_eq!(yard.cli(&["confirm", "x", DESTROY, "it is a copy"]).stdout, b"gone\n");
    assert_eq!(yard.count_lines("runs"), 1);
}
