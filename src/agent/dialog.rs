//! What a dialog asks, and the keys that give an answer.
//!
//! A row is chosen by its label, never by its place: on most vendors, a row beside
//! the one that allows a command once allows it for good.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::gate::{Recognised, Rule, State};
use super::profile::Pattern;
use crate::api::{Input, InputKind};
use crate::screen::keys::{Key, Keys};
use crate::screen::{self, Snapshot};

pub const APPROVE: &str = "approve";
pub const DENY: &str = "deny";
/// In a rule's `keys`, the way to the field for one's own answer.
const TEXT: &str = "text";
/// This many from the middle of a command that is too tall to show are enough to know it by.
const TELLING_ROWS: usize = 3;
/// A row that stands for the rest of a command.
static CUT_MARK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\W*(…|\.\.\.)|…\s*$").expect("the pattern is valid"));

/// Patterns for the labels of the rows that have a meaning of their own.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Labels {
    approve: Option<Pattern>,
    deny: Option<Pattern>,
    text: Option<Pattern>,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Choose(Keys),
    Deny(Keys),
    /// Press these, unless the field for text is already open, and type there.
    Write(Option<Keys>),
    /// Start again, trusting the folder for this launch. The vendor's own Yes would save that for good.
    Trust,
    Close,
}

struct Row<'a> {
    key: Key,
    label: &'a str,
}

pub struct Dialog<'a> {
    pub kind: InputKind,
    rule: &'a Rule,
    /// What the rule matched.
    text: &'a str,
}

impl Recognised<'_> {
    pub fn dialog(&self) -> Option<Dialog<'_>> {
        let text = self.guard.text.as_deref().unwrap_or_default();
        Some(Dialog { kind: self.rule.state.dialog()?, rule: self.rule, text })
    }
}

impl Dialog<'_> {
    /// `occasion` sets this dialog apart from others with the same text.
    pub fn input(&self, screen: &Snapshot, occasion: &str) -> Input {
        let shown = if self.text.trim().contains('\n') { self.text } else { &screen.text };
        let id = blake3::hash(format!("{occasion}\0{}", unframed(self.text)).as_bytes());
        Input {
            request_id: Some(id.to_hex()[..12].into()),
            choices: Some(self.choices()),
            ..Input::new(self.kind, screen::trimmed(&unframed(shown)))
        }
    }

    fn rows(&self) -> Vec<Row<'_>> {
        let found = self.rule.options.iter().flat_map(|options| options.0.captures_iter(self.text));
        let row = |found: regex::Captures<'_>| {
            let (key, label) = (found.name("key")?.as_str().to_owned(), found.name("label")?.range());
            Some(Row { key: key.try_into().ok()?, label: self.text[label].trim() })
        };
        found.filter_map(row).collect()
    }

    /// The row with such a label. A command can imitate one, so where two disagree there is none.
    fn row_like(&self, label: &Option<Pattern>) -> Option<Row<'_>> {
        let mut rows = self.rows();
        rows.retain(|row| label.as_ref().is_some_and(|label| label.0.is_match(row.label)));
        rows.dedup_by(|row, before| row.key == before.key);
        rows.pop().filter(|_| rows.is_empty())
    }

    fn keys_for(&self, name: &str, label: &Option<Pattern>) -> Option<Keys> {
        self.row_like(label).map(|row| Keys(vec![row.key])).or_else(|| self.rule.keys.get(name).cloned())
    }

    fn actions(&self) -> Vec<(&str, Action)> {
        let labels = &self.rule.labels;
        let mut actions = Vec::new();
        match self.rule.state {
            State::Trust => return vec![(APPROVE, Action::Trust), (DENY, Action::Close)],
            State::Approval => {
                actions.extend(self.keys_for(APPROVE, &labels.approve).map(|keys| (APPROVE, Action::Choose(keys))))
            }
            _ => {
                let (rows, opens_text) = (self.rows(), self.row_like(&labels.text).map(|row| row.key));
                // The question itself may hold a numbered list.
                let menu = rows.iter().rposition(|row| rows.first().is_some_and(|first| first.key == row.key));
                let rows = rows.into_iter().skip(menu.unwrap_or(0)).filter(|row| Some(&row.key) != opens_text.as_ref());
                actions.extend(rows.map(|row| (as_choice(row.label), Action::Choose(Keys(vec![row.key])))));
                let named = self.rule.keys.iter().filter(|(name, _)| ![TEXT, DENY].contains(&name.as_str()));
                actions.extend(named.map(|(name, keys)| (name.as_str(), Action::Choose(keys.clone()))));
            }
        }
        let denial = self.keys_for(DENY, &labels.deny).or_else(|| self.rule.cancel.clone());
        actions.extend(denial.map(|keys| (DENY, Action::Deny(keys))));
        actions
    }

    pub fn choices(&self) -> Vec<String> {
        self.actions().into_iter().map(|(name, _)| name.into()).collect()
    }

    /// The action for one of the choices, or for the label that stands for it on screen.
    pub fn choose(&self, choice: &str) -> Option<Action> {
        let is_chosen = |name: &str| name.to_lowercase() == choice.trim().to_lowercase();
        let labels = &self.rule.labels;
        let by_label = [(APPROVE, &labels.approve), (DENY, &labels.deny)]
            .into_iter()
            .find(|(_, label)| self.row_like(label).is_some_and(|row| is_chosen(row.label)));
        let found =
            self.actions().into_iter().find(|(name, _)| by_label.map_or(is_chosen(name), |(meant, _)| meant == *name));
        found.map(|(_, action)| action)
    }

    /// The action for an answer in the caller's own words, if the dialog takes one.
    pub fn write(&self) -> Option<Action> {
        let opening = self.keys_for(TEXT, &self.rule.labels.text).filter(|_| !self.rule.takes_text);
        (self.rule.takes_text || opening.is_some()).then_some(Action::Write(opening))
    }
}

fn as_choice(label: &str) -> &str {
    if label.eq_ignore_ascii_case(DENY) { "the option deny" } else { label }
}

/// Text without the boxes and scroll bars around it.
pub fn unframed(text: &str) -> String {
    let is_frame = |character: char| ('\u{2500}'..='\u{259f}').contains(&character);
    let rows = text.lines().map(|row| {
        let row = row.trim_end_matches(|character: char| is_frame(character) || character == ' ');
        row.trim_start().strip_prefix(is_frame).unwrap_or(row)
    });
    let rows: Vec<&str> = rows.collect();
    let indent = |row: &&str| row.len() - row.trim_start_matches(' ').len();
    let margin = rows.iter().filter(|row| !row.is_empty()).map(indent).min().unwrap_or(0);
    rows.iter().map(|row| row.get(margin..).unwrap_or_default()).collect::<Vec<_>>().join("\n")
}

/// What is left of a text however it is wrapped and decorated, and wherever its selection is.
pub fn letters(text: &str) -> String {
    // A tick in a box is a state. One after a label only marks the choice as the dialog closes.
    text.replace("[✓", "x").replace("[✔", "x").chars().filter(|character| character.is_alphanumeric()).collect()
}

/// The one among `commands` that fills whole rows of the dialog, however those are wrapped, decorated or cut off.
pub fn command_shown<'a>(commands: &'a [String], dialog: &str) -> Option<&'a str> {
    let rows: Vec<(String, bool)> = dialog.lines().map(|row| (letters(row), CUT_MARK.is_match(row))).collect();
    let is_shown = |command: &&String| {
        let wanted = letters(command);
        let from_row = |first: usize| {
            let mut rest = wanted.as_str();
            let next = rows[first..].iter().find(|(row, _)| rest.strip_prefix(row).map(|after| rest = after).is_none());
            rest.len() < wanted.len() && (rest.is_empty() || next.is_some_and(|(_, is_cut)| *is_cut))
        };
        let is_part = |some: &[(String, bool)]| {
            some.iter().all(|(row, _)| !row.is_empty())
                && wanted.contains(&some.iter().map(|(row, _)| row.as_str()).collect::<String>())
        };
        (0..rows.len()).any(from_row) || rows.windows(TELLING_ROWS).any(is_part)
    };
    let mut shown: Vec<&String> = commands.iter().filter(is_shown).collect();
    shown.dedup();
    shown.pop().filter(|_| shown.is_empty()).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::agent::registry::tests::built_in;
    use crate::seeded;

    fn keys(names: &str) -> Keys {
        names.to_owned().try_into().unwrap()
    }

    /// What choosing `choice` does in Grok's approval of `command` with these rows.
    fn chosen(command: &str, rows: &[&str], choice: &str) -> Option<Action> {
        let rows: String = (1..).zip(rows).map(|(key, label)| format!("  ┃  {key} (○) {label}\n")).collect();
        let text = format!("\n  ┃\n  ┃  {command}\n  ┃\n{rows}  ┃\n\n  1/4:select  │  Ctrl+c:cancel");
        let (profile, screen) = (built_in("grok"), Snapshot { text, ..Snapshot::default() });
        profile.recognise(&screen).unwrap().dialog().unwrap().choose(choice)
    }

    const ONCE: &str = "Yes, proceed";
    const ROWS: [&str; 4] = ["Yes, and don't ask again for anything", "Always allow: ls", ONCE, "Never allow: ls"];

    proptest! {
        #![proptest_config(seeded(24))]

        #[test]
        fn only_the_row_that_allows_once_is_ever_pressed(rows in Just(ROWS.to_vec()).prop_shuffle()) {
            let once = keys(&(1 + rows.iter().position(|row| *row == ONCE).unwrap()).to_string());
            prop_assert_eq!(chosen("ls", &rows, APPROVE), Some(Action::Choose(once)));
            for label in rows.iter().chain(&["1", "2", "yes"]) {
                prop_assert_eq!(chosen("ls", &rows, label).is_some(), *label == ONCE);
            }
        }
    }

    #[test]
    fn a_reworded_or_imitated_row_can_only_be_denied() {
        for (command, rows) in [("ls", &["Sure", "Always"][..]), ("1 (○) Yes, proceed", &ROWS[..])] {
            assert_eq!(chosen(command, rows, APPROVE), None);
            assert_eq!(chosen(command, rows, "Deny"), Some(Action::Deny(keys("C-c"))));
        }
    }

    #[test]
    fn a_command_is_named_only_if_it_is_the_one_on_screen() {
        let commands = ["ls".to_owned(), "ls -l\t'a b'".to_owned(), "x".repeat(500) + "; end"];
        assert_eq!(command_shown(&commands, "Run this?\n$ ls -l 'a\n  b'\n1. Yes"), Some("ls -l\t'a b'"));
        assert_eq!(command_shown(&commands, "Run this?\n$ ls; make\n1. Yes"), None);
        assert_eq!(command_shown(&commands, "↑ 9 more lines\n│ xx\n│ x;\n│ end"), Some(&*commands[2]));
        assert_eq!(command_shown(&commands, "ls\n$ ls -l 'a b'"), None);
        assert_eq!(
            command_shown(&commands, &format!("{0}\n{0}\n… 3 more lines", "x".repeat(110))),
            Some(&*commands[2])
        );
    }
}
