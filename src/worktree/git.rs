//! Running git for a worktree.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::api::call::Caller;
use crate::os::process;

/// The caller's git. This much is stored, so that changes can be measured when the caller has gone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Git {
    program: PathBuf,
    home: Option<PathBuf>,
    umask: u32,
}

impl Git {
    pub fn of(caller: &Caller) -> Result<Self> {
        let program = which::which_in("git", caller.env.get("PATH"), "/").context("git is not installed")?;
        Ok(Self { program, home: caller.env.path("HOME"), umask: caller.umask })
    }

    pub fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.program);
        let path = format!("{}:/usr/local/bin:/usr/bin:/bin", self.program.parent().unwrap_or(folder).display());
        command.env_clear().env("PATH", path).envs(self.home.iter().map(|home| ("HOME", home)));
        // A file system monitor would outlive the command, and a hook could wait for ever.
        command
            .args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"])
            .current_dir(folder)
            .stdin(Stdio::null());
        process::set_umask(&mut command, self.umask);
        command
    }
}

pub trait Run {
    fn bytes(&mut self, args: &[&str]) -> Result<Vec<u8>>;

    /// What it prints, without the last newline.
    fn run(&mut self, args: &[&str]) -> Result<String> {
        let printed = self.bytes(args)?;
        Ok(String::from_utf8_lossy(printed.strip_suffix(b"\n").unwrap_or(&printed)).into())
    }
}

impl Run for Command {
    fn bytes(&mut self, args: &[&str]) -> Result<Vec<u8>> {
        let output = self.args(args).output().context("cannot run git")?;
        // With this flag, it says so by this code if it has passed something over.
        let is_done = output.status.success() || (args.contains(&"--ignore-errors") && output.status.code() == Some(1));
        ensure!(is_done, "git {} says: {:.1000}", args[0], String::from_utf8_lossy(&output.stderr).trim());
        Ok(output.stdout)
    }
}

/// Lets one at a time add or remove a repository's worktrees: git fails on another's half-made one.
pub struct RepositoryLock(File);

impl RepositoryLock {
    pub fn take(git_folder: &Path) -> Result<Self> {
        let folder =
            File::open(git_folder).with_context(|| format!("the repository {} has gone", git_folder.display()))?;
        folder.lock()?;
        Ok(Self(folder))
    }

    /// The command shares the lock, which then lasts to its end even if we are killed.
    pub fn over(&self, mut command: Command) -> Result<Command> {
        command.stdin(self.0.try_clone()?);
        Ok(command)
    }
}
