//! The receipt store: operations, sessions and runs, as JSON in one [`Tree`]. Keys start with their [`Table`].

mod batch;
mod journal;
mod large;
mod records;
mod tree;
mod witness;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use uuid::Uuid;

pub use batch::Batch;
use batch::Table;
pub use records::*;
use tree::Tree;
use witness::Witness;

use crate::api::Receipt;

pub const FORMAT: u32 = 2;
const DAMAGED: &str = "Its files are left in place. To go on with what is left of it, in which case forgotten operation ids can \
                       run again, delete receipts.latest beside it; if it still does not open, move it away too";
const CANNOT_READ: &str = "cannot read the receipt store";

#[derive(Clone)]
pub struct Store {
    tree: Arc<Tree>,
    witness: Arc<Witness>,
}

fn parse<T: DeserializeOwned>(record: &str) -> Result<T> {
    serde_json::from_str(record).context("the receipt store holds a damaged record")
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self> {
        let open = || {
            let latest = Witness::testimony(folder);
            if !folder.exists() {
                ensure!(latest.is_none(), "it is missing. {DAMAGED}");
                Tree::create(folder)?;
            }
            let tree = Tree::open(folder)?;
            let has = |id: &str| {
                [Table::Unfinished, Table::Operations, Table::Expired]
                    .iter()
                    .any(|table| tree.get(&table.key(id)).is_ok_and(|found| found.is_some()))
            };
            ensure!(
                latest.as_deref().is_none_or(has),
                "it is damaged, or an old copy: its latest operations are missing. {DAMAGED}"
            );
            Ok(Self { tree: Arc::new(tree), witness: Arc::new(Witness::open(folder)?) })
        };
        open().with_context(|| format!("cannot open the receipt store in {}", folder.display()))
    }

    /// Keyed, so that a short secret cannot be looked up from its hash.
    pub fn hash(&self, request: &[u8]) -> String {
        blake3::keyed_hash(&self.tree.hash_key, request).to_hex()[..32].to_owned()
    }

    fn get<T: DeserializeOwned>(&self, table: Table, id: impl std::fmt::Display) -> Result<Option<T>> {
        self.tree.get(&table.key(id)).context(CANNOT_READ)?.as_deref().map(parse).transpose()
    }

    fn all<T: DeserializeOwned>(&self, table: Table) -> Result<Vec<T>> {
        self.scan(table).collect()
    }

    fn scan<T: DeserializeOwned>(&self, table: Table) -> impl Iterator<Item = Result<T>> {
        self.tree.scan(&table.key("")).map(|entry| parse(&entry.context(CANNOT_READ)?.1))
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

    /// Removes a run, and the steps that it shares with the other shards of its family.
    pub fn forget_run(&self, batch: &mut Batch, run: &Run) -> Result<()> {
        for step in self.tree.scan(&Table::Steps.key(batch::step_key(&run.family, ""))) {
            batch.changes.push((step?.0, None));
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
        self.tree.scan(&Table::Unclosed.key("")).count()
    }

    pub fn size_on_disk(&self) -> Result<u64> {
        self.tree.size_on_disk()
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

    /// Makes the changes visible, and lets them outlast this process.
    pub fn apply(&self, batch: Batch) -> Result<()> {
        self.tree.apply(batch.changes).context("cannot write to the receipt store")
    }

    /// Lets applied changes outlast a power cut. Blocks. After an error they may or may not outlast anything.
    pub fn sync(&self) -> std::io::Result<()> {
        self.tree.sync()
    }
}
