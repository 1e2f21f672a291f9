//! Times ptyard beside tmux and the bare limit, in one run, and prints the tables in `docs/performance.md`.
//!
//! Absolute times drift between machines, so every target is a ratio. The
//! sides of a row take turns, so that all meet the same noise.

mod agents;
mod bare;
mod interfaces;
mod model_costs;
mod output;
mod plans;
mod resources;
mod scale;
mod shells;
#[path = "../../tests/support/mod.rs"]
mod support;
mod table;
mod tmux;
mod viewers;

const GROUPS: &[(&str, fn())] = &[
    ("codex", agents::codex),
    ("grok", agents::grok),
    ("composer", agents::composer),
    ("claude", agents::claude),
    ("gemini", agents::gemini),
    ("opencode", agents::opencode),
    ("echo", shells::echo),
    ("open", shells::open),
    ("handshake", shells::handshake),
    ("contended", shells::echo_beside_a_flood),
    ("input", shells::input),
    ("guard", shells::guard),
    ("flood", output::flood),
    ("read", output::read),
    ("viewers", viewers::keystrokes_and_floods),
    ("plans", plans::shell_steps),
    ("idle", resources::idle_shells),
    ("scale", scale::many_receipts),
    ("tools", shells::every_tool),
    ("dialogs", agents::dialogs),
    ("model", model_costs::count),
];

fn main() {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if let Some(unknown) = words.iter().find(|word| GROUPS.iter().all(|(name, _)| name != word)) {
        panic!("{unknown} is none of {:?}", GROUPS.iter().map(|(name, _)| name).collect::<Vec<_>>());
    }
    for (name, group) in GROUPS {
        if words.is_empty() || words.iter().any(|word| word == name) {
            group();
        }
    }
}
