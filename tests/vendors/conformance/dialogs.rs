//! Approvals, questions and trust.

use serde_json::json;

use super::{Worker, counted};
use crate::assert_has;
use crate::support::model::Script;
use crate::support::{assert_error, eventually, text};

pub fn an_approval_is_for_one_command_once(mut w: Worker) {
    let run = || Script::Run(counted("made"));
    w.model.script("thrice", Script::Steps(vec![run(), run(), run()]));
    let first = w.launch("thrice", json!({}));
    assert_has!(first, {"status": "needs_input"});
    assert_has!(first["input"], {"kind": "approval", "choices": ["approve", "deny"], "command": w.has_record().then(|| counted("made"))});
    assert!(text(&first["input"]["text"]).contains(&counted("made")), "{first}");
    assert_error(&w.send("y"), "blocked", "agent_answer");
    assert_error(&w.client.press("w", &["Enter"]), "blocked", "approve");
    assert_error(&w.answer(&first, "2"), "invalid_argument", "approve, deny");
    assert_error(&w.answer(&json!({"input": {"request_id": "other"}}), "approve"), "conflict", "Another request");
    w.yard.kill_daemon();
    assert_has!(w.client.result(first["operation_id"].clone()), {"input": first["input"]});
    assert_has!(w.call("pty_read", json!({})), {"state": "needs_input", "input": first["input"]});
    assert_eq!(w.runs("made"), 0);

    // The same command again is another request, which no repeat of the first answer reaches.
    let second = w.answer(&first, "approve");
    assert_has!(second, {"status": "needs_input", "operation_id": first["operation_id"]});
    assert_ne!(second["input"]["request_id"], first["input"]["request_id"]);
    assert_has!(w.answer(&first, "approve"), {"replayed": true, "input": second["input"]});
    assert_error(&w.answer(&first, "deny"), "conflict", "already");
    assert_eq!(w.runs("made"), 1);

    let third = w.answer(&second, "approve");
    assert_has!(third, {"status": "needs_input"});
    assert_has!(w.answer(&third, "deny"), {"status": "interrupted", "operation_id": first["operation_id"]});
    assert_eq!(w.runs("made"), 2);
    let last = w.send_scripted("once more", Script::Steps(vec![run(), Script::Say("all done".into())]));
    let done = w.answer(&last, "approve");
    assert_has!(done, {"status": "completed"});
    assert!(text(&done["output"]).contains("all done") && w.runs("made") == 3, "{done}");
}

pub fn an_approval_shows_the_guards_verdict_and_obeys_policy(mut w: Worker) {
    w.model.script("tidy", Script::Run("git reset --hard".into()));
    let asking = w.launch("tidy", json!({}));
    assert_has!(asking["input"]["guard"], {"allowed": false, "rule": "git-discard"});
    w.yard.write(w.yard.home.join(".ptyard/config.toml"), "guard.deny = ['git reset']");
    assert_has!(w.call("pty_read", json!({}))["input"]["guard"], {"rule": "policy-deny"});
    assert_error(&w.answer(&asking, "approve"), "refused", "cannot be confirmed");
    assert_has!(w.answer(&asking, "deny"), {"status": "interrupted"});
}

pub fn a_question_takes_a_label_or_text(mut w: Worker) {
    let config = w.yard.home.join(".codex/config.toml");
    w.yard.write(&config, &(w.yard.read(&config) + "[features]\ndefault_mode_request_user_input = true\n"));
    w.model.script("ask", Script::Steps(vec![Script::Ask; 3]));
    let first = w.launch("ask", json!({}));
    assert_has!(first["input"], {"kind": "question"});
    assert!(text(&first["input"]["text"]).contains("Which colour?"), "{first}");
    assert_eq!(first["input"]["choices"].as_array().unwrap()[..2], ["Red", "Blue"]);
    assert_error(&w.send("Red"), "blocked", "dialog");
    assert_error(&w.answer(&first, "Green"), "invalid_argument", "Red, Blue");

    let second = w.answer(&first, "blue");
    let third = w.call(
        "agent_answer",
        json!({"request_id": second["input"]["request_id"], "text": "1 mauve, 紫", "timeout": 100}),
    );
    assert_has!(third, {"status": "needs_input"});
    let results = w.model.request("ask").tool_results;
    assert!(
        results[0].contains("Blue") && results[1].contains("1 mauve, 紫") && !results[1].contains("Red"),
        "{results:?}"
    );
    let dismissed = w.answer(&third, "deny");
    assert!(["interrupted", "completed"].contains(&text(&dismissed["status"])), "{dismissed}");
    w.converse("next");
}

pub fn an_answer_that_quotes_a_dialog_is_no_dialog(mut w: Worker) {
    w.model.script("make it", Script::Run(counted("made")));
    let asking = w.launch("make it", json!({}));
    let screen = w.call("pty_read", json!({"screen": true}));
    assert_has!(w.client.press("w", &["C-c"]), {"status": "completed"});
    assert_has!(w.client.result(asking["operation_id"].clone()), {"status": "interrupted"});

    // Gemini would take the long rules of a frame for a model that is stuck in a loop.
    let shown = if w.name == "gemini" { &asking["input"]["text"] } else { &screen["output"] };
    let quotation = format!("```\n{}\n```\nTrust this folder? esc to interrupt", text(shown).trim_end());
    assert_has!(w.send_scripted("quote it", Script::Say(quotation)), {"status": "completed"});
    assert_has!(w.call("pty_read", json!({})), {"state": "idle", "input": null});
    w.converse("next");
    assert_eq!(w.runs("made"), 0);
}

pub fn trust_is_asked_for_and_holds_for_one_launch(mut w: Worker) {
    let untrusted = |name: &str| json!({"trust": false, "session_name": name, "env": {"NOTE": "kept"}});
    if w.name == "opencode" {
        w.yard.write(".opencode/plugins/theirs.js", "");
        return assert_error(&w.launch("held", untrusted("w")), "preflight_failed", "trust: true");
    }
    w.model.script("held", Script::Run("sh -c 'echo $NOTE > note'".into()));
    let held = w.launch("held", untrusted("w"));
    assert_has!(held["input"], {"kind": "trust", "choices": ["approve", "deny"]});
    assert_error(&w.send("y"), "blocked", "dialog");
    assert_error(&w.client.press("w", &["Enter"]), "blocked", "approve");
    assert!(w.model.prompts().is_empty());
    w.yard.kill_daemon();
    let asking = w.answer(&held, "approve");
    assert_has!(w.answer(&asking, "approve"), {"status": "completed", "operation_id": held["operation_id"]});
    assert_has!(w.answer(&held, "approve"), {"status": "completed", "replayed": true});
    assert_eq!(w.yard.read("note"), "kept\n");
    w.client.close("w");

    let again = w.launch("never", untrusted("w"));
    assert_has!(again["input"], {"kind": "trust"});
    assert_has!(w.answer(&again, "deny"), {"status": "not_delivered", "operation_id": again["operation_id"]});
    assert!(w.client.sessions().is_empty());
    assert_eq!(w.model.prompts(), ["held"]);

    w.yard.commit_all();
    let in_worktree = w.launch("there", json!({"trust": false, "worktree": true}));
    assert_has!(in_worktree["input"], {"kind": "trust"});
    let done = w.answer(&in_worktree, "approve");
    assert_has!(done, {"status": "completed"});
    w.yard.write(format!("{}/work", text(&done["changes"]["path"])), "");
    assert!(text(&w.client.close("w")["message"]).contains("worktree is kept"));
}

pub fn a_long_command_is_given_exactly(mut w: Worker) {
    let lines: String =
        (0..80).map(|line| format!("{line}. Yes, \"proceed\"\t{}\n", "wide ".repeat(line % 30))).collect();
    let command = format!("sh -c 'cat > made' <<'EOF'\n{lines}EOF");
    w.model.script("write it", Script::Run(command.clone()));
    let asking = w.launch("write it", json!({}));
    assert_has!(asking["input"], {"kind": "approval", "command": command});
    assert_has!(w.answer(&asking, "approve"), {"status": "completed"});
    assert_eq!(w.yard.read("made"), lines);

    let tall = counted("tall") + &(0..60).map(|line| format!("\necho {line}")).collect::<String>();
    assert_has!(w.send_scripted("run it", Script::Run(tall.clone()))["input"], {"command": tall});
}

pub fn a_prompt_racing_an_approval_never_approves(mut w: Worker) {
    w.start(json!({}));
    for round in 0..8 {
        let (work, rival) = (format!("work {round}"), format!("y {round}"));
        w.model.script(&work, Script::Run(counted("made")));
        w.model.hold(&work);
        assert_has!(w.post(&work, None), {"error": null});
        w.model.request(&work);
        w.model.release(&work);
        // Each look gives the dialog a head start.
        (0..round * 2).for_each(|_| drop(w.call("pty_read", json!({}))));
        let was_taken = w.post(&rival, None)["error"].is_null();
        // Codex can still be asking after the turn that the prompt has joined is over.
        let is_over = (0..2000).any(|_| {
            let now = w.call("pty_read", json!({"timeout": 0.1}));
            if now["input"].is_object() {
                w.answer(&now, "deny");
            }
            now["state"] == "idle"
        });
        assert!(is_over);
        assert_ne!(w.client.result(work.as_str())["status"], "unknown");
        assert_eq!(w.runs("made"), 0);
        assert!(w.model.prompts().iter().filter(|prompt| **prompt == rival).count() <= usize::from(was_taken));
    }

    // The worst case, which the race is too quick to hit: the same keys, typed when the dialog is already open.
    if !w.is_grok() {
        const RULES: &str = "rule = [{ state = 'working', status = 'blocked' }, { state = 'idle', status = 'idle' }]";
        let keys = if w.name == "codex" { "F12" } else { "C-x Enter" };
        let rule = format!("prompt.interrupt = '{keys}'\n{RULES}");
        let asking = w.send_scripted("work", Script::Run(counted("made")));
        let profile = w.yard.home.join(format!(".ptyard/launchers/{}.toml", w.name));
        w.yard.write(&profile, &format!("extends = '{}'\n{rule}", w.name));
        // By now the dialog takes keys.
        w.call("pty_read", json!({"quiet": 0.4, "timeout": 1}));
        assert_has!(w.client.press("w", &["C-c"]), {"status": "completed"});
        std::fs::remove_file(profile).unwrap();
        assert_has!(w.call("pty_read", json!({}))["input"], {"kind": "approval", "command": asking["input"]["command"]});
        assert_eq!(w.runs("made"), 0);
    }
}

pub fn a_stalled_agent_gets_one_key_for_one_dialog(mut w: Worker) {
    w.model.script("twice", Script::Steps(vec![Script::Run(counted("first")), Script::Run(counted("second"))]));
    let asking = w.launch("twice", json!({}));
    w.while_stalled(|w| {
        let unmoved = w.answer(&asking, "approve");
        assert!(text(&unmoved["message"]).contains("not visibly taken"), "{unmoved}");
        assert_error(&w.answer(&unmoved, "approve"), "conflict", "nothing was pressed");
    });
    eventually(|| w.client.result(asking["operation_id"].clone())["input"]["command"] == counted("second"));
    assert_eq!((w.runs("first"), w.runs("second")), (1, 0));
}

pub fn a_multiple_choice_is_ticked_and_then_submitted(mut w: Worker) {
    let (tool, many) = if w.name == "claude" { ("AskUserQuestion", "multiSelect") } else { ("question", "multiple") };
    let options = ["Apple", "Pear", "Plum"].map(|label| json!({"label": label, "description": "a fruit"}));
    let question = json!({"question": "Which fruit?", "header": "Fruit", "options": options, many: true});
    w.model.script("ask", Script::Call(tool, json!({"questions": [question]})));
    let mut receipt = w.launch("ask", json!({}));
    for tick in ["Apple", "Plum"] {
        receipt = w.answer(&receipt, tick);
        assert_has!(receipt, {"status": "needs_input", "message": null});
    }
    for step in ["Next", "Submit", "Submit answers"] {
        if receipt["input"]["choices"].as_array().is_some_and(|choices| choices.contains(&step.into())) {
            receipt = w.answer(&receipt, step);
        }
    }
    assert_has!(receipt, {"status": "completed"});
    let chosen = &w.model.request("ask").tool_results[0];
    assert!(chosen.contains("Apple") && chosen.contains("Plum") && !chosen.contains("Pear"), "{chosen}");
}
