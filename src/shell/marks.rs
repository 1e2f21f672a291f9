//! The escape sequences by which our shells report their state.
//!
//! Each carries the terminal's nonce, and those that end a command also a count, so
//! that neither a nested shell nor a replay of this terminal's own log can end one.

use crate::screen::tokens::Token;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    /// The line editor has let go of a line: its echo is over. Printed by the editor, so it has no nonce.
    Accepted,
    /// A command is starting.
    Run,
    /// The shell wants the rest of an unfinished command.
    More,
    /// The input has been run. `typeahead` says that more is already waiting for the shell.
    End { exit_code: i32, typeahead: bool },
    /// The prompt is drawn and the shell takes input.
    Ready,
}

pub struct MarkReader {
    prefix: String,
    ends: u64,
}

impl MarkReader {
    pub fn new(nonce: &str) -> Self {
        Self { prefix: format!("7770;{nonce};"), ends: 0 }
    }

    pub fn read(&mut self, token: Token<'_>) -> Option<Mark> {
        let body = match token {
            Token::Csi(b"\x1b[?2004l") => return Some(Mark::Accepted),
            Token::Osc(command) => str::from_utf8(command.strip_prefix(self.prefix.as_bytes())?).ok()?,
            _ => return None,
        };
        match body.split(';').collect::<Vec<_>>()[..] {
            ["run"] => Some(Mark::Run),
            ["more", count] if count.parse() == Ok(self.ends) => Some(Mark::More),
            ["ready"] => Some(Mark::Ready),
            ["end", count, exit_code, typeahead] => {
                self.ends = count.parse().ok().filter(|count| *count > self.ends)?;
                Some(Mark::End { exit_code: exit_code.parse().ok()?, typeahead: typeahead == "1" })
            }
            _ => None,
        }
    }
}
