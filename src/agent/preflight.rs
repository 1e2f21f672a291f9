//! Checks that a launch can work, before there is a session to clean up.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;

use super::launch::{Plan, Site};
use super::profile::Profile;
use crate::api::call::Environment;
use crate::receipts::Choices;

const CHECK_TIMEOUT: Duration = Duration::from_secs(15);
/// A vendor's commands take as long as a whole launch, so one that passed is believed for a while.
const BELIEVED_FOR: Duration = Duration::from_secs(600);
/// These differ between two calls from one shell, and no check depends on them.
const INCIDENTAL_VARIABLES: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];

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

/// The first of the profile's executables that is installed.
fn find_agent(profile: &Profile, plan: &mut Plan) -> Option<PathBuf> {
    profile.executables.iter().find_map(|name| find_executable(&plan.fill(name), &plan.site.env, &plan.site.cwd))
}

pub fn installed_at(profile: &Profile, env: &Environment) -> Option<PathBuf> {
    find_agent(profile, &mut Plan::new(profile, &Choices::default(), Site::nowhere(env.clone())))
}

#[derive(Default)]
pub struct Preflight {
    /// The output of commands that passed, by the program, arguments and environment that they had.
    passed: Mutex<HashMap<blake3::Hash, (Instant, String)>>,
}

impl Preflight {
    pub async fn run(&self, profile: &Profile, plan: &mut Plan, depth: Depth) -> Report {
        let mut report = Report { executable: find_agent(profile, plan), ..Report::default() };
        match report.executable.clone() {
            Some(program) => {
                plan.program = program;
                self.check(profile, plan, depth, &mut report).await;
            }
            None => {
                let install = profile.install.as_ref().map(|command| format!(" ({command})")).unwrap_or_default();
                let name = profile.executables.first().map(|name| plan.fill(name)).unwrap_or_default();
                report.failures.push(format!(
                    "The executable {name:?} was not found. Install {}{install}, or add its folder to PATH.",
                    profile.title
                ));
            }
        }
        let Site { env, cwd, .. } = &plan.site;
        let missing = plan.requires.iter().filter(|name| find_executable(name, env, cwd).is_none());
        report.failures.extend(missing.map(|name| {
            format!("{} needs the program {name:?} for these arguments. Install it, or change them.", profile.title)
        }));
        report.failures.append(&mut plan.failures);
        report
    }

    async fn check(&self, profile: &Profile, plan: &mut Plan, depth: Depth, report: &mut Report) {
        if let Some(version) = &profile.version {
            let passes = |output: &str| version.pattern.0.is_match(output);
            match self.output(plan, &version.args, depth, Some(&passes)).await {
                Ok(output) => report.version = version.pattern.extract(&output).map(Into::into),
                Err(problem) => {
                    let (path, title) = (plan.program.display(), &profile.title);
                    return report.failures.push(format!(
                        "{path} did not give a version of {title} ({problem}). Reinstall it, or correct PATH."
                    ));
                }
            }
            if let Some(tested) = version.tested.as_ref().filter(|tested| report.version.as_ref() != Some(tested)) {
                report.notes.push(format!("This version is untested; the profile was tested with {tested}."));
            }
        }
        for check in profile.checks.iter().filter(|check| check.certain || depth == Depth::Diagnosis) {
            if check.when.as_ref().is_some_and(|when| !plan.fill(when).eq_ignore_ascii_case("true")) {
                continue;
            }
            let wanted = check.prints.as_ref().map(|words| plan.fill(words));
            let passes = wanted.map(|wanted| move |output: &str| has_words(output, &wanted));
            let output = self.output(plan, &check.args, depth, passes.as_ref().map(|passes| passes as _)).await;
            if !output.is_ok_and(|output| check.lacks.as_ref().is_none_or(|words| !output.contains(words))) {
                // The user's next step is to mend it, which must show at once.
                self.passed.lock().expect("not poisoned").remove(&identity(plan, &check.args));
                if check.certain { &mut report.failures } else { &mut report.notes }.push(plan.fill(&check.message));
            }
        }
    }

    /// The command's output if that `passes` or, without such a test, if it succeeds; otherwise what went wrong.
    async fn output(&self, plan: &Plan, args: &[String], depth: Depth, passes: Test<'_>) -> Result<String, String> {
        let key = identity(plan, args);
        let believed = {
            let mut passed = self.passed.lock().expect("not poisoned");
            passed.retain(|_, (at, _)| at.elapsed() < BELIEVED_FOR);
            passed.get(&key).map(|(_, output)| output.clone())
        };
        if let Some(output) = believed.filter(|output| depth == Depth::Launch && passes.is_none_or(|test| test(output)))
        {
            return Ok(output);
        }
        let finished = tokio::time::timeout(CHECK_TIMEOUT, run(plan, args, passes)).await;
        let output =
            finished.map_err(|_| format!("no answer in {CHECK_TIMEOUT:?}"))?.map_err(|error| error.to_string())?;
        self.passed.lock().expect("not poisoned").insert(key, (Instant::now(), output.clone()));
        Ok(output)
    }
}

type Test<'a> = Option<&'a (dyn Fn(&str) -> bool + Sync)>;

/// Returns at the first line with which the output passes: a vendor can take seconds more to exit.
async fn run(plan: &Plan, args: &[String], passes: Test<'_>) -> anyhow::Result<String> {
    let (reader, writer) = std::io::pipe()?;
    let mut child = tokio::process::Command::new(&plan.program)
        .args(args)
        .env_clear()
        .envs(&plan.site.env.0)
        .current_dir(&plan.site.cwd)
        .stdin(Stdio::null())
        .stderr(writer.try_clone()?)
        .stdout(writer)
        .kill_on_drop(true)
        .spawn()?;
    let mut lines = BufReader::new(pipe::Receiver::from_owned_fd(reader.into())?).split(b'\n');
    let mut output = String::new();
    while let Some(line) = lines.next_segment().await? {
        output = output + &String::from_utf8_lossy(&line) + "\n";
        if passes.is_some_and(|test| test(&output)) {
            // Killed now, it could leave one of its own files half written.
            tokio::spawn(tokio::time::timeout(CHECK_TIMEOUT, async move {
                while let Ok(Some(_)) = lines.next_segment().await {}
                child.wait().await
            }));
            return Ok(output);
        }
    }
    let status = child.wait().await?;
    let start: String = output.trim().chars().take(300).collect();
    anyhow::ensure!(status.success() && passes.is_none(), "{status}, output {start:?}");
    Ok(output)
}

/// Whole words, so that a list with `model-4.5` does not vouch for `model-4`.
fn has_words(output: &str, wanted: &str) -> bool {
    let spaced = |text: &str| text.split_whitespace().fold(" ".to_owned(), |spaced, word| spaced + word + " ");
    spaced(output).contains(&spaced(wanted))
}

/// Changes when the program is reinstalled.
fn identity(plan: &Plan, args: &[String]) -> blake3::Hash {
    let file = plan.program.metadata().ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()));
    let mut env = plan.site.env.clone();
    INCIDENTAL_VARIABLES.iter().for_each(|name| env.remove(name));
    blake3::hash(format!("{:?}", (&plan.program, file, args, env.0)).as_bytes())
}
