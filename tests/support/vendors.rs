//! The real vendor CLIs, pointed at a mock model. Only the copies that `scripts/with-programs` installs are used.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::Yard;
use super::model::{Model, Script};

/// Every file, below HOME or the project, in which a vendor keeps settings or trust.
const SETTINGS: [&str; 14] = [
    ".codex/config.toml",
    ".codex/rules/default.rules",
    ".grok/config.toml",
    ".grok/trusted_folders.toml",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/keybindings.json",
    ".config/opencode/opencode.json",
    ".gemini/settings.json",
    ".gemini/trustedFolders.json",
    ".gemini/policies/auto-saved.toml",
    ".local/state/opencode/kv.json",
    "opencode.json",
    ".mcp.json",
];
/// Tables in which a CLI keeps notes of its own from its first start.
const OWN_NOTES: [&str; 2] = ["tui", "marketplace"];

/// The folder that has the CLIs.
pub fn installed() -> PathBuf {
    let folder = std::env::var_os("PTYARD_TEST_VENDORS");
    folder.expect("run this through scripts/test or scripts/bench, which install the vendor CLIs").into()
}

/// A scratch installation in which every vendor works and asks before it runs a command, with a project that none trusts.
/// The test fails if their settings end up other than it wrote them.
pub fn yard_with_vendors() -> (Yard, Model) {
    let (installed, model) = (installed(), Model::start());
    let mut yard = Yard::new()
        .with_env("MOCK_KEY", "dummy")
        .with_env("ANTHROPIC_BASE_URL", &model.url)
        .with_env("ANTHROPIC_AUTH_TOKEN", "dummy")
        .with_env("IS_DEMO", 1)
        // Claude Code otherwise refuses full access to root.
        .with_env("IS_SANDBOX", 1)
        .with_env("GROK_MODELS_BASE_URL", format!("{}/v1", model.url))
        .with_env("XAI_API_KEY", "dummy")
        .with_env("GOOGLE_GEMINI_BASE_URL", &model.url)
        .with_env("GEMINI_API_KEY", "dummy")
        .with_env("npm_config_offline", true);
    yard.last_check = Some(assert_settings_unchanged);
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    for program in [
        format!("node_modules/@anthropic-ai/claude-code-linux-{architecture}/claude"),
        format!("node_modules/opencode-linux-{architecture}/bin/opencode"),
        "node_modules/.bin/codex".into(),
        "node_modules/.bin/gemini".into(),
        "grok/bin/grok".into(),
    ] {
        symlink(installed.join(&program), yard.bin.join(program.rsplit('/').next().unwrap())).unwrap();
    }
    symlink(which::which("node").unwrap(), yard.bin.join("node")).unwrap();

    let provider = json!({"options": {"baseURL": format!("{}/v1", model.url), "apiKey": "dummy"}, "models": {"mock": {}, "other": {}}});
    let opencode = json!({
        "$schema": "https://opencode.ai/config.json", "model": "anthropic/mock", "permission": {"bash": "ask"},
        "provider": {"anthropic": provider},
    });
    for (file, settings) in [
        (".codex/config.toml", codex_config(&model)),
        (".grok/config.toml", "[models]\ndefault = \"grok-4.6\"\ndefault_reasoning_effort = \"high\"\n".into()),
        (".claude/settings.json", json!({"permissions": {"defaultMode": "default"}}).to_string()),
        (".config/opencode/opencode.json", opencode.to_string()),
        (".gemini/settings.json", json!({"security": {"auth": {"selectedType": "gemini-api-key"}}}).to_string()),
    ] {
        yard.write(yard.home.join(file), &settings);
    }
    yard.git("init -q");
    // Grok asks about trust only where there is something to trust.
    yard.write("AGENTS.md", "Be brief.\n");
    (yard, model)
}

/// Writes `plan.toml`, in which three agents each get a file wrong in a worktree, mend it, and are reviewed.
pub fn team_plan(yard: &Yard, model: &Model) {
    let writing = |line: &str, answer: &str| {
        Script::Steps(vec![Script::Run(format!("sh -c 'echo {line} >> result'")), Script::Say(answer.into())])
    };
    for launcher in ["codex", "grok", "claude"] {
        model.script(&format!("write it, {launcher}"), writing("wrong", "written"));
        let check = format!(
            "The check `grep -q right result || ! echo not yet $PTYARD_ITEM` failed with exit code 1:\n\nnot yet {launcher}"
        );
        let feedback = check + "\n\nGo on with the task, and take that into account.";
        model.script(&feedback, writing("right", "mended {{ 6 * 7 }} $(id)"));
    }
    let plan = r#"
        [[step]]
        id = "write"
        for_each = ["codex", "grok", "claude"]
        launcher = "{{ item }}"
        prompt = "write it, {{ item }}"
        trust = true
        worktree = true
        on_approval = "approve"
        check = "grep -q right result || ! echo not yet $PTYARD_ITEM"
        attempts = 2

        [[step]]
        id = "review"
        needs = ["write"]
        launcher = "grok"
        prompt = "Review these. {{ steps.write.diff }} Their authors say: {{ steps.write.output }}"
        trust = true

        [[step]]
        id = "report"
        needs = ["review"]
        run = 'cat "$PTYARD_OUTPUTS/review"'
    "#;
    yard.write("plan.toml", plan);
}

pub fn codex_config(model: &Model) -> String {
    format!(
        r#"model_provider = "mock"
[model_providers.mock]
name = "mock"
base_url = "{}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"#,
        model.url
    )
}

fn assert_settings_unchanged(yard: &Yard) {
    let meaning = |text: String| match text.parse::<toml::Table>() {
        Ok(table) => {
            json!(toml::Table::from_iter(table.into_iter().filter(|(key, _)| !OWN_NOTES.contains(&key.as_str()))))
        }
        Err(_) => serde_json::from_str(&text).unwrap_or(Value::String(text)),
    };
    for path in SETTINGS.iter().flat_map(|file| [yard.home.join(file), yard.project.join(file)]) {
        let now = std::fs::read_to_string(&path).unwrap_or_default();
        assert_eq!(meaning(now), meaning(yard.last_written(&path)), "{} has changed", path.display());
    }
    let claude_state = std::fs::read_to_string(yard.home.join(".claude.json")).unwrap_or_default();
    assert!(!claude_state.contains(r#""hasTrustDialogAccepted": true"#), "Claude Code has saved trust");
    let grok_files = super::files_under(&yard.home.join(".grok/sessions"));
    let saved = grok_files
        .iter()
        .find(|file| file.file_name().is_some_and(|name| name.to_string_lossy().starts_with("permission")));
    assert!(saved.is_none_or(|file| !yard.read(file).contains("echo")), "Grok has saved a permission in {saved:?}");
}
