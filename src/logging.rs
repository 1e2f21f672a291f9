//! Diagnostics through `tracing`. They name operations and sessions, never typed text.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

/// A log past this size becomes `*.old`, replacing the one before.
const MAX_LOG_BYTES: u64 = 1 << 20;

/// For front ends, whose stdout belongs to the caller.
pub fn to_stderr() {
    install(io::stderr, Level::WARN);
}

/// For the daemon and the holders, which have no stderr.
pub fn to_file(path: PathBuf) {
    install(move || BoundedFile(path.clone()), Level::INFO);
    // A panic's message may quote the text being handled, so only its place is logged.
    std::panic::set_hook(Box::new(|panic| tracing::error!(at = panic.location().map(ToString::to_string), "panic")));
}

fn install(writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static, default: Level) {
    let level = std::env::var("PTYARD_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(default);
    // Only our own events: libraries log whole requests.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry().with(tracing_subscriber::fmt::layer().with_writer(writer)).with(ours).init();
}

struct BoundedFile(PathBuf);

impl Write for BoundedFile {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let mut file = File::options().create(true).append(true).open(&self.0)?;
        file.write_all(event)?;
        if file.metadata()?.len() > MAX_LOG_BYTES {
            fs::rename(&self.0, self.0.with_extension("old"))?;
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_stays_bounded() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = BoundedFile(folder.path().join("daemon.log"));
        for _ in 0..100 {
            log.write_all(&[b'x'; 100_000]).unwrap();
        }
        let total: u64 = fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
        assert!((MAX_LOG_BYTES..3 * MAX_LOG_BYTES).contains(&total), "{total}");
    }
}
