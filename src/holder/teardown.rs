//! Ending a terminal's processes: politely first, then for certain.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use crate::os::process::descendants;

/// How long processes have to end by themselves, and then to die.
const GRACE: Duration = Duration::from_secs(2);
/// A grandchild's death sends us no signal, so the tree is also checked on a timer.
pub const RECHECK: Duration = Duration::from_millis(10);

pub struct Teardown {
    began: Instant,
    /// An interactive shell, stopped so that it cannot start the next command when its job dies.
    held_shell: Option<Pid>,
}

/// The process may have gone already, or be another user's; either way the next look decides.
fn send(pid: Pid, signal: Signal) {
    let _ = rustix::process::kill_process(pid, signal);
}

impl Teardown {
    pub fn begin(shell: Option<Pid>, signal: Signal) -> Self {
        shell.into_iter().for_each(|shell| send(shell, Signal::STOP));
        for process in descendants().into_iter().filter(|process| Some(process.pid) != shell) {
            send(process.pid, signal);
            send(process.pid, Signal::CONT);
        }
        Self { began: Instant::now(), held_shell: shell }
    }

    /// Once it is over, the processes that could not be ended.
    pub fn advance(&mut self) -> Option<Vec<i32>> {
        let alive = descendants();
        let elapsed = self.began.elapsed();
        if alive.is_empty() || elapsed > 2 * GRACE {
            return Some(alive.iter().map(|process| process.pid.as_raw_pid()).collect());
        }
        if elapsed > GRACE {
            alive.iter().for_each(|process| send(process.pid, Signal::KILL));
        } else if let Some(shell) = self.held_shell.take_if(|shell| alive.iter().all(|process| process.pid == *shell)) {
            // Interactive shells ignore TERM.
            send(shell, Signal::HUP);
            send(shell, Signal::CONT);
        }
        None
    }
}
