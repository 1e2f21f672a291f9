//! The escape sequences by which our shells report their state: `OSC 7770;NONCE;SHELL;DIALECT;MARK`.
//!
//! The nonce is the terminal's. Shells are numbered in the order of their set-up,
//! and marks that end a command carry a count, so that neither another shell nor a
//! replay of this terminal's own log can end one.

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    Bash,
    Zsh,
    Fish,
    Sh,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    pub shell: u64,
    pub dialect: Dialect,
    pub kind: MarkKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MarkKind {
    /// A command is starting.
    Run,
    /// The shell wants the rest of an unfinished command; `count` is that of its last end.
    More {
        count: u64,
    },
    End {
        count: u64,
        exit_code: i32,
    },
    /// The shell takes input.
    Ready,
}

pub fn prefix(nonce: &str, shell: u64, dialect: Dialect) -> String {
    format!("7770;{nonce};{shell};{}", crate::api::word(&dialect))
}

/// Reads the payload of an operating system command.
pub fn parse(command: &[u8], nonce: &str) -> Option<Mark> {
    let fields: Vec<&str> =
        str::from_utf8(command.strip_prefix(b"7770;")?).ok()?.strip_prefix(nonce)?.split(';').collect();
    let ["", shell, dialect, ref rest @ ..] = fields[..] else { return None };
    let kind = match rest {
        ["run"] => MarkKind::Run,
        ["more", count] => MarkKind::More { count: count.parse().ok()? },
        ["end", count, exit_code] => MarkKind::End { count: count.parse().ok()?, exit_code: exit_code.parse().ok()? },
        ["ready"] => MarkKind::Ready,
        _ => return None,
    };
    let dialect: Result<_, serde::de::value::Error> = Dialect::deserialize(dialect.into_deserializer());
    Some(Mark { shell: shell.parse().ok()?, dialect: dialect.ok()?, kind })
}
