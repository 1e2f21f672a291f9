//! Our screen against tmux's, on recordings of real programs.

use std::path::Path;

use serde_json::json;

use crate::assert_has;
use crate::support::{Yard, files_under, text};

/// Plays `recording` in a terminal of ours and in tmux, and compares what they show.
fn assert_same_as_tmux(yard: &Yard, name: &str, recording: &Path) {
    // Replies to the recording's queries must not be echoed onto the screen. The title is set last, as a sign of the end.
    let play = format!(
        "stty raw -echo; cat '{}'; printf '\\033]2;played\\007'; echo > played; exec sleep 1000",
        recording.display()
    );
    let (mut client, played) = (yard.connect(), yard.gate("played"));
    client.begin("pty_open", json!({"session_name": "player", "command": "sh", "args": ["-c", play]}));
    played.reached();
    let ours = client.call("pty_read", json!({"session_id": "player", "screen": true}));
    client.close("player");

    let tmux = |args: &[&str]| {
        let output = yard
            .command("tmux")
            .args(["-u", "-f", "/dev/null", "-S", &format!("{name}.sock")])
            .args(args)
            .output()
            .unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    tmux(&["new-session", "-d", "-x", "120", "-y", "40", &play, ";", "set", "status", "off"]);
    played.reached();
    while tmux(&["display", "-p", "#{pane_title}"]) != "played\n" {}
    let theirs = tmux(&["capture-pane", "-p"]);
    tmux(&["kill-server"]);
    std::fs::remove_file(yard.project.join("played")).unwrap();

    let theirs: Vec<&str> = theirs.trim_end().lines().map(str::trim_end).collect();
    assert!(theirs.len() > 3, "{name} shows nothing");
    assert_eq!(text(&ours["output"]).lines().collect::<Vec<_>>(), theirs, "{name}");
}

#[test]
fn full_screen_programs() {
    let yard = Yard::new();
    let line =
        |number: usize| format!("{number}\tint 日本語_{number} = \"é {}\"; /* note */\n", "wide ".repeat(number % 40));
    yard.write("file.c", &(1..300).map(line).collect::<String>());
    let vim_keys =
        ["C-d", "C-d", "C-y", "d", "d", "O", "n", "e", "w", "Escape", "C-w", "v", "C-e", "C-w", "s", "G", "C-b", "x"];
    for (name, args, ready, keys) in [
        ("vim", &["-u", "NONE", "-N", "+syntax on", "+set number", "file.c"][..], "note", &vim_keys[..]),
        ("less", &["-N", "file.c"], "note", &["Space", "Down", "Up", "Up", "/", "w", "i", "Enter", "b", "Right"]),
        ("top", &["-d", "100"], "PID", &["z", "1", "c", "M"]),
    ] {
        let mut client = yard.connect();
        client.call("pty_open", json!({"session_name": name, "command": name, "args": args}));
        client.call("pty_read", json!({"session_id": name, "until": ready, "cursor": 0, "timeout": 100}));
        keys.iter().for_each(|key| assert_has!(client.press(name, &[key]), {"status": "completed"}));
        let recording =
            client.call("pty_read", json!({"session_id": name, "raw": true, "cursor": 0, "max_chars": 10_000_000}));
        client.close(name);
        yard.write(name, text(&recording["output"]));
        assert_same_as_tmux(&yard, name, &yard.project.join(name));
    }
}

#[test]
fn vendor_tuis() {
    let yard = Yard::new();
    let recordings = files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/screens"));
    assert!(recordings.len() >= 10);
    for (index, recording) in recordings.iter().enumerate() {
        assert_same_as_tmux(&yard, &format!("{index}-{}", recording.file_name().unwrap().display()), recording);
    }
}
