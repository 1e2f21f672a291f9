//! Every receipt, for `ptyard export`.

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{Daemon, locked, outgoing};
use crate::api::call::{Answer, ExportLine};
use crate::api::{Receipt, Shown};
use crate::config::Config;
use crate::frame::Connection;
use crate::output::Keep;
use crate::receipts::{Operation, Output, Store, Work};

/// More than a receipt ever keeps of a terminal's output.
const ALL_CHARS: usize = 1 << 30;

/// Sends them as the store has them, since fetching them oldest first would load a page for each.
pub async fn send_all(daemon: &Daemon, is_exact: bool, connection: &mut Connection) -> Result<()> {
    let redacts = !is_exact && Config::load(&daemon.home, &Default::default()).unwrap_or_default().output.redact;
    // Taken first: one that settles during the scan is then sent at least once.
    let live: Vec<_> = locked(&daemon.live).values().map(|live| live.read(Operation::clone)).collect();
    let (store, (sender, mut receiver)) = (daemon.store.clone(), mpsc::channel(256));
    let scan = tokio::task::spawn_blocking(move || {
        for operation in live.into_iter().map(Ok).chain(store.all_finished()) {
            let operation = operation?;
            match line(&store, &operation, redacts) {
                // It has expired during the scan, and taken its session along.
                Err(_) if store.expired(operation.id())?.is_some() => {}
                line => sender.blocking_send(line?)?,
            }
        }
        store.all_expired().try_for_each(|tombstone| {
            let tombstone = tombstone?;
            let json = merged(json!(tombstone), json!({"expired": true}));
            anyhow::Ok(sender.blocking_send(ExportLine {
                created_at: tombstone.created_at,
                id: tombstone.operation_id,
                json,
            })?)
        })
    });
    while let Some(line) = receiver.recv().await {
        connection.send(&Answer::Exported(Some(line))).await?;
    }
    scan.await??;
    Ok(connection.send(&Answer::Exported(None)).await?)
}

fn line(store: &Store, operation: &Operation, redacts: bool) -> Result<ExportLine> {
    let session = store.session(operation.terminal)?;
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
    Ok(ExportLine {
        created_at: operation.created_at,
        id: operation.id().into(),
        json: merged(json!(receipt), context),
    })
}

fn merged(first: Value, second: Value) -> String {
    let fields =
        [first, second].into_iter().filter_map(|part| if let Value::Object(part) = part { Some(part) } else { None });
    fields.flatten().filter(|(_, value)| !value.is_null()).collect::<Value>().to_string()
}
