//! The format of `launchers/*.toml`. `docs/profiles.md` describes each key.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use regex::{Regex, RegexBuilder};
use serde::Deserialize;

use super::dialog;
use super::gate::{Rule, State};
use super::records::Format;
use crate::api::args::Access;
use crate::screen::keys::Keys;
use crate::screen::{self, Snapshot};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    /// Merged by the registry before this is read.
    #[serde(default, rename = "extends")]
    _extends: Option<String>,
    /// The TOML, with what it extends merged in.
    #[serde(skip)]
    pub source: String,
    pub title: String,
    pub executables: Vec<Template>,
    pub install: Option<String>,
    /// Whether it is a tool even where it is not installed.
    #[serde(default)]
    pub always_listed: bool,
    #[serde(default)]
    pub run_variables: Vec<String>,
    #[serde(default)]
    pub credential_variables: Vec<String>,
    /// Those that say where its settings or its service are. `ptyard setup` has them passed on.
    #[serde(default)]
    pub setting_variables: Vec<String>,
    pub version: Option<Version>,
    #[serde(default, rename = "check")]
    pub checks: Vec<Check>,
    #[serde(default)]
    pub launch: Setting,
    /// For a vendor that lets us choose a new conversation's id.
    pub new: Option<Setting>,
    pub resume: Option<Setting>,
    /// Why a conversation cannot change its model or effort.
    pub keeps_model: Option<String>,
    pub model: Option<Setting>,
    pub reasoning_effort: Option<Setting>,
    pub trust: Option<Setting>,
    /// For a vendor with no trust screen: the files through which a project can run code in it.
    #[serde(default)]
    pub needs_trust: Vec<String>,
    #[serde(default)]
    pub access: BTreeMap<Access, Setting>,
    pub prompt: Prompt,
    /// How long a screen that no rule knows may stand still before it is given up on.
    #[serde(default = "default_patience_ms")]
    patience_ms: u64,
    pub record: Option<Record>,
    #[serde(default)]
    pub screen: Signs,
    #[serde(rename = "rule")]
    pub rules: Vec<Rule>,
}

impl Profile {
    pub fn with_source(self, source: String) -> Self {
        Self { source, ..self }
    }

    /// The way to the key at fault and why, if the profile could not work as it is written.
    pub fn flaw(&self) -> Option<(Vec<Step<'static>>, &'static str)> {
        let of_rule = |(index, rule): (usize, &Rule)| {
            rule.flaw().map(|(key, flaw)| (vec![Step::Key("rule"), Step::Index(index), Step::Key(key)], flaw))
        };
        let of_setting =
            |(key, setting): (&'static str, &Option<Setting>)| Some((vec![Step::Key(key)], setting.as_ref()?.flaw()?));
        let never_idle = self.rules.iter().all(|rule| rule.state != State::Idle);
        (self.rules.iter().enumerate().find_map(of_rule))
            .or_else(|| {
                [("model", &self.model), ("reasoning_effort", &self.reasoning_effort)].into_iter().find_map(of_setting)
            })
            .or_else(|| {
                never_idle
                    .then(|| (vec![Step::Key("rule")], "with no rule for the state \"idle\", no prompt could be typed"))
            })
    }

    pub fn patience(&self) -> Duration {
        Duration::from_millis(self.patience_ms)
    }

    /// The kinds of work that the screen shows to be running in the background.
    pub fn background(&self, screen: &Snapshot) -> Vec<String> {
        let shown = self.screen.background.iter().filter(|(_, sign)| sign.0.is_match(&screen.text));
        shown.map(|(kind, _)| kind.clone()).collect()
    }

    /// What the screen has to say, without its frame, composer and spinner.
    pub fn gist(&self, screen: &Snapshot) -> String {
        let remove = |text: String, noise: &Pattern| noise.0.replace_all(&text, "").into_owned();
        screen::trimmed(&dialog::unframed(&self.screen.noise.iter().fold(screen.text.clone(), remove)))
    }
}

fn default_shell_prefix() -> String {
    "!".into()
}

fn default_patience_ms() -> u64 {
    20_000
}

/// What one launch argument adds to the command.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Setting {
    pub args: Vec<Template>,
    pub env: BTreeMap<String, Template>,
    /// Written into the session's folder, by name.
    pub files: BTreeMap<String, Template>,
    /// Other programs that must be installed.
    pub requires: Vec<String>,
    pub values: Option<Vec<String>>,
    pub default: Option<String>,
}

impl Setting {
    fn flaw(&self) -> Option<&'static str> {
        if self.default.as_ref().zip(self.values.as_ref()).is_some_and(|(default, values)| !values.contains(default)) {
            return Some("its default is not one of its values");
        }
        (self.args.is_empty() && self.env.is_empty() && self.files.is_empty())
            .then_some("it needs args, env or files to have any effect")
    }
}

/// One step on the way to a value in a profile.
pub enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Version {
    pub args: Vec<String>,
    pub pattern: Pattern,
    pub tested: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub args: Vec<String>,
    /// It is run only if this gives `true`.
    pub when: Option<Template>,
    /// Words that the output must have. Without this, the exit status decides.
    pub prints: Option<Template>,
    /// Words that it must not have.
    pub lacks: Option<String>,
    /// Whether a failure proves that the launch cannot work.
    pub certain: bool,
    pub message: Template,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prompt {
    pub max_chars: Option<usize>,
    pub submit: Keys,
    #[serde(default)]
    pub pause_ms: u64,
    pub early_try: Option<EarlyTry>,
    /// The composer with text in it, for a vendor that takes keys only once it shows the paste.
    pub echo: Option<Pattern>,
    /// The same for its `steer` keys alone.
    pub steer_echo: Option<Pattern>,
    pub interrupt: Option<Keys>,
    pub remove: Option<Pattern>,
    #[serde(default)]
    pub padding: Vec<Padding>,
    /// What makes the rest of a `verbatim` prompt a shell command.
    #[serde(default = "default_shell_prefix")]
    pub shell_prefix: String,
    /// The vendor's own commands that `verbatim` does not run.
    #[serde(default)]
    pub refuse: Vec<Refusal>,
}

/// A shorter pause, for a vendor that shows when a prompt's keys have come too soon.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EarlyTry {
    pub pause_ms: u64,
    /// The composer then. The keys are pressed again after the full pause.
    pub too_soon: Pattern,
    /// Harmless keys that make it so, where the first were dropped with no sign.
    pub probe: Keys,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refusal {
    pub when: Pattern,
    pub message: String,
}

/// What a screen can tell besides the agent's state.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Signs {
    noise: Vec<Pattern>,
    pub retrying: Option<Pattern>,
    /// The sign that an earlier conversation has been loaded.
    pub resumed: Option<Pattern>,
    /// By the kind of work.
    background: BTreeMap<String, Pattern>,
    /// Without a record, the only sign of a turn that failed.
    pub failed: Option<Pattern>,
    /// Without a record, how long the agent must stay at rest for its turn to be over.
    pub settle_ms: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Padding {
    pub when: Option<Pattern>,
    pub before: String,
    pub after: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    pub format: Format,
    pub root: Template,
    /// For a vendor that chooses the conversation's id itself.
    pub conversation_in_title: Option<Pattern>,
}

/// Checked when it is read and compiled when it is first used, since most are for launchers that are not running.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(pub LazyLock<Regex, Box<dyn FnOnce() -> Regex + Send>>);

impl TryFrom<String> for Pattern {
    type Error = Box<regex_syntax::Error>;

    fn try_from(source: String) -> Result<Self, Self::Error> {
        regex_syntax::parse(&source)?;
        let compile = move || RegexBuilder::new(&source).size_limit(usize::MAX).build().expect("it has been parsed");
        Ok(Self(LazyLock::new(Box::new(compile))))
    }
}

impl Pattern {
    /// The first group, or the whole match if there is none.
    pub fn extract<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.0.captures(text).map(|found| found.get(1).unwrap_or(found.get_match()).as_str())
    }
}

const TEMPLATE_NAMES: [&str; 7] =
    ["conversation", "cwd", "env", "exists", "model", "reasoning_effort", "session_folder"];

/// Jinja text. Values are inserted as they are, and never evaluated.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Template(String);

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(source: String) -> Result<Self, Self::Error> {
        let engine = minijinja::Environment::empty();
        let used = engine.template_from_str(&source).map_err(|error| error.to_string())?.undeclared_variables(false);
        match used.iter().find(|name| !TEMPLATE_NAMES.contains(&name.as_str())) {
            Some(name) => Err(format!("unknown name `{name}`, expected one of {}", TEMPLATE_NAMES.join(", "))),
            None => Ok(Self(source)),
        }
    }
}

impl Template {
    pub fn render(&self, variables: &minijinja::Value) -> Result<String, String> {
        let mut engine = minijinja::Environment::new();
        engine.add_function("exists", |path: &str| std::path::Path::new(path).exists());
        let failed = |error| format!("The profile's template {:?} cannot be filled in: {error}.", self.0);
        engine.render_str(&self.0, variables.clone()).map_err(failed)
    }
}
