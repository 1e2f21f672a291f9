//! The real vendor CLIs against an instant model.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::assert_has;
use crate::bare::Tui;
use crate::interfaces::{BESIDE, Interfaces};
use crate::support::model::{Script, answer_to};
use crate::support::vendors::yard_with_vendors;
use crate::support::{Yard, files_under, text};
use crate::table::{Samples, interfaces_row, ratio_row, turns};

const TURNS: usize = 5;

pub struct Vendor {
    launcher: &'static str,
    /// The bare command; PROJECT stands for its folder.
    command: &'static [&'static str],
    /// What its screen has when it takes a prompt and, if it reports no status, while it works.
    pub composer: &'static str,
    pub working: Option<&'static str>,
    pub submit: &'static str,
    /// Whether `submit` is a line break for a moment after a paste.
    pub guards_pastes: bool,
    proof: Proof,
    launches: usize,
}

/// What ptyard waits for beyond the first sight of a turn's end.
enum Proof {
    /// Its record is no later than its screen.
    Nothing,
    /// The folder of its records, and the words that end a turn there.
    LateRecord(&'static str, &'static str),
    /// It has no record, so its screen must stay at rest.
    Rest,
}

/// `settle_ms` in the profiles that have no record.
const REST: Duration = Duration::from_millis(200);

const CODEX: Vendor = Vendor {
    launcher: "codex",
    command: &[
        "codex",
        "--no-daemon",
        "-c",
        "check_for_update_on_startup=false",
        "-c",
        r#"projects={"PROJECT"={trust_level="trusted"}}"#,
    ],
    composer: "› Ask Codex",
    working: None,
    submit: "\t",
    guards_pastes: false,
    proof: Proof::Nothing,
    launches: 21,
};

const GROK: Vendor = Vendor {
    launcher: "grok",
    command: &["env", "GROK_FOLDER_TRUST=0", "grok", "--no-leader", "--fullscreen", "--session-id=UUID"],
    composer: "Shift+Tab:mode",
    working: Some("Ctrl+c:cancel"),
    submit: "\r",
    ..CODEX
};

const CLAUDE: Vendor = Vendor {
    launcher: "claude",
    command: &["env", "CLAUDE_CODE_SANDBOXED=1", "claude", "--session-id=UUID"],
    composer: "❯",
    working: None,
    submit: "\r",
    proof: Proof::LateRecord(".claude/projects", "turn_duration"),
    ..CODEX
};

const OPENCODE: Vendor = Vendor {
    launcher: "opencode",
    command: &["env", "OPENCODE_DISABLE_AUTOUPDATE=1", "opencode"],
    composer: "ctrl+p commands",
    working: Some("esc interrupt"),
    submit: "\r",
    guards_pastes: false,
    proof: Proof::Rest,
    launches: 3,
};

const GEMINI: Vendor = Vendor {
    launcher: "gemini",
    command: &["gemini", "--skip-trust", "--session-id=UUID"],
    composer: "Type your message",
    working: Some("esc to cancel"),
    guards_pastes: true,
    launches: 5,
    ..OPENCODE
};

pub fn codex() {
    compare(&CODEX);
}

pub fn grok() {
    compare(&GROK);
}

pub fn composer() {
    let command = &[
        "env",
        "GROK_DEFAULT_MODEL=grok-composer-2.5-fast",
        "GROK_FOLDER_TRUST=0",
        "grok",
        "--no-leader",
        "--fullscreen",
        "--session-id=UUID",
    ];
    compare(&Vendor { launcher: "composer", command, ..GROK });
}

pub fn claude() {
    compare(&CLAUDE);
}

pub fn gemini() {
    compare(&GEMINI);
}

pub fn opencode() {
    compare(&OPENCODE);
}

/// One kind of work through ptyard, and on the bare CLI until its screen has the end and until that is proven.
#[derive(Default)]
struct Row {
    ours: Samples,
    to_screen: Samples,
    to_proof: Samples,
}

/// The bare CLI, and how many turns it has had.
struct Bare<'a> {
    vendor: &'a Vendor,
    yard: &'a Yard,
    conversation: String,
    tui: Option<Tui>,
    turns: usize,
}

impl<'a> Bare<'a> {
    fn new(vendor: &'a Vendor, yard: &'a Yard) -> Self {
        Self { vendor, yard, conversation: uuid::Uuid::new_v4().to_string(), tui: None, turns: 0 }
    }

    /// The first turn starts it.
    fn turn(&mut self, prompt: &str, row: &mut Row) {
        let fill = |word: &&str| {
            word.replace("PROJECT", self.yard.project.to_str().unwrap()).replace("UUID", &self.conversation)
        };
        let command: Vec<String> = self.vendor.command.iter().map(fill).collect();
        let command: Vec<&str> = command.iter().map(String::as_str).collect();
        row.to_proof.time(|| {
            row.to_screen
                .time(|| self.tui.get_or_insert_with(|| Tui::spawn(self.yard, &command)).turn(self.vendor, prompt));
            self.turns += 1;
            let began = Instant::now();
            while !self.is_proven(began.elapsed()) {
                assert!(began.elapsed() < Duration::from_secs(20), "the turn was never recorded");
                self.tui.as_mut().unwrap().pause();
            }
        });
    }

    fn is_proven(&self, at_rest: Duration) -> bool {
        match self.vendor.proof {
            Proof::Nothing => true,
            Proof::Rest => at_rest >= REST,
            Proof::LateRecord(folder, end) => {
                let mut files = files_under(&self.yard.home.join(folder)).into_iter();
                let record = files.find(|file| file.file_stem().is_some_and(|name| *name == *self.conversation));
                record.is_some_and(|record| self.yard.read(record).matches(end).count() == self.turns)
            }
        }
    }
}

fn assert_answers(vendor: &Vendor, receipt: &Value, prompt: &str) {
    let (output, answer) = (text(&receipt["output"]), answer_to(prompt));
    // Without a record, the output is the screen.
    let is_right = if matches!(vendor.proof, Proof::Rest) { output.contains(&answer) } else { output == answer };
    assert!(receipt["status"] == "completed" && is_right, "{receipt}");
}

fn compare(vendor: &Vendor) {
    let (mut yard, model) = yard_with_vendors();
    // ptyard turns these model calls off, so the bare CLI must not pay for them.
    for name in ["GROK_PROMPT_SUGGESTIONS", "GROK_TURN_SUMMARY", "GROK_TITLE_REFRESH", "GROK_SESSION_RECAP"] {
        yard = yard.with_env(name, 0);
    }
    let yard = yard.with_env("GROK_DISABLE_AUTOUPDATER", 1);
    let (mut client, tool) = (yard.connect(), format!("{}_agent", vendor.launcher));
    let next: Vec<String> = (0..TURNS).map(|turn| format!("next {turn}")).collect();
    let large = "a line of a long prompt, 32 long\n".repeat(2048) + "end";
    // OpenCode puts a blank after a long paste.
    model.script(&format!("{large} "), Script::Say(answer_to(&large)));
    let [mut launch, mut one_shot, mut turn, mut large_turn]: [Row; 4] = Default::default();
    for _ in 0..vendor.launches {
        let mut bare = Bare::new(vendor, &yard);
        bare.turn("first", &mut launch);
        next.iter().for_each(|prompt| bare.turn(prompt, &mut turn));
        bare.turn(&large, &mut large_turn);
        drop(bare);

        let first =
            launch.ours.time(|| client.call(&tool, json!({"prompt": "first", "trust": true, "session_name": "a"})));
        assert_answers(vendor, &first, "first");
        for prompt in &next {
            assert_answers(vendor, &turn.ours.time(|| client.send_to("a", prompt)), prompt);
        }
        assert_answers(vendor, &large_turn.ours.time(|| client.send_to("a", &large)), &large);
        client.call("pty_close", json!({"session_id": "a", "signal": "KILL"}));

        one_shot.to_screen.time(|| {
            let mut bare = Bare::new(vendor, &yard);
            bare.turn("first", &mut Row::default());
            bare.tui.unwrap().quit();
        });
        assert!(one_shot.ours.time(|| yard.cli(&["agent", vendor.launcher, "first", "--trust"])).status.success());
    }
    assert_eq!(model.prompts().len(), vendor.launches * 2 * (TURNS + 3));
    let rows = [
        ("launch to answer, MCP", launch),
        ("launch, answer and close, CLI", one_shot),
        ("next turn, MCP", turn),
        ("a 66 KiB prompt, MCP", large_turn),
    ];
    for (work, Row { ours, to_screen, to_proof }) in rows {
        let work = format!("`{}`: {work}", vendor.launcher);
        ratio_row(&work, &ours, "the bare CLI", &to_screen, Some(1.25));
        let until = match vendor.proof {
            Proof::Nothing => continue,
            Proof::LateRecord(..) => "its record has the answer",
            Proof::Rest => "it has stayed at rest",
        };
        if !to_proof.0.is_empty() {
            ratio_row(&work, &ours, &format!("the bare CLI, until {until}"), &to_proof, Some(1.25));
        }
    }
}

/// The agents' tools through each interface, on Claude Code, beside the bare CLI's launch and first turn.
pub fn dialogs() {
    let (yard, model) = yard_with_vendors();
    let (mut ours, mut bare) = (Interfaces::new(&yard), Row::default());
    let [mut launches, mut answers, mut changes]: [[Samples; 3]; 3] = Default::default();
    for (round, side) in (0..9).flat_map(|round| turns(4, round)).enumerate() {
        if side == BESIDE {
            Bare::new(&CLAUDE, &yard).turn("first", &mut bare);
            continue;
        }
        // A caller over HTTP has to pass the credentials.
        let launch = json!({"prompt": "first", "trust": true, "session_name": format!("s{round}"), "env": yard.env});
        let (session, work) = (launch["session_name"].clone(), format!("work {round}"));
        assert_has!(launches[side].time(|| ours.call(side, "claude_agent", &launch)), {"output": answer_to("first")});

        model.script(&work, Script::Steps(vec![Script::Run("touch made".into()), Script::Say("done".into())]));
        let asking = ours.mcp.call("pty_send", json!({"session_id": session, "text": work}));
        let answer = json!({"session_id": session, "request_id": asking["input"]["request_id"], "choice": "approve"});
        assert_has!(answers[side].time(|| ours.call(side, "agent_answer", &answer)), {"output": "done"});
        let change = json!({"session_id": session, "reasoning_effort": "low"});
        assert_has!(changes[side].time(|| ours.call(side, "agent_configure", &change)), {"status": "completed"});
        ours.mcp.call("pty_close", json!({"session_id": session, "signal": "KILL"}));
    }
    for (work, row) in
        [("`claude_agent`", launches), ("`agent_answer`, to the turn's end", answers), ("`agent_configure`", changes)]
    {
        interfaces_row(work, &row, "the bare CLI's launch and turn", &bare.to_screen);
    }
}
