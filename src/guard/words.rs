//! Expanding a shell's words. What cannot be known without running something becomes a placeholder.
//!
//! The parser's own grammar for words is not used: it takes exponential time over the brackets in a
//! here-document inside a substitution, as in many a commit message.

use super::script::Walk;

/// Placeholders, from a private range. This one is a variable that we know nothing of, so it may be empty.
pub const UNSET: char = '\u{f8f0}';
/// Some text.
pub const SOME: char = '\u{f8f1}';
/// Text from the network, or decoded.
pub const FETCHED: char = '\u{f8f2}';
/// These enclose and separate alternatives, from braces or a loop.
const EITHER: char = '\u{f8f3}';
const OR: char = '\u{f8f4}';
const END: char = '\u{f8f5}';
/// Where an unquoted expansion splits its word.
const SPLIT: char = '\u{f8f6}';

/// A longer value is forgotten, so that using it often stays cheap.
const MAX_VALUE: usize = 4 << 10;

pub fn is_placeholder(character: char) -> bool {
    (UNSET..=SPLIT).contains(&character)
}

pub fn readable(text: &str) -> String {
    text.replace(is_placeholder, "…")
}

/// What an unknown program makes of `text`.
pub fn derived_from(text: &str) -> String {
    if text.contains(FETCHED) { FETCHED } else { SOME }.into()
}

/// A value that stands for each of these in turn.
pub fn any_of(values: &[String]) -> String {
    format!("{EITHER}{}{END}", values.join(OR.encode_utf8(&mut [0; 3])))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    None,
    Double,
    HereDocument,
}

impl Walk<'_> {
    pub fn assign(&mut self, name: &str, value: String) {
        self.variables.insert(name.into(), if value.len() > MAX_VALUE { derived_from(&value) } else { value });
    }

    /// The arguments that a word makes.
    pub fn fields(&mut self, word: &str) -> Vec<String> {
        let (mut pending, mut fields) = (vec![self.expand(word, Quoting::None)], Vec::new());
        while let Some(text) = pending.pop().filter(|text| self.spend(text.len())) {
            let innermost = text.find(END).and_then(|end| Some((text[..end].rfind(EITHER)?, end)));
            match innermost {
                Some((start, end)) => {
                    let (before, after) = (&text[..start], &text[end + END.len_utf8()..]);
                    let choices = text[start + EITHER.len_utf8()..end].rsplit(OR);
                    pending.extend(
                        choices.take_while(|_| self.spend(text.len())).map(|choice| [before, choice, after].concat()),
                    );
                }
                None if text.contains(SPLIT) => {
                    fields.extend(text.split(SPLIT).filter(|field| !field.is_empty()).map(String::from));
                }
                None => fields.push(text),
            }
        }
        fields
    }

    /// Removes quotes and expands, judging the commands that this would run.
    pub fn expand(&mut self, word: &str, mut quoting: Quoting) -> String {
        let (mut text, mut rest, mut open_braces) = (String::new(), word, 0);
        if quoting == Quoting::None && word.starts_with('~') {
            let (tilde, below) = word.split_at(word.find('/').unwrap_or(word.len()));
            (text, rest) = (self.place.home_of(&tilde[1..]), below);
        }
        while let Some(at) = rest.find(['\\', '\'', '"', '$', '`', '{', ',', '}']) {
            text.push_str(&rest[..at]);
            let (special, is_bare) = (char::from(rest.as_bytes()[at]), quoting == Quoting::None);
            rest = &rest[at + 1..];
            match special {
                '\\' if is_bare || rest.starts_with(['$', '`', '"', '\\', '\n']) => {
                    let mut after = rest.chars();
                    text.extend(after.next().filter(|escaped| *escaped != '\n'));
                    rest = after.as_str();
                }
                '\'' if is_bare => text.push_str(take_until(&mut rest, '\'', false)),
                '"' if quoting != Quoting::HereDocument => {
                    quoting = if is_bare { Quoting::Double } else { Quoting::None }
                }
                '$' if is_bare && rest.starts_with('\'') => {
                    rest = &rest[1..];
                    text.push_str(&unescaped(take_until(&mut rest, '\'', true)));
                }
                '$' | '`' => {
                    let value = self.substitute(special, &mut rest);
                    self.spend(value.len());
                    text.extend(value.chars().map(|c| if is_bare && c.is_ascii_whitespace() { SPLIT } else { c }));
                }
                '{' if is_bare && rest.split(['{', '}']).next().is_some_and(|list| list.contains(',')) => {
                    open_braces += 1;
                    text.push(EITHER);
                }
                ',' if is_bare && open_braces > 0 => text.push(OR),
                '}' if is_bare && open_braces > 0 => {
                    open_braces -= 1;
                    text.push(END);
                }
                other => text.push(other),
            }
        }
        text + rest
    }

    /// Takes the expansion that follows a `$` or a backquote.
    fn substitute(&mut self, opener: char, rest: &mut &str) -> String {
        let command = match (opener, rest.as_bytes().first()) {
            ('`', _) => take_until(rest, '`', true).replace(r"\`", "`"),
            (_, Some(b'(')) => match take_bracketed(rest, b'(', b')') {
                arithmetic if arithmetic.starts_with('(') && arithmetic.ends_with(')') => {
                    self.nested(|walk| walk.expand(arithmetic, Quoting::Double));
                    return SOME.into();
                }
                command => command.into(),
            },
            (_, Some(b'{')) => return self.parameter(take_bracketed(rest, b'{', b'}')),
            (_, Some(b'@' | b'*')) => return self.parameter(take(rest, 1)),
            (_, Some(b'$' | b'?' | b'!' | b'#')) => return take(rest, 1).replace(|_| true, "1"),
            _ => {
                let name = take(rest, name_length(rest));
                return if name.is_empty() { "$".into() } else { self.parameter(name) };
            }
        };
        self.subshell(&command, "").trim_end_matches('\n').into()
    }

    fn parameter(&mut self, expression: &str) -> String {
        let (name, operation) = expression.split_at(name_length(expression));
        let known = self.variables.get(name).cloned().or_else(|| self.place.variable(name));
        let operand = self.nested(|walk| walk.expand(operation, Quoting::Double));
        let operand = operand.strip_prefix(':').unwrap_or(&operand);
        match (operand.chars().next(), known) {
            (None | Some('-' | '=' | '?' | '['), Some(known)) => known,
            (None, None) => UNSET.into(),
            (Some('-' | '='), None) if operand.len() > 1 => operand[1..].into(),
            (_, known) => derived_from(&known.unwrap_or_default()),
        }
    }
}

pub fn name_length(text: &str) -> usize {
    text.find(|character: char| !character.is_ascii_alphanumeric() && character != '_').unwrap_or(text.len())
}

/// The escapes of `printf` that separate words or commands.
pub fn unescaped(text: &str) -> String {
    text.replace(r"\n", "\n").replace(r"\t", "\t").replace(r"\0", "\n").replace(r"\'", "'")
}

fn take<'a>(rest: &mut &'a str, length: usize) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(length);
    taken
}

/// Takes the text up to `closer`, and drops that.
fn take_until<'a>(rest: &mut &'a str, closer: char, has_escapes: bool) -> &'a str {
    let mut is_escaped = false;
    let ends = |character: char| {
        let was_escaped = is_escaped;
        is_escaped = has_escapes && !was_escaped && character == '\\';
        character == closer && !was_escaped
    };
    let taken = take(rest, rest.find(ends).unwrap_or(rest.len()));
    take(rest, rest.len().min(1));
    taken
}

/// Takes what lies between the bracket at the start and its partner, which no quote or here-document holds.
fn take_bracketed<'a>(rest: &mut &'a str, opener: u8, closer: u8) -> &'a str {
    let inside = &rest[1..];
    *rest = inside;
    // For each open bracket, whether it is within double quotes.
    let (mut open, mut is_quoted, mut tag) = (vec![false], false, None);
    while let Some(at) = rest.find(['\\', '\'', '"', '<', '\n', opener.into(), closer.into()]) {
        let (before, special) = take(rest, at + 1).split_at(at);
        match special.as_bytes()[0] {
            b'\\' => drop(take(rest, rest.ceil_char_boundary(1))),
            b'"' => is_quoted = !is_quoted,
            bracket if bracket == opener && (!is_quoted || before.ends_with('$')) => {
                open.push(std::mem::take(&mut is_quoted));
            }
            _ if is_quoted => {}
            b'\'' => drop(take_until(rest, '\'', false)),
            b'<' if rest.starts_with("<<") => drop(take(rest, 2)),
            b'<' if rest.starts_with('<') => {
                let word = rest[1..].trim_start_matches(['-', ' ', '\'', '"', '\\']);
                tag = Some(&word[..name_length(word)]).filter(|tag| tag.starts_with(char::is_alphabetic));
            }
            b'\n' if tag.is_some() => {
                while !rest.is_empty() && Some(take_until(rest, '\n', false).trim_start_matches('\t')) != tag {}
                tag = None;
            }
            bracket if bracket == closer => {
                is_quoted = open.pop().unwrap_or_default();
                if open.is_empty() {
                    return &inside[..inside.len() - rest.len() - 1];
                }
            }
            _ => {}
        }
    }
    *rest = "";
    inside
}
