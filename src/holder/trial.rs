//! Running a program in a terminal of this process, only to see what it draws.

use std::time::Duration;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags};
use rustix::process::Signal;

use super::protocol::{Start, Status};
use super::teardown::{self, Teardown};
use super::terminal::Terminal;
use crate::home::Folder;
use crate::os::process;
use crate::output::log::Log;

/// Shows `is_enough` each status until it says so or the program exits. Ends the processes, and returns the output so far.
pub fn trial(folder: &Folder, start: Start, mut is_enough: impl FnMut(&Status) -> bool) -> Result<Vec<u8>> {
    process::adopt_orphans()?;
    let mut terminal = Terminal::start(folder, start)?;
    let end = loop {
        step(&mut terminal, teardown::RECHECK)?;
        let status = terminal.status(|_| false, true);
        if terminal.frame_due().is_none() && (is_enough(&status) || terminal.has_exited()) {
            break status.log_end;
        }
    };
    let mut teardown = Teardown::begin(None, Signal::TERM);
    while teardown.advance().is_none() {
        step(&mut terminal, teardown::RECHECK)?;
    }
    Ok(Log::consult(&folder.output(), |log| log.read(0..end))?)
}

fn step(terminal: &mut Terminal, patience: Duration) -> Result<()> {
    // An interrupted wait only means looking sooner.
    let _ = rustix::event::poll(&mut [PollFd::new(&terminal.pty.master, PollFlags::IN)], Some(&patience.try_into()?));
    terminal.read()?;
    terminal.reap()?;
    Ok(terminal.typist.write(&terminal.pty.master)?)
}
