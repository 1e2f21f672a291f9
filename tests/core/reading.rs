//! `pty_read`, and output too long to show.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::mcp::Client;
use crate::support::{Yard, assert_error, files_under, text};

fn read(client: &mut Client, mut arguments: Value) -> Value {
    arguments["session_id"] = "sh".into();
    client.call("pty_read", arguments)
}

#[test]
fn reads_continue_from_the_last_read_or_send_and_can_be_repeated() {
    let yard = Yard::new();
    let (mut client, gate) = (yard.shell(), yard.gate("gate"));
    client.run("echo seen");
    assert_has!(read(&mut client, json!({})), {"output": "", "state": "idle"});
    let sent = client.call(
        "pty_send",
        json!({"session_id": "sh", "text": "echo one; read < gate; echo two; sleep 1000", "until": "one"}),
    );
    assert_has!(sent, {"status": "running", "output": "one"});
    let before = read(&mut client, json!({"screen": true}));
    assert!(text(&before["output"]).ends_with("\none"));
    assert_has!(read(&mut client, json!({"until": "two", "cursor": 0, "timeout": 0})), {"evidence": "timeout"});
    gate.open();
    assert_has!(read(&mut client, json!({"until": "two\n", "timeout": 100})), {"output": "two", "evidence": "until", "state": "busy"});
    assert_has!(read(&mut client, json!({"quiet": 0.05})), {"output": "", "evidence": "quiet"});
    for _ in 0..2 {
        assert_has!(read(&mut client, json!({"cursor": before["cursor"], "raw": true})), {"output": "two\r\n"});
    }
    assert_has!(read(&mut client, json!({"until": "^seen$", "cursor": 0, "timeout": 0})), {"evidence": "until"});
    assert_error(&read(&mut client, json!({"cursor": 999_999})), "invalid_argument", "past the end");
}

#[test]
fn what_is_left_out_of_long_output_can_be_fetched_even_after_the_close() {
    let yard = Yard::new();
    let mut client = yard.shell();
    let receipt = client.send("seq 200000");
    let output = text(&receipt["output"]);
    assert!(output.len() <= 6000 && output.starts_with("1\n2\n") && output.ends_with("\n200000"));
    client.close("sh");

    let omitted = read(&mut client, json!({"lines": receipt["omitted_ranges"][0], "max_chars": 2_000_000}));
    let whole: Vec<&str> = output
        .lines()
        .flat_map(|line| if line.starts_with('[') { text(&omitted["output"]) } else { line }.lines())
        .collect();
    assert!(whole.iter().map(|line| line.parse::<u32>().unwrap()).eq(1..=200_000));
    let again = client.call("op_result", json!({"operation_ids": [receipt["operation_id"]], "max_chars": 2_000_000}));
    assert!(text(&again["results"][0]["output"]) == whole.join("\n"));
    assert_has!(read(&mut client, json!({"grep": "^12345[67]$", "context": 1})), {"output": "123456-123455\n123457:123456\n123458:123457\n123459-123458", "state": "exited"});
    assert!(text(&read(&mut client, json!({"lines": "-3:"}))["output"]).contains("200000"));
}

#[test]
fn a_full_log_drops_its_oldest_part_and_says_so() {
    let yard = Yard::new().with_env("PTYARD_MAX_LOG_BYTES", 1 << 20);
    let mut client = yard.shell();
    let receipt = client.send("head -c 5000000 /dev/zero | tr '\\0' x; echo; echo last");
    assert!(
        text(&receipt["output"]).ends_with("x\nlast") && receipt["dropped_bytes"].as_u64() > Some(3_000_000),
        "{receipt}"
    );
    assert!(read(&mut client, json!({"lines": ":2"}))["dropped_bytes"].is_u64());
    let raw = files_under(&yard.state())
        .into_iter()
        .filter(|path| path.extension().is_some_and(|extension| extension == "raw"));
    assert!(raw.map(|path| path.metadata().unwrap().len()).sum::<u64>() <= 1 << 20);
}

#[test]
fn endless_output_is_bounded_and_can_be_interrupted() {
    let yard = Yard::new().with_env("PTYARD_MAX_LOG_BYTES", 4 << 20);
    let mut client = yard.shell();
    client.call("pty_open", json!({"session_name": "other"}));
    for flood in ["yes", "tr '\\0' x < /dev/zero", "cat /dev/urandom"] {
        let start = read(&mut client, json!({"screen": true}))["cursor"].as_u64().unwrap();
        let running = client.call("pty_send", json!({"session_id": "sh", "text": flood, "timeout": 0}));
        while read(&mut client, json!({"screen": true, "timeout": 100}))["cursor"].as_u64() < Some(start + (12 << 20)) {
            assert_has!(client.send_to("other", "echo hi"), {"output": "hi"});
        }
        client.press("sh", &["C-c"]);
        let receipt = client.result(running["operation_id"].clone());
        assert_has!(receipt, {"status": "completed", "exit_code": 130});
        assert!(receipt["dropped_bytes"].is_u64() && text(&receipt["output"]).chars().count() <= 6000, "{receipt}");
        assert_eq!(client.run("echo usable"), "usable");
    }
    for holder in yard.processes("holder") {
        let status = yard.read(format!("/proc/{holder}/status"));
        let kilobytes = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse::<u32>().ok());
        assert!(kilobytes.unwrap() < 6000, "{status}");
    }
}
