//! Named points at which a test can hold this process, and kill it or another.

/// The socket of the test that is listening.
pub const VARIABLE: &str = "PTYARD_CRASH_POINTS";

/// Tells the test, and waits for it to hang up.
#[cfg(feature = "crash-points")]
pub fn point(name: &str) {
    use std::io::{Read, Write};

    if let Some(mut test) =
        std::env::var_os(VARIABLE).and_then(|path| std::os::unix::net::UnixStream::connect(path).ok())
    {
        // A test that has gone has nothing to wait for.
        let _ = test.write_all(format!("{name}\n").as_bytes()).and_then(|()| test.read_to_end(&mut Vec::new()));
    }
}

#[cfg(not(feature = "crash-points"))]
pub fn point(_name: &str) {}
