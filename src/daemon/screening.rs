//! Holding input against the guard, and keeping a refusal for `pty_confirm`.

use std::path::Path;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::Daemon;
use super::context::Context;
use super::job::Ending;
use super::retries::Ticket;
use crate::api::{Code, Error, InputKind, Refusal, Result};
use crate::guard::{self, Objection, Place, Reader, Settings};
use crate::holder::protocol::{Input, People, Status};
use crate::receipts::{Hold, Session};
use crate::shell::note::Phase;

const LAPSE: SignedDuration = SignedDuration::from_mins(10);

/// The guard as it applies to one call on one session.
pub struct Screening {
    settings: Arc<Settings>,
    session: Session,
    operation: String,
    /// What confirming the call would take, unless it cannot be confirmed.
    hold: Option<Hold>,
    /// Whether `pty_confirm` has lifted the tripwire.
    pub is_confirmed: bool,
}

impl Screening {
    /// Call it with the keyboard in hand, and the session as it is then.
    pub fn new(cx: &Context, ticket: &Ticket, session: &Session, people: People) -> Result<Self> {
        if let Some(hold) = &cx.confirmed {
            let is_undisturbed =
                [&hold.after, &ticket.id].contains(&&session.last_input) && hold.people_inputs == people.inputs;
            if !is_undisturbed || Timestamp::now().duration_since(hold.refused_at) > LAPSE {
                let why =
                    if is_undisturbed { "it is over 10 minutes old" } else { "the terminal has had other input since" };
                return Err(Code::Conflict.error(format!(
                    "The refusal has lapsed: {why}. Nothing was typed. Send the text again, then confirm that."
                )));
            }
        }
        // Variables are never stored, so a call that has some cannot be made again.
        let hold = (!cx.call.arguments.contains_key("env")).then(|| Hold {
            tool: cx.call.tool.clone(),
            arguments: cx.call.arguments.clone(),
            after: session.last_input.clone(),
            people_inputs: people.inputs,
            ..Hold::default()
        });
        let settings = cx.config.clone()?.guard;
        Ok(Self {
            settings,
            session: session.clone(),
            operation: ticket.id.clone(),
            hold,
            is_confirmed: cx.confirmed.is_some(),
        })
    }

    /// Judges a command that the session's own program is, or runs.
    pub async fn of_command(&self, command: &str) -> Option<Objection> {
        self.judge(Reader::Shell, self.session.place(None), command.into()).await
    }

    /// Judges the line that entering `text` would make.
    pub async fn of_line(&self, status: &Status, text: &str) -> Option<Objection> {
        let job = status.foreground.as_ref();
        let is_at_own_prompt = status.shell_is_local && matches!(status.shell, Some(Phase::Prompt | Phase::Prompting));
        let place = match job.filter(|job| is_at_own_prompt || !guard::is_relay(&job.program)) {
            None if !is_at_own_prompt => Place::remote(),
            job => self.session.place(job.map(|job| Path::new(&job.cwd))),
        };
        let (reader, [before, after]) = (reader(status, text)?, &status.draft);
        match self.judge(reader, place.clone(), status.line_with(text)).await {
            // What follows the cursor may be only a suggestion.
            None if !after.is_empty() => self.judge(reader, place, [before, text].concat()).await,
            objection => objection,
        }
    }

    async fn judge(&self, reader: Reader, place: Place, text: String) -> Option<Objection> {
        /// Judging this much holds other calls up for a few milliseconds at most.
        const SHORT: usize = 4 << 10;
        let (settings, is_short) = (self.settings.clone(), text.len() <= SHORT);
        let judge = move || guard::judge(&settings, reader, place, &text);
        let objection =
            if is_short { judge() } else { tokio::task::spawn_blocking(judge).await.expect("it does not panic") };
        objection.filter(|objection| objection.is_policy || !self.is_confirmed)
    }

    /// The refusal of a send whose `text` is typed as `input`, if the terminal is as `status` says.
    pub async fn of_send(&self, daemon: &Daemon, status: &Status, input: &Input, text: &str) -> Option<Ending> {
        let Input::Text { text: typed, submit } = input else { return None };
        let line = Some(typed).filter(|typed| submit.is_some() || typed.contains('\n'))?;
        let mut objection = self.of_line(status, line).await?;
        if status.has_draft() {
            objection.reason += ", together with what is already on the line, which pty_key C-c clears";
        }
        Some(self.ending(daemon, objection, text, false))
    }

    /// `text` is what the caller must repeat to confirm it, and `shows` says that the caller does not have that.
    pub fn ending(&self, daemon: &Daemon, objection: Objection, text: &str, shows: bool) -> Ending {
        let hold = self.hold.clone().filter(|_| !objection.is_policy).map(|mut hold| {
            (hold.text_hash, hold.refused_at) = (text_hash(daemon, &hold.tool, text), Timestamp::now());
            hold.rule.clone_from(&objection.rule);
            if hold.tool == "pty_open" {
                hold.arguments.insert("cwd".into(), self.session.cwd.as_str().into());
            }
            hold
        });
        let advice = match (&hold, shows) {
            (Some(_), false) => {
                "If that is really meant, call pty_confirm with this operation_id, the same text and a justification."
            }
            (Some(_), true) => {
                "If that is really meant, call pty_confirm with this operation_id, this text and a justification."
            }
            (None, _) => "If that is really meant, open a shell with this env, send the command there and confirm it.",
        };
        let mut error = refusal(objection, advice);
        if let Some(refusal) = &mut error.refusal {
            refusal.operation_id = Some(self.operation.clone());
            refusal.text = (shows && hold.is_some()).then(|| text.into());
        }
        Ending { hold, ..Ending::refused(error) }
    }
}

/// A send is typed from the text that confirms it. The text of another call is only shown, and so may be redacted.
pub fn text_hash(daemon: &Daemon, tool: &str, text: &str) -> String {
    let mut text = text.to_owned();
    if tool != "pty_send" {
        crate::secrets::redact(&mut text);
    }
    daemon.store.hash(text.as_bytes())
}

/// `advice` is for an objection that is not the policy's.
pub fn refusal(Objection { rule, reason, is_policy }: Objection, advice: &str) -> Error {
    let advice = if is_policy { "The user's config.toml forbids that, and it cannot be confirmed." } else { advice };
    let error = Code::Refused.error(format!("Nothing was run: it {reason}. {advice}"));
    Error { refusal: Some(Box::new(Refusal { rule, operation_id: None, text: None })), ..error }
}

/// What would take `text` now. `None` for an editor, a password, an answer, or another language.
pub fn reader(status: &Status, text: &str) -> Option<Reader> {
    let program = status.foreground.as_ref().map_or("", |job| job.program.as_str());
    let (is_shell, is_relay) = (guard::is_shell(program), guard::is_relay(program));
    let Some(waiting) = status.waiting.as_ref().filter(|_| status.shell != Some(Phase::Prompt)) else {
        // What the program at work does not read, the shell will.
        return Some(match () {
            () if guard::is_database_client(program) => Reader::Database,
            () if status.shell.is_some() || is_shell || is_relay => Reader::Shell,
            () => Reader::MaybeShell,
        });
    };
    match waiting.kind {
        InputKind::Password => None,
        InputKind::Screen => (is_relay && waiting.is_like_shell()).then_some(Reader::MaybeShell),
        _ if guard::is_database_client(program) || waiting.is_database() => Some(Reader::Database),
        InputKind::Prompt if waiting.repl().is_some() => None,
        InputKind::Prompt if is_shell || is_relay => Some(Reader::Shell),
        InputKind::Prompt => Some(Reader::MaybeShell),
        // A shell's `read` takes one line, and the shell itself the rest.
        _ => (is_relay || (is_shell && (status.has_draft() || waiting.editing || text.contains('\n'))))
            .then_some(Reader::MaybeShell),
    }
}

impl Session {
    pub fn place(&self, cwd: Option<&Path>) -> Place {
        Place::local(cwd.unwrap_or(self.cwd.as_ref()), self.cwd.as_ref(), self.home.as_deref().map(Path::new))
    }
}
