//! Watching an agent's screen, and typing into it only while it is the one recognised.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::agent::gate::{self, Recognised, State};
use crate::agent::profile::Profile;
use crate::api::{Input, InputKind, Status};
use crate::daemon::job::Job;
use crate::holder::protocol::{self, Expect, Write};
use crate::holder::{Gone, Link};
use crate::screen::Snapshot;

/// A composer takes a moment to clear, and an announced dialog to be drawn.
pub const REDRAW: Duration = Duration::from_secs(3);
/// How often time alone is taken into account.
const TICK: Duration = Duration::from_millis(250);

/// An agent's screen as it changes, and for how long it has been so.
pub struct Observer {
    pub link: Link,
    pub profile: Arc<Profile>,
    pub status: Result<protocol::Status, Gone>,
    pub screen: Snapshot,
    pub state: Option<State>,
    pub screen_since: Instant,
    pub state_since: Instant,
}

impl Observer {
    pub async fn new(mut link: Link, profile: Arc<Profile>) -> Self {
        let (status, now) = (link.look().await, Instant::now());
        let mut observer = Self {
            link,
            profile,
            status: Err(Gone::Lost),
            screen: Snapshot::default(),
            state: None,
            screen_since: now,
            state_since: now,
        };
        observer.take(status);
        observer
    }

    fn take(&mut self, mut status: Result<protocol::Status, Gone>) {
        if let Some(screen) =
            status.as_mut().ok().and_then(|status| status.screen.take()).filter(|screen| *screen != self.screen)
        {
            (self.screen, self.screen_since) = (screen, Instant::now());
            let state = self.recognised().map(|found| found.rule.state);
            if state != self.state {
                (self.state, self.state_since) = (state, Instant::now());
            }
        }
        self.status = status;
    }

    pub fn recognised(&self) -> Option<Recognised<'_>> {
        gate::recognise(&self.profile.rules, &self.screen)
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
        }
    }

    pub fn dialog(&self) -> Option<Input> {
        let undrawn = self.state == Some(State::Blocked) && self.state_since.elapsed() > REDRAW;
        let whole_screen = || undrawn.then(|| Input { kind: InputKind::Screen, text: self.screen.trimmed() });
        self.recognised()?.input(&self.screen).or_else(whole_screen)
    }

    /// Tells waiters that the operation has this status, unless a dialog holds it up.
    pub fn publish(&self, job: &Job, status: Status) {
        let dialog = self.dialog();
        job.publish(
            if dialog.is_some() { Status::NeedsInput } else { status },
            dialog,
            self.alive().map_or(0, |status| status.events),
        );
    }

    /// Types if the screen is still the one recognised. Returns whether it may have.
    pub async fn write(&mut self, job: &Job, input: protocol::Input, guard: protocol::Guard) -> bool {
        let written = self.link.write(Write { operation: job.id.clone(), input, expect: Expect::Screen(guard) }).await;
        let typed = !matches!(written, Ok((_, Some(_))));
        self.take(written.map(|(status, _)| status));
        self.state_since = if typed { Instant::now() } else { self.state_since };
        typed
    }
}
