//! A pseudo-terminal with a program running in it.

use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use portable_pty::PtySize;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::OFlags;
use rustix::process::Pid;
use rustix::termios::{self, InputModes, LocalModes, OptionalActions};

pub struct Pty {
    /// Non-blocking.
    pub master: File,
    /// Kept open to ask the kernel whether typed input has been read.
    pub slave: File,
}

/// How the line discipline treats input just now.
#[derive(Clone, Copy, Default)]
pub struct LineMode {
    pub canonical: bool,
    pub echo: bool,
}

impl Pty {
    /// Works on duplicates of portable-pty's descriptors: its own writer types ^D when dropped.
    #[allow(unsafe_code)]
    pub fn open(rows: u16, cols: u16) -> Result<Self> {
        let pair = portable_pty::native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() })?;
        let master = pair.master.as_raw_fd().context("the terminal has no descriptor")?;
        // SAFETY: `pair` keeps the descriptor open until this function returns.
        let master = File::from(unsafe { BorrowedFd::borrow_raw(master) }.try_clone_to_owned()?);
        rustix::fs::fcntl_setfl(&master, OFlags::NONBLOCK)?;
        let name = pair.master.tty_name().context("the terminal has no name")?;
        let slave = File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(name)?;
        let mut settings = termios::tcgetattr(&slave)?;
        settings.input_modes.insert(InputModes::IUTF8);
        termios::tcsetattr(&slave, OptionalActions::Now, &settings)?;
        Ok(Self { master, slave })
    }

    /// Starts `command` as the terminal's session leader. portable-pty's own spawn is
    /// not used: it hides a failed exec, and turns a missing folder into `$HOME`.
    #[allow(unsafe_code)]
    pub fn spawn(&self, mut command: Command, umask: u32) -> io::Result<Pid> {
        super::process::set_umask(&mut command, umask);
        command.stdout(self.slave.try_clone()?).stderr(self.slave.try_clone()?);
        // SAFETY: the closure makes only async-signal-safe calls and does not allocate.
        unsafe {
            command.pre_exec(move || {
                // Ignored signals survive exec, and would make C-c or C-z do nothing.
                for signal in 1..32 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdout())?)
            });
        }
        Ok(Pid::from_child(&command.spawn()?))
    }

    pub fn resize(&self, rows: u16, cols: u16) -> io::Result<()> {
        Ok(termios::tcsetwinsize(
            &self.master,
            termios::Winsize { ws_row: rows, ws_col: cols, ws_xpixel: 0, ws_ypixel: 0 },
        )?)
    }

    /// Polling also pushes pending input through the line discipline, which wakes its reader.
    pub fn has_unread_input(&self) -> bool {
        rustix::event::poll(&mut [PollFd::new(&self.slave, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
    }

    pub fn line_mode(&self) -> LineMode {
        let modes = termios::tcgetattr(&self.slave).map_or(LocalModes::empty(), |settings| settings.local_modes);
        LineMode { canonical: modes.contains(LocalModes::ICANON), echo: modes.contains(LocalModes::ECHO) }
    }
}
