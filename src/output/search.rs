//! Finding lines in a log: by number, by pattern, or as failures.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::str::FromStr;
use std::thread;

use regex::Regex;

use super::log::{self, Log};
use super::render::{self, Line};
use super::{View, relevance};
use crate::api::Shown;
use crate::screen::Size;

/// How much of a log is in memory at once.
const BLOCK: u64 = 256 << 10;
const BLOCKS_A_THREAD: usize = 4;
const MAX_THREADS: usize = 8;
/// How far back a pattern that spans lines can reach into the output before.
const OVERLAP: usize = 4 << 10;

/// Lines from one number to another, inclusive. Negative numbers count from the end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LineRange(i64, i64);

impl FromStr for LineRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, last) = text.split_once(':').unwrap_or((text, text));
        let bound = |text: &str, open| if text.trim().is_empty() { Some(open) } else { text.trim().parse().ok() };
        match (bound(first, 1), bound(last, -1)) {
            (Some(first), Some(last)) if last != 0 && (first <= last || last < 0) => Ok(Self(first, last)),
            _ => Err("lines must be like \"100:200\", \":50\" or \"-50:\", counting from 1"),
        }
    }
}

impl LineRange {
    pub fn counts_from_start(self) -> bool {
        self.0 >= 0
    }

    pub fn span(self, log: &Log) -> io::Result<Range<u64>> {
        let total = log.line_at(log.span().end.saturating_sub(1))?;
        let number = |bound: i64| u64::try_from(bound).unwrap_or_else(|_| (total + 1).saturating_add_signed(bound));
        // Starting at 0 rather than at the oldest byte kept lets the reply say that some were dropped.
        let start = if number(self.0) < log.first_line() { 0 } else { log.start_of_line(number(self.0))? };
        let end = if number(self.1) < total { log.start_of_line(number(self.1) + 1)? } else { log.span().end };
        Ok(start..end.max(start))
    }
}

/// The next block of `span`, cut after a newline if it has one and more follows.
fn block(log: &Log, span: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = log.read(span.start..span.end.min(span.start + BLOCK))?;
    if span.end - span.start > BLOCK
        && let Some(newline) = memchr::memrchr(b'\n', &bytes)
    {
        bytes.truncate(newline + 1);
    }
    Ok(bytes)
}

/// A part of the log, and the number of failures before it that there was no room for.
pub type Stretch = (Range<u64>, u64);

/// The stretches of `span` around its failures, up to `max_bytes` in all, and the number left out after the last.
pub fn failures(log: &Log, mut span: Range<u64>, size: Size, mut max_bytes: u64) -> io::Result<(Vec<Stretch>, u64)> {
    /// Bounds one failure's stretch where lines are long.
    const REACH: usize = 4 << 10;
    let (mut found, mut left_out): (Vec<Stretch>, _) = (Vec::new(), 0);
    while !span.is_empty() {
        let raw = block(log, span.clone())?;
        let mut at = 0;
        while let Some(hint) = relevance::FAILURE_HINT.find_at(&raw, at) {
            let (from, to) = (hint.start().saturating_sub(REACH), raw.len().min(hint.end() + REACH));
            let line_start = |lines| {
                memchr::memrchr_iter(b'\n', &raw[from..hint.start()])
                    .nth(lines)
                    .map_or(from, |newline| from + newline + 1)
            };
            let line_end = |lines| {
                memchr::memchr_iter(b'\n', &raw[hint.end()..to])
                    .nth(lines)
                    .map_or(to, |newline| hint.end() + newline + 1)
            };
            at = line_end(0);
            let is_covered = found.last().is_some_and(|(last, _)| last.end >= span.start + at as u64);
            if is_covered
                || !render::render(&raw[line_start(0)..at], 1, size).iter().any(|line| relevance::is_failure(&line.1))
            {
                continue;
            }
            let stretch = span.start + line_start(relevance::CONTEXT_BEFORE) as u64
                ..span.start + line_end(relevance::CONTEXT_AFTER) as u64;
            match (max_bytes.checked_sub(stretch.end - stretch.start), found.last_mut()) {
                (None, _) => left_out += 1,
                (Some(left), Some((last, _))) if last.end >= stretch.start => {
                    (last.end, max_bytes) = (stretch.end, left)
                }
                (Some(left), _) => {
                    max_bytes = left;
                    found.push((stretch, std::mem::take(&mut left_out)));
                }
            }
        }
        span.start += raw.len() as u64;
    }
    Ok((found, left_out))
}

/// Matching lines as `number:text`, and `context` lines around each as `number-text`.
/// Context gives way to matches, and matches that still do not fit are counted.
pub fn grep(
    log: &Log,
    mut span: Range<u64>,
    pattern: &Regex,
    context: usize,
    view: View,
    max_chars: usize,
) -> io::Result<Shown> {
    let dropped_bytes = Some(log.span().start.saturating_sub(span.start)).filter(|bytes| *bytes > 0);
    span = log.clamp(span);
    let mut hits = Hits { left: max_chars, context, ..Hits::default() };
    let (mut first, mut before, mut after) = (log.line_at(span.start)?, VecDeque::new(), 0);
    let reach = max_chars / 8;
    let cores = if span.end - span.start > BLOCK {
        thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS)
    } else {
        1
    };
    while !span.is_empty() {
        let mut blocks = Vec::new();
        while blocks.len() < cores * BLOCKS_A_THREAD && !span.is_empty() {
            let raw = block(log, span.clone())?;
            let (start, number) = (span.start, first);
            (span.start, first) = (start + raw.len() as u64, number + log::newlines(&raw));
            blocks.push((start, raw, number));
        }
        let sift = |blocks: &[(u64, Vec<u8>, u64)]| {
            let sifted = blocks
                .iter()
                .map(|(start, raw, first)| Ok(near_matches(view.lines(log, *start, raw, *first)?, pattern, context)));
            sifted.collect::<io::Result<Vec<_>>>()
        };
        let sifted = thread::scope(|scope| {
            let mut shares = blocks.chunks(BLOCKS_A_THREAD);
            let own = shares.next();
            let others: Vec<_> = shares.map(|share| scope.spawn(|| sift(share))).collect();
            let others = others.into_iter().map(|other| other.join().expect("it does not panic"));
            own.map(sift).into_iter().chain(others).collect::<io::Result<Vec<_>>>()
        })?;
        for Line(number, text) in sifted.into_iter().flatten().flatten() {
            if let Some(found) = pattern.find(&text) {
                before
                    .drain(..)
                    .for_each(|(number, text): (u64, String)| hits.add(number, '-', &around(&text, 0, reach)));
                hits.add(number, ':', &around(&text, found.start(), reach));
                after = hits.context;
            } else if after > 0 {
                hits.add(number, '-', &around(&text, 0, reach));
                after -= 1;
            } else {
                before.push_back((number, text));
                before.drain(..before.len().saturating_sub(hits.context));
            }
        }
    }
    Ok(Shown {
        omitted_lines: hits.omitted.map(|(count, ..)| count),
        omitted_ranges: hits.omitted.map(|(_, first, last)| vec![format!("{first}:{last}")]),
        dropped_bytes,
        ..Shown::whole(hits.lines.into_iter().map(|(_, line)| line).collect::<Vec<_>>().join("\n"))
    })
}

/// Leaves out the lines that no match could have as its context, not even one in the next block or the last.
fn near_matches(lines: Vec<Line>, pattern: &Regex, context: usize) -> Vec<Line> {
    // A copy has a cache of its own, which threads would otherwise take turns with.
    let (pattern, count) = (pattern.clone(), lines.len());
    let mut is_near: Vec<bool> = (0..count).map(|index| index < context || index + context >= count).collect();
    for index in (0..count).filter(|index| pattern.is_match(&lines[*index].1)) {
        is_near[index.saturating_sub(context)..count.min(index + context + 1)].fill(true);
    }
    lines.into_iter().zip(is_near).filter_map(|(line, is_near)| is_near.then_some(line)).collect()
}

#[derive(Default)]
struct Hits {
    /// Each with whether it is a match.
    lines: Vec<(bool, String)>,
    left: usize,
    context: usize,
    /// How many matches did not fit, and the first and last one's line.
    omitted: Option<(u64, u64, u64)>,
}

impl Hits {
    fn add(&mut self, number: u64, separator: char, text: &str) {
        let (is_match, line) = (separator == ':', format!("{number}{separator}{text}"));
        let cost = |line: &str| line.chars().count() + 1;
        if cost(&line) > self.left && std::mem::take(&mut self.context) > 0 {
            self.left +=
                self.lines.extract_if(.., |(is_match, _)| !*is_match).map(|(_, line)| cost(&line)).sum::<usize>();
        }
        match self.omitted {
            _ if !is_match && self.context == 0 => {}
            None if cost(&line) <= self.left => {
                self.left -= cost(&line);
                self.lines.push((is_match, line));
            }
            None => self.omitted = Some((1, number, number)),
            Some((count, first, _)) => self.omitted = Some((count + 1, first, number)),
        }
    }
}

/// The part of a long line within `reach` bytes of `at`.
fn around(text: &str, at: usize, reach: usize) -> String {
    let (from, to) = (text.floor_char_boundary(at.saturating_sub(reach)), text.ceil_char_boundary(at + reach));
    format!("{}{}{}", if from > 0 { "…" } else { "" }, &text[from..to], if to < text.len() { "…" } else { "" })
}

/// Looks for a pattern in output as it arrives, reading each finished line once.
pub struct Scanner {
    /// The start of the first line that was unfinished at the last look.
    from: u64,
    /// The end of the text before `from`.
    before: String,
}

impl Scanner {
    pub fn new(from: u64) -> Self {
        Self { from, before: String::new() }
    }

    /// Looks up to offset `to`, passing over `echoes`.
    pub fn finds(
        &mut self,
        pattern: &Regex,
        log: &Log,
        to: u64,
        echoes: &[Range<u64>],
        view: View,
    ) -> io::Result<bool> {
        loop {
            let span = log.clamp(self.from..to);
            let mut raw = block(log, span.clone())?;
            let index = |offset: u64| (offset.saturating_sub(span.start) as usize).min(raw.len());
            for echo in echoes.iter().map(|echo| index(echo.start)..index(echo.end)).collect::<Vec<_>>() {
                raw[echo].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = 0);
            }
            let is_last = raw.len() as u64 == span.end - span.start;
            // An endless line is let go of too, or each look would start further back.
            let finished =
                memchr::memrchr(b'\n', &raw).map_or(0, |newline| newline + 1).max(raw.len().saturating_sub(OVERLAP));
            let text = |part: Range<usize>| {
                let (start, raw) = (span.start + part.start as u64, &raw[part]);
                io::Result::Ok(
                    render::join(&view.lines(log, start, raw, 1)?) + if raw.ends_with(b"\n") { "\n" } else { "" },
                )
            };
            self.before += &text(0..finished)?;
            if pattern.is_match(&(self.before.clone() + &text(finished..raw.len())?)) {
                return Ok(true);
            }
            self.before.drain(..self.before.floor_char_boundary(self.before.len().saturating_sub(OVERLAP)));
            self.from = self.from.max(span.start + finished as u64);
            if is_last {
                return Ok(false);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::output::log::tests::log_of;
    use crate::seeded;

    #[test]
    fn ranges_select_lines() {
        let log = log_of(&["1\n2\n3\n4\n5\n"], 1 << 20);
        for (range, expected) in [
            ("2:3", "2\n3\n"),
            (":1", "1\n"),
            ("-2:", "4\n5\n"),
            ("4", "4\n"),
            ("4:99", "4\n5\n"),
            ("9:", ""),
            ("-99:-5", "1\n"),
        ] {
            let span = range.parse::<LineRange>().unwrap().span(&log).unwrap();
            assert_eq!(log.read(span).unwrap(), expected.as_bytes(), "{range}");
        }
        for range in ["5:2", "a:b", "1:2:3", "1:0"] {
            assert!(range.parse::<LineRange>().is_err(), "{range}");
        }
    }

    proptest! {
        #![proptest_config(seeded(12))]

        /// The lines are long, so that there are many blocks and each has few.
        #[test]
        fn a_search_in_blocks_finds_what_one_over_all_lines_would(
            matches in prop::collection::vec(prop::bool::weighted(0.1), 120),
            context in 0..5_usize,
        ) {
            let line = |is_match: &bool| format!("{}{}\r\n", if *is_match { "hit" } else { "" }, " ".repeat(30_000));
            let log = log_of(&[&matches.iter().map(line).collect::<String>()], 1 << 30);
            let view = View { size: Size::DEFAULT, redacts: true };
            let found = grep(&log, log.span(), &Regex::new("hit").unwrap(), context, view, 1 << 24).unwrap().output.unwrap_or_default();
            let is_shown = |index: &usize| matches[index.saturating_sub(context)..matches.len().min(index + context + 1)].contains(&true);
            let expected = (0..matches.len()).filter(is_shown).map(|index| format!("{}{}", index + 1, if matches[index] { ":hit" } else { "-" }));
            prop_assert!(found.lines().map(str::trim_end).eq(expected));
        }
    }

    #[test]
    fn a_scanner_finds_a_pattern_that_arrives_in_pieces() {
        let log = log_of(&["one\r\nserver \x1b[32mready\x1b[m\r\n"], 1 << 20);
        let (pattern, mut scanner) = (Regex::new("one\nserver ready").unwrap(), Scanner::new(0));
        let found = (0..log.span().end)
            .find(|to| scanner.finds(&pattern, &log, *to, &[], View { size: Size::DEFAULT, redacts: true }).unwrap());
        assert_eq!(found, Some(22));
    }
}
