//! The tools, a file for each: its [`Tool`] definition, its arguments, its checks, and its hand-over to a driver.

pub mod answer;
mod close;
mod configure;
mod confirm;
mod definition;
mod doctor;
mod key;
pub mod launch;
mod list;
mod naming;
mod open;
pub mod plan;
mod prompt;
mod read;
mod result;
mod send;
mod ui;

use serde_json::Value;

use super::context::Context;
use super::screening;
use crate::api::args::{self, Arguments};
use crate::api::{Code, Reply, Result};
use crate::guard::Objection;
use crate::secrets;
pub use definition::{AGENT_SUFFIX, Effect, Kind, Tool};

pub const ALL: &[Tool] = &[
    launch::TOOL,
    open::TOOL,
    send::TOOL,
    read::TOOL,
    key::TOOL,
    list::TOOL,
    close::TOOL,
    confirm::TOOL,
    result::TOOL,
    answer::TOOL,
    configure::TOOL,
    plan::TOOL,
    doctor::TOOL,
    ui::TOOL,
    plan::RUNS,
    result::RECEIPTS,
];

/// Arguments that are never stored, or that belong to one attempt. The call keeps only their names.
const UNKEPT: [&str; 5] = ["text", "prompt", "env", "timeout", "operation_id"];

pub fn find(name: &str) -> Option<&'static Tool> {
    ALL.iter().find(|tool| tool.name == name || (tool.kind == Kind::Launch && name.ends_with(tool.name)))
}

pub(super) async fn call(cx: &mut Context, mut arguments: Arguments) -> Result<Reply> {
    if find(&cx.call.tool).is_some_and(|tool| tool.kind == Kind::Confirm) {
        arguments = confirm::become_refused_call(cx, args::parse("pty_confirm", arguments)?)?;
    }
    let kept =
        arguments.iter().filter(|(_, value)| !value.is_null() && value.as_object().is_none_or(|map| !map.is_empty()));
    let kept = kept
        .map(|(name, value)| (name.clone(), if UNKEPT.contains(&name.as_str()) { Value::Null } else { value.clone() }));
    cx.call.arguments = kept.collect();
    let name = cx.call.tool.as_str();
    let tool = find(name)
        .ok_or_else(|| Code::NotFound.error(format!("There is no tool {name:?}. Use one from the tool list.")))?;
    if tool.effect == Effect::Runs && cx.redacts() && arguments.values().any(secrets::has_marker) {
        let objection = Objection {
            rule: "redaction-marker".into(),
            reason: "has the marker that stands for a redacted secret".into(),
            is_policy: false,
        };
        return Err(screening::refusal(
            objection,
            "Written back, that would destroy the secret. Change only the other parts, as with sed.",
        ));
    }
    let outdated = || Code::InvalidArgument.error("The front end is from another version of ptyard. Restart it.");
    tool.handler.ok_or_else(outdated)?(cx, arguments).await
}
