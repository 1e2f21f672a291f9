//! A supervisor on another machine, through `ssh HOST ptyard mcp`.

use serde_json::json;

use crate::support::mcp::Client;
use crate::support::{PTYARD, Yard};
use crate::{assert_has, servers};

#[test]
fn a_receipt_survives_a_dropped_connection() {
    let yard = Yard::new();
    let (_server, ssh) = servers::sshd(&yard, "bash");
    let (started, gate) = (yard.gate("started"), yard.gate("gate"));
    let remote = |subcommand: &str| {
        let mut command = yard.command("sh");
        let ssh = ssh.replace("-o IdentityFile=none", "-q -i key -o StrictHostKeyChecking=no");
        command.args(["-c", &format!("exec {ssh} {PTYARD} {subcommand}")]);
        command
    };
    let connect = || {
        let mut client = Client::over(remote("mcp"));
        client.initialize();
        client
    };
    let mut client = connect();
    client.call("pty_open", json!({"session_name": "sh", "cwd": yard.project}));
    let request = json!({"session_id": "sh", "text": "echo >> runs; echo > started; read < gate; whoami", "operation_id": "x", "timeout": 100});
    client.begin("pty_send", request.clone());
    started.reached();
    drop(client);
    gate.open();
    let receipt = connect().call("pty_send", request);
    assert!(remote("stop --all").output().unwrap().status.success());
    assert_has!(receipt, {"status": "completed", "output": "guest", "replayed": true});
    assert_eq!(yard.count_lines("runs"), 1);
}
