//! Plans of shell steps. Each appends to a file, which is the outside truth about what ran.

use std::process::{Child, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::{PTYARD, Yard, assert_error, eventually, files_under, signal, statuses, text};

/// A step that notes that it has run, and then runs `command`.
fn step(id: &str, command: &str, more: &str) -> String {
    format!("[[step]]\nid = '{id}'\nrun = '''echo {id} >> runs; {command}'''\n{more}\n")
}

fn run(yard: &Yard, more: &[&str]) -> Value {
    yard.json(&[&["run", "plan.toml", "--run-id", "r"], more].concat())
}

fn start(yard: &Yard) -> Child {
    yard.command(PTYARD).args(["run", "plan.toml", "--run-id", "r", "--json"]).stdout(Stdio::piped()).spawn().unwrap()
}

fn finish(runner: Child) -> (Option<i32>, Value) {
    let output = runner.wait_with_output().unwrap();
    (output.status.code(), serde_json::from_slice(&output.stdout).unwrap())
}

fn runs(yard: &Yard) -> String {
    yard.read("runs").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_quickstart_passes_and_writes_its_reports() {
    let yard = Yard::new();
    let (plan, name) = (concat!(env!("CARGO_MANIFEST_DIR"), "/examples/quickstart.toml"), "name=$(id) <b>``` {{ x }}");
    let output = yard.cli(&["run", plan, "--var", name, "--junit", "out/junit.xml", "--summary", "out/summary.md"]);
    let (report, progress) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!(output.status.success() && report.contains("  | Hello, $(id) <b>``` {{ x }}\n"), "{report}{progress}");
    assert!(progress.contains("running     measure.2 (words)\n") && !progress.contains('\x1b'), "{progress}");
    assert!(yard.read("out/junit.xml").contains(r#"tests="5""#) && yard.read("out/junit.xml").contains("&lt;b&gt;"));
    assert!(yard.read("out/summary.md").contains("````text\nHello, $(id) <b>``` {{ x }}\n````"));
    assert!(yard.processes("holder").is_empty() && files_under(&yard.state().join("outputs")).is_empty());

    let listed = yard.json(&["runs"])["runs"][0].take();
    assert_has!(listed, {"status": "passed", "plan": plan});
    assert_eq!(
        yard.json(&["runs", text(&listed["run_id"])])["steps"][4]["output"],
        "## lines\n1\n\n## words\n6\n\n## bytes\n28"
    );
}

#[test]
fn a_failed_step_runs_again_only_when_asked_or_edited() {
    let yard = Yard::new();
    let plan = |second: &str| {
        let steps = [
            step("a", ":", ""),
            step("b", second, "needs = ['a']\nattempts = 2"),
            step("c", ":", "needs = ['b', 'd']"),
        ];
        yard.write(
            "plan.toml",
            &format!("concurrency = 1\n{}{}", steps.concat(), step("d", "exit 1", "needs = ['a']\nmay_fail = true")),
        );
    };
    plan("echo broken; exit 3");
    let failed = run(&yard, &[]);
    assert_eq!(statuses(&failed), "failed: passed failed skipped failed");
    assert_has!(failed["steps"][1], {"exit_code": 3, "output": "broken", "attempts": 2});
    assert!(run(&yard, &[]) == failed && yard.cli(&["run", "plan.toml", "--run-id", "r"]).status.code() == Some(1));
    assert_eq!(runs(&yard), "a b b d");
    assert_eq!(statuses(&run(&yard, &["--retry", "b"])), statuses(&failed));
    plan("echo mended");
    assert_eq!(statuses(&run(&yard, &[])), "passed: passed passed passed failed");
    assert_eq!(runs(&yard), "a b b d b b b c");

    assert_error(&run(&yard, &["--retry", "d"]), "invalid_argument", "build on");
    plan("echo changed");
    assert_error(&run(&yard, &[]), "conflict", "line 7");
    yard.write("plan.toml", &step("a", ":", ""));
    assert_error(&run(&yard, &[]), "conflict", "no longer");
    assert_eq!(statuses(&yard.json(&["run", "plan.toml"])), "passed: passed");
}

#[test]
fn a_run_outlives_its_runner_and_its_daemon_and_is_rejoined_over_mcp() {
    let yard = Yard::new();
    let (started, gate) = (yard.gate("started"), yard.gate("gate"));
    yard.write(
        "plan.toml",
        &[
            step("a", "echo > started; read < gate; seq 9000", ""),
            step("b", "wc -l < $PTYARD_OUTPUTS/a", "needs = ['a']"),
        ]
        .concat(),
    );
    let mut runner = start(&yard);
    started.reached();
    runner.kill().and_then(|()| runner.wait()).unwrap();
    let (mut client, request) =
        (yard.connect(), |timeout| json!({"path": "plan.toml", "run_id": "r", "timeout": timeout}));
    assert_eq!(statuses(&client.call("plan_run", request(0))), "running: running pending");
    assert_has!(client.sessions()[0], {"run_id": "r"});
    yard.kill_daemon();
    gate.open();
    assert_has!(yard.json(&["runs", "r"]), {"status": "paused"});
    let report = client.call("plan_run", request(100));
    assert!(
        report["steps"][0]["output"].as_str().unwrap().contains("omitted") && report["steps"][1]["output"] == "9000",
        "{report}"
    );
    assert_eq!(runs(&yard), "a b");
}

#[test]
fn an_unknown_step_waits_for_a_person() {
    let yard = Yard::new();
    let started = yard.gate("started");
    yard.write("plan.toml", &[step("a", "echo > started; sleep 1000", ""), step("b", ":", "needs = ['a']")].concat());
    let runner = start(&yard);
    started.reached();
    yard.kill_everything();
    let (code, report) = finish(runner);
    assert_eq!((code, statuses(&report).as_str()), (Some(4), "unknown: unknown skipped"));
    assert_eq!(statuses(&run(&yard, &["--retry", "*"])), "unknown: unknown skipped");
    assert_eq!(statuses(&run(&yard, &["--accept", "a"])), "passed: passed passed");
    assert_eq!(runs(&yard), "a b");
}

#[test]
fn nothing_hangs_and_nothing_is_left() {
    let yard = Yard::new();
    let steps = [
        step("slow", "setsid sleep 1000 & sleep 1000", "timeout = '500ms'"),
        step("stdin", "cat; setsid sleep 1000 &", ""),
        step("asks", "read -p 'Password: ' < /dev/tty", ""),
    ];
    yard.write("plan.toml", &steps.concat());
    let report = run(&yard, &[]);
    assert_eq!(statuses(&report), "failed: failed passed failed");
    assert_has!(report["steps"][0], {"reason": "timeout"});
    assert_has!(report["steps"][2], {"reason": "needs_input", "output": "Password: "});
    assert!(yard.programs().is_empty() && yard.connect().sessions().is_empty());
}

#[test]
fn a_signal_stops_the_run_and_is_recorded() {
    for stop in [Signal::INT, Signal::TERM] {
        let yard = Yard::new();
        let started = yard.gate("started");
        yard.write(
            "plan.toml",
            &format!(
                "concurrency = 1\n{}{}",
                step("a", "echo so far; echo > started; sleep 1000", "may_fail = true"),
                step("b", ":", "")
            ),
        );
        let runner = start(&yard);
        started.reached();
        signal(runner.id() as i32, stop);
        let (code, report) = finish(runner);
        assert_eq!((code, statuses(&report).as_str()), (Some(1), "failed: failed skipped"));
        assert_has!(yard.json(&["runs", "r"])["steps"][0], {"reason": "stopped"});
        assert!(text(&report["steps"][0]["output"]).starts_with("so far") && yard.programs().is_empty());
    }
}

#[test]
fn stopping_a_paused_run_keeps_what_had_ended_and_starts_nothing() {
    let yard = Yard::new();
    let (started, gate) = (yard.gate("started"), yard.gate("gate"));
    yard.write("plan.toml", &[step("a", "echo > started; read < gate", ""), step("b", ":", "needs = ['a']")].concat());
    let mut runner = start(&yard);
    started.reached();
    runner.kill().and_then(|()| runner.wait()).unwrap();
    yard.kill_daemon();
    gate.open();
    assert_has!(yard.connect().result("r/a/run-1"), {"exit_code": 0});
    assert_eq!(statuses(&run(&yard, &["--stop"])), "failed: passed skipped");
}

#[test]
fn concurrency_is_used_and_kept_to() {
    let yard = Yard::new();
    (0..6).for_each(|number| yard.write(format!("in/{number} x.txt"), ""));
    let gate = yard.gate("gate");
    let command = r#"touch in/new.txt; mkdir "$PTYARD_ITEM.on"; ls -d in/*.on | wc -l >> at-once; flock gate.lock cat gate; rmdir "$PTYARD_ITEM.on""#;
    yard.write("plan.toml", &format!("concurrency = 3\n{}", step("each", command, "for_each_file = 'in/*.txt'")));
    let runner = start(&yard);
    for passed in 0..6 {
        eventually(|| {
            yard.count_lines("at-once") == 6.min(passed + 3)
                && yard.json(&["runs", "r"])["steps"].to_string().matches("passed").count() == passed
        });
        gate.open();
    }
    assert_has!(finish(runner).1["steps"][5], {"id": "each.6", "item": "in/5 x.txt", "status": "passed"});
    assert!(yard.read("at-once").lines().max() == Some("3") && run(&yard, &[])["steps"].as_array().unwrap().len() == 6);
}

#[test]
fn one_slot_is_one_run_and_shards_share_the_steps_out() {
    let yard = Yard::new();
    yard.write(
        "plan.toml",
        &[
            "[vars]\nx = 1\n".into(),
            step("a", ":", ""),
            step("b", ":", "needs = ['a']"),
            step("c", ":", "for_each = ['1', '2']"),
        ]
        .concat(),
    );
    // Long enough that the test does not straddle two.
    let slot = |more: &[&str]| yard.json(&[&["run", "plan.toml", "--slot", "366d"], more].concat());
    let both = std::thread::scope(|scope| {
        [scope.spawn(|| slot(&[])), scope.spawn(|| slot(&[]))].map(|call| call.join().unwrap())
    });
    assert!(both[0] == both[1] && yard.count_lines("runs") == 4, "{both:?}");
    assert!(slot(&["--var", "x=2"])["run_id"] != both[0]["run_id"] && yard.count_lines("runs") == 8);

    let ids = |shard| {
        run(&yard, &["--shard", shard])["steps"]
            .as_array()
            .unwrap()
            .iter()
            .map(|step| text(&step["id"]).to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!([ids("1/2"), ids("2/2")], [vec!["a", "b", "c.2"], vec!["c.1"]]);
    yard.write("plan.toml", &yard.read("plan.toml").replacen("[[step]]", &(step("first", ":", "") + "[[step]]"), 1));
    assert_eq!([ids("1/2"), ids("2/2")], [vec!["first", "c.1"], vec!["a", "b", "c.2"]]);
    assert_eq!(yard.count_lines("runs"), 13);
    assert_error(&run(&yard, &["--shard", "0/2"]), "invalid_argument", "1 to N");
}

#[test]
fn receipts_carry_a_run_to_another_machine() {
    let yard = Yard::new();
    yard.write(
        "plan.toml",
        &[step("a", "echo from a", ""), step("b", "test -e mended && cat $PTYARD_OUTPUTS/a", "needs = ['a']")].concat(),
    );
    assert_has!(run(&yard, &[]), {"status": "failed"});
    yard.cli(&["stop", "--all"]);
    let carry = "tar -cf receipts.tar -C ~/.ptyard state/receipts && rm -r ~/.ptyard && mkdir ~/.ptyard && tar -xf receipts.tar -C ~/.ptyard";
    assert!(yard.command("sh").args(["-c", carry]).status().unwrap().success());
    yard.write("mended", "");
    assert_has!(run(&yard, &["--retry", "*"])["steps"][1], {"status": "passed", "output": "from a"});
    assert_eq!(runs(&yard), "a b b");
}

#[test]
fn the_tripwire_covers_a_plan_and_only_a_person_can_lift_it() {
    let yard = Yard::new();
    yard.install("terraform", "#!/bin/sh\necho gone");
    let plan = |more| {
        yard.write(
            "plan.toml",
            &["[vars]\nverb = 'destroy'\n".into(), step("a", ":", ""), step("b", "terraform $PTYARD_VAR_verb", more)]
                .concat(),
        )
    };
    plan("");
    assert_error(&run(&yard, &[]), "refused", "line 9");
    plan("intended = true");
    assert_error(&yard.connect().call("plan_run", json!({"path": "plan.toml"})), "refused", "ptyard run");
    assert_has!(run(&yard, &["--dry-run"]), {"status": "valid"});
    assert_eq!(yard.count_lines("runs"), 0);
    assert_has!(run(&yard, &[])["steps"][1], {"output": "gone"});
}

#[test]
fn a_mistake_is_named_with_its_line_before_anything_runs() {
    let yard = Yard::new();
    let agent = |prompt: &str| format!("launcher = 'codex'\nprompt = '{prompt}'");
    for (rest, code, words) in [
        ("run = 'x'\nneed = ['a']".into(), "invalid_argument", "line 8"),
        ("run = 'x'\nneeds = ['c']".into(), "invalid_argument", "line 8 (needs): there is no step \"c\""),
        ("run = 'x'\nneeds = ['b']".into(), "invalid_argument", "a cycle: b needs b"),
        ("run = 'x'\ntimeout = 'soon'".into(), "invalid_argument", "such as \"90s\""),
        ("run = 'echo {{ steps.a.output }}'".into(), "invalid_argument", "line 7 (run): nothing is spliced"),
        ("run = 'x'\nworktree = 'a'".into(), "invalid_argument", "line 8 (worktree)"),
        ("run = 'x'\nfor_each_file = '*.none'".into(), "invalid_argument", "before any step runs"),
        ("run = 'echo $PTYARD_VAR_bug'".into(), "invalid_argument", "no variable \"bug\""),
        ("run = 'x'\nnetwork = false".into(), "invalid_argument", "line 8 (network)"),
        ("prompt = 'x'".into(), "invalid_argument", "needs a launcher"),
        (agent("{{ steps.a.output }}"), "invalid_argument", "the steps that this one needs"),
        (agent("{{ steps.a.diff }}") + "\nneeds = ['a']", "invalid_argument", "steps.a.output"),
        (agent("{{ vars.bug }}"), "invalid_argument", "line 8 (prompt)"),
        (agent("${#list}"), "invalid_argument", "{% raw %}"),
        (agent("x"), "preflight_failed", "line 7 (launcher)"),
        ("run = 'x'\ncwd = 'none'".into(), "preflight_failed", "line 8 (cwd)"),
        ("run = 'x'\nworktree = true".into(), "preflight_failed", "not in a git repository"),
    ] {
        yard.write("plan.toml", &format!("{}[[step]]\nid = 'b'\n{rest}", step("a", ":", "")));
        assert_error(&run(&yard, &[]), code, words);
    }
    assert_error(&run(&yard, &["--var", "typo=1"]), "invalid_argument", "no variable");
    assert_error(&yard.json(&["run", "/dev/zero"]), "invalid_argument", "not a file");
    assert!(yard.count_lines("runs") == 0 && yard.json(&["runs"])["runs"] == json!([]));

    yard.write("plan.toml", "\u{feff}\r\n[[step]]\r\nid = 'a'\r\nrun = '''\r\necho a\r\necho b\r\n'''\r\n");
    assert_has!(run(&yard, &[])["steps"][0], {"output": "a\nb"});
}
