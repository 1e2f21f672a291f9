//! Starting, changing, dying and going on.

use serde_json::json;

use super::Worker;
use crate::assert_has;
use crate::support::model::{Script, answer_to};
use crate::support::vendors::{codex_config, installed};
use crate::support::{assert_error, descendants, kill, text, wait_for_exit};

pub fn failed_preflight_leaves_no_session(mut w: Worker) {
    let all =
        json!({"cwd": "missing", "env": {"PATH": "/nowhere"}, "reasoning_effort": "extreme", "operation_id": "x"});
    let refused = w.launch("hi", all);
    ["cwd", "executable", "reasoning_effort"]
        .iter()
        .for_each(|cause| assert_error(&refused, "preflight_failed", cause));
    let unknown = json!({"resume": "01a2d583-bbf3-7f70-b7c1-abf818a0468a"});
    assert_error(&w.launch("hi", unknown), "preflight_failed", "no conversation");
    assert_error(&w.launch("hi", json!({"resume": "../x"})), "invalid_argument", "conversation_id");

    let config = w.yard.home.join(".codex/config.toml");
    w.yard.write(&config, "");
    let logged_out = json!({"operation_id": "x", "env": {"XAI_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": ""}});
    assert_error(&w.launch("hi", logged_out), "preflight_failed", "not logged in");
    w.yard.write(&config, &codex_config(&w.model));
    assert!(w.client.sessions().is_empty());
    w.yard.processes("holder").into_iter().for_each(wait_for_exit);

    w.start(json!({"operation_id": "x"}));
    w.client.close("w");
    if w.is_grok() {
        assert_error(&w.launch("hi", json!({"model": "grok-4"})), "preflight_failed", "does not list grok-4");
    }
    if w.name == "composer" {
        assert_error(&w.launch("hi", json!({"reasoning_effort": "low"})), "preflight_failed", "reasoning_effort");
        w.start(json!({}));
        w.client.close("w");
        // The list that preflight remembers is now out of date.
        w.model.unlist(w.other_model());
        std::fs::remove_file(w.yard.home.join(".grok/models_cache.json")).unwrap();
        assert_error(&w.launch("hi", json!({})), "preflight_failed", "another model");
        w.yard.kill_daemon();
        assert_error(&w.launch("hi", json!({})), "preflight_failed", "does not list grok-composer");
    }
    assert!(!w.model.prompts().contains(&"hi".into()));
}

pub fn access_is_enforced(mut w: Worker) {
    // Sandboxes leave the temporary folders open, and the scratch installation is in one.
    let folder = tempfile::tempdir_in(installed()).unwrap();
    for (access, may_write) in [("read-only", false), ("workspace", true), ("full", true)] {
        let file = folder.path().join(access);
        let write = match w.name {
            "codex" => {
                Script::Call("exec", format!("text(await tools.exec_command({{cmd: 'echo > {access}'}}))").into())
            }
            "claude" => Script::Call("Write", json!({"file_path": file, "content": "x"})),
            _ => Script::Call("write", json!({"file_path": file, "content": "x"})),
        };
        w.model.script(access, write);
        let mut receipt = w.launch(access, json!({"access": access, "cwd": folder.path()}));
        if !may_write && receipt["status"] == "needs_input" {
            receipt = w.answer(&receipt, "approve");
        }
        assert_has!(receipt, {"status": "completed"});
        assert_eq!(file.exists(), may_write, "{receipt}");
        w.client.close("w");
    }
}

pub fn a_crash_fails_the_turn_and_the_conversation_resumes(mut w: Worker) {
    let conversation = w.start(json!({}))["conversation_id"].clone();
    assert_error(&w.launch("rival", json!({"resume": conversation, "session_name": "r"})), "conflict", "\"w\"");
    w.model.hold("doomed");
    w.post("doomed", None);
    w.model.request("doomed");
    w.client.press("w", &["x"]);
    descendants(w.yard.processes("holder")[0]).into_iter().for_each(kill);
    assert_has!(w.client.result("doomed"), {"status": "failed", "reason": "exited", "conversation_id": conversation});
    assert_error(&w.send("touch made"), "session_exited", "nothing was typed");

    // Of two at once, one gets it.
    let tool = w.tool();
    let calls = ["w", "r"].map(|name| {
        w.client.begin(&tool, crate::launch("go on", json!({"resume": conversation, "session_name": name})))
    });
    let mut receipts = calls.map(|call| w.client.finish(call));
    receipts.sort_by_key(|receipt| receipt["error"].is_object());
    assert_has!(receipts[0], {"output": answer_to("go on"), "conversation_id": conversation});
    assert_error(&receipts[1], "conflict", "pty_send");
    assert!(w.model.request("go on").body.to_string().contains(&answer_to("first")));
    assert_eq!(w.model.prompts(), ["first", "doomed", "go on"]);
}

pub fn a_conversation_outlives_the_machine(mut w: Worker) {
    w.yard.write("below/file", "");
    let conversation = w.start(json!({"cwd": "below"}))["conversation_id"].clone();
    w.model.hold("cut short");
    w.post("cut short", None);
    w.model.request("cut short");
    w.client.press("w", &["x"]);
    w.yard.kill_everything();

    assert_has!(w.client.result("cut short"), {"status": "interrupted", "conversation_id": conversation});
    assert_has!(w.client.sessions()[0], {"state": "exited", "conversation_id": conversation});
    let resumed =
        w.yard.json(&["agent", w.name, "go on", "--trust", "--session-name=w", "--resume", text(&conversation)]);
    assert_has!(resumed, {"output": answer_to("go on"), "conversation_id": conversation});
    assert_has!(w.client.sessions()[0], {"cwd": w.yard.project.join("below")});
    assert!(w.model.request("go on").body.to_string().contains(&answer_to("first")));
    assert_eq!(w.model.prompts(), ["first", "cut short", "go on"]);
}

pub fn the_model_changes_or_the_reason_is_given(mut w: Worker) {
    let change = json!({"model": if w.is_grok() { "grok-4.5" } else { w.other_model() }, "reasoning_effort": "low"});
    assert_has!(w.client.call(&w.tool(), json!({"session_name": "w", "trust": true, "timeout": 100})), {"status": "completed"});
    assert_error(&w.call("agent_configure", json!({"reasoning_effort": "extreme"})), "preflight_failed", "extreme");
    if w.is_grok() {
        // Before its first turn there is no conversation to keep.
        assert_has!(w.call("agent_configure", change.clone()), {"status": "completed"});
        let first = w.converse("first");
        assert_has!(first, {"model": "grok-4.5"});
        assert_error(&w.call("agent_configure", json!({"model": "grok-4.6"})), "invalid_argument", "config.toml");
        w.client.close("w");
        return assert_error(
            &w.launch("more", json!({"resume": first["conversation_id"], "model": "grok-4.6"})),
            "preflight_failed",
            "config.toml",
        );
    }
    assert_has!(w.call("agent_configure", json!({"reasoning_effort": "high"})), {"status": "completed"});
    w.model.hold("first");
    w.post("first", None);
    assert!(w.model.request("first").body.to_string().contains(r#"effort":"high""#));
    assert_error(&w.call("agent_configure", change.clone()), "busy", "not idle");
    w.model.release("first");
    let conversation = w.client.result("first")["conversation_id"].clone();

    assert_has!(w.call("agent_configure", change), {"status": "completed", "conversation_id": conversation});
    assert_has!(w.converse("second"), {"model": w.other_model(), "conversation_id": conversation});
    let body = w.model.request("second").body.to_string();
    assert!(body.contains(&answer_to("first")) && body.contains(r#"effort":"low""#));
}

pub fn a_restart_keeps_the_conversation_and_its_limits(mut w: Worker) {
    let conversation = w.start(json!({"access": "read-only"}))["conversation_id"].clone();
    let tools = w.model.request("first").body["tools"].take();
    assert_has!(w.call("agent_configure", json!({"model": w.other_model()})), {"status": "completed"});
    w.converse("second");
    w.client.close("w");
    let resumed = w.launch("third", json!({"resume": conversation}));
    w.assert_answers(&resumed, "third");
    let request = w.model.request("third");
    assert!(request.body.to_string().contains(&answer_to("first")) && request.model == w.other_model());
    assert!(request.body["tools"].as_array().map(Vec::len) <= tools.as_array().map(Vec::len), "it has gained tools");
}

/// A record never says that a sub-agent has died with its agent.
pub fn a_resumed_agent_has_no_subagents(mut w: Worker) {
    let conversation = w.start(json!({"access": "full"}))["conversation_id"].take();
    w.model.hold("help me");
    w.send_scripted("delegate", Script::Steps(vec![Script::Delegate("help me"), Script::Say("delegated".into())]));
    w.model.request("help me");
    w.yard.kill_everything();
    assert_has!(w.launch("resumed", json!({"resume": conversation})), {"status": "completed"});
    assert_has!(w.call("agent_configure", json!({"reasoning_effort": "low"})), {"status": "completed"});
}
