//! One connection to a holder: the daemon's, or a viewer's.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags};

use super::console::Console;
use super::protocol::{Action, Detached, Refusal, Request, Response};
use super::terminal::Terminal;
use super::viewer::Viewer;
use crate::frame::{self, Inbox};
use crate::os::{process, socket};

pub struct Client {
    pub stream: UnixStream,
    inbox: Inbox,
    /// Descriptors that came with its requests.
    lent: Vec<OwnedFd>,
    /// For its console if it has one.
    pub outbox: Vec<u8>,
    /// A request whose answer is not ready.
    pub parked: Option<Request>,
    /// When to answer it regardless.
    pub due: Option<Instant>,
    pub viewer: Option<Viewer>,
    console: Option<Console>,
}

impl Client {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        socket::require_same_user(&stream)?;
        stream.set_nonblocking(true)?;
        let (inbox, lent, outbox) = Default::default();
        Ok(Self { stream, inbox, lent, outbox, parked: None, due: None, viewer: None, console: None })
    }

    /// What it is waiting for.
    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let has_output = !self.outbox.is_empty();
        let socket = if has_output && self.console.is_none() { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
        let console = self.console.iter().flat_map(move |console| {
            let display = has_output.then(|| PollFd::new(&console.display, PollFlags::OUT));
            [PollFd::new(&console.keyboard, PollFlags::IN)].into_iter().chain(display)
        });
        [PollFd::new(&self.stream, socket)].into_iter().chain(console)
    }

    /// A whole request counts even if its sender has since died.
    pub fn receive<T: serde::de::DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        loop {
            if let Some(message) = self.inbox.take()? {
                return Ok(Some(message));
            }
            match socket::receive(&self.stream, &mut self.inbox.bytes, &mut self.lent) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }

    pub fn borrow_console(&mut self, detach_key: Vec<u8>) {
        self.console = Console::new(std::mem::take(&mut self.lent), detach_key);
    }

    /// Passes on what has been typed at its console. Returns whether it stays.
    pub fn relay_keys(&mut self, terminal: &mut Terminal) -> io::Result<bool> {
        let Some((console, viewer)) = self.console.as_mut().zip(self.viewer.as_ref()) else { return Ok(true) };
        let keys = console.read(viewer.can_type);
        terminal.person_typed(keys.typed)?;
        if keys.is_leaving {
            // It may have gone with its terminal.
            let _ = self.stream.write_all(&frame::encode(&Detached));
        }
        Ok(!keys.is_leaving)
    }

    pub fn answer(
        &mut self,
        request: &Request,
        terminal: &mut Terminal,
        refusal: Option<Refusal>,
        survivors: Option<&[i32]>,
    ) {
        self.due = None;
        let status = terminal
            .status(|operation| request.all_notes || request.note.as_deref() == Some(operation), request.screen);
        let status = status.finished(survivors);
        let environment = terminal.environment().filter(|_| matches!(request.action, Action::Environment)).cloned();
        let processes = matches!(request.action, Action::CountProcesses).then(|| process::descendants().len());
        self.outbox.extend(frame::encode(&Response { status, refusal, environment, processes }));
    }

    /// One that has yet to take its last picture gets no other.
    pub fn picture_due(&self, terminal: &Terminal) -> Option<Instant> {
        self.viewer.as_ref().filter(|_| self.outbox.is_empty())?.due(terminal)
    }

    /// Its last picture is due at once.
    pub fn redraw_if_due(&mut self, terminal: &mut Terminal) {
        if (terminal.has_exited() || self.picture_due(terminal).is_some_and(|due| due <= Instant::now()))
            && let Some(viewer) = &mut self.viewer
        {
            let picture = viewer.redraw(terminal);
            self.outbox.extend(if self.console.is_some() { picture.drawing.into() } else { frame::encode(&picture) });
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let sink: &mut dyn Write = match &mut self.console {
            Some(console) => &mut console.display,
            None => &mut self.stream,
        };
        while !self.outbox.is_empty() {
            match sink.write(&self.outbox) {
                Ok(written) => drop(self.outbox.drain(..written)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => {
                    // Or it would seem ready for more, for ever.
                    self.outbox.clear();
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}
