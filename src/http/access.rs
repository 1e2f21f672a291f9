//! Who may use the server. It runs commands, so every route is behind this.
//!
//! A browser sends a cookie to every port of a host, a stranger's dev server included. So the cookie opens only
//! the dashboard's own files. All else takes the token, which the page keeps where only its own origin can read it.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Query, Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::json;
use uuid::Uuid;

use super::{FILES, Shared};

const TICKET_LIFE: Duration = Duration::from_secs(120);
/// A browser can give a WebSocket no header but its list of protocols.
const PROTOCOL_PREFIX: &str = "bearer.";
const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub struct Access {
    pub token: String,
    /// As `name=value`. Its name is its own too, so that two servers on one host keep theirs.
    cookie: String,
    names: Vec<String>,
    is_exposed: bool,
    /// Each signs one browser in.
    tickets: Mutex<HashMap<blake3::Hash, Instant>>,
}

fn secret() -> String {
    [Uuid::new_v4(), Uuid::new_v4()].map(|half| half.simple().to_string()).concat()
}

/// Hashes compare in constant time.
fn is_same(given: &str, secret: &str) -> bool {
    blake3::hash(given.as_bytes()) == blake3::hash(secret.as_bytes())
}

impl Access {
    pub fn new(names: Vec<String>, is_exposed: bool) -> Self {
        Self {
            token: secret(),
            cookie: format!("ptyard-{:.8}={}", secret(), secret()),
            names,
            is_exposed,
            tickets: Mutex::default(),
        }
    }

    pub fn new_ticket(&self) -> String {
        let (ticket, mut tickets) = (secret(), self.tickets.lock().expect("not poisoned"));
        tickets.retain(|_, issued| issued.elapsed() < TICKET_LIFE);
        tickets.insert(blake3::hash(ticket.as_bytes()), Instant::now());
        ticket
    }

    fn redeem(&self, ticket: &str) -> bool {
        let issued = self.tickets.lock().expect("not poisoned").remove(&blake3::hash(ticket.as_bytes()));
        issued.is_some_and(|issued| issued.elapsed() < TICKET_LIFE)
    }

    /// Another site can make its own name lead here, but it cannot have an address for a name.
    fn is_ours(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host().trim_matches(['[', ']']);
        let is_named = || {
            ["localhost"]
                .into_iter()
                .chain(self.names.iter().map(String::as_str))
                .any(|known| known.eq_ignore_ascii_case(name))
        };
        name.parse::<IpAddr>().map_or_else(|_| is_named(), |address| self.is_exposed || address.is_loopback())
    }

    /// The answer to a request that goes no further.
    fn intercept(&self, request: &Request) -> Option<Response> {
        let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let host = text(header::HOST).unwrap_or_default();
        let is_same_origin = |origin: &str| origin.split_once("://").is_some_and(|(_, origin)| origin == host);
        if !self.is_ours(host) || !text(header::ORIGIN).is_none_or(is_same_origin) {
            return Some(refusal(
                StatusCode::FORBIDDEN,
                "forbidden",
                "The Host or Origin is not this server's. Use its own address, or name the host with --allow-host.",
            ));
        }
        let is_file = request.method() == Method::GET && FILES.iter().any(|(path, ..)| *path == request.uri().path());
        let query =
            Query::<HashMap<String, String>>::try_from_uri(request.uri()).ok().filter(|_| is_file).unwrap_or_default();
        if query.get("token").is_some_and(|token| is_same(token, &self.token))
            || query.get("ticket").is_some_and(|ticket| self.redeem(ticket))
        {
            let cookie = format!("{}; HttpOnly; SameSite=Lax; Path=/", self.cookie);
            return Some(
                ([(header::SET_COOKIE, cookie)], Redirect::to(&format!("/#token={}", self.token))).into_response(),
            );
        }
        let bearer = text(header::AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let in_protocols = text(header::SEC_WEBSOCKET_PROTOCOL)
            .unwrap_or_default()
            .split(',')
            .filter_map(|protocol| protocol.trim().strip_prefix(PROTOCOL_PREFIX));
        let has_token =
            bearer.map(|(_, token)| token).into_iter().chain(in_protocols).any(|token| is_same(token, &self.token));
        // Those of other servers on this host come with it, and need not be ASCII.
        let cookies = request.headers().get(header::COOKIE).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let has_cookie =
            is_file && cookies.unwrap_or_default().split(';').any(|cookie| is_same(cookie.trim(), &self.cookie));
        (!has_token && !has_cookie).then(|| {
            let message = "Send the token that `ptyard serve` printed, as Authorization: Bearer TOKEN. In a browser, open the link that `ptyard ui` prints.";
            ([(header::WWW_AUTHENTICATE, "Bearer")], refusal(StatusCode::UNAUTHORIZED, "unauthorized", message)).into_response()
        })
    }
}

fn refusal(status: StatusCode, code: &str, message: &str) -> Response {
    (status, Json(json!({"error": {"code": code, "message": message}}))).into_response()
}

pub async fn check(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let mut response = match shared.access.intercept(&request) {
        Some(response) => response,
        None => next.run(request).await,
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
