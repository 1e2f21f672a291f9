//! `agent_configure`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::definition::{Effect, Tool, served_by};
use crate::agent::gate::State;
use crate::agent::launch::{Plan, Site};
use crate::agent::preflight::Depth;
use crate::agent::profile::Profile;
use crate::api::{Code, Reply, Result};
use crate::daemon::context::Context;
use crate::daemon::drivers::agent;
use crate::daemon::job::Handle;
use crate::daemon::locks::{Guard, Lock};
use crate::daemon::retries::{self, Claim, Ticket};
use crate::daemon::sessions;
use crate::daemon::wait::{DEFAULT_WAIT, Wait};
use crate::environment::{self, Lineage};
use crate::holder::protocol;
use crate::receipts::{Choices, Restart, Session, Work};

pub const TOOL: Tool = Tool {
    name: "agent_configure",
    subcommand: "configure",
    positional: &["session_id"],
    effect: Effect::Runs,
    description: "Change an idle agent's model or effort, and keep its conversation.",
    examples: &["worker --reasoning-effort high"],
    ..served_by!(call, Request)
};

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Request {
    session_id: String,
    model: Option<String>,
    reasoning_effort: Option<String>,
}

async fn call(cx: &Context, request: Request) -> Result<Reply> {
    if request.model.is_none() && request.reasoning_effort.is_none() {
        return Err(Code::InvalidArgument.error("There is nothing to change. Give model, reasoning_effort or both."));
    }
    let wait = Wait::new(cx, None, DEFAULT_WAIT)?;
    let ticket = match retries::claim(cx, None, &request, false).await? {
        Claim::Repeat(earlier) => return wait.reply(cx, earlier).await,
        Claim::New(ticket) => ticket,
    };
    let (session, profile) = cx.agent(&request.session_id)?;
    cx.admit(0)?;
    let keyboard = cx.daemon.locks.take(Lock::Keyboard(session.terminal)).await;
    let status = sessions::look_alive(&mut cx.daemon.link(session.terminal, None), &session).await?;
    let screen = status.screen.unwrap_or_default();
    if status.people.is_typing || profile.has_persons_draft(&screen, status.people) {
        return Err(sessions::attended(status.people));
    }
    let session = cx.daemon.store.session(session.terminal)?;
    if let Some(why) = profile.keeps_model.as_ref().filter(|_| session.has_history) {
        return Err(Code::InvalidArgument.error(format!("{why} Launch a new conversation with the one that you want.")));
    }
    let state = profile.recognise(&screen).map(|found| found.rule.state);
    if !state.is_some_and(State::is_at_rest) || !cx.daemon.live_operations(session.terminal).is_empty() {
        return Err(
            Code::Busy.error("The agent is not idle. Wait with op_result or interrupt it, then repeat the call.")
        );
    }
    if !agent::background_work(&profile, &mut agent::Subagents::of(&profile, &session)?, &screen)?.is_empty() {
        let message = "The agent has work in the background, which the restart for this would end. Have it stop that, then repeat the call.";
        return Err(Code::Busy.error(message));
    }
    let before = session.choices.clone().unwrap_or_default();
    let (model, reasoning_effort) =
        (request.model.or(before.model), request.reasoning_effort.or(before.reasoning_effort));
    let choices = Choices { model, reasoning_effort, ..before };
    let handle = restart(cx, ticket, &session, &profile, choices, None, keyboard).await?;
    wait.reply(cx, handle.into()).await
}

/// Restarts the agent with other choices: on its conversation, if that has begun.
pub async fn restart(
    cx: &Context,
    ticket: Ticket,
    session: &Session,
    profile: &Profile,
    choices: Choices,
    held: Option<String>,
    keyboard: Guard,
) -> Result<Handle> {
    let (daemon, folder) = (&cx.daemon, cx.daemon.home.terminal(session.terminal));
    let resume = match &profile.record {
        Some(_) => agent::open_record(profile, session).map(|record| record.conversation),
        None => session.has_history.then(|| session.conversation.clone().unwrap_or_default()),
    };
    if resume.is_some() && profile.resume.is_none() {
        return Err(Code::InvalidArgument.error(format!(
            "{} cannot be restarted on its conversation. Launch a new one with these arguments.",
            profile.title
        )));
    }
    let env =
        daemon.link(session.terminal, None).environment().await.ok_or_else(|| sessions::exited(&session.name, None))?;
    let mut plan = Plan::new(profile, &choices, Site { cwd: session.cwd.clone(), env, folder: folder.clone(), resume });
    environment::preflight_verdict(daemon.preflight.run(profile, &mut plan, Depth::Launch).await.failures)?;
    plan.write_files(profile)?;
    Lineage { launch_variables: plan.env.keys().cloned().collect(), ..Lineage::of(&folder) }.write(&folder)?;

    let mut session = daemon.store.session(session.terminal)?;
    session.last_input.clone_from(&ticket.id);
    if held.is_none() {
        session.last_turn = Some(ticket.id.clone());
    }
    let command = protocol::Restart { operation: ticket.id.clone(), env: plan.environment(), args: plan.args };
    let restart = Restart { choices, conversation: plan.conversation, held };
    let job = ticket.begin(cx, session, Work::Restart(restart.clone())).await?;
    Ok(job.drive(|job| agent::restart::drive(job, restart, Some((command, keyboard)))))
}
