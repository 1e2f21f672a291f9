//! Watching an agent's screen, and typing into it only while it is the one recognised.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::Instant;
use uuid::Uuid;

use crate::agent::dialog::unframed;
use crate::agent::gate::{Recognised, State};
use crate::agent::profile::Profile;
use crate::api::{Input, InputKind, Status};
use crate::daemon::job::Job;
use crate::daemon::{Daemon, sessions};
use crate::holder::protocol::{self, Expect, Guard, Refusal, Write};
use crate::holder::{Gone, Link};
use crate::screen::Snapshot;

/// A composer takes a moment to clear, and an announced dialog to be drawn.
pub const REDRAW: Duration = Duration::from_secs(3);
/// A screen that has stood still this long is no frame on the way to another.
pub const SETTLING: Duration = Duration::from_millis(200);
/// Vendors discard keys that arrive just as a dialog is drawn.
const DIALOG_DEAF: Duration = Duration::from_millis(300);
/// How often time alone is taken into account.
const TICK: Duration = Duration::from_millis(250);

/// An agent's screen as it changes, and for how long it has been so.
pub struct Observer {
    daemon: Arc<Daemon>,
    terminal: Uuid,
    pub link: Link,
    pub profile: Arc<Profile>,
    pub status: Result<protocol::Status, Gone>,
    /// Why the last write typed nothing.
    pub refusal: Option<Refusal>,
    pub screen: Snapshot,
    pub state: Option<State>,
    pub screen_since: Instant,
    pub state_since: Instant,
    /// What a dialog asks, and when we saw that change.
    asked: (Option<String>, Option<Instant>),
}

impl Observer {
    pub async fn of(job: &Job) -> Result<Self> {
        let profile = job.daemon.profile_of(&job.session()?)?.context("the session is not an agent")?;
        Ok(Self::new(job.daemon.clone(), job.terminal, Some(&job.id), profile).await)
    }

    pub async fn new(daemon: Arc<Daemon>, terminal: Uuid, operation: Option<&str>, profile: Arc<Profile>) -> Self {
        let mut link = daemon.link(terminal, operation);
        let (status, now) = (link.look().await, Instant::now());
        let mut observer = Self {
            daemon,
            terminal,
            link,
            profile,
            status: Err(Gone::Lost),
            refusal: None,
            screen: Snapshot::default(),
            state: None,
            screen_since: now,
            state_since: now,
            asked: (None, None),
        };
        observer.take(status);
        observer.asked.1 = None;
        observer
    }

    fn take(&mut self, mut status: Result<protocol::Status, Gone>) {
        if let Some(screen) =
            status.as_mut().ok().and_then(|status| status.screen.take()).filter(|screen| *screen != self.screen)
        {
            (self.screen, self.screen_since) = (screen, Instant::now());
            let (state, asked) = self.recognised().map(|found| (found.rule.state, found.guard.text)).unzip();
            let asked = asked.flatten().filter(|_| state.and_then(State::dialog).is_some()).as_deref().map(unframed);
            if asked != self.asked.0 {
                self.asked = (asked, Some(Instant::now()));
            }
            if state != self.state {
                (self.state, self.state_since) = (state, Instant::now());
            }
        }
        self.status = status;
    }

    pub fn recognised(&self) -> Option<Recognised<'_>> {
        self.profile.recognise(&self.screen)
    }

    /// The holder's status while the agent lives.
    pub fn alive(&self) -> Option<&protocol::Status> {
        self.status.as_ref().ok().filter(|status| status.exit_code.is_none())
    }

    /// Waits for a change or a tick. Cancel-safe.
    pub async fn next(&mut self) {
        if let Ok(status) = &self.status
            && let Ok(status) = tokio::time::timeout(TICK, self.link.watch(status, true)).await
        {
            self.take(status);
        } else if self.alive().is_some_and(|status| status.people.is_typing) {
            // That someone has stopped typing is no event.
            let status = self.link.look().await;
            self.take(status);
        }
    }

    /// Waits while the agent lives, up to the deadline. Returns whether it was `reached`.
    pub async fn until(&mut self, deadline: Instant, reached: impl Fn(&Self) -> bool) -> bool {
        while !reached(self) && self.alive().is_some() && Instant::now() < deadline {
            self.next().await;
        }
        reached(self)
    }

    pub fn dialog(&self) -> Option<Input> {
        if self.state == Some(State::Blocked) {
            return (self.state_since.elapsed() > REDRAW).then(|| self.whole_screen());
        }
        // One that is still being drawn would change its id, and the record may not have its command yet.
        self.state?.dialog().filter(|_| self.asked.1.is_none_or(|changed| changed.elapsed() > SETTLING))?;
        sessions::pending(&self.daemon, self.terminal, self.alive()?, &self.screen, &self.recognised()?)
    }

    pub fn whole_screen(&self) -> Input {
        Input::new(InputKind::Screen, self.screen.trimmed())
    }

    /// Tells waiters that the operation has this status, unless it is held up.
    pub fn publish(&self, job: &Job, status: Status, held_by: Option<Input>) {
        let status = if held_by.is_some() { Status::NeedsInput } else { status };
        job.publish(status, held_by, self.alive().map_or(0, |status| status.events));
    }

    /// Types the operation's input if the screen is still the one recognised. Returns whether it may have.
    pub async fn write(&mut self, job: &Job, input: protocol::Input, guard: Guard) -> bool {
        self.write_as(job.id.clone(), input, guard).await
    }

    pub async fn write_in_dialog(&mut self, job: &Job, input: protocol::Input, guard: Guard) -> bool {
        tokio::time::sleep(DIALOG_DEAF).await;
        self.write(job, input, guard).await
    }

    /// The same for an input beside the operation's own, which the holder must not take for a repeat of that.
    pub async fn write_aside(&mut self, job: &Job, input: protocol::Input, guard: Guard) -> bool {
        self.write_as(format!("{} {}", job.id, Uuid::new_v4()), input, guard).await
    }

    /// The same under an id of the caller's choice.
    pub async fn write_as(&mut self, operation: String, input: protocol::Input, guard: Guard) -> bool {
        let written = self.link.write(Write { operation, input, expect: Expect::Screen(guard) }).await;
        self.refusal = written.as_ref().ok().and_then(|(_, refusal)| *refusal);
        let typed = self.refusal.is_none();
        self.take(written.map(|(status, _)| status));
        if typed {
            (self.screen_since, self.state_since) = (Instant::now(), Instant::now());
        }
        typed
    }
}
