//! A stretch of a log as a caller may see it.

use std::io;

use memchr::memmem;

use super::log::Log;
use super::render::{self, Line};
use crate::screen::Size;
use crate::secrets::{self, Secret};

/// How far from a stretch a secret that reaches into it may start: an 8192-bit RSA key is within this.
const BEFORE: u64 = 8 << 10;
/// Enough to tell whether what starts in the stretch is one.
const AFTER: u64 = 1 << 10;
const OSC: &[u8] = b"\x1b]";

#[derive(Clone, Copy)]
pub struct View {
    pub size: Size,
    pub redacts: bool,
}

impl View {
    /// Renders `raw`, which the log has at `start`, on line `first`. A secret over several lines makes one of them.
    pub fn lines(self, log: &Log, start: u64, raw: &[u8], first: u64) -> io::Result<Vec<Line>> {
        let lines = render::render(raw, first, self.size);
        if !self.redacts {
            return Ok(lines);
        }
        let text = render::join(&lines);
        // Rendering has dropped the last newline.
        let found = secrets_in(log, start, &text, start + raw.strip_suffix(b"\n").unwrap_or(raw).len() as u64)?;
        if found.is_empty() {
            return Ok(lines);
        }
        let mut next_start = 0;
        let is_kept = |Line(_, line): &&Line| {
            let start = next_start;
            next_start += line.len() + 1;
            let earlier = &found[..found.partition_point(|secret| secret.range.start < start)];
            earlier.last().is_none_or(|secret| secret.range.end < start)
        };
        let redacted = secrets::replace(&text, &found);
        Ok(lines
            .iter()
            .filter(is_kept)
            .zip(redacted.split('\n'))
            .map(|(line, text)| Line(line.0, text.into()))
            .collect())
    }

    /// `raw`, which the log has at `start`, with its escape codes.
    pub fn raw(self, log: &Log, start: u64, raw: &[u8]) -> io::Result<String> {
        let text = String::from_utf8_lossy(raw);
        let found = if self.redacts { secrets_in(log, start, &text, start + raw.len() as u64)? } else { Vec::new() };
        Ok(secrets::replace(&text, &found))
    }
}

fn secrets_in(log: &Log, start: u64, text: &str, end: u64) -> io::Result<Vec<Secret>> {
    let (before, after) = (log.read(start.saturating_sub(BEFORE)..start)?, log.read(end..end + AFTER)?);
    // No secret spans an operating system command, such as the marks around each command's output.
    let before = &before[memmem::rfind(&before, OSC).unwrap_or(0)..];
    let after = &after[..memmem::find(&after, OSC).map_or(after.len(), |at| at + OSC.len())];
    Ok(secrets::find_between(&String::from_utf8_lossy(before), text, &String::from_utf8_lossy(after)))
}
