//! The command line: a subcommand for each tool, and the few that are not tools.

mod attach;
mod commands;
mod export;
mod guard;
mod launchers;
#[cfg(test)]
mod reference;
mod report;
mod run;
mod serve;
mod setup;
mod worktrees;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::ArgMatches;
use serde_json::json;

use crate::api::args::Arguments;
use crate::api::call::Audience;
use crate::api::{Code, Reply, Result};
use crate::client::Client;
use crate::daemon::tools::{AGENT_SUFFIX, Kind, Tool};
use crate::home::{Folder, Home};
use crate::os::process;
use report::Report;

pub fn run() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    let in_background = match &words[..] {
        [_, role, home] if role == process::DAEMON => crate::daemon::run(Home::at(home.into())),
        [_, role, home] if role == process::DASHBOARD => crate::http::background::run(Home::at(home.into())),
        [_, role, folder] if role == process::HOLDER => crate::holder::run(Folder(folder.into())),
        _ => return in_foreground(&commands::command().get_matches_from(words)),
    };
    if in_background.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn in_foreground(matches: &ArgMatches) -> ExitCode {
    crate::logging::to_stderr();
    let (subcommand, matches) = matches.subcommand().expect("a subcommand is required");
    let report = Report { json: matches.get_flag("json") };
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return report.error(&anyhow::Error::new(error).into()),
    };
    let outcome = runtime.block_on(async {
        let home = Home::locate()?;
        let client = || {
            let mut client = Client::new(home.clone(), Audience::Script);
            client.is_exact = matches.get_flag("no-redact");
            client
        };
        match commands::tool(subcommand) {
            Some(tool) if matches!(tool.kind, Kind::Plan | Kind::Runs) => {
                run::run(&client(), tool, matches, report).await
            }
            Some(tool) => call(&client(), tool, matches, report).await,
            None if subcommand == "launchers" => launchers::run(&home, matches, report).await,
            None if subcommand == "worktrees" => {
                worktrees::run(&home, &client(), matches, report).await.map(|()| ExitCode::SUCCESS)
            }
            None if subcommand == "attach" => attach::run(&client(), matches).await,
            None if subcommand == "serve" => serve::run(home.clone(), matches, report).await,
            None if subcommand == "setup" => setup::run(&home, matches, report).map(|()| ExitCode::SUCCESS),
            None if subcommand == "completions" => {
                report::print(std::io::stdout(), commands::completions(matches).trim_end());
                Ok(ExitCode::SUCCESS)
            }
            None if subcommand == "guard" => guard::run(&home, matches, report),
            None if subcommand == "export" => export::run(&client()).await,
            None if subcommand == "stop" => {
                // First, because an open page would start the daemon again.
                crate::dashboard::stop(&home).await;
                stop(&client(), matches.get_flag("all"), report).await
            }
            None => {
                Ok(crate::mcp::serve(home.clone()).await.map_or_else(report::server_failure, |()| ExitCode::SUCCESS))
            }
        }
    });
    // A thread may be blocked reading stdin.
    runtime.shutdown_background();
    outcome.unwrap_or_else(|error| report.error(&error))
}

async fn call(client: &Client, tool: &Tool, matches: &ArgMatches, report: Report) -> Result<ExitCode> {
    let arguments = commands::arguments(tool, matches)?;
    let name = match tool.kind {
        Kind::Launch => format!("{}{AGENT_SUFFIX}", matches.get_one::<String>("launcher").expect("required")),
        _ => tool.name.into(),
    };
    Ok(report.reply(tool.kind, &client.call(&name, arguments).await?))
}

async fn stop(client: &Client, all: bool, report: Report) -> Result<ExitCode> {
    let mut closed = 0;
    if all && let Reply::Sessions(sessions) = client.call("pty_list", Arguments::new()).await? {
        for session in &sessions {
            match client
                .call("pty_close", Arguments::from_iter([("session_id".into(), session.session_id.as_str().into())]))
                .await
            {
                Ok(_) => closed += 1,
                // A launch that has failed since the listing has left no session.
                Err(error) if error.code == Code::NotFound => {}
                Err(error) => return Err(error),
            }
        }
    }
    let stopped = client.stop().await?;
    let text = match (stopped, all) {
        (false, _) => "no daemon was running".into(),
        (true, false) => "stopped the daemon; terminals stay open".into(),
        (true, true) => format!("stopped the daemon; sessions closed: {closed}"),
    };
    report.plain(&json!({ "stopped": stopped, "closed": closed }), &text);
    Ok(ExitCode::SUCCESS)
}
