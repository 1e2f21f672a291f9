//! Requests that no tool can take, made up from the tools' own schemas, and bytes that are no request at all.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{Yard, assert_error, files_under, seeded, text};

#[test]
fn every_argument_of_every_tool_refuses_the_wrong_type() {
    let yard = Yard::new();
    let mut client = yard.shell();
    let tools = client.request("tools/list", json!({}))["result"]["tools"].take();
    let samples = [
        ("string", json!("x")),
        ("number", json!(1.5)),
        ("boolean", json!(true)),
        ("array", json!([{}])),
        ("object", json!({"a": []})),
    ];
    let mut refused = 0;
    for tool in tools.as_array().unwrap() {
        let name = text(&tool["name"]);
        assert_error(&client.call(name, json!({"colour": "red"})), "invalid_argument", "colour");
        for (argument, schema) in tool["inputSchema"]["properties"].as_object().unwrap() {
            let is_wrong =
                |kind: &str| schema["type"] != kind || ["array", "object"].contains(&kind) || schema["enum"].is_array();
            for (_, value) in samples.iter().filter(|(kind, _)| is_wrong(kind)) {
                assert_error(&client.call(name, json!({argument: value})), "invalid_argument", argument);
                refused += 1;
            }
        }
    }
    assert!(refused > 300 && client.sessions().len() == 1);
}

#[test]
fn values_out_of_range_get_the_same_error_from_mcp_and_the_cli() {
    let yard = Yard::new();
    let mut client = yard.shell();
    let (long, huge) = ("x".repeat(5000), u64::MAX);
    let cases = [
        ("open", json!({"session_name": "../x"}), "invalid_argument"),
        ("open", json!({"session_name": ""}), "invalid_argument"),
        ("open", json!({"session_name": long}), "invalid_argument"),
        ("open", json!({"cols": 0}), "invalid_argument"),
        ("open", json!({"rows": huge}), "invalid_argument"),
        ("open", json!({"cwd": long}), "preflight_failed"),
        ("open", json!({"command": ""}), "preflight_failed"),
        ("open", json!({"operation_id": long}), "invalid_argument"),
        ("send", json!({"session_id": "../sh", "text": "touch made"}), "not_found"),
        ("send", json!({"session_id": "sh", "text": "touch made", "timeout": -1}), "invalid_argument"),
        ("send", json!({"session_id": "sh", "text": "touch made", "timeout": 1e300}), "invalid_argument"),
        ("send", json!({"session_id": "sh", "text": "touch made", "quiet": -0.5}), "invalid_argument"),
        ("send", json!({"session_id": "sh", "text": "touch made", "max_chars": 0}), "invalid_argument"),
        (
            "send",
            json!({"session_id": "sh", "text": "touch made", "until": "((\\w{100}){100}){100}"}),
            "invalid_argument",
        ),
        ("send", json!({"session_id": "sh", "text": "touch made", "until": "(".repeat(5000)}), "invalid_argument"),
        ("send", json!({"session_id": "sh", "text": "touch made", "operation_id": ""}), "invalid_argument"),
        ("send", json!({"session_id": "sh", "text": "touch made\u{3}"}), "invalid_argument"),
        ("read", json!({"session_id": "sh", "cursor": huge}), "invalid_argument"),
        ("read", json!({"session_id": "sh", "max_chars": huge}), "invalid_argument"),
        ("read", json!({"session_id": "sh", "lines": "1:99999999999999999999"}), "invalid_argument"),
        ("read", json!({"session_id": "sh", "grep": "a{99999999}"}), "invalid_argument"),
        ("read", json!({"session_id": "sh", "grep": "a", "context": 1000}), "invalid_argument"),
        ("close", json!({"session_id": "sh", "signal": "STOP"}), "invalid_argument"),
        ("close", json!({"session_id": long}), "not_found"),
    ];
    for (command, arguments, code) in cases {
        let refused = client.call(&format!("pty_{command}"), arguments.clone());
        assert!(refused["error"]["code"] == code && text(&refused["error"]["message"]).len() < 1000, "{refused:.2000}");
        let flag = |(name, value): (&String, &Value)| {
            format!("--{}={}", name.replace('_', "-"), value.as_str().map_or(value.to_string(), String::from))
        };
        let flags: Vec<String> = arguments.as_object().unwrap().iter().map(flag).collect();
        let words: Vec<&str> = [command].into_iter().chain(flags.iter().map(String::as_str)).collect();
        assert_eq!(yard.json(&words), refused);
    }
    let oversize = "x".repeat((1 << 20) + 1);
    assert_error(&client.send(&oversize), "too_large", "limit");
    assert_eq!(yard.cli_with_stdin(&["send", "sh", "-"], &oversize).status.code(), Some(2));
    assert_error(&client.call("pty_open", json!({"args": ["a\u{0}b"]})), "preflight_failed", "nul");
    assert_error(&client.call("../x_agent", json!({})), "not_found", "no launcher");
    assert_error(
        &client.call("pty_read", json!({"session_id": "sh", "grep": "a|".repeat(500_000)})),
        "invalid_argument",
        "regex",
    );
    assert!(client.sessions().len() == 1 && client.run("ls").is_empty());
}

/// One value in a request is replaced, or a part of its text cut out.
fn mangled(request: &Value) -> impl Strategy<Value = Vec<u8>> + use<> {
    let text = request.to_string();
    let numbers = prop::sample::select(vec!["0", "-1", "18446744073709551615", "1e999", "null", "\"\"", "[]", "{}"]);
    let swapped = (Just(text.clone()), numbers).prop_map(|(text, number)| text.replace("777", number).into_bytes());
    let spliced = (0..text.len(), 0..20usize, any::<Vec<u8>>()).prop_map(move |(at, length, bytes)| {
        [&text.as_bytes()[..at], &bytes, &text.as_bytes()[text.len().min(at + length)..]].concat()
    });
    prop_oneof![swapped, spliced]
}

#[test]
fn nothing_sent_to_their_sockets_ends_the_daemon_or_a_holder() {
    let yard = Yard::new();
    let mut client = yard.shell();
    let processes = [yard.processes("daemon"), yard.processes("holder")];
    let ask = |action: Value| json!({"action": action, "note": "777", "all_notes": true, "screen": true});
    let screen = json!({"Screen": {"status": "", "composer": null, "title": null, "text": "not on the screen"}});
    let prompt = json!({"Prompt": {"text": "", "pause_ms": 777, "submit": ["Tab"], "echo": "("}});
    let requests = [
        ask(json!({"Watch": {"events": 777, "log_end": 777}})),
        ask(json!({"Write": {"operation": "x", "input": prompt, "expect": screen}})),
        ask(json!({"Restart": {"operation": "x", "args": [{"Unix": [777]}], "env": []}})),
        json!({"Call": {
            "tool": "pty_read", "arguments": {"session_id": "sh", "cursor": 777}, "fallback_id": "x", "audience": "Model",
            "waited": {"secs": 777, "nanos": 0}, "known_terminal": null, "settings": {}, "caller": null,
        }}),
    ];
    let sockets: Vec<_> = files_under(&yard.state())
        .into_iter()
        .filter(|file| file.extension().is_some_and(|end| end == "sock"))
        .collect();
    let any_request = prop::strategy::Union::new(requests.iter().map(mangled));
    proptest!(seeded(1000), |(bytes in any_request, socket in prop::sample::select(sockets))| {
        let mut stream = UnixStream::connect(socket).unwrap();
        // They may hang up at any point.
        let _ = stream.write_all(&[&bytes[..], b"\n"].concat()).and_then(|()| stream.shutdown(Shutdown::Write));
        let _ = stream.read_to_end(&mut Vec::new());
    });
    assert_eq!(client.run("echo alive"), "alive");
    assert_eq!([yard.processes("daemon"), yard.processes("holder")], processes);
    assert!(!yard.stored(|path| path.extension().is_some_and(|end| end == "log")).contains("panic"));
}
