//! Named keys, and the bytes that an xterm sends for them.

use serde::{Deserialize, Serialize};

const SHIFT: u8 = 1;
const ALT: u8 = 2;
const CONTROL: u8 = 4;

/// A key with its modifiers. Different spellings of one key are equal.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Key {
    name: String,
    bytes: String,
    /// Sent with `ESC O` in place of `ESC [` in application cursor mode.
    follows_cursor_mode: bool,
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl Key {
    pub fn enter() -> Self {
        Self { name: "Enter".into(), bytes: "\r".into(), follows_cursor_mode: false }
    }

    pub fn bytes(&self, application_cursor: bool) -> Vec<u8> {
        let mut bytes = self.bytes.clone().into_bytes();
        if self.follows_cursor_mode && application_cursor {
            bytes[1] = b'O';
        }
        bytes
    }

    /// A key that follows it too soon is read as Alt with that key.
    pub fn is_escape(&self) -> bool {
        self.bytes == "\x1b"
    }

    pub fn is_enter(&self) -> bool {
        self.bytes.ends_with(['\r', '\n'])
    }

    /// Whether a shell's line editor runs its line on this key, as it also does on C-o.
    pub fn runs_line(&self) -> bool {
        self.is_enter() || self.bytes == "\x0f"
    }

    /// The character that it types, if any.
    pub fn character(&self) -> Option<char> {
        self.bytes.chars().next().filter(|character| !character.is_control())
    }

    pub fn is_interrupt(&self) -> bool {
        self.bytes == "\x03"
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.name
    }
}

impl TryFrom<String> for Key {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let (modifiers, base) = split_modifiers(&name);
        let Some(bytes) = encode(modifiers, base) else {
            return Err(format!(
                "unknown key {:?}. Use Enter, Tab, Escape, Space, Backspace, Delete, Insert, Up, Down, Left, Right, Home, \
                 End, PageUp, PageDown, F1 to F12 or one character, after any of C-, M- and S-",
                name.chars().take(40).collect::<String>()
            ));
        };
        let follows_cursor_mode = matches!(bytes.as_bytes(), [0x1b, b'[', b'A'..=b'H']);
        Ok(Self { name, bytes, follows_cursor_mode })
    }
}

/// Keys pressed one after another, written with spaces between them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Keys(pub Vec<Key>);

impl TryFrom<String> for Keys {
    type Error = String;

    fn try_from(names: String) -> Result<Self, String> {
        names.split(' ').map(|name| Key::try_from(name.to_owned())).collect::<Result<_, _>>().map(Self)
    }
}

fn split_modifiers(mut name: &str) -> (u8, &str) {
    let mut modifiers = 0;
    while let Some((prefix, rest)) = name.split_once(['-', '+']).filter(|(_, rest)| !rest.is_empty()) {
        modifiers |= match prefix.to_ascii_lowercase().as_str() {
            "c" | "ctrl" => CONTROL,
            "m" | "alt" => ALT,
            "s" | "shift" => SHIFT,
            _ => break,
        };
        name = rest;
    }
    (modifiers, name)
}

fn encode(modifiers: u8, base: &str) -> Option<String> {
    let lettered = |plain: &str, letter| match modifiers {
        0 => format!("\x1b{plain}{letter}"),
        _ => format!("\x1b[1;{}{letter}", modifiers + 1),
    };
    let numbered = |number: u8| match modifiers {
        0 => format!("\x1b[{number}~"),
        _ => format!("\x1b[{number};{}~", modifiers + 1),
    };
    Some(match base.to_ascii_lowercase().as_str() {
        "up" => lettered("[", 'A'),
        "down" => lettered("[", 'B'),
        "right" => lettered("[", 'C'),
        "left" => lettered("[", 'D'),
        "end" => lettered("[", 'F'),
        "home" => lettered("[", 'H'),
        "insert" => numbered(2),
        "delete" => numbered(3),
        "pageup" | "pgup" => numbered(5),
        "pagedown" | "pgdn" => numbered(6),
        "tab" if modifiers == SHIFT => "\x1b[Z".into(),
        "tab" => character(modifiers, '\t')?,
        "enter" | "return" => character(modifiers, '\r')?,
        "escape" | "esc" => character(modifiers, '\x1b')?,
        "backspace" => character(modifiers, '\x7f')?,
        "space" => character(modifiers, ' ')?,
        other => match other.strip_prefix('f').and_then(|number| number.parse::<usize>().ok()) {
            Some(number @ 1..=4) => lettered("O", ['P', 'Q', 'R', 'S'][number - 1]),
            Some(number @ 5..=12) => numbered([15, 17, 18, 19, 20, 21, 23, 24][number - 5]),
            _ => character(modifiers, base.parse().ok().filter(|key: &char| !key.is_control())?)?,
        },
    })
}

fn character(modifiers: u8, mut key: char) -> Option<String> {
    if modifiers & SHIFT != 0 {
        key = Some(key).filter(char::is_ascii_alphabetic)?.to_ascii_uppercase();
    }
    if modifiers & CONTROL != 0 {
        key = Some(key)
            .filter(|key| matches!(key, ' ' | '@'..='_' | 'a'..='z'))
            .map(|key| char::from(key as u8 & 0x1f))?;
    }
    Some(if modifiers & ALT == 0 { key.into() } else { format!("\x1b{key}") })
}

/// Text with each kind of line end as a newline. To a terminal, all of them are Enter.
pub fn with_newlines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_xterm_bytes() {
        for (name, normal, application) in [
            ("C-c", "\x03", "\x03"),
            ("ctrl+C", "\x03", "\x03"),
            ("ENTER", "\r", "\r"),
            ("Up", "\x1b[A", "\x1bOA"),
            ("C-Left", "\x1b[1;5D", "\x1b[1;5D"),
            ("S-Tab", "\x1b[Z", "\x1b[Z"),
            ("M-f", "\x1bf", "\x1bf"),
            ("F12", "\x1b[24~", "\x1b[24~"),
            ("-", "-", "-"),
            ("G", "G", "G"),
        ] {
            let key = Key::try_from(name.to_owned()).unwrap();
            assert_eq!((key.bytes(false), key.bytes(true)), (normal.into(), application.into()), "{name}");
        }
    }

    #[test]
    fn other_names_are_refused() {
        for name in ["", "Entre", "F13", "C-", "C-1", "S-Enter", "hello", "\n"] {
            assert!(Key::try_from(name.to_owned()).is_err(), "{name:?}");
        }
    }
}
