//! `pty_list`.

use tokio::task::JoinSet;

use super::definition::{Effect, Kind, Tool, served_by};
use crate::api::{Reply, Result, SessionState, SessionSummary, args};
use crate::daemon::context::Context;
use crate::daemon::{Daemon, sessions};
use crate::holder;
use crate::output::log::Log;
use crate::receipts::Session;

/// How many holders are asked at once; each takes a descriptor.
const AT_ONCE: usize = 64;

pub const TOOL: Tool = Tool {
    kind: Kind::List,
    name: "pty_list",
    subcommand: "list",
    effect: Effect::Observes,
    description: "List terminals and agents, with their state.",
    ..served_by!(call, args::Nothing)
};

async fn call(cx: &Context, _: args::Nothing) -> Result<Reply> {
    let mut summaries = Vec::new();
    for group in cx.daemon.store.unclosed_sessions()?.chunks(AT_ONCE) {
        let mut asked = JoinSet::new();
        for session in group.iter().cloned() {
            cx.mention(&session.name, session.terminal);
            let daemon = cx.daemon.clone();
            asked.spawn(async move { summarise(&daemon, session).await });
        }
        summaries.extend(asked.join_all().await);
    }
    summaries.sort_by(|a, b| a.session_id.cmp(&b.session_id));
    Ok(Reply::Sessions(summaries))
}

async fn summarise(daemon: &Daemon, session: Session) -> SessionSummary {
    let folder = daemon.home.terminal(session.terminal);
    let seen = match holder::resting_status(&folder) {
        Some(status) => Some(Ok(status)),
        None => sessions::look(&mut daemon.link(session.terminal, None), &session).await.ok(),
    };
    let (state, input) =
        seen.as_ref().map_or((SessionState::Unknown, None), |seen| sessions::state(daemon, &session, seen));
    let status = seen.and_then(Result::ok);
    let on_disk = || Log::consult(&folder.output(), |log| Ok(log.span().end)).unwrap_or(0);
    SessionSummary {
        state,
        input: input.filter(|_| state == SessionState::NeedsInput),
        exit_code: status.as_ref().and_then(|status| status.exit_code),
        viewers: status.as_ref().map(|status| status.people.viewers).filter(|viewers| *viewers > 0),
        output_bytes: Some(status.as_ref().map_or_else(on_disk, |status| status.log_end)),
        idle_seconds: status.filter(|status| status.exit_code.is_none()).map(|status| status.idle_ms / 1000),
        command: session.launcher.is_none().then_some(session.command),
        sandbox: session.is_sandboxed.then_some(true),
        run_id: session.run,
        session_id: session.name,
        launcher: session.launcher,
        parent: session.parent,
        conversation_id: session.conversation.filter(|_| session.has_history),
        cwd: session.cwd,
        last_operation: session.last_operation,
    }
}
