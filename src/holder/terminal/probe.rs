//! Finding out whether the terminal's program is waiting for input.

use std::io;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::process::Pid;

use super::Terminal;
use crate::os::tty_wait::{self, TtyWait};
use crate::shell::ledger::SETTLING;
use crate::shell::note::Phase;
use crate::shell::waiting::{self, Scene};

/// A shell whose prompt takes longer than this counts as busy.
const MAX_PROMPT_TIME: Duration = Duration::from_secs(3);

impl Terminal {
    pub fn needs_probe(&self) -> bool {
        !self.is_agent() && self.exit_code.is_none() && self.ledger.needs_probe()
    }

    /// Asks the kernel whether the program is waiting for input.
    pub fn probe(&mut self) -> io::Result<()> {
        if !self.needs_probe() {
            return Ok(());
        }
        // Output that preceded the wait may be unread, so it counts only if a read after it finds none.
        for _ in 0..3 {
            // It may be waiting for what we have yet to type, such as the reply to a query.
            if !self.typist.is_idle() {
                break;
            }
            let (wait, mode) = (tty_wait::probe(&self.pty), self.pty.line_mode());
            let Some((wait, job)) = wait else { break };
            if self.read()? {
                continue;
            }
            let scene = Scene {
                wait,
                job,
                mode,
                before_cursor: self.screen.before_cursor(),
                alternate_screen: self.screen.modes().alternate_screen(),
                bracketed_paste: self.screen.modes().bracketed_paste(),
                application_keypad: self.screen.modes().application_keypad(),
            };
            let (seeming, still) = (waiting::classify(scene), self.last_activity.elapsed());
            if (wait == TtyWait::Only || still >= SETTLING) && self.ledger.must_cancel() {
                self.typist.reply(b"\x03");
            }
            let may_settle = seeming.is_some() && still < SETTLING;
            let waiting = self.ledger.probed(seeming, still, self.log_end());
            self.set_waiting(waiting);
            self.is_settling = may_settle && self.waiting.is_none() && self.needs_probe();
            return Ok(());
        }
        // An event loop at its prompt also wakes for its own timers. Until something is typed, it is still there.
        let foreground = rustix::termios::tcgetpgrp(&self.pty.master).map(Pid::as_raw_pid);
        let prompt = self
            .last_prompt
            .clone()
            .filter(|prompt| foreground == Ok(prompt.job.group) && self.screen.before_cursor().ends_with(&prompt.text));
        self.set_waiting(prompt);
        Ok(())
    }

    /// Takes in what has happened by now, and a prompt that is being drawn: that shell is not busy.
    pub fn catch_up(&mut self) -> io::Result<()> {
        self.read()?;
        while self.ledger.phase() == Some(Phase::Prompting) && !self.has_exited() {
            let Some(left) = MAX_PROMPT_TIME.checked_sub(self.marked_at.elapsed()) else { break };
            // An interrupted or failed wait only means looking again.
            let _ = rustix::event::poll(
                &mut [PollFd::new(&self.pty.master, PollFlags::IN)],
                left.min(SETTLING).try_into().ok().as_ref(),
            );
            self.read()?;
            self.typist.write(&self.pty.master)?;
            self.probe()?;
        }
        self.probe()
    }
}
