//! What the ledger knows about one input. These travel to the daemon, so they only grow.

use serde::{Deserialize, Serialize};

use crate::api::Evidence;

/// What the name of a person's input starts with.
pub const PERSON: &str = "\0person ";

/// The state of the innermost shell that prints marks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Starting,
    Prompt,
    Busy,
    /// A command has ended, and the prompt is being drawn.
    Prompting,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// The start of the terminal's program; over once that takes input.
    Start,
    /// A line for a shell that prints marks; over when its prompt is back.
    Command,
    /// A line at another program's prompt; over when that same prompt is back.
    Nested,
    /// A line for a program that asked a question; over at any prompt, or with the next answer.
    Answer,
    /// A line typed while nothing asked for one. The command may read it, or the shell after it.
    Steered,
    /// The lines that give a nested shell marks; over at its first marked prompt.
    SetUp,
    /// Keys, or text without Enter; over once they have been read.
    Keys,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub operation: String,
    pub role: Role,
    /// The log offset when it was typed.
    pub typed_at: u64,
    /// Where its own output starts; unknown until its echo is over.
    pub output_from: Option<u64>,
    pub end: Option<End>,
    /// Whether a person has typed while it was under way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_touched: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub evidence: Option<Evidence>,
    pub output_to: u64,
    /// Where unread output starts: after the prompt, if one followed.
    pub resume_at: u64,
    pub exit_code: Option<i32>,
    /// A program's prompt at the end of the output, which is no part of it.
    pub prompt: Option<String>,
    pub oddity: Option<Oddity>,
}

impl End {
    pub fn at(offset: u64, evidence: Option<Evidence>) -> Self {
        Self { evidence, output_to: offset, resume_at: offset, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Oddity {
    /// The shell started no command: the line was empty, or a syntax error.
    NothingRan,
    /// The shell asked for the rest of the command, and we cancelled it.
    Unfinished,
    /// It was still in the tty's queue when an interrupt or an exit emptied that.
    Unread,
    /// The terminal was closed under it.
    Closed,
}
