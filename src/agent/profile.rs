//! The format of `launchers/*.toml`. `docs/launchers.md` describes each key.

use std::collections::BTreeMap;

use regex::Regex;
use serde::Deserialize;

use super::gate::Rule;
use super::records::Format;
use crate::api::args::Access;
use crate::screen::keys::Key;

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
    #[serde(default)]
    pub run_variables: Vec<String>,
    #[serde(default)]
    pub credential_variables: Vec<String>,
    pub version: Option<Version>,
    #[serde(default, rename = "check")]
    pub checks: Vec<Check>,
    #[serde(default)]
    pub launch: Setting,
    pub model: Option<Setting>,
    pub reasoning_effort: Option<Setting>,
    pub trust: Option<Setting>,
    #[serde(default)]
    pub access: BTreeMap<Access, Setting>,
    pub prompt: Prompt,
    /// How long a screen that no rule knows may stand still before it is given up on.
    #[serde(default = "default_patience_ms")]
    pub patience_ms: u64,
    pub record: Option<Record>,
    #[serde(rename = "rule")]
    pub rules: Vec<Rule>,
}

impl Profile {
    pub fn with_source(self, source: String) -> Self {
        Self { source, ..self }
    }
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
    pub values: Option<Vec<String>>,
    pub default: Option<String>,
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
    /// Words that the output must have. Without this, the exit status decides.
    pub prints: Option<Template>,
    /// Whether a failure proves that the launch cannot work.
    pub certain: bool,
    pub message: Template,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prompt {
    pub max_chars: Option<usize>,
    pub submit: Key,
    #[serde(default)]
    pub pause_ms: u64,
    pub interrupt: Option<Key>,
    pub remove: Option<Pattern>,
    #[serde(default)]
    pub padding: Vec<Padding>,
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

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(pub Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(source: String) -> Result<Self, Self::Error> {
        Regex::new(&source).map(Self)
    }
}

impl Pattern {
    /// The first group, or the whole match if there is none.
    pub fn extract<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.0.captures(text).map(|found| found.get(1).unwrap_or(found.get_match()).as_str())
    }
}

/// Jinja text. Values are inserted as they are, and never evaluated.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Template(String);

impl TryFrom<String> for Template {
    type Error = minijinja::Error;

    fn try_from(source: String) -> Result<Self, Self::Error> {
        minijinja::Environment::empty().template_from_str(&source)?;
        Ok(Self(source))
    }
}

impl Template {
    pub fn render(&self, variables: &minijinja::Value) -> Result<String, String> {
        let engine = minijinja::Environment::new();
        let failed = |error| format!("The profile's template {:?} cannot be filled in: {error}.", self.0);
        engine.render_str(&self.0, variables.clone()).map_err(failed)
    }
}
