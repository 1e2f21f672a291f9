//! A run's report as files for CI.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::api::{RunReport, StepReport, StepStatus, word};

pub fn junit(run: &RunReport) -> String {
    let case = |step: &StepReport| {
        let mut status = match step.status {
            StepStatus::Passed => TestCaseStatus::success(),
            StepStatus::Failed if !step.is_good_enough() => TestCaseStatus::non_success(NonSuccessKind::Failure),
            StepStatus::Failed | StepStatus::Skipped | StepStatus::Pending => TestCaseStatus::skipped(),
            _ => TestCaseStatus::non_success(NonSuccessKind::Error),
        };
        let message = step.message.as_deref().unwrap_or_default();
        status.set_type(step.reason.clone().unwrap_or(word(&step.status)));
        status.set_message(message.lines().next().unwrap_or_default()).set_description(message);
        let mut case = TestCase::new(step.title(), status);
        case.set_classname(&run.plan)
            .set_time(Duration::try_from_secs_f64(step.seconds.unwrap_or(0.0)).unwrap_or_default());
        case.set_system_out(step.shown.output.as_deref().unwrap_or_default());
        case
    };
    let (mut report, mut suite) = (Report::new(&run.run_id), TestSuite::new(&run.plan));
    suite.add_test_cases(run.steps.iter().map(case));
    report.add_test_suite(suite).to_string().expect("a string takes any write")
}

pub fn markdown(run: &RunReport) -> String {
    let mut page = format!("# Run {}: {}\n\n", escaped(&run.run_id), word(&run.status));
    page += "| Step | Status | Seconds | Tokens in / out | Files changed |\n|---|---|---|---|---|\n";
    for step in &run.steps {
        let cells = [
            Some(escaped(&step.title())),
            Some(escaped(
                &step.reason.as_ref().map_or(word(&step.status), |reason| format!("{} ({reason})", word(&step.status))),
            )),
            step.seconds.map(|seconds| format!("{seconds:.1}")),
            step.usage.map(|usage| format!("{} / {}", usage.input_tokens, usage.output_tokens)),
            step.changes.as_ref().map(|changes| changes.count().to_string()),
        ];
        page += &format!("| {} |\n", cells.map(Option::unwrap_or_default).join(" | "));
    }
    for step in &run.steps {
        let changes = step.changes.as_ref().filter(|changes| changes.count() > 0).map(ToString::to_string);
        let texts = [&step.message, &step.shown.output, &changes].into_iter().flatten().filter(|text| !text.is_empty());
        let blocks: String = texts.map(|text| fenced(text)).collect();
        if !blocks.is_empty() {
            page += &format!("\n## {}\n{blocks}", escaped(&step.title()));
        }
    }
    page
}

fn escaped(text: &str) -> String {
    let escape = |character: char| match character {
        _ if character.is_control() => " ".into(),
        _ if r"\`*_[]<>|&~#@!$".contains(character) => format!("\\{character}"),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}

/// In a fence that no line of it can close.
fn fenced(text: &str) -> String {
    let fence = "`".repeat(text.split(|character| character != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("\n{fence}text\n{text}\n{fence}\n")
}
