//! `pty_close`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::definition::{Effect, Tool, served_by};
use crate::api::{Code, Reply, Result};
use crate::daemon::context::Context;
use crate::daemon::drivers;
use crate::daemon::retries::{self, Claim};
use crate::daemon::wait::{DEFAULT_WAIT, Wait};
use crate::receipts::Work;

const SIGNALS: [(&str, i32); 5] = [
    ("TERM", libc::SIGTERM),
    ("HUP", libc::SIGHUP),
    ("INT", libc::SIGINT),
    ("QUIT", libc::SIGQUIT),
    ("KILL", libc::SIGKILL),
];

pub const TOOL: Tool = Tool {
    name: "pty_close",
    subcommand: "close",
    positional: &["session_id"],
    effect: Effect::Ends,
    description: "End a terminal or agent and all its processes. Results stay readable.",
    examples: &["work"],
    ..served_by!(call, Request)
};

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Request {
    session_id: String,
    /// Sent first (TERM); KILL follows after 2 s
    signal: Option<String>,
    #[serde(skip_serializing)]
    operation_id: Option<String>,
}

async fn call(cx: &Context, request: Request) -> Result<Reply> {
    let signal = request.signal.as_deref().map(signal_number).transpose()?;
    let wait = Wait::new(cx, None, DEFAULT_WAIT)?;
    let admitted = match retries::claim(cx, request.operation_id.as_deref(), &request, false).await? {
        Claim::Repeat(earlier) => earlier,
        Claim::New(ticket) => {
            let job = ticket.begin(cx, cx.session(&request.session_id)?, Work::Close { signal }).await?;
            job.drive(|job| drivers::close::drive(job, signal)).into()
        }
    };
    wait.reply(cx, admitted).await
}

fn signal_number(name: &str) -> Result<i32> {
    let name = name.to_ascii_uppercase();
    let found =
        SIGNALS.iter().find(|(known, number)| name.trim_start_matches("SIG") == *known || name == number.to_string());
    let names = || SIGNALS.map(|(name, _)| name).join(", ");
    found
        .map(|(_, number)| *number)
        .ok_or_else(|| Code::InvalidArgument.error(format!("signal must be one of {}.", names())))
}
