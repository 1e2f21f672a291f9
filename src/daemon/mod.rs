//! The one process that opens the store and decides what happens.
//!
//! The [`server`] hands each call to its tool in [`tools`]. A call with an effect first
//! [`retries::claim`]s its id; a new one stores its intent and becomes a [`job::Job`],
//! which a driver in [`drivers`] takes to its end whether or not anyone [`wait`]s.
//! The daemon may be killed at any instant: its successor gives every unfinished
//! operation to the same drivers.
//!
//! It runs on one thread, so reading a record and applying a change to it is atomic
//! unless an `await` lies between.

mod context;
mod deputy;
mod drivers;
mod export;
mod file_watch;
mod housekeeping;
mod job;
mod locks;
mod outgoing;
mod present;
mod prompts;
mod retries;
mod runs;
mod screening;
mod server;
mod sessions;
mod space;
pub mod tools;
mod wait;
mod worktrees;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use tokio::sync::watch;
use uuid::Uuid;

use crate::agent::preflight::Preflight;
use crate::agent::profile::Profile;
use crate::agent::registry::{Registry, Sources};
use crate::crash;
use crate::holder::Link;
use crate::home::Home;
use crate::output::log::Log;
use crate::output::{Excerpt, Keep, View};
use crate::receipts::{Batch, Session, Store};
pub use server::run;

struct Daemon {
    home: Home,
    store: Store,
    /// Operations that a driver is working on.
    live: Mutex<HashMap<String, job::Handle>>,
    runs: Mutex<HashMap<String, runs::LiveRun>>,
    locks: locks::Locks,
    prompts: prompts::Prompts,
    registry: Mutex<Option<Arc<Registry>>>,
    preflight: Preflight,
    files: file_watch::FileWatcher,
    space: space::Space,
    /// sled is unusable after one error, so the daemon then exits and its successor reopens it.
    store_failed: watch::Sender<bool>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    // Each holder makes one small change, which a panic cannot leave half done.
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

impl Daemon {
    fn new(home: Home, store: Store, space: space::Space) -> Self {
        Self {
            home,
            store,
            live: Mutex::default(),
            runs: Mutex::default(),
            locks: locks::Locks::default(),
            prompts: prompts::Prompts::default(),
            registry: Mutex::default(),
            preflight: Preflight::default(),
            files: file_watch::FileWatcher::default(),
            space,
            store_failed: watch::Sender::new(false),
        }
    }

    /// Stores changes so that they outlast a power cut.
    async fn commit(&self, batch: Batch) -> Result<()> {
        crash::point("daemon: about to commit");
        self.apply(batch)?;
        let store = self.store.clone();
        // With no other operation to serve, handing this to a thread would only add two wake-ups.
        let is_alone = locked(&self.live).len() <= 1;
        let synced = if is_alone { store.sync() } else { tokio::task::spawn_blocking(move || store.sync()).await? };
        if let Err(error) = synced {
            // An intent may now be on disk, so no reply may say that nothing will be typed. A successor finds out.
            tracing::error!(%error, "cannot sync the receipt store");
            std::process::exit(1);
        }
        crash::point("daemon: committed");
        Ok(())
    }

    /// Stores changes so that they outlast this process.
    fn apply(&self, batch: Batch) -> Result<()> {
        anyhow::ensure!(!*self.store_failed.borrow(), "an earlier write to the receipt store failed");
        self.store.apply(batch).inspect_err(|error| {
            tracing::error!("{error:#}");
            self.store_failed.send_replace(true);
        })
    }

    fn link(&self, terminal: Uuid, operation: Option<&str>) -> Link {
        Link::new(self.home.terminal(terminal), operation)
    }

    async fn excerpt(
        &self,
        terminal: Uuid,
        view: View,
        span: Range<u64>,
        max_chars: usize,
        keep: Keep,
    ) -> Result<Excerpt> {
        /// Rendering this much takes less time than handing it to another thread.
        const SMALL: u64 = 4 << 10;
        let (folder, small) = (self.home.terminal(terminal).output(), span.end.saturating_sub(span.start) <= SMALL);
        let load = move || Log::consult(&folder, |log| Excerpt::load(log, span.clone(), view, max_chars, keep));
        if small { Ok(load()?) } else { off_thread(load).await }
    }

    /// The launchers as the user's files are now.
    fn registry(&self) -> Arc<Registry> {
        let sources = Sources::read(self.home.launchers());
        let mut cached = locked(&self.registry);
        cached.take_if(|registry| registry.sources != sources);
        cached.get_or_insert_with(|| Arc::new(Registry::load(sources))).clone()
    }

    /// A running agent's profile. Its turns must not be lost because the user has since broken or removed the file.
    fn profile_of(&self, session: &Session) -> Result<Option<Arc<Profile>>> {
        let at_launch = |_| {
            anyhow::Ok(Arc::new(toml::from_str(&std::fs::read_to_string(
                self.home.terminal(session.terminal).profile(),
            )?)?))
        };
        session.launcher.as_deref().map(|launcher| self.registry().get(launcher).or_else(at_launch)).transpose()
    }
}

/// Runs file work off the daemon's thread.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> std::io::Result<T> + Send + 'static) -> Result<T> {
    use anyhow::Context;
    tokio::task::spawn_blocking(work).await?.context("cannot read the terminal's log")
}
