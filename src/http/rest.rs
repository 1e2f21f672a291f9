//! A route for each tool, derived from its definition.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::Shared;
use crate::api::args::Arguments;
use crate::api::{Code, Error, Reply, Result, RunStatus};
use crate::daemon::tools::{self, AGENT_SUFFIX, Effect, Kind, Tool};

pub const PREFIX: &str = "/api/v1";
pub const IDEMPOTENCY_KEY: &str = "Idempotency-Key";

pub struct Route {
    pub tool: &'static Tool,
    pub method: Method,
    pub path: String,
    /// The argument that the idempotency key stands for.
    pub key: Option<&'static str>,
}

pub fn all() -> impl Iterator<Item = Route> {
    tools::ALL.iter().map(|tool| {
        let schema = (tool.schema)();
        let takes = |name: &&str| schema["properties"].get(name).is_some();
        let path = match tool.kind {
            Kind::Open | Kind::List => "/sessions".into(),
            Kind::Launch => "/agents/{launcher}".into(),
            _ if takes(&"session_id") => format!("/sessions/{{session_id}}/{}", tool.subcommand),
            _ => format!("/{}", tool.subcommand),
        };
        let only_looks = tool.effect == Effect::Observes;
        let method = if only_looks && schema["properties"] == json!({}) { Method::GET } else { Method::POST };
        Route { tool, method, path, key: ["operation_id", "run_id"].into_iter().find(takes).filter(|_| !only_looks) }
    })
}

pub fn routes() -> Router<Arc<Shared>> {
    all().fold(Router::new(), |routes, Route { tool, method, path, key }| {
        let handler = async move |State(shared): State<Arc<Shared>>, path, headers, body| {
            let result = async {
                let (name, arguments) = read(tool, key, path, &headers, body)?;
                shared.client.call(&name, arguments).await
            };
            result.await.map_or_else(
                |error| failure(&error),
                |reply| (status_of(&reply), Json(reply.to_json())).into_response(),
            )
        };
        routes.route(&path, on(MethodFilter::try_from(method).expect("it is GET or POST"), handler))
    })
}

type InPath = std::result::Result<Path<HashMap<String, String>>, PathRejection>;

/// The tool's name and its arguments.
fn read(
    tool: &Tool,
    key: Option<&str>,
    path: InPath,
    headers: &HeaderMap,
    body: std::result::Result<Bytes, BytesRejection>,
) -> Result<(String, Arguments)> {
    let invalid =
        |problem: String| Code::InvalidArgument.error(format!("{problem}. Correct the request and send it again."));
    let Path(mut given) = path.map_err(|error| invalid(error.body_text()))?;
    let body = body.map_err(|error| {
        Code::TooLarge.error(format!("{}. Put the text in a file and send the path.", error.body_text()))
    })?;
    let mut arguments: Arguments = match &body[..] {
        [] => Arguments::new(),
        json => {
            serde_json::from_slice(json).map_err(|error| invalid(format!("The body must be a JSON object: {error}")))?
        }
    };
    let name = given.remove("launcher").map_or(tool.name.into(), |launcher| launcher + AGENT_SUFFIX);
    if let Some(id) = headers.get(IDEMPOTENCY_KEY) {
        let argument = key.ok_or_else(|| invalid(format!("{name} takes no {IDEMPOTENCY_KEY}")))?;
        given.insert(
            argument.into(),
            String::from_utf8(id.as_bytes().into()).map_err(|_| invalid(format!("{IDEMPOTENCY_KEY} is not UTF-8")))?,
        );
    }
    for (argument, value) in given {
        if arguments
            .insert(argument.clone(), value.as_str().into())
            .is_some_and(|other| other != value && other != Value::Null)
        {
            return Err(invalid(format!("The body has another {argument} than the path or the header")));
        }
    }
    Ok((name, arguments))
}

fn status_of(reply: &Reply) -> StatusCode {
    match reply {
        Reply::Receipt(receipt) | Reply::Turn(receipt) if !receipt.status.is_final() => StatusCode::ACCEPTED,
        Reply::Results(receipts) if receipts.iter().any(|receipt| !receipt.status.is_final()) => StatusCode::ACCEPTED,
        Reply::Run(run) if matches!(run.status, RunStatus::Running | RunStatus::NeedsInput) => StatusCode::ACCEPTED,
        _ => StatusCode::OK,
    }
}

pub fn failure(error: &Error) -> Response {
    let status = match error.code {
        Code::InvalidArgument => StatusCode::BAD_REQUEST,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::Conflict | Code::NotReady | Code::Blocked | Code::Busy | Code::SessionExited => StatusCode::CONFLICT,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::PreflightFailed | Code::Refused => StatusCode::UNPROCESSABLE_ENTITY,
        Code::Storage => StatusCode::INSUFFICIENT_STORAGE,
    };
    (status, Json(json!({ "error": error }))).into_response()
}
