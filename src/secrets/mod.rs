//! Finding unmistakable secrets in text, and putting a marker in their place.
//!
//! A secret is known by a prefix or a label, never by looking random, so hashes and ids are left alone.
//! The search runs over the text [`joined`] up again where colours or line breaks have cut it.

mod joined;
mod shapes;

use std::ops::Range;

use serde_json::Value;

use joined::Joined;

/// Follows `[` and the kind of secret.
const MARKER_END: &str = " redacted by ptyard]";

#[derive(Debug, PartialEq)]
pub struct Secret {
    pub range: Range<usize>,
    pub kind: &'static str,
}

/// The secrets in `text`, in order. If it `may_go_on`, the start of one at its very end counts too.
fn find(text: &str, may_go_on: bool) -> Vec<Secret> {
    let joined = Joined::of(text);
    let may_go_on = may_go_on && !joined.text.is_empty() && joined.original(joined.text.len() - 1) + 1 == text.len();
    let in_original = |Secret { range, kind }| Secret {
        range: joined.original(range.start)..joined.original(range.end - 1) + 1,
        kind,
    };
    shapes::find(&joined, may_go_on).into_iter().map(in_original).collect()
}

/// The parts of secrets that lie in `text`, which is a piece of something longer.
pub fn find_between(before: &str, text: &str, after: &str) -> Vec<Secret> {
    let within = |at: usize| at.saturating_sub(before.len()).min(text.len());
    let found = find(&[before, text, after].concat(), after.is_empty()).into_iter();
    let clipped = found.map(|Secret { range, kind }| Secret { range: within(range.start)..within(range.end), kind });
    clipped.filter(|secret| !secret.range.is_empty()).collect()
}

pub fn replace(text: &str, secrets: &[Secret]) -> String {
    let (mut replaced, mut from) = (String::with_capacity(text.len()), 0);
    for Secret { range, kind } in secrets {
        replaced.extend([&text[from..range.start], "[", kind, MARKER_END]);
        from = range.end;
    }
    replaced + &text[from..]
}

pub fn redact(text: &mut String) {
    let secrets = find(text, false);
    if !secrets.is_empty() {
        *text = replace(text, &secrets);
    }
}

pub fn count_markers(text: &str) -> usize {
    text.matches(MARKER_END).count()
}

pub fn has_marker(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(MARKER_END),
        Value::Array(items) => items.iter().any(has_marker),
        Value::Object(fields) => fields.values().any(has_marker),
        _ => false,
    }
}

#[cfg(test)]
mod tests;
