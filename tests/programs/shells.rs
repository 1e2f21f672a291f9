//! What must hold in every shell that gives exit codes.

use serde_json::json;

use crate::assert_has;
use crate::support::mcp::Client;
use crate::support::{Yard, assert_error, files_under, is_running, text};

/// Runs each of the listed tests in each shell.
macro_rules! in_every_shell {
    ($($test:ident),+ $(,)?) => {
        in_every_shell!(@shells [bash, zsh, fish, dash] [$($test),+]);
    };
    (@shells [$($shell:ident),+] $tests:tt) => { $(mod $shell { in_every_shell!(@tests $shell $tests); })+ };
    (@tests $shell:ident [$($test:ident),+]) => { $(#[test] fn $test() { super::$test(stringify!($shell)); })+ };
}

in_every_shell!(
    commands_run_unaltered_and_output_is_exact,
    silence_is_not_completion,
    a_block_is_one_unit,
    imitated_prompts_and_marks_decide_nothing,
    the_users_own_files_apply_and_stay_untouched,
    unfinished_syntax_leaves_the_terminal_usable,
    large_input_arrives_exactly,
    questions_need_input_of_the_right_kind,
    queries_are_answered_and_unread_replies_do_no_harm,
    pagers_are_off,
    jobs_live_until_the_close,
    concurrent_sends_get_only_their_own_output,
    steered_input_is_reported_truthfully,
    a_thousand_mixed_commands_under_load,
);

fn commands_run_unaltered_and_output_is_exact(shell: &str) {
    let yard = Yard::new();
    let mut client = yard.shell_of(shell);
    let status = if shell == "fish" { "echo $status" } else { "echo $?" };
    for (command, output, exit_code) in [
        ("echo hi # comment", "hi", 0),
        ("sh -c 'exit 42';", "", 42),
        (status, "42", 0),
        ("false", "", 1),
        ("# only a comment", "", 0),
        ("", "", 0),
        ("echo \"hi!\" 'a!b' \"it's\"", "hi! a!b it's", 0),
        ("echo one\n\necho two\nfalse", "one\ntwo", 1),
        ("printf 'no newline'", "no newline", 0),
        ("printf '\\n\\na\\tb  \\r\\n'", "\n\na\tb  ", 0),
        ("printf '%0300d\\n' 7", &format!("{:0300}", 7), 0),
        ("printf '\\346\\227'; sleep 0.01; printf '\\245\\n'", "日", 0),
        ("printf '10%%\\r100%%\\n'", "100%", 0),
        ("printf 'a 1\\nb 1\\n\\033[2Aa 2\\nb 2\\n'", "a 2\nb 2", 0),
        (&format!("echo {}", "wrapped ".repeat(40)), "wrapped ".repeat(40).trim_end(), 0),
    ] {
        assert_has!(client.send(command), {"status": "completed", "evidence": "mark", "output": output, "exit_code": exit_code});
    }
    if shell != "fish" {
        assert_eq!(client.run("cat <<'EOF'\n\t$x 日本語\nEOF"), "\t$x 日本語");
    }
    let last = client.send("sh -c 'echo oops >&2'; exit 9");
    assert_has!(last, {"status": "completed", "exit_code": 9});
    assert!(text(&last["output"]).starts_with("oops"));
    assert_has!(client.call("pty_read", json!({"session_id": "sh"})), {"state": "exited", "exit_code": 9});
}

fn start(client: &mut Client, command: &str, until: &str) -> serde_json::Value {
    let running = client.call("pty_send", json!({"session_id": "sh", "text": command, "until": until, "timeout": 100}));
    assert_has!(running, {"status": "running", "evidence": "until"});
    running["operation_id"].clone()
}

fn silence_is_not_completion(shell: &str) {
    let yard = Yard::new();
    let mut client = yard.shell_of(shell);
    let builtin_loop = if shell == "fish" { "while true; end" } else { "while :; do :; done" };
    let looping = client
        .call("pty_send", json!({"session_id": "sh", "text": format!("echo on; {builtin_loop}"), "until": "on\n"}));
    assert_has!(client.call("pty_read", json!({"session_id": "sh", "quiet": 0.3})), {"state": "busy", "evidence": "quiet"});
    client.press("sh", &["C-c"]);
    assert_has!(client.result(looping["operation_id"].clone()), {"status": "completed"});

    let sleeping = start(&mut client, "sh -c 'echo on; exec sleep 1000'", "on");
    client.press("sh", &["C-c"]);
    assert_has!(client.result(sleeping), {"status": "completed", "exit_code": 130});
    client.press("sh", &["C-c"]);
    assert_eq!(client.run("echo after"), "after");
}

fn a_block_is_one_unit(shell: &str) {
    let yard = Yard::new();
    let mut client = yard.shell_of(shell);
    for padding in [String::new(), format!("# {}\n", "long ".repeat(1000))] {
        let block = start(&mut client, &format!("{padding}sh -c 'echo on; exec sleep 1000'\ntouch later"), "^on$");
        client.press("sh", &["C-c"]);
        assert_ne!(client.result(block)["exit_code"], 0);
        assert_ne!(client.send(&format!("{padding}touch later\n)\ntrue"))["exit_code"], 0);
        assert!(!yard.project.join("later").exists());
        if shell != "fish" {
            client.run("set -e");
            assert_has!(client.send(&format!("{padding}test -f nope && echo found")), {"evidence": "mark", "exit_code": 1});
            client.run("set +e");
        }
    }
    if shell != "fish" {
        client.run("set -x");
        assert!(!client.run("echo hi").contains("7770"));
    }
}

fn imitated_prompts_and_marks_decide_nothing(shell: &str) {
    let yard = Yard::new();
    let (mut client, gate) = (yard.shell_of(shell), yard.gate("gate"));
    client.send("echo '");
    let replay = format!(
        "cat {}/terminals/*/output/*.raw > log; cat log; printf '\\nREPLAYED\\n\\033]133;D;0\\007$ '; cat gate; sh -c 'exit 5'",
        yard.state().display()
    );
    let replaying = start(&mut client, &replay, "^REPLAYED\n");
    assert_has!(client.call("pty_read", json!({"session_id": "sh", "quiet": 0.1})), {"state": "busy"});
    gate.open();
    assert_has!(client.result(replaying), {"status": "completed", "exit_code": 5});
}

fn the_users_own_files_apply_and_stay_untouched(shell: &str) {
    let yard = Yard::new();
    let posix = "set -u\nalias greet='echo hello'\nPATH=/own:$PATH\nexport PAGER=less\nHISTFILE=~/history\nPS1=\n";
    let (file, settings, changes) = match shell {
        "bash" => (".bashrc", format!("{posix}PROMPT_COMMAND='echo hook; PS1=$RANDOM; history -a'"), &["unset PROMPT_COMMAND"][..]),
        "zsh" => (".zshrc", format!("{posix}SAVEHIST=9; setopt inc_append_history; bindkey -v\nprecmd() {{ echo hook; PS1=$RANDOM }}"), &["PS1=x"][..]),
        "dash" => (".shrc", posix.into(), &["PS1=\"(venv) $PS1\"", "PS1='x> '"][..]),
        _ => (
            ".config/fish/config.fish",
            "alias greet='echo hello'\nset PATH /own $PATH\nset -x PAGER less\nfish_vi_key_bindings\nfunction fish_prompt; random; end".into(),
            &["function fish_prompt; end"][..],
        ),
    };
    let path = yard.home.join(file);
    yard.write(&path, &settings);
    let yard = yard.with_env("ENV", path.display());
    let mut client = yard.shell_of(shell);
    let reload = format!(". {}", path.display());
    assert_eq!(client.run("greet; printenv PAGER; printenv PATH | cut -d: -f1"), "hello\ncat\n/own");
    for change in [reload.as_str()].iter().chain(changes) {
        assert_has!(client.send(change), {"status": "completed", "evidence": "mark"});
        assert_has!(client.send("echo secret-word; false"), {"output": "secret-word", "exit_code": 1});
    }
    client.send("exit");
    assert_eq!(yard.read(path), settings);
    let users_files = files_under(&yard.home).into_iter().filter(|path| !path.starts_with(yard.state()));
    assert!(
        users_files.filter_map(|path| std::fs::read_to_string(path).ok()).all(|text| !text.contains("secret-word"))
    );
}

fn unfinished_syntax_leaves_the_terminal_usable(shell: &str) {
    let yard = Yard::new();
    let mut client = yard.shell_of(shell);
    for command in ["echo 'open", "cd .\necho 'open", "if true", "echo a |", "echo )"] {
        let receipt = client.send(command);
        let is_syntax_error = receipt["exit_code"].as_i64() > Some(0) && receipt["output"] != "";
        assert!(receipt["reason"] == "unfinished_syntax" || is_syntax_error, "{command}: {receipt}");
        assert_eq!(client.run("echo usable"), "usable");
    }
}

fn large_input_arrives_exactly(shell: &str) {
    let yard = Yard::new();
    let mut client = yard.shell_of(shell);
    let line = "\tline with \"quotes\", $signs, !! and 日本語\n";
    for document in [line.repeat(3), line.repeat(1300), "x".repeat(5000) + "\n", line.repeat(1_040_000 / line.len())] {
        let command = if shell == "fish" {
            format!("printf %s '{document}' > copy")
        } else {
            format!("cat > copy <<'EOF'\n{document}EOF")
        };
        assert_eq!(client.run(&command), "");
        assert!(yard.read("copy") == document);
    }
    assert_error(&client.send(&"#".repeat((1 << 20) + 1)), "too_large", "limit");
    client.send("cat > copy");
    assert_error(&client.send(&"x".repeat(5000)), "too_large", "4095");
}

fn questions_need_input_of_the_right_kind(shell: &str) {
    let yard = Yard::new();
    let mut client = yard.shell_of(shell);
    let own_read = match shell {
        "zsh" => "read 'name?Name? '; echo got $name",
        "fish" => "read -P 'Name? ' name; echo got $name",
        _ => "read -p 'Name? ' name; echo got $name",
    };
    let asking = client.send(own_read);
    assert_has!(asking, {"status": "needs_input", "input": {"kind": "line", "text": "Name? "}});
    assert_has!(client.send("bob"), {"status": "completed", "exit_code": 0, "output": "got bob"});
    assert_has!(client.result(asking["operation_id"].clone()), {"status": "completed", "exit_code": 0});

    client.send("bash -c 'read -n1 -p \"Keep? \" a; read -p \"Delete all? \" b; echo $a$b'");
    assert_has!(client.send("n"), {"status": "needs_input"});
    assert_has!(client.send("no"), {"output": "nno"});

    assert_has!(client.send("python3 -c 'import getpass; print(len(getpass.getpass()))'")["input"], {"kind": "password"});
    assert_has!(client.send("hunter2hunter2"), {"output": "14", "exit_code": 0});
    assert!(!yard.stored(|_| true).contains("hunter2"));

    yard.write("file", &"line\n".repeat(100));
    for (program, quit) in [("less file", "q"), ("vim -u NONE file", ":q")] {
        let opened = client.send(program);
        assert_has!(opened["input"], {"kind": "screen"});
        assert!(text(&opened["output"]).starts_with("line\nline\n"), "{opened}");
        client.call("pty_send", json!({"session_id": "sh", "text": quit, "enter": quit != "q"}));
        assert_has!(client.result(opened["operation_id"].clone()), {"status": "completed", "exit_code": 0});
    }
}

fn queries_are_answered_and_unread_replies_do_no_harm(shell: &str) {
    let yard = Yard::new();
    let mut client = yard.shell_of(shell);
    yard.write(
        "ask",
        r"stty -echo; printf 'ab\e['; sleep 0.01; printf 6n; IFS=';' read -rdR row col; stty echo; echo $col",
    );
    assert_eq!(client.run("bash ask"), "ab3");
    for query in [r"\033[c", r"\033[>q", r"\033]11;?\007"] {
        client.send(&format!("printf '{query}'"));
        assert_eq!(client.run("echo clean"), "clean");
    }
}

fn pagers_are_off(shell: &str) {
    let yard = Yard::new();
    yard.write("make-history", "git init -q; for n in $(seq 200); do git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m \"commit $n\"; done");
    yard.write(yard.home.join(".gitconfig"), "[core]\npager = less\n");
    let mut client = yard.shell_of(shell);
    client.run("sh make-history");
    assert!(client.run("git log").ends_with("commit 1"));
}

fn jobs_live_until_the_close(shell: &str) {
    let yard = Yard::new();
    let (mut client, started) = (yard.shell_of(shell), yard.gate("started"));
    let pids = ["", "nohup", "setsid -f", "env --ignore-signal=TERM,HUP"].map(|wrapper| {
        client.run(&format!("{wrapper} sh -c 'echo $$ > started; exec sleep 1000' &"));
        started.reached().trim().parse().unwrap()
    });
    assert!(pids.into_iter().all(is_running));
    assert_has!(client.close("sh"), {"outcome": "closed", "survivors": null});
    assert!(!pids.into_iter().any(is_running));
}

fn concurrent_sends_get_only_their_own_output(shell: &str) {
    let yard = Yard::new();
    let (mut first, gate) = (yard.shell_of(shell), yard.gate("gate"));
    start(&mut first, "echo on; cat gate", "on");
    let mut callers: Vec<Client> = (0..5).map(|_| yard.connect()).collect();
    assert_error(&callers[0].send("echo no"), "busy", "queue");
    let queued = |number| json!({"session_id": "sh", "text": format!("seq {number}00 {number}02"), "when_busy": "queue", "timeout": 100});
    let calls: Vec<u64> =
        (1..).zip(&mut callers).map(|(number, caller)| caller.begin("pty_send", queued(number))).collect();
    gate.open();
    for ((number, caller), call) in (1..).zip(&mut callers).zip(calls) {
        assert_has!(caller.finish(call), {"exit_code": 0, "output": format!("{number}00\n{number}01\n{number}02")});
    }
}

fn steered_input_is_reported_truthfully(shell: &str) {
    let yard = Yard::new();
    let (mut client, gate) = (yard.shell_of(shell), yard.gate("gate"));
    let steer = |client: &mut Client, text: &str| {
        client.call("pty_send", json!({"session_id": "sh", "text": text, "when_busy": "steer", "timeout": 0}))["operation_id"].clone()
    };

    start(&mut client, "sh -c 'echo on; cat gate; exit 1'", "on");
    let for_the_shell = steer(&mut client, "sh -c 'echo ahead; exit 7'");
    gate.open();
    let receipt = client.result(for_the_shell);
    assert!(receipt["exit_code"] == 7 && text(&receipt["output"]).ends_with("ahead"), "{receipt}");

    start(&mut client, "sh -c 'echo on; cat gate >/dev/null; read x; echo got $x; exit 3'", "on");
    let for_the_command = steer(&mut client, "early");
    gate.open();
    assert_has!(client.result(for_the_command), {"exit_code": 3, "output": "got early"});

    start(&mut client, "sh -c 'echo on; exec sleep 1000'", "on");
    let discarded = steer(&mut client, "touch never");
    client.press("sh", &["C-c"]);
    assert_has!(client.result(discarded), {"status": "interrupted", "reason": "unread"});
    assert_eq!(client.run("command ls"), "gate");
}

fn a_thousand_mixed_commands_under_load(shell: &str) {
    let yard = Yard::new();
    let mut client = yard.shell_of(shell);
    client.load_the_machine();
    for number in 0..1000 {
        let (code, lines) = (number * 7 % 256, number % 300 + 1);
        let counted = (1..=lines).map(|line| line.to_string()).collect::<Vec<_>>().join("\n");
        let (command, output, exit_code) = match number % 8 {
            0 => (format!("echo n{number}"), format!("n{number}"), 0),
            1 => (format!("sh -c 'printf n{number}; exit {code}'"), format!("n{number}"), code),
            2 => (format!("sleep 0.01; echo n{number}"), format!("n{number}"), 0),
            3 => (format!("seq {lines}"), counted, 0),
            4 => (format!("echo a{number}\necho b{number} >&2\nfalse"), format!("a{number}\nb{number}"), 1),
            5 => (format!("printf '$ '; sleep 0.005; echo n{number}"), format!("$ n{number}"), 0),
            6 => ("true".into(), String::new(), 0),
            _ => {
                assert_has!(client.send(&format!("sh -c 'read x; echo got $x; exit {code}'")), {"status": "needs_input"});
                (format!("n{number}"), format!("got n{number}"), code)
            }
        };
        assert_has!(client.send(&command), {"status": "completed", "output": output, "exit_code": exit_code});
    }
}
