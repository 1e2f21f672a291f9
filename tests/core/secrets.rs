//! Secrets that programs print, and those that callers pass.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::{Yard, assert_error, files_under, text};

/// Made up, and in two parts so that no scanner takes this file for a leak.
const BODY: &str = "u8Jq2LmZ4xWv7RtYb1NcK5sHd9FgP3aE6oVi";
const MARKER: &str = "[github-token redacted by ptyard]";

#[track_caller]
fn assert_hidden(reply: &Value) {
    let json = reply.to_string();
    assert!(BODY.as_bytes().windows(8).all(|piece| !json.contains(str::from_utf8(piece).unwrap())), "{json:.2000}");
    assert!(json.contains("redacted by ptyard") && reply["redacted"].as_u64() > Some(0), "{json:.2000}");
}

#[test]
fn no_kind_of_reply_shows_a_secret_and_the_store_keeps_it() {
    let yard = Yard::new();
    yard.write("env", &format!("{} ghp_{}\x1b[31m{}\x1b[m end\n", "x".repeat(100), &BODY[..20], &BODY[20..]));
    let mut client = yard.shell();
    let receipt = client.send("cat env");
    assert_has!(receipt, {"output": format!("{} {MARKER} end", "x".repeat(100)), "redacted": 1});
    assert_hidden(&client.result(receipt["operation_id"].clone()));
    let mut read = |mut arguments: Value| {
        arguments["session_id"] = "sh".into();
        client.call("pty_read", arguments)
    };
    for arguments in
        [json!({"screen": true}), json!({"lines": "1:"}), json!({"grep": "end"}), json!({"cursor": 0, "raw": true})]
    {
        assert_hidden(&read(arguments));
    }
    assert_has!(read(json!({"grep": &BODY[..4]})), {"output": ""});
    assert_has!(read(json!({"cursor": 0, "until": &BODY[..4], "timeout": 0})), {"evidence": "timeout"});
    let (mut cursor, mut pages) = (json!(0), String::new());
    while let page = read(json!({"cursor": cursor, "raw": true, "max_chars": 7}))
        && page["cursor"] != cursor
    {
        (cursor, pages) = (page["cursor"].clone(), pages + text(&page["output"]));
    }
    assert_hidden(&json!({"output": pages, "redacted": 1}));

    let printed = |args: &[&str]| String::from_utf8(yard.cli(args).stdout).unwrap();
    for args in [&["result", text(&receipt["operation_id"])][..], &["export"], &["read", "sh", "--lines", "1:"]] {
        assert!(printed(args).contains(MARKER) && !printed(args).contains(BODY));
        assert!(printed(&[args, &["--no-redact"]].concat()).contains(BODY));
    }
}

#[test]
fn a_key_in_a_long_log_is_redacted_before_the_log_is_cut() {
    let yard = Yard::new();
    let edge = |word| format!("-----{word} PRIVATE KEY-----\n");
    let key = edge("BEGIN") + &format!("{BODY}{}\n", &BODY[..28]).repeat(40) + &edge("END");
    yard.write("key", &key);
    let mut client = yard.shell();
    let receipt = client.send("seq 100000; cat key; echo error: failed; seq 100000");
    assert_hidden(&receipt);
    assert_hidden(&client.call("pty_read", json!({"session_id": "sh", "lines": "100020:100022"})));
    let cut = client.call("pty_send", json!({"session_id": "sh", "text": "seq 100; cat key", "max_chars": 400}));
    assert_hidden(&cut);
}

#[test]
fn a_secret_printed_in_two_parts_is_in_neither_read() {
    let yard = Yard::new();
    yard.write("first", &format!("token ghp_{}", &BODY[..18]));
    yard.write("second", &format!("{} done\n", &BODY[18..]));
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    let command =
        json!({"session_id": "sh", "text": "cat first; read < gate; cat second", "until": "^token", "timeout": 100});
    assert_hidden(&client.call("pty_send", command));
    gate.open();
    assert_hidden(&client.call("pty_read", json!({"session_id": "sh", "until": "done", "timeout": 100})));
}

#[test]
fn a_marker_is_never_written_back() {
    let yard = Yard::new();
    let mut client = yard.shell();
    let write = format!("echo 'TOKEN={MARKER}' > env");
    assert_error(&client.send(&write), "refused", "marker");
    assert_error(&client.call("pty_open", json!({"env": {"TOKEN": MARKER}})), "refused", "marker");
    assert!(!yard.project.join("env").exists());
    assert!(yard.cli(&["send", "sh", &write, "--no-redact"]).status.success());
}

#[test]
fn environments_reach_only_their_own_terminal_and_all_files_are_private() {
    let yard = Yard::new().with_env("FIRST_KEY", "first-hunter2").with_env("PTYARD_LOG", "trace");
    let mut first = yard.connect();
    first.call("pty_open", json!({"session_name": "first", "env": {"GIVEN_KEY": "given-hunter2"}}));
    assert_has!(first.send_to("first", "echo ${#FIRST_KEY} ${#GIVEN_KEY}"), {"output": "13 13"});
    let mut yard = yard;
    yard.env.remove("FIRST_KEY");
    assert_eq!(yard.shell().run("env | grep -c _KEY= || :"), "0");

    for pid in [yard.processes("daemon"), yard.processes("holder")].concat() {
        let shown = ["cmdline", "environ"].map(|file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap());
        assert!(!shown.concat().contains("hunter2"));
    }
    first.close("first");
    assert!(!yard.stored(|_| true).contains("hunter2"));
    for file in files_under(&yard.state()) {
        assert_eq!(file.metadata().map_or(0, |file| file.permissions().mode() & 0o077), 0, "{}", file.display());
    }
}
