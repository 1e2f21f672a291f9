//! A scratch HOME with its own daemon, and a cleared environment.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Mutex;

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, PidfdFlags, Signal};
use serde_json::Value;
use tempfile::TempDir;

use super::PATIENCE;
use super::mcp::Client;

pub const PTYARD: &str = env!("CARGO_BIN_EXE_ptyard");

pub struct Yard {
    _root: TempDir,
    pub home: PathBuf,
    /// The callers' working folder.
    pub project: PathBuf,
    /// First on PATH.
    pub bin: PathBuf,
    pub env: BTreeMap<String, String>,
    /// Made when a test that has passed so far is over.
    pub last_check: Option<fn(&Self)>,
    written: Mutex<BTreeMap<PathBuf, String>>,
}

impl Yard {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let [home, project, bin, tmp] =
            ["home", "project", "bin", "tmp"].map(|name| root.path().canonicalize().unwrap().join(name));
        [&home, &project, &bin, &tmp].iter().for_each(|folder| fs::create_dir(folder).unwrap());
        // Without this folder, fish starts by indexing every manual page.
        fs::create_dir_all(home.join(".local/share/fish/generated_completions")).unwrap();
        let env = [
            ("HOME", home.display().to_string()),
            ("PATH", format!("{}:/usr/bin:/bin", bin.display())),
            ("TMPDIR", tmp.display().to_string()),
            ("SHELL", which::which("bash").unwrap().display().to_string()),
            ("LANG", "C.UTF-8".into()),
        ];
        Self {
            _root: root,
            home,
            project,
            bin,
            env: env.map(|(name, value)| (name.into(), value)).into(),
            last_check: None,
            written: Mutex::default(),
        }
    }

    pub fn with_env(mut self, name: &str, value: impl ToString) -> Self {
        self.env.insert(name.into(), value.to_string());
        self
    }

    pub fn state(&self) -> PathBuf {
        self.env.get("PTYARD_HOME").map_or(self.home.join(".ptyard"), PathBuf::from).join("state")
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.project).stdin(Stdio::null());
        command
    }

    pub fn cli(&self, args: &[&str]) -> Output {
        self.command(PTYARD).args(args).output().unwrap()
    }

    pub fn cli_with_stdin(&self, args: &[&str], stdin: &str) -> Output {
        let mut child = self
            .command(PTYARD)
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    }

    pub fn json(&self, args: &[&str]) -> Value {
        let output = self.cli(&[&["--json"], args].concat());
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }

    pub fn connect(&self) -> Client {
        let mut client = Client::start(self);
        client.initialize();
        client
    }

    /// A client with a bash session named `sh`.
    pub fn shell(&self) -> Client {
        self.session(serde_json::json!({"session_name": "sh"}))
    }

    /// A client with a session named `sh` that runs `program`.
    pub fn shell_of(&self, program: &str) -> Client {
        self.session(serde_json::json!({"session_name": "sh", "command": program}))
    }

    fn session(&self, arguments: Value) -> Client {
        let mut client = self.connect();
        let opened = client.call("pty_open", arguments);
        crate::assert_has!(client.result(opened["operation_id"].clone()), {"status": "completed"});
        client
    }

    pub fn write(&self, path: impl AsRef<Path>, text: &str) {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        if self.last_check.is_some() {
            self.written.lock().unwrap().insert(path, text.into());
        }
    }

    /// What the test itself last put there.
    pub fn last_written(&self, path: &Path) -> String {
        self.written.lock().unwrap().get(path).cloned().unwrap_or_default()
    }

    /// How many lines a file has, if it exists.
    pub fn count_lines(&self, path: &str) -> usize {
        fs::read_to_string(self.project.join(path)).unwrap_or_default().lines().count()
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.project.join(path)).unwrap()
    }

    /// Written by another process: a descriptor of ours could leak into a parallel test's fork, and make the file "busy".
    pub fn install(&self, name: &str, script: &str) {
        self.write(self.home.join("script"), script);
        assert!(self.command("cp").arg(self.home.join("script")).arg(self.bin.join(name)).status().unwrap().success());
        fs::set_permissions(self.bin.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// What git prints in the project, given arguments with spaces between them.
    pub fn git(&self, arguments: &str) -> String {
        let output = self.command("git").args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn commit_all(&self) {
        ["init -q", "add -A", "-c user.name=test -c user.email=test@example.com commit -qm start"]
            .iter()
            .for_each(|step| drop(self.git(step)));
    }

    /// A named pipe in the project, on which a command waits (`read < NAME`) until the test opens it.
    pub fn gate(&self, name: &str) -> Gate {
        let path = self.project.join(name);
        rustix::fs::mkfifoat(rustix::fs::CWD, &path, rustix::fs::Mode::RWXU).unwrap();
        Gate(path)
    }

    /// This installation's background processes in `role`, found by the folder in their arguments.
    pub fn processes(&self, role: &str) -> Vec<i32> {
        let folder = self.state().parent().unwrap().display().to_string();
        let prefix = format!("ptyard\0__{role}\0{folder}");
        all_processes()
            .filter(|pid| {
                fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|words| words.starts_with(prefix.as_bytes()))
            })
            .collect()
    }

    pub fn kill_daemon(&self) {
        let daemons = self.processes("daemon");
        assert!(!daemons.is_empty());
        daemons.into_iter().for_each(kill);
    }

    /// The processes that work in the project's folder, other than front ends.
    pub fn programs(&self) -> Vec<i32> {
        let is_program = |pid: &i32| {
            let link = |name: &str| fs::read_link(format!("/proc/{pid}/{name}")).ok();
            link("cwd").is_some_and(|cwd| cwd.starts_with(&self.project))
                && link("exe").is_some_and(|exe| exe != Path::new(PTYARD))
        };
        all_processes().filter(is_program).collect()
    }

    /// Waits until this many shells have been quiet for long enough to leave their status on disk.
    pub fn wait_for_rest(&self, shells: usize) {
        let is_locked = |file: &PathBuf| std::fs::File::open(file).is_ok_and(|file| file.try_lock_shared().is_err());
        let is_resting = |file: &PathBuf| file.ends_with("resting.json") && is_locked(file);
        eventually(|| files_under(&self.state().join("terminals")).into_iter().filter(is_resting).count() == shells);
    }

    /// As a power cut would: nothing gets to see anything else die.
    pub fn kill_everything(&self) {
        let holders = self.processes("holder");
        let programs: Vec<i32> = holders.iter().copied().flat_map(descendants).collect();
        [self.processes("daemon"), holders, programs].concat().into_iter().for_each(kill);
    }

    /// Every byte that ptyard has stored, in files whose names `wanted` picks.
    pub fn stored(&self, wanted: impl Fn(&Path) -> bool) -> String {
        files_under(&self.state())
            .iter()
            .filter(|path| wanted(path))
            .filter_map(|path| fs::read(path).ok())
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .collect()
    }
}

impl Drop for Yard {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let output = self.stored(|path| path.extension().is_some_and(|extension| extension == "raw"));
            let logs = self.stored(|path| path.extension().is_some_and(|extension| extension == "log"));
            println!("logs:\n{}", &logs[logs.floor_char_boundary(logs.len().saturating_sub(3000))..]);
            for session in self.json(&["list"])["sessions"].as_array().into_iter().flatten() {
                let screen = self.cli(&["read", super::text(&session["session_id"]), "--screen"]).stdout;
                println!("{session}\n{}", String::from_utf8_lossy(&screen));
            }
            println!("last output: {:?}", &output[output.floor_char_boundary(output.len().saturating_sub(2000))..]);
        }
        self.cli(&["stop", "--all"]);
        self.last_check.filter(|_| !std::thread::panicking()).inspect(|check| check(self));
    }
}

pub struct Gate(PathBuf);

impl Gate {
    /// Returns once the command has been let through.
    pub fn open(&self) {
        fs::write(&self.0, "\n").unwrap();
    }

    /// Returns once a command has written to the pipe (`echo > NAME`).
    pub fn reached(&self) -> String {
        fs::read_to_string(&self.0).unwrap()
    }
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn all_processes() -> impl Iterator<Item = i32> {
    fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Waits for a condition that has no event of its own.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

/// Parents first.
pub fn descendants(pid: i32) -> Vec<i32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    let children = lists.split_whitespace().map(|child| child.parse().unwrap());
    children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

/// Returns whether the process was there to take it.
pub fn try_signal(pid: i32, signal: Signal) -> bool {
    rustix::process::kill_process(Pid::from_raw(pid).unwrap(), signal).is_ok()
}

pub fn signal(pid: i32, signal: Signal) {
    assert!(try_signal(pid, signal), "process {pid} has gone");
}

/// `kill -9`, and waits for the death.
pub fn kill(pid: i32) {
    try_signal(pid, Signal::KILL);
    wait_for_exit(pid);
}

pub fn wait_for_exit(pid: i32) {
    if let Ok(process) = rustix::process::pidfd_open(Pid::from_raw(pid).unwrap(), PidfdFlags::empty()) {
        let ended =
            rustix::event::poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&PATIENCE.try_into().unwrap()));
        assert_eq!(ended, Ok(1), "process {pid} did not end");
    }
}

pub fn is_running(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}
