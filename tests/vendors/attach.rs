//! A person beside a caller, at the real Codex.

use serde_json::json;

use crate::support::model::{Script, answer_to};
use crate::support::tmux::Tmux;
use crate::support::vendors::yard_with_vendors;
use crate::support::{assert_error, eventually};
use crate::{assert_has, launch};

#[test]
fn a_person_watches_types_and_detaches_and_the_caller_carries_on() {
    let (yard, model) = yard_with_vendors();
    let mut client = yard.connect();
    model.hold("work");
    let call = client.begin("codex_agent", launch("work", json!({"session_name": "w"})));
    model.request("work");
    let person = Tmux::start(&yard, "person", 100, 35);
    person.attach("w");
    person.shows("esc to interrupt");
    model.release("work");
    person.shows(&answer_to("work"));
    assert_has!(client.finish(call), {"output": answer_to("work"), "touched": null});

    person.press(&["the same"]);
    person.shows("the same");
    assert_error(&client.send_to("w", "other"), "blocked", "person");
    assert_error(&client.press("w", &["C-c"]), "blocked", "person");
    assert_error(
        &client.call("agent_configure", json!({"session_id": "w", "reasoning_effort": "low"})),
        "blocked",
        "person",
    );

    // The caller's identical prompt gets a turn, and an answer, of its own.
    model.hold("the same");
    model.script("the same", Script::Say("for the person".into()));
    person.press(&["Enter"]);
    model.request("the same");
    person.shows("esc to interrupt");
    let queued = client.call("pty_send", json!({"session_id": "w", "text": "the same", "timeout": 0}));
    person.detach();
    assert_has!(queued, {"status": "queued"});
    model.script_after_next("the same", Script::Say("for the caller".into()));
    model.release("the same");
    assert_has!(client.result(queued["operation_id"].clone()), {"output": "for the caller", "touched": null});
    assert_eq!(model.prompts(), ["work", "the same", "the same"]);
}

#[test]
fn a_dialog_that_a_person_has_touched_is_a_new_request_and_the_receipt_says_so() {
    let (yard, model) = yard_with_vendors();
    let mut client = yard.connect();
    model.script(
        "work",
        Script::Steps(vec![Script::Run("sh -c 'echo ran >> runs'".into()), Script::Say("done".into())]),
    );
    let asking = client.call("codex_agent", launch("work", json!({"session_name": "w"})));
    let person = Tmux::start(&yard, "person", 120, 40);
    person.attach("w");
    person.press(&["Down", "Up"]);
    let pending = |client: &mut crate::support::mcp::Client| client.result(asking["operation_id"].clone());
    eventually(|| pending(&mut client)["input"]["request_id"] != asking["input"]["request_id"]);
    let stale = json!({"session_id": "w", "request_id": asking["input"]["request_id"], "choice": "deny"});
    assert_error(&client.call("agent_answer", stale), "conflict", "Another request");
    person.press(&["y"]);
    eventually(|| pending(&mut client)["status"] == "completed");
    assert_has!(pending(&mut client), {"output": "done", "touched": true});
    assert_has!(client.send_to("w", "next"), {"output": answer_to("next")});
}
