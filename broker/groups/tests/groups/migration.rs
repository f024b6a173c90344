use bytes::{BufMut, Bytes};
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use lowmark_groups::{CommitKind, Committer, Config, GroupKind, GroupState};

use crate::rig::*;

/// A cooperative consumer of `t`, which says what it owns.
fn cooperative(member_id: &str, owned: &[i32]) -> JoinGroupRequest {
    let mut metadata = subscription(&["t"]).to_vec();
    metadata[1] = 1;
    let held = assignment(owned);
    metadata.put_slice(&held[2..held.len() - 4]);
    let mut request = join_request(member_id, &["cooperative-sticky"]);
    request.protocols[0].metadata = metadata.into();
    request
}

/// A classic group whose one member holds all of `t`.
fn classic_owner(rig: &mut Rig, assignment: Bytes) -> JoinGroupResponse {
    let joined = rig.join_now(3, &cooperative("", &[]));
    rig.sync_with(&joined, |_| assignment.clone());
    joined
}

fn partitions(rig: &Rig, member_id: &str) -> Vec<i32> {
    let member = rig.group().members.into_iter().find(|member| member.id == member_id).unwrap();
    member.partitions.into_iter().map(|(_, index)| index).collect()
}

#[test]
fn a_group_upgrades_and_downgrades_under_a_classic_member() {
    let mut rig = Rig::new();
    let old = classic_owner(&mut rig, assignment(&[0, 1, 2, 3]));
    assert_eq!(rig.beat(&consumer_join("new", &["t"])).unwrap().member_epoch, 2);
    rig.restart();
    assert_eq!((rig.group().kind, partitions(&rig, "new")), (GroupKind::Consumer, vec![]));
    assert_eq!(rig.heartbeat(&old), Err(RebalanceInProgress));
    let version_7 = CommitKind::Plain { version: 7, retention_ms: None };
    assert_eq!(
        rig.commit(Committer { kind: version_7, ..committer(&old.member_id, 1) }, new_offset("t", 3, 1)),
        Ok(())
    );

    let revoking = rig.join_now(5, &cooperative(&old.member_id, &[0, 1, 2, 3]));
    assert_eq!((revoking.generation_id, revoking.leader.as_str()), (1, ""));
    assert_eq!(rig.sync_now(&revoking).unwrap()[2..], assignment(&[0, 1])[2..]);
    let settled = rig.join_now(5, &cooperative(&old.member_id, &[0, 1]));
    rig.sync_now(&settled).unwrap();
    rig.beat(&consumer_beat("new", 2)).unwrap();
    assert_eq!((rig.heartbeat(&old), rig.heartbeat(&settled)), (Err(IllegalGeneration), Ok(())));
    assert_eq!((rig.group().state, partitions(&rig, "new")), (GroupState::Stable, vec![2, 3]));

    rig.beat(&consumer_beat("new", -1)).unwrap();
    assert_eq!((rig.group().kind, partitions(&rig, &old.member_id)), (GroupKind::Classic, vec![0, 1]));
    assert_eq!(rig.heartbeat(&settled), Err(RebalanceInProgress));
    let leading = rig.join_now(5, &cooperative(&old.member_id, &[0, 1]));
    assert_eq!((leading.generation_id, &leading.leader), (3, &old.member_id));
}

#[test]
fn a_classic_member_is_called_back_once_its_partitions_are_free() {
    let mut rig = Rig::new();
    rig.beat(&consumer_join("new", &["t"])).unwrap();
    let invited = rig.join_now(5, &cooperative("", &[]));
    assert_eq!(error_of(invited.error_code), Some(MemberIdRequired));
    let waiting = rig.join_now(5, &cooperative(&invited.member_id, &[]));
    rig.sync_now(&waiting).unwrap();
    assert_eq!(rig.heartbeat(&waiting), Ok(()));
    rig.beat(&consumer_beat("new", 1).with_topic_partitions(owning([]))).unwrap();
    for _ in 0..6 {
        assert_eq!(rig.heartbeat(&waiting), Err(RebalanceInProgress));
        rig.advance(REBALANCE_MS / 6);
    }
    assert_eq!(rig.member_ids(), ["new"], "it never came");
}

#[test]
fn a_group_that_cannot_be_upgraded_is_left_alone() {
    let mut with_user_data = assignment(&[0]).to_vec();
    with_user_data.splice(with_user_data.len() - 4.., [0, 0, 0, 1, 42]);
    for held in [with_user_data.into(), Bytes::from_static(b"malformed")] {
        let mut rig = Rig::new();
        let old = classic_owner(&mut rig, held);
        assert_eq!(rig.beat(&consumer_join("new", &["t"])), Err(GroupIdNotFound));
        assert_eq!(rig.heartbeat(&old), Ok(()));
    }
}

#[test]
fn the_protocols_do_not_mix_when_migration_is_disabled() {
    let mut rig = Rig::with(Config { upgrades_groups: false, downgrades_groups: false, ..Config::default() });
    let old = classic_owner(&mut rig, assignment(&[0]));
    assert_eq!(rig.beat(&consumer_join("new", &["t"])), Err(GroupIdNotFound));
    rig.leave(&[(&old.member_id, None)]);
    rig.beat(&consumer_join("new", &["t"])).unwrap();
    assert_eq!(error_of(rig.join_now(3, &cooperative("", &[])).error_code), Some(InconsistentGroupProtocol));
}
