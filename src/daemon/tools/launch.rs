//! Every `<launcher>_agent` tool.

use std::path::Path;

use uuid::Uuid;

use super::prompt::check_prompt;
use crate::agent::launch::{Plan, Site};
use crate::agent::preflight::Depth;
use crate::agent::profile::Profile;
use crate::agent::records::Record;
use crate::api::args::Access;
use crate::api::call::Audience;
use crate::api::{Code, Reply, Result, args};
use crate::daemon::context::Context;
use crate::daemon::drivers;
use crate::daemon::locks::{Guard, Lock};
use crate::daemon::retries::{self, Claim};
use crate::daemon::sessions::{self, Naming};
use crate::daemon::wait::{DEFAULT_WAIT, Wait};
use crate::environment::{self, Lineage, WorkingFolder};
use crate::receipts::{Choices, Session, Turn, Work};
use crate::screen::Size;

const MAX_CONVERSATION_CHARS: usize = 100;

pub async fn call(cx: &Context, launcher: &str, request: args::Launch) -> Result<Reply> {
    let (daemon, caller) = (&cx.daemon, cx.caller()?);
    let wait = Wait::new(cx, request.timeout, DEFAULT_WAIT)?;
    let resume = request.resume.as_deref().map(checked_conversation).transpose()?;
    let resumed = resume.map_or(Ok(None), |id| daemon.store.session_holding(id))?;
    let cwd =
        WorkingFolder::resolve(caller, request.cwd.as_deref().or(resumed.as_ref().map(|earlier| earlier.cwd.as_str())));
    let request = args::Launch { cwd: Some(cwd.path.clone()), ..request };
    let ticket = match retries::claim(cx, request.operation_id.as_deref(), &request, request.prompt.is_some()).await? {
        Claim::Repeat(earlier) => return wait.reply(cx, earlier).await,
        Claim::New(ticket) => ticket,
    };
    let profile = daemon.registry().get(launcher)?;
    cx.admit(request.env.values().map(String::len).sum())?;
    if let Some(prompt) = &request.prompt {
        check_prompt(cx, &profile, prompt)?;
    }
    let (parent, limits) = (Lineage::around(cx.peer), cx.limits()?);
    if parent.depth >= limits.max_agent_depth.get() {
        return Err(Code::TooLarge.error(format!(
            "This call comes from an agent at depth {}, and agents launch agents only {} deep (max_agent_depth). Do the work without another agent.",
            parent.depth, limits.max_agent_depth
        )));
    }

    let terminal = Uuid::new_v4();
    let mut env = environment::inherited(caller, &parent, &daemon.registry(), Some(launcher));
    environment::add_requested(&mut env, &request.env)?;
    let earlier = resumed.and_then(|earlier| earlier.choices).unwrap_or_default();
    let choices = Choices {
        model: request.model.or(earlier.model),
        reasoning_effort: request.reasoning_effort.or(earlier.reasoning_effort),
        // A limit carries over; a grant must be given again.
        access: request.access.or(earlier.access.filter(|access| *access == Access::ReadOnly)),
        trust: request.trust,
        own_variables: request.env.into_keys().collect(),
    };
    // With no folder, the other checks can still be made.
    let site_cwd = if cwd.problem.is_some() { "/".into() } else { cwd.path.clone() };
    let site = Site { cwd: site_cwd, env, folder: daemon.home.terminal(terminal), resume: request.resume };
    let mut plan = Plan::new(&profile, &choices, site);
    let report = daemon.preflight.run(&profile, &mut plan, Depth::Launch).await;
    let unrecorded = missing_record(&profile, &plan);
    environment::preflight_verdict(cwd.problem.into_iter().chain(report.failures).chain(unrecorded).collect())?;

    let vacancy = match sessions::reserve_name(cx, &ticket, request.session_name.as_deref(), launcher).await? {
        Naming::Rejoined(earlier) => return wait.reply(cx, earlier).await,
        Naming::Free(vacancy) => vacancy,
    };
    let conversation = match &plan.site.resume {
        Some(id) => Some(reserve_conversation(cx, id).await?),
        None => None,
    };
    let keyboard = daemon.locks.take(Lock::Keyboard(terminal)).await;
    let mut session = Session {
        launcher: Some(launcher.into()),
        choices: Some(choices),
        parent: parent.session,
        is_one_shot: cx.call.audience == Audience::Script && request.prompt.is_some() && request.session_name.is_none(),
        last_turn: Some(ticket.id.clone()),
        record_root: plan.record_root.clone(),
        conversation: plan.conversation.clone(),
        has_history: plan.site.resume.is_some(),
        ..vacancy.session(cx, &ticket, terminal, &plan.program, &cwd.path, Size::DEFAULT)?
    };
    session.resumed_at = drivers::agent::open_record(&profile, &session).and_then(|record| record.length().ok());
    plan.write_files(&profile)?;
    let launch_variables = plan.env.keys().cloned().collect();
    Lineage { session: Some(session.name.clone()), depth: parent.depth + 1, launch_variables }
        .write(&plan.site.folder)?;
    let start = plan.start(caller.umask, limits.max_log_bytes.get());
    let turn = Turn { launch: true, prompt: request.prompt, ..Turn::default() };
    let job = ticket.begin(cx, session, Work::Turn(turn.clone())).await?;
    let handle = job.drive(async |job| match drivers::start_terminal(&job, start, keyboard).await {
        Some(ending) => Ok(ending),
        None => drivers::agent::drive(job, turn).await,
    });
    drop((vacancy, conversation));
    wait.reply(cx, handle.into()).await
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
