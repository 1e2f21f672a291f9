//! The raw output of a terminal, on disk, with a sparse line index.
//!
//! The log is a row of segments, so that dropping the oldest output is deleting a
//! file. A checkpoint is a stream offset and the number of newlines before it. Each
//! `.raw` is named for its first checkpoint, and an `.idx` beside it has the later
//! ones, as little-endian `u64`s. The holder writes; the daemon reads the same files.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::ErrorKind::NotFound;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::os::file;

/// Finding a line scans about this much.
const CHECKPOINT_SPACING: u64 = 16 << 10;
/// A full log loses one part in this many at a time.
const SEGMENTS: u64 = 16;
/// Output stops short of a full disk, so that there is room for its receipt.
pub const MIN_FREE: u64 = 8 << 20;
/// It looks at the free space after this much.
const SPACE_CHECK_SPACING: u64 = 256 << 10;
/// Further losses are reported as one, with what lies between them.
const MAX_LOSSES: usize = 16;
const MAX_OVERTAKINGS: usize = 100;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Checkpoint {
    offset: u64,
    newlines: u64,
}

impl Checkpoint {
    fn file(self, folder: &Path, extension: &str) -> PathBuf {
        folder.join(format!("{:020}-{}.{extension}", self.offset, self.newlines))
    }

    fn of_segment(name: &str) -> Option<Self> {
        let (offset, newlines) = name.strip_suffix(".raw")?.split_once('-')?;
        Some(Self { offset: offset.parse().ok()?, newlines: newlines.parse().ok()? })
    }
}

pub fn newlines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

pub struct Writer {
    folder: PathBuf,
    segment_bytes: u64,
    /// Where each segment on disk starts; the last is the open one.
    starts: VecDeque<Checkpoint>,
    raw: File,
    /// Only a segment that has outgrown its first checkpoint has one.
    index: Option<File>,
    last_checkpoint: u64,
    next_space_check: u64,
    end: Checkpoint,
    lost: Vec<Range<u64>>,
}

impl Writer {
    pub fn create(folder: PathBuf, max_bytes: u64) -> io::Result<Self> {
        fs::create_dir(&folder)?;
        let end = Checkpoint::default();
        let raw = File::create(end.file(&folder, "raw"))?;
        Ok(Self {
            folder,
            segment_bytes: max_bytes.div_ceil(SEGMENTS),
            starts: [end].into(),
            raw,
            index: None,
            last_checkpoint: 0,
            next_space_check: CHECKPOINT_SPACING,
            end,
            lost: Vec::new(),
        })
    }

    /// Never fails: with a full disk, the program must still not be left blocked on its output.
    /// Offsets advance all the same, so that later output lands where marks expect it.
    pub fn append(&mut self, bytes: &[u8]) {
        for piece in bytes.chunks(CHECKPOINT_SPACING.min(self.segment_bytes) as usize) {
            let span = self.end.offset..self.end.offset + piece.len() as u64;
            if let Err(error) = self.write(piece) {
                self.note_loss(span.clone(), &error);
            }
            self.end = Checkpoint { offset: span.end, newlines: self.end.newlines + newlines(piece) };
        }
    }

    pub fn lost(&self) -> &[Range<u64>] {
        &self.lost
    }

    fn note_loss(&mut self, span: Range<u64>, error: &io::Error) {
        let is_full = self.lost.len() == MAX_LOSSES;
        match self.lost.last_mut() {
            Some(last) if last.end == span.start || is_full => last.end = span.end,
            _ => {
                tracing::error!(%error, "output is being lost");
                self.lost.push(span);
            }
        }
    }

    fn start(&self) -> Checkpoint {
        self.starts[self.starts.len() - 1]
    }

    fn write(&mut self, piece: &[u8]) -> io::Result<()> {
        let Checkpoint { offset, newlines } = self.end;
        if offset >= self.next_space_check {
            if file::free_bytes(&self.folder) < MIN_FREE {
                return Err(io::ErrorKind::StorageFull.into());
            }
            self.next_space_check = offset + SPACE_CHECK_SPACING;
        }
        if offset + piece.len() as u64 - self.start().offset > self.segment_bytes {
            self.rotate()?;
        } else if offset - self.last_checkpoint >= CHECKPOINT_SPACING {
            let index = self.index.take().map_or_else(|| File::create(self.start().file(&self.folder, "idx")), Ok)?;
            self.index.insert(index).write_all([offset, newlines].map(u64::to_le_bytes).as_flattened())?;
            self.last_checkpoint = offset;
        }
        self.raw.write_all_at(piece, offset - self.start().offset)
    }

    fn rotate(&mut self) -> io::Result<()> {
        self.raw = File::create(self.end.file(&self.folder, "raw"))?;
        (self.index, self.last_checkpoint) = (None, self.end.offset);
        self.starts.push_back(self.end);
        if self.starts.len() as u64 > SEGMENTS
            && let Some(oldest) = self.starts.pop_front()
        {
            fs::remove_file(oldest.file(&self.folder, "raw"))?;
            // A short segment has no index.
            let _ = fs::remove_file(oldest.file(&self.folder, "idx"));
        }
        Ok(())
    }
}

/// Its files are opened when first needed, so that the tail of a long log costs no more than a short one.
struct Segment {
    start: Checkpoint,
    end: u64,
    file: OnceLock<File>,
    index: OnceLock<Vec<u8>>,
}

/// The log as it was when listed.
pub struct Log {
    folder: PathBuf,
    segments: Vec<Segment>,
}

impl Log {
    /// Lets `reader` look at the log, and again if the writer dropped a segment just before it was opened.
    pub fn consult<T>(folder: &Path, mut reader: impl FnMut(&Self) -> io::Result<T>) -> io::Result<T> {
        let mut attempt = || reader(&Self::list(folder)?);
        let was_overtaken = |result: &io::Result<T>| result.as_ref().is_err_and(|error| error.kind() == NotFound);
        (0..MAX_OVERTAKINGS).map(|_| attempt()).find(|result| !was_overtaken(result)).unwrap_or_else(attempt)
    }

    fn list(folder: &Path) -> io::Result<Self> {
        let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        let mut starts: Vec<Checkpoint> =
            names.iter().filter_map(|name| Checkpoint::of_segment(name.to_str()?)).collect();
        starts.sort_unstable();
        let ends = starts.iter().skip(1).map(|next| next.offset).chain([0]);
        let unopened = |(&start, end)| Segment { start, end, file: OnceLock::new(), index: OnceLock::new() };
        let mut log = Self { folder: folder.into(), segments: starts.iter().zip(ends).map(unopened).collect() };
        if let Some(last) = starts.len().checked_sub(1) {
            log.segments[last].end = starts[last].offset + log.file(last)?.metadata()?.len();
        }
        Ok(log)
    }

    /// Opens the later segments too: a reader that has begun keeps its output, whatever the writer drops.
    fn file(&self, segment: usize) -> io::Result<&File> {
        for later in self.segments[segment..].iter().take_while(|later| later.file.get().is_none()) {
            let file = File::open(later.start.file(&self.folder, "raw"))?;
            later.file.get_or_init(|| file);
        }
        Ok(self.segments[segment].file.get().expect("just opened"))
    }

    /// The number of the oldest line that the log still holds, or holds part of.
    pub fn first_line(&self) -> u64 {
        1 + self.segments.first().map_or(0, |first| first.start.newlines)
    }

    /// The offsets that the log still holds.
    pub fn span(&self) -> Range<u64> {
        self.segments.first().map_or(0, |first| first.start.offset)..self.segments.last().map_or(0, |last| last.end)
    }

    /// The part of `span` that the log holds.
    pub fn clamp(&self, span: Range<u64>) -> Range<u64> {
        let held = self.span();
        let start = span.start.clamp(held.start, held.end);
        start..span.end.clamp(start, held.end)
    }

    pub fn read(&self, span: Range<u64>) -> io::Result<Vec<u8>> {
        let span = self.clamp(span);
        let mut bytes = vec![0; (span.end - span.start) as usize];
        for (segment, Segment { start, end, .. }) in self.segments.iter().enumerate() {
            let (from, to) = (span.start.max(start.offset), span.end.min(*end));
            if from < to {
                let target = &mut bytes[(from - span.start) as usize..(to - span.start) as usize];
                // What a full disk lost stays zeros.
                self.file(segment)?.read_at(target, from - start.offset)?;
            }
        }
        Ok(bytes)
    }

    /// The number, from 1, of the line that holds `offset`.
    pub fn line_at(&self, offset: u64) -> io::Result<u64> {
        let (from, _) = self.last_checkpoint(|checkpoint| checkpoint.offset <= offset);
        Ok(1 + from.newlines + newlines(&self.read(from.offset..offset)?))
    }

    /// Where line `number` starts: the log's start if that line was dropped, its end if there is no such line yet.
    pub fn start_of_line(&self, number: u64) -> io::Result<u64> {
        let newlines_before = number.saturating_sub(1);
        let (from, next) = self.last_checkpoint(|checkpoint| checkpoint.newlines < newlines_before);
        let Some(to_skip) = newlines_before.checked_sub(from.newlines + 1) else { return Ok(from.offset) };
        let bytes = self.read(from.offset..next)?;
        let found = memchr::memchr_iter(b'\n', &bytes).nth(to_skip as usize);
        Ok(from.offset + found.map_or(bytes.len(), |newline| newline + 1) as u64)
    }

    /// The last checkpoint that is `early`, or else the first, and the offset of the next.
    fn last_checkpoint(&self, early: impl Fn(Checkpoint) -> bool) -> (Checkpoint, u64) {
        let found = self.segments.get(self.segments.partition_point(|segment| early(segment.start)).saturating_sub(1));
        let Some(segment) = found else { return Default::default() };
        // Without its index a segment is only slower to search.
        let index = segment.index.get_or_init(|| fs::read(segment.start.file(&self.folder, "idx")).unwrap_or_default());
        let entries = index.as_chunks::<8>().0.as_chunks().0;
        let read = |&[offset, newlines]: &[[u8; 8]; 2]| Checkpoint {
            offset: u64::from_le_bytes(offset),
            newlines: u64::from_le_bytes(newlines),
        };
        let (before, after) = entries.split_at(entries.partition_point(|entry| early(read(entry))));
        (before.last().map_or(segment.start, read), after.first().map_or(segment.end, |next| read(next).offset))
    }
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    pub fn log_of(pieces: &[impl AsRef<[u8]>], max_bytes: u64) -> Log {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("output");
        let mut writer = Writer::create(path.clone(), max_bytes).unwrap();
        pieces.iter().for_each(|piece| writer.append(piece.as_ref()));
        let log = Log::list(&path).unwrap();
        log.file(0).unwrap();
        log
    }

    #[test]
    fn a_reader_that_is_overtaken_starts_again() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("output");
        let mut writer = Writer::create(path.clone(), 16).unwrap();
        writer.append(b"0123456789abcdef");
        let mut later = Some(b"XY");
        let read = Log::consult(&path, |log| {
            later.take().into_iter().for_each(|more| writer.append(more));
            log.read(log.span())
        });
        assert_eq!(read.unwrap(), b"23456789abcdefXY");
    }

    proptest! {
        #![proptest_config(seeded(40))]

        #[test]
        fn the_log_agrees_with_the_bytes_written(
            lengths in prop::collection::vec(prop_oneof![0..50usize, 0..90_000usize], 1..40),
            max_bytes in prop_oneof![Just(1 << 30), 20_000..1_000_000u64],
        ) {
            let lines: Vec<Vec<u8>> = (b'a'..).zip(&lengths).map(|(fill, length)| [vec![fill; *length], vec![b'\n']].concat()).collect();
            let (log, all) = (log_of(&lines, max_bytes), lines.concat());
            let held = log.span();
            prop_assert_eq!(held.end, all.len() as u64);
            prop_assert!(held.end - held.start <= max_bytes + SEGMENTS);
            prop_assert!(held.start == 0 || held.end - held.start > max_bytes / 3);
            prop_assert!(log.read(0..u64::MAX).unwrap() == all[held.start as usize..]);
            let mut start = 0;
            for (number, line) in (1..).zip(&lines) {
                prop_assert_eq!(log.start_of_line(number).unwrap(), start.max(held.start));
                if start >= held.start {
                    prop_assert_eq!(log.line_at(start + line.len() as u64 - 1).unwrap(), number);
                }
                start += line.len() as u64;
            }
            prop_assert_eq!(log.start_of_line(1000).unwrap(), held.end);
        }
    }
}
