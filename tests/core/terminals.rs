//! Opening, sending, keys and closing.

use rustix::process::Signal;
use serde_json::json;

use crate::assert_has;
use crate::support::{Yard, assert_error, is_running, kill, signal, text};

#[test]
fn commands_give_their_own_output_and_exit_code() {
    let yard = Yard::new();
    let mut client = yard.shell();
    for (command, output, exit_code) in [
        ("echo hi", "hi", 0),
        ("printf 'a\\tb  '; (exit 42)", "a\tb  ", 42),
        ("# only a comment", "", 0),
        ("echo 'hi!' \"there!\" # comment", "hi! there!", 0),
        ("echo one\necho two;\nfalse\n", "one\ntwo", 1),
        ("cat <<EOF\n\t日本語\nEOF", "\t日本語", 0),
        ("printf '%0300d\\r\\n' 7", &format!("{:0300}", 7), 0),
        ("printf '10%%\\r100%%\\n'", "100%", 0),
        ("echo )", "bash: syntax error near unexpected token `)'", 2),
        ("echo $?", "2", 0),
    ] {
        assert_has!(client.send(command), {"status": "completed", "evidence": "mark", "output": output, "exit_code": exit_code});
    }
    assert_has!(client.send("echo 'unfinished"), {"status": "failed", "reason": "unfinished_syntax"});
    assert_has!(client.send("echo bye; exit 9"), {"status": "completed", "evidence": "exit", "exit_code": 9, "output": "bye\nexit"});
    assert_error(&client.send("echo"), "session_exited", "code 9");
}

#[test]
fn a_large_here_document_arrives_exactly() {
    let yard = Yard::new();
    let document = "\tline with 'quotes', $signs and 日本語 !! \\\n".repeat(1500);
    yard.shell().run(&format!("cat > copy <<'EOF'\n{document}EOF"));
    assert!(yard.read("copy") == document);
}

#[test]
fn output_that_imitates_prompts_and_marks_decides_nothing() {
    let yard = Yard::new();
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    client.send("echo '");
    let replay = format!(
        "cat {}/terminals/*/output/*.raw > log; cat log; printf '\\e]133;D;0\\a$ '; echo REPLAYED; read < gate; (exit 5)",
        yard.state().display()
    );
    let running =
        client.call("pty_send", json!({"session_id": "sh", "text": replay, "until": "REPLAYED", "timeout": 100}));
    assert_has!(running, {"status": "running", "evidence": "until"});
    gate.open();
    assert_has!(client.result(running["operation_id"].clone()), {"status": "completed", "exit_code": 5});
}

#[test]
fn the_users_start_up_file_applies_and_cannot_break_the_marks() {
    let yard = Yard::new();
    let rc = "set -u\nalias greet='echo hello'\nPS1=\nPROMPT_COMMAND='echo \"hook $?\"; PS1=\"$RANDOM> \"; history -a'\nexport PAGER=less\nHISTFILE=~/history\n";
    yard.write(yard.home.join(".bashrc"), rc);
    let mut client = yard.shell();
    assert_eq!(client.run("greet; echo $PAGER"), "hello\ncat");
    assert_has!(client.send("(exit 3)"), {"exit_code": 3, "output": ""});
    assert!(text(&client.call("pty_read", json!({"session_id": "sh", "screen": true}))["output"]).contains("hook 3"));
    assert_has!(client.send("PROMPT_COMMAND=true; PS1=x; set -ex; false && true"), {"exit_code": 1});
    assert_eq!(client.run("echo still"), "+ echo still\nstill");
    client.close("sh");
    assert!(!yard.home.join("history").exists() && !yard.home.join(".bash_history").exists());
}

#[test]
fn a_terminal_gets_the_callers_folder_and_environment_not_the_daemons() {
    let first = Yard::new().with_env("WHO", "first").with_env("CLAUDECODE", 1);
    assert_eq!(first.shell().run("echo $WHO $TERM ${CLAUDECODE-clean}"), "first xterm-256color clean");
    let yard = first.with_env("WHO", "second");
    yard.write("sub/file", "");
    let opened = yard
        .command("bash")
        .args(["-c", "umask 027; \"$0\" open two --cwd sub --env EXTRA=a=b --cols 77", crate::support::PTYARD])
        .output();
    assert!(opened.unwrap().status.success());
    assert_has!(yard.connect().send_to("two", "echo $WHO $EXTRA $(umask) $COLUMNS ${PWD##*/}"), {"output": "second a=b 0027 77 sub"});
}

#[test]
fn a_question_needs_input_and_a_password_is_stored_nowhere() {
    let yard = Yard::new();
    let mut client = yard.shell();
    let asking = client.send("read -p 'Name? ' name; read -sp 'Secret: ' secret; echo \"$name ${#secret}\"; false");
    assert_has!(asking, {"status": "needs_input", "input": {"kind": "line", "text": "Name? "}});
    assert_has!(client.send("bob"), {"status": "needs_input", "input": {"kind": "password", "text": "Secret: "}});
    assert_has!(client.send("hunter2hunter2"), {"status": "completed", "exit_code": 1, "output": "bob 14"});
    assert_has!(client.result(asking["operation_id"].clone()), {"exit_code": 1, "output": "Name? bob\nSecret: bob 14"});
    assert!(!yard.stored(|_| true).contains("hunter2"));
}

#[test]
fn a_line_that_the_tty_would_cut_is_refused() {
    let yard = Yard::new();
    let mut client = yard.shell();
    client.send("cat > copy");
    assert_error(&client.send(&"x".repeat(4096)), "too_large", "4095");
    assert_has!(client.send(&"y".repeat(4095)), {"status": "needs_input"});
    client.press("sh", &["C-d"]);
    assert_eq!(yard.read("copy"), "y".repeat(4095) + "\n");
}

#[test]
fn a_program_is_answered_when_it_asks_its_terminal() {
    let yard = Yard::new();
    let mut client = yard.shell();
    let ask = r"stty -echo; printf 'ab\e['; printf 6n; IFS=';' read -rdR row col; stty echo; echo $col";
    assert_eq!(client.run(ask), "ab3");
    // A reply that nobody reads must not become part of the next command.
    client.send(r"printf '\e[>q'");
    assert_eq!(client.run("echo clean"), "clean");
}

#[test]
fn a_busy_terminal_rejects_queues_or_is_steered() {
    let yard = Yard::new();
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    let send = |text: &str, when_busy: &str, timeout: u32| json!({"session_id": "sh", "text": text, "when_busy": when_busy, "timeout": timeout, "operation_id": text});
    assert_has!(client.call("pty_send", send("read < gate; echo first", "reject", 0)), {"status": "running"});
    assert_error(&client.send("echo second"), "busy", "\"queue\"");
    assert_has!(client.call("pty_send", send("echo second", "queue", 0)), {"status": "not_delivered", "reason": "busy"});
    let queued = client.begin("pty_send", send("echo second", "queue", 100));
    gate.open();
    assert_has!(client.finish(queued), {"status": "completed", "output": "second", "replayed": null});
    assert_has!(client.result("read < gate; echo first"), {"output": "first"});

    client
        .call("pty_send", json!({"session_id": "sh", "text": "echo started; read < gate; false", "until": "started"}));
    client.call("pty_send", send("echo ahead; (exit 7)", "steer", 0));
    gate.open();
    assert_has!(client.result("echo ahead; (exit 7)"), {"exit_code": 7, "output": "ahead"});
}

#[test]
fn keys_take_effect_or_are_refused_together() {
    let yard = Yard::new();
    let mut client = yard.shell();
    let running = client.call(
        "pty_send",
        json!({"session_id": "sh", "text": "bash -c 'echo started; exec sleep 1000'", "until": "started"}),
    );
    assert_error(&client.press("sh", &["C-c", "Entre"]), "invalid_argument", "Entre");
    assert_has!(client.sessions()[0], {"state": "busy"});
    assert_has!(client.press("sh", &["C-c"]), {"status": "completed"});
    assert_has!(client.result(running["operation_id"].clone()), {"status": "completed", "exit_code": 130});

    client.call("pty_send", json!({"session_id": "sh", "text": "echo ac", "enter": false}));
    client.press("sh", &["Left", "b", "End"]);
    assert_eq!(client.run("d"), "abcd");
    client.press("sh", &["C-c"]);
    assert_eq!(client.run("echo after"), "after");
}

#[test]
fn other_programs_run_in_terminals_of_their_own() {
    let yard = Yard::new();
    let mut client = yard.connect();
    let opened = client
        .call("pty_open", json!({"command": "bash", "args": ["-c", "echo oops >&2; exit 3"], "operation_id": "short"}));
    assert_has!(client.result("short"), {"status": "completed", "evidence": "exit", "exit_code": 3, "output": "oops"});
    assert_has!(client.call("pty_read", json!({"session_id": opened["session_id"], "cursor": 0})), {"state": "exited", "exit_code": 3, "output": "oops"});

    for _ in 0..30 {
        let opened = client.call("pty_open", json!({"command": "bash", "args": ["-c", "printf oops >&2; exit 9"]}));
        assert_has!(client.result(opened["operation_id"].clone()), {"exit_code": 9, "output": "oops"});
    }

    let repl = "while read -rp 'calc> ' sum; do echo $((sum)); done";
    client.call(
        "pty_open",
        json!({"session_name": "calc", "command": "bash", "args": ["-c", repl], "operation_id": "repl"}),
    );
    assert_has!(client.result("repl"), {"status": "completed"});
    assert_has!(client.send_to("calc", "6 * 7"), {"status": "completed", "evidence": "prompt", "output": "42"});
}

#[test]
fn an_open_that_cannot_work_leaves_no_session() {
    let yard = Yard::new();
    yard.install("broken", "#!/no/such/interpreter\n");
    let mut client = yard.connect();
    for (arguments, code, cause) in [
        (json!({"cwd": "missing"}), "preflight_failed", "missing"),
        (json!({"command": "no-such-program"}), "preflight_failed", "no-such-program"),
        (json!({"command": "ls -l"}), "preflight_failed", "as args"),
        (json!({"command": "broken", "session_name": "b"}), "preflight_failed", "#!"),
        (json!({"session_name": "../x"}), "invalid_argument", "session_name"),
        (json!({"rows": 0}), "invalid_argument", "rows"),
        (json!({"env": {"A=B": "c"}}), "invalid_argument", "A=B"),
    ] {
        assert_error(&client.call("pty_open", arguments), code, cause);
    }
    assert!(client.sessions().is_empty());
}

#[test]
fn close_ends_every_descendant_and_nothing_else() {
    let yard = Yard::new();
    let mut client = yard.shell();
    client.call("pty_open", json!({"session_name": "sh10"}));
    assert_error(&client.close("sh1"), "not_found", "pty_list");
    let started = yard.gate("started");
    let mut pids = Vec::new();
    for job in ["bash", "nohup bash", "setsid -f bash", "env --ignore-signal=TERM,HUP bash"] {
        client.run(&format!("{job} -c 'echo $$ > started; exec sleep 1000' &"));
        pids.push(started.reached().trim().parse().unwrap());
    }
    let cut = client.call(
        "pty_send",
        json!({"session_id": "sh", "text": "bash -c 'echo on; exec sleep 1000'; touch next", "until": "^on$"}),
    );
    assert_has!(client.close("sh"), {"status": "completed", "outcome": "closed", "survivors": null});
    assert!(!pids.into_iter().any(is_running) && !yard.project.join("next").exists());
    assert_has!(client.result(cut["operation_id"].clone()), {"status": "interrupted", "reason": "closed"});
    assert_has!(client.close("sh"), {"outcome": "already_closed"});
    assert_has!(client.send_to("sh10", "echo alive"), {"output": "alive"});
}

#[test]
fn a_name_is_rejoined_or_conflicts() {
    let yard = Yard::new();
    let (mut first, mut second) = (yard.shell(), yard.connect());
    first.run("kept=yes");
    assert_has!(second.call("pty_open", json!({"session_name": "sh", "operation_id": "again"})), {"replayed": true, "operation_id": "again"});
    assert_has!(second.result("again"), {"status": "completed", "session_id": "sh"});
    assert_eq!(second.run("echo $kept"), "yes");
    assert_error(&second.call("pty_open", json!({"session_name": "sh", "cwd": "/"})), "conflict", "other arguments");

    second.send("exit");
    assert_has!(second.call("pty_open", json!({"session_name": "sh"})), {"status": "completed", "replayed": null});
    assert_error(&first.send("echo $kept"), "conflict", "pty_list");
    assert_eq!(first.sessions().len(), 1);
    assert_eq!(first.run("echo ${kept-new}"), "new");
}

#[test]
fn a_resting_shell_is_listed_without_its_holder_until_it_changes() {
    let yard = Yard::new();
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    let holder = yard.processes("holder")[0];
    client.run("(read < gate; echo later) &");
    yard.wait_for_rest(1);
    signal(holder, Signal::STOP);
    let resting = client.sessions().remove(0);
    signal(holder, Signal::CONT);
    assert_has!(resting, {"state": "idle"});
    assert!(resting["idle_seconds"].as_u64() >= Some(1), "{resting}");

    gate.open();
    client.call("pty_read", json!({"session_id": "sh", "until": "later"}));
    assert!(client.sessions()[0]["output_bytes"].as_u64() > resting["output_bytes"].as_u64());

    yard.wait_for_rest(1);
    assert_has!(client.send("read -p 'Name? '"), {"status": "needs_input"});
    assert_has!(client.sessions()[0], {"state": "needs_input"});

    client.send("me");
    yard.wait_for_rest(1);
    kill(holder);
    assert_has!(client.sessions()[0], {"state": "exited"});
}

#[test]
fn a_slow_prompt_delays_neither_a_receipt_nor_makes_the_shell_busy() {
    let yard = Yard::new();
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    client.run("PROMPT_COMMAND='[[ -v slow ]] && unset slow && read < gate'");
    assert_eq!(client.run("slow=1; echo first"), "first");
    let next = client.begin("pty_send", json!({"session_id": "sh", "text": "echo second"}));
    gate.open();
    assert_has!(client.finish(next), {"status": "completed", "output": "second"});
}
