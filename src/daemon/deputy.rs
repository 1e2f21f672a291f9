//! Calling tools on behalf of a caller who may have gone, for a plan or a worktree's set-up.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::{Mutex as AsyncMutex, mpsc, watch};
use tokio::time::Instant;

use super::context::{Context, Errand, Presence};
use super::job::Handle;
use super::wait::Wait;
use super::{Daemon, tools};
use crate::api::call::{Audience, Call, Caller};
use crate::api::{Receipt, Reply, Result, Status};
use crate::config::Config;
use crate::receipts::Hold;

#[derive(Clone)]
pub struct Deputy {
    pub daemon: Arc<Daemon>,
    pub caller: Arc<Caller>,
    settings: BTreeMap<String, String>,
    errand: Errand,
    present: Arc<watch::Sender<()>>,
    /// Held by the call under way.
    in_call: Arc<AsyncMutex<()>>,
    is_stopped: Option<watch::Receiver<bool>>,
}

/// A command for bash, in a session of its own that ends with it.
#[derive(Default)]
pub struct Script<'a> {
    pub id: &'a str,
    pub session: &'a str,
    pub text: &'a str,
    pub cwd: &'a str,
    /// More arguments of `pty_open`.
    pub more: Value,
    /// The tripwire's rule, if its plan has marked it as intended.
    pub intent: Option<&'a str>,
}

impl Deputy {
    pub fn of(cx: &Context, run: Option<&str>) -> Result<Self> {
        Ok(Self {
            daemon: cx.daemon.clone(),
            caller: Arc::new(cx.caller()?.clone()),
            settings: cx.call.settings.clone(),
            errand: Errand { run: run.map(Into::into), parent: cx.lineage() },
            present: Arc::new(watch::Sender::new(())),
            in_call: Arc::default(),
            is_stopped: None,
        })
    }

    /// One whose calls go on beside this one's, and which begins no operation once it `is_stopped`.
    pub fn colleague(&self, is_stopped: watch::Receiver<bool>) -> Self {
        Self { in_call: Arc::default(), is_stopped: Some(is_stopped), ..self.clone() }
    }

    pub fn context(&self, tool: &str) -> Context {
        let call = Call {
            tool: tool.into(),
            arguments: Default::default(),
            fallback_id: uuid::Uuid::new_v4().simple().to_string(),
            audience: Audience::Model,
            is_exact: true,
            waited: Duration::ZERO,
            known_terminal: None,
            settings: self.settings.clone(),
            caller: Some(Caller::clone(&self.caller)),
        };
        Context {
            daemon: self.daemon.clone(),
            config: Config::load(&self.daemon.home, &call.settings),
            call,
            began: Instant::now(),
            peer: None,
            confirmed: None,
            errand: Some(self.errand.clone()),
            presence: Presence(self.present.subscribe()),
            news: mpsc::unbounded_channel().0,
            terminals: Mutex::default(),
        }
    }

    /// A tool must never be dropped half way, so it goes on if this is. The next call waits for it.
    pub async fn shielded<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let in_call = self.in_call.clone().lock_owned().await;
        tokio::spawn(async move { (work.await, in_call).0 }).await.map_err(anyhow::Error::new)?
    }

    /// Waits for a call that has been left to go on.
    pub async fn finish_call(&self) {
        drop(self.in_call.lock().await);
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Reply> {
        self.shielded(boxed_call(self.context(tool), arguments)).await
    }

    /// The operation `id`, which is begun by this call unless it has been.
    async fn ensure(&self, cx: Context, id: &str, mut arguments: Value) -> Result<Handle> {
        if let Some(earlier) = self.daemon.operation(id)? {
            earlier.until(|status| status != Status::Queued).await;
            earlier.catch_up(&self.daemon).await;
            if earlier.status() != Status::NotDelivered {
                return Ok(earlier);
            }
        }
        if self.is_stopped.as_ref().is_some_and(|is_stopped| *is_stopped.borrow()) {
            return std::future::pending().await;
        }
        arguments["operation_id"] = id.into();
        self.shielded(boxed_call(cx, arguments)).await?;
        Ok(self.daemon.operation(id)?.ok_or_else(|| anyhow::anyhow!("operation {id} has gone"))?)
    }

    pub async fn operation(&self, tool: &str, id: &str, arguments: Value) -> Result<Handle> {
        self.ensure(self.context(tool), id, arguments).await
    }

    /// Runs it to its end.
    pub async fn script(&self, Script { id, session, text, cwd, more, intent }: Script<'_>) -> Result<Handle> {
        let mut cx = self.context("pty_open");
        cx.confirmed = intent.map(|rule| Hold {
            rule: rule.into(),
            refused_at: Timestamp::now(),
            justification: Some("marked as intended in its plan".into()),
            ..Hold::default()
        });
        let mut arguments = json!({"session_name": session, "command": "bash", "args": ["-c", text], "cwd": cwd});
        more.as_object().into_iter().flatten().for_each(|(name, value)| arguments[name] = value.clone());
        let handle = self.ensure(cx, id, arguments).await?;
        handle.until(Status::is_final).await;
        handle.read(|operation| operation.refused.clone()).map_or(Ok(handle), Err)
    }

    /// As a model would get it, but for `max_chars` and whether it `is_exact`.
    pub async fn receipt(&self, handle: &Handle, max_chars: Option<usize>, is_exact: bool) -> Result<Receipt> {
        let mut cx = self.context("op_result");
        cx.call.is_exact = is_exact;
        Ok(Wait { max_chars, ..Wait::default() }.present(&cx, &handle.id(), handle, None).await?.0)
    }

    pub async fn close(&self, session: &str) -> Result<()> {
        if self.daemon.store.session_named(session)?.is_some_and(|open| open.closed_at.is_none()) {
            self.call("pty_close", json!({ "session_id": session })).await?;
        }
        Ok(())
    }
}

/// Boxed, because the tools in turn use a deputy.
fn boxed_call(mut cx: Context, arguments: Value) -> Pin<Box<dyn Future<Output = Result<Reply>> + Send>> {
    let Value::Object(arguments) = arguments else { unreachable!("arguments are an object") };
    Box::pin(async move { tools::call(&mut cx, arguments).await })
}
