//! How a run is going, on stderr: a line for each change, and on a terminal a clock for each step under way.

use std::collections::HashMap;
use std::io::Write;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::api::{StepReport, StepStatus};

pub struct Progress {
    /// Shown before the first step.
    heading: Option<String>,
    is_quiet: bool,
    all: MultiProgress,
    under_way: HashMap<String, ProgressBar>,
    /// A call that is repeated hears of each step again.
    last_lines: HashMap<String, String>,
}

impl Progress {
    /// If it `is_quiet`, only what needs a person is shown.
    pub fn new(run_id: &str, is_quiet: bool) -> Self {
        let heading = Some(format!("run {run_id}"));
        Self { heading, is_quiet, all: MultiProgress::new(), under_way: HashMap::new(), last_lines: HashMap::new() }
    }

    pub fn show(&mut self, step: &StepReport) {
        let line = step.headline();
        let is_news = self.last_lines.insert(step.id.clone(), line.clone()).as_ref() != Some(&line);
        if !is_news || (self.is_quiet && step.status != StepStatus::NeedsInput) {
            return;
        }
        self.heading.take().into_iter().for_each(|heading| self.print(&heading));
        if self.all.is_hidden() || step.status != StepStatus::Running {
            self.under_way.remove(&step.id).inspect(|clock| clock.finish_and_clear());
            return self.print(&line);
        }
        let start = || {
            let style =
                ProgressStyle::with_template("{spinner} {elapsed:>4} {wide_msg}").expect("the template is valid");
            let clock = self.all.add(ProgressBar::new_spinner().with_style(style));
            clock.enable_steady_tick(Duration::from_millis(200));
            clock
        };
        self.under_way.entry(step.id.clone()).or_insert_with(start).set_message(line);
    }

    fn print(&self, line: &str) {
        // The run goes on whether or not anyone reads this.
        let _ = self.all.suspend(|| std::io::stderr().write_all(format!("{line}\n").as_bytes()));
    }
}
