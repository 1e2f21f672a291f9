//! An operation between its intent and its receipt.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::watch;
use uuid::Uuid;

use super::{Daemon, locked};
use crate::api::{Error, Input, Receipt, Status, word};
use crate::holder::Link;
use crate::receipts::{Batch, Hold, Operation, Output, Session, Work};

/// How long a reply is held for a driver to act on what is already known. Only a stopped holder takes this long.
pub const DRIVER_LAG: Duration = Duration::from_secs(3);

pub struct Progress {
    pub operation: Operation,
    /// The holder's event count that this reflects; `None` until its intent is durable, or a successor has looked into it.
    pub events: Option<u64>,
    /// For a turn, whether the agent has started on it.
    is_under_way: bool,
    /// Each caller that will be told of the end at once has a clone.
    listeners: Arc<()>,
}

impl Progress {
    fn new(operation: Operation, events: Option<u64>) -> Self {
        Self { operation, events, is_under_way: false, listeners: Arc::default() }
    }
}

/// A view of an operation, live or stored.
#[derive(Clone)]
pub struct Handle(watch::Receiver<Progress>);

impl Handle {
    pub fn read<T>(&self, view: impl FnOnce(&Operation) -> T) -> T {
        view(&self.0.borrow().operation)
    }

    pub fn id(&self) -> String {
        self.read(|operation| operation.id().to_owned())
    }

    pub fn status(&self) -> Status {
        self.read(|operation| operation.receipt.status)
    }

    pub fn is_under_way(&self) -> bool {
        self.0.borrow().is_under_way
    }

    /// While this is held, the end is stored as already reported, which saves a write before the reply.
    /// Let go of it without an `await` after the last look at the status.
    pub fn listen(&self) -> impl Sized + use<> {
        self.0.borrow().listeners.clone()
    }

    pub async fn until(&self, reached: impl Fn(Status) -> bool) {
        self.until_progress(|progress| reached(progress.operation.receipt.status)).await;
    }

    pub async fn until_receipt(&self, reached: impl Fn(&Receipt) -> bool) {
        self.until_progress(|progress| reached(&progress.operation.receipt)).await;
    }

    pub async fn until_under_way(&self) {
        self.until_progress(|progress| progress.is_under_way).await;
    }

    async fn until_progress(&self, reached: impl Fn(&Progress) -> bool) {
        // The sender is dropped only once there will be no more news.
        let _ =
            self.0.clone().wait_for(|progress| progress.operation.receipt.status.is_final() || reached(progress)).await;
    }

    /// Lets the driver take in what the holder already knows, so that a stale status is not reported as current.
    pub async fn catch_up(&self, daemon: &Daemon) {
        let caught_up = async {
            self.until_progress(|progress| progress.events.is_some()).await;
            if matches!(self.status(), Status::Running | Status::NeedsInput) {
                let now = daemon.link(self.read(|operation| operation.terminal), None).look().await;
                let events = now.map_or(u64::MAX, |status| status.events);
                self.until_progress(|progress| progress.events >= Some(events)).await;
            }
        };
        // Running late only makes the status older.
        let _ = tokio::time::timeout(DRIVER_LAG, caught_up).await;
    }
}

impl Daemon {
    pub fn operation(&self, id: &str) -> Result<Option<Handle>> {
        let original = self.store.alias(id)?;
        let id = original.as_deref().unwrap_or(id);
        if let Some(live) = locked(&self.live).get(id) {
            return Ok(Some(live.clone()));
        }
        Ok(self.store.finished(id)?.map(|operation| Handle(watch::channel(Progress::new(operation, Some(0))).1)))
    }

    pub fn live_operations(&self, terminal: Uuid) -> Vec<Handle> {
        locked(&self.live)
            .values()
            .filter(|live| live.read(|operation| operation.terminal == terminal))
            .cloned()
            .collect()
    }
}

/// A driver's hold on its operation.
#[derive(Clone)]
pub struct Job {
    pub daemon: Arc<Daemon>,
    pub id: String,
    pub terminal: Uuid,
    progress: Arc<watch::Sender<Progress>>,
}

/// How an operation ended.
#[derive(Default)]
pub struct Ending {
    /// Its ids and time are filled in when it is stored.
    pub receipt: Receipt,
    pub output: Option<Output>,
    pub refused: Option<Error>,
    pub hold: Option<Hold>,
    /// Whether the operation has ended its terminal.
    pub closes: bool,
}

impl Ending {
    pub fn of(receipt: Receipt, output: Option<Output>) -> Self {
        Self { receipt, output, ..Self::default() }
    }

    pub fn because(status: Status, reason: &str, message: impl Into<String>) -> Self {
        Self::of(
            Receipt { status, reason: Some(reason.into()), message: Some(message.into()), ..Receipt::default() },
            None,
        )
    }

    /// Nothing was typed. Whoever is waiting gets the error; whoever asks later, the receipt.
    pub fn refused(error: Error) -> Self {
        let mut ending = Self::because(Status::NotDelivered, &word(&error.code), &error.message);
        ending.receipt.rule = error.refusal.as_ref().map(|refusal| refusal.rule.clone());
        Self { refused: Some(error), ..ending }
    }
}

impl Job {
    pub fn register(daemon: Arc<Daemon>, operation: Operation) -> Self {
        let (id, terminal) = (operation.id().to_owned(), operation.terminal);
        let (progress, handle) = watch::channel(Progress::new(operation, None));
        locked(&daemon.live).insert(id.clone(), Handle(handle));
        Self { daemon, id, terminal, progress: Arc::new(progress) }
    }

    pub fn handle(&self) -> Handle {
        Handle(self.progress.subscribe())
    }

    pub fn link(&self) -> Link {
        self.daemon.link(self.terminal, Some(&self.id))
    }

    pub fn session(&self) -> Result<Session> {
        self.daemon.store.session(self.terminal)
    }

    /// Runs `driver` in the background and stores the ending that it finds.
    pub fn drive<F>(self, driver: impl FnOnce(Self) -> F) -> Handle
    where
        F: Future<Output = Result<Ending>> + Send + 'static,
    {
        let (handle, driver) = (self.handle(), tokio::spawn(driver(self.clone())));
        tokio::spawn(async move {
            // The driver has had its first turn by now, so this does not delay its input.
            self.daemon.store.witness(&self.id);
            let ending =
                driver.await.unwrap_or_else(|_panic| Err(anyhow::anyhow!("internal error"))).unwrap_or_else(|error| {
                    tracing::error!(operation = self.id, "cannot follow an operation: {error:#}");
                    Ending::because(
                        Status::Unknown,
                        "supervisor_error",
                        format!("ptyard lost track of this operation: {error:#}."),
                    )
                });
            // The daemon exits after a store error, and its successor settles this from the same evidence.
            let _ = self.settle(ending).await;
        });
        handle
    }

    /// Tells waiters of a status that is not final. It is not stored: a successor would find it out again.
    pub fn publish(&self, status: Status, input: Option<Input>, events: u64) {
        self.progress.send_if_modified(|progress| {
            let receipt = &mut progress.operation.receipt;
            let changed = (receipt.status, &receipt.input, progress.events) != (status, &input, Some(events));
            (receipt.status, receipt.input, progress.events) = (status, input, Some(events));
            changed
        });
    }

    /// Says how a turn is going: whether the agent has started on it, and in its own words why it is trying again.
    pub fn describe(&self, is_under_way: bool, conversation: Option<&str>, retrying: Option<String>) {
        self.progress.send_if_modified(|progress| {
            let receipt = &mut progress.operation.receipt;
            receipt.conversation_id = conversation.map(Into::into);
            (receipt.reason, receipt.message) = (retrying.as_ref().map(|_| "retrying".into()), retrying);
            std::mem::replace(&mut progress.is_under_way, is_under_way) != is_under_way
        });
    }

    /// Durably changes what a successor would take over.
    pub async fn amend(&self, work: Work) -> Result<()> {
        self.progress.send_modify(|progress| progress.operation.work = work);
        let mut batch = Batch::default();
        batch.put_operation(&self.progress.borrow().operation);
        self.daemon.commit(batch).await
    }

    /// Durably notes that the operation's input is about to be typed.
    pub async fn commit_to_typing(&self, note: impl FnOnce(&mut Operation, &mut Session)) -> Result<()> {
        let mut session = Session { last_input: self.id.clone(), ..self.session()? };
        self.progress.send_modify(|progress| note(&mut progress.operation, &mut session));
        let mut batch = Batch::default();
        batch.put_operation(&self.progress.borrow().operation).put_session(&session);
        self.daemon.commit(batch).await
    }

    /// Nobody sees a final status before it is durable.
    async fn settle(&self, mut ending: Ending) -> Result<()> {
        let mut session = self.session()?;
        if session.worktree.is_some() && (ending.closes || (ending.refused.is_some() && session.opened_by == self.id)) {
            super::worktrees::release_own(&self.daemon, &session).await;
            session = self.session()?;
            if ending.receipt.outcome.is_some() && std::path::Path::new(&session.cwd).exists() {
                let kept =
                    || format!("Its worktree is kept: {}. `ptyard worktrees` lists and removes those.", session.cwd);
                ending.receipt.message.get_or_insert_with(kept);
            }
        }
        let finished_at = Some(Timestamp::now());
        let receipt =
            Receipt { operation_id: self.id.clone(), session_id: session.name.clone(), finished_at, ..ending.receipt };
        let mut operation = self.progress.borrow().operation.settled(receipt, ending.output, ending.refused);
        operation.hold = ending.hold.or(operation.hold);
        if let Some(Hold { rule, justification: Some(justification), .. }) = &operation.hold {
            operation.receipt.rule.get_or_insert_with(|| rule.clone());
            operation.receipt.justification = Some(justification.clone());
        }
        let mut batch = Batch::default();
        batch.put_operation(&operation);
        let has_listener = || Arc::strong_count(&self.progress.borrow().listeners) > 1;
        let is_reported =
            has_listener() && self.daemon.store.unreported(&operation.request)?.as_ref() == Some(&self.id);
        if is_reported {
            batch.set_unreported(&operation.request, None);
        }
        if has_listener()
            && let Some(Output::Terminal { resume_at, .. }) = operation.output
        {
            batch.put_session(&Session { cursor: session.cursor.max(resume_at), ..session.clone() });
        }
        let withdrawn = operation.refused.is_some() && session.opened_by == self.id;
        if withdrawn {
            batch.withdraw_session(&Session { closed_at: finished_at, ..session });
        } else if ending.closes && session.closed_at.is_none() {
            batch.close_session(&Session { closed_at: finished_at, ..session });
        }
        self.daemon.commit(batch).await?;
        if is_reported && !has_listener() {
            self.daemon.store.set_unreported(&operation.request, Some(&self.id))?;
        }
        if withdrawn && let Err(error) = std::fs::remove_dir_all(self.daemon.home.terminal(self.terminal).0) {
            tracing::debug!(%error, "cannot remove a withdrawn session's folder");
        }
        tracing::debug!(operation = self.id, status = word(&operation.receipt.status), "settled");
        self.progress.send_modify(|progress| progress.operation = operation);
        locked(&self.daemon.live).remove(&self.id);
        Ok(())
    }
}
