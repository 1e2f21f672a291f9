//! `pty_open`.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context as _;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use uuid::Uuid;

use super::definition::{Effect, Kind, Tool, served_by};
use super::naming::{self, Naming};
use crate::agent::preflight::find_executable;
use crate::api::call::Environment;
use crate::api::{Code, Reply, Result};
use crate::daemon::context::Context;
use crate::daemon::drivers;
use crate::daemon::locks::Lock;
use crate::daemon::retries::{self, Claim};
use crate::daemon::screening::Screening;
use crate::daemon::wait::{DEFAULT_WAIT, Wait};
use crate::environment::{self, Lineage, WorkingFolder};
use crate::holder::protocol::{ProgramKind, Start};
use crate::home::WORKTREES;
use crate::os::sandbox::Sandbox;
use crate::receipts::Work;
use crate::screen::Size;
use crate::{guard, shell};

/// A program may never ask for input, as a server does not. Its open is then reported as still running.
const PROGRAM_QUIET: Duration = Duration::from_secs(1);
const PROGRAM_WAIT: Duration = Duration::from_secs(3);

pub const TOOL: Tool = Tool {
    kind: Kind::Open,
    name: "pty_open",
    subcommand: "open",
    positional: &["session_name", "command", "args"],
    effect: Effect::Runs,
    description: "Open a terminal that outlives this connection. Returns once it takes input.",
    needs_caller: true,
    examples: &["work", "db psql -- -d shop"],
    ..served_by!(call, Request)
};

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Request {
    /// Becomes the session_id
    session_name: Option<String>,
    /// Program to run; default: the user's shell
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    cwd: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    cols: Option<u16>,
    rows: Option<u16>,
    /// Confine writes to cwd and temp, with no network
    sandbox: Option<bool>,
    /// Allow network in the sandbox
    network: Option<bool>,
    #[serde(skip_serializing)]
    operation_id: Option<String>,
}

async fn call(cx: &Context, request: Request) -> Result<Reply> {
    let (daemon, caller) = (&cx.daemon, cx.caller()?);
    let size = Size {
        rows: dimension("rows", request.rows, Size::ROWS, Size::DEFAULT.rows)?,
        cols: dimension("cols", request.cols, Size::COLS, Size::DEFAULT.cols)?,
    };
    let cwd = WorkingFolder::resolve(caller, request.cwd.as_deref());
    let request = Request { cwd: Some(cwd.path.clone()), ..request };
    let within = |limit| Wait { deadline: Some(cx.began + limit), ..Wait::default() };
    let program_wait = Wait { quiet: Some(PROGRAM_QUIET), ..within(PROGRAM_WAIT) };

    let ticket = match retries::claim(cx, request.operation_id.as_deref(), &request, false).await? {
        Claim::Repeat(earlier) => return program_wait.reply(cx, earlier).await,
        Claim::New(ticket) => ticket,
    };
    cx.admit(request.args.iter().chain(request.env.values()).map(String::len).sum())?;
    let parent = cx.lineage();
    let mut env = environment::inherited(caller, &parent, &daemon.registry(), None);
    environment::add_requested(&mut env, &request.env)?;
    let users_shell = || env.get("SHELL").and_then(|shell| shell.to_str()).unwrap_or("bash").to_owned();
    let command = request.command.clone().unwrap_or_else(users_shell);
    let program = find_executable(&command, &env, &cwd.path);
    let missing = program.is_none().then(|| {
        let advice = if command.contains(' ') {
            "Give only the program as command, and its arguments as args"
        } else {
            "Install it, or give its full path"
        };
        format!("The program {command:?} was not found, or is not executable. {advice}.")
    });
    environment::preflight_verdict(cwd.problem.into_iter().chain(missing).collect())?;
    let program = program.unwrap_or_default();

    let stem = Path::new(&command).file_name().and_then(|name| name.to_str()).unwrap_or("terminal");
    let vacancy = match naming::reserve_name(cx, &ticket, request.session_name.as_deref(), stem).await? {
        Naming::Rejoined(earlier) => return program_wait.reply(cx, earlier).await,
        Naming::Free(vacancy) => vacancy,
    };
    let terminal = Uuid::new_v4();
    let keyboard = daemon.locks.take(Lock::Keyboard(terminal)).await;
    let mut session = vacancy.session(cx, &ticket, terminal, &program, &cwd.path, size)?;
    let screening = Screening::new(cx, &ticket, &session, Default::default())?;
    let sandbox = sandbox(cx, &request, &cwd.path, &mut env)?;
    (session.parent, session.is_sandboxed) = (parent.session, sandbox.is_some());
    let (folder, mut args) = (daemon.home.terminal(terminal).0, request.args.iter().map(Into::into).collect());
    let is_marked = std::fs::create_dir_all(&folder)
        .and_then(|()| shell::setup::at_start(&program, &mut args, &mut env, &session.nonce, &folder))
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    session.is_one_shot = cx.errand.is_some();
    let line = match request.args.last().filter(|_| session.is_one_shot) {
        Some(script) => script.clone(),
        None => guard::command_line([&command].into_iter().chain(&request.args).map(String::as_str)),
    };
    if !is_marked && let Some(objection) = screening.of_command(&line).await {
        let refused = ticket.refuse(cx, session, Work::Open, screening.ending(daemon, objection, &line, true)).await?;
        return within(DEFAULT_WAIT).reply(cx, refused.into()).await;
    }
    if parent.depth > 0 {
        let lineage =
            Lineage { session: Some(session.name.clone()), depth: parent.depth, launch_variables: Vec::new() };
        lineage.write(&daemon.home.terminal(terminal))?;
    }
    let (kind, wait) = match () {
        () if is_marked => (ProgramKind::Shell, within(DEFAULT_WAIT)),
        () if session.is_one_shot => (ProgramKind::Unattended, program_wait),
        () => (ProgramKind::Other, program_wait),
    };
    let start = Start {
        operation: ticket.id.clone(),
        program: program.into(),
        args,
        cwd: cwd.path.into(),
        env,
        umask: caller.umask,
        size,
        max_log_bytes: cx.limits()?.max_log_bytes.get(),
        kind,
        nonce: session.nonce.clone(),
        sandbox,
    };
    let handle = ticket.begin(cx, session, Work::Open).await?.drive(async |job| {
        match drivers::start_terminal(&job, start, keyboard).await {
            Some(ending) => Ok(ending),
            None => drivers::terminal::resume(job).await,
        }
    });
    drop(vacancy);
    if cx.errand.is_some() {
        return Ok(Reply::Receipt(Box::new(handle.read(|operation| operation.receipt.clone()))));
    }
    wait.reply(cx, handle.into()).await
}

/// Whoever can write in the ptyard folder can change the policy and the launchers, so the sandbox never includes that.
fn sandbox(cx: &Context, request: &Request, cwd: &str, env: &mut Environment) -> Result<Option<Sandbox>> {
    let default = cx.config.clone()?.sandbox;
    if !request.sandbox.unwrap_or(default.enabled) {
        let error = Code::InvalidArgument.error("Only a sandbox can turn the network off. Pass sandbox: true.");
        return if request.network == Some(false) { Err(error) } else { Ok(None) };
    }
    let ours = cx.daemon.home.root().canonicalize().context("cannot find the ptyard folder")?;
    let overlaps = |folder: &Path| {
        folder.canonicalize().is_ok_and(|real| {
            ours.starts_with(&real) || (real.starts_with(&ours) && !real.starts_with(ours.join(WORKTREES)))
        })
    };
    if overlaps(cwd.as_ref()) {
        return Err(Code::PreflightFailed.error(format!(
            "A sandbox in {cwd} could write in {}, and so get out. Pass a project's folder as cwd.",
            ours.display()
        )));
    }
    let mut temp = env.path("TMPDIR").filter(|temp| temp.is_absolute()).unwrap_or("/tmp".into());
    if overlaps(&temp) {
        temp.push(format!("ptyard-{}", Uuid::new_v4().simple()));
        std::fs::create_dir(&temp).with_context(|| format!("cannot create {}", temp.display()))?;
        env.set("TMPDIR", &temp);
    }
    let shared_memory = Some("/dev/shm".into()).filter(|folder: &PathBuf| !overlaps(folder));
    let writable = [cwd.into(), temp].into_iter().chain(shared_memory).collect();
    Ok(Some(Sandbox { writable, has_network: request.network.unwrap_or(default.network) }))
}

fn dimension(name: &str, given: Option<u16>, allowed: RangeInclusive<u16>, default: NonZeroU16) -> Result<NonZeroU16> {
    let Some(given) = given else { return Ok(default) };
    NonZeroU16::new(given).filter(|_| allowed.contains(&given)).ok_or_else(|| {
        Code::InvalidArgument.error(format!("{name} must be from {} to {}.", allowed.start(), allowed.end()))
    })
}
