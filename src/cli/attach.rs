//! `ptyard attach`. It talks to the holder alone, so it outlasts the daemon.

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroU16;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Arg, ArgAction, ArgMatches, Command};
use rustix::io::ioctl_fionbio;
use rustix::process::Signal;
use rustix::termios::{self, OptionalActions, Termios};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::api::{Code, Result};
use crate::client::Client;
use crate::holder::Window;
use crate::holder::protocol::Action;
use crate::screen::Size;
use crate::screen::keys::Key;
use crate::screen::picture::PLAIN_MODES;

pub fn command() -> Command {
    let key = |name: &str| Key::try_from(name.to_owned());
    Command::new("attach")
        .about("Watch a session in this terminal, and type in it. C-] detaches.")
        .arg(Arg::new("session").value_name("SESSION_ID").required(true).help("The session's name"))
        .arg(
            Arg::new("read-only")
                .long("read-only")
                .action(ArgAction::SetTrue)
                .help("Neither type nor resize; q detaches too"),
        )
        .arg(
            Arg::new("detach-key")
                .long("detach-key")
                .value_name("KEY")
                .default_value("C-]")
                .value_parser(key)
                .help("A key as pty_key names it"),
        )
}

/// The user's terminal, raw, non-blocking and on its alternate screen until this is dropped.
struct Borrowed(Termios);

impl Borrowed {
    fn new() -> io::Result<Self> {
        let borrowed = Self(termios::tcgetattr(io::stdin())?);
        let mut raw = borrowed.0.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        draw("\x1b[?1049h")?;
        set_nonblocking(true).map(|()| borrowed)
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        // These fail only if the terminal has gone.
        let _ = set_nonblocking(false);
        let _ = draw(&format!("{PLAIN_MODES}\x1b[m\x1b[?25h\x1b[?1049l"));
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}

fn set_nonblocking(is_on: bool) -> io::Result<()> {
    Ok(ioctl_fionbio(io::stdin(), is_on).and_then(|()| ioctl_fionbio(io::stdout(), is_on))?)
}

fn draw(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())
}

fn window() -> Size {
    let size = termios::tcgetwinsize(io::stdout()).ok();
    let size = size.and_then(|size| NonZeroU16::new(size.ws_row).zip(NonZeroU16::new(size.ws_col)));
    size.map_or(Size::DEFAULT, |(rows, cols)| Size { rows, cols })
}

pub async fn run(client: &Client, matches: &ArgMatches) -> Result<ExitCode> {
    let name = matches.get_one::<String>("session").expect("required");
    let holder = client.window_on(name).await?;
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(Code::InvalidArgument.error("attach needs a terminal. In a script, use `ptyard read --screen`."));
    }
    let detach = matches.get_one::<Key>("detach-key").expect("it has a default").bytes(false);
    let has_ended = lend(holder, !matches.get_flag("read-only"), detach).await.context("lost this terminal")?;
    draw(&if has_ended { format!("[{name} has ended]\n") } else { format!("[detached from {name}]\n") })
        .unwrap_or_default();
    Ok(ExitCode::SUCCESS)
}

/// Returns whether it was the session that ended.
async fn lend(mut holder: Window, can_type: bool, detach_key: Vec<u8>) -> io::Result<bool> {
    let (mut resized, (leave, mut left)) = (signal(SignalKind::window_change())?, mpsc::unbounded_channel());
    // Suspended, we would leave the holder with keys that are meant for the shell.
    for ending in [Signal::TERM, Signal::HUP, Signal::INT, Signal::QUIT, Signal::TSTP] {
        let (mut signals, leave) = (signal(SignalKind::from_raw(ending.as_raw()))?, leave.clone());
        tokio::spawn(async move { leave.send(signals.recv().await) });
    }
    let _borrowed = Borrowed::new()?;
    holder.lend_console(detach_key)?;
    let has_ended = loop {
        // A holder that has gone is noticed below.
        let _ = holder.send(Action::Attach { window: Some(window()), can_type }).await;
        tokio::select! {
            detached = holder.detached() => break detached.is_err(),
            _ = left.recv() => break false,
            _ = resized.recv() => {}
        }
    };
    holder.close().await;
    Ok(has_ended)
}
