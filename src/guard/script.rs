//! Walking a script, command by command.
//!
//! It goes by the parser's tokens and not by its tree. Shells run what comes before a syntax
//! error, and zsh and fish have other keywords, but all agree on words and operators.

use std::collections::HashMap;

use brush_parser::{Token, TokenizerError, TokenizerOptions};

use super::options::is_one_of;
use super::words::{self, Quoting, SOME};
use super::{Objection, Place, Settings};

/// Of scripts and substitutions inside each other.
const MAX_DEPTH: usize = 32;
/// Expansions may make this many bytes for each of the text's, which keeps the time linear.
const WORK_PER_BYTE: usize = 64;
const MIN_WORK: usize = 1 << 20;
/// After these, a command may follow. The last are zsh's and fish's.
const KEYWORDS: &str =
    "! { } if then elif else fi while until do done esac coproc noglob nocorrect and or not begin end";

pub struct Walk<'a> {
    pub settings: &'a Settings,
    pub place: Place,
    /// Whether a shell is sure to read the text.
    pub is_command: bool,
    pub variables: HashMap<String, String>,
    /// What the text itself has put in files.
    pub files: HashMap<std::path::PathBuf, String>,
    pub objection: Option<Objection>,
    depth: usize,
    work_left: usize,
}

/// A command as far as it has been read.
#[derive(Default)]
struct Command {
    words: Vec<String>,
    /// As it was written.
    last_word: String,
    stdin: String,
    /// Each with whether it is appended to.
    writes: Vec<(String, bool)>,
}

/// What an opening bracket has interrupted.
struct Outer {
    command: Command,
    place: Place,
    /// The redirection just before it, which makes it a process substitution.
    is_file: bool,
}

impl<'a> Walk<'a> {
    pub fn new(settings: &'a Settings, place: Place, is_command: bool, bytes: usize) -> Self {
        let (variables, files, work_left) = (HashMap::new(), HashMap::new(), MIN_WORK + bytes * WORK_PER_BYTE);
        Self { settings, place, is_command, variables, files, objection: None, depth: 0, work_left }
    }

    pub fn object(&mut self, objection: Option<Objection>) {
        let counts = |new: &Objection| match &self.objection {
            None => self.settings.enforces(new),
            Some(earlier) => new.is_policy && !earlier.is_policy,
        };
        if let Some(objection) = objection.filter(counts) {
            self.objection = Some(objection);
        }
    }

    /// Under a policy, what cannot be checked is denied.
    fn give_up(&mut self) {
        let objection = Objection::tripwire("unreadable", "is too tangled to check; put it in a file and run that");
        self.object(self.is_command.then(|| Objection { is_policy: self.settings.has_policy(), ..objection }));
    }

    /// Returns whether there was that much work left.
    pub fn spend(&mut self, bytes: usize) -> bool {
        self.work_left = self.work_left.saturating_sub(bytes + 1);
        if self.work_left == 0 {
            self.give_up();
        }
        self.work_left > 0
    }

    pub fn nested(&mut self, step: impl FnOnce(&mut Self) -> String) -> String {
        if self.depth == MAX_DEPTH {
            self.give_up();
            return SOME.into();
        }
        self.depth += 1;
        let output = step(self);
        self.depth -= 1;
        output
    }

    pub fn subshell(&mut self, text: &str, stdin: &str) -> String {
        let place = self.place.clone();
        let output = self.script(text, stdin);
        self.place = place;
        output
    }

    /// Judges `text`, and gives what its last command would print.
    pub fn script(&mut self, text: &str, stdin: &str) -> String {
        match self.spend(text.len()).then(|| tokenize(text)).flatten() {
            Some(tokens) => self.nested(|walk| walk.tokens(&tokens, stdin)),
            None => {
                self.give_up();
                SOME.into()
            }
        }
    }

    fn tokens(&mut self, mut rest: &[Token], stdin: &str) -> String {
        let mut command = Command { stdin: stdin.into(), ..Command::default() };
        let (mut outers, mut output) = (Vec::<Outer>::new(), String::new());
        while let Some((token, after)) = rest.split_first() {
            rest = after;
            let ahead = |distance: usize| after.get(distance).map_or("", Token::to_str);
            let is_word_next = matches!(after.first(), Some(Token::Word(..)));
            match (token, token.to_str()) {
                (Token::Word(..), word) if (ahead(0), ahead(1)) == ("(", ")") => {
                    let is_fork_bomb = (3..7).map(ahead).eq([word, "|", word, "&"]);
                    self.object(is_fork_bomb.then(|| Objection::tripwire("system", "forks without end")));
                    command.words.clear();
                    rest = &after[2..];
                }
                (Token::Word(..), word) if word.ends_with('=') && ahead(0) == "(" => {
                    let values = self.words_until(&mut rest, |end| end == ")");
                    self.assign(word.trim_end_matches(['=', '+']), words::any_of(&values));
                }
                (Token::Word(..), word) if command.words.is_empty() => self.first_word(word, &mut rest, &mut command),
                // The number of a descriptor that is redirected.
                (Token::Word(..), "0" | "1" | "2") if ahead(0).starts_with(['<', '>']) => {}
                (Token::Word(..), word) => {
                    command.words.extend(self.fields(word));
                    word.clone_into(&mut command.last_word);
                }
                (_, "<<" | "<<-") => {
                    let is_literal = ahead(0).contains(['\'', '"', '\\']);
                    command.stdin =
                        if is_literal { ahead(1).into() } else { self.expand(ahead(1), Quoting::HereDocument) };
                    rest = after.get(3..).unwrap_or_default();
                }
                (_, operator) if operator.contains(['<', '>']) && is_word_next => {
                    let target = self.fields(ahead(0)).join(" ");
                    match operator {
                        "<<<" => command.stdin = target,
                        "<" => command.stdin = self.contents(&target),
                        "<&" => {}
                        ">&" if target.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') => {}
                        _ => command.writes.push((target, operator.ends_with(">>"))),
                    }
                    rest = &after[1..];
                }
                (_, operator) if operator.contains(['<', '>']) => command.last_word.push_str(operator),
                (_, "(") if command.words.is_empty() && ahead(0) == "(" && is_arithmetic(after) => {
                    self.words_until(&mut rest, |end| end == ")");
                }
                (_, "(") => {
                    let stdin = if command.words.is_empty() { command.stdin.clone() } else { String::new() };
                    let is_file = command.last_word.ends_with(['<', '>']);
                    let command = std::mem::replace(&mut command, Command { stdin, ..Command::default() });
                    outers.push(Outer { command, place: self.place.clone(), is_file });
                }
                (_, operator) => {
                    output = self.finish(std::mem::take(&mut command)).unwrap_or(output);
                    match operator {
                        "|" | "|&" => {
                            command.stdin = std::mem::take(&mut output);
                            rest = &rest[rest.iter().take_while(|token| token.to_str() == "\n").count()..];
                        }
                        ";;" | ";&" | ";;&" => drop(self.words_until(&mut rest, |end| end == ")" || end == "esac")),
                        ")" => command = outers.pop().map(|outer| self.resume(outer, &output)).unwrap_or_default(),
                        _ => {}
                    }
                }
            }
        }
        let unfinished = outers.into_iter().map(|outer| outer.command).chain([command]);
        unfinished.fold(output, |output, command| self.finish(command).unwrap_or(output))
    }

    fn first_word(&mut self, word: &str, rest: &mut &[Token], command: &mut Command) {
        let (name, value) = word.split_at(words::name_length(word));
        match word {
            _ if is_one_of(word, KEYWORDS) => {}
            "[[" => drop(self.words_until(rest, |end| end == "]]")),
            "case" if rest.get(1).is_some_and(|next| next.to_str() == "in") => {
                drop(self.words_until(rest, |end| end == ")"))
            }
            "function" => *rest = rest.get(1..).unwrap_or_default(),
            "for" | "select" => {
                if let [name, _in, values @ ..] = &self.words_until(rest, |end| matches!(end, ";" | "\n" | ")"))[..] {
                    self.assign(name, words::any_of(values));
                }
            }
            _ if !name.is_empty() && (value.starts_with('=') || value.starts_with("+=")) => {
                let value = self.expand(value.trim_start_matches(['+', '=']), Quoting::None);
                self.assign(name, value);
            }
            _ => command.words = self.fields(word),
        }
    }

    /// Takes words that are no command, and the token that ends them.
    fn words_until(&mut self, rest: &mut &[Token], is_end: impl Fn(&str) -> bool) -> Vec<String> {
        let length = rest.iter().take_while(|token| !is_end(token.to_str())).count();
        let taken = &rest[..length];
        *rest = rest.get(length + 1..).unwrap_or_default();
        taken
            .iter()
            .filter(|token| matches!(token, Token::Word(..)))
            .flat_map(|word| self.fields(word.to_str()))
            .collect()
    }

    /// Goes on with the command around brackets that have printed `output`.
    fn resume(&mut self, Outer { mut command, place, is_file }: Outer, output: &str) -> Command {
        self.place = place;
        self.spend(output.len());
        if command.last_word.ends_with("<<") {
            command.stdin = output.into();
        } else if is_file {
            let file = format!("/dev/fd/{}", self.files.len());
            self.files.insert(file.clone().into(), output.into());
            command.words.push(file);
        } else if !command.words.is_empty() {
            // This is how fish writes a substitution.
            command.words.push(output.trim_end().into());
        }
        Command { last_word: String::new(), ..command }
    }

    /// Gives what it prints, unless it is empty.
    fn finish(&mut self, Command { words, stdin, writes, .. }: Command) -> Option<String> {
        let output = (!words.is_empty()).then(|| self.command(&words, stdin));
        let is_exempt =
            words.first().is_some_and(|program| self.settings.exempts(super::programs::name(program), &words[1..]));
        for (file, appends) in &writes {
            self.write(file, *appends, output.as_deref().unwrap_or_default(), is_exempt);
        }
        output
    }
}

/// Whether these tokens, which follow a bracket and start with another, close both at once.
fn is_arithmetic(tokens: &[Token]) -> bool {
    let mut short = tokens.iter().take(64).map(Token::to_str).skip_while(|token| *token != ")");
    short.nth(1) == Some(")")
}

/// Closes whatever the text leaves open, since the lines before that may run.
fn tokenize(text: &str) -> Option<Vec<Token>> {
    let mut text = std::borrow::Cow::from(text);
    for _ in 0..4 {
        let closer = match tokenize_with_room(&text)? {
            Ok(tokens) => return Some(tokens),
            Err(TokenizerError::UnterminatedSingleQuote(_) | TokenizerError::UnterminatedAnsiCQuote(_)) => "'".into(),
            Err(TokenizerError::UnterminatedDoubleQuote(_)) => "\"".into(),
            Err(TokenizerError::UnterminatedBackquote(_)) => "`".into(),
            Err(TokenizerError::UnterminatedEscapeSequence) => "\n".into(),
            Err(TokenizerError::UnterminatedVariable) => "}".into(),
            Err(TokenizerError::UnterminatedHereDocuments(tags, _)) => {
                format!("\n{}\n", brush_parser::unquote_str(&tags.replace(", ", "\n")))
            }
            Err(_) => "\n)".into(),
        };
        text.to_mut().push_str(&closer);
    }
    None
}

/// The tokenizer recurses into expansions, and copies their text at each level.
fn tokenize_with_room(text: &str) -> Option<Result<Vec<Token>, TokenizerError>> {
    /// Any thread has the stack for this many levels.
    const SHALLOW: usize = 200;
    const STACK_PER_LEVEL: usize = 4 << 10;
    let (mut levels, mut open) = (0, 0_usize);
    for at in memchr::memchr3_iter(b'$', b')', b'}', text.as_bytes()) {
        match &text.as_bytes()[at..] {
            [b'$', b'(' | b'{' | b'[', ..] => (levels, open) = (levels + 1, open + 1),
            [b'$', ..] => {}
            _ => open = open.saturating_sub(1),
        }
        if open > SHALLOW {
            return None;
        }
    }
    let tokenize = || brush_parser::uncached_tokenize_str(text, &TokenizerOptions::default());
    if levels <= SHALLOW {
        return std::panic::catch_unwind(tokenize).ok();
    }
    // A quoted bracket closes nothing, so all of them may be open at once.
    let roomy = std::thread::Builder::new().stack_size(levels * STACK_PER_LEVEL);
    std::thread::scope(|scope| roomy.spawn_scoped(scope, tokenize).ok()?.join().ok())
}
