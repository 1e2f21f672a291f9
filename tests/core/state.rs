//! The ptyard folder: its permissions, store, settings and logs.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::{Yard, assert_error, files_under, text};

#[test]
fn state_is_for_its_owner_only_and_logs_hold_no_typed_text() {
    let yard = Yard::new().with_env("PTYARD_LOG", "trace").with_env("SOME_TOKEN", "inherited-value");
    fs::create_dir_all(yard.state()).unwrap();
    yard.shell().run("true typed-words");
    for path in files_under(&yard.state()).into_iter().chain([yard.state()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
    let outside_the_terminals_output = yard.stored(|path| path.extension().is_none_or(|extension| extension != "raw"));
    assert!(outside_the_terminals_output.contains("settled"));
    assert!(
        !outside_the_terminals_output.contains("typed-words")
            && !outside_the_terminals_output.contains("inherited-value")
    );
}

#[test]
fn a_path_too_long_for_a_socket_address_works() {
    let yard = Yard::new();
    let home = yard.home.join("long".repeat(50));
    assert_eq!(yard.with_env("PTYARD_HOME", home.display()).shell().run("echo hi"), "hi");
}

#[test]
fn a_store_that_is_newer_or_damaged_is_refused_and_left_alone() {
    let yard = Yard::new();
    let mut client = yard.connect();
    client.call("pty_open", json!({"session_name": "sh", "operation_id": "kept"}));
    yard.cli(&["stop", "--all"]);
    let store = yard.state().join("receipts");
    let format = yard.read(store.join("format"));
    fs::write(store.join("format"), "99\n").unwrap();
    assert_error(&client.call("pty_open", json!({})), "storage", "format 99");
    fs::write(store.join("format"), format).unwrap();
    for file in ["db", "journal"] {
        fs::rename(store.join(file), yard.home.join(file)).unwrap();
        assert_error(&client.call("pty_list", json!({})), "storage", file);
        fs::rename(yard.home.join(file), store.join(file)).unwrap();
    }
    assert_has!(client.result("kept"), {"status": "completed"});
}

#[test]
fn no_damage_to_the_store_lets_an_id_run_again() {
    let yard = Yard::new();
    let mut client = yard.shell();
    // Enough output for the first ones to have moved from the journal to sled.
    let command = "echo ran >> runs; printf %14000s | tr ' ' x";
    let send = |number: usize| json!({"session_id": "sh", "text": command, "operation_id": number.to_string()});
    (0..50).for_each(|number| assert_has!(client.call("pty_send", send(number)), {"exit_code": 0}));
    yard.cli(&["stop"]);
    let (store, copy) = (yard.state().join("receipts"), yard.home.join("copy"));
    fs::rename(&store, &copy).unwrap();
    assert_error(&client.call("pty_send", send(0)), "storage", "missing");

    for file in ["db", "journal"] {
        let whole = fs::read(copy.join(file)).unwrap();
        let used = whole.iter().rposition(|byte| *byte != 0).unwrap();
        let cut = |at: usize| whole[..at].to_vec();
        let overwritten = |at: usize| [&whole[..at], &[0xa5; 64], &whole[at + 64..]].concat();
        let mut refusals = 0;
        for damaged in (0..8).map(|eighth| used * eighth / 8).flat_map(|at| [cut(at), overwritten(at)]) {
            assert!(yard.command("cp").arg("-r").args([&copy, &store]).status().unwrap().success());
            fs::write(store.join(file), damaged).unwrap();
            for number in [0, 25, 49] {
                let result = client.call("pty_send", send(number));
                let is_refused = result["error"].is_object() && text(&result["error"]["message"]).contains("damaged");
                assert!(result["replayed"] == true || is_refused, "{result}");
                refusals += usize::from(is_refused);
            }
            yard.cli(&["stop"]);
            fs::remove_dir_all(&store).unwrap();
        }
        assert!(refusals > 0 && yard.count_lines("runs") == 50);
    }
    fs::rename(&copy, &store).unwrap();
    // What a kill leaves while the store is being opened is no damage.
    fs::write(store.join("snap.0000000000FFFFFF.generating"), "").unwrap();
    assert_has!(client.result("49"), {"status": "completed"});
}

/// Each folder in `fixtures/stores` has a store as some version left it, and what that version exported from it.
#[test]
fn stores_of_every_format_open_whole() {
    let mut opened = 0;
    for fixture in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/stores")).unwrap() {
        let (yard, fixture) = (Yard::new().with_env("PTYARD_RETENTION_SECONDS", u32::MAX), fixture.unwrap().path());
        fs::create_dir_all(yard.state()).unwrap();
        assert!(
            yard.command("tar")
                .arg("-xf")
                .arg(fixture.join("receipts.tar.gz"))
                .arg("-C")
                .arg(yard.state())
                .status()
                .unwrap()
                .success()
        );
        let mut client = yard.connect();
        let repeat = json!({"session_id": "sh", "text": "echo hi; (exit 3)", "operation_id": "command"});
        assert_has!(client.call("pty_send", repeat), {"replayed": true, "output": "hi", "exit_code": 3});
        assert_has!(client.result("unfinished"), {"status": "unknown"});

        let lines = |text: &str| text.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
        let (now, then) = (
            lines(&String::from_utf8(yard.cli(&["export"]).stdout).unwrap()),
            lines(&yard.read(fixture.join("export.jsonl"))),
        );
        assert_eq!(now.len(), then.len());
        for (now, then) in now.iter().zip(then).filter(|(_, then)| then["finished_at"].is_string()) {
            assert_has!(now, then);
        }
        opened += 1;
    }
    assert!(opened > 0);
}

#[test]
fn limits_come_from_the_config_and_a_broken_one_stops_only_new_work() {
    let yard = Yard::new();
    let config = yard.home.join(".ptyard/config.toml");
    yard.write(&config, "\u{feff}[limits]\r\n\r\nmax_sessions = 1\r\nmax_input_bytes = 10\r\n");
    let mut client = yard.shell();
    assert_error(&client.call("pty_open", json!({})), "too_large", "pty_close");
    assert_error(&client.send("echo 123456"), "too_large", "limit is 10");
    yard.write(&config, "[limits]\nmax_session = 1\n");
    assert_error(&client.send("true"), "invalid_argument", "line 2");
    assert_has!(client.close("sh"), {"outcome": "closed"});
}
