//! Where everything lives under `$PTYARD_HOME`.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use uuid::Uuid;

pub const WORKTREES: &str = "worktrees";

#[derive(Clone)]
pub struct Home(PathBuf);

impl Home {
    /// Not XDG: some clients hide those variables from their servers, and every client must find the same daemon.
    pub fn locate() -> Result<Self> {
        let root = match std::env::var_os("PTYARD_HOME").filter(|root| !root.is_empty()) {
            Some(root) => root.into(),
            None => std::env::home_dir().context("neither PTYARD_HOME nor HOME is set")?.join(".ptyard"),
        };
        Ok(Self(std::path::absolute(root).context("cannot resolve PTYARD_HOME")?))
    }

    pub fn at(root: PathBuf) -> Self {
        Self(root)
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    pub fn launchers(&self) -> PathBuf {
        self.0.join("launchers")
    }

    pub fn recordings(&self) -> PathBuf {
        self.0.join("recordings")
    }

    pub fn worktrees(&self) -> PathBuf {
        self.0.join(WORKTREES)
    }

    pub fn worktree_notes(&self) -> PathBuf {
        self.state().join(WORKTREES)
    }

    pub fn run_outputs(&self, key: &str) -> PathBuf {
        self.state().join("outputs").join(key)
    }

    fn state(&self) -> PathBuf {
        self.0.join("state")
    }

    pub fn daemon_socket(&self) -> PathBuf {
        self.state().join("daemon.sock")
    }

    pub fn dashboard_socket(&self) -> PathBuf {
        self.state().join("dashboard.sock")
    }

    pub fn sign_in_page(&self) -> PathBuf {
        self.state().join("sign-in.html")
    }

    pub fn daemon_lock(&self) -> PathBuf {
        self.state().join("daemon.lock")
    }

    pub fn daemon_log(&self) -> PathBuf {
        self.state().join("daemon.log")
    }

    pub fn reserve(&self) -> PathBuf {
        self.state().join("reserve")
    }

    pub fn receipts(&self) -> PathBuf {
        self.state().join("receipts")
    }

    pub fn terminal(&self, terminal: Uuid) -> Folder {
        Folder(self.state().join("terminals").join(terminal.to_string()))
    }

    /// Creates the state folder and closes it to other users: its sockets run commands.
    pub fn secure(&self) -> Result<()> {
        let state = self.state();
        let context = || format!("cannot create {}", state.display());
        DirBuilder::new().recursive(true).mode(0o700).create(&state).with_context(context)?;
        let owner = fs::metadata(&state).with_context(context)?.uid();
        ensure!(
            owner == rustix::process::geteuid().as_raw(),
            "{} belongs to another user; set PTYARD_HOME to a folder of your own",
            state.display()
        );
        fs::set_permissions(&state, Permissions::from_mode(0o700)).with_context(context)
    }
}

/// One terminal's files.
#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn socket(&self) -> PathBuf {
        self.0.join("holder.sock")
    }

    /// The terminal's output. It exists before the program starts, so its absence proves that nothing ran.
    pub fn output(&self) -> PathBuf {
        self.0.join("output")
    }

    /// The holder's last status, written when the program has ended.
    pub fn last_status(&self) -> PathBuf {
        self.0.join("last-status.json")
    }

    /// A quiet shell's status, which counts while its holder has the file locked.
    pub fn resting_status(&self) -> PathBuf {
        self.0.join("resting.json")
    }

    /// An agent's profile as it was at launch.
    pub fn profile(&self) -> PathBuf {
        self.0.join("profile.toml")
    }

    /// Where the terminal stands among agents that launched agents.
    pub fn lineage(&self) -> PathBuf {
        self.0.join("lineage.json")
    }

    /// A long command, while the shell runs it.
    pub fn command(&self) -> PathBuf {
        self.0.join("command")
    }

    pub fn holder_log(&self) -> PathBuf {
        self.0.join("holder.log")
    }
}
