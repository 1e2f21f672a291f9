//! `ptyard serve`.

use std::net::IpAddr;
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use serde_json::json;

use super::report::{self, Report};
use crate::api::Result;
use crate::home::Home;
use crate::http::Server;
use crate::os::process;

pub fn command() -> Command {
    Command::new("serve").about("Serve REST, MCP over HTTP and the dashboard, in the foreground.").args([
        Arg::new("port")
            .long("port")
            .value_name("N")
            .value_parser(value_parser!(u16))
            .default_value("0")
            .help("0 takes a free one"),
        Arg::new("expose")
            .long("expose")
            .value_name("ADDRESS")
            .value_parser(value_parser!(IpAddr))
            .help("Listen there instead of on 127.0.0.1. This is a shell, and nothing is encrypted"),
        Arg::new("allow-host")
            .long("allow-host")
            .value_name("NAME")
            .action(ArgAction::Append)
            .help("A name by which it is reached"),
    ])
}

pub async fn run(home: Home, matches: &ArgMatches, report: Report) -> Result<ExitCode> {
    let address = matches.get_one("expose").copied().unwrap_or(IpAddr::from([127, 0, 0, 1]));
    let names = matches.get_many("allow-host").into_iter().flatten().cloned().collect();
    let port = *matches.get_one("port").expect("it has a default");
    let server = Server::bind(home, (address, port).into(), names, process::current_umask()).await?;
    let (url, token) = (&server.url, server.token());
    report.plain(
        &json!({"url": url, "token": token}),
        &format!("Serving {url}\nToken: {token}\nDashboard: {url}/?token={token}"),
    );
    Ok(server.run().await.map_or_else(report::server_failure, |()| ExitCode::SUCCESS))
}
