//! The HTTP front end: [`rest`], MCP, and the dashboard with its [`terminal`]s, all behind [`access`].

mod access;
pub mod background;
mod events;
mod openapi;
mod rest;
mod terminal;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Router, middleware};
use tokio::net::TcpListener;

use crate::api::call::{Audience, Caller};
use crate::api::{Code, Result};
use crate::client::Client;
use crate::home::Home;
use access::Access;

/// A call's input is limited by the daemon. This leaves room for that when it is escaped.
const MAX_BODY_BYTES: usize = 16 << 20;

macro_rules! files {
    ($($path:literal => $file:literal as $kind:literal,)+) => {
        [$(($path, concat!("text/", $kind, "; charset=utf-8"), include_str!(concat!("dashboard/", $file))),)+]
    };
}
const FILES: [(&str, &str, &str); 7] = files! {
    "/" => "index.html" as "html",
    "/style.css" => "style.css" as "css",
    "/app.js" => "app.js" as "javascript",
    "/api.js" => "api.js" as "javascript",
    "/dom.js" => "dom.js" as "javascript",
    "/graph.js" => "graph.js" as "javascript",
    "/terminal.js" => "terminal.js" as "javascript",
};

struct Shared {
    home: Home,
    client: Client,
    access: Access,
}

pub struct Server {
    listener: TcpListener,
    shared: Arc<Shared>,
    pub url: String,
}

impl Server {
    /// `names` are those by which it may be reached, besides addresses and `localhost`.
    pub async fn bind(home: Home, address: SocketAddr, names: Vec<String>, umask: u32) -> Result<Self> {
        let taken =
            |error| Code::InvalidArgument.error(format!("Cannot listen on {address}: {error}. Choose another port."));
        let listener = TcpListener::bind(address).await.map_err(taken)?;
        let url = format!("http://{}", listener.local_addr().context("cannot find the port")?);
        let caller = Caller { umask, ..Caller::this_process().for_http() };
        let client = Client::of(caller, home.clone(), Audience::Model).shared();
        Ok(Self {
            listener,
            url,
            shared: Arc::new(Shared { home, client, access: Access::new(names, !address.ip().is_loopback()) }),
        })
    }

    pub fn token(&self) -> &str {
        &self.shared.access.token
    }

    pub async fn run(self) -> anyhow::Result<()> {
        let Self { listener, shared, .. } = self;
        let file = |(path, kind, text)| Router::new().route(path, get(async move || ([(CONTENT_TYPE, kind)], text)));
        let api = rest::routes()
            .route("/openapi.json", get(async || axum::Json(openapi::document())))
            .route("/events", get(events::stream))
            .route("/sessions/{session_id}/terminal", get(terminal::connect));
        let routes = FILES
            .map(file)
            .into_iter()
            .fold(Router::new(), Router::merge)
            .nest(rest::PREFIX, api)
            .nest_service(
                "/mcp",
                crate::mcp::over_http(shared.home.clone(), shared.client.caller.clone(), MAX_BODY_BYTES),
            )
            .fallback(async || {
                rest::failure(&Code::NotFound.error("There is no such route. See /api/v1/openapi.json."))
            })
            .layer(axum::extract::DefaultBodyLimit::max(MAX_BODY_BYTES))
            .layer(middleware::from_fn_with_state(shared.clone(), access::check))
            .with_state(shared);
        // Without this, a keystroke's echo could wait for the next.
        Ok(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes).await?)
    }
}
