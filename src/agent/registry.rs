//! The launchers: built-in profiles, and the user's, which add to or replace them.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use serde_path_to_error::Segment;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use super::profile::{Profile, Step};
use crate::api::{self, Code};

/// The name and text of each file in `launchers/`.
const BUILT_IN: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/launchers.rs"));

/// The user's profiles as they are on disk: by name, the file and its text or why it cannot be read.
#[derive(Default, PartialEq)]
pub struct Sources {
    folder: PathBuf,
    files: BTreeMap<String, (String, Result<String, String>)>,
}

impl Sources {
    pub fn read(folder: PathBuf) -> Self {
        let files = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let profiles = files.filter_map(|path| {
            let name = path.file_name()?.to_str()?.to_lowercase().strip_suffix(".toml")?.to_owned();
            let text = fs::read_to_string(&path).map_err(|error| error.to_string());
            (!name.starts_with('.')).then(|| (name, (path.display().to_string(), text)))
        });
        Self { files: profiles.collect(), folder }
    }

    /// The file of `name`. A profile that extends its own name extends the built-in one.
    fn file(&self, name: &str, built_in_only: bool) -> Option<Result<File<'_>, String>> {
        match self.files.get(name).filter(|_| !built_in_only) {
            Some((path, Ok(text))) => Some(Ok(File { path, text })),
            Some((path, Err(problem))) => Some(Err(format!("{path}: {problem}"))),
            None => BUILT_IN.iter().find(|(known, _)| *known == name).map(|(path, text)| Ok(File { path, text })),
        }
    }

    /// The files that make a profile, its own first, and their merged table.
    fn merged(&self, name: &str) -> Result<(Vec<File<'_>>, Table), String> {
        let (mut files, mut tables) = (Vec::<File<'_>>::new(), Vec::new());
        let mut next = Some((name.to_owned(), false));
        while let Some((name, built_in_only)) = next {
            let fault = |problem: &str| locate(&files[files.len() - 1..], &[Step::Key("extends")], problem);
            let file =
                self.file(&name, built_in_only).ok_or_else(|| fault(&format!("there is no launcher {name:?}")))??;
            if files.iter().any(|seen| seen.path == file.path) {
                return Err(fault("the profiles extend each other in a circle"));
            }
            let table: Table = file.text.parse().map_err(|error| format!("{}: {error}", file.path))?;
            let parent = table.get("extends").and_then(Value::as_str).map(str::to_lowercase);
            next = parent.map(|parent| (parent.clone(), parent == name));
            files.push(file);
            tables.push(table);
        }
        Ok((files, tables.into_iter().rev().reduce(merge).unwrap_or_default()))
    }

    fn profile(&self, name: &str) -> Result<Profile, String> {
        let (files, table) = self.merged(name)?;
        if !(1..=40).contains(&name.len())
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        {
            return Err(locate(
                &files,
                &[],
                "the file's name becomes a tool's, so use up to 40 letters, digits, - and _",
            ));
        }
        let source = table.to_string();
        let profile: Profile = serde_path_to_error::deserialize(table).map_err(|error| {
            let steps = error.path().iter().filter_map(|segment| match segment {
                Segment::Map { key } => Some(Step::Key(key)),
                Segment::Seq { index } => Some(Step::Index(*index)),
                _ => None,
            });
            locate(&files, &steps.collect::<Vec<_>>(), error.inner().message())
        })?;
        match profile.flaw() {
            Some((steps, flaw)) => Err(locate(&files, &steps, flaw)),
            None => Ok(profile.with_source(source)),
        }
    }
}

struct File<'a> {
    path: &'a str,
    text: &'a str,
}

/// The problem with the value at `steps`, after its key and the first of the `files` that sets it, with the line.
fn locate(files: &[File<'_>], steps: &[Step<'_>], problem: &str) -> String {
    let line_in = |file: &File<'_>| {
        let root = DeValue::Table(DeTable::parse(file.text).ok()?.into_inner());
        let (_, start) = steps.iter().try_fold((&root, 0), |(value, _), step| {
            let inner = match step {
                Step::Key(key) => value.get(*key),
                Step::Index(index) => value.get(*index),
            };
            inner.map(|inner| (inner.get_ref(), inner.span().start))
        })?;
        Some(format!("{}, line {}", file.path, 1 + file.text[..start].matches('\n').count()))
    };
    let key = steps.iter().filter_map(|step| if let Step::Key(key) = step { Some(*key) } else { None });
    match (files.iter().find_map(line_in), key.collect::<Vec<_>>().join(".")) {
        (Some(place), key) if !key.is_empty() => format!("{place}, key `{key}`: {problem}"),
        _ => format!("{}: {problem}", files[0].path),
    }
}

/// Tables merge key by key; anything else, lists too, is replaced.
fn merge(mut base: Table, changes: Table) -> Table {
    for (key, change) in changes {
        let value = match (base.remove(&key), change) {
            (Some(Value::Table(base)), Value::Table(changes)) => Value::Table(merge(base, changes)),
            (_, change) => change,
        };
        base.insert(key, value);
    }
    base
}

pub struct Registry {
    pub sources: Sources,
    /// A profile that cannot be loaded keeps its name, with the reason, and takes no other down.
    pub launchers: BTreeMap<String, Result<Arc<Profile>, String>>,
}

impl Registry {
    pub fn load(sources: Sources) -> Self {
        let names = BUILT_IN.iter().map(|(name, _)| *name).chain(sources.files.keys().map(String::as_str));
        let load = |name| sources.profile(name).map(Arc::new).map_err(|problem| problem.trim_end().to_owned());
        Self { launchers: names.map(|name| (name.to_owned(), load(name))).collect(), sources }
    }

    pub fn get(&self, launcher: &str) -> api::Result<Arc<Profile>> {
        let Some(profile) = self.launchers.get(launcher) else {
            let known = self.launchers.keys().cloned().collect::<Vec<_>>().join(", ");
            return Err(Code::NotFound.error(format!(
                "There is no launcher {launcher:?}. Use one of {known}, or add a profile in {}.",
                self.sources.folder.display()
            )));
        };
        let broken =
            |problem| Code::PreflightFailed.error(format!("{problem}\nCorrect the profile and repeat the call."));
        profile.clone().map_err(broken)
    }

    pub fn profiles(&self) -> impl Iterator<Item = (&str, &Arc<Profile>)> {
        self.launchers.iter().filter_map(|(name, profile)| Some((name.as_str(), profile.as_ref().ok()?)))
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn built_in(name: &str) -> Profile {
        Sources::default().profile(name).unwrap()
    }

    fn registry(files: &[(&str, &str)]) -> Registry {
        let source = |(name, text): &(&str, &str)| (name.to_string(), (format!("{name}.toml"), Ok(text.to_string())));
        Registry::load(Sources { files: files.iter().map(source).collect(), ..Sources::default() })
    }

    #[test]
    fn a_profile_inherits_what_it_does_not_set() {
        let registry = registry(&[
            ("fast", "\u{feff}extends = 'codex'\r\nmodel.default = 'small'\r\n"),
            ("codex", "extends = 'codex'\ntitle = 'Mine'"),
        ]);
        let fast = registry.launchers["fast"].as_ref().unwrap();
        let model = fast.model.as_ref().unwrap();
        assert_eq!((fast.title.as_str(), model.default.as_deref(), model.args.len()), ("Mine", Some("small"), 1));
    }

    #[test]
    fn a_bad_profile_is_named_and_spares_the_others() {
        let registry =
            registry(&[("a", "extends = 'b'"), ("b", "extends = 'a'"), ("typo", "title = 'T'\nexecutable = 'x'")]);
        let problem = |name: &str| registry.launchers[name].as_ref().err().unwrap();
        assert!(problem("a").contains("circle"));
        assert!(problem("typo").starts_with("typo.toml, line 2, key `executable`: unknown"), "{}", problem("typo"));
        assert_eq!(registry.profiles().count(), BUILT_IN.len());
    }

    #[test]
    fn a_mistake_is_located_in_the_file_that_makes_it() {
        for (text, expected) in [
            (
                "extends = 'codex'\nlaunch.args = ['{{ modle }}']",
                "base.toml, line 2, key `launch.args`: unknown name `modle`",
            ),
            (
                "extends = 'codex'\nreasoning_effort.default = 'lwo'",
                "base.toml, line 2, key `reasoning_effort`: its default",
            ),
            ("extends = 'codex'\nrule = []", "base.toml, line 2, key `rule`: with no rule"),
            ("extends = 'nobody'", "base.toml, line 1, key `extends`: there is no launcher"),
            ("extends = 'codex'\n\n[prompt]\nsubmit = 'Entr'", "base.toml, line 4, key `prompt.submit`: unknown key"),
            (
                "extends = 'codex'\n[[rule]]\nstate = 'idle'\nscreen = '('",
                "base.toml, line 4, key `rule.screen`: regex",
            ),
            ("extends = 'codex'\n[[rule]]\nstate = 'idle'", "base.toml, line 3, key `rule.state`: a rule needs"),
            ("extends = 'codex'\naccess.all.args = []", "base.toml, line 2, key `access`: unknown variant `all`"),
            ("extends = 'codex'\nlaunch.args = [\n'a',\n'{{']", "base.toml, line 4, key `launch.args`: syntax"),
        ] {
            let registry = registry(&[("base", text), ("heir", "extends = 'base'")]);
            let problem = registry.launchers["heir"].as_ref().err().unwrap();
            assert!(problem.starts_with(expected), "{problem}");
        }
    }
}
