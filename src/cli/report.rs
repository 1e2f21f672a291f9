//! Printing replies. Output goes to stdout alone, so that it can be piped; the rest goes to stderr.

use std::fmt::Display;
use std::io::{Write, stderr, stdout};
use std::process::ExitCode;

use serde_json::{Value, json};

use crate::api::{Error, Evidence, Receipt, Reply, RunStatus, Shown, Status, word};
use crate::daemon::tools::Kind;

const FAILED: u8 = 1;
const ERROR: u8 = 2;
const UNFINISHED: u8 = 3;
const UNKNOWN: u8 = 4;

#[derive(Clone, Copy)]
pub struct Report {
    pub json: bool,
}

/// A reader that has closed the pipe has had what it wanted.
pub fn print(mut stream: impl Write, text: impl Display) {
    let _ = stream.write_all(format!("{text}\n").as_bytes());
}

fn print_output(shown: &Shown) {
    if let Some(output) = shown.output.as_deref().filter(|output| !output.is_empty()) {
        print(stdout(), output);
    }
}

fn exit_status(receipt: &Receipt) -> u8 {
    match receipt.status {
        Status::Completed if receipt.exit_code.unwrap_or(0) == 0 && receipt.survivors.is_none() => 0,
        Status::Completed | Status::Failed | Status::Interrupted => FAILED,
        Status::NotDelivered => ERROR,
        Status::Queued | Status::Running | Status::NeedsInput => UNFINISHED,
        Status::Unknown => UNKNOWN,
    }
}

fn print_receipt(kind: Kind, receipt: &Receipt) {
    match (kind, receipt.outcome, &receipt.shown.output) {
        (_, Some(outcome), _) => print(stdout(), word(&outcome)),
        (Kind::Open, ..) | (Kind::Launch, _, None) if receipt.exit_code.is_none() && exit_status(receipt) != FAILED => {
            print(stdout(), &receipt.session_id);
        }
        _ => print_output(&receipt.shown),
    }
    if exit_status(receipt) != 0
        || receipt.hint.is_some()
        || receipt.replayed
        || receipt.touched.is_some()
        || receipt.changes.is_some()
        || receipt.shown.redacted.is_some()
        || receipt.altered.is_some()
        || receipt.background.is_some()
    {
        print(stderr(), receipt.facts());
    }
}

impl Report {
    pub fn reply(self, kind: Kind, reply: &Reply) -> ExitCode {
        match reply {
            _ if self.json => print(stdout(), reply.to_json()),
            Reply::Receipt(receipt) | Reply::Turn(receipt) => print_receipt(kind, receipt),
            Reply::Results(receipts) if receipts.len() == 1 && kind == Kind::Result => {
                print_receipt(kind, &receipts[0])
            }
            Reply::Reading(reading) => {
                print_output(&reading.shown);
                if reading.hint.is_some() || reading.shown.dropped_bytes.is_some() || reading.shown.redacted.is_some() {
                    print(stderr(), reading.facts());
                }
            }
            _ => print(stdout(), reply),
        }
        ExitCode::from(match reply {
            // A key's success is that it was pressed, whatever became of the command that it ended.
            Reply::Receipt(receipt) if kind == Kind::Key && receipt.status == Status::Completed => 0,
            Reply::Receipt(receipt) | Reply::Turn(receipt) => exit_status(receipt),
            Reply::Results(receipts) if kind == Kind::Result => receipts.iter().map(exit_status).max().unwrap_or(0),
            Reply::Reading(reading) if reading.evidence == Some(Evidence::Timeout) => UNFINISHED,
            Reply::Run(run) if kind == Kind::Plan => match run.status {
                RunStatus::Valid | RunStatus::Passed => 0,
                RunStatus::Failed => FAILED,
                RunStatus::Running | RunStatus::NeedsInput | RunStatus::Paused => UNFINISHED,
                RunStatus::Unknown => UNKNOWN,
            },
            Reply::Health(health) if health.problems.is_some() => FAILED,
            _ => 0,
        })
    }

    pub fn plain(self, structured: &Value, text: &str) {
        if self.json { print(stdout(), structured) } else { print(stdout(), text) }
    }

    pub fn error(self, error: &Error) -> ExitCode {
        if self.json {
            print(stdout(), json!({ "error": error }))
        } else {
            print(stderr(), format_args!("ptyard: {error}"))
        }
        ExitCode::from(ERROR)
    }
}

/// Always on stderr: the MCP server's stdout carries only JSON-RPC.
pub fn server_failure(error: anyhow::Error) -> ExitCode {
    print(stderr(), format_args!("ptyard: {error:#}"));
    ExitCode::from(ERROR)
}
