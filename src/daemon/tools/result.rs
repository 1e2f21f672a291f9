//! `op_result`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::JoinSet;

use super::definition::{Effect, Kind, Tool, served_by};
use crate::api::{Code, Evidence, Receipt, Reply, Result, Status};
use crate::daemon::context::Context;
use crate::daemon::present::note_reported;
use crate::daemon::wait::Wait;

const MAX_IDS: usize = 500;
const LATEST: usize = 50;

pub const TOOL: Tool = Tool {
    kind: Kind::Result,
    name: "op_result",
    subcommand: "result",
    positional: &["operation_ids"],
    effect: Effect::Observes,
    description: "Fetch or wait for receipts, also after a timeout or restart. Sends nothing.",
    examples: &["fix-1 --timeout 600", "fix-1 fix-2 --wait any --timeout 600"],
    ..served_by!(call, Request)
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Request {
    operation_ids: Vec<String>,
    /// Seconds to wait (0)
    timeout: Option<f64>,
    /// Default: all; any wakes for each approval
    wait: Option<WaitFor>,
    /// A receipt's next_offset, to continue a long answer
    offset: Option<usize>,
    max_chars: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum WaitFor {
    All,
    Any,
}

pub const RECEIPTS: Tool = Tool {
    name: "pty_receipts",
    subcommand: "receipts",
    positional: &["session_id"],
    effect: Effect::Observes,
    description: "Show a session's latest receipts, newest first.",
    examples: &["work"],
    is_listed: false,
    ..served_by!(of_session, OfSession)
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct OfSession {
    session_id: String,
}

async fn call(cx: &Context, request: Request) -> Result<Reply> {
    if !(1..=MAX_IDS).contains(&request.operation_ids.len()) {
        return Err(Code::InvalidArgument
            .error(format!("operation_ids must have 1 to {MAX_IDS} ids. pty_list shows each session's last one.")));
    }
    let wait = Wait {
        offset: request.offset.unwrap_or(0),
        ..Wait::new(cx, request.timeout, Duration::ZERO)?.showing(request.max_chars)?
    };
    let mut handles = Vec::new();
    for id in &request.operation_ids {
        let handle = cx.daemon.operation(id)?;
        if let Some(tombstone) = cx.daemon.store.expired(id)?.filter(|_| handle.is_none()) {
            return Err(Code::NotFound.error(format!("{tombstone} Leave it out.")));
        }
        handles.push(handle.ok_or_else(|| {
            let id: String = id.chars().take(200).collect();
            Code::NotFound.error(format!("No operation {id:?} was ever accepted, so it has not run. pty_list shows each session's last operation."))
        })?);
    }
    let mut pending = JoinSet::new();
    for handle in &handles {
        handle.catch_up(&cx.daemon).await;
        let handle = handle.clone();
        pending.spawn(async move { handle.until(Status::ends_wait).await });
    }
    tokio::select! {
        () = async { while pending.join_next().await.is_some() && request.wait != Some(WaitFor::Any) {} } => {}
        () = wait.expiry(&cx.presence) => {}
    }
    let timed_out = request.wait != Some(WaitFor::Any) || handles.iter().all(|handle| !handle.status().ends_wait());
    let mut receipts = Vec::new();
    for (id, handle) in request.operation_ids.iter().zip(&handles) {
        let (receipt, _) = wait.present(cx, id, handle, timed_out.then_some(Evidence::Timeout)).await?;
        note_reported(cx, handle, &receipt, None);
        receipts.push(receipt);
    }
    Ok(Reply::Results(receipts))
}

/// Looking on is no report to a caller, so this changes nothing about retries.
async fn of_session(cx: &Context, request: OfSession) -> Result<Reply> {
    let session = cx.session(&request.session_id)?;
    let (mut receipts, mut next) = (Vec::<Receipt>::new(), Some(session.last_operation));
    // An id that was tried again leads back to itself.
    while let Some(id) =
        next.filter(|id| receipts.len() < LATEST && receipts.iter().all(|seen| seen.operation_id != *id))
        && let Some(handle) =
            cx.daemon.operation(&id)?.filter(|found| found.read(|found| found.terminal == session.terminal))
    {
        receipts.push(Wait::default().present(cx, &id, &handle, None).await?.0);
        next = handle.read(|operation| operation.previous.clone());
    }
    Ok(Reply::Results(receipts))
}
