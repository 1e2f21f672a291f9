//! `ptyard attach`. It talks to the holder alone, so it outlasts the daemon.

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroU16;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Arg, ArgAction, ArgMatches, Command};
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
        .arg(Arg::new("session").value_name("SESSION_ID").required(true))
        .arg(
            Arg::new("read-only")
                .long("read-only")
                .action(ArgAction::SetTrue)
                .help("Neither type nor resize; q detaches too"),
        )
        .arg(Arg::new("detach-key").long("detach-key").value_name("KEY").default_value("C-]").value_parser(key))
}

/// The user's terminal, raw and on its alternate screen until this is dropped.
struct Borrowed(Termios);

impl Borrowed {
    fn new() -> io::Result<Self> {
        let borrowed = Self(termios::tcgetattr(io::stdin())?);
        let mut raw = borrowed.0.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        draw("\x1b[?1049h").map(|()| borrowed)
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        // These fail only if the terminal has gone.
        let _ = draw(&format!("{PLAIN_MODES}\x1b[m\x1b[?25h\x1b[?1049l"));
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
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
    let has_ended = relay(holder, !matches.get_flag("read-only"), &detach).await.context("lost this terminal")?;
    draw(&if has_ended { format!("[{name} has ended]\n") } else { format!("[detached from {name}]\n") })
        .unwrap_or_default();
    Ok(ExitCode::SUCCESS)
}

/// Returns whether it was the session that ended.
async fn relay(mut holder: Window, can_type: bool, detach: &[u8]) -> io::Result<bool> {
    let (mut resized, (leave, mut left)) = (signal(SignalKind::window_change())?, mpsc::unbounded_channel());
    for kind in [SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit()] {
        let (mut signals, leave) = (signal(kind)?, leave.clone());
        tokio::spawn(async move { leave.send(signals.recv().await) });
    }
    let _borrowed = Borrowed::new()?;
    let mut keyboard = read_keyboard();
    let (mut action, mut is_leaving) = (Action::Attach { window: Some(window()), can_type }, false);
    loop {
        if holder.send(action).await.is_err() || is_leaving {
            return Ok(!is_leaving);
        }
        action = loop {
            tokio::select! {
                picture = holder.next_frame() => match picture {
                    Ok(picture) => draw(&picture.drawing)?,
                    Err(_) => return Ok(true),
                },
                keys = keyboard.recv() => {
                    let Some(mut keys) = keys.filter(|keys| can_type || !matches!(keys[..], [b'q' | 0x03])) else { return Ok(false) };
                    let detached_at = memchr::memmem::find(&keys, detach);
                    is_leaving = detached_at.is_some();
                    keys.truncate(if can_type { detached_at.unwrap_or(keys.len()) } else { 0 });
                    break Action::Type(keys);
                }
                _ = resized.recv() => break Action::Attach { window: Some(window()), can_type },
                _ = left.recv() => return Ok(false),
            }
        };
    }
}

/// On a thread, because making stdin non-blocking would do the same to the shell that shares it.
fn read_keyboard() -> mpsc::UnboundedReceiver<Vec<u8>> {
    let (pressed, keyboard) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        let mut keys = [0; 4 << 10];
        while let Ok(length @ 1..) = rustix::io::retry_on_intr(|| rustix::io::read(io::stdin(), &mut keys))
            && pressed.send(keys[..length].to_vec()).is_ok()
        {}
    });
    keyboard
}
