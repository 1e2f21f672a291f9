//! A caller that loses its connection, or its daemon, gets its one answer back.

use serde_json::{Value, json};

use crate::support::model::{Model, answer_to};
use crate::support::vendors::yard_with_vendors;
use crate::support::{Yard, assert_error, kill, text};
use crate::{assert_has, launch};

/// Starts a turn, and leaves it running with its client dead.
fn abandon(yard: &Yard, model: &Model, request: &Value) {
    model.hold("work");
    let mut client = yard.connect();
    client.begin("codex_agent", request.clone());
    model.request("work");
    client.vanish();
}

fn assert_recovered(receipt: &Value, model: &Model) {
    assert_has!(receipt, {"status": "completed", "output": answer_to("work"), "replayed": true});
    assert_eq!(model.prompts(), ["work"]);
}

#[test]
fn a_repeat_joins_the_running_turn() {
    for (id, kill_daemon) in [(json!("job"), false), (json!("job"), true), (Value::Null, false), (Value::Null, true)] {
        let (yard, model) = yard_with_vendors();
        let request = launch("work", json!({"operation_id": id}));
        abandon(&yard, &model, &request);
        if kill_daemon {
            yard.kill_daemon();
        }
        let mut client = yard.connect();
        let brief = launch("work", json!({"operation_id": id, "timeout": 0}));
        assert_has!(client.call("codex_agent", brief), {"status": "running", "replayed": true});
        let call = client.begin("codex_agent", request);
        model.release("work");
        assert_recovered(&client.finish(call), &model);
        assert_eq!(client.sessions().len(), 1);
    }
}

#[test]
fn a_turn_that_ended_unheard_is_replayed_once_without_an_id() {
    let (yard, model) = yard_with_vendors();
    let request = launch("work", json!({}));
    abandon(&yard, &model, &request);
    model.release("work");
    let mut client = yard.connect();
    let session = client.sessions()[0]["session_id"].clone();
    assert_has!(client.call("pty_read", json!({"session_id": session, "until": answer_to("work"), "timeout": 100})), {"evidence": "until"});
    yard.kill_daemon();

    let replayed = client.call("codex_agent", request.clone());
    assert_recovered(&replayed, &model);
    assert!(text(&replayed["hint"]).contains("not run again") && replayed["finished_at"].is_string(), "{replayed}");
    assert_has!(client.call("codex_agent", request), {"status": "completed", "replayed": null});
    assert_eq!(model.prompts(), ["work", "work"]);
}

#[test]
fn an_id_replays_through_any_interface_after_the_close_and_refuses_another_prompt() {
    let (yard, model) = yard_with_vendors();
    abandon(&yard, &model, &launch("work", json!({"operation_id": "job"})));
    yard.kill_daemon();
    model.release("work");
    let replay = || yard.json(&["agent", "codex", "work", "--trust", "--operation-id", "job"]);
    let receipt = replay();
    assert_recovered(&receipt, &model);
    let mut client = yard.connect();
    // The CLI closes only the sessions that it starts.
    assert_has!(client.close(text(&receipt["session_id"])), {"outcome": "closed"});
    assert_recovered(&replay(), &model);
    assert_error(&client.call("codex_agent", launch("other", json!({"operation_id": "job"}))), "conflict", "op_result");
}

#[test]
fn a_waiting_call_rides_out_daemon_kills_from_launch_to_answer() {
    let (yard, model) = yard_with_vendors();
    let mut client = yard.connect();
    model.hold("work");
    assert_has!(client.call("codex_agent", launch("work", json!({"timeout": 0}))), {"replayed": null});
    yard.kill_daemon();
    let call = client.begin("codex_agent", launch("work", json!({})));
    model.request("work");
    yard.kill_daemon();
    model.release("work");
    assert_has!(client.finish(call), {"status": "completed", "output": answer_to("work")});
    assert_eq!(model.prompts(), ["work"]);
}

#[test]
fn a_turn_whose_holder_is_killed_is_reported_as_cut_short_and_not_resent() {
    let (yard, model) = yard_with_vendors();
    let request = launch("work", json!({"operation_id": "job", "session_name": "c"}));
    abandon(&yard, &model, &request);
    let mut client = yard.connect();
    client.call("pty_read", json!({"session_id": "c", "until": "esc to interrupt", "timeout": 100}));
    kill(yard.processes("holder")[0]);
    let receipt = client.call("codex_agent", request);
    assert!(["interrupted", "unknown"].contains(&text(&receipt["status"])) && receipt["replayed"] == true, "{receipt}");
    assert_eq!(model.prompts(), ["work"]);
}

#[test]
fn a_turn_outlives_a_mistake_in_its_profile() {
    let (yard, model) = yard_with_vendors();
    let request = launch("work", json!({"operation_id": "job"}));
    abandon(&yard, &model, &request);
    yard.write(yard.home.join(".ptyard/launchers/codex.toml"), "extends = ");
    yard.kill_daemon();
    model.release("work");
    assert_recovered(&yard.connect().call("codex_agent", request), &model);
}
