//! Fair async locks that exist only while someone holds or wants them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use uuid::Uuid;

use super::locked;

pub type Guard = OwnedMutexGuard<()>;

/// Take them in this order.
#[derive(PartialEq, Eq, Hash)]
pub enum Lock {
    Run(String),
    Operation(String),
    Request(String),
    Name(String),
    Conversation(String),
    Closing(Uuid),
    /// A place in the line of sends that wait for a terminal's prompt.
    Queue(Uuid),
    /// From deciding how to type something until it has been typed.
    Keyboard(Uuid),
    Worktree(String),
}

#[derive(Default)]
pub struct Locks(Mutex<HashMap<Lock, Weak<AsyncMutex<()>>>>);

impl Locks {
    pub async fn take(&self, lock: Lock) -> Guard {
        let mutex = {
            let mut locks = locked(&self.0);
            locks.retain(|_, mutex| mutex.strong_count() > 0);
            locks.get(&lock).and_then(Weak::upgrade).unwrap_or_else(|| {
                let mutex = Arc::default();
                locks.insert(lock, Arc::downgrade(&mutex));
                mutex
            })
        };
        mutex.lock_owned().await
    }
}
