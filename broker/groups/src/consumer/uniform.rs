//! The uniform assignor: keep what can be kept, hand out the rest, then level.
//!
//! In the result, no member holds a partition that a member with at least two fewer could take. When all members
//! subscribe alike, counts therefore differ by at most one, and no even assignment moves fewer partitions. It is then
//! Kafka's own, in a group of up to twelve.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::Partitions;
use super::assignor::{Candidate, Demand};

/// A member's place in the order that breaks ties. Kafka's is that of a Java hash map, which has 16 buckets at first.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    bucket: u8,
    pub id: String,
}

impl Rank {
    pub fn of(id: &str) -> Self {
        let hash = id.encode_utf16().fold(0_u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        Self { bucket: ((hash ^ (hash >> 16)) % 16) as u8, id: id.to_owned() }
    }
}

pub(super) fn assign(candidates: &[Candidate], demands: BTreeMap<Uuid, Demand>) -> Vec<Partitions> {
    let mut taken = Partitions::new();
    let kept = candidates.iter().map(|candidate| {
        let exists =
            |&(topic_id, index): &(Uuid, i32)| candidate.topics.get(&topic_id).is_some_and(|size| index < *size);
        candidate.previous.iter().copied().filter(|partition| exists(partition) && taken.insert(*partition)).collect()
    });
    let mut targets: Vec<Partitions> = kept.collect();
    if demands.values().all(|demand| demand.subscribers.len() == candidates.len()) {
        let all = demands.iter().flat_map(|(&topic_id, demand)| (0..demand.partitions).map(move |it| (topic_id, it)));
        let mut ranked: Vec<_> = candidates.iter().zip(&mut targets).collect();
        ranked.sort_by_cached_key(|(candidate, _)| Rank::of(candidate.id));
        share_out(
            ranked.into_iter().map(|(_, target)| target).collect(),
            all.filter(|it| !taken.contains(it)).collect(),
        );
    } else {
        hand_out(&mut targets, &taken, demands);
        while level(&mut targets, candidates) {}
    }
    targets
}

/// Evens out the targets of members that subscribe alike, which come in order of rank. The partitions that do not
/// divide evenly stay with the first members that hold one too many, and else go to the last.
pub(super) fn share_out(mut targets: Vec<&mut Partitions>, unassigned: Partitions) {
    let members = targets.len();
    let total = unassigned.len() + targets.iter().map(|target| target.len()).sum::<usize>();
    let Some(share) = total.checked_div(members) else { return };
    let mut extras = total % members;
    let mut free = Vec::from_iter(unassigned);
    let mut quotas = Vec::with_capacity(members);
    for (position, target) in targets.iter_mut().enumerate() {
        let gets_extra = extras > 0 && (target.len() > share || members - position <= extras);
        extras -= usize::from(gets_extra);
        let quota = share + usize::from(gets_extra);
        if let Some(first_revoked) = target.iter().nth(quota).copied() {
            free.extend(target.split_off(&first_revoked));
        }
        quotas.push(quota);
    }
    let mut free = free.into_iter();
    for (target, quota) in targets.into_iter().zip(quotas) {
        target.extend(free.by_ref().take(quota - target.len()));
    }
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
