//! Waiting on an operation for a caller, and telling the caller where it stands.

use std::ops::Range;
use std::time::Duration;

use regex::{Regex, RegexBuilder};
use tokio::time::Instant;

use super::context::{Context, Presence};
use super::job::{DRIVER_LAG, Handle};
use super::retries::{Admitted, Repeat};
use super::{Daemon, off_thread, sessions};
use crate::api::call::Audience;
use crate::api::{Code, Evidence, InputKind, Receipt, Reply, Result, Shown, Status};
use crate::holder::protocol;
use crate::output::log::Log;
use crate::output::search::Scanner;
use crate::output::{Excerpt, Keep};
use crate::receipts::{Batch, Output, Session, Work};

/// Clients give up or move on after 30 to 60 seconds.
pub const DEFAULT_WAIT: Duration = Duration::from_secs(25);
const DEFAULT_OUTPUT_CHARS: usize = 6_000;
const DEFAULT_ANSWER_CHARS: usize = 30_000;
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
    let limit = cx.limits.clone().unwrap_or_default().max_wait_seconds.get();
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

    /// Ends when `until` or `quiet` is met, or with `None` when the terminal ends.
    /// `start` says where matching may begin, once a status shows that.
    pub async fn output_condition(
        &self,
        daemon: &Daemon,
        session: &Session,
        operation: Option<&str>,
        start: impl Fn(&protocol::Status) -> Option<u64>,
    ) -> Result<Option<Evidence>> {
        let mut link = daemon.link(session.terminal, operation);
        let mut scanner: Option<(u64, Scanner)> = None;
        let mut latest = link.look().await;
        let mut heard = (0, Instant::now());
        while let Ok(status) = latest {
            if let (Some(until), Some(from)) = (self.until.clone(), start(&status)) {
                let mut resumed = scanner
                    .take()
                    .filter(|(began, _)| *began == from)
                    .map_or_else(|| Scanner::new(from), |(_, scanner)| scanner);
                let on_screen =
                    status.screen.as_ref().is_some_and(|screen| screen.alternate && until.is_match(&screen.text));
                let (folder, to, size) =
                    (daemon.home.terminal(session.terminal).output(), status.log_end, session.size);
                let (found, resumed) =
                    off_thread(move || Ok((resumed.finds(&until, &Log::open(&folder)?, to, size)?, resumed))).await?;
                if found || on_screen {
                    return Ok(Some(Evidence::Until));
                }
                scanner = Some((from, resumed));
            }
            if status.exit_code.is_some() {
                break;
            }
            if status.log_end != heard.0 {
                heard = (status.log_end, Instant::now());
            }
            latest = match self.quiet {
                None => link.watch(&status, true).await,
                Some(quiet) => match tokio::time::timeout_at(heard.1 + quiet, link.watch(&status, true)).await {
                    Ok(latest) => latest,
                    Err(_) => return Ok(Some(Evidence::Quiet)),
                },
            };
        }
        Ok(None)
    }

    /// Waits on an admitted operation, and gives its receipt as the call's reply.
    pub async fn reply(&self, cx: &Context, admitted: Admitted) -> Result<Reply> {
        let Admitted { id, handle, repeat } = admitted;
        let session = cx.daemon.store.session(handle.read(|operation| operation.terminal))?;
        let is_turn = handle.read(|operation| matches!(operation.work, Work::Turn(_)));
        let output = async {
            if self.until.is_some() || self.quiet.is_some() {
                handle.until(|status| status != Status::Queued).await;
                let own = handle.read(|operation| operation.id().to_owned());
                let start = |status: &protocol::Status| status.note(&own)?.output_from;
                // A log that cannot be read must not turn typed input into an error.
                if let Ok(Some(evidence)) = self.output_condition(&cx.daemon, &session, Some(&own), start).await {
                    return evidence;
                }
            }
            std::future::pending().await
        };
        let evidence = tokio::select! {
            biased;
            () = handle.until(Status::ends_wait) => None,
            evidence = output => Some(evidence),
            () = self.expiry(&cx.presence) => Some(Evidence::Timeout),
        };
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
        receipt.finished_at = receipt.finished_at.filter(|_| receipt.replayed);
        if repeat == Some(Repeat::Inferred) && receipt.status.is_final() {
            let note =
                "This is the result of your earlier identical call; it was not run again. Repeat the call to run it.";
            receipt.hint = Some(receipt.hint.map_or(note.into(), |hint| format!("{note} {hint}")));
        }
        note_reported(cx, &handle, &receipt, read_to).await;
        Ok(Reply::Receipt(Box::new(receipt)))
    }

    /// The receipt as it stands, and how far into the terminal's log it reports.
    pub async fn present(
        &self,
        cx: &Context,
        id: &str,
        handle: &Handle,
        ended_by: Option<Evidence>,
    ) -> Result<(Receipt, Option<u64>)> {
        let (mut receipt, stored, terminal) =
            handle.read(|operation| (operation.receipt.clone(), operation.output.clone(), operation.terminal));
        let session = cx.daemon.store.session(terminal)?;
        let output = match stored {
            None if !receipt.status.is_final() && session.launcher.is_none() => {
                self.output_so_far(&cx.daemon, &session, &receipt).await
            }
            stored => stored,
        };
        let mut read_to = None;
        match output {
            Some(Output::Text(text)) => {
                let default = if cx.call.audience == Audience::Model { DEFAULT_ANSWER_CHARS } else { usize::MAX };
                receipt.shown = page(&text, self.offset, self.max_chars.unwrap_or(default));
            }
            Some(Output::Terminal { span, mut excerpt, resume_at }) => {
                if excerpt.is_too_short_for(self.output_chars())
                    && let Ok(longer) = load_excerpt(&cx.daemon, &session, span, self.output_chars()).await
                    && longer.dropped_bytes() <= excerpt.dropped_bytes()
                {
                    excerpt = longer;
                }
                (receipt.shown, read_to) = (excerpt.fit(self.output_chars(), Keep::BothEnds), Some(resume_at));
            }
            None => {}
        }
        if !receipt.status.ends_wait() {
            receipt.evidence = ended_by;
        } else if receipt.status == Status::NeedsInput {
            receipt.evidence = Some(if session.launcher.is_some() { Evidence::Screen } else { Evidence::Reading });
        }
        id.clone_into(&mut receipt.operation_id);
        receipt.hint = hint(&receipt, session.launcher.is_some());
        Ok((receipt, read_to))
    }

    async fn output_so_far(&self, daemon: &Daemon, session: &Session, receipt: &Receipt) -> Option<Output> {
        let id = &receipt.operation_id;
        let status = sessions::look(&mut daemon.link(session.terminal, Some(id)), session).await.ok()?.ok()?;
        let note = status.note(id)?;
        if let Some(screen) = &status.screen {
            return Some(Output::Text(screen.trimmed()));
        }
        let span = note.output_from?..note.end.as_ref().map_or(status.log_end, |end| end.output_to);
        let excerpt = load_excerpt(daemon, session, span.clone(), self.output_chars()).await.ok()?;
        Some(Output::Terminal { resume_at: span.end, span, excerpt })
    }
}

pub async fn load_excerpt(
    daemon: &Daemon,
    session: &Session,
    span: Range<u64>,
    max_chars: usize,
) -> anyhow::Result<Excerpt> {
    /// Rendering this much takes less time than handing it to another thread.
    const SMALL: u64 = 4 << 10;
    let (folder, size, small) =
        (daemon.home.terminal(session.terminal).output(), session.size, span.end.saturating_sub(span.start) <= SMALL);
    let load = move || Excerpt::load(&Log::open(&folder)?, span, size, max_chars);
    if small { Ok(load()?) } else { off_thread(load).await }
}

/// Records that the caller is being told: a final receipt is no longer there for a call
/// without an id to replay, and reads go on after the output that was shown.
pub async fn note_reported(cx: &Context, handle: &Handle, receipt: &Receipt, read_to: Option<u64>) {
    let noted = async {
        let store = &cx.daemon.store;
        let (request, id, terminal) =
            handle.read(|operation| (operation.request.clone(), operation.id().to_owned(), operation.terminal));
        let reports_end = receipt.status.is_final() && store.unreported(&request)? == Some(id);
        let session = store.session(terminal)?;
        let cursor = read_to.filter(|cursor| *cursor > session.cursor);
        if cx.presence.is_gone() || !(reports_end || cursor.is_some()) {
            return Ok(());
        }
        let mut batch = Batch::default();
        if reports_end {
            batch.set_unreported(&request, None);
        }
        batch.put_session(&Session { cursor: cursor.unwrap_or(session.cursor), ..session });
        cx.daemon.save(batch).await
    };
    // The receipt is true without this; at worst, it is replayed once more.
    let _: anyhow::Result<()> = noted.await;
}

/// `offset` and `max_chars` count characters.
fn page(text: &str, offset: usize, max_chars: usize) -> Shown {
    let byte = |text: &str, chars| text.char_indices().nth(chars).map(|(byte, _)| byte);
    let rest = &text[byte(text, offset).unwrap_or(text.len())..];
    let end = byte(rest, max_chars);
    Shown { next_offset: end.map(|_| offset + max_chars), ..Shown::whole(rest[..end.unwrap_or(rest.len())].into()) }
}

fn hint(receipt: &Receipt, is_agent: bool) -> Option<String> {
    let hint = match (receipt.status, receipt.input.as_ref().map(|input| input.kind)) {
        (Status::Queued | Status::Running, _) => {
            "Not finished. Wait with op_result and a timeout; do not send it again."
        }
        (_, Some(InputKind::Trust)) => {
            "The prompt is held. If this folder may be trusted, pty_close and launch again with trust: true and a new operation_id."
        }
        (_, Some(InputKind::Login)) => "Log in with the vendor's own CLI, then close this session and launch again.",
        (_, Some(_)) if is_agent => {
            "Dialogs can only be declined: pty_key C-c. To avoid approvals, launch with a wider access."
        }
        (_, Some(InputKind::Prompt)) => {
            "A program is at its prompt; pty_send now types there. This operation ends when it does."
        }
        (_, Some(InputKind::Screen)) => "A full-screen program is open. Use pty_key, and pty_read with screen.",
        (_, Some(_)) => "Answer with pty_send, or cancel with pty_key C-c.",
        (Status::NotDelivered, _) => "Nothing was typed. Repeat the call to try again.",
        (Status::Unknown, _) => "It may or may not have happened. Check its effects before you send it again.",
        _ if receipt.shown.next_offset.is_some() => "For the rest, call op_result with next_offset as offset.",
        _ if receipt.shown.omitted_lines.is_some() => "For the omitted lines, use pty_read with lines or grep.",
        _ => return None,
    };
    Some(hint.into())
}
