//! Builds each tool's subcommand from its schema, and reads its arguments back.

use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use clap_complete::Shell;
use serde_json::{Map, Value};

use crate::api::args::Arguments;
use crate::api::{Code, Result};
use crate::daemon::tools::{self, Kind, Tool};

/// These may be longer than a command line can be, so `-` reads them from stdin.
const FROM_STDIN: [&str; 2] = ["text", "prompt"];

/// Help for arguments whose names tell a model enough.
const HELP: &[(&str, &str)] = &[
    ("args", "The program's arguments"),
    ("cols", "Width (120)"),
    ("cwd", "Working folder; default: the caller's"),
    ("env", "Variables, on top of the caller's"),
    ("max_chars", "How much output to show"),
    ("model", "The vendor's name for it"),
    ("operation_id", "Your id for the operation; a repeat replays it"),
    ("operation_ids", "Up to 500"),
    ("path", "The plan's TOML file"),
    ("prompt", "Its first turn; on the command line, - reads stdin"),
    ("reasoning_effort", "Such as low or high"),
    ("request_id", "From the receipt's input"),
    ("rows", "Height (40)"),
    ("run_id", "The run's id"),
    ("session_id", "The session's name"),
    ("session_name", "Becomes the session_id"),
    ("text", "On the command line, - reads stdin"),
    ("worktree_copy", "Globs of untracked files to copy into it"),
    ("worktree_setup", "A command to run in it first"),
];

const GETTING_STARTED: &str = "Start with `ptyard doctor`, then `ptyard setup claude` or `ptyard open work`.";
const EXIT_STATUS: &str = "\
Exit status: 0 success; 1 failed, interrupted or a non-zero exit code; 2 an error, or not delivered;
3 not finished; 4 unknown.";

pub fn command() -> Command {
    let json =
        Arg::new("json").long("json").global(true).action(ArgAction::SetTrue).help("Print the structured result");
    let exact =
        Arg::new("no-redact").long("no-redact").global(true).action(ArgAction::SetTrue).help("Leave secrets in");
    let all = Arg::new("all").long("all").action(ArgAction::SetTrue).help("Close every terminal too");
    Command::new("ptyard")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help(format!("{GETTING_STARTED}\n\n{EXIT_STATUS}"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .args([json, exact])
        .subcommand(super::setup::command())
        .subcommand(Command::new("mcp").about("Serve the tools to an MCP client over stdio."))
        // Building every tool's schema would slow each call.
        .subcommands(
            tools::ALL.iter().map(|tool| Command::new(tool.subcommand).about(tool.description).defer(with_arguments)),
        )
        .subcommand(Command::new("export").about("Write every receipt as a line of JSON, oldest first."))
        .subcommand(super::attach::command())
        .subcommand(super::serve::command())
        .subcommand(super::worktrees::command())
        .subcommand(super::guard::command())
        .subcommand(super::launchers::command())
        .subcommand(
            Command::new("stop")
                .about(
                    "End the daemon and the dashboard. Terminals stay open, and the next call starts the daemon again.",
                )
                .arg(all),
        )
        .subcommand(
            Command::new("completions")
                .about("Print a shell's completion script.")
                .arg(Arg::new("shell").value_name("SHELL").required(true).value_parser(value_parser!(Shell)))
                .after_help(examples(
                    "completions",
                    &[
                        "bash > ~/.local/share/bash-completion/completions/ptyard",
                        "fish > ~/.config/fish/completions/ptyard.fish",
                    ],
                )),
        )
}

pub fn examples(subcommand: &str, examples: &[&str]) -> String {
    examples.iter().fold("Examples:".into(), |text, example| format!("{text}\n  ptyard {subcommand} {example}"))
}

pub fn completions(matches: &ArgMatches) -> String {
    let mut script = Vec::new();
    clap_complete::generate(
        *matches.get_one::<Shell>("shell").expect("required"),
        &mut command(),
        "ptyard",
        &mut script,
    );
    String::from_utf8_lossy(&script).into()
}

pub fn tool(subcommand: &str) -> Option<&'static Tool> {
    tools::ALL.iter().find(|tool| tool.subcommand == subcommand)
}

fn properties(tool: &Tool) -> Map<String, Value> {
    match (tool.schema)().remove("properties") {
        Some(Value::Object(properties)) => properties,
        _ => Map::new(),
    }
}

/// The id of an argument's positional form, if it has one.
fn positional_id(tool: &Tool, name: &str) -> Option<String> {
    tool.positional.contains(&name).then(|| name.to_uppercase())
}

fn with_arguments(mut command: Command) -> Command {
    let tool = tool(command.get_name()).expect("it is a tool's subcommand");
    if !tool.examples.is_empty() {
        command = command.after_help(examples(tool.subcommand, tool.examples));
    }
    if tool.kind == Kind::Launch {
        command = command.arg(
            Arg::new("launcher")
                .value_name("LAUNCHER")
                .required(true)
                .help("Such as codex; `ptyard launchers` lists them"),
        );
    }
    let properties = properties(tool);
    for name in tool.positional {
        let positional = typed(Arg::new(name.to_uppercase()), name, &properties[*name]).conflicts_with(name);
        command = command.arg(if properties[*name]["type"] == "array" { positional.num_args(1..) } else { positional });
    }
    let command = command.args(properties.iter().map(|(name, property)| {
        let flag = typed(Arg::new(name).long(name.replace('_', "-")), name, property)
            .hide(tool.positional.contains(&name.as_str()));
        match property["type"].as_str() {
            Some("boolean") => flag.num_args(0..=1).require_equals(true).default_missing_value("true"),
            _ => flag.allow_hyphen_values(true),
        }
    }));
    if matches!(tool.kind, Kind::Plan | Kind::Runs) { super::run::with_flags(command, tool.kind) } else { command }
}

fn typed(arg: Arg, name: &str, property: &Value) -> Arg {
    let usual = HELP.iter().find(|(known, _)| *known == name).map(|(_, help)| *help);
    let help = match property["description"].as_str().or(usual) {
        // A script's default differs from a model's.
        _ if name == "timeout" => "Seconds to wait; the work goes on after it",
        help => help.unwrap_or_default(),
    };
    let arg = arg.help(help.to_owned()).value_name(name.to_uppercase());
    match (property["type"].as_str(), property["enum"].as_array()) {
        (_, Some(choices)) => {
            arg.value_parser(PossibleValuesParser::new(choices.iter().filter_map(Value::as_str).map(String::from)))
        }
        (Some("boolean"), _) => arg.value_parser(value_parser!(bool)).value_name("BOOL"),
        (Some("integer"), _) => arg.value_parser(value_parser!(u64)),
        (Some("number"), _) => arg
            .value_parser(|text: &str| text.parse().ok().and_then(serde_json::Number::from_f64).ok_or("not a number")),
        (Some("array"), _) => arg.action(ArgAction::Append),
        (Some("object"), _) => arg.action(ArgAction::Append).value_name("NAME=VALUE"),
        _ => arg,
    }
}

pub fn arguments(tool: &Tool, matches: &ArgMatches) -> Result<Arguments> {
    let invalid = |problem| Code::InvalidArgument.error(problem);
    let mut arguments = Arguments::new();
    for (name, property) in properties(tool) {
        let id = positional_id(tool, &name).filter(|id| matches.contains_id(id)).unwrap_or(name.clone());
        if !matches.contains_id(&id) {
            continue;
        }
        let texts = || matches.get_many::<String>(&id).into_iter().flatten().map(String::as_str);
        let value = match property["type"].as_str() {
            Some("boolean") => matches.get_one::<bool>(&id).copied().into(),
            Some("integer") => matches.get_one::<u64>(&id).copied().into(),
            Some("number") => matches.get_one::<serde_json::Number>(&id).cloned().into(),
            Some("array") => texts().collect(),
            Some("object") => {
                let pairs: Option<Value> = texts().map(|pair| pair.split_once('=')).collect();
                pairs.ok_or_else(|| invalid(format!("--{name} takes NAME=VALUE.")))?
            }
            _ if FROM_STDIN.contains(&name.as_str()) => texts().next().map(text_or_stdin).transpose()?.into(),
            _ => texts().next().into(),
        };
        arguments.insert(name, value);
    }
    Ok(arguments)
}

pub fn text_or_stdin(argument: &str) -> Result<String> {
    if argument != "-" {
        return Ok(argument.into());
    }
    let text = std::io::read_to_string(std::io::stdin())
        .map_err(|error| Code::InvalidArgument.error(format!("Cannot read stdin: {error}. Give it UTF-8 text.")))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
