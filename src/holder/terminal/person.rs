//! Sharing the terminal with people: their windows, their keys, and when the keyboard is theirs.

use std::io;
use std::time::{Duration, Instant};

use super::Terminal;
use crate::holder::protocol::{Input, People};
use crate::screen::Size;
use crate::screen::picture::Picture;
use crate::shell::draft::Draft;
use crate::shell::ledger::Typed;
use crate::shell::note::PERSON;
use crate::shell::waiting::{Waiting, ends_like_prompt};

/// Someone who has pressed a key within this time is still typing.
const TYPING: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub struct Attendance {
    viewers: usize,
    typists: usize,
    inputs: u64,
    last_key: Option<Instant>,
    /// A line that a person has begun and has neither entered nor cancelled.
    line: Option<Line>,
    /// Whether a person has entered a line since the last caller did.
    has_entered: bool,
}

struct Line {
    /// What it follows on the screen, if it is at a prompt.
    prompt: Option<String>,
}

impl Terminal {
    pub fn picture_version(&self) -> (u64, Size) {
        (self.log_end(), self.screen.size())
    }

    pub fn has_viewers(&self) -> bool {
        self.attendance.viewers > 0
    }

    pub fn redraw(&mut self, picture: &mut Picture, window: Size) -> String {
        self.screen.redraw(picture, window)
    }

    /// The terminal fits the windows of those who can type, and has its own size again when they have gone.
    pub fn seat(&mut self, viewers: usize, windows: &[Option<Size>]) -> io::Result<()> {
        let attendance = &mut self.attendance;
        self.changes += u64::from((attendance.viewers, attendance.typists) != (viewers, windows.len()));
        (attendance.viewers, attendance.typists) = (viewers, windows.len());
        attendance.last_key.take_if(|_| windows.is_empty());
        let smallest = |a: Size, b: Size| Size { rows: a.rows.min(b.rows), cols: a.cols.min(b.cols) };
        let size = windows.iter().flatten().copied().reduce(smallest).map_or(self.own_size, Size::within_limits);
        if size != self.screen.size() {
            // What it has drawn so far was for the old size.
            self.read()?;
            self.screen.resize(size);
            self.pty.resize(size.rows.get(), size.cols.get())?;
            self.stirred();
        }
        Ok(())
    }

    pub fn person_typed(&mut self, keys: Vec<u8>) -> io::Result<()> {
        let Some(last) = keys.last().filter(|_| !self.has_exited() && !self.closed) else { return Ok(()) };
        // With Alt, it is a line break in the editor.
        let has_enter = matches!(last, b'\r' | b'\n') && !keys.ends_with(b"\x1b\r");
        let is_interrupt = keys == b"\x03";
        if is_interrupt {
            self.discard_input();
        }
        if has_enter || is_interrupt {
            (self.attendance.line, self.attendance.has_entered) = (None, has_enter);
        } else if self.attendance.line.is_none() {
            let is_at_prompt =
                self.ledger.prompting_shell().is_some() || ends_like_prompt(&self.screen.before_cursor());
            self.attendance.line = Some(Line { prompt: is_at_prompt.then(|| self.screen.before_cursor()) });
        }
        (self.attendance.last_key, self.attendance.inputs) = (Some(Instant::now()), self.attendance.inputs + 1);
        (self.unsubmitted, self.last_prompt, self.may_have_litter, self.draft) = (None, None, true, Draft::default());
        self.ledger.touch(self.is_agent());
        // Each has a name of its own, so that a dialog that a person has touched is a new request.
        let operation = format!("{PERSON}{}", self.attendance.inputs);
        let typed = Typed { operation, is_line: false, is_set_up: false, has_enter, echo: None, asked: None };
        self.ledger.typed(typed, self.log_end());
        self.stirred();
        self.typist.push(keys, Duration::ZERO);
        self.typist.write(&self.pty.master)
    }

    /// What a person has typed ahead of a prompt is a draft at it.
    pub(super) fn prompt_drawn(&mut self) {
        if let Some(line) = &mut self.attendance.line {
            line.prompt = Some(self.screen.before_cursor());
        }
    }

    pub(super) fn people(&mut self) -> People {
        let Attendance { viewers, typists, inputs, last_key, ref line, has_entered } = self.attendance;
        let is_mid_statement = has_entered
            && (self.ledger.awaits_rest_of_command() || self.waiting.as_ref().is_some_and(Waiting::is_continuation));
        let (is_agent, is_at_shell, screen) =
            (self.is_agent(), self.ledger.prompting_shell().is_some(), &mut self.screen);
        let has_draft = line.as_ref().is_some_and(|line| match line.prompt.as_ref().filter(|_| !is_agent) {
            Some(prompt) if is_at_shell || screen.before_cursor().starts_with(prompt) => {
                screen.before_cursor() != *prompt || !screen.around_cursor().1.is_empty()
            }
            // In an editor there is no telling, so it is theirs while they are there. An agent's own screen tells.
            _ => typists > 0 || is_agent,
        });
        People {
            viewers,
            is_typing: last_key.is_some_and(|at| at.elapsed() < TYPING),
            has_draft: has_draft || is_mid_statement,
            can_type: typists > 0,
            inputs,
        }
    }

    /// Whether `input` must keep off the keyboard. Once its owner has left, keys may clear a draft.
    pub(super) fn is_attended(&mut self, input: &Input) -> bool {
        let people = self.people();
        let is_in_the_way =
            people.has_draft && !self.is_agent() && (people.can_type || !matches!(input, Input::Keys(_)));
        people.is_typing || is_in_the_way
    }

    pub(super) fn caller_typed(&mut self, input: &Input) {
        let ends_line = |keys: &[crate::screen::keys::Key]| keys.iter().any(|key| key.is_enter() || key.is_interrupt());
        if !matches!(input, Input::Keys(keys) if !ends_line(keys)) {
            (self.attendance.line, self.attendance.has_entered) = (None, false);
        }
    }
}
