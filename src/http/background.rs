//! The server that `ptyard ui` starts. Its token is in no file: its socket gives out tickets to sign in with.

use std::fs::File;
use std::io::Write;
use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use tokio::net::UnixListener;

use super::Server;
use crate::config::Config;
use crate::dashboard::{Link, Request};
use crate::frame::Connection;
use crate::home::Home;
use crate::os::{process, socket};

/// Stdout is closed once some server is there for `home`; anything written there before says why none is.
pub fn run(home: Home) -> Result<()> {
    let umask = process::current_umask();
    process::detach()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // The front end that would read this may have gone.
    runtime.block_on(serve(home, umask)).inspect_err(|error| drop(write!(std::io::stdout(), "{error:#}")))
}

async fn serve(home: Home, umask: u32) -> Result<()> {
    home.secure()?;
    let (path, start) = (home.dashboard_socket(), File::create(home.dashboard_socket().with_extension("lock"))?);
    start.lock()?;
    if socket::connect(&path).is_ok() {
        return Ok(());
    }
    // There is none unless an earlier server was killed.
    let _ = std::fs::remove_file(&path);
    let port = Config::load(&home, &Default::default())?.dashboard.port;
    let server = Server::bind(home, (Ipv4Addr::LOCALHOST, port).into(), Vec::new(), umask).await?;
    let listener =
        UnixListener::from_std(socket::bind_if_deleted(&path).context("cannot create the dashboard's socket")?)?;
    drop(start);
    process::close_stdout()?;
    let (shared, url) = (server.shared.clone(), server.url.clone());
    let answer = async {
        loop {
            let Ok(mut connection) = Connection::new(listener.accept().await?.0.into_std()?) else { continue };
            match connection.receive().await {
                Ok(Request::Link) => {
                    drop(connection.send(&Link { url: url.clone(), ticket: shared.access.new_ticket() }).await)
                }
                Ok(Request::Stop) => std::process::exit(0),
                Err(_) => {}
            }
        }
    };
    tokio::select! {
        ended = server.run() => ended,
        ended = answer => ended,
    }
}
