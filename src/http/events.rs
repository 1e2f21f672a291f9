//! The state of all sessions and runs, whenever it changes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use serde_json::{Value, json};

use super::Shared;
use crate::api::args::Arguments;
use crate::api::{Reply, Result};

/// Whether a program waits for input is no event, so the daemon is asked.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// With many sessions it is asked less often, to take no more than this part of its time.
const PAUSE_PER_WORK: u32 = 20;

async fn state(shared: &Shared) -> Result<Value> {
    let mut sessions = shared.client.call("pty_list", Arguments::new()).await?;
    if let Reply::Sessions(sessions) = &mut sessions {
        sessions.iter_mut().for_each(|session| (session.idle_seconds, session.output_bytes) = (None, None));
    }
    let mut state = sessions.to_json();
    state["runs"] = shared.client.call("plan_runs", Arguments::new()).await?.to_json()["runs"].take();
    Ok(state)
}

pub async fn stream(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let changes =
        futures_util::stream::unfold((shared, Value::Null, Duration::ZERO), async |(shared, last, mut pause)| {
            loop {
                tokio::time::sleep(pause).await;
                let began = Instant::now();
                let now = state(&shared).await.unwrap_or_else(|error| json!({ "error": error }));
                pause = (began.elapsed() * PAUSE_PER_WORK).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                if now != last {
                    return Some((Ok::<_, Infallible>(Event::default().data(now.to_string())), (shared, now, pause)));
                }
            }
        });
    Sse::new(changes).keep_alive(KeepAlive::default())
}
