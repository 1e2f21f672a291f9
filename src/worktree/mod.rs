//! Git worktrees of our own: making one, measuring what has changed in it, and removing one that has no work in it.
//!
//! Every step can be cut short and repeated. All of it blocks.

mod git;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use uuid::Uuid;

use crate::api::call::Caller;
use crate::api::{ChangedFile, Changes};
use crate::home::Home;
use git::{Git, RepositoryLock, Run};

/// A receipt lists this many files, and counts the rest.
const MAX_LISTED_FILES: usize = 100;

/// What is stored about a worktree, in a file of its own.
#[derive(Clone, Serialize, Deserialize)]
pub struct Worktree {
    pub name: String,
    pub path: PathBuf,
    pub branch: String,
    source: Source,
    /// Its own folder in the repository. Its `.git` file is not followed, since an agent can rewrite that.
    git_folder: PathBuf,
    /// Differs each time that it is checked out.
    pub checkout: String,
    stage: Stage,
    #[serde(skip)]
    file: PathBuf,
}

/// What a worktree is made from.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    git: Git,
    top: PathBuf,
    git_folder: PathBuf,
    /// The caller's folder, from the top.
    prefix: PathBuf,
    commit: String,
    /// Files that git would not bring along, from the top.
    copies: Vec<PathBuf>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Stage {
    Absent,
    /// Whatever is at its path is ours, and half made.
    Making,
    CheckedOut,
    /// It has been set up, and was then like this.
    Ready(Contents),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Contents {
    tree: String,
    /// A hash of every file's name, size and time. Work can also be where git does not look, as in a submodule.
    files: String,
}

/// What has changed, in full.
#[skip_serializing_none]
#[derive(Default, Serialize, Deserialize)]
pub struct Diff {
    /// For reading.
    pub text: String,
    /// For `git apply`, if the text lacks a binary file or has lost a byte that is not UTF-8.
    #[serde(default, with = "serde_with::As::<Option<serde_with::base64::Base64>>")]
    exact: Option<Vec<u8>>,
}

impl Diff {
    pub fn patch(&self) -> &[u8] {
        self.exact.as_deref().unwrap_or(self.text.as_bytes())
    }
}

impl Source {
    /// The commit that is checked out in `cwd`, with the files that match `copy`.
    pub fn at(caller: &Caller, cwd: &Path, copy: &[String]) -> Result<Self> {
        let git = Git::of(caller)?;
        let query =
            ["rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir", "--show-prefix", "HEAD"];
        let found = git.command(cwd).run(&query);
        let found = found.with_context(|| format!("{} is not in a git repository with a commit", cwd.display()))?;
        let [top, git_folder, prefix, commit] = found.split('\n').collect::<Vec<_>>()[..] else {
            anyhow::bail!("git 2.34 or later is needed")
        };
        let mut copies = Vec::new();
        for pattern in copy {
            let is_below =
                Path::new(pattern).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            ensure!(is_below, "worktree_copy takes paths below the working folder, not {pattern:?}");
            let found = crate::os::file::matching(cwd, pattern)?;
            ensure!(!found.is_empty(), "nothing in {} matches {pattern:?}, from worktree_copy", cwd.display());
            copies.extend(
                found.into_iter().map(|file| Path::new(prefix).join(file)).filter(|file| !file.starts_with(".git")),
            );
        }
        Ok(Self {
            git,
            top: top.into(),
            git_folder: git_folder.into(),
            prefix: prefix.into(),
            commit: commit.into(),
            copies,
        })
    }
}

impl Worktree {
    /// The same `key` gives the same name. `label` is for people.
    pub fn name_for(label: &str, key: &str) -> String {
        let label: String = label.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(40).collect();
        format!("{}-{}", label.trim_start_matches('-'), &key[..8]).trim_start_matches('-').into()
    }

    /// One that is not checked out yet.
    pub fn new(home: &Home, name: &str, source: Source) -> Result<Self> {
        let folder = home.worktrees();
        fs::create_dir_all(home.worktree_notes()).and_then(|()| fs::create_dir_all(&folder))?;
        Ok(Self {
            name: name.into(),
            path: folder.canonicalize()?.join(name),
            branch: format!("ptyard/{name}"),
            source,
            git_folder: PathBuf::new(),
            checkout: String::new(),
            stage: Stage::Absent,
            file: home.worktree_notes().join(name),
        })
    }

    pub fn named(home: &Home, name: &str) -> Option<Self> {
        let file = home.worktree_notes().join(name);
        Some(Self { file: file.clone(), ..serde_json::from_slice(&fs::read(file).ok()?).ok()? })
    }

    pub fn containing(home: &Home, path: &Path) -> Option<Self> {
        let below = path.strip_prefix(home.worktrees().canonicalize().ok()?).ok()?;
        Self::named(home, below.iter().next()?.to_str()?)
    }

    pub fn all(home: &Home) -> Vec<Self> {
        let folders = fs::read_dir(home.worktrees()).into_iter().flatten().flatten();
        let mut all: Vec<_> = folders.filter_map(|folder| Self::named(home, folder.file_name().to_str()?)).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// The folder that corresponds to the caller's.
    pub fn cwd(&self) -> PathBuf {
        self.path.join(&self.source.prefix).components().collect()
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.stage, Stage::Ready(_))
    }

    /// Durably, because a worktree that seemed half made would be made again over the work in it.
    fn reach(&mut self, stage: Stage) -> Result<()> {
        self.stage = stage;
        let draft = self.file.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(self)?).and_then(|()| file.sync_data())?;
        fs::rename(draft, &self.file)?;
        Ok(File::open(self.file.parent().expect("it is in a folder"))?.sync_all()?)
    }

    fn in_repository(&self, lock: &RepositoryLock) -> Result<Command> {
        lock.over(self.source.git.command(&self.source.git_folder))
    }

    fn in_worktree(&self) -> Command {
        let mut command = self.source.git.command(&self.path);
        command.env("GIT_DIR", &self.git_folder).env("GIT_WORK_TREE", &self.path);
        command
    }

    /// Does nothing if it is there.
    pub fn check_out(&mut self, caller: &Caller) -> Result<()> {
        let lock = RepositoryLock::take(&self.source.git_folder)?;
        match self.stage {
            Stage::Making => self.discard_files().and_then(|()| self.unregister(&lock))?,
            Stage::Absent => {
                let has_branch = self.in_repository(&lock)?.run(&["rev-parse", "--verify", &self.reference()]).is_ok();
                ensure!(!self.path.exists() && !has_branch, "the folder or the branch {} exists already", self.name);
                self.reach(Stage::Making)?;
            }
            _ if self.git_folder.exists() && self.path.exists() => return Ok(()),
            _ => anyhow::bail!("the worktree {} has been removed from its repository", self.path.display()),
        }
        let (path, source) = (self.path.to_string_lossy(), &self.source);
        // Filters, such as that of Git LFS, may need the caller's credentials.
        let variables = caller.env.0.iter().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"GIT_"));
        let add = ["worktree", "add", "--quiet", "--no-track", "-B", &self.branch, &path, &source.commit];
        self.in_repository(&lock)?.envs(variables).run(&add)?;
        crate::crash::point("daemon: worktree added");
        self.git_folder = source.git.command(&self.path).run(&["rev-parse", "--absolute-git-dir"])?.into();
        if !source.copies.is_empty() {
            let mut copy = Command::new("cp");
            let copied = copy
                .args(["-RpH", "--parents", "--"])
                .args(&source.copies)
                .arg(&self.path)
                .current_dir(&source.top)
                .output()?;
            ensure!(copied.status.success(), "{}", String::from_utf8_lossy(&copied.stderr).trim());
        }
        fs::create_dir_all(self.cwd())?;
        self.checkout = Uuid::new_v4().simple().to_string()[..8].into();
        self.reach(Stage::CheckedOut)
    }

    /// Takes what is in it now as the start from which changes count, and then puts `earlier_work` back.
    pub fn mark_ready(&mut self, earlier_work: &Diff) -> Result<()> {
        let contents = self.contents()?;
        // Or `git gc` could take the tree.
        self.in_worktree().run(&["update-ref", &self.start_reference(), &contents.tree])?;
        if !earlier_work.patch().is_empty() {
            let patch = self.git_folder.join("ptyard.patch");
            fs::write(&patch, earlier_work.patch())?;
            let applied = self.in_worktree().run(&["apply", "--whitespace=nowarn", &patch.to_string_lossy()]);
            applied.context("the changes of earlier steps do not apply to this commit")?;
        }
        self.reach(Stage::Ready(contents))
    }

    fn start_reference(&self) -> String {
        // Under refs/ptyard, git would take the name of the branch for this.
        format!("refs/ptyard-starts/{}", self.name)
    }

    fn reference(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    /// Stores its files as a tree, new ones too, through an index of our own.
    fn tree(&self) -> Result<String> {
        let index = self.git_folder.join(format!("ptyard-index-{}", Uuid::new_v4()));
        // git replaces an index and never writes into it. A copy would have a later time, and hide quick edits.
        fs::hard_link(self.git_folder.join("index"), &index).context("cannot read the worktree's index")?;
        let git = |args: &[&str]| self.in_worktree().env("GIT_INDEX_FILE", &index).run(args);
        let tree = git(&["add", "--all", "--sparse", "--ignore-errors"]).and_then(|_| git(&["write-tree"]));
        fs::remove_file(&index)?;
        tree
    }

    fn contents(&self) -> Result<Contents> {
        let mut files = blake3::Hasher::new();
        for entry in walkdir::WalkDir::new(&self.path).sort_by_file_name() {
            let (file, path) = entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path())))?;
            if !file.is_dir() {
                writeln!(files, "{path:?} {} {:?}", file.len(), file.modified()?)?;
            }
        }
        Ok(Contents { tree: self.tree()?, files: files.finalize().to_string() })
    }

    /// What has changed since it was set up, committed or not, and if asked for the diff.
    pub fn changes(&self, with_diff: bool) -> Result<(Changes, Diff)> {
        let start = if let Stage::Ready(start) = &self.stage { &start.tree } else { &self.source.commit };
        let tree = self.tree()?;
        let compare = |form: &str| match tree == *start {
            true => Ok(Vec::new()),
            false => self.in_worktree().bytes(&["diff-tree", "-r", "-z", form, start, &tree]),
        };
        let file = |record: &str| {
            let [added, removed, path] = record.splitn(3, '\t').collect::<Vec<_>>()[..] else { return None };
            Some(ChangedFile { path: path.into(), added: added.parse().ok(), removed: removed.parse().ok() })
        };
        let mut files: Vec<_> = String::from_utf8_lossy(&compare("--numstat")?).split('\0').filter_map(file).collect();
        let unsaved = || self.in_worktree().bytes(&["diff-tree", "-r", "-z", "--name-only", "HEAD", &tree]);
        let unsaved = if files.is_empty() { String::new() } else { String::from_utf8_lossy(&unsaved()?).into() };
        // What the set-up has made is in no commit either.
        let unsaved: HashSet<&str> = unsaved.split('\0').collect();
        let uncommitted = files.iter().any(|file| unsaved.contains(file.path.as_str())).then_some(true);
        let omitted_files = Some(files.drain(files.len().min(MAX_LISTED_FILES)..).count()).filter(|count| *count > 0);
        let changes = Changes {
            branch: self.branch.clone(),
            path: self.path.display().to_string(),
            files,
            omitted_files,
            uncommitted,
        };
        if !with_diff {
            return Ok((changes, Diff::default()));
        }
        let (text, exact) = (String::from_utf8_lossy(&compare("--patch")?).into_owned(), compare("--binary")?);
        Ok((changes, Diff { exact: Some(exact).filter(|exact| exact != text.as_bytes()), text }))
    }

    fn is_untouched(&self) -> Result<bool> {
        let Stage::Ready(start) = &self.stage else { return Ok(true) };
        let git = |args: &[&str]| self.in_worktree().run(args);
        let heads = [git(&["rev-parse", "HEAD", &self.reference()])?, git(&["rev-list", "--walk-reflogs", "HEAD"])?];
        let has_moved = heads.iter().flat_map(|heads| heads.lines()).any(|head| head != self.source.commit);
        Ok(!has_moved && git(&["diff-index", "--cached", "--quiet", "HEAD"]).is_ok() && self.contents()? == *start)
    }

    /// Removes it with its branch, if it is untouched or this is `forced`. Returns whether it is gone.
    pub fn remove(&mut self, is_forced: bool) -> Result<bool> {
        if self.stage == Stage::Absent {
            return Ok(true);
        }
        if !is_forced && !self.is_untouched()? {
            return Ok(false);
        }
        self.reach(Stage::Making)?;
        self.discard_files()?;
        if let Ok(lock) = RepositoryLock::take(&self.source.git_folder) {
            self.unregister(&lock)?;
            for reference in [self.reference(), self.start_reference()] {
                self.in_repository(&lock)?.run(&["update-ref", "-d", &reference])?;
            }
        }
        self.reach(Stage::Absent).map(|()| true)
    }

    fn discard_files(&self) -> Result<()> {
        if self.path.exists() {
            fs::remove_dir_all(&self.path)?;
        }
        Ok(())
    }

    /// Until then, git holds its branch to be in use.
    fn unregister(&self, lock: &RepositoryLock) -> Result<()> {
        // It fails if the worktree was never registered.
        let _ =
            self.in_repository(lock)?.run(&["worktree", "remove", "--force", "--force", &self.path.to_string_lossy()]);
        Ok(())
    }
}
