//! The order of steps. Each is an index, and `needs` has the ones that it waits for.

use std::collections::HashSet;

pub fn dependants(needs: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut dependants = vec![Vec::new(); needs.len()];
    needs.iter().enumerate().for_each(|(step, needs)| needs.iter().for_each(|need| dependants[*need].push(step)));
    dependants
}

/// Every step after those that it needs, or else steps that need each other in a circle.
pub fn order(needs: &[Vec<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    let (dependants, mut unmet) = (dependants(needs), needs.iter().map(Vec::len).collect::<Vec<_>>());
    let mut order: Vec<usize> = (0..needs.len()).filter(|step| unmet[*step] == 0).collect();
    for done in 0.. {
        let Some(step) = order.get(done) else { break };
        for dependant in &dependants[*step] {
            unmet[*dependant] -= 1;
            order.extend((unmet[*dependant] == 0).then_some(*dependant));
        }
    }
    let Some(stuck) = (0..needs.len()).find(|step| unmet[*step] > 0) else { return Ok(order) };
    let next = |step: &usize| needs[*step].iter().copied().find(|need| unmet[*need] > 0);
    let start = std::iter::successors(Some(stuck), next).nth(needs.len()).expect("a stuck step needs a stuck step");
    Err([start]
        .into_iter()
        .chain(std::iter::successors(next(&start), next).take_while(|step| *step != start))
        .collect())
}

pub fn comes_after(needs: &[Vec<usize>], step: usize, earlier: usize) -> bool {
    let (mut pending, mut seen) = (vec![step], HashSet::new());
    while let Some(step) = pending.pop() {
        if needs[step].contains(&earlier) {
            return true;
        }
        pending.extend(needs[step].iter().filter(|need| seen.insert(**need)));
    }
    false
}

/// The shard, from 0, of each task. Step `i` has `sizes[i]` tasks. Steps that are linked stay together.
pub fn shards(needs: &[Vec<usize>], sizes: &[usize], count: usize) -> Vec<usize> {
    let (dependants, mut shard_of_step, mut parts) = (dependants(needs), vec![None; needs.len()], 0..);
    let mut next_shard = || parts.next().unwrap_or_default() % count;
    let mut shards = Vec::new();
    for (step, size) in sizes.iter().enumerate() {
        let is_linked = !needs[step].is_empty() || !dependants[step].is_empty();
        if is_linked && shard_of_step[step].is_none() {
            let (shard, mut pending) = (next_shard(), vec![step]);
            while let Some(linked) = pending.pop() {
                if shard_of_step[linked].replace(shard).is_none() {
                    pending.extend(needs[linked].iter().chain(&dependants[linked]));
                }
            }
        }
        shards.extend((0..*size).map(|_| shard_of_step[step].unwrap_or_else(&mut next_shard)));
    }
    shards
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn there_is_an_order_or_a_circle_and_no_need_crosses_shards(
            needs in prop::collection::vec(prop::collection::vec(0..8_usize, 0..2), 8), count in 1..4_usize,
        ) {
            match order(&needs) {
                Ok(order) => {
                    prop_assert_eq!(order.len(), 8);
                    prop_assert!((0..8).all(|at| order[at..].iter().all(|later| !comes_after(&needs, order[at], *later))));
                }
                Err(circle) => prop_assert!((0..circle.len()).all(|at| needs[circle[at]].contains(&circle[(at + 1) % circle.len()]))),
            }
            let shards = shards(&needs, &[1; 8], count);
            prop_assert!((0..8).all(|step| shards[step] < count && needs[step].iter().all(|need| shards[*need] == shards[step])));
        }
    }
}
