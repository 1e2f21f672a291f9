//! Programs with prompts of their own.

use serde_json::{Value, json};

use crate::assert_has;
use crate::servers::{self, PASSWORD};
use crate::support::mcp::Client;
use crate::support::{Gate, Yard, assert_error, text};

/// Starts a program that reaches its prompt, and gives the operation that is then held.
#[track_caller]
fn enter(client: &mut Client, command: &str) -> Value {
    let held = client.send(command);
    assert!(held["status"] == "needs_input" && held["input"]["kind"] == "prompt", "{held}");
    held["operation_id"].clone()
}

#[track_caller]
fn assert_prints(client: &mut Client, input: &str, output: &str) {
    assert_has!(client.send(input), {"status": "completed", "evidence": "prompt", "output": output, "exit_code": null});
}

/// `input` prints nothing until the gate is opened, and must be `running` until then.
#[track_caller]
fn assert_outlasts_silence(client: &mut Client, gate: &Gate, input: &str) -> Value {
    let silent = client.call("pty_send", json!({"session_id": "sh", "text": input, "quiet": 0.3}));
    assert_has!(silent, {"status": "running", "evidence": "quiet"});
    assert_error(&client.send("1"), "busy", "queue");
    gate.open();
    let done = client.result(silent["operation_id"].clone());
    assert_has!(done, {"status": "completed"});
    done
}

#[track_caller]
fn leave(client: &mut Client, held: Value, input: &str, exit_code: i32) {
    assert_has!(client.send(input), {"status": "completed"});
    assert_has!(client.result(held), {"status": "completed", "evidence": "mark", "exit_code": exit_code});
    assert_eq!(client.run("echo back"), "back");
}

#[test]
fn python() {
    let yard = Yard::new();
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    let held = enter(&mut client, "python3 -q");
    assert_prints(&mut client, "6 * 7", "42");
    assert_prints(&mut client, "reboot = 1; reboot", "1");
    assert_prints(&mut client, "print('no newline', end='')", "no newline");
    assert_prints(&mut client, "def f(x):\n\ty = x + 1\n\n\treturn y, '日本\\n'\nf(1)", "(2, '日本\\n')");
    assert_prints(&mut client, "for i in range(2): print(i)", "0\n1");
    assert_outlasts_silence(&mut client, &gate, "print('>>> ', end='', flush=True); _ = open('gate').read()");

    let asking = client.send("input('Name: ').upper()");
    assert_has!(asking["input"], {"kind": "line", "text": "Name: "});
    assert_has!(client.send("bob"), {"status": "completed", "output": "'BOB'"});
    assert_has!(client.result(asking["operation_id"].clone()), {"status": "completed", "output": "Name: bob\n'BOB'"});
    leave(&mut client, held, "exit(3)", 3);
}

#[test]
fn node() {
    let yard = Yard::new();
    std::os::unix::fs::symlink(which::which("node").unwrap(), yard.bin.join("node")).unwrap();
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    let held = enter(&mut client, "node");
    assert_prints(&mut client, "6 * 7", "42");
    (0..50).for_each(|number| assert_prints(&mut client, &format!("{number} + 1"), &(number + 1).to_string()));
    assert_prints(&mut client, "function f(x) {\n\tconst y = x + 1\n\n\treturn y\n}\nf(1)", "2");
    assert_outlasts_silence(&mut client, &gate, "fs.readFileSync('gate').length");
    assert_has!(assert_outlasts_silence(&mut client, &gate, "(await fs.promises.readFile('gate')).length"), {"output": "1"});
    leave(&mut client, held, "process.exit(4)", 4);

    let working = json!({"session_id": "sh", "text": "node -e 'process.stdin.resume(); process.stdout.write(`Building [1/3]`)'", "until": "Building"});
    client.call("pty_send", working);
    assert_has!(client.call("pty_read", json!({"session_id": "sh", "quiet": 0.3})), {"state": "busy"});
}

#[test]
fn sqlite() {
    let yard = Yard::new();
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    let held = enter(&mut client, "sqlite3");
    assert_prints(
        &mut client,
        "create table t(x);\ninsert into t\n\tvalues ('a\tb'), (2);\nselect x from t;",
        "a\tb\n2",
    );
    let unfinished = enter(&mut client, "select count(*)");
    assert_has!(client.send("from t;"), {"status": "completed", "output": "2"});
    assert_has!(client.result(unfinished), {"status": "completed"});
    client.send("delete from t");
    assert_error(&client.send(";"), "refused", "every row");
    assert_has!(client.send("where x = 7;"), {"status": "completed"});
    assert!(text(&client.send(".mode csv\nselect 1, 2;")["output"]).ends_with("1,2"));
    assert_outlasts_silence(&mut client, &gate, ".system cat gate");
    leave(&mut client, held, ".quit", 0);
}

#[test]
fn psql() {
    let yard = Yard::new();
    let (_server, psql) = servers::postgres(&yard);
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    let held = enter(&mut client, &format!("{psql} -At"));
    assert_prints(&mut client, "begin;", "BEGIN");
    assert_error(&client.send("drop table t;"), "refused", "drops");
    assert_prints(&mut client, "select 6\n\t* 7;\ncommit;", "42\nCOMMIT");
    let rows = (1..=200).map(|row| row.to_string()).collect::<Vec<_>>().join("\n");
    assert_prints(&mut client, "select generate_series(1, 200);", &rows);
    assert_outlasts_silence(
        &mut client,
        &gate,
        &format!("copy (select 1) to program 'cat {}/gate';", yard.project.display()),
    );
    leave(&mut client, held, "\\q", 0);
}

#[test]
fn gdb() {
    let yard = Yard::new();
    yard.write(
        "main.c",
        "#include <stdio.h>\nint main(void) {\n  int x = 6;\n  fgetc(fopen(\"gate\", \"r\"));\n  return x;\n}\n",
    );
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    client.run("gcc -g main.c");
    let held = enter(&mut client, "gdb -q -nx a.out");
    assert_has!(client.send("break 5"), {"status": "completed"});
    assert!(text(&assert_outlasts_silence(&mut client, &gate, "run")["output"]).contains("Breakpoint 1, main"));
    assert_prints(&mut client, "print x * 7", "$1 = 42");
    let both = client.send("print 1\nprint 2");
    assert!(text(&both["output"]).starts_with("$2 = 1\n") && text(&both["output"]).ends_with("$3 = 2"), "{both}");
    assert_has!(client.send("quit"), {"status": "needs_input"});
    leave(&mut client, held, "y", 0);
}

fn ssh_with_default_arguments(remote_shell: &str) {
    let yard = Yard::new().with_env("API_KEY", "hunter2-key").with_env("PTYARD_LOG", "trace");
    let (_server, ssh) = servers::sshd(&yard, remote_shell);
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    let held = client.send(&ssh);
    assert_has!(held["input"], {"kind": "line"});
    assert_has!(client.send("yes")["input"], {"kind": "password"});
    assert_has!(client.send(PASSWORD), {"status": "completed", "evidence": "prompt"});

    assert_prints(&mut client, &format!("cd {}", yard.project.display()), "");
    assert_prints(&mut client, "whoami", "guest");
    assert_error(&client.send("git reset --hard"), "refused", "uncommitted");
    assert_outlasts_silence(&mut client, &gate, "cat gate");
    assert_has!(assert_outlasts_silence(&mut client, &gate, "echo 'a\tb'\ncat gate\necho c"), {"output": "a\tb\n\nc"});
    assert_has!(client.send("python3 -c 'import getpass; print(len(getpass.getpass()))'")["input"], {"kind": "password"});
    assert_has!(client.send("hunter2hunter2"), {"status": "completed", "output": "14"});

    let python = enter(&mut client, "python3 -q");
    assert_prints(&mut client, "6 * 7", "42");
    client.send("exit()");
    assert_has!(client.result(python), {"status": "completed", "evidence": "prompt"});
    leave(&mut client, held["operation_id"].clone(), "exit 5", 5);
    assert!([PASSWORD, "hunter2"].iter().all(|secret| !yard.stored(|_| true).contains(secret)));
}

#[test]
fn ssh_by_password_to_bash() {
    ssh_with_default_arguments("bash");
}

#[test]
fn ssh_by_password_to_dash() {
    ssh_with_default_arguments("dash");
}

#[test]
fn ssh_by_password_to_zsh() {
    ssh_with_default_arguments("zsh");
}

/// `command` leads to a shell.
fn assert_marks_work_in(yard: &Yard, command: &str) {
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    let held = enter(&mut client, command);
    let marked = |text: &str| json!({"session_id": "sh", "text": text, "mark": true, "timeout": 100});
    let first = client.call("pty_send", marked(&format!("cd {}; echo one; sh -c 'exit 7'", yard.project.display())));
    assert_has!(first, {"status": "completed", "evidence": "mark", "exit_code": 7, "output": "one"});
    assert_has!(client.call("pty_send", marked("echo two\nfalse")), {"exit_code": 1, "output": "two"});
    assert_eq!(client.run(&format!("echo {} | wc -c", "x".repeat(5000))), "5001");
    assert_has!(assert_outlasts_silence(&mut client, &gate, "cat gate"), {"exit_code": 0});
    assert_has!(client.result(held.clone()), {"status": "needs_input"});
    let set_ups = client.call("pty_read", json!({"session_id": "sh", "grep": "^ptyard:", "context": 0}));
    assert!(text(&set_ups["output"]).lines().count() == 1, "{set_ups}");
    leave(&mut client, held, "exit 5", 5);
}

#[test]
fn marks_over_ssh_by_key() {
    for shell in ["bash", "zsh", "fish", "dash"] {
        let yard = Yard::new();
        let (_server, ssh) = servers::sshd(&yard, shell);
        assert_marks_work_in(&yard, &ssh.replace("-o IdentityFile=none", "-i key -o StrictHostKeyChecking=no"));
    }
}

/// As with `docker exec -it`: another process namespace and tty, behind a relay.
#[test]
fn marks_in_another_namespace() {
    for shell in ["bash", "dash"] {
        assert_marks_work_in(&Yard::new(), &format!("unshare -rpf --mount-proc script -qec {shell} /dev/null"));
    }
}

#[test]
fn asking_for_marks_in_something_else_does_not_send_the_text() {
    let yard = Yard::new();
    let mut client = yard.shell_of("python3");
    let refused =
        client.call("pty_send", json!({"session_id": "sh", "text": "open('made', 'w')", "mark": true, "timeout": 100}));
    assert!(refused["error"]["code"] == "invalid_argument" && !yard.project.join("made").exists(), "{refused}");
}

#[test]
fn marks_are_not_set_up_in_a_program_that_only_looks_like_a_shell() {
    let yard = Yard::new();
    let mut client = yard.shell();
    enter(&mut client, "while read -rp '$ ' line; do echo \"$line\" >> heard; done");
    let refused = client.call("pty_send", json!({"session_id": "sh", "text": "secret", "mark": true, "timeout": 100}));
    assert_has!(refused, {"status": "failed", "reason": "not_a_shell"});
    assert_eq!(yard.read("heard").lines().count(), 1);
}
