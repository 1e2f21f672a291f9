//! `ptyard setup`: the only code that changes a client's configuration.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::{Value, json};
use toml_edit::{Array, DocumentMut, Item, Table};

use super::report::Report;
use crate::agent::registry::{Registry, Sources};
use crate::api::{Code, Result};
use crate::home::Home;

const SERVER: &str = "ptyard";
/// What terminals need beyond the launchers' own variables, from a client that passes on only those that it is told to.
const FORWARDED: &[&str] = &[
    "PTYARD_HOME",
    "SSH_AUTH_SOCK",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
    "XDG_STATE_HOME",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

struct McpClient {
    name: &'static str,
    /// The variable that names its folder, and where below `HOME` that is otherwise.
    folder: (Option<&'static str>, &'static str),
    file: &'static str,
    /// Its own command for a new server, up to the server's name.
    add: &'static [&'static str],
    register: fn(&str, &Entry) -> anyhow::Result<Registered>,
}

const CLIENTS: [McpClient; 4] = [
    McpClient {
        name: "claude",
        folder: (Some("CLAUDE_CONFIG_DIR"), ""),
        file: ".claude.json",
        add: &["claude", "mcp", "add", "--scope", "user"],
        register: in_json,
    },
    McpClient {
        name: "codex",
        folder: (Some("CODEX_HOME"), ".codex"),
        file: "config.toml",
        add: &["codex", "mcp", "add"],
        register: in_toml,
    },
    McpClient { name: "cursor", folder: (None, ".cursor"), file: "mcp.json", add: &[], register: in_json },
    McpClient {
        name: "claude-desktop",
        folder: (Some("XDG_CONFIG_HOME"), ".config"),
        file: "Claude/claude_desktop_config.json",
        add: &[],
        register: in_json,
    },
];

struct Entry {
    program: String,
    variables: BTreeSet<String>,
}

struct Registered {
    is_new: bool,
    /// The whole file, unless it needs no change.
    text: Option<String>,
}

pub fn command() -> Command {
    Command::new("setup")
        .about("Register ptyard with an MCP client. It is safe to repeat, and keeps the client's other settings.")
        .arg(
            Arg::new("client")
                .value_name("CLIENT")
                .required(true)
                .value_parser(PossibleValuesParser::new(CLIENTS.map(|client| client.name))),
        )
        .arg(Arg::new("print").long("print").action(ArgAction::SetTrue).help("Print the entry, and change nothing"))
        .after_help(super::commands::examples("setup", &["claude", "cursor --print"]))
}

pub fn run(home: &Home, matches: &ArgMatches, report: Report) -> Result<()> {
    let name = matches.get_one::<String>("client").expect("required");
    let client = CLIENTS.iter().find(|client| client.name == name).expect("clap has checked it");
    let registry = Registry::load(Sources::read(home.launchers()));
    let of_launchers = registry
        .profiles()
        .flat_map(|(_, profile)| profile.credential_variables.iter().chain(&profile.setting_variables));
    let variables = of_launchers.cloned().chain(FORWARDED.iter().map(ToString::to_string)).collect();
    let (entry, file) = (Entry { program: own_path()?, variables }, client.config_file()?);
    if matches.get_flag("print") {
        let entry = (client.register)("", &entry)?.text.unwrap_or_default();
        report.plain(&json!({"file": file, "entry": entry}), entry.trim_end());
        return Ok(());
    }
    let is_changed = client.install(&file, &entry).map_err(|error| {
        Code::PreflightFailed.error(format!(
            "Cannot add ptyard to {}: {error:#}\nMend that and repeat this, or add what `ptyard setup {name} --print` shows.",
            file.display()
        ))
    })?;
    let text = match is_changed {
        true => format!("registered ptyard in {}; restart {name} to use it", file.display()),
        false => format!("ptyard is already registered in {}", file.display()),
    };
    report.plain(&json!({"file": file, "changed": is_changed}), &text);
    Ok(())
}

/// The link on `PATH` if there is one, since a package manager keeps that through upgrades.
fn own_path() -> anyhow::Result<String> {
    let real = std::env::current_exe().context("cannot find ptyard's own file")?;
    let on_path = which::which("ptyard").ok().filter(|found| found.canonicalize().is_ok_and(|found| found == real));
    on_path.unwrap_or(real).into_os_string().into_string().ok().context("ptyard's own path is not UTF-8")
}

impl McpClient {
    fn config_file(&self) -> anyhow::Result<PathBuf> {
        let (variable, below_home) = self.folder;
        let chosen = variable.and_then(std::env::var_os).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let folder = chosen.or_else(|| Some(std::env::home_dir()?.join(below_home))).context("HOME is not set")?;
        Ok(folder.join(self.file))
    }

    /// Returns whether anything had to change. Its own command would refuse an existing entry, or reset it.
    fn install(&self, file: &Path, entry: &Entry) -> anyhow::Result<bool> {
        let register = || {
            let text = if file.exists() { std::fs::read_to_string(file)? } else { String::new() };
            (self.register)(text.trim_start_matches('\u{feff}').trim_start(), entry)
        };
        let mut registered = register()?;
        let is_changed = registered.text.is_some();
        if let (true, [program, arguments @ ..]) = (registered.is_new, self.add) {
            let mut add = std::process::Command::new(program);
            let added = add.args(arguments).args([SERVER, "--", &entry.program, "mcp"]).stdin(Stdio::null()).output();
            let added = added.with_context(|| format!("cannot run {program}; is it installed and on PATH?"))?;
            ensure!(added.status.success(), "{program} says: {}", String::from_utf8_lossy(&added.stderr).trim());
            registered = register()?;
        }
        registered.text.map_or(Ok(()), |text| replace(file, &text))?;
        Ok(is_changed)
    }
}

/// In one step, keeping the file's mode and any link to it.
fn replace(file: &Path, text: &str) -> anyhow::Result<()> {
    let file = file.canonicalize().unwrap_or(file.into());
    let folder = file.parent().context("it has no folder")?;
    std::fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    if let Ok(old) = file.metadata() {
        ensure!(!old.permissions().readonly(), "it is read-only");
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(file).map(drop)?)
}

fn in_json(text: &str, entry: &Entry) -> anyhow::Result<Registered> {
    let before: Value =
        if text.is_empty() { json!({}) } else { serde_json::from_str(text).context("it is not plain JSON")? };
    let mut after = before.clone();
    let object = |value| Value::as_object_mut(value).context("mcpServers or its entry is not an object");
    let servers = object(&mut after)?.entry("mcpServers").or_insert(json!({}));
    let server = object(object(servers)?.entry(SERVER).or_insert(json!({})))?;
    ensure!(!server.contains_key("url"), "it has a ptyard that is reached by a URL");
    let is_new = server.is_empty();
    server.extend([("command".into(), entry.program.as_str().into()), ("args".into(), json!(["mcp"]))]);
    Ok(Registered { is_new, text: (after != before).then(|| format!("{after:#}\n")) })
}

fn in_toml(text: &str, entry: &Entry) -> anyhow::Result<Registered> {
    let mut document: DocumentMut = text.parse()?;
    let providers =
        document.get("model_providers").and_then(Item::as_table_like).into_iter().flat_map(|all| all.iter());
    let mut variables = entry.variables.clone();
    variables.extend(providers.filter_map(|(_, provider)| Some(provider.get("env_key")?.as_str()?.to_owned())));

    let table = |item| Item::as_table_like_mut(item).context("mcp_servers or its entry is not a table");
    let mut headless = Table::new();
    headless.set_implicit(true);
    let servers = table(document.entry("mcp_servers").or_insert(headless.into()))?;
    if !servers.contains_key(SERVER) {
        servers.insert(SERVER, Table::new().into());
    }
    let server = table(servers.get_mut(SERVER).expect("it is there"))?;
    ensure!(!server.contains_key("url"), "it has a ptyard that is reached by a URL");
    let is_new = server.is_empty();
    server.insert("command", entry.program.as_str().into());
    server.insert("args", toml_edit::value(Array::from_iter(["mcp"])));
    let listed =
        server.entry("env_vars").or_insert(Array::new().into()).as_array_mut().context("env_vars is not a list")?;
    variables.retain(|name| listed.iter().all(|known| known.as_str() != Some(name)));
    listed.extend(variables);

    let after = document.to_string();
    Ok(Registered { is_new, text: (after.parse::<toml::Table>()? != text.parse()?).then_some(after) })
}
