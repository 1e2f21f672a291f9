//! Floods, beside a bare PTY; and reading the log that they leave.

use std::io::{Read, Write};

use serde_json::json;

use crate::bare::Pty;
use crate::interfaces::{BESIDE, Interfaces, MCP};
use crate::resources::megabytes;
use crate::support::mcp::Client;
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

/// A shell with a log to print, and the times that this has taken there and bare.
struct Flood {
    client: Client,
    yard: Yard,
    count: usize,
    ours: Samples,
    bare: Samples,
}

impl Flood {
    fn of(unit: &str, bytes: usize) -> Self {
        let yard = Yard::new();
        let (client, count) = (yard.shell(), write_log(&yard, unit, bytes));
        Self { client, yard, count, ours: Samples::default(), bare: Samples::default() }
    }

    fn cat(&mut self, rounds: usize) {
        // Or the kernel would write out a larger flood's log during this one.
        rustix::fs::syncfs(std::fs::File::open(&self.yard.project).unwrap()).unwrap();
        for _ in 0..rounds {
            assert!(self.ours.time(|| self.client.run("cat log")).contains(&format!("{:08}", self.count)));
            self.bare.time(|| read_bare(&self.yard));
        }
    }

    fn peak(&self) -> f64 {
        megabytes(&self.yard, &self.client, "status", "VmHWM:")
    }
}

pub fn flood() {
    let mut peaks = [0.0_f64; 2];
    for (kind, unit) in KINDS {
        let [mut small, mut large, mut huge] = [1000, 50_000_000, 500_000_000].map(|bytes| Flood::of(unit, bytes));
        small.cat(100);
        // In turn, since the kernel's own speed drifts by a third.
        for _ in 0..5 {
            large.cat(4);
            huge.cat(1);
        }
        peaks = [peaks[0].max(large.peak()), peaks[1].max(huge.peak())];
        if unit.ends_with('\n') {
            let lines = format!("-{}", large.count + 1);
            let kept = large.client.call("pty_read", json!({"session_id": "sh", "lines": lines}));
            assert!(text(&kept["output"]).starts_with("00000001 "), "{kept}");
        }
        for (size, flood, target) in
            [("1 KB", &small, None), ("50 MB", &large, Some(1.5)), ("500 MB", &huge, Some(1.5))]
        {
            ratio_row(&format!("`cat` of {size}, {kind}, MCP"), &flood.ours, "a bare PTY read", &flood.bare, target);
        }
        ratio_row("The same", &huge.ours, "our 50 MB", &large.ours, Some(12.0));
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
