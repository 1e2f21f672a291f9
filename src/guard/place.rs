//! Where a command runs, and what a path means from there.

use std::path::{Component, Path, PathBuf};

use super::options::is_one_of;
use super::words::{self, SOME, UNSET};

/// Folders and files that tools make, and can make again.
const DISPOSABLE: &str = "build _build builds target dist out obj tmp temp .tmp scratch cache caches Caches .cache _cacache .npm \
     node_modules __pycache__ .pytest_cache .mypy_cache .ruff_cache .tox .venv venv coverage .next .nuxt .turbo \
     .gradle .m2 .pnpm-store .terraform DerivedData Trash .Trash .DS_Store";
const DISPOSABLE_PATHS: [&str; 4] = ["/var/cache", "/var/lib/apt/lists", "~/.cargo/registry", "~/go/pkg"];
const TEMPORARY: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", "/private/tmp"];
/// Everything in these is the system's.
const SYSTEM: &str = "bin boot dev etc lib lib32 lib64 proc sbin sys usr System Library";
/// These, and for `var` those just below, hold everyone's work.
const SHARED: &str = "home media mnt opt root run srv tmp var Applications Users Volumes";

#[derive(Clone)]
pub struct Place {
    pub(super) cwd: PathBuf,
    previous: PathBuf,
    /// The session's first folder, and the one in which the text starts. What is below these is the work in hand.
    projects: [PathBuf; 2],
    pub(super) home: PathBuf,
    pub(super) is_remote: bool,
}

impl Place {
    pub fn local(cwd: &Path, opened_in: &Path, home: Option<&Path>) -> Self {
        let home = home.map_or_else(|| format!("/home/{SOME}").into(), Into::into);
        Self { cwd: cwd.into(), previous: cwd.into(), projects: [opened_in.into(), cwd.into()], home, is_remote: false }
    }

    /// Some project on a machine that we cannot see.
    pub fn remote() -> Self {
        let project = PathBuf::from(format!("/home/{SOME}/{SOME}{SOME}"));
        Self { is_remote: true, ..Self::local(&project, &project, None) }
    }

    /// What `~user` stands for.
    pub(super) fn home_of(&self, user: &str) -> String {
        match user {
            "" => self.home.display().to_string(),
            "+" => self.cwd.display().to_string(),
            user => format!("/home/{user}"),
        }
    }

    pub(super) fn variable(&self, name: &str) -> Option<String> {
        match name {
            "HOME" => Some(self.home_of("")),
            "PWD" => Some(self.home_of("+")),
            "TMPDIR" => Some("/tmp".into()),
            "USER" | "RANDOM" => Some(SOME.into()),
            _ => None,
        }
    }

    pub(super) fn enter(&mut self, folder: &str) {
        let folder = if folder == "-" { self.previous.clone() } else { self.resolve(folder) };
        self.previous = std::mem::replace(&mut self.cwd, folder);
    }

    /// A path that starts with a variable is taken to be in the project, unless an empty one would leave just the root.
    pub(super) fn resolve(&self, word: &str) -> PathBuf {
        let is_root =
            |rest: &&str| rest.starts_with('/') && rest.split('/').all(|name| name.is_empty() || is_everything(name));
        let mut path = PathBuf::new();
        for component in self.cwd.join(word.strip_prefix(UNSET).filter(is_root).unwrap_or(word)).components() {
            match component {
                Component::ParentDir => drop(path.pop()),
                component if component.as_os_str() == "**" => {}
                component => path.push(component),
            }
        }
        path
    }

    /// The same, with all that is in a folder standing for the folder.
    pub(super) fn whole(&self, word: &str) -> PathBuf {
        let mut path = self.resolve(word);
        while is_everything(last_name(&path)) {
            path.pop();
        }
        path
    }

    /// With `~` for the home folder.
    pub(super) fn shown(&self, path: &Path) -> String {
        match path.strip_prefix(&self.home) {
            Ok(below) if self.home.parent().is_some() => format!("~/{}", below.display()),
            _ => path.display().to_string(),
        }
    }

    /// Whether it is a home folder, one of the system's, or above one.
    pub(super) fn is_vast(&self, path: &Path) -> bool {
        let is_system = match names(path)[..] {
            [] | ["home" | "Users", _] | ["var", _] | ["var", "lib", _] => true,
            ["usr", "src", _, ..] | ["usr", "local", "src" | "share" | "lib", _, ..] | ["dev", "shm", _, ..] => false,
            [top] => is_one_of(top, SYSTEM) || is_one_of(top, SHARED),
            [top, ..] => is_one_of(top, SYSTEM),
        };
        self.home.starts_with(path) || is_system
    }

    pub(super) fn holds_project(&self, path: &Path) -> bool {
        self.projects.iter().any(|project| project.starts_with(path))
    }

    /// Whether losing it would be more than losing a part of the work in hand.
    pub(super) fn is_precious(&self, path: &Path) -> bool {
        let name = last_name(path);
        let shown = self.shown(path);
        if DISPOSABLE_PATHS.iter().any(|disposable| Path::new(&shown).starts_with(disposable)) {
            return false;
        }
        if self.is_vast(path) {
            return true;
        }
        if self.holds_project(path) {
            return !is_disposable(name);
        }
        let own_names =
            self.projects.iter().chain([&self.home]).map(|known| below_shared_part(path, known)).min_by_key(Vec::len);
        let own_names = own_names.unwrap_or_default();
        if self.is_temporary(path) || own_names.iter().any(|name| is_disposable(name)) {
            return false;
        }
        let mut projects =
            self.projects.iter().filter(|project| !self.is_vast(project) && !is_hidden_in(project, &self.home));
        match projects.find_map(|project| path.strip_prefix(project).ok()) {
            Some(below) => match names(below)[..] {
                [".git" | ".git*"] | ["src"] | [".git", "objects" | "refs", ..] => true,
                // A folder that we cannot name has been entered, and all of it is meant.
                _ => self.cwd.starts_with(path) && name.contains(words::is_placeholder),
            },
            None => !(path.starts_with("/var/log") && [".gz", ".old", ".1"].iter().any(|end| name.ends_with(end))),
        }
    }

    /// Whether it is in a folder for temporary files, and not beside work that is kept there.
    fn is_temporary(&self, path: &Path) -> bool {
        let top = TEMPORARY
            .iter()
            .find_map(|temporary| Some(Path::new(temporary).join(path.strip_prefix(temporary).ok()?.iter().next()?)));
        top.is_some_and(|top| !self.projects.iter().chain([&self.home]).any(|kept| kept.starts_with(&top)))
    }
}

fn names(path: &Path) -> Vec<&str> {
    path.iter().filter_map(|name| name.to_str()).filter(|name| *name != "/").collect()
}

fn last_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn below_shared_part<'a>(path: &'a Path, other: &Path) -> Vec<&'a str> {
    let mut own = names(path);
    own.drain(..own.iter().zip(names(other)).take_while(|(ours, theirs)| *ours == theirs).count());
    own
}

/// As `~/.ssh` is. Nobody's project is such a folder itself.
fn is_hidden_in(path: &Path, home: &Path) -> bool {
    path.parent() == Some(home) && last_name(path).starts_with('.')
}

fn is_disposable(name: &str) -> bool {
    is_one_of(name, DISPOSABLE) || ["tmp.", "build-", "cmake-build-"].iter().any(|start| name.starts_with(start))
}

/// Whether it is a glob for all files, or all hidden ones.
pub fn is_everything(name: &str) -> bool {
    let mut parts = name.split(['[', ']']).step_by(2);
    name.starts_with("!(")
        || name == "*(D)"
        || (name.contains('*') && parts.all(|part| part.bytes().all(|c| b"*?.".contains(&c))))
}
