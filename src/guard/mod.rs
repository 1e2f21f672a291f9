//! The tripwire and the user's policy: what a text would do if it were entered, and whether it may.
//!
//! [`script`] walks a shell's text and [`words`] expands it, as far as that can be done without running
//! anything. [`wrappers`] finds the commands inside others. Each is then held against the [`settings`],
//! the [`pattern`]s in `rules.toml`, and the rules for [`files`] and [`sql`].
//!
//! It is there for mistakes. Whoever wants to hide a command from it can, which is what the sandbox is for.

mod files;
mod options;
mod pattern;
mod place;
mod programs;
mod script;
mod settings;
mod sql;
mod words;
mod wrappers;

use crate::api::Verdict;
pub use place::Place;
use script::Walk;
pub use settings::Settings;
pub use sql::is_client as is_database_client;
pub use wrappers::{is_relay, is_shell};

/// What will read a text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reader {
    Shell,
    /// It may as well be some other program, so text that is no command does not count against it.
    MaybeShell,
    /// A database client at its prompt.
    Database,
}

/// Why a text is not to be entered.
#[derive(Clone, Debug, PartialEq)]
pub struct Objection {
    pub rule: String,
    /// What it would do, to follow "it".
    pub reason: String,
    /// Whether the user's policy says so. No confirmation lifts that.
    pub is_policy: bool,
}

impl Objection {
    fn tripwire(rule: &str, reason: impl Into<String>) -> Self {
        Self { rule: rule.into(), reason: words::readable(&reason.into()), is_policy: false }
    }

    fn policy(rule: &str, reason: impl Into<String>) -> Self {
        Self { is_policy: true, ..Self::tripwire(rule, reason) }
    }
}

impl Verdict {
    pub fn of(objection: Option<Objection>) -> Self {
        let (rule, reason) = objection.map(|objection| (objection.rule, format!("It {}.", objection.reason))).unzip();
        Self { allowed: rule.is_none(), rule, reason }
    }
}

/// A denial by policy if there is one, else the tripwire's first objection.
pub fn judge(settings: &Settings, reader: Reader, place: Place, text: &str) -> Option<Objection> {
    if settings.is_empty() {
        return None;
    }
    let mut walk = Walk::new(settings, place, reader != Reader::MaybeShell, text.len());
    if reader == Reader::Database {
        walk.object(sql::at_prompt(text));
        sql::shell_escapes(text).for_each(|command| drop(walk.subshell(command, "")));
    } else {
        walk.script(text, "");
    }
    walk.objection
}

/// A program and its arguments, as the line that would run them.
pub fn command_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let is_plain =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:=@%+,".contains(c));
    let quoted = |word: &str| if is_plain(word) { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) };
    words.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests;
