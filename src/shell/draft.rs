//! What has been typed at a prompt and has not run yet, so that text sent in pieces can be judged whole.

use super::waiting::{self, Waiting};
use crate::api::InputKind;
use crate::screen::Screen;
use crate::screen::keys::Key;

/// An unfinished statement is remembered up to this length.
const MAX_ENTERED: usize = 64 << 10;

#[derive(Default)]
pub struct Draft {
    /// The lines before this one, in case the program asks for the rest of their statement.
    entered: String,
    line: Option<Line>,
}

struct Line {
    typed: String,
    /// What it follows on the screen, if it was begun at a prompt.
    prompt: Option<String>,
    /// What the program was asking when it was begun.
    asked: Option<InputKind>,
    /// Whether a key has done something to it that only the screen shows, such as recall or complete it.
    is_edited: bool,
}

impl Draft {
    /// `is_at_shell` says that a marked shell is at its prompt.
    pub fn add(&mut self, text: &str, keys: &[Key], is_at_shell: bool, waiting: Option<&Waiting>, screen: &mut Screen) {
        let asked = waiting.map(|waiting| waiting.kind);
        let is_behind_multiplexer = asked == Some(InputKind::Screen) && waiting.is_some_and(Waiting::is_like_shell);
        if matches!(asked, Some(InputKind::Password | InputKind::Screen)) && !is_behind_multiplexer {
            return *self = Self::default();
        }
        self.line.take_if(|line| line.is_stale(waiting, screen));
        if self.line.is_none() && (!waiting.is_some_and(Waiting::wants_more) || self.entered.len() > MAX_ENTERED) {
            self.entered = String::new();
        }
        let is_at_prompt = is_at_shell || is_behind_multiplexer || asked == Some(InputKind::Prompt);
        let mut begin = || Line {
            typed: String::new(),
            prompt: is_at_prompt.then(|| screen.before_cursor()),
            asked,
            is_edited: false,
        };
        self.line.get_or_insert_with(&mut begin).typed.push_str(text);
        for key in keys {
            let line = self.line.get_or_insert_with(&mut begin);
            match key.character() {
                Some(character) => line.typed.push(character),
                None if key.is_interrupt() => *self = Self::default(),
                None if key.runs_line() => self.entered.extend(self.line.take().map(|line| line.typed + "\n")),
                None => line.is_edited = true,
            }
        }
    }

    /// What comes before the cursor, and after it.
    pub fn text(&self, waiting: Option<&Waiting>, screen: &mut Screen) -> [String; 2] {
        let (before, after) = match self.line.as_ref().filter(|line| !line.is_stale(waiting, screen)) {
            Some(Line { is_edited: true, prompt: Some(prompt), .. }) => on_screen(prompt, screen),
            Some(line) => (line.typed.clone(), String::new()),
            None if waiting.is_some_and(Waiting::wants_more) => Default::default(),
            None => return Default::default(),
        };
        [self.entered.clone() + &before, after]
    }
}

impl Line {
    /// Whether some program has taken it, as a pager takes a `q` and a REPL a C-d.
    fn is_stale(&self, waiting: Option<&Waiting>, screen: &mut Screen) -> bool {
        match &self.prompt {
            None => self.is_edited || waiting.map(|waiting| waiting.kind) != self.asked,
            Some(prompt) => {
                let now = screen.before_cursor();
                self.is_edited && !now.starts_with(prompt) && waiting::ends_like_prompt(&now)
            }
        }
    }
}

/// The line as its editor shows it. In a search of the history, or with a clock in it, the prompt is another.
fn on_screen(prompt: &str, screen: &mut Screen) -> (String, String) {
    let ((before, after), row) = (screen.around_cursor(), screen.before_cursor());
    let other = || ["': ", "$ ", "# ", "% ", "> "].iter().find_map(|end| Some(&row[..row.find(end)? + end.len()]));
    let prompt = if row.starts_with(prompt) && !prompt.is_empty() { prompt } else { other().unwrap_or(prompt) };
    (format!("\n{before}").rsplit_once(&format!("\n{prompt}")).map_or(row.clone(), |(_, line)| line.into()), after)
}
