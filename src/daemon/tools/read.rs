//! `pty_read`.

use std::ops::Range;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::definition::{Effect, Tool, served_by};
use crate::api::{Code, Evidence, Reading, Reply, Result, Shown};
use crate::daemon::context::Context;
use crate::daemon::wait::{self, DEFAULT_WAIT, Wait};
use crate::daemon::{off_thread, present, sessions};
use crate::holder::protocol::Status;
use crate::output::log::Log;
use crate::output::search::{self, LineRange};
use crate::output::{Excerpt, Keep, View};
use crate::receipts::Session;
use crate::screen::tokens;

const DEFAULT_CONTEXT: u8 = 2;

pub const TOOL: Tool = Tool {
    name: "pty_read",
    subcommand: "read",
    positional: &["session_id"],
    effect: Effect::Observes,
    description: "Read new output, the screen, or lines of the log; or what an agent is doing.",
    examples: &["work --screen", "work --grep 'error|panic'"],
    ..served_by!(call, Request)
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Request {
    session_id: String,
    /// From an earlier read; default: where the last read or send ended
    cursor: Option<u64>,
    /// Seconds to wait for output (0)
    timeout: Option<f64>,
    /// Wait for output matching this regex
    until: Option<String>,
    /// Wait for this many silent seconds
    quiet: Option<f64>,
    /// The rendered screen
    #[serde(default)]
    screen: bool,
    /// Lines of the whole log: "100:200", ":50", "-50:"
    lines: Option<String>,
    /// Numbered lines of the whole log that match this regex
    grep: Option<String>,
    /// Lines around each match (2)
    context: Option<u8>,
    /// Unreduced, with escape codes
    #[serde(default)]
    raw: bool,
    max_chars: Option<usize>,
}

/// What to take from the log.
struct Selection {
    /// The output not yet read.
    unread: Range<u64>,
    lines: Option<LineRange>,
    grep: Option<Regex>,
    context: usize,
    keep: Keep,
    raw: bool,
}

async fn call(cx: &Context, request: Request) -> Result<Reply> {
    let searches = request.lines.is_some() || request.grep.is_some();
    if (request.screen && (searches || request.raw))
        || (request.raw && request.grep.is_some())
        || (searches && request.cursor.is_some())
        || (request.context.is_some() && request.grep.is_none())
    {
        return Err(Code::InvalidArgument.error(
            "These arguments ask for different reads. Use screen alone; grep with lines or context; lines with raw; or cursor with raw.",
        ));
    }
    let lines = request
        .lines
        .as_deref()
        .map(str::parse)
        .transpose()
        .map_err(|problem| Code::InvalidArgument.error(format!("{problem}.")))?;
    let grep = request.grep.as_deref().map(|grep| wait::pattern("grep", grep)).transpose()?;
    let has_condition = request.until.is_some() || request.quiet.is_some();
    let wait = Wait::new(cx, request.timeout.or((!has_condition).then_some(0.0)), DEFAULT_WAIT)?;
    let wait = wait.on_output(cx, request.until.as_deref(), request.quiet)?.showing(request.max_chars)?;

    let session = cx.session(&request.session_id)?;
    let shows_screen =
        request.screen || (session.launcher.is_some() && !searches && !request.raw && request.cursor.is_none());
    let mut link = cx.daemon.link(session.terminal, None);
    link.screen = shows_screen;
    let mut seen = sessions::look(&mut link, &session).await?;
    // A command can be reported before the prompt after it is drawn. That prompt is no news.
    let last_end = seen.as_ref().ok().and_then(|status| status.notes.last()?.end.as_ref());
    let unread = last_end.filter(|end| end.output_to == session.cursor).map_or(session.cursor, |end| end.resume_at);
    let from = request.cursor.unwrap_or(unread);
    let mut evidence = None;
    if let Ok(status) = &seen {
        if from > status.log_end {
            return Err(Code::InvalidArgument.error(format!(
                "cursor {from} is past the end of the output, {}. Use one from an earlier read of this session.",
                status.log_end
            )));
        }
        if has_condition || request.timeout.is_some_and(|timeout| timeout > 0.0) {
            let news_after = if shows_screen && request.cursor.is_none() { status.log_end } else { from };
            evidence = wait_for_output(cx, &session, &wait, from, news_after).await?;
            seen = sessions::look(&mut link, &session).await?;
        }
    }

    let status = seen.as_ref().ok();
    let (mut shown, cursor) = match status.and_then(|status| status.screen.as_ref()).filter(|_| shows_screen) {
        Some(screen) => {
            let profile = cx.daemon.profile_of(&session)?.filter(|_| !request.screen);
            let text = cx.shown(profile.map_or_else(|| screen.text.clone(), |profile| profile.gist(screen)));
            // The bottom of a screen is the newest part.
            let excess = text.chars().count().saturating_sub(wait.max_chars.unwrap_or(usize::MAX));
            (Shown::whole(text.chars().skip(excess).collect()), status.map_or(from, |status| status.log_end))
        }
        None => {
            let selection = Selection {
                unread: from..status.map_or(u64::MAX, |status| status.log_end),
                lines,
                grep,
                context: request.context.unwrap_or(DEFAULT_CONTEXT).into(),
                keep: present::keep(cx),
                raw: request.raw,
            };
            let (folder, view, max_chars) =
                (cx.daemon.home.terminal(session.terminal).output(), cx.view(&session), wait.output_chars());
            match seen {
                Err(_) if !folder.exists() => (Shown::whole(String::new()), 0),
                _ => off_thread(move || Log::consult(&folder, |log| selection.read(log, view, max_chars))).await?,
            }
        }
    };
    let read = if searches { 0 } else { from }..if request.raw { cursor } else { u64::MAX };
    if let Some(bytes) = status.filter(|_| !shows_screen).and_then(|status| status.lost_within(&read)) {
        *shown.dropped_bytes.get_or_insert(0) += bytes;
    }
    if !shows_screen && !searches && request.cursor.is_none() && !cx.presence.is_gone() {
        cx.daemon.store.advance_cursor(session.terminal, cursor)?;
    }
    let (state, input) = sessions::state(&cx.daemon, &session, &seen);
    let hint = match status {
        _ if shown.omitted_ranges.is_some() => Some("For the omitted lines, use lines, grep or a larger max_chars."),
        Some(status) if request.raw && !searches && cursor < status.log_end => Some("There is more; read again."),
        Some(Status { screen: Some(screen), .. }) if screen.alternate && !shows_screen => {
            Some("A full-screen program is open; read with screen.")
        }
        _ if request.until.is_some() && evidence == Some(Evidence::Timeout) => {
            Some("until looks only at new output; grep searches all of it.")
        }
        _ => None,
    };
    let exit_code = status.and_then(|status| status.exit_code);
    Ok(Reply::Reading(Box::new(Reading {
        session_id: session.name,
        state,
        exit_code,
        evidence,
        input,
        shown,
        cursor,
        hint: hint.map(Into::into),
    })))
}

/// Waits for `until` or `quiet` in the output after `from`, or without them for any after `news_after`.
async fn wait_for_output(
    cx: &Context,
    session: &Session,
    wait: &Wait,
    from: u64,
    news_after: u64,
) -> Result<Option<Evidence>> {
    if wait.until.is_some() || wait.quiet.is_some() {
        return wait.output_condition(cx, session, from).await.map(Some);
    }
    let mut link = cx.daemon.link(session.terminal, None);
    let mut seen = link.look().await;
    while let Some(status) = seen.ok().filter(|status| status.log_end <= news_after && status.exit_code.is_none()) {
        seen = tokio::select! {
            seen = link.watch(&status, true) => seen,
            () = wait.expiry(&cx.presence) => return Ok(Some(Evidence::Timeout)),
        };
    }
    Ok(None)
}

impl Selection {
    /// The output, and the cursor after it.
    fn read(&self, log: &Log, view: View, max_chars: usize) -> std::io::Result<(Shown, u64)> {
        let end = log.span().end.min(self.unread.end);
        let span = match (self.lines, &self.grep) {
            (Some(lines), _) => lines.span(log)?,
            (None, Some(_)) => 0..end,
            (None, None) => self.unread.start..end,
        };
        if let Some(pattern) = &self.grep {
            return Ok((search::grep(log, span, pattern, self.context, view, max_chars)?, end));
        }
        if !self.raw {
            let keep = if self.lines.is_some_and(LineRange::counts_from_start) {
                Keep::Start
            } else if self.lines.is_some() {
                Keep::BothEnds
            } else {
                self.keep
            };
            return Ok((Excerpt::load(log, span, view, max_chars, keep)?.fit(max_chars, keep), end));
        }
        let held = log.clamp(span.clone());
        // At least one character, so that paging always moves on.
        let bytes = log.read(held.start..held.end.min(held.start + max_chars.max(4) as u64))?;
        let bytes = &bytes[..tokens::whole_characters(&bytes)];
        let dropped_bytes = Some(held.start.saturating_sub(span.start)).filter(|bytes| *bytes > 0);
        Ok((
            Shown { dropped_bytes, ..Shown::whole(view.raw(log, held.start, bytes)?) },
            held.start + bytes.len() as u64,
        ))
    }
}
