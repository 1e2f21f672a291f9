//! Every receipt, for `ptyard export`.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Daemon, locked, outgoing};
use crate::api::call::Answer;
use crate::api::{Receipt, Shown};
use crate::config::Config;
use crate::frame::Connection;
use crate::output::Keep;
use crate::receipts::{Operation, Output, Work};

/// More than a receipt ever keeps of a terminal's output.
const ALL_CHARS: usize = 1 << 30;

/// Sends them one at a time, oldest first.
pub async fn send_all(daemon: &Daemon, is_exact: bool, connection: &mut Connection) -> Result<()> {
    let redacts = !is_exact && Config::load(&daemon.home, &Default::default()).unwrap_or_default().output.redact;
    // Taken first: one that settles during the scan is then in either list or both.
    let mut order: Vec<_> =
        locked(&daemon.live).values().map(|live| (live.read(|live| live.created_at), live.id())).collect();
    let store = daemon.store.clone();
    let stored = move || {
        let finished =
            store.all_finished().map(|found| found.map(|found| (found.created_at, found.receipt.operation_id)));
        let expired = store.all_expired().map(|found| found.map(|found| (found.created_at, found.operation_id)));
        finished.chain(expired).collect::<Result<Vec<_>>>()
    };
    order.extend(tokio::task::spawn_blocking(stored).await??);
    // An id that was tried again stands where its last attempt does.
    order.sort_unstable_by(|a, b| (&a.1, b.0).cmp(&(&b.1, a.0)));
    order.dedup_by(|a, b| a.1 == b.1);
    order.sort_unstable();
    for (_, id) in order {
        let line = match daemon.operation(&id)? {
            Some(operation) => operation.read(|operation| line(daemon, operation, redacts))?,
            None => merged(json!(daemon.store.expired(&id)?), json!({"expired": true})),
        };
        connection.send(&Answer::Exported(Some(line))).await?;
    }
    Ok(connection.send(&Answer::Exported(None)).await?)
}

fn line(daemon: &Daemon, operation: &Operation, redacts: bool) -> Result<Value> {
    let session = daemon.store.session(operation.terminal)?;
    let shown = match operation.output.clone() {
        Some(Output::Text(text)) => Shown::whole(text),
        Some(Output::Terminal { excerpt, redacted, .. }) => {
            redacted.filter(|_| redacts).unwrap_or(excerpt).fit(ALL_CHARS, Keep::Start)
        }
        None => Shown::default(),
    };
    let kind = match &operation.work {
        Work::Open => "open",
        Work::Turn(turn) if turn.launch => "launch",
        Work::Send | Work::Turn(_) => "send",
        Work::Keys => "key",
        Work::Close { .. } => "close",
        Work::Answer(answer) if answer.denies => "deny",
        Work::Restart(restart) if restart.held.is_none() => "configure",
        Work::Answer(_) | Work::Restart(_) => "answer",
    };
    let context = json!({
        "kind": kind, "created_at": operation.created_at, "held": operation.work.held(),
        "launcher": session.launcher, "command": session.command, "cwd": session.cwd, "parent": session.parent,
        "run_id": session.run,
    });
    let mut receipt = Receipt { shown, ..operation.receipt.clone() };
    if redacts {
        outgoing::redact(
            &mut receipt.input,
            &mut receipt.shown,
            [receipt.message.as_mut(), receipt.justification.as_mut()],
        );
    }
    Ok(merged(json!(receipt), context))
}

fn merged(first: Value, second: Value) -> Value {
    let fields =
        [first, second].into_iter().filter_map(|part| serde_json::from_value::<serde_json::Map<_, _>>(part).ok());
    fields.flatten().filter(|(_, value)| !value.is_null()).collect()
}
