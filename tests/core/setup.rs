//! `ptyard setup` for clients that have only a file, and completions.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::{PTYARD, Yard, assert_error};

#[test]
fn it_adds_its_entry_once_and_keeps_the_rest() {
    let yard = Yard::new();
    let (file, real) = (yard.home.join(".cursor/mcp.json"), yard.home.join("dotfiles/mcp.json"));
    let other = r#""other": {"command": "x", "args": ["\u65e5"]}"#;
    let ours = r#""ptyard": {"command": "/gone/ptyard", "env": {"A": "1"}}"#;
    yard.write(&real, &format!("\u{feff}{{\r\n\"z\": 1, \"mcpServers\": {{{other}, {ours}}}}}\r\n"));
    std::fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    std::fs::create_dir(file.parent().unwrap()).and_then(|()| symlink(&real, &file)).unwrap();

    assert_has!(yard.json(&["setup", "cursor"]), {"changed": true});
    let expected = json!({"z": 1, "mcpServers": {
        "other": {"command": "x", "args": ["日"]},
        "ptyard": {"command": PTYARD, "env": {"A": "1"}, "args": ["mcp"]},
    }});
    assert_eq!(yard.read(&real), format!("{expected:#}\n"));
    assert!(file.is_symlink() && real.metadata().unwrap().permissions().mode() & 0o777 == 0o640);
    assert_has!(yard.json(&["setup", "cursor"]), {"changed": false});
}

#[test]
fn it_prints_without_writing_and_leaves_alone_what_it_cannot_read() {
    let mut yard = Yard::new();
    let file = yard.home.join(".config/Claude/claude_desktop_config.json");
    let printed = yard.cli(&["setup", "claude-desktop", "--print"]).stdout;
    assert!(!file.exists());
    yard.cli(&["setup", "claude-desktop"]);
    assert_eq!(yard.read(&file).as_bytes(), printed);
    assert_has!(serde_json::from_slice::<Value>(&printed).unwrap()["mcpServers"]["ptyard"], {"command": PTYARD});

    for (text, cause) in [
        ("{\n// mine\n}", "line 2"),
        (r#"{"mcpServers": []}"#, "not an object"),
        (r#"{"mcpServers": {"ptyard": {"url": "http://127.0.0.1:7077/mcp"}}}"#, "URL"),
    ] {
        yard.write(&file, text);
        assert_error(&yard.json(&["setup", "claude-desktop"]), "preflight_failed", cause);
        assert_eq!(yard.read(&file), text);
    }
    yard.env.insert("PATH".into(), yard.bin.display().to_string());
    assert_error(&yard.json(&["setup", "codex"]), "preflight_failed", "is it installed");
}

#[test]
fn an_entry_in_toml_keeps_its_comments_and_its_own_settings() {
    let yard = Yard::new();
    let file = yard.home.join(".codex/config.toml");
    for text in [
        "# mine\n[mcp_servers.ptyard]\ncommand = 'old'\ntool_timeout_sec = 9\nenv_vars = ['OWN']\n",
        "# mine\nmcp_servers = { ptyard = { command = 'old', tool_timeout_sec = 9, env_vars = ['OWN'] } }\n",
    ] {
        yard.write(&file, text);
        assert_has!(yard.json(&["setup", "codex"]), {"changed": true});
        let server = json!(yard.read(&file).parse::<toml::Table>().unwrap())["mcp_servers"]["ptyard"].take();
        assert_has!(server, {"command": PTYARD, "args": ["mcp"], "tool_timeout_sec": 9});
        assert!(
            ["OWN", "XAI_API_KEY", "SSH_AUTH_SOCK"].iter().all(|name| server["env_vars"].to_string().contains(name))
        );
        assert!(yard.read(&file).starts_with("# mine\n"));
        assert_has!(yard.json(&["setup", "codex"]), {"changed": false});
    }
}

#[test]
fn bash_completes_a_tools_flag() {
    let yard = Yard::new();
    let script = r#"source <("$0" completions bash); COMP_WORDS=(ptyard send --when); COMP_CWORD=2
        _ptyard ptyard --when send; echo "${COMPREPLY[@]}""#;
    assert_eq!(yard.command("bash").args(["-c", script, PTYARD]).output().unwrap().stdout, b"--when-busy\n");
}
