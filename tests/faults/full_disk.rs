//! The ptyard folder on a small disk of its own.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::assert_has;
use crate::support::{Yard, assert_error, text};

struct Disk(PathBuf);

impl Disk {
    fn under(yard: &Yard) -> Self {
        let folder = yard.home.join(".ptyard");
        fs::create_dir(&folder).unwrap();
        let mounted =
            Command::new("mount").args(["-t", "tmpfs", "-o", "size=48m", "tmpfs"]).arg(&folder).output().unwrap();
        assert!(mounted.status.success(), "this needs the mount namespace of scripts/test: {mounted:?}");
        Self(folder)
    }

    fn fill(&self) {
        let mut filler = fs::File::options().create(true).append(true).open(self.0.join("filler")).unwrap();
        while filler.write_all(&[0; 4096]).is_ok() {}
    }

    fn free(&self) {
        fs::remove_file(self.0.join("filler")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new(crate::support::PTYARD).env("PTYARD_HOME", &self.0).args(["stop", "--all"]).output();
        Command::new("umount").arg("--lazy").arg(&self.0).status().unwrap();
    }
}

#[test]
fn a_disk_that_something_else_fills_stops_only_new_work() {
    let yard = Yard::new();
    let disk = Disk::under(&yard);
    let (mut client, gate, drained) = (yard.shell(), yard.gate("gate"), yard.gate("drained"));
    client.call("pty_open", json!({"session_name": "other"}));
    let before = client.send("echo before");
    let job = "read < gate; seq 500000; echo > drained; exit 7";
    client.call("pty_send", json!({"session_id": "sh", "text": job, "operation_id": "job", "timeout": 0}));
    yard.kill_daemon();
    disk.fill();
    gate.open();
    drained.reached();

    let receipt = client.result("job");
    assert_has!(receipt, {"status": "completed", "exit_code": 7});
    assert!(text(&receipt["message"]).contains("disk was full"), "{receipt}");
    let request = json!({"session_id": "other", "text": "echo ran >> runs", "operation_id": "x"});
    assert_error(&client.call("pty_send", request.clone()), "storage", "Free some space");
    assert_error(&client.call("pty_open", json!({})), "storage", "Free some space");
    assert_has!(client.result(before["operation_id"].clone()), {"output": "before"});
    assert_has!(client.close("sh"), {"outcome": "closed"});

    // With the reserve gone too, a call may fail, but never without saying whether it had an effect.
    disk.fill();
    assert_error(&client.call("pty_send", request.clone()), "storage", "space");
    yard.kill_daemon();
    assert_error(&client.call("pty_send", request.clone()), "storage", "space");
    assert_eq!(yard.count_lines("runs"), 0);

    disk.free();
    assert_has!(client.call("pty_send", request), {"status": "completed", "replayed": null});
    assert_has!(client.result("job"), {"exit_code": 7});
    assert_eq!(yard.count_lines("runs"), 1);
}

#[test]
fn a_flood_leaves_room_for_its_receipt_and_says_what_it_lost() {
    let yard = Yard::new();
    let _disk = Disk::under(&yard);
    let mut client = yard.shell();
    let flood = client.send("head -c 60000000 /dev/zero | tr '\\0' x; (exit 3)");
    assert_has!(flood, {"status": "completed", "exit_code": 3});
    assert!(text(&flood["message"]).contains("disk was full"), "{flood}");
    assert!(
        client.call("pty_read", json!({"session_id": "sh", "lines": "-1:"}))["dropped_bytes"].as_u64()
            > Some(10_000_000)
    );
    assert_has!(client.close("sh"), {"outcome": "closed"});
}
