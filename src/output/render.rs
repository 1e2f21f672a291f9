//! Raw output as a person would have seen it: no escapes, wraps joined, only the last frame of a redraw.
//!
//! Most lines are only text and colour, and the emulator could do nothing to
//! them but lose their tabs, so they skip it.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use vt100::capture::{BasicFormattedCaptureState, RowContents, basic_formatted_to_plain};

use crate::screen::Size;
use crate::screen::emulator::Emulator;
use crate::screen::tokens::{self, Token};

/// A line of text, and the number of the log line that drew it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line(pub u64, pub String);

/// Renders `raw`, which starts on log line `first`. A final newline adds no line.
pub fn render(raw: &[u8], first: u64, size: Size) -> Vec<Line> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', raw).map(|newline| newline + 1).chain([raw.len()]);
    let pieces: Vec<&[u8]> =
        ends.map(|end| &raw[std::mem::replace(&mut start, end)..end]).filter(|piece| !piece.is_empty()).collect();
    let pieces = || (first..).zip(pieces.iter().copied());
    let plain: Vec<Option<String>> = pieces().map(|(_, piece)| plain_text(piece)).collect();
    let drawn = || pieces().zip(&plain).filter(|(_, plain)| plain.is_none()).map(|(piece, _)| piece);
    let index = |number: u64| (number - first) as usize;

    if drawn().any(|(_, piece)| tokens::all(piece).any(reaches_other_lines)) {
        let mut lines = emulate(pieces(), size);
        for Line(number, text) in &mut lines {
            if let Some(exact) = &plain[index(*number)]
                && exact.split_whitespace().eq(text.split_whitespace())
            {
                text.clone_from(exact);
            }
        }
        return lines;
    }
    let emulated = emulate(drawn(), size);
    let mut lines: Vec<Line> =
        (first..).zip(plain).map(|(number, text)| Line(number, text.unwrap_or_default())).collect();
    for Line(number, text) in emulated {
        lines[index(number)].1.push_str(&text);
    }
    if !raw.ends_with(b"\n") {
        lines.pop_if(|Line(_, text)| text.is_empty());
    }
    lines
}

pub fn join<'a>(lines: impl IntoIterator<Item = &'a Line>) -> String {
    lines.into_iter().map(|Line(_, text)| text.as_str()).collect::<Vec<_>>().join("\n")
}

/// The line's text, unless something on it moves the cursor back or draws.
fn plain_text(line: &[u8]) -> Option<String> {
    let is_control = |byte: &u8| byte.is_ascii_control() && *byte != b'\t';
    // Most lines have nothing to take out. Without an early exit, this looks at many bytes at once.
    if let Some(text) =
        line.strip_suffix(b"\r\n").filter(|text| !text.iter().fold(false, |any, byte| any | is_control(byte)))
    {
        return Some(str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text).into(), Into::into));
    }
    let mut text = Vec::with_capacity(line.len());
    let mut returned = false;
    for token in tokens::all(line) {
        match token {
            Token::Text(bytes) => {
                for run in bytes.split_inclusive(is_control) {
                    let (printed, control) = match run.split_last() {
                        Some((last, printed)) if is_control(last) => (printed, *last),
                        _ => (run, 0),
                    };
                    if (returned && !printed.is_empty()) || matches!(control, 0x08 | 0x0b | 0x0c) {
                        return None;
                    }
                    text.extend_from_slice(printed);
                    returned |= control == b'\r' && !text.is_empty();
                }
            }
            Token::Csi(b"\x1b[K" | b"\x1b[0K") if !returned => {}
            Token::Csi([.., b'm' | b'h' | b'l' | b'n' | b'c' | b'q' | b'p' | b't']) | Token::Escape(_)
                if !reaches_other_lines(token) => {}
            Token::Csi(_) | Token::Escape(_) => return None,
            Token::Osc(_) | Token::Dcs(_) | Token::Ignored => {}
        }
    }
    Some(String::from_utf8_lossy(&text).into_owned())
}

/// Whether the token leaves its line, or sets a mode that changes later ones.
fn reaches_other_lines(token: Token<'_>) -> bool {
    match token {
        Token::Csi([_, _, mode @ .., b'h' | b'l']) => matches!(mode, b"4" | b"?7" | b"?47" | b"?1049"),
        Token::Csi([.., end]) => b"ABEFHJLMSTdfrsu".contains(end),
        Token::Escape([_, rest @ ..]) => matches!(rest, b"7" | b"8" | b"D" | b"E" | b"M" | b"c" | b"(0"),
        _ => false,
    }
}

/// Collects rows as they leave the top of the screen.
#[derive(Default)]
struct Scrolled {
    lines: Vec<Line>,
    /// For each row on screen, the log line that last began on it, or 0.
    row_numbers: VecDeque<u64>,
    /// The number for a row that no log line began on.
    last_number: u64,
    /// The log lines so far that have moved to other rows.
    redrawing: Vec<u64>,
    capture: BasicFormattedCaptureState,
}

impl vt100::Callbacks for Scrolled {
    fn on_scroll(&mut self, row: RowContents<'_>, alternate_screen: bool) {
        if alternate_screen {
            return;
        }
        self.row_numbers.push_back(0);
        self.last_number = self.last_number.max(self.row_numbers.pop_front().unwrap_or_default());
        let mut formatted = String::new();
        row.write_formatted_basic(&mut formatted, &mut self.capture).expect("a string takes any write");
        let text = basic_formatted_to_plain(formatted.trim_start_matches('\n'));
        // Progress libraries end a line by padding it to the margin, and may print a whole log without a newline.
        let is_padded = |number, text: &str| text.ends_with("  ") && self.redrawing.binary_search(&number).is_ok();
        match self.lines.last_mut() {
            Some(Line(number, wrapped)) if !formatted.starts_with('\n') && !is_padded(*number, wrapped) => {
                wrapped.extend(text)
            }
            _ => self.lines.push(Line(self.last_number, text.collect())),
        }
    }
}

fn emulate<'a>(pieces: impl Iterator<Item = (u64, &'a [u8])>, size: Size) -> Vec<Line> {
    let mut pieces = pieces.peekable();
    let Some(&(last_number, _)) = pieces.peek() else { return Vec::new() };
    let row_numbers = vec![0; size.rows.get().into()].into();
    let mut emulator = Emulator::new(size, Scrolled { row_numbers, last_number, ..Scrolled::default() });
    for (number, piece) in pieces {
        if tokens::all(piece).any(reaches_other_lines) {
            emulator.parser.callbacks_mut().redrawing.push(number);
        }
        if !emulator.screen().alternate_screen() {
            let row = emulator.screen().cursor_position().0;
            emulator.parser.callbacks_mut().row_numbers[row.into()] = number;
        }
        for token in tokens::all(piece) {
            // What a `clear` wipes was still printed, and may be the failure that someone looks for.
            if token == Token::Csi(b"\x1b[2J") && !emulator.screen().alternate_screen() {
                let (row, col) = emulator.screen().cursor_position();
                scroll_out(&mut emulator);
                emulator.parser.process(format!("\x1b[{};{}H", row + 1, col + 1).as_bytes());
                emulator.parser.callbacks_mut().row_numbers[row.into()] = number;
            }
            emulator.apply(token);
        }
    }
    emulator.parser.process(b"\x1b[?47l");
    scroll_out(&mut emulator);
    let mut lines = std::mem::take(&mut emulator.parser.callbacks_mut().lines);
    lines.iter_mut().for_each(|Line(_, text)| text.truncate(text.trim_end().len()));
    lines
}

/// Collects what is on the screen, through the same path as the rows before it.
fn scroll_out(emulator: &mut Emulator<Scrolled>) {
    let rows = emulator.screen().size().0;
    emulator.parser.process(format!("\x1b[m\x1b[r\x1b[{rows}H{}", "\n".repeat(rows.get().into())).as_bytes());
    while emulator.parser.callbacks_mut().lines.pop_if(|Line(_, text)| text.trim_end().is_empty()).is_some() {}
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::screen::tests::{size, tricky_output};
    use crate::seeded;

    fn text(raw: &str) -> String {
        join(&render(raw.as_bytes(), 1, size(5, 20)))
    }

    #[test]
    fn plain_output_is_exact() {
        assert_eq!(
            text("\ra\tb  \r\r\n\r\n\x1b[1;31m\x1b[Kred\x1b[m\x1b[K\r\nno newline"),
            "a\tb  \n\nred\nno newline"
        );
        assert_eq!(text(&format!("{}\r\n\x1b]133;A\x07", "long ".repeat(50))), "long ".repeat(50));
    }

    #[test]
    fn only_the_last_frame_of_a_redraw_is_kept() {
        assert_eq!(text("a\tb\r\n 10%\r 50%\r100%\r\n\r\x1b[K\r\ndone\r\n"), "a\tb\n100%\n\ndone");
        assert_eq!(text("a\tb\r\none 1\r\ntwo 1\r\n\x1b[2Aone 2\r\ntwo 2\r\n"), "a\tb\none 2\ntwo 2");
        assert_eq!(text("before\r\n\x1b[?1049hfull\r\nscreen\x1b[?1049lafter\r\n"), "before\nafter");
    }

    #[test]
    fn what_was_cleared_is_kept() {
        assert_eq!(text("FAILED\r\n\x1b[H\x1b[2J\x1b[3Jafter\r\n"), "FAILED\nafter");
    }

    #[test]
    fn lines_that_a_progress_bar_pads_to_the_margin_stay_apart() {
        let bar = format!("{:20}{:20}\r\x1b[1A", "bar", "more");
        assert_eq!(text(&format!("{bar}{:20}{bar}{:20}{:20}{:20}", "one", "two", "", "")), "one\ntwo");
    }

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn any_output_renders_with_ordered_numbers(raw in tricky_output()) {
            let lines = render(&raw, 7, size(4, 12));
            prop_assert!(lines.is_sorted_by_key(|line| line.0) && lines.iter().all(|line| line.0 >= 7));
            prop_assert!(!join(&lines).contains(['\x1b', '\r']));
        }

        #[test]
        fn skipping_the_emulator_changes_nothing(raw in "(([a-z日]{1,30}|\r|\x1b\\[31m|\x1b\\[K|\x07){0,5}\r\n){1,20}") {
            let size = size(4, 200);
            let emulated = emulate((1..).zip(raw.as_bytes().split_inclusive(|byte| *byte == b'\n')), size);
            let rendered = join(&render(raw.as_bytes(), 1, size));
            prop_assert_eq!(rendered.trim_end(), join(&emulated));
        }
    }
}
