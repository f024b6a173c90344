use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use serde_json::json;

use super::*;

fn sync_request(group: &str, joined: &JoinGroupResponse) -> SyncGroupRequest {
    let own = SyncGroupRequestAssignment::default().with_member_id(joined.member_id.clone());
    SyncGroupRequest::default()
        .with_group_id(group_id(group))
        .with_member_id(joined.member_id.clone())
        .with_generation_id(joined.generation_id)
        .with_protocol_type(Some(text("worker")))
        .with_protocol_name(Some(text("plan")))
        .with_assignments(vec![own.with_assignment("work".into())])
}

fn heartbeat_request(group: &str, joined: &JoinGroupResponse) -> HeartbeatRequest {
    let request = HeartbeatRequest::default().with_group_id(group_id(group));
    request.with_member_id(joined.member_id.clone()).with_generation_id(joined.generation_id)
}

async fn stable_group(link: &mut Link, group: &str) -> JoinGroupResponse {
    let joined = link.at(3, join_request(group)).await;
    assert_eq!(link.call(sync_request(group, &joined)).await.error_code, 0);
    joined
}

#[tokio::test]
async fn join_group_admits_a_lone_member_as_leader() {
    let (_broker, mut link) = start(1).await;
    assert_eq!(link.versions::<JoinGroupRequest>(), 0..=9);
    for version in 0..=9 {
        let request = join_request(&format!("join-{version}"));
        let mut joined = link.at(version, request.clone()).await;
        if version >= 4 {
            assert_eq!((error_of(joined.error_code), joined.generation_id), (Some(MemberIdRequired), -1));
            assert_eq!(joined.protocol_name, (version < 7).then(|| text("")));
            joined = link.at(version, request.with_member_id(joined.member_id)).await;
        }
        assert_eq!((joined.error_code, joined.generation_id, &joined.leader), (0, 1, &joined.member_id));
        assert_eq!(
            (joined.protocol_name, joined.protocol_type),
            (Some(text("plan")), (version >= 7).then(|| text("worker")))
        );
        assert_eq!((&joined.members[0].member_id, &joined.members[0].metadata[..]), (&joined.leader, &b"metadata"[..]));
    }
}

#[tokio::test]
async fn join_group_lets_a_static_leader_return() {
    let (_broker, mut link) = start(1).await;
    for version in 5..=9 {
        let group = format!("static-{version}");
        let request = join_request(&group).with_group_instance_id(Some(text("i")));
        let first = link.at(version, request.clone()).await;
        assert_eq!(first.members[0].group_instance_id, Some(text("i")));
        link.call(sync_request(&group, &first)).await;
        let second = link.at(version, request).await;
        assert_eq!((second.error_code, second.generation_id, second.skip_assignment), (0, 1, version == 9));
        let fenced = link.call(heartbeat_request(&group, &first).with_group_instance_id(Some(text("i")))).await;
        assert_eq!(error_of(fenced.error_code), Some(FencedInstanceId));
    }
}

#[tokio::test]
async fn sync_group_and_heartbeat_check_the_generation() {
    let (_broker, mut link) = start(1).await;
    let joined = link.at(3, join_request("sync")).await;
    for version in link.versions::<SyncGroupRequest>() {
        let synced = link.at(version, sync_request("sync", &joined)).await;
        assert_eq!(
            (&synced.assignment[..], synced.protocol_name),
            (&b"work"[..], (version >= 5).then(|| text("plan")))
        );
        let stale = link.at(version, sync_request("sync", &joined).with_generation_id(0)).await;
        assert_eq!(error_of(stale.error_code), Some(IllegalGeneration));
    }
    let nameless = link.at(5, sync_request("sync", &joined).with_protocol_name(None)).await;
    assert_eq!(error_of(nameless.error_code), Some(InconsistentGroupProtocol));
    for version in link.versions::<HeartbeatRequest>() {
        assert_eq!(link.at(version, heartbeat_request("sync", &joined)).await.error_code, 0);
        let stale = link.at(version, heartbeat_request("sync", &joined).with_generation_id(0)).await;
        assert_eq!(error_of(stale.error_code), Some(IllegalGeneration));
    }
}

#[tokio::test]
async fn leave_group_reports_on_the_request_and_later_on_each_member() {
    let (_broker, mut link) = start(1).await;
    for version in link.versions::<LeaveGroupRequest>() {
        let group = format!("leave-{version}");
        let member_id = stable_group(&mut link, &group).await.member_id;
        let request = LeaveGroupRequest::default().with_group_id(group_id(&group));
        let request = match version {
            ..3 => request.with_member_id(member_id),
            _ => request.with_members(vec![MemberIdentity::default().with_member_id(member_id)]),
        };
        for expected in [0, UnknownMemberId.code()] {
            let left = link.at(version, request.clone()).await;
            let codes = (left.error_code, left.members.first().map(|member| member.error_code));
            assert_eq!(codes, if version < 3 { (expected, None) } else { (0, Some(expected)) });
        }
    }
}

#[tokio::test]
async fn describe_groups_shows_members_and_calls_other_groups_dead() {
    let (_broker, mut link) = start(1).await;
    stable_group(&mut link, "described").await;
    for version in link.versions::<DescribeGroupsRequest>() {
        let request = DescribeGroupsRequest::default().with_groups(vec![group_id("described"), group_id("absent")]);
        let groups = link.at(version, request.with_include_authorized_operations(version >= 3)).await.groups;
        let (found, member) = (&groups[0], &groups[0].members[0]);
        assert_eq!([&*found.group_state, &found.protocol_type, &found.protocol_data], ["Stable", "worker", "plan"]);
        assert_eq!(found.authorized_operations, if version >= 3 { 328 } else { i32::MIN });
        assert_eq!([&member.member_metadata, &member.member_assignment], ["metadata", "work"]);
        assert_eq!(&*member.client_host, "/127.0.0.1");
        assert_eq!(
            (&*groups[1].group_state, error_of(groups[1].error_code)),
            ("Dead", (version >= 6).then_some(GroupIdNotFound))
        );
    }
}

#[tokio::test]
async fn list_groups_filters_by_state_and_type() {
    let (broker, mut link) = start(2).await;
    link.commit(9, commit_request("a", &[0])).await;
    stable_group(&mut link, "b").await;
    link.call(consumer_join_request("c")).await;
    let rows = |response: ListGroupsResponse| -> Vec<String> {
        let rows =
            response.groups.iter().map(|it| [&*it.group_id.0, &it.protocol_type, &it.group_state, &it.group_type]);
        rows.map(|row| row.join(",")).collect()
    };
    for version in link.versions::<ListGroupsRequest>() {
        let expected = match version {
            ..4 => ["a,,,", "b,worker,,", "c,consumer,,"],
            4 => ["a,,Empty,", "b,worker,Stable,", "c,consumer,Stable,"],
            _ => ["a,,Empty,classic", "b,worker,Stable,classic", "c,consumer,Stable,consumer"],
        };
        assert_eq!(rows(link.at(version, ListGroupsRequest::default()).await), expected);
    }
    let filtered =
        ListGroupsRequest::default().with_states_filter(vec![text("STABLE")]).with_types_filter(vec![text("Classic")]);
    assert_eq!(rows(link.call(filtered).await), ["b,worker,Stable,classic"]);
    assert_eq!(Link::to(&broker, 1).await.call(ListGroupsRequest::default()).await, ListGroupsResponse::default());
}

#[tokio::test]
async fn delete_groups_deletes_only_empty_groups() {
    let (_broker, mut link) = start(1).await;
    stable_group(&mut link, "busy").await;
    for version in link.versions::<DeleteGroupsRequest>() {
        link.commit(9, commit_request("idle", &[0])).await;
        let request =
            DeleteGroupsRequest::default().with_groups_names(["idle", "busy", "none", "idle"].map(group_id).into());
        let errors: Vec<_> = link.at(version, request).await.results.iter().map(|it| error_of(it.error_code)).collect();
        assert_eq!(errors, [None, Some(NonEmptyGroup), Some(GroupIdNotFound)]);
        assert_eq!(link.fetch(9, "idle", None).await, Ok(vec![]));
    }
}

#[tokio::test]
async fn consumer_group_heartbeat_assigns_and_describe_shows_it() {
    let (_broker, mut link) = start(1).await;
    assert_eq!(link.versions::<ConsumerGroupHeartbeatRequest>(), 0..=1);
    for version in 0..=1 {
        let group = format!("consumer-{version}");
        let member_id = text(if version == 0 { "" } else { "member" });
        let joined = link.at(version, consumer_join_request(&group).with_member_id(member_id)).await;
        assert_eq!((joined.error_code, joined.member_epoch, joined.heartbeat_interval_ms), (0, 1, 5000));
        assert_eq!(joined.assignment.unwrap().topic_partitions[0].partitions, [0, 1]);
        let ghost = consumer_join_request(&group).with_member_id(text("ghost")).with_member_epoch(1);
        let refused = link.at(version, ghost).await;
        assert_eq!((error_of(refused.error_code), refused.error_message.is_some()), (Some(UnknownMemberId), true));

        let request =
            ConsumerGroupDescribeRequest::default().with_group_ids(vec![group_id(&group), group_id("absent")]);
        let groups = link.at(version, request.with_include_authorized_operations(true)).await.groups;
        let (found, member) = (&groups[0], &groups[0].members[0]);
        assert_eq!(
            (&*found.group_state, &*found.assignor_name, found.authorized_operations),
            ("Stable", "uniform", 328)
        );
        assert_eq!(
            (Some(&member.member_id), member.member_type),
            (joined.member_id.as_ref(), [-1, 1][version as usize])
        );
        assert_eq!(member.target_assignment.topic_partitions[0].topic_name.as_str(), TOPIC);
        assert_eq!(error_of(groups[1].error_code), Some(GroupIdNotFound));
    }
}

#[tokio::test]
async fn the_new_protocol_can_be_switched_off() {
    let broker = Broker::builder().set("group.coordinator.rebalance.protocols", "classic").start().unwrap();
    let refused = Link::to(&broker, 0).await.call(consumer_join_request("g")).await;
    assert_eq!(error_of(refused.error_code), Some(UnsupportedVersion));
}

/// Sends a second member's join, and returns once it is parked.
async fn park_a_join(
    broker: &Broker,
    link: &mut Link,
) -> (JoinGroupResponse, impl Future<Output = JoinGroupResponse> + use<>) {
    let (first, mut other) = (stable_group(link, "g").await, Link::to(broker, 0).await);
    let ticket = other.0.send(3, &join_request("g").with_rebalance_timeout_ms(1)).await.unwrap();
    while link.call(heartbeat_request("g", &first)).await.error_code == 0 {}
    (first, async move { other.0.receive(ticket).await.unwrap() })
}

#[tokio::test]
async fn a_parked_join_is_sent_to_the_new_coordinator_which_knows_the_group() {
    let (broker, mut link) = start(2).await;
    let (first, parked) = park_a_join(&broker, &mut link).await;
    post(&broker, "/v1/coordinators/move", json!({"broker": 1})).await;
    assert_eq!(error_of(parked.await.error_code), Some(NotCoordinator));
    assert_eq!(Link::to(&broker, 1).await.call(heartbeat_request("g", &first)).await.error_code, 0);
}

#[tokio::test]
async fn a_parked_join_is_answered_when_the_clock_passes_its_time() {
    let (broker, mut link) = start(1).await;
    let (_, parked) = park_a_join(&broker, &mut link).await;
    post(&broker, "/v1/clock/advance", json!({"ms": 300_000})).await;
    assert_eq!(error_of(parked.await.error_code), Some(UnknownMemberId), "a new member waits five minutes at most");
}

#[tokio::test]
async fn a_reset_forgets_every_group() {
    let (broker, mut link) = start(1).await;
    stable_group(&mut link, "g").await;
    link.commit(9, commit_request("h", &[0])).await;
    post(&broker, "/v1/reset", json!({})).await;
    let mut link = Link::to(&broker, 0).await;
    assert_eq!(link.call(ListGroupsRequest::default()).await.groups, []);
    assert_eq!(link.call(MetadataRequest::default().with_topics(None)).await.topics.len(), 1);
    assert_eq!(stable_group(&mut link, "g").await.generation_id, 1);
}
