//! The vendors' CLIs as MCP clients of ptyard.

use serde_json::{Value, json};

use crate::support::model::{Script, answer_to};
use crate::support::vendors::yard_with_vendors;
use crate::support::{PTYARD, text};
use crate::{assert_has, launch};

#[test]
fn claude_calls_codex_agent_and_its_model_gets_the_answer() {
    let (yard, model) = yard_with_vendors();
    model.script("ask codex", Script::Call("mcp__ptyard__codex_agent", launch("what is 6 x 7?", json!({}))));
    let servers = json!({"mcpServers": {"ptyard": {"command": PTYARD, "args": ["mcp"]}}}).to_string();
    let mut claude = yard.command(yard.bin.join("claude"));
    claude.args([
        "-p",
        "ask codex",
        "--permission-mode=manual",
        "--allowedTools=mcp__ptyard__codex_agent",
        "--mcp-config",
        &servers,
    ]);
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
        const sent = await tools.mcp__ptyard__pty_send({session_id: "work", text: "echo $((6 * 7)) | tee made; (exit 3)"});
        text(JSON.stringify(sent.structuredContent));"#;
    model.script("use the terminal", Script::Call("exec", script.into()));
    let server = format!(
        r#"mcp_servers.ptyard={{command={PTYARD:?},args=["mcp"],required=true,default_tools_approval_mode="approve"}}"#
    );
    let finished =
        yard.command(yard.bin.join("codex")).args(["exec", "-c", &server, "use the terminal"]).output().unwrap();
    assert!(finished.status.success(), "{finished:?}");

    let printed = model.request("use the terminal").tool_results.remove(0);
    let receipt: Value = serde_json::from_str(&printed[printed.find('{').expect(&printed)..]).expect(&printed);
    assert_has!(receipt, {"status": "completed", "exit_code": 3, "output": "42"});
    assert_eq!(yard.read("made"), "42\n");
}
