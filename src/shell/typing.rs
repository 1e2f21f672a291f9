//! The bytes that give a program a text exactly, and as one unit where it has a way to take one.

use super::marks::Dialect;
use super::setup::quote;
use super::waiting::{Repl, Waiting};
use crate::api::InputKind;

/// The most that the line discipline keeps of a line.
pub const MAX_CANONICAL_LINE: usize = 4095;
/// Characters on one line of a command for sh: far below that, and below what BusyBox's editor takes.
const SH_LINE_CHARS: usize = 200;
/// Makes a line editor insert the next key instead of acting on it.
const LITERAL_NEXT: &str = "\x16";

/// Who will read the text.
pub enum Reader<'a> {
    Shell { dialect: Dialect, has_draft: bool, may_have_litter: bool },
    Program { asking: Option<&'a Waiting>, takes_paste: bool, canonical: bool },
}

/// A line would be cut at [`MAX_CANONICAL_LINE`].
#[derive(Debug, PartialEq)]
pub struct LineTooLong;

pub struct Keystrokes {
    pub bytes: String,
    /// The text that an echo of them would show, unless a mark will say where output starts.
    pub echo: Option<String>,
}

fn pasted(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("\x1b[200~{text}\x1b[201~") }
}

fn typed(text: &str, line_limit: bool) -> Result<Keystrokes, LineTooLong> {
    if line_limit && text.split('\n').any(|line| line.len() > MAX_CANONICAL_LINE) {
        return Err(LineTooLong);
    }
    Ok(Keystrokes { bytes: text.replace('\n', "\r"), echo: Some(text.into()) })
}

/// `submits` says that Enter follows.
pub fn keystrokes(text: &str, submits: bool, reader: &Reader<'_>) -> Result<Keystrokes, LineTooLong> {
    match *reader {
        Reader::Shell { dialect, has_draft, may_have_litter } => {
            // Replies to a finished program's queries can be left on the line. In bash they can also start a search.
            let clear = match dialect {
                _ if has_draft || !may_have_litter => "",
                Dialect::Bash => "\x07\x15",
                _ => "\x15",
            };
            let keys = match dialect {
                Dialect::Sh if has_draft || !submits => typed(text, true)?,
                Dialect::Sh => Keystrokes { bytes: for_sh(text).replace('\n', "\r"), echo: None },
                // fish drops a pasted tab.
                Dialect::Fish if submits && !has_draft && text.contains('\t') => {
                    let word = quote(text).replace('\t', r"'\t'").replace('\n', r"'\n'");
                    Keystrokes { bytes: pasted(&format!("eval {word}")), echo: None }
                }
                Dialect::Bash if submits && !has_draft && text.contains('\n') => {
                    Keystrokes { bytes: pasted(&as_group(text)), echo: None }
                }
                _ => Keystrokes { bytes: pasted(text), echo: None },
            };
            Ok(Keystrokes { bytes: format!("{clear}{}", keys.bytes), ..keys })
        }
        Reader::Program { asking, takes_paste, canonical } => match asking {
            // Here text is keystrokes: pasted, `:wq` would be inserted.
            Some(Waiting { kind: InputKind::Screen, .. }) => typed(text, canonical),
            Some(prompt @ Waiting { kind: InputKind::Prompt, .. }) if submits => {
                for_prompt(text, prompt, takes_paste, canonical)
            }
            _ if takes_paste && !canonical => Ok(Keystrokes { bytes: pasted(text), echo: Some(text.into()) }),
            // Behind a relay such as ssh is another tty, whose mode cannot be seen.
            _ => typed(text, canonical || asking.is_some_and(|asking| !asking.certain)),
        },
    }
}

/// The text as one command, which a syntax error stops before it starts and an interrupt stops whole.
fn as_group(text: &str) -> String {
    let has_code = text.lines().any(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
    // The blank line ends a final backslash.
    if has_code { format!("{{ {text}\n\n}}") } else { ":".into() }
}

/// The same for `eval`. Its status goes in a variable, because under `set -e` a failed `eval` would end the shell.
fn for_eval(text: &str) -> String {
    format!("{}; __ptyard_status=$?", as_group(text))
}

/// For a command that is slow to type, what to put in `file` and the short command that runs that.
/// Line editors take microseconds a byte, and fish milliseconds a quote.
pub fn by_file(dialect: Dialect, command: &str, file: &str) -> Option<(String, String)> {
    match dialect {
        Dialect::Bash | Dialect::Zsh if command.len() > 2048 => Some((
            for_eval(command),
            format!(r#"eval "$(<{})"; (exit $(($? ? $? : __ptyard_status))) && :"#, quote(file)),
        )),
        Dialect::Fish if command.len() > 512 => {
            Some((command.into(), format!("eval (string collect <{})", quote(file))))
        }
        _ => None,
    }
}

/// Whether the program takes this answer as a key. An Enter after it would answer the next question.
pub fn is_one_key_answer(text: &str, reader: &Reader<'_>) -> bool {
    let reads_keys = matches!(
        reader,
        Reader::Program {
            asking: Some(Waiting { kind: InputKind::Line, certain: true, editing: false, .. }),
            canonical: false,
            ..
        }
    );
    reads_keys && text.chars().count() == 1
}

pub fn script(lines: &str, takes_paste: bool) -> String {
    (if takes_paste { pasted(lines) } else { lines.replace('\n', "\r") }) + "\r"
}

/// Quoted for `eval`, the text is one unit, and can be broken into short lines anywhere.
fn for_sh(text: &str) -> String {
    let characters: Vec<char> = for_eval(text).chars().collect();
    let words = characters.chunks(SH_LINE_CHARS).map(|piece| quote(&String::from_iter(piece)));
    let word = words.collect::<Vec<_>>().join("\\\n").replace('\t', r#"'"$__ptyard_tab"'"#);
    format!("_ptyard_begin; eval {word}; _ptyard_end")
}

fn for_prompt(text: &str, prompt: &Waiting, takes_paste: bool, canonical: bool) -> Result<Keystrokes, LineTooLong> {
    let (is_block, repl, source) = (text.contains('\n'), prompt.repl(), serde_json::Value::from(text));
    // Typed line by line, a blank line would end a Python block, and each line's echo would come between the results.
    let as_one_line = match repl {
        Some(Repl::Python) if is_block || text.contains('\t') || is_python_compound(text) => {
            let ast = "__import__('ast')";
            Some(format!("exec(compile({ast}.Interactive({ast}.parse({source}).body), '<stdin>', 'single'))"))
        }
        // Only the REPL itself takes an await at the top level.
        Some(Repl::Node) if is_block && !text.contains("await") => {
            Some(format!("require('vm').runInThisContext({source})"))
        }
        _ => None,
    };
    if let Some(line) = as_one_line {
        return for_prompt(&line, prompt, takes_paste, canonical);
    }
    // These would take a paste of several lines for a single command.
    let has_dot_command = text.starts_with('.') || text.contains("\n.");
    let wants_lines = is_block && (repl == Some(Repl::Gdb) || (repl == Some(Repl::Sqlite) && has_dot_command));
    if takes_paste && !wants_lines {
        return Ok(Keystrokes { bytes: pasted(text), echo: Some(text.into()) });
    }
    let is_sh = repl.is_none() && (prompt.text.ends_with("$ ") || prompt.text.ends_with("# "));
    if is_sh && is_block {
        // Line by line, its prompt would come back before the block had run.
        let escaped = text.replace('\\', r"\\").replace('\n', r"\n").replace('\t', r"\t");
        return typed(&format!(r#"eval "$(printf %b {})""#, quote(&escaped)), true);
    }
    let keys = typed(text, canonical || is_sh)?;
    let completes_on_tab = !canonical && (prompt.certain || takes_paste);
    Ok(if completes_on_tab {
        Keystrokes { bytes: keys.bytes.replace('\t', &format!("{LITERAL_NEXT}\t")), ..keys }
    } else {
        keys
    })
}

/// A compound statement on one line, which the prompt would not run until a blank line followed.
fn is_python_compound(line: &str) -> bool {
    let keyword = line.split([' ', ':', '(']).next().unwrap_or_default();
    ["for", "while", "if", "with", "def", "class"].contains(&keyword)
        && line.contains(':')
        && !line.trim_end().ends_with(':')
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    proptest! {
        #![proptest_config(seeded(60))]

        #[test]
        fn a_command_for_sh_reaches_eval_unchanged_in_short_lines(text in r#"([a日'"\\$`!#% \t\n]|x{300}){1,60}"#) {
            let command = for_sh(&text);
            prop_assert!(command.lines().all(|line| line.len() <= MAX_CANONICAL_LINE) && !command.contains('\t'));
            let script = command.replacen("_ptyard_begin; eval", "__ptyard_tab='\t'; printf %s", 1).replace("; _ptyard_end", "");
            let mut shell = Command::new("bash").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            shell.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
            prop_assert_eq!(String::from_utf8(shell.wait_with_output().unwrap().stdout).unwrap(), for_eval(&text));
        }
    }
}
