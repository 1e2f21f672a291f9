//! Each tool's checks, and its hand-over to a driver.

mod answer;
mod close;
mod configure;
mod confirm;
mod doctor;
mod key;
pub mod launch;
mod list;
mod open;
mod plan;
mod prompt;
mod read;
mod result;
mod send;

use serde_json::Value;

use super::context::Context;
use super::screening;
use crate::api::args::{self, Arguments};
use crate::api::tools::{self, AGENT_SUFFIX, Effect, Kind};
use crate::api::{Code, Reply, Result};
use crate::guard::Objection;
use crate::secrets;

/// Arguments that are never stored, or that belong to one attempt. The call keeps only their names.
const UNKEPT: [&str; 5] = ["text", "prompt", "env", "timeout", "operation_id"];

pub async fn call(cx: &mut Context, mut arguments: Arguments) -> Result<Reply> {
    if tools::find(&cx.call.tool).is_some_and(|tool| tool.kind == Kind::Confirm) {
        arguments = confirm::become_refused_call(cx, args::parse("pty_confirm", arguments)?)?;
    }
    let kept =
        arguments.iter().filter(|(_, value)| !value.is_null() && value.as_object().is_none_or(|map| !map.is_empty()));
    let kept = kept
        .map(|(name, value)| (name.clone(), if UNKEPT.contains(&name.as_str()) { Value::Null } else { value.clone() }));
    cx.call.arguments = kept.collect();
    let name = cx.call.tool.as_str();
    let tool = tools::find(name)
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
    match tool.kind {
        Kind::Confirm => unreachable!("it has become the call that it confirms"),
        Kind::Open => open::call(cx, args::parse(name, arguments)?).await,
        Kind::Send => send::call(cx, args::parse(name, arguments)?).await,
        Kind::Read => read::call(cx, args::parse(name, arguments)?).await,
        Kind::Key => key::call(cx, args::parse(name, arguments)?).await,
        Kind::List => list::call(cx, args::parse(name, arguments)?).await,
        Kind::Close => close::call(cx, args::parse(name, arguments)?).await,
        Kind::Result => result::call(cx, args::parse(name, arguments)?).await,
        Kind::Answer => answer::call(cx, args::parse(name, arguments)?).await,
        Kind::Configure => configure::call(cx, args::parse(name, arguments)?).await,
        Kind::Plan => plan::call(cx, args::parse(name, arguments)?).await,
        Kind::Receipts => result::of_session(cx, args::parse(name, arguments)?).await,
        Kind::Ui => Err(Code::InvalidArgument.error("The front end is from another version of ptyard. Restart it.")),
        Kind::Runs => plan::list(cx, args::parse(name, arguments)?),
        Kind::Doctor => doctor::call(cx, args::parse(name, arguments)?).await,
        Kind::Launch => launch::call(cx, &name[..name.len() - AGENT_SUFFIX.len()], args::parse(name, arguments)?).await,
    }
}
