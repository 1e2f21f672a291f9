//! The verdict on a prompt that has been typed. Evidence and time go in; no I/O happens here.

use std::time::Duration;

use super::gate::State;
use super::prompt;
use super::records::{Ending, Event};
use crate::api::{Evidence, Receipt, Status};

/// How far a vendor's record may lag behind its screen on a loaded machine.
const RECORD_LAG: Duration = Duration::from_secs(15);
/// The same after a key, when an interruption is the likely story.
const RECORD_LAG_AFTER_KEY: Duration = Duration::from_secs(2);
/// A TUI can take this long over each byte of one long pasted line.
const PASTE_TIME_PER_BYTE: Duration = Duration::from_micros(60);

/// The agent as it is now.
#[derive(Clone, Copy, Debug)]
pub enum Agent {
    Alive {
        state: Option<State>,
        /// How long it has been in that state, counted from the typing at the earliest.
        since: Duration,
        /// Whether it has printed anything since the typing.
        reacted: bool,
        /// Whether a caller has pressed a key since.
        key_pressed: bool,
    },
    Exited(i32),
    Closed,
    /// Its holder was killed, or the machine restarted.
    Lost,
}

pub struct Turn {
    prompt: String,
    has_record: bool,
    submitted: bool,
    /// Whether the record has shown our prompt. What follows it, up to an end, is ours.
    accepted: bool,
    /// An end that came after a submission with no prompt: the vendor turned it away.
    refusal: Option<Ending>,
    ending: Option<Ending>,
    seen_working: bool,
    /// The fields of the receipt that the record supplies.
    pub facts: Receipt,
}

#[derive(Debug, PartialEq)]
pub struct Verdict {
    pub status: Status,
    pub evidence: Option<Evidence>,
    /// A stable word, and the same in full.
    pub reason: Option<(&'static str, String)>,
    pub answer: Option<String>,
}

impl Verdict {
    fn because(
        status: Status,
        evidence: Option<Evidence>,
        reason: &'static str,
        message: impl Into<String>,
    ) -> Option<Self> {
        Some(Self { status, evidence, reason: Some((reason, message.into())), answer: None })
    }

    fn of(ending: &Ending) -> Option<Self> {
        let evidence = Some(Evidence::Record);
        match ending {
            Ending::Answer(answer) => {
                Some(Self { status: Status::Completed, evidence, reason: None, answer: Some(answer.clone()) })
            }
            Ending::Failure { reason, message } => Self::because(Status::Failed, evidence, reason, message),
            Ending::Interruption => Some(Self { status: Status::Interrupted, evidence, reason: None, answer: None }),
        }
    }
}

impl Turn {
    pub fn new(prompt: String, has_record: bool) -> Self {
        let facts = Receipt::default();
        Self {
            prompt,
            has_record,
            submitted: false,
            accepted: false,
            refusal: None,
            ending: None,
            seen_working: false,
            facts,
        }
    }

    /// Takes the next event from the record, as of the moment of typing.
    pub fn recorded(&mut self, event: Event) {
        match event {
            _ if self.ending.is_some() => {}
            Event::Model(model) => self.facts.model = Some(model),
            Event::Usage(usage) if self.accepted => self.facts.usage = Some(usage),
            Event::End(ending) if self.accepted => self.ending = Some(ending),
            _ if self.accepted => {}
            Event::Submitted => (self.submitted, self.refusal) = (true, None),
            Event::Prompt(text) => {
                (self.accepted, self.submitted, self.refusal) = (prompt::is_same(&self.prompt, &text), false, None);
                self.facts.altered = prompt::alteration(&self.prompt, &text).filter(|_| self.accepted).map(Into::into);
            }
            Event::End(ending) if std::mem::take(&mut self.submitted) => self.refusal = Some(ending),
            Event::End(_) | Event::Usage(_) => {}
        }
    }

    /// Whether there is evidence that the agent has started on the prompt.
    pub fn is_under_way(&self) -> bool {
        self.accepted || (!self.has_record && self.seen_working)
    }

    /// `None` while the turn goes on. Look at the agent before reading the record, so that the record is the newer.
    pub fn verdict(&mut self, agent: Agent) -> Option<Verdict> {
        use Status::{Failed, Interrupted, Unknown};
        if let Some(ending) = &self.ending {
            return Verdict::of(ending);
        }
        let under_way = self.is_under_way();
        let (exit, screen) = (Some(Evidence::Exit), Some(Evidence::Screen));
        let (state, since, reacted, key_pressed) = match agent {
            Agent::Alive { state, since, reacted, key_pressed } => (state, since, reacted, key_pressed),
            Agent::Closed => {
                return Verdict::because(Interrupted, exit, "closed", "The session was closed during the turn.");
            }
            Agent::Exited(code) if under_way => {
                return Verdict::because(
                    Failed,
                    exit,
                    "exited",
                    format!("The agent exited with code {code} during the turn."),
                );
            }
            Agent::Lost if under_way => {
                return Verdict::because(
                    Interrupted,
                    None,
                    "terminal_lost",
                    "The terminal was killed, or the machine restarted, during the turn.",
                );
            }
            Agent::Exited(_) | Agent::Lost => {
                return Verdict::because(
                    Unknown,
                    None,
                    "exited",
                    "The agent ended before its record showed the prompt.",
                );
            }
        };
        self.seen_working |= state == Some(State::Working);
        if !matches!(state, Some(State::Idle | State::Draft)) {
            return None;
        }
        let lag = if key_pressed {
            RECORD_LAG_AFTER_KEY
        } else {
            RECORD_LAG + PASTE_TIME_PER_BYTE * self.prompt.len() as u32
        };
        match &self.refusal {
            Some(Ending::Answer(_)) => Verdict::because(
                Failed,
                Some(Evidence::Record),
                "not_accepted",
                "The agent did not pass the prompt to its model; a hook may have blocked it.",
            ),
            Some(ending) => Verdict::of(ending),
            None if !self.has_record && self.seen_working => Some(Verdict {
                status: if key_pressed { Interrupted } else { Status::Completed },
                evidence: screen,
                reason: None,
                answer: None,
            }),
            None if since < lag || !reacted => None,
            None if key_pressed => Some(Verdict { status: Interrupted, evidence: screen, reason: None, answer: None }),
            None if !self.accepted && self.seen_working && state == Some(State::Draft) => {
                Verdict::because(Failed, screen, "not_accepted", "The agent put the prompt back in its composer.")
            }
            None => Verdict::because(
                Unknown,
                screen,
                "no_record",
                "The agent is idle, but nothing shows how the turn ended. Read its screen with pty_read.",
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn alive(state: State, seconds: u64) -> Agent {
        Agent::Alive { state: Some(state), since: Duration::from_secs(seconds), reacted: true, key_pressed: false }
    }

    fn answer(text: &str) -> Event {
        Event::End(Ending::Answer(text.into()))
    }

    fn status_after(events: &[Event], agent: Agent) -> Option<Status> {
        let mut turn = Turn::new("ours".into(), true);
        events.iter().cloned().for_each(|event| turn.recorded(event));
        turn.verdict(agent).map(|verdict| verdict.status)
    }

    #[test]
    fn an_end_without_an_answer_is_never_completed() {
        let accepted = [Event::Submitted, Event::Prompt("ours".into())];
        assert_eq!(status_after(&accepted, alive(State::Idle, 1)), None);
        assert_eq!(status_after(&accepted, alive(State::Working, 9999)), None);
        assert_eq!(status_after(&accepted, alive(State::Idle, 60)), Some(Status::Unknown));
        assert_eq!(status_after(&accepted, Agent::Exited(1)), Some(Status::Failed));
        assert_eq!(status_after(&accepted, Agent::Lost), Some(Status::Interrupted));
        assert_eq!(status_after(&[], Agent::Exited(1)), Some(Status::Unknown));
        assert_eq!(status_after(&[Event::Submitted, answer("")], alive(State::Idle, 0)), Some(Status::Failed));
    }

    fn other_turn() -> impl Strategy<Value = Vec<Event>> {
        prop_oneof![
            Just(vec![answer("self-started")]),
            Just(vec![Event::Submitted, Event::Prompt("theirs".into()), answer("their answer")]),
            Just(vec![Event::Submitted, Event::Prompt("theirs".into()), Event::End(Ending::Interruption)]),
        ]
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn other_turns_never_supply_our_verdict(
            before in prop::collection::vec(other_turn(), 0..4),
            after in prop::collection::vec(other_turn(), 0..4),
            state in prop::sample::select(vec![State::Idle, State::Working, State::Draft, State::Approval]),
        ) {
            let mut turn = Turn::new("ours".into(), true);
            for event in before.concat().into_iter().chain([Event::Submitted, Event::Prompt("ours".into())]) {
                turn.recorded(event);
                prop_assert_eq!(turn.verdict(alive(state, 1)), None);
            }
            [answer("our answer")].into_iter().chain(after.concat()).for_each(|event| turn.recorded(event));
            prop_assert_eq!(turn.verdict(Agent::Exited(0)).unwrap().answer.unwrap(), "our answer");
        }
    }
}
