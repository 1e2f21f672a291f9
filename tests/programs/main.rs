//! Tests on real shells, REPLs, servers and full-screen programs. Run them with `scripts/test`.

mod attach;
mod logs;
mod nested;
mod remote;
mod sandbox;
mod screens;
mod servers;
mod shells;
#[path = "../support/mod.rs"]
mod support;
mod worktrees;
