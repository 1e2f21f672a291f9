//! Replies as short plain text, for people and for clients that ignore structured results.

use std::fmt::{self, Display, Formatter};

use serde_json::{Value, json};

use super::{Error, Health, Reading, Receipt, Reply, SessionSummary, Shown};

/// One line of `key=value` for every field but the output, so that text and JSON cannot drift apart.
fn facts(result: &Value) -> String {
    let fields = result.as_object().into_iter().flatten().filter(|(key, _)| *key != "output");
    let pairs = fields.map(|(key, value)| match value.as_str() {
        Some(text) if !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic()) => format!("{key}={text}"),
        _ => format!("{key}={value}"),
    });
    pairs.collect::<Vec<_>>().join(" ")
}

fn with_output(f: &mut Formatter<'_>, facts: &str, shown: &Shown) -> fmt::Result {
    match shown.output.as_deref() {
        None | Some("") => f.write_str(facts),
        Some(output) => write!(f, "{facts}\n{output}"),
    }
}

fn one_a_line(f: &mut Formatter<'_>, items: &[impl Display]) -> fmt::Result {
    f.write_str(&items.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
}

impl Receipt {
    pub fn facts(&self) -> String {
        facts(&json!(self))
    }
}

impl Reading {
    pub fn facts(&self) -> String {
        facts(&json!(self))
    }
}

impl Display for Receipt {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        with_output(f, &self.facts(), &self.shown)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", super::word(&self.code), self.message)?;
        self.refusal.iter().try_for_each(|refusal| write!(f, "\n{}", facts(&json!(refusal))))?;
        self.screen.iter().try_for_each(|screen| write!(f, "\nThe screen:\n{screen}"))
    }
}

impl std::error::Error for Error {}

impl Display for SessionSummary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&facts(&json!(self)))
    }
}

impl Display for Health {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "ptyard {}, daemon pid {}, in {}", self.version, self.daemon_pid, self.home)?;
        write!(f, "store: {}", facts(&json!(self.store)))?;
        for launcher in &self.launchers {
            write!(f, "\n{}: {}", launcher.name, if launcher.ok { "ready" } else { "not ready" })?;
            for detail in launcher.version.iter().chain(&launcher.executable) {
                write!(f, ", {detail}")?;
            }
            for remark in launcher.failures.iter().chain(&launcher.notes).flatten() {
                write!(f, "\n  {remark}")?;
            }
        }
        self.problems.iter().flatten().try_for_each(|problem| write!(f, "\nproblem: {problem}"))
    }
}

impl Display for Reply {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Receipt(receipt) | Self::Turn(receipt) => receipt.fmt(f),
            Self::Results(receipts) => one_a_line(f, receipts),
            Self::Reading(reading) => with_output(f, &reading.facts(), &reading.shown),
            Self::Sessions(sessions) if sessions.is_empty() => f.write_str("no sessions"),
            Self::Sessions(sessions) => one_a_line(f, sessions),
            Self::Health(health) => health.fmt(f),
        }
    }
}
