//! Plans of shell steps, beside `xargs`.

use crate::support::Yard;
use crate::{Samples, assert_has, ratio_row};

pub fn shell_steps() {
    for (kind, command) in [("`echo`", "echo $PTYARD_ITEM"), ("20 ms of work", "head -c 9000000 /dev/zero | md5sum")] {
        let yard = Yard::new();
        let [mut large, mut small, mut bare]: [Samples; 3] = Default::default();
        for _ in 0..3 {
            for (samples, count) in [(&mut large, 1000), (&mut small, 100)] {
                let step = |number| format!("[[step]]\nid = 's{number}'\nrun = '{command}'\n");
                yard.write("plan.toml", &format!("concurrency = 4\n{}", (0..count).map(step).collect::<String>()));
                assert_has!(samples.time(|| yard.json(&["run", "plan.toml"])), {"status": "passed"});
            }
            let xargs = format!("seq 1000 | xargs -P4 -n1 bash -c '{command}'");
            assert!(bare.time(|| yard.command("sh").args(["-c", &xargs]).output().unwrap()).status.success());
        }
        ratio_row(&format!("A plan of 1,000 steps of {kind}, CLI"), &large, "`xargs -P`", &bare, Some(1.5));
        ratio_row(&format!("A plan of 1,000 steps of {kind}, CLI"), &large, "100 of them", &small, Some(12.0));
    }
}
