//! Memory and processor time.

use std::time::Duration;

use serde_json::json;

use crate::assert_has;
use crate::support::Yard;
use crate::support::mcp::Client;
use crate::table::{Samples, growth_row, ratio_row, size_row};

fn our_processes(yard: &Yard, client: &Client) -> Vec<i32> {
    [yard.processes("daemon"), yard.processes("holder"), vec![client.server.id() as i32]].concat()
}

/// A field of `/proc/PID/FILE`, summed over the daemon, the holders and the front end, in MB.
pub fn megabytes(yard: &Yard, client: &Client, file: &str, field: &str) -> f64 {
    our_processes(yard, client).iter().map(|pid| megabytes_of(*pid, file, field)).sum()
}

pub fn megabytes_of(pid: i32, file: &str, field: &str) -> f64 {
    let report = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    report.lines().find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB")?.parse::<f64>().ok()).unwrap()
        / 1000.0
}

fn processor_time(pid: i32) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let times = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    Duration::from_nanos(times.map(|times| times.split(' ').next().unwrap().parse::<u64>().unwrap()).sum())
}

struct Shells {
    count: usize,
    memory: f64,
    list: Samples,
    client: Client,
    _yard: Yard,
}

pub fn idle_shells() {
    /// Long enough to take in a round of housekeeping.
    const IDLE: Duration = Duration::from_secs(65);
    let [mut few, mut many] = [50, 500].map(|count| {
        let yard = Yard::new();
        let mut client = yard.connect();
        (0..count).for_each(|_| assert_has!(client.call("pty_open", json!({})), {"status": "completed"}));
        if count == 50 {
            let used = || our_processes(&yard, &client).into_iter().map(processor_time).sum::<Duration>();
            let before = used();
            std::thread::sleep(IDLE);
            let share = 100.0 * used().saturating_sub(before).div_duration_f64(IDLE);
            size_row("The share of one core of 50 idle shells, over 65 s", share, "%", Some(0.1));
        }
        yard.wait_for_rest(count);
        let memory = megabytes(&yard, &client, "smaps_rollup", "Pss:");
        Shells { count, memory, list: Samples::default(), client, _yard: yard }
    });
    for _ in 0..100 {
        for Shells { count, list, client, .. } in [&mut few, &mut many] {
            assert_eq!(list.time(|| client.sessions()).len(), *count);
        }
    }
    size_row("PSS with 50 idle shells, all our processes", few.memory, " MB", Some(45.0));
    growth_row("PSS with 500 idle shells", many.memory, "with 50", few.memory);
    ratio_row("`pty_list` of 500 idle shells, MCP", &many.list, "of 50", &few.list, Some(12.0));
}
