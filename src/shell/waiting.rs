//! What a program that is blocked on its terminal is asking for.

use serde::{Deserialize, Serialize};

use crate::api::InputKind;
use crate::os::pty::LineMode;
use crate::os::tty_wait::{Job, TtyWait};

/// Prompts for the rest of a statement, at which nothing has run yet.
const CONTINUATIONS: [&str; 2] = ["... ", "| "];
const PROMPT_ENDS: [char; 5] = ['$', '#', '%', '>', '❯'];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub kind: InputKind,
    /// The text before the cursor.
    pub text: String,
    /// Whether the kernel shows that nothing but input will wake the program.
    pub certain: bool,
    /// Whether a line editor has asked for bracketed paste, as most do only while they read.
    pub editing: bool,
    pub job: Job,
}

/// The terminal at the moment of a probe.
pub struct Scene {
    pub wait: TtyWait,
    pub job: Job,
    pub mode: LineMode,
    pub before_cursor: String,
    pub alternate_screen: bool,
    pub bracketed_paste: bool,
    /// Full-screen programs switch the keypad; programs that are only working do not.
    pub application_keypad: bool,
}

/// `None` if the program may well be working: polling the terminal only means that it would take input.
pub fn classify(scene: Scene) -> Option<Waiting> {
    let Scene { wait, job, mode, before_cursor: text, .. } = scene;
    let (certain, raw) = (wait == TtyWait::Only, !mode.canonical);
    let editing = scene.bracketed_paste && raw;
    let (last, spaced) = (text.trim_end().chars().next_back(), text.ends_with(' '));
    let like_prompt = ends_like_prompt(&text) || CONTINUATIONS.contains(&text.as_str()) || (raw && text == ">");
    let like_question = last == Some('?')
        || (spaced && matches!(last, Some(':' | ']' | ')')))
        || (last == Some(':') && !mode.echo && !raw);
    let names_secret = ["password", "passphrase"].iter().any(|word| text.to_lowercase().contains(word));
    let kind = match () {
        () if mode.canonical && !mode.echo && (certain || like_question) => InputKind::Password,
        () if !mode.echo && !editing && last == Some(':') && names_secret => InputKind::Password,
        () if wait == TtyWait::Hidden && !like_question && !like_prompt => return None,
        () if scene.alternate_screen => InputKind::Screen,
        () if like_prompt && (certain || raw) => InputKind::Prompt,
        () if raw && certain && scene.application_keypad && !editing => InputKind::Screen,
        // Only a line editor waits in raw mode after some text, whatever its prompt looks like.
        () if raw
            && spaced
            && (certain || editing)
            && !text.contains('?')
            && !text.ends_with("] ")
            && (editing || !text.ends_with(": ")) =>
        {
            InputKind::Prompt
        }
        () if certain || like_question => InputKind::Line,
        () => return None,
    };
    Some(Waiting { kind, text, certain, editing, job })
}

pub fn ends_like_prompt(text: &str) -> bool {
    text.ends_with(' ') && text.trim_end().ends_with(PROMPT_ENDS)
}

/// Programs whose prompts take a block of text in a way of their own.
#[derive(Clone, Copy, PartialEq)]
pub enum Repl {
    Python,
    Node,
    Gdb,
    Sqlite,
    Psql,
}

impl Waiting {
    /// Goes by the prompt where it can, since that is all there is to see of a remote program.
    pub fn repl(&self) -> Option<Repl> {
        let prompts = [
            (">>> ", Repl::Python),
            ("(gdb) ", Repl::Gdb),
            ("sqlite> ", Repl::Sqlite),
            ("=# ", Repl::Psql),
            ("=> ", Repl::Psql),
        ];
        let by_prompt = prompts.into_iter().find(|(prompt, _)| self.text.ends_with(prompt)).map(|(_, repl)| repl);
        by_prompt.or((self.job.program == "node" && self.text == "> ").then_some(Repl::Node))
    }

    pub fn is_like_shell(&self) -> bool {
        ends_like_prompt(&self.text) || self.text.contains("$ ")
    }

    pub fn is_database(&self) -> bool {
        let (start, end) = (|text: &&str| self.text.starts_with(*text), |text: &&str| self.text.contains(*text));
        ["mysql>", "MySQL [", "MariaDB [", "sqlite>", "cqlsh", "SQL>", "    ->", "   ...>"].iter().any(start)
            || ["=# ", "=> ", "=*# ", "=*> ", "-# ", "(# ", ":6379> ", " :) "].iter().any(end)
    }

    /// As at `> `, `db-# ` and `   ...> `: the statement is not finished.
    pub fn wants_more(&self) -> bool {
        let is_marked = self.text.chars().rev().nth(2).is_some_and(|inner| "-(.'\"".contains(inner));
        self.kind == InputKind::Prompt && (is_marked || self.text == "> ")
    }

    /// The same where that is certain. Node's own prompt is `> `, and a host's name can end in anything.
    pub fn is_continuation(&self) -> bool {
        let is_database_statement = self.wants_more() && self.is_database();
        self.kind == InputKind::Prompt && (CONTINUATIONS.contains(&self.text.as_str()) || is_database_statement)
    }

    /// Whether this is the prompt `earlier` again, allowing for a folder, a counter or a transaction in it.
    /// `editor_restarted` says that a line editor has started since.
    pub fn is_return_of(&self, earlier: &Self, editor_restarted: bool) -> bool {
        let (now, then) = (self.text.as_str(), earlier.text.as_str());
        let same_ending =
            now.trim_end().ends_with(PROMPT_ENDS) && now.chars().rev().take(2).eq(then.chars().rev().take(2));
        let same_start = now.len() > 4 && now.chars().take(3).eq(then.chars().take(3));
        let alike = now.ends_with(then) || (same_ending && !self.wants_more() && (same_start || editor_restarted));
        // Output can imitate a prompt, but it does not start the line editor that drew it.
        let genuine = self.certain || !earlier.editing || editor_restarted;
        self.kind == InputKind::Prompt && self.job == earlier.job && alike && genuine && !CONTINUATIONS.contains(&now)
    }
}

#[cfg(test)]
pub mod tests {
    use InputKind::*;
    use TtyWait::*;

    use super::*;

    /// A prompt on the far side of ssh.
    pub fn remote_prompt(text: &str, editing: bool) -> Waiting {
        Waiting { kind: Prompt, text: text.into(), certain: false, editing, job: Job::default() }
    }

    #[test]
    fn waits_are_told_apart() {
        let mode = |canonical, echo| LineMode { canonical, echo };
        let (cooked, hidden, raw) = (mode(true, true), mode(true, false), mode(false, false));
        for (wait, mode, bracketed_paste, text, expected) in [
            (Only, cooked, false, "Name? ", Some(Line)),
            (Only, cooked, false, "", Some(Line)),
            (Only, hidden, false, "", Some(Password)),
            (Hidden, hidden, false, "[sudo] password for me: ", Some(Password)),
            (AmongOthers, raw, false, "me@host's password: ", Some(Password)),
            (Only, raw, false, ">>> ", Some(Prompt)),
            (AmongOthers, raw, true, "(gdb) ", Some(Prompt)),
            (Only, cooked, false, "$ ", Some(Prompt)),
            (Only, raw, false, "Continue? [y/n] ", Some(Line)),
            (AmongOthers, raw, false, "", None),
            (AmongOthers, cooked, false, "50% ", None),
            (Hidden, cooked, false, "", None),
        ] {
            let scene = Scene {
                wait,
                job: Job::default(),
                mode,
                before_cursor: text.into(),
                alternate_screen: false,
                bracketed_paste,
                application_keypad: false,
            };
            assert_eq!(classify(scene).map(|waiting| waiting.kind), expected, "{text:?}");
        }
    }

    #[test]
    fn a_prompt_is_known_again_unless_it_is_another_programs() {
        for (then, now, editor, expected) in [
            ("me@host:~$ ", "me@host:/tmp$ ", false, true),
            ("~$ ", "(venv) /tmp$ ", true, true),
            ("db=# ", "db=*# ", true, true),
            ("db=# ", "db-# ", true, false),
            ("me@host:~$ ", ">>> ", true, false),
            ("me@host:~$ ", "$ ", false, false),
        ] {
            assert_eq!(
                remote_prompt(now, editor).is_return_of(&remote_prompt(then, editor), editor),
                expected,
                "{now:?}"
            );
        }
        assert!(!remote_prompt("$ ", false).is_return_of(&remote_prompt("$ ", true), false));
    }
}
