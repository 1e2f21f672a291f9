//! The daemon's life: winning the start, serving its socket, and leaving.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::Instant;

use super::context::{Context, Presence};
use super::space::Space;
use super::{Daemon, drivers, export, housekeeping, locked, outgoing, tools};
use crate::api::Code;
use crate::api::call::{Answer, Call, Request};
use crate::config::Config;
use crate::crash;
use crate::frame::Connection;
use crate::home::Home;
use crate::os::{process, socket};
use crate::receipts::Store;

/// It leaves after this long without a call, if it has no operation and no session to look after.
const IDLE_EXIT: Duration = Duration::from_secs(600);
/// How long a rival may hold the lock without serving.
const START_PATIENCE: Duration = Duration::from_secs(20);
/// A rival that has had no socket for this long may have lost it.
const NUDGE_AFTER: Duration = Duration::from_millis(50);
/// Time for the reply that reports a store error to go out.
const LAST_WORDS: Duration = Duration::from_millis(100);

/// Stdout is closed once some daemon is serving `home`; anything written there before says why none is.
pub fn run(home: Home) -> Result<()> {
    process::detach()?;
    serve(home).inspect_err(|error| {
        tracing::error!("{error:#}");
        // The front end that would read this may have gone.
        let _ = write!(std::io::stdout(), "{error:#}");
    })
}

fn serve(home: Home) -> Result<()> {
    home.secure()?;
    let Some(lock) = win_start(&home)? else { return Ok(()) };
    crate::logging::to_file(home.daemon_log());
    // Opening the store takes room, so a full disk must give up the reserve first. Calls find out for themselves.
    let space = Space::default();
    let _ = space.check(&home);
    let store = Store::open(&home.receipts())?;
    let path = home.daemon_socket();
    // Only the lock's holder may do this: a socket that looks stale to anyone else could be a new daemon's.
    if path.exists() {
        std::fs::remove_file(&path)?;
    }
    let listener = socket::bind(&path).with_context(|| format!("cannot listen on {}", path.display()))?;
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let daemon = Arc::new(Daemon::new(home, store, space));
        drivers::recover(&daemon)?;
        process::close_stdout()?;
        tracing::info!(pid = std::process::id(), version = env!("CARGO_PKG_VERSION"), "serving");
        tokio::spawn(housekeeping::run(Arc::downgrade(&daemon), daemon.home.clone()));
        accept(daemon, UnixListener::from_std(listener)?).await
    })?;
    // Leaving is the same as being killed. The lock goes with the process, no sooner than sled's own.
    std::mem::forget(lock);
    std::process::exit(0)
}

/// Takes the lock that a daemon holds for life. `None` if a rival has it and is serving.
fn win_start(home: &Home) -> Result<Option<File>> {
    let path = home.daemon_lock();
    let lock = File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
    let began = std::time::Instant::now();
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(Some(lock)),
            Err(TryLockError::Error(error)) => {
                return Err(error).with_context(|| format!("cannot lock {}", path.display()));
            }
            Err(TryLockError::WouldBlock) if socket::connect(&home.daemon_socket()).is_ok() => return Ok(None),
            Err(TryLockError::WouldBlock) if began.elapsed() > START_PATIENCE => {
                bail!("another daemon holds {} but does not answer", path.display())
            }
            Err(TryLockError::WouldBlock) if began.elapsed() > NUDGE_AFTER && !home.daemon_socket().exists() => {
                process::nudge(process::DAEMON, home.root());
                std::thread::sleep(NUDGE_AFTER);
            }
            // The rival is either about to listen or about to exit, and neither is an event that we can wait on.
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

async fn accept(daemon: Arc<Daemon>, mut listener: UnixListener) -> Result<()> {
    let mut nudges = signal(SignalKind::child())?;
    let stop = Arc::new(Notify::new());
    let mut store_failed = daemon.store_failed.subscribe();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted.and_then(|(stream, _)| Connection::new(stream.into_std()?)) {
                Ok(connection) => drop(tokio::spawn(converse(Arc::downgrade(&daemon), connection, stop.clone()))),
                Err(error) => {
                    tracing::warn!(%error, "connection refused");
                    // Out of descriptors, the listener stays readable.
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            },
            _ = nudges.recv() => if let Some(anew) = socket::bind_if_deleted(&daemon.home.daemon_socket()) {
                listener = UnixListener::from_std(anew)?;
            },
            () = stop.notified() => return Ok(()),
            _ = store_failed.changed() => {
                tokio::time::sleep(LAST_WORDS).await;
                return Ok(());
            }
            // Every call and every job has a reference.
            () = tokio::time::sleep(IDLE_EXIT) => if Arc::strong_count(&daemon) == 1 && daemon.store.count_unclosed() == 0 { return Ok(()) },
        }
    }
}

async fn converse(daemon: Weak<Daemon>, mut connection: Connection, stop: Arc<Notify>) {
    // The front end then starts a daemon from the new binary, as it would after a crash.
    let is_superseded = connection.peer_pid().is_some_and(process::is_superseded_by);
    loop {
        let (request, Some(daemon)) = (connection.receive::<Request>().await, daemon.upgrade()) else { return };
        let answer = match request.map(|request| if is_superseded { Request::Stop } else { request }) {
            Ok(Request::Call(call)) => answer(daemon.clone(), *call, &mut connection).await,
            Ok(Request::Export { is_exact }) => match export::send_all(&daemon, is_exact, &mut connection).await {
                Ok(()) => continue,
                Err(error) => Answer::Done { result: Err(error.into()), terminals: Vec::new() },
            },
            Ok(Request::Stop) => {
                stop.notify_one();
                return std::future::pending().await;
            }
            Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                let error = Code::InvalidArgument.error("The running daemon is from another version of ptyard. Run `ptyard stop`, which leaves the terminals, and repeat the call.");
                Answer::Done { result: Err(error), terminals: Vec::new() }
            }
            Err(_) => return,
        };
        crash::point("daemon: about to reply");
        // A caller that has gone can fetch the receipt later.
        let _ = connection.send(&answer).await;
        crash::point("daemon: replied");
    }
}

async fn answer(daemon: Arc<Daemon>, mut call: Call, connection: &mut Connection) -> Answer {
    crash::point("daemon: call received");
    let arguments = std::mem::take(&mut call.arguments);
    let (present, presence) = watch::channel(());
    let (news, mut more_news) = mpsc::unbounded_channel();
    let config = Config::load(&daemon.home, &call.settings);
    let began = Instant::now().checked_sub(call.waited).unwrap_or_else(Instant::now);
    let (peer, presence) = (connection.peer_pid(), Presence(presence));
    let mut cx = Context {
        daemon,
        call,
        began,
        peer,
        config,
        confirmed: None,
        errand: None,
        presence,
        news,
        terminals: Mutex::default(),
    };
    let mut present = Some(present);
    let mut tool = std::pin::pin!(async {
        let mut result = tools::call(&mut cx, arguments).await;
        outgoing::filter(&cx, &mut result);
        Answer::Done { result, terminals: std::mem::take(&mut locked(&cx.terminals)) }
    });
    // A hang-up never drops the tool half way; it only tells the tool to stop waiting.
    loop {
        tokio::select! {
            biased;
            _ = connection.receive::<Request>(), if present.is_some() => present = None,
            Some(news) = more_news.recv() => drop(connection.send(&news).await),
            answer = &mut tool => {
                while let Ok(news) = more_news.try_recv() {
                    drop(connection.send(&news).await);
                }
                return answer;
            }
        }
    }
}
