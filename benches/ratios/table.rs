//! Samples, and the Markdown rows that they make.

use std::cell::Cell;
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Samples(pub Vec<Duration>);

impl Samples {
    pub fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let result = work();
        self.0.push(began.elapsed());
        result
    }

    fn percentile_ms(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort();
        sorted[sorted.len() * percent / 100].as_secs_f64() * 1000.0
    }

    fn over(&self, other: &Self, percent: usize) -> f64 {
        self.percentile_ms(percent) / other.percentile_ms(percent)
    }
}

impl std::fmt::Display for Samples {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let digits = if self.percentile_ms(50) < 20.0 { 2 } else { 0 };
        write!(f, "{:.digits$} / {:.digits$}", self.percentile_ms(50), self.percentile_ms(99))
    }
}

/// The sides of a round in an order that changes, since each one leaves the caches cold and some work running.
pub fn turns(sides: usize, round: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..sides).collect();
    order.sort_by_key(|side| *blake3::hash(format!("{round} {side}").as_bytes()).as_bytes());
    order
}

/// Starts a new table if the last row had other columns.
pub fn row(heads: &'static [&'static str], cells: &[String]) {
    thread_local!(static LAST: Cell<&'static [&'static str]> = const { Cell::new(&[]) });
    if LAST.replace(heads) != heads {
        println!("\n| {} |\n|{}", heads.join(" | "), "---|".repeat(heads.len()));
    }
    println!("| {} |", cells.join(" | "));
}

const RATIOS: &[&str] = &["Work", "ptyard, ms", "Beside", "ms", "Ratio", "Target"];

fn verdict(value: f64, limit: Option<f64>, unit: &str) -> String {
    limit.map_or(String::new(), |limit| format!("≤ {limit}{unit}{}", if value <= limit { "" } else { ", missed" }))
}

pub fn ratio_row(work: &str, ours: &Samples, beside: &str, theirs: &Samples, target: Option<f64>) {
    percentile_row(work, ours, beside, theirs, target, 50);
}

pub fn percentile_row(work: &str, ours: &Samples, beside: &str, theirs: &Samples, target: Option<f64>, percent: usize) {
    let (work, ratio) = (format!("{work} (n={})", ours.0.len()), ours.over(theirs, percent));
    row(
        RATIOS,
        &[work, ours.to_string(), beside.into(), theirs.to_string(), format!("{ratio:.2}"), verdict(ratio, target, "")],
    );
}

pub fn size_row(work: &str, size: f64, unit: &str, target: Option<f64>) {
    let (digits, blank) = (if size < 1.0 { 3 } else { 0 }, String::new);
    row(
        RATIOS,
        &[work.into(), format!("{size:.digits$}{unit}"), blank(), blank(), blank(), verdict(size, target, unit)],
    );
}

/// Memory, beside that for a tenth of the work.
pub fn growth_row(work: &str, megabytes: f64, beside: &str, theirs: f64) {
    let (ratio, size) = (megabytes / theirs, |megabytes| format!("{megabytes:.0} MB"));
    row(
        RATIOS,
        &[
            work.into(),
            size(megabytes),
            beside.into(),
            size(theirs),
            format!("{ratio:.2}"),
            verdict(ratio, Some(12.0), ""),
        ],
    );
}

/// The same work through MCP, the CLI and REST.
pub fn interfaces_row(work: &str, ours: &[Samples], beside: &str, theirs: &Samples) {
    let mut cells = vec![format!("{work} (n={})", ours[0].0.len())];
    cells.extend(ours.iter().map(|ours| format!("{ours}, {:.2} ×", ours.over(theirs, 50))));
    cells.extend([beside.into(), theirs.to_string()]);
    row(&["Work", "MCP, ms", "CLI, ms", "REST, ms", "Beside", "ms"], &cells);
}
