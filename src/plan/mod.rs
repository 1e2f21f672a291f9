//! Plans: checking one as a whole, and expanding its steps into the tasks that will run.
//!
//! A [`Group`] is a step as it is written. It has one [`Task`], or one for each item if it is fanned out.

mod format;
pub mod graph;
mod template;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::api::{Code, Error, Result};
use format::{File, WorktreeChoice};
pub use format::{OnApproval, Period, Step};
pub use template::Outcome;
use template::Scope;

const DEFAULT_CONCURRENCY: usize = 4;
const VARIABLE_PREFIX: &str = "PTYARD_VAR_";
const MAX_TASKS: usize = 100_000;
const MAX_ID_CHARS: usize = 60;
/// A command is one argument, which Linux limits to 128 KiB.
const MAX_COMMAND_BYTES: usize = 100_000;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{[- ]*(vars|steps|item)[ .\[|}]").expect("the pattern is valid"));

/// A variable that a command uses without a default of its own.
static USED_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"\${VARIABLE_PREFIX}([A-Za-z0-9_]+)|\$\{{{VARIABLE_PREFIX}([A-Za-z0-9_]+)\}}"))
        .expect("the pattern is valid")
});

pub struct Plan {
    name: String,
    text: String,
    pub concurrency: usize,
    pub vars: BTreeMap<String, String>,
    pub groups: Vec<Group>,
    /// For each group, those that it waits for.
    pub needs: Vec<Vec<usize>>,
    pub tasks: Vec<Task>,
}

pub struct Group {
    pub id: String,
    pub tasks: Range<usize>,
    pub is_fanned_out: bool,
    /// The groups that its prompt names.
    reads: Vec<usize>,
}

pub struct Task {
    pub id: String,
    pub group: usize,
    pub item: Option<String>,
    /// Filled in, but for its prompt.
    pub step: Step,
    /// The task whose worktree it works in.
    pub worktree_of: Option<usize>,
}

/// What is wrong, and the key to blame.
type Flaw = (&'static str, String);

impl Plan {
    /// `files` gives the items of a step's `for_each_file`, from the step as it is filled in.
    pub fn read(
        name: &str,
        text: String,
        given: BTreeMap<String, String>,
        mut files: impl FnMut(&Step, &str) -> anyhow::Result<Vec<String>>,
    ) -> Result<Self> {
        let invalid = |problem: String| Code::InvalidArgument.error(format!("{name}: {problem}"));
        let file: File =
            toml::from_str(&text).map_err(|error| invalid(format!("{error}Correct it; nothing was run.")))?;
        if file.step.is_empty() {
            return Err(invalid("it has no [[step]]. Add one.".into()));
        }
        if let Some((name, _)) = file.vars.iter().find(|(_, value)| value.is_array() || value.is_table()) {
            return Err(invalid(format!(
                "the variable {name:?} must be a text or a number. Write a list in for_each itself."
            )));
        }
        let is_named = |name: &str| {
            text.split(|character| !is_in_id(character)).any(|word| word.trim_start_matches(VARIABLE_PREFIX) == name)
        };
        if let Some(unused) = given.keys().find(|name| !file.vars.contains_key(*name) && !is_named(name)) {
            return Err(invalid(format!("it has no variable {unused:?}. Check the name, or declare it under [vars].")));
        }
        let vars = file.vars.into_iter().map(|(name, value)| (name, format::as_text(value))).chain(given).collect();
        let concurrency = file.concurrency.map_or(DEFAULT_CONCURRENCY, usize::from);
        let mut plan = Self {
            name: name.into(),
            text,
            concurrency,
            vars,
            groups: Vec::new(),
            needs: Vec::new(),
            tasks: Vec::new(),
        };

        let mut indices = HashMap::new();
        for (index, step) in file.step.iter().enumerate() {
            let is_new = indices.insert(step.id.as_str(), index).is_none();
            let added = check(step, is_new).and_then(|()| plan.add(step, &mut files));
            added.map_err(|(key, problem)| plan.error(index, key, Code::InvalidArgument, &problem))?;
        }
        for (index, step) in file.step.iter().enumerate() {
            let find = |need: &String| {
                let unknown =
                    || plan.error(index, "needs", Code::InvalidArgument, &format!("there is no step {need:?}"));
                indices.get(need.as_str()).copied().ok_or_else(unknown)
            };
            let needs = step.needs.iter().flatten().map(find).collect::<Result<_>>()?;
            plan.needs.push(needs);
        }
        let order = graph::order(&plan.needs).map_err(|circle| {
            let ids: Vec<_> = circle.iter().chain(&circle[..1]).map(|step| file.step[*step].id.as_str()).collect();
            plan.error(circle[0], "needs", Code::InvalidArgument, &format!("a cycle: {}", ids.join(" needs ")))
        })?;
        for index in order {
            plan.link(index, &file.step[index], &indices)
                .map_err(|(key, problem)| plan.error(index, key, Code::InvalidArgument, &problem))?;
        }
        Ok(plan)
    }

    /// An error that names the line of a step's `key`.
    pub fn error(&self, group: usize, key: &str, code: Code, problem: &str) -> Error {
        let (line, problem) = (format::line_of(&self.text, group, key), problem.trim_end_matches('.'));
        code.error(format!("{}, line {line} ({key}): {problem}. No step was started.", self.name))
    }

    fn add(
        &mut self,
        step: &Step,
        files: &mut impl FnMut(&Step, &str) -> anyhow::Result<Vec<String>>,
    ) -> Result<(), Flaw> {
        for (key, command) in step.commands().filter(|(_, command)| command.contains(VARIABLE_PREFIX)) {
            let mut used = USED_VARIABLE.captures_iter(command).map(|found| found.extract::<1>().1[0]);
            if let Some(name) = used.find(|name| !self.vars.contains_key(*name)) {
                return Err((
                    key,
                    format!("there is no variable {name:?}. Give it with --var, or a default under [vars]"),
                ));
            }
        }
        let scope = |item| Scope { vars: &self.vars, item, steps: None };
        let items = match (&step.for_each, &step.for_each_file) {
            (Some(items), _) => Some(
                items
                    .iter()
                    .map(|item| scope(None).fill(item))
                    .collect::<Result<Vec<_>, _>>()
                    .map_err(|problem| ("for_each", problem))?,
            ),
            (_, Some(pattern)) => {
                let fill = |key, text: &str| scope(None).fill(text).map_err(|problem| (key, problem));
                // A folder that is named after the item is not where the items are.
                let cwd = step.cwd.as_deref().and_then(|cwd| fill("cwd", cwd).ok());
                let found = files(&Step { cwd, ..step.clone() }, &fill("for_each_file", pattern)?);
                Some(found.map_err(|error| ("for_each_file", format!("{error:#}")))?)
            }
            _ => None,
        };
        let (group, first, count) = (self.groups.len(), self.tasks.len(), items.as_ref().map_or(1, Vec::len));
        if count == 0 || first + count > MAX_TASKS {
            let key = if step.for_each.is_some() { "for_each" } else { "for_each_file" };
            return Err((key, format!("it gives {count} items; a step needs one, and a plan has up to {MAX_TASKS}")));
        }
        let bare = Step { for_each: None, ..step.clone() };
        for number in 0..count {
            let item = items.as_ref().map(|items| items[number].as_str());
            let id = item.map_or(step.id.clone(), |_| format!("{}.{}", step.id, number + 1));
            self.tasks.push(Task {
                id,
                group,
                item: item.map(Into::into),
                step: filled(bare.clone(), &scope(item))?,
                worktree_of: None,
            });
        }
        self.groups.push(Group {
            id: step.id.clone(),
            tasks: first..first + count,
            is_fanned_out: items.is_some(),
            reads: Vec::new(),
        });
        Ok(())
    }

    /// Checks what a step takes from earlier ones, which have been linked already.
    fn link(&mut self, group: usize, step: &Step, indices: &HashMap<&str, usize>) -> Result<(), Flaw> {
        let earlier =
            |id: &str| indices.get(id).copied().filter(|other| graph::comes_after(&self.needs, group, *other));
        let tasks = self.groups[group].tasks.clone();
        let owners: Vec<_> = match &step.worktree {
            Some(WorktreeChoice::Own(true)) => tasks.clone().map(Some).collect(),
            Some(WorktreeChoice::Of(id)) => {
                let theirs = earlier(id).map(|other| &self.tasks[self.groups[other].tasks.clone()]);
                match theirs.filter(|theirs| theirs[0].worktree_of.is_some()) {
                    None => {
                        return Err(("worktree", format!("{id:?} must be a step with a worktree that this one needs")));
                    }
                    Some([only]) => vec![only.worktree_of; tasks.len()],
                    Some(theirs) if theirs.len() == tasks.len() => theirs.iter().map(|task| task.worktree_of).collect(),
                    Some(_) => {
                        return Err(("worktree", format!("{id:?} has several, so this step needs as many items")));
                    }
                }
            }
            _ => Vec::new(),
        };
        let prompt = step.prompt.as_deref().filter(|prompt| prompt.contains("steps")).unwrap_or_default();
        let words: HashSet<&str> = prompt.split(|character| !is_in_id(character)).collect();
        self.groups[group].reads = words.into_iter().filter_map(earlier).collect();
        tasks.clone().zip(owners).for_each(|(task, owner)| self.tasks[task].worktree_of = owner);

        let sample = |task: usize| {
            let in_worktree = self.tasks[task].worktree_of.map(|_| "text".to_owned());
            Outcome {
                output: "text".into(),
                diff: in_worktree.clone(),
                branch: in_worktree.clone(),
                path: in_worktree,
                ..Outcome::default()
            }
        };
        let prompt = self.prompt(&self.tasks[tasks.start], sample).map_err(|problem| ("prompt", problem))?;
        if step.prompt.is_some() && prompt.trim().is_empty() {
            return Err(("prompt", "it is empty".into()));
        }
        Ok(())
    }

    /// `outcome` is asked about the tasks that the prompt names.
    pub fn prompt(&self, task: &Task, outcome: impl Fn(usize) -> Outcome) -> Result<String, String> {
        let named = self.groups[task.group]
            .reads
            .iter()
            .map(|read| (self.groups[*read].id.as_str(), self.outcome(*read, &outcome)));
        let scope = Scope { vars: &self.vars, item: task.item.as_deref(), steps: Some(named.collect()) };
        scope.fill(task.step.prompt.as_deref().unwrap_or_default())
    }

    pub fn outcome(&self, group: usize, outcome: impl Fn(usize) -> Outcome) -> Outcome {
        let Group { tasks, is_fanned_out, .. } = &self.groups[group];
        let one = |task: usize| Outcome { item: self.tasks[task].item.clone(), ..outcome(task) };
        if *is_fanned_out { Outcome::of_all(tasks.clone().map(one).collect()) } else { one(tasks.start) }
    }

    /// What a task's commands get in place of templates.
    pub fn variables(&self, task: &Task) -> BTreeMap<String, String> {
        let vars = self.vars.iter().map(|(name, value)| (format!("{VARIABLE_PREFIX}{name}"), value.clone()));
        vars.chain(task.item.clone().map(|item| ("PTYARD_ITEM".into(), item)))
            .chain(task.step.env.clone().unwrap_or_default())
            .collect()
    }
}

impl Step {
    /// Each with its key.
    pub fn commands(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [("worktree_setup", &self.worktree_setup), ("run", &self.run), ("check", &self.check)];
        all.into_iter().filter_map(|(key, command)| Some((key, command.as_deref()?)))
    }
}

fn is_in_id(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || character == '-'
}

/// What can be said of a step by itself.
fn check(step: &Step, is_new: bool) -> Result<(), Flaw> {
    let is_an_id =
        step.id.starts_with(char::is_alphanumeric) && step.id.len() <= MAX_ID_CHARS && step.id.chars().all(is_in_id);
    let (is_agent, has_own_worktree) = (step.launcher.is_some(), step.worktree == Some(WorktreeChoice::Own(true)));
    let for_agents = [
        ("prompt", step.prompt.is_some()),
        ("model", step.model.is_some()),
        ("reasoning_effort", step.reasoning_effort.is_some()),
        ("access", step.access.is_some()),
        ("trust", step.trust.is_some()),
        ("resume", step.resume.is_some()),
        ("on_approval", step.on_approval.is_some()),
    ];
    let for_commands =
        [("run", step.run.is_some()), ("sandbox", step.sandbox.is_some()), ("network", step.network.is_some())];
    let for_worktrees =
        [("worktree_copy", step.worktree_copy.is_some()), ("worktree_setup", step.worktree_setup.is_some())];
    let mut rules = vec![
        ("id", !is_an_id, "an id starts with a letter or digit, and has up to 60 of those, - and _"),
        ("id", !is_new, "an earlier step has this id"),
        ("for_each", step.for_each.is_some() && step.for_each_file.is_some(), "give this or for_each_file, not both"),
        ("launcher", is_agent && step.prompt.is_none(), "an agent needs a prompt"),
        (
            "cwd",
            step.cwd.is_some() && matches!(step.worktree, Some(WorktreeChoice::Of(_))),
            "it works where that worktree's step did",
        ),
    ];
    rules.extend(for_agents.map(|(key, is_set)| (key, is_set && !is_agent, "this needs a launcher")));
    rules.push(("id", !is_agent && step.run.is_none(), "a step needs run, or a launcher and a prompt"));
    rules.extend(for_commands.map(|(key, is_set)| (key, is_set && is_agent, "this is for a step without a launcher")));
    rules.extend(for_worktrees.map(|(key, is_set)| (key, is_set && !has_own_worktree, "this needs worktree = true")));
    for (key, command) in step.commands() {
        let advice = "nothing is spliced into a command. Use \"$PTYARD_VAR_name\", \"$PTYARD_ITEM\" or the file \"$PTYARD_OUTPUTS/step\"";
        rules.push((key, command.contains("{{") && PLACEHOLDER.is_match(command), advice));
        rules.push((key, command.trim().is_empty() || command.contains('\0'), "it is empty, or has a NUL"));
        rules.push((key, command.len() > MAX_COMMAND_BYTES, "it is over 100,000 bytes. Put it in a file"));
    }
    rules
        .into_iter()
        .find(|(_, is_broken, _)| *is_broken)
        .map_or(Ok(()), |(key, _, problem)| Err((key, problem.into())))
}

fn filled(mut step: Step, scope: &Scope<'_>) -> Result<Step, Flaw> {
    let Step { launcher, model, reasoning_effort, resume, cwd, env, .. } = &mut step;
    let fields = [
        ("launcher", launcher),
        ("model", model),
        ("reasoning_effort", reasoning_effort),
        ("resume", resume),
        ("cwd", cwd),
    ];
    let values = env.iter_mut().flat_map(BTreeMap::values_mut).map(|value| ("env", value));
    for (key, text) in fields.into_iter().filter_map(|(key, text)| Some((key, text.as_mut()?))).chain(values) {
        *text = scope.fill(text).map_err(|problem| (key, problem))?;
    }
    // Saved on Windows, a command's lines would end in a character that a shell takes for text.
    for text in [&mut step.run, &mut step.check, &mut step.worktree_setup, &mut step.prompt].into_iter().flatten() {
        *text = text.replace("\r\n", "\n");
    }
    Ok(step)
}
