use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::consumer_group_describe_response::Assignment;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ListGroupsRequest};
use lowmark_groups::{CommitKind, Committer, Config, GroupKind, GroupState};

use crate::rig::*;

/// The member's epoch, and its partition indexes if the reply holds an assignment.
fn told(rig: &mut Rig, request: ConsumerGroupHeartbeatRequest) -> (i32, Option<Vec<i32>>) {
    let response = rig.beat(&request).unwrap();
    let indexes = response.assignment.map(|it| it.topic_partitions.into_iter().flat_map(|it| it.partitions).collect());
    (response.member_epoch, indexes)
}

fn holding(rig: &Rig, member_id: &str, epoch: i32, indexes: &[i32]) -> ConsumerGroupHeartbeatRequest {
    consumer_beat(member_id, epoch)
        .with_topic_partitions(owning(indexes.iter().map(|index| (rig.topics["t"].id, *index))))
}

/// `a` holds all of `t` in epoch 1, and has been told to give half to `b`.
fn revoking(rig: &mut Rig) {
    assert_eq!(told(rig, consumer_join("a", &["t"])), (1, Some(vec![0, 1, 2, 3])));
    assert_eq!(told(rig, consumer_join("b", &["t"])), (2, Some(vec![])));
    assert_eq!(told(rig, consumer_beat("a", 1)), (1, Some(vec![0, 1])));
}

#[test]
fn a_partition_moves_only_after_its_owner_lets_go() {
    let mut rig = Rig::new();
    revoking(&mut rig);
    rig.restart();
    let (all, half) = (holding(&rig, "a", 1, &[0, 1, 2, 3]), holding(&rig, "a", 1, &[0, 1]));
    assert_eq!(told(&mut rig, all), (1, None));
    assert_eq!(told(&mut rig, consumer_beat("b", 2)), (2, None));
    assert_eq!(rig.group().state, GroupState::Reconciling);
    assert_eq!(told(&mut rig, half), (2, None));
    assert_eq!(told(&mut rig, consumer_beat("b", 2)), (2, Some(vec![2, 3])));
    assert_eq!(rig.group().state, GroupState::Stable);

    let written = rig.log.len();
    assert_eq!(told(&mut rig, consumer_beat("a", 2)), (2, None));
    assert_eq!(rig.log.len(), written, "a quiet heartbeat writes nothing");
}

#[test]
fn a_wrong_epoch_is_fenced_unless_a_reply_was_lost() {
    let mut rig = Rig::new();
    revoking(&mut rig);
    let (all, half) = (holding(&rig, "a", 1, &[0, 1, 2, 3]), holding(&rig, "a", 1, &[0, 1]));
    rig.beat(&half).unwrap();
    assert_eq!(told(&mut rig, half), (2, None));
    for request in [all, consumer_beat("a", 1), consumer_beat("a", 3)] {
        assert_eq!(rig.beat(&request), Err(FencedMemberEpoch));
    }
    assert_eq!(told(&mut rig, consumer_join("a", &["t"])), (2, Some(vec![0, 1])));
}

#[test]
fn a_member_that_does_not_revoke_in_time_is_removed() {
    let mut rig = Rig::new();
    revoking(&mut rig);
    rig.advance(REBALANCE_MS - 1);
    rig.beat(&consumer_beat("a", 1)).unwrap();
    rig.advance(1);
    assert_eq!(rig.beat(&consumer_beat("a", 1)), Err(UnknownMemberId));
    assert_eq!(rig.group().state, GroupState::Assigning);
    assert_eq!(told(&mut rig, consumer_beat("b", 2)), (3, Some(vec![0, 1, 2, 3])));
    rig.advance(44_999);
    assert_eq!(rig.member_ids(), ["b"]);
    rig.advance(1);
    assert_eq!(rig.group().state, GroupState::Empty);
}

#[test]
fn a_static_member_keeps_its_partitions_while_away() {
    let mut rig = Rig::with(Config { consumer_max_size: 1, ..Config::default() });
    let as_static = |request: ConsumerGroupHeartbeatRequest| request.with_instance_id(Some(text("i")));
    rig.beat(&as_static(consumer_join("old", &["u"]))).unwrap();
    assert_eq!(rig.beat(&as_static(consumer_join("new", &["u"]))), Err(UnreleasedInstanceId));
    assert_eq!(told(&mut rig, as_static(consumer_beat("old", -2))), (-2, None));
    assert_eq!(rig.beat(&consumer_join("other", &["u"])), Err(GroupMaxSizeReached));
    assert_eq!(told(&mut rig, as_static(consumer_join("new", &["u"]))), (1, Some(vec![0, 1])));
    assert_eq!(rig.beat(&as_static(consumer_beat("old", 1))), Err(FencedInstanceId));
    assert_eq!(rig.leave(&[("", Some("j")), ("", Some("i"))]), [Err(UnknownMemberId), Ok(())]);
    assert_eq!(rig.group().state, GroupState::Empty);
}

#[test]
fn a_pattern_follows_topics_as_they_come_grow_and_go() {
    let mut rig = Rig::new();
    let join = consumer_join("a", &[]).with_subscribed_topic_regex(Some(text("v-.*")));
    assert_eq!(told(&mut rig, join), (1, Some(vec![])));
    rig.create_topic("v-1", 1);
    rig.create_topic("xv-1", 1);
    assert_eq!(told(&mut rig, consumer_beat("a", 1)), (2, Some(vec![0])));
    rig.restart();
    rig.edit_topics(|topics| topics.get_mut("v-1").unwrap().partitions = 2);
    assert_eq!(told(&mut rig, consumer_beat("a", 2)), (3, Some(vec![0, 1])));
    rig.edit_topics(|topics| topics.remove("v-1"));
    assert_eq!(told(&mut rig, consumer_beat("a", 3)), (3, Some(vec![])));
}

#[test]
fn the_assignor_is_the_one_that_most_members_ask_for() {
    let mut rig = Rig::new();
    rig.beat(&consumer_join("a", &["t"])).unwrap();
    assert_eq!(rig.group().protocol.unwrap(), "uniform");
    rig.beat(&consumer_join("b", &["t"]).with_server_assignor(Some(text("range")))).unwrap();
    assert_eq!(rig.group().protocol.unwrap(), "range");
}

#[test]
fn bad_heartbeats_get_kafkas_errors_and_create_nothing() {
    let mut rig = Rig::new();
    let good = || consumer_join("a", &["t"]);
    for (request, error) in [
        (consumer_join("", &["t"]), InvalidRequest),
        (good().with_group_id(text(" ").into()), InvalidRequest),
        (good().with_instance_id(Some(text(""))), InvalidRequest),
        (good().with_rebalance_timeout_ms(-1), InvalidRequest),
        (good().with_topic_partitions(None), InvalidRequest),
        (good().with_subscribed_topic_names(None), InvalidRequest),
        (consumer_join("a", &["t".repeat(5 << 20).as_str()]), InvalidRequest),
        (consumer_beat("a", -2), InvalidRequest),
        (consumer_beat("a", -3), InvalidRequest),
        (good().with_server_assignor(Some(text("sticky"))), UnsupportedAssignor),
        (good().with_subscribed_topic_regex(Some(text("("))), InvalidRegularExpression),
        (consumer_beat("a", 1), GroupIdNotFound),
        (consumer_beat("a", -1), GroupIdNotFound),
    ] {
        assert_eq!(rig.beat(&request), Err(error), "{request:?}");
    }
    assert!(rig.log.is_empty());
}

#[test]
fn a_bad_regex_is_the_last_fault_to_be_found_and_changes_nothing() {
    let mut rig = Rig::new();
    rig.beat(&consumer_join("a", &["t"])).unwrap();
    let written = rig.log.len();
    for (request, error) in [
        (consumer_beat("stranger", 1), UnknownMemberId),
        (consumer_beat("a", 9), FencedMemberEpoch),
        (consumer_beat("a", 1), InvalidRegularExpression),
        (consumer_join("b", &[]), InvalidRegularExpression),
    ] {
        assert_eq!(rig.beat(&request.with_subscribed_topic_regex(Some(text("(")))), Err(error));
    }
    assert_eq!(rig.log.len(), written);
}

#[test]
fn commits_need_the_members_epoch() {
    let mut rig = Rig::new();
    rig.beat(&consumer_join("a", &["t"])).unwrap();
    let offset = new_offset("t", 0, 1);
    let version_8 = Committer { kind: CommitKind::Plain { version: 8, retention_ms: None }, ..committer("a", 1) };
    assert_eq!(rig.commit(version_8, offset), Err(UnsupportedVersion));
    assert_eq!(rig.commit(committer("a", 2), offset), Err(StaleMemberEpoch));
    assert_eq!(rig.commit(committer("", -1), offset), Err(UnknownMemberId));
    assert_eq!(rig.commit(committer("a", 1), offset), Ok(()));
    assert_eq!(rig.commit_in(7, committer("a", 2), offset), Err(StaleMemberEpoch));
    assert_eq!(rig.commit_in(7, committer("", -1), offset), Ok(()));
}

#[test]
fn an_empty_group_changes_protocol_and_keeps_its_offsets() {
    let mut rig = Rig::new();
    let [a, b] = rig.stable_pair();
    rig.commit(committer(&a.member_id, 2), new_offset("t", 0, 5)).unwrap();
    rig.leave(&[(&a.member_id, None), (&b.member_id, None)]);

    rig.beat(&consumer_join("a", &["t"])).unwrap();
    rig.restart();
    let listed = |rig: &Rig, kind| {
        rig.coordinator.list_groups(&ListGroupsRequest::default().with_types_filter(vec![text(kind)]))
    };
    assert_eq!((listed(&rig, "Consumer").len(), listed(&rig, "classic").len()), (1, 0));
    rig.beat(&consumer_beat("a", -1)).unwrap();

    rig.stable_pair();
    rig.restart();
    assert_eq!((rig.group().kind, rig.fetch("t", 0, true)), (GroupKind::Classic, Ok(Some(5))));
}

#[test]
fn an_earlier_epoch_commits_only_what_the_member_has_held_since() {
    let mut rig = Rig::new();
    revoking(&mut rig);
    let half = holding(&rig, "a", 1, &[0, 1]);
    assert_eq!(told(&mut rig, half), (2, None));
    rig.beat(&consumer_beat("b", 2)).unwrap();
    rig.restart();
    assert_eq!(rig.commit(committer("a", 1), new_offset("t", 0, 1)), Ok(()));
    assert_eq!(rig.commit_in(7, committer("a", 1), new_offset("t", 1, 1)), Ok(()));
    assert_eq!(rig.commit(committer("a", 1), new_offset("t", 2, 1)), Err(StaleMemberEpoch), "it gave that up");
    assert_eq!(rig.commit(committer("b", 1), new_offset("t", 2, 1)), Err(StaleMemberEpoch), "it got that later");

    rig.config.accepts_earlier_epochs = false;
    rig.restart();
    assert_eq!(rig.commit(committer("a", 1), new_offset("t", 0, 1)), Err(StaleMemberEpoch));
}

#[test]
fn a_dropped_subscription_is_revoked_even_during_a_revocation() {
    let mut rig = Rig::new();
    revoking(&mut rig);
    let nothing = consumer_beat("a", 1).with_subscribed_topic_names(Some(Vec::new()));
    assert_eq!(told(&mut rig, nothing), (1, Some(vec![])));
    assert_eq!(told(&mut rig, consumer_beat("b", 2)), (3, None), "a has not let go yet");
}

#[test]
fn targets_are_computed_no_more_often_than_the_assignment_interval() {
    let mut rig =
        Rig::with(Config { consumer_assignment_interval_ms: 1000, initial_group_epoch: 1, ..Config::default() });
    assert_eq!(told(&mut rig, consumer_join("a", &["t"])), (2, Some(vec![0, 1, 2, 3])));
    assert_eq!(told(&mut rig, consumer_join("b", &["u"])), (2, Some(vec![])));
    rig.advance(1000);
    assert_eq!(told(&mut rig, consumer_beat("b", 2)), (3, Some(vec![0, 1])));
}

#[test]
fn joins_and_leaves_keep_the_targets_even_and_move_no_more_than_they_must() {
    let targets = |rig: &Rig| -> BTreeMap<String, BTreeSet<i32>> {
        let members = rig.coordinator.describe_consumer_group(GROUP).unwrap().members.into_iter();
        let indexes = |target: Assignment| target.topic_partitions.into_iter().flat_map(|it| it.partitions).collect();
        members.map(|member| (member.member_id.to_string(), indexes(member.target_assignment))).collect()
    };
    for seed in 0..20 {
        let (mut rig, mut rng) = (Rig::new(), fastrand::Rng::with_seed(seed));
        let total = rng.usize(1..40);
        rig.create_topic("w", total as i32);
        rig.beat(&consumer_join("first", &["w"])).unwrap();
        for round in 0..25 {
            let before = targets(&rig);
            for id in before.keys().filter(|_| rng.u8(0..8) == 0) {
                rig.beat(&consumer_beat(id, -1)).unwrap();
            }
            rig.beat(&consumer_join(&format!("{}-{round}", rng.u8(..)), &["w"])).unwrap();
            let after = targets(&rig);
            let (share, extras) = (total / after.len(), total % after.len());
            assert!(after.values().all(|target| (share..=share + 1).contains(&target.len())), "seed {seed}");
            let mut all: Vec<_> = after.values().flatten().copied().collect();
            all.sort_unstable();
            assert_eq!(all, Vec::from_iter(0..total as i32), "seed {seed}");
            let had = after.keys().filter_map(|id| before.get(id)).map(BTreeSet::len);
            let best = had.clone().map(|count| count.min(share)).sum::<usize>()
                + had.filter(|count| *count > share).count().min(extras);
            let kept = after.iter().filter_map(|(id, target)| Some((before.get(id)? & target).len())).sum::<usize>();
            assert_eq!(kept, best, "seed {seed}");
        }
    }
}
