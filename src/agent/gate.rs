//! What an agent's screen shows, by its profile's rules.
//!
//! A screen that no rule matches is unknown, never idle: on every vendor a stray
//! Enter can approve a command or save a setting.

use serde::Deserialize;

use super::profile::Pattern;
use crate::api::{Input, InputKind};
use crate::holder::protocol::Guard;
use crate::screen::Snapshot;
use crate::screen::keys::Key;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Not working, with an empty composer: the only state in which a prompt is typed.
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
    /// The keys that leave this dialog without granting or saving anything. C-c stands for the first.
    #[serde(default)]
    pub cancel: Vec<Key>,
}

pub struct Recognised<'a> {
    pub rule: &'a Rule,
    /// For the holder to check again as it writes.
    pub guard: Guard,
}

impl Recognised<'_> {
    /// The dialog, if this is one: the text that its rule matched if that spans lines, or else the screen.
    pub fn input(&self, screen: &Snapshot) -> Option<Input> {
        let kind = self.rule.state.dialog()?;
        let text =
            self.guard.text.clone().filter(|text| text.trim().contains('\n')).unwrap_or_else(|| screen.text.clone());
        Some(Input { kind, text: Snapshot { text, ..Snapshot::default() }.trimmed() })
    }
}

/// The first rule that matches.
pub fn recognise<'a>(rules: &'a [Rule], screen: &Snapshot) -> Option<Recognised<'a>> {
    rules.iter().find_map(|rule| {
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
        let has_evidence =
            rule.status.is_some() || guard.title.is_some() || guard.composer.is_some() || guard.text.is_some();
        has_evidence.then_some(Recognised { rule, guard })
    })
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
        let mut look = |screen: &mut Screen| {
            states.push(recognise(&profile.rules, &screen.snapshot()).map(|found| found.rule.state))
        };
        for token in tokens::all(recording) {
            screen.apply(token);
            if !screen.mid_frame() && !matches!(token, Token::Csi([.., b'm'])) {
                look(&mut screen);
            }
        }
        states.dedup();
        states
    }

    /// A recording is named `LAUNCHER/STATE.ansi` or `LAUNCHER/STATE-DETAIL.ansi`, for the state that it ends in.
    #[test]
    fn recordings_of_the_real_screens_are_recognised() {
        let mut checked = 0;
        for launcher in ["codex", "claude"] {
            for file in
                fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/screens").join(launcher)).unwrap()
            {
                let path = file.unwrap().path();
                let name = path.file_stem().unwrap().to_str().unwrap().split('-').next().unwrap();
                let expected: State = serde_json::from_value(name.into()).unwrap();
                let states = states(launcher, &fs::read(&path).unwrap());
                assert_eq!(states.last(), Some(&Some(expected)), "{}", path.display());
                if matches!(expected, State::Trust | State::Login | State::Question) {
                    assert!(!states.contains(&Some(State::Idle)), "{} looked idle on the way", path.display());
                }
                checked += 1;
            }
        }
        assert!(checked >= 10);
    }
}
