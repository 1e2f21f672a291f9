//! A viewer's end of its connection to a holder.

use std::io;

use anyhow::Context;

use super::Link;
use super::protocol::{Action, Frame, Request};
use crate::api::{Code, Result};
use crate::frame::Connection;
use crate::home::Folder;
use crate::os::socket;

pub struct Window(Connection);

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
        self.0.send(&Request { action, note: None, all_notes: false, screen: false }).await
    }

    /// Cancel-safe. It fails once the session has ended.
    pub async fn next_frame(&mut self) -> io::Result<Frame> {
        self.0.receive().await
    }
}
