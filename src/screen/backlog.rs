//! Puts off emulating plain output until someone looks, by when most of a flood has scrolled away unseen.

use super::emulator::Emulator;
use super::tokens::{self, Token};

/// Bounds memory, and how long a look can take.
const MAX_BYTES: usize = if cfg!(test) { 256 } else { 256 << 10 };

/// Text and colours, which can change nothing but the rows that they land on and the current colour.
#[derive(Default)]
pub struct Backlog(Vec<u8>);

fn is_colour(token: Token<'_>) -> bool {
    matches!(token, Token::Csi([_, b'[', b'0'..=b'9' | b';' | b'm', ..])) && matches!(token, Token::Csi([.., b'm']))
}

impl Backlog {
    /// Keeps the token for later if it is plain. Otherwise brings the emulator up to date for it.
    pub fn defer(&mut self, token: Token<'_>, emulator: &mut Emulator) -> bool {
        let plain = match token {
            Token::Text(bytes) | Token::Csi(bytes @ b"\x1b[K") => Some(bytes),
            Token::Csi(bytes) if is_colour(token) => Some(bytes),
            _ => None,
        };
        if plain.is_none() || (self.0.len() > MAX_BYTES && !self.drop_unseen(emulator)) {
            self.catch_up(emulator);
        }
        plain.inspect(|bytes| self.0.extend_from_slice(bytes)).is_some()
    }

    /// Forgets all but the colour of what the rest would push off the screen. Returns whether that was half of it.
    fn drop_unseen(&mut self, emulator: &mut Emulator) -> bool {
        // One screen of rows takes the cursor to the bottom, and another pushes out all that was there.
        let (rows, cols) = emulator.screen().size();
        let (rows, cols) = (2 * usize::from(rows.get()) + 1, usize::from(cols.get()));
        // In one endless line of narrow characters, whole rows can go.
        let is_one_line = || self.0.iter().fold(true, |all, byte| all & (b' '..=b'~').contains(byte));
        let whole_rows =
            || self.0.len().checked_sub(rows * cols).filter(|_| is_one_line()).map(|spare| spare / cols * cols);
        let mut line_ends =
            memchr::memrchr_iter(b'\n', &self.0).filter_map(|at| at.checked_sub(1)).filter(|at| self.0[*at] == b'\r');
        let Some(cut) = line_ends.nth(rows).or_else(whole_rows).filter(|_| emulator.scrolls_whole()) else {
            return false;
        };
        let unseen = &self.0[..cut];
        let last_reset = memchr::memrchr_iter(0x1b, unseen)
            .find(|at| matches!(unseen[*at + 1..], [b'[', b'm', ..] | [b'[', b'0', b'm', ..]));
        tokens::all(&unseen[last_reset.unwrap_or(0)..])
            .filter(|token| is_colour(*token))
            .for_each(|colour| emulator.apply(colour));
        self.0.drain(..cut);
        cut >= self.0.len()
    }

    pub fn catch_up(&mut self, emulator: &mut Emulator) {
        if self.0.is_empty() {
            return;
        }
        let is_flooded = self.drop_unseen(emulator);
        // Or a broken last character would look unfinished.
        self.0.push(0);
        tokens::all(&self.0).for_each(|token| emulator.apply(token));
        self.0.clear();
        self.0.shrink_to(if is_flooded { usize::MAX } else { 4 << 10 });
    }
}
