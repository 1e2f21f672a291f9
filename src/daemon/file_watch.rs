//! Wakes a driver when a vendor's record grows. One watcher serves all, since the kernel allows a user few.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use super::locked;

#[derive(Default)]
pub struct FileWatcher {
    watcher: Mutex<Option<RecommendedWatcher>>,
    watched: Arc<Mutex<HashMap<PathBuf, Arc<Notify>>>>,
}

pub struct FileWatch<'a> {
    owner: &'a FileWatcher,
    path: PathBuf,
    pub changed: Arc<Notify>,
}

impl FileWatcher {
    /// Only a shortcut: drivers also look on a timer, so a watch that cannot be set costs only latency.
    pub fn watch(&self, path: &Path) -> FileWatch<'_> {
        let changed = Arc::<Notify>::default();
        locked(&self.watched).insert(path.into(), changed.clone());
        if let Err(error) = self.add(path) {
            tracing::warn!(%error, "cannot watch a record");
        }
        FileWatch { owner: self, path: path.into(), changed }
    }

    fn add(&self, path: &Path) -> notify::Result<()> {
        let watched = self.watched.clone();
        let wake = move |event: notify::Result<notify::Event>| {
            for path in event.into_iter().filter(|event| event.kind.is_modify()).flat_map(|event| event.paths) {
                locked(&watched).get(&path).inspect(|changed| changed.notify_one());
            }
        };
        match &mut *locked(&self.watcher) {
            Some(watcher) => watcher,
            none => none.insert(notify::recommended_watcher(wake)?),
        }
        .watch(path, RecursiveMode::NonRecursive)
    }
}

impl Drop for FileWatch<'_> {
    fn drop(&mut self) {
        locked(&self.owner.watched).remove(&self.path);
        if let Some(watcher) = &mut *locked(&self.owner.watcher) {
            // Fails only if the watch was never set or its file is gone.
            let _ = watcher.unwatch(&self.path);
        }
    }
}
