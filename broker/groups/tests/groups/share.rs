use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::ShareGroupHeartbeatRequest;
use lowmark_groups::AcknowledgeType::{Accept, Reject, Release, Renew};
use lowmark_groups::*;

use crate::rig::*;

const LOCK_MS: i64 = 30_000;
const BATCH: i64 = 10;
const WHOLE_BATCHES: Quota = Quota { max_records: 1, batch_size: 1, is_strict: false };
const ALL: Quota = Quota { max_records: 100, batch_size: 100, is_strict: false };

/// The member's epoch, and its partitions of `t` if the reply holds an assignment.
fn beat(rig: &mut Rig, member_id: &str, epoch: i32) -> Result<(i32, Option<Vec<i32>>), ResponseError> {
    let request = ShareGroupHeartbeatRequest::default()
        .with_group_id(text(GROUP).into())
        .with_member_id(text(member_id))
        .with_member_epoch(epoch)
        .with_subscribed_topic_names((epoch == 0).then(|| vec![text("t").into()]));
    let caller = Caller { client_id: "client", client_host: "/127.0.0.1", version: 1 };
    let response = rig.step(|it, now_ms| it.share_heartbeat(&caller, &request, now_ms)).map_err(|it| it.error)?;
    let indexes = response.assignment.map(|it| it.topic_partitions.into_iter().flat_map(|it| it.partitions).collect());
    Ok((response.member_epoch, indexes))
}

fn access<'a>(rig: &Rig, member_id: &'a str) -> ShareAccess<'a> {
    ShareAccess { group_id: GROUP, member_id, partition: (rig.topics["t"].id, 0), leader_epoch: 0 }
}

/// A group that reads `t` from offset 0.
fn started(config: Config) -> Rig {
    let mut rig = Rig::with(config);
    beat(&mut rig, "a", 0).unwrap();
    let access = access(&rig, "a");
    rig.step(|it, now_ms| it.start_share(&access, 0, now_ms)).unwrap();
    rig
}

/// Fetches from a log of batches of ten that ends at `end`. It gives the offsets that were locked, with their counts.
fn fetch(rig: &mut Rig, member_id: &str, end: i64, quota: Quota) -> Vec<(Range<i64>, i16)> {
    let access = access(rig, member_id);
    let SharePosition::At(offset) = rig.step(|it, now_ms| it.share_position(&access, 0, now_ms)).unwrap() else {
        return Vec::new();
    };
    let batches = (offset / BATCH..end / BATCH).map(|n| n * BATCH..(n + 1) * BATCH);
    let batches: Vec<_> = batches.map(|offsets| FetchedBatch { offsets, is_deliverable: true }).collect();
    let acquired = rig.step(|it, now_ms| it.acquire(&access, offset, &batches, quota, now_ms)).unwrap();
    acquired.into_iter().map(|run| (run.offsets, run.deliveries)).collect()
}

fn acknowledge(rig: &mut Rig, member_id: &str, parts: &[(Range<i64>, AcknowledgeType)]) -> Outcome {
    let access = access(rig, member_id);
    let parts: Vec<_> = parts.iter().cloned().map(|(offsets, kind)| Acknowledgement { offsets, kind }).collect();
    rig.step(|it, now_ms| it.acknowledge(&access, &parts, now_ms)).map_err(|it| it.error)
}

fn start_offset(rig: &Rig) -> i64 {
    rig.coordinator.share_offsets(GROUP)[0].start
}

#[test]
fn members_share_partitions_once_they_outnumber_them() {
    let mut rig = Rig::new();
    rig.create_topic("t", 2);
    assert_eq!(beat(&mut rig, "a", 0), Ok((1, Some(vec![0, 1]))));
    assert_eq!(beat(&mut rig, "b", 0), Ok((2, Some(vec![1]))));
    assert_eq!(beat(&mut rig, "c", 0), Ok((3, Some(vec![1]))));
    rig.restart();
    assert_eq!(beat(&mut rig, "b", 2), Ok((3, Some(vec![0]))));
    assert_eq!(beat(&mut rig, "b", 3), Ok((3, None)));
    assert_eq!(beat(&mut rig, "b", 9), Err(FencedMemberEpoch));
    rig.advance(45_000);
    assert_eq!(beat(&mut rig, "b", 3), Err(UnknownMemberId));
}

#[test]
fn a_new_epoch_that_leaves_a_members_partitions_alone_brings_no_assignment() {
    let mut rig = Rig::new();
    rig.create_topic("t", 1);
    assert_eq!(beat(&mut rig, "a", 0), Ok((1, Some(vec![0]))));
    assert_eq!(beat(&mut rig, "b", 0), Ok((2, Some(vec![0]))));
    assert_eq!(beat(&mut rig, "a", 1), Ok((2, None)));
}

#[test]
fn at_kafkas_pace_a_new_partition_is_assigned_by_a_later_heartbeat() {
    let share = ShareConfig { assigns_new_partitions_later: true, ..ShareConfig::default() };
    let mut rig = Rig::with(Config { share, ..Config::default() });
    rig.create_topic("t", 2);
    assert_eq!(beat(&mut rig, "a", 0), Ok((1, Some(vec![]))));
    assert_eq!(beat(&mut rig, "a", 1), Ok((2, Some(vec![0, 1]))));
}

#[test]
fn a_group_id_belongs_to_one_kind_of_group() {
    let mut rig = started(Config::default());
    assert_eq!(rig.beat(&consumer_join("x", &["t"])), Err(GroupIdNotFound));
    assert_eq!(error_of(rig.join_now(3, &join_request("", &["range"])).error_code), Some(InconsistentGroupProtocol));
    assert_eq!(rig.commit(committer("", -1), new_offset("t", 0, 1)), Err(GroupIdNotFound));
    beat(&mut rig, "a", -1).unwrap();
    rig.step(|it, _| it.delete_group(GROUP)).unwrap();
    assert!(rig.compacted(rig.log.len(), false).is_empty());
    rig.beat(&consumer_join("x", &["t"])).unwrap();
    assert_eq!(beat(&mut rig, "a", 0), Err(GroupIdNotFound));
}

#[test]
fn only_released_records_come_again_and_the_start_follows_what_is_done() {
    let mut rig = started(Config::default());
    assert_eq!(fetch(&mut rig, "a", 20, WHOLE_BATCHES), [(0..10, 1)]);
    assert_eq!(fetch(&mut rig, "b", 20, WHOLE_BATCHES), [(10..20, 1)]);
    assert_eq!(acknowledge(&mut rig, "a", &[(0..2, Accept), (10..11, Accept)]), Err(InvalidRecordState));
    assert_eq!(start_offset(&rig), 0, "a refused request applies nothing");
    assert_eq!(acknowledge(&mut rig, "a", &[(20..21, Accept)]), Err(InvalidRequest));
    acknowledge(&mut rig, "a", &[(0..2, Accept), (2..4, Release), (4..10, Reject)]).unwrap();
    assert_eq!(start_offset(&rig), 2);
    rig.restart();
    assert_eq!(fetch(&mut rig, "b", 20, ALL), [(2..4, 2), (10..20, 1)], "locks and their deliveries are not stored");
}

#[test]
fn records_that_went_out_together_come_again_together_up_to_the_batch_size() {
    let mut rig = started(Config::default());
    assert_eq!(fetch(&mut rig, "a", 30, Quota { batch_size: 15, ..ALL }), [(0..30, 1)]);
    acknowledge(&mut rig, "a", &[(0..5, Release), (5..6, Accept), (6..30, Release)]).unwrap();
    assert_eq!(fetch(&mut rig, "b", 30, WHOLE_BATCHES), [(0..5, 2), (6..20, 2)]);
    assert_eq!(fetch(&mut rig, "b", 30, WHOLE_BATCHES), [(20..30, 2)]);
}

#[test]
fn the_reported_start_passes_aborted_records_only_after_a_delivery_has_ended() {
    let mut rig = started(Config::default());
    let access = access(&rig, "a");
    let batches = [(0..8, false), (8..10, true)];
    let batches = batches.map(|(offsets, is_deliverable)| FetchedBatch { offsets, is_deliverable });
    rig.step(|it, now_ms| it.acquire(&access, 0, &batches, ALL, now_ms)).unwrap();
    assert_eq!(acknowledge(&mut rig, "a", &[(0..1, Accept)]), Err(InvalidRecordState));
    assert_eq!(acknowledge(&mut rig, "a", &[(8..9, Accept), (8..9, Accept)]), Err(InvalidRecordState));
    for (offset, start, done) in [(8, 0, 9), (9, 9, 1)] {
        acknowledge(&mut rig, "a", &[(offset..offset + 1, Accept)]).unwrap();
        assert_eq!(rig.coordinator.share_offsets(GROUP)[0].reported, Some(ShareProgress { start, done }));
    }
}

#[test]
fn a_lock_runs_out_unless_it_is_renewed() {
    let mut rig = started(Config::default());
    for delivery in 1..=3 {
        assert_eq!(fetch(&mut rig, "a", 10, WHOLE_BATCHES), [(0..10, delivery)]);
        rig.advance(LOCK_MS - 1);
        acknowledge(&mut rig, "a", &[(0..10, Renew)]).unwrap();
        rig.advance(LOCK_MS - 1);
        assert_eq!(fetch(&mut rig, "b", 10, WHOLE_BATCHES), []);
        rig.advance(1);
    }
}

#[test]
fn a_poison_record_is_given_up_at_the_delivery_limit_and_takes_no_other_with_it() {
    const POISON: i64 = 3;
    let mut rig = started(Config::default());
    let mut crashes = Vec::new();
    let mut processed = 0;
    while let [(offsets, _)] = &fetch(&mut rig, "a", 10, WHOLE_BATCHES)[..] {
        if offsets.contains(&POISON) {
            crashes.push(offsets.clone());
            rig.advance(LOCK_MS);
        } else {
            processed += offsets.end - offsets.start;
            acknowledge(&mut rig, "a", &[(offsets.clone(), Accept)]).unwrap();
        }
    }
    assert_eq!(crashes, [0..10, 0..10, 0..10, 0..5, 3..4]);
    assert_eq!((processed, start_offset(&rig)), (9, 10));
}

#[test]
fn a_partition_that_is_added_to_a_subscribed_topic_is_read_from_its_beginning() {
    let mut rig = Rig::new();
    rig.create_topic("t", 2);
    rig.step(|it, now_ms| it.alter_share_offsets(GROUP, &[new_offset("t", 0, 7)], now_ms)).unwrap();
    beat(&mut rig, "a", 0).unwrap();
    assert_eq!(rig.coordinator.share_offsets(GROUP).iter().map(|it| it.start).collect::<Vec<_>>(), [7, 0]);
}

#[test]
fn an_assigned_partition_has_no_start_until_it_is_read() {
    let mut rig = Rig::new();
    rig.create_topic("t", 1);
    beat(&mut rig, "a", 0).unwrap();
    rig.restart();
    assert_eq!(start_offset(&rig), -1);
    let access = access(&rig, "a");
    assert_eq!(rig.step(|it, now_ms| it.share_position(&access, 5, now_ms)), Ok(SharePosition::Unknown));
    rig.step(|it, now_ms| it.start_share(&access, 7, now_ms)).unwrap();
    assert_eq!(start_offset(&rig), 7);
}

#[test]
fn unloading_forgets_a_start_unless_a_delivery_has_ended() {
    let mut rig = started(Config::default());
    rig.step(|it, now_ms| it.unload_share_partitions(GROUP, |_| true, now_ms));
    assert_eq!(start_offset(&rig), -1);

    let mut rig = started(Config::default());
    fetch(&mut rig, "a", 10, ALL);
    acknowledge(&mut rig, "a", &[(0..10, Accept)]).unwrap();
    rig.step(|it, now_ms| it.unload_share_partitions(GROUP, |_| true, now_ms));
    assert_eq!(start_offset(&rig), 10);
}

#[test]
fn no_new_record_goes_out_while_too_many_are_in_flight() {
    let mut rig = started(Config::default());
    let limit = [("share.partition.max.record.locks".to_owned(), "15".to_owned())];
    rig.step(|it, _| it.set_group_configs(GROUP, limit.into())).unwrap();
    rig.restart();
    let strict = |max_records| Quota { max_records, is_strict: true, ..ALL };
    assert_eq!(fetch(&mut rig, "a", 100, strict(3)), [(0..3, 1)]);
    // A whole batch counts as in flight, and a fetch takes no more than the room that is left, while there is any.
    for offsets in [3..8, 8..13, 13..20] {
        assert_eq!(fetch(&mut rig, "b", 100, strict(50)), [(offsets, 1)]);
    }
    acknowledge(&mut rig, "b", &[(3..20, Accept)]).unwrap();
    assert_eq!(fetch(&mut rig, "b", 100, strict(50)), []);
    acknowledge(&mut rig, "a", &[(0..3, Accept)]).unwrap();
    assert_eq!(fetch(&mut rig, "b", 100, WHOLE_BATCHES), [(20..30, 1)]);
}

#[test]
fn deleted_compacted_and_aborted_records_are_skipped() {
    let mut rig = started(Config::default());
    let access = access(&rig, "a");
    assert_eq!(rig.step(|it, now_ms| it.share_position(&access, 5, now_ms)), Ok(SharePosition::At(5)));
    let far = 1 << 40;
    let batches = [(0..8, false), (far..far + 2, true)];
    let batches = batches.map(|(offsets, is_deliverable)| FetchedBatch { offsets, is_deliverable });
    let acquired = rig.step(|it, now_ms| it.acquire(&access, 5, &batches, WHOLE_BATCHES, now_ms));
    assert_eq!((acquired, start_offset(&rig)), (Ok(vec![Acquired { offsets: far..far + 2, deliveries: 1 }]), far));
}

#[test]
fn offsets_change_only_in_an_empty_group_and_never_pass_to_a_new_topic() {
    let mut rig = started(Config::default());
    let alter = |rig: &mut Rig| {
        rig.step(|it, now_ms| it.alter_share_offsets(GROUP, &[new_offset("t", 0, 7)], now_ms)).map_err(|it| it.error)
    };
    assert_eq!(alter(&mut rig), Err(NonEmptyGroup));
    beat(&mut rig, "a", -1).unwrap();
    assert_eq!((alter(&mut rig), start_offset(&rig)), (Ok(vec![Ok(())]), 7));
    rig.create_topic("t", 4);
    assert_eq!(rig.coordinator.share_offsets(GROUP), []);
}

#[test]
fn under_random_traffic_no_record_has_two_holders_and_none_is_lost_or_accepted_twice() {
    const END: i64 = 100;
    for seed in 0..40 {
        let share = ShareConfig { delivery_count_limit: i16::MAX, max_record_locks: 35, ..ShareConfig::default() };
        let (mut rig, mut rng) = (started(Config { share, ..Config::default() }), Rng::with_seed(seed));
        let mut holders = BTreeMap::new();
        let mut accepted = Vec::new();
        while start_offset(&rig) < END {
            let member = ["a", "b", "c"][rng.usize(..3)];
            let quota = Quota { max_records: rng.i64(1..15), batch_size: rng.i64(1..30), is_strict: rng.bool() };
            for offset in fetch(&mut rig, member, END, quota).into_iter().flat_map(|(offsets, _)| offsets) {
                assert!(holders.insert(offset, member).is_none() && !accepted.contains(&offset), "seed {seed}");
            }
            for (offset, _) in holders.extract_if(.., |_, holder| *holder == member && rng.bool()).collect::<Vec<_>>() {
                let kind = if rng.bool() { Accept } else { Release };
                acknowledge(&mut rig, member, &[(offset..offset + 1, kind)]).unwrap();
                if kind == Accept {
                    accepted.push(offset);
                }
            }
            match rng.u8(0..20) {
                0 => rig.restart(),
                1 => rig.advance(LOCK_MS),
                _ => continue,
            }
            holders.clear();
        }
        accepted.sort_unstable();
        assert_eq!(accepted, Vec::from_iter(0..END), "seed {seed}");
    }
}

#[test]
fn an_offset_reset_by_duration_is_read_as_iso_8601() {
    assert_eq!("by_duration:P1DT2H3M4.5S".parse(), Ok(OffsetReset::ByDuration(93_784_500)));
    for bad in ["none", "by_duration", "by_duration:P", "by_duration:-PT1H", "by_duration:1h"] {
        assert_eq!(bad.parse::<OffsetReset>(), Err(()), "{bad}");
    }
}
