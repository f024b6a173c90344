//! The uniform assignor: keep what can be kept, hand out the rest, then level.
//!
//! In the result, no member holds a partition that a member with at least two fewer could take. When all members
//! subscribe alike, counts therefore differ by at most one, and no even assignment moves fewer partitions.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::Partitions;
use super::assignor::{Candidate, Demand};

pub(super) fn assign(candidates: &[Candidate], demands: BTreeMap<Uuid, Demand>) -> Vec<Partitions> {
    let mut taken = Partitions::new();
    let kept = candidates.iter().map(|candidate| {
        let exists =
            |&(topic_id, index): &(Uuid, i32)| candidate.topics.get(&topic_id).is_some_and(|size| index < *size);
        candidate.previous.iter().copied().filter(|partition| exists(partition) && taken.insert(*partition)).collect()
    });
    let mut targets: Vec<Partitions> = kept.collect();
    hand_out(&mut targets, &taken, demands);
    while level(&mut targets, candidates) {}
    targets
}

/// Gives each free partition to the subscriber that has fewest, starting with the topics that fewest can take.
fn hand_out(targets: &mut [Partitions], taken: &Partitions, demands: BTreeMap<Uuid, Demand>) {
    let mut demands: Vec<_> = demands.into_iter().collect();
    demands.sort_by_key(|(_, demand)| demand.subscribers.len());
    for (topic_id, demand) in demands {
        let mut loads: BTreeSet<_> = demand.subscribers.iter().map(|&member| (targets[member].len(), member)).collect();
        for partition in (0..demand.partitions).map(|index| (topic_id, index)).filter(|it| !taken.contains(it)) {
            let Some((load, member)) = loads.pop_first() else { break };
            targets[member].insert(partition);
            loads.insert((load + 1, member));
        }
    }
}

/// One pass of moves from the fullest members to the emptiest; says whether anything moved. Each move lowers the sum
/// of the squared counts, so the passes end.
fn level(targets: &mut [Partitions], candidates: &[Candidate]) -> bool {
    let mut loads: BTreeSet<_> = targets.iter().map(Partitions::len).zip(0..).collect();
    let mut moved = false;
    while let Some((giver_load, giver)) = loads.pop_last() {
        let mut takers = loads.iter().take_while(|(load, _)| load + 2 <= giver_load);
        let found = takers.find_map(|&(load, taker): &(usize, usize)| {
            let mut held = targets[giver].iter().rev();
            held.find(|(topic_id, _)| candidates[taker].topics.contains_key(topic_id)).map(|it| (load, taker, *it))
        });
        let Some((taker_load, taker, partition)) = found else { continue };
        targets[giver].remove(&partition);
        targets[taker].insert(partition);
        loads.remove(&(taker_load, taker));
        loads.extend([(giver_load - 1, giver), (taker_load + 1, taker)]);
        moved = true;
    }
    moved
}
