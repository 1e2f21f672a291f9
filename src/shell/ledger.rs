//! What became of each input. The store cannot know whether a write happened; this can.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::echo::Echo;
use super::marks::Mark;
use super::waiting::Waiting;
use crate::api::{Evidence, InputKind};

/// The daemon settles a note as soon as it ends, and adds none while it is down, so few are ever needed.
const KEPT_NOTES: usize = 256;

/// The state of a shell that prints marks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Starting,
    Prompt,
    Busy,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// The start of the terminal's program; over once that takes input.
    Start,
    /// A line for our shell; over when its prompt is back.
    Command,
    /// A line for whatever else has the terminal; over when that prompts again, or ends.
    Line,
    /// Keys, or text without Enter; over once they have been read.
    Keys,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub operation: String,
    pub role: Role,
    /// Whether it was typed at the prompt of a program other than our shell.
    pub nested: bool,
    /// The log offset when it was typed.
    pub typed_at: u64,
    /// Where its own output starts; unknown until its echo is over.
    pub output_from: Option<u64>,
    pub end: Option<End>,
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Oddity {
    /// The shell started no command: the line was empty, or a syntax error.
    NothingRan,
    /// The shell asked for the rest of the command, and we cancelled it.
    Unfinished,
    /// The terminal was closed under it.
    Closed,
}

/// The line that the shell is working on.
#[derive(Default)]
struct Cycle {
    accepted: bool,
    ran: bool,
    unfinished: bool,
    /// Set between the end mark and the prompt, with whether more input is waiting.
    ended: Option<(End, bool)>,
}

#[derive(Default)]
pub struct Ledger {
    shell: Option<Phase>,
    cycle: Cycle,
    notes: VecDeque<Note>,
    echo: Option<Echo>,
    /// What the program was asking when the last input was typed.
    asked: Option<Waiting>,
    /// Whether the shell's line holds text that a caller put there on purpose.
    has_draft: bool,
}

impl Ledger {
    pub fn new(operation: String, marked_shell: bool) -> Self {
        let start = Note { operation, role: Role::Start, nested: false, typed_at: 0, output_from: Some(0), end: None };
        Self { shell: marked_shell.then_some(Phase::Starting), notes: [start].into(), ..Self::default() }
    }

    pub fn shell(&self) -> Option<Phase> {
        self.shell
    }

    pub fn has_draft(&self) -> bool {
        self.has_draft
    }

    pub fn notes(&self) -> impl DoubleEndedIterator<Item = &Note> {
        self.notes.iter()
    }

    fn open_notes(&mut self) -> impl DoubleEndedIterator<Item = &mut Note> {
        self.notes.iter_mut().filter(|note| note.end.is_none())
    }

    /// Whether only the kernel can tell us more. At its prompt, a shell has told us everything.
    pub fn needs_probe(&self) -> bool {
        self.shell != Some(Phase::Prompt) || self.notes.back().is_some_and(|note| note.end.is_none())
    }

    /// Notes an input before it is written. `line` is its text if Enter follows.
    pub fn typed(&mut self, operation: String, line: Option<&str>, asked: Option<Waiting>, at: u64) {
        // A program that is asking again has taken the answer before.
        let taken = asked.is_some();
        let evidence = taken.then_some(Evidence::Reading);
        for note in self.open_notes().filter(|note| note.role == Role::Keys || (taken && note.role == Role::Line)) {
            note.end = Some(End { evidence, output_to: at, resume_at: at, ..End::default() });
        }
        let at_prompt = self.shell == Some(Phase::Prompt);
        let role = match line {
            None => Role::Keys,
            Some(_) if at_prompt => Role::Command,
            Some(_) => Role::Line,
        };
        self.end_echo();
        self.echo = line.filter(|_| role == Role::Line).map(|line| Echo::of(line, at));
        self.has_draft = at_prompt && role == Role::Keys;
        let nested = asked.as_ref().is_some_and(|asked| asked.kind == InputKind::Prompt);
        self.asked = asked;
        if role == Role::Command {
            self.shell = Some(Phase::Busy);
        }
        if self.notes.len() >= KEPT_NOTES {
            self.notes.remove(self.notes.iter().position(|note| note.end.is_some()).unwrap_or(0));
        }
        let output_from = (role == Role::Keys).then_some(at);
        self.notes.push_back(Note { operation, role, nested, typed_at: at, output_from, end: None });
    }

    /// Takes printed text that ends at `offset`. Returns whether a note changed.
    pub fn printed(&mut self, text: &[u8], offset: u64) -> bool {
        let over = self.echo.as_mut().is_some_and(|echo| echo.is_over_after(text, offset));
        if over {
            self.end_echo();
        }
        over
    }

    fn end_echo(&mut self) {
        if let (Some(echo), Some(note)) = (self.echo.take(), self.notes.back_mut()) {
            note.output_from = Some(echo.end);
        }
    }

    /// Takes a mark that ends at `offset`. Returns whether the shell must be interrupted to get its prompt back.
    pub fn marked(&mut self, mark: Mark, offset: u64) -> bool {
        let Some(phase) = self.shell else { return false };
        match mark {
            Mark::Accepted | Mark::Run => {
                self.cycle.ran |= mark == Mark::Run;
                if phase != Phase::Starting && !std::mem::replace(&mut self.cycle.accepted, true) {
                    (self.shell, self.has_draft, self.echo) = (Some(Phase::Busy), false, None);
                    self.open_notes().for_each(|note| note.output_from = Some(offset));
                }
            }
            Mark::More if !self.cycle.unfinished && self.open_notes().any(|note| note.role == Role::Command) => {
                self.cycle.unfinished = true;
                return true;
            }
            Mark::More => {}
            Mark::End { exit_code, typeahead } => {
                let oddity = match self.cycle {
                    Cycle { unfinished: true, .. } => Some(Oddity::Unfinished),
                    Cycle { ran: false, .. } => Some(Oddity::NothingRan),
                    _ => None,
                };
                let (evidence, exit_code) = (Some(Evidence::Mark), Some(exit_code));
                self.cycle.ended =
                    Some((End { evidence, output_to: offset, exit_code, oddity, ..End::default() }, typeahead));
            }
            Mark::Ready => self.prompted(offset),
        }
        false
    }

    /// The line editor also draws the prompt again by itself, so only one after an end counts.
    fn prompted(&mut self, offset: u64) {
        let Some((end, typeahead)) = self.cycle.ended.take() else { return };
        self.end_echo();
        self.cycle = Cycle::default();
        self.shell = Some(Phase::Prompt);
        let mut superseded = false;
        for note in self.notes.iter_mut().rev().filter(|note| note.end.is_none()) {
            match note.role {
                // The command never read this line, so the shell is about to run it.
                Role::Line if typeahead => self.shell = Some(Phase::Busy),
                role => {
                    // Of several lines that were typed ahead, only the last has a known exit code.
                    let own_code =
                        role == Role::Command || (role != Role::Start && !std::mem::replace(&mut superseded, true));
                    note.end =
                        Some(End { resume_at: offset, exit_code: end.exit_code.filter(|_| own_code), ..end.clone() });
                }
            }
        }
    }

    /// Takes what a probe found with the log at `offset`, and returns it if the program really is asking.
    pub fn probed(&mut self, waiting: Waiting, offset: u64) -> Option<Waiting> {
        // A program that only polls may just have passed our input on, as ssh does; its echo shows that it arrived.
        if self.echo.is_some() && !waiting.certain && waiting.kind != InputKind::Screen {
            return None;
        }
        self.end_echo();
        if waiting.kind == InputKind::Prompt || !waiting.certain || waiting.text.is_empty() {
            // With stderr redirected, a shell's prompt and the mark in it never arrive.
            self.prompted(offset);
        }
        let is_prompt = waiting.kind == InputKind::Prompt;
        let known_prompt = self.asked.as_ref().filter(|asked| asked.kind == InputKind::Prompt).map(|asked| &asked.text);
        let returned = known_prompt.filter(|known| waiting.text.ends_with(known.as_str()));
        let prompt = is_prompt.then(|| returned.unwrap_or(&waiting.text).clone());
        let prompt_is_real = is_prompt && (waiting.certain || returned.is_some() || known_prompt.is_none());
        let starting_shell = self.shell == Some(Phase::Starting);
        for note in self.open_notes() {
            let (evidence, prompt) = match note.role {
                Role::Line if prompt_is_real => (Evidence::Prompt, prompt.clone()),
                Role::Line if waiting.kind == InputKind::Screen => (Evidence::Reading, None),
                Role::Start if is_prompt || !starting_shell => (Evidence::Reading, None),
                Role::Keys if waiting.certain || offset > note.typed_at => (Evidence::Reading, None),
                _ => continue,
            };
            note.end =
                Some(End { evidence: Some(evidence), output_to: offset, resume_at: offset, prompt, ..End::default() });
        }
        (self.shell != Some(Phase::Prompt)).then_some(waiting)
    }

    pub fn exited(&mut self, exit_code: i32, closed: bool, offset: u64) {
        self.prompted(offset);
        self.end_echo();
        let (evidence, exit_code, oddity) = (Some(Evidence::Exit), Some(exit_code), closed.then_some(Oddity::Closed));
        let end = End { evidence, output_to: offset, resume_at: offset, exit_code, prompt: None, oddity };
        self.open_notes().for_each(|note| note.end = Some(end.clone()));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn shell_at_prompt() -> Ledger {
        let mut ledger = Ledger::new("open".into(), true);
        ledger.marked(Mark::End { exit_code: 0, typeahead: false }, 0);
        ledger.marked(Mark::Ready, 0);
        ledger
    }

    fn last_end(ledger: &Ledger) -> Option<End> {
        ledger.notes().next_back().unwrap().end.clone()
    }

    fn prompt(text: &str, certain: bool) -> Waiting {
        Waiting { kind: InputKind::Prompt, text: text.into(), certain }
    }

    proptest! {
        #![proptest_config(seeded(500))]

        /// Redrawn prompts, nested line editors and blocked reads must neither end a command nor move its output.
        #[test]
        fn each_command_gets_its_own_span_and_code(commands in prop::collection::vec((0..256, prop::collection::vec(0..4, 0..6)), 1..300)) {
            let (mut ledger, mut offset) = (shell_at_prompt(), 0);
            let mut next = || { offset += 10; offset };
            for (index, (exit_code, noise)) in commands.into_iter().enumerate() {
                ledger.typed(index.to_string(), Some("command"), None, next());
                ledger.marked(Mark::Ready, next());
                let from = next();
                ledger.marked(Mark::Accepted, from);
                ledger.marked(Mark::Run, next());
                for event in noise {
                    match [Mark::Ready, Mark::Accepted, Mark::Run].get(event as usize) {
                        Some(mark) => drop(ledger.marked(*mark, next())),
                        None => drop(ledger.probed(prompt("$ ", true), next())),
                    }
                    prop_assert_eq!((last_end(&ledger), ledger.shell()), (None, Some(Phase::Busy)));
                }
                let to = next();
                ledger.marked(Mark::End { exit_code, typeahead: false }, to);
                ledger.marked(Mark::Ready, next());
                let (note, end) = (ledger.notes().next_back().unwrap(), last_end(&ledger).unwrap());
                prop_assert_eq!((note.output_from, end.output_to, end.exit_code), (Some(from), to, Some(exit_code)));
                prop_assert!(ledger.notes().count() <= KEPT_NOTES);
            }
        }
    }

    #[test]
    fn a_polling_program_is_done_only_when_its_known_prompt_follows_the_echo() {
        let mut ledger = Ledger::new("open".into(), false);
        ledger.typed("send".into(), Some("work"), Some(prompt("host$ ", false)), 6);
        assert_eq!(ledger.probed(prompt("host$ ", false), 6), None);
        ledger.printed(b"work\r\n", 12);
        ledger.probed(prompt("fake> ", false), 18);
        assert_eq!(last_end(&ledger), None);
        ledger.probed(prompt("fake> host$ ", false), 24);
        assert_eq!(last_end(&ledger).unwrap().prompt.as_deref(), Some("host$ "));
    }
}
