use kafka_protocol::ResponseError::{InvalidRequest, NotCoordinator};

use super::*;

async fn expect_refusal<R: Request + Clone>(link: &mut Link, request: R, code: fn(R::Response) -> i16) {
    for version in link.versions::<R>() {
        let error = error_of(code(link.at(version, request.clone()).await));
        assert_eq!(error, Some(NotCoordinator), "API {} v{version}", R::KEY);
    }
}

#[tokio::test]
async fn another_broker_answers_not_coordinator_in_every_layout() {
    let (broker, _) = start(2).await;
    let link = &mut Link::to(&broker, 1).await;
    let (id, ids) = (|| group_id("g"), || vec![group_id("g")]);
    let sync =
        SyncGroupRequest::default().with_protocol_type(Some(text("worker"))).with_protocol_name(Some(text("plan")));
    expect_refusal(link, join_request("g"), |it| it.error_code).await;
    expect_refusal(link, sync.with_group_id(id()), |it| it.error_code).await;
    expect_refusal(link, HeartbeatRequest::default().with_group_id(id()), |it| it.error_code).await;
    expect_refusal(link, LeaveGroupRequest::default().with_group_id(id()), |it| it.error_code).await;
    expect_refusal(link, commit_request("g", &[0]), |it| it.topics[0].partitions[0].error_code).await;
    expect_refusal(link, txn_commit_request("g", 1.into(), 0), |it| it.topics[0].partitions[0].error_code).await;
    expect_refusal(link, OffsetDeleteRequest::default().with_group_id(id()), |it| it.error_code).await;
    expect_refusal(link, DescribeGroupsRequest::default().with_groups(ids()), |it| it.groups[0].error_code).await;
    expect_refusal(link, DeleteGroupsRequest::default().with_groups_names(ids()), |it| it.results[0].error_code).await;
    expect_refusal(link, consumer_join_request("g"), |it| it.error_code).await;
    expect_refusal(link, ConsumerGroupDescribeRequest::default().with_group_ids(ids()), |it| it.groups[0].error_code)
        .await;
    for version in link.versions::<OffsetFetchRequest>() {
        let expected = if version == 1 { Ok(vec![Err(NotCoordinator)]) } else { Err(NotCoordinator) };
        assert_eq!(link.fetch(version, "g", Some(&[0])).await, expected);
    }
}

#[tokio::test]
async fn a_small_request_cannot_ask_for_a_vast_reply() {
    let (_broker, mut link) = start(1).await;
    let mut commit = commit_request("g", &[0]);
    commit.topics[0].partitions[0].committed_metadata = Some(text(&"m".repeat(4096)));
    link.commit(9, commit).await;
    assert_eq!(link.fetch(9, "g", Some(&[0; 30_000])).await, Err(InvalidRequest));
}
