//! Plans of shell steps, beside `xargs`.

use serde_json::json;

use crate::assert_has;
use crate::interfaces::{BESIDE, CLI, Interfaces, MCP, REST};
use crate::support::Yard;
use crate::table::{Samples, interfaces_row, ratio_row, turns};

/// Through the given interfaces, and under `xargs`.
fn time(command: &str, count: usize, rounds: usize, interfaces: &[usize]) -> [Samples; 4] {
    let yard = Yard::new();
    let step = |number| format!("[[step]]\nid = 's{number}'\nrun = '{command}'\n");
    yard.write("plan.toml", &format!("concurrency = 4\n{}", (0..count).map(step).collect::<String>()));
    let (xargs, plan) =
        (format!("seq {count} | xargs -P4 -n1 bash -c '{command}'"), json!({"path": "plan.toml", "timeout": 100}));
    let (mut ours, mut sides) = (Interfaces::new(&yard), <[Samples; 4]>::default());
    for side in (0..rounds).flat_map(|round| turns(4, round)) {
        if side == BESIDE {
            assert!(sides[side].time(|| yard.command("sh").args(["-c", &xargs]).output().unwrap()).status.success());
        } else if interfaces.contains(&side) {
            assert_has!(sides[side].time(|| ours.call(side, "plan_run", &plan)), {"status": "passed"});
        }
    }
    sides
}

pub fn shell_steps() {
    for (kind, command) in [("`echo`", "echo $PTYARD_ITEM"), ("20 ms of work", "head -c 9000000 /dev/zero | md5sum")] {
        let [large, small] = [1000, 100].map(|count| time(command, count, 3, &[CLI]));
        ratio_row(
            &format!("A plan of 1,000 steps of {kind}, CLI"),
            &large[CLI],
            "`xargs -P`",
            &large[BESIDE],
            Some(1.5),
        );
        ratio_row("The same", &large[CLI], "100 of them", &small[CLI], Some(12.0));
    }
    let sides = time("echo", 10, 30, &[MCP, CLI, REST]);
    interfaces_row("`plan_run`, 10 steps of `echo`", &sides[..BESIDE], "`xargs -P`", &sides[BESIDE]);
}
