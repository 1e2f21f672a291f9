//! File operations that the standard library lacks.

use std::fs::File;
use std::path::Path;

/// Sets disk space aside in the file. Callers can do without, so a failure is ignored.
pub fn allocate(file: &File, bytes: u64) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, bytes);
}

/// A file system that does not say counts as having room.
pub fn free_bytes(folder: &Path) -> u64 {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0);
    disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// The paths below `folder` that match a glob, from there and in order. As in a shell, `*` passes over hidden ones.
pub fn matching(folder: &Path, pattern: &str) -> anyhow::Result<Vec<String>> {
    let whole = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let is_hidden =
        |path: &Path| path.iter().any(|name| name.as_encoded_bytes().starts_with(b".") && name != ".." && name != ".");
    let found = glob::glob(&whole.to_string_lossy())?.collect::<Result<Vec<_>, _>>()?;
    let below = found.iter().map(|path| path.strip_prefix(folder).unwrap_or(path));
    Ok(below
        .filter(|path| !is_hidden(path) || is_hidden(pattern.as_ref()))
        .map(|path| path.display().to_string())
        .collect())
}
