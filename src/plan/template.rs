//! Filling in a plan's text. Values are inserted as they are, and never evaluated.

use std::collections::BTreeMap;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;
use serde_with::skip_serializing_none;

/// What a later prompt can say of a step.
#[skip_serializing_none]
#[derive(Clone, Default, Serialize)]
pub struct Outcome {
    pub status: String,
    pub output: String,
    pub item: Option<String>,
    pub diff: Option<String>,
    pub branch: Option<String>,
    pub path: Option<String>,
    /// For a step that is fanned out.
    pub each: Option<Vec<Outcome>>,
}

impl Outcome {
    /// Those of all items as one, each under its name.
    pub fn of_all(each: Vec<Self>) -> Self {
        let joined = |text: fn(&Self) -> Option<&String>| {
            let parts = each.iter().map(|one| Some(format!("## {}\n{}", one.item.as_ref()?, text(one)?)));
            parts.collect::<Option<Vec<_>>>().map(|parts| parts.join("\n\n"))
        };
        let status =
            each.iter().map(|one| one.status.clone()).find(|status| status != "passed").unwrap_or("passed".into());
        let (output, diff) = (joined(|one| Some(&one.output)).unwrap_or_default(), joined(|one| one.diff.as_ref()));
        Self { status, output, diff, each: Some(each), ..Self::default() }
    }
}

#[skip_serializing_none]
#[derive(Serialize)]
pub struct Scope<'a> {
    pub vars: &'a BTreeMap<String, String>,
    pub item: Option<&'a str>,
    pub steps: Option<BTreeMap<&'a str, Outcome>>,
}

impl Scope<'_> {
    pub fn fill(&self, template: &str) -> Result<String, String> {
        if !template.contains('{') {
            return Ok(template.into());
        }
        let mut engine = Environment::new();
        engine.set_undefined_behavior(UndefinedBehavior::Strict);
        engine.render_str(template, Serde(self)).map_err(|error| {
            let line = template.lines().nth(error.line().unwrap_or(1) - 1).unwrap_or_default().trim();
            let advice = match error.kind() {
                minijinja::ErrorKind::SyntaxError => "Put literal braces between {% raw %} and {% endraw %}".into(),
                _ => format!("Known here: {}", self.names().join(", ")),
            };
            format!("{} in `{line:.200}`. {advice}", error.detail().map_or(error.kind().to_string(), String::from))
        })
    }

    fn names(&self) -> Vec<String> {
        let vars = self.vars.keys().map(|name| format!("vars.{name}"));
        let steps = self.steps.iter().flatten().map(|(id, outcome)| {
            let step = if id.contains('-') { format!("steps[{id:?}]") } else { format!("steps.{id}") };
            format!("{step}.output{}", if outcome.diff.is_some() { " and .diff" } else { "" })
        });
        let rest = ["vars given with --var".into()]
            .into_iter()
            .chain(self.steps.as_ref().map(|_| "the steps that this one needs".into()));
        self.item.map(|_| "item".into()).into_iter().chain(vars).chain(steps).chain(rest).collect()
    }
}
