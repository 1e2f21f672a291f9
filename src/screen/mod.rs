//! A terminal's screen, as a pure function of its output.
//!
//! Output passes through [`tokens`], then [`emulator`]; together they are the
//! filter that keeps vt100 from unbounded input and from its own gaps.

mod backlog;
pub mod emulator;
pub mod keys;
mod overdraw;
pub mod picture;
mod queries;
mod styled;
pub mod tokens;

use serde::{Deserialize, Serialize};

use backlog::Backlog;
use emulator::Emulator;
pub use emulator::Size;
use tokens::Token;

/// Marks the cursor in [`Snapshot::composer`].
const CARET: char = '‸';
/// Stands there for a run of dim text.
const DIM: char = '░';

pub struct Screen {
    emulator: Emulator,
    backlog: Backlog,
    letters: picture::Letters,
    title: String,
    status: String,
    mid_frame: bool,
}

/// What a screen showed at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The rows, without trailing blanks.
    pub text: String,
    /// The cursor's row and its two neighbours, with [`CARET`] at the cursor and
    /// [`DIM`] for dim text, which is how programs draw placeholders and suggestions.
    pub composer: String,
    pub title: String,
    /// The program's own last OSC 7501 report, such as `state=idle:app=name`.
    pub status: String,
    pub alternate: bool,
}

impl Snapshot {
    pub fn trimmed(&self) -> String {
        trimmed(&self.text)
    }
}

/// The text with runs of blank rows closed up.
pub fn trimmed(text: &str) -> String {
    let mut rows: Vec<&str> = text.trim_matches('\n').lines().collect();
    rows.dedup_by(|row, before| row.is_empty() && before.is_empty());
    rows.join("\n")
}

impl Screen {
    pub fn new(size: Size) -> Self {
        Self {
            emulator: Emulator::new(size, ()),
            backlog: Backlog::default(),
            letters: picture::Letters::default(),
            title: String::new(),
            status: String::new(),
            mid_frame: false,
        }
    }

    /// Returns the reply to type, if the token was a query.
    // A progress display has a token in every eight bytes, so the way to the backlog is one inlined loop.
    #[inline(always)]
    pub fn apply(&mut self, token: Token<'_>) -> Option<String> {
        self.letters.take(token);
        if self.backlog.defer(token, &mut self.emulator) { None } else { self.apply_now(token) }
    }

    #[inline(never)]
    fn apply_now(&mut self, token: Token<'_>) -> Option<String> {
        let reply = queries::reply(token, self.emulator.screen());
        match token {
            _ if reply.is_some() => {}
            Token::Csi(b"\x1b[?2026h") => self.mid_frame = true,
            Token::Csi(b"\x1b[?2026l") => self.mid_frame = false,
            Token::Osc(command) => self.note(&String::from_utf8_lossy(command)),
            _ => self.emulator.apply(token),
        }
        reply
    }

    fn note(&mut self, command: &str) {
        match command.split_once(';') {
            Some(("0" | "2", title)) => title.clone_into(&mut self.title),
            // A report with an id is about a sub-task, not about the program.
            Some(("7501", report)) if report.split(':').any(|field| field.starts_with("id=")) => {}
            Some(("7501", report)) if report.split(':').any(|field| field == "state=clear") => self.status.clear(),
            Some(("7501", report)) => report.clone_into(&mut self.status),
            _ => {}
        }
    }

    /// The terminal's modes, which deferred output never changes. Its cells and cursor may be behind.
    pub fn modes(&self) -> &vt100::Screen {
        self.emulator.screen()
    }

    fn grid(&mut self) -> &vt100::Screen {
        self.backlog.catch_up(&mut self.emulator);
        self.emulator.screen()
    }

    pub fn size(&self) -> Size {
        let (rows, cols) = self.modes().size();
        Size { rows, cols }
    }

    pub fn resize(&mut self, size: Size) {
        self.letters.end_run();
        self.backlog.catch_up(&mut self.emulator);
        self.emulator.parser.screen_mut().set_size(size.rows, size.cols);
    }

    /// Whether the program has said that it is half way through drawing.
    pub fn mid_frame(&self) -> bool {
        self.mid_frame
    }

    /// The text before the cursor, on its line: a prompt, if the program is waiting.
    pub fn before_cursor(&mut self) -> String {
        let grid = self.grid();
        let (row, col) = grid.cursor_position();
        let first = (0..row).rev().take_while(|above| grid.row_wrapped(*above)).last().unwrap_or(row);
        grid.contents_between(first, 0, row, col)
    }

    /// All the text before the cursor and after it, with wrapped rows joined.
    pub fn around_cursor(&mut self) -> (String, String) {
        let grid = self.grid();
        let ((row, col), (rows, cols)) = (grid.cursor_position(), grid.size());
        let after = grid.contents_between(row, col, rows.get() - 1, cols.get());
        (grid.contents_between(0, 0, row, col), after.trim_end().into())
    }

    pub fn snapshot(&mut self) -> Snapshot {
        let (title, status) = (self.title.clone(), self.status.clone());
        let grid = self.grid();
        let rows: Vec<String> = grid.rows(0, grid.size().1.get()).map(|row| row.trim_end().to_owned()).collect();
        let row = grid.cursor_position().0;
        let around = [row.checked_sub(1), Some(row), Some(row + 1)];
        Snapshot {
            text: rows.join("\n").trim_end().to_owned(),
            composer: around.map(|row| row.map(|row| composer_row(grid, row)).unwrap_or_default()).join("\n"),
            title,
            status,
            alternate: grid.alternate_screen(),
        }
    }
}

fn composer_row(grid: &vt100::Screen, row: u16) -> String {
    let mut text = String::new();
    for (col, cell) in (0..).map_while(|col| Some((col, grid.cell(row, col)?))) {
        if grid.cursor_position() == (row, col) {
            text.push(CARET);
        }
        match cell.contents() {
            _ if cell.is_wide_continuation() => {}
            "" | " " => text.push(' '),
            _ if cell.dim() && text.trim_end().ends_with(DIM) => text.truncate(text.trim_end().len()),
            _ if cell.dim() => text.push(DIM),
            solid => text.push_str(solid),
        }
    }
    text.trim_end().to_owned()
}

#[cfg(test)]
pub mod tests;
