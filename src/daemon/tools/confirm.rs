//! `pty_confirm`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::definition::{Effect, Kind, Tool};
use crate::api::args::Arguments;
use crate::api::{Code, Result};
use crate::daemon::context::Context;
use crate::daemon::screening;
use crate::receipts::Hold;

const MAX_JUSTIFICATION_CHARS: usize = 2000;

pub const TOOL: Tool = Tool {
    kind: Kind::Confirm,
    name: "pty_confirm",
    subcommand: "confirm",
    positional: &["operation_id", "text", "justification"],
    effect: Effect::Runs,
    description: "Run, once, the exact text that was refused as destructive. Only if the user wants that.",
    needs_caller: true,
    examples: &["reset-1 'git reset --hard' 'the user asked to discard the experiment'"],
    ..Tool::taking::<Request>()
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Request {
    operation_id: String,
    text: String,
    /// Why it is meant; kept on record
    justification: String,
    timeout: Option<f64>,
}

/// Turns the call into the one that was refused, with the tripwire lifted. It has that one's id, so it runs once.
pub fn become_refused_call(cx: &mut Context, request: Request) -> Result<Arguments> {
    if !(1..=MAX_JUSTIFICATION_CHARS).contains(&request.justification.trim().chars().count()) {
        return Err(Code::InvalidArgument.error(format!(
            "justification must say why this is meant, in up to {MAX_JUSTIFICATION_CHARS} characters."
        )));
    }
    let operation = cx.daemon.operation(&request.operation_id)?;
    let (hold, error) = operation.map(|found| found.read(|found| (found.hold.clone(), found.refused.clone()))).unzip();
    let Some(hold) = hold.flatten() else {
        return Err(error.flatten().filter(|error| error.code == Code::Refused).unwrap_or_else(|| {
            Code::NotFound.error("The tripwire holds nothing under that operation_id. Use the one from its refusal.")
        }));
    };
    if screening::text_hash(&cx.daemon, &hold.tool, &request.text) != hold.text_hash {
        return Err(Code::Conflict
            .error("text differs from the text that was refused, so nothing was typed. Repeat that exactly."));
    }
    let mut arguments = hold.arguments.clone();
    arguments.insert("operation_id".into(), request.operation_id.into());
    if hold.tool == "pty_send" {
        arguments.extend([("text".into(), request.text.into()), ("timeout".into(), request.timeout.into())]);
    }
    cx.call.tool.clone_from(&hold.tool);
    cx.confirmed = Some(Hold { justification: Some(request.justification), ..hold });
    Ok(arguments)
}
