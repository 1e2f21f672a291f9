//! Confining a program and all that it starts, with Landlock.
//!
//! Landlock limits writes, signals, tracing and connections to the sockets of programs outside. It has no
//! rule for sockets of other families, nor before Linux 7.1 for Unix ones, so a filter refuses to create those.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Sandbox {
    pub writable: Vec<PathBuf>,
    pub has_network: bool,
}

#[cfg(not(target_os = "linux"))]
impl Sandbox {
    pub fn confine(&self, _: &mut Command, _: &File) -> Result<()> {
        anyhow::bail!("only Linux can enforce the sandbox")
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::BTreeMap;
    use std::io;
    use std::os::unix::process::CommandExt;

    use anyhow::Context;
    use landlock::{
        ABI, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope,
        path_beneath_rules,
    };
    use rustix::thread::CapabilitySet;
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    };

    use super::{Command, File, Result, Sandbox};

    /// Landlock cannot tell a new terminal from someone else's, so the program has only its own.
    const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
    /// The same system call under the x32 convention has this bit set.
    const X32: i64 = 1 << 30;

    fn strict() -> Ruleset {
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
    }

    impl Sandbox {
        /// Fails unless the kernel can enforce it. Call it only in a process with one thread.
        #[allow(unsafe_code)]
        pub fn confine(&self, command: &mut Command, terminal: &File) -> Result<()> {
            let writes = AccessFs::from_write(ABI::V3);
            let device = AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
            let ruleset = strict()
                .handle_access(writes)
                .context("the sandbox needs Linux 6.2 or later, with Landlock enabled")?
                .set_compatibility(CompatLevel::BestEffort)
                .handle_access(AccessFs::IoctlDev | AccessFs::ResolveUnix)?
                .scope(Scope::AbstractUnixSocket | Scope::Signal)?
                .create()?
                .add_rules(path_beneath_rules(&self.writable, writes & !(AccessFs::MakeBlock | AccessFs::MakeChar)))?
                .add_rules(path_beneath_rules(DEVICES, device))?
                .add_rule(PathBeneath::new(terminal, device))?;
            let filter = socket_filter(self.has_network, strict().handle_access(AccessFs::ResolveUnix).is_ok())?;
            let mut ruleset = Some(ruleset);
            // SAFETY: the parent has one thread, so the child may do anything that it could.
            unsafe {
                command.pre_exec(move || {
                    keep_only_file_capabilities()?;
                    ruleset.take().map(|ruleset| ruleset.restrict_self()).transpose().map_err(io::Error::other)?;
                    filter.as_deref().map_or(Ok(()), seccompiler::apply_filter).map_err(io::Error::other)
                });
            }
            Ok(())
        }
    }

    /// With the rest, root could load a module or type on another terminal.
    fn keep_only_file_capabilities() -> io::Result<()> {
        let kept = CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
        let mut sets = rustix::thread::capabilities(None)?;
        [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable].into_iter().for_each(|set| *set &= kept);
        Ok(rustix::thread::set_capabilities(None, sets)?)
    }

    /// `None` if every family is allowed.
    fn socket_filter(has_network: bool, has_unix: bool) -> Result<Option<BpfProgram>> {
        let family =
            |comparison, family: i32| SeccompCondition::new(0, SeccompCmpArgLen::Dword, comparison, family as u64);
        let mut refused = Vec::new();
        if !has_network {
            let is_network =
                vec![family(SeccompCmpOp::Ne, libc::AF_UNIX)?, family(SeccompCmpOp::Ne, libc::AF_NETLINK)?];
            refused.push(SeccompRule::new(is_network)?);
        }
        if !has_unix {
            refused.push(SeccompRule::new(vec![family(SeccompCmpOp::Eq, libc::AF_UNIX)?])?);
        }
        if refused.is_empty() {
            return Ok(None);
        }
        // A ring can make sockets too.
        let calls = [(libc::SYS_socket, refused), (libc::SYS_io_uring_setup, Vec::new())];
        let calls: BTreeMap<_, _> =
            calls.into_iter().flat_map(|(call, rules)| [(call | X32, rules.clone()), (call, rules)]).collect();
        let architecture = std::env::consts::ARCH.try_into().context("the sandbox does not support this processor")?;
        let filter =
            SeccompFilter::new(calls, SeccompAction::Allow, SeccompAction::Errno(libc::EACCES as u32), architecture)?;
        Ok(Some(filter.try_into()?))
    }

    #[cfg(test)]
    mod tests {
        use rustix::net::{AddressFamily, SocketType, socket};

        use super::*;

        #[test]
        fn an_older_kernel_gets_no_unix_sockets() {
            let filter = socket_filter(true, false).unwrap().unwrap();
            let confined = std::thread::spawn(move || {
                seccompiler::apply_filter(&filter).unwrap();
                [AddressFamily::UNIX, AddressFamily::INET]
                    .map(|family| socket(family, SocketType::STREAM, None).is_ok())
            });
            assert_eq!(confined.join().unwrap(), [false, true]);
        }
    }
}
