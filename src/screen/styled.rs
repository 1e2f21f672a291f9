//! A screen as stretches of styled text, for a page to draw.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_with::skip_serializing_none;

use super::Screen;

#[skip_serializing_none]
#[derive(Serialize)]
pub struct Stretch {
    text: String,
    /// The columns that it takes.
    width: u16,
    /// A CSS colour, or the number of one of the theme's sixteen.
    colour: Option<String>,
    ground: Option<String>,
    /// Words such as `bold`.
    style: String,
}

fn colour(colour: vt100::Color) -> Option<String> {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let [red, green, blue] = match colour {
        vt100::Color::Default => return None,
        vt100::Color::Idx(themed @ 0..16) => return Some(themed.to_string()),
        vt100::Color::Idx(cube @ 16..232) => [(cube - 16) / 36, (cube - 16) / 6 % 6, (cube - 16) % 6].map(level),
        vt100::Color::Idx(grey) => [8 + 10 * (grey - 232); 3],
        vt100::Color::Rgb(red, green, blue) => [red, green, blue],
    };
    Some(format!("#{red:02x}{green:02x}{blue:02x}"))
}

impl Screen {
    /// The rows, by number, that differ from those in `sent`, which is brought up to date.
    pub fn restyled_rows(&mut self, sent: &mut Vec<String>) -> BTreeMap<u16, Vec<Stretch>> {
        let grid = self.grid();
        let before = std::mem::replace(sent, grid.rows_formatted(0, u16::MAX).collect());
        let stretch = |cell: &vt100::Cell| {
            let styles = [
                (cell.bold(), "bold "),
                (cell.dim(), "dim "),
                (cell.italic(), "italic "),
                (cell.underline(), "underline "),
                (cell.inverse(), "inverse "),
            ];
            Stretch {
                text: if cell.has_contents() { cell.contents() } else { " " }.into(),
                width: 1 + u16::from(cell.is_wide()),
                colour: colour(cell.fgcolor()),
                ground: colour(cell.bgcolor()),
                style: styles.into_iter().filter_map(|(is_on, word)| is_on.then_some(word)).collect(),
            }
        };
        let row = |row| {
            let cells = (0..).map_while(|col| grid.cell(row, col)).filter(|cell| !cell.is_wide_continuation());
            let mut stretches: Vec<Stretch> = cells.map(stretch).collect();
            // Other characters may come from a font of another width, so each keeps a box of its own.
            stretches.dedup_by(|next, last| {
                let joins = next.text.is_ascii()
                    && last.text.is_ascii()
                    && (&next.colour, &next.ground, &next.style) == (&last.colour, &last.ground, &last.style);
                if joins {
                    last.text.push_str(&next.text);
                    last.width += 1;
                }
                joins
            });
            stretches
        };
        let changed = (0..).zip(&*sent).filter(|(number, now)| before.get(usize::from(*number)) != Some(now));
        changed.map(|(number, _)| (number, row(number))).collect()
    }
}
