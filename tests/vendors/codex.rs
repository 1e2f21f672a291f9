//! Codex as a worker.

use serde_json::json;

use crate::support::model::{Script, answer_to};
use crate::support::vendors::{codex_config, yard_with_vendors};
use crate::support::{Yard, assert_error, kill, text, wait_for_exit};
use crate::{assert_has, launch};

/// The user's config without the notes that Codex keeps there by itself.
fn settings(yard: &Yard) -> toml::Table {
    let mut config: toml::Table = yard.read(yard.home.join(".codex/config.toml")).parse().unwrap();
    config.remove("tui");
    config
}

#[test]
fn a_conversation_from_launch_to_close() {
    let (yard, model) = yard_with_vendors();
    let (mut client, before) = (yard.connect(), settings(&yard));
    // This model has an upgrade, whose screen would rewrite the user's config.
    let options =
        json!({"session_name": "c", "model": "gpt-5.6-sol", "reasoning_effort": "high", "access": "read-only"});
    let first = client.call("codex_agent", launch("first", options));
    let usage = json!({"input_tokens": 100, "cached_input_tokens": 10, "output_tokens": 20});
    assert_has!(first, {"status": "completed", "evidence": "record", "output": answer_to("first"), "model": "gpt-5.6-sol", "usage": usage});
    let body = model.request("first").body;
    assert_eq!((text(&body["model"]), text(&body["reasoning"]["effort"])), ("gpt-5.6-sol", "high"));
    assert!(body.to_string().contains("read-only"));

    assert_has!(client.send_to("c", "first"), {"replayed": null, "usage": usage, "conversation_id": first["conversation_id"]});
    assert_eq!(model.prompts(), ["first", "first"]);
    assert_has!(client.sessions()[0], {"session_id": "c", "launcher": "codex"});

    assert_has!(client.close("c"), {"outcome": "closed"});
    assert_has!(client.close("c"), {"outcome": "already_closed"});
    assert_has!(client.result(first["operation_id"].clone()), {"status": "completed", "output": answer_to("first")});
    assert!(
        text(&client.call("pty_read", json!({"session_id": "c", "raw": true, "max_chars": 1_000_000}))["output"])
            .contains("OpenAI Codex")
    );
    assert_error(&client.send_to("c", "more"), "session_exited", "closed");
    assert_eq!(settings(&yard), before);
}

#[test]
fn eight_agents_in_one_folder_each_get_their_own_answer() {
    let (yard, model) = yard_with_vendors();
    let mut client = yard.connect();
    let prompts: Vec<String> = (0..8).map(|number| format!("task {number}")).collect();
    let calls: Vec<u64> = prompts.iter().map(|prompt| client.begin("codex_agent", launch(prompt, json!({})))).collect();
    for (call, prompt) in calls.into_iter().zip(&prompts) {
        assert_has!(client.finish(call), {"status": "completed", "output": answer_to(prompt)});
    }
    let mut seen = model.prompts();
    seen.sort();
    assert_eq!(seen, prompts);
}

#[test]
fn a_hundred_launches_lose_no_prompt() {
    let (yard, model) = yard_with_vendors();
    let prompts: Vec<String> = (0..100).map(|number| format!("task {number}")).collect();
    for prompt in &prompts {
        let finished = yard.cli(&["agent", "codex", prompt, "--trust"]);
        assert!(
            finished.status.success() && finished.stdout == format!("{}\n", answer_to(prompt)).as_bytes(),
            "{finished:?}"
        );
    }
    assert_eq!(model.prompts(), prompts);
    assert!(yard.connect().sessions().is_empty());
}

#[test]
fn prompts_and_answers_arrive_exactly() {
    let (yard, model) = yard_with_vendors();
    let mut client = yard.connect();
    let japanese = "次のコードを直して：\n\tif (値 > 0) {\n\t\t返す（「はい」）🎉\n\n\t}\n以上。";
    let large = "0123456789abcde\t\u{3042}ghijklmnopq\n".repeat(2200)[..65535].to_owned() + "!";
    assert_has!(client.call("codex_agent", launch(japanese, json!({"session_name": "c"}))), {"output": answer_to(japanese), "altered": null});
    let like_commands = ["!touch made", "/quit", "/status", "exit", "see @READ", "ends in \\", "use $skill", "?"];
    for prompt in [large.as_str()].iter().chain(&like_commands) {
        assert_has!(client.send_to("c", prompt), {"status": "completed", "output": answer_to(prompt), "altered": null});
    }
    let image = yard.project.join("dot.gif");
    std::fs::write(&image, b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;")
        .unwrap();
    assert_has!(client.send_to("c", image.to_str().unwrap()), {"output": answer_to(&format!("\u{2800}{}", image.display()))});
    assert_has!(client.send_to("c", "a\x1b[201~\rb"), {"output": answer_to("a\nb")});

    let long: String = (0..40_000).map(|line| format!("{line:08} 長い\tanswer é\n")).collect::<String>() + "END";
    assert!(long.len() > 1_000_000);
    model.script("at length", Script::Say(long.clone()));
    let mut page = client.send_to("c", "at length");
    let mut whole = text(&page["output"]).to_owned();
    while !page["next_offset"].is_null() {
        page = client.call("op_result", json!({"operation_ids": [page["operation_id"]], "offset": page["next_offset"]}))["results"][0].take();
        whole += text(&page["output"]);
    }
    assert!(whole == long);
    assert!(yard.cli(&["result", text(&page["operation_id"])]).stdout == format!("{long}\n").as_bytes());
}

#[test]
fn failures_end_the_turn_with_their_reason() {
    let (yard, model) = yard_with_vendors();
    let mut client = yard.connect();
    assert_has!(client.call("codex_agent", json!({"session_name": "c", "trust": true, "timeout": 100})), {"status": "completed"});
    for (status, error, reason, words) in [
        (429, json!({"type": "usage_limit_reached", "plan_type": "plus"}), "usage_limit", "usage limit"),
        (400, json!({"type": "invalid_request_error", "message": "no good"}), "api_error", "no good"),
        (401, json!({"message": "bad key"}), "auth", "bad key"),
    ] {
        model.script(reason, Script::Fail(status, error));
        let failed = client.send_to("c", reason);
        assert_has!(failed, {"status": "failed", "reason": reason, "evidence": "record", "output": null});
        assert!(text(&failed["message"]).contains(words), "{failed}");
    }
    assert_has!(client.send_to("c", "again"), {"status": "completed"});
}

#[test]
fn failed_preflight_leaves_no_session_and_frees_the_id() {
    let (yard, model) = yard_with_vendors();
    let mut client = yard.connect();
    let mut attempt = |more| client.call("codex_agent", launch("hi", more));
    let both = attempt(
        json!({"cwd": "missing", "env": {"PATH": "/nowhere"}, "reasoning_effort": "extreme", "operation_id": "x"}),
    );
    ["cwd", "executable", "reasoning_effort"].iter().for_each(|cause| assert_error(&both, "preflight_failed", cause));

    yard.write(yard.home.join(".codex/config.toml"), "");
    assert_error(&attempt(json!({"operation_id": "x", "session_name": "c"})), "preflight_failed", "not logged in");
    yard.write(yard.home.join(".codex/config.toml"), "this is not TOML");
    let broken = attempt(json!({"operation_id": "x", "session_name": "c"}));
    assert_error(&broken, "not_ready", "exited");
    assert!(text(&broken["error"]["screen"]).contains("config.toml"), "{broken}");
    assert!(client.sessions().is_empty());
    yard.processes("holder").into_iter().for_each(wait_for_exit);

    yard.write(yard.home.join(".codex/config.toml"), &codex_config(&model));
    assert_has!(client.call("codex_agent", launch("other", json!({"operation_id": "x"}))), {"output": answer_to("other")});
}

#[test]
fn the_trust_screen_holds_the_prompt() {
    let (yard, model) = yard_with_vendors();
    let (mut client, before) = (yard.connect(), settings(&yard));
    let request = launch("held", json!({"trust": false}));
    let held = client.call("codex_agent", request.clone());
    assert_has!(held, {"status": "needs_input"});
    assert_has!(held["input"], {"kind": "trust"});
    let session = text(&held["session_id"]);
    assert_has!(client.call("codex_agent", request), {"operation_id": held["operation_id"], "replayed": true});
    assert_error(&client.send_to(session, "1"), "blocked", "dialog");
    assert_error(&client.press(session, &["Enter"]), "blocked", "approve");
    assert_has!(client.sessions()[0], {"state": "needs_input"});
    client.close(session);
    assert_has!(client.result(held["operation_id"].clone()), {"status": "not_delivered", "reason": "closed"});
    assert_eq!((model.prompts().len(), settings(&yard)), (0, before));
}

#[test]
fn trust_holds_for_any_folder_name_and_below_a_repositorys_root() {
    let (yard, _model) = yard_with_vendors();
    let folder = "sub/it's \"a\" {{ name }} = 日本\\";
    yard.write(format!("{folder}/file"), "");
    assert_has!(yard.connect().call("codex_agent", launch("hi", json!({"cwd": folder}))), {"output": answer_to("hi")});
}

#[test]
fn an_approval_blocks_typing_and_can_be_declined() {
    let (yard, model) = yard_with_vendors();
    let script = r#"text(await tools.exec_command({cmd: "touch made", sandbox_permissions: "require_escalated", justification: "needed"}))"#;
    model.script("make a file", Script::Call("exec", script.into()));
    let mut client = yard.connect();
    let asking = client.call("codex_agent", launch("make a file", json!({"session_name": "c"})));
    assert_has!(asking["input"], {"kind": "approval"});
    assert!(text(&asking["input"]["text"]).contains("$ touch made"), "{asking}");
    assert_error(&client.send_to("c", "y"), "blocked", "dialog");
    assert_error(&client.press("c", &["y"]), "blocked", "approve");
    assert_has!(client.press("c", &["C-c"]), {"status": "completed"});
    assert_has!(client.result(asking["operation_id"].clone()), {"status": "interrupted"});
    assert!(!yard.project.join("made").exists());
}

#[test]
fn prompts_queue_behind_a_turn_and_an_interrupt_drops_them() {
    let (yard, model) = yard_with_vendors();
    let mut client = yard.connect();
    let send = |text: &str| json!({"session_id": "c", "text": text, "timeout": 0, "operation_id": text});
    model.hold("one");
    client.call("codex_agent", launch("one", json!({"session_name": "c", "timeout": 0})));
    model.request("one");
    assert_error(
        &client.call("pty_send", json!({"session_id": "c", "text": "no", "when_busy": "reject"})),
        "busy",
        "queue",
    );
    model.hold("three");
    for prompt in ["two", "three", "four"] {
        assert_has!(client.call("pty_send", send(prompt)), {"status": "queued"});
    }
    yard.kill_daemon();
    model.release("one");
    assert_has!(client.result("two"), {"output": answer_to("two")});
    model.request("three");
    client.call("pty_read", json!({"session_id": "c", "until": "esc to interrupt", "timeout": 100}));
    assert_has!(client.press("c", &["C-c"]), {"status": "completed"});
    assert_has!(client.result("three"), {"status": "interrupted"});
    assert_has!(client.result("four"), {"status": "not_delivered"});

    // Passed on, this would quit an idle Codex.
    client.press("c", &["C-c"]);
    client.call("pty_send", send("four"));
    assert_has!(client.result("four"), {"output": answer_to("four")});
    assert_eq!(model.prompts(), ["one", "two", "three", "four"]);
}

#[test]
fn an_interrupt_finds_a_turn_that_has_only_just_been_sent() {
    let (yard, model) = yard_with_vendors();
    let mut client = yard.connect();
    client.call("codex_agent", launch("first", json!({"session_name": "c"})));
    assert_error(&client.press("c", &["Enter"]), "blocked", "pty_send");
    model.hold("second");
    client.call("pty_send", json!({"session_id": "c", "text": "second", "timeout": 0, "operation_id": "second"}));
    assert_has!(client.press("c", &["C-c"]), {"status": "completed"});
    assert_has!(client.result("second"), {"status": "interrupted"});
}

#[test]
fn a_crash_fails_the_turn_and_takes_no_more_prompts() {
    let (yard, model) = yard_with_vendors();
    let mut client = yard.connect();
    model.hold("doomed");
    let call = client.begin("codex_agent", launch("doomed", json!({"session_name": "c"})));
    model.request("doomed");
    let child_of =
        |pid: i32| yard.read(format!("/proc/{pid}/task/{pid}/children")).split(' ').next().unwrap().parse().unwrap();
    kill(child_of(yard.processes("holder")[0]));
    assert_has!(client.finish(call), {"status": "failed", "reason": "exited"});
    assert_error(&client.send_to("c", "touch made"), "session_exited", "137");
}
