//! The verdict on a prompt that has been typed. Evidence and time go in; no I/O happens here.

use std::collections::BTreeSet;
use std::time::Duration;

use super::gate::State;
use super::profile::Profile;
use super::prompt;
use super::records::{Ending, Event, reset_time};
use crate::api::{Evidence, Receipt, Status};

/// How far a vendor's record may lag behind its screen on a loaded machine.
const RECORD_LAG: Duration = Duration::from_secs(15);
/// The same after a key, when an interruption is the likely story.
const RECORD_LAG_AFTER_KEY: Duration = Duration::from_secs(2);
/// A TUI can take this long over each byte of one long pasted line.
const PASTE_TIME_PER_BYTE: Duration = Duration::from_micros(60);
/// How long an agent must stay idle after one of its own commands, which may leave no trace in the record.
const COMMAND_SETTLING: Duration = Duration::from_millis(700);

/// The agent as it is now.
#[derive(Clone, Copy, Debug)]
pub enum Agent {
    Alive {
        state: Option<State>,
        /// How long it has been in that state, counted from the typing at the earliest.
        since: Duration,
        /// Whether it has printed anything since the typing.
        reacted: bool,
        /// Whether a caller has since interrupted it, or denied it something.
        stopped: bool,
    },
    Exited(i32),
    Closed,
    /// Its holder was killed, or the machine restarted.
    Lost,
}

#[derive(Default)]
pub struct Turn {
    prompt: String,
    /// Whether it is one of the vendor's own commands, which may or may not start a turn.
    verbatim: bool,
    has_record: bool,
    /// How long the agent must stay at rest for its screen to count as the end.
    pub settling: Duration,
    submitted: bool,
    /// Whether the record has shown our prompt. What follows it, up to an end, is ours.
    accepted: bool,
    /// An end that came after a submission with no prompt: the vendor turned it away.
    refusal: Option<Ending>,
    ending: Option<Ending>,
    seen_working: bool,
    /// The other prompts that have joined the turn.
    pub interjections: Vec<String>,
    /// The shell commands that are running or waiting for approval.
    pub commands: Vec<String>,
    /// The sub-agents that the turn has started and that are still running.
    pub subagents: BTreeSet<String>,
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
    pub resets: Option<String>,
}

impl Verdict {
    fn plain(status: Status, evidence: Option<Evidence>) -> Self {
        Self { status, evidence, reason: None, answer: None, resets: None }
    }

    fn because(
        status: Status,
        evidence: Option<Evidence>,
        reason: &'static str,
        message: impl Into<String>,
    ) -> Option<Self> {
        Some(Self { reason: Some((reason, message.into())), ..Self::plain(status, evidence) })
    }

    fn of(ending: &Ending) -> Option<Self> {
        let evidence = Some(Evidence::Record);
        match ending {
            Ending::Answer(answer) => {
                Some(Self { answer: Some(answer.clone()), ..Self::plain(Status::Completed, evidence) })
            }
            Ending::Failure { reason, message } => {
                let resets = reset_time(message).filter(|_| *reason == "usage_limit");
                Self::because(Status::Failed, evidence, reason, message).map(|failed| Self { resets, ..failed })
            }
            Ending::Interruption => Some(Self::plain(Status::Interrupted, evidence)),
        }
    }

    /// An end that only the screen has shown is a failure if the screen has one.
    pub fn unless_failed(self, on_screen: Option<String>) -> Self {
        match on_screen.filter(|_| (self.status, self.evidence) == (Status::Completed, Some(Evidence::Screen))) {
            Some(message) => Self { status: Status::Failed, reason: Some(("api_error", message)), ..self },
            None => self,
        }
    }
}

impl Turn {
    pub fn new(profile: &Profile, prompt: String, verbatim: bool) -> Self {
        let settling = Duration::from_millis(profile.screen.settle_ms);
        Self {
            prompt,
            verbatim,
            has_record: profile.record.is_some(),
            settling: if verbatim { settling.max(COMMAND_SETTLING) } else { settling },
            ..Self::default()
        }
    }

    /// Takes the next event from the record, as of the moment of typing.
    pub fn recorded(&mut self, event: Event) {
        match event {
            Event::Subagent { id, is_running: false } => drop(self.subagents.remove(&id)),
            _ if self.ending.is_some() => {}
            Event::Subagent { id, .. } => drop(self.subagents.insert(id)),
            Event::Model(model) => self.facts.model = Some(model),
            Event::Commands(commands) => self.commands = commands,
            Event::Usage(usage) if self.accepted => self.facts.usage = Some(usage),
            Event::End(ending) if self.accepted => self.ending = Some(ending),
            Event::Submitted | Event::Prompt(_) if self.verbatim => self.accepted = true,
            // Another turn has begun, so ours was stopped too early to leave an end.
            Event::Submitted if self.accepted => self.ending = Some(Ending::Interruption),
            Event::Prompt(text) if self.accepted => self.interjections.push(text),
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
        self.accepted || ((self.verbatim || !self.has_record) && self.seen_working)
    }

    /// `None` while the turn goes on. Look at the agent before reading the record, so that the record is the newer.
    pub fn verdict(&mut self, agent: Agent) -> Option<Verdict> {
        use Status::{Failed, Interrupted, Unknown};
        if let Some(ending) = &self.ending {
            return Verdict::of(ending);
        }
        let under_way = self.is_under_way();
        let (exit, screen) = (Some(Evidence::Exit), Some(Evidence::Screen));
        let (state, since, reacted, stopped) = match agent {
            Agent::Alive { state, since, reacted, stopped } => (state, since, reacted, stopped),
            Agent::Closed => {
                return Verdict::because(Interrupted, exit, "closed", "The session was closed during the turn.");
            }
            Agent::Exited(0) if self.verbatim => return Some(Verdict::plain(Status::Completed, exit)),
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
        if !state.is_some_and(State::is_at_rest) {
            return None;
        }
        let lag =
            if stopped { RECORD_LAG_AFTER_KEY } else { RECORD_LAG + PASTE_TIME_PER_BYTE * self.prompt.len() as u32 };
        match &self.refusal {
            Some(Ending::Answer(_)) => Verdict::because(
                Failed,
                Some(Evidence::Record),
                "not_accepted",
                "The agent did not pass the prompt to its model; a hook may have blocked it.",
            ),
            Some(ending) => Verdict::of(ending),
            None if self.verbatim && state == Some(State::Draft) && since > RECORD_LAG_AFTER_KEY => {
                Verdict::because(Failed, screen, "not_accepted", "The agent left the command in its composer.")
            }
            None if (self.verbatim && reacted && state == Some(State::Idle))
                || (!self.has_record && self.seen_working) =>
            {
                let status = if stopped { Interrupted } else { Status::Completed };
                (since >= self.settling).then(|| Verdict::plain(status, screen))
            }
            None if since < lag || !reacted => None,
            None if stopped => Some(Verdict::plain(Interrupted, screen)),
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
        Agent::Alive { state: Some(state), since: Duration::from_secs(seconds), reacted: true, stopped: false }
    }

    fn ours() -> Turn {
        Turn { prompt: "ours".into(), has_record: true, ..Turn::default() }
    }

    fn answer(text: &str) -> Event {
        Event::End(Ending::Answer(text.into()))
    }

    fn status_after(events: &[Event], agent: Agent) -> Option<Status> {
        let mut turn = ours();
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

    #[test]
    fn a_later_prompt_joins_the_turn_unless_it_starts_one() {
        let (prompt, idle) = (|text: &str| Event::Prompt(text.into()), alive(State::Idle, 0));
        assert_eq!(status_after(&[prompt("ours"), prompt("more"), answer("")], idle), Some(Status::Completed));
        assert_eq!(
            status_after(&[prompt("ours"), Event::Submitted, prompt("more"), answer("")], idle),
            Some(Status::Interrupted)
        );
    }

    #[test]
    fn a_usage_limit_says_when_it_ends() {
        for (message, resets) in [
            (
                "You’ve hit your usage limit. Upgrade, or try again at Jan 3rd, 2027 9:05 AM.",
                Some("Jan 3rd, 2027 9:05 AM"),
            ),
            ("You've hit your limit · resets 3pm (UTC) · /upgrade", Some("3pm (UTC)")),
            ("Too many requests. Try again in 1.5 hours. See the docs.", Some("in 1.5 hours")),
            ("Try again later.", None),
        ] {
            let verdict = Verdict::of(&Ending::Failure { reason: "usage_limit", message: message.into() });
            assert_eq!(verdict.unwrap().resets.as_deref(), resets);
        }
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
            let mut turn = ours();
            for event in before.concat().into_iter().chain([Event::Submitted, Event::Prompt("ours".into())]) {
                turn.recorded(event);
                prop_assert_eq!(turn.verdict(alive(state, 1)), None);
            }
            [answer("our answer")].into_iter().chain(after.concat()).for_each(|event| turn.recorded(event));
            prop_assert_eq!(turn.verdict(Agent::Exited(0)).unwrap().answer.unwrap(), "our answer");
        }
    }
}
