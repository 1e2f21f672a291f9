//! A store with 500 open sessions and 100,000 receipts, beside one that is nearly empty.

use serde_json::json;

use crate::assert_has;
use crate::resources::megabytes_of;
use crate::support::Yard;
use crate::support::mcp::Client;
use crate::table::{Samples, growth_row, ratio_row, row};

const SESSIONS: usize = 500;
const RECEIPTS: usize = 100_000;

/// Spread over the key space, as generated ids are.
fn id(number: usize) -> String {
    blake3::hash(&number.to_le_bytes()).to_hex()[..16].into()
}

fn send(client: &mut Client, session: &str, number: usize) {
    let request = json!({"session_id": session, "text": format!("echo {number}"), "operation_id": id(number)});
    assert_has!(client.call("pty_send", request), {"output": number.to_string()});
}

/// The daemon's memory in MB and its descriptors, and the same of the busiest holder.
fn footprint(yard: &Yard, holder: i32) -> [f64; 4] {
    let descriptors = |pid| std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() as f64;
    let both = |pid| [megabytes_of(pid, "status", "RssAnon:"), descriptors(pid)];
    [both(yard.processes("daemon")[0]), both(holder)].concat().try_into().unwrap()
}

pub fn many_receipts() {
    let (full, empty) = (Yard::new(), Yard::new());
    let mut clients = [full.shell(), empty.shell()];
    let holder = full.processes("holder")[0];
    for session in 1..SESSIONS {
        assert_has!(clients[0].call("pty_open", json!({"session_name": session.to_string()})), {"status": "completed"});
    }
    let (mut footprints, mut exports) = (Vec::new(), Vec::new());
    for number in 0..RECEIPTS {
        // Every other one goes to the same terminal.
        let session = if number % 2 == 0 { "sh".into() } else { (1 + number / 2 % (SESSIONS - 1)).to_string() };
        send(&mut clients[0], &session, number);
        footprints.extend(((number + 1) % (RECEIPTS / 4) == 0).then(|| footprint(&full, holder)));
        if [RECEIPTS / 10, RECEIPTS].contains(&(number + 1)) {
            let (memory, mut export) = (footprint(&full, holder)[0], Samples::default());
            (0..3).for_each(|_| assert!(export.time(|| full.cli(&["export"])).status.success()));
            exports.push((export, memory));
        }
    }
    send(&mut clients[1], "sh", 0);

    let [mut sends, mut look_ups, mut restarts]: [[Samples; 2]; 3] = Default::default();
    for round in 0..1000 {
        for (side, client) in clients.iter_mut().enumerate() {
            sends[side].time(|| send(client, "sh", RECEIPTS + round));
            let old = if side == 0 { round * 97 } else { 0 };
            assert_has!(look_ups[side].time(|| client.result(id(old))), {"output": old.to_string()});
        }
    }
    for _ in 0..21 {
        for (side, yard) in [&full, &empty].into_iter().enumerate() {
            yard.kill_daemon();
            restarts[side].time(|| clients[side].result(id(0)));
        }
    }
    for (work, [ours, beside], target) in
        [("`echo`", sends, Some(2.0)), ("A look-up", look_ups, Some(2.0)), ("A daemon's restart", restarts, Some(2.0))]
    {
        ratio_row(
            &format!("{work} with 500 sessions and 100,000 receipts, MCP"),
            &ours,
            "an empty store",
            &beside,
            target,
        );
    }
    ratio_row("`export` of 100,000 receipts, CLI", &exports[1].0, "of 10,000", &exports[0].0, Some(12.0));
    growth_row("The daemon's memory at 100,000 receipts", exports[1].1, "at 10,000", exports[0].1);
    for (column, what) in ["The daemon's MB", "Its descriptors", "A holder's MB", "Its descriptors"].iter().enumerate()
    {
        let figures = footprints.iter().map(|figures| format!("{:.1}", figures[column]).replace(".0", ""));
        let cells: Vec<String> = [what.to_string()].into_iter().chain(figures).collect();
        row(&["After this many receipts", "25,000", "50,000", "75,000", "100,000"], &cells);
    }
}
