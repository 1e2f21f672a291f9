//! File operations that only some systems have.

use std::fs::File;

/// Pads the file with zeros, where that can be done without ever cutting what another thread has just written.
/// It is only an optimisation, so a failure is ignored.
pub fn extend_to_multiple(file: &File, bytes: u64) {
    #[cfg(target_os = "linux")]
    if let Some(length) = file.metadata().ok().map(|file| file.len()).filter(|length| length % bytes != 0) {
        let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), length, bytes - length % bytes);
    }
}
