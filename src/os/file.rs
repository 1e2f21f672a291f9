//! File operations that only some systems have.

use std::fs::File;
use std::path::Path;

/// Sets disk space aside in the file, without ever cutting what another thread has just written.
/// Callers can do without, so a failure is ignored.
pub fn allocate(file: &File, offset: u64, bytes: u64) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), offset, bytes);
}

pub fn extend_to_multiple(file: &File, bytes: u64) {
    if let Some(length) = file.metadata().ok().map(|file| file.len()).filter(|length| length % bytes != 0) {
        allocate(file, length, bytes - length % bytes);
    }
}

/// A file system that does not say counts as having room.
pub fn free_bytes(folder: &Path) -> u64 {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0);
    disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}
