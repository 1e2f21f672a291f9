//! The ptyard folder: its permissions, store, settings and logs.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::assert_has;
use crate::support::{Yard, assert_error, files_under};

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
    let (format, data) = (yard.state().join("receipts/format"), yard.state().join("receipts/db"));
    fs::write(&format, "99\n").unwrap();
    assert_error(&client.call("pty_open", json!({})), "storage", "format 99");
    fs::write(&format, "1\n").unwrap();
    fs::rename(&data, yard.home.join("db")).unwrap();
    assert_error(&client.call("pty_list", json!({})), "storage", "receipts");
    fs::rename(yard.home.join("db"), &data).unwrap();
    assert_has!(client.result("kept"), {"status": "completed"});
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
