//! Each tool's checks, and its hand-over to a driver.

mod answer;
mod close;
mod configure;
mod doctor;
mod key;
mod launch;
mod list;
mod open;
mod prompt;
mod read;
mod result;
mod send;

use super::context::Context;
use crate::api::args::{self, Arguments};
use crate::api::tools::{self, AGENT_SUFFIX, Kind};
use crate::api::{Code, Reply, Result};

pub async fn call(cx: &Context, arguments: Arguments) -> Result<Reply> {
    let name = cx.call.tool.as_str();
    let tool = tools::find(name)
        .ok_or_else(|| Code::NotFound.error(format!("There is no tool {name:?}. Use one from the tool list.")))?;
    match tool.kind {
        Kind::Open => open::call(cx, args::parse(name, arguments)?).await,
        Kind::Send => send::call(cx, args::parse(name, arguments)?).await,
        Kind::Read => read::call(cx, args::parse(name, arguments)?).await,
        Kind::Key => key::call(cx, args::parse(name, arguments)?).await,
        Kind::List => list::call(cx, args::parse(name, arguments)?).await,
        Kind::Close => close::call(cx, args::parse(name, arguments)?).await,
        Kind::Result => result::call(cx, args::parse(name, arguments)?).await,
        Kind::Answer => answer::call(cx, args::parse(name, arguments)?).await,
        Kind::Configure => configure::call(cx, args::parse(name, arguments)?).await,
        Kind::Doctor => doctor::call(cx, args::parse(name, arguments)?).await,
        Kind::Launch => launch::call(cx, &name[..name.len() - AGENT_SUFFIX.len()], args::parse(name, arguments)?).await,
    }
}
