//! A viewer's end of its connection to a holder.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::Context;

use super::Link;
use super::protocol::{Action, Detached, Frame, Request};
use crate::api::{Code, Result};
use crate::frame::Connection;
use crate::home::Folder;
use crate::os::socket;

pub struct Window(Connection);

fn request(action: Action) -> Request {
    Request { action, note: None, all_notes: false, screen: false }
}

impl Window {
    pub async fn open(folder: Folder) -> Result<Self> {
        match Link::new(folder.clone(), None).look().await.ok().filter(|status| status.exit_code.is_none()) {
            None => Err(Code::SessionExited.error("The session has ended. Read its output with `ptyard read`.")),
            Some(status) if status.version < 2 => {
                Err(Code::NotReady
                    .error("An earlier version of ptyard opened this session. Open a new one to attach to."))
            }
            Some(_) => Ok(Self(
                socket::connect(&folder.socket()).and_then(Connection::new).context("cannot reach the session")?,
            )),
        }
    }

    pub async fn send(&mut self, action: Action) -> io::Result<()> {
        self.0.send(&request(action)).await
    }

    /// Lets the holder read our stdin and draw on our stdout, which must be non-blocking.
    pub fn lend_console(&self, detach_key: Vec<u8>) -> io::Result<()> {
        self.0.send_with(&request(Action::Lend { detach_key }), [io::stdin().as_fd(), io::stdout().as_fd()])
    }

    /// Cancel-safe. Ends when the holder gives the console back, with an error if that is because the session has ended.
    pub async fn detached(&mut self) -> io::Result<Detached> {
        self.0.receive().await
    }

    /// Returns once the holder has let go of the console, unless it is stopped.
    pub async fn close(self) {
        let _stopped = tokio::time::timeout(Duration::from_secs(1), self.0.hang_up()).await;
    }

    /// Cancel-safe. It fails once the session has ended.
    pub async fn next_frame(&mut self) -> io::Result<Frame> {
        self.0.receive().await
    }
}
