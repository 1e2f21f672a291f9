//! Taking an operation's input: the last check, the note, and the bytes.

use std::io;
use std::time::Duration;

use regex::Regex;
use rustix::process::{WaitId, WaitIdOptions};

use super::Terminal;
use crate::crash;
use crate::holder::protocol::{Expect, Input, Refusal, Write};
use crate::screen::keys::Key;
use crate::shell::draft::Draft;
use crate::shell::ledger::Typed;
use crate::shell::typing::{self, Reader};

/// A paste that the agent has not shown yet.
pub struct Unsubmitted {
    echo: Regex,
    pause: Duration,
    keys: Vec<Key>,
}

impl Terminal {
    pub fn write(&mut self, write: Write) -> io::Result<Option<Refusal>> {
        if self.has_noted(&write.operation) {
            return Ok(None);
        }
        self.catch_up()?;
        if self.exit_code.is_some() || self.closed || self.awaits_reaping() {
            return Ok(Some(Refusal::Exited));
        }
        if self.is_attended(&write.input) {
            return Ok(Some(Refusal::Attended));
        }
        let as_expected = match &write.expect {
            Expect::Anything => true,
            Expect::ShellPrompt => self.ledger.prompting_shell().is_some(),
            Expect::Question(kind) => self.waiting.as_ref().is_some_and(|waiting| waiting.kind == *kind),
            // An agent that has not read the last keys shows a screen that those will change.
            Expect::Screen(_) if matches!(write.input, Input::Keys(_)) && self.pty.has_unread_input() => false,
            Expect::Screen(guard) => {
                self.typist.is_idle() && self.frame_due().is_none() && guard.holds(&self.snapshot())
            }
        };
        if !as_expected {
            return Ok(Some(Refusal::Changed));
        }
        self.unsubmitted = None;
        let application_cursor = self.screen.modes().application_cursor();
        let (is_line, has_enter, echo) = match &write.input {
            Input::Keys(keys) => {
                if keys.first().is_some_and(Key::is_interrupt) {
                    self.discard_input();
                }
                keys.iter().for_each(|key| self.typist.press(key, application_cursor));
                (false, keys.iter().any(Key::is_enter), None)
            }
            Input::Script(script) => {
                self.typist
                    .push(typing::script(script, self.screen.modes().bracketed_paste()).into_bytes(), Duration::ZERO);
                (true, true, None)
            }
            Input::Text { text, submit: Some(_) } if typing::is_one_key_answer(text, &self.reader()) => {
                self.typist.push(text.clone().into_bytes(), Duration::ZERO);
                (true, false, None)
            }
            Input::Prompt { text, pause_ms, submit, echo } => {
                // Without a paste, each line would be a prompt of its own.
                let stays_whole = self.screen.modes().bracketed_paste() || !text.contains('\n');
                let Some(keys) = typing::keystrokes(text, true, &self.reader()).ok().filter(|_| stays_whole) else {
                    return Ok(Some(Refusal::LineTooLong));
                };
                let pause = Duration::from_millis(*pause_ms);
                self.typist.push(keys.bytes.into_bytes(), Duration::ZERO);
                match echo {
                    Some(echo) => {
                        self.unsubmitted =
                            Regex::new(echo).ok().map(|echo| Unsubmitted { echo, pause, keys: submit.clone() })
                    }
                    None => self.submit(pause, submit),
                }
                (false, true, None)
            }
            Input::Text { text, submit } => {
                let by_file = submit.as_ref().and_then(|_| self.hand_over(text));
                let text = by_file.as_ref().unwrap_or(text);
                let Ok(keys) = typing::keystrokes(text, submit.is_some(), &self.reader()) else {
                    return Ok(Some(Refusal::LineTooLong));
                };
                self.typist.push(keys.bytes.into_bytes(), Duration::ZERO);
                submit.iter().for_each(|key| self.typist.press(key, application_cursor));
                (submit.is_some(), submit.is_some(), keys.echo)
            }
        };
        self.note_draft(&write.input);
        self.caller_typed(&write.input);
        self.may_have_litter = !(is_line && self.ledger.prompting_shell().is_some());
        self.last_prompt = None;
        let is_set_up = matches!(write.input, Input::Script(_));
        let typed =
            Typed { is_set_up, operation: write.operation, is_line, has_enter, echo, asked: self.waiting.clone() };
        self.ledger.typed(typed, self.log_end());
        self.stirred();
        crash::point("holder: input noted");
        self.typist.write(&self.pty.master)?;
        crash::point("holder: input typed");
        Ok(None)
    }

    fn note_draft(&mut self, input: &Input) {
        let is_at_shell = self.ledger.prompting_shell().is_some();
        let (text, keys) = match input {
            // This spares each command a look at the screen.
            Input::Text { submit: Some(_), .. } if is_at_shell => return self.draft = Draft::default(),
            Input::Text { text, submit } => (text.as_str(), submit.as_slice()),
            Input::Keys(keys) if !self.is_agent() => ("", keys.as_slice()),
            _ => return,
        };
        self.draft.add(text, keys, is_at_shell, self.waiting.as_ref(), &mut self.screen);
    }

    pub(super) fn submit_if_echoed(&mut self) {
        if self.unsubmitted.is_none() || !self.typist.is_idle() || self.screen.mid_frame() {
            return;
        }
        let now = self.snapshot();
        if let Some(paste) = self.unsubmitted.take_if(|paste| paste.echo.is_match(&now.composer)) {
            self.submit(paste.pause, &paste.keys);
        }
    }

    fn submit(&mut self, pause: Duration, keys: &[Key]) {
        let application_cursor = self.screen.modes().application_cursor();
        self.typist.push(Vec::new(), pause);
        keys.iter().for_each(|key| self.typist.press(key, application_cursor));
    }

    fn awaits_reaping(&self) -> bool {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !self.is_restarting
            && rustix::process::waitid(WaitId::Pid(self.program), peek).is_ok_and(|ended| ended.is_some())
    }

    pub(super) fn has_noted(&self, operation: &str) -> bool {
        self.ledger.notes().any(|note| note.operation == operation)
    }

    /// Puts a long command in a file, and gives the short one that runs it. If that fails, typing still works.
    fn hand_over(&mut self, command: &str) -> Option<String> {
        let (dialect, has_draft) = self.ledger.prompting_shell()?;
        let file = Some(self.folder.command()).filter(|_| !has_draft && self.ledger.shell_is_local())?;
        let (contents, runs_it) = typing::by_file(dialect, command, file.to_str()?)?;
        self.has_command_file = true;
        std::fs::write(&file, contents).ok().map(|()| runs_it)
    }

    pub(super) fn remove_command_file(&mut self) {
        if std::mem::take(&mut self.has_command_file) {
            // It is absent if it could not be written.
            let _ = std::fs::remove_file(self.folder.command());
        }
    }

    pub(super) fn discard_input(&mut self) {
        if !self.typist.is_idle() || self.pty.has_unread_input() {
            self.ledger.input_discarded(self.log_end());
        }
        self.typist.abandon();
    }

    fn reader(&self) -> Reader<'_> {
        match self.ledger.prompting_shell() {
            Some((dialect, has_draft)) => Reader::Shell { dialect, has_draft, may_have_litter: self.may_have_litter },
            None => Reader::Program {
                asking: self.waiting.as_ref(),
                takes_paste: self.screen.modes().bracketed_paste(),
                canonical: self.pty.line_mode().canonical,
            },
        }
    }
}
