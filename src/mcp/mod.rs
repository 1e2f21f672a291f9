//! The MCP front end. It lists tools by itself, and forwards calls to the daemon.

mod tasks;

use std::time::{Duration, Instant};

use anyhow::Result;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CancelTaskParams, ContentBlock, GetTaskParams,
    GetTaskResult, Implementation, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam,
    ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use rustix::event::{PollFd, PollFlags};
use serde_json::{Value, json};

use crate::agent::preflight::installed_at;
use crate::agent::profile::Profile;
use crate::agent::registry::{Registry, Sources};
use crate::api::call::{Audience, Caller};
use crate::api::{self, Reply};
use crate::client::Client;
use crate::config::Config;
use crate::daemon::tools::{self, AGENT_SUFFIX, Effect, Kind};
use crate::home::Home;

/// Some clients show a model only this until it asks for the tools.
const INSTRUCTIONS: &str = "\
Use ptyard for terminals that must persist or take input (servers, long jobs, REPLs, ssh), and to hand work to another \
coding agent. Terminals: pty_open, then pty_send, pty_read, pty_key, pty_list, pty_close. Agents: codex_agent and the other \
*_agent tools return the agent's answer; pty_send continues or steers the conversation; pty_read shows progress; \
agent_answer answers an approval or question; pty_close ends it.
Each call returns a receipt: go by its status. A timeout ends only the wait, never the work. Give important calls your own \
operation_id. After a timeout or a lost connection, call op_result with that id and a timeout, or repeat the identical call: \
it returns the original result and runs nothing twice. The id of a server-side task is its operation_id.";

/// Clients abandon a call that has been silent for long.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

pub struct Server {
    home: Home,
    client: Client,
}

pub async fn serve(home: Home) -> Result<()> {
    std::thread::spawn(exit_when_unread);
    let server = Server { client: Client::new(home.clone(), Audience::Model), home };
    if Config::load(&server.home, &Default::default()).is_ok_and(|config| config.dashboard.start)
        && let Err(error) = crate::dashboard::start(&server.home, &server.client.caller).await
    {
        tracing::warn!("{error}");
    }
    match server.serve(rmcp::transport::io::stdio_pipes()).await {
        Ok(service) => drop(service.waiting().await?),
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// Whoever mounts it checks the host, as for every other route.
pub fn over_http(
    home: Home,
    caller: Caller,
    max_body_bytes: usize,
) -> StreamableHttpService<Server, LocalSessionManager> {
    let server =
        move || Ok(Server { client: Client::of(caller.clone(), home.clone(), Audience::Model), home: home.clone() });
    // In a session a call goes on when its connection drops, and its reply to nobody would count as reported.
    let config = StreamableHttpServerConfig::default().with_legacy_session_mode(false);
    let config = config.disable_allowed_hosts().with_max_request_body_bytes(max_body_bytes);
    StreamableHttpService::new(server, Default::default(), config)
}

/// Once the client has died, a reply written to nobody would count as reported, and its retry would run again.
fn exit_when_unread() {
    let stdout = std::io::stdout();
    // With no events asked for, only an error or a hang-up ends the poll.
    while rustix::event::poll(&mut [PollFd::new(&stdout, PollFlags::empty())], None).is_err() {}
    std::process::exit(0);
}

fn describe(name: String, description: String, tool: &tools::Tool) -> Tool {
    let hints = ToolAnnotations::new();
    // Left out, the hints mean destructive, not idempotent and open-world.
    let hints = match tool.effect {
        Effect::Observes => hints.read_only(true).open_world(false),
        Effect::Serves => hints.destructive(false),
        Effect::Ends => hints.read_only(false).destructive(true).idempotent(true).open_world(false),
        Effect::Runs => hints.read_only(false).destructive(true),
    };
    Tool::new(name, description, (tool.schema)()).with_annotations(hints)
}

async fn report_progress(context: &RequestContext<RoleServer>) -> std::convert::Infallible {
    let began = Instant::now();
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        if let Some(token) = context.meta.get_progress_token() {
            let waited = began.elapsed();
            let progress = ProgressNotificationParam::new(token, waited.as_secs_f64());
            // A client that has gone is noticed elsewhere.
            let _ =
                context.peer.notify_progress(progress.with_message(format!("waiting, {} s", waited.as_secs()))).await;
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tasks().build())
            .with_server_info(Implementation::new("ptyard", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let registry = Registry::load(Sources::read(self.home.launchers()));
        for problem in registry.launchers.values().filter_map(|profile| profile.as_ref().err()) {
            tracing::warn!("{problem}");
        }
        let fixed = tools::ALL
            .iter()
            .filter(|tool| tool.is_listed && tool.kind != Kind::Launch)
            .map(|tool| describe(tool.name.into(), tool.description.into(), tool));
        let is_listed =
            |profile: &Profile| profile.always_listed || installed_at(profile, &self.client.caller.env).is_some();
        let agents = registry.profiles().filter(|(_, profile)| is_listed(profile)).map(|(name, profile)| {
            describe(
                format!("{name}{AGENT_SUFFIX}"),
                format!("{}. {}", profile.title, tools::launch::TOOL.description),
                &tools::launch::TOOL,
            )
        });
        Ok(ListToolsResult::with_all_items(fixed.chain(agents).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if tools::find(&request.name).is_none() {
            return Err(ErrorData::invalid_params(
                format!("There is no tool {:?}. Use one from tools/list.", request.name),
                None,
            ));
        }
        let arguments = request.arguments.unwrap_or_default();
        let answered = arguments.get("request_id").and_then(Value::as_str).map(String::from);
        let outcome = tokio::select! {
            biased;
            () = context.ct.cancelled() => return Err(ErrorData::internal_error("The wait was cancelled; the work goes on.", None)),
            outcome = self.client.call(&request.name, arguments) => outcome,
            never = report_progress(&context) => match never {},
        };
        let takes_tasks = context.client_capabilities().is_some_and(|client| client.supports_tasks());
        let task = outcome.as_ref().ok().filter(|_| takes_tasks).and_then(|reply| tasks::begin(reply, answered));
        Ok(task.map_or_else(|| tool_result(outcome).into(), CallToolResponse::Task))
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        tasks::poll(&self.client, &request.task_id).await
    }

    async fn cancel_task(&self, request: CancelTaskParams, _: RequestContext<RoleServer>) -> Result<(), ErrorData> {
        tasks::cancel(&self.client, &request.task_id).await
    }
}

fn tool_result(outcome: api::Result<Reply>) -> CallToolResult {
    let (mut result, structured) = match outcome {
        Ok(reply) => (CallToolResult::success(vec![ContentBlock::text(reply.to_string())]), reply.to_json()),
        Err(error) => (CallToolResult::error(vec![ContentBlock::text(error.to_string())]), json!({ "error": error })),
    };
    result.structured_content = Some(structured);
    result
}
