//! Messages on our Unix sockets: a line of JSON each.

use std::io;

use rustix::net::RecvFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

/// Bounds the memory that one peer can take. Far above any real message.
const MAX_FRAME: usize = 1 << 30;

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = serde_json::to_vec(message).expect("wire types have only string keys");
    frame.push(b'\n');
    frame
}

/// Collects bytes until they make a message.
#[derive(Default)]
pub struct Inbox {
    pub bytes: Vec<u8>,
    /// How much of `bytes` is known to hold no newline.
    searched: usize,
}

impl Inbox {
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some(found) = memchr::memchr(b'\n', &self.bytes[self.searched..]) else {
            self.searched = self.bytes.len();
            return if self.searched > MAX_FRAME { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(None) };
        };
        let rest = self.bytes.split_off(std::mem::take(&mut self.searched) + found + 1);
        // serde's own message quotes the input, which may be typed text and would end up in a log.
        serde_json::from_slice(&std::mem::replace(&mut self.bytes, rest))
            .map(Some)
            .map_err(|_| io::ErrorKind::InvalidData.into())
    }
}

pub struct Connection {
    stream: UnixStream,
    inbox: Inbox,
}

impl Connection {
    pub fn new(stream: std::os::unix::net::UnixStream) -> io::Result<Self> {
        crate::os::socket::require_same_user(&stream)?;
        stream.set_nonblocking(true)?;
        Ok(Self { stream: UnixStream::from_std(stream)?, inbox: Inbox::default() })
    }

    pub fn peer_pid(&self) -> Option<i32> {
        self.stream.peer_cred().ok()?.pid()
    }

    /// Whether an idle connection is still open. If not, nothing sent on it could have arrived.
    pub fn is_open(&self) -> bool {
        rustix::net::recv(&self.stream, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT)
            == Err(rustix::io::Errno::AGAIN)
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.stream.write_all(&encode(message)).await
    }

    /// Cancel-safe: bytes read so far stay in the inbox.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            if let Some(message) = self.inbox.take()? {
                return Ok(message);
            }
            self.inbox.bytes.reserve(8 << 10);
            if self.stream.read_buf(&mut self.inbox.bytes).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}
