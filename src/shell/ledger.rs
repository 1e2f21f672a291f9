//! What became of each input. The store cannot know whether a write happened; this can.

use std::collections::VecDeque;
use std::time::Duration;

use super::echo::Echo;
use super::marks::{Dialect, Mark, MarkKind};
use super::note::{End, Note, Oddity, PERSON, Phase, Role};
use super::waiting::Waiting;
use crate::api::{Evidence, InputKind};

/// The daemon settles a note as soon as it ends, and adds none while it is down, so few ended ones are ever needed.
const KEPT_NOTES: usize = 256;
/// Without the kernel's word, text that only looks like a question must stand still this long.
pub const SETTLING: Duration = Duration::from_millis(40);

struct Entry {
    note: Note,
    /// How many marked shells there were when it was typed.
    depth: usize,
    /// What the program was asking then.
    asked: Option<Waiting>,
}

struct Shell {
    number: u64,
    dialect: Dialect,
    phase: Phase,
    /// The count of its last end mark.
    count: u64,
    /// Whether its line holds text that a caller put there on purpose.
    has_draft: bool,
    cycle: Cycle,
}

/// The line that a shell is working on.
#[derive(Default)]
struct Cycle {
    accepted: bool,
    ran: bool,
    /// Whether it has asked for more since it last started a command.
    wants_more: bool,
    /// The same of a caller's command, which is then cancelled.
    unfinished: bool,
    cancelled: bool,
    /// Set between the end mark and the prompt.
    ended: Option<End>,
    /// The end of the line before, kept until we see whether that or this one got a steered input.
    previous: Option<End>,
}

/// The last start of a line editor.
#[derive(Clone, Copy)]
struct Editor {
    at: u64,
    /// Whether its prompt came after that, as readline's does, or before, as zsh's does.
    printed_since: bool,
}

/// An input, as the ledger needs to know it.
pub struct Typed {
    pub operation: String,
    /// Whether it is text followed by Enter.
    pub is_line: bool,
    pub is_set_up: bool,
    pub has_enter: bool,
    pub echo: Option<String>,
    pub asked: Option<Waiting>,
}

#[derive(Default)]
pub struct Ledger {
    entries: VecDeque<Entry>,
    /// Outermost first.
    shells: Vec<Shell>,
    /// The lowest number that a new shell may have.
    next_shell: u64,
    awaits_first_shell: bool,
    /// The echo of the latest input, while it lasts.
    echo: Option<Echo>,
    /// Whether a line editor has yet to let go of the latest input.
    awaits_editor: bool,
    editor: Option<Editor>,
    mid_line: bool,
    /// The prompt that came back after the latest input.
    returned: Option<Waiting>,
    /// When the latest input whose note has been dropped was typed.
    pub forgotten: Option<u64>,
    /// Counts changes that a watcher would want to hear of.
    pub changes: u64,
}

impl Ledger {
    pub fn new(operation: String, marked_shell: bool) -> Self {
        let note =
            Note { operation, role: Role::Start, typed_at: 0, output_from: Some(0), end: None, is_touched: false };
        let entries = [Entry { note, depth: usize::from(marked_shell), asked: None }].into();
        Self { entries, awaits_first_shell: marked_shell, ..Self::default() }
    }

    pub fn phase(&self) -> Option<Phase> {
        self.shells.last().map(|shell| shell.phase).or(self.awaits_first_shell.then_some(Phase::Starting))
    }

    /// If a marked shell is at its prompt, its dialect and whether it has a draft.
    pub fn prompting_shell(&self) -> Option<(Dialect, bool)> {
        self.shells.last().filter(|shell| shell.phase == Phase::Prompt).map(|shell| (shell.dialect, shell.has_draft))
    }

    pub fn awaits_rest_of_command(&self) -> bool {
        self.shells.last().is_some_and(|shell| shell.cycle.wants_more)
    }

    /// Whether the innermost marked shell is the terminal's own program, and so sees our files.
    pub fn shell_is_local(&self) -> bool {
        self.shells.last().is_some_and(|shell| shell.number == 0)
    }

    pub fn notes(&self) -> impl DoubleEndedIterator<Item = &Note> {
        self.entries.iter().map(|entry| &entry.note)
    }

    /// Whether only the kernel can tell us more. At its prompt, a shell has told us everything.
    pub fn needs_probe(&self) -> bool {
        self.phase() != Some(Phase::Prompt)
            || self.notes().next_back().is_some_and(|note| note.role == Role::Keys && note.end.is_none())
    }

    /// Ends the open notes, latest first, for which `ending` gives an end.
    fn end_notes(&mut self, mut ending: impl FnMut(&Entry) -> Option<End>) {
        for entry in self.entries.iter_mut().rev().filter(|entry| entry.note.end.is_none()) {
            entry.note.end = ending(entry);
            self.changes += u64::from(entry.note.end.is_some());
        }
    }

    /// Call this before noting a person's input. An agent's turn goes on after its note has ended.
    pub fn touch(&mut self, is_agent: bool) {
        // Else their keys would crowd out the notes of operations.
        self.entries.pop_back_if(|last| last.note.operation.starts_with(PERSON));
        self.entries.iter_mut().for_each(|entry| entry.note.is_touched |= is_agent || entry.note.end.is_none());
    }

    /// Notes an input before it is written.
    pub fn typed(&mut self, typed: Typed, at: u64) {
        self.end_echo();
        // A program that is asking again has taken the answer before.
        let taken = typed.asked.is_some();
        self.end_notes(|entry| {
            let is_over =
                entry.note.role == Role::Keys || (taken && matches!(entry.note.role, Role::Answer | Role::Steered));
            is_over.then(|| End::at(at, taken.then_some(Evidence::Reading)))
        });
        let shell = self.shells.last_mut().filter(|shell| shell.phase == Phase::Prompt);
        let role = match (&shell, typed.asked.as_ref().map(|asked| asked.kind)) {
            _ if typed.is_set_up => Role::SetUp,
            _ if !typed.is_line => Role::Keys,
            (Some(_), _) => Role::Command,
            (None, Some(InputKind::Prompt)) => Role::Nested,
            (None, Some(_)) => Role::Answer,
            (None, None) => Role::Steered,
        };
        if let Some(shell) = shell {
            shell.has_draft = !typed.has_enter;
            // Other shells say by themselves when a key has started a command.
            if role == Role::Command || (typed.has_enter && shell.dialect == Dialect::Sh) {
                shell.phase = Phase::Busy;
            }
        }
        self.echo = typed.echo.filter(|_| typed.is_line).map(|text| Echo::of(&text, at));
        self.returned = None;
        self.awaits_editor = typed.is_line && typed.asked.as_ref().is_some_and(|asked| asked.editing);
        // An open note stays, however many there are: without it, its input would pass for never typed.
        let mut ended = (0..self.entries.len()).filter(|index| self.entries[*index].note.end.is_some());
        if let Some(oldest) = ended.next().filter(|_| ended.count() + 1 >= KEPT_NOTES) {
            self.forgotten = self.forgotten.max(self.entries.remove(oldest).map(|entry| entry.note.typed_at));
        }
        let note = Note {
            operation: typed.operation,
            role,
            typed_at: at,
            output_from: (role != Role::Command && self.echo.is_none()).then_some(at),
            end: None,
            is_touched: false,
        };
        self.entries.push_back(Entry { note, depth: self.shells.len(), asked: typed.asked });
        self.changes += 1;
    }

    /// Takes printed text that ends at `offset`.
    pub fn printed(&mut self, text: &[u8], offset: u64) {
        if let Some(last) = text.iter().rfind(|byte| !matches!(byte, b'\r' | 0x07)) {
            self.mid_line = *last != b'\n';
            self.editor.iter_mut().for_each(|editor| editor.printed_since = true);
        }
        if self.echo.as_mut().is_some_and(|echo| echo.is_over_after(text, offset)) {
            self.end_echo();
        }
    }

    fn end_echo(&mut self) {
        if let (Some(echo), Some(entry)) = (self.echo.take(), self.entries.back_mut()) {
            entry.note.output_from = Some(echo.end);
        }
    }

    /// A line editor has asked for bracketed paste, just before `offset`.
    pub fn editor_started(&mut self, offset: u64) {
        self.editor = Some(Editor { at: offset, printed_since: false });
    }

    /// A line editor has let go of its line.
    pub fn editor_stopped(&mut self, offset: u64) {
        let for_shell = self.shells.last_mut().is_some_and(|shell| shell.dialect != Dialect::Sh && shell.accept());
        if std::mem::take(&mut self.awaits_editor) || for_shell {
            self.line_accepted(offset, self.mid_line);
        }
    }

    /// The latest input's output starts here, or on the next line if its echo has yet to end this one.
    fn line_accepted(&mut self, offset: u64, mid_line: bool) {
        if self.notes().next_back().is_some_and(|note| note.end.is_none()) {
            self.echo = Some(Echo::of("", offset));
            if !mid_line {
                self.end_echo();
            }
        }
    }

    /// Takes a mark that ends at `offset`.
    pub fn marked(&mut self, mark: Mark, offset: u64) {
        if mark.shell >= self.next_shell && matches!(mark.kind, MarkKind::End { .. }) {
            self.add_shell(mark);
        }
        let Some(index) = self.shells.iter().position(|shell| shell.number == mark.shell) else { return };
        let has_command =
            self.entries.back().is_some_and(|entry| entry.note.role == Role::Command && entry.note.end.is_none());
        let (is_innermost, shell) = (index + 1 == self.shells.len(), &mut self.shells[index]);
        match mark.kind {
            MarkKind::Run if is_innermost => {
                (shell.cycle.ran, shell.cycle.wants_more) = (true, false);
                if shell.accept() {
                    self.line_accepted(offset, false);
                }
            }
            MarkKind::More { count } if count >= shell.count && is_innermost => {
                shell.cycle.wants_more = true;
                shell.cycle.unfinished |= has_command;
            }
            MarkKind::End { count, exit_code } if count > shell.count => {
                let oddity = match shell.cycle {
                    Cycle { unfinished: true, .. } => Some(Oddity::Unfinished),
                    Cycle { ran: false, .. } => Some(Oddity::NothingRan),
                    _ => None,
                };
                shell.count = count;
                shell.cycle.ended =
                    Some(End { exit_code: Some(exit_code), oddity, ..End::at(offset, Some(Evidence::Mark)) });
                shell.phase = if shell.phase == Phase::Starting { Phase::Starting } else { Phase::Prompting };
                let end = shell.cycle.ended.clone();
                // Whatever was nested in its command has gone.
                self.shells.truncate(index + 1);
                // A command that nothing was typed into need not wait for a slow prompt.
                if has_command && is_innermost {
                    self.end_echo();
                    self.end_notes(|entry| {
                        end.clone().filter(|_| entry.note.role == Role::Command && entry.depth == index + 1)
                    });
                }
            }
            MarkKind::Ready if is_innermost => self.prompted(offset),
            _ => {}
        }
    }

    fn add_shell(&mut self, mark: Mark) {
        (self.next_shell, self.awaits_first_shell) = (mark.shell + 1, false);
        let (number, dialect) = (mark.shell, mark.dialect);
        self.shells.push(Shell {
            number,
            dialect,
            phase: Phase::Starting,
            count: 0,
            has_draft: false,
            cycle: Cycle::default(),
        });
        // The line that set it up ends with its first prompt.
        let depth = self.shells.len();
        if let Some(entry) = self.entries.back_mut().filter(|entry| entry.note.role == Role::SetUp) {
            entry.depth = depth;
        }
    }

    /// A line editor also draws the prompt again by itself, so only one after an end counts.
    fn prompted(&mut self, offset: u64) {
        let Some(end) = self.shells.last_mut().and_then(|shell| shell.cycle.ended.take()) else { return };
        self.end_echo();
        let (end, depth) = (End { resume_at: offset, ..end }, self.shells.len());
        let ended_early = self.entries.back_mut().and_then(|entry| entry.note.end.as_mut());
        ended_early
            .into_iter()
            .filter(|early| early.output_to == end.output_to)
            .for_each(|early| early.resume_at = offset);
        let (mut has_steered, mut is_latest) = (false, true);
        self.end_notes(|entry| {
            // Its exit code is the command's, and that of the last thing typed into the command.
            let has_code = match entry.note.role {
                _ if entry.depth < depth => return None,
                Role::Steered => {
                    has_steered = true;
                    return None;
                }
                Role::Start => false,
                Role::Command => entry.depth == depth || is_latest,
                _ => is_latest,
            };
            is_latest = false;
            Some(End { exit_code: end.exit_code.filter(|_| has_code), ..end.clone() })
        });
        let shell = &mut self.shells[depth - 1];
        shell.phase = if has_steered { Phase::Busy } else { Phase::Prompt };
        shell.has_draft = false;
        shell.cycle = Cycle { previous: has_steered.then_some(end), ..Cycle::default() };
        self.awaits_editor = false;
        self.changes += 1;
    }

    /// Whether a blocked shell must now be interrupted, because it wants the rest of a command. True once.
    /// Any sooner, zsh would keep the signal for the next line.
    pub fn must_cancel(&mut self) -> bool {
        self.shells
            .last_mut()
            .is_some_and(|shell| shell.cycle.unfinished && !std::mem::replace(&mut shell.cycle.cancelled, true))
    }

    /// A shell that is waiting again with nothing left to read has run all that was steered at it.
    fn settle_steered(&mut self) {
        let Some(shell) = self.shells.last_mut().filter(|shell| !shell.cycle.accepted) else { return };
        let Some(mut end) = shell.cycle.previous.take() else { return };
        shell.phase = Phase::Prompt;
        self.end_notes(|entry| {
            (entry.note.role == Role::Steered).then(|| End { exit_code: end.exit_code.take(), ..end.clone() })
        });
    }

    /// Takes a probe that found the program blocked, `still` after the last activity and with the
    /// log at `offset`. `waiting` is what it seems to ask; the same is returned if it really does.
    pub fn probed(&mut self, waiting: Option<Waiting>, still: Duration, offset: u64) -> Option<Waiting> {
        let certain = waiting.as_ref().is_some_and(|waiting| waiting.certain);
        let settled = certain || still >= SETTLING;
        if settled {
            // With stderr redirected, a shell's prompt and the mark in it never arrive.
            if waiting.as_ref().is_some_and(|waiting| waiting.kind == InputKind::Prompt || waiting.text.is_empty()) {
                self.prompted(offset);
            }
            self.settle_steered();
        }
        let at_prompt = self.phase() == Some(Phase::Prompt);
        self.end_notes(|entry| {
            let was_read = certain || (offset > entry.note.typed_at && (settled || at_prompt));
            (entry.note.role == Role::Keys && was_read && (waiting.is_some() || at_prompt))
                .then(|| End::at(offset, Some(Evidence::Reading)))
        });
        let is_cancelling = self.shells.last().is_some_and(|shell| shell.cycle.unfinished);
        let waiting = waiting.filter(|_| !at_prompt && !is_cancelling)?;
        // A program that only polls may just have passed our input on, as ssh does; its echo shows that it arrived.
        let unaccepted = self.shells.last().is_some_and(|shell| shell.phase == Phase::Busy && !shell.cycle.accepted)
            && self.notes().next_back().is_some_and(|note| note.role == Role::Command && note.output_from.is_none());
        let awaits_echo = self.echo.as_ref().is_some_and(|echo| !(echo.has_begun && settled));
        if !certain && waiting.kind != InputKind::Screen && (awaits_echo || unaccepted) {
            return None;
        }
        self.end_echo();
        self.prompt_returned(&waiting, offset);
        // Output with no final newline shares a line with the prompt, and is no part of it.
        let is_it = |returned: &Waiting| waiting.text.ends_with(&returned.text) && waiting.job == returned.job;
        if let Some(returned) = self.returned.clone().filter(is_it) {
            return Some(returned);
        }
        if !(settled || waiting.kind == InputKind::Password) {
            return None;
        }
        let (is_prompt, awaits_shell) = (waiting.kind == InputKind::Prompt, self.awaits_first_shell);
        self.end_notes(|entry| match entry.note.role {
            Role::Start if is_prompt || !awaits_shell => Some(End::at(offset, Some(Evidence::Reading))),
            Role::Answer | Role::Steered if is_prompt => {
                Some(End { prompt: Some(waiting.text.clone()), ..End::at(offset, Some(Evidence::Prompt)) })
            }
            Role::Answer if waiting.kind == InputKind::Screen => Some(End::at(offset, Some(Evidence::Reading))),
            _ => None,
        });
        // Its start-up files have replaced it with something that prints no marks.
        self.awaits_first_shell &= !is_prompt;
        Some(waiting)
    }

    /// Ends the first open line that was typed at this prompt, and all that were typed since.
    fn prompt_returned(&mut self, waiting: &Waiting, offset: u64) {
        let editor = self.editor.filter(|_| waiting.editing);
        let restarted = |entry: &Entry| editor.filter(|editor| editor.at > entry.note.typed_at);
        let mut nested =
            self.entries.iter().filter(|entry| entry.note.role == Role::Nested && entry.note.end.is_none());
        let is_back = |entry: &&Entry| {
            entry.asked.as_ref().is_some_and(|asked| waiting.is_return_of(asked, restarted(entry).is_some()))
        };
        let Some(entry) = nested.find(is_back) else { return };
        let known =
            entry.asked.as_ref().map(|asked| &asked.text).filter(|known| waiting.text.ends_with(known.as_str()));
        let end = match restarted(entry) {
            Some(Editor { at, printed_since: true }) => {
                End { output_to: at, ..End::at(offset, Some(Evidence::Prompt)) }
            }
            _ => {
                End { prompt: Some(known.unwrap_or(&waiting.text).clone()), ..End::at(offset, Some(Evidence::Prompt)) }
            }
        };
        self.returned = Some(Waiting { text: known.unwrap_or(&waiting.text).clone(), ..waiting.clone() });
        let (since, depth) = (entry.note.typed_at, entry.depth);
        self.shells.truncate(depth);
        self.end_notes(|entry| (entry.note.typed_at >= since && entry.note.role != Role::Start).then(|| end.clone()));
    }

    /// The tty's queue has input in it, and is about to be emptied.
    pub fn input_discarded(&mut self, offset: u64) {
        self.end_echo();
        let end = End { oddity: Some(Oddity::Unread), ..End::at(offset, None) };
        self.end_notes(|entry| (entry.note.role == Role::Steered).then(|| end.clone()));
    }

    pub fn exited(&mut self, exit_code: i32, closed: bool, offset: u64) {
        self.prompted(offset);
        self.end_echo();
        let end = End {
            exit_code: Some(exit_code),
            oddity: closed.then_some(Oddity::Closed),
            ..End::at(offset, Some(Evidence::Exit))
        };
        self.end_notes(|_| Some(end.clone()));
        self.changes += 1;
    }
}

impl Shell {
    /// Notes that it has taken its line. Returns whether that is news.
    fn accept(&mut self) -> bool {
        let is_news =
            matches!(self.phase, Phase::Prompt | Phase::Busy) && !std::mem::replace(&mut self.cycle.accepted, true);
        if is_news {
            (self.phase, self.has_draft) = (Phase::Busy, false);
        }
        is_news
    }
}

#[cfg(test)]
mod tests;
