//! Calls on shells, beside tmux.

use serde_json::{Value, json};

use crate::assert_has;
use crate::interfaces::{BESIDE, CLI, Interfaces, MCP, REST};
use crate::support::Yard;
use crate::table::{Samples, interfaces_row, percentile_row, ratio_row, turns};
use crate::tmux::Tmux;

pub fn echo() {
    let yard = Yard::new();
    let (mut ours, tmux) = (Interfaces::new(&yard), Tmux::start(&yard));
    let mut sides: [Samples; 4] = Default::default();
    for side in (0..500).flat_map(|round| turns(4, round)) {
        match side {
            BESIDE => assert!(sides[side].time(|| tmux.run("main", "echo hi")).contains("\nhi\n")),
            _ => assert_eq!(sides[side].time(|| ours.run(side, "echo hi")), "hi"),
        }
    }
    ratio_row("`echo hi`, MCP", &sides[MCP], "tmux", &sides[BESIDE], Some(0.33));
    ratio_row("`echo hi`, CLI", &sides[CLI], "tmux", &sides[BESIDE], None);
    ratio_row("`echo hi`, REST", &sides[REST], "over MCP", &sides[MCP], Some(1.3));
}

pub fn open() {
    let yard = Yard::new();
    let (mut client, tmux) = (yard.shell(), Tmux::start(&yard));
    let [mut ours, mut theirs]: [Samples; 2] = Default::default();
    for _ in 0..100 {
        let receipt = ours.time(|| {
            client.call("pty_open", json!({"session_name": "new"}));
            client.send_to("new", "echo hi")
        });
        assert_has!(receipt, {"output": "hi"});
        client.close("new");
        theirs.time(|| {
            tmux.open("new");
            tmux.run("new", "echo hi")
        });
        tmux.call(&["kill-session", "-t", "new"]);
    }
    ratio_row("Open a shell and run one command, MCP", &ours, "tmux", &theirs, Some(1.0));
}

pub fn handshake() {
    let yard = Yard::new();
    let [mut ours, mut version]: [Samples; 2] = Default::default();
    for _ in 0..200 {
        drop(ours.time(|| yard.connect()));
        version.time(|| yard.cli(&["--version"]));
    }
    ratio_row("Server start to handshake", &ours, "`ptyard --version`", &version, Some(5.0));
}

pub fn echo_beside_a_flood() {
    const FLOOD: &str = "yes 'INFO worker finished the request for /api/v1/items in 12 ms, status 200'";
    let yard = Yard::new();
    let (mut client, tmux) = (yard.shell(), Tmux::start(&yard));
    client.call("pty_open", json!({"session_name": "flood"}));
    tmux.open("flood");
    let [mut ours, mut theirs]: [Samples; 2] = Default::default();
    for _ in 0..10 {
        client.call("pty_send", json!({"session_id": "flood", "text": FLOOD, "until": "INFO"}));
        (0..100).for_each(|_| assert_eq!(ours.time(|| client.run("echo hi")), "hi"));
        let flood = client.sessions()[0]["last_operation"].clone();
        client.press("flood", &["C-c"]);
        client.result(flood);

        tmux.call(&[
            "send-keys",
            "-t",
            "flood",
            &format!("tmux wait-for -S begun; {FLOOD}"),
            "Enter",
            ";",
            "wait-for",
            "begun",
        ]);
        (0..100).for_each(|_| assert!(theirs.time(|| tmux.run("main", "echo hi")).contains("\nhi\n")));
        tmux.call(&["respawn-pane", "-k", "-t", "flood"]);
    }
    percentile_row("`echo hi` while another terminal floods, MCP, by p99", &ours, "tmux", &theirs, Some(1.0), 99);
}

pub fn input() {
    let yard = Yard::new();
    let mut ours = Interfaces::new(&yard);
    let line = "\ta line of a long here-document\n";
    let document = |bytes: usize| format!("cat > copy <<'EOF'\n{}EOF", line.repeat(bytes / line.len() - 1));
    let (large, small) = (document(1 << 20), document((1 << 20) / 10));
    yard.write("script", &large);
    let mut sides: [Samples; 4] = Default::default();
    let [mut tenth, mut question, mut echo]: [Samples; 3] = Default::default();
    for round in 0..50 {
        for side in turns(4, round) {
            match side {
                BESIDE => assert!(sides[side].time(|| yard.command("bash").arg("script").status().unwrap()).success()),
                _ => assert_eq!(sides[side].time(|| ours.run(side, &large)), ""),
            }
        }
        tenth.time(|| ours.run(MCP, &small));
        assert_has!(question.time(|| ours.mcp.send("read -p 'Name? '")), {"status": "needs_input"});
        ours.mcp.send("me");
        echo.time(|| ours.run(MCP, "echo hi"));
    }
    ratio_row("`read -p` to `needs_input`, MCP", &question, "our `echo hi`", &echo, None);
    ratio_row("A 1 MiB here-document, MCP", &sides[MCP], "a tenth of it", &tenth, Some(12.0));
    interfaces_row("A 1 MiB here-document", &sides[..BESIDE], "the same as a bash script", &sides[BESIDE]);
}

pub fn guard() {
    let yard = Yard::new();
    let line = "if [ -d \"$out/a\" ]; then rm -rf \"$out/a\" && git add $(ls src) | tee -a log; fi\n";
    let [mut large, mut small]: [Samples; 2] = Default::default();
    for _ in 0..11 {
        for (samples, bytes) in [(&mut large, 1 << 20), (&mut small, (1 << 20) / 10)] {
            let script = line.repeat(bytes / line.len());
            assert_eq!(samples.time(|| yard.cli_with_stdin(&["guard", "-"], &script)).stdout, b"allowed\n");
        }
    }
    ratio_row("Judging a 1 MiB script, CLI", &large, "a tenth of it", &small, Some(12.0));
}

/// A tool, its arguments, a part of its result, and the tmux command that comes nearest.
type Step = (&'static str, Value, &'static str, &'static str);

/// The life of a session, and the tools that need none. Those that tmux lacks are held against its cheapest command.
fn steps(id: &str) -> [Step; 11] {
    let (destructive, cheapest) = ("git reset --hard 2> /dev/null; echo hi", "has-session -t new");
    let run = "send-keys -t new 'echo hi; tmux wait-for -S done' Enter ; wait-for done ; capture-pane -p -t new";
    [
        (
            "pty_open",
            json!({"session_name": id}),
            "completed",
            "new-session -d -x 120 -y 40 -s new bash -i ; send-keys -t new 'tmux wait-for -S done' Enter ; wait-for done",
        ),
        ("pty_send", json!({"session_id": id, "text": "echo hi"}), "completed", run),
        ("pty_send", json!({"session_id": id, "text": destructive, "operation_id": id}), "refused", ""),
        (
            "pty_confirm",
            json!({"operation_id": id, "text": destructive, "justification": "no repository"}),
            "completed",
            run,
        ),
        ("pty_read", json!({"session_id": id, "screen": true}), "echo hi", "capture-pane -p -t new"),
        ("pty_key", json!({"session_id": id, "keys": ["C-l"]}), "completed", "send-keys -t new C-l"),
        ("op_result", json!({"operation_ids": [id]}), "completed", "capture-pane -p -t new"),
        ("pty_list", json!({}), "idle", "list-sessions"),
        ("doctor", json!({}), "daemon_pid", cheapest),
        ("open_ui", json!({}), "http://", cheapest),
        ("pty_close", json!({"session_id": id}), "closed", "kill-session -t new"),
    ]
}

pub fn every_tool() {
    for (others, label) in [(0, "1 session"), (497, "500 sessions")] {
        let yard = Yard::new();
        let (mut ours, tmux) = (Interfaces::new(&yard), Tmux::start(&yard));
        for other in 0..others {
            assert_has!(ours.mcp.call("pty_open", json!({})), {"status": "completed"});
            tmux.open(&format!("other-{other}"));
        }
        let mut rows: [[Samples; 4]; 11] = Default::default();
        for (round, side) in (0..50).flat_map(|round| turns(4, round)).enumerate() {
            for ((tool, arguments, expected, nearest), row) in steps(&format!("s{round}")).into_iter().zip(&mut rows) {
                if side != BESIDE {
                    let result = row[side].time(|| ours.call(side, tool, &arguments));
                    assert!(result.to_string().contains(expected), "{tool}: {result}");
                } else if !nearest.is_empty() {
                    row[side].time(|| tmux.line(nearest));
                }
            }
        }
        for ((tool, .., nearest), row) in
            steps("").into_iter().zip(rows).filter(|((.., nearest), _)| !nearest.is_empty())
        {
            let beside = format!("tmux `{}`", nearest.split(' ').next().unwrap());
            interfaces_row(&format!("`{tool}`, {label}"), &row[..BESIDE], &beside, &row[BESIDE]);
        }
    }
}
