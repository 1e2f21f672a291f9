//! Which lines of long output a reader needs, without knowing the tool that printed it.
//!
//! Two things are used. Failures are named in much the same words everywhere. And
//! a log is mostly routine, so a line unlike the others is news in any words.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

/// Most needed first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Tier {
    /// The very first and last lines.
    Edge,
    /// The first failure of its kind.
    Failure,
    Summary,
    RepeatedFailure,
    /// Next to a failure.
    Context,
    /// A failure whose telltale word is on many lines: one of a flood, or no failure at all.
    FrequentFailure,
    /// From here on, lines share only a part of the budget.
    Unusual,
    Ends,
    FarContext,
    Filler,
}

/// A tier, and the order within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank(pub Tier, pub u32);

impl Rank {
    pub fn is_failure(self) -> bool {
        matches!(self.0, Tier::Failure | Tier::RepeatedFailure | Tier::FrequentFailure)
    }
}

pub const CONTEXT_BEFORE: usize = 2;
pub const CONTEXT_AFTER: usize = 30;
const NEAR_CONTEXT: usize = 6;
const HEAD_LINES: usize = 4;
const TAIL_LINES: usize = 10;
const SUMMARIES: usize = 4;
const UNUSUAL_LINES: usize = 20;
/// A telltale word on more lines than this is frequent, though its first few still count in full.
const FREQUENT: usize = 25;
const FIRST_OF_FREQUENT: usize = 3;
/// A shape seen this often is routine.
const ROUTINE: u32 = 8;
/// Only this much of a line's start is looked at for its shape.
const SHAPE_BYTES: usize = 400;

fn ascii(pattern: &str) -> Regex {
    // Unicode word boundaries would keep the search off its fast path.
    RegexBuilder::new(&pattern.replace(r"\b", r"(?-u:\b)")).ignore_whitespace(true).build().expect("a fixed pattern")
}

static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    ascii(
        r#"\b(FAIL(ED|URES?|ING)?|ERRORS?|ERR|FATAL|PANIC|CRITICAL|SEVERE|ABORTED|CRASHED|TIMEOUT|MISMATCH|CONFLICT)\b
        | \b(?i-u:error|fatal|failure|failed|panic|exception)(\[[a-zA-Z0-9]*\]|\x20[A-Z]+[0-9]+)?:(\x20|$)
        | \b[A-Z][a-zA-Z]*(Error|Exception)(:|$|\x20\[) | ^Traceback | ^Exception\x20in | panicked\x20at | ^npm\x20error
        | ^\x20*not\x20ok\b | ^E\x20\x20 | ^\x20+[0-9]+\)\x20 | [✗✖✘❌] | ^\x20*[×●]\x20 | \*\*\*\x20?(\[|Failed)
        | \b[1-9][0-9]*\x20(failed|failing|failures?|errors?)\b | \x20(?i-u:failed)[.!]?$ | ^[\#\x20]*(Failed|Failure)\b
        | (?i-u:\[\x20*(error|fatal|fail|failed)\x20*\] | level"?[=:]\x20?"?(error|fatal) | segmentation\x20fault | core\x20dumped
            | assertion\x20failed | undefined\x20(reference|symbol) | command\x20not\x20found | no\x20such\x20file
            | permission\x20denied | out\x20of\x20memory)"#,
    )
});

/// Nearly every failure has one of these. Cheap enough to run over raw output of any size.
pub static FAILURE_HINT: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
    // Few plain words, spelled out, so that the search can use its vector path.
    let words = "fail|Fail|FAIL|rror|ERR|atal|FATAL|panic|PANIC|xception|denied|such file|not found|egmentation|ndefined|CRITICAL\
                 |SEVERE|ABORTED|CRASHED|TIMEOUT|MISMATCH|CONFLICT|Traceback|not ok|dumped|of memory|✗|✖|✘|❌";
    regex::bytes::Regex::new(words).expect("a fixed pattern")
});

/// A test that passed, whatever its name says.
static PASS: LazyLock<Regex> = LazyLock::new(|| {
    ascii(r"^\x20*(ok|PASS|✓|✔|√|---\x20PASS:|\#\x20Subtest:|===\x20RUN)\x20 | \x20(ok|PASSED)(\x20+\[[\x200-9]+%\])?$")
});

static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
    ascii(
        r"\b[0-9]+\x20(passed|passing|tests?|skipped|warnings?|examples|problems?)\b | ^\x20*(?i-u:tests?|total|summary|result)s?: | ^[\#ℹ]\x20(pass|fail)\x20",
    )
});

static TROUBLE: LazyLock<Regex> = LazyLock::new(|| {
    ascii(
        r"\b(?i-u:errors?|fail(s|ed|ure|ing)?|cannot|can't|could\x20not|unable|refused|rejected|denied|timed\x20out|invalid|unexpected
        |expected|mismatch|differs?|missing|corrupt(ed)?|abort(ed|ing)?|crash(ed)?|killed|not\x20found|warn(ing)?)\b",
    )
});

pub fn is_failure(line: &str) -> bool {
    FAILURE.is_match(line) && !PASS.is_match(line)
}

/// A line's words, with the numbers, paths and identifiers that vary from line to line masked.
fn words(line: &str) -> impl Iterator<Item = &str> {
    line[..line.floor_char_boundary(SHAPE_BYTES)].split_whitespace().map(|word| {
        let core = word.trim_matches(|character: char| character.is_ascii_punctuation());
        if core.bytes().any(|byte| byte.is_ascii_digit() || byte.is_ascii_punctuation()) { "" } else { word }
    })
}

fn shape(line: &str) -> u64 {
    let (mut hasher, mut last) = (DefaultHasher::new(), None);
    words(line).filter(|word| last.replace(*word) != Some(word)).for_each(|word| word.hash(&mut hasher));
    hasher.finish()
}

/// Ranks lines only by how near they are to an end; the last ones count double.
pub fn by_position(count: usize) -> Vec<Rank> {
    let rank = |index: usize| {
        let (from_start, from_end) = (index, count - 1 - index);
        let tier = match () {
            () if from_start == 0 || from_end < 2 => Tier::Edge,
            () if from_start < HEAD_LINES || from_end < TAIL_LINES => Tier::Ends,
            () => Tier::Filler,
        };
        Rank(tier, (2 * from_start).min(from_end) as u32)
    };
    (0..count).map(rank).collect()
}

pub fn rank(lines: &[&str]) -> Vec<Rank> {
    let shapes: Vec<u64> = lines.iter().map(|line| shape(line)).collect();
    let mut counts: HashMap<u64, u32> = HashMap::new();
    shapes.iter().for_each(|shape| *counts.entry(*shape).or_default() += 1);
    let mut ranks = by_position(lines.len());
    let mut raise = |index: usize, tier, order: usize| ranks[index] = ranks[index].min(Rank(tier, order as u32));

    let is_routine = |index: usize| {
        PASS.is_match(lines[index])
            || (counts[&shapes[index]] >= ROUTINE && lines[index].starts_with(|first: char| !first.is_whitespace()))
    };
    let mut kinds = HashSet::new();
    let failures: Vec<usize> = (0..lines.len()).filter(|index| is_failure(lines[*index])).collect();
    let mut by_word: HashMap<String, Vec<usize>> = HashMap::new();
    for &index in &failures {
        let word = FAILURE.find(lines[index]).map_or("", |word| word.as_str());
        by_word.entry(word.replace(|character: char| !character.is_alphabetic(), "")).or_default().push(index);
    }
    let frequent =
        by_word.values().filter(|found| found.len() > FREQUENT).flat_map(|found| &found[FIRST_OF_FREQUENT..]);
    let frequent: HashSet<usize> = frequent.copied().collect();
    for &index in &failures {
        let is_first = kinds.insert(shapes[index]);
        if frequent.contains(&index) {
            raise(index, Tier::FrequentFailure, usize::from(!is_first));
            continue;
        }
        raise(index, if is_first { Tier::Failure } else { Tier::RepeatedFailure }, 0);
        // Even among routine lines, the one after a failure is often its message.
        let after = (index + 1..lines.len())
            .take(CONTEXT_AFTER)
            .take_while(|after| !is_routine(*after) || (*after == index + 1 && !PASS.is_match(lines[*after])));
        let before = (0..index).rev().take(CONTEXT_BEFORE).take_while(|before| !is_routine(*before));
        for near in after.chain(before) {
            let distance = near.abs_diff(index);
            raise(
                near,
                if distance <= NEAR_CONTEXT { Tier::Context } else { Tier::FarContext },
                distance + if is_first { 0 } else { 2 },
            );
        }
    }
    let summaries =
        (0..lines.len()).rev().filter(|index| SUMMARY.is_match(lines[*index]) && !PASS.is_match(lines[*index]));
    summaries.take(SUMMARIES).enumerate().for_each(|(order, index)| raise(index, Tier::Summary, order));

    let rare = (0..lines.len()).filter(|index| counts[&shapes[*index]] < ROUTINE);
    let candidates = rare.filter(|index| {
        failures.binary_search(index).is_err() && !lines[*index].trim().is_empty() && !PASS.is_match(lines[*index])
    });
    unusual(lines, candidates.collect())
        .into_iter()
        .enumerate()
        .for_each(|(order, index)| raise(index, Tier::Unusual, order));
    ranks
}

/// The most unusual of the lines whose shape is rare.
fn unusual(lines: &[&str], rare: Vec<usize>) -> Vec<usize> {
    let mut frequency: HashMap<&str, usize> = HashMap::new();
    lines
        .iter()
        .flat_map(|line| words(line))
        .filter(|word| !word.is_empty())
        .for_each(|word| *frequency.entry(word).or_default() += 1);
    // Where lines are free text every shape is rare, and the odd one out is the one without the log's usual marker.
    let usual = |index: usize| words(lines[index]).filter_map(|word| frequency.get(word)).max().copied().unwrap_or(0);
    let mostly_routine = rare.len() * 10 <= lines.len();
    let has_marker = rare.iter().filter(|index| usual(**index) * 2 > lines.len()).count() * 10 >= rare.len() * 9;
    let mut scored: Vec<_> =
        rare.into_iter().map(|index| (!TROUBLE.is_match(lines[index]), usual(index), index)).collect();
    scored.retain(|(calm, usual, _)| mostly_routine || !calm || (has_marker && usual * 2 <= lines.len()));
    scored.sort_unstable_by_key(|(calm, usual, index)| {
        (usual * 2 > lines.len() && !mostly_routine, *calm, *usual, *index)
    });
    scored.into_iter().take(UNUSUAL_LINES).map(|(.., index)| index).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_are_told_from_lines_that_only_mention_them() {
        for line in [
            "test parse::empty ... FAILED",
            "src/a.c:3:5: error: expected ';'",
            "error[E0308]: mismatched types",
            "ValueError: bad value",
            "not ok 12 - adds",
            "make: *** [Makefile:2: all] Error 1",
            r#"{"level":"error","msg":"lost"}"#,
            "===== 2 failed, 98 passed =====",
        ] {
            assert!(is_failure(line) && FAILURE_HINT.is_match(line.as_bytes()), "{line}");
        }
        for line in [
            "test error::tests::is_failed ... ok",
            "tests/test_x.py::test_raises[ERROR] PASSED [ 10%]",
            "   Compiling thiserror v2.0.1",
            "gcc -Werror -c error.c",
            "test result: ok. 9 passed; 0 failed; 0 ignored",
            "  ✓ rejects with TypeError",
        ] {
            assert!(!is_failure(line), "{line}");
        }
    }
}
