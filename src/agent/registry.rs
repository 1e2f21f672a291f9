//! The launchers: built-in profiles, and the user's, which add to or replace them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use toml::{Table, Value};

use super::profile::Profile;

const BUILT_IN: [(&str, &str); 2] =
    [("claude", include_str!("../../launchers/claude.toml")), ("codex", include_str!("../../launchers/codex.toml"))];

/// The user's profiles as they are on disk: by name, the file and its text or why it cannot be read.
#[derive(Default, PartialEq)]
pub struct Sources(BTreeMap<String, (String, Result<String, String>)>);

impl Sources {
    pub fn read(folder: &Path) -> Self {
        let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let profiles = files.filter_map(|path| {
            let name = path.file_name()?.to_str()?.to_lowercase().strip_suffix(".toml")?.to_owned();
            let text = fs::read_to_string(&path).map_err(|error| error.to_string());
            (!name.starts_with('.')).then(|| (name, (path.display().to_string(), text)))
        });
        Self(profiles.collect())
    }

    /// The text of `name`. A profile that extends its own name extends the built-in one.
    fn text(&self, name: &str, built_in_only: bool) -> Result<&str, String> {
        match self.0.get(name).filter(|_| !built_in_only) {
            Some((_, text)) => text.as_deref().map_err(Clone::clone),
            None => BUILT_IN
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, text)| *text)
                .ok_or(format!("extends: there is no launcher {name:?}")),
        }
    }

    fn merged(&self, name: &str, built_in_only: bool, depth: usize) -> Result<Table, String> {
        let table: Table = self.text(name, built_in_only)?.parse().map_err(|error| format!("{error}"))?;
        match table.get("extends").and_then(Value::as_str) {
            None => Ok(table),
            Some(_) if depth > self.0.len() + BUILT_IN.len() => {
                Err("extends: the profiles extend each other in a circle".into())
            }
            Some(parent) => Ok(merge(self.merged(parent, parent == name, depth + 1)?, table)),
        }
    }

    fn profile(&self, name: &str) -> Result<Profile, String> {
        if name.is_empty()
            || name.len() > 40
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        {
            return Err("the file's name becomes a tool's, so use up to 40 letters, digits, - and _".into());
        }
        let table = self.merged(name, false, 0)?;
        let source = table.to_string();
        // Only the file's own text can give an error its line.
        let profile =
            if table.contains_key("extends") { table.try_into() } else { toml::from_str(self.text(name, false)?) };
        profile.map(|profile: Profile| profile.with_source(source)).map_err(|error| error.to_string())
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
        let names = BUILT_IN.iter().map(|(name, _)| *name).chain(sources.0.keys().map(String::as_str));
        let load = |name: &str| {
            let file = sources.0.get(name).map_or(name, |(file, _)| file);
            sources.profile(name).map(Arc::new).map_err(|problem| format!("{file}: {}", problem.trim_end()))
        };
        Self { launchers: names.map(|name| (name.to_owned(), load(name))).collect(), sources }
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
        Registry::load(Sources(files.iter().map(source).collect()))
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
        assert!(
            ["typo.toml", "line 2", "`executable`"].iter().all(|part| problem("typo").contains(part)),
            "{}",
            problem("typo")
        );
        assert_eq!(registry.profiles().map(|(name, _)| name).collect::<Vec<_>>(), ["claude", "codex"]);
    }
}
