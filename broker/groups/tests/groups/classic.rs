use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use lowmark_groups::{Config, GroupState};

use crate::rig::*;

fn static_request(instance_id: &str) -> JoinGroupRequest {
    join_request("", &["range"]).with_group_instance_id(Some(text(instance_id)))
}

fn static_pair(rig: &mut Rig) -> [JoinGroupResponse; 2] {
    rig.join_pair(&static_request("a"), &static_request("b")).map(|it| rig.sync_now(&it).map(|_| it).unwrap())
}

#[test]
fn a_lone_member_gets_its_id_and_then_its_assignment_at_once() {
    let mut rig = Rig::new();
    let first = rig.join_now(4, &join_request("", &["range"]));
    assert_eq!(error_of(first.error_code), Some(MemberIdRequired));
    assert_eq!(rig.group().state, GroupState::Empty);

    let joined = rig.join_now(4, &join_request(&first.member_id, &["range"]));
    assert_eq!((joined.error_code, joined.generation_id, &joined.leader), (0, 1, &first.member_id));
    assert_eq!(joined.members[0].metadata, subscription(&["t"]));
    assert_eq!(rig.sync_now(&joined).unwrap(), first.member_id.as_bytes());
    assert_eq!(rig.group().state, GroupState::Stable);
}

#[test]
fn bad_joins_get_kafkas_errors() {
    let mut rig = Rig::new();
    let good = || join_request("", &["range"]);
    assert_eq!(error_of(rig.join_now(5, &join_request("ghost", &["range"])).error_code), Some(UnknownMemberId));
    assert_eq!(rig.coordinator.summaries(), []);
    rig.stable_pair();
    let long = text(&"x".repeat(32_768));
    for (request, error) in [
        (good().with_group_id(text("").into()), InvalidGroupId),
        (good().with_group_id(long.clone().into()), InvalidGroupId),
        (good().with_group_instance_id(Some(long)), InvalidRequest),
        (good().with_session_timeout_ms(5_999), InvalidSessionTimeout),
        (good().with_session_timeout_ms(1_800_001), InvalidSessionTimeout),
        (good().with_protocol_type(text("connect")), InconsistentGroupProtocol),
        (join_request("", &[]), InconsistentGroupProtocol),
        (join_request("", &["sticky"]), InconsistentGroupProtocol),
        (join_request("ghost", &["range"]), UnknownMemberId),
    ] {
        assert_eq!(error_of(rig.join_now(9, &request).error_code), Some(error));
    }
    assert_eq!(rig.group().state, GroupState::Stable);
}

#[test]
fn a_follower_waits_for_the_leaders_assignment() {
    let mut rig = Rig::new();
    let request = join_request("", &["range"]);
    let [leader, follower] = rig.join_pair(&request, &request);
    assert_eq!((leader.members.len(), follower.members.len(), &follower.leader), (2, 0, &leader.member_id));
    let waiting = rig.sync(&follower);
    assert!(rig.is_parked(waiting));
    assert_eq!(rig.heartbeat(&follower), Ok(()));
    assert_eq!(rig.commit(committer(&follower.member_id, 2), new_offset("t", 0, 1)), Err(RebalanceInProgress));
    assert_eq!(rig.sync_now(&leader.clone().with_generation_id(1)), Err(IllegalGeneration));
    assert_eq!(rig.sync_now(&leader.clone().with_protocol_name(Some(text("x")))), Err(InconsistentGroupProtocol));

    rig.sync(&leader);
    assert_eq!(rig.synced(waiting).unwrap(), follower.member_id.as_bytes());
}

#[test]
fn a_new_member_interrupts_the_sync() {
    let mut rig = Rig::new();
    let request = join_request("", &["range"]);
    let [leader, follower] = rig.join_pair(&request, &request);
    let waiting = rig.sync(&follower);
    rig.join("");
    assert_eq!(rig.synced(waiting), Err(RebalanceInProgress));
    assert_eq!(rig.sync_now(&leader), Err(RebalanceInProgress));
    assert_eq!(rig.heartbeat(&leader), Err(RebalanceInProgress));
    assert_eq!(rig.commit(committer(&leader.member_id, 2), new_offset("t", 0, 1)), Ok(()));
}

#[test]
fn only_the_leader_or_new_metadata_makes_a_rejoin_rebalance() {
    let mut rig = Rig::new();
    let [leader, follower] = rig.stable_pair();
    assert_eq!(rig.join_now(3, &join_request(&follower.member_id, &["range"])), follower);
    assert_eq!(rig.group().state, GroupState::Stable);
    rig.join(&leader.member_id);
    assert_eq!(rig.group().state, GroupState::PreparingRebalance);

    let mut rig = Rig::new();
    let [_, follower] = rig.stable_pair();
    let mut request = join_request(&follower.member_id, &["range"]);
    request.protocols[0].metadata = subscription(&["u"]);
    rig.join_at(3, &request);
    assert_eq!(rig.group().state, GroupState::PreparingRebalance);
}

#[test]
fn the_protocol_is_the_favourite_among_those_that_all_support() {
    let mut rig = Rig::new();
    let [leader, _] = rig.join_pair(&join_request("", &["a", "b", "c"]), &join_request("", &["c", "b"]));
    assert_eq!(leader.protocol_name, Some(text("b")));
    let third = rig.join_at(3, &join_request("", &["c", "b", "a"]));
    rig.join_at(3, &join_request(&leader.member_id, &["a", "b", "c"]));
    rig.join_at(3, &join_request(&rig.member_ids()[1], &["c", "b"]));
    assert_eq!(rig.joined(third).protocol_name, Some(text("c")));
}

#[test]
fn a_silent_member_is_removed_when_its_session_ends() {
    let mut rig = Rig::new();
    let [leader, follower] = rig.stable_pair();
    rig.advance(SESSION_MS - 1);
    assert_eq!(rig.commit(committer(&follower.member_id, 2), new_offset("t", 0, 1)), Ok(()));
    assert_eq!(rig.group().state, GroupState::Stable);
    rig.advance(1);
    assert_eq!(rig.heartbeat(&leader), Err(UnknownMemberId));
    assert_eq!(rig.heartbeat(&follower), Err(RebalanceInProgress));
    rig.advance(SESSION_MS);
    assert_eq!((rig.group().state, rig.group().generation), (GroupState::Empty, 3));
}

#[test]
fn a_member_that_only_heartbeats_is_removed_when_the_rebalance_times_out() {
    let mut rig = Rig::new();
    let [leader, follower] = rig.stable_pair();
    let waiting = rig.join(&leader.member_id);
    for _ in 0..6 {
        assert_eq!(rig.heartbeat(&follower), Err(RebalanceInProgress));
        assert!(rig.is_parked(waiting));
        rig.advance(REBALANCE_MS / 6);
    }
    assert_eq!(rig.joined(waiting).members.len(), 1);
}

#[test]
fn a_leader_that_never_syncs_is_removed() {
    let mut rig = Rig::new();
    let request = join_request("", &["range"]);
    let [leader, follower] = rig.join_pair(&request, &request);
    let waiting = rig.sync(&follower);
    for _ in 0..6 {
        assert_eq!(rig.heartbeat(&leader), Ok(()));
        rig.advance(REBALANCE_MS / 6);
    }
    assert_eq!(rig.synced(waiting), Err(RebalanceInProgress));
    assert_eq!(rig.member_ids(), [follower.member_id.as_str()]);
}

#[test]
fn an_unused_member_id_holds_a_rebalance_for_one_session() {
    let mut rig = Rig::new();
    let alone = rig.join_now(3, &join_request("", &["range"]));
    rig.sync(&alone);
    let unused = rig.join_now(4, &join_request("", &["range"]));
    let waiting = rig.join(&alone.member_id);
    rig.advance(SESSION_MS - 1);
    assert!(rig.is_parked(waiting));
    rig.advance(1);
    assert_eq!(rig.joined(waiting).generation_id, 2);
    assert_eq!(
        error_of(rig.join_now(4, &join_request(&unused.member_id, &["range"])).error_code),
        Some(UnknownMemberId)
    );
}

#[test]
fn the_initial_delay_is_renewed_while_members_keep_coming() {
    let mut rig = Rig::with(Config { initial_rebalance_delay_ms: 3_000, ..Config::default() });
    let first = rig.join("");
    rig.advance(2_000);
    rig.join("");
    rig.advance(3_999);
    assert!(rig.is_parked(first));
    rig.advance(1);
    assert_eq!((rig.joined(first).generation_id, rig.joined(first).members.len()), (1, 2));
}

#[test]
fn a_full_group_refuses_new_members() {
    let mut rig = Rig::with(Config { classic_max_size: 2, ..Config::default() });
    rig.stable_pair();
    assert_eq!(error_of(rig.join_now(3, &join_request("", &["range"])).error_code), Some(GroupMaxSizeReached));
    assert_eq!(rig.group().state, GroupState::Stable);
    rig.config.classic_max_size = 1;
    rig.restart();
    assert_eq!(rig.group().state, GroupState::PreparingRebalance);
}

#[test]
fn a_static_member_returns_without_a_rebalance_and_fences_its_old_self() {
    let mut rig = Rig::new();
    let [_, old] = static_pair(&mut rig);
    let new = rig.join_now(5, &static_request("b"));
    assert_eq!((new.error_code, new.generation_id), (0, 2));
    assert_eq!(rig.sync_now(&new).unwrap(), old.member_id.as_bytes());
    rig.restart();
    assert_eq!(rig.heartbeat_as(&old.member_id, Some("b"), 2), Err(FencedInstanceId));
    assert_eq!(rig.heartbeat_as(&new.member_id, Some("b"), 2), Ok(()));
    assert_eq!(rig.heartbeat_as(&new.member_id, Some("c"), 2), Err(UnknownMemberId));
}

#[test]
fn a_returning_static_leader_is_kept_from_assigning() {
    let mut rig = Rig::new();
    let [first, _] = static_pair(&mut rig);
    let second = rig.join_now(8, &static_request("a"));
    assert_eq!((&second.leader, second.members.len(), second.skip_assignment), (&first.member_id, 0, false));
    let third = rig.join_now(9, &static_request("a"));
    assert_eq!((&third.leader, third.members.len(), third.skip_assignment), (&third.member_id, 2, true));
}

#[test]
fn an_absent_static_member_stays_through_a_rebalance() {
    let mut rig = Rig::new();
    let patient = |id| static_request(id).with_session_timeout_ms(100_000);
    let [absent, present] = rig.join_pair(&patient("a"), &patient("b"));
    let waiting = rig.join_at(9, &patient("b"));
    rig.advance(REBALANCE_MS);
    let joined = rig.joined(waiting);
    assert_eq!((&joined.leader, &joined.members[0].member_id), (&joined.member_id, &absent.member_id));
    assert_ne!(joined.member_id, present.member_id);
}

#[test]
fn members_leave_in_a_batch_with_an_outcome_each() {
    let mut rig = Rig::new();
    assert_eq!(rig.leave(&[("ghost", None)]), [Err(UnknownMemberId)]);
    let [a, _] = static_pair(&mut rig);
    let outcomes =
        rig.leave(&[("ghost", Some("a")), ("", Some("c")), ("", Some("b")), (&a.member_id, None), ("", None)]);
    assert_eq!(outcomes, [Err(FencedInstanceId), Err(UnknownMemberId), Ok(()), Ok(()), Err(UnknownMemberId)]);
    assert_eq!((rig.group().state, rig.group().generation), (GroupState::Empty, 3));
}

#[test]
fn a_restart_goes_back_to_the_last_stable_generation_with_fresh_sessions() {
    let mut rig = Rig::new();
    let [leader, follower] = rig.stable_pair();
    rig.join("");
    rig.now_ms += 10 * SESSION_MS;
    rig.restart();
    rig.advance(SESSION_MS - 1);
    assert_eq!((rig.heartbeat(&leader), rig.member_ids().len()), (Ok(()), 2));
    assert_eq!(rig.sync_now(&follower).unwrap(), follower.member_id.as_bytes());
}

#[test]
fn a_group_cannot_outgrow_its_record() {
    let mut rig = Rig::new();
    let mut large = join_request("", &["range"]);
    large.protocols[0].metadata = vec![0; 3 << 20].into();
    let first = rig.join_now(3, &large);
    assert_eq!(error_of(rig.join_now(3, &large).error_code), Some(GroupMaxSizeReached));
    let oversized = rig.sync_with(&first, |_| vec![0; 5 << 20].into());
    assert_eq!(rig.synced(oversized), Err(UnknownServerError));
    assert_eq!(rig.sync_now(&first).unwrap(), first.member_id.as_bytes());
}
