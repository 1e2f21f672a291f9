//! Floods, beside a bare PTY; and reading the log that they leave.

use std::io::{Read, Write};

use serde_json::json;

use crate::bare::Pty;
use crate::interfaces::{BESIDE, Interfaces, MCP};
use crate::resources::megabytes;
use crate::support::{Yard, text};
use crate::table::{Samples, growth_row, interfaces_row, ratio_row, size_row, turns};

/// What follows each number in a log.
pub const KINDS: [(&str, &str); 5] = [
    ("plain", " INFO worker finished the request for /api/v1/items in 12 ms, status 200\n"),
    ("coloured", " \x1b[32mINFO\x1b[0m worker finished \x1b[1;34m/api/v1/items\x1b[0m in \x1b[38;5;208m12\x1b[m ms\n"),
    ("non-ASCII", " ✔ 処理が完了しました à 12 ms, статус 200 🎉\n"),
    ("redrawn", " [=========>          ] fetching\x1b[K\n  12 of 97 crates\x1b[K\x1b[1A\r"),
    ("one line", r#"{"id":12,"name":"an item of a long array","tags":["a","b"]},"#),
];

/// Writes the file `log`, and gives its last number.
pub fn write_log(yard: &Yard, unit: &str, bytes: usize) -> usize {
    let mut log = std::io::BufWriter::new(std::fs::File::create(yard.project.join("log")).unwrap());
    let count = bytes / (unit.len() + 8);
    (1..=count).for_each(|number| write!(log, "{number:08}{unit}").unwrap());
    // Or the kernel would write it out during the timing.
    log.into_inner().unwrap().sync_all().unwrap();
    count
}

fn read_bare(yard: &Yard) {
    let (mut pty, mut buffer) = (Pty::spawn(yard, &["cat", "log"]), vec![0; 64 << 10]);
    while pty.output.read(&mut buffer).unwrap() > 0 {}
    pty.child.wait().unwrap();
}

/// Our times, the bare ones, and our peak memory.
fn cat(unit: &str, bytes: usize, rounds: usize) -> (Samples, Samples, f64) {
    let yard = Yard::new();
    let (mut client, count) = (yard.shell(), write_log(&yard, unit, bytes));
    let [mut ours, mut bare]: [Samples; 2] = Default::default();
    for _ in 0..rounds {
        assert!(ours.time(|| client.run("cat log")).contains(&format!("{count:08}")));
        bare.time(|| read_bare(&yard));
    }
    let peak = megabytes(&yard, &client, "status", "VmHWM:");
    if unit.ends_with('\n') && bytes == 50_000_000 {
        let kept = client.call("pty_read", json!({"session_id": "sh", "lines": format!("-{}", count + 1)}));
        assert!(text(&kept["output"]).starts_with("00000001 "), "{kept}");
    }
    (ours, bare, peak)
}

pub fn flood() {
    let mut peaks = [0.0_f64; 2];
    for (kind, unit) in KINDS {
        let [small, large, huge] =
            [(1000, 100), (50_000_000, 9), (500_000_000, 3)].map(|(bytes, rounds)| cat(unit, bytes, rounds));
        ratio_row(&format!("`cat` of 1 KB, {kind}, MCP"), &small.0, "a bare PTY read", &small.1, None);
        ratio_row(&format!("`cat` of 50 MB, {kind}, MCP"), &large.0, "a bare PTY read", &large.1, Some(1.5));
        ratio_row(&format!("`cat` of 500 MB, {kind}, MCP"), &huge.0, "a bare PTY read", &huge.1, Some(1.5));
        ratio_row("The same", &huge.0, "our 50 MB", &large.0, Some(12.0));
        peaks = [peaks[0].max(large.2), peaks[1].max(huge.2)];
    }
    size_row("Peak RSS in the 50 MB floods, all our processes", peaks[0], " MB", Some(40.0));
    growth_row("In the 500 MB floods", peaks[1], "in the 50 MB ones", peaks[0]);

    let yard = Yard::new();
    write_log(&yard, KINDS[0].1, 50_000_000);
    let (mut ours, mut sides) = (Interfaces::new(&yard), <[Samples; 4]>::default());
    for side in (0..5).flat_map(|round| turns(4, round)) {
        sides[side].time(|| if side == BESIDE { read_bare(&yard) } else { drop(ours.run(side, "cat log")) });
    }
    interfaces_row("`cat` of 50 MB, plain", &sides[..BESIDE], "a bare PTY read", &sides[BESIDE]);
}

pub fn read() {
    for (size, count, searches) in [("6 KB", 100, 100), ("200 MB", 3_400_000, 5)] {
        let yard = Yard::new();
        let mut ours = Interfaces::new(&yard);
        let lines = format!("seq -f '%.0f a line of a log, about as long as most of them are' {count}");
        ours.run(MCP, &format!("{lines} | tee log"));
        let pattern = format!("^{} ", count / 3);
        for (work, arguments, rounds, bare, shown) in [
            ("The last 50 lines", json!({"session_id": "sh", "lines": "-50:"}), 100, ["tail", "-n", "50"], 50),
            ("A search", json!({"session_id": "sh", "grep": pattern}), searches, ["grep", "-nC2", &pattern], 5),
        ] {
            let mut sides: [Samples; 4] = Default::default();
            for side in (0..rounds).flat_map(|round| turns(4, round)) {
                let output: String = sides[side].time(|| match side {
                    BESIDE => {
                        String::from_utf8(yard.command(bare[0]).args(&bare[1..]).arg("log").output().unwrap().stdout)
                            .unwrap()
                    }
                    _ => text(&ours.call(side, "pty_read", &arguments)["output"]).into(),
                });
                assert_eq!(output.lines().count(), shown);
            }
            interfaces_row(
                &format!("{work} of a {size} log"),
                &sides[..BESIDE],
                &format!("`{}`", bare[0]),
                &sides[BESIDE],
            );
        }
    }
}
