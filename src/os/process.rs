//! Starting our background processes, and finding which terminal has which processes.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::Mode;
use rustix::process::{Pid, PidfdFlags, Signal};

/// The hidden subcommands under which this binary runs in the background.
pub const DAEMON: &str = "__daemon";
pub const HOLDER: &str = "__holder";
pub const DASHBOARD: &str = "__dashboard";
const DIAGNOSTIC_VARIABLES: [&str; 2] = ["PTYARD_LOG", crate::crash::VARIABLE];

/// A command that runs this very binary, even if its file has been replaced since, with only these of our variables.
pub fn background_self(role: &str, variables: &[&str]) -> io::Result<tokio::process::Command> {
    let binary = if cfg!(target_os = "linux") { PathBuf::from("/proc/self/exe") } else { std::env::current_exe()? };
    let mut command = tokio::process::Command::new(binary);
    // No caller's secrets or working folder should live on in a process that outlasts the caller.
    command.arg0("ptyard").arg(role).env_clear().current_dir("/");
    command
        .envs(variables.iter().chain(&DIAGNOSTIC_VARIABLES).filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    Ok(command)
}

/// Starts a server from [`background_self`]. It closes its stdout once it is serving, or first writes why it cannot.
pub async fn start_server(mut server: tokio::process::Command) -> anyhow::Result<()> {
    let complaint = server.stdout(Stdio::piped()).spawn()?.wait_with_output().await?.stdout;
    anyhow::ensure!(complaint.is_empty(), "{}", String::from_utf8_lossy(&complaint));
    Ok(())
}

/// Leaves the parent's process tree, group and session, any of which a client may kill when it exits.
/// Call it first in `main`, before any thread starts or file opens.
#[allow(unsafe_code)]
pub fn detach() -> io::Result<()> {
    // SAFETY: the process has one thread, so the child may do anything that the parent could.
    match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => {}
        // SAFETY: `_exit` only ends the process.
        _ => unsafe { libc::_exit(0) },
    }
    rustix::process::setsid()?;
    rustix::process::umask(Mode::from_raw_mode(0o077));
    let inherited: Vec<i32> =
        fs::read_dir("/dev/fd")?.filter_map(|fd| fd.ok()?.file_name().to_str()?.parse().ok()).collect();
    for fd in inherited.into_iter().filter(|fd| *fd > 2) {
        // SAFETY: nothing in this process owns a descriptor yet. The listing's own is already closed, which is harmless.
        unsafe { libc::close(fd) };
    }
    // Started through /proc/self/exe, the process would be listed as "exe".
    #[cfg(target_os = "linux")]
    rustix::thread::set_name(c"ptyard")?;
    Ok(())
}

/// Tells whoever reads our stdout that there is nothing more to come.
pub fn close_stdout() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stdout(File::create("/dev/null")?)?)
}

/// Makes orphaned descendants our children, so that `setsid` and `nohup` cannot hide them from a close.
pub fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    Ok(())
}

#[allow(unsafe_code)]
pub fn set_umask(command: &mut std::process::Command, umask: u32) {
    // SAFETY: the closure makes one async-signal-safe call.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, move || {
            rustix::process::umask(Mode::from_raw_mode(umask as _));
            Ok(())
        });
    }
}

/// Reading the mask means setting it, so call this while no other thread creates files.
pub fn current_umask() -> u32 {
    let mask = rustix::process::umask(Mode::from_raw_mode(0o077));
    rustix::process::umask(mask);
    mask.bits() as _
}

pub struct Descendant {
    pub pid: Pid,
    pub group: Option<Pid>,
    /// Each thread's folder under `/proc`.
    pub threads: Vec<PathBuf>,
}

/// Our live descendants, parents first. Daemons and holders are left out with
/// their own: a nested agent may have started the daemon that everyone now uses.
pub fn descendants() -> Vec<Descendant> {
    families(children(&threads(rustix::process::getpid())))
}

/// The processes that were started with this `NAME=VALUE`, and their descendants. Some may be listed twice.
pub fn marked_with(variable: &str) -> Vec<Descendant> {
    let is_marked = |pid: &Pid| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|entry| entry == variable.as_bytes())
    };
    families(all().filter(is_marked).collect())
}

fn all() -> impl Iterator<Item = Pid> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| parse_pid(entry.file_name().to_str()?))
}

fn families(mut pending: Vec<Pid>) -> Vec<Descendant> {
    let mut found = Vec::new();
    while let Some(pid) = pending.pop() {
        // A process can vanish between any two of these reads.
        let Some(Stat { is_zombie, group, .. }) = Stat::of(pid) else { continue };
        let threads = threads(pid);
        if (is_zombie && threads.len() <= 1) || background_role(pid).is_some() {
            continue;
        }
        pending.extend(children(&threads));
        found.push(Descendant { pid, group, threads });
    }
    found
}

/// The folder of the nearest holder above `pid`: that of the terminal in which it runs.
pub fn enclosing_holder(pid: i32) -> Option<PathBuf> {
    let ancestors = std::iter::successors(Pid::from_raw(pid), |pid| Stat::of(*pid)?.parent);
    ancestors.filter_map(background_role).find(|(role, _)| *role == HOLDER).map(|(_, folder)| folder)
}

/// Makes the background process for `folder` see to its socket, with a signal that it handles anyway and that could
/// harm no other. Returns whether there is one.
pub fn nudge(role: &str, folder: &Path) -> bool {
    let Ok(folder) = folder.canonicalize() else { return false };
    let serves = |(its_role, its_folder): (&str, PathBuf)| {
        its_role == role && its_folder.canonicalize().is_ok_and(|its| its == folder)
    };
    let others = all().filter(|pid| *pid != rustix::process::getpid() && background_role(*pid).is_some_and(serves));
    others.filter(|pid| rustix::process::kill_process(*pid, Signal::CHILD).is_ok()).count() > 0
}

/// Whether our binary has been replaced, and the process `pid` runs one that has not.
pub fn is_superseded_by(pid: i32) -> bool {
    let is_replaced = |process: &str| {
        let binary = fs::read_link(format!("/proc/{process}/exe")).ok()?;
        Some(binary.as_os_str().as_bytes().ends_with(b" (deleted)"))
    };
    is_replaced("self") == Some(true) && is_replaced(&pid.to_string()) == Some(false)
}

/// Gives a function that blocks until the process which has this id now has exited, or for at most five seconds.
pub fn exit_waiter(pid: i32) -> Option<impl FnOnce()> {
    let process = rustix::process::pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?;
    let patience = Timespec { tv_sec: 5, tv_nsec: 0 };
    let wait = move || rustix::event::poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&patience));
    Some(move || rustix::io::retry_on_intr(wait).map_or((), drop))
}

/// Differs after each restart of the machine.
pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

struct Stat {
    is_zombie: bool,
    parent: Option<Pid>,
    group: Option<Pid>,
}

impl Stat {
    fn of(pid: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit(')').next()?.split_whitespace();
        Some(Self {
            is_zombie: fields.next()? == "Z",
            parent: parse_pid(fields.next()?),
            group: parse_pid(fields.next()?),
        })
    }
}

/// A process that is being reaped shows its group as -1.
fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|pid| *pid > 0)?)
}

fn threads(pid: Pid) -> Vec<PathBuf> {
    fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten().map(|thread| thread.path()).collect()
}

fn children(threads: &[PathBuf]) -> Vec<Pid> {
    let lists = threads.iter().filter_map(|thread| fs::read_to_string(thread.join("children")).ok());
    lists.flat_map(|list| list.split_whitespace().filter_map(parse_pid).collect::<Vec<_>>()).collect()
}

/// For one of our background processes, its role and its folder.
fn background_role(pid: Pid) -> Option<(&'static str, PathBuf)> {
    let command = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let mut words = command.strip_prefix(b"ptyard\0")?.split(|byte| *byte == 0).map(OsStr::from_bytes);
    let (role, folder) = (words.next()?, words.next()?);
    [DAEMON, HOLDER, DASHBOARD].into_iter().find(|known| role == *known).map(|role| (role, folder.into()))
}
