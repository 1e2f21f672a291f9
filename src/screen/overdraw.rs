//! Finds how much of a progress display's output its later frames draw over.

use unicode_width::UnicodeWidthChar;

use super::tokens::{self, Token};

/// Output that can change nothing but cells, the cursor's place and the current colour.
#[derive(Clone, Copy, PartialEq)]
pub enum Stroke<'a> {
    Text(&'a [u8]),
    Return,
    Colour,
    EraseRest,
    EraseRow,
    /// By this many rows, up if negative.
    Down(i16),
    /// From 0.
    To {
        row: i16,
        col: i16,
    },
}

impl<'a> Stroke<'a> {
    #[inline(always)]
    pub fn of(token: Token<'a>) -> Option<Self> {
        let Token::Csi([_, _, sequence @ ..]) = token else {
            return if let Token::Text(text) = token { Some(Self::Text(text)) } else { None };
        };
        match sequence {
            b"m" | [b'0'..=b'9' | b';', .., b'm'] => Some(Self::Colour),
            b"K" | b"0K" => Some(Self::EraseRest),
            b"2K" => Some(Self::EraseRow),
            b"G" | b"1G" => Some(Self::Return),
            [rows @ .., b'A'] => Some(Self::Down(-count(rows)?)),
            [rows @ .., b'B'] => Some(Self::Down(count(rows)?)),
            [place @ .., b'H'] => {
                let mut counts = place.splitn(2, |byte| *byte == b';').map(count);
                Some(Self::To { row: counts.next()?? - 1, col: counts.next().unwrap_or(Some(1))? - 1 })
            }
            _ => None,
        }
    }
}

/// A sequence's parameter, in which nothing and 0 mean 1.
fn count(digits: &[u8]) -> Option<i16> {
    let is_count = digits.len() <= 3 && digits.iter().all(u8::is_ascii_digit);
    is_count.then(|| digits.iter().fold(0, |count, digit| count * 10 + i16::from(digit - b'0')).max(1))
}

/// A place in the output where the cursor is at the start of `row`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cut {
    pub offset: usize,
    pub row: u16,
}

#[derive(Clone, Copy)]
struct Row {
    /// How many columns have been painted. Erasing counts one more, since it also ends a wrap.
    reach: u16,
    /// The output from here on paints all of those.
    repainted_from: Cut,
}

/// Follows the cursor without painting, up to a wrap, a scroll, or whatever else takes an emulator.
pub struct Pen {
    is_lost: bool,
    cols: u16,
    row: u16,
    col: u16,
    last_cut: Cut,
    rows: Vec<Option<Row>>,
    /// Whether every cell to the left has been painted since `last_cut`.
    is_unbroken: bool,
}

impl Pen {
    /// One that has followed `strokes` on `screen`, which must be in its plain modes.
    pub fn after(strokes: &[u8], screen: &vt100::Screen) -> Self {
        let ((rows, cols), (row, col)) = (screen.size(), screen.cursor_position());
        let (last_cut, rows) = (Cut { offset: 0, row }, vec![None; rows.get().into()]);
        let mut pen = Self { is_lost: false, cols: cols.get(), row, col, last_cut, rows, is_unbroken: col == 0 };
        let mut offset = 0;
        while let Some((token, length)) = tokens::first(&strokes[offset..]).filter(|_| !pen.is_lost) {
            offset += length;
            match Stroke::of(token) {
                Some(stroke) => pen.follow(stroke, offset, screen),
                None => pen.is_lost = true,
            }
        }
        pen.is_lost |= offset < strokes.len();
        pen
    }

    /// Takes the stroke that ends at `end`. The screen is as it was before the first.
    #[inline]
    pub fn follow(&mut self, stroke: Stroke<'_>, end: usize, screen: &vt100::Screen) {
        self.is_lost = self.is_lost || self.step(stroke, end, screen).is_none();
    }

    /// The last place from which the strokes leave the screen as all of them would.
    pub fn cut(&self) -> Option<Cut> {
        self.rows.iter().flatten().map(|row| row.repainted_from).min().filter(|cut| cut.offset > 0)
    }

    #[inline]
    fn step(&mut self, stroke: Stroke<'_>, end: usize, screen: &vt100::Screen) -> Option<()> {
        match stroke {
            Stroke::Colour => Some(()),
            Stroke::EraseRest if self.col == self.cols => None,
            Stroke::EraseRest => self.paint(self.cols + 1, self.is_unbroken, screen),
            Stroke::EraseRow => self.paint(self.cols + 1, true, screen),
            Stroke::Return => self.go(0, 0, end),
            Stroke::Down(rows) => self.go(rows, self.col, end),
            Stroke::To { row, col } => {
                self.row = 0;
                self.go(row, u16::try_from(col).ok().filter(|col| *col < self.cols)?, end)
            }
            Stroke::Text(text) => {
                let mut start = 0;
                for at in memchr::memchr2_iter(b'\r', b'\n', text) {
                    self.write(&text[std::mem::replace(&mut start, at + 1)..at], screen)?;
                    let (rows, col) = if text[at] == b'\r' { (0, 0) } else { (1, self.col) };
                    self.go(rows, col, end - (text.len() - start))?;
                }
                self.write(&text[start..], screen)
            }
        }
    }

    fn go(&mut self, down: i16, col: u16, offset: usize) -> Option<()> {
        self.row = self.row.checked_add_signed(down).filter(|row| usize::from(*row) < self.rows.len())?;
        (self.col, self.is_unbroken) = (col, col == 0);
        if col == 0 {
            self.last_cut = Cut { offset, row: self.row };
        }
        Some(())
    }

    fn write(&mut self, text: &[u8], screen: &vt100::Screen) -> Option<()> {
        if text.is_empty() {
            return Some(());
        }
        let width = if is_narrow(text) { text.len() } else { bar_width(text).or_else(|| width(text))? };
        self.col = u16::try_from(usize::from(self.col) + width).ok().filter(|col| *col <= self.cols)?;
        self.paint(self.col, self.is_unbroken, screen)
    }

    fn paint(&mut self, reach: u16, from_row_start: bool, screen: &vt100::Screen) -> Option<()> {
        let row = &mut self.rows[usize::from(self.row)];
        // Covering half of a wide character blanks the cell after, in the colour of whoever was first.
        let splits = || screen.cell(self.row, reach).is_some_and(|cell| cell.is_wide_continuation());
        match row {
            _ if row.is_none_or(|row| reach > row.reach) && splits() => return None,
            Some(row) if !from_row_start || reach < row.reach => row.reach = row.reach.max(reach),
            _ => *row = Some(Row { reach, repainted_from: self.last_cut }),
        }
        Some(())
    }
}

/// Whether every byte takes one cell. Without an early exit, this looks at many at once.
pub fn is_narrow(text: &[u8]) -> bool {
    text.iter().fold(true, |all, byte| all & (b' '..=b'~').contains(byte))
}

/// The same as [`width`] without decoding, if all is ASCII or the lines, blocks and Braille of bars and spinners.
fn bar_width(text: &[u8]) -> Option<usize> {
    let length = u16::try_from(text.len()).ok()?;
    let narrow: u16 = text.iter().map(|byte| u16::from((b' '..=b'~').contains(byte))).sum();
    let is_drawing = |((first, second), third): ((&u8, &u8), &u8)| {
        (*first == 0xe2) & ((0x94..=0x96).contains(second) | (second & 0xfc == 0xa0)) & (third & 0xc0 == 0x80)
    };
    let drawings: u16 = text.iter().zip(text.get(1..)?).zip(text.get(2..)?).map(is_drawing).map(u16::from).sum();
    (narrow + 3 * drawings == length).then_some((narrow + drawings).into())
}

/// `None` unless each character has cells of its own.
fn width(text: &[u8]) -> Option<usize> {
    let cells = |character: char| character.width().filter(|width| (1..=2).contains(width) && character < '\u{fffd}');
    str::from_utf8(text).ok()?.chars().map(cells).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    #[test]
    fn a_bar_is_as_wide_as_its_characters() {
        assert_eq!(bar_width("⠙ 5%|█▌─|".as_bytes()), Some(9));
        for character in ('\u{2000}'..'\u{3000}').map(String::from) {
            assert!(bar_width(character.as_bytes()).is_none_or(|cells| width(character.as_bytes()) == Some(cells)));
        }
        let byte = prop::sample::select(&b"a\t\x7f\x80\x88\x96\x97\xa0\xe2\xe2"[..]);
        let piece = prop_oneof![byte.prop_map(|byte| vec![byte]), "[a█⠙─]{0,9}".prop_map(String::into_bytes)];
        proptest!(seeded(3000), |(pieces in prop::collection::vec(piece, 0..6))| {
            let text = pieces.concat();
            prop_assert!(bar_width(&text).is_none_or(|cells| width(&text) == Some(cells)));
        });
    }
}
