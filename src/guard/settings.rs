//! The `[guard]` table of `config.toml`, and the built-in rules, which have the same form as the user's.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::Objection;
use super::pattern::{Pattern, Strictness};
use super::place::Place;

static BUILT_IN: LazyLock<Settings> =
    LazyLock::new(|| toml::from_str(include_str!("rules.toml")).expect("the built-in rules are valid"));

/// With one of these, a command only says what it would do.
const REHEARSALS: [&str; 9] = [
    "--help",
    "-help",
    "help",
    "--dry-run",
    "--dry-run=client",
    "--dry-run=server",
    "--dryrun",
    "--what-if",
    "--preview-only",
];
/// The shell's own commands that start no program, so that an allow list need not name them.
const INERT: [&str; 17] = [
    ":", "[", "break", "cd", "continue", "echo", "exit", "export", "false", "popd", "printf", "pushd", "pwd", "read",
    "return", "test", "true",
];

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    tripwire: bool,
    /// Commands that the tripwire lets through.
    exempt: Vec<Pattern>,
    /// If given, the only commands that may run.
    allow: Option<Vec<Pattern>>,
    deny: Vec<Pattern>,
    /// If given, the only folders in which sessions may work.
    folders: Option<Vec<Folder>>,
    rule: Vec<Rule>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { tripwire: true, exempt: Vec::new(), allow: None, deny: Vec::new(), folders: None, rule: Vec::new() }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    name: String,
    reason: Option<String>,
    commands: Vec<Pattern>,
}

#[derive(Deserialize)]
#[serde(try_from = "PathBuf")]
struct Folder(PathBuf);

impl TryFrom<PathBuf> for Folder {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        (path.is_absolute() || path.starts_with("~")).then_some(Self(path)).ok_or("a folder must start with / or ~/")
    }
}

impl Settings {
    pub(super) fn is_empty(&self) -> bool {
        !self.tripwire && !self.has_policy() && self.rule.is_empty()
    }

    pub(super) fn enforces(&self, objection: &Objection) -> bool {
        self.tripwire || objection.is_policy || self.rule.iter().any(|own| own.name == objection.rule)
    }

    pub(super) fn has_policy(&self) -> bool {
        self.allow.is_some() || self.folders.is_some() || !self.deny.is_empty()
    }

    /// `is_command` says that a shell is sure to read it.
    pub(super) fn denial(&self, program: &str, arguments: &[String], is_command: bool) -> Option<Objection> {
        if let Some(denied) = self.deny.iter().find(|denied| denied.matches(program, arguments, Strictness::Loose)) {
            return Some(Objection::policy("policy-deny", format!("matches \"{denied}\" in guard.deny")));
        }
        let allowed = self.allow.as_ref().filter(|_| is_command && !INERT.contains(&program))?;
        (!allowed.iter().any(|allowed| allowed.matches(program, arguments, Strictness::Strict)))
            .then(|| Objection::policy("policy-allow", format!("runs {program:.60} in a way that guard.allow lacks")))
    }

    pub fn allow_folder(&mut self, folder: PathBuf) {
        self.folders.iter_mut().for_each(|folders| folders.push(Folder(folder.clone())));
    }

    pub fn folder_denial(&self, folder: &Path, place: &Place) -> Option<Objection> {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let (allowed, folder) = (self.folders.as_ref()?, real(folder));
        let contains = |Folder(allowed): &Folder| {
            folder.starts_with(real(&allowed.strip_prefix("~").map_or(allowed.clone(), |below| place.home.join(below))))
        };
        (!allowed.iter().any(contains)).then(|| {
            Objection::policy(
                "policy-folder",
                format!("works in {}, which is outside guard.folders; go to one of those first", folder.display()),
            )
        })
    }

    pub(super) fn exempts(&self, program: &str, arguments: &[String]) -> bool {
        self.exempt.iter().any(|exempt| exempt.matches(program, arguments, Strictness::Strict))
    }

    /// The built-in rules spare test data; the user's own know no exception.
    pub(super) fn broken_rule(&self, program: &str, arguments: &[String], is_on_test_data: bool) -> Option<Objection> {
        let is_broken =
            |rule: &&Rule| rule.commands.iter().any(|command| command.matches(program, arguments, Strictness::Loose));
        let is_rehearsal = || arguments.iter().any(|argument| REHEARSALS.contains(&argument.as_str()));
        let rule = self
            .rule
            .iter()
            .find(is_broken)
            .or_else(|| BUILT_IN.rule.iter().find(is_broken).filter(|_| !is_on_test_data && !is_rehearsal()))?;
        Some(Objection::tripwire(&rule.name, rule.reason.as_deref().unwrap_or("matches a rule in config.toml")))
    }
}
