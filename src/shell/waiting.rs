//! What a program that is blocked on its terminal is asking for.

use serde::{Deserialize, Serialize};

use crate::api::InputKind;
use crate::os::pty::LineMode;
use crate::os::tty_wait::TtyWait;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub kind: InputKind,
    /// The text before the cursor.
    pub text: String,
    /// Whether the kernel shows that nothing but input will wake the program.
    pub certain: bool,
}

/// The terminal at the moment of a probe.
pub struct Scene {
    pub wait: TtyWait,
    pub mode: LineMode,
    pub before_cursor: String,
    pub alternate_screen: bool,
    /// Line editors and full-screen programs switch the keypad; programs that are only working do not.
    pub application_keypad: bool,
}

/// `None` if the program may well be working: polling the terminal only means that it would take input.
pub fn classify(scene: Scene) -> Option<Waiting> {
    let Scene { wait, mode, before_cursor: text, .. } = scene;
    let certain = wait == TtyWait::Only;
    let last = text.trim_end().chars().next_back();
    let like_prompt = matches!(last, Some('$' | '#' | '%' | '>' | '❯')) && text.ends_with(' ');
    let like_question = matches!(last, Some(':' | '?' | ']' | ')')) && (text.ends_with(' ') || last != Some(')'));
    let names_secret = ["password", "passphrase"].iter().any(|word| text.to_lowercase().contains(word));
    let kind = match () {
        () if mode.canonical && !mode.echo && (certain || like_question) => InputKind::Password,
        () if !mode.echo && like_question && names_secret => InputKind::Password,
        () if wait == TtyWait::Hidden && !like_question && !like_prompt => return None,
        () if scene.alternate_screen => InputKind::Screen,
        () if like_prompt && (certain || !mode.canonical) => InputKind::Prompt,
        () if scene.application_keypad && !mode.canonical && certain => InputKind::Screen,
        // Only a line editor waits in raw mode after some text, whatever its prompt looks like.
        () if certain && !mode.canonical && text.ends_with(' ') && !text.trim_end().ends_with(['?', ']']) => {
            InputKind::Prompt
        }
        () if certain || like_question => InputKind::Line,
        () => return None,
    };
    Some(Waiting { kind, text, certain })
}

#[cfg(test)]
mod tests {
    use InputKind::*;
    use TtyWait::*;

    use super::*;

    #[test]
    fn waits_are_told_apart() {
        let mode = |canonical, echo| LineMode { canonical, echo };
        let (cooked, hidden, raw) = (mode(true, true), mode(true, false), mode(false, false));
        for (wait, mode, text, expected) in [
            (Only, cooked, "Name? ", Some(Line)),
            (Only, cooked, "", Some(Line)),
            (Only, hidden, "", Some(Password)),
            (Hidden, hidden, "[sudo] password for me: ", Some(Password)),
            (AmongOthers, raw, "me@host's password: ", Some(Password)),
            (Only, raw, ">>> ", Some(Prompt)),
            (Only, raw, "(gdb) ", Some(Prompt)),
            (Only, cooked, "$ ", Some(Prompt)),
            (Only, raw, "Continue? [y/n] ", Some(Line)),
            (AmongOthers, raw, "", None),
            (AmongOthers, cooked, "50% ", None),
            (Hidden, cooked, "", None),
        ] {
            let scene =
                Scene { wait, mode, before_cursor: text.into(), alternate_screen: false, application_keypad: false };
            assert_eq!(classify(scene).map(|waiting| waiting.kind), expected, "{text:?}");
        }
    }
}
