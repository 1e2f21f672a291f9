//! A soak: callers work shells and real agents while processes are killed and stopped at random.
//!
//! The seed fixes each caller's commands and the order of the faults. When they land is up to the scheduler.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::mcp::Client;
use crate::support::model::{Model, answer_to};
use crate::support::vendors::yard_with_vendors;
use crate::support::{Yard, descendants, eventually, kill, text, try_signal};

/// What each caller works with: a shell, or a launcher.
const LANES: [&str; 7] = ["bash", "zsh", "fish", "dash", "codex", "grok", "claude"];
const SHELLS: usize = 4;
/// One operation in this many is an agent's turn.
const AGENT_SHARE: usize = 7;
const OPERATIONS_A_FAULT: usize = 7;

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

struct Dice(blake3::OutputReader);

impl Dice {
    fn new(seed: usize, purpose: &str) -> Self {
        Self(blake3::Hasher::new().update(format!("{seed} {purpose}").as_bytes()).finalize_xof())
    }

    fn below(&mut self, bound: usize) -> usize {
        let mut bytes = [0; 4];
        self.0.fill(&mut bytes);
        u32::from_le_bytes(bytes) as usize % bound
    }
}

#[derive(Default)]
struct Lane {
    front_end: Mutex<i32>,
    is_calling: AtomicBool,
    /// The number of its current session, which has a folder of its own.
    session: AtomicUsize,
    /// By session: whether its holder was killed, or else only its program.
    killed: Mutex<HashMap<usize, bool>>,
}

struct Done {
    id: String,
    lane: usize,
    session: usize,
    expected: Value,
    reply: Value,
}

struct Soak {
    yard: Yard,
    model: Model,
    lanes: [Lane; LANES.len()],
    done: Mutex<Vec<Done>>,
    /// Operations begun and faults dealt. Each waits for the other, which keeps their ratio.
    pace: Mutex<(usize, usize)>,
    paced: Condvar,
}

struct Caller<'a> {
    soak: &'a Soak,
    lane: usize,
    client: Option<Client>,
}

impl Caller<'_> {
    /// Repeats the call, as the contract allows, until it has a reply that is not `not_delivered` by a restart.
    fn call(&mut self, tool: &str, arguments: &Value) -> Value {
        loop {
            let client = self.client.get_or_insert_with(|| {
                let mut front_end = self.soak.lanes[self.lane].front_end.lock().unwrap();
                let client = self.soak.yard.connect();
                *front_end = client.server.id() as i32;
                client
            });
            let call = client.begin(tool, arguments.clone());
            match client.try_finish(call) {
                None => self.hang_up(),
                Some(reply) if ["restarted", "daemon_unreachable"].map(Value::from).contains(&reply["reason"]) => {}
                Some(reply) if ["queued", "running"].map(Value::from).contains(&reply["status"]) => {}
                // So many daemons in a row were killed that the front end gave up.
                Some(reply) if reply["error"]["message"].as_str().is_some_and(|why| why.contains("daemon")) => {}
                // A preflight check was killed between its fork and its exec, where it looks like the daemon.
                Some(reply)
                    if reply["error"]["code"] == "preflight_failed" && reply.to_string().contains("SIGKILL") => {}
                Some(reply) => return reply,
            }
        }
    }

    fn hang_up(&mut self) {
        // Nobody may signal its id once that has been reaped.
        *self.soak.lanes[self.lane].front_end.lock().unwrap() = 0;
        self.client = None;
    }

    fn work(&mut self, operations: usize, mut dice: Dice) {
        let (soak, kind, lane) = (self.soak, LANES[self.lane], &self.soak.lanes[self.lane]);
        let mut is_open = false;
        for number in 0..operations {
            let (id, session) = (format!("{kind}-{number}"), lane.session.load(SeqCst));
            let name = format!("{kind}{session}");
            let (text, expected) = if self.lane < SHELLS {
                let (pause, code) = (["", "", "sleep 0.01;", "sleep 0.05;"][dice.below(4)], dice.below(100));
                let log = soak.yard.project.join("runs");
                (
                    format!("sh -c '{pause} echo {id} | tee -a {}; {pause} exit {code}'", log.display()),
                    json!([id, code]),
                )
            } else {
                (id.clone(), json!([answer_to(&id), null]))
            };
            let mut call =
                ("pty_send".to_owned(), json!({"session_id": name, "text": text, "operation_id": id, "timeout": 100}));
            if !std::mem::replace(&mut is_open, true) {
                soak.yard.write(format!("{name}/file"), "");
                if self.lane < SHELLS {
                    self.call(
                        "pty_open",
                        &json!({"session_name": name, "command": kind, "cwd": name, "operation_id": name}),
                    );
                } else {
                    call = (
                        format!("{kind}_agent"),
                        json!({"session_name": name, "prompt": text, "cwd": name, "trust": true, "operation_id": id, "timeout": 100}),
                    );
                }
            }
            soak.advance(|(begun, faults)| *begun < (*faults + 2) * OPERATIONS_A_FAULT, |pace| pace.0 += 1);
            lane.is_calling.store(true, SeqCst);
            let reply = self.call(&call.0, &call.1);
            lane.is_calling.store(false, SeqCst);
            if reply["status"] != "completed"
                || lane.killed.lock().unwrap().contains_key(&session)
                || number + 1 == operations
            {
                let closed = self.call("pty_close", &json!({"session_id": name}));
                assert!(closed["survivors"].is_null(), "{closed}");
                (is_open, _) = (false, lane.session.fetch_add(1, SeqCst));
            }
            soak.done.lock().unwrap().push(Done { id, lane: self.lane, session, expected, reply });
        }
        self.hang_up();
    }
}

impl Soak {
    fn advance(&self, is_due: impl Fn(&(usize, usize)) -> bool, step: impl FnOnce(&mut (usize, usize))) {
        let (mut pace, waited) = self
            .paced
            .wait_timeout_while(self.pace.lock().unwrap(), crate::support::PATIENCE, |pace| !is_due(pace))
            .unwrap();
        assert!(!waited.timed_out(), "the soak has stalled");
        step(&mut pace);
        self.paced.notify_all();
    }

    fn holder_of(&self, lane: usize, session: usize) -> Option<i32> {
        let folder = self.yard.project.join(format!("{}{session}", LANES[lane]));
        let works_there = |pid: &i32| std::fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd == folder);
        self.yard.processes("holder").into_iter().find(|holder| descendants(*holder).iter().any(works_there))
    }

    /// Returns what it did, if it found a victim.
    fn strike(&self, dice: &mut Dice) -> Option<&'static str> {
        let (roll, number, pause) = (dice.below(100), dice.below(LANES.len()), dice.below(60_000) as u64);
        let lane = Some(&self.lanes[number]).filter(|lane| lane.is_calling.load(SeqCst))?;
        // Not a wait for anything: it moves the fault through the steps of an operation.
        std::thread::sleep(Duration::from_micros(pause / 10));
        let session = lane.session.load(SeqCst);
        let stop = |pid: i32| {
            for signal in [Signal::STOP, Signal::CONT] {
                try_signal(pid, signal);
                std::thread::sleep(Duration::from_micros(pause));
            }
        };
        match roll {
            0..45 => self.yard.processes("daemon").pop().map(kill).map(|()| "daemon killed"),
            45..70 => {
                Some(*lane.front_end.lock().unwrap()).filter(|pid| *pid != 0).map(kill).map(|()| "front end killed")
            }
            70..86 => {
                let (holder, kills_holder) = (self.holder_of(number, session)?, roll < 78);
                *lane.killed.lock().unwrap().entry(session).or_default() |= kills_holder;
                if kills_holder { vec![holder] } else { descendants(holder) }.into_iter().for_each(kill);
                Some(if kills_holder { "holder killed" } else { "program killed" })
            }
            86..92 => self.yard.processes("daemon").pop().map(stop).map(|()| "daemon stopped"),
            92..96 => self.holder_of(number, session).map(stop).map(|()| "holder stopped"),
            _ => descendants(self.holder_of(number, session)?)
                .pop()
                .filter(|_| number >= SHELLS)
                .map(stop)
                .map(|()| "agent stopped"),
        }
    }

    /// Everything that is wrong with one operation.
    fn audit(&self, done: &Done, effects: usize, client: &mut Client) -> Option<&'static str> {
        let (reply, killed) = (&done.reply, self.lanes[done.lane].killed.lock().unwrap().get(&done.session).copied());
        let facts = |receipt: &Value| json!([receipt["output"], receipt["exit_code"]]);
        let is_true = match reply["status"].as_str() {
            Some("completed") if facts(reply) == done.expected => effects == 1,
            Some("completed") => killed.is_some() && reply["exit_code"] == 137,
            None | Some("not_delivered") => effects == 0 && killed.is_some(),
            Some("failed" | "interrupted") => killed.is_some(),
            Some("unknown") => killed == Some(true) || (killed.is_some() && done.lane >= SHELLS),
            Some(_) => false,
        };
        let mut is_kept = || {
            let stored = client.result(done.id.as_str());
            (&stored["status"], facts(&stored)) == (&reply["status"], facts(reply))
        };
        match () {
            () if effects > 1 => Some("duplicates"),
            () if !is_true => Some("wrong receipts"),
            () if reply["error"].is_null() && !is_kept() => Some("lost results"),
            () => None,
        }
    }
}

#[test]
fn nothing_is_doubled_lost_or_misreported() {
    let (seed, operations) = (setting("PTYARD_CHAOS_SEED", 1), setting("PTYARD_CHAOS_OPERATIONS", 700));
    let (yard, model) = yard_with_vendors();
    let soak = Soak {
        yard,
        model,
        lanes: Default::default(),
        done: Mutex::default(),
        pace: Mutex::default(),
        paced: Condvar::new(),
    };
    let turns = operations / AGENT_SHARE / (LANES.len() - SHELLS);
    let commands = (operations - turns * (LANES.len() - SHELLS)).div_ceil(SHELLS);
    let mut tally = BTreeMap::<String, usize>::from(
        ["duplicates", "lost results", "wrong receipts"].map(|fault| (fault.into(), 0)),
    );
    std::thread::scope(|scope| {
        for (lane, kind) in LANES.iter().enumerate() {
            let (soak, share) = (&soak, if lane < SHELLS { commands } else { turns });
            scope.spawn(move || Caller { soak, lane, client: None }.work(share, Dice::new(seed, kind)));
        }
        let mut dice = Dice::new(seed, "faults");
        for _ in 0..operations / OPERATIONS_A_FAULT {
            soak.advance(|(begun, faults)| *begun > *faults * OPERATIONS_A_FAULT, |_| {});
            let fault = (0..100).find_map(|_| soak.strike(&mut dice)).unwrap_or("no victim found");
            *tally.entry(fault.into()).or_default() += 1;
            soak.advance(|_| true, |pace| pace.1 += 1);
        }
    });
    eventually(|| soak.yard.programs().is_empty() && soak.yard.processes("holder").is_empty());

    let mut effects = HashMap::<String, usize>::new();
    for id in soak.yard.read("runs").lines().map(String::from).chain(soak.model.prompts()) {
        *effects.entry(id).or_default() += 1;
    }
    let (mut client, done, mut faults) = (soak.yard.connect(), soak.done.lock().unwrap(), 0);
    for done in done.iter() {
        let status = done.reply["status"].as_str().unwrap_or_else(|| text(&done.reply["error"]["code"]));
        *tally.entry(format!("ended as {status}")).or_default() += 1;
        if let Some(fault) = soak.audit(done, effects.get(&done.id).copied().unwrap_or(0), &mut client) {
            println!("{fault}: {} happened {:?} times: {}", done.id, effects.get(&done.id), done.reply);
            (*tally.get_mut(fault).unwrap(), faults) = (tally[fault] + 1, faults + 1);
        }
    }
    println!(
        "seed {seed}: {} operations, {} of them agents' turns\n{tally:#?}",
        done.len(),
        turns * (LANES.len() - SHELLS)
    );
    assert!(faults == 0 && done.len() >= operations);
}
