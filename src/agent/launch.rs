//! Turns a launch's arguments into a command, by the profile's templates.

use std::collections::BTreeMap;
use std::path::Path;

use minijinja::value::Serde;
use serde_json::json;

use super::profile::{Profile, Setting, Template};
use crate::api::call::Environment;
use crate::api::{args, word};

/// Where a launch happens.
pub struct Site<'a> {
    pub cwd: &'a str,
    pub env: &'a Environment,
    pub session_folder: &'a Path,
    /// Offered to vendors that let us choose the conversation's id.
    pub conversation: &'a str,
}

pub struct Plan {
    pub variables: minijinja::Value,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub files: Vec<(String, String)>,
    pub record_root: Option<String>,
    /// Arguments that the launcher cannot honour.
    pub failures: Vec<String>,
}

impl Plan {
    pub fn new(profile: &Profile, request: &args::Launch, site: &Site<'_>) -> Self {
        let chosen = |given: &Option<String>, setting: &Option<Setting>| {
            given.clone().or_else(|| setting.as_ref()?.default.clone())
        };
        let (model, effort) =
            (chosen(&request.model, &profile.model), chosen(&request.reasoning_effort, &profile.reasoning_effort));
        let env: BTreeMap<_, _> =
            site.env.0.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str())).collect();
        let variables = json!({
            "cwd": site.cwd,
            "env": env,
            "session_folder": site.session_folder.to_str(),
            "conversation": site.conversation,
            "model": model,
            "reasoning_effort": effort,
        });
        let mut plan = Self {
            variables: Serde(variables).into(),
            args: Vec::new(),
            env: Vec::new(),
            files: Vec::new(),
            record_root: None,
            failures: Vec::new(),
        };
        plan.add(&profile.launch);
        plan.choose("model", model, profile.model.as_ref());
        plan.choose("reasoning_effort", effort, profile.reasoning_effort.as_ref());
        if let Some(access) = request.access {
            match profile.access.get(&access) {
                Some(setting) => plan.add(setting),
                None => plan.failures.push(format!(
                    "{} cannot enforce access {:?}. Choose another, or leave it out.",
                    profile.title,
                    word(&access)
                )),
            }
        }
        // A vendor with no trust setting has no trust screen to get past.
        profile.trust.iter().filter(|_| request.trust).for_each(|setting| plan.add(setting));
        plan.record_root = profile.record.as_ref().map(|record| plan.fill(&record.root));
        plan
    }

    fn choose(&mut self, argument: &str, value: Option<String>, setting: Option<&Setting>) {
        let Some(value) = value else { return };
        let is_a_name =
            (1..=200).contains(&value.len()) && !value.starts_with('-') && value.chars().all(|c| c.is_ascii_graphic());
        match setting {
            None => self.failures.push(format!("This launcher takes no {argument}. Leave it out.")),
            Some(_) if !is_a_name => {
                self.failures.push(format!("{argument} must be a name without spaces, of up to 200 characters."))
            }
            Some(Setting { values: Some(values), .. }) if !values.contains(&value) => {
                self.failures.push(format!("{argument} {value:?} is not one of: {}.", values.join(", ")));
            }
            Some(setting) => self.add(setting),
        }
    }

    fn add(&mut self, setting: &Setting) {
        for template in &setting.args {
            let arg = self.fill(template);
            self.args.push(arg);
        }
        for (name, template) in &setting.env {
            let value = self.fill(template);
            self.env.push((name.clone(), value));
        }
        for (name, template) in &setting.files {
            let text = self.fill(template);
            self.files.push((name.clone(), text));
        }
    }

    pub fn fill(&mut self, template: &Template) -> String {
        template.render(&self.variables).unwrap_or_else(|failure| {
            self.failures.push(failure);
            String::new()
        })
    }
}
