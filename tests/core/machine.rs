//! Random calls from several callers, checked against a model of what the contract says that each must return.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::mcp::Client;
use crate::support::{Yard, assert_error, eventually, seeded, text};

const CALLERS: usize = 3;

#[derive(Clone, Debug)]
enum Step {
    /// This many callers at once send a command under one id. A command runs until `Finish`.
    Send {
        id: u8,
        command: u8,
        callers: usize,
    },
    /// A send that waits, and is cancelled or loses its client.
    Abandon {
        id: u8,
        command: u8,
        vanish: bool,
    },
    /// A send that is queued for no time.
    Queue {
        id: u8,
        command: u8,
    },
    Fetch {
        id: u8,
    },
    Finish,
    Interrupt,
    KillDaemon,
    Reopen,
}

fn step() -> impl Strategy<Value = Step> {
    let (id, command) = (0..6u8, 0..2u8);
    prop_oneof![
        5 => (id.clone(), command.clone(), 1..=CALLERS).prop_map(|(id, command, callers)| Step::Send { id, command, callers }),
        2 => (id.clone(), command.clone(), any::<bool>()).prop_map(|(id, command, vanish)| Step::Abandon { id, command, vanish }),
        2 => (id.clone(), command).prop_map(|(id, command)| Step::Queue { id, command }),
        2 => id.prop_map(|id| Step::Fetch { id }),
        4 => Just(Step::Finish),
        1 => Just(Step::Interrupt),
        2 => Just(Step::KillDaemon),
        1 => Just(Step::Reopen),
    ]
}

/// What the contract says is so.
#[derive(Default)]
struct Model {
    /// By id: the command, and what its receipt must have.
    operations: BTreeMap<u8, (u8, Value)>,
    running: Option<u8>,
    /// The commands that have reached the shell, in order.
    typed: Vec<u8>,
}

enum Outcome {
    Error(&'static str),
    Starts,
    Repeats(Value),
}

impl Model {
    fn send(&mut self, id: u8, command: u8, queues: bool) -> Outcome {
        match self.operations.get(&id) {
            Some((earlier, _)) if *earlier != command => return Outcome::Error("conflict"),
            Some((_, receipt)) if receipt["status"] != "not_delivered" => return Outcome::Repeats(receipt.clone()),
            _ if self.running.is_some() && !queues => return Outcome::Error("busy"),
            _ => {}
        }
        let status = if self.running.is_some() { "not_delivered" } else { "running" };
        self.operations.insert(id, (command, json!({"status": status})));
        if self.running.is_none() {
            self.running = Some(id);
            self.typed.push(command);
        }
        Outcome::Starts
    }

    fn end(&mut self, receipt: Value) -> Option<u8> {
        self.running.take().inspect(|id| self.operations.get_mut(id).unwrap().1 = receipt)
    }
}

struct World {
    clients: Vec<Client>,
    yard: Yard,
    model: Model,
}

fn request(id: u8, command: u8, timeout: u32) -> Value {
    // One process, so that an interrupt cannot fall between two.
    let text = format!("sh -c 'echo {command} >> typed; read x < gate; exit 1{command}'");
    json!({"session_id": "sh", "text": text, "operation_id": id.to_string(), "timeout": timeout})
}

impl World {
    fn send(&mut self, id: u8, command: u8, callers: usize) {
        let calls: Vec<u64> = self.clients[..callers]
            .iter_mut()
            .map(|client| client.begin("pty_send", request(id, command, 0)))
            .collect();
        let replies: Vec<Value> =
            self.clients.iter_mut().zip(calls).map(|(client, call)| client.finish(call)).collect();
        let originals = replies.iter().filter(|reply| reply["replayed"].is_null()).count();
        match self.model.send(id, command, false) {
            Outcome::Error(code) => replies.iter().for_each(|reply| assert_error(reply, code, "")),
            Outcome::Starts => {
                assert!(originals == 1 && replies.iter().all(|reply| reply["status"] == "running"), "{replies:?}")
            }
            Outcome::Repeats(receipt) => {
                assert_eq!(originals, 0);
                replies.iter().for_each(|reply| assert_has!(reply, receipt));
            }
        }
    }

    fn await_typing(&self) {
        eventually(|| self.yard.count_lines("typed") == self.model.typed.len());
    }

    fn fetch(&mut self, id: u8) {
        let ends = self.model.running != Some(id);
        let found = self.clients[1]
            .call("op_result", json!({"operation_ids": [id.to_string()], "timeout": if ends { 100 } else { 0 }}));
        match self.model.operations.get(&id) {
            Some((_, receipt)) => assert_has!(found["results"][0], receipt),
            None => assert_error(&found, "not_found", "has not run"),
        }
    }

    fn take(&mut self, step: Step) {
        let ended = match step {
            Step::Send { id, command, callers } => return self.send(id, command, callers),
            Step::Abandon { id, command, vanish }
                if self.model.running.is_none() && !self.model.operations.contains_key(&id) =>
            {
                let call = self.clients[2].begin("pty_send", request(id, command, 100));
                self.model.send(id, command, false);
                self.await_typing();
                if vanish {
                    std::mem::replace(&mut self.clients[2], self.yard.connect()).vanish();
                } else {
                    self.clients[2].notify("notifications/cancelled", json!({"requestId": call}));
                }
                None
            }
            Step::Abandon { id, command, .. } => return self.send(id, command, 1),
            Step::Queue { id, command } if self.model.running.is_some() => {
                let mut queued = request(id, command, 0);
                queued["when_busy"] = "queue".into();
                let reply = self.clients[0].call("pty_send", queued);
                match self.model.send(id, command, true) {
                    Outcome::Error(code) => assert_error(&reply, code, ""),
                    _ => assert_has!(reply, self.model.operations[&id].1),
                }
                None
            }
            Step::Queue { .. } => None,
            Step::Fetch { id } => Some(id),
            Step::Finish => self.model.running.and_then(|_| {
                std::fs::write(self.yard.project.join("gate"), "\n").unwrap();
                self.model.end(json!({"status": "completed", "exit_code": 10 + self.model.typed.last().unwrap()}))
            }),
            Step::Interrupt => {
                assert_has!(self.clients[0].press("sh", &["C-c"]), {"status": "completed"});
                self.model.end(json!({"status": "completed", "exit_code": 130}))
            }
            Step::KillDaemon => {
                self.yard.kill_daemon();
                None
            }
            Step::Reopen => {
                assert_has!(self.clients[0].close("sh"), {"outcome": "closed"});
                self.clients[0].call("pty_open", json!({"session_name": "sh"}));
                self.model.end(json!({"status": "interrupted", "reason": "closed"}))
            }
        };
        ended.into_iter().for_each(|id| self.fetch(id));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 40, ..seeded(40) })]

    #[test]
    fn every_reply_is_the_one_that_the_model_predicts(steps in prop::collection::vec(step(), 1..40)) {
        let yard = Yard::new();
        yard.gate("gate");
        yard.write("typed", "");
        let clients = (0..CALLERS).map(|_| yard.shell()).collect();
        let mut world = World { clients, yard, model: Model::default() };
        for step in steps {
            world.take(step);
            world.await_typing();
            // A replay can show a caller the name on an earlier terminal.
            world.clients.iter_mut().for_each(|client| drop(client.sessions()));
        }
        (0..6).for_each(|id| world.fetch(id));
        let typed: Vec<u8> = world.yard.read("typed").lines().map(|line| line.parse().unwrap()).collect();
        prop_assert_eq!(typed, world.model.typed.clone());
        let sessions = world.clients[0].sessions();
        prop_assert_eq!(text(&sessions[0]["state"]) == "busy", world.model.running.is_some());
    }
}
