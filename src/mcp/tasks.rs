//! MCP Tasks. A task is an operation, under the same id, so any server can answer for it, after any restart.

use jiff::Timestamp;
use rmcp::ErrorData;
use rmcp::model::{CreateTaskResult, DetailedTask, GetTaskResult, Task, TaskPayload, TaskStatus};
use serde_json::json;

use crate::api::args::Arguments;
use crate::api::{Code, Receipt, Reply};
use crate::client::Client;

/// A poll waits for the end, so that its answer comes at once, and the client need not pause between polls.
const POLL_WAIT_SECONDS: f64 = 1.0;
const POLL_INTERVAL_MS: u64 = 500;

/// A task that has completed stays so. A turn that goes on after an answer is therefore a new one, with this in its id.
const AFTER: &str = " after request ";

fn task(id: &str, receipt: &Receipt) -> Task {
    let [created, updated] =
        [receipt.created_at, receipt.finished_at].map(|time| time.unwrap_or_else(Timestamp::now).to_string());
    Task::new(id, TaskStatus::Working, created, updated)
        .with_status_message(Receipt { hint: None, ..receipt.clone() }.facts())
        .with_poll_interval_ms(POLL_INTERVAL_MS)
}

/// A turn that has outlasted its call's wait, for the client to wake its model with later.
pub fn begin(reply: &Reply, answered: Option<String>) -> Option<CreateTaskResult> {
    let Reply::Turn(receipt) = reply else { return None };
    let id = receipt.operation_id.clone() + &answered.map(|request| format!("{AFTER}{request}")).unwrap_or_default();
    (!receipt.status.ends_wait()).then(|| CreateTaskResult::new(task(&id, receipt)))
}

async fn receipt(client: &Client, id: &str, wait_seconds: f64) -> Result<Receipt, ErrorData> {
    let arguments =
        Arguments::from_iter([("operation_ids".into(), json!([id])), ("timeout".into(), json!(wait_seconds))]);
    match client.call("op_result", arguments).await {
        Ok(Reply::Results(mut receipts)) if !receipts.is_empty() => Ok(receipts.remove(0)),
        Ok(_) => Err(ErrorData::internal_error("The daemon gave no receipt.", None)),
        Err(error) if error.code == Code::NotFound => Err(ErrorData::invalid_params(error.message, None)),
        Err(error) => Err(ErrorData::internal_error(error.message, None)),
    }
}

async fn find(client: &Client, id: &str, wait_seconds: f64) -> Result<Receipt, ErrorData> {
    match (receipt(client, id, wait_seconds).await, id.rsplit_once(AFTER)) {
        (Err(_), Some((operation, _))) => receipt(client, operation, wait_seconds).await,
        (found, _) => found,
    }
}

/// As with a call, this ends the wait and not the work.
pub async fn cancel(client: &Client, id: &str) -> Result<(), ErrorData> {
    find(client, id, 0.0).await.map(drop)
}

/// A turn that needs input completes its task too: it is the model that must answer, not the client.
pub async fn poll(client: &Client, id: &str) -> Result<GetTaskResult, ErrorData> {
    let receipt = find(client, id, POLL_WAIT_SECONDS).await?;
    let task = task(id, &receipt);
    let payload =
        match receipt.status.ends_wait().then(|| json!(super::tool_result(Ok(Reply::Turn(Box::new(receipt)))))) {
            Some(serde_json::Value::Object(result)) => TaskPayload::Completed { result },
            _ => TaskPayload::Working,
        };
    Ok(GetTaskResult::new(DetailedTask::new(task, payload)))
}
