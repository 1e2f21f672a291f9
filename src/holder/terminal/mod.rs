//! One program in one PTY: its output, screen, input and ledger.

mod input;
mod person;
mod probe;
mod restart;

use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, WaitOptions};

use super::protocol::{self, ProgramKind, Start, Status};
use super::teardown::TERMINAL_VARIABLE;
use super::typist::Typist;
use crate::api::InputKind;
use crate::crash;
use crate::home::Folder;
use crate::os::pty::Pty;
use crate::os::tty_wait;
use crate::output::log;
use crate::screen::tokens::{Token, Tokenizer};
use crate::screen::{Screen, Size, Snapshot};
use crate::shell::draft::Draft;
use crate::shell::ledger::Ledger;
use crate::shell::marks;
use crate::shell::note::Phase;
use crate::shell::waiting::Waiting;

/// The most that is read between two looks at the sockets, so that a flood cannot delay a C-c.
const READ_BATCH: usize = 64 << 10;
/// More than the kernel can hold of an ended program's output.
const FINAL_BATCHES: usize = 32;
/// A program that never says its frame is finished is not waited for any longer.
const MAX_FRAME_TIME: Duration = Duration::from_millis(250);

pub struct Terminal {
    pub pty: Pty,
    pub typist: Typist,
    folder: Folder,
    has_command_file: bool,
    /// Whether anything has been typed since the last command that its shell may have got instead.
    may_have_litter: bool,
    program: Pid,
    /// Its exit code, from its reaping until that is made known.
    reaped: Option<i32>,
    /// How an agent was started, or is about to be again.
    start: Option<Box<Start>>,
    is_restarting: bool,
    unsubmitted: Option<input::Unsubmitted>,
    kind: ProgramKind,
    nonce: String,
    log: log::Writer,
    tokenizer: Tokenizer,
    screen: Screen,
    ledger: Ledger,
    draft: Draft,
    attendance: person::Attendance,
    /// Its size while nobody is typing in it.
    own_size: Size,
    waiting: Option<Waiting>,
    /// A polling program's prompt, if nothing has been typed since it was seen.
    last_prompt: Option<Waiting>,
    /// Whether the last probe found what may be a question, if nothing follows it.
    pub is_settling: bool,
    /// Changes other than the ledger's.
    changes: u64,
    pub last_activity: Instant,
    /// When the last mark arrived.
    marked_at: Instant,
    exit_code: Option<i32>,
    /// Whether a close began while the program was alive.
    closed: bool,
}

fn spawn(folder: &Folder, start: &Start) -> Result<(Pty, Pid)> {
    let pty = Pty::open(start.size.rows.get(), start.size.cols.get()).context("cannot open a terminal")?;
    let mut command = Command::new(&start.program);
    command.args(&start.args).env_clear().envs(&start.env.0).current_dir(&start.cwd);
    command.env(TERMINAL_VARIABLE, folder.0.file_name().unwrap_or_default());
    start.sandbox.iter().try_for_each(|sandbox| sandbox.confine(&mut command, &pty.slave))?;
    command.stdin(if start.kind == ProgramKind::Unattended { Stdio::null() } else { pty.slave.try_clone()?.into() });
    let program = pty.spawn(command, start.umask).with_context(|| format!("cannot run {}", start.program.display()))?;
    Ok((pty, program))
}

impl Terminal {
    pub fn start(folder: &Folder, start: Start) -> Result<Self> {
        let log =
            log::Writer::create(folder.output(), start.max_log_bytes).context("cannot create the terminal's log")?;
        crash::point("holder: log created");
        let (pty, program) = spawn(folder, &start)?;
        crash::point("holder: program started");
        Ok(Self {
            pty,
            typist: Typist::default(),
            folder: folder.clone(),
            has_command_file: false,
            may_have_litter: false,
            program,
            reaped: None,
            start: (start.kind == ProgramKind::Agent).then(|| Box::new(start.clone())),
            is_restarting: false,
            unsubmitted: None,
            log,
            tokenizer: Tokenizer::default(),
            screen: Screen::new(start.size),
            ledger: Ledger::new(start.operation, start.kind == ProgramKind::Shell),
            draft: Draft::default(),
            attendance: person::Attendance::default(),
            own_size: start.size,
            kind: start.kind,
            nonce: start.nonce,
            waiting: None,
            last_prompt: None,
            is_settling: false,
            changes: 0,
            last_activity: Instant::now(),
            marked_at: Instant::now(),
            exit_code: None,
            closed: false,
        })
    }

    /// Takes in a batch of output. Returns whether there was any.
    pub fn read(&mut self) -> io::Result<bool> {
        let (mut batch, mut piece) = (Vec::new(), [0; 4 << 10]);
        let mut tokenizer = std::mem::take(&mut self.tokenizer);
        // Working on each piece as it comes lets the kernel prepare the next meanwhile.
        while batch.len() < READ_BATCH {
            let length = match (&self.pty.master).read(&mut piece) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
                length => length?,
            };
            if length == 0 {
                break;
            }
            batch.extend_from_slice(&piece[..length]);
            tokenizer.feed(&piece[..length], |token, offset| self.take_token(token, offset));
        }
        self.tokenizer = tokenizer;
        if batch.is_empty() {
            return Ok(false);
        }
        self.log.append(&batch);
        if self.ledger.shell_is_local() && matches!(self.ledger.phase(), Some(Phase::Prompting | Phase::Prompt)) {
            self.remove_command_file();
        }
        self.submit_if_echoed();
        // Any redraw can change what an agent's rules say.
        self.changes += u64::from(self.is_agent());
        self.stirred();
        Ok(true)
    }

    fn take_token(&mut self, token: Token<'_>, offset: u64) {
        if let Some(reply) = self.screen.apply(token) {
            self.typist.reply(reply.as_bytes());
            self.may_have_litter = true;
        }
        match token {
            Token::Text(text) => self.ledger.printed(text, offset),
            Token::Csi(b"\x1b[?2004h") => self.ledger.editor_started(offset),
            Token::Csi(b"\x1b[?2004l") => self.ledger.editor_stopped(offset),
            // Some line editors end their echo by moving down.
            Token::Csi([.., b'B' | b'E']) => self.ledger.printed(b"\n", offset),
            Token::Osc(command) => {
                if let Some(mark) = marks::parse(command, &self.nonce) {
                    self.marked_at = Instant::now();
                    self.ledger.marked(mark, offset);
                    if self.ledger.phase() == Some(Phase::Prompting) {
                        self.draft = Draft::default();
                    }
                    if mark.kind == marks::MarkKind::Ready {
                        self.prompt_drawn();
                    }
                }
            }
            _ => {}
        }
    }

    fn is_agent(&self) -> bool {
        self.kind == ProgramKind::Agent
    }

    pub fn events(&self) -> u64 {
        self.changes + self.ledger.changes
    }

    /// After any input or output, what the last probe found is out of date.
    fn stirred(&mut self) {
        self.last_activity = Instant::now();
        self.set_waiting(None);
    }

    fn set_waiting(&mut self, waiting: Option<Waiting>) {
        self.is_settling = false;
        self.changes += u64::from(self.waiting != waiting);
        if let Some(waiting) = &waiting {
            self.last_prompt = (waiting.kind == InputKind::Prompt && !waiting.certain).then(|| waiting.clone());
        }
        self.waiting = waiting;
    }

    /// Collects ended children, the adopted ones too. Returns whether the terminal's own program was one.
    pub fn reap(&mut self) -> io::Result<bool> {
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            if pid == self.program && self.exit_code.is_none() {
                self.reaped = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
            }
        }
        let Some(code) = self.reaped.take_if(|_| !self.is_restarting) else { return Ok(false) };
        for _ in 0..FINAL_BATCHES {
            if !self.read()? {
                break;
            }
        }
        self.exit_code = Some(code);
        self.remove_command_file();
        self.discard_input();
        self.ledger.exited(code, self.closed, self.log_end());
        self.stirred();
        Ok(true)
    }

    /// Refuses further input. Returns the program if it is an interactive shell.
    pub fn begin_close(&mut self) -> io::Result<Option<Pid>> {
        self.probe()?;
        self.closed = self.exit_code.is_none();
        self.typist.abandon();
        let prompting = self.waiting.as_ref().is_some_and(|waiting| waiting.kind == InputKind::Prompt)
            && rustix::termios::tcgetpgrp(&self.pty.master) == Ok(self.program);
        Ok((self.closed && (self.kind == ProgramKind::Shell || prompting)).then_some(self.program))
    }

    pub fn has_exited(&self) -> bool {
        self.exit_code.is_some()
    }

    /// Whether this is a shell at its prompt that nobody is watching or closing.
    pub fn is_left_at_prompt(&self) -> bool {
        !self.ledger.needs_probe() && !self.has_exited() && !self.closed && !self.has_viewers()
    }

    pub fn log_end(&self) -> u64 {
        self.tokenizer.consumed()
    }

    /// If the program is half way through drawing, when to stop waiting for the rest.
    pub fn frame_due(&self) -> Option<Instant> {
        let due = self.last_activity + MAX_FRAME_TIME;
        (self.is_agent() && !self.has_exited() && self.screen.mid_frame() && Instant::now() < due).then_some(due)
    }

    pub fn has_news(&self, events: u64, log_end: Option<u64>) -> bool {
        self.events() > events || log_end.is_some_and(|end| self.log_end() > end)
    }

    /// What a program draws while it is being replaced is no evidence of anything.
    fn snapshot(&mut self) -> Snapshot {
        if self.is_restarting { Snapshot::default() } else { self.screen.snapshot() }
    }

    /// The status with the notes that `wanted` picks, and always the latest.
    pub fn status(&mut self, wanted: impl Fn(&str) -> bool, screen: bool) -> Status {
        let latest = self.ledger.notes().next_back().map(|note| &note.operation);
        let notes = self
            .ledger
            .notes()
            .filter(|note| wanted(&note.operation) || Some(&note.operation) == latest)
            .cloned()
            .collect();
        let full_screen = self.waiting.as_ref().is_some_and(|waiting| waiting.kind == InputKind::Screen);
        let takes_lines = !self.is_agent() && !self.has_exited() && !self.closed;
        Status {
            version: protocol::VERSION,
            events: self.events(),
            log_end: self.log_end(),
            idle_ms: self.last_activity.elapsed().as_millis() as u64,
            shell: self.ledger.phase(),
            waiting: self.waiting.clone(),
            foreground: takes_lines.then(|| tty_wait::foreground(&self.pty)).flatten(),
            draft: if takes_lines {
                self.draft.text(self.waiting.as_ref(), &mut self.screen)
            } else {
                Default::default()
            },
            people: self.people(),
            notes,
            forgotten: self.ledger.forgotten,
            shell_is_local: self.ledger.shell_is_local(),
            screen: (screen || self.is_agent() || full_screen || self.screen.modes().alternate_screen())
                .then(|| self.snapshot()),
            exit_code: self.exit_code,
            closed: self.closed,
            lost: self.log.lost().into(),
            is_last: false,
            survivors: Vec::new(),
        }
    }
}
