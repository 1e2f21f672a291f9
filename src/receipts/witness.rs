//! Names the latest operation that the store has made durable, in a file outside it.
//!
//! sled and the journal take damage for a torn end, and open without what follows. Those operations would run again.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub struct Witness(File);

fn path(store: &Path) -> PathBuf {
    store.with_extension("latest")
}

impl Witness {
    pub fn open(store: &Path) -> io::Result<Self> {
        File::options().create(true).write(true).truncate(false).open(path(store)).map(Self)
    }

    /// It is never synced, so after a power cut it may name an older operation, or none.
    pub fn testimony(store: &Path) -> Option<String> {
        serde_json::from_slice(fs::read(path(store)).ok()?.split(|byte| *byte == b'\n').next()?).ok()
    }

    pub fn note(&self, id: &str) {
        // Failing that, it still names an earlier one.
        let _ = self.0.write_all_at(&crate::frame::encode(&id), 0);
    }
}
