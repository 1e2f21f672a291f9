//! Agents that work with other agents.

use serde_json::{Value, json};

use crate::conformance::counted;
use crate::support::model::{Script, answer_to};
use crate::support::vendors::yard_with_vendors;
use crate::support::{PTYARD, assert_error, text};
use crate::{assert_has, launch};

#[test]
fn a_lead_supervises_codex_and_has_grok_review_the_result() {
    let (yard, model) = yard_with_vendors();
    let (mut lead, started, _never_opened) = (yard.connect(), yard.gate("started"), yard.gate("build"));
    model.script(
        "fix the parser",
        Script::Call("exec", r#"await tools.exec_command({cmd: "echo > started; cat build"})"#.into()),
    );
    model.script("tidy up too", Script::Steps(vec![Script::Run(counted("wanted")), Script::Run(counted("unwanted"))]));
    let options = json!({"session_name": "codex", "access": "workspace", "operation_id": "fix", "timeout": 0});
    lead.call("codex_agent", launch("fix the parser", options));

    started.reached();
    let progress = lead.call("pty_read", json!({"session_id": "codex", "until": "Running.*cat build", "timeout": 100}));
    assert_has!(progress, {"state": "busy", "evidence": "until"});
    assert!(
        text(&progress["output"]).contains("cat build") && !text(&progress["output"]).contains("Ask Codex"),
        "{progress}"
    );

    let first = lead.call(
        "pty_send",
        json!({"session_id": "codex", "text": "tidy up too", "operation_id": "tidy", "timeout": 100}),
    );
    assert_has!(first["input"], {"command": counted("wanted")});
    let mut answer = |asking: &Value, choice: &str| {
        let request = &asking["input"]["request_id"];
        lead.call(
            "agent_answer",
            json!({"session_id": "codex", "request_id": request, "choice": choice, "timeout": 100}),
        )
    };
    let second = answer(&first, "Yes, proceed");
    assert_has!(second["input"], {"command": counted("unwanted")});
    assert_has!(answer(&second, "deny"), {"operation_id": "fix", "status": "interrupted", "joined": ["tidy"]});
    assert!(yard.project.join("wanted").exists() && !yard.project.join("unwanted").exists());

    let summary = lead.send_to("codex", "sum up");
    let review = format!("Review this: {}", text(&summary["output"]));
    model.hold("a slower review");
    lead.call("claude_agent", launch("a slower review", json!({"operation_id": "slow", "timeout": 0})));
    lead.call("grok_agent", launch(&review, json!({"operation_id": "review", "timeout": 0})));
    let results = lead.call("op_result", json!({"operation_ids": ["slow", "review"], "wait": "any", "timeout": 100}));
    assert_has!(results["results"][1], {"status": "completed", "output": answer_to(&format!("Review this: {}", answer_to("sum up")))});
    assert!(["queued", "running"].contains(&text(&results["results"][0]["status"])), "{results}");
}

#[test]
fn agents_launch_agents_only_three_deep_and_each_starts_clean() {
    let (yard, model) = yard_with_vendors();
    let keys = "--env XAI_API_KEY=dummy --env ANTHROPIC_AUTH_TOKEN=dummy";
    let delegate = |prompt: &str, launcher: &str, next: &str| {
        let command = format!(
            "env > {prompt}.env; {PTYARD} agent {launcher} {next} --session-name {next} --trust --access full {keys}"
        );
        model.script(prompt, Script::Run(command));
    };
    delegate("one", "claude", "two");
    delegate("two", "grok", "three");
    delegate("three", "codex", "four");
    let mut client = yard.connect();
    let top = client.call("composer_agent", launch("one", json!({"session_name": "one", "access": "full"})));
    assert!(text(&top["output"]).contains("only 3 deep"), "{top}");
    assert_eq!(model.prompts(), ["one", "two", "three"]);
    assert_eq!(model.request("three").model, "grok-4.6", "the model of the first is no setting of the third");
    let left_over: Vec<_> =
        yard.read("three.env").lines().filter(|line| line.starts_with("CLAUDE")).map(String::from).collect();
    assert!(yard.read("two.env").contains("CLAUDECODE=") && left_over.is_empty(), "{left_over:?}");
    assert!(yard.read("one.env").contains("GROK_AGENT=") && !yard.read("two.env").contains("GROK_AGENT="));
    let parents: Vec<_> =
        client.sessions().iter().map(|session| json!([session["session_id"], session["parent"]])).collect();
    assert_eq!(json!(parents), json!([["one", null], ["three", "two"], ["two", "one"]]));
}

#[test]
fn claude_is_woken_by_a_task_when_its_worker_ends() {
    let (yard, model) = yard_with_vendors();
    let server =
        json!({"mcpServers": {"ptyard": {"command": PTYARD, "args": ["mcp"], "alwaysLoad": true}}}).to_string();
    let lead = format!(
        "extends = 'claude'\nlaunch.args = ['--allowedTools=mcp__ptyard', '--mcp-config={}']",
        server.replace("}}", "} }")
    );
    yard.write(yard.home.join(".ptyard/launchers/lead.toml"), &lead);
    let call = launch("long job", json!({"session_name": "worker", "operation_id": "job-7", "timeout": 0}));
    model.script("delegate", Script::Call("mcp__ptyard__codex_agent", call));
    model.hold("long job");
    let mut client = yard.connect();
    client.call("lead_agent", json!({"session_name": "lead", "trust": true, "timeout": 100}));
    let delegated = client.send_to("lead", "delegate");
    assert!(text(&delegated["output"]).contains("task job-7"), "{delegated}");
    model.release("long job");
    model.request_containing(&answer_to("long job"));
    assert_error(
        &client.call("agent_answer", json!({"session_id": "worker", "request_id": "x", "choice": "deny"})),
        "not_found",
        "pending",
    );
}
