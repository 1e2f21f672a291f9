//! Text by key, on disk: sled, and in front of it a [`Journal`] of the latest changes.
//!
//! A commit is one write and one sync of the journal. sled gets the changes only when that is full, by which time most
//! have replaced one another. Until it has them all it names the journal's old generation, so a crash loses none.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result, anyhow, bail};
use uuid::Uuid;

use super::journal::{Changes, Journal};
use super::large::{self, LargeValues};
use super::{DAMAGED, FORMAT};
use crate::crash;

/// sled's default, which is part of its format.
const SEGMENT_BYTES: usize = 512 << 10;
/// A page holds about 16 records, and its buffer a segment.
const MAX_IN_SLED: usize = 16 << 10;
/// A file costs two syncs more. Most long values are prompts, which are gone before the journal is emptied.
const MAX_IN_JOURNAL: usize = 128 << 10;
const GENERATION: &str = "journal-generation";
const HASH_KEY: &str = "hash-key";

pub struct Tree {
    db: sled::Db,
    /// sled's own flush does not survive a power cut; syncing its file does.
    db_file: File,
    journal_file: File,
    recent: Mutex<Recent>,
    large: LargeValues,
    /// Random, and made with the store.
    pub hash_key: [u8; 32],
}

struct Recent {
    journal: Journal,
    generation: u64,
    /// What the journal comes to. `None` hides sled's value.
    values: BTreeMap<String, Option<String>>,
}

impl Tree {
    /// Built under another name, because sled cannot open a store whose creation was cut short.
    pub fn create(folder: &Path) -> Result<()> {
        let draft = folder.with_extension("new");
        if draft.exists() {
            fs::remove_dir_all(&draft)?;
        }
        let db = open_sled(&draft)?;
        crash::point("daemon: store half created");
        db.insert(HASH_KEY, [Uuid::new_v4(), Uuid::new_v4()].map(Uuid::into_bytes).as_flattened())?;
        db.flush()?;
        drop(db);
        fs::create_dir(draft.join(large::FOLDER))?;
        for entry in fs::read_dir(&draft)? {
            File::open(entry?.path())?.sync_all()?;
        }
        add_journal(&draft)?;
        // sled's threads let go of its lock a moment after the drop.
        File::open(draft.join("db"))?.lock()?;
        crash::point("daemon: store created");
        fs::rename(&draft, folder)?;
        Ok(File::open(folder.join(".."))?.sync_all()?)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        match fs::read_to_string(folder.join("format"))?.trim().parse()? {
            1 => add_journal(folder)?,
            FORMAT => {}
            newer => bail!("it has format {newer} and this ptyard reads up to format {FORMAT}, so upgrade ptyard"),
        }
        // Opened first, or sled would make a missing file anew, and old ids would run again.
        let open = |name| {
            let file = File::options().read(true).write(true).open(folder.join(name));
            file.with_context(|| format!("cannot open its file {name}"))
        };
        let (db_file, journal_file) = (open("db")?, open("journal")?);
        // The last daemon may have died before it had synced a new generation, on which the journal is about to rely.
        db_file.sync_data()?;
        let db = open_sled(folder).map_err(|error| match error {
            sled::Error::Io(error) => error.into(),
            damage => anyhow!("it is damaged ({damage}). {DAMAGED}"),
        })?;
        let damaged = || format!("it is damaged. {DAMAGED}");
        let hash_key = db.get(HASH_KEY)?.and_then(|key| key[..].try_into().ok()).with_context(damaged)?;
        let generation =
            db.get(GENERATION)?.map_or(Ok([0; 8]), |stored| stored[..].try_into()).with_context(damaged)?;
        let (generation, mut values) = (u64::from_le_bytes(generation), BTreeMap::new());
        let journal = Journal::open(journal_file.try_clone()?, generation, |changes| values.extend(changes))?;
        let recent = Mutex::new(Recent { journal, generation, values });
        Ok(Self { db, db_file, journal_file, recent, large: LargeValues::new(folder), hash_key })
    }

    fn recent(&self) -> MutexGuard<'_, Recent> {
        self.recent.lock().expect("not poisoned")
    }

    /// A long value is only referred to.
    fn stored(&self, recent: &Recent, key: &str) -> Result<Option<String>> {
        match recent.values.get(key) {
            Some(value) => Ok(value.clone()),
            None => self.db.get(key)?.map(text).transpose(),
        }
    }

    pub fn get(&self, key: &str) -> Result<Option<String>> {
        let stored = self.stored(&self.recent(), key)?;
        Ok(stored.map(|stored| self.large.resolve(stored)).transpose()?)
    }

    /// The keys that start with `prefix` and their values, in no order.
    pub fn scan(&self, prefix: &str) -> impl Iterator<Item = Result<(String, String)>> + use<'_> {
        let recent: BTreeMap<_, _> = (self.recent().values.range(prefix.to_owned()..))
            .take_while(|(key, _)| key.starts_with(prefix))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        let newer: Vec<_> = recent.iter().filter_map(|(key, value)| Some(Ok((key.clone(), value.clone()?)))).collect();
        (self.db.scan_prefix(prefix).map(|entry| entry.map(|(key, value)| anyhow::Ok((text(key)?, text(value)?)))?))
            .filter(move |entry| !entry.as_ref().is_ok_and(|(key, _)| recent.contains_key(key)))
            .chain(newer)
            .map(|entry| entry.and_then(|(key, stored)| Ok((key, self.large.resolve(stored)?))))
    }

    pub fn apply(&self, changes: Changes) -> Result<()> {
        let (mut recent, mut journaled, mut replaced) = (self.recent(), Changes::new(), Vec::new());
        if recent.journal.is_full() {
            self.empty_journal(&mut recent)?;
        }
        // Only the last change of a key counts.
        for (key, value) in BTreeMap::from_iter(changes) {
            let stored = self.stored(&recent, &key)?;
            if stored != value {
                replaced.extend(stored);
                journaled.push((key, value.map(|value| self.large.store(value, MAX_IN_JOURNAL)).transpose()?));
            }
        }
        if !journaled.is_empty() {
            recent.journal.append(&journaled)?;
        }
        recent.values.extend(journaled);
        replaced.iter().for_each(|stored| self.large.discard(stored));
        Ok(())
    }

    fn empty_journal(&self, recent: &mut Recent) -> Result<()> {
        // Or a power cut could leave sled with half of a batch that the journal has lost.
        self.journal_file.sync_data()?;
        for (key, value) in &recent.values {
            match value {
                Some(value) => drop(self.db.insert(key, self.large.store(value.clone(), MAX_IN_SLED)?.as_str())?),
                // sled copies a page for every change, even one that changes nothing.
                None if self.db.contains_key(key)? => drop(self.db.remove(key)?),
                None => {}
            }
        }
        let sync = || anyhow::Ok(self.db.flush().map(|_| self.db_file.sync_data())??);
        sync()?;
        crash::point("daemon: journal copied");
        self.db.insert(GENERATION, &(recent.generation + 1).to_le_bytes())?;
        sync()?;
        crash::point("daemon: journal retired");
        recent.generation += 1;
        recent.journal.restart(recent.generation);
        recent.values.clear();
        Ok(())
    }

    pub fn sync(&self) -> std::io::Result<()> {
        let discarded = self.large.take_discarded();
        crash::point("daemon: written, not synced");
        self.journal_file.sync_data().map(|()| discarded.delete())
    }

    pub fn size_on_disk(&self) -> Result<u64> {
        Ok(self.db.size_on_disk()? + self.journal_file.metadata()?.len())
    }
}

fn text(bytes: sled::IVec) -> Result<String> {
    Ok(String::from_utf8(bytes.to_vec())?)
}

/// Makes format 2 of format 1, which is sled alone.
fn add_journal(folder: &Path) -> Result<()> {
    Journal::create(&folder.join("journal"))?;
    let draft = folder.join("format.new");
    fs::write(&draft, format!("{FORMAT}\n"))?;
    File::open(&draft)?.sync_all()?;
    fs::rename(draft, folder.join("format"))?;
    Ok(File::open(folder)?.sync_all()?)
}

fn open_sled(folder: &Path) -> sled::Result<sled::Db> {
    // A kill or a full disk can cut short the snapshot that sled writes as it opens. It would take the draft for the real one.
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    files
        .filter(|file| file.extension().is_some_and(|extension| extension == "generating"))
        .try_for_each(fs::remove_file)?;
    sled::Config::new().path(folder).flush_every_ms(None).cache_capacity(8 << 20).segment_size(SEGMENT_BYTES).open()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn lengths() -> impl Strategy<Value = usize> {
        prop_oneof![30 => 0..MAX_IN_SLED + 4000, 1 => MAX_IN_JOURNAL - 4000..MAX_IN_JOURNAL + 4000]
    }

    proptest! {
        #![proptest_config(seeded(8))]

        #[test]
        fn it_is_a_map_through_full_journals_and_reopening(
            steps in prop::collection::vec(
                prop::collection::vec(("[ab]/[a-f]", prop::option::weighted(0.8, lengths())), 0..8),
                80,
            ),
        ) {
            let scratch = tempfile::tempdir().unwrap();
            let folder = scratch.path().join("store");
            Tree::create(&folder).unwrap();
            let (mut tree, mut map) = (Tree::open(&folder).unwrap(), BTreeMap::new());
            for (step, changes) in steps.into_iter().enumerate() {
                let value = |length| format!("{step}{}", "x".repeat(length));
                let changes: Changes = changes.into_iter().map(|(key, length)| (key, length.map(value))).collect();
                map.extend(changes.clone());
                tree.apply(changes).unwrap();
                if step % 15 == 0 {
                    tree.sync().unwrap();
                    drop(tree);
                    File::open(folder.join("db")).unwrap().lock().unwrap();
                    tree = Tree::open(&folder).unwrap();
                }
                prop_assert!(map.iter().all(|(key, value)| tree.get(key).unwrap() == *value));
                let mut scanned: Vec<_> = tree.scan("a/").map(Result::unwrap).collect();
                scanned.sort();
                let expected = map.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
                prop_assert!(scanned.into_iter().eq(expected.filter(|(key, _)| key.starts_with("a/"))));
            }
            prop_assert!(tree.recent().generation > 0);

            // Exactly the long values that are left have a file.
            tree.empty_journal(&mut tree.recent()).unwrap();
            tree.sync().unwrap();
            let long = map.values().flatten().filter(|value| value.len() > MAX_IN_SLED);
            prop_assert_eq!(fs::read_dir(folder.join(large::FOLDER)).unwrap().count(), long.count());
        }
    }
}
