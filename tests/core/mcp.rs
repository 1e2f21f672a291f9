//! The MCP front end.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::mcp::Client;
use crate::support::{Yard, assert_error, text};

#[test]
fn both_handshakes_and_the_tool_list_need_no_daemon() {
    let yard = Yard::new();
    let meta = json!({"_meta": {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "0"},
    }});
    let (mut modern, mut both) = (Client::start(&yard), Client::start(&yard));
    assert!(text(&modern.request("server/discover", meta.clone())["result"]["instructions"]).contains("op_result"));
    both.request("server/discover", meta.clone());
    assert_has!(both.initialize()["result"], {"protocolVersion": "2025-06-18"});

    let tools = modern.request("tools/list", meta)["result"]["tools"].take();
    assert_eq!(tools, both.request("tools/list", json!({}))["result"]["tools"]);
    let named = |wanted: fn(&Value) -> bool| {
        tools.as_array().unwrap().iter().filter(|tool| wanted(tool)).map(|tool| text(&tool["name"])).collect::<Vec<_>>()
    };
    assert_eq!(
        named(|tool| tool["annotations"]["readOnlyHint"] == true),
        ["pty_read", "pty_list", "op_result", "doctor"]
    );
    assert_eq!(
        named(|tool| tool["annotations"]["destructiveHint"] == true),
        [
            "pty_open",
            "pty_send",
            "pty_key",
            "pty_close",
            "pty_confirm",
            "agent_answer",
            "agent_configure",
            "plan_run",
            "claude_agent",
            "codex_agent",
            "composer_agent",
            "grok_agent"
        ]
    );
    assert!(!yard.state().exists());
}

#[test]
fn results_and_errors_come_as_structure_and_as_text() {
    let yard = Yard::new();
    let mut client = yard.shell();
    let mut call =
        |arguments| client.request("tools/call", json!({"name": "pty_send", "arguments": arguments}))["result"].take();
    let done = call(json!({"session_id": "sh", "text": "echo hi", "operation_id": "x"}));
    let compact = json!({"operation_id": "x", "session_id": "sh", "status": "completed", "exit_code": 0, "evidence": "mark", "output": "hi"});
    assert_eq!(done["structuredContent"], compact);
    assert_eq!(
        done["content"][0]["text"],
        "operation_id=x session_id=sh status=completed exit_code=0 evidence=mark\nhi"
    );
    let failed = call(json!({"session_id": "other", "text": ""}));
    assert_eq!(
        text(&failed["content"][0]["text"]),
        format!("not_found: {}", text(&failed["structuredContent"]["error"]["message"]))
    );
}

#[test]
fn bad_arguments_are_named_and_nothing_runs() {
    let yard = Yard::new();
    let mut client = yard.shell();
    for (name, value) in [
        ("timout", json!(1)),
        ("sandbox", json!(true)),
        ("timeout", json!("soon")),
        ("timeout", json!(-1)),
        ("timeout", json!(1e9)),
        ("until", json!("(")),
        ("until", json!("(a{1000}){1000}")),
        ("when_busy", json!("wait")),
        ("max_chars", json!(0)),
        ("text", Value::Null),
        ("text", json!("touch ran\u{3}")),
    ] {
        let mut arguments = json!({"session_id": "sh", "text": "touch ran"});
        arguments[name] = value;
        assert_error(&client.call("pty_send", arguments), "invalid_argument", name);
    }
    assert_has!(client.request("tools/call", json!({"name": "pty_nope"}))["error"], {"code": -32602});
    assert_eq!(client.run("ls"), "");
}

#[test]
fn a_long_wait_sends_progress_and_cancelling_it_leaves_the_work() {
    let yard = Yard::new();
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    let arguments = json!({"session_id": "sh", "text": "read < gate; echo done", "timeout": 100});
    let call = client.begin_request(
        "tools/call",
        json!({"name": "pty_send", "arguments": arguments, "_meta": {"progressToken": "p"}}),
    );
    assert_has!(client.message(|message| message["method"] == "notifications/progress")["params"], {"progressToken": "p"});
    client.notify("notifications/cancelled", json!({"requestId": call}));
    assert_has!(client.sessions()[0], {"state": "busy"});
    let repeat = client.begin("pty_send", arguments);
    gate.open();
    assert_has!(client.finish(repeat), {"output": "done", "replayed": true});
}
