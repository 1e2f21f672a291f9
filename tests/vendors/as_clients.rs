//! The vendors' CLIs as MCP clients of ptyard, once `ptyard setup` has registered it.

use serde_json::{Value, json};

use crate::support::model::{Script, answer_to};
use crate::support::vendors::yard_with_vendors;
use crate::support::{Yard, text};
use crate::{assert_has, launch};

fn set_up(yard: &Yard, client: &str) {
    assert_has!(yard.json(&["setup", client]), {"changed": true});
    assert_has!(yard.json(&["setup", client]), {"changed": false});
}

#[test]
fn claude_calls_codex_agent_and_its_model_gets_the_answer() {
    let (yard, model) = yard_with_vendors();
    model.script("ask codex", Script::Call("mcp__ptyard__codex_agent", launch("what is 6 x 7?", json!({}))));
    set_up(&yard, "claude");
    let listed = yard.command(yard.bin.join("claude")).args(["mcp", "list"]).output().unwrap();
    assert!(String::from_utf8_lossy(&listed.stdout).lines().any(|line| line.starts_with("ptyard: ")), "{listed:?}");
    let mut claude = yard.command(yard.bin.join("claude"));
    claude.args(["-p", "ask codex", "--permission-mode=manual", "--allowedTools=mcp__ptyard__codex_agent"]);
    let finished = claude.output().unwrap();
    assert!(finished.status.success(), "{finished:?}");

    let request = model.request("ask codex");
    let receipt: Value = serde_json::from_str(&request.tool_results[0]).unwrap();
    assert_has!(receipt, {"status": "completed", "evidence": "record", "output": answer_to("what is 6 x 7?")});
    assert_eq!(model.prompts(), ["ask codex", "what is 6 x 7?"]);
    assert!(
        request.body.to_string().contains("A timeout ends only the wait"),
        "the server's instructions reach the model"
    );

    // Claude has exited and taken its MCP server with it; the worker is still there.
    assert_has!(yard.connect().send_to(text(&receipt["session_id"]), "and 7 x 8?"), {"output": answer_to("and 7 x 8?")});
}

#[test]
fn codex_runs_a_command_through_pty_open_and_pty_send() {
    let (yard, model) = yard_with_vendors();
    let script = r#"
        await tools.mcp__ptyard__pty_open({session_name: "work"});
        const sent = await tools.mcp__ptyard__pty_send({session_id: "work", text: "echo $((6 * 7)) $MOCK_KEY $XAI_API_KEY | tee made; (exit 3)"});
        text(JSON.stringify(sent.structuredContent));"#;
    model.script("use the terminal", Script::Call("exec", script.into()));
    let config = yard.home.join(".codex/config.toml");
    set_up(&yard, "codex");
    assert!(yard.read(&config).starts_with(&yard.last_written(&config)));
    // The user's answer to its question about each call. The server is to be up before the first turn.
    yard.write(&config, &(yard.read(&config) + "default_tools_approval_mode = 'approve'\nrequired = true\n"));
    let codex = |arguments: &[&str]| yard.command(yard.bin.join("codex")).args(arguments).output().unwrap();
    assert!(String::from_utf8_lossy(&codex(&["mcp", "list"]).stdout).lines().any(|line| line.starts_with("ptyard")));
    let finished = codex(&["exec", "use the terminal"]);
    assert!(finished.status.success(), "{finished:?}");

    let printed = model.request("use the terminal").tool_results.remove(0);
    let receipt: Value = serde_json::from_str(&printed[printed.find('{').expect(&printed)..]).expect(&printed);
    assert_has!(receipt, {"status": "completed", "exit_code": 3, "output": "42 dummy dummy"});
    assert_eq!(yard.read("made"), "42 dummy dummy\n");
}
