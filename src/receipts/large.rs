//! Keeps long records in files of their own, with only a reference in sled.
//!
//! sled rewrites a whole page when one record on it changes, and moves a page that has
//! outgrown its buffer to a file that it never syncs. Small records avoid both.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use uuid::Uuid;

pub const FOLDER: &str = "large";
/// No JSON starts with this.
const REFERENCE: &str = "@";

pub struct LargeValues {
    folder: PathBuf,
    discarded: Mutex<Vec<PathBuf>>,
}

/// Files that are of no use once the changes that replaced them are durable.
pub struct Discarded(Vec<PathBuf>);

impl LargeValues {
    pub fn new(store: &Path) -> Self {
        Self { folder: store.join(FOLDER), discarded: Mutex::default() }
    }

    /// `value`, or a reference if it is longer than `max_inline`. A file is durable before anything refers to it.
    pub fn store(&self, value: String, max_inline: usize) -> io::Result<String> {
        if value.len() <= max_inline {
            return Ok(value);
        }
        let name = Uuid::new_v4().to_string();
        let mut file = File::create(self.folder.join(&name))?;
        file.write_all(value.as_bytes())?;
        file.sync_data()?;
        File::open(&self.folder)?.sync_all()?;
        Ok([REFERENCE, &name].concat())
    }

    fn file_of(&self, stored: &str) -> Option<PathBuf> {
        Some(self.folder.join(stored.strip_prefix(REFERENCE)?))
    }

    pub fn resolve(&self, stored: String) -> io::Result<String> {
        self.file_of(&stored).map_or(Ok(stored), fs::read_to_string)
    }

    pub fn discard(&self, stored: &str) {
        self.discarded.lock().expect("not poisoned").extend(self.file_of(stored));
    }

    pub fn take_discarded(&self) -> Discarded {
        Discarded(std::mem::take(&mut self.discarded.lock().expect("not poisoned")))
    }
}

impl Discarded {
    pub fn delete(self) {
        for file in self.0 {
            if let Err(error) = fs::remove_file(&file) {
                tracing::warn!(%error, file = %file.display(), "cannot delete a replaced record");
            }
        }
    }
}
