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
    // It outlasts the caller, and perhaps the caller's folder.
    let folder = caller.env.path("HOME").filter(|home| home.is_dir()).unwrap_or("/".into());
    server.arg(home.root()).envs(&caller.for_http().env.0).current_dir(folder);
    let failed = |error| Code::PreflightFailed.error(format!("The dashboard does not start: {error}"));
    process::start_server(server).await.map_err(failed)?;
    Ok(link(home).await.context("the dashboard does not answer")?)
}

/// The link that signs in goes to the user's browser, and to a script. A model gets only the bare address.
pub async fn open(home: &Home, caller: &Caller, audience: Audience) -> Result<Address> {
    let Link { url, ticket } = start(home, caller).await?;
    let link = format!("{url}/?ticket={ticket}");
    if audience == Audience::Script {
        return Ok(Address { url: link, hint: "This link signs one browser in, within two minutes.".into() });
    }
    let open_browser = || {
        // Every user can read a program's arguments, so the link is in a page in our private folder.
        std::fs::write(home.sign_in_page(), format!("<meta http-equiv=refresh content='0; url={link}'>"))?;
        let mut browser = tokio::process::Command::new("xdg-open");
        browser.arg(home.sign_in_page()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        browser.spawn().inspect_err(|_| drop(std::fs::remove_file(home.sign_in_page())))
    };
    let has_display = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| caller.env.get(name).is_some());
    let hint = match has_display && open_browser().is_ok() {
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
