use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    link_at_fixed_address();
    list_launchers()
}

/// As Go does. Each terminal has a process of its own, and relocating would cost every one of them 280 KB and part
/// of its start-up time.
fn link_at_fixed_address() {
    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("OS") == "linux" && target("ENV") == "gnu" && !target("FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}

/// Every profile in `launchers/` is built in.
fn list_launchers() -> io::Result<()> {
    println!("cargo::rerun-if-changed=launchers");
    let mut launchers = Vec::new();
    for entry in fs::read_dir("launchers")? {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".toml") {
            launchers.push((name.to_owned(), fs::read_to_string(entry.path())?));
        }
    }
    launchers.sort();
    fs::write(PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("launchers.rs"), format!("{launchers:?}"))
}
