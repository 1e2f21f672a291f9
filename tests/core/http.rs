//! REST, and who may use the server.

use std::io::{BufRead, Read};

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::http::{Connection, Server, UPGRADE};
use crate::support::{Yard, assert_error, eventually, text};

#[test]
fn an_operation_replays_between_rest_and_mcp() {
    let yard = Yard::new().with_env("API_KEY", "hunter2");
    let (server, mut mcp) = (Server::start(&yard), yard.connect());
    let mut rest = server.connect();
    assert_eq!(rest.post("/sessions", &json!({"session_name": "a b"})).0, 200);
    let command = "echo >> runs; echo \"[$API_KEY]\"";
    let mut keyed =
        Connection::to(&server.url, &format!("Authorization: Bearer {}\nIdempotency-Key: one", server.token));
    assert_has!(keyed.post("/sessions/a%20b/send", &json!({ "text": command })).1, {"operation_id": "one", "output": "[]"});
    let request = |id| json!({"session_id": "a b", "text": command, "operation_id": id});
    assert_has!(mcp.call("pty_send", request("one")), {"replayed": true});
    assert_has!(mcp.call("pty_send", request("two")), {"replayed": null});
    assert_has!(rest.post("/sessions/a%20b/send", &request("two")).1, {"replayed": true});
    assert_error(&keyed.post("/sessions/a%20b/send", &request("two")).1, "invalid_argument", "another operation_id");
    assert_eq!(yard.count_lines("runs"), 2);
    let receipts = rest.post("/sessions/a%20b/receipts", &json!({})).1;
    assert_eq!(
        receipts["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|receipt| &receipt["operation_id"])
            .take(2)
            .collect::<Vec<_>>(),
        ["two", "one"]
    );

    // Its callers are many, so it holds no name to an earlier terminal.
    mcp.close("a b");
    mcp.call("pty_open", json!({"session_name": "a b"}));
    assert_has!(rest.post("/sessions/a%20b/send", &json!({"text": "echo $API_KEY"})).1, {"output": "hunter2"});
}

#[test]
fn an_mcp_call_whose_connection_drops_is_still_owed_its_result() {
    let yard = Yard::new();
    let (server, mut client, gate) = (Server::start(&yard), yard.shell(), yard.gate("gate"));
    let headers = format!(
        "Authorization: Bearer {}\nContent-Type: application/json\nAccept: application/json, text/event-stream",
        server.token
    );
    let command = "echo > gate; read < gate; echo >> runs";
    let arguments = json!({"session_id": "sh", "text": command});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "pty_send", "arguments": arguments}});
    let daemons_sockets = || {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", yard.processes("daemon")[0])).unwrap();
        descriptors
            .filter_map(|fd| fd.ok()?.path().read_link().ok())
            .filter(|to| to.to_string_lossy().starts_with("socket:"))
            .count()
    };
    let mut connection = Connection::to(&server.url, &headers);
    connection.begin("POST /mcp", &call.to_string());
    gate.reached();
    let while_it_waits = daemons_sockets();
    drop(connection);
    eventually(|| daemons_sockets() < while_it_waits);
    gate.open();
    eventually(|| client.sessions()[0]["state"] == "idle");
    assert_has!(client.send(command), {"replayed": true});
    assert_eq!(yard.count_lines("runs"), 1);
}

#[test]
fn every_tool_has_a_route_and_every_outcome_a_fitting_status() {
    let yard = Yard::new();
    let (server, mut mcp) = (Server::start(&yard), yard.shell());
    let mut rest = server.connect();
    let document: Value = serde_json::from_str(&rest.send("GET /api/v1/openapi.json", "").2).unwrap();
    for tool in mcp.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap() {
        let name = text(&tool["name"]);
        assert!(
            name.ends_with("_agent") || document.to_string().contains(&format!(r#""operationId":"{name}""#)),
            "{name}"
        );
    }
    for (path, arguments, status) in [
        ("/sessions/sh/send", json!({"text": "git reset --hard"}), 422),
        ("/sessions/sh/send", json!({"text": "x".repeat(2 << 20)}), 413),
        ("/sessions/sh/send", json!({"text": "sleep 1000", "timeout": 0, "operation_id": "x"}), 202),
        ("/result", json!({"operation_ids": ["x"]}), 202),
        ("/sessions/sh/send", json!({"text": "true"}), 409),
        ("/sessions/sh/send", json!({"txet": "true"}), 400),
        ("/sessions/sh/send", json!(["true"]), 400),
        ("/sessions/%ff/read", json!({}), 400),
        ("/sessions/none/read", json!({}), 404),
        ("/agents/codex", json!({}), 422),
        ("/agents/none", json!({}), 404),
        ("/nowhere", json!({}), 404),
        ("/sessions/sh/close", json!({}), 200),
    ] {
        let (actual, body) = rest.post(path, &arguments);
        assert!(actual == status && body["error"]["message"].is_string() == (status >= 400), "{path}: {actual} {body}");
    }
}

#[test]
fn no_route_opens_without_the_token_or_to_a_stranger() {
    let yard = Yard::new();
    let (server, _client) = (Server::start(&yard), yard.shell());
    let token = format!("Authorization: Bearer {}", server.token);
    let (_, head, _) = Connection::to(&server.url, "").send(&format!("GET /?token={}", server.token), "");
    let cookie = format!(
        "Cookie: other=José; {}",
        head.lines().find_map(|line| line.strip_prefix("set-cookie: ")?.split(';').next()).unwrap()
    );
    for (request, more, allowed) in [
        ("GET /", "", 200),
        ("GET /app.js", "", 200),
        ("GET /api/v1/sessions", "", 200),
        ("GET /api/v1/events", "", 200),
        ("GET /api/v1/openapi.json", "", 200),
        ("POST /api/v1/sessions/sh/read", "", 200),
        ("GET /api/v1/sessions/sh/terminal", UPGRADE, 101),
        ("POST /mcp", "", 406),
    ] {
        let is_file = !request.contains("/api") && !request.contains("/mcp");
        for (headers, status) in [
            (token.clone(), allowed),
            (format!("{token}\nOrigin: {}", server.url), allowed),
            ("Accept: */*".into(), 401),
            (token[..token.len() - 1].into(), 401),
            (cookie.clone(), if is_file { 200 } else { 401 }),
            (format!("{token}\nOrigin: http://example.com"), 403),
            (format!("{token}\nOrigin: http://127.0.0.1:1"), 403),
            (format!("{token}\nOrigin: null"), 403),
            (format!("{token}\nHost: example.com"), 403),
        ] {
            let (actual, head, _) = Connection::to(&server.url, &format!("{headers}\n{more}")).send(request, "");
            assert!(
                actual == status && head.contains("content-security-policy: default-src 'none'"),
                "{request} with {headers}: {head}"
            );
        }
    }
}

#[test]
fn a_viewer_gets_the_last_output_of_a_program() {
    let yard = Yard::new();
    let (server, gate) = (Server::start(&yard), yard.gate("gate"));
    let script = "echo start; read x < gate; seq 300; echo THE END";
    yard.connect().call("pty_open", json!({"session_name": "s", "command": "sh", "args": ["-c", script]}));
    let (mut socket, mut frames) = (server.web_socket("s"), Vec::new());
    socket.fill_buf().unwrap();
    gate.open();
    socket.read_to_end(&mut frames).unwrap();
    assert!(String::from_utf8_lossy(&frames).contains("THE END"));
}

#[test]
fn changes_of_state_are_streamed() {
    let yard = Yard::new();
    let (server, mut client) = (Server::start(&yard), yard.shell());
    let mut events = server.connect();
    events.send("GET /api/v1/events", "");
    let mut expect = |part: &str| assert!((&mut events.stream).lines().any(|line| line.unwrap().contains(part)));
    expect(r#""state":"idle""#);
    client.send("read -p 'Name? '");
    yard.kill_daemon();
    expect(r#""input":{"kind":"line","text":"Name? "}"#);
}

#[test]
fn the_browser_is_given_its_link_in_a_private_file() {
    let yard = Yard::new().with_env("DISPLAY", ":0");
    yard.install("xdg-open", "#!/bin/sh\necho \"$@\" > opened");
    let opened = yard.gate("opened");
    let url = text(&yard.connect().call("open_ui", json!({}))["url"]).to_owned();
    let page = opened.reached();
    assert_eq!(page.trim(), yard.state().join("sign-in.html").display().to_string());
    let page = yard.read(page.trim());
    let link = page.split_once(&url).unwrap().1.trim_end_matches("'>");
    assert_eq!(Connection::to(&url, "").send(&format!("GET {link}"), "").0, 303);
}

#[test]
fn a_model_gets_no_credential_and_a_link_signs_in_once() {
    let yard = Yard::new();
    assert!(yard.shell().sessions().len() == 1 && yard.processes("dashboard").is_empty());
    let url = text(&yard.connect().call("open_ui", json!({}))["url"]).to_owned();
    assert!(!yard.stored(|_| true).contains("ticket="));
    assert!(!url.contains('?') && Connection::to(&url, "").send("GET /", "").0 == 401);
    let link = yard.json(&["ui"]);
    let sign_in =
        || Connection::to(&url, "").send(&format!("GET {}", text(&link["url"]).strip_prefix(&url).unwrap()), "");
    let ((first, head, _), (second, ..)) = (sign_in(), sign_in());
    assert_eq!((first, second), (303, 401));
    assert!(
        !yard.stored(|_| true).contains(head.lines().find_map(|line| line.strip_prefix("location: /#token=")).unwrap())
    );
    yard.cli(&["stop"]);
    assert!(yard.processes("dashboard").is_empty());

    yard.write(yard.home.join(".ptyard/config.toml"), "dashboard.start = true");
    let _client = yard.connect();
    assert_eq!(yard.processes("dashboard").len(), 1);
}
