//! The launcher machinery, through a user's own profile for a stand-in TUI.

use serde_json::json;

use crate::assert_has;
use crate::support::{Yard, assert_error, text};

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
        (json!({"worktree": true}), "invalid_argument", "worktree"),
    ] {
        assert_error(&client.call("parrot_agent", arguments), code, cause);
    }
    yard.install("parrot", "#!/bin/sh\necho another program");
    assert_error(&client.call("parrot_agent", json!({})), "preflight_failed", "another program");
    assert!(client.sessions().is_empty());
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
