//! `ptyard launchers`: the profiles as this process sees them. It needs no daemon, and leaves no session.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::json;

use super::report::Report;
use crate::agent::gate::State;
use crate::agent::launch::{Plan, Site};
use crate::agent::preflight::{self, Depth, Preflight};
use crate::agent::profile::Profile;
use crate::agent::registry::{Registry, Sources};
use crate::api::call::Caller;
use crate::api::{Result, word};
use crate::config::Limits;
use crate::environment::{self, Lineage, WorkingFolder};
use crate::holder::{self, protocol::Status};
use crate::home::Home;
use crate::receipts::Choices;
use crate::screen::Snapshot;

/// A state must last this long to count: a composer can be drawn before a start-up dialog.
const SETTLING: Duration = Duration::from_millis(700);

pub fn command() -> Command {
    let check = Command::new("check")
        .about("Start a launcher's CLI in this folder, say which rule matches its screen, and save a recording. Types nothing.")
        .arg(Arg::new("name").value_name("NAME").required(true).help("The launcher"))
        .arg(Arg::new("trust").long("trust").action(ArgAction::SetTrue).help("Trust this folder for this start"));
    Command::new("launchers").about("List the launchers, or check one against its installed CLI.").subcommand(check)
}

pub async fn run(home: &Home, matches: &ArgMatches, report: Report) -> Result<ExitCode> {
    let (registry, caller) = (Registry::load(Sources::read(home.launchers())), Caller::this_process());
    let is_well = match matches.subcommand() {
        None => list(&registry, &caller, report),
        Some((_, matches)) => {
            let name = matches.get_one::<String>("name").expect("required");
            check(home, &registry, &caller, name, matches.get_flag("trust"), report).await?
        }
    };
    Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn list(registry: &Registry, caller: &Caller, report: Report) -> bool {
    let describe = |(name, profile): (&String, &Result<std::sync::Arc<Profile>, String>)| match profile {
        Ok(profile) => {
            let executable = preflight::installed_at(profile, &caller.env).map(|path| path.display().to_string());
            let evidence = if profile.record.is_some() { "record" } else { "screen" };
            let text = format!(
                "{name:10} {:24} by {evidence}  {}",
                profile.title,
                executable.as_deref().unwrap_or("not installed")
            );
            (json!({"name": name, "title": profile.title, "evidence": evidence, "executable": executable}), text)
        }
        Err(problem) => (json!({"name": name, "problem": problem}), format!("{name:10} {problem}")),
    };
    let (launchers, lines): (Vec<_>, Vec<_>) = registry.launchers.iter().map(describe).unzip();
    report.plain(&json!({ "launchers": launchers }), &lines.join("\n"));
    registry.launchers.values().all(Result::is_ok)
}

async fn check(
    home: &Home,
    registry: &Registry,
    caller: &Caller,
    name: &str,
    trust: bool,
    report: Report,
) -> Result<bool> {
    let profile = registry.get(name)?;
    home.secure()?;
    let (cwd, folder) = (WorkingFolder::resolve(caller, None), home.terminal(uuid::Uuid::new_v4()));
    let env = environment::inherited(caller, &Lineage::around(Some(std::process::id() as i32)), registry, Some(name));
    let site = Site { cwd: cwd.path, env, folder: folder.clone(), resume: None };
    let mut plan = Plan::new(&profile, &Choices { trust, ..Choices::default() }, site);
    let checked = Preflight::default().run(&profile, &mut plan, Depth::Diagnosis).await;
    environment::preflight_verdict(cwd.problem.into_iter().chain(checked.failures).collect())?;
    plan.write_files(&profile)?;

    let mut watch = Watch { profile: &profile, status: Status::default(), rule: None, since: Instant::now() };
    let start = plan.start(caller.umask, Limits::default().max_log_bytes.get());
    let recording = holder::trial(&folder, start, |status| watch.has_settled(status));
    // What is left of a folder that cannot be removed is only clutter.
    let _ = std::fs::remove_dir_all(&folder.0);
    let (recording, screen) = (recording?, watch.status.screen.unwrap_or_default());
    let state = watch.rule.map_or("unknown".into(), |rule| word(&profile.rules[rule].state));
    let path = home.recordings().join(name).join(format!("{state}.ansi"));
    std::fs::create_dir_all(home.recordings().join(name))
        .and_then(|()| std::fs::write(&path, recording))
        .with_context(|| format!("cannot write {}", path.display()))?;

    let number = watch.rule.map(|rule| rule + 1);
    let verdict = match (watch.status.exit_code, number) {
        (Some(code), _) => format!("It exited with code {code}."),
        (None, Some(number)) => format!("Rule {number} matches: {state}."),
        (None, None) => "No rule matches, so ptyard would type nothing here.".into(),
    };
    let Snapshot { text, composer, title, status, .. } = screen;
    let lines = [
        format!("screen:\n{text}\n\nstatus: {status:?}\ntitle: {title:?}\ncomposer: {composer:?}\n"),
        format!("{} {}", profile.title, checked.version.as_deref().unwrap_or_default()),
        checked.notes.iter().chain([&verdict]).cloned().collect::<Vec<_>>().join("\n"),
        format!("Recording: {}", path.display()),
    ];
    let structured = json!({
        "name": name, "version": checked.version, "notes": checked.notes, "state": state, "rule": number,
        "exit_code": watch.status.exit_code, "recording": path.to_string_lossy(),
        "screen": text, "status": status, "title": title, "composer": composer,
    });
    report.plain(&structured, &lines.join("\n"));
    Ok(number.is_some() && watch.status.exit_code.is_none())
}

struct Watch<'a> {
    profile: &'a Profile,
    status: Status,
    /// The index of the rule that matches, and for how long it has.
    rule: Option<usize>,
    since: Instant,
}

impl Watch<'_> {
    fn has_settled(&mut self, status: &Status) -> bool {
        let found = status.screen.as_ref().and_then(|screen| self.profile.recognise(screen)).map(|found| found.rule);
        let rule = found.and_then(|found| self.profile.rules.iter().position(|rule| std::ptr::eq(rule, found)));
        if rule != self.rule {
            (self.rule, self.since) = (rule, Instant::now());
        }
        self.status = status.clone();
        let is_passing = found.is_none_or(|rule| matches!(rule.state, State::Working | State::Blocked));
        self.since.elapsed() > if is_passing { self.profile.patience() } else { SETTLING }
    }
}
