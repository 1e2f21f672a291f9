//! Ending a terminal's processes: politely first, then for certain.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use uuid::Uuid;

use crate::os::process::{self, Descendant};

/// In every terminal's environment, with its id, so that its processes can be found without its holder.
pub const TERMINAL_VARIABLE: &str = "PTYARD_TERMINAL";

/// How long processes have to end by themselves, and then to die.
const GRACE: Duration = Duration::from_secs(2);
/// A grandchild's death sends us no signal, so the tree is also checked on a timer.
pub const RECHECK: Duration = Duration::from_millis(10);

pub struct Teardown {
    find: Box<dyn Fn() -> Vec<Descendant>>,
    began: Instant,
    /// An interactive shell, stopped so that it cannot start the next command when its job dies.
    held_shell: Option<Pid>,
}

/// The process may have gone already, or be another user's; either way the next look decides.
fn send(pid: Pid, signal: Signal) {
    let _ = rustix::process::kill_process(pid, signal);
}

/// The processes of a terminal whose holder has been killed.
pub fn strays(terminal: Uuid) -> Vec<Descendant> {
    let mut found = process::marked_with(&format!("{TERMINAL_VARIABLE}={terminal}"));
    found.sort_by_key(|process| process.pid.as_raw_pid());
    found.dedup_by_key(|process| process.pid);
    found
}

/// Blocks, and returns those that could not be ended.
pub fn end_strays(terminal: Uuid, signal: Option<i32>) -> Vec<i32> {
    let mut teardown = Teardown::of(Box::new(move || strays(terminal)), None, first_signal(signal));
    loop {
        match teardown.advance() {
            Some(survivors) => return survivors,
            None => std::thread::sleep(RECHECK),
        }
    }
}

pub fn first_signal(requested: Option<i32>) -> Signal {
    requested.and_then(Signal::from_named_raw).unwrap_or(Signal::TERM)
}

impl Teardown {
    /// Of our own descendants.
    pub fn begin(shell: Option<Pid>, signal: Signal) -> Self {
        Self::of(Box::new(process::descendants), shell, signal)
    }

    fn of(find: Box<dyn Fn() -> Vec<Descendant>>, shell: Option<Pid>, signal: Signal) -> Self {
        shell.into_iter().for_each(|shell| send(shell, Signal::STOP));
        for process in find().into_iter().filter(|process| Some(process.pid) != shell) {
            send(process.pid, signal);
            send(process.pid, Signal::CONT);
        }
        Self { find, began: Instant::now(), held_shell: shell }
    }

    /// Once it is over, the processes that could not be ended.
    pub fn advance(&mut self) -> Option<Vec<i32>> {
        let alive = (self.find)();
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
