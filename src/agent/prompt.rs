//! Making a prompt reach the model as text, and recognising it in the vendor's record.

use unicode_normalization::UnicodeNormalization;

use super::profile;
use crate::screen::keys;
use crate::screen::tokens::{self, Token};

/// The prompt without escape sequences and control codes, which could end the paste and act as keys.
pub fn printable(prompt: &str) -> String {
    let mut text = Vec::with_capacity(prompt.len());
    for token in tokens::all(prompt.as_bytes()) {
        if let Token::Text(bytes) = token {
            text.extend_from_slice(bytes);
        }
    }
    let text = keys::with_newlines(&String::from_utf8_lossy(&text));
    text.replace(|character: char| character.is_control() && !matches!(character, '\n' | '\t'), "")
}

/// What is typed for a `verbatim` prompt.
pub fn as_command(prompt: &str) -> String {
    printable(prompt).trim().into()
}

/// What to paste so that the vendor takes all of `prompt` as a prompt.
pub fn to_paste(rules: &profile::Prompt, prompt: &str) -> String {
    let mut text = printable(prompt);
    if let Some(unwanted) = &rules.remove {
        text = unwanted.0.replace_all(&text, "").into_owned();
    }
    let needed = rules.padding.iter().filter(|padding| padding.when.as_ref().is_none_or(|when| when.0.is_match(&text)));
    let (before, after): (String, String) =
        needed.map(|padding| (padding.before.as_str(), padding.after.as_str())).unzip();
    before + &text + &after
}

/// Whether `recorded` is `prompt`, allowing for what vendors do to spacing and invisible characters.
pub fn is_same(prompt: &str, recorded: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        text.nfc().filter(|character| character.is_alphanumeric() || character.is_ascii_punctuation())
    }
    prompt == recorded || letters(&printable(prompt)).eq(letters(recorded))
}

/// How the vendor's copy differs, if it does.
pub fn alteration(prompt: &str, recorded: &str) -> Option<&'static str> {
    if prompt == recorded {
        None
    } else if prompt.trim() == recorded.trim() {
        Some("outer whitespace changed")
    } else if prompt.replace('\t', "    ").trim() == recorded.trim() {
        Some("tabs became spaces")
    } else if recorded.contains(prompt.trim()) {
        Some("padded so that it is not taken for a command")
    } else {
        Some("whitespace, control or invisible characters changed")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::agent::registry::tests::built_in;
    use crate::seeded;

    #[test]
    fn only_prompts_that_need_it_are_padded() {
        let rules = built_in("claude").prompt;
        for (prompt, pasted) in [
            ("fix it", "fix it"),
            (" /help", "\u{2800} /help"),
            ("Exit", "\u{2800}Exit"),
            ("a\\", "a\\ "),
            ("a\u{202e}b", "ab"),
        ] {
            assert_eq!(to_paste(&rules, prompt), pasted);
        }
    }

    #[test]
    fn another_prompt_is_not_taken_for_ours() {
        assert!(is_same("a\tb e\u{301}\r\n", "\u{2800}a    b é"));
        assert!(!is_same("1 + 2", "1 - 2") && !is_same("日本", "中国"));
    }

    #[test]
    fn no_prompt_can_end_its_paste() {
        let rules = built_in("codex").prompt;
        proptest!(seeded(2000), |(prompt in "(\x1b|\\[201~|\\[|\u{9b}|\r|\x03|\\]|[a日 \n])*")| {
            let pasted = to_paste(&rules, &prompt);
            prop_assert!(pasted.chars().all(|character| character == '\n' || !character.is_control()));
            prop_assert!(is_same(&prompt, pasted.trim()));
        });
    }
}
