//! Finds where the echo of typed text ends and the program's own output begins.

use std::collections::VecDeque;

/// How much of each typed line's end must be seen. Editors scroll or redraw the rest.
const TAIL: usize = 16;
/// How much of an output line is kept to look for that.
const WINDOW: usize = 4096;

pub struct Echo {
    expected: VecDeque<Vec<u8>>,
    line: Vec<u8>,
    /// The offset after the last line that was an echo.
    pub end: u64,
    /// Whether a whole line of it has been seen.
    pub has_begun: bool,
}

/// Wrapping and tab stops change only spacing, so that is left out of the comparison.
fn visible(bytes: &[u8]) -> impl Iterator<Item = u8> {
    bytes.iter().copied().filter(|byte| !byte.is_ascii_control() && *byte != b' ')
}

impl Echo {
    pub fn of(text: &str, typed_at: u64) -> Self {
        let tail = |line: &str| {
            let line: Vec<u8> = visible(line.as_bytes()).collect();
            line[line.len().saturating_sub(TAIL)..].to_vec()
        };
        Self { expected: text.split('\n').map(tail).collect(), line: Vec::new(), end: typed_at, has_begun: false }
    }

    /// Takes text that ends at offset `end`. Returns whether the echo is over.
    pub fn is_over_after(&mut self, text: &[u8], end: u64) -> bool {
        let mut offset = end - text.len() as u64;
        for piece in text.split_inclusive(|byte| *byte == b'\n') {
            offset += piece.len() as u64;
            self.line.extend(visible(piece));
            self.line.drain(..self.line.len().saturating_sub(WINDOW));
            if piece.ends_with(b"\n") {
                // A hidden answer is echoed as an empty line.
                let line = std::mem::take(&mut self.line);
                let echoed = |typed: Vec<u8>| line.is_empty() || memchr::memmem::find(&line, &typed).is_some();
                if !self.expected.pop_front().is_some_and(echoed) {
                    return true;
                }
                (self.end, self.has_begun) = (offset, true);
                if self.expected.is_empty() {
                    return true;
                }
            }
        }
        false
    }
}
