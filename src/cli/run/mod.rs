//! `ptyard run` and `ptyard runs`.

mod documents;
mod progress;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use super::commands;
use super::report::Report;
use crate::api::args::Arguments;
use crate::api::{Code, Reply, Result, RunReport};
use crate::client::Client;
use crate::daemon::tools::{Kind, Tool};
use crate::plan::Period;
use progress::Progress;

/// Each flag, what it writes, and how.
type Document = (&'static str, &'static str, fn(&RunReport) -> String);
const DOCUMENTS: [Document; 2] = [
    ("junit", "Write JUnit XML to this file", documents::junit),
    ("summary", "Write a Markdown summary to this file", documents::markdown),
];

pub fn with_flags(command: Command, kind: Kind) -> Command {
    let file = |(name, help, _): Document| {
        Arg::new(name).long(name).value_name("FILE").value_parser(value_parser!(PathBuf)).help(help)
    };
    let command = command.args(DOCUMENTS.map(file));
    if kind == Kind::Runs {
        return command;
    }
    let shard = |text: &str| {
        let numbers = text
            .split_once('/')
            .and_then(|(number, count)| number.parse::<usize>().ok().zip(count.parse::<usize>().ok()));
        numbers.ok_or("expected K/N, such as 1/3")
    };
    let command = command.mut_arg("stop", |stop| stop.help("End the run's steps that are under way"));
    command.mut_arg("vars", |vars| vars.long("var").help("Set one of the plan's variables")).args([
        Arg::new("accept")
            .long("accept")
            .value_name("STEP")
            .action(ArgAction::Append)
            .help("Count this failed or unknown step as passed"),
        Arg::new("dry-run")
            .long("dry-run")
            .action(ArgAction::SetTrue)
            .help("Check the plan and its launchers, and run nothing"),
        Arg::new("shard")
            .long("shard")
            .value_name("K/N")
            .value_parser(shard)
            .help("Run only this share of the plan's independent parts"),
        Arg::new("slot")
            .long("slot")
            .value_name("PERIOD")
            .value_parser(value_parser!(Period))
            .conflicts_with("run_id")
            .help("Make one run of all calls within a period, such as 1h"),
    ])
}

pub async fn run(client: &Client, tool: &Tool, matches: &ArgMatches, report: Report) -> Result<ExitCode> {
    let arguments = commands::arguments(tool, matches)?;
    let files = DOCUMENTS.iter().filter_map(|(flag, _, render)| Some((matches.get_one::<PathBuf>(flag)?, render)));
    let unwritable = |file: &Path, error: std::io::Error| {
        Code::InvalidArgument.error(format!(
            "Cannot write {}: {error}. Choose another file; `ptyard runs` can write it later.",
            file.display()
        ))
    };
    for folder in files.clone().filter_map(|(file, _)| file.parent()) {
        std::fs::create_dir_all(folder).map_err(|error| unwritable(folder, error))?;
    }
    let reply = match tool.kind {
        Kind::Runs if arguments.is_empty() && files.clone().next().is_some() => {
            return Err(Code::InvalidArgument.error("A report is of one run. Give its id; `ptyard runs` lists them."));
        }
        Kind::Runs => client.call(tool.name, arguments).await?,
        _ => run_plan(client, tool, plan_arguments(arguments, matches), report).await?,
    };
    let status = report.reply(tool.kind, &reply);
    if let Reply::Run(run) = &reply {
        files.into_iter().try_for_each(|(file, render)| {
            std::fs::write(file, render(run)).map_err(|error| unwritable(file, error))
        })?;
    }
    Ok(status)
}

fn plan_arguments(mut arguments: Arguments, matches: &ArgMatches) -> Arguments {
    let given = arguments.get("run_id").and_then(Value::as_str).map(String::from);
    let slot = || matches.get_one::<Period>("slot").map(|period| id_in_slot(&arguments, *period, Timestamp::now()));
    let id = given.or_else(slot).unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string()[20..].into());
    let shard = matches.get_one::<(usize, usize)>("shard");
    let accept: Vec<_> = matches.get_many::<String>("accept").into_iter().flatten().collect();

    let more = [
        ("run_id", json!(id)),
        ("shard", json!(shard)),
        ("accept", json!(accept)),
        ("dry_run", json!(matches.get_flag("dry-run"))),
    ];
    arguments.extend(more.map(|(name, value)| (name.into(), value)));
    arguments
}

/// The same for the same plan, variables and folder, from one multiple of `period` to the next.
fn id_in_slot(arguments: &Arguments, Period(period): Period, now: Timestamp) -> String {
    let path = Path::new(arguments.get("path").and_then(Value::as_str).unwrap_or_default());
    // The daemon says what is wrong with a file that cannot be read.
    let mut identity = json!([
        std::fs::read_to_string(path).ok(),
        arguments.get("vars"),
        std::env::current_dir().ok().map(|cwd| cwd.display().to_string())
    ]);
    identity.sort_all_objects();
    let start = now.as_second() - now.as_second() % period.as_secs().max(1) as i64;
    let (name, hash) =
        (path.file_stem().unwrap_or_default().to_string_lossy(), blake3::hash(identity.to_string().as_bytes()));
    format!(
        "{name:.40}-{}-{}",
        Timestamp::from_second(start).unwrap_or(now).strftime("%Y%m%dT%H%M%SZ"),
        &hash.to_hex()[..8]
    )
}

async fn run_plan(client: &Client, tool: &Tool, mut arguments: Arguments, report: Report) -> Result<Reply> {
    let listen = |kind| signal(kind).map_err(anyhow::Error::new);
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let mut progress = Progress::new(arguments["run_id"].as_str().unwrap_or_default(), report.json);
    let mut show = |step| progress.show(&step);
    tokio::select! {
        reply = client.call_with_progress(tool.name, arguments.clone(), &mut show) => return reply,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    arguments.insert("stop".into(), true.into());
    arguments.remove("timeout");
    client.call_with_progress(tool.name, arguments, &mut show).await
}
