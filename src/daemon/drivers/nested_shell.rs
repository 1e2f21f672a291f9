//! Setting marks up in a shell that a command has led to, such as one behind ssh.

use std::time::Duration;

use anyhow::Result;

use super::terminal;
use crate::api::{InputKind, Status};
use crate::daemon::job::{Ending, Job};
use crate::daemon::locks::Guard;
use crate::holder::protocol::{Expect, Input};
use crate::output::{Keep, View};
use crate::screen::keys::Key;
use crate::shell::note::Note;
use crate::shell::setup;

/// Time for a round trip to a distant, busy shell.
const PATIENCE: Duration = Duration::from_secs(20);

/// Makes the shell that is at its prompt the terminal's shell number `shell`, then types `input` there.
pub async fn mark_and_type(job: Job, input: Input, shell: u64, keyboard: Guard) -> Result<Ending> {
    let session = job.session()?;
    let question = Input::Text { text: setup::WHICH_SHELL.into(), submit: Some(Key::enter()) };
    let answer = match step(&job, question).await? {
        Ok(note) => note.output_from.unwrap_or(note.typed_at)..note.end.unwrap_or_default().output_to,
        Err(ending) => return Ok(ending),
    };
    let view = View { size: session.size, redacts: false };
    let answer =
        job.daemon.excerpt(job.terminal, view, answer, 0, Keep::BothEnds).await?.fit(usize::MAX, Keep::BothEnds);
    let Some(dialect) = setup::dialect_in(&answer.output.unwrap_or_default()) else { return Ok(not_a_shell()) };
    if let Err(ending) = step(&job, Input::Script(setup::nested(dialect, &session.nonce, shell))).await? {
        // The question has been typed, so this can no longer be an error.
        return Ok(if ending.refused.is_some() { not_a_shell() } else { ending });
    }
    let link = job.link();
    let ending = terminal::type_now(job, link, input, Expect::ShellPrompt, keyboard).await?;
    Ok(if ending.refused.is_some() { not_a_shell() } else { ending })
}

/// Types a line of the set-up, and waits for its end.
async fn step(job: &Job, input: Input) -> Result<Result<Note, Ending>> {
    Ok(match terminal::type_aside(job, input, Expect::Question(InputKind::Prompt), PATIENCE).await? {
        Ok(note) => note.ok_or_else(not_a_shell),
        Err(refused) => Err(refused),
    })
}

fn not_a_shell() -> Ending {
    let message = "The set-up for marks was typed, but no bash, zsh, fish or sh took it, so the text was not. \
                   Look with pty_read, and send it without mark.";
    Ending::because(Status::Failed, "not_a_shell", message)
}
