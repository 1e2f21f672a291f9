//! Puts off emulating plain output until someone looks, by when most of a flood is off the screen or drawn over.

use super::emulator::Emulator;
use super::overdraw::{self, Cut, Pen, Stroke};
use super::tokens::{self, Token};

/// Bounds memory, and how long a look can take.
const MAX_BYTES: usize = if cfg!(test) { 256 } else { 256 << 10 };

/// [`Stroke`]s that the emulator has not had.
#[derive(Default)]
pub struct Backlog {
    bytes: Vec<u8>,
    /// The end of the last one that moves to another row without scrolling.
    last_jump: usize,
    /// The end of the last one that sets a colour.
    last_colour: usize,
    /// Has followed them all, if they have been drawing over each other.
    pen: Option<Pen>,
    /// The last switch of the cursor's visibility, which a spinner flips twice a frame.
    cursor_switch: Option<&'static [u8]>,
}

const CURSOR_SWITCHES: [&[u8]; 2] = [b"\x1b[?25h", b"\x1b[?25l"];

/// Titles, links and the switch that programs flip around each frame.
fn ignores_cells(token: Token<'_>) -> bool {
    matches!(token, Token::Osc(_) | Token::Csi(b"\x1b[?2026h" | b"\x1b[?2026l"))
}

impl Backlog {
    /// Keeps the token for later if it is a stroke. Otherwise brings the emulator up to date, if the token needs that.
    #[inline(always)]
    pub fn defer(&mut self, token: Token<'_>, emulator: &mut Emulator) -> bool {
        let (Some(stroke), Token::Text(bytes) | Token::Csi(bytes)) = (Stroke::of(token), token) else {
            let switch = CURSOR_SWITCHES.into_iter().find(|switch| token == Token::Csi(switch));
            let needs_cells = switch.is_none() && !ignores_cells(token);
            // Strokes on either side of it are joined, which must not mend a broken character.
            if needs_cells || tokens::whole_characters(&self.bytes) < self.bytes.len() {
                self.catch_up(emulator);
            }
            self.cursor_switch = switch.or(self.cursor_switch);
            return switch.is_some();
        };
        if self.bytes.len() > MAX_BYTES && !self.drop_scrolled(emulator) && !self.drop_overdrawn(emulator) {
            self.catch_up(emulator);
        }
        self.bytes.extend_from_slice(bytes);
        match stroke {
            Stroke::Down(_) | Stroke::To { .. } => self.last_jump = self.bytes.len(),
            Stroke::Colour => self.last_colour = self.bytes.len(),
            _ => {}
        }
        if let Some(pen) = &mut self.pen {
            pen.follow(stroke, self.bytes.len(), emulator.screen());
        }
        true
    }

    /// Forgets what the rest would push off the screen. Returns whether that was half of it.
    #[cold]
    fn drop_scrolled(&mut self, emulator: &mut Emulator) -> bool {
        // One screen of rows takes the cursor to the bottom, and another pushes out all that was there.
        let (rows, cols) = emulator.screen().size();
        let (rows, cols, bytes) = (2 * usize::from(rows.get()) + 1, usize::from(cols.get()), &self.bytes);
        // In one endless line of narrow characters, whole rows can go.
        let whole_rows = || {
            bytes.len().checked_sub(rows * cols).filter(|_| overdraw::is_narrow(bytes)).map(|spare| spare / cols * cols)
        };
        let mut line_ends =
            memchr::memrchr_iter(b'\n', bytes).filter_map(|at| at.checked_sub(1)).filter(|at| bytes[*at] == b'\r');
        let cut = line_ends.nth(rows).or_else(whole_rows);
        cut.is_some_and(|cut| cut >= self.last_jump && emulator.scrolls_whole() && self.forget(cut, emulator))
    }

    /// Forgets what the rest would draw over. Returns whether that was half of it.
    #[cold]
    fn drop_overdrawn(&mut self, emulator: &mut Emulator) -> bool {
        if !emulator.prints_plainly() || !emulator.scrolls_whole() {
            return false;
        }
        let pen = self.pen.take().unwrap_or_else(|| Pen::after(&self.bytes, emulator.screen()));
        let Some(Cut { offset, row }) = pen.cut() else { return false };
        emulator.parser.process(format!("\x1b[{}H", row + 1).as_bytes());
        let is_half = self.forget(offset, emulator);
        self.pen = is_half.then(|| Pen::after(&self.bytes, emulator.screen()));
        is_half
    }

    /// Keeps only the colour of what is before `cut`. Returns whether that was half of it.
    fn forget(&mut self, cut: usize, emulator: &mut Emulator) -> bool {
        let unseen = &self.bytes[..cut.min(self.last_colour)];
        let last_reset = memchr::memrchr_iter(0x1b, unseen)
            .find(|at| matches!(unseen[*at + 1..], [b'[', b'm', ..] | [b'[', b'0', b'm', ..]));
        tokens::all(&unseen[last_reset.unwrap_or(0)..])
            .filter(|token| Stroke::of(*token) == Some(Stroke::Colour))
            .for_each(|colour| emulator.apply(colour));
        self.bytes.drain(..cut);
        self.last_jump = self.last_jump.saturating_sub(cut);
        (self.last_colour, self.pen) = (self.last_colour.saturating_sub(cut), None);
        cut >= self.bytes.len()
    }

    pub fn catch_up(&mut self, emulator: &mut Emulator) {
        self.cursor_switch.take().into_iter().for_each(|switch| emulator.apply(Token::Csi(switch)));
        if self.bytes.is_empty() {
            return;
        }
        let is_flooded = self.drop_scrolled(emulator);
        // Or a broken last character would look unfinished.
        self.bytes.push(0);
        tokens::all(&self.bytes).for_each(|token| emulator.apply(token));
        self.bytes.clear();
        (self.last_jump, self.last_colour, self.pen) = (0, 0, None);
        self.bytes.shrink_to(if is_flooded { usize::MAX } else { 4 << 10 });
    }
}
