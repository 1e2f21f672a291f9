use proptest::prelude::*;

use super::*;
use crate::seeded;
use crate::shell::waiting::tests::remote_prompt;

/// A ledger, and a log that grows with each event.
struct Stage {
    ledger: Ledger,
    offset: u64,
}

impl Stage {
    fn at_shell_prompt() -> Self {
        let mut stage = Self { ledger: Ledger::new("open".into(), true), offset: 0 };
        stage.finish(0, 1, 0);
        stage
    }

    fn next(&mut self) -> u64 {
        self.offset += 10;
        self.offset
    }

    fn mark(&mut self, shell: u64, kind: MarkKind) -> u64 {
        let offset = self.next();
        self.ledger.marked(Mark { shell, dialect: Dialect::Bash, kind }, offset);
        offset
    }

    /// Returns the offset of the end mark.
    fn finish(&mut self, shell: u64, count: u64, exit_code: i32) -> u64 {
        let end = self.mark(shell, MarkKind::End { count, exit_code });
        self.mark(shell, MarkKind::Ready);
        end
    }

    fn send(&mut self, line: &str, asked: Option<Waiting>) {
        let echo = asked.is_some().then(|| line.into());
        let offset = self.next();
        self.ledger.typed(
            Typed { operation: line.into(), is_line: true, is_set_up: line == "set-up", has_enter: true, echo, asked },
            offset,
        );
    }

    fn print(&mut self, text: &str) {
        self.offset += text.len() as u64;
        self.ledger.printed(text.as_bytes(), self.offset);
    }

    fn probe(&mut self, waiting: Waiting) -> Option<Waiting> {
        self.ledger.probed(Some(waiting), SETTLING, self.offset)
    }

    fn note(&self, operation: &str) -> &Note {
        self.ledger.notes().find(|note| note.operation == operation).unwrap()
    }

    fn exit_code(&self, operation: &str) -> Option<Option<i32>> {
        self.note(operation).end.as_ref().map(|end| end.exit_code)
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    /// Redrawn prompts, replayed marks, nested line editors and blocked reads must neither end a command nor move its output.
    #[test]
    fn each_command_gets_its_own_span_and_code(commands in prop::collection::vec((0..256, prop::collection::vec(0..6, 0..6)), 1..300)) {
        let mut stage = Stage::at_shell_prompt();
        for (count, (exit_code, noise)) in (2..).zip(commands) {
            let name = count.to_string();
            stage.send(&name, None);
            stage.mark(0, MarkKind::Ready);
            let from = stage.mark(0, MarkKind::Run);
            for event in noise {
                match event {
                    0 => _ = stage.mark(0, MarkKind::Ready),
                    1 => _ = stage.mark(0, MarkKind::Run),
                    2 => _ = stage.finish(0, count - 1, 99),
                    3 => stage.ledger.editor_started(stage.offset),
                    4 => stage.ledger.editor_stopped(stage.offset + 1),
                    _ => _ = stage.probe(Waiting { certain: true, ..remote_prompt("$ ", false) }),
                }
                prop_assert_eq!((stage.exit_code(&name), stage.ledger.phase()), (None, Some(Phase::Busy)));
            }
            let to = stage.finish(0, count, exit_code);
            let (note, end) = (stage.note(&name), stage.note(&name).end.as_ref().unwrap());
            prop_assert_eq!((note.output_from, end.output_to, end.exit_code), (Some(from), to, Some(exit_code)));
            prop_assert!(stage.ledger.notes().count() <= KEPT_NOTES + 1);
        }
    }
}

#[test]
fn a_note_that_is_dropped_is_owned_up_to() {
    let mut ledger = Ledger::new(String::new(), false);
    for at in 1..300 {
        let typed = Typed {
            operation: at.to_string(),
            is_line: false,
            is_set_up: false,
            has_enter: false,
            echo: None,
            asked: None,
        };
        ledger.typed(typed, at);
        let is_noted = |earlier: u64| ledger.notes().any(|note| note.typed_at == earlier);
        assert!((1..=at).all(|earlier| is_noted(earlier) != (ledger.forgotten >= Some(earlier))));
    }
}

#[test]
fn an_open_note_is_never_dropped() {
    let mut ledger = Ledger::new(String::new(), false);
    for at in 1..600 {
        let operation = at.to_string();
        ledger
            .typed(Typed { operation, is_line: true, is_set_up: false, has_enter: true, echo: None, asked: None }, at);
    }
    assert_eq!((ledger.notes().count(), ledger.forgotten), (600, None));
}

#[test]
fn a_polling_program_is_done_only_when_its_known_prompt_follows_the_echo() {
    let mut stage = Stage { ledger: Ledger::new("open".into(), false), offset: 0 };
    stage.send("work", Some(remote_prompt("host$ ", false)));
    assert_eq!(stage.probe(remote_prompt("host$ ", false)), None);
    stage.print("work\r\n");
    stage.probe(remote_prompt("fake> ", false));
    assert_eq!(stage.exit_code("work"), None);
    stage.probe(remote_prompt("fake> host$ ", false));
    assert_eq!(stage.note("work").end.as_ref().unwrap().prompt.as_deref(), Some("host$ "));
}

#[test]
fn a_nested_shell_has_its_own_codes_and_goes_with_the_command_that_started_it() {
    let mut stage = Stage::at_shell_prompt();
    stage.send("ssh", None);
    stage.mark(0, MarkKind::Run);
    stage.send("set-up", Some(remote_prompt("$ ", false)));
    stage.finish(7, 1, 0);
    stage.send("false", None);
    stage.finish(7, 2, 1);
    assert_eq!((stage.exit_code("false"), stage.exit_code("ssh")), (Some(Some(1)), None));
    stage.send("exit 3", None);
    stage.finish(0, 2, 3);
    assert_eq!((stage.exit_code("exit 3"), stage.exit_code("ssh")), (Some(Some(3)), Some(Some(3))));

    stage.send("cat log", None);
    stage.finish(7, 3, 0);
    assert_eq!(stage.exit_code("cat log"), None);
}
