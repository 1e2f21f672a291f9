//! The command line.

use std::process::Output;

use crate::assert_has;
use crate::support::{Yard, assert_error, is_running};

fn outcome(output: Output) -> (i32, String) {
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn stdout_is_the_output_and_the_exit_status_is_the_verdict() {
    let yard = Yard::new();
    for (args, status, stdout) in [
        (&["open", "sh"][..], 0, "sh\n"),
        (&["send", "sh", "echo hi", "--operation-id", "x"], 0, "hi\n"),
        (&["send", "--session-id", "sh", "--text", "echo no; (exit 3)"], 1, "no\n"),
        (&["result", "x"], 0, "hi\n"),
        (&["read", "sh", "--grep", "^hi$", "--context", "0", "--lines", "-50:"], 0, "2:hi\n"),
        (&["send", "missing", "true"], 2, ""),
        (&["send", "sh", "true", "--nonsense"], 2, ""),
        (&["send", "sh", "sleep 1000", "--timeout", "0"], 3, ""),
        (&["close", "sh", "--signal", "kill"], 0, "closed\n"),
        (&["close", "sh"], 0, "already_closed\n"),
        (&["list"], 0, "no sessions\n"),
    ] {
        assert_eq!(outcome(yard.cli(args)), (status, stdout.into()), "{args:?}");
    }
}

#[test]
fn arguments_of_every_shape_reach_the_tool() {
    let yard = Yard::new();
    yard.cli(&["open", "sh"]);
    assert_has!(yard.json(&["send", "sh", "echo a", "--enter=false"]), {"status": "completed"});
    yard.cli(&["key", "sh", "b", "c"]);
    assert_eq!(outcome(yard.cli_with_stdin(&["send", "sh", "-"], "\u{feff}d\r\necho e\r\n")), (0, "abcd\ne\n".into()));
    yard.cli(&["open", "once", "bash", "--env", "A=1", "--operation-id", "o", "--", "-c", "echo $A"]);
    assert_has!(yard.json(&["result", "o"])["results"][0], {"output": "1"});
    assert_error(&yard.json(&["agent", "nobody", "hi"]), "not_found", "codex");
}

#[test]
fn doctor_reports_and_stop_leaves_terminals_unless_told() {
    let mut yard = Yard::new();
    let shell: i32 = yard.shell().run("echo $$").parse().unwrap();
    // So that no agent CLI of this machine's is found.
    yard.env.insert("PATH".into(), yard.bin.display().to_string());
    let health = yard.json(&["doctor"]);
    let daemon = yard.processes("daemon")[0];
    assert_has!(health, {"version": env!("CARGO_PKG_VERSION"), "daemon_pid": daemon});
    assert_has!(health["store"], {"ok": true, "format": 2, "sessions": 1});
    assert_has!(health["launchers"][1], {"name": "codex", "ok": false});

    assert_has!(yard.json(&["stop"]), {"stopped": true});
    assert!(!is_running(daemon));
    assert_has!(yard.json(&["stop"]), {"stopped": false});
    assert!(is_running(shell));
    assert_has!(yard.json(&["stop", "--all"]), {"closed": 1});
    assert!(!is_running(shell));
}
