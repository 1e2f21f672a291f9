//! vt100, fed whole tokens, with what it lacks or trips over rewritten on the way in.

use std::num::NonZeroU16;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use unicode_width::UnicodeWidthChar;

use super::tokens::Token;

/// Widens the character before it, on which vt100 panics in the last column.
const EMOJI_SELECTOR: char = '\u{fe0f}';
/// DEC special graphics for `` ` `` to `~`.
const LINE_DRAWING: [char; 31] = [
    '◆', '▒', '␉', '␌', '␍', '␊', '°', '±', '␤', '␋', '┘', '┐', '┌', '└', '┼', '⎺', '⎻', '─', '⎼', '⎽', '├', '┤', '┴',
    '┬', '│', '≤', '≥', 'π', '≠', '£', '·',
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub rows: NonZeroU16,
    pub cols: NonZeroU16,
}

impl Size {
    pub const DEFAULT: Self = Self { rows: NonZeroU16::new(40).unwrap(), cols: NonZeroU16::new(120).unwrap() };
    pub const COLS: RangeInclusive<u16> = 10..=1000;
    pub const ROWS: RangeInclusive<u16> = 2..=500;

    pub fn within_limits(self) -> Self {
        let clamp = |length: NonZeroU16, limits: RangeInclusive<u16>| {
            NonZeroU16::new(length.get().clamp(*limits.start(), *limits.end())).unwrap_or(length)
        };
        Self { rows: clamp(self.rows, Self::ROWS), cols: clamp(self.cols, Self::COLS) }
    }
}

/// Modes that vt100 does not implement.
#[derive(Clone, Copy, Default, PartialEq)]
struct Modes {
    line_drawing: bool,
    insert: bool,
    no_wrap: bool,
}

pub struct Emulator<C: vt100::Callbacks = ()> {
    pub parser: vt100::Parser<C>,
    modes: Modes,
    /// For the primary and the alternate screen, whether only a part of it scrolls.
    has_region: [bool; 2],
}

impl<C: vt100::Callbacks> Emulator<C> {
    /// No scrollback: the log on disk is the history.
    pub fn new(size: Size, callbacks: C) -> Self {
        Self {
            parser: vt100::Parser::new_with_callbacks(size.rows, size.cols, 0, callbacks),
            modes: Modes::default(),
            has_region: [false; 2],
        }
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.parser.screen()
    }

    /// Whether enough lines of text would push everything that is now on screen off it.
    pub fn scrolls_whole(&self) -> bool {
        !self.modes.no_wrap && !self.has_region[usize::from(self.screen().alternate_screen())]
    }

    /// Whether text is put on the screen as by a terminal that has just been reset.
    pub fn prints_plainly(&self) -> bool {
        self.modes == Modes::default()
    }

    pub fn apply(&mut self, token: Token<'_>) {
        match token {
            Token::Text(text) => self.print(text),
            Token::Csi(sequence) | Token::Escape(sequence) => self.control(sequence),
            Token::Osc(_) | Token::Dcs(_) | Token::Ignored => {}
        }
    }

    fn control(&mut self, sequence: &[u8]) {
        match &sequence[1..] {
            b"[s" => self.parser.process(b"\x1b7"),
            b"[u" => self.parser.process(b"\x1b8"),
            b"D" => self.parser.process(b"\n"),
            b"E" => self.parser.process(b"\r\n"),
            [b'(', charset] => self.modes.line_drawing = *charset == b'0',
            [b'[', b'4', switch @ (b'h' | b'l')] => self.modes.insert = *switch == b'h',
            [b'[', b'?', b'7', switch @ (b'h' | b'l')] => self.modes.no_wrap = *switch == b'l',
            [b'[', bounds @ .., b'r'] => {
                let whole = bounds.is_empty() || bounds == format!("1;{}", self.screen().size().0).as_bytes();
                self.has_region[usize::from(self.screen().alternate_screen())] = !whole;
                self.parser.process(sequence);
            }
            // Programs repeat a character within a row; a few bytes must not become screens of text.
            [b'[', count @ .., b'b'] if count.len() > 3 => self.parser.process(b"\x1b[999b"),
            b"c" | b"[!p" => {
                self.modes = Modes::default();
                self.parser.process(sequence);
            }
            _ => self.parser.process(sequence),
        }
    }

    fn print(&mut self, text: &[u8]) {
        if self.prints_plainly() && text.is_ascii() {
            return self.parser.process(text);
        }
        let text = String::from_utf8_lossy(text);
        let modes = self.modes;
        let special = |character| character == EMOJI_SELECTOR || modes != Modes::default();
        let mut plain_from = 0;
        for (at, character) in text.char_indices().filter(|(_, character)| special(*character)) {
            self.parser.process(text[plain_from..at].as_bytes());
            self.print_special(character);
            plain_from = at + character.len_utf8();
        }
        self.parser.process(text[plain_from..].as_bytes());
    }

    fn print_special(&mut self, mut character: char) {
        let cols = self.screen().size().1.get();
        let at_margin = self.screen().cursor_position().1 >= cols;
        if character == EMOJI_SELECTOR && at_margin {
            return;
        }
        if self.modes.line_drawing && ('`'..='~').contains(&character) {
            character = LINE_DRAWING[character as usize - '`' as usize];
        }
        if let Some(width @ 1..) = character.width() {
            if self.modes.no_wrap && at_margin {
                self.parser.process(format!("\x1b[{}G", usize::from(cols) + 1 - width).as_bytes());
            }
            if self.modes.insert {
                self.parser.process(format!("\x1b[{width}@").as_bytes());
            }
        }
        self.parser.process(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
}
