//! Plans and worktrees on the real CLIs.

use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::model::{Model, Script, answer_to};
use crate::support::vendors::{team_plan, yard_with_vendors};
use crate::support::{PTYARD, Yard, assert_error, eventually, statuses, text};
use crate::{assert_has, launch};

fn repository() -> (Yard, Model) {
    let (yard, model) = yard_with_vendors();
    yard.commit_all();
    (yard, model)
}

/// One step for each of Codex, Grok and Claude Code.
fn on_each(yard: &Yard, more: &str) -> Vec<Value> {
    let step = "id = 'a'\nfor_each = ['codex', 'grok', 'claude']\nlauncher = '{{ item }}'\nprompt = 'work'";
    yard.write("plan.toml", &format!("[[step]]\n{step}\n{more}"));
    let mut report = yard.json(&["run", "plan.toml"]);
    assert!(report["steps"].is_array() && yard.processes("holder").is_empty(), "{report}");
    serde_json::from_value(report["steps"].take()).unwrap()
}

fn doing(command: &str, answer: &str) -> Script {
    Script::Steps(vec![Script::Run(format!("sh -c '{command}'")), Script::Say(answer.into())])
}

#[test]
fn a_team_edits_in_parallel_repairs_a_failed_check_and_is_reviewed() {
    let (yard, model) = repository();
    team_plan(&yard, &model);
    let report = yard.json(&["run", "plan.toml"]);
    assert_eq!(statuses(&report), "passed: passed passed passed passed passed", "{report}");
    for step in &report["steps"].as_array().unwrap()[..3] {
        assert_has!(step, {"attempts": 2, "output": "mended {{ 6 * 7 }} $(id)"});
        assert_has!(step["changes"], {"files": [{"path": "result", "added": 2, "removed": 0}]});
        assert!(step["usage"]["output_tokens"].as_u64() >= Some(40), "{step}");
    }
    let review = model.prompts().pop().unwrap();
    assert!(
        review.contains("## claude\ndiff --git") && review.contains("+right") && review.contains("{{ 6 * 7 }} $(id)"),
        "{review}"
    );
    assert_has!(report["steps"][4], {"output": answer_to(&review)});
    assert!(!yard.project.join("result").exists() && yard.processes("holder").is_empty());
}

#[test]
fn the_example_fixes_a_bug() {
    let (yard, model) = repository();
    let fix = "await tools.exec_command({cmd: 'echo fixed > parser'})";
    let steps = Script::Steps(vec![Script::Call("exec", fix.into()), Script::Say("It was the parser.".into())]);
    model.script("Fix this bug, and add a test that would have caught it: it panics", steps);
    let plan = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/fix-bug.toml");
    let report = yard.json(&["run", plan, "--var", "bug=it panics", "--var", "test=grep fixed parser"]);
    assert_has!(report, {"status": "passed"});
    let page = yard.read("fix-report.md");
    assert!(
        ["It was the parser.", "    +fixed", "## Review\n\nanswer "].iter().all(|part| page.contains(part)),
        "{page}"
    );
}

#[test]
fn approvals_are_settled_by_the_steps_policy() {
    let (yard, model) = repository();
    model.script("work", doing("echo ran >> runs", "done"));
    on_each(&yard, "trust = true")
        .iter()
        .for_each(|step| assert_has!(step, {"status": "failed", "reason": "approval_denied"}));
    on_each(&yard, "trust = true\nattempts = 2")
        .iter()
        .for_each(|step| assert_has!(step, {"status": "passed", "attempts": 2}));
    assert_eq!(yard.count_lines("runs"), 0);
    on_each(&yard, "trust = true\non_approval = 'approve'")
        .iter()
        .for_each(|step| assert_has!(step, {"output": "done"}));
    model.script("work", doing("git reset --hard; echo ran >> runs", "done"));
    for step in on_each(&yard, "trust = true\non_approval = 'approve'") {
        assert!(text(&step["message"]).contains("discards uncommitted work"), "{step}");
    }
    assert_eq!(yard.count_lines("runs"), 3);
}

#[test]
fn trust_and_questions_fail_with_the_remedy_and_a_silent_turn_times_out() {
    let (yard, model) = repository();
    for step in &on_each(&yard, "")[..2] {
        assert!(step["reason"] == "trust" && text(&step["message"]).contains("trust = true"), "{step}");
    }
    model.script("work", Script::Ask);
    on_each(&yard, "trust = true")[1..].iter().for_each(|step| assert_has!(step, {"reason": "question"}));
    model.hold("work");
    on_each(&yard, "trust = true\ntimeout = 3").iter().for_each(|step| assert_has!(step, {"reason": "timeout"}));
}

#[test]
fn a_step_can_wait_for_a_person() {
    let (yard, model) = repository();
    model.script("work", doing("echo ran >> runs", "done"));
    yard.write("plan.toml", "[[step]]\nid = 'a'\nlauncher = 'codex'\nprompt = 'work'\non_approval = 'wait'");
    let (mut client, request) = (yard.connect(), json!({"path": "plan.toml", "run_id": "r", "timeout": 100}));
    for kind in ["trust", "approval"] {
        let mut step = Value::Null;
        eventually(|| {
            step = client.call("plan_run", request.clone())["steps"][0].take();
            step["input"]["kind"] == kind
        });
        assert_has!(step, {"status": "needs_input"});
        client.call(
            "agent_answer",
            json!({"session_id": step["session_id"], "request_id": step["input"]["request_id"], "choice": "approve"}),
        );
    }
    assert_has!(yard.json(&["run", "plan.toml", "--run-id", "r"])["steps"][0], {"status": "passed", "output": "done"});
}

#[test]
fn a_usage_limit_is_waited_out() {
    let (yard, model) = repository();
    model.script("work", Script::Fail(429, json!({"type": "usage_limit_reached", "message": "Limit reached."})));
    let go_on = "A usage limit stopped your last turn. Go on with it.";
    for launcher in ["codex", "grok", "claude"] {
        let env = "env.CLAUDE_CODE_MAX_RETRIES = '0'";
        yard.write(
            "plan.toml",
            &format!("[[step]]\nid = 'a'\nlauncher = '{launcher}'\nprompt = 'work'\ntrust = true\n{env}"),
        );
        assert_has!(yard.json(&["run", "plan.toml"])["steps"][0], {"status": "passed", "attempts": 1, "output": answer_to(go_on)});
        let request = model.request(go_on).body.to_string();
        assert!(
            ["\"work\"", "\"work\\n\"", "\\nwork\\n"].iter().any(|prompt| request.contains(prompt)),
            "{launcher} has dropped the task"
        );
    }
}

#[test]
fn a_step_waits_for_its_subagents_and_not_for_its_shells() {
    for launcher in ["codex", "grok", "claude"] {
        let (yard, model) = repository();
        model.hold("help me");
        let steps =
            vec![Script::Background("sleep 1000".into()), Script::Delegate("help me"), Script::Say("delegated".into())];
        model.script("work", Script::Steps(steps));
        yard.write(
            "plan.toml",
            &format!("[[step]]\nid = 'a'\nlauncher = '{launcher}'\nprompt = 'work'\ntrust = true\naccess = 'full'"),
        );
        let runner = yard.command(PTYARD).args(["run", "plan.toml", "--run-id", "r"]).stdout(Stdio::null()).spawn();
        model.request("help me");
        let mut client = yard.connect();
        assert_has!(client.result("r/a/turn-1"), {"output": "delegated"});
        assert_has!(client.call("plan_run", json!({"path": "plan.toml", "run_id": "r", "timeout": 3})), {"status": "running"});
        model.release("help me");
        assert!(runner.unwrap().wait().unwrap().success() && yard.programs().is_empty());
    }
}

#[test]
fn twenty_agents_work_at_once() {
    let (yard, model) = repository();
    let items: Vec<String> =
        (0..20).map(|number| format!("{} {number}", ["codex", "grok", "claude"][number % 3])).collect();
    items.iter().for_each(|prompt| model.hold(prompt));
    let step =
        "id = 'a'\nlauncher = \"{{ item | split | first }}\"\nprompt = '{{ item }}'\ntrust = true\nworktree = true";
    yard.write("plan.toml", &format!("concurrency = 20\n[[step]]\n{step}\nfor_each = {items:?}"));
    let mut client = yard.connect();
    let call = client.begin("plan_run", json!({"path": "plan.toml", "timeout": 200}));
    items.iter().for_each(|prompt| drop(model.request(prompt)));
    items.iter().for_each(|prompt| model.release(prompt));
    let report = client.finish(call);
    (0..20).for_each(
        |number| assert_has!(report["steps"][number], {"status": "passed", "output": answer_to(&items[number])}),
    );
    assert!(model.prompts().len() == 20 && yard.git("branch --list ptyard/*").is_empty());
}

#[test]
fn a_launchs_worktree_keeps_its_work_through_a_restart_a_close_and_a_resume() {
    for tool in ["codex_agent", "grok_agent", "claude_agent"] {
        let (yard, model) = repository();
        let mut client = yard.connect();
        let set_up = json!({"session_name": "w", "worktree": true, "worktree_setup": "echo made > generated"});
        let first = client.call(tool, launch("look", set_up));
        assert_has!(first["changes"], {"files": []});
        let path = Path::new(text(&first["changes"]["path"]));
        assert!(path.join("generated").exists());
        client.close("w");
        assert!(!path.exists() && yard.git("branch --list ptyard/*").is_empty());

        model.script("edit", doing("echo work > new", "edited"));
        let resume = json!({"session_name": "w", "resume": first["conversation_id"]});
        let asking = client.call(tool, launch("edit", resume.clone()));
        let edited = client.call("agent_answer", json!({"session_id": "w", "request_id": asking["input"]["request_id"], "choice": "approve", "timeout": 100}));
        assert_has!(edited["changes"], {"path": path, "files": [{"path": "new", "added": 1, "removed": 0}]});
        yard.kill_everything();
        assert_has!(client.call(tool, launch("again", resume)), {"status": "completed", "changes": edited["changes"]});
        client.close("w");
        assert_eq!(yard.read(path.join("new")), "work\n");
    }
}

#[test]
fn a_launch_that_gets_no_further_than_its_set_up_leaves_no_worktree() {
    let (yard, model) = repository();
    let (mut client, started) = (yard.connect(), yard.gate("started"));
    let set_up =
        |command: &str| launch("work", json!({"session_name": "w", "worktree": true, "worktree_setup": command}));
    assert_error(&client.call("codex_agent", set_up("echo no compiler; exit 1")), "preflight_failed", "no compiler");
    assert_error(&client.call("codex_agent", set_up("git reset --hard")), "refused", "worktree_setup");
    let call = client.begin("codex_agent", set_up(&format!("echo > {}/started; sleep 1000", yard.project.display())));
    started.reached();
    assert_error(&client.send_to("w", "more"), "not_ready", "set up");
    client.close("w");
    assert_has!(client.finish(call), {"status": "not_delivered", "reason": "closed"});
    assert!(
        client.sessions().is_empty() && model.prompts().is_empty() && yard.git("branch --list ptyard/*").is_empty()
    );
}
