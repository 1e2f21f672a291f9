//! The promise under faults, on real shells and vendor CLIs. Run these with `scripts/test`, and the soak with `scripts/chaos`.

mod chaos;
mod crash_points;
mod full_disk;
mod plans;
#[path = "../support/mod.rs"]
mod support;
