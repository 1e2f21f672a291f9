//! The receipt store: operations and sessions in sled.
//!
//! Everything is in one tree, so that a [`Batch`] can be atomic. Keys start with their [`Table`].

mod batch;
mod large;
mod records;
mod witness;

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use uuid::Uuid;

pub use batch::Batch;
use batch::Table;
use large::LargeValues;
pub use records::*;
use witness::Witness;

use crate::api::Receipt;
use crate::crash;

pub const FORMAT: u32 = 1;
/// sled's default, which is part of its format.
const SEGMENT_BYTES: u64 = 512 << 10;
const DAMAGED: &str = "Its files are left in place. To go on with what is left of it, in which case forgotten operation ids can \
                       run again, delete receipts.latest beside it; if it still does not open, move it away too";
const CANNOT_WRITE: &str = "cannot write to the receipt store";

#[derive(Clone)]
pub struct Store {
    db: sled::Db,
    /// sled's own flush does not survive a power cut; syncing its file does.
    file: Arc<File>,
    large: Arc<LargeValues>,
    witness: Arc<Witness>,
    hash_key: [u8; 32],
}

fn open_sled(folder: &Path) -> sled::Result<sled::Db> {
    // A kill or a full disk can cut short the snapshot that sled writes as it opens. It would take the draft for the real one.
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    files
        .filter(|file| file.extension().is_some_and(|extension| extension == "generating"))
        .try_for_each(fs::remove_file)?;
    sled::Config::new()
        .path(folder)
        .flush_every_ms(None)
        .cache_capacity(8 << 20)
        .segment_size(SEGMENT_BYTES as usize)
        .open()
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self> {
        let open = || {
            let latest = Witness::testimony(folder);
            if !folder.exists() {
                ensure!(latest.is_none(), "it is missing. {DAMAGED}");
                create(folder)?;
            }
            let format: u32 = fs::read_to_string(folder.join("format"))?.trim().parse()?;
            if format != FORMAT {
                bail!("it has format {format} and this ptyard reads format {FORMAT}, so upgrade ptyard");
            }
            // Opened first, or sled would make a missing file anew, and old ids would run again.
            let file = Arc::new(File::options().write(true).open(folder.join("db"))?);
            let db = open_sled(folder).map_err(|error| match error {
                sled::Error::Io(error) => error.into(),
                damage => anyhow!("it is damaged ({damage}). {DAMAGED}"),
            })?;
            let hash_key = db
                .get("hash-key")?
                .and_then(|key| key[..].try_into().ok())
                .with_context(|| format!("it is damaged. {DAMAGED}"))?;
            let (large, witness) = (Arc::new(LargeValues::new(folder)), Arc::new(Witness::open(folder)?));
            let store = Self { db, file, large, witness, hash_key };
            let has = |id: &str| {
                [Table::Unfinished, Table::Operations, Table::Expired]
                    .iter()
                    .any(|table| store.db.contains_key(table.key(id)).unwrap_or(false))
            };
            ensure!(
                latest.as_deref().is_none_or(has),
                "it is damaged, or an old copy: its latest operations are missing. {DAMAGED}"
            );
            Ok(store)
        };
        open().with_context(|| format!("cannot open the receipt store in {}", folder.display()))
    }

    /// Keyed, so that a short secret cannot be looked up from its hash.
    pub fn hash(&self, request: &[u8]) -> String {
        blake3::keyed_hash(&self.hash_key, request).to_hex()[..32].to_owned()
    }

    fn get<T: DeserializeOwned>(&self, table: Table, id: impl std::fmt::Display) -> Result<Option<T>> {
        let value = self.db.get(table.key(id)).context("cannot read the receipt store")?;
        value.map(|stored| self.parse(&stored)).transpose()
    }

    fn parse<T: DeserializeOwned>(&self, stored: &[u8]) -> Result<T> {
        let parsed = || anyhow::Ok(serde_json::from_slice(&self.large.resolve(stored)?)?);
        parsed().context("the receipt store holds a damaged record")
    }

    fn all<T: DeserializeOwned>(&self, table: Table) -> Result<Vec<T>> {
        self.scan(table).collect()
    }

    fn scan<T: DeserializeOwned>(&self, table: Table) -> impl Iterator<Item = Result<T>> {
        self.db.scan_prefix(table.key("")).values().map(|stored| self.parse(&stored?))
    }

    pub fn all_finished(&self) -> impl Iterator<Item = Result<Operation>> {
        self.scan(Table::Operations)
    }

    pub fn all_expired(&self) -> impl Iterator<Item = Result<Tombstone>> {
        self.scan(Table::Expired)
    }

    pub fn all_sessions(&self) -> impl Iterator<Item = Result<Session>> {
        self.scan(Table::Sessions)
    }

    pub fn all_runs(&self) -> impl Iterator<Item = Result<Run>> {
        self.scan(Table::Runs)
    }

    pub fn run(&self, id: &str) -> Result<Option<Run>> {
        self.get(Table::Runs, id)
    }

    pub fn step(&self, run: &str, step: &str) -> Result<Option<StepRecord>> {
        self.get(Table::Steps, batch::step_key(run, step))
    }

    pub fn forget_run(&self, batch: &mut Batch, run: &Run) -> Result<()> {
        for key in self.db.scan_prefix(Table::Steps.key(batch::step_key(&run.family, ""))).keys() {
            batch.changes.push((key?.to_vec(), None));
        }
        batch.set(Table::Runs, &run.id, None::<&Run>);
        Ok(())
    }

    pub fn expired(&self, id: &str) -> Result<Option<Tombstone>> {
        self.get(Table::Expired, self.alias(id)?.as_deref().unwrap_or(id))
    }

    /// When old receipts were last looked for.
    pub fn swept_at(&self) -> Result<Timestamp> {
        Ok(self.get(Table::Notes, "swept")?.unwrap_or_default())
    }

    /// The machine's boot in which the last daemon ran.
    pub fn boot(&self) -> Result<Option<String>> {
        self.get(Table::Notes, "boot")
    }

    pub fn finished(&self, id: &str) -> Result<Option<Operation>> {
        self.get(Table::Operations, id)
    }

    pub fn alias(&self, id: &str) -> Result<Option<String>> {
        self.get(Table::Aliases, id)
    }

    pub fn unfinished(&self) -> Result<Vec<Operation>> {
        self.all(Table::Unfinished)
    }

    pub fn unreported(&self, request: &str) -> Result<Option<String>> {
        self.get(Table::Unreported, request)
    }

    pub fn session(&self, terminal: Uuid) -> Result<Session> {
        self.get(Table::Sessions, terminal)?.with_context(|| format!("the receipt store has no terminal {terminal}"))
    }

    pub fn session_named(&self, name: &str) -> Result<Option<Session>> {
        self.session_by(Table::Names, name)
    }

    pub fn session_holding(&self, conversation: &str) -> Result<Option<Session>> {
        self.session_by(Table::Conversations, conversation)
    }

    /// An index can outlast its session.
    fn session_by(&self, index: Table, key: &str) -> Result<Option<Session>> {
        self.get::<Uuid>(index, key)?.map_or(Ok(None), |terminal| self.get(Table::Sessions, terminal))
    }

    pub fn unclosed_sessions(&self) -> Result<Vec<Session>> {
        self.all(Table::Unclosed)?.into_iter().map(|terminal| self.session(terminal)).collect()
    }

    pub fn count_unclosed(&self) -> usize {
        self.db.scan_prefix(Table::Unclosed.key("")).count()
    }

    pub fn size_on_disk(&self) -> Result<u64> {
        Ok(self.db.size_on_disk()?)
    }

    pub fn set_unreported(&self, request: &str, id: Option<&str>) -> Result<()> {
        let mut batch = Batch::default();
        batch.set_unreported(request, id);
        self.apply(batch)
    }

    pub fn advance_cursor(&self, terminal: Uuid, cursor: u64) -> Result<()> {
        let (session, mut batch) = (self.session(terminal)?, Batch::default());
        if cursor > session.cursor {
            batch.put_session(&Session { cursor, ..session });
        }
        self.apply(batch)
    }

    /// Replaces a final operation with its tombstone.
    pub fn expire(&self, batch: &mut Batch, operation: &Operation) -> Result<()> {
        let (id, Receipt { status, exit_code, finished_at, .. }) = (operation.id(), operation.receipt.clone());
        let tombstone =
            Tombstone { operation_id: id.into(), status, exit_code, created_at: operation.created_at, finished_at };
        batch.set(Table::Expired, id, Some(&tombstone)).set(Table::Operations, id, None::<&str>);
        if self.unreported(&operation.request)?.as_deref() == Some(id) {
            batch.set_unreported(&operation.request, None);
        }
        Ok(())
    }

    /// Removes a closed session that no operation refers to any more.
    pub fn forget(&self, batch: &mut Batch, session: &Session) -> Result<()> {
        for (index, key) in [(Table::Names, Some(&session.name)), (Table::Conversations, session.conversation.as_ref())]
        {
            if let Some(key) = key
                && self.get(index, key)? == Some(session.terminal)
            {
                batch.set(index, key, None::<&Uuid>);
            }
        }
        batch.set(Table::Sessions, session.terminal, None::<&Uuid>);
        Ok(())
    }

    /// Call this once the operation's intent is durable.
    pub fn witness(&self, id: &str) {
        self.witness.note(id);
    }

    /// Makes the changes visible. They last only after [`Self::flush`].
    pub fn apply(&self, batch: Batch) -> Result<()> {
        let applied = || {
            let (mut atomic, mut replaced) = (sled::Batch::default(), Vec::new());
            for (key, value) in batch.changes {
                let stored = self.db.get(&key)?;
                // sled copies a page for every change, even one that changes nothing.
                if !batch.is_atomic && stored.as_deref() == value.as_deref() {
                    continue;
                }
                replaced.extend(stored);
                match (value.map(|value| self.large.store(value)).transpose()?, batch.is_atomic) {
                    (Some(value), true) => atomic.insert(key, value),
                    (None, true) => atomic.remove(key),
                    (Some(value), false) => drop(self.db.insert(key, value)?),
                    (None, false) => drop(self.db.remove(key)?),
                }
            }
            if batch.is_atomic {
                self.db.apply_batch(atomic)?;
            }
            replaced.iter().for_each(|stored| self.large.discard(stored));
            anyhow::Ok(())
        };
        applied().context(CANNOT_WRITE)
    }

    /// Makes applied changes survive the death of this process. Blocks.
    pub fn flush(&self) -> Result<()> {
        self.db.flush().map(drop).context(CANNOT_WRITE)
    }

    /// Makes applied changes survive a power cut. Blocks. After the inner error they may or may not survive anything.
    pub fn sync(&self) -> Result<std::io::Result<()>> {
        let discarded = self.large.take_discarded();
        self.flush()?;
        crash::point("daemon: flushed, not synced");
        // A sync is much cheaper if the file's length has not changed. sled reads the zeros as the end of its log.
        crate::os::file::extend_to_multiple(&self.file, SEGMENT_BYTES);
        Ok(self.file.sync_data().map(|()| discarded.delete()))
    }
}

/// Built under another name, because sled cannot open a store whose creation was cut short.
fn create(folder: &Path) -> Result<()> {
    let draft = folder.with_extension("new");
    if draft.exists() {
        fs::remove_dir_all(&draft)?;
    }
    let db = open_sled(&draft)?;
    crash::point("daemon: store half created");
    db.insert("hash-key", [Uuid::new_v4(), Uuid::new_v4()].map(Uuid::into_bytes).as_flattened())?;
    db.flush()?;
    drop(db);
    fs::create_dir(draft.join(large::FOLDER))?;
    fs::write(draft.join("format"), format!("{FORMAT}\n"))?;
    for entry in fs::read_dir(&draft)? {
        File::open(entry?.path())?.sync_all()?;
    }
    // sled's threads let go of its lock a moment after the drop.
    File::open(draft.join("db"))?.lock()?;
    File::open(&draft)?.sync_all()?;
    crash::point("daemon: store created");
    fs::rename(&draft, folder)?;
    Ok(File::open(folder.join(".."))?.sync_all()?)
}
