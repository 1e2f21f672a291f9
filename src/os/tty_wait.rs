//! Asks the kernel whether the foreground job is blocked on the terminal.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::process::descendants;
use super::pty::Pty;

/// Weakest evidence first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TtyWait {
    /// The kernel will not say, as for setuid programs such as sudo.
    Hidden,
    /// It would take input, but also waits for other things: ssh and Node look like this while they work.
    AmongOthers,
    /// Nothing but input will wake it.
    Only,
}

/// A process group, and the file name of its leader's program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub group: i32,
    pub program: String,
}

/// `None` while typed input is unread or the job is doing something else.
pub fn probe(pty: &Pty) -> Option<(TtyWait, Job)> {
    // A wait seen after this is a fresh one, not the one that our input is about to end.
    if pty.has_unread_input() {
        return None;
    }
    let foreground = rustix::termios::tcgetpgrp(&pty.master).ok()?;
    let device = pty.slave.metadata().ok()?.rdev();
    let job = descendants().into_iter().filter(|process| process.group == Some(foreground));
    let wait = job.flat_map(|process| process.threads).filter_map(|thread| thread_wait(&thread, device)).max()?;
    Some((wait, Job { group: foreground.as_raw_pid(), program: program_of(foreground) }))
}

/// The program that has the terminal, and where it is working.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Foreground {
    pub program: String,
    pub cwd: String,
}

/// `None` if the kernel will not say, as for another user's program.
pub fn foreground(pty: &Pty) -> Option<Foreground> {
    let leader = rustix::termios::tcgetpgrp(&pty.master).ok()?;
    let cwd = fs::read_link(format!("/proc/{leader}/cwd")).ok()?;
    Some(Foreground { program: program_of(leader), cwd: cwd.to_string_lossy().into() })
}

fn program_of(process: rustix::process::Pid) -> String {
    let program = fs::read_link(format!("/proc/{process}/exe")).unwrap_or_default();
    program.file_name().unwrap_or_default().to_string_lossy().into()
}

fn thread_wait(thread: &Path, device: u64) -> Option<TtyWait> {
    let awaited = match awaited_descriptors(thread) {
        Ok(awaited) => awaited,
        Err(error) => return (error.kind() == io::ErrorKind::PermissionDenied).then_some(TtyWait::Hidden),
    };
    let controlling_tty = rustix::fs::makedev(5, 0) as u64;
    let is_tty = |fd: &&u64| {
        fs::metadata(thread.join(format!("fd/{fd}"))).is_ok_and(|file| [device, controlling_tty].contains(&file.rdev()))
    };
    match awaited.iter().filter(is_tty).count() {
        0 => None,
        all if all == awaited.len() => Some(TtyWait::Only),
        _ => Some(TtyWait::AmongOthers),
    }
}

enum Call {
    Read,
    Select,
    Poll,
    Epoll,
}

fn call(number: libc::c_long) -> Option<Call> {
    match number {
        #[cfg(target_os = "linux")]
        libc::SYS_read | libc::SYS_readv | libc::SYS_splice => Some(Call::Read),
        #[cfg(target_os = "linux")]
        libc::SYS_pselect6 => Some(Call::Select),
        #[cfg(target_os = "linux")]
        libc::SYS_ppoll => Some(Call::Poll),
        #[cfg(target_os = "linux")]
        libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => Some(Call::Epoll),
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        libc::SYS_select => Some(Call::Select),
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        libc::SYS_poll => Some(Call::Poll),
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        libc::SYS_epoll_wait => Some(Call::Epoll),
        _ => None,
    }
}

/// Bounds the work for a server that waits on thousands of sockets.
const MAX_AWAITED: u64 = 256;

/// The descriptors that a blocked thread wants to read from.
fn awaited_descriptors(thread: &Path) -> io::Result<Vec<u64>> {
    let line = fs::read_to_string(thread.join("syscall"))?;
    let mut fields = line.split_whitespace();
    let call = fields.next().and_then(|number| number.parse().ok()).and_then(call);
    let mut argument = || u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok();
    let (Some(call), Some(first), Some(second)) = (call, argument(), argument()) else { return Ok(Vec::new()) };
    let memory = |address, length: u64| {
        let mut bytes = vec![0; length as usize];
        File::open(thread.join("mem"))?.read_exact_at(&mut bytes, address).map(|()| bytes)
    };
    Ok(match call {
        Call::Read => vec![first],
        Call::Select => {
            let count = first.min(MAX_AWAITED);
            let set = memory(second, count.div_ceil(8))?;
            (0..count).filter(|fd| set[*fd as usize / 8] & (1 << (fd % 8)) != 0).collect()
        }
        Call::Poll => memory(first, second.min(MAX_AWAITED) * 8)?
            .chunks_exact(8)
            .filter(|entry| i16::from_ne_bytes([entry[4], entry[5]]) & libc::POLLIN != 0)
            .filter_map(|entry| i32::from_ne_bytes([entry[0], entry[1], entry[2], entry[3]]).try_into().ok())
            .collect(),
        Call::Epoll => fs::read_to_string(thread.join(format!("fdinfo/{first}")))?
            .lines()
            .filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["tfd:", fd, "events:", events, ..] if u32::from_str_radix(events, 16).ok()? & 1 != 0 => {
                    fd.parse().ok()
                }
                _ => None,
            })
            .take(MAX_AWAITED as usize)
            .collect(),
    })
}
