//! Everything that differs between systems, and the only unsafe code.

pub mod file;
pub mod process;
pub mod pty;
pub mod sandbox;
pub mod socket;
pub mod tty_wait;
