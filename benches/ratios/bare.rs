//! The limit: a program in a PTY with nothing in between.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use rustix::process::{Pid, Signal};

use crate::agents::Vendor;
use crate::support::Yard;
use crate::support::model::answer_to;

const ROWS: NonZeroU16 = NonZeroU16::new(40).unwrap();
const COLS: NonZeroU16 = NonZeroU16::new(120).unwrap();

pub struct Pty {
    master: Box<dyn MasterPty + Send>,
    keyboard: Option<Box<dyn Write + Send>>,
    pub child: Box<dyn Child + Send + Sync>,
    pub output: Box<dyn Read + Send>,
}

impl Pty {
    pub fn spawn(yard: &Yard, words: &[&str]) -> Self {
        let pair = portable_pty::native_pty_system()
            .openpty(PtySize { rows: ROWS.get(), cols: COLS.get(), ..PtySize::default() })
            .unwrap();
        let mut command = CommandBuilder::from_argv(words.iter().map(Into::into).collect());
        command.env_clear();
        yard.env.iter().for_each(|(name, value)| command.env(name, value));
        command.env("TERM", "xterm-256color");
        command.cwd(&yard.project);
        Self {
            child: pair.slave.spawn_command(command).unwrap(),
            output: pair.master.try_clone_reader().unwrap(),
            master: pair.master,
            keyboard: None,
        }
    }

    pub fn press(&mut self, key: u8) {
        self.keyboard.get_or_insert_with(|| self.master.take_writer().unwrap()).write_all(&[key]).unwrap();
    }
}

/// What an agent has reported, and the replies that it is owed.
#[derive(Default)]
struct Signals {
    status: String,
    replies: String,
}

impl vt100::Callbacks for Signals {
    fn unhandled_osc(&mut self, _: &mut vt100::Screen, params: &[&[u8]]) {
        match params {
            [code, b"?"] => {
                let value = if *code == b"7501" { "?" } else { "rgb:0000/0000/0000" };
                self.replies += &format!("\x1b]{};{value}\x1b\\", String::from_utf8_lossy(code));
            }
            [b"7501", status] => self.status = String::from_utf8_lossy(status).into(),
            _ => {}
        }
    }

    fn unhandled_csi(&mut self, _: &mut vt100::Screen, private: Option<u8>, _: Option<u8>, _: &[&[u16]], action: char) {
        match (private, action) {
            (None, 'c') => self.replies += "\x1b[?62;22c",
            (None, 'n') => self.replies += "\x1b[1;1R",
            _ => {}
        }
    }
}

/// A vendor's TUI, typed into directly once it shows the same evidence of readiness that ptyard waits for.
pub struct Tui {
    pty: Pty,
    input: Box<dyn Write + Send>,
    screen: vt100::Parser<Signals>,
    watchdog: mpsc::Sender<()>,
}

impl Tui {
    pub fn spawn(yard: &Yard, words: &[&str]) -> Self {
        let pty = Pty::spawn(yard, words);
        let ((watchdog, steps), mut killer) = (mpsc::channel(), pty.child.clone_killer());
        std::thread::spawn(move || {
            if std::iter::repeat_with(|| steps.recv_timeout(Duration::from_secs(20))).find_map(Result::err)
                == Some(RecvTimeoutError::Timeout)
            {
                killer.kill().unwrap();
            }
        });
        Self {
            input: pty.master.take_writer().unwrap(),
            pty,
            watchdog,
            screen: vt100::Parser::new_with_callbacks(ROWS, COLS, 0, Signals::default()),
        }
    }

    fn read_until(&mut self, reached: impl Fn(&Signals, &vt100::Screen) -> bool) {
        // An agent that never gets there is ended, which fails the read below.
        self.watchdog.send(()).unwrap();
        while !reached(self.screen.callbacks(), self.screen.screen()) {
            self.read();
        }
    }

    /// Waits a millisecond, without leaving the agent blocked on its output.
    pub fn pause(&mut self) {
        let mut readable = libc::pollfd { fd: self.pty.master.as_raw_fd().unwrap(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer is to one valid entry.
        #[allow(unsafe_code)]
        if unsafe { libc::poll(&mut readable, 1, 1) } > 0 {
            self.read();
        }
    }

    fn read(&mut self) {
        let mut buffer = [0; 16 << 10];
        let length = self.pty.output.read(&mut buffer).unwrap();
        assert!(length > 0, "the agent exited:\n{}", self.screen.screen().contents());
        self.screen.process(&buffer[..length]);
        self.input.write_all(std::mem::take(&mut self.screen.callbacks_mut().replies).as_bytes()).unwrap();
    }

    /// Pastes `prompt` at the composer, and returns when the agent shows that its turn is done.
    pub fn turn(&mut self, vendor: &Vendor, prompt: &str) {
        let is_ready = |signals: &Signals, screen: &str| match vendor.working {
            Some(working) => screen.contains(vendor.composer) && !screen.contains(working),
            None => {
                screen.contains(vendor.composer)
                    && ["state=idle", "state=done"].iter().any(|state| signals.status.starts_with(state))
            }
        };
        self.read_until(|signals, screen| is_ready(signals, &screen.contents()));
        self.screen.callbacks_mut().status.clear();
        let paste = format!("\x1b[200~{prompt}\x1b[201~");
        if vendor.guards_pastes {
            self.submit_past_guard(vendor, &paste);
        } else {
            self.input.write_all((paste + vendor.submit).as_bytes()).unwrap();
        }
        // Grok reports no status, and Claude Code can skip both reports of a very short turn.
        let unreported = |signals: &Signals, screen: &str| {
            signals.status.is_empty()
                && screen.contains(&answer_to(prompt))
                && vendor.working.is_none_or(|working| !screen.contains(working))
        };
        self.read_until(|signals, screen| {
            signals.status.starts_with("state=done") || unreported(signals, &screen.contents())
        });
        self.screen.callbacks_mut().status = "state=done".into();
    }

    /// Presses `submit` as soon after the echo as the guard allows, and again until that empties the composer.
    fn submit_past_guard(&mut self, vendor: &Vendor, paste: &str) {
        const GUARD: Duration = Duration::from_millis(40);
        // Just after its start, a key can vanish without a line break.
        const DROPPED: Duration = Duration::from_millis(500);
        let is_empty = |screen: &vt100::Screen| screen.contents().contains(vendor.composer);
        // The last lines of a frame are its footer, which is drawn after the composer.
        let draft = |screen: &vt100::Screen| {
            let rows = screen.contents();
            let draft = rows.rsplit_once("\n > ").map(|(_, draft)| draft).filter(|draft| draft.contains("/model"));
            draft.map(|draft| draft.lines().count())
        };
        self.input.write_all(paste.as_bytes()).unwrap();
        self.read_until(|_, screen| !is_empty(screen) && draft(screen).is_some());
        while !is_empty(self.screen.screen()) {
            self.pause_until(GUARD, |_| false);
            let before = draft(self.screen.screen());
            self.input.write_all(vendor.submit.as_bytes()).unwrap();
            self.pause_until(DROPPED, |screen| is_empty(screen) || draft(screen) > before);
        }
    }

    fn pause_until(&mut self, limit: Duration, reached: impl Fn(&vt100::Screen) -> bool) {
        let began = Instant::now();
        while began.elapsed() < limit && !reached(self.screen.screen()) {
            self.pause();
        }
    }

    /// Asks it to end, as a close does, and returns when it has or when a close would have killed it.
    pub fn quit(mut self) {
        rustix::process::kill_process_group(self.leader(), Signal::TERM).unwrap();
        let mut output = std::mem::replace(&mut self.pty.output, Box::new(std::io::empty()));
        let (ended, end) = mpsc::channel();
        std::thread::spawn(move || ended.send(std::io::copy(&mut output, &mut std::io::sink())));
        let _killed_if_late = end.recv_timeout(Duration::from_secs(2));
    }

    fn leader(&self) -> Pid {
        Pid::from_raw(self.pty.child.process_id().unwrap() as i32).unwrap()
    }
}

impl Drop for Tui {
    fn drop(&mut self) {
        let _already_gone = rustix::process::kill_process_group(self.leader(), Signal::KILL);
        self.pty.child.wait().unwrap();
    }
}
