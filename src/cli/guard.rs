//! `ptyard guard`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use serde_json::json;

use super::commands::{examples, text_or_stdin};
use super::report::Report;
use crate::api::{Code, Result, Verdict};
use crate::config::Config;
use crate::guard::{self, Place, Reader};
use crate::home::Home;
use crate::screen::keys::with_newlines;

pub fn command() -> Command {
    Command::new("guard")
        .about("Say whether the tripwire or the policy would refuse a command. Runs nothing.")
        .arg(
            Arg::new("text")
                .value_name("TEXT")
                .required(true)
                .num_args(1..)
                .help("The command, or - to read it from stdin"),
        )
        .arg(Arg::new("cwd").long("cwd").value_parser(value_parser!(PathBuf)).help("Where it would run; default: here"))
        .arg(Arg::new("sql").long("sql").action(ArgAction::SetTrue).help("Judge it as typed at a database's prompt"))
        .after_help(examples("guard", &["-- 'rm -rf build'", "--sql 'DELETE FROM users'"]))
}

pub fn run(home: &Home, matches: &ArgMatches, report: Report) -> Result<ExitCode> {
    let text = match &matches.get_many::<String>("text").into_iter().flatten().map(String::as_str).collect::<Vec<_>>()[..]
    {
        [text] => with_newlines(&text_or_stdin(text)?),
        words => guard::command_line(words.iter().copied()),
    };
    let cwd = matches.get_one::<PathBuf>("cwd").map_or_else(std::env::current_dir, std::path::absolute);
    let cwd =
        cwd.map_err(|error| Code::InvalidArgument.error(format!("Cannot find the folder: {error}. Pass --cwd.")))?;
    let cwd = cwd.canonicalize().unwrap_or(cwd);
    let place = Place::local(&cwd, &cwd, std::env::home_dir().as_deref());
    let reader = if matches.get_flag("sql") { Reader::Database } else { Reader::Shell };
    let settings = Config::load(home, &Default::default())?.guard;
    let verdict = Verdict::of(guard::judge(&settings, reader, place, &text));
    let text =
        verdict.rule.as_ref().zip(verdict.reason.as_ref()).map(|(rule, reason)| format!("refused ({rule}): {reason}"));
    let mut structured = json!(verdict);
    structured["rule"] = json!(verdict.rule);
    report.plain(&structured, text.as_deref().unwrap_or("allowed"));
    Ok(if verdict.allowed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
