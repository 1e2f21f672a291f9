//! A plan on the real CLIs, whose runner and daemon are killed at random moments.

use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::vendors::{team_plan, yard_with_vendors};
use crate::support::{PTYARD, kill};

const KILLS: usize = 50;

/// Runs the plan to its end, with a kill after each of the `pauses` that it lasts for.
/// Gives what must not depend on those: the report, without its times and generated names, and the prompts.
fn outcome(mut pauses: impl Iterator<Item = (Duration, u8)>) -> ((Value, Vec<String>), usize) {
    let (yard, model) = yard_with_vendors();
    yard.commit_all();
    team_plan(&yard, &model);
    let arguments = ["run", "plan.toml", "--run-id", "r", "--json"];
    let start = || yard.command(PTYARD).args(arguments).stdout(Stdio::null()).spawn().unwrap();
    let (mut runner, mut kills) = (start(), 0);
    for (pause, victims) in &mut pauses {
        std::thread::sleep(pause);
        if runner.try_wait().unwrap().is_some() {
            break;
        }
        if victims != 0 {
            runner.kill().and_then(|()| runner.wait()).unwrap();
        }
        if victims != 1 {
            yard.processes("daemon").into_iter().for_each(kill);
        }
        if victims != 0 {
            runner = start();
        }
        kills += 1;
    }
    runner.wait().unwrap();
    let report = yard.json(&arguments[..4]);
    assert!(yard.processes("holder").is_empty() && yard.git("branch --list ptyard/*").lines().count() == 3, "{report}");
    let lasting = |step: &Value| {
        json!([
            step["id"],
            step["status"],
            step["message"],
            step["output"],
            step["attempts"],
            step["usage"],
            step["changes"]["files"]
        ])
    };
    let mut prompts = model.prompts();
    prompts.sort();
    (
        (
            json!([report["status"], report["steps"].as_array().unwrap().iter().map(lasting).collect::<Value>()]),
            prompts,
        ),
        kills,
    )
}

#[test]
fn no_prompt_is_sent_twice_and_the_report_is_the_same() {
    let (undisturbed, _) = outcome(std::iter::empty());
    assert_eq!((&undisturbed.0[0], undisturbed.1.len()), (&json!("passed"), 7));
    let (mut random, mut kills) = (blake3::Hasher::new().finalize_xof(), 0);
    let mut pauses = std::iter::repeat_with(|| {
        let mut bytes = [0; 2];
        random.fill(&mut bytes);
        (Duration::from_millis(u64::from(bytes[0]) * 3), bytes[1] % 3)
    });
    while kills < KILLS {
        let (disturbed, more) = outcome(pauses.by_ref().take(KILLS));
        assert_eq!(disturbed, undisturbed);
        kills += more;
    }
}
