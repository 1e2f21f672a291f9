//! What only Codex does.

use serde_json::json;

use crate::support::model::answer_to;
use crate::support::vendors::yard_with_vendors;
use crate::support::{assert_error, text};
use crate::{assert_has, launch};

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
fn neither_its_upgrade_screen_nor_an_image_path_gets_in_the_way() {
    let (yard, _model) = yard_with_vendors();
    let image = yard.project.join("dot.gif");
    std::fs::write(&image, b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;")
        .unwrap();
    // This model has an upgrade, whose screen would rewrite the user's config.
    let receipt = yard.connect().call("codex_agent", launch(image.to_str().unwrap(), json!({"model": "gpt-5.6-sol"})));
    assert_has!(receipt, {"model": "gpt-5.6-sol", "output": answer_to(&format!("\u{2800}{}", image.display()))});
}

#[test]
fn an_exit_at_start_is_reported_with_its_screen() {
    let (yard, _model) = yard_with_vendors();
    yard.write(yard.home.join(".codex/config.toml"), "this is not TOML");
    let mut client = yard.connect();
    let broken = client.call("codex_agent", launch("hi", json!({})));
    assert_error(&broken, "not_ready", "exited");
    assert!(text(&broken["error"]["screen"]).contains("config.toml") && client.sessions().is_empty(), "{broken}");
}

#[test]
fn trust_holds_for_any_folder_name_and_below_a_repositorys_root() {
    let (yard, _model) = yard_with_vendors();
    let folder = "sub/it's \"a\" {{ name }} = 日本\\";
    yard.write(format!("{folder}/file"), "");
    assert_has!(yard.connect().call("codex_agent", launch("hi", json!({"cwd": folder}))), {"output": answer_to("hi")});
}
