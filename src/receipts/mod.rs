//! The receipt store: operations and sessions in sled.
//!
//! Everything is in one tree, so that a [`Batch`] can be atomic. Keys start with their [`Table`].

mod large;
mod records;

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use large::LargeValues;
pub use records::*;

pub const FORMAT: u32 = 1;
/// sled's default, which is part of its format.
const SEGMENT_BYTES: u64 = 512 << 10;
const CANNOT_WRITE: &str = "cannot write to the receipt store";

#[derive(Clone, Copy)]
enum Table {
    /// Id to an [`Operation`] that is final.
    Operations,
    /// Id to one that is not. It outranks a final one, which can only be an earlier attempt.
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
    /// An agent's conversation to the latest terminal that held it.
    Conversations,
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
            Self::Conversations => "conversation",
        };
        format!("{prefix}/{id}").into_bytes()
    }
}

#[derive(Clone)]
pub struct Store {
    db: sled::Db,
    /// sled's own flush does not survive a power cut; syncing its file does.
    file: Arc<File>,
    large: Arc<LargeValues>,
    hash_key: [u8; 32],
}

fn open_sled(folder: &Path) -> sled::Result<sled::Db> {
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
            if !folder.exists() {
                create(folder)?;
            }
            let format: u32 = fs::read_to_string(folder.join("format"))?.trim().parse()?;
            if format != FORMAT {
                bail!("it has format {format} and this ptyard reads format {FORMAT}, so upgrade ptyard");
            }
            // Opened first, or sled would make a missing file anew, and old ids would run again.
            let file = Arc::new(File::options().write(true).open(folder.join("db"))?);
            let db = open_sled(folder)?;
            let hash_key = db.get("hash-key")?.and_then(|key| key[..].try_into().ok()).context("it is damaged")?;
            anyhow::Ok(Self { db, file, large: Arc::new(LargeValues::new(folder)), hash_key })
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
        self.db.scan_prefix(table.key("")).values().map(|stored| self.parse(&stored?)).collect()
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
        self.get(Table::Names, name)?.map(|terminal| self.session(terminal)).transpose()
    }

    pub fn session_holding(&self, conversation: &str) -> Result<Option<Session>> {
        self.get(Table::Conversations, conversation)?.map(|terminal| self.session(terminal)).transpose()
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
    fs::rename(&draft, folder)?;
    Ok(File::open(folder.join(".."))?.sync_all()?)
}

/// Changes that are stored together.
///
/// An atomic batch costs sled a second write, so it is used only where a session or a prompt is at stake.
/// Otherwise a crash keeps some prefix of the changes, which nobody has acted on or been told of.
#[derive(Default)]
pub struct Batch {
    changes: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    is_atomic: bool,
}

impl Batch {
    fn set(
        &mut self,
        table: Table,
        id: impl std::fmt::Display,
        value: Option<&(impl Serialize + ?Sized)>,
    ) -> &mut Self {
        let value = value.map(|value| serde_json::to_vec(value).expect("records have only string keys"));
        self.is_atomic |= matches!(table, Table::Unclosed);
        self.changes.push((table.key(id), value));
        self
    }

    pub fn put_operation(&mut self, operation: &Operation) -> &mut Self {
        let id = operation.id();
        self.is_atomic |= matches!(operation.work, Work::Turn(_));
        if operation.receipt.status.is_final() {
            self.set(Table::Operations, id, Some(operation)).set(Table::Unfinished, id, None::<&str>)
        } else {
            self.set(Table::Unfinished, id, Some(operation))
        }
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

    /// Stores a session that has just taken up its conversation.
    pub fn bind_conversation(&mut self, session: &Session) -> &mut Self {
        if let Some(conversation) = &session.conversation {
            self.set(Table::Conversations, conversation, Some(&session.terminal));
        }
        self.put_session(session)
    }

    pub fn open_session(&mut self, session: &Session) -> &mut Self {
        let terminal = Some(&session.terminal);
        self.bind_conversation(session).set(Table::Names, &session.name, terminal).set(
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
