//! A live terminal over a WebSocket. The page gets rows of styled text, so it parses no escape codes.

use std::sync::Arc;

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Path, State};
use axum::response::Response;
use serde::Deserialize;
use serde_json::json;

use super::{Shared, rest};
use crate::agent::prompt::printable;
use crate::holder::Window;
use crate::holder::protocol::{Action, Frame};
use crate::screen::keys::Key;
use crate::screen::{Screen, Size, tokens};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Input {
    Key(Key),
    Text(String),
    Paste(String),
}

pub async fn connect(
    State(shared): State<Arc<Shared>>,
    Path(session): Path<String>,
    upgrade: WebSocketUpgrade,
) -> Response {
    match shared.client.window_on(&session).await {
        Ok(window) => upgrade.protocols(["ptyard"]).on_upgrade(async |socket| drop(relay(socket, window).await)),
        Err(error) => rest::failure(&error),
    }
}

/// Ends when either side does.
async fn relay(mut socket: WebSocket, mut window: Window) -> anyhow::Result<()> {
    // A phone must not shrink an agent's screen under it.
    window.send(Action::Attach { window: None, can_type: true }).await?;
    let (mut screen, mut sent) = (Screen::new(Size::DEFAULT), Vec::new());
    loop {
        tokio::select! {
            frame = window.next_frame() => {
                let Frame { size, drawing } = frame?;
                if screen.size() != size {
                    screen.resize(size);
                    sent.clear();
                }
                tokens::all(drawing.as_bytes()).for_each(|token| drop(screen.apply(token)));
                let changed = screen.restyled_rows(&mut sent);
                let cursor = (!screen.modes().hide_cursor()).then(|| screen.modes().cursor_position());
                socket.send(json!({"size": size, "rows": changed, "cursor": cursor}).to_string().into()).await?;
            }
            message = socket.recv() => {
                let Some(Ok(message)) = message else { return Ok(()) };
                let Message::Text(message) = message else { continue };
                let keys = match serde_json::from_str(&message) {
                    Ok(Input::Key(key)) => key.bytes(screen.modes().application_cursor()),
                    Ok(Input::Paste(text)) if screen.modes().bracketed_paste() => format!("\x1b[200~{}\x1b[201~", printable(&text)).into(),
                    Ok(Input::Paste(text) | Input::Text(text)) => printable(&text).replace('\n', "\r").into(),
                    // A key that no terminal has.
                    Err(_) => continue,
                };
                window.send(Action::Type(keys)).await?;
            }
        }
    }
}
