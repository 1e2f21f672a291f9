//! The holder's event loop.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags};
use rustix::process::Signal;

use super::client::Client;
use super::protocol::{Action, Expect, Request, Start};
use super::rest::Rest;
use super::teardown::{self, Teardown};
use super::terminal::Terminal;
use super::viewer::Viewer;
use crate::crash;
use crate::frame;
use crate::home::Folder;
use crate::os::{process, socket};

/// The kernel has no event for "now waiting for input", so while someone is watching we ask:
/// soon after any activity, then less and less often.
const FIRST_PROBE: Duration = Duration::from_millis(1);
const SLOWEST_PROBE: Duration = Duration::from_millis(500);

/// The answer to a command's write waits this long, so that a quick command's end can come with it.
const QUICK_COMMAND: Duration = Duration::from_millis(2);

/// Serves the terminal in `folder` until its processes are gone. Stdin is the listening socket.
pub fn run(folder: Folder) -> Result<()> {
    process::detach()?;
    crate::logging::to_file(folder.holder_log());
    serve(folder).inspect_err(|error| tracing::error!("holder failed: {error:#}"))
}

fn serve(folder: Folder) -> Result<()> {
    process::adopt_orphans()?;
    let (child_exits, notifier) = UnixStream::pair()?;
    child_exits.set_nonblocking(true)?;
    signal_hook::low_level::pipe::register(signal_hook::consts::SIGCHLD, notifier)?;
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);

    // If the daemon dies before it has said what to run, this ends with an error and nothing has run.
    let mut first = Client::new(listener.accept()?.0)?;
    let start: Start = loop {
        rustix::event::poll(&mut [PollFd::new(&first.stream, PollFlags::IN)], None)?;
        match first.receive()? {
            Some(start) => break start,
            None => continue,
        }
    };
    let terminal = Terminal::start(&folder, start);
    first.outbox = frame::encode(&terminal.as_ref().map(|_| ()).map_err(|error| format!("{error:#}")));
    let clients = Vec::from_iter(first.flush().is_ok().then_some(first));
    listener.set_nonblocking(true)?;
    let last_probe = Instant::now();
    Holder { folder, terminal: terminal?, listener, child_exits, clients, teardown: None, last_probe, rest: None }.run()
}

struct Holder {
    folder: Folder,
    terminal: Terminal,
    listener: UnixListener,
    child_exits: UnixStream,
    /// Oldest first, and served in that order: a dead daemon's last write comes before its successor's first look.
    clients: Vec<Client>,
    teardown: Option<Teardown>,
    last_probe: Instant,
    rest: Option<Rest>,
}

impl Holder {
    fn run(mut self) -> Result<()> {
        loop {
            let [output, child_exit, connection, request] = self.wait()?;
            if output {
                self.terminal.read()?;
            }
            if child_exit {
                // Ends with `WouldBlock` once the notifications are drained.
                let _ = io::copy(&mut self.child_exits, &mut io::sink());
                if let Some(listener) = socket::bind_if_deleted(&self.folder.socket()) {
                    self.listener = listener;
                }
            }
            let mut survivors = self.teardown.as_mut().and_then(Teardown::advance);
            if survivors.is_some() && self.terminal.finish_restart()? {
                (self.teardown, survivors) = (None, None);
            }
            if (child_exit || survivors.is_some()) && self.terminal.reap()? {
                crash::point("holder: program reaped");
                self.save_last_status(None);
            }
            while connection && let Ok((stream, _)) = self.listener.accept() {
                self.clients
                    .extend(Client::new(stream).inspect_err(|error| tracing::warn!(%error, "connection refused")));
            }
            if request || connection {
                self.take_requests()?;
            }
            self.terminal.typist.write(&self.terminal.pty.master)?;
            if self.next_probe().is_some_and(|due| due <= Instant::now()) {
                self.terminal.probe()?;
                self.last_probe = Instant::now();
            }
            let deserted =
                || (child_exit || request) && self.terminal.has_exited() && process::descendants().is_empty();
            // A zombie leader counts as gone before it can be reaped; its exit code is still to come.
            let survivors = survivors.filter(|alive| self.terminal.has_exited() || !alive.is_empty());
            if let Some(survivors) = survivors.or_else(|| deserted().then(Vec::new)) {
                // With a full disk only this process knows the outcome, so it stays until a later request can save that.
                if self.save_last_status(Some(&survivors)) {
                    self.answer_parked(Some(&survivors));
                    return Ok(());
                }
                if self.teardown.take().is_some() {
                    self.answer_parked(Some(&survivors));
                }
            }
            self.seat_viewers()?;
            self.answer_parked(None);
        }
    }

    fn seat_viewers(&mut self) -> io::Result<()> {
        if self.clients.iter().any(|client| client.viewer.is_some()) && !self.terminal.has_viewers() {
            // The daemon takes an idle link that is still open as proof that the shell is where it was.
            self.clients
                .retain(|client| client.viewer.is_some() || client.parked.is_some() || !client.outbox.is_empty());
        }
        let viewers = || self.clients.iter().filter_map(|client| client.viewer.as_ref());
        let windows: Vec<_> = viewers().filter(|viewer| viewer.can_type).map(|viewer| viewer.window).collect();
        if self.terminal.has_exited() {
            self.terminal.seat(0, &[])
        } else {
            self.terminal.seat(viewers().count(), &windows)
        }
    }

    /// Sleeps until there is work. Says whether there is output, a child's exit, a connection and a request.
    fn wait(&self) -> io::Result<[bool; 4]> {
        let typist = &self.terminal.typist;
        let is_typing = !typist.is_idle() && typist.paused_until().is_none();
        let mut fds = vec![
            PollFd::new(
                &self.terminal.pty.master,
                if is_typing { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN },
            ),
            PollFd::new(&self.child_exits, PollFlags::IN),
            PollFd::new(&self.listener, PollFlags::IN),
        ];
        fds.extend(self.clients.iter().flat_map(Client::interests));
        let recheck = self.teardown.as_ref().map(|_| Instant::now() + teardown::RECHECK);
        let rest = Rest::due(&self.terminal).filter(|_| self.rest.is_none());
        let due = [typist.paused_until(), self.next_probe(), self.terminal.frame_due(), recheck, rest]
            .into_iter()
            .chain(self.clients.iter().map(|client| client.due.or(client.picture_due(&self.terminal))))
            .flatten()
            .min();
        let timeout = due.and_then(|due| due.saturating_duration_since(Instant::now()).try_into().ok());
        match rustix::event::poll(&mut fds, timeout.as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ready = |fd: &PollFd| !fd.revents().is_empty();
        Ok([ready(&fds[0]), ready(&fds[1]), ready(&fds[2]), fds[3..].iter().any(ready)])
    }

    fn next_probe(&self) -> Option<Instant> {
        let watched = self.clients.iter().any(|client| client.parked.is_some());
        let idle_at_last_probe = self.last_probe.saturating_duration_since(self.terminal.last_activity);
        let interval = (idle_at_last_probe / 2).clamp(FIRST_PROBE, SLOWEST_PROBE);
        (watched && self.terminal.needs_probe()).then(|| self.last_probe.max(self.terminal.last_activity) + interval)
    }

    fn take_requests(&mut self) -> Result<()> {
        for mut client in std::mem::take(&mut self.clients) {
            loop {
                match client.receive() {
                    Ok(Some(request)) => self.take_request(&mut client, request)?,
                    Ok(None) if client.relay_keys(&mut self.terminal)? => break self.clients.push(client),
                    Ok(None) | Err(_) => break,
                }
            }
        }
        Ok(())
    }

    fn take_request(&mut self, client: &mut Client, mut request: Request) -> Result<()> {
        if let Some(earlier) = client.parked.take() {
            client.answer(&earlier, &mut self.terminal, None, None);
        }
        match std::mem::replace(&mut request.action, Action::Look) {
            Action::Write(write) => {
                let is_command = matches!(write.expect, Expect::ShellPrompt);
                match self.terminal.write(write)? {
                    None if is_command => {
                        request.action = Action::Watch { events: self.terminal.events(), log_end: None };
                        client.due = Some(Instant::now() + QUICK_COMMAND);
                    }
                    refusal => {
                        client.answer(&request, &mut self.terminal, refusal, None);
                        return Ok(());
                    }
                }
            }
            Action::Attach { window, can_type } => {
                client.viewer = Some(Viewer::new(window, can_type));
                return Ok(());
            }
            Action::Lend { detach_key } => {
                client.borrow_console(detach_key);
                return Ok(());
            }
            Action::Type(keys) => return Ok(self.terminal.person_typed(keys)?),
            Action::Look => self.terminal.catch_up()?,
            action @ (Action::Watch { .. } | Action::Environment | Action::CountProcesses) => request.action = action,
            Action::Restart(restart) => {
                if self.teardown.is_none() && self.terminal.begin_restart(restart) {
                    self.teardown = Some(Teardown::begin(None, Signal::TERM));
                }
            }
            action @ Action::Close { signal } => {
                request.action = action;
                if self.teardown.is_none() || self.terminal.cancel_restart() {
                    self.teardown = Some(Teardown::begin(self.terminal.begin_close()?, teardown::first_signal(signal)));
                    crash::point("holder: close begun");
                }
            }
        }
        client.parked = Some(request);
        Ok(())
    }

    /// Answers the requests that are ready; all of them, with the `survivors`, once the processes are gone.
    fn answer_parked(&mut self, survivors: Option<&[i32]>) {
        let terminal = &mut self.terminal;
        // First, or a list could be older than an answer.
        Rest::update(&mut self.rest, terminal, &self.folder);
        let ready = |request: &Request, terminal: &Terminal| match request.action {
            _ if survivors.is_some() => true,
            Action::Close { .. } => false,
            _ if terminal.frame_due().is_some() => false,
            Action::Watch { events, log_end } => terminal.has_news(events, log_end),
            _ => !terminal.is_settling,
        };
        self.clients.retain_mut(|client| {
            let is_due = client.due.is_some_and(|due| due <= Instant::now());
            if let Some(request) = client.parked.take_if(|request| is_due || ready(request, terminal)) {
                client.answer(&request, terminal, None, survivors);
            }
            client.redraw_if_due(terminal);
            // A viewer's end is noticed when it is read, which also gives the terminal its size back.
            let is_reachable = client.flush().is_ok();
            if client.viewer.is_some() { !terminal.has_exited() } else { is_reachable }
        });
    }

    /// Lets a daemon that is down just now learn the outcome later. Returns whether there is no more to do for that.
    fn save_last_status(&mut self, survivors: Option<&[i32]>) -> bool {
        let status = self.terminal.status(|_| true, true).finished(survivors);
        let (path, draft) = (self.folder.last_status(), self.folder.last_status().with_extension("new"));
        let saved = std::fs::write(&draft, frame::encode(&status)).and_then(|()| std::fs::rename(draft, path));
        saved.inspect_err(|error| tracing::error!(%error, "cannot save the last status")).is_ok()
            || !self.folder.0.exists()
    }
}
