//! `doctor`.

use tokio::task::JoinSet;

use super::definition::{Effect, Tool, served_by};
use crate::agent::launch::{Plan, Site};
use crate::agent::preflight::Depth;
use crate::api::{Health, LauncherHealth, Reply, Result, StoreHealth, args, non_empty};
use crate::daemon::context::Context;
use crate::daemon::locked;
use crate::environment;
use crate::receipts::{self, Batch, Choices};

pub const TOOL: Tool = Tool {
    name: "doctor",
    subcommand: "doctor",
    effect: Effect::Observes,
    description: "Check ptyard and each agent's installation.",
    needs_caller: true,
    ..served_by!(call, args::Nothing)
};

async fn call(cx: &Context, _: args::Nothing) -> Result<Reply> {
    let (daemon, caller, registry) = (&cx.daemon, cx.caller()?, cx.daemon.registry());
    let (parent, mut checks) = (cx.lineage(), JoinSet::new());
    for (name, profile) in registry.profiles() {
        let site = Site::nowhere(environment::inherited(caller, &parent, &registry, Some(name)));
        let (daemon, name, profile) = (daemon.clone(), name.to_owned(), profile.clone());
        checks.spawn(async move {
            let mut plan = Plan::new(&profile, &Choices::default(), site);
            let report = daemon.preflight.run(&profile, &mut plan, Depth::Diagnosis).await;
            LauncherHealth {
                name,
                ok: report.failures.is_empty(),
                executable: report.executable.map(|path| path.display().to_string()),
                version: report.version,
                failures: non_empty(report.failures),
                notes: non_empty(report.notes),
            }
        });
    }
    let mut launchers = checks.join_all().await;
    launchers.sort_by(|a, b| a.name.cmp(&b.name));
    let unwritable = daemon.commit(Batch::default()).await.err().map(|error| format!("{error:#}"));
    let store = StoreHealth {
        ok: unwritable.is_none(),
        format: receipts::FORMAT,
        bytes: daemon.store.size_on_disk()?,
        sessions: daemon.store.count_unclosed(),
        open_operations: locked(&daemon.live).len(),
    };
    let bad_profiles = registry.launchers.values().filter_map(|profile| profile.as_ref().err().cloned());
    let problems = bad_profiles
        .chain(cx.limits().err().map(|error| error.message))
        .chain(unwritable)
        .chain(daemon.space.check(&daemon.home).err().map(|error| error.message))
        .collect();
    Ok(Reply::Health(Health {
        version: env!("CARGO_PKG_VERSION").into(),
        daemon_pid: std::process::id(),
        home: daemon.home.root().display().to_string(),
        store,
        launchers,
        problems: non_empty(problems),
    }))
}
