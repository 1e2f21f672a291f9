//! The HTTP front end under a real browser and the official MCP client. The scripts are in `tests/web`.

use crate::support::http::Server;
use crate::support::model::Script;
use crate::support::vendors::{installed, yard_with_vendors};
use crate::support::{PTYARD, Yard};

fn assert_passes(yard: &Yard, script: &str, arguments: &[&str]) {
    let mut node = yard.command("node");
    node.arg(format!("{}/tests/web/{script}", env!("CARGO_MANIFEST_DIR")))
        .args(arguments)
        .env("PTYARD_TEST_VENDORS", installed());
    let output = node.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn the_official_client_works_over_both_transports() {
    let (yard, _model) = yard_with_vendors();
    let server = Server::start(&yard);
    assert_passes(&yard, "client.mjs", &[PTYARD, &server.url, &server.token]);
}

#[test]
fn a_person_edits_in_vim_approves_a_request_and_follows_a_plan() {
    let (yard, model) = yard_with_vendors();
    yard.commit_all();
    let answer = Script::Say("The parser took an empty string for a token. It now returns an error.".into());
    model.script("Fix the parser.", Script::Steps(vec![Script::Run("sh -c 'echo fixed > parser'".into()), answer]));
    let plan = r#"
        step = [
          { id = "build", run = "echo built" },
          { id = "fix", needs = ["build"], launcher = "codex", prompt = "Fix the parser.", trust = true, worktree = true, on_approval = "wait" },
          { id = "lint", needs = ["build"], for_each = ["src", "docs"], run = "echo $PTYARD_ITEM is clean" },
          { id = "report", needs = ["fix", "lint"], run = "read < gate; cat $PTYARD_OUTPUTS/fix" },
        ]"#;
    yard.write("plan.toml", plan);
    let (_gate, server) = (yard.gate("gate"), Server::start(&yard));
    let (link, chromium) = (format!("{}/?token={}", server.url, server.token), which::which("chromium").unwrap());
    assert_passes(&yard, "dashboard.mjs", &[&link, chromium.to_str().unwrap(), PTYARD, env!("CARGO_TARGET_TMPDIR")]);
}
