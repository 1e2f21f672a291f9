//! Input on its way to the PTY. Writes never block, since the program may be waiting for us to read.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use crate::screen::keys::Key;

/// Long enough for programs to take an Escape as a key of its own.
const AFTER_ESCAPE: Duration = Duration::from_millis(60);
/// Bounds the replies held for a program that asks without ever reading.
const MAX_QUEUED_REPLIES: usize = 1024;

struct Chunk {
    bytes: VecDeque<u8>,
    then_pause: Duration,
}

#[derive(Default)]
pub struct Typist {
    queue: VecDeque<Chunk>,
    paused_until: Option<Instant>,
}

impl Typist {
    pub fn press(&mut self, key: &Key, application_cursor: bool) {
        self.push(key.bytes(application_cursor), if key.is_escape() { AFTER_ESCAPE } else { Duration::ZERO });
    }

    pub fn reply(&mut self, bytes: &[u8]) {
        if self.queue.len() < MAX_QUEUED_REPLIES {
            self.queue.push_back(Chunk { bytes: bytes.to_vec().into(), then_pause: Duration::ZERO });
        }
    }

    /// Joins the chunk before unless a pause lies between, so that a paste and its Enter are one write.
    pub fn push(&mut self, bytes: Vec<u8>, then_pause: Duration) {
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
