//! A stretch of output, rendered, and cut to a budget without hiding that it was.

use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::log::Log;
use super::render::{self, Line};
use crate::api::Shown;
use crate::screen::Size;

/// Output up to twice this is kept whole in a receipt; of more, this much of each end.
const MIN_WINDOW: u64 = 128 << 10;
/// Room for the line that says what was left out.
const MARKER_CHARS: usize = 60;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Excerpt {
    lines: Vec<Line>,
    /// Where in `lines` an unloaded middle falls. The lines on both sides of it may be partial.
    gap: Option<usize>,
    dropped_bytes: u64,
}

/// Which part of long output matters most.
#[derive(Clone, Copy)]
pub enum Keep {
    Start,
    BothEnds,
}

impl Excerpt {
    /// Loads as much of `span` as `max_chars` could show, so the cost does not grow with the output.
    pub fn load(log: &Log, span: Range<u64>, size: Size, max_chars: usize) -> io::Result<Self> {
        let dropped_bytes = log.span().start.min(span.end).saturating_sub(span.start);
        let span = log.clamp(span);
        let window = MIN_WINDOW.max((max_chars as u64).saturating_mul(4));
        let part =
            |span: Range<u64>| io::Result::Ok(render::render(&log.read(span.clone())?, log.line_at(span.start)?, size));
        if (span.end - span.start) / 2 <= window {
            return Ok(Self { lines: part(span)?, gap: None, dropped_bytes });
        }
        let mut lines = part(span.start..span.start + window)?;
        let gap = Some(lines.len());
        lines.extend(part(span.end - window..span.end)?);
        Ok(Self { lines, gap, dropped_bytes })
    }

    pub fn dropped_bytes(&self) -> u64 {
        self.dropped_bytes
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Whether loading again with this budget would show more.
    pub fn is_too_short_for(&self, max_chars: usize) -> bool {
        self.gap.is_some() && max_chars as u64 > MIN_WINDOW / 4
    }

    /// Removes a program's prompt from the end.
    pub fn without_prompt(mut self, prompt: &str) -> Self {
        if let Some(Line(_, last)) = self.lines.last_mut()
            && let Some(output) =
                last.trim_end().strip_suffix(prompt.trim_end()).filter(|_| !prompt.trim_end().is_empty())
        {
            last.truncate(output.len());
            self.lines.pop_if(|Line(_, text)| text.is_empty());
        }
        self
    }

    pub fn fit(&self, max_chars: usize, keep: Keep) -> Shown {
        let dropped_bytes = Some(self.dropped_bytes).filter(|bytes| *bytes > 0);
        let chars: usize = self.lines.iter().map(|Line(_, text)| text.chars().count() + 1).sum();
        if self.gap.is_none() && chars.saturating_sub(1) <= max_chars {
            return Shown { dropped_bytes, ..Shown::whole(render::join(&self.lines)) };
        }
        let budget = max_chars.saturating_sub(MARKER_CHARS);
        let head_budget = match keep {
            Keep::Start => budget,
            Keep::BothEnds => budget / 3,
        };
        let (before, after) = self.gap.map_or((&self.lines[..], &self.lines[..]), |gap| self.lines.split_at(gap));
        let head = End::take(before.iter(), head_budget, |text, chars| text.chars().take(chars).collect());
        let mut tail = End::take(after.iter().rev(), budget - head_budget, |text, chars| {
            text.chars().skip(text.chars().count().saturating_sub(chars)).collect()
        });
        tail.texts.reverse();
        let first = head.first_unshown.or(tail.first_unshown).unwrap_or(1);
        let last = tail.first_unshown.unwrap_or(first).max(first);
        let marker = format!("[lines {first}:{last} omitted or cut short]");
        Shown {
            output: Some([head.texts, vec![marker], tail.texts].concat().join("\n")),
            omitted_lines: Some(last - first + 1),
            omitted_ranges: Some(vec![format!("{first}:{last}")]),
            dropped_bytes,
            next_offset: None,
        }
    }
}

/// What fits of one end of the output.
struct End {
    texts: Vec<String>,
    /// The nearest line that is not shown whole.
    first_unshown: Option<u64>,
}

impl End {
    fn take<'a>(lines: impl ExactSizeIterator<Item = &'a Line>, budget: usize, cut: fn(&str, usize) -> String) -> Self {
        let (mut texts, mut left, count) = (Vec::new(), budget, lines.len());
        for (index, Line(number, text)) in lines.enumerate() {
            let chars = text.chars().count() + 1;
            // The innermost line never counts as shown: beside a gap it may be partial.
            if chars > left || index + 1 == count {
                if left > budget / 2 {
                    texts.push(cut(text, left - 1));
                }
                return Self { texts, first_unshown: Some(*number) };
            }
            texts.push(text.clone());
            left -= chars;
        }
        Self { texts, first_unshown: None }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::output::log::tests::log_of;
    use crate::seeded;

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn every_line_is_shown_whole_or_named_as_omitted(
            lengths in prop::collection::vec(prop_oneof![20 => 0..80usize, 1 => 0..100_000usize], 1..100),
            max_chars in 100..8000usize,
        ) {
            let lines: Vec<String> = (1..).zip(&lengths).map(|(number, length)| format!("<{number}{}>", "é".repeat(*length))).collect();
            let log = log_of(&[lines.join("\r\n")], 1 << 30);
            let shown = Excerpt::load(&log, log.span(), Size::DEFAULT, max_chars).unwrap().fit(max_chars, Keep::BothEnds);
            let output = shown.output.unwrap();
            prop_assert!(output.chars().count() <= max_chars);
            let omitted = shown.omitted_ranges.map_or(0..0, |ranges| {
                let (first, last) = ranges[0].split_once(':').unwrap();
                first.parse().unwrap()..last.parse::<usize>().unwrap() + 1
            });
            for (number, line) in (1..).zip(&lines) {
                prop_assert!(omitted.contains(&number) || output.lines().any(|shown| shown == line), "line {}", number);
            }
        }
    }
}
