//! Random traffic of every kind on one group id, with the invariants checked after each step.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, JoinGroupResponse};
use lowmark_groups::{
    CommitKind, Committer, Config, Coordinator, GroupKind, GroupState, GroupSummary, OffsetQuery, Reply,
};
use uuid::Uuid;

use crate::rig::*;

const TOPICS: [&str; 3] = ["t", "u", "v"];

/// A well-behaved KIP-848 client.
#[derive(Default)]
struct Consumer {
    epoch: i32,
    owned: BTreeSet<(Uuid, i32)>,
}

struct World {
    rig: Rig,
    rng: Rng,
    consumers: BTreeMap<String, Consumer>,
}

impl World {
    fn act(&mut self) {
        let (rig, rng) = (&mut self.rig, &mut self.rng);
        let offset = new_offset(TOPICS[rng.usize(..3)], rng.i32(0..2), rng.i64(0..1000));
        match rng.u8(0..40) {
            0..14 => self.act_as_consumer(),
            14..26 => self.act_as_classic_member(),
            26..29 => _ = rig.commit(Committer { kind: CommitKind::Forced, ..committer("", -1) }, offset),
            29..31 => _ = rig.commit_in(rng.i64(0..2), committer("", -1), offset),
            31..33 => rig.end_transaction(rng.i64(0..2), rng.bool()),
            33 => _ = rig.step(|it, _| it.delete_offsets(GROUP, &[(offset.topic, offset.partition)])),
            34 => _ = rig.step(|it, _| it.delete_group(GROUP)),
            35 => rig.create_topic(offset.topic, rng.i32(1..6)),
            36 => rig.edit_topics(|topics| topics.remove(offset.topic)),
            37 => rig.advance(rng.i64(0..100_000)),
            _ => rig.advance(rng.i64(0..8_000)),
        }
    }

    fn act_as_classic_member(&mut self) {
        let (rig, rng) = (&mut self.rig, &mut self.rng);
        let joins = rig.replies.values().rev().filter_map(|reply| match reply {
            Reply::Join(joined) => Some(joined.clone()),
            Reply::Sync(_) => None,
        });
        let recent: Vec<JoinGroupResponse> = joins.take(3).collect();
        let joined = rng.choice(recent).unwrap_or_default();
        let protocols = [&["range"][..], &["sticky", "range"], &["sticky"]][rng.usize(..3)];
        match rng.u8(0..12) {
            0 => _ = rig.join_at(rng.i16(0..=9), &join_request("", protocols)),
            1 => _ = rig.join_at(9, &join_request("", protocols).with_group_instance_id(Some(text("static")))),
            2..5 => _ = rig.join_at(5, &join_request(&joined.member_id, protocols)),
            5..9 => _ = rig.sync_with(&joined, |at| assignment(&[at as i32])),
            9 => _ = rig.heartbeat(&joined),
            _ => _ = rig.leave(&[(&joined.member_id, None)]),
        }
    }

    fn act_as_consumer(&mut self) {
        let rng = &mut self.rng;
        let id = format!("m{}", rng.u8(0..5));
        let consumer = self.consumers.entry(id.clone()).or_default();
        let instance_id = (id.as_str() < "m2").then(|| text("shared"));
        let topics: Vec<_> = TOPICS.into_iter().filter(|_| rng.bool()).collect();
        let full = consumer_join(&id, &topics)
            .with_subscribed_topic_regex(Some(text(["", "", "[uv]"][rng.usize(..3)])))
            .with_server_assignor(rng.bool().then(|| text("range")));
        let request = match (consumer.epoch, rng.u8(0..8)) {
            (0, _) => full,
            (epoch, 0) => full.with_member_epoch(epoch).with_topic_partitions(owning(consumer.owned.clone())),
            (_, 1) => consumer_beat(&id, if instance_id.is_some() { -2 } else { -1 }),
            (epoch, 2) => consumer_beat(&id, epoch),
            (epoch, _) => consumer_beat(&id, epoch).with_topic_partitions(owning(consumer.owned.clone())),
        };
        self.send(&id, &request.with_instance_id(instance_id));
    }

    fn send(&mut self, id: &str, request: &ConsumerGroupHeartbeatRequest) {
        let consumer = self.consumers.get_mut(id).unwrap();
        let Some(response) = self.rig.beat(request).ok().filter(|response| response.member_epoch > 0) else {
            return *consumer = Consumer::default();
        };
        consumer.epoch = response.member_epoch;
        if let Some(assignment) = response.assignment {
            let topics = assignment.topic_partitions.into_iter();
            consumer.owned = topics.flat_map(|it| it.partitions.into_iter().map(move |p| (it.topic_id, p))).collect();
        }
    }

    /// The clients that the coordinator still counts as members.
    fn live_consumers(&self) -> Vec<(&String, &Consumer)> {
        let members = self.rig.coordinator.summary(GROUP).map(|group| group.members).unwrap_or_default();
        self.consumers
            .iter()
            .filter(|(id, it)| it.epoch > 0 && members.iter().any(|member| member.id == **id))
            .collect()
    }

    fn check(&mut self, seed: u64) {
        let owned: Vec<_> = self.live_consumers().into_iter().flat_map(|(_, consumer)| &consumer.owned).collect();
        assert_eq!(owned.len(), BTreeSet::from_iter(&owned).len(), "seed {seed}: a partition has two owners");

        let rig = &self.rig;
        let replayed = rig.replayed(&rig.log);
        let compacted = rig.replayed(&rig.compacted(self.rng.usize(..=rig.log.len()), self.rng.bool()));
        assert_eq!(offsets(&replayed), offsets(&rig.coordinator), "seed {seed}");
        assert_eq!(offsets(&compacted), offsets(&replayed), "seed {seed}");
        assert_eq!(stored(&compacted), stored(&replayed), "seed {seed}");
        let live = rig.coordinator.summary(GROUP);
        let is_settled = |state| matches!(state, GroupState::Empty | GroupState::Stable);
        if live.is_none_or(|group| group.kind != GroupKind::Classic || is_settled(group.state)) {
            assert_eq!(stored(&replayed), stored(&rig.coordinator), "seed {seed}");
        }
    }
}

fn offsets(coordinator: &Coordinator) -> String {
    let topics = Some(TOPICS.map(|topic| (topic, &[0, 1][..])).into());
    let query = OffsetQuery { group_id: GROUP, member_id: None, member_epoch: -1, topics, require_stable: true };
    format!("{:?} {:?}", coordinator.fetch_offsets(&query), coordinator.summary(GROUP).map_or(vec![], |it| it.offsets))
}

/// All that a client can learn of the group. One that never had a member is no more than its offsets.
fn stored(coordinator: &Coordinator) -> Option<(GroupSummary, String)> {
    let summary = coordinator.summary(GROUP).filter(|group| group.generation > 0)?;
    let described = (coordinator.describe_classic_group(GROUP), coordinator.describe_consumer_group(GROUP));
    Some((summary, format!("{described:?}")))
}

fn world(seed: u64) -> World {
    let config = Config {
        initial_rebalance_delay_ms: [0, 3_000][seed as usize % 2],
        upgrades_groups: !seed.is_multiple_of(3),
        downgrades_groups: seed % 4 > 1,
        offsets_retention_ms: 60_000,
        retention_check_interval_ms: 20_000,
        ..Config::default()
    };
    World { rig: Rig::with(config), rng: Rng::with_seed(seed), consumers: BTreeMap::new() }
}

#[test]
fn replay_equals_live_state_however_the_log_is_compacted() {
    let mut states = BTreeSet::new();
    for seed in 0..25 {
        let mut world = world(seed);
        for step in 0..200 {
            world.act();
            states.extend(world.rig.coordinator.summary(GROUP).map(|group| (group.kind.name(), group.state.name())));
            if step % 5 == 0 {
                world.check(seed);
            }
        }
    }
    assert_eq!(states.len(), 8, "the traffic must reach every state: {states:?}");
}

#[test]
fn in_the_end_every_request_is_answered_and_the_log_compacts_to_nothing() {
    for seed in 0..60 {
        let mut world = world(seed);
        (0..200).for_each(|_| world.act());
        let rig = &mut world.rig;
        (0..2).for_each(|producer_id| rig.end_transaction(producer_id, true));
        (0..5).for_each(|_| rig.advance(400_000));
        assert_eq!(rig.replies.len() as u64, rig.waiters, "seed {seed}");
        assert_eq!(rig.coordinator.next_deadline_ms(), None, "seed {seed}");
        let left = rig.compacted(rig.log.len(), false);
        assert!(left.iter().all(|entry| matches!(entry, Entry::Marker { .. })), "seed {seed}: {left:?}");
    }
}

#[test]
fn consumers_that_keep_heartbeating_settle() {
    for seed in 0..60 {
        let mut world = world(seed);
        (0..40).for_each(|_| world.act_as_consumer());
        world.rig.leave(&[("", Some("shared"))]);
        for _ in 0..4 {
            let beats = world.live_consumers().into_iter().map(|(id, consumer)| {
                (id.clone(), consumer_beat(id, consumer.epoch).with_topic_partitions(owning(consumer.owned.clone())))
            });
            for (id, request) in beats.collect::<Vec<_>>() {
                world.send(&id, &request);
                world.check(seed);
            }
        }
        assert!(matches!(world.rig.group().state, GroupState::Stable | GroupState::Empty), "seed {seed}");
    }
}

#[test]
fn a_move_leaves_what_a_new_coordinator_would_load() {
    for seed in 0..40 {
        let mut world = world(seed);
        (0..100).for_each(|_| world.act());
        let rig = &mut world.rig;
        let loaded = rig.replayed(&rig.log);
        rig.step(|coordinator, now_ms| coordinator.hand_over(|_| true, now_ms));
        assert_eq!(stored(&rig.coordinator), stored(&loaded), "seed {seed}");
        assert_eq!(rig.replies.len() as u64, rig.waiters, "seed {seed}: a request is still parked");
    }
}
