//! Prompts and their ends.

use serde_json::json;

use super::{Worker, counted};
use crate::support::model::{Script, answer_to};
use crate::support::{assert_error, text};
use crate::{assert_has, launch};

pub fn launch_and_follow_up(mut w: Worker) {
    let effort = matches!(w.name, "codex" | "grok" | "claude").then_some("low");
    let first = w.start(json!({"model": w.other_model(), "reasoning_effort": effort}));
    let request = w.model.request("first");
    assert!(w.other_model().ends_with(&request.model), "{}", request.model);
    assert_eq!(request.body.to_string().contains(r#"effort":"low""#), effort.is_some());
    let second = w.converse("second, 日本語");
    assert_has!(second, {"conversation_id": first["conversation_id"], "background": null});
    assert!(w.model.request("second, 日本語").body.to_string().contains(&answer_to("first")));
    if w.has_record() {
        let usage = json!({"input_tokens": 100, "cached_input_tokens": 10, "output_tokens": 20});
        assert_has!(second, {"model": w.other_model(), "usage": usage, "altered": null});
    }

    // A silent turn, under the old answer.
    w.model.hold("third");
    w.post("third", None);
    w.model.request("third");
    assert_has!(w.call("pty_send", json!({"text": "third", "operation_id": "third", "timeout": 1})), {"status": "running"});
    let reading = w.call("pty_read", json!({}));
    let shown = text(&reading["output"]);
    assert_has!(reading, {"state": "busy"});
    assert!(shown.contains("third") && !shown.contains(['─', '│', '┃', '▀']) && !shown.contains("esc "), "{shown}");
    w.model.release("third");
    let third = w.client.result("third");
    w.assert_answers(&third, "third");

    let failed =
        w.send_scripted("bad", Script::Fail(400, json!({"type": "invalid_request_error", "message": "no good"})));
    assert_has!(failed, {"status": "failed", "reason": "api_error"});
    assert!(text(&failed["message"]).contains("no good"), "{failed}");
    assert_has!(w.client.close("w"), {"outcome": "closed", "survivors": null});
    assert_has!(w.client.result(first["operation_id"].clone()), {"output": first["output"]});
    assert_eq!(w.model.prompts()[..4], ["first", "second, 日本語", "third", "bad"]);
}

pub fn prompts_that_look_like_commands_reach_the_model(mut w: Worker) {
    w.start(json!({}));
    let prompts =
        ["!touch made", "/quit", " /help me", "exit", ":q", "ends in \\", "see @AGEN", "use $skill", "?", "y"];
    for (number, prompt) in (2..).zip(prompts) {
        let receipt = w.send(prompt);
        let seen = w.model.prompts();
        assert!(seen.len() == number && seen[number - 1].contains(prompt.trim()), "{prompt}: {seen:?} {receipt}");
        w.assert_answers(&receipt, &seen[number - 1]);
    }
    assert!(!w.yard.project.join("made").exists());
}

pub fn long_prompts_and_answers_arrive_exactly(mut w: Worker) {
    w.start(json!({}));
    let long = "0123456789abcde \u{3042}🎉ghijklm\n".repeat(2200) + "end";
    assert_has!(w.converse(&long), {"altered": null});
    assert_has!(w.send("a\x1b[201~\rb"), {"output": answer_to("a\nb")});
    let (seen, altered) = if w.name == "codex" { ("a\tb", None) } else { ("a    b", Some("tabs became spaces")) };
    assert_has!(w.send("a\tb"), {"output": answer_to(seen), "altered": altered});

    let long: String = (0..4_000).map(|line| format!("{line:08} 長い\tanswer é\n")).collect::<String>() + "END";
    let mut page = w.send_scripted("at length", Script::Say(long.clone()));
    let mut whole = text(&page["output"]).to_owned();
    while !page["next_offset"].is_null() {
        page =
            w.client.call("op_result", json!({"operation_ids": [page["operation_id"]], "offset": page["next_offset"]}))
                ["results"][0]
                .take();
        whole += text(&page["output"]);
    }
    assert!(whole == long);
    assert!(w.yard.cli(&["result", text(&page["operation_id"])]).stdout == format!("{long}\n").as_bytes());
}

pub fn prompts_are_not_judged_and_answers_are_redacted(mut w: Worker) {
    w.start(json!({"env": {"API_KEY": "hunter2"}}));
    w.converse("git reset --hard");
    assert_error(
        &w.call("pty_send", json!({"text": "\x1b[0m !git reset --hard", "verbatim": true})),
        "refused",
        "uncommitted",
    );

    let body = "u8Jq2LmZ4xWv7RtYb1NcK5sHd9FgP3aE6oVi".repeat(4);
    w.model.script("key", Script::Say(format!("It is sk-proj-{body} now")));
    let page = w.call("pty_send", json!({"text": "key", "max_chars": 30, "timeout": 100}));
    let rest =
        w.client.call("op_result", json!({"operation_ids": [page["operation_id"]], "offset": page["next_offset"]}));
    let whole = [text(&page["output"]), text(&rest["results"][0]["output"])].concat();
    assert_eq!(whole, "It is [openai-key redacted by ptyard] now");
    w.call("pty_read", json!({"cursor": 0, "until": "now", "timeout": 100}));
    for read in [
        json!({}),
        json!({"screen": true}),
        json!({"lines": "1:"}),
        json!({"cursor": 0, "raw": true, "max_chars": 900_000}),
    ] {
        let shown = w.call("pty_read", read.clone()).to_string();
        assert!(!shown.contains(&body[..12]), "{read}: {shown:.9000}");
    }
    assert!(
        String::from_utf8_lossy(&w.yard.cli(&["result", text(&page["operation_id"]), "--no-redact"]).stdout)
            .contains(&body)
    );
    assert!(!w.yard.stored(|_| true).contains("hunter2"));
}

pub fn failures_end_the_turn_with_their_reason(mut w: Worker) {
    w.start(json!({"env": {"CLAUDE_CODE_MAX_RETRIES": "0"}}));
    let limit = json!({"type": "usage_limit_reached", "message": "Limit reached. Try again at 9:05 PM.", "resets_at": 4_000_000_000_u64});
    let limited = w.send_scripted("limit", Script::Fail(429, limit));
    assert_has!(limited, {"status": "failed", "reason": "usage_limit", "evidence": "record", "output": null});
    assert!(text(&limited["resets"]).contains(':'), "{limited}");
    assert_has!(w.send_scripted("key", Script::Fail(401, json!({"message": "bad key"}))), {"status": "failed", "reason": "auth"});
    w.converse("again");
    w.client.close("w");

    let retries = w
        .yard
        .read(w.yard.home.join(".codex/config.toml"))
        .replace("stream_max_retries = 0", "stream_max_retries = 99");
    w.yard.write(w.yard.home.join(".codex/config.toml"), &retries);
    w.model.script("outage", Script::Fail(500, json!({"type": "api_error", "message": "down"})));
    let arguments = json!({"operation_id": "outage", "timeout": 0.2});
    let retrying = std::iter::repeat_with(|| w.launch("outage", arguments.clone()))
        .take(500)
        .find(|receipt| receipt["reason"].is_string());
    assert_has!(retrying.unwrap(), {"status": "running", "reason": "retrying"});
    w.model.script("outage", Script::Say("back".into()));
    assert_has!(w.client.result("outage"), {"status": "completed", "output": "back", "reason": null});
}

pub fn a_hook_that_rejects_the_prompt_fails_the_turn(mut w: Worker) {
    let hook = json!({"type": "command", "command": "if grep -q forbidden; then echo no way >&2; exit 2; fi"});
    let hooks = json!({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}).to_string();
    let file = match w.name {
        "codex" => ".codex/hooks.json",
        "claude" => ".claude/settings.json",
        _ => ".grok/hooks/guard.json",
    };
    w.yard.write(w.yard.home.join(file), &hooks);
    w.yard.write(
        w.yard.home.join(".ptyard/launchers/codex.toml"),
        "extends = 'codex'\nnew.args = ['--dangerously-bypass-hook-trust']",
    );
    w.start(json!({}));
    assert_has!(w.send("this is\nforbidden"), {"status": "failed", "reason": "not_accepted", "evidence": "record"});
    w.converse("allowed");
    assert_eq!(w.model.prompts(), ["first", "allowed"]);
}

pub fn an_interrupt_drops_the_queue_and_spares_an_idle_agent(mut w: Worker) {
    w.start(json!({}));
    w.model.hold("one");
    w.model.hold("three");
    w.post("one", None);
    w.model.request("one");
    assert_error(&w.post("no", Some("reject")), "busy", "queue");
    for prompt in ["two", "three", "four"] {
        assert_has!(w.post(prompt, Some("queue")), {"status": "queued"});
    }
    w.yard.kill_daemon();
    w.model.release("one");
    assert_has!(w.client.result("two"), {"output": answer_to("two")});
    w.model.request("three");
    assert_has!(w.client.press("w", &["C-c"]), {"status": "completed"});
    assert_has!(w.client.result("three"), {"status": "interrupted"});
    assert_has!(w.client.result("four"), {"status": "not_delivered"});

    // Passed on, these would quit it.
    for _ in 0..3 {
        assert_has!(w.client.press("w", &["C-c"]), {"status": "completed"});
    }
    w.post("four", None);
    assert_has!(w.client.result("four"), {"output": answer_to("four")});

    // This one has only just been sent, and may be handed back to the composer.
    w.model.hold("five\nlines");
    w.post("five\nlines", None);
    w.client.press("w", &["C-c"]);
    assert_has!(w.client.result("five\nlines"), {"status": "interrupted"});
    w.converse("six");

    // A caller's own draft is not ours to clear.
    w.client.press("w", &["h"]);
    assert_error(&w.client.press("w", &["Enter"]), "blocked", "pty_send");
    assert_error(&w.send("seven"), "blocked", "composer");
    w.client.press("w", &["C-c"]);
    w.converse("seven");
    let prompts = w.model.prompts().into_iter().filter(|prompt| !prompt.starts_with("five"));
    assert_eq!(prompts.collect::<Vec<_>>(), ["first", "one", "two", "three", "four", "six", "seven"]);
}

pub fn an_interjection_joins_the_turn_or_follows_it(mut w: Worker) {
    w.start(json!({"access": "full"}));
    let (started, gate) = (w.yard.gate("started"), w.yard.gate("gate"));
    let command = "echo > started; cat gate";
    let script = format!("await tools.exec_command({{cmd: {command:?}}})");
    w.model.script(
        "work",
        if w.name == "codex" { Script::Call("exec", script.into()) } else { Script::Run(command.into()) },
    );
    w.post("work", None);
    started.reached();
    w.post("later", Some("queue"));
    if w.is_grok() {
        assert_error(&w.post("also this", Some("steer")), "busy", "queue");
    }
    w.post("also this", None);
    if !w.is_grok() {
        assert_has!(w.call("pty_read", json!({"until": "also this", "timeout": 100})), {"evidence": "until"});
        w.yard.kill_daemon();
    }
    gate.open();
    let [work, interjection, later] = ["work", "also this", "later"].map(|id| w.client.result(id));
    w.assert_answers(&interjection, "also this");
    w.assert_answers(&later, "later");
    if w.is_grok() {
        assert_has!(work, {"status": "completed", "joined": null});
        assert_eq!(w.model.prompts(), ["first", "work", "later", "also this"]);
    } else {
        assert_has!(work, {"output": interjection["output"], "joined": ["also this"]});
        assert_has!(interjection, {"joined": ["work"], "model": work["model"]});
        assert_eq!(w.model.prompts(), ["first", "work", "also this", "later"]);
    }

    const MORE: &str = "and then\nthese\nfive\nshort\nlines";
    // With no tool call to follow, only Codex cuts the turn short for it.
    w.model.hold("think");
    w.post("think", None);
    w.model.request("think");
    w.post(MORE, None);
    if !w.is_grok() {
        w.call("pty_read", json!({"until": "and then", "timeout": 100}));
    }
    w.model.release("think");
    let [think, interjection] = ["think", MORE].map(|id| w.client.result(id));
    w.assert_answers(&interjection, MORE);
    w.assert_answers(&think, if think["joined"].is_null() { "think" } else { MORE });
    assert_eq!(think["joined"].is_null(), interjection["joined"].is_null());
}

pub fn verbatim_runs_its_own_commands(mut w: Worker) {
    w.start(json!({}));
    let verbatim =
        |w: &mut Worker, text: &str| w.call("pty_send", json!({"text": text, "verbatim": true, "timeout": 100}));
    let (command, shows) = match w.name {
        "codex" => ("/ps", "background terminals"),
        "claude" => ("/context", "tokens"),
        _ => ("/rename parser work", "parser work"),
    };
    let receipt = verbatim(&mut w, command);
    assert_has!(receipt, {"status": "completed", "evidence": "screen"});
    assert!(text(&receipt["output"]).contains(shows), "{receipt}");
    assert_error(&verbatim(&mut w, "/logout"), "invalid_argument", "settings");
    assert_error(&verbatim(&mut w, "/resume"), "invalid_argument", "conversation");

    let panel = match w.name {
        "codex" => "/status",
        "claude" => "/help",
        _ => "/session-info",
    };
    let open = verbatim(&mut w, panel);
    assert_has!(open["input"], {"choices": ["deny"]});
    w.client.press("w", &["C-c"]);
    assert_has!(w.client.result(open["operation_id"].clone()), {"status": "interrupted"});
    w.converse("second");
    assert_has!(verbatim(&mut w, "/quit"), {"status": "completed", "evidence": "exit"});
    assert_eq!(w.model.prompts(), ["first", "second"]);
}

pub fn background_work_is_reported_and_misleads_nothing(mut w: Worker) {
    w.start(json!({"access": "full"}));
    let gate = w.yard.gate("gate");
    let serve = Script::Steps(vec![
        Script::Background(format!("cat gate; {}", counted("served"))),
        Script::Say("serving".into()),
    ]);
    assert_has!(w.send_scripted("serve", serve), {"output": "serving", "background": ["shell"]});
    assert_has!(w.converse("meanwhile"), {"background": ["shell"]});
    // Some wake themselves for a turn now.
    gate.open();
    for number in 0..3 {
        w.converse(&format!("after {number}"));
    }

    w.model.hold("help me");
    let delegate = Script::Steps(vec![Script::Delegate("help me"), Script::Say("delegated".into())]);
    assert_has!(w.send_scripted("delegate", delegate), {"output": "delegated", "background": ["subagent"]});
    w.model.request("help me");
    if !w.is_grok() {
        assert_error(&w.call("agent_configure", json!({"reasoning_effort": "low"})), "busy", "background");
    }
    w.converse("while it helps");
    w.model.release("help me");
    for number in 3..6 {
        w.converse(&format!("after {number}"));
    }
}

pub fn agents_in_one_folder_each_get_their_own_answer(mut w: Worker) {
    let prompts: Vec<String> = (0..4).map(|number| format!("task {number}")).collect();
    let tool = w.tool();
    let calls: Vec<u64> = prompts.iter().map(|prompt| w.client.begin(&tool, launch(prompt, json!({})))).collect();
    for (call, prompt) in calls.into_iter().zip(&prompts) {
        let receipt = w.client.finish(call);
        w.assert_answers(&receipt, prompt);
    }
    let mut seen = w.model.prompts();
    seen.sort();
    assert_eq!(seen, prompts);
}

pub fn two_hundred_turns_under_load(mut w: Worker) {
    w.client.load_the_machine();
    w.start(json!({}));
    let mut sent = vec!["first".to_owned()];
    for turn in 0..200 {
        // A repeated prompt has an answer of its own too.
        let (prompt, answer) = (format!("turn {}", turn / 2), format!("answer {turn}"));
        assert_has!(w.send_scripted(&prompt, Script::Say(answer.clone())), {"status": "completed", "output": answer, "replayed": null});
        sent.push(prompt);
    }
    assert_eq!(w.model.prompts(), sent);
}

pub fn an_interrupt_drops_what_is_queued_behind_an_interjection(mut w: Worker) {
    w.start(json!({}));
    ["work", "also this"].iter().for_each(|prompt| w.model.hold(prompt));
    w.post("work", None);
    w.model.request("work");
    w.post("also this", None);
    w.post("later", Some("queue"));
    if !w.is_grok() {
        w.call("pty_read", json!({"until": "also this", "timeout": 100}));
    }
    w.client.press("w", &["C-c"]);
    assert_has!(w.client.result("work"), {"status": "interrupted"});
    w.model.release("also this");
    assert_has!(w.client.result("later"), {"status": "not_delivered"});
}

/// It reads the paste long after the pause before Enter would have ended.
pub fn a_stalled_agent_still_takes_its_prompt(mut w: Worker) {
    w.start(json!({}));
    let prompt = json!({"text": "second\n\n", "operation_id": "x", "timeout": 1});
    let stalled = w.while_stalled(|w| w.call("pty_send", prompt));
    assert_has!(stalled, {"evidence": "timeout"});
    assert_has!(w.client.result("x"), {"status": "completed"});
    assert!(w.model.prompts().iter().any(|prompt| prompt.trim() == "second"));
    w.converse(&["a paste that it shows as a placeholder"; 40].join("\n"));
}

pub fn an_enter_that_came_too_soon_loses_no_prompt(mut w: Worker) {
    let hasty = format!("extends = '{}'\nprompt.early_try.pause_ms = 0", w.name);
    w.yard.write(w.yard.home.join(format!(".ptyard/launchers/{}.toml", w.name)), &hasty);
    w.start(json!({}));
    for prompt in ["one line", "\n\nafter blank lines"] {
        assert_has!(w.send(prompt), {"status": "completed"});
        assert_eq!(w.model.prompts().iter().filter(|sent| sent.trim() == prompt.trim()).count(), 1);
        // A prompt that follows a second Enter gets the full pause.
        w.converse(&format!("and then {}", prompt.trim()));
    }
}
