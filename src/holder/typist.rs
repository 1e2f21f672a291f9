//! Input on its way to the PTY. Writes never block, since the program may be waiting for us to read.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use super::protocol::{Input, Refusal};

/// The most that the line discipline keeps of a line.
pub const MAX_CANONICAL_LINE: usize = 4095;
/// Long enough for programs to take an Escape as a key of its own.
const AFTER_ESCAPE: Duration = Duration::from_millis(60);
/// Bounds the replies held for a program that asks without ever reading.
const MAX_QUEUED_REPLIES: usize = 1024;
/// C-g leaves whatever mode stray input has put the line editor in, and C-u empties the line.
const CLEAR_LINE: &[u8] = b"\x07\x15";

struct Chunk {
    bytes: VecDeque<u8>,
    then_pause: Duration,
}

#[derive(Default)]
pub struct Typist {
    queue: VecDeque<Chunk>,
    paused_until: Option<Instant>,
}

/// How the terminal takes input just now.
pub struct Keyboard {
    pub paste: bool,
    pub application_cursor: bool,
    pub canonical: bool,
    /// Whether to clear the line first: replies to a finished program's queries can be left on it.
    pub clear_line: bool,
}

impl Typist {
    pub fn queue(&mut self, input: &Input, keyboard: &Keyboard) -> Result<(), Refusal> {
        match input {
            Input::Keys(keys) => {
                for key in keys {
                    self.push(
                        key.bytes(keyboard.application_cursor),
                        if key.is_escape() { AFTER_ESCAPE } else { Duration::ZERO },
                    );
                }
            }
            Input::Text { text, .. }
                if keyboard.canonical && text.split('\n').any(|line| line.len() > MAX_CANONICAL_LINE) =>
            {
                return Err(Refusal::LineTooLong);
            }
            Input::Text { text, submit, pause_ms } => {
                let mut bytes = if keyboard.clear_line { CLEAR_LINE.to_vec() } else { Vec::new() };
                if keyboard.paste && !text.is_empty() {
                    bytes.extend([b"\x1b[200~", text.as_bytes(), b"\x1b[201~"].concat());
                } else {
                    bytes.extend(text.bytes().map(|byte| if byte == b'\n' { b'\r' } else { byte }));
                }
                self.push(bytes, Duration::from_millis(*pause_ms));
                if let Some(key) = submit {
                    self.push(key.bytes(keyboard.application_cursor), Duration::ZERO);
                }
            }
        }
        Ok(())
    }

    pub fn reply(&mut self, bytes: &[u8]) {
        if self.queue.len() < MAX_QUEUED_REPLIES {
            self.queue.push_back(Chunk { bytes: bytes.to_vec().into(), then_pause: Duration::ZERO });
        }
    }

    /// Joins the chunk before unless a pause lies between, so that a paste and its Enter are one write.
    fn push(&mut self, bytes: Vec<u8>, then_pause: Duration) {
        match self.queue.back_mut().filter(|last| last.then_pause.is_zero()) {
            Some(last) => {
                last.bytes.extend(bytes);
                last.then_pause = then_pause;
            }
            None => self.queue.push_back(Chunk { bytes: bytes.into(), then_pause }),
        }
    }

    /// Drops unwritten input, as a tty drops unread input on C-c.
    pub fn abandon(&mut self) {
        *self = Self::default();
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    /// When to call [`Self::write`] again, if not as soon as the PTY has room.
    pub fn paused_until(&self) -> Option<Instant> {
        self.paused_until.filter(|_| !self.is_idle())
    }

    pub fn write(&mut self, mut pty: &File) -> io::Result<()> {
        loop {
            self.paused_until.take_if(|until| *until <= Instant::now());
            let Some(chunk) = self.queue.front_mut().filter(|_| self.paused_until.is_none()) else { return Ok(()) };
            match pty.write(chunk.bytes.make_contiguous()) {
                Ok(written) => drop(chunk.bytes.drain(..written)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error),
            }
            if chunk.bytes.is_empty() {
                self.paused_until = Some(Instant::now() + chunk.then_pause);
                self.queue.pop_front();
            }
        }
    }
}
