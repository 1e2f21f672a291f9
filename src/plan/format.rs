//! A plan as it is written.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use toml::Spanned;

use crate::api::args::Access;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub concurrency: Option<std::num::NonZeroUsize>,
    /// Defaults.
    #[serde(default)]
    pub vars: BTreeMap<String, toml::Value>,
    #[serde(default)]
    pub step: Vec<Step>,
}

/// Serialized, this says whether a step has been changed, so a key that is absent must add nothing.
#[skip_serializing_none]
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub id: String,
    pub needs: Option<Vec<String>>,
    /// Each item is a step of its own, which other items do not change.
    #[serde(skip_serializing)]
    pub for_each: Option<Vec<String>>,
    pub for_each_file: Option<String>,
    pub cwd: Option<String>,
    pub env: Option<BTreeMap<String, String>>,
    pub worktree: Option<WorktreeChoice>,
    pub worktree_copy: Option<Vec<String>>,
    pub worktree_setup: Option<String>,
    pub check: Option<String>,
    pub attempts: Option<std::num::NonZeroU32>,
    pub timeout: Option<Period>,
    pub intended: Option<bool>,
    pub may_fail: Option<bool>,

    pub run: Option<String>,
    pub sandbox: Option<bool>,
    pub network: Option<bool>,

    pub launcher: Option<String>,
    pub prompt: Option<String>,
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    pub access: Option<Access>,
    pub trust: Option<bool>,
    pub resume: Option<String>,
    pub on_approval: Option<OnApproval>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true, or the id of an earlier step that has a worktree")]
pub enum WorktreeChoice {
    Own(bool),
    Of(String),
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnApproval {
    #[default]
    Deny,
    Approve,
    Wait,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Period(pub Duration);

impl std::str::FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const LONGEST: Duration = Duration::from_secs(366 * 24 * 60 * 60);
        let span = || text.parse::<jiff::Span>().ok()?.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok();
        let period = match text.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => span().and_then(|span| span.try_into().ok()),
        };
        period
            .filter(|period| !period.is_zero() && *period <= LONGEST)
            .map(Self)
            .ok_or("expected a time such as \"90s\", \"20m\" or \"1h\"")
    }
}

impl TryFrom<toml::Value> for Period {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        as_text(value).parse()
    }
}

pub fn as_text(value: toml::Value) -> String {
    match value {
        toml::Value::String(text) => text,
        other => other.to_string(),
    }
}

/// The line of `key` in the step at this index, or else of the step.
pub fn line_of(text: &str, step: usize, key: &str) -> usize {
    #[derive(Deserialize)]
    struct Keys {
        step: Vec<Spanned<BTreeMap<Spanned<String>, IgnoredAny>>>,
    }
    let offset = || {
        let step = toml::from_str::<Keys>(text).ok()?.step.into_iter().nth(step)?;
        Some(step.get_ref().keys().find(|found| found.get_ref() == key).map_or(step.span(), Spanned::span).start)
    };
    text[..offset().unwrap_or(0)].matches('\n').count() + 1
}
