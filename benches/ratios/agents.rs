//! The real vendor CLIs against an instant model.

use serde_json::json;

use crate::bare::Tui;
use crate::support::model::answer_to;
use crate::support::vendors::yard_with_vendors;
use crate::{Samples, assert_has, ratio_row};

const LAUNCHES: usize = 21;
const TURNS: usize = 5;

struct Vendor {
    launcher: &'static str,
    /// The bare command; PROJECT stands for its folder.
    command: &'static [&'static str],
    composer: &'static str,
    submit: &'static str,
}

pub fn codex() {
    let command = &[
        "codex",
        "--no-daemon",
        "-c",
        "check_for_update_on_startup=false",
        "-c",
        r#"projects={"PROJECT"={trust_level="trusted"}}"#,
    ];
    compare(&Vendor { launcher: "codex", command, composer: "› Ask Codex", submit: "\t" });
}

pub fn claude() {
    compare(&Vendor {
        launcher: "claude",
        command: &["env", "CLAUDE_CODE_SANDBOXED=1", "claude"],
        composer: "❯",
        submit: "\r",
    });
}

fn compare(vendor: &Vendor) {
    let (yard, model) = yard_with_vendors();
    let command: Vec<String> =
        vendor.command.iter().map(|word| word.replace("PROJECT", yard.project.to_str().unwrap())).collect();
    let command: Vec<&str> = command.iter().map(String::as_str).collect();
    let (mut client, tool) = (yard.connect(), format!("{}_agent", vendor.launcher));
    let next: Vec<String> = (0..TURNS).map(|turn| format!("next {turn}")).collect();
    let large = "a line of a long prompt, 32 long\n".repeat(2048) + "end";
    let [mut launch, mut cli_launch, mut bare_launch, mut turn, mut bare_turn, mut large_turn, mut bare_large_turn] =
        Default::default();
    for round in 0..LAUNCHES {
        let mut tui = Samples::time(&mut bare_launch, || {
            let mut tui = Tui::spawn(&yard, &command);
            tui.turn(vendor.composer, "first", vendor.submit);
            tui
        });
        for prompt in &next {
            Samples::time(&mut bare_turn, || tui.turn(vendor.composer, prompt, vendor.submit));
        }
        Samples::time(&mut bare_large_turn, || tui.turn(vendor.composer, &large, vendor.submit));
        drop(tui);

        let name = format!("agent{round}");
        let first = Samples::time(&mut launch, || {
            client.call(&tool, json!({"prompt": "first", "trust": true, "session_name": name}))
        });
        assert_has!(first, {"output": answer_to("first")});
        for prompt in &next {
            assert_has!(Samples::time(&mut turn, || client.send_to(&name, prompt)), {"output": answer_to(prompt)});
        }
        assert_has!(Samples::time(&mut large_turn, || client.send_to(&name, &large)), {"output": answer_to(&large)});
        client.close(&name);

        assert!(
            Samples::time(&mut cli_launch, || yard.cli(&["agent", vendor.launcher, "first", "--trust"]))
                .status
                .success()
        );
    }
    assert_eq!(model.prompts().len(), LAUNCHES * (2 * (TURNS + 2) + 1));
    let row = |work: &str, ours, bare| {
        ratio_row(&format!("`{}`: {work}", vendor.launcher), ours, "the bare CLI", bare, Some(1.25))
    };
    row("launch to answer, MCP", &launch, &bare_launch);
    row("launch, answer and close, CLI", &cli_launch, &bare_launch);
    row("next turn, MCP", &turn, &bare_turn);
    row("a 66 KiB prompt, MCP", &large_turn, &bare_large_turn);
}
