//! Making a shell print marks, without touching the user's files.

use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use super::marks::{self, Dialect};
use crate::api::call::Environment;

/// A pager would hold a command open with nobody there to quit it.
pub const PAGER_VARIABLES: [&str; 5] = ["PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER", "PSQL_PAGER"];

/// `text` as one word, for any of our shells. fish reads backslashes inside quotes, so they stay outside.
pub fn quote(text: &str) -> String {
    let mut word = String::from("'");
    for character in text.chars() {
        match character {
            '\'' | '\\' => word.extend(['\'', '\\', character, '\'']),
            _ => word.push(character),
        }
    }
    word + "'"
}

/// The script that installs the hooks, and undoes any choice of pager in the user's files.
fn hooks(dialect: Dialect, nonce: &str, shell: u64, pager: impl Fn(&str) -> String) -> String {
    let script = match dialect {
        Dialect::Bash => include_str!("scripts/hooks.bash"),
        Dialect::Zsh => include_str!("scripts/hooks.zsh"),
        Dialect::Fish => include_str!("scripts/hooks.fish"),
        Dialect::Sh => include_str!("scripts/hooks.sh"),
    };
    let pagers = PAGER_VARIABLES.map(|name| format!("{name}={}", quote(&pager(name)))).join(" ");
    format!("export {pagers}\n{}", script.replace("@MARK@", &marks::prefix(nonce, shell, dialect)))
}

/// Prepares `program` to start with marks, if it is a shell that we know and `args` ask only for a prompt.
pub fn at_start(
    program: &Path,
    args: &mut Vec<OsString>,
    env: &mut Environment,
    nonce: &str,
    folder: &Path,
) -> io::Result<bool> {
    let dialect = match program.file_name().and_then(|name| name.to_str()) {
        Some("bash") => Dialect::Bash,
        Some("zsh") => Dialect::Zsh,
        Some("fish") => Dialect::Fish,
        Some("sh" | "dash" | "ash") => Dialect::Sh,
        _ => return Ok(false),
    };
    let is_one_of = |arg: &OsString, flags: &[&str]| flags.iter().any(|flag| arg == flag);
    let has = |flags: &[&str]| args.iter().any(|arg| is_one_of(arg, flags));
    if !args.iter().all(|arg| is_one_of(arg, &["-i", "-l", "-il", "--login", "--norc", "--noprofile", "--no-config"])) {
        return Ok(false);
    }
    let hooks = hooks(dialect, nonce, 0, |name| env.get(name).unwrap_or_default().to_string_lossy().into());
    let script = folder.join("hooks");
    let mut redirect = |variable: &str, to: &Path| {
        env.set("__ptyard_original", env.get(variable).unwrap_or_default().to_owned());
        env.set(variable, to);
    };
    match dialect {
        Dialect::Bash => {
            let start_up = match has(&["-l", "-il", "--login"]) {
                true if !has(&["--noprofile"]) => "login",
                false if !has(&["--norc"]) => "rc",
                _ => "none",
            };
            fs::write(&script, include_str!("scripts/start.bash").replace("@START_UP@", start_up) + &hooks)?;
            *args = vec!["--rcfile".into(), script.into(), "-i".into()];
        }
        Dialect::Zsh => {
            fs::write(&script, hooks)?;
            fs::write(folder.join(".zshenv"), include_str!("scripts/start.zsh"))?;
            redirect("ZDOTDIR", folder);
        }
        Dialect::Fish => args.extend(["--init-command".into(), hooks.into()]),
        Dialect::Sh => {
            fs::write(&script, include_str!("scripts/start.sh").to_owned() + &hooks)?;
            redirect("ENV", &script);
        }
    }
    Ok(true)
}

/// A line that any of our shells answers with something for [`dialect_in`]. The space keeps it out of most histories.
pub const WHICH_SHELL: &str = r#" echo "ptyard":"$BASH_VERSION":"$ZSH_VERSION":"$FISH_VERSION":"#;

pub fn dialect_in(answer: &str) -> Option<Dialect> {
    let versions: Vec<&str> = answer.lines().find_map(|line| line.trim().strip_prefix("ptyard:"))?.split(':').collect();
    let known =
        [Dialect::Bash, Dialect::Zsh, Dialect::Fish].into_iter().zip(versions).find(|(_, version)| !version.is_empty());
    Some(known.map_or(Dialect::Sh, |(dialect, _)| dialect))
}

/// Lines to type that set marks up in a running shell, as the terminal's shell number `shell`.
pub fn nested(dialect: Dialect, nonce: &str, shell: u64) -> String {
    let script = hooks(dialect, nonce, shell, |_| "cat".into());
    let code: Vec<&str> =
        script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    format!(" {}", code.join("\n"))
}
