//! Times ptyard beside tmux and the bare limit, in one run, and prints the table in `docs/performance.md`.
//!
//! Absolute times drift between machines, so every target is a ratio. The two
//! sides of a row take turns, so that both meet the same noise.

mod agents;
mod bare;
mod plans;
mod scale;
#[path = "../../tests/support/mod.rs"]
mod support;
mod terminals;

use std::time::{Duration, Instant};

fn main() {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!("| Work | ptyard, median / p99 | Beside | Median / p99 | Ratio | Target |\n|---|---|---|---|---|---|");
    let groups: [(&str, fn()); 16] = [
        ("codex", agents::codex),
        ("grok", agents::grok),
        ("composer", agents::composer),
        ("claude", agents::claude),
        ("echo", terminals::echo),
        ("open", terminals::open),
        ("handshake", terminals::handshake),
        ("flood", terminals::flood),
        ("read", terminals::read),
        ("input", terminals::input),
        ("attach", terminals::attach),
        ("guard", terminals::guard),
        ("plans", plans::shell_steps),
        ("memory", terminals::memory),
        ("scale", scale::many_receipts),
        ("tools", terminals::tool_list),
    ];
    for (name, group) in groups {
        if words.is_empty() || words.iter().any(|word| word == name) {
            group();
        }
    }
}

#[derive(Default)]
struct Samples(Vec<Duration>);

impl Samples {
    fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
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
}

impl std::fmt::Display for Samples {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let digits = if self.percentile_ms(50) < 20.0 { 2 } else { 0 };
        write!(f, "{:.digits$} / {:.digits$} ms", self.percentile_ms(50), self.percentile_ms(99))
    }
}

fn verdict(value: f64, limit: Option<f64>, unit: &str) -> String {
    limit.map_or(String::new(), |limit| format!("≤ {limit}{unit}{}", if value <= limit { "" } else { ", missed" }))
}

fn ratio_row(work: &str, ours: &Samples, beside: &str, theirs: &Samples, target: Option<f64>) {
    let ratio = ours.percentile_ms(50) / theirs.percentile_ms(50);
    println!(
        "| {work} (n={}) | {ours} | {beside} | {theirs} | {ratio:.2} | {} |",
        ours.0.len(),
        verdict(ratio, target, "")
    );
}

fn size_row(work: &str, size: f64, unit: &str, target: f64) {
    println!("| {work} | {size:.0}{unit} | | | | {} |", verdict(size, Some(target), unit));
}
