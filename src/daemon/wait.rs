//! Waiting, for a caller: until an operation ends, output matches, or time is up.

use std::time::Duration;

use regex::{Regex, RegexBuilder};
use tokio::time::Instant;

use super::context::{Context, Presence};
use super::job::DRIVER_LAG;
use super::off_thread;
use super::present::note_reported;
use super::retries::{Admitted, Repeat};
use crate::api::call::Audience;
use crate::api::{Code, Evidence, Reply, Result, Status};
use crate::output::log::Log;
use crate::output::search::Scanner;
use crate::receipts::{Session, Work};

/// Clients give up or move on after 30 to 60 seconds.
pub const DEFAULT_WAIT: Duration = Duration::from_secs(25);
const DEFAULT_OUTPUT_CHARS: usize = 6_000;
const CHARS: std::ops::RangeInclusive<usize> = 1..=16_000_000;
/// Bounds the memory, and so the time, that a caller's pattern can take.
const MAX_REGEX_BYTES: usize = 2 << 20;

/// When a call stops waiting, and how much it shows.
#[derive(Clone, Default)]
pub struct Wait {
    pub deadline: Option<Instant>,
    pub until: Option<Regex>,
    pub quiet: Option<Duration>,
    pub max_chars: Option<usize>,
    /// Where in an answer to start.
    pub offset: usize,
}

pub fn pattern(argument: &str, source: &str) -> Result<Regex> {
    let built = RegexBuilder::new(source).multi_line(true).size_limit(MAX_REGEX_BYTES).build();
    built.map_err(|error| {
        Code::InvalidArgument
            .error(format!("{argument} is not a usable regex. Correct it and repeat the call.\n{error:.600}"))
    })
}

fn seconds(cx: &Context, argument: &str, value: f64) -> Result<Duration> {
    let limit = cx.limits().unwrap_or_default().max_wait_seconds.get();
    Duration::try_from_secs_f64(value).ok().filter(|wait| *wait <= Duration::from_secs(limit)).ok_or_else(|| {
        Code::InvalidArgument.error(format!(
            "{argument} must be from 0 to {limit} seconds. The work goes on after it; wait again with op_result."
        ))
    })
}

impl Wait {
    /// Without a `timeout`, a model waits for `default` and a script to the end.
    pub fn new(cx: &Context, timeout: Option<f64>, default: Duration) -> Result<Self> {
        let timeout = timeout.map(|timeout| seconds(cx, "timeout", timeout)).transpose()?;
        let timeout = timeout.or((cx.call.audience == Audience::Model).then_some(default));
        Ok(Self { deadline: timeout.map(|timeout| cx.began + timeout), ..Self::default() })
    }

    pub fn on_output(self, cx: &Context, until: Option<&str>, quiet: Option<f64>) -> Result<Self> {
        let until = until.map(|until| pattern("until", until)).transpose()?;
        Ok(Self { until, quiet: quiet.map(|quiet| seconds(cx, "quiet", quiet)).transpose()?, ..self })
    }

    pub fn showing(self, max_chars: Option<usize>) -> Result<Self> {
        if max_chars.is_some_and(|chars| !CHARS.contains(&chars)) {
            return Err(Code::InvalidArgument.error(format!(
                "max_chars must be from {} to {}.",
                CHARS.start(),
                CHARS.end()
            )));
        }
        Ok(Self { max_chars, ..self })
    }

    pub fn output_chars(&self) -> usize {
        self.max_chars.unwrap_or(DEFAULT_OUTPUT_CHARS)
    }

    /// Ends at the deadline, or when the caller has gone.
    pub async fn expiry(&self, presence: &Presence) {
        match self.deadline {
            // A timer for a past instant still takes a tick.
            Some(deadline) if deadline <= Instant::now() => {}
            Some(deadline) => drop(tokio::time::timeout_at(deadline, presence.gone()).await),
            None => presence.gone().await,
        }
    }

    /// Waits for `until` or `quiet` in the output after `from`, having looked once even if the time is up.
    pub async fn output_condition(&self, cx: &Context, session: &Session, from: u64) -> Result<Evidence> {
        let mut link = cx.daemon.link(session.terminal, None);
        link.all_notes = true;
        let mut scanner = Scanner::new(from);
        let mut latest = link.look().await;
        let mut heard = (0, Instant::now());
        while let Ok(status) = latest {
            if let Some(until) = self.until.clone() {
                // While an echo lasts, there is no telling where output begins.
                let pending = status.notes.last().filter(|note| note.output_from.is_none() && note.end.is_none());
                let to = pending.map_or(status.log_end, |note| note.typed_at);
                let echoes: Vec<_> =
                    status.notes.iter().filter_map(|note| Some(note.typed_at..note.output_from?)).collect();
                let on_screen = status
                    .screen
                    .as_ref()
                    .is_some_and(|screen| screen.alternate && until.is_match(&cx.shown(screen.text.clone())));
                let (folder, view) = (cx.daemon.home.terminal(session.terminal).output(), cx.view(session));
                let found;
                (found, scanner) = off_thread(move || {
                    Ok((Log::consult(&folder, |log| scanner.finds(&until, log, to, &echoes, view))?, scanner))
                })
                .await?;
                if found || on_screen {
                    return Ok(Evidence::Until);
                }
            }
            if status.exit_code.is_some() {
                break;
            }
            if status.log_end != heard.0 {
                heard = (status.log_end, Instant::now());
            }
            latest = tokio::select! {
                biased;
                () = self.expiry(&cx.presence) => return Ok(Evidence::Timeout),
                latest = link.watch(&status, true) => latest,
                () = tokio::time::sleep_until(heard.1 + self.quiet.unwrap_or_default()), if self.quiet.is_some() => return Ok(Evidence::Quiet),
            };
        }
        Ok(Evidence::Exit)
    }

    /// Waits on an admitted operation, and gives its receipt as the call's reply.
    pub async fn reply(&self, cx: &Context, admitted: Admitted) -> Result<Reply> {
        let Admitted { id, handle, repeat } = admitted;
        let session = cx.daemon.store.session(handle.read(|operation| operation.terminal))?;
        let is_turn = handle.read(|operation| matches!(operation.work, Work::Turn(_)));
        let output = async {
            if self.until.is_some() || self.quiet.is_some() {
                handle.until(|status| status != Status::Queued).await;
                let own = handle.id();
                let seen = cx.daemon.link(session.terminal, Some(&own)).look().await;
                // An exit is the driver's to report, and a log that cannot be read must not turn typed input into an error.
                if let Some(from) = seen.ok().and_then(|status| Some(status.note(&own)?.typed_at))
                    && let Ok(evidence @ (Evidence::Until | Evidence::Quiet)) =
                        self.output_condition(cx, &session, from).await
                {
                    return evidence;
                }
            }
            std::future::pending().await
        };
        // Only the call that began an operation is sure that no reply has reported it.
        let listening = repeat.is_none().then(|| handle.listen());
        let evidence = tokio::select! {
            biased;
            () = handle.until(Status::ends_wait) => None,
            evidence = output => Some(evidence),
            () = self.expiry(&cx.presence) => Some(Evidence::Timeout),
        };
        let was_listening = listening.is_some() && handle.status().is_final();
        drop(listening);
        if evidence.is_some() && !is_turn {
            // By now its driver is either typing it or giving up; the reply should say which.
            let _ = tokio::time::timeout(DRIVER_LAG, handle.until(|status| status != Status::Queued)).await;
            handle.catch_up(&cx.daemon).await;
        }
        if let Some(error) = handle.read(|operation| operation.refused.clone()) {
            return Err(error);
        }
        cx.mention(&session.name, session.terminal);
        let (mut receipt, read_to) = self.present(cx, &id, &handle, evidence).await?;
        receipt.replayed = repeat.is_some();
        receipt.created_at = receipt.created_at.filter(|_| !receipt.status.ends_wait());
        receipt.finished_at = receipt.finished_at.filter(|_| receipt.replayed);
        let is_live_launch = handle.read(|operation| matches!(&operation.work, Work::Turn(turn) if turn.launch))
            && session.is_named
            && session.closed_at.is_none();
        let note = match repeat {
            Some(_) if is_live_launch => {
                "This is the result of the earlier launch of this session; it was not run again. Use pty_send for a new turn."
            }
            Some(Repeat::Inferred) => {
                "This is the result of your earlier identical call; it was not run again. Repeat the call to run it."
            }
            _ => "",
        };
        if !note.is_empty() && receipt.status.is_final() {
            receipt.hint = Some(receipt.hint.map_or(note.into(), |hint| format!("{note} {hint}")));
        }
        if !was_listening {
            note_reported(cx, &handle, &receipt, read_to);
        } else if cx.presence.is_gone() {
            cx.daemon.store.set_unreported(&handle.read(|operation| operation.request.clone()), Some(&id))?;
        }
        Ok(if is_turn { Reply::Turn(Box::new(receipt)) } else { Reply::Receipt(Box::new(receipt)) })
    }
}
