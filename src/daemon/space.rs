//! Keeping room on the disk to settle what has been accepted.

use std::fs::{self, File};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::api::{Code, Result};
use crate::home::Home;
use crate::os::file;
use crate::output::log;

/// Held in a file of zeros, and given up when something else has filled the disk.
const RESERVE: u64 = 4 << 20;
/// Above the point at which terminals stop logging, so that work which is accepted has room for some output.
const MIN_FREE: u64 = 2 * log::MIN_FREE;

#[derive(Default)]
pub struct Space {
    has_reserve: AtomicBool,
}

impl Space {
    /// Whether there is room for new work. If not, this frees the reserve for the work under way.
    pub fn check(&self, home: &Home) -> Result<()> {
        let (path, free) = (home.reserve(), file::free_bytes(home.root()));
        if free < MIN_FREE {
            self.has_reserve.store(false, Ordering::Relaxed);
            // It is absent if it has been freed before.
            let _ = fs::remove_file(path);
            return Err(Code::Storage.error(format!(
                "The disk that holds {} has less than {} MiB free, so nothing was started. Free some space and repeat the call; reading, keys and closing still work.",
                home.root().display(),
                MIN_FREE >> 20
            )));
        }
        if free >= MIN_FREE + RESERVE && !self.has_reserve.swap(true, Ordering::Relaxed) {
            let reserve = File::options().create(true).append(true).open(path);
            reserve.iter().for_each(|reserve| file::allocate(reserve, RESERVE));
        }
        Ok(())
    }
}
