//! Deciding whether a call is new, or a retry of one that must not run again.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::context::Context;
use super::job::{Ending, Handle, Job};
use super::locks::{Guard, Lock};
use crate::api::call::Answer;
use crate::api::{Code, Receipt, Result, Status};
use crate::receipts::{Batch, Operation, Session, Work};

const MAX_ID_CHARS: usize = 200;
/// How long an end that nobody has heard of is offered to a call without an id.
const REPLAY_WINDOW: SignedDuration = SignedDuration::from_mins(10);

pub enum Claim {
    New(Ticket),
    Repeat(Admitted),
}

/// The operation that a call is to wait on.
pub struct Admitted {
    /// The id under which the caller knows it.
    pub id: String,
    pub handle: Handle,
    pub repeat: Option<Repeat>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Repeat {
    /// By operation id or session name.
    Named,
    /// Only by being the same request.
    Inferred,
}

/// The right to start an operation. Until it is used or dropped, calls that could be its retry wait.
pub struct Ticket {
    pub id: String,
    pub request: String,
    /// Whether a call with no id may be taken for a retry of this one.
    pub joinable: bool,
    _locks: Vec<Guard>,
}

/// `request` is everything about the call that has a bearing on its effect.
pub async fn claim(cx: &Context, id: Option<&str>, request: &impl Serialize, joinable: bool) -> Result<Claim> {
    if id.is_some_and(|id| id.is_empty() || id.chars().count() > MAX_ID_CHARS) {
        return Err(Code::InvalidArgument.error(format!(
            "operation_id must have 1 to {MAX_ID_CHARS} characters. Choose another, or leave it out."
        )));
    }
    let daemon = &cx.daemon;
    // Sorted, so that a later version's field order cannot turn a retry into a conflict.
    let mut request = serde_json::json!([cx.call.tool, request]);
    request.sort_all_objects();
    let request = daemon.store.hash(request.to_string().as_bytes());
    let inferable = joinable && id.is_none();
    let id = id.unwrap_or(&cx.call.fallback_id).to_owned();
    let mut locks = vec![daemon.locks.take(Lock::Operation(id.clone())).await];

    if let Some(handle) = daemon.operation(&id)? {
        handle.catch_up(daemon).await;
        // A dialog has no other id, so one whose answer was never pressed can be given another.
        let was_unpressed = |earlier: &Operation| {
            matches!(earlier.work, Work::Answer(_) | Work::Restart(_)) && earlier.receipt.status == Status::NotDelivered
        };
        let (is_free, is_same) =
            handle.read(|earlier| (earlier.refused.is_some() || was_unpressed(earlier), earlier.request == request));
        if !is_free && !is_same {
            return Err(Code::Conflict.error(format!(
                "operation_id {id:?} was used for a different request. Fetch that one's receipt with op_result, or choose a new id."
            )));
        }
        if handle.status() != Status::NotDelivered {
            return Ok(Claim::Repeat(Admitted { id, handle, repeat: Some(Repeat::Named) }));
        }
    }
    if let Some(tombstone) = daemon.store.expired(&id)?.filter(|old| old.status != Status::NotDelivered) {
        return Err(Code::Conflict.error(format!("{tombstone} It was not run again. To run it, choose a new id.")));
    }
    if inferable {
        locks.push(daemon.locks.take(Lock::Request(request.clone())).await);
        if let Some(earlier) = daemon.store.unreported(&request)?
            && let Some(handle) = daemon.operation(&earlier)?
        {
            handle.catch_up(daemon).await;
            let terminal = handle.read(|earlier| earlier.terminal);
            let session = daemon.store.session(terminal)?;
            let has_name = daemon.store.session_named(&session.name)?.is_some_and(|named| named.terminal == terminal);
            if has_name
                && handle.read(|earlier| earlier.request == request && is_retried(earlier, &session, Timestamp::now()))
            {
                // With the front end gone there is nobody to tell.
                let _ = cx.news.send(Answer::Joined(earlier.clone()));
                return Ok(Claim::Repeat(Admitted { id: earlier, handle, repeat: Some(Repeat::Inferred) }));
            }
        }
    }
    Ok(Claim::New(Ticket { id, request, joinable, _locks: locks }))
}

/// Whether an identical call without an id is a retry of `earlier`, whose end no reply has reported.
fn is_retried(earlier: &Operation, session: &Session, now: Timestamp) -> bool {
    let untyped_turn = matches!(&earlier.work, Work::Turn(turn) if turn.record_offset.is_none());
    let undisturbed = session.last_input == earlier.id();
    match earlier.receipt.status {
        Status::Queued => true,
        Status::Running => undisturbed,
        // Text sent to a program that is asking is an answer.
        Status::NeedsInput => matches!(earlier.work, Work::Turn(_)) && (undisturbed || untyped_turn),
        Status::NotDelivered => false,
        _ => undisturbed && earlier.receipt.finished_at.is_some_and(|end| now.duration_since(end) < REPLAY_WINDOW),
    }
}

impl Ticket {
    /// Stores the guard's refusal as an operation, for `pty_confirm` and the audit trail.
    pub async fn refuse(self, cx: &Context, session: Session, work: Work, ending: Ending) -> Result<Handle> {
        Ok(self.begin(cx, session, work).await?.drive(async |_| Ok(ending)))
    }

    /// Durably stores the intent, with `session` as given, before anything is done about it.
    pub async fn begin(self, cx: &Context, mut session: Session, work: Work) -> Result<Job> {
        let receipt = Receipt { operation_id: self.id.clone(), session_id: session.name.clone(), ..Receipt::default() };
        let operation = Operation {
            request: self.request.clone(),
            terminal: session.terminal,
            created_at: Timestamp::now(),
            work,
            receipt,
            output: None,
            refused: None,
            hold: cx.confirmed.clone(),
            previous: match (session.last_operation == self.id)
                .then(|| cx.daemon.operation(&self.id))
                .transpose()?
                .flatten()
            {
                Some(earlier_try) => earlier_try.read(|earlier| earlier.previous.clone()),
                None => Some(session.last_operation.clone()),
            },
        };
        session.last_operation.clone_from(&self.id);
        let mut batch = Batch::default();
        batch.set_alias(&self.id, None).put_operation(&operation);
        if session.opened_by == self.id && session.closed_at.is_none() {
            batch.open_session(&session);
        } else {
            batch.put_session(&session);
        }
        if self.joinable {
            batch.set_unreported(&self.request, Some(&self.id));
        }
        // Registered first, so that nobody finds the intent in the store without its job.
        let job = Job::register(cx.daemon.clone(), operation);
        cx.daemon.commit(batch).await?;
        job.publish(Status::Queued, None, 0);
        Ok(job)
    }
}

impl From<Handle> for Admitted {
    fn from(handle: Handle) -> Self {
        Self { id: handle.id(), handle, repeat: None }
    }
}
