//! Unix sockets at paths of any length, open only to their owner.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketAddrUnix, SocketType,
};

/// What fits in `sockaddr_un` on every Unix.
const MAX_ADDRESS: usize = 103;

pub fn bind(path: &Path) -> io::Result<UnixListener> {
    with_short_address(path, |address| UnixListener::bind(address))
}

/// A non-blocking listener in place of one whose file has been deleted. `None` if it has not.
pub fn bind_if_deleted(path: &Path) -> Option<UnixListener> {
    let listener = bind(Some(path).filter(|path| !path.exists())?).ok()?;
    listener.set_nonblocking(true).ok().map(|()| listener)
}

/// Never blocks: a listener whose queue is full gives `WouldBlock`.
pub fn connect(path: &Path) -> io::Result<UnixStream> {
    let stream = UnixStream::from(rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?);
    rustix::io::fcntl_setfd(&stream, rustix::io::FdFlags::CLOEXEC)?;
    stream.set_nonblocking(true)?;
    with_short_address(path, |address| Ok(rustix::net::connect(&stream, &SocketAddrUnix::new(address)?)?))?;
    Ok(stream)
}

/// Sends a message short enough to go whole, with descriptors.
pub fn send_with(stream: impl AsFd, message: &[u8], descriptors: [BorrowedFd; 2]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(stream, &[IoSlice::new(message)], &mut control, SendFlags::empty())?;
    Ok(())
}

/// Reads once, and keeps any descriptors that come with the bytes.
pub fn receive(stream: &UnixStream, bytes: &mut Vec<u8>, descriptors: &mut Vec<OwnedFd>) -> io::Result<usize> {
    let (mut buffer, mut space) = ([0; 8 << 10], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let read =
        rustix::net::recvmsg(stream, &mut [IoSliceMut::new(&mut buffer)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            descriptors.extend(received);
        }
    }
    bytes.extend(&buffer[..read.bytes]);
    Ok(read.bytes)
}

/// Whether a failed [`connect`] proves that nobody is listening, rather than that we are short of something.
pub fn nobody_listens(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound)
}

fn with_short_address<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if cfg!(target_os = "linux") && path.as_os_str().len() > MAX_ADDRESS => {
            let folder = File::open(parent)?;
            act(&Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
        }
        _ => act(path),
    }
}

/// The folder's mode already keeps others out; this holds even if someone loosens it.
pub fn require_same_user(stream: &UnixStream) -> io::Result<()> {
    if peer_uid(stream)? == rustix::process::geteuid().as_raw() {
        Ok(())
    } else {
        Err(io::Error::new(io::ErrorKind::PermissionDenied, "the other end of the socket belongs to another user"))
    }
}

#[cfg(target_os = "linux")]
fn peer_uid(stream: &UnixStream) -> io::Result<u32> {
    Ok(rustix::net::sockopt::socket_peercred(stream)?.uid.as_raw())
}

#[cfg(not(target_os = "linux"))]
#[allow(unsafe_code)]
fn peer_uid(stream: &UnixStream) -> io::Result<u32> {
    let (mut uid, mut gid) = (0, 0);
    // SAFETY: the descriptor is open, and both pointers are valid for the call.
    match unsafe { libc::getpeereid(stream.as_raw_fd(), &mut uid, &mut gid) } {
        0 => Ok(uid),
        _ => Err(io::Error::last_os_error()),
    }
}
