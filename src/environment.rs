//! The folder and variables that a new terminal gets: the caller's, never the daemon's.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::agent::registry::Registry;
use crate::api::call::{Caller, Environment};
use crate::api::{Code, Result};
use crate::home::Folder;
use crate::os::process;
use crate::shell::setup::PAGER_VARIABLES;

/// These describe the caller's own terminal, and would make programs misjudge ours.
const TERMINAL_VARIABLES: [&str; 10] = [
    "COLUMNS",
    "KITTY_WINDOW_ID",
    "LINES",
    "STY",
    "TERMCAP",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "TMUX",
    "TMUX_PANE",
    "VTE_VERSION",
];

/// Agents set these for their commands. Without styles, a placeholder looks like a draft.
const COLOUR_VARIABLES: [&str; 3] = ["CLICOLOR", "FORCE_COLOR", "NO_COLOR"];

/// What a terminal passes on to those opened from inside it. It is a file, and found by
/// the caller's ancestry, because an agent can drop variables, even the one that names our folder.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Lineage {
    pub session: Option<String>,
    /// How many agents it is inside, or is itself.
    pub depth: u64,
    /// What its launch has set for that launch alone.
    pub launch_variables: Vec<String>,
}

impl Lineage {
    /// That of the terminal in which the process runs.
    pub fn around(pid: Option<i32>) -> Self {
        pid.and_then(process::enclosing_holder).map(|folder| Self::of(&Folder(folder))).unwrap_or_default()
    }

    /// A shell that no agent opened has no file.
    pub fn of(folder: &Folder) -> Self {
        std::fs::read(folder.lineage()).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
    }

    pub fn write(&self, folder: &Folder) -> anyhow::Result<()> {
        let path = folder.lineage();
        std::fs::write(&path, serde_json::to_vec(self)?).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// `launcher` is the agent that it is for, if any.
pub fn inherited(caller: &Caller, parent: &Lineage, registry: &Registry, launcher: Option<&str>) -> Environment {
    let mut env = caller.env.clone();
    TERMINAL_VARIABLES.iter().for_each(|name| env.remove(name));
    parent.launch_variables.iter().for_each(|name| env.remove(name));
    let own =
        registry.profiles().find(|(name, _)| Some(*name) == launcher).map(|(_, profile)| &profile.credential_variables);
    for (_, profile) in registry.profiles() {
        let foreign_credentials =
            profile.credential_variables.iter().filter(|name| own.is_some_and(|own| !own.contains(name)));
        for variable in profile.run_variables.iter().chain(foreign_credentials) {
            match variable.split_once('=') {
                Some((name, value)) if env.get(name).is_some_and(|set| set == value) => env.remove(name),
                Some(_) => {}
                None => env.remove(variable),
            }
        }
    }
    env.set("TERM", "xterm-256color");
    if ["LC_ALL", "LC_CTYPE", "LANG"].iter().all(|name| env.get(name).is_none()) {
        env.set("LANG", "C.UTF-8");
    }
    match launcher {
        None => PAGER_VARIABLES.iter().for_each(|name| env.set(name, "cat")),
        Some(_) => COLOUR_VARIABLES.iter().for_each(|name| env.remove(name)),
    }
    env
}

pub fn add_requested(env: &mut Environment, requested: &BTreeMap<String, String>) -> Result<()> {
    for (name, value) in requested {
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(Code::InvalidArgument
                .error(format!("env: {name:?} cannot be set. Names have no = sign, and nothing has a NUL.")));
        }
        env.set(name, value);
    }
    Ok(())
}

/// A working folder, resolved as far as it can be: a retry must be recognised even if the folder has gone since.
pub struct WorkingFolder {
    pub path: String,
    pub problem: Option<String>,
}

impl WorkingFolder {
    pub fn resolve(caller: &Caller, requested: Option<&str>) -> Self {
        let requested = Path::new(requested.unwrap_or_default());
        let path = match (requested.strip_prefix("~"), caller.env.path("HOME")) {
            (Ok(below), Some(home)) => home.join(below),
            _ => Path::new(caller.cwd.as_deref().unwrap_or_default()).join(requested),
        };
        let path: std::path::PathBuf = path.components().collect();
        let real = match path.is_absolute().then(|| path.canonicalize()) {
            None => Err("the caller's own folder no longer exists".to_owned()),
            Some(Ok(real)) if !real.is_dir() => Err("it is not a folder".to_owned()),
            Some(Ok(real)) => real.into_os_string().into_string().map_err(|_| "its name is not UTF-8".to_owned()),
            Some(Err(error)) => Err(error.to_string()),
        };
        match real {
            Ok(path) => Self { path, problem: None },
            Err(why) => Self {
                problem: Some(format!(
                    "cwd \"{:.300}\" cannot be used: {why}. Pass an existing folder as cwd.",
                    path.to_string_lossy()
                )),
                path: path.display().to_string(),
            },
        }
    }
}

/// The error that lists every failed check.
pub fn preflight_verdict(failures: Vec<String>) -> Result<()> {
    if failures.is_empty() { Ok(()) } else { Err(Code::PreflightFailed.error(failures.join("\n"))) }
}
