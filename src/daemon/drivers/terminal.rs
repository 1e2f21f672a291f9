//! Typing into a terminal, and following the holder's note of it to its end.

use std::time::Duration;

use anyhow::Result;

use crate::api::{self, Code, InputKind, Receipt, Status};
use crate::daemon::context::Presence;
use crate::daemon::job::{Ending, Job};
use crate::daemon::locks::{Guard, Lock};
use crate::daemon::screening::Screening;
use crate::daemon::sessions;
use crate::daemon::wait::Wait;
use crate::holder::protocol::{self, Expect, Input, Refusal, Write};
use crate::holder::{Gone, Link};
use crate::output::{Excerpt, Keep, View};
use crate::receipts::Output;
use crate::shell::note::{End, Note, Oddity, Phase, Role};
use crate::shell::typing::MAX_CANONICAL_LINE;

/// Keys count as pressed after this long, even if nothing shows that they were read.
pub const KEY_EFFECT: Duration = Duration::from_secs(1);

type Seen = Result<protocol::Status, Gone>;

/// Types `input` now, if the terminal is still as expected.
pub async fn type_now(job: Job, mut link: Link, input: Input, expect: Expect, keyboard: Guard) -> Result<Ending> {
    // After keys, the next input waits for their effect: a C-c at the prompt would otherwise end the next command.
    let presses = !matches!(input, Input::Text { submit: Some(_), .. });
    let written = write(&job, &mut link, Write { operation: job.id.clone(), input, expect }).await?;
    let _keyboard = presses.then_some(keyboard);
    match written {
        Ok(seen) => follow(&job, link, seen).await,
        Err(error) => Ok(Ending::refused(error)),
    }
}

/// Types `input` at the next prompt of whatever is at work now, but only while the call waits.
/// The caller's `text` is judged again then, since the shell may be in another folder.
pub async fn type_queued(
    job: Job,
    input: Input,
    nested: bool,
    (screening, text): (Screening, String),
    wait: Wait,
    presence: Presence,
) -> Result<Ending> {
    let mut link = job.link();
    let mut place = None;
    let seen = loop {
        let prompt = async {
            if place.is_none() {
                place = Some(job.daemon.locks.take(Lock::Queue(job.terminal)).await);
            }
            next_prompt(&mut link, nested).await
        };
        let expect = tokio::select! {
            prompt = prompt => match prompt {
                Some(expect) => expect,
                None => return Ok(Ending::because(Status::NotDelivered, "exited", "The program that it was queued for has ended.")),
            },
            () = wait.expiry(&presence) => {
                return Ok(Ending::because(Status::NotDelivered, "busy", "The terminal was still busy when the wait ended."));
            }
        };
        let _keyboard = job.daemon.locks.take(Lock::Keyboard(job.terminal)).await;
        if let Some(ending) =
            screening.of_send(&job.daemon, &link.look().await.unwrap_or_default(), &input, &text).await
        {
            return Ok(ending);
        }
        job.commit_to_typing(|_, _| {}).await?;
        match write(&job, &mut link, Write { operation: job.id.clone(), input: input.clone(), expect }).await? {
            Ok(seen) => break seen,
            Err(error) if error.code == Code::Busy => {}
            Err(error) => return Ok(Ending::refused(error)),
        }
    };
    drop(place);
    follow(&job, link, seen).await
}

/// Waits for the prompt of our shell, or if `nested` of the program in it. `None` if that ends first.
async fn next_prompt(link: &mut Link, nested: bool) -> Option<Expect> {
    let mut status = link.look().await.ok()?;
    loop {
        let at_inner_prompt = status.waiting.as_ref().is_some_and(|waiting| waiting.kind == InputKind::Prompt);
        match status.shell {
            _ if status.exit_code.is_some() => return None,
            Some(Phase::Prompt) => return (!nested).then_some(Expect::ShellPrompt),
            _ if nested && at_inner_prompt => return Some(Expect::Question(InputKind::Prompt)),
            _ => status = link.watch(&status, false).await.ok()?,
        }
    }
}

fn aside_prefix(job: &Job) -> String {
    format!("{}\0", job.id)
}

/// Types something on the way to the operation's own input, and gives its note if that ends in time.
/// The note is not the operation's, so that a daemon taking over does not take it for that.
pub async fn type_aside(
    job: &Job,
    input: Input,
    expect: Expect,
    patience: Duration,
) -> Result<Result<Option<Note>, Ending>> {
    let operation = format!("{}{}", aside_prefix(job), uuid::Uuid::new_v4());
    let mut link = job.daemon.link(job.terminal, Some(&operation));
    let mut seen = match write(job, &mut link, Write { operation: operation.clone(), input, expect }).await? {
        Ok(seen) => seen,
        Err(error) => return Ok(Err(Ending::refused(error))),
    };
    let ended = async {
        loop {
            let status = seen.ok()?;
            match status.note(&operation)? {
                note if note.end.is_some() => return Some(note.clone()),
                _ => seen = link.watch(&status, false).await,
            }
        }
    };
    Ok(Ok(tokio::time::timeout(patience, ended).await.ok().flatten()))
}

pub fn partly_pressed() -> Ending {
    Ending::because(Status::Failed, "partly_pressed", "Only the first of the keys were pressed. Look with pty_read.")
}

/// The inner error means that nothing was typed.
async fn write(job: &Job, link: &mut Link, write: Write) -> Result<api::Result<Seen>> {
    Ok(match link.write(write).await {
        Ok((status, None)) => Ok(Ok(status)),
        Err(gone) => Ok(Err(gone)),
        Ok((status, Some(Refusal::Exited))) => Err(sessions::exited(&job.session()?.name, Some(&status))),
        Ok((status, Some(Refusal::Attended))) => Err(sessions::attended(status.people)),
        Ok((_, Some(Refusal::Changed))) => {
            Err(Code::Busy.error("The terminal changed just before typing, so nothing was typed. Look with pty_read, then repeat the call."))
        }
        Ok((_, Some(Refusal::LineTooLong))) => Err(Code::TooLarge.error(format!(
            "This program reads whole lines, and the terminal would cut one of over {MAX_CANONICAL_LINE} bytes. Send shorter lines or use a file; if it is a shell, pass mark: true."
        ))),
    })
}

/// Follows an operation whose input, if it had any, is no longer in our hands.
pub async fn resume(job: Job) -> Result<Ending> {
    let mut link = job.link();
    let seen = link.look().await;
    let mut ending = follow(&job, link, seen).await?;
    if job.session().is_ok_and(|session| session.is_one_shot && session.opened_by == job.id) {
        super::close::along_with(&job, &mut ending).await;
    }
    Ok(ending)
}

async fn follow(job: &Job, mut link: Link, mut seen: Seen) -> Result<Ending> {
    let keys_count_at = tokio::time::Instant::now() + KEY_EFFECT;
    loop {
        let status = match seen {
            Ok(status) => status,
            Err(Gone::NeverStarted) => return Ok(super::never_started()),
            Err(Gone::Lost) => {
                let message = "The terminal was killed, or the machine restarted. pty_read shows its last output.";
                return Ok(Ending::because(Status::Unknown, "terminal_lost", message));
            }
        };
        let Some(note) = status.note(&job.id) else {
            if status
                .notes
                .last()
                .is_some_and(|last| last.role == Role::Keys && last.operation.starts_with(&aside_prefix(job)))
            {
                return Ok(partly_pressed());
            }
            return Ok(Ending::because(
                Status::NotDelivered,
                "restarted",
                "The daemon stopped before it had typed this.",
            ));
        };
        if let Some(end) = &note.end {
            if matches!(status.shell, Some(Phase::Prompt | Phase::Prompting)) && note.role == Role::Command {
                job.daemon.prompts.left_by(job, link, &status);
            }
            return ending(job, &status, note, end).await;
        }
        let question = match note.role {
            Role::Keys => None,
            // The shell at its prompt is one that this command has led to.
            _ if status.shell == Some(Phase::Prompt) => Some(api::Input::new(InputKind::Prompt, "")),
            _ => sessions::question(&status),
        };
        job.publish(if question.is_some() { Status::NeedsInput } else { Status::Running }, question, status.events);
        seen = if note.role == Role::Keys {
            match tokio::time::timeout_at(keys_count_at, link.watch(&status, false)).await {
                Ok(seen) => seen,
                Err(_) => {
                    let now = link.look().await.unwrap_or_else(|_| status.clone());
                    return ending(job, &now, note, &End::at(now.log_end, None)).await;
                }
            }
        } else {
            link.watch(&status, false).await
        };
    }
}

async fn ending(job: &Job, status: &protocol::Status, note: &Note, end: &End) -> Result<Ending> {
    let mut ending = match end.oddity {
        Some(Oddity::Closed) => {
            Ending::because(Status::Interrupted, "closed", "The session was closed before this had ended.")
        }
        Some(Oddity::Unread) => Ending::because(
            Status::Interrupted,
            "unread",
            "It was typed, but discarded before any program had read it.",
        ),
        Some(Oddity::Unfinished) => Ending::because(
            Status::Failed,
            "unfinished_syntax",
            "The shell asked for more (an open quote, bracket or here-document), so the unfinished part was cancelled. Send the whole command at once.",
        ),
        Some(Oddity::NothingRan) | None => {
            Ending::of(Receipt { status: Status::Completed, exit_code: end.exit_code, ..Receipt::default() }, None)
        }
    };
    (ending.receipt.evidence, ending.receipt.touched) = (end.evidence, note.is_touched.then_some(true));
    if let (Some(screen), None) = (&status.screen, end.exit_code) {
        ending.output = Some(Output::Text(screen.trimmed()));
        return Ok(ending);
    }
    let span = note.output_from.unwrap_or(note.typed_at)..end.output_to;
    if let Some(bytes) = status.lost_within(&span) {
        ending.receipt.message = Some(format!("{bytes} bytes of its output were lost, because the disk was full."));
    }
    let size = job.session()?.size;
    let load = |redacts| job.daemon.excerpt(job.terminal, View { size, redacts }, span.clone(), 0, Keep::Relevant);
    let excerpts = match load(true).await {
        Ok(redacted) if redacted.has_markers() => load(false).await.map(|exact| (exact, Some(redacted))),
        same => same.map(|exact| (exact, None)),
    };
    match excerpts {
        Ok((excerpt, redacted)) => {
            if end.oddity == Some(Oddity::NothingRan) && excerpt.is_empty() {
                // The shell repeats the code of the command before.
                ending.receipt.exit_code = (note.role == Role::Command).then_some(0);
            }
            let own = |excerpt: Excerpt| excerpt.without_prompt(end.prompt.as_deref().unwrap_or_default());
            ending.output = Some(Output::Terminal {
                span,
                excerpt: own(excerpt),
                redacted: redacted.map(own),
                resume_at: end.resume_at,
            });
        }
        Err(error) => ending.receipt.message = Some(format!("Its output is lost: {error:#}.")),
    }
    Ok(ending)
}
