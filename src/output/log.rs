//! The raw output of a terminal, on disk, with a sparse line index.
//!
//! The log is a row of segments, each named by the stream offset at which it
//! starts, so that dropping the oldest output is deleting a file. Beside each
//! `.raw` is an `.idx` of checkpoints: an offset and the number of newlines before
//! it, as little-endian `u64`s. The holder writes; the daemon reads the same files.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Finding a line scans about this much.
const CHECKPOINT_SPACING: u64 = 32 << 10;
/// A full log loses one part in this many at a time.
const SEGMENTS: u64 = 16;

fn segment_path(folder: &Path, start: u64, extension: &str) -> PathBuf {
    folder.join(format!("{start:020}.{extension}"))
}

pub fn newlines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

pub struct Writer {
    folder: PathBuf,
    segment_bytes: u64,
    /// Where each segment on disk starts; the last is the open one.
    starts: VecDeque<u64>,
    raw: File,
    index: File,
    last_checkpoint: u64,
    end: u64,
    newlines: u64,
}

impl Writer {
    pub fn create(folder: PathBuf, max_bytes: u64) -> io::Result<Self> {
        fs::create_dir(&folder)?;
        let (raw, index) = Self::new_segment(&folder, 0, 0)?;
        let segment_bytes = max_bytes.div_ceil(SEGMENTS);
        Ok(Self { folder, segment_bytes, starts: [0].into(), raw, index, last_checkpoint: 0, end: 0, newlines: 0 })
    }

    /// The index comes first, so that a reader never meets a segment without one.
    fn new_segment(folder: &Path, start: u64, newlines: u64) -> io::Result<(File, File)> {
        let mut index = File::create(segment_path(folder, start, "idx"))?;
        index.write_all([start, newlines].map(u64::to_le_bytes).as_flattened())?;
        Ok((File::create(segment_path(folder, start, "raw"))?, index))
    }

    /// Offsets advance even if the write fails, so output after a full disk lands where marks expect it.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut result = Ok(());
        for piece in bytes.chunks(CHECKPOINT_SPACING.min(self.segment_bytes) as usize) {
            result = result.and(self.write(piece));
            self.end += piece.len() as u64;
            self.newlines += newlines(piece);
        }
        result
    }

    fn write(&mut self, piece: &[u8]) -> io::Result<()> {
        let start = |writer: &Self| writer.starts[writer.starts.len() - 1];
        if self.end + piece.len() as u64 - start(self) > self.segment_bytes {
            self.rotate()?;
        } else if self.end - self.last_checkpoint >= CHECKPOINT_SPACING {
            self.index.write_all([self.end, self.newlines].map(u64::to_le_bytes).as_flattened())?;
            self.last_checkpoint = self.end;
        }
        self.raw.write_all_at(piece, self.end - start(self))
    }

    fn rotate(&mut self) -> io::Result<()> {
        (self.raw, self.index) = Self::new_segment(&self.folder, self.end, self.newlines)?;
        self.last_checkpoint = self.end;
        self.starts.push_back(self.end);
        if self.starts.len() as u64 > SEGMENTS
            && let Some(oldest) = self.starts.pop_front()
        {
            fs::remove_file(segment_path(&self.folder, oldest, "raw"))?;
            fs::remove_file(segment_path(&self.folder, oldest, "idx"))?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Checkpoint {
    offset: u64,
    newlines: u64,
}

/// The log as it was when opened. Its files stay readable if the writer drops them meanwhile.
pub struct Log {
    segments: Vec<(Range<u64>, File)>,
    checkpoints: Vec<Checkpoint>,
}

impl Log {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        let mut starts: Vec<u64> =
            names.iter().filter_map(|name| name.to_str()?.strip_suffix(".raw")?.parse().ok()).collect();
        starts.sort_unstable();
        let mut log = Self { segments: Vec::new(), checkpoints: Vec::new() };
        for start in starts {
            let files = fs::read(segment_path(folder, start, "idx"))
                .and_then(|index| Ok((index, File::open(segment_path(folder, start, "raw"))?)));
            match files {
                Ok((index, raw)) => {
                    let numbers: Vec<u64> = index.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
                    log.checkpoints.extend(
                        numbers.as_chunks().0.iter().map(|&[offset, newlines]| Checkpoint { offset, newlines }),
                    );
                    log.segments.push((start..start + raw.metadata()?.len(), raw));
                }
                // Dropped since the listing, and so was everything before it.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    log.segments.clear();
                    log.checkpoints.clear();
                }
                Err(error) => return Err(error),
            }
        }
        Ok(log)
    }

    /// The offsets that the log still holds.
    pub fn span(&self) -> Range<u64> {
        self.segments.first().map_or(0, |(first, _)| first.start)..self.segments.last().map_or(0, |(last, _)| last.end)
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
        for (held, file) in &self.segments {
            let (from, to) = (span.start.max(held.start), span.end.min(held.end));
            if from < to {
                let target = &mut bytes[(from - span.start) as usize..(to - span.start) as usize];
                file.read_exact_at(target, from - held.start)?;
            }
        }
        Ok(bytes)
    }

    /// The number, from 1, of the line that holds `offset`.
    pub fn line_at(&self, offset: u64) -> io::Result<u64> {
        let from = self.last_checkpoint(|checkpoint| checkpoint.offset <= offset);
        Ok(1 + from.newlines + newlines(&self.read(from.offset..offset)?))
    }

    /// Where line `number` starts: the log's start if that line was dropped, its end if there is no such line yet.
    pub fn start_of_line(&self, number: u64) -> io::Result<u64> {
        let newlines_before = number.saturating_sub(1);
        let from = self.last_checkpoint(|checkpoint| checkpoint.newlines < newlines_before);
        let Some(to_skip) = newlines_before.checked_sub(from.newlines + 1) else { return Ok(from.offset) };
        let next = self.checkpoints.iter().map(|checkpoint| checkpoint.offset).find(|offset| *offset > from.offset);
        let bytes = self.read(from.offset..next.unwrap_or(u64::MAX))?;
        let found = memchr::memchr_iter(b'\n', &bytes).nth(to_skip as usize);
        Ok(from.offset + found.map_or(bytes.len(), |newline| newline + 1) as u64)
    }

    /// The last checkpoint that is `early`, or else the first.
    fn last_checkpoint(&self, early: impl FnMut(&Checkpoint) -> bool) -> Checkpoint {
        let found = self.checkpoints.get(self.checkpoints.partition_point(early).saturating_sub(1));
        found.copied().unwrap_or(Checkpoint { offset: 0, newlines: 0 })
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
        pieces.iter().for_each(|piece| writer.append(piece.as_ref()).unwrap());
        Log::open(&path).unwrap()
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
