//! The real vendor CLIs, pointed at a mock model. Only the copies that `scripts/with-programs` installs are used.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use super::Yard;
use super::model::Model;

/// A scratch installation in which `codex` and `claude` work, and whose project is a git repository that neither trusts.
pub fn yard_with_vendors() -> (Yard, Model) {
    let installed = std::env::var_os("PTYARD_TEST_VENDORS")
        .expect("run this through scripts/test or scripts/bench, which install the vendor CLIs");
    let modules = PathBuf::from(installed).join("node_modules");
    let model = Model::start();
    let yard = Yard::new()
        .with_env("MOCK_KEY", "dummy")
        .with_env("ANTHROPIC_BASE_URL", &model.url)
        .with_env("ANTHROPIC_AUTH_TOKEN", "dummy")
        .with_env("IS_DEMO", 1);
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    symlink(modules.join(format!("@anthropic-ai/claude-code-linux-{architecture}/claude")), yard.bin.join("claude"))
        .unwrap();
    symlink(modules.join(".bin/codex"), yard.bin.join("codex")).unwrap();
    symlink(which::which("node").unwrap(), yard.bin.join("node")).unwrap();
    yard.write(yard.home.join(".codex/config.toml"), &codex_config(&model));
    assert!(yard.command("git").args(["init", "-q"]).output().unwrap().status.success());
    (yard, model)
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
