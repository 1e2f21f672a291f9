//! The receipt store: operations and sessions in sled.
//!
//! Everything is in one tree, so that a [`Batch`] is atomic. Keys start with their [`Table`].

mod records;

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

pub use records::*;

pub const FORMAT: u32 = 1;

#[derive(Clone, Copy)]
enum Table {
    /// Id to [`Operation`].
    Operations,
    /// The ids of operations that are not final.
    Unfinished,
    /// An id given to a call that rejoined a session, to the id that opened it.
    Aliases,
    /// Request hash to the latest operation whose end no reply has reported.
    Unreported,
    /// Terminal to [`Session`].
    Sessions,
    /// Session name to its latest terminal.
    Names,
    /// The terminals that have not been closed.
    Unclosed,
}

impl Table {
    fn key(self, id: impl std::fmt::Display) -> Vec<u8> {
        let prefix = match self {
            Self::Operations => "operation",
            Self::Unfinished => "unfinished",
            Self::Aliases => "alias",
            Self::Unreported => "unreported",
            Self::Sessions => "session",
            Self::Names => "name",
            Self::Unclosed => "unclosed",
        };
        format!("{prefix}/{id}").into_bytes()
    }
}

#[derive(Clone)]
pub struct Store {
    db: sled::Db,
    /// sled's own flush does not survive a power cut; syncing its file does.
    file: Arc<File>,
    hash_key: [u8; 32],
}

fn open_sled(folder: &Path) -> sled::Result<sled::Db> {
    sled::Config::new().path(folder).flush_every_ms(None).cache_capacity(8 << 20).open()
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self> {
        let open = || {
            if !folder.exists() {
                create(folder)?;
            }
            let format: u32 = fs::read_to_string(folder.join("format"))?.trim().parse()?;
            if format != FORMAT {
                bail!("it has format {format} and this ptyard reads format {FORMAT}, so upgrade ptyard");
            }
            // Opened first, or sled would make a missing file anew, and old ids would run again.
            let file = Arc::new(File::open(folder.join("db"))?);
            let db = open_sled(folder)?;
            let hash_key = db.get("hash-key")?.and_then(|key| key[..].try_into().ok()).context("it is damaged")?;
            anyhow::Ok(Self { db, file, hash_key })
        };
        open().with_context(|| format!("cannot open the receipt store in {}", folder.display()))
    }

    /// Keyed, so that a short secret cannot be looked up from its hash.
    pub fn hash(&self, request: &[u8]) -> String {
        blake3::keyed_hash(&self.hash_key, request).to_hex()[..32].to_owned()
    }

    fn get<T: DeserializeOwned>(&self, table: Table, id: impl std::fmt::Display) -> Result<Option<T>> {
        let value = self.db.get(table.key(id)).context("cannot read the receipt store")?;
        value.map(|json| serde_json::from_slice(&json).context("the receipt store holds a damaged record")).transpose()
    }

    /// The records in `table` whose ids are the values in `index`.
    fn indexed<T: DeserializeOwned>(&self, index: Table, table: Table) -> Result<Vec<T>> {
        let record = |id: sled::Result<sled::IVec>| self.get(table, serde_json::from_slice::<String>(&id?)?);
        self.db.scan_prefix(index.key("")).values().filter_map(|id| record(id).transpose()).collect()
    }

    pub fn operation(&self, id: &str) -> Result<Option<Operation>> {
        self.get(Table::Operations, id)
    }

    pub fn alias(&self, id: &str) -> Result<Option<String>> {
        self.get(Table::Aliases, id)
    }

    pub fn unfinished(&self) -> Result<Vec<Operation>> {
        self.indexed(Table::Unfinished, Table::Operations)
    }

    pub fn unreported(&self, request: &str) -> Result<Option<String>> {
        self.get(Table::Unreported, request)
    }

    pub fn session(&self, terminal: Uuid) -> Result<Session> {
        self.get(Table::Sessions, terminal)?.with_context(|| format!("the receipt store has no terminal {terminal}"))
    }

    pub fn session_named(&self, name: &str) -> Result<Option<Session>> {
        self.get(Table::Names, name)?.map(|terminal| self.session(terminal)).transpose()
    }

    pub fn unclosed_sessions(&self) -> Result<Vec<Session>> {
        self.indexed(Table::Unclosed, Table::Sessions)
    }

    pub fn count_unclosed(&self) -> usize {
        self.db.scan_prefix(Table::Unclosed.key("")).count()
    }

    pub fn size_on_disk(&self) -> Result<u64> {
        Ok(self.db.size_on_disk()?)
    }

    /// Makes the changes visible. They last only after [`Self::flush`].
    pub fn apply(&self, batch: Batch) -> Result<()> {
        self.db.apply_batch(batch.0).context("cannot write to the receipt store")
    }

    /// Makes applied changes survive the death of this process. Blocks.
    pub fn flush(&self) -> Result<()> {
        self.db.flush().map(drop).context("cannot write to the receipt store")
    }

    /// Makes flushed changes survive a power cut. Blocks.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().context("cannot sync the receipt store")
    }
}

/// Built under another name, because sled cannot open a store whose creation was cut short.
fn create(folder: &Path) -> Result<()> {
    let draft = folder.with_extension("new");
    if draft.exists() {
        fs::remove_dir_all(&draft)?;
    }
    let db = open_sled(&draft)?;
    db.insert("hash-key", [Uuid::new_v4(), Uuid::new_v4()].map(Uuid::into_bytes).as_flattened())?;
    db.flush()?;
    drop(db);
    fs::write(draft.join("format"), format!("{FORMAT}\n"))?;
    for entry in fs::read_dir(&draft)? {
        File::open(entry?.path())?.sync_all()?;
    }
    // sled's threads let go of its lock a moment after the drop.
    File::open(draft.join("db"))?.lock()?;
    File::open(&draft)?.sync_all()?;
    fs::rename(&draft, folder)?;
    Ok(File::open(folder.join(".."))?.sync_all()?)
}

/// Changes that are stored together or not at all.
#[derive(Default)]
pub struct Batch(sled::Batch);

impl Batch {
    fn set(
        &mut self,
        table: Table,
        id: impl std::fmt::Display,
        value: Option<&(impl Serialize + ?Sized)>,
    ) -> &mut Self {
        match value {
            Some(value) => {
                self.0.insert(table.key(id), serde_json::to_vec(value).expect("records have only string keys"))
            }
            None => self.0.remove(table.key(id)),
        }
        self
    }

    pub fn put_operation(&mut self, operation: &Operation) -> &mut Self {
        let id = operation.id();
        let unfinished = (!operation.receipt.status.is_final()).then_some(id);
        self.set(Table::Operations, id, Some(operation)).set(Table::Unfinished, id, unfinished)
    }

    pub fn set_alias(&mut self, id: &str, original: Option<&str>) -> &mut Self {
        self.set(Table::Aliases, id, original)
    }

    pub fn set_unreported(&mut self, request: &str, id: Option<&str>) -> &mut Self {
        self.set(Table::Unreported, request, id)
    }

    pub fn put_session(&mut self, session: &Session) -> &mut Self {
        self.set(Table::Sessions, session.terminal, Some(session))
    }

    pub fn open_session(&mut self, session: &Session) -> &mut Self {
        let terminal = Some(&session.terminal);
        self.put_session(session).set(Table::Names, &session.name, terminal).set(
            Table::Unclosed,
            session.terminal,
            terminal,
        )
    }

    pub fn close_session(&mut self, session: &Session) -> &mut Self {
        self.put_session(session).set(Table::Unclosed, session.terminal, None::<&Uuid>)
    }

    /// Gives the name back, as if the session had never been opened.
    pub fn withdraw_session(&mut self, session: &Session) -> &mut Self {
        self.close_session(session).set(Table::Names, &session.name, session.replaced.as_ref())
    }
}
