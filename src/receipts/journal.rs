//! The changes that sled does not have yet, in the order in which they were made.
//!
//! The file is written full of zeros once and then reused, so a sync has no metadata to wait for. Each record's
//! checksum covers the one before, and the first covers the generation. Reading therefore ends at a torn record, and
//! at what an earlier generation has left.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Keys and their new values, which take effect all together or not at all.
pub type Changes = Vec<(String, Option<String>)>;
type Checksum = [u8; 16];

/// About 200 short commands. More would make a restart slower, and each pause to empty it longer.
const CAPACITY: u64 = 512 << 10;

pub struct Journal {
    file: File,
    end: u64,
    last: Checksum,
}

fn checksum(before: &[u8], record: &[u8]) -> Checksum {
    let mut checksum = Checksum::default();
    blake3::Hasher::new().update(before).update(record).finalize_xof().fill(&mut checksum);
    checksum
}

fn seed(generation: u64) -> Checksum {
    checksum(&generation.to_le_bytes(), &[])
}

impl Journal {
    pub fn create(path: &Path) -> io::Result<()> {
        let mut file = File::create(path)?;
        file.write_all(&vec![0; CAPACITY as usize])?;
        file.sync_all()
    }

    /// Gives `replay` the generation's changes, oldest first.
    pub fn open(mut file: File, generation: u64, mut replay: impl FnMut(Changes)) -> io::Result<Self> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let (mut unread, mut last) = (&bytes[..], seed(generation));
        while let Ok(((stored, record), rest)) = postcard::take_from_bytes::<(Checksum, &[u8])>(unread)
            && stored == checksum(&last, record)
        {
            replay(postcard::from_bytes(record).map_err(io::Error::other)?);
            (unread, last) = (rest, stored);
        }
        Ok(Self { file, end: (bytes.len() - unread.len()) as u64, last })
    }

    /// They then outlast this process, and once the file is synced a power cut.
    pub fn append(&mut self, changes: &Changes) -> io::Result<()> {
        let record = postcard::to_stdvec(changes).map_err(io::Error::other)?;
        let last = checksum(&self.last, &record);
        let framed =
            postcard::to_stdvec(&(last, serde_with::ser::SerializeAsWrap::<_, serde_with::Bytes>::new(&record)))
                .map_err(io::Error::other)?;
        self.file.write_all_at(&framed, self.end)?;
        (self.end, self.last) = (self.end + framed.len() as u64, last);
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.end >= CAPACITY
    }

    pub fn restart(&mut self, generation: u64) {
        (self.end, self.last) = (0, seed(generation));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn reopened(file: &File, generation: u64) -> (Journal, Vec<Changes>) {
        let (mut file, mut replayed) = (file.try_clone().unwrap(), Vec::new());
        io::Seek::rewind(&mut file).unwrap();
        (Journal::open(file, generation, |changes| replayed.push(changes)).unwrap(), replayed)
    }

    fn batches() -> impl Strategy<Value = Vec<Changes>> {
        prop::collection::vec(prop::collection::vec(("[ab\n]{1,3}", prop::option::of(".{0,40}")), 0..3), 1..6)
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn it_replays_exactly_the_records_before_a_tear_and_goes_on_from_there(
            (earlier, written, later) in (batches(), batches(), batches()),
            tear in any::<prop::sample::Index>(),
        ) {
            let file = tempfile::tempfile().unwrap();
            let (mut journal, _) = reopened(&file, 0);
            earlier.iter().for_each(|changes| journal.append(changes).unwrap());
            journal.restart(1);
            prop_assert!(reopened(&file, 1).1.is_empty());
            let ends: Vec<u64> = written.iter().map(|changes| journal.append(changes).map(|()| journal.end).unwrap()).collect();
            prop_assert_eq!(&reopened(&file, 1).1, &written);

            let (at, mut byte) = (tear.index(journal.end as usize) as u64, [0]);
            file.read_exact_at(&mut byte, at).unwrap();
            file.write_all_at(&[!byte[0]], at).unwrap();
            let (mut journal, kept) = reopened(&file, 1);
            prop_assert_eq!(&kept[..], &written[..ends.partition_point(|end| *end <= at)]);
            // A record that differs from the torn one cuts off those that followed that.
            let later = [vec![vec![("new".to_owned(), None)]], later].concat();
            later.iter().for_each(|changes| journal.append(changes).unwrap());
            prop_assert_eq!(reopened(&file, 1).1, [kept, later].concat());
        }
    }
}
