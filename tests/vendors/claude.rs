//! Claude Code as a worker.

use serde_json::json;

use crate::support::model::{Script, answer_to};
use crate::support::vendors::yard_with_vendors;
use crate::support::{assert_error, text};
use crate::{assert_has, launch};

#[test]
fn turns_are_read_from_its_record() {
    let (yard, model) = yard_with_vendors();
    // This hides the line on screen that the record's end of a turn stands for.
    yard.write(yard.home.join(".claude/settings.json"), r#"{"showTurnDuration": false}"#);
    let mut client = yard.connect();
    let first = client.call("claude_agent", launch("first\n日本語", json!({"session_name": "c", "model": "sonnet"})));
    let usage = json!({"input_tokens": 100, "cached_input_tokens": 10, "output_tokens": 20});
    assert_has!(first, {"status": "completed", "evidence": "record", "output": answer_to("first\n日本語"), "usage": usage, "altered": null});
    assert!(text(&model.request("first\n日本語").body["model"]).contains("sonnet"));

    assert_has!(client.send_to("c", "a\tb"), {"output": answer_to("a    b"), "altered": "tabs became spaces", "conversation_id": first["conversation_id"]});
    for command in ["!touch made", "/exit", "exit", "ends in \\"] {
        assert_has!(client.send_to("c", command), {"status": "completed"});
        assert!(model.prompts().last().unwrap().contains(command));
    }
    model.script("bad", Script::Fail(400, json!({"type": "invalid_request_error", "message": "no good"})));
    let failed = client.send_to("c", "bad");
    assert_has!(failed, {"status": "failed", "reason": "api_error"});
    assert!(text(&failed["message"]).contains("no good"));
}

#[test]
fn its_dialogs_hold_the_operation_and_block_sends() {
    let (yard, model) = yard_with_vendors();
    let mut client = yard.connect();
    let untrusted = client.call("claude_agent", launch("held", json!({"session_name": "u", "trust": false})));
    assert_has!(untrusted["input"], {"kind": "trust"});
    assert_error(&client.send_to("u", "yes"), "blocked", "dialog");

    yard.write(yard.home.join(".claude/settings.json"), r#"{"permissions": {"defaultMode": "default"}}"#);
    model.script("make a file", Script::Call("Bash", json!({"command": "touch made"})));
    let asking = client.call("claude_agent", launch("make a file", json!({"session_name": "c"})));
    assert_has!(asking["input"], {"kind": "approval"});
    assert!(text(&asking["input"]["text"]).contains("touch made"));
    assert_error(&client.press("c", &["Enter"]), "blocked", "approve");
    client.press("c", &["C-c"]);
    assert_has!(client.result(asking["operation_id"].clone()), {"status": "interrupted", "evidence": "record"});
    assert!(!yard.project.join("made").exists());
    assert_eq!(model.prompts(), ["make a file"]);
}

#[test]
fn a_missing_login_fails_preflight() {
    let (mut yard, _model) = yard_with_vendors();
    yard.env.remove("ANTHROPIC_AUTH_TOKEN");
    let mut client = yard.connect();
    assert_error(&client.call("claude_agent", launch("hi", json!({}))), "preflight_failed", "not logged in");
    assert!(client.sessions().is_empty());
}
