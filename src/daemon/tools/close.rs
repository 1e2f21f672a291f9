//! `pty_close`.

use crate::api::{Code, Reply, Result, args};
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

pub async fn call(cx: &Context, request: args::Close) -> Result<Reply> {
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
