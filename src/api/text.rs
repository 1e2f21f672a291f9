//! Replies as short plain text, for people and for clients that ignore structured results.

use std::fmt::{self, Display, Formatter};

use serde_json::{Value, json};

use super::{Changes, Error, Health, Reading, Receipt, Reply, RunReport, SessionSummary, Shown, StepReport, word};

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
        write!(f, "{}: {}", word(&self.code), self.message)?;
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

/// Without the characters by which text could take over a terminal.
fn inert(text: &str) -> String {
    text.replace(|character: char| character.is_control() && !matches!(character, '\n' | '\t'), "\u{fffd}")
}

impl Display for Changes {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}{}", self.branch, self.path, self.uncommitted.map_or("", |_| ", not all committed"))?;
        for file in &self.files {
            let counts =
                file.added.zip(file.removed).map_or("binary".into(), |(added, removed)| format!("+{added} -{removed}"));
            write!(f, "\n  {} {counts}", inert(&file.path))?;
        }
        self.omitted_files.iter().try_for_each(|more| write!(f, "\n  and {more} more"))
    }
}

impl StepReport {
    pub fn title(&self) -> String {
        self.item.as_ref().map_or(self.id.clone(), |item| format!("{} ({item:.80})", self.id))
    }

    fn standing(&self) -> String {
        let time = self.seconds.map(|seconds| format!(" in {seconds:.1} s")).unwrap_or_default();
        inert(&format!("{:11} {}{time}", word(&self.status), self.title()).replace('\n', " "))
    }

    /// With the first line of its message, and what it is asking.
    pub fn headline(&self) -> String {
        let why = self.message.as_deref().and_then(|message| message.lines().next()).map(|line| format!(": {line}"));
        let asked = self.input.iter().flat_map(|input| input.text.lines()).map(|line| format!("\n  | {line}"));
        inert(&[self.standing()].into_iter().chain(why).chain(asked).collect::<String>())
    }
}

impl Display for RunReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for step in &self.steps {
            writeln!(f, "{}", step.standing())?;
            let changes = step.changes.as_ref().filter(|changes| changes.count() > 0).map(ToString::to_string);
            let asked = step.input.as_ref().map(|input| input.text.clone());
            let texts = [&step.message, &asked, &step.shown.output, &changes];
            // Behind a bar, a line cannot pass for a step's or for a command to the CI system.
            texts
                .into_iter()
                .flatten()
                .flat_map(|text| text.lines())
                .try_for_each(|line| writeln!(f, "  | {}", inert(line)))?;
        }
        write!(f, "run {}: {}", self.run_id, word(&self.status))?;
        self.hint.iter().try_for_each(|hint| write!(f, "\n{hint}"))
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
            Self::Address(address) => write!(f, "{}\n{}", address.url, address.hint),
            Self::Run(run) => run.fmt(f),
            Self::Runs(runs) if runs.is_empty() => f.write_str("no runs"),
            Self::Runs(runs) => {
                let line = |run: &RunReport| {
                    format!(
                        "{:.0} {:11} {} {}",
                        run.started_at.unwrap_or_default(),
                        word(&run.status),
                        run.run_id,
                        run.plan
                    )
                };
                one_a_line(f, &runs.iter().map(line).collect::<Vec<_>>())
            }
        }
    }
}
