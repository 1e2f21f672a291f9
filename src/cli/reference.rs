//! Writes `docs/reference.md` from the definitions, and checks that it is current.

use clap::{Arg, Command};
use serde_json::Value;

use super::commands;
use crate::daemon::tools::{self, Kind, Tool};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference.md");
const UPDATE: &str = "PTYARD_UPDATE_DOCS";

fn flag(arg: &Arg) -> String {
    match (arg.get_long(), arg.get_value_names()) {
        (Some(long), _) => format!("`--{long}`"),
        (None, names) => format!("`{}`", names.map_or(arg.get_id().as_str(), |names| &names[0])),
    }
}

fn row(arg: &Arg, tool: Option<&Tool>) -> String {
    let choices: Vec<_> = arg.get_possible_values().iter().map(|choice| format!("`{}`", choice.get_name())).collect();
    let choices = Some(choices.join(", ")).filter(|choices| !choices.contains("`true`"));
    let help = choices.into_iter().chain(arg.get_help().map(ToString::to_string)).filter(|part| !part.is_empty());
    let help = help.collect::<Vec<_>>().join(". ").replace('|', "\\|").replace('*', "\\*");
    let Some(schema) = tool.map(|tool| Value::from((tool.schema)())) else {
        return format!("| {} | {help} |\n", flag(arg));
    };
    let name = arg.get_id().as_str().to_lowercase();
    let argument = schema["properties"][&name]["type"].as_str().map(|kind| {
        let is_required =
            schema["required"].as_array().is_some_and(|required| required.contains(&name.as_str().into()));
        format!("`{name}`: {kind}{}", if is_required { ", required" } else { "" })
    });
    format!("| {} | {} | {help} |\n", argument.unwrap_or_default(), flag(arg))
}

fn section(command: &Command, parent: &str) -> String {
    let name = format!("{parent} {}", command.get_name());
    let tool = tools::ALL.iter().find(|tool| name == format!("ptyard {}", tool.subcommand));
    let mut text = match tool.filter(|tool| tool.is_listed) {
        Some(tool) => {
            format!("\n## `{name}`, `{}{}`\n", if tool.kind == Kind::Launch { "LAUNCHER" } else { "" }, tool.name)
        }
        None => format!("\n## `{name}`\n"),
    };
    text += &format!("\n{}\n", command.get_about().expect("each command says what it does"));
    let own =
        command.get_arguments().filter(|arg| !arg.is_global_set() && !arg.is_hide_set() && arg.get_id() != "help");
    let rows: String = own.map(|arg| row(arg, tool)).collect();
    if !rows.is_empty() {
        text += if tool.is_some() { "\n| Argument | CLI | |\n|---|---|---|\n" } else { "\n| CLI | |\n|---|---|\n" };
        text += &rows;
    }
    if let Some(examples) = command.get_after_help().map(ToString::to_string) {
        text.extend(examples.lines().skip(1).map(|example| format!("\n  {example}")).chain(["\n".into()]));
    }
    text + &sections(command, &name)
}

fn sections(command: &Command, name: &str) -> String {
    command.get_subcommands().filter(|below| below.get_name() != "help").map(|below| section(below, name)).collect()
}

#[test]
fn the_page_is_current() {
    let mut command = commands::command();
    command.build();
    let page = format!(
        "# Reference\n\nEvery command and tool. Times are in seconds. Each command also takes `--json` and `--no-redact`. \
         [Tools](tools.md) explains receipts, retries and errors.\n\n\
         This page is written by `{UPDATE}=1 cargo test --lib reference`.\n{}",
        sections(&command, "ptyard")
    );
    if std::env::var_os(UPDATE).is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    assert!(std::fs::read_to_string(PAGE).unwrap() == page, "run `{UPDATE}=1 cargo test --lib reference`");
}

#[test]
fn every_example_in_the_help_parses() {
    let mut command = commands::command();
    command.build();
    let examples: Vec<String> =
        command.get_subcommands().filter_map(Command::get_after_help).map(ToString::to_string).collect();
    assert!(examples.len() > 10);
    for example in examples.iter().flat_map(|examples| examples.lines().skip(1)) {
        // Every other part is inside quotes. What follows a redirection is the shell's.
        let parts = example.split(" > ").next().unwrap().split('\'').enumerate();
        let words =
            parts.flat_map(|(index, part)| if index % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
        assert!(commands::command().try_get_matches_from(words).is_ok(), "{example}");
    }
}
