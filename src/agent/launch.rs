//! Turns a launch's choices into a command, by the profile's templates.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use minijinja::value::Serde;
use serde_json::json;

use super::profile::{Profile, Setting, Template};
use crate::api::call::Environment;
use crate::api::word;
use crate::holder::protocol::{ProgramKind, Start};
use crate::home::Folder;
use crate::receipts::Choices;
use crate::screen::Size;

/// Where a launch happens.
pub struct Site {
    pub cwd: String,
    pub env: Environment,
    pub folder: Folder,
    /// The conversation to go on with.
    pub resume: Option<String>,
}

impl Site {
    /// For checks that launch nothing.
    pub fn nowhere(env: Environment) -> Self {
        Self { cwd: "/".into(), env, folder: Folder("/".into()), resume: None }
    }
}

pub struct Plan {
    pub site: Site,
    variables: minijinja::Value,
    /// Set by preflight.
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// What the profile adds to the site's variables.
    pub env: BTreeMap<String, String>,
    files: Vec<(String, String)>,
    /// Programs that the choices need.
    pub requires: Vec<String>,
    /// Unless the vendor chooses it, or has none that we could use.
    pub conversation: Option<String>,
    pub record_root: Option<String>,
    /// Arguments that the launcher cannot honour.
    pub failures: Vec<String>,
}

/// The model and effort that a launch asks for: the caller's, or else the profile's own.
pub fn asked_for(profile: &Profile, choices: &Choices) -> (Option<String>, Option<String>) {
    let chosen =
        |given: &Option<String>, setting: &Option<Setting>| given.clone().or_else(|| setting.as_ref()?.default.clone());
    (chosen(&choices.model, &profile.model), chosen(&choices.reasoning_effort, &profile.reasoning_effort))
}

impl Plan {
    pub fn new(profile: &Profile, choices: &Choices, site: Site) -> Self {
        let (model, effort) = asked_for(profile, choices);
        let conversation =
            site.resume.clone().or_else(|| profile.new.as_ref().map(|_| uuid::Uuid::new_v4().to_string()));
        let env: BTreeMap<_, _> =
            site.env.0.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str())).collect();
        let variables = json!({
            "cwd": site.cwd,
            "env": env,
            "session_folder": site.folder.0.to_str(),
            "conversation": conversation,
            "model": model,
            "reasoning_effort": effort,
        });
        let mut plan = Self {
            site,
            variables: Serde(variables).into(),
            program: PathBuf::new(),
            args: Vec::new(),
            env: BTreeMap::new(),
            files: Vec::new(),
            requires: Vec::new(),
            conversation,
            record_root: None,
            failures: Vec::new(),
        };
        match (&plan.site.resume, &profile.resume) {
            (None, _) => profile.new.iter().for_each(|setting| plan.add(setting)),
            (Some(_), Some(setting)) => plan.add(setting),
            (Some(_), None) => plan.failures.push(format!("{} cannot resume. Leave resume out.", profile.title)),
        }
        plan.add(&profile.launch);
        plan.choose("model", model, profile.model.as_ref());
        plan.choose("reasoning_effort", effort, profile.reasoning_effort.as_ref());
        if let Some(access) = choices.access {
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
        profile.trust.iter().filter(|_| choices.trust).for_each(|setting| plan.add(setting));
        if !choices.trust {
            plan.refuse_untrusted(profile);
        }
        plan.env.retain(|name, _| !choices.own_variables.contains(name));
        let root = profile.record.as_ref().map(|record| plan.fill(&record.root));
        plan.record_root = root.map(|root| PathBuf::from(&plan.site.cwd).join(root).display().to_string());
        plan
    }

    fn refuse_untrusted(&mut self, profile: &Profile) {
        let home = self.site.env.path("HOME");
        let project = Path::new(&self.site.cwd).ancestors().take_while(|folder| Some(*folder) != home.as_deref());
        let mut files = project.flat_map(|folder| profile.needs_trust.iter().map(|name| folder.join(name)));
        self.failures.extend(files.find(|file| file.exists()).map(|file| {
            format!(
                "{} would let {} run code, without asking. If you trust it, pass trust: true.",
                profile.title,
                file.display()
            )
        }));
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
            self.args.push(arg.into());
        }
        for (name, template) in &setting.env {
            let value = self.fill(template);
            self.env.insert(name.clone(), value);
        }
        for (name, template) in &setting.files {
            let text = self.fill(template);
            self.files.push((name.clone(), text));
        }
        self.requires.extend_from_slice(&setting.requires);
    }

    pub fn fill(&mut self, template: &Template) -> String {
        template.render(&self.variables).unwrap_or_else(|failure| {
            self.failures.push(failure);
            String::new()
        })
    }

    pub fn write_files(&self, profile: &Profile) -> Result<()> {
        let folder = &self.site.folder;
        std::fs::create_dir_all(&folder.0)
            .and_then(|()| std::fs::write(folder.profile(), &profile.source))
            .and_then(|()| self.files.iter().try_for_each(|(name, text)| std::fs::write(folder.0.join(name), text)))
            .with_context(|| format!("cannot write in {}", folder.0.display()))
    }

    pub fn environment(&self) -> Environment {
        let mut env = self.site.env.clone();
        self.env.iter().for_each(|(name, value)| env.set(name, value));
        env
    }

    pub fn start(self, umask: u32, max_log_bytes: u64) -> Start {
        Start {
            // The operation's note is for its prompt.
            operation: String::new(),
            env: self.environment(),
            program: self.program.into(),
            args: self.args,
            cwd: self.site.cwd.into(),
            umask,
            size: Size::DEFAULT,
            max_log_bytes,
            kind: ProgramKind::Agent,
            nonce: uuid::Uuid::new_v4().simple().to_string(),
            sandbox: None,
        }
    }
}
