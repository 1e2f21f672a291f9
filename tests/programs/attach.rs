//! A person at a shell, through `ptyard attach` in tmux.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::mcp::Client;
use crate::support::tmux::Tmux;
use crate::support::{Yard, assert_error, descendants, eventually, signal, text};

/// The first reply that is not put off because the person has only just pressed a key.
fn once_idle(mut call: impl FnMut() -> Value) -> Value {
    let mut reply = Value::Null;
    eventually(|| {
        reply = call();
        !reply["error"]["message"].as_str().is_some_and(|message| message.contains("is typing"))
    });
    reply
}

fn size(client: &mut Client) -> String {
    text(&once_idle(|| client.send("stty size"))["output"]).into()
}

fn attach_process(tmux: &Tmux<'_>) -> i32 {
    descendants(tmux.call(&["display", "-p", "#{pane_pid}"]).trim().parse().unwrap()).pop().unwrap()
}

#[test]
fn viewers_see_the_screen_in_colour_and_those_who_can_type_size_it() {
    let yard = Yard::new();
    let mut client = yard.shell();
    client.run(r"seq 100; printf '\e[31mred\e[m 日本\n'");
    let (person, onlooker) = (Tmux::start(&yard, "person", 100, 30), Tmux::start(&yard, "onlooker", 40, 10));
    onlooker.attach("sh --read-only");
    onlooker.shows("red 日本");
    assert_eq!(size(&mut client), "40 120");
    person.attach("sh");
    assert!(person.call(&["capture-pane", "-pe"]).contains("\x1b[31mred"));
    assert_has!(client.sessions()[0], {"viewers": 2});
    assert_eq!(size(&mut client), "30 100");
    yard.kill_daemon();
    person.call(&["resize-window", "-x", "90", "-y", "20"]);
    eventually(|| size(&mut client) == "20 90");

    onlooker.press(&["touch typed", "Enter"]);
    // Were the query to reach tmux, its answer would come as the person's keys.
    client.run(r"stty -echo; printf '\e[6n'; sleep 0.2; read -dR; stty echo");
    assert_has!(client.send("echo next"), {"output": "next", "touched": null});
    person.detach();
    assert!(size(&mut client) == "40 120" && !yard.project.join("typed").exists());
    client.close("sh");
    onlooker.shows("[sh has ended]");
}

#[test]
fn the_persons_terminal_is_restored_however_it_ends() {
    let yard = Yard::new();
    let mut client = yard.shell();
    client.run(r"printf '\e[?1000h\e[?25l\e[?1h'");
    let person = Tmux::start(&yard, "person", 200, 30);
    person.press(&["stty -g > before", "Enter"]);
    for (round, ending) in
        [None].into_iter().chain([Signal::TERM, Signal::HUP, Signal::INT, Signal::TSTP].map(Some)).enumerate()
    {
        person.press(&["clear", "Enter"]);
        person.attach("sh");
        let modes =
            || person.call(&["display", "-p", "#{alternate_on}#{mouse_any_flag}#{cursor_flag}#{keypad_cursor_flag}"]);
        eventually(|| modes() == "1101\n");
        ending.map_or_else(|| person.press(&["C-]"]), |ending| signal(attach_process(&person), ending));
        person.shows("[detached from sh]");
        person.press(&[&format!("stty -g > after; echo round $(({round}))"), "Enter"]);
        person.shows(&format!("round {round}"));
        assert_eq!((modes().as_str(), yard.read("after")), ("0010\n", yard.read("before")));
    }
    assert_error(&yard.json(&["attach", "sh"]), "invalid_argument", "needs a terminal");
}

#[test]
fn a_persons_draft_keeps_callers_off_and_stays_whole() {
    let yard = Yard::new();
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    let person = Tmux::start(&yard, "person", 120, 30);
    person.attach("sh");
    client.run("true");
    person.press(&["echo mine"]);
    person.shows("echo mine");
    assert_error(&once_idle(|| client.send("echo theirs")), "blocked", "unfinished");
    assert_error(&client.press("sh", &["C-c"]), "blocked", "person");
    person.press(&["C-u"]);
    eventually(|| client.send("echo theirs")["output"] == "theirs");

    // Typed ahead, while a caller's command runs.
    let waiting = client.call("pty_send", json!({"session_id": "sh", "text": "read < gate", "timeout": 0}));
    person.press(&["echo ahead"]);
    person.shows("echo ahead");
    gate.open();
    assert_has!(client.result(waiting["operation_id"].clone()), {"status": "completed", "touched": true});
    person.detach();
    assert_error(&once_idle(|| client.send("echo theirs")), "blocked", "unfinished");
    client.press("sh", &["C-c"]);
    assert_has!(client.send("echo theirs"), {"output": "theirs", "touched": null});
}

#[test]
fn a_statement_of_several_lines_is_a_draft_until_its_end() {
    for (program, keys, rest, ours) in [
        ("bash", &["if true; then", "Enter", "echo mine$((1))", "Enter"][..], &["fi", "Enter"][..], "echo $((6 * 7))"),
        ("zsh", &["if true; then", "Enter", "echo mine$((1))", "Enter"], &["fi", "Enter"], "echo $((6 * 7))"),
        ("zsh", &["echo mine$((1))", "M-Enter"], &["Enter"], "echo $((6 * 7))"),
        ("/usr/bin/python3", &["if True:", "Enter", " print('mine' + str(1))", "Enter"], &["Enter"], "6 * 7"),
    ] {
        let yard = Yard::new();
        let mut client = yard.shell_of(program);
        let person = Tmux::start(&yard, "person", 120, 30);
        person.attach("sh");
        person.press(keys);
        person.shows("mine");
        assert_error(&once_idle(|| client.send(ours)), "blocked", "unfinished");
        person.press(rest);
        person.shows("mine1");
        assert_has!(once_idle(|| client.send(ours)), {"output": "42"});
    }
}

#[test]
fn a_person_answers_a_password_and_moves_the_shell() {
    let yard = Yard::new();
    yard.write("build/a.o", "");
    let mut client = yard.shell();
    client.run("cd build");
    let asking = client.send("read -sp 'Password: ' p; echo ${#p}");
    let person = Tmux::start(&yard, "person", 120, 30);
    person.attach("sh");
    person.press(&["hunter2", "Enter"]);
    eventually(|| client.result(asking["operation_id"].clone())["status"] == "completed");
    assert_has!(client.result(asking["operation_id"].clone()), {"output": "Password: 7", "touched": true});
    once_idle(|| client.send("true"));
    let refused = client.send("git reset --hard");

    person.press(&["cd ..; echo moved $((1))", "Enter"]);
    person.shows("moved 1");
    person.detach();
    let confirm = json!({"operation_id": refused["error"]["operation_id"], "text": "git reset --hard", "justification": "a test"});
    assert_error(&client.call("pty_confirm", confirm), "conflict", "lapsed");
    assert_error(&client.send("rm -rf *"), "refused", "deletes everything");
    assert!(!yard.stored(|_| true).contains("hunter2"));
}

#[test]
fn a_stopped_viewer_holds_nothing_up() {
    let yard = Yard::new();
    let mut client = yard.shell();
    let person = Tmux::start(&yard, "person", 120, 40);
    person.attach("sh");
    let viewer = attach_process(&person);
    // Stopped as a child of the shell, it would lose its terminal.
    let server = person.call(&["display", "-p", "#{pid}"]).trim().parse().unwrap();
    signal(server, Signal::STOP);
    let flood =
        client.send("for round in $(seq 300); do head -c 3000 /dev/urandom | base64; done; echo the $((1))st end");
    signal(server, Signal::CONT);
    assert_has!(flood, {"status": "completed"});
    person.shows("the 1st end");
    assert_eq!(attach_process(&person), viewer);
}
