//! A stretch of output, rendered, and cut to a budget without hiding that it was.

use std::io;
use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

use super::log::Log;
use super::relevance::{self, Rank, Tier};
use super::render::{self, Line};
use super::{View, search};
use crate::api::Shown;
use crate::secrets;

/// A receipt keeps this much of its output; the log has the rest.
const KEPT_BYTES: usize = 64 << 10;
/// Output up to this size is rendered and ranked whole. Of more, only the ends and the failures are.
const RANKED_BYTES: u64 = 4 << 20;
const RANKED_LINES: u64 = 50_000;
/// What a line that says what was left out costs, with its entry in `omitted_ranges`.
const MARKER_CHARS: usize = 48;
const MIN_LINE_CHARS: usize = 300;
/// Output of more lines than this, or too long to keep, is a log: what it has besides failures gets a third of the budget.
const LOG_LINES: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Excerpt {
    lines: Vec<Line>,
    /// One for each line, unless the lines are all of the output.
    places: Option<Vec<Place>>,
    dropped_bytes: u64,
}

/// How a kept line stood among all of them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Place(Rank, Option<Gap>);

/// Lines before a kept one that were not kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Gap {
    failures: u64,
}

/// Which lines of long output to show.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Start,
    BothEnds,
    /// The ends, failures with their context, summaries and unusual lines.
    Relevant,
}

impl Excerpt {
    /// Loads what a budget of `max_chars` could show of `span`. Memory does not grow with the output.
    pub fn load(log: &Log, span: Range<u64>, view: View, max_chars: usize, keep: Keep) -> io::Result<Self> {
        let dropped_bytes = log.span().start.min(span.end).saturating_sub(span.start);
        let (span, kept_bytes) = (log.clamp(span), KEPT_BYTES.max(max_chars.saturating_mul(4)));
        let (length, window) = (span.end - span.start, kept_bytes as u64 / 2);
        let part = |span: Range<u64>| view.lines(log, span.start, &log.read(span.clone())?, log.line_at(span.start)?);
        if length <= kept_bytes as u64 {
            return Ok(Self { lines: part(span)?, places: None, dropped_bytes });
        }
        let mut parts = vec![(span.clone(), 0)];
        let lines = log.line_at(span.end)? - log.line_at(span.start)?;
        if keep != Keep::Relevant || length > RANKED_BYTES || lines > RANKED_LINES {
            // Cut between lines, or else between frames, where there are any.
            let (head, tail) = (log.read(span.start..span.start + window)?, log.read(span.end - window..span.end)?);
            let head_end =
                memchr::memrchr(b'\n', &head).or(memchr::memrchr(b'\r', &head)).map_or(window, |end| end as u64 + 1);
            let tail_start = memchr::memchr(b'\n', &tail[..tail.len() / 2]).map_or(0, |end| end as u64 + 1);
            let middle = span.start + head_end..span.end - window + tail_start;
            let (found, after) = if keep == Keep::Relevant {
                search::failures(log, middle.clone(), view.size, 16 * window)?
            } else {
                (Vec::new(), 0)
            };
            parts = [vec![(span.start..middle.start, 0)], found, vec![(middle.end..span.end, after)]].concat();
        }
        let (mut lines, mut gaps) = (Vec::new(), Vec::new());
        for (span, failures) in parts {
            let rendered = part(span)?;
            gaps.extend((0..rendered.len()).map(|index| (index == 0 && !lines.is_empty()).then_some(Gap { failures })));
            lines.extend(rendered);
        }
        let places = ranks(&lines, keep).into_iter().zip(gaps).map(|(rank, gap)| Place(rank, gap)).collect();
        Ok(Self { dropped_bytes, ..Self::best_of(lines, places, kept_bytes) })
    }

    /// The most needed lines, up to `bytes` of them.
    fn best_of(mut lines: Vec<Line>, places: Vec<Place>, bytes: usize) -> Self {
        let mut chosen = vec![false; lines.len()];
        let mut left = bytes;
        for index in by_need(&places) {
            let text = &mut lines[index].1;
            if text.len() > bytes / 4 {
                *text = cut(text, bytes / 4);
            }
            chosen[index] = true;
            left = left.saturating_sub(text.len() + 1);
            if left == 0 {
                break;
            }
        }
        let gaps = gaps(&places, &chosen);
        let kept = lines.into_iter().zip(places).zip(gaps).zip(chosen).filter(|(_, chosen)| *chosen);
        let (lines, places) = kept.map(|(((line, place), gap), _)| (line, Place(place.0, gap))).unzip();
        Self { lines, places: Some(places), dropped_bytes: 0 }
    }

    pub fn dropped_bytes(&self) -> u64 {
        self.dropped_bytes
    }

    pub fn has_markers(&self) -> bool {
        self.lines.iter().any(|Line(_, text)| secrets::count_markers(text) > 0)
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Whether what a receipt kept is too little, or the wrong part, to show in this way.
    pub fn needs_reloading_for(&self, max_chars: usize, keep: Keep) -> bool {
        self.places.is_some() && (max_chars > KEPT_BYTES / 4 || keep != Keep::Relevant)
    }

    /// Removes a program's prompt from the end.
    pub fn without_prompt(mut self, prompt: &str) -> Self {
        if let Some(Line(_, last)) = self.lines.last_mut()
            && let Some(output) =
                last.trim_end().strip_suffix(prompt.trim_end()).filter(|_| !prompt.trim_end().is_empty())
        {
            last.truncate(output.len());
            if self.places.is_none() {
                self.lines.pop_if(|Line(_, text)| text.is_empty());
            }
        }
        self
    }

    pub fn fit(&self, max_chars: usize, keep: Keep) -> Shown {
        let dropped_bytes = Some(self.dropped_bytes).filter(|bytes| *bytes > 0);
        let chars: usize = self.lines.iter().map(|Line(_, text)| text.chars().count() + 1).sum();
        if self.places.is_none() && chars.saturating_sub(1) <= max_chars {
            return Shown { dropped_bytes, ..Shown::whole(render::join(&self.lines)) };
        }
        let places = self
            .places
            .clone()
            .unwrap_or_else(|| ranks(&self.lines, keep).into_iter().map(|rank| Place(rank, None)).collect());
        let budget = max_chars.saturating_sub(MARKER_CHARS);
        let line_chars = match keep {
            Keep::Start => budget,
            _ => (budget / self.lines.len().clamp(1, 16)).max(MIN_LINE_CHARS).min(budget),
        };
        let line_chars = line_chars.saturating_sub(1);
        let is_log = keep == Keep::Relevant && (self.lines.len() > LOG_LINES || self.places.is_some());
        let chosen = self.choose(
            &places,
            line_chars,
            budget,
            if is_log && max_chars <= KEPT_BYTES / 4 { budget / 3 } else { budget },
        );
        Shown { dropped_bytes, ..self.show(&places, &chosen, line_chars) }
    }

    /// Takes lines by need while they fit: `optional` is the part of `budget` for those that are not about failures.
    fn choose(&self, places: &[Place], line_chars: usize, mut budget: usize, mut optional: usize) -> Vec<bool> {
        let mut chosen = vec![false; places.len()];
        let mut full_tier = None;
        for index in by_need(places) {
            let tier = places[index].0.0;
            let joins_before = places[index].1.is_none() && index.checked_sub(1).is_none_or(|before| chosen[before]);
            let joins_after = places.get(index + 1).is_none_or(|after| after.1.is_none() && chosen[index + 1]);
            let marker = if joins_before || joins_after { 0 } else { MARKER_CHARS };
            let cost = self.lines[index].1.chars().count().min(line_chars) + 1 + marker;
            let is_optional = tier >= Tier::Unusual;
            if full_tier == Some(tier) || cost > budget || (is_optional && cost > optional) {
                // Going on to shorter lines would leave holes.
                full_tier = Some(tier);
                continue;
            }
            chosen[index] = true;
            budget -= cost;
            optional -= if is_optional { cost } else { 0 };
        }
        chosen
    }

    fn show(&self, places: &[Place], chosen: &[bool], line_chars: usize) -> Shown {
        let (mut texts, mut omitted) = (Vec::new(), Vec::new());
        let mut omit = |texts: &mut Vec<String>, lines: RangeInclusive<u64>, failures: Option<u64>| {
            let (first, last) = (*lines.start(), *lines.end());
            texts.extend(failures.map(|failures| match failures {
                0 => format!("[lines {first}:{last} omitted]"),
                _ => format!("[lines {first}:{last} omitted, {failures} failures]"),
            }));
            match omitted.last_mut() {
                Some((_, end)) if *end + 1 >= first => *end = last.max(*end),
                _ => omitted.push((first, last)),
            }
        };
        let gaps = gaps(places, chosen);
        let mut next = self.lines.first().map_or(1, |first| first.0);
        for (index, Line(number, text)) in self.lines.iter().enumerate().filter(|(index, _)| chosen[*index]) {
            if let Some(gap) = gaps[index] {
                // Within one long line, or a redrawn one, a gap has no lines of its own.
                let last = number.saturating_sub(1).max(next).min(*number);
                omit(&mut texts, next.min(last)..=last, Some(gap.failures));
            }
            let shown = cut(text, line_chars);
            if shown.contains(CUT) {
                omit(&mut texts, *number..=*number, None);
            }
            texts.push(shown);
            next = number + 1;
        }
        if let (Some(gap), Some(Line(last, _))) = (gaps[chosen.len()], self.lines.last()) {
            omit(&mut texts, next.min(*last)..=*last, Some(gap.failures));
        }
        Shown {
            omitted_lines: Some(omitted.iter().map(|(first, last)| last - first + 1).sum()).filter(|lines| *lines > 0),
            omitted_ranges: crate::api::non_empty(
                omitted.iter().map(|(first, last)| format!("{first}:{last}")).collect(),
            ),
            ..Shown::whole(texts.join("\n"))
        }
    }
}

fn ranks(lines: &[Line], keep: Keep) -> Vec<Rank> {
    match keep {
        Keep::Start => (0..lines.len() as u32).map(|index| Rank(Tier::Edge, index)).collect(),
        Keep::BothEnds => relevance::by_position(lines.len()),
        Keep::Relevant => relevance::rank(&lines.iter().map(|line| line.1.as_str()).collect::<Vec<_>>()),
    }
}

/// The lines' indices, most needed first.
fn by_need(places: &[Place]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..places.len()).collect();
    order.sort_by_key(|index| places[*index].0);
    order
}

/// For each line, and for the end, what is missing just before it once only `chosen` lines remain.
fn gaps(places: &[Place], chosen: &[bool]) -> Vec<Option<Gap>> {
    let mut open: Option<Gap> = None;
    let mut gaps = Vec::with_capacity(places.len() + 1);
    for (Place(rank, earlier), chosen) in places.iter().zip(chosen) {
        if earlier.is_some() || !chosen {
            open.get_or_insert_default().failures +=
                earlier.unwrap_or_default().failures + u64::from(!chosen && rank.is_failure());
        }
        gaps.push(open.take_if(|_| *chosen));
    }
    gaps.push(open);
    gaps
}

const CUT: &str = " […] ";

/// Both ends of a line that is longer than `chars`.
fn cut(text: &str, chars: usize) -> String {
    let total = text.chars().count();
    if total <= chars {
        return text.into();
    }
    let room = chars.saturating_sub(CUT.chars().count());
    text.chars().take(room - room / 3).chain(CUT.chars()).chain(text.chars().skip(total - room / 3)).collect()
}

#[cfg(test)]
mod tests;
