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

fn task(receipt: &Receipt) -> Task {
    let now = Timestamp::now().to_string();
    Task::new(&receipt.operation_id, TaskStatus::Working, &now, &now)
        .with_status_message(Receipt { hint: None, ..receipt.clone() }.facts())
        .with_poll_interval_ms(POLL_INTERVAL_MS)
}

/// A turn that has outlasted its call's wait, for the client to wake its model with later.
pub fn begin(reply: &Reply) -> Option<CreateTaskResult> {
    let Reply::Turn(receipt) = reply else { return None };
    (!receipt.status.ends_wait()).then(|| CreateTaskResult::new(task(receipt)))
}

pub async fn receipt(client: &Client, id: &str) -> Result<Receipt, ErrorData> {
    let arguments =
        Arguments::from_iter([("operation_ids".into(), json!([id])), ("timeout".into(), json!(POLL_WAIT_SECONDS))]);
    match client.call("op_result", arguments).await {
        Ok(Reply::Results(mut receipts)) if !receipts.is_empty() => Ok(receipts.remove(0)),
        Ok(_) => Err(ErrorData::internal_error("The daemon gave no receipt.", None)),
        Err(error) if error.code == Code::NotFound => Err(ErrorData::invalid_params(error.message, None)),
        Err(error) => Err(ErrorData::internal_error(error.message, None)),
    }
}

/// A turn that needs input completes its task too: it is the model that must answer, not the client.
pub fn state(receipt: Receipt) -> GetTaskResult {
    let task = task(&receipt);
    let payload =
        match receipt.status.ends_wait().then(|| json!(super::tool_result(Ok(Reply::Turn(Box::new(receipt)))))) {
            Some(serde_json::Value::Object(result)) => TaskPayload::Completed { result },
            _ => TaskPayload::Working,
        };
    GetTaskResult::new(DetailedTask::new(task, payload))
}
