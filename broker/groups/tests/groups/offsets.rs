use kafka_protocol::ResponseError::*;
use lowmark_groups::{CommitKind, Committer, Config, NewOffset};

use crate::rig::*;

const RETENTION_MS: i64 = 5_000;

fn tool() -> Committer<'static> {
    committer("", -1)
}

fn forgetful() -> Rig {
    Rig::with(Config { offsets_retention_ms: RETENTION_MS, retention_check_interval_ms: 1, ..Config::default() })
}

#[test]
fn commits_are_checked_against_the_group() {
    let (mut rig, offset) = (Rig::new(), new_offset("t", 0, 1));
    let version_8 = Committer { kind: CommitKind::Plain { version: 8, retention_ms: None }, ..committer("m", 1) };
    assert_eq!(rig.commit(version_8, offset), Err(IllegalGeneration));
    assert_eq!(rig.commit(committer("m", 1), offset), Err(GroupIdNotFound));
    assert_eq!(rig.commit(committer("m", 1), new_offset("t", 4, 1)), Err(UnknownTopicOrPartition));
    let [member, _] = rig.stable_pair();
    assert_eq!(rig.commit(tool(), offset), Err(UnknownMemberId));
    assert_eq!(rig.commit(committer(&member.member_id, 1), offset), Err(IllegalGeneration));
    assert_eq!(rig.commit_in(7, committer(&member.member_id, 1), offset), Err(IllegalGeneration));
    assert_eq!(rig.fetch("t", 0, true), Ok(None));
    assert_eq!(rig.commit(Committer { kind: CommitKind::Forced, ..tool() }, offset), Ok(()));
    assert_eq!(rig.commit_in(7, tool(), offset), Ok(()));
}

#[test]
fn metadata_is_limited_in_characters() {
    let mut rig = Rig::new();
    let mut commit = |metadata: String| rig.commit(tool(), NewOffset { metadata: &metadata, ..new_offset("t", 0, 1) });
    assert_eq!(commit("é".repeat(4096)), Ok(()));
    assert_eq!(commit("e".repeat(4097)), Err(OffsetMetadataTooLarge));
}

#[test]
fn a_transactions_offsets_count_only_once_it_commits() {
    let mut rig = Rig::new();
    rig.commit(tool(), new_offset("t", 0, 1)).unwrap();
    for (offset, committed, expected) in [(2, false, 1), (3, true, 3)] {
        rig.commit_in(7, tool(), new_offset("t", 0, offset)).unwrap();
        rig.restart();
        assert_eq!((rig.fetch("t", 0, false), rig.fetch("t", 0, true)), (Ok(Some(1)), Err(UnstableOffsetCommit)));
        assert_eq!(rig.fetch("t", 1, true), Ok(None));
        rig.end_transaction(7, committed);
        assert_eq!(rig.fetch("t", 0, true), Ok(Some(expected)));
    }
}

#[test]
fn the_commit_written_last_wins_whenever_transactions_end() {
    let mut rig = Rig::new();
    rig.commit_in(7, tool(), new_offset("t", 0, 1)).unwrap();
    rig.commit(tool(), new_offset("t", 0, 2)).unwrap();
    rig.commit_in(7, tool(), new_offset("t", 1, 1)).unwrap();
    rig.commit_in(8, tool(), new_offset("t", 1, 2)).unwrap();
    rig.end_transaction(8, true);
    rig.end_transaction(7, true);
    assert_eq!([rig.fetch("t", 0, true), rig.fetch("t", 1, true)], [Ok(Some(2)); 2]);
}

#[test]
fn a_deleted_topic_takes_its_offsets_along_pending_ones_too() {
    let mut rig = Rig::new();
    rig.commit(tool(), new_offset("t", 0, 1)).unwrap();
    rig.commit(tool(), new_offset("u", 0, 1)).unwrap();
    rig.commit_in(7, tool(), new_offset("t", 1, 1)).unwrap();
    rig.create_topic("t", 4);
    rig.end_transaction(7, true);
    assert_eq!(rig.group().offsets.iter().map(|offset| &offset.topic).collect::<Vec<_>>(), ["u"]);

    rig.topics.remove("u");
    rig.restart();
    assert_eq!(rig.group().offsets, []);
}

#[test]
fn offsets_and_groups_in_use_cannot_be_deleted() {
    let mut rig = Rig::new();
    let delete = |rig: &mut Rig| rig.step(|it, _| it.delete_offsets(GROUP, &[("t", 0), ("u", 0), ("u", 9)]));
    assert_eq!(delete(&mut rig), Err(GroupIdNotFound));
    rig.commit(tool(), new_offset("t", 0, 1)).unwrap();
    rig.commit(tool(), new_offset("u", 0, 1)).unwrap();
    let [a, b] = rig.stable_pair();
    assert_eq!(delete(&mut rig).unwrap(), [Err(GroupSubscribedToTopic), Ok(()), Err(UnknownTopicOrPartition)]);
    assert_eq!([rig.fetch("t", 0, true), rig.fetch("u", 0, true)], [Ok(Some(1)), Ok(None)]);
    assert_eq!(rig.step(|it, _| it.delete_group(GROUP)), Err(NonEmptyGroup));

    rig.leave(&[(&a.member_id, None), (&b.member_id, None)]);
    assert_eq!(rig.step(|it, _| it.delete_group(GROUP)), Ok(()));
    assert_eq!(rig.step(|it, _| it.delete_group(GROUP)), Err(GroupIdNotFound));
    assert_eq!(rig.fetch("t", 0, true), Ok(None));

    rig.join_at(3, &join_request("", &["default"]).with_protocol_type(text("connect")));
    assert_eq!(delete(&mut rig), Err(NonEmptyGroup));
}

#[test]
fn a_subscribed_topics_offsets_age_from_when_the_group_emptied() {
    let mut rig = forgetful();
    let [a, b] = rig.stable_pair();
    rig.commit(committer(&a.member_id, 2), new_offset("t", 0, 1)).unwrap();
    rig.commit(committer(&a.member_id, 2), new_offset("u", 0, 1)).unwrap();
    rig.advance(RETENTION_MS);
    assert_eq!([rig.fetch("t", 0, true), rig.fetch("u", 0, true)], [Ok(Some(1)), Ok(None)]);
    rig.leave(&[(&a.member_id, None), (&b.member_id, None)]);
    rig.restart();
    rig.advance(RETENTION_MS - 1);
    assert_eq!(rig.fetch("t", 0, true), Ok(Some(1)));
    rig.advance(1);
    assert_eq!((rig.coordinator.summaries(), rig.coordinator.next_deadline_ms()), (vec![], None));
}

#[test]
fn a_clients_own_retention_and_an_open_transaction_outrank_the_setting() {
    let mut rig = forgetful();
    let kind = CommitKind::Plain { version: 2, retention_ms: Some(2 * RETENTION_MS) };
    rig.commit(Committer { kind, ..tool() }, new_offset("t", 0, 1)).unwrap();
    rig.commit(tool(), new_offset("t", 1, 1)).unwrap();
    rig.commit(tool(), new_offset("t", 2, 1)).unwrap();
    rig.commit_in(7, tool(), new_offset("t", 2, 2)).unwrap();
    rig.restart();
    let kept = |rig: &Rig| rig.group().offsets.iter().map(|offset| offset.partition).collect::<Vec<_>>();
    rig.advance(RETENTION_MS);
    assert_eq!(kept(&rig), [0, 2]);
    rig.advance(RETENTION_MS);
    assert_eq!(kept(&rig), [2]);
}

#[test]
fn a_commit_too_large_for_one_batch_is_refused_whole() {
    let (mut rig, metadata) = (Rig::new(), "m".repeat(4096));
    let offsets = vec![NewOffset { metadata: &metadata, ..new_offset("t", 0, 1) }; 1024];
    let outcomes = rig.step(|it, now_ms| it.commit_offsets(&tool(), &offsets, now_ms));
    assert_eq!((outcomes, rig.log.len()), (vec![Err(InvalidCommitOffsetSize); 1024], 0));
}

#[test]
fn offsets_do_not_return_on_a_new_topic_when_their_tombstones_were_lost() {
    let mut rig = Rig::new();
    rig.commit(committer("", -1), new_offset("t", 0, 500)).unwrap();
    rig.commit(committer("", -1), new_offset("u", 0, 7)).unwrap();
    let durable = rig.log.len();
    rig.create_topic("t", 4);
    rig.log.truncate(durable);
    rig.restart();
    assert_eq!((rig.fetch("t", 0, true), rig.fetch("u", 0, true)), (Ok(None), Ok(Some(7))));
}
