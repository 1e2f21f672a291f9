//! How front ends reach the daemon: starting it on demand, and again if it dies mid-call.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use serde_json::Value;
use uuid::Uuid;

use crate::api::args::{self, Arguments};
use crate::api::call::{Answer, Audience, Call, Caller, ExportLine, Request, VARIABLE_PREFIX};
use crate::api::{Code, Receipt, Reply, Result, Status, StepReport};
use crate::config::DAEMON_VARIABLES;
use crate::daemon::tools::{self, Effect, Kind};
use crate::frame::Connection;
use crate::holder::Window;
use crate::home::Home;
use crate::os::{process, socket};

/// A call is given up once this many daemons in a row have died within `SHORT_LIFE` of taking it.
const MAX_SHORT_LIVES: u32 = 8;
const SHORT_LIFE: Duration = Duration::from_millis(500);

pub struct Client {
    home: Home,
    audience: Audience,
    /// Whether replies keep their secrets.
    pub is_exact: bool,
    is_shared: bool,
    pub caller: Caller,
    /// The terminal last seen under each session name.
    known: Mutex<HashMap<String, Uuid>>,
    /// The last call's connection, for the next.
    spare: Mutex<Option<Connection>>,
}

impl Client {
    pub fn new(home: Home, audience: Audience) -> Self {
        Self::of(Caller::this_process(), home, audience)
    }

    pub fn of(caller: Caller, home: Home, audience: Audience) -> Self {
        Self {
            home,
            audience,
            is_exact: false,
            is_shared: false,
            caller,
            known: Mutex::default(),
            spare: Mutex::default(),
        }
    }

    /// For many callers, so that what one has seen under a name binds no other.
    pub fn shared(self) -> Self {
        Self { is_shared: true, ..self }
    }

    fn terminal_of(&self, session: &str) -> Option<Uuid> {
        self.known.lock().expect("not poisoned").get(session).copied()
    }

    /// A connection to the session's holder, for a person.
    pub async fn window_on(&self, session: &str) -> Result<Window> {
        self.call(
            "pty_read",
            Arguments::from_iter([("session_id".into(), session.into()), ("screen".into(), true.into())]),
        )
        .await?;
        let terminal = self.terminal_of(session).context("the daemon did not name the terminal")?;
        if self.caller.env.get(crate::holder::TERMINAL_VARIABLE).is_some_and(|own| *own == *terminal.to_string())
            && !self.is_shared
        {
            return Err(Code::InvalidArgument.error("This is that session's own terminal. Attach from another."));
        }
        Window::open(self.home.terminal(terminal)).await
    }

    /// Dropping the future ends the wait, not the work.
    pub async fn call(&self, tool: &str, arguments: Arguments) -> Result<Reply> {
        self.call_with_progress(tool, arguments, &mut drop).await
    }

    pub async fn call_with_progress(
        &self,
        tool: &str,
        arguments: Arguments,
        progress: &mut impl FnMut(StepReport),
    ) -> Result<Reply> {
        let definition = tools::find(tool);
        if definition.is_some_and(|tool| tool.kind == Kind::Ui) {
            args::parse::<args::Nothing>(tool, arguments)?;
            return crate::dashboard::open(&self.home, &self.caller, self.audience).await.map(Reply::Address);
        }
        let name = arguments.get("session_id").and_then(Value::as_str);
        let variables = self.caller.env.0.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()));
        let mut call = Call {
            tool: tool.into(),
            fallback_id: Uuid::new_v4().simple().to_string()[16..].into(),
            audience: self.audience,
            is_exact: self.is_exact,
            known_terminal: name.filter(|_| !self.is_shared).and_then(|name| self.terminal_of(name)),
            settings: variables
                .filter(|(name, _)| name.starts_with(VARIABLE_PREFIX))
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            caller: definition.filter(|tool| tool.needs_caller).map(|_| self.caller.clone()),
            arguments,
            waited: Duration::ZERO,
        };
        let (began, mut sent, mut short_lives) = (Instant::now(), false, 0);
        let failure = loop {
            let mut connection = match self.connect().await {
                Ok(connection) => connection,
                Err(error) => break error,
            };
            let connected = Instant::now();
            call.waited = if sent { began.elapsed() } else { Duration::ZERO };
            sent = true;
            match self.exchange(&mut connection, &mut call, progress).await {
                Ok(result) => {
                    *self.spare.lock().expect("not poisoned") = Some(connection);
                    return result;
                }
                Err(error) => {
                    short_lives = if connected.elapsed() < SHORT_LIFE { short_lives + 1 } else { 0 };
                    if short_lives == MAX_SHORT_LIVES {
                        break anyhow::Error::new(error)
                            .context(format!("the daemon keeps dying; see {}", self.home.daemon_log().display()));
                    }
                    tracing::info!(%error, "lost the daemon; calling again");
                }
            }
        };
        if !sent || definition.is_none_or(|tool| tool.effect == Effect::Observes) {
            return Err(failure.into());
        }
        // An error would promise that nothing was typed.
        let given = |name: &str| call.arguments.get(name).and_then(Value::as_str);
        let id = given("request_id")
            .map(tools::answer::operation_id)
            .or(given("operation_id").or(given("run_id")).map(String::from));
        Ok(Reply::Receipt(Box::new(Receipt {
            operation_id: id.unwrap_or(call.fallback_id),
            status: Status::Unknown,
            reason: Some("daemon_unreachable".into()),
            message: Some(format!("{failure:#}")),
            hint: Some(
                "Once `ptyard doctor` works again, op_result has the real receipt. Do not send it again before that."
                    .into(),
            ),
            ..Receipt::default()
        })))
    }

    async fn exchange(
        &self,
        connection: &mut Connection,
        call: &mut Call,
        progress: &mut impl FnMut(StepReport),
    ) -> std::io::Result<Result<Reply>> {
        connection.send(&Request::Call(&*call)).await?;
        loop {
            match connection.receive().await? {
                Answer::Joined(id) => call.fallback_id = id,
                Answer::Progress(step) => progress(*step),
                Answer::Done { result, terminals } => {
                    self.known.lock().expect("not poisoned").extend(terminals);
                    return Ok(result);
                }
                Answer::Exported(_) => return Err(std::io::ErrorKind::InvalidData.into()),
            }
        }
    }

    fn try_connect(&self) -> anyhow::Result<Option<Connection>> {
        if let Some(spare) = self.spare.lock().expect("not poisoned").take().filter(Connection::is_open) {
            return Ok(Some(spare));
        }
        let path = self.home.daemon_socket();
        match socket::connect(&path).and_then(Connection::new) {
            Err(error) if socket::nobody_listens(&error) => Ok(None),
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                bail!("access to the daemon at {} is denied, as it is from inside a sandbox", path.display())
            }
            connection => {
                connection.map(Some).with_context(|| format!("cannot reach the daemon at {}", path.display()))
            }
        }
    }

    async fn connect(&self) -> anyhow::Result<Connection> {
        for _ in 0..MAX_SHORT_LIVES {
            if let Some(connection) = self.try_connect()? {
                return Ok(connection);
            }
            let mut daemon = process::background_self(process::DAEMON, &DAEMON_VARIABLES)?;
            daemon.arg(self.home.root());
            process::start_server(daemon).await?;
        }
        bail!("the daemon does not start; see {}", self.home.daemon_log().display())
    }

    /// Gives `write` every receipt, until it returns false.
    pub async fn export(&self, mut write: impl FnMut(ExportLine) -> bool) -> Result<()> {
        // An ordinary call first, which replaces a daemon that is out of date.
        self.call("pty_list", Arguments::new()).await?;
        let (mut connection, cut_short) = (self.connect().await?, "the daemon ended during the export");
        connection.send(&Request::<Call>::Export { is_exact: self.is_exact }).await.context(cut_short)?;
        loop {
            match connection.receive().await.context(cut_short)? {
                Answer::Exported(Some(line)) => {
                    if !write(line) {
                        return Ok(());
                    }
                }
                Answer::Done { result: Err(error), .. } => return Err(error),
                _ => return Ok(()),
            }
        }
    }

    /// Ends the daemon, and returns once it has gone. Says whether there was one.
    pub async fn stop(&self) -> Result<bool> {
        let Some(connection) = self.try_connect()? else { return Ok(false) };
        connection.dismiss(&Request::<Call>::Stop).await;
        Ok(true)
    }
}
