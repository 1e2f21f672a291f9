//! Every `<launcher>_agent` tool.

use anyhow::Context as _;
use uuid::Uuid;

use super::send::check_prompt;
use crate::agent::launch::{Plan, Site};
use crate::agent::preflight::Depth;
use crate::api::call::Audience;
use crate::api::{Reply, Result, args};
use crate::daemon::context::Context;
use crate::daemon::drivers;
use crate::daemon::environment::{self, WorkingFolder};
use crate::daemon::locks::Lock;
use crate::daemon::retries::{self, Claim};
use crate::daemon::sessions::{self, Naming};
use crate::daemon::wait::{DEFAULT_WAIT, Wait};
use crate::holder::protocol::{ProgramKind, Start};
use crate::receipts::{Session, Turn, Work};
use crate::screen::Size;

pub async fn call(cx: &Context, launcher: &str, request: args::Launch) -> Result<Reply> {
    let (daemon, caller) = (&cx.daemon, cx.caller()?);
    let wait = Wait::new(cx, request.timeout, DEFAULT_WAIT)?;
    let cwd = WorkingFolder::resolve(caller, request.cwd.as_deref());
    let request = args::Launch { cwd: Some(cwd.path.clone()), ..request };
    let ticket = match retries::claim(cx, request.operation_id.as_deref(), &request, request.prompt.is_some()).await? {
        Claim::Repeat(earlier) => return wait.reply(cx, earlier).await,
        Claim::New(ticket) => ticket,
    };
    let profile = daemon.profile(launcher)?;
    if let Some(prompt) = &request.prompt {
        check_prompt(cx, &profile, prompt)?;
    }

    let (terminal, conversation) = (Uuid::new_v4(), Uuid::new_v4().to_string());
    let folder = daemon.home.terminal(terminal).0;
    let mut env = environment::inherited(caller, &daemon.registry(), Some(launcher));
    environment::add_requested(&mut env, &request.env)?;
    let mut plan = Plan::new(
        &profile,
        &request,
        &Site { cwd: &cwd.path, env: &env, session_folder: &folder, conversation: &conversation },
    );
    let check_in = if cwd.problem.is_some() { "/" } else { &cwd.path };
    let report = daemon.preflight.run(&profile, &mut plan, &env, check_in, Depth::Launch).await;
    environment::preflight_verdict(cwd.problem.into_iter().chain(report.failures).collect())?;
    let program = report.executable.unwrap_or_default();
    plan.env
        .into_iter()
        .filter(|(name, _)| !request.env.contains_key(name))
        .for_each(|(name, value)| env.set(name, value));

    let vacancy = match sessions::reserve_name(cx, &ticket, request.session_name.as_deref(), launcher).await? {
        Naming::Rejoined(earlier) => return wait.reply(cx, earlier).await,
        Naming::Free(vacancy) => vacancy,
    };
    let keyboard = daemon.locks.take(Lock::Keyboard(terminal)).await;
    let session = Session {
        launcher: Some(launcher.into()),
        is_one_shot: cx.call.audience == Audience::Script && request.prompt.is_some() && request.session_name.is_none(),
        last_turn: Some(ticket.id.clone()),
        record_root: plan.record_root.map(|root| std::path::Path::new(&cwd.path).join(root).display().to_string()),
        conversation: profile
            .record
            .as_ref()
            .filter(|record| record.conversation_in_title.is_none())
            .map(|_| conversation),
        ..vacancy.session(cx, &ticket, terminal, &program, &cwd.path, Size::DEFAULT)?
    };
    std::fs::create_dir_all(&folder)
        .and_then(|()| std::fs::write(daemon.home.terminal(terminal).profile(), &profile.source))
        .and_then(|()| plan.files.iter().try_for_each(|(name, text)| std::fs::write(folder.join(name), text)))
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    let start = Start {
        // The operation's note is for its prompt.
        operation: String::new(),
        program: program.into(),
        args: plan.args.into_iter().map(Into::into).collect(),
        cwd: cwd.path.into(),
        env,
        umask: caller.umask,
        size: session.size,
        max_log_bytes: cx.limits()?.max_log_bytes.get(),
        kind: ProgramKind::Agent,
        nonce: session.nonce.clone(),
    };
    let turn = Turn { launch: true, prompt: request.prompt, ..Turn::default() };
    let job = ticket.begin(cx, session, Work::Turn(turn.clone())).await?;
    let handle = job.drive(async |job| match drivers::start_terminal(&job, start, keyboard).await {
        Some(ending) => Ok(ending),
        None => drivers::agent::drive(job, turn).await,
    });
    drop(vacancy);
    wait.reply(cx, handle.into()).await
}
