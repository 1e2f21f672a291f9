//! What an agent's screen shows, by its profile's rules.
//!
//! A screen that no rule matches is unknown, never idle: on every vendor a stray
//! Enter can approve a command or save a setting.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::dialog::Labels;
use super::profile::{Pattern, Profile};
use crate::api::InputKind;
use crate::holder::protocol::{Guard, People};
use crate::screen::Snapshot;
use crate::screen::keys::Keys;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Not working, with an empty composer. Only a steered prompt is typed in any other state.
    Idle,
    /// Not working, with text in the composer.
    Draft,
    Working,
    /// A dialog has been announced, but is not drawn yet or is not one of those below.
    Blocked,
    Approval,
    Question,
    Trust,
    Login,
}

impl State {
    pub fn is_at_rest(self) -> bool {
        matches!(self, Self::Idle | Self::Draft)
    }

    pub fn dialog(self) -> Option<InputKind> {
        match self {
            Self::Approval => Some(InputKind::Approval),
            Self::Question => Some(InputKind::Question),
            Self::Trust => Some(InputKind::Trust),
            Self::Login => Some(InputKind::Login),
            Self::Idle | Self::Draft | Self::Working | Self::Blocked => None,
        }
    }
}

/// Every pattern that a rule has must match.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub state: State,
    status: Option<Pattern>,
    title: Option<Pattern>,
    composer: Option<Pattern>,
    screen: Option<Pattern>,
    /// For a working agent with an empty composer: the keys that submit there and do nothing in a dialog.
    pub steer: Option<Keys>,
    /// For a draft: the keys that discard it.
    pub clear: Option<Keys>,
    /// For a dialog: the keys that leave it without granting or saving anything.
    pub cancel: Option<Keys>,
    /// A dialog's rows, each with its `key` and its `label`.
    pub options: Option<Pattern>,
    #[serde(default)]
    pub labels: Labels,
    /// Choices that have no row with a key.
    #[serde(default)]
    pub keys: BTreeMap<String, Keys>,
    /// Whether a paste and Enter answer the question.
    #[serde(default)]
    pub takes_text: bool,
}

impl Rule {
    /// The key at fault and why, if the rule would be unsafe or could never work.
    pub fn flaw(&self) -> Option<(&'static str, &'static str)> {
        let has_group = |options: &Pattern, group| options.0.capture_names().any(|name| name == Some(group));
        if [&self.status, &self.title, &self.composer, &self.screen].iter().all(|pattern| pattern.is_none()) {
            Some(("state", "a rule needs one of status, title, composer and screen"))
        } else if self.steer.is_some() && (self.state != State::Working || self.composer.is_none()) {
            Some(("steer", "it needs the state \"working\", and a composer pattern that proves the composer empty"))
        } else if self
            .options
            .as_ref()
            .is_some_and(|options| !has_group(options, "key") || !has_group(options, "label"))
        {
            Some(("options", "it needs the groups (?<key>...) and (?<label>...)"))
        } else {
            None
        }
    }
}

pub struct Recognised<'a> {
    pub rule: &'a Rule,
    /// For the holder to check again as it writes.
    pub guard: Guard,
}

impl Profile {
    pub fn has_persons_draft(&self, screen: &Snapshot, people: People) -> bool {
        people.has_draft && self.recognise(screen).is_some_and(|found| found.rule.state == State::Draft)
    }

    /// The first rule that matches.
    pub fn recognise(&self, screen: &Snapshot) -> Option<Recognised<'_>> {
        self.rules.iter().find_map(|rule| {
            // `None` if the pattern fails; otherwise what it relied on, if the rule has one.
            let whole = |pattern: &Option<Pattern>, text: &String| match pattern {
                Some(pattern) => pattern.0.is_match(text).then(|| Some(text.clone())),
                None => Some(None),
            };
            whole(&rule.status, &screen.status)?;
            let guard = Guard {
                title: whole(&rule.title, &screen.title)?,
                composer: whole(&rule.composer, &screen.composer)?,
                text: match &rule.screen {
                    Some(pattern) => Some(pattern.0.find(&screen.text)?.as_str().to_owned()),
                    None => None,
                },
                status: screen.status.clone(),
            };
            Some(Recognised { rule, guard })
        })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;
    use crate::agent::registry::tests::built_in;
    use crate::screen::tokens::{self, Token};
    use crate::screen::{Screen, Size};

    /// The states that a recording passes through, looked at wherever the holder could look.
    fn states(launcher: &str, recording: &[u8]) -> Vec<Option<State>> {
        let (profile, mut screen) = (built_in(launcher), Screen::new(Size::DEFAULT));
        let mut states = Vec::new();
        let mut look =
            |screen: &mut Screen| states.push(profile.recognise(&screen.snapshot()).map(|found| found.rule.state));
        for token in tokens::all(recording) {
            screen.apply(token);
            if !screen.mid_frame() && !matches!(token, Token::Csi([.., b'm'])) {
                look(&mut screen);
            }
        }
        states.dedup();
        states
    }

    #[test]
    fn a_question_that_has_taken_its_answer_is_not_a_new_one() {
        let closing =
            "Which?\n\n1. Red\n2. Type your own answer ✓\n   mauve\n\n↑↓ select  enter submit  esc dismiss\n\n";
        let drawn: String = closing.lines().map(|row| format!("  ┃  {row}\r\n")).collect();
        assert_eq!(states("opencode", drawn.as_bytes()).last(), Some(&Some(State::Working)));
        let letters = crate::agent::dialog::letters;
        assert!(letters("1. Red ✓") == letters("1. Red") && letters("1. [✓] Red") != letters("1. [ ] Red"));
    }

    /// A recording is named `LAUNCHER/STATE.ansi` or `LAUNCHER/STATE-DETAIL.ansi`, for the state that it ends in.
    #[test]
    fn recordings_of_the_real_screens_are_recognised() {
        let mut checked = 0;
        for launcher in ["codex", "grok", "claude", "opencode", "gemini"] {
            for file in
                fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/screens").join(launcher)).unwrap()
            {
                let path = file.unwrap().path();
                let name = path.file_stem().unwrap().to_str().unwrap().split('-').next().unwrap();
                let expected: State = serde_json::from_value(name.into()).unwrap();
                let states = states(launcher, &fs::read(&path).unwrap());
                assert_eq!(states.last(), Some(&Some(expected)), "{}", path.display());
                if matches!(expected, State::Trust | State::Login) || path.ends_with("question-upgrade.ansi") {
                    assert!(!states.contains(&Some(State::Idle)), "{} looked idle on the way", path.display());
                }
                checked += 1;
            }
        }
        assert!(checked >= 30);
    }
}
