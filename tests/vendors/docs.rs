//! The examples and links in the README and the docs. In an example's output, `…` stands for any text.

use std::path::PathBuf;

use regex::Regex;

use crate::assert_has;
use crate::support::http::Server;
use crate::support::model::Script;
use crate::support::vendors::yard_with_vendors;
use crate::support::{PTYARD, Yard, files_under, text};

fn pages() -> Vec<(PathBuf, String)> {
    let root = PathBuf::from(env!("CARGO_MANIFEST_DIR"));
    let files =
        files_under(&root.join("docs")).into_iter().chain(["README.md", "CHANGELOG.md"].map(|name| root.join(name)));
    let pages = files.filter(|file| file.extension().is_some_and(|extension| extension == "md"));
    pages.map(|page| (page.clone(), std::fs::read_to_string(page).unwrap())).collect()
}

fn blocks(language: &str) -> Vec<String> {
    let fenced = Regex::new(&format!("(?s)```{language}\n(.*?)```")).unwrap();
    let of_page =
        |(_, page): &(PathBuf, String)| fenced.captures_iter(page).map(|block| block[1].to_owned()).collect::<Vec<_>>();
    let blocks: Vec<String> = pages().iter().flat_map(of_page).collect();
    assert!(!blocks.is_empty());
    blocks
}

/// Each line that starts with `prompt`, and the lines up to the next.
fn exchanges(block: &str, prompt: &str) -> Vec<(String, String)> {
    let parts = format!("\n{block}");
    let exchange = |part: &str| {
        part.split_once('\n').map_or((part.into(), String::new()), |(asked, shown)| (asked.into(), shown.into()))
    };
    parts.split(&format!("\n{prompt}")).skip(1).map(exchange).collect()
}

#[track_caller]
fn assert_shows(actual: &str, shown: &str) {
    let pattern = regex::escape(shown.trim_end()).replace('…', ".*");
    assert!(Regex::new(&format!("^{pattern}$")).unwrap().is_match(actual.trim_end()), "{actual}\nis not\n{shown}");
}

#[test]
fn commands_print_what_is_shown() {
    for block in blocks("console") {
        let yard = Yard::new();
        std::os::unix::fs::symlink(PTYARD, yard.bin.join("ptyard")).unwrap();
        let server = Server::start(&yard);
        for (command, shown) in exchanges(&block, "$ ") {
            let mut bash = yard.command("bash");
            let output =
                bash.env("URL", &server.url).env("TOKEN", &server.token).args(["-c", &command]).output().unwrap();
            assert_shows(&String::from_utf8_lossy(&output.stdout), &shown);
        }
    }
}

#[test]
fn the_conversation_goes_as_shown() {
    let (yard, model) = yard_with_vendors();
    let question = r#"Why does parse("") panic?"#;
    model.script(question, Script::Say("It takes the first token without checking that there is one.".into()));
    model.script("Fix it.", Script::Say("Done: empty input is now an error.".into()));
    model.hold(question);
    let mut client = yard.connect();
    for (call, shown) in exchanges(&blocks("mcp").concat(), "→ ") {
        let (tool, arguments) = call.split_once(' ').unwrap();
        let call = serde_json::json!({"name": tool, "arguments": arguments.parse::<serde_json::Value>().unwrap()});
        let reply = client.request("tools/call", call);
        // On a busy machine the wait can end before the agent has started.
        let reply = text(&reply["result"]["content"][0]["text"]).replace("status=queued", "status=running");
        assert_shows(&reply, &shown.replace("← ", "").replace("\n  ", "\n"));
        model.release(question);
    }
}

#[test]
fn each_file_is_taken_as_what_it_is() {
    for block in blocks("toml") {
        let (yard, _model) = yard_with_vendors();
        yard.commit_all();
        if block.contains("[[step]]") {
            yard.write("plan.toml", &block);
            assert_has!(yard.json(&["run", "plan.toml", "--dry-run"]), {"status": "valid"});
        } else if block.contains("extends") {
            yard.write(yard.home.join(".ptyard/launchers/mine.toml"), &block);
            assert!(yard.cli(&["launchers"]).status.success(), "{block}");
        } else {
            yard.write(yard.home.join(".ptyard/config.toml"), &block);
            assert_has!(yard.json(&["guard", "true"]), {"error": null});
        }
    }
}

#[test]
fn links_lead_somewhere() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    for (page, text) in pages() {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |anchor: regex::Match<'_>| {
                let headings =
                    std::fs::read_to_string(&target).unwrap().to_lowercase().replace(' ', "-").replace(',', "");
                headings
                    .lines()
                    .any(|line| line.starts_with('#') && line.trim_start_matches(['#', '-']) == anchor.as_str())
            };
            assert!(target.exists() && found.get(2).is_none_or(has), "{} has {}", page.display(), &found[0]);
        }
    }
}
