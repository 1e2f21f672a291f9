//! `ptyard worktrees`.

use std::path::Path;

use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::json;

use super::report::Report;
use crate::api::args::Arguments;
use crate::api::{Code, Reply, Result};
use crate::client::Client;
use crate::home::Home;
use crate::worktree::Worktree;

pub fn command() -> Command {
    let remove = Command::new("remove")
        .about("Remove a worktree and its branch.")
        .arg(Arg::new("name").value_name("NAME").required(true).help("Its name, branch or path"))
        .arg(Arg::new("force").long("force").action(ArgAction::SetTrue).help("Delete the work in it too"));
    Command::new("worktrees").about("List the worktrees that have been kept, with their changes.").subcommand(remove)
}

pub async fn run(home: &Home, client: &Client, matches: &ArgMatches, report: Report) -> Result<()> {
    let all = Worktree::all(home);
    let Some((_, matches)) = matches.subcommand() else {
        let describe = |worktree: &Worktree| match worktree.changes(false) {
            Ok((changes, _)) => (json!(changes), changes.to_string()),
            Err(error) => (
                json!({"path": worktree.path, "problem": format!("{error:#}")}),
                format!("{}: {error:#}", worktree.path.display()),
            ),
        };
        let (structured, lines): (Vec<_>, Vec<_>) = all.iter().map(describe).unzip();
        report.plain(
            &json!({ "worktrees": structured }),
            &if all.is_empty() { "no worktrees".into() } else { lines.join("\n") },
        );
        return Ok(());
    };
    let name = Path::new(matches.get_one::<String>("name").expect("required")).file_name().unwrap_or_default();
    let Some(mut worktree) = all.into_iter().find(|worktree| name == worktree.name.as_str()) else {
        return Err(Code::NotFound.error(format!("There is no worktree {name:?}. `ptyard worktrees` lists them.")));
    };
    if let Reply::Sessions(sessions) = client.call("pty_list", Arguments::new()).await?
        && let Some(user) = sessions.iter().find(|session| Path::new(&session.cwd).starts_with(&worktree.path))
    {
        return Err(Code::Busy.error(format!("Session {:?} is working there. Close it first.", user.session_id)));
    }
    if !worktree.remove(matches.get_flag("force"))? {
        return Err(Code::Conflict.error("It has work in it. Merge or copy that, then remove it with --force."));
    }
    report.plain(&json!({ "removed": worktree.name }), "removed");
    Ok(())
}
