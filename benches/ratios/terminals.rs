//! Shells, beside tmux and a bare PTY.

use std::io::Read;

use serde_json::json;

use crate::bare::Pty;
use crate::support::http::Server;
use crate::support::mcp::Client;
use crate::support::{PTYARD, Yard, text};
use crate::{Samples, assert_has, ratio_row, size_row};

/// A tmux server of our own, already running, as the daemon is.
struct Tmux<'a>(&'a Yard);

impl<'a> Tmux<'a> {
    fn start(yard: &'a Yard) -> Self {
        let tmux = Self(yard);
        tmux.open("main");
        tmux
    }

    fn call(&self, args: &[&str]) -> String {
        let output = self.0.command("tmux").args(["-f", "/dev/null", "-S", "tmux.sock"]).args(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).into()
    }

    fn open(&self, name: &str) {
        self.call(&["new-session", "-d", "-x", "120", "-y", "40", "-s", name, "bash", "-i"]);
    }

    /// Types the command, waits for its end and captures the screen, in a single call.
    fn run(&self, name: &str, command: &str) -> String {
        let line = format!("{command}; tmux wait-for -S done");
        self.call(&[
            "send-keys",
            "-t",
            name,
            &line,
            "Enter",
            ";",
            "wait-for",
            "done",
            ";",
            "capture-pane",
            "-p",
            "-t",
            name,
        ])
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.call(&["kill-server"]);
    }
}

pub fn echo() {
    let yard = Yard::new();
    let (mut client, tmux) = (yard.shell(), Tmux::start(&yard));
    let server = Server::start(&yard);
    let (mut connection, request) = (server.connect(), json!({"text": "echo hi"}));
    let [mut mcp, mut rest, mut cli, mut theirs]: [Samples; 4] = Default::default();
    for _ in 0..500 {
        assert_eq!(mcp.time(|| client.run("echo hi")), "hi");
        assert_eq!(cli.time(|| yard.cli(&["send", "sh", "echo hi"])).stdout, b"hi\n");
        assert_eq!(rest.time(|| connection.post("/sessions/sh/send", &request)).1["output"], "hi");
        assert!(theirs.time(|| tmux.run("main", "echo hi")).contains("\nhi\n"));
    }
    ratio_row("`echo hi`, MCP", &mcp, "tmux", &theirs, Some(0.33));
    ratio_row("`echo hi`, CLI", &cli, "tmux", &theirs, None);
    ratio_row("`echo hi`, REST", &rest, "over MCP", &mcp, Some(1.3));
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

/// A field of `/proc/PID/FILE`, summed over the daemon, the holders and the front end, in MB.
fn megabytes(yard: &Yard, client: &Client, file: &str, field: &str) -> f64 {
    let pids = [yard.processes("daemon"), yard.processes("holder"), vec![client.server.id() as i32]].concat();
    pids.iter().map(|pid| megabytes_of(*pid, file, field)).sum()
}

pub fn megabytes_of(pid: i32, file: &str, field: &str) -> f64 {
    let report = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    report.lines().find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB")?.parse::<f64>().ok()).unwrap()
        / 1000.0
}

pub fn flood() {
    let yard = Yard::new();
    let mut client = yard.shell();
    for (kind, line) in [
        ("plain", "INFO worker finished the request for /api/v1/items in 12 ms, status 200"),
        (
            "coloured, non-ASCII",
            "\x1b[32m✔ INFO\x1b[0m 処理が完了しました \x1b[1;34m/api/v1/items\x1b[0m à 12 ms, status 200",
        ),
    ] {
        let count = 50_000_000 / (line.len() + 9);
        yard.write("log", &(1..=count).map(|number| format!("{number:07} {line}\n")).collect::<String>());
        let [mut ours, mut bare]: [Samples; 2] = Default::default();
        for _ in 0..7 {
            let output = ours.time(|| client.run("cat log"));
            assert!(output.lines().next_back().unwrap().starts_with(&format!("{count:07} ")));
            bare.time(|| {
                let (mut pty, mut buffer) = (Pty::spawn(&yard, &["cat", "log"]), vec![0; 64 << 10]);
                while pty.output.read(&mut buffer).unwrap() > 0 {}
                pty.child.wait().unwrap();
            });
        }
        let kept = client.call("pty_read", json!({"session_id": "sh", "lines": format!("-{}", count + 1)}));
        assert!(text(&kept["output"]).starts_with("0000001 "), "{kept}");
        ratio_row(&format!("`cat` of a 50 MB log, {kind}, MCP"), &ours, "a bare PTY read", &bare, Some(1.5));
    }
    size_row("Peak RSS in those floods, all our processes", megabytes(&yard, &client, "status", "VmHWM:"), " MB", 40.0);
}

pub fn read() {
    let yard = Yard::new();
    let mut client = yard.shell();
    client.call("pty_open", json!({"session_name": "small"}));
    let lines = |count: u32| format!("seq -f '%.0f a line of a log, about as long as most of them are' {count}");
    client.run(&lines(3_400_000));
    client.send_to("small", &lines(100));
    let [mut large, mut small, mut search, mut bare]: [Samples; 4] = Default::default();
    for _ in 0..300 {
        for (samples, name) in [(&mut large, "sh"), (&mut small, "small")] {
            let tail = samples.time(|| client.call("pty_read", json!({"session_id": name, "lines": "-50:"})));
            assert_eq!(text(&tail["output"]).lines().count(), 50);
        }
    }
    ratio_row("The last 50 lines of a 200 MB log, MCP", &large, "the same of a 6 KB log", &small, Some(1.25));
    let grep = format!("cat {}/terminals/*/output/*.raw | grep -c '^1234567 '", yard.state().display());
    for _ in 0..5 {
        let found = search.time(|| client.call("pty_read", json!({"session_id": "sh", "grep": "^1234567 "})));
        assert!(text(&found["output"]).contains(":1234567 "));
        bare.time(|| yard.command("sh").args(["-c", &grep]).output().unwrap());
    }
    ratio_row("A search of that log, MCP", &search, "`grep`", &bare, None);
}

pub fn input() {
    let yard = Yard::new();
    let mut client = yard.shell();
    let command = format!("cat > copy <<'EOF'\n{}EOF", "\ta line of a long here-document\n".repeat(32_000));
    yard.write("script", &command);
    let [mut long, mut script, mut question, mut echo]: [Samples; 4] = Default::default();
    for _ in 0..50 {
        long.time(|| client.run(&command));
        script.time(|| yard.command("bash").arg("script").output().unwrap());
        assert_has!(question.time(|| client.send("read -p 'Name? '")), {"status": "needs_input"});
        client.send("me");
        echo.time(|| client.run("echo hi"));
    }
    ratio_row("A 1 MB here-document, MCP", &long, "the same as a bash script", &script, None);
    ratio_row("`read -p` to `needs_input`, MCP", &question, "our `echo hi`", &echo, None);
}

pub fn attach() {
    let yard = Yard::new();
    let (mut client, _tmux) = (yard.shell(), Tmux::start(&yard));
    let mut viewers =
        [&[PTYARD, "attach", "sh"][..], &["tmux", "-S", "tmux.sock", "attach"]].map(|words| Pty::spawn(&yard, words));
    let await_byte = |viewer: &mut Pty, byte: u8| {
        let mut buffer = [0; 4096];
        while let length = viewer.output.read(&mut buffer).unwrap()
            && !buffer[..length].contains(&byte)
        {}
    };
    viewers.iter_mut().for_each(|viewer| await_byte(viewer, b'@'));
    let mut echoes: [Samples; 2] = Default::default();
    // Characters that no escape sequence or prompt has, each on a line of its own.
    for key in [b'^', b'_'].into_iter().cycle().take(400) {
        for (viewer, samples) in viewers.iter_mut().zip(&mut echoes) {
            viewer.press(0x15);
            std::thread::sleep(std::time::Duration::from_millis(10));
            samples.time(|| {
                viewer.press(key);
                await_byte(viewer, key);
            });
        }
    }
    ratio_row("An attached keystroke's echo", &echoes[0], "tmux", &echoes[1], Some(1.0));

    let [mut viewer, _] = viewers;
    viewer.child.kill().unwrap();
    client.close("sh");
    let mut client = yard.shell();
    client.call("pty_open", json!({"session_name": "unwatched"}));
    let mut viewer = Pty::spawn(&yard, &[PTYARD, "attach", "sh"]);
    std::thread::spawn(move || std::io::copy(&mut viewer.output, &mut std::io::sink()));
    yard.write(
        "log",
        &(0..600_000)
            .map(|number| {
                format!("{number:07} INFO worker finished the request for /api/v1/items in 12 ms, status 200\n")
            })
            .collect::<String>(),
    );
    let [mut watched, mut unwatched]: [Samples; 2] = Default::default();
    for _ in 0..7 {
        watched.time(|| client.run("cat log"));
        unwatched.time(|| client.send_to("unwatched", "cat log"));
    }
    ratio_row("A 50 MB flood with a viewer, MCP", &watched, "without", &unwatched, Some(1.2));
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

pub fn memory() {
    let yard = Yard::new();
    let mut client = yard.connect();
    for _ in 0..50 {
        assert_has!(client.call("pty_open", json!({})), {"status": "completed"});
    }
    size_row(
        "PSS with 50 idle shells, all our processes",
        megabytes(&yard, &client, "smaps_rollup", "Pss:"),
        " MB",
        45.0,
    );
}

pub fn tool_list() {
    let yard = Yard::new();
    let tools = yard.connect().request("tools/list", json!({}))["result"].to_string();
    size_row("`tools/list` with four launchers", tools.chars().count() as f64, " characters", 11_000.0);
}
