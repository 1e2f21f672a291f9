//! The store's tables, and changes to them.

use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use super::journal::Changes;
use super::{Operation, Run, Session, StepRecord};

#[derive(Clone, Copy)]
pub enum Table {
    /// Id to an [`Operation`] that is final.
    Operations,
    /// Id to one that is not. It outranks a final one, which can only be an earlier attempt.
    Unfinished,
    /// Id to the [`super::Tombstone`] of one whose receipt has expired.
    Expired,
    /// An id given to a call that rejoined a session, to the id that opened it.
    Aliases,
    /// Request hash to the latest operation whose end no reply has reported.
    Unreported,
    /// Terminal to [`Session`].
    Sessions,
    /// Session name to its latest terminal.
    Names,
    /// The terminals that have not been closed.
    Unclosed,
    /// An agent's conversation to the latest terminal that held it.
    Conversations,
    /// Id to [`Run`].
    Runs,
    /// A run's id and a step's to [`StepRecord`].
    Steps,
    /// The store's own notes, by name.
    Notes,
}

impl Table {
    pub fn key(self, id: impl std::fmt::Display) -> String {
        let prefix = match self {
            Self::Operations => "operation",
            Self::Unfinished => "unfinished",
            Self::Aliases => "alias",
            Self::Unreported => "unreported",
            Self::Sessions => "session",
            Self::Names => "name",
            Self::Unclosed => "unclosed",
            Self::Conversations => "conversation",
            Self::Expired => "expired",
            Self::Runs => "run",
            Self::Steps => "step",
            Self::Notes => "note",
        };
        format!("{prefix}/{id}")
    }
}

pub fn step_key(run: &str, step: &str) -> String {
    format!("{run}\n{step}")
}

/// Changes that are stored all together or not at all.
#[derive(Default)]
pub struct Batch {
    pub(super) changes: Changes,
}

impl Batch {
    pub(super) fn set(
        &mut self,
        table: Table,
        id: impl std::fmt::Display,
        value: Option<&(impl Serialize + ?Sized)>,
    ) -> &mut Self {
        let value = value.map(|value| serde_json::to_string(value).expect("records have only string keys"));
        self.changes.push((table.key(id), value));
        self
    }

    pub fn put_operation(&mut self, operation: &Operation) -> &mut Self {
        let id = operation.id();
        if operation.receipt.status.is_final() {
            self.set(Table::Operations, id, Some(operation)).set(Table::Unfinished, id, None::<&str>)
        } else {
            self.set(Table::Unfinished, id, Some(operation))
        }
    }

    pub fn put_run(&mut self, run: &Run) -> &mut Self {
        self.set(Table::Runs, &run.id, Some(run))
    }

    pub fn put_step(&mut self, run: &str, step: &str, record: &StepRecord) -> &mut Self {
        self.set(Table::Steps, step_key(run, step), Some(record))
    }

    pub fn set_swept_at(&mut self, time: Timestamp) -> &mut Self {
        self.set(Table::Notes, "swept", Some(&time))
    }

    pub fn set_boot(&mut self, boot: &str) -> &mut Self {
        self.set(Table::Notes, "boot", Some(boot))
    }

    pub fn set_alias(&mut self, id: &str, original: Option<&str>) -> &mut Self {
        self.set(Table::Aliases, id, original)
    }

    pub fn set_unreported(&mut self, request: &str, id: Option<&str>) -> &mut Self {
        self.set(Table::Unreported, request, id)
    }

    pub fn put_session(&mut self, session: &Session) -> &mut Self {
        self.set(Table::Sessions, session.terminal, Some(session))
    }

    /// Stores a session that has just taken up its conversation.
    pub fn bind_conversation(&mut self, session: &Session) -> &mut Self {
        if let Some(conversation) = &session.conversation {
            self.set(Table::Conversations, conversation, Some(&session.terminal));
        }
        self.put_session(session)
    }

    pub fn open_session(&mut self, session: &Session) -> &mut Self {
        let terminal = Some(&session.terminal);
        self.bind_conversation(session).set(Table::Names, &session.name, terminal).set(
            Table::Unclosed,
            session.terminal,
            terminal,
        )
    }

    pub fn close_session(&mut self, session: &Session) -> &mut Self {
        self.put_session(session).set(Table::Unclosed, session.terminal, None::<&Uuid>)
    }

    /// Gives the name back, as if the session had never been opened.
    pub fn withdraw_session(&mut self, session: &Session) -> &mut Self {
        self.close_session(session).set(Table::Names, &session.name, session.replaced.as_ref())
    }
}
