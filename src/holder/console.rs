//! A person's own terminal, lent by `ptyard attach`. Using it directly saves each keystroke two trips through a socket.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

pub struct Console {
    pub keyboard: File,
    pub display: File,
    detach_key: Vec<u8>,
}

pub struct Keys {
    pub typed: Vec<u8>,
    pub is_leaving: bool,
}

impl Console {
    /// Both ends must be non-blocking.
    pub fn new(ends: Vec<OwnedFd>, detach_key: Vec<u8>) -> Option<Self> {
        let [keyboard, display] = <[OwnedFd; 2]>::try_from(ends).ok()?.map(File::from);
        Some(Self { keyboard, display, detach_key })
    }

    pub fn read(&mut self, can_type: bool) -> Keys {
        let mut buffer = [0; 4 << 10];
        let (keys, is_lost) = match self.keyboard.read(&mut buffer) {
            Ok(length) => (&buffer[..length], length == 0),
            Err(error) => (&[][..], error.kind() != io::ErrorKind::WouldBlock),
        };
        let detached_at = memchr::memmem::find(keys, &self.detach_key);
        Keys {
            typed: keys[..if can_type { detached_at.unwrap_or(keys.len()) } else { 0 }].into(),
            is_leaving: is_lost || detached_at.is_some() || (!can_type && matches!(keys, [b'q' | 0x03])),
        }
    }
}
