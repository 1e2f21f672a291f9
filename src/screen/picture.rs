//! A screen as someone else's terminal is to show it.
//!
//! A viewer gets what has changed since its last picture, never the program's own output. So a slow one only skips
//! pictures, and no query reaches its terminal, which would answer it a second time.

use std::fmt::Write;

use super::overdraw::is_narrow;
use super::tokens::Token;
use super::{Screen, Size};

/// Turns off every mode that a picture can turn on.
pub const PLAIN_MODES: &str =
    "\x1b>\x1b[?1l\x1b[?2004l\x1b[?9l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1005l\x1b[?1006l\x1b[0 q";

/// What a viewer has been sent.
#[derive(Default)]
pub struct Picture {
    rows: Vec<String>,
    modes: String,
    /// The run of [`Letters`], and how much of it is in the picture.
    letters: Option<(u64, usize)>,
    /// The cursor's row among `rows`, and how many letters would fit before it could wrap.
    cursor: (usize, usize),
}

/// The latest output, while that is a short run of printable ASCII, as the echo of typing is.
#[derive(Default)]
pub struct Letters {
    run: u64,
    text: Vec<u8>,
}

impl Letters {
    const MAX: usize = 256;

    pub fn take(&mut self, token: Token<'_>) {
        match token {
            Token::Text(text) if self.text.len() + text.len() <= Self::MAX && is_narrow(text) => self.text.extend(text),
            _ => self.end_run(),
        }
    }

    pub fn end_run(&mut self) {
        self.run += 1;
        self.text.clear();
    }
}

impl Screen {
    /// If all that is new is letters within the cursor's row, they are the drawing, and no cell need be read.
    fn draw_letters(&self, picture: &mut Picture) -> Option<String> {
        let (_, shown) =
            picture.letters.filter(|(run, _)| *run == self.letters.run && self.emulator.prints_plainly())?;
        let (text, (row, room)) = (str::from_utf8(&self.letters.text[shown..]).ok()?, picture.cursor);
        picture.cursor.1 = room.checked_sub(text.len())?;
        picture.letters = Some((self.letters.run, self.letters.text.len()));
        // No row is like this, so the next whole picture has it again.
        picture.rows[row] = "\0".into();
        Some(format!("{}{text}\x1b[m", self.modes().attributes_formatted()))
    }

    /// What brings `picture` up to date. A window that is too small shows the rows around the cursor.
    pub fn redraw(&mut self, picture: &mut Picture, window: Size) -> String {
        if let Some(drawing) = self.draw_letters(picture) {
            return drawing;
        }
        let letters = Some((self.letters.run, self.letters.text.len()));
        let grid = self.grid();
        let ((rows, cols), (row, col)) = (grid.size(), grid.cursor_position());
        let top = (row + 1).saturating_sub(window.rows.get());
        // At exactly its own width, vt100 would write each wrapped row to run on from the one above.
        let width = if window.cols >= cols { u16::MAX } else { window.cols.get() };
        let shown: Vec<String> =
            grid.rows_formatted(0, width).skip(top.into()).take(window.rows.min(rows).get().into()).collect();
        let mut drawing = String::from("\x1b[?25l");
        if shown.len() != picture.rows.len() {
            drawing += "\x1b[m\x1b[2J";
            picture.rows = vec![String::new(); shown.len()];
        }
        let infallible = "a string takes any write";
        for ((number, now), _) in (1..).zip(&shown).zip(&picture.rows).filter(|((_, now), before)| now != before) {
            write!(drawing, "\x1b[{number}H\x1b[m\x1b[K{now}").expect(infallible);
        }
        let modes = grid.input_mode_formatted();
        if modes != picture.modes {
            drawing.extend([PLAIN_MODES, &modes]);
        }
        let cursor = ((row - top).into(), cols.min(window.cols).get().saturating_sub(col + 1).into());
        *picture = Picture { rows: shown, modes, letters, cursor };
        write!(
            drawing,
            "\x1b[m\x1b[{};{}H{}",
            row - top + 1,
            col + 1,
            if grid.hide_cursor() { "" } else { "\x1b[?25h" }
        )
        .expect(infallible);
        drawing
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::screen::tests::{size, tricky_output};
    use crate::screen::tokens;
    use crate::seeded;

    proptest! {
        #![proptest_config(seeded(400))]

        #[test]
        fn a_viewer_sees_the_screen_through_any_output_and_resizing(
            steps in prop::collection::vec((tricky_output(), 2..8_u16, 10..24_u16, prop::collection::vec("[a-z ]{1,4}", 0..8)), 1..4),
        ) {
            let window = size(8, 24);
            let (mut screen, mut viewer, mut picture) = (Screen::new(size(5, 20)), Screen::new(window), Picture::default());
            for (output, rows, cols, typing) in steps {
                tokens::all(output.as_ref()).for_each(|token| drop(screen.apply(token)));
                screen.resize(size(rows, cols));
                for echo in [String::new()].into_iter().chain(typing) {
                    tokens::all(echo.as_ref()).for_each(|token| drop(screen.apply(token)));
                    let drawing = screen.redraw(&mut picture, window);
                    prop_assert!(tokens::all(drawing.as_bytes()).all(|token| viewer.apply(token).is_none()));
                    prop_assert_eq!(viewer.snapshot().text, screen.snapshot().text);
                    let (row, col) = screen.grid().cursor_position();
                    let before_cursor = |screen: &mut Screen| screen.grid().cell(row, col.checked_sub(1)?).map(|cell| (cell.fgcolor(), cell.bold()));
                    prop_assert!(!echo.ends_with(char::is_alphabetic) || before_cursor(&mut viewer) == before_cursor(&mut screen));
                }
            }
        }
    }
}
