//! Every `<launcher>_agent` tool.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use uuid::Uuid;

use super::definition::{AGENT_SUFFIX, Effect, Kind, Tool, served_by};
use super::naming::{self, Naming};
use super::prompt::check_prompt;
use crate::agent::launch::{Plan, Site};
use crate::agent::preflight::Depth;
use crate::agent::profile::Profile;
use crate::agent::records::Record;
use crate::api::args::Access;
use crate::api::call::Audience;
use crate::api::{Code, Reply, Result};
use crate::daemon::context::Context;
use crate::daemon::deputy::Deputy;
use crate::daemon::drivers::agent::launch::SetUp;
use crate::daemon::job::Handle;
use crate::daemon::locks::{Guard, Lock};
use crate::daemon::retries::{self, Claim};
use crate::daemon::sessions;
use crate::daemon::wait::{DEFAULT_WAIT, Wait};
use crate::daemon::{drivers, screening, worktrees};
use crate::environment::{self, Lineage, WorkingFolder};
use crate::guard::{self, Place, Reader};
use crate::receipts::{Choices, Session, Turn, Work};
use crate::screen::Size;
use crate::worktree::Worktree;

const MAX_CONVERSATION_CHARS: usize = 100;

/// The pattern of every `<launcher>_agent` tool.
pub const TOOL: Tool = Tool {
    kind: Kind::Launch,
    name: AGENT_SUFFIX,
    subcommand: "agent",
    positional: &["prompt"],
    effect: Effect::Runs,
    description: "Start this coding agent on a prompt; returns its answer.",
    needs_caller: true,
    examples: &[
        "codex 'Explain this repository' --trust --operation-id explain-1",
        "claude 'Fix the build' --session-name worker --worktree",
    ],
    ..served_by!(call, Request)
};

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub prompt: Option<String>,
    pub session_name: Option<String>,
    pub cwd: Option<String>,
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    /// Default: the user's
    pub access: Option<Access>,
    /// Trust cwd; its config may run code
    #[serde(default)]
    pub trust: bool,
    /// Work in a new git worktree
    pub worktree: Option<bool>,
    pub worktree_copy: Option<Vec<String>>,
    pub worktree_setup: Option<String>,
    /// An earlier conversation_id
    pub resume: Option<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing)]
    pub timeout: Option<f64>,
    #[serde(skip_serializing)]
    pub operation_id: Option<String>,
}

async fn call(cx: &Context, request: Request) -> Result<Reply> {
    let launcher = cx.call.tool.strip_suffix(AGENT_SUFFIX).unwrap_or_default();
    let (daemon, caller) = (&cx.daemon, cx.caller()?);
    let wait = Wait::new(cx, request.timeout, DEFAULT_WAIT)?;
    let resumed = resumed_session(cx, &request)?;
    let cwd =
        WorkingFolder::resolve(caller, request.cwd.as_deref().or(resumed.as_ref().map(|earlier| earlier.cwd.as_str())));
    let request = Request { cwd: Some(cwd.path.clone()), worktree: request.worktree.filter(|own| *own), ..request };
    let ticket = match retries::claim(cx, request.operation_id.as_deref(), &request, request.prompt.is_some()).await? {
        Claim::Repeat(earlier) => return wait.reply(cx, earlier).await,
        Claim::New(ticket) => ticket,
    };
    // A conversation goes on in its worktree, which is made again if it had been cleaned up.
    let earlier_worktree =
        resumed.and_then(|_| Worktree::containing(&daemon.home, cwd.path.as_ref())).map(|earlier| earlier.name);
    let site = match &earlier_worktree {
        Some(_) if cwd.problem.is_some() => WorkingFolder::resolve(caller, Some("/")),
        _ => WorkingFolder::resolve(caller, Some(&cwd.path)),
    };
    let terminal = Uuid::new_v4();
    let mut launch = check(cx, launcher, &request, site, terminal).await?;
    let vacancy = match naming::reserve_name(cx, &ticket, request.session_name.as_deref(), launcher).await? {
        Naming::Rejoined(earlier) => return wait.reply(cx, earlier).await,
        Naming::Free(vacancy) => vacancy,
    };
    let conversation = match &request.resume {
        Some(id) => Some(reserve_conversation(cx, id).await?),
        None => None,
    };
    let label = request.session_name.as_deref().unwrap_or(launcher);
    let new_worktree = request
        .worktree
        .map(|_| Worktree::name_for(label, &daemon.store.hash([&*ticket.id, &ticket.request].concat().as_bytes())));
    let (worktree_name, mut worktree) = (earlier_worktree.or(new_worktree), None);
    let begun = async {
        if let Some(name) = &worktree_name {
            let copy = request.worktree_copy.as_deref().unwrap_or_default();
            let made = worktree.insert(worktrees::check_out(daemon, caller, name, &cwd.path, copy).await?);
            launch =
                check(cx, launcher, &request, WorkingFolder::resolve(caller, made.cwd().to_str()), terminal).await?;
        }
        let Launch { profile, choices, plan, parent } = launch;
        let keyboard = daemon.locks.take(Lock::Keyboard(terminal)).await;
        let mut session = Session {
            launcher: Some(launcher.into()),
            choices: Some(choices),
            parent: parent.session,
            is_one_shot: cx.call.audience == Audience::Script
                && request.prompt.is_some()
                && request.session_name.is_none(),
            last_turn: Some(ticket.id.clone()),
            record_root: plan.record_root.clone(),
            conversation: plan.conversation.clone(),
            has_history: plan.site.resume.is_some(),
            cwd: plan.site.cwd.clone(),
            worktree: worktree_name.clone(),
            ..vacancy.session(cx, &ticket, terminal, &plan.program, &cwd.path, Size::DEFAULT)?
        };
        session.resumed_at = drivers::agent::open_record(&profile, &session).and_then(|record| record.length().ok());
        plan.write_files(&profile)?;
        let launch_variables = plan.env.keys().cloned().collect();
        Lineage { session: Some(session.name.clone()), depth: parent.depth + 1, launch_variables }
            .write(&plan.site.folder)?;
        let start = plan.start(caller.umask, cx.limits()?.max_log_bytes.get());
        let turn = Turn { launch: true, prompt: request.prompt.clone(), ..Turn::default() };
        let set_up = match worktree {
            Some(worktree) => Some(SetUp {
                deputy: Deputy::of(cx, None)?,
                worktree,
                command: request.worktree_setup.clone().unwrap_or_default(),
                env: request.env.clone(),
            }),
            None => None,
        };
        let job = ticket.begin(cx, session, Work::Turn(turn.clone())).await?;
        Ok(job.drive(|job| drivers::agent::launch::drive(job, set_up, start, turn, keyboard)))
    };
    let handle: Result<Handle> = begun.await;
    if let (Err(_), Some(name)) = (&handle, &worktree_name) {
        worktrees::release(daemon, name, None).await;
    }
    drop((vacancy, conversation));
    wait.reply(cx, handle?.into()).await
}

fn resumed_session(cx: &Context, request: &Request) -> Result<Option<Session>> {
    let resume = request.resume.as_deref().map(checked_conversation).transpose()?;
    Ok(resume.map_or(Ok(None), |id| cx.daemon.store.session_holding(id))?)
}

/// A launch that has passed its checks.
struct Launch {
    profile: Arc<Profile>,
    choices: Choices,
    plan: Plan,
    parent: Lineage,
}

/// Makes a launch's checks, and launches nothing.
pub(in crate::daemon) async fn preflight(cx: &Context, launcher: &str, request: Request) -> Result<()> {
    let cwd = WorkingFolder::resolve(cx.caller()?, request.cwd.as_deref());
    check(cx, launcher, &request, cwd, Uuid::new_v4()).await.map(drop)
}

async fn check(cx: &Context, launcher: &str, request: &Request, cwd: WorkingFolder, terminal: Uuid) -> Result<Launch> {
    let (daemon, caller) = (&cx.daemon, cx.caller()?);
    let profile = daemon.registry().get(launcher)?;
    cx.admit(request.env.values().map(String::len).sum())?;
    if let Some(prompt) = &request.prompt {
        check_prompt(cx, &profile, prompt)?;
    }
    if request.worktree.is_none() && (request.worktree_copy.is_some() || request.worktree_setup.is_some()) {
        return Err(Code::InvalidArgument.error("worktree_copy and worktree_setup need worktree: true."));
    }
    if let Some(command) = &request.worktree_setup {
        let place = Place::local(cwd.path.as_ref(), cwd.path.as_ref(), caller.env.path("HOME").as_deref());
        if let Some(objection) = guard::judge(&cx.config.clone()?.guard, Reader::Shell, place, command) {
            return Err(screening::refusal(objection, "Leave that out of worktree_setup."));
        }
    }
    let (parent, limits) = (cx.lineage(), cx.limits()?);
    if parent.depth >= limits.max_agent_depth.get() {
        return Err(Code::TooLarge.error(format!(
            "This call comes from an agent at depth {}, and agents launch agents only {} deep (max_agent_depth). Do the work without another agent.",
            parent.depth, limits.max_agent_depth
        )));
    }
    let mut env = environment::inherited(caller, &parent, &daemon.registry(), Some(launcher));
    environment::add_requested(&mut env, &request.env)?;
    let earlier = resumed_session(cx, request)?.and_then(|earlier| earlier.choices).unwrap_or_default();
    let choices = Choices {
        model: request.model.clone().or(earlier.model),
        reasoning_effort: request.reasoning_effort.clone().or(earlier.reasoning_effort),
        // A limit carries over; a grant must be given again.
        access: request.access.or(earlier.access.filter(|access| *access == Access::ReadOnly)),
        trust: request.trust,
        own_variables: request.env.keys().cloned().collect(),
    };
    // With no folder, the other checks can still be made.
    let site_cwd = if cwd.problem.is_some() { "/".into() } else { cwd.path };
    let site = Site { cwd: site_cwd, env, folder: daemon.home.terminal(terminal), resume: request.resume.clone() };
    let mut plan = Plan::new(&profile, &choices, site);
    let report = daemon.preflight.run(&profile, &mut plan, Depth::Launch).await;
    let unrecorded = missing_record(&profile, &plan);
    environment::preflight_verdict(cwd.problem.into_iter().chain(report.failures).chain(unrecorded).collect())?;
    Ok(Launch { profile, choices, plan, parent })
}

/// It becomes an argument and part of a path.
fn checked_conversation(id: &str) -> Result<&str> {
    let is_an_id = id.starts_with(|first: char| first.is_ascii_alphanumeric())
        && id.len() <= MAX_CONVERSATION_CHARS
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    is_an_id
        .then_some(id)
        .ok_or_else(|| Code::InvalidArgument.error("resume must be the conversation_id of an earlier receipt."))
}

/// Left to find this out, a vendor may search its servers or offer a list.
fn missing_record(profile: &Profile, plan: &Plan) -> Option<String> {
    let (id, root) = plan.site.resume.as_ref().zip(plan.record_root.as_ref())?;
    let found = Record::open(profile.record.as_ref()?.format, Path::new(root), id);
    found.is_none_or(|record| record.conversation != *id).then(|| {
        format!(
            "{} has no conversation {id} in {root}. Use the conversation_id of one of its own receipts.",
            profile.title
        )
    })
}

/// Two agents on one conversation would write their turns into each other's record.
async fn reserve_conversation(cx: &Context, id: &str) -> Result<Guard> {
    let lock = cx.daemon.locks.take(Lock::Conversation(id.into())).await;
    match cx.daemon.store.session_holding(id)?.filter(|holder| holder.conversation.as_deref() == Some(id)) {
        Some(holder) if sessions::is_alive(&cx.daemon, &holder).await? => Err(Code::Conflict.error(format!(
            "Session {:?} has that conversation open. Go on there with pty_send, or close it first.",
            holder.name
        ))),
        Some(holder) => {
            // An agent can outlive its killed holder.
            drivers::close::end_terminal(&cx.daemon, holder.terminal, None).await;
            Ok(lock)
        }
        None => Ok(lock),
    }
}
