//! The one filter that every reply passes on its way out.

use super::context::Context;
use crate::agent::dialog;
use crate::api::{Input, InputKind, Receipt, Reply, Result, Shown, StepReport, Verdict};
use crate::guard::{self, Objection, Reader};
use crate::receipts::Session;
use crate::secrets;

fn finish(cx: &Context, session: &str, input: &mut Option<Input>, shown: &mut Shown, more: [Option<&mut String>; 2]) {
    if let Some(input) = input.as_mut().filter(|input| input.kind == InputKind::Approval)
        && let Ok(Some(session)) = cx.daemon.store.session_named(session)
    {
        let objection = objection_to(cx, &session, input);
        input.guard = (objection.is_some() || input.command.is_some()).then(|| Verdict::of(objection));
    }
    if cx.redacts() {
        redact(input, shown, more);
    }
}

pub fn filter_step(cx: &Context, StepReport { session_id, input, shown, message, item, .. }: &mut StepReport) {
    finish(cx, session_id.as_deref().unwrap_or_default(), input, shown, [message.as_mut(), item.as_mut()]);
}

pub fn filter(cx: &Context, result: &mut Result<Reply>) {
    let finish_receipt = |Receipt { session_id, input, shown, message, justification, .. }: &mut Receipt| {
        finish(cx, session_id, input, shown, [message.as_mut(), justification.as_mut()]);
    };
    match result {
        Ok(Reply::Receipt(receipt) | Reply::Turn(receipt)) => finish_receipt(receipt),
        Ok(Reply::Results(receipts)) => receipts.iter_mut().for_each(finish_receipt),
        Ok(Reply::Reading(reading)) => {
            finish(cx, &reading.session_id, &mut reading.input, &mut reading.shown, [None, None])
        }
        Ok(Reply::Run(run)) => run.steps.iter_mut().for_each(|step| filter_step(cx, step)),
        Ok(Reply::Sessions(sessions)) => {
            sessions.iter_mut().for_each(|session| {
                finish(cx, &session.session_id, &mut session.input, &mut Shown::default(), [None, None])
            });
        }
        _ if !cx.redacts() => {}
        Ok(Reply::Address(_) | Reply::Runs(_)) => {}
        Ok(Reply::Health(health)) => {
            let remarks =
                health.launchers.iter_mut().flat_map(|launcher| [&mut launcher.failures, &mut launcher.notes]);
            remarks.chain([&mut health.problems]).flatten().flatten().for_each(secrets::redact);
        }
        Err(error) => {
            let text = error.refusal.as_mut().and_then(|refusal| refusal.text.as_mut());
            [Some(&mut error.message), error.screen.as_mut(), text].into_iter().flatten().for_each(secrets::redact);
        }
    }
}

/// Long output has been redacted already, before it was searched or cut.
pub fn redact(input: &mut Option<Input>, shown: &mut Shown, more: [Option<&mut String>; 2]) {
    let asked = input.iter_mut().flat_map(|Input { text, command, choices, .. }| {
        [text].into_iter().chain(command).chain(choices.iter_mut().flatten())
    });
    let mut markers = 0;
    for text in asked.chain(&mut shown.output).chain(more.into_iter().flatten()) {
        secrets::redact(text);
        markers += secrets::count_markers(text);
    }
    shown.redacted = Some(markers).filter(|markers| *markers > 0);
}

/// What the guard has against an agent's request. Without the exact command, it goes by each row of the dialog.
pub fn objection_to(cx: &Context, session: &Session, request: &Input) -> Option<Objection> {
    let settings = cx.config.clone().unwrap_or_default().guard;
    let judge = |reader, text: &str| guard::judge(&settings, reader, session.place(None), text);
    match &request.command {
        _ if request.kind != InputKind::Approval => None,
        Some(command) => judge(Reader::Shell, command),
        None => {
            let text = dialog::unframed(&request.text);
            let rows: Vec<&str> = text.lines().map(|row| row.trim_start().trim_start_matches("$ ")).collect();
            // A long command is wrapped, up to a blank row.
            let wrapped = |from: usize| rows[from..].split(|row| row.is_empty()).next().unwrap_or_default().join(" ");
            (0..rows.len()).find_map(|row| {
                judge(Reader::MaybeShell, rows[row]).or_else(|| judge(Reader::MaybeShell, &wrapped(row)))
            })
        }
    }
}
