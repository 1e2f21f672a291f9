//! Starting and stopping the dashboard's server, from any front end.

use std::process::Stdio;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::api::call::{Audience, Caller};
use crate::api::{Address, Code, Result};
use crate::frame::Connection;
use crate::home::Home;
use crate::os::{process, socket};

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered by a [`Link`].
    Link,
    Stop,
}

#[derive(Serialize, Deserialize)]
pub struct Link {
    pub url: String,
    pub ticket: String,
}

fn connect(home: &Home) -> std::io::Result<Connection> {
    Connection::new(socket::connect(&home.dashboard_socket())?)
}

async fn link(home: &Home) -> std::io::Result<Link> {
    let mut connection = connect(home)?;
    connection.send(&Request::Link).await?;
    connection.receive().await
}

/// Starts the server unless it is running.
pub async fn start(home: &Home, caller: &Caller) -> Result<Link> {
    if let Ok(link) = link(home).await {
        return Ok(link);
    }
    let mut server = process::background_self(process::DASHBOARD, &[]).context("cannot find ptyard")?;
    server
        .arg(home.root())
        .envs(&caller.for_http().env.0)
        .current_dir(caller.cwd.as_deref().unwrap_or("/".as_ref()))
        .stdout(Stdio::piped());
    let started = server.spawn().context("cannot start the dashboard")?.wait_with_output().await;
    match String::from_utf8_lossy(&started.context("cannot start the dashboard")?.stdout) {
        complaint if complaint.is_empty() => Ok(link(home).await.context("the dashboard does not answer")?),
        complaint => Err(Code::PreflightFailed.error(format!("The dashboard does not start: {complaint}"))),
    }
}

/// The link that signs in goes to the user's browser, and to a script. A model gets only the bare address.
pub async fn open(home: &Home, caller: &Caller, audience: Audience) -> Result<Address> {
    let Link { url, ticket } = start(home, caller).await?;
    let link = format!("{url}/?ticket={ticket}");
    if audience == Audience::Script {
        return Ok(Address { url: link, hint: "This link signs one browser in, within two minutes.".into() });
    }
    // Every user can read a program's arguments, so the link is in a page in our private folder.
    std::fs::write(home.sign_in_page(), format!("<meta http-equiv=refresh content='0; url={link}'>"))
        .context("cannot write the sign-in page")?;
    let mut browser = tokio::process::Command::new("xdg-open");
    browser.arg(home.sign_in_page()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let has_display = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| caller.env.get(name).is_some());
    let hint = match has_display && browser.spawn().is_ok() {
        true => {
            "It is opening in the user's browser. If it does not, they can run `ptyard ui` for a link that signs in."
        }
        false => "Ask the user to run `ptyard ui`, which prints a link that signs in.",
    };
    Ok(Address { url, hint: hint.into() })
}

pub async fn stop(home: &Home) {
    if let Ok(connection) = connect(home) {
        connection.dismiss(&Request::Stop).await;
    }
}
