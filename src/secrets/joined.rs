//! Text without its colours, and with each line run on into the next.

use crate::screen::tokens::{self, Token};

pub struct Joined {
    pub text: Vec<u8>,
    /// Where each piece starts, here and in the original.
    pieces: Vec<(usize, usize)>,
    /// Where a line ended. It may have been wrapped there, or not.
    breaks: Vec<usize>,
}

/// What a TUI draws at the ends of its rows.
const FRAMES: [&str; 8] = [" ", "\t", "│", "┃", "║", "▌", "▐", "█"];

impl Joined {
    pub fn of(original: &str) -> Self {
        let original = original.as_bytes();
        let mut joined = Self { text: Vec::with_capacity(original.len()), pieces: Vec::new(), breaks: Vec::new() };
        let mut at = 0;
        while at < original.len() {
            let rest = &original[at..];
            let (ends_line, length) = match rest[0] {
                b'\n' | b'\r' => (true, 1),
                0x1b => match tokens::first(rest) {
                    Some((Token::Csi([.., b'A'..=b'H' | b'd' | b'f']), length)) => (true, length),
                    Some((Token::Csi(_) | Token::Escape(_), length)) => (false, length),
                    // A title or a link can hold a secret too.
                    _ => (true, rest.len().min(1 + usize::from(rest.get(1) == Some(&b']')))),
                },
                _ => {
                    let length = memchr::memchr3(b'\n', b'\r', 0x1b, rest).unwrap_or(rest.len());
                    joined.push(&rest[..length], at);
                    (false, length)
                }
            };
            if ends_line {
                joined.end_line(
                    rest[0] == b'\n'
                        && (at == 0 || original[..at].ends_with(b"\n") || original[..at].ends_with(b"\n\r")),
                    at,
                );
            }
            at += length;
        }
        joined
    }

    fn push(&mut self, piece: &[u8], at: usize) {
        let mut text = piece;
        while !text.first().is_some_and(u8::is_ascii_graphic)
            && self.is_break(self.text.len())
            && let Some(inner) = FRAMES.iter().find_map(|frame| text.strip_prefix(frame.as_bytes()))
        {
            text = inner;
        }
        if !text.is_empty() {
            self.pieces.push((self.text.len(), at + piece.len() - text.len()));
            self.text.extend_from_slice(text);
        }
    }

    /// Nothing is wrapped over a blank line.
    fn end_line(&mut self, is_blank: bool, at: usize) {
        while let Some(margin) = self.margin() {
            self.text.truncate(self.text.len() - margin);
        }
        while self.pieces.pop_if(|(start, _)| *start >= self.text.len()).is_some() {}
        if is_blank {
            self.push(b"\n", at);
        }
        if self.breaks.last() != Some(&self.text.len()) {
            self.breaks.push(self.text.len());
        }
    }

    /// The length of the frame or the clock at the end of the line.
    fn margin(&self) -> Option<usize> {
        let line = &self.text[self.breaks.last().copied().unwrap_or(0)..];
        let frames = if line.last()?.is_ascii_graphic() { &[][..] } else { &FRAMES };
        frames.iter().find(|frame| line.ends_with(frame.as_bytes())).map(|frame| frame.len()).or_else(|| {
            let clock = line.strip_suffix(b" AM").or(line.strip_suffix(b" PM")).unwrap_or(line);
            let [before @ .., b'0'..=b'9', b':', b'0'..=b'9', b'0'..=b'9'] = clock else { return None };
            let before =
                before.strip_suffix(b"1").or(before.strip_suffix(b"2")).or(before.strip_suffix(b"0")).unwrap_or(before);
            (before.is_empty() || before.ends_with(b"  ")).then_some(line.len() - before.len())
        })
    }

    /// The offset in the original of the byte at `at`.
    pub fn original(&self, at: usize) -> usize {
        let (start, original) = self.pieces[self.pieces.partition_point(|(start, _)| *start <= at) - 1];
        original + at - start
    }

    pub fn is_break(&self, at: usize) -> bool {
        self.breaks.last().is_some_and(|last| *last == at || (*last > at && self.breaks.binary_search(&at).is_ok()))
    }

    /// The length of the line that ends at `at`.
    pub fn line_length(&self, at: usize) -> usize {
        at - self.breaks[..self.breaks.partition_point(|end| *end < at)].last().unwrap_or(&0)
    }

    /// The end of the run of `wanted` bytes from `at`, within its line.
    pub fn run_end(&self, at: usize, wanted: impl Fn(u8) -> bool) -> usize {
        let line_end = self.breaks.get(self.breaks.partition_point(|end| *end <= at)).copied();
        at + self.text[at..line_end.unwrap_or(self.text.len())].iter().take_while(|byte| wanted(**byte)).count()
    }
}
