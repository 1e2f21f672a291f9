//! Telling a caller where an operation stands.

use super::context::Context;
use super::job::Handle;
use super::sessions;
use super::wait::Wait;
use crate::api::call::Audience;
use crate::api::{Evidence, InputKind, Receipt, Result, Shown, Status};
use crate::output::Keep;
use crate::receipts::{Output, Session};

const DEFAULT_ANSWER_CHARS: usize = 30_000;

impl Wait {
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
                self.output_so_far(cx, &session, &receipt).await
            }
            stored => stored,
        };
        let mut read_to = None;
        match output {
            Some(Output::Text(text)) => {
                let default = if cx.call.audience == Audience::Model { DEFAULT_ANSWER_CHARS } else { usize::MAX };
                receipt.shown = page(&cx.shown(text), self.offset, self.max_chars.unwrap_or(default));
            }
            Some(Output::Terminal { span, excerpt, redacted, resume_at }) => {
                let mut excerpt = redacted.filter(|_| cx.redacts()).unwrap_or(excerpt);
                if excerpt.needs_reloading_for(self.output_chars(), keep(cx))
                    && let Ok(longer) =
                        cx.daemon.excerpt(terminal, cx.view(&session), span, self.output_chars(), keep(cx)).await
                    && longer.dropped_bytes() <= excerpt.dropped_bytes()
                {
                    excerpt = longer;
                }
                (receipt.shown, read_to) = (excerpt.fit(self.output_chars(), keep(cx)), Some(resume_at));
            }
            None => {}
        }
        if !receipt.status.ends_wait() {
            receipt.evidence = ended_by;
        } else if receipt.status == Status::NeedsInput {
            receipt.evidence = Some(if session.launcher.is_some() { Evidence::Screen } else { Evidence::Reading });
        }
        id.clone_into(&mut receipt.operation_id);
        receipt.created_at = session.launcher.is_some().then(|| handle.read(|operation| operation.created_at));
        receipt.hint = hint(&receipt, session.launcher.is_some());
        Ok((receipt, read_to))
    }

    async fn output_so_far(&self, cx: &Context, session: &Session, receipt: &Receipt) -> Option<Output> {
        let id = &receipt.operation_id;
        let status = sessions::look(&mut cx.daemon.link(session.terminal, Some(id)), session).await.ok()?.ok()?;
        let note = status.note(id)?;
        if let Some(screen) = &status.screen {
            return Some(Output::Text(screen.trimmed()));
        }
        let span = note.output_from?..note.end.as_ref().map_or(status.log_end, |end| end.output_to);
        let excerpt = cx
            .daemon
            .excerpt(session.terminal, cx.view(session), span.clone(), self.output_chars(), keep(cx))
            .await
            .ok()?;
        Some(Output::Terminal { resume_at: span.end, span, excerpt, redacted: None })
    }
}

pub fn keep(cx: &Context) -> Keep {
    if cx.config.clone().unwrap_or_default().output.reduce { Keep::Relevant } else { Keep::BothEnds }
}

/// Records that the caller is being told: a final receipt is no longer there for a call
/// without an id to replay, and reads go on after the output that was shown.
pub fn note_reported(cx: &Context, handle: &Handle, receipt: &Receipt, read_to: Option<u64>) {
    let noted = || {
        let store = &cx.daemon.store;
        let (request, id, terminal) =
            handle.read(|operation| (operation.request.clone(), operation.id().to_owned(), operation.terminal));
        if receipt.status.is_final() && store.unreported(&request)? == Some(id) {
            store.set_unreported(&request, None)?;
        }
        read_to.map_or(Ok(()), |cursor| store.advance_cursor(terminal, cursor))
    };
    // The receipt is true without this; at worst, it is replayed once more.
    if !cx.presence.is_gone()
        && let Err(error) = noted()
    {
        tracing::error!("{error:#}");
    }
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
        (Status::Running, _) if receipt.evidence == Some(Evidence::Until) => {
            "It matched, and still runs. pty_read shows new output, op_result waits for its end, and pty_key C-c stops it."
        }
        (Status::Queued | Status::Running, _) => {
            "Not finished. Wait with op_result and a timeout; do not send it again."
        }
        (_, Some(InputKind::Trust)) => {
            "The prompt is held. agent_answer with approve trusts the folder for this launch; its config may then run code."
        }
        (_, Some(InputKind::Login)) => "Log in with the vendor's own CLI, then close this session and launch again.",
        (_, Some(InputKind::Screen)) if is_agent => {
            "The agent shows a screen that its profile does not know, so nothing can be typed. Wait, or close it and resume."
        }
        (_, Some(_)) if is_agent => "Answer with agent_answer and this request_id.",
        (_, Some(InputKind::Prompt)) => {
            "A program is at its prompt; pty_send now types there, with mark: true if it is a shell. This operation ends when it does."
        }
        (_, Some(InputKind::Screen)) => "A full-screen program is open. Use pty_key, and pty_read with screen.",
        (_, Some(_)) => "Answer with pty_send, or cancel with pty_key C-c.",
        (Status::NotDelivered, _) if receipt.rule.is_some() && receipt.justification.is_none() => return None,
        (Status::NotDelivered, _) => "Nothing was typed. Repeat the call to try again.",
        _ if is_agent
            && receipt.conversation_id.is_some()
            && matches!(receipt.reason.as_deref(), Some("exited" | "terminal_lost")) =>
        {
            "To go on, launch it again with this conversation_id as resume. The prompt is not sent again."
        }
        (Status::Unknown, _) => "It may or may not have happened. Check its effects before you send it again.",
        _ if receipt.shown.next_offset.is_some() => "For the rest, call op_result with next_offset as offset.",
        _ if receipt.shown.omitted_lines.is_some() => "For the omitted lines, use pty_read with lines or grep.",
        _ if receipt.changes.as_ref().is_some_and(|changes| changes.uncommitted.is_some()) => {
            "The branch lacks these changes. In their path, run git add -A, then git diff --cached to see them or git commit to merge them."
        }
        _ => return None,
    };
    Some(hint.into())
}
