//! The daemon's end: starting a holder, and asking one things.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use anyhow::{Context, Result};

use super::protocol::{Action, Refusal, Request, Response, Restart, Start, Status, Write};
use crate::api::call::Environment;
use crate::crash;
use crate::frame::Connection;
use crate::home::Folder;
use crate::os::{process, socket};

/// How soon to try again when we are short of descriptors, or a holder's queue is full.
const RETRY: Duration = Duration::from_millis(50);

/// Starts a holder in `folder`, which exists. The inner error says why the program could not be run.
pub async fn spawn(folder: &Folder, start: &Start) -> Result<Result<(), String>> {
    // Listening before the holder exists leaves no moment at which a live one seems gone.
    let listener = socket::bind(&folder.socket()).context("cannot create the terminal's socket")?;
    let mut connection = Connection::new(socket::connect(&folder.socket())?)?;
    let spawned = process::background_self(process::HOLDER, &[])?.arg(&folder.0).stdin(OwnedFd::from(listener)).spawn();
    let mut parent = spawned.context("cannot start the terminal's holder")?;
    crash::point("daemon: holder spawned");
    connection.send(start).await?;
    let started = connection.receive().await.context("the terminal's holder ended at once")?;
    parent.wait().await?;
    Ok(started)
}

/// The holder has ended without leaving a last status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gone {
    NeverStarted,
    /// It was killed, the machine restarted, or its files have been deleted.
    Lost,
}

/// A connection to a holder. Once that has exited, answers come from its last status.
pub struct Link {
    folder: Folder,
    note: Option<String>,
    pub all_notes: bool,
    pub screen: bool,
    connection: Option<Connection>,
    /// Whether a watch has been sent and not answered.
    watching: bool,
}

impl Link {
    /// Statuses will have the note of `operation`.
    pub fn new(folder: Folder, operation: Option<&str>) -> Self {
        Self {
            folder,
            note: operation.map(Into::into),
            all_notes: false,
            screen: false,
            connection: None,
            watching: false,
        }
    }

    /// This link for another operation, if its holder is still on the other end.
    pub fn reused_for(self, operation: &str) -> Option<Self> {
        let is_open = !self.watching && self.connection.as_ref().is_some_and(Connection::is_open);
        is_open.then(|| Self { note: Some(operation.into()), ..self })
    }

    pub async fn look(&mut self) -> Result<Status, Gone> {
        Ok(self.ask(Action::Look).await?.status)
    }

    /// Waits for an event after `seen`, or if `output` is set for any output too. Cancel-safe.
    pub async fn watch(&mut self, seen: &Status, output: bool) -> Result<Status, Gone> {
        Ok(self.ask(Action::Watch { events: seen.events, log_end: output.then_some(seen.log_end) }).await?.status)
    }

    pub async fn write(&mut self, write: Write) -> Result<(Status, Option<Refusal>), Gone> {
        let operation = write.operation.clone();
        crash::point("daemon: about to write");
        let Response { status, refusal, .. } = self.ask(Action::Write(write)).await?;
        crash::point("daemon: written");
        let unheard = status.note(&operation).is_none().then_some(Refusal::Exited);
        Ok((status, refusal.or(unheard)))
    }

    pub async fn restart(&mut self, restart: Restart) -> Result<Status, Gone> {
        Ok(self.ask(Action::Restart(restart)).await?.status)
    }

    /// `None` once the holder has gone.
    pub async fn environment(&mut self) -> Option<Environment> {
        self.ask(Action::Environment).await.ok()?.environment
    }

    /// `None` once the holder has gone.
    pub async fn count_processes(&mut self) -> Option<usize> {
        self.ask(Action::CountProcesses).await.ok()?.processes
    }

    pub async fn close(&mut self, signal: Option<i32>) -> Result<Status, Gone> {
        Ok(self.ask(Action::Close { signal }).await?.status)
    }

    /// Every action is safe to repeat, so a broken connection is simply made again.
    async fn ask(&mut self, action: Action) -> Result<Response, Gone> {
        let request = Request { action, note: self.note.clone(), all_notes: self.all_notes, screen: self.screen };
        let mut failures = 0;
        loop {
            match self.exchange(&request).await {
                Ok(response) => return Ok(response),
                Err(error)
                    if error.kind() == io::ErrorKind::NotFound && process::nudge(process::HOLDER, &self.folder.0) =>
                {
                    tokio::time::sleep(RETRY).await;
                }
                Err(error) if socket::nobody_listens(&error) => return self.last_status(),
                Err(error) if failures > 0 => {
                    tracing::debug!(%error, folder = %self.folder.0.display(), "cannot reach a holder");
                    (self.connection, self.watching) = (None, false);
                    tokio::time::sleep(RETRY).await;
                }
                Err(_) => (self.connection, self.watching) = (None, false),
            }
            failures += 1;
        }
    }

    async fn exchange(&mut self, request: &Request) -> io::Result<Response> {
        let connection = match &mut self.connection {
            Some(connection) => connection,
            none => none.insert(Connection::new(socket::connect(&self.folder.socket())?)?),
        };
        let is_watch = matches!(request.action, Action::Watch { .. });
        if !(is_watch && self.watching) {
            connection.send(request).await?;
            if std::mem::replace(&mut self.watching, is_watch) {
                let _abandoned_watch: Response = connection.receive().await?;
            }
        }
        let response = connection.receive().await;
        self.watching = false;
        response
    }

    fn last_status(&self) -> Result<Response, Gone> {
        let saved =
            std::fs::read(self.folder.last_status()).ok().and_then(|json| serde_json::from_slice::<Status>(&json).ok());
        match saved.filter(|status| status.exit_code.is_some()) {
            Some(status) => Ok(Response { status, ..Response::default() }),
            // A folder that has been deleted proves nothing.
            None if self.folder.0.exists() && !self.folder.output().exists() => Err(Gone::NeverStarted),
            None => Err(Gone::Lost),
        }
    }
}
