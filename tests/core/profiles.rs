//! The launcher machinery, through a user's own profile for a stand-in TUI.

use serde_json::json;

use crate::assert_has;
use crate::support::mcp::Client;
use crate::support::{Yard, assert_error, eventually, text};

fn yard_with_parrot() -> Yard {
    let yard = Yard::new();
    yard.install("parrot", include_str!("../../fixtures/agent/parrot"));
    yard.write(yard.home.join(".ptyard/launchers/parrot.toml"), include_str!("../../fixtures/agent/parrot.toml"));
    yard
}

#[test]
fn a_profile_becomes_a_tool_whose_worker_starts_clean() {
    let yard = yard_with_parrot().with_env("ANTHROPIC_API_KEY", "parents-key").with_env("CLAUDECODE", 1);
    yard.write(yard.home.join(".ptyard/launchers/broken.toml"), "title = ");
    let (mut client, gate) = (yard.connect(), yard.gate("turn-gate"));
    let tools = client.request("tools/list", json!({})).to_string();
    assert!(tools.contains("parrot_agent") && !tools.contains("broken_agent"));
    assert_error(&client.call("broken_agent", json!({})), "preflight_failed", "line 1");

    client.call("parrot_agent", json!({"session_name": "p", "env": {"PARROT_NOTE": "{{ 1 + 1 }}"}, "timeout": 100}));
    assert_error(&client.send_to("p", "two\nlines"), "too_large", "takes no pastes");
    let call =
        client.begin("pty_send", json!({"session_id": "p", "text": "hello", "operation_id": "turn", "timeout": 100}));
    client.call("pty_read", json!({"session_id": "p", "grep": "hello", "until": "hello", "timeout": 100}));
    gate.open();
    let receipt = client.finish(call);
    assert_has!(receipt, {"status": "completed", "evidence": "screen"});
    assert!(
        text(&receipt["output"])
            .contains(r#"heard [hello] with [--model=small] [{{ 1 + 1 }}] [] [] [{"model": "small"}]"#),
        "{receipt}"
    );
}

#[test]
fn keys_that_came_too_soon_are_pressed_once_more() {
    takes_prompts_once_past("+");
}

#[test]
fn keys_that_left_no_sign_are_pressed_once_more_after_a_probe() {
    takes_prompts_once_past("- +");
}

/// The parrot shows a draft with each of `signs` in turn, and each takes a line's end to get past.
fn takes_prompts_once_past(signs: &str) {
    let yard = yard_with_parrot().with_env("DRAFT_SIGNS", signs);
    let profile = "extends = 'parrot'\n[prompt]\nearly_try = { pause_ms = 0, too_soon = '(?m)^\\+ ‸$', probe = 'C-j' }";
    yard.write(yard.home.join(".ptyard/launchers/hasty.toml"), profile);
    let (mut client, gate) = (yard.connect(), yard.gate("turn-gate"));
    client.call("hasty_agent", json!({"session_name": "p", "timeout": 100}));
    for (turn, prompt) in ["one", "two"].into_iter().enumerate() {
        client.call("pty_send", json!({"session_id": "p", "text": prompt, "operation_id": prompt, "timeout": 0}));
        eventually(|| yard.count_lines("prompts") > turn);
        // This also waits until the daemon has seen it at work.
        let now = client.call("op_result", json!({"operation_ids": [prompt], "timeout": 0}));
        assert_has!(now["results"][0], {"status": "running"});
        gate.open();
        assert_has!(client.result(prompt), {"status": "completed"});
    }
    assert_eq!(yard.read("prompts"), "one\ntwo\n");
}

#[test]
fn a_process_that_has_just_started_gets_no_early_try() {
    let yard = yard_with_parrot();
    // A prompt that was given this pause would never arrive.
    let profile = "extends = 'parrot'\n[prompt]\nearly_try = { pause_ms = 3600000, too_soon = 'never', probe = 'C-j' }";
    yard.write(yard.home.join(".ptyard/launchers/hasty.toml"), profile);
    let (mut client, _gate) = (yard.connect(), yard.gate("turn-gate"));
    client.call("hasty_agent", json!({"prompt": "one", "timeout": 0}));
    eventually(|| yard.count_lines("prompts") == 1);
    client.call("hasty_agent", json!({"session_name": "p", "timeout": 100}));
    client.call("pty_send", json!({"session_id": "p", "text": "two", "timeout": 0}));
    eventually(|| yard.count_lines("prompts") == 2);
    assert_eq!(yard.read("prompts"), "one\ntwo\n");
}

#[test]
fn other_launchers_than_the_main_four_are_tools_only_where_installed() {
    let yard = Yard::new();
    let agents = || {
        let tools = yard.connect().request("tools/list", json!({}))["result"]["tools"].take();
        let names = tools.as_array().unwrap().iter().filter_map(|tool| text(&tool["name"]).strip_suffix("_agent"));
        names.map(String::from).collect::<Vec<_>>()
    };
    assert_eq!(agents(), ["claude", "codex", "composer", "grok"]);
    yard.install("gemini", "#!/bin/sh");
    assert_eq!(agents(), ["claude", "codex", "composer", "gemini", "grok"]);
}

#[test]
fn launchers_are_listed_and_checked_without_a_daemon() {
    let mut yard = yard_with_parrot();
    yard.write(yard.home.join(".ptyard/launchers/hasty.toml"), "extends = 'parrot'\npatience_ms = 2000");
    yard.write(yard.home.join(".ptyard/launchers/typo.toml"), "extends = 'parrot'\n[prompt]\nsumbit = 'Tab'");
    let listing = yard.cli(&["launchers"]);
    let lines = String::from_utf8(listing.stdout).unwrap();
    assert!(lines.contains("bin/parrot") && lines.contains("typo.toml, line 3, key `prompt.sumbit`"), "{lines}");
    assert_eq!(listing.status.code(), Some(1));

    let checked = yard.json(&["launchers", "check", "parrot"]);
    assert_has!(checked, {"state": "idle", "rule": 2, "version": "1.0"});
    assert_eq!(yard.read(text(&checked["recording"])), "\x1b]7501;state=idle\x07> ");
    yard.env.insert("STRANGE_SCREEN".into(), "1".into());
    assert_has!(yard.json(&["launchers", "check", "hasty"]), {"state": "unknown", "screen": "Press Enter to accept the new terms"});
    assert!(yard.processes("daemon").is_empty() && !yard.project.join("accepted").exists());
}

#[test]
fn a_turn_that_outlasts_its_call_is_a_task_that_any_server_can_finish() {
    let yard = yard_with_parrot();
    let (gate, mut first) = (yard.gate("turn-gate"), Client::start(&yard));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "0"},
        "io.modelcontextprotocol/clientCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}},
    });
    let arguments = json!({"prompt": "hello", "operation_id": "job", "timeout": 0});
    let begun = first.request("tools/call", json!({"name": "parrot_agent", "arguments": arguments, "_meta": meta}));
    assert_has!(begun["result"], {"resultType": "task", "taskId": "job", "status": "working"});
    drop(first);

    let mut second = Client::start(&yard);
    let mut cancel = |id: &str| second.request("tasks/cancel", json!({"taskId": id, "_meta": meta}));
    assert!(cancel("job")["result"].is_object());
    assert_has!(cancel("other")["error"], {"code": -32602});
    let mut get = |id: &str| second.request("tasks/get", json!({"taskId": id, "_meta": meta}));
    assert_has!(get("job")["result"], {"status": "working"});
    assert_has!(get("other")["error"], {"code": -32602});
    gate.open();
    assert!(yard.cli(&["result", "job"]).status.success());
    let done = get("job")["result"].take();
    assert_has!(done, {"status": "completed", "createdAt": begun["result"]["createdAt"]});
    assert_eq!(done["lastUpdatedAt"], get("job")["result"]["lastUpdatedAt"]);
    assert_has!(done["result"]["structuredContent"], {"operation_id": "job", "status": "completed"});
}

#[test]
fn preflight_refuses_what_the_launcher_cannot_do() {
    let yard = yard_with_parrot();
    let mut client = yard.connect();
    for (arguments, code, cause) in [
        (json!({"model": "smal"}), "preflight_failed", "smal is not listed"),
        (json!({"model": "--flag"}), "preflight_failed", "must be a name"),
        (json!({"access": "read-only"}), "preflight_failed", "cannot enforce"),
        (json!({"reasoning_effort": "high"}), "preflight_failed", "takes no reasoning_effort"),
        (json!({"cwd": "missing"}), "preflight_failed", "missing"),
        (json!({"prompt": " \n"}), "invalid_argument", "empty"),
        (json!({"prompt": "x".repeat((1 << 20) + 1)}), "too_large", "limit"),
        (json!({"worktree": true}), "preflight_failed", "not in a git repository"),
    ] {
        assert_error(&client.call("parrot_agent", arguments), code, cause);
    }
    yard.install("parrot", "#!/bin/sh\necho another program");
    assert_error(&client.call("parrot_agent", json!({})), "preflight_failed", "another program");
    assert!(client.sessions().is_empty());
}

#[test]
fn an_agent_that_has_drawn_nothing_yet_gets_more_patience() {
    let yard = yard_with_parrot().with_env("BLANK_UNTIL", "start-gate");
    yard.write(yard.home.join(".ptyard/launchers/hasty.toml"), "extends = 'parrot'\npatience_ms = 2000");
    let (gate, mut client) = (yard.gate("start-gate"), yard.connect());
    assert_has!(client.call("hasty_agent", json!({"operation_id": "x", "timeout": 3})), {"status": "queued"});
    gate.open();
    assert_has!(client.result("x"), {"status": "completed"});
}

#[test]
fn nothing_is_typed_into_a_screen_that_no_rule_knows() {
    let yard = yard_with_parrot().with_env("STRANGE_SCREEN", 1);
    yard.write(yard.home.join(".ptyard/launchers/hasty.toml"), "extends = 'parrot'\npatience_ms = 2000");
    let mut client = yard.connect();
    let refused = client
        .call("hasty_agent", json!({"prompt": "hello", "session_name": "p", "operation_id": "x", "timeout": 100}));
    assert_error(&refused, "not_ready", "nothing was typed");
    assert!(text(&refused["error"]["screen"]).contains("new terms"), "{refused}");
    assert!(!yard.project.join("accepted").exists());
    assert_has!(client.result("x"), {"status": "not_delivered", "reason": "not_ready"});
    assert_error(&client.close("p"), "not_found", "no session");
}

#[test]
fn a_prompt_that_gets_no_reaction_for_a_while_is_typed_once() {
    let yard = yard_with_parrot().with_env("SILENT_UNTIL", "silence");
    let (mut client, silence, gate) = (yard.connect(), yard.gate("silence"), yard.gate("turn-gate"));
    client.call("parrot_agent", json!({"session_name": "p", "timeout": 100}));
    let request = json!({"session_id": "p", "text": "hello", "operation_id": "x", "timeout": 5});
    assert_has!(client.call("pty_send", request), {"status": "running"});
    silence.open();
    eventually(|| yard.count_lines("prompts") == 1);
    // This has the supervisor see it at work.
    client.call("op_result", json!({"operation_ids": ["x"]}));
    gate.open();
    assert_has!(client.result("x"), {"status": "completed"});
    assert_eq!(yard.read("prompts"), "hello\n");
}
