//! The real vendor CLIs against an instant model.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::assert_has;
use crate::bare::Tui;
use crate::interfaces::{BESIDE, Interfaces};
use crate::support::model::{Script, answer_to};
use crate::support::vendors::yard_with_vendors;
use crate::support::{Yard, files_under};
use crate::table::{Samples, interfaces_row, ratio_row, turns};

const LAUNCHES: usize = 21;
const TURNS: usize = 5;

pub struct Vendor {
    launcher: &'static str,
    /// The bare command; PROJECT stands for its folder.
    command: &'static [&'static str],
    /// What its screen has when it takes a prompt and, if it reports no status, while it works.
    pub composer: &'static str,
    pub working: Option<&'static str>,
    pub submit: &'static str,
    /// For a vendor whose record trails its screen: its folder, and the words that end a turn there.
    late_record: Option<(&'static str, &'static str)>,
}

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
    late_record: None,
};

const GROK: Vendor = Vendor {
    launcher: "grok",
    command: &["env", "GROK_FOLDER_TRUST=0", "grok", "--no-leader", "--fullscreen", "--session-id=UUID"],
    composer: "Shift+Tab:mode",
    working: Some("Ctrl+c:cancel"),
    submit: "\r",
    late_record: None,
};

const CLAUDE: Vendor = Vendor {
    launcher: "claude",
    command: &["env", "CLAUDE_CODE_SANDBOXED=1", "claude", "--session-id=UUID"],
    composer: "❯",
    working: None,
    submit: "\r",
    late_record: Some((".claude/projects", "turn_duration")),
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

/// One kind of work through ptyard, and on the bare CLI until its screen and until its record have the end.
#[derive(Default)]
struct Row {
    ours: Samples,
    to_screen: Samples,
    to_record: Samples,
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
        row.to_record.time(|| {
            row.to_screen
                .time(|| self.tui.get_or_insert_with(|| Tui::spawn(self.yard, &command)).turn(self.vendor, prompt));
            self.turns += 1;
            let began = Instant::now();
            while !self.is_recorded() {
                assert!(began.elapsed() < Duration::from_secs(20), "the turn was never recorded");
                self.tui.as_mut().unwrap().pause();
            }
        });
    }

    fn is_recorded(&self) -> bool {
        self.vendor.late_record.is_none_or(|(folder, end)| {
            let mut files = files_under(&self.yard.home.join(folder)).into_iter();
            let record = files.find(|file| file.file_stem().is_some_and(|name| *name == *self.conversation));
            record.is_some_and(|record| self.yard.read(record).matches(end).count() == self.turns)
        })
    }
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
    let [mut launch, mut one_shot, mut turn, mut large_turn]: [Row; 4] = Default::default();
    for _ in 0..LAUNCHES {
        let mut bare = Bare::new(vendor, &yard);
        bare.turn("first", &mut launch);
        next.iter().for_each(|prompt| bare.turn(prompt, &mut turn));
        bare.turn(&large, &mut large_turn);
        drop(bare);

        let first =
            launch.ours.time(|| client.call(&tool, json!({"prompt": "first", "trust": true, "session_name": "a"})));
        assert_has!(first, {"output": answer_to("first")});
        for prompt in &next {
            assert_has!(turn.ours.time(|| client.send_to("a", prompt)), {"output": answer_to(prompt)});
        }
        assert_has!(large_turn.ours.time(|| client.send_to("a", &large)), {"output": answer_to(&large)});
        client.call("pty_close", json!({"session_id": "a", "signal": "KILL"}));

        one_shot.to_screen.time(|| {
            let mut bare = Bare::new(vendor, &yard);
            bare.turn("first", &mut Row::default());
            bare.tui.unwrap().quit();
        });
        assert!(one_shot.ours.time(|| yard.cli(&["agent", vendor.launcher, "first", "--trust"])).status.success());
    }
    assert_eq!(model.prompts().len(), LAUNCHES * 2 * (TURNS + 3));
    let rows = [
        ("launch to answer, MCP", launch),
        ("launch, answer and close, CLI", one_shot),
        ("next turn, MCP", turn),
        ("a 66 KiB prompt, MCP", large_turn),
    ];
    for (work, Row { ours, to_screen, to_record }) in rows {
        let work = format!("`{}`: {work}", vendor.launcher);
        ratio_row(&work, &ours, "the bare CLI", &to_screen, Some(1.25));
        if vendor.late_record.is_some() && !to_record.0.is_empty() {
            ratio_row(&work, &ours, "the bare CLI, until its record has the answer", &to_record, Some(1.25));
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
