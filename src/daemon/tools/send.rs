//! `pty_send`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::definition::{Effect, Tool, served_by};
use super::prompt;
use crate::api::{Code, InputKind, Reply, Result};
use crate::daemon::context::Context;
use crate::daemon::drivers;
use crate::daemon::job::Handle;
use crate::daemon::locks::Lock;
use crate::daemon::retries::{self, Claim, Ticket};
use crate::daemon::screening::Screening;
use crate::daemon::sessions;
use crate::daemon::wait::{DEFAULT_WAIT, Wait};
use crate::holder::protocol::{Expect, Input};
use crate::receipts::{Session, Work};
use crate::screen::keys::{self, Key};
use crate::shell::note::{Phase, Role};

pub const TOOL: Tool = Tool {
    name: "pty_send",
    subcommand: "send",
    positional: &["session_id", "text"],
    effect: Effect::Runs,
    description: "Type a command, an answer to a program, or an agent's next prompt. \
                      Waits, and returns its status, output and exit code.",
    examples: &["work 'make test'", "work 'npm run dev' --until 'listening on'"],
    ..served_by!(call, Request)
};

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub session_id: String,
    pub text: String,
    /// Press Enter after it; default true
    pub enter: Option<bool>,
    /// Seconds to wait (25); the work goes on after it
    #[serde(skip_serializing)]
    pub timeout: Option<f64>,
    /// Stop waiting when output matches this regex
    #[serde(skip_serializing)]
    pub until: Option<String>,
    /// Stop waiting after this many silent seconds
    #[serde(skip_serializing)]
    pub quiet: Option<f64>,
    /// Once inside ssh or docker exec: get its shell's exit codes
    pub mark: Option<bool>,
    /// Default: reject for terminals; for agents steer, or else queue
    #[serde(skip_serializing)]
    pub when_busy: Option<WhenBusy>,
    /// Run an agent's own command, such as /compact
    pub verbatim: Option<bool>,
    #[serde(skip_serializing)]
    pub max_chars: Option<usize>,
    /// Your id for this call; a repeat replays it
    #[serde(skip_serializing)]
    pub operation_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WhenBusy {
    Reject,
    Queue,
    Steer,
}

async fn call(cx: &Context, request: Request) -> Result<Reply> {
    let wait = Wait::new(cx, request.timeout, DEFAULT_WAIT)?
        .on_output(cx, request.until.as_deref(), request.quiet)?
        .showing(request.max_chars)?;
    // A default that is spelt out makes no other request.
    let (mark, verbatim) = (request.mark.filter(|mark| *mark), request.verbatim.filter(|verbatim| *verbatim));
    let request = Request { enter: request.enter.filter(|enter| !enter), mark, verbatim, ..request };
    let ticket = match retries::claim(cx, request.operation_id.as_deref(), &request, true).await? {
        Claim::Repeat(earlier) => return wait.reply(cx, earlier).await,
        Claim::New(ticket) => ticket,
    };
    let session = cx.session(&request.session_id)?;
    let handle = match cx.daemon.profile_of(&session)? {
        Some(profile) => prompt::send(cx, ticket, &session, &profile, request).await?,
        None => to_terminal(cx, ticket, &session, request, &wait).await?,
    };
    wait.reply(cx, handle.into()).await
}

async fn to_terminal(
    cx: &Context,
    mut ticket: Ticket,
    session: &Session,
    request: Request,
    wait: &Wait,
) -> Result<Handle> {
    cx.admit(request.text.len())?;
    let input = terminal_input(&request)?;
    let keyboard = cx.daemon.locks.take(Lock::Keyboard(session.terminal)).await;
    // Another call may have typed while this one waited for the keyboard.
    let session = &cx.daemon.store.session(session.terminal)?;
    let (link, status) = match cx.daemon.prompts.take(session, &ticket.id) {
        Some(known) => known,
        None => {
            let mut link = cx.daemon.link(session.terminal, Some(&ticket.id));
            let status = sessions::look_alive(&mut link, session).await?;
            (link, status)
        }
    };
    let screening = Screening::new(cx, &ticket, session, status.people)?;
    if let Some(ending) = screening.of_send(&cx.daemon, &status, &input, &request.text).await {
        return ticket.refuse(cx, cx.daemon.store.session(session.terminal)?, Work::Send, ending).await;
    }
    let asking = status.waiting.as_ref().map(|waiting| waiting.kind);
    let nested = status.shell.is_none()
        || status.notes.last().is_some_and(|note| note.role == Role::Nested && note.end.is_none());
    let expect = match (asking, request.when_busy.unwrap_or(WhenBusy::Reject)) {
        _ if status.shell == Some(Phase::Prompt) => Some(Expect::ShellPrompt),
        (Some(kind), _) => Some(Expect::Question(kind)),
        (None, WhenBusy::Steer) => Some(Expect::Anything),
        (None, WhenBusy::Queue) => None,
        (None, WhenBusy::Reject) => {
            let last = &session.last_input;
            return Err(Code::Busy.error(format!(
                "Session {:?} is busy (last input: operation {last:?}), and nothing was typed. Wait with op_result, stop it with pty_key C-c, \
                 or set when_busy to \"queue\" (type at the next prompt) or \"steer\" (type now).",
                session.name
            )));
        }
    };
    if request.mark.is_some() && status.waiting.as_ref().is_some_and(|waiting| waiting.repl().is_some()) {
        return Err(Code::InvalidArgument
            .error("mark is for shells, and this prompt is not a shell's. Send the text without it."));
    }
    // The same answer twice is two answers.
    ticket.joinable = asking.is_none_or(|kind| kind == InputKind::Prompt);
    let mut session = cx.daemon.store.session(session.terminal)?;
    if expect.is_some() {
        session.last_input.clone_from(&ticket.id);
    }
    let job = ticket.begin(cx, session, Work::Send).await?;
    Ok(match expect {
        Some(Expect::Question(InputKind::Prompt)) if request.mark.is_some() => {
            // The holder's count of events only grows, so it numbers this shell after all before it.
            job.drive(|job| drivers::nested_shell::mark_and_type(job, input, status.events, keyboard))
        }
        Some(expect) => job.drive(|job| drivers::terminal::type_now(job, link, input, expect, keyboard)),
        None => job.drive(|job| {
            drivers::terminal::type_queued(
                job,
                input,
                nested,
                (screening, request.text),
                wait.clone(),
                cx.presence.clone(),
            )
        }),
    })
}

fn terminal_input(request: &Request) -> Result<Input> {
    let text = keys::with_newlines(&request.text);
    if let Some(control) = text.chars().find(|character| character.is_control() && !matches!(character, '\n' | '\t')) {
        return Err(Code::InvalidArgument.error(format!(
            "text has the control character {control:?}, which a terminal would take for a key. Press keys with pty_key, or write an escape such as $'\\e'."
        )));
    }
    // A final newline is the Enter, not a second one.
    let line = text.strip_suffix('\n');
    let submit = (line.is_some() || request.enter != Some(false)).then(Key::enter);
    Ok(Input::Text { text: line.unwrap_or(&text).into(), submit })
}
