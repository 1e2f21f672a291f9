//! A quiet shell's status, left on disk so that a list of hundreds need not wake their holders.
//!
//! The file counts only while its holder has it locked. The holder lets go before it tells anyone of a change, and the
//! kernel does if the holder dies.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use super::protocol::Status;
use super::terminal::Terminal;
use crate::frame;
use crate::home::Folder;
use crate::shell::note::Phase;

/// Keeps the file out of a quick run of commands.
const DELAY: Duration = Duration::from_secs(1);

/// The holder's side.
pub struct Rest {
    /// The terminal's last activity.
    since: Instant,
    /// `None` if the disk refused it. The holder is then asked.
    _locked: Option<File>,
}

impl Rest {
    /// When the terminal counts as resting, if nothing else happens.
    pub fn due(terminal: &Terminal) -> Option<Instant> {
        terminal.is_left_at_prompt().then(|| terminal.last_activity + DELAY)
    }

    pub fn update(rest: &mut Option<Self>, terminal: &Terminal, folder: &Folder) {
        let since = terminal.last_activity;
        if Self::due(terminal).is_none_or(|due| due > Instant::now()) {
            *rest = None;
        } else if rest.as_ref().is_none_or(|rest| rest.since != since) {
            *rest = Some(Self { since, _locked: publish(terminal, folder).ok() });
        }
    }
}

fn publish(terminal: &Terminal, folder: &Folder) -> io::Result<File> {
    let status = Status {
        shell: Some(Phase::Prompt),
        log_end: terminal.log_end(),
        idle_ms: terminal.last_activity.elapsed().as_millis() as u64,
        ..Status::default()
    };
    let (path, draft) = (folder.resting_status(), folder.resting_status().with_extension("new"));
    let mut file = File::create(&draft)?;
    file.write_all(&frame::encode(&status))?;
    file.try_lock()?;
    // Renaming over an earlier one, if there is one, would make ext4 write this to the disk now.
    let _ = fs::remove_file(&path);
    fs::rename(draft, path)?;
    Ok(file)
}

/// The phase, output and idle time of a shell that is resting. Any other terminal's holder must be asked.
pub fn resting_status(folder: &Folder) -> Option<Status> {
    let mut file = File::open(folder.resting_status()).ok()?;
    let Err(TryLockError::WouldBlock) = file.try_lock_shared() else { return None };
    let written = file.metadata().ok()?;
    let (mut json, age) = (vec![0; written.len() as usize], written.modified().ok()?.elapsed().ok()?);
    file.read_exact(&mut json).ok()?;
    let status: Status = serde_json::from_slice(&json).ok()?;
    Some(Status { idle_ms: status.idle_ms + age.as_millis() as u64, ..status })
}
