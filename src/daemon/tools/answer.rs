//! `agent_answer`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::configure;
use super::definition::{Effect, Tool, served_by};
use crate::agent::dialog::Action;
use crate::api::{Code, Reply, Result, Status};
use crate::daemon::context::Context;
use crate::daemon::drivers::agent::answer;
use crate::daemon::job::Handle;
use crate::daemon::locks::Lock;
use crate::daemon::retries::{self, Claim, Ticket};
use crate::daemon::wait::{DEFAULT_WAIT, Wait};
use crate::daemon::{outgoing, screening, sessions};
use crate::receipts::{Answer, Choices, Session, Work};

pub const TOOL: Tool = Tool {
    name: "agent_answer",
    subcommand: "answer",
    positional: &["session_id", "request_id", "choice"],
    effect: Effect::Runs,
    description: "Answer an agent's approval, question or trust request, and wait for its turn.",
    examples: &["worker 4f1c09a2 approve"],
    ..served_by!(call, Request)
};

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Request {
    session_id: String,
    request_id: String,
    /// One of its choices; approve is for this once
    choice: Option<String>,
    /// Your own answer to a question
    text: Option<String>,
    /// Seconds to wait (25)
    #[serde(skip_serializing)]
    timeout: Option<f64>,
}

/// A request has one answer, so its id serves for the operation.
pub fn operation_id(request_id: &str) -> String {
    format!("answer-{request_id:.100}")
}

async fn call(cx: &Context, request: Request) -> Result<Reply> {
    if request.choice.is_some() == request.text.as_ref().is_some_and(|text| !text.trim().is_empty()) {
        return Err(Code::InvalidArgument.error(
            "Give either choice or text. To deny with a reason, deny, and then give the reason with pty_send.",
        ));
    }
    let wait = Wait::new(cx, request.timeout, DEFAULT_WAIT)?;
    let id = operation_id(&request.request_id);
    let claim = retries::claim(cx, Some(&id), &request, false).await.map_err(|error| match error.code {
        Code::Conflict => Code::Conflict
            .error("That request has already been given another answer. See what is pending with pty_read."),
        _ => error,
    });
    let (answer, replayed) = match claim? {
        Claim::Repeat(earlier) => (earlier.handle, true),
        Claim::New(ticket) => (begin(cx, ticket, request).await?, false),
    };
    answer.until(Status::is_final).await;
    let (held, doubt) = answer.read(|answer| {
        let held = answer.work.held().filter(|_| answer.receipt.status != Status::NotDelivered);
        (held.map(String::from), answer.receipt.message.clone())
    });
    let awaited = held.map_or(Ok(None), |held| cx.daemon.operation(&held))?.unwrap_or(answer);
    awaited.catch_up(&cx.daemon).await;
    let mut reply = wait.reply(cx, awaited.into()).await?;
    if let Reply::Receipt(receipt) | Reply::Turn(receipt) = &mut reply {
        receipt.replayed = replayed;
        receipt.message = receipt.message.take().or(doubt.filter(|_| receipt.status == Status::NeedsInput));
    }
    Ok(reply)
}

async fn begin(cx: &Context, ticket: Ticket, request: Request) -> Result<Handle> {
    let (session, profile) = cx.agent(&request.session_id)?;
    let keyboard = cx.daemon.locks.take(Lock::Keyboard(session.terminal)).await;
    let mut status = sessions::look_alive(&mut cx.daemon.link(session.terminal, None), &session).await?;
    let screen = status.screen.take().unwrap_or_default();
    let found = profile.recognise(&screen);
    let pending =
        found.as_ref().and_then(|found| sessions::pending(&cx.daemon, session.terminal, &status, &screen, found));
    let Some((found, pending)) = found.zip(pending) else {
        return Err(Code::NotFound
            .error("The agent has no request pending, so nothing was pressed. See its state with pty_read."));
    };
    if pending.request_id != Some(request.request_id) {
        let error = Code::Conflict
            .error("Another request is pending, so nothing was pressed. Get it with pty_read, and answer that one.");
        return Err(error.with_screen(pending.text));
    }
    let action = found
        .dialog()
        .and_then(|dialog| request.choice.as_ref().map_or(dialog.write(), |choice| dialog.choose(choice)));
    let Some(action) = action else {
        return Err(Code::InvalidArgument.error(format!(
            "This request takes only these as its choice: {}. Nothing was pressed.",
            pending.choices.unwrap_or_default().join(", ")
        )));
    };
    let (held, denies) = (held_operation(cx, &session), matches!(action, Action::Deny(_) | Action::Close));
    if !denies {
        cx.admit(request.text.as_ref().map_or(0, String::len))?;
        let asked = sessions::with_command(&cx.daemon, &session, pending);
        if let Some(denial) = outgoing::objection_to(cx, &session, &asked).filter(|objection| objection.is_policy) {
            return Err(screening::refusal(denial, ""));
        }
    }
    let work = Work::Answer(Answer { held: held.clone(), denies, closes: action == Action::Close });
    let session = Session { last_input: ticket.id.clone(), ..cx.daemon.store.session(session.terminal)? };
    let keys = match action {
        Action::Trust => {
            let choices = Choices { trust: true, ..session.choices.clone().unwrap_or_default() };
            return configure::restart(cx, ticket, &session, &profile, choices, held, keyboard).await;
        }
        Action::Close => return Ok(ticket.begin(cx, session, work).await?.drive(answer::by_closing)),
        Action::Choose(keys) | Action::Deny(keys) => Some(keys),
        Action::Write(opening) => opening,
    };
    let reply = answer::Reply { guard: found.guard, keys, text: request.text.filter(|_| request.choice.is_none()) };
    Ok(ticket.begin(cx, session, work).await?.drive(|job| answer::give(job, reply, keyboard)))
}

/// The oldest operation that the agent is working on or starting for. Later ones wait for that.
fn held_operation(cx: &Context, session: &Session) -> Option<String> {
    let live = cx.daemon.live_operations(session.terminal).into_iter();
    let waiting = live.filter(|live| live.read(|live| matches!(live.work, Work::Turn(_) | Work::Restart(_))));
    let is_untyped = |work: &Work| matches!(work, Work::Turn(turn) if turn.record_offset.is_none());
    waiting.min_by_key(|live| live.read(|live| (is_untyped(&live.work), live.created_at))).map(|live| live.id())
}
