//! Patterns for commands, such as `git push -f|--force* !--dry-run`.

use std::fmt;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    source: String,
    program: Word,
    /// These must come in this order, the first as the subcommand.
    operands: Vec<Word>,
    /// These may be anywhere.
    flags: Vec<Word>,
    absent: Vec<Word>,
}

/// An operand after a flag may be that flag's value, or the subcommand.
#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    /// For patterns that refuse: any reading will do.
    Loose,
    /// For patterns that permit: the operands must be the first arguments.
    Strict,
}

/// Alternatives, each of which may have one `*`.
struct Word(Vec<String>);

impl Word {
    fn matches(&self, argument: &str) -> bool {
        self.0.iter().any(|wanted| match (wanted.split_once('*'), wanted.as_bytes()) {
            (Some((start, end)), _) => argument.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            (None, [b'-', letter]) if letter.is_ascii_alphabetic() => {
                argument.strip_prefix('-').is_some_and(|letters| {
                    letters.bytes().all(|c| c.is_ascii_alphanumeric()) && letters.contains(&wanted[1..])
                })
            }
            (None, [b'-', _, _, ..]) => argument.split('=').next() == Some(wanted),
            (None, _) => argument == wanted,
        })
    }
}

impl TryFrom<String> for Pattern {
    type Error = &'static str;

    fn try_from(source: String) -> Result<Self, Self::Error> {
        let word = |text: &str| Word(text.split('|').map(Into::into).collect());
        let mut words = source.split_whitespace();
        // Commands are matched by their program's name, wherever that is installed.
        let program = words.next().ok_or("a command cannot be empty")?;
        let program = Word(program.split('|').map(|path| super::programs::name(path).into()).collect());
        if source.split([' ', '|']).any(|alternative| alternative.matches('*').count() > 1) {
            return Err("a word can have only one *");
        }
        let (mut operands, mut flags, mut absent) = (Vec::new(), Vec::new(), Vec::new());
        for text in words {
            match text.strip_prefix('!') {
                Some(text) => absent.push(word(text)),
                None if matches!(text.as_bytes(), [b'-', letters @ ..] if letters.len() <= 3 && letters.iter().all(u8::is_ascii_alphabetic)) =>
                {
                    flags.extend(text[1..].chars().map(|letter| word(&format!("-{letter}"))));
                }
                None if text.starts_with('-') => flags.push(word(text)),
                None => operands.push(word(text)),
            }
        }
        Ok(Self { source, program, operands, flags, absent })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

impl Pattern {
    pub fn matches(&self, program: &str, arguments: &[String], strictness: Strictness) -> bool {
        let has = |word: &Word| arguments.iter().any(|argument| word.matches(argument));
        self.program.matches(program)
            && self.flags.iter().all(has)
            && !self.absent.iter().any(has)
            && match strictness {
                Strictness::Loose => self.has_operands(arguments),
                Strictness::Strict => {
                    self.operands.len() <= arguments.len()
                        && self.operands.iter().zip(arguments).all(|(word, argument)| word.matches(argument))
                }
            }
    }

    fn has_operands(&self, arguments: &[String]) -> bool {
        let Some((subcommand, later)) = self.operands.split_first() else { return true };
        let (mut rest, mut follows_flag) = (arguments.iter(), false);
        while let Some(argument) = rest.next() {
            let is_flag = argument.starts_with('-');
            if !is_flag && subcommand.matches(argument) {
                return later.iter().all(|word| rest.any(|argument| word.matches(argument)));
            }
            if !is_flag && !follows_flag {
                break;
            }
            follows_flag = is_flag && !argument.contains('=');
        }
        false
    }
}
