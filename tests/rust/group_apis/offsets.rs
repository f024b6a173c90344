use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

#[tokio::test]
async fn what_any_version_commits_every_version_fetches() {
    let (_broker, mut link) = start(1).await;
    for committed_at in link.versions::<OffsetCommitRequest>() {
        let group = format!("commit-{committed_at}");
        assert_eq!(
            link.commit(committed_at, commit_request(&group, &[0, 7])).await,
            [None, Some(UnknownTopicOrPartition)]
        );
        for version in link.versions::<OffsetFetchRequest>() {
            let stored = Ok((5, if committed_at >= 6 && version >= 5 { 3 } else { -1 }, "note".to_owned()));
            assert_eq!(
                link.fetch(version, &group, Some(&[0, 1])).await,
                Ok(vec![stored.clone(), Ok((-1, -1, String::new()))])
            );
            if version >= 2 {
                assert_eq!(link.fetch(version, &group, None).await, Ok(vec![stored]));
            }
        }
    }
}

#[tokio::test]
async fn offset_commit_is_served_at_version_1() {
    let (broker, mut link) = start(1).await;
    let header = &b"\0\x08\0\x01\0\0\0\x2a\xff\xff"[..];
    let group_generation_member = &b"\0\x02v1\xff\xff\xff\xff\0\0"[..];
    let topic_and_partition = &b"\0\0\0\x01\0\x01t\0\0\0\x01\0\0\0\x01"[..];
    let (offset, commit_time) = (6_i64.to_be_bytes(), (-1_i64).to_be_bytes());
    let request = [header, group_generation_member, topic_and_partition, &offset, &commit_time, b"\0\x02hi"].concat();
    let mut stream = TcpStream::connect(broker.kafka_addr()).await.unwrap();
    stream.write_all(&[&(request.len() as u32).to_be_bytes()[..], &request].concat()).await.unwrap();
    let mut reply = vec![0; stream.read_u32().await.unwrap() as usize];
    stream.read_exact(&mut reply).await.unwrap();
    assert_eq!(reply, [b"\0\0\0\x2a", topic_and_partition, b"\0\0"].concat());
    assert_eq!(link.fetch(9, "v1", Some(&[1])).await, Ok(vec![Ok((6, -1, "hi".to_owned()))]));
}

#[tokio::test]
async fn each_group_of_a_fetch_has_its_own_outcome() {
    let (_broker, mut link) = start(1).await;
    link.commit(9, commit_request("a", &[0])).await;
    link.call(consumer_join_request("b")).await;
    let mut request = fetch_request(9, "a", None);
    let stale = request.groups[0].clone().with_group_id(group_id("b")).with_member_id(Some(text("member")));
    request.groups.push(stale.with_member_epoch(7));
    let groups = link.at(9, request).await.groups;
    let outcomes: Vec<_> =
        groups.iter().map(|it| (it.group_id.as_str(), it.topics.len(), error_of(it.error_code))).collect();
    assert_eq!(outcomes, [("a", 1, None), ("b", 0, Some(StaleMemberEpoch))]);
}

#[tokio::test]
async fn offset_delete_removes_only_what_it_names() {
    let (_broker, mut link) = start(1).await;
    let partitions = [0, 7].map(|index| OffsetDeleteRequestPartition::default().with_partition_index(index));
    let topic = OffsetDeleteRequestTopic::default().with_name(text(TOPIC).into()).with_partitions(partitions.into());
    let request = OffsetDeleteRequest::default().with_group_id(group_id("g")).with_topics(vec![topic]);
    assert_eq!(error_of(link.call(request.clone()).await.error_code), Some(GroupIdNotFound));
    link.commit(9, commit_request("g", &[0, 1])).await;
    let errors: Vec<_> =
        link.call(request).await.topics[0].partitions.iter().map(|it| error_of(it.error_code)).collect();
    assert_eq!(errors, [None, Some(UnknownTopicOrPartition)]);
    assert_eq!(link.fetch(9, "g", None).await.unwrap().len(), 1);
}

#[tokio::test]
async fn txn_offset_commit_needs_an_added_current_producer() {
    let (_broker, mut link) = start(1).await;
    let id = TransactionalId(text("x"));
    let init =
        InitProducerIdRequest::default().with_transactional_id(Some(id.clone())).with_transaction_timeout_ms(600_000);
    link.call(init.clone()).await;
    for version in link.versions::<TxnOffsetCommitRequest>() {
        let group = format!("txn-{version}");
        let InitProducerIdResponse { producer_id, producer_epoch, .. } = link.call(init.clone()).await;
        let commit = async |link: &mut Link, epoch| {
            error_of(
                link.at(version, txn_commit_request(&group, producer_id, epoch)).await.topics[0].partitions[0]
                    .error_code,
            )
        };
        let not_added = if version >= 4 { TransactionAbortable } else { InvalidTxnState };
        assert_eq!(commit(&mut link, producer_epoch).await, Some(not_added));
        let add_partitions =
            AddOffsetsToTxnRequest::default().with_transactional_id(id.clone()).with_group_id(group_id(&group));
        assert_eq!(
            link.call(add_partitions.with_producer_id(producer_id).with_producer_epoch(producer_epoch))
                .await
                .error_code,
            0
        );
        assert_eq!(commit(&mut link, producer_epoch - 1).await, Some(InvalidProducerEpoch));
        assert_eq!(commit(&mut link, producer_epoch).await, None);
        assert_eq!(link.fetch(7, &group, Some(&[0])).await, Ok(vec![Err(UnstableOffsetCommit)]));

        let end = EndTxnRequest::default().with_transactional_id(id.clone()).with_committed(true);
        assert_eq!(
            link.at(3, end.with_producer_id(producer_id).with_producer_epoch(producer_epoch)).await.error_code,
            0
        );
        let stored = (9, if version >= 2 { 4 } else { -1 }, String::new());
        assert_eq!(link.fetch(7, &group, Some(&[0])).await, Ok(vec![Ok(stored)]));
    }
}

#[tokio::test]
async fn a_fault_on_one_partition_spares_the_others() {
    let (broker, mut link) = start(1).await;
    let rule = |api, partition, error| json!({"api": api, "topic": TOPIC, "partition": partition, "action": "error", "error": error});
    post(&broker, "/v1/faults", rule("OffsetCommit", 0, "REQUEST_TIMED_OUT")).await;
    assert_eq!(link.commit(9, commit_request("g", &[0, 1])).await, [Some(RequestTimedOut), None]);
    post(&broker, "/v1/faults", rule("OffsetFetch", 1, "UNSTABLE_OFFSET_COMMIT")).await;
    assert_eq!(
        link.fetch(9, "g", Some(&[0, 1])).await,
        Ok(vec![Ok((-1, -1, String::new())), Err(UnstableOffsetCommit)])
    );
    assert_eq!(link.fetch(9, "g", None).await, Ok(vec![Ok((5, 3, "note".to_owned()))]));
}
