//! Running an agent's program again with other arguments. The log and the ledger go on.

use std::io;

use super::{Terminal, spawn};
use crate::api::call::Environment;
use crate::crash;
use crate::holder::protocol::Restart;
use crate::holder::typist::Typist;
use crate::screen::Screen;
use crate::shell::ledger::Typed;

/// What a shell reports for a program that it cannot run.
const CANNOT_RUN: i32 = 127;

impl Terminal {
    pub fn environment(&self) -> Option<&Environment> {
        self.start.as_ref().map(|start| &start.env)
    }

    /// Notes the restart, unless it is a repeat or too late. If so, the processes are now to be ended.
    pub fn begin_restart(&mut self, Restart { operation, args, env }: Restart) -> bool {
        let is_due = !self.has_noted(&operation) && !self.has_exited();
        let Some(start) = self.start.as_mut().filter(|_| is_due) else { return false };
        (start.args, start.env, self.is_restarting, self.unsubmitted) = (args, env, true, None);
        let typed = Typed { operation, is_line: false, is_set_up: false, has_enter: false, echo: None, asked: None };
        self.ledger.typed(typed, self.log_end());
        crash::point("holder: restart noted");
        true
    }

    /// Returns whether one was under way.
    pub fn cancel_restart(&mut self) -> bool {
        std::mem::take(&mut self.is_restarting)
    }

    /// Call this once the processes have ended. Returns whether the program is running again.
    pub fn finish_restart(&mut self) -> io::Result<bool> {
        let Some(start) = self.start.clone().filter(|_| self.is_restarting) else { return Ok(false) };
        self.read()?;
        self.reap()?;
        (self.is_restarting, self.reaped) = (false, None);
        (self.screen, self.typist) = (Screen::new(start.size), Typist::default());
        self.changes += 1;
        match spawn(&self.folder, &start) {
            Ok(spawned) => (self.pty, self.program) = spawned,
            Err(error) => {
                tracing::error!("cannot restart: {error:#}");
                self.reaped = Some(CANNOT_RUN);
            }
        }
        Ok(self.reaped.is_none())
    }
}
