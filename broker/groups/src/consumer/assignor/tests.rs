//! Properties of both assignors, over groups whose members and topics keep changing.

use std::collections::BTreeMap;

use fastrand::Rng;
use uuid::Uuid;

use super::{Assignor, Candidate, Partitions};

struct Member {
    id: String,
    topics: BTreeMap<Uuid, i32>,
    previous: Partitions,
}

fn run(assignor: Assignor, members: &[Member]) -> Vec<Partitions> {
    let candidates = members.iter().map(|member| Candidate {
        id: &member.id,
        instance_id: None,
        topics: member.topics.clone(),
        previous: &member.previous,
    });
    assignor.assign(&candidates.collect::<Vec<_>>())
}

/// Checks that every assignment is complete and exclusive, and passes it to `check`.
fn for_random_groups(assignor: Assignor, alike: bool, check: impl Fn(u64, &[Member], &[Partitions])) {
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let mut topics = BTreeMap::new();
        let mut members = Vec::<Member>::new();
        for round in 0..10 {
            topics.insert(Uuid::from_u128(rng.u128(0..5)), rng.i32(1..20));
            members.retain(|_| rng.u8(0..5) > 0);
            for serial in 0..rng.usize(0..4) {
                let id = format!("{}-{round}-{serial}", rng.u8(..));
                members.push(Member { id, topics: BTreeMap::new(), previous: Partitions::new() });
            }
            for member in &mut members {
                member.topics = topics.iter().filter(|_| alike || rng.bool()).map(|(id, size)| (*id, *size)).collect();
            }
            let targets = run(assignor, &members);
            let wanted = |member: &Member| -> Partitions {
                member.topics.iter().flat_map(|(id, size)| (0..*size).map(|index| (*id, index))).collect()
            };
            let mut given: Vec<_> = targets.iter().flatten().copied().collect();
            given.sort();
            assert_eq!(given, Vec::from_iter(members.iter().flat_map(wanted).collect::<Partitions>()), "seed {seed}");
            assert!(members.iter().zip(&targets).all(|(it, target)| target.is_subset(&wanted(it))), "seed {seed}");
            check(seed, &members, &targets);
            members.iter_mut().zip(&targets).for_each(|(member, target)| member.previous = target.clone());
            assert_eq!(run(assignor, &members), targets, "seed {seed}: nothing changed, so nothing may move");
        }
    }
}

#[test]
fn uniform_keeps_as_much_as_an_even_assignment_can() {
    for_random_groups(Assignor::Uniform, true, |seed, members, targets| {
        let Some(first) = members.first() else { return };
        let total = first.topics.values().sum::<i32>() as usize;
        let (quota, extras) = (total / members.len(), total % members.len());
        assert!(targets.iter().all(|target| (quota..=quota + 1).contains(&target.len())), "seed {seed}");
        let valid = members.iter().map(|it| it.previous.iter().filter(|(id, index)| *index < it.topics[id]).count());
        let best = valid.clone().map(|count| count.min(quota)).sum::<usize>()
            + valid.filter(|count| *count > quota).count().min(extras);
        let kept: usize = members.iter().zip(targets).map(|(it, target)| (&it.previous & target).len()).sum();
        assert_eq!(kept, best, "seed {seed}");
    });
}

#[test]
fn uniform_hands_out_runs_in_the_order_of_a_java_hash_map() {
    let (topic_id, none) = (Uuid::from_u128(1), Partitions::new());
    let candidate = |id| Candidate { id, instance_id: None, topics: [(topic_id, 5)].into(), previous: &none };
    let targets = Assignor::Uniform.assign(&[candidate("b"), candidate("p")]);
    assert_eq!(targets, [2..5, 0..2].map(|run| run.map(|index| (topic_id, index)).collect::<Partitions>()));
}

#[test]
fn uniform_leaves_no_move_that_would_even_out_mixed_subscriptions() {
    for_random_groups(Assignor::Uniform, false, |seed, members, targets| {
        for (taker, taker_target) in members.iter().zip(targets) {
            let mut fuller = targets.iter().filter(|target| target.len() >= taker_target.len() + 2).flatten();
            assert!(fuller.all(|(topic_id, _)| !taker.topics.contains_key(topic_id)), "seed {seed}");
        }
    });
}

#[test]
fn range_cuts_each_topic_into_even_runs_in_order_of_member_id() {
    for_random_groups(Assignor::Range, false, |seed, members, targets| {
        let mut ranked: Vec<_> = members.iter().zip(targets).collect();
        ranked.sort_by_key(|(member, _)| &member.id);
        for topic_id in (0..5).map(Uuid::from_u128) {
            let subscribers = ranked.iter().filter(|(member, _)| member.topics.contains_key(&topic_id));
            let runs: Vec<Vec<_>> =
                subscribers.map(|(_, it)| it.iter().filter(|p| p.0 == topic_id).collect()).collect();
            assert!(runs.concat().is_sorted(), "seed {seed}");
            assert!(runs.is_sorted_by(|a, b| a.len() >= b.len() && runs[0].len() <= b.len() + 1), "seed {seed}");
        }
    });
}

#[test]
fn range_ranks_static_members_by_instance_id() {
    let (topic_id, none) = (Uuid::from_u128(1), Partitions::new());
    let candidate = |id, instance_id| Candidate { id, instance_id, topics: [(topic_id, 3)].into(), previous: &none };
    let targets = Assignor::Range.assign(&[candidate("a", None), candidate("b", Some("y")), candidate("c", Some("x"))]);
    assert_eq!(targets, [2, 1, 0].map(|index| Partitions::from([(topic_id, index)])));
}
