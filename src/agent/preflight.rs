//! Checks that a launch can work, before there is a session to clean up.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::launch::Plan;
use super::profile::Profile;
use crate::api::call::Environment;

const CHECK_TIMEOUT: Duration = Duration::from_secs(15);
/// A vendor's commands take as long as a whole launch, so one that passed is believed for a while.
const BELIEVED_FOR: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Report {
    pub executable: Option<PathBuf>,
    pub version: Option<String>,
    pub failures: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Only what can stop a launch, from recent results where there are some.
    Launch,
    /// Everything, afresh.
    Diagnosis,
}

/// Finds `name` as a shell in `cwd` with this environment would.
pub fn find_executable(name: &str, env: &Environment, cwd: &str) -> Option<PathBuf> {
    which::which_in(name, env.get("PATH"), cwd).ok().map(|found| Path::new(cwd).join(found))
}

#[derive(Default)]
pub struct Preflight {
    /// The output of commands that passed, by the program, arguments and environment that they had.
    passed: Mutex<HashMap<blake3::Hash, (Instant, String)>>,
}

impl Preflight {
    pub async fn run(&self, profile: &Profile, plan: &mut Plan, env: &Environment, cwd: &str, depth: Depth) -> Report {
        let names: Vec<String> = profile.executables.iter().map(|name| plan.fill(name)).collect();
        let mut report =
            Report { executable: names.iter().find_map(|name| find_executable(name, env, cwd)), ..Report::default() };
        match report.executable.clone() {
            Some(program) => self.check(profile, plan, &Program { path: &program, env, cwd, depth }, &mut report).await,
            None => {
                let install = profile.install.as_ref().map(|command| format!(" ({command})")).unwrap_or_default();
                let name = names.first().map_or("", String::as_str);
                report.failures.push(format!(
                    "The executable {name:?} was not found. Install {}{install}, or add its folder to PATH.",
                    profile.title
                ));
            }
        }
        report.failures.append(&mut plan.failures);
        report
    }

    async fn check(&self, profile: &Profile, plan: &mut Plan, program: &Program<'_>, report: &mut Report) {
        if let Some(version) = &profile.version {
            match self.output(program, &version.args, |output| version.pattern.0.is_match(output)).await {
                Ok(output) => report.version = version.pattern.extract(&output).map(Into::into),
                Err(problem) => {
                    let (path, title) = (program.path.display(), &profile.title);
                    return report.failures.push(format!(
                        "{path} did not give a version of {title} ({problem}). Reinstall it, or correct PATH."
                    ));
                }
            }
            if let Some(tested) = version.tested.as_ref().filter(|tested| report.version.as_ref() != Some(tested)) {
                report.notes.push(format!("This version is untested; the profile was tested with {tested}."));
            }
        }
        for check in profile.checks.iter().filter(|check| check.certain || program.depth == Depth::Diagnosis) {
            let wanted = check.prints.as_ref().map(|words| plan.fill(words)).unwrap_or_default();
            if self.output(program, &check.args, |output| has_words(output, &wanted)).await.is_err() {
                if check.certain { &mut report.failures } else { &mut report.notes }.push(plan.fill(&check.message));
            }
        }
    }

    /// The command's output if it succeeds and `passes`; otherwise what went wrong.
    async fn output(
        &self,
        program: &Program<'_>,
        args: &[String],
        passes: impl Fn(&str) -> bool,
    ) -> Result<String, String> {
        let key = program.identity(args);
        let believed = {
            let mut passed = self.passed.lock().expect("not poisoned");
            passed.retain(|_, (at, _)| at.elapsed() < BELIEVED_FOR);
            passed.get(&key).map(|(_, output)| output.clone())
        };
        if let Some(output) = believed.filter(|output| program.depth == Depth::Launch && passes(output)) {
            return Ok(output);
        }
        let mut command = tokio::process::Command::new(program.path);
        command
            .args(args)
            .env_clear()
            .envs(&program.env.0)
            .current_dir(program.cwd)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let finished = tokio::time::timeout(CHECK_TIMEOUT, command.output()).await;
        let finished =
            finished.map_err(|_| format!("no answer in {CHECK_TIMEOUT:?}"))?.map_err(|error| error.to_string())?;
        let output = String::from_utf8_lossy(&[finished.stdout, finished.stderr].concat()).into_owned();
        if !finished.status.success() || !passes(&output) {
            return Err(format!(
                "{}, output {:?}",
                finished.status,
                output.trim().chars().take(300).collect::<String>()
            ));
        }
        self.passed.lock().expect("not poisoned").insert(key, (Instant::now(), output.clone()));
        Ok(output)
    }
}

/// Whole words, so that a list with `model-4.5` does not vouch for `model-4`.
fn has_words(output: &str, wanted: &str) -> bool {
    let spaced = |text: &str| text.split_whitespace().fold(" ".to_owned(), |spaced, word| spaced + word + " ");
    spaced(output).contains(&spaced(wanted))
}

struct Program<'a> {
    path: &'a Path,
    env: &'a Environment,
    cwd: &'a str,
    depth: Depth,
}

impl Program<'_> {
    /// Changes when the program is reinstalled.
    fn identity(&self, args: &[String]) -> blake3::Hash {
        let file = self.path.metadata().ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()));
        blake3::hash(format!("{:?}", (self.path, file, args, &self.env.0)).as_bytes())
    }
}
