//! When a command or a program has finished, and when it is asking for input.
//!
//! A shell that we start prints [`marks`]. The [`ledger`] turns marks, kernel
//! evidence (see [`waiting`]) and exits into a note for each input. All of it is
//! pure; the holder supplies the events.

mod echo;
pub mod ledger;
pub mod marks;
pub mod waiting;

use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

/// A pager would hold a command open with nobody there to quit it.
pub const PAGER_VARIABLES: [&str; 5] = ["PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER", "PSQL_PAGER"];

/// The arguments that make `program` print marks, if it is a shell that we know and `args` ask only for a prompt.
pub fn marked_arguments(
    program: &Path,
    args: &[String],
    nonce: &str,
    folder: &Path,
) -> io::Result<Option<Vec<OsString>>> {
    let has = |flags: &[&str]| args.iter().any(|arg| flags.contains(&arg.as_str()));
    let only_start_up_flags =
        args.iter().all(|arg| ["-i", "-l", "--login", "--norc", "--noprofile"].contains(&arg.as_str()));
    if program.file_name().is_none_or(|name| name != "bash") || !only_start_up_flags {
        return Ok(None);
    }
    let start_up = match has(&["-l", "--login"]) {
        true if !has(&["--noprofile"]) => "login",
        false if !has(&["--norc"]) => "rc",
        _ => "none",
    };
    let script = include_str!("marks.bash")
        .replace("@NONCE@", nonce)
        .replace("@START_UP@", start_up)
        .replace("@PAGERS@", &PAGER_VARIABLES.join(" "));
    let path = folder.join("marks.bash");
    fs::write(&path, script)?;
    Ok(Some(vec!["--rcfile".into(), path.into(), "-i".into()]))
}
