//! Builds each tool's subcommand from its schema, and reads its arguments back.

use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use serde_json::{Map, Value};

use crate::api::args::Arguments;
use crate::api::tools::{self, Kind, Tool};
use crate::api::{Code, Result};

/// These may be longer than a command line can be, so `-` reads them from stdin.
const FROM_STDIN: [&str; 2] = ["text", "prompt"];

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
        .after_help(EXIT_STATUS)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .args([json, exact])
        .subcommand(Command::new("mcp").about("Serve the tools to an MCP client over stdio."))
        .subcommands(tools::all().map(subcommand))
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

fn subcommand(tool: &Tool) -> Command {
    let mut command = Command::new(tool.subcommand).about(tool.description);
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
    let help = match property["description"].as_str().unwrap_or_default() {
        _ if FROM_STDIN.contains(&name) => "The text, or - to read it from stdin",
        // A script's default differs from a model's.
        _ if name == "timeout" => "Seconds to wait; the work goes on after it",
        _ if name == "operation_id" && !arg.is_positional() => "Your id for this call; a repeat replays it",
        description => description,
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
