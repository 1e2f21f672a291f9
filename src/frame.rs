//! Messages on our Unix sockets: a line of JSON each.

use std::io;
use std::os::fd::BorrowedFd;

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

    /// For the first message, which the socket has room for.
    pub fn send_with(&self, message: &impl Serialize, descriptors: [BorrowedFd; 2]) -> io::Result<()> {
        crate::os::socket::send_with(&self.stream, &encode(message), descriptors)
    }

    /// Hangs up, and returns once the peer has too.
    pub async fn hang_up(mut self) {
        // Either step fails if it already has.
        let _ = self.stream.shutdown().await;
        let _ = self.stream.read_to_end(&mut Vec::new()).await;
    }

    /// Sends a request that ends the peer, and returns once its files and locks are all released.
    pub async fn dismiss(mut self, request: &impl Serialize) {
        let wait_for_exit = self.peer_pid().and_then(crate::os::process::exit_waiter);
        // Either step fails when the peer has gone, which is the aim.
        let _ = self.send(request).await;
        let _ = self.receive::<()>().await;
        // A process closes its sockets one at a time, so another caller could still get through to it.
        if let Some(wait) = wait_for_exit {
            wait();
        }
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
