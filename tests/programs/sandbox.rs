//! The sandbox, on this kernel's Landlock.

use std::net::{TcpListener, UdpSocket};

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::mcp::Client;
use crate::support::{PTYARD, Yard, assert_error, text};

fn open(yard: &Yard, mut arguments: Value) -> Client {
    let mut client = yard.connect();
    arguments["session_name"] = "sh".into();
    assert_has!(client.call("pty_open", arguments), {"status": "completed"});
    client
}

#[track_caller]
fn assert_denied(client: &mut Client, command: &str) {
    let receipt = client.send(command);
    let is_denied =
        ["denied", "not permitted", "cross-device"].iter().any(|words| text(&receipt["output"]).contains(words));
    assert!(receipt["exit_code"].as_i64() > Some(0) && is_denied, "{command}: {receipt}");
}

#[test]
fn writes_stay_in_the_folder_and_temp() {
    for shell in ["bash", "zsh", "fish", "dash"] {
        let yard = Yard::new();
        yard.write(yard.home.join("kept"), "kept");
        yard.write(yard.home.join(".zshrc"), "");
        let mut client = open(&yard, json!({"command": shell, "sandbox": true}));
        client.run("mkdir a; echo in > a/b; mv a/b c; mktemp; echo gone > /dev/null; echo said > /dev/stderr");
        assert_eq!(client.run("cat c ~/kept"), "in\nkept");
        for command in [
            "touch ~/new",
            "tee -a ~/kept < c",
            "rm ~/kept",
            "mv ~/kept .",
            "ln ~/kept link",
            "ln -s ~ up; touch up/new",
        ] {
            assert_denied(&mut client, command);
        }
        assert!(yard.read(yard.home.join("kept")) == "kept" && !yard.home.join("new").exists());
        assert_has!(client.sessions()[0], {"sandbox": true});
        assert_has!(client.close("sh"), {"outcome": "closed", "survivors": null});
    }
}

#[test]
fn the_network_is_off_unless_asked_for() {
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let ports = [("tcp", tcp.local_addr().unwrap().port()), ("udp", udp.local_addr().unwrap().port())];
    let commands = ports.map(|(protocol, port)| format!("echo hi > /dev/{protocol}/127.0.0.1/{port}"));
    let yard = Yard::new();
    yard.write(yard.home.join(".ptyard/config.toml"), "[sandbox]\nenabled = true");
    let mut client = open(&yard, json!({}));
    commands.iter().for_each(|command| assert_denied(&mut client, command));
    client.close("sh");
    let mut client = open(&yard, json!({"network": true}));
    commands.iter().for_each(|command| drop(client.run(command)));
    assert_denied(&mut client, "touch ~/new");
    assert_error(&client.call("pty_open", json!({"sandbox": false, "network": false})), "invalid_argument", "sandbox");
}

#[test]
fn there_is_no_way_out_through_ptyard() {
    // The ptyard folder is then inside the folder for temporary files.
    let yard = Yard::new();
    let root = yard.home.parent().unwrap().to_owned();
    let yard = yard.with_env("TMPDIR", root.display());
    let mut client = open(&yard, json!({"sandbox": true, "network": true}));
    client.call("pty_open", json!({"session_name": "free"}));
    client.run("mktemp");
    let other_terminal = client.send_to("free", "tty");
    assert_denied(&mut client, &format!("echo hello > {}", text(&other_terminal["output"])));
    assert_denied(&mut client, &format!("{PTYARD} send free 'touch ~/out'"));
    assert_denied(&mut client, &format!("setsid -w env -i HOME=$HOME {PTYARD} open other"));
    let connect = "import socket, glob; socket.socket(socket.AF_UNIX).connect(glob.glob('*/holder.sock')[0])";
    assert_denied(&mut client, &format!("(cd ~/.ptyard/state/terminals; python3 -c \"{connect}\")"));
    assert_denied(&mut client, "touch ~/.ptyard/config.toml");
    assert_denied(&mut client, &format!("cat /proc/{}/environ", yard.processes("daemon")[0]));
    assert!(client.sessions().len() == 2 && !yard.home.join("out").exists());

    assert_error(&client.call("pty_open", json!({"sandbox": true, "cwd": "~"})), "preflight_failed", "get out");
}

#[test]
fn a_kernel_that_cannot_enforce_it_fails_the_open() {
    let yard = Yard::new();
    // Runs its arguments under a filter by which `landlock_create_ruleset` does not exist.
    let source = r#"
        #include <errno.h>
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <unistd.h>
        int main(int count, char **words) {
            struct sock_filter code[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 444, 0, 1),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
            };
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code});
            return execv(words[1], words + 1);
        }"#;
    yard.write("old.c", source);
    assert!(yard.command("gcc").args(["old.c", "-o", "old"]).status().unwrap().success());
    assert!(yard.command("./old").args([PTYARD, "list"]).output().unwrap().status.success());
    let mut client = yard.connect();
    let refused = client.call("pty_open", json!({"command": "touch", "args": ["ran"], "sandbox": true}));
    assert_error(&refused, "preflight_failed", "Landlock");
    assert!(client.sessions().is_empty() && !yard.project.join("ran").exists());
}
