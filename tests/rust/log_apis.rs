//! The APIs of the log itself, at every version that is offered, with their error replies.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kafka_protocol::messages::*;
use lowmark::Broker;
use lowmark_net::client::Connection;
use lowmark_records::{BatchBuilder, Codec, KafkaOffset, Producer};
use uuid::Uuid;

use crate::support::*;

/// Topic `t` with the batches 0-9, 10-19 and 20-29, starting at 15.
async fn truncated() -> (Broker, Connection, Uuid) {
    let broker = Broker::builder().topic("t", 1).start().unwrap();
    let mut link = connect(&broker).await;
    for _ in 0..3 {
        produce(&mut link, "t", batch(10)).await;
    }
    let client = client(&broker);
    client.delete_records("t", 0, KafkaOffset(15)).await.unwrap();
    let id = client.metadata(None).await.unwrap().topic("t").unwrap().id;
    (broker, link, id)
}

fn metadata_request(name: &str) -> MetadataRequest {
    MetadataRequest::default()
        .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(topic_name(name)))]))
}

#[tokio::test]
async fn api_versions_lists_the_table_at_every_version() {
    let broker = Broker::builder().set("api.max.versions", "Fetch:11,DescribeTransactions:-1").start().unwrap();
    let mut link = connect(&broker).await;
    for version in versions::<ApiVersionsRequest>() {
        let request = ApiVersionsRequest::default().with_client_software_name("a-b".into());
        let reply = link.call_at(version, &request.clone().with_client_software_version("1.0".into())).await.unwrap();
        let range = |key: ApiKey| {
            reply.api_keys.iter().find(|api| api.api_key == key as i16).map(|api| (api.min_version, api.max_version))
        };
        let ranges = [ApiKey::Produce, ApiKey::Fetch, ApiKey::DescribeTransactions].map(range);
        assert_eq!(ranges, [Some((0, 13)), Some((4, 11)), None]);
        let expected = if version >= 3 { Code::InvalidRequest.code() } else { 0 };
        assert_eq!(link.call_at(version, &request).await.unwrap().error_code, expected, "no software version");
    }
    assert!(link.call_at(12, &fetch_request("t", 0)).await.is_err(), "a version above the cap closes the connection");
}

#[tokio::test]
async fn metadata_creates_describes_and_refuses_at_every_version() {
    let broker = Broker::builder().brokers(2).set("num.partitions", 3).start().unwrap();
    let mut link = connect(&broker).await;
    for version in versions::<MetadataRequest>() {
        let name = format!("auto-{version}");
        let reply = link.call_at(version, &metadata_request(&name)).await.unwrap();
        let ports: Vec<_> = reply.brokers.iter().map(|broker| broker.port as u16).collect();
        assert_eq!(ports, broker.kafka_addrs().iter().map(|address| address.port()).collect::<Vec<_>>());
        let topic = &reply.topics[0];
        assert_eq!(topic.partitions.iter().map(|partition| partition.leader_id.0).collect::<Vec<_>>(), [0, 1, 0]);
        assert_eq!(topic.topic_id.is_nil(), version < 10);

        let error = |reply: MetadataResponse| reply.topics[0].error_code;
        assert_eq!(
            error(link.call_at(version, &metadata_request("a b")).await.unwrap()),
            Code::InvalidTopicException.code()
        );
        let none = link.call_at(version, &MetadataRequest::default().with_topics(Some(Vec::new()))).await.unwrap();
        assert_eq!(none.topics.is_empty(), version > 0, "an empty list means every topic only at v0");
        if version >= 4 {
            let request = metadata_request("absent").with_allow_auto_topic_creation(false);
            assert_eq!(error(link.call_at(version, &request).await.unwrap()), Code::UnknownTopicOrPartition.code());
        }
        if version >= 12 {
            let by_id = [topic.topic_id, Uuid::new_v4()]
                .map(|id| MetadataRequestTopic::default().with_name(None).with_topic_id(id));
            let reply =
                link.call_at(version, &MetadataRequest::default().with_topics(Some(by_id.into()))).await.unwrap();
            assert_eq!((&reply.topics[0].name, reply.topics[1].error_code), (&topic.name, Code::UnknownTopicId.code()));
        }
    }
}

#[tokio::test]
async fn produce_appends_and_refuses_at_every_version() {
    let (_broker, mut link, id) = truncated().await;
    let mut next = 30;
    for version in versions::<ProduceRequest>() {
        let mut send = async |name, id, records| {
            let mut request = produce_request(name, records);
            request.topic_data[0].topic_id = id;
            link.call_at(version, &request).await.unwrap().responses.remove(0).partition_responses.remove(0)
        };
        for codec in Codec::ALL {
            let reply = send("t", id, fill(BatchBuilder::new(codec), 2)).await;
            if codec == Codec::Zstd && version < 7 {
                assert_eq!(reply.error_code, Code::UnsupportedCompressionType.code());
                continue;
            }
            assert_eq!(
                (reply.error_code, reply.base_offset, reply.log_start_offset),
                (0, next, if version >= 5 { 15 } else { -1 })
            );
            next += 2;
        }
        let unknown = if version >= 13 { Code::UnknownTopicId } else { Code::UnknownTopicOrPartition };
        let reply = send("absent", Uuid::new_v4(), batch(1)).await;
        assert_eq!((reply.error_code, reply.base_offset), (unknown.code(), -1));

        let mut damaged = batch(1).to_vec();
        *damaged.last_mut().unwrap() ^= 1;
        let reply = send("t", id, damaged.into()).await;
        assert_eq!((reply.error_code, reply.error_message.is_some()), (Code::CorruptMessage.code(), version >= 8));
        for garbage in [0, 7] {
            assert_eq!(send("t", id, vec![garbage; 100].into()).await.error_code, Code::CorruptMessage.code());
        }
        let transactional = fill(BatchBuilder::new(Codec::None).transactional(), 1);
        assert_eq!(send("t", id, transactional).await.error_code, Code::TransactionalIdAuthorizationFailed.code());
        let with_a_cut_off_piece = [&batch(1)[..], &batch(1)[..40]].concat();
        assert_eq!(send("t", id, with_a_cut_off_piece.into()).await.base_offset, next);
        next += 1;
        assert_eq!(send("t", id, bytes::Bytes::new()).await.error_code, Code::InvalidRecord.code());
    }
}

#[tokio::test]
async fn min_insync_replicas_counts_for_no_more_than_the_replicas() {
    let broker = Broker::builder().topic_with("t", 1, [("min.insync.replicas", "2")]).start().unwrap();
    assert_eq!(produce(&mut connect(&broker).await, "t", batch(1)).await.error_code, 0);
}

#[tokio::test]
async fn fetch_serves_and_refuses_at_every_version() {
    let (_broker, mut link, id) = truncated().await;
    // Large enough to go out by sendfile, and to need a varint of three bytes.
    produce(&mut link, "t", batch(5000)).await;
    for version in versions::<FetchRequest>() {
        let mut request = fetch_request("t", 15);
        request.topics[0].topic_id = id;
        let wanted = request.topics[0].partitions[0].clone();
        let others = [14, -1, 5031, 5030, 25]
            .map(|offset| wanted.clone().with_fetch_offset(offset).with_partition_max_bytes(300));
        request.topics[0].partitions.extend(others);
        request.topics.push(fetch_request("absent", 0).topics.remove(0).with_topic_id(Uuid::new_v4()));

        let reply = link.call_at(version, &request).await.unwrap();
        let answers = &reply.responses[0].partitions;
        assert_eq!(spans(&answers[0]), [(10, 19), (20, 29), (30, 5029)]);
        assert_eq!(
            (answers[0].high_watermark, answers[0].log_start_offset),
            (5030, if version >= 5 { 15 } else { -1 })
        );
        for refused in &answers[1..4] {
            assert_eq!((refused.error_code, refused.high_watermark, spans(refused)), (1, -1, vec![]));
        }
        assert_eq!((answers[4].error_code, spans(&answers[4]), spans(&answers[5])), (0, vec![], vec![(20, 29)]));
        let unknown = if version >= 13 { Code::UnknownTopicId } else { Code::UnknownTopicOrPartition };
        assert_eq!(reply.responses[1].partitions[0].error_code, unknown.code());
    }
}

#[tokio::test]
async fn only_the_first_partition_with_records_may_pass_the_byte_limits() {
    let (_broker, mut link, _) = truncated().await;
    let mut request = fetch_request("t", 30).with_max_bytes(1);
    let wanted = request.topics[0].partitions[0].clone();
    request.topics[0].partitions.extend([15, 20].map(|offset| wanted.clone().with_fetch_offset(offset)));
    let reply = link.call_at(12, &request).await.unwrap();
    assert_eq!(reply.responses[0].partitions.iter().map(spans).collect::<Vec<_>>(), [vec![], vec![(10, 19)], vec![]]);
}

#[tokio::test]
async fn a_long_poll_waits_for_its_minimum_bytes() {
    let (broker, mut link, _) = truncated().await;
    let request = fetch_request("t", 30).with_max_wait_ms(20_000).with_min_bytes(batch(1).len() as i32 * 2);
    let mut writer = connect(&broker).await;
    let writes = async {
        produce(&mut writer, "t", batch(1)).await;
        produce(&mut writer, "t", batch(1)).await;
    };
    assert_eq!(spans(&tokio::join!(fetch(&mut link, &request), writes).0), [(30, 30), (31, 31)]);
}

#[tokio::test]
async fn real_bounds_accompany_an_out_of_range_error_when_asked_for() {
    let broker = Broker::builder().topic("t", 1).set("fetch.error.bounds", "real").start().unwrap();
    let mut link = connect(&broker).await;
    produce(&mut link, "t", batch(10)).await;
    client(&broker).delete_records("t", 0, KafkaOffset(4)).await.unwrap();
    let data = fetch(&mut link, &fetch_request("t", 0)).await;
    assert_eq!((data.error_code, data.log_start_offset, data.high_watermark), (1, 4, 10));
}

#[tokio::test]
async fn list_offsets_answers_each_query_that_its_version_knows() {
    let broker = Broker::builder().topic("t", 1).start().unwrap();
    let mut link = connect(&broker).await;
    let mut builder = BatchBuilder::new(Codec::Lz4);
    [9000, 2000, 5000, 3000].into_iter().for_each(|time| builder.push(time, None, None, &[]));
    produce(&mut link, "t", builder.finish()).await;
    client(&broker).delete_records("t", 0, KafkaOffset(1)).await.unwrap();
    for version in versions::<ListOffsetsRequest>() {
        let mut ask = async |name, times: &[i64]| {
            let asked = times.iter().map(|&time| ListOffsetsPartition::default().with_timestamp(time));
            let topic = ListOffsetsTopic::default().with_name(topic_name(name)).with_partitions(asked.collect());
            let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]);
            let found = link.call_at(version, &request).await.unwrap().topics.remove(0).partitions.remove(0);
            (found.error_code, found.offset, found.timestamp)
        };
        let from = |first, answer| if version >= first { answer } else { (Code::UnsupportedVersion.code(), -1, -1) };
        let cases = [
            (-2, (0, 1, -1)),
            (-1, (0, 4, -1)),
            (2500, (0, 2, 5000)),
            (6000, (0, -1, -1)),
            (-3, from(7, (0, 2, 5000))),
            (-4, from(8, (0, 1, -1))),
            (-5, from(9, (0, -1, -1))),
            (-9, from(99, (0, 0, 0))),
        ];
        for (time, expected) in cases {
            assert_eq!(ask("t", &[time]).await, expected, "v{version}, timestamp {time}");
        }
        assert_eq!(ask("t", &[-1, -2]).await.0, Code::InvalidRequest.code());
        assert_eq!(ask("absent", &[-1]).await.0, Code::UnknownTopicOrPartition.code());
    }
}

#[tokio::test]
async fn delete_records_moves_the_start_and_refuses_at_every_version() {
    let (_broker, mut link, _) = truncated().await;
    link.call(&metadata_request("__consumer_offsets")).await.unwrap();
    for version in versions::<DeleteRecordsRequest>() {
        let start = 16 + i64::from(version);
        let cases = [
            ("t", start, (0, start)),
            ("t", 3, (0, start)),
            ("t", 31, (1, -1)),
            ("t", -2, (1, -1)),
            ("absent", 0, (Code::UnknownTopicOrPartition.code(), -1)),
            ("__consumer_offsets", 0, (Code::InvalidTopicException.code(), -1)),
        ];
        for (name, offset, expected) in cases {
            let topic = DeleteRecordsTopic::default().with_name(topic_name(name));
            let topic = topic.with_partitions(vec![DeleteRecordsPartition::default().with_offset(offset)]);
            let reply = link.call_at(version, &DeleteRecordsRequest::default().with_topics(vec![topic])).await.unwrap();
            let answer = &reply.topics[0].partitions[0];
            assert_eq!((answer.error_code, answer.low_watermark), expected, "{name} before {offset}");
        }
    }
}

#[tokio::test]
async fn epochs_end_where_the_next_begins_at_every_version() {
    let (broker, _, _) = truncated().await;
    broker.restart().unwrap();
    let mut link = connect(&broker).await;
    produce(&mut link, "t", batch(5)).await;
    for version in versions::<OffsetForLeaderEpochRequest>() {
        let cases = [
            (-1, 0, (0, 0, 30)),
            (1, 1, (0, 1, 35)),
            (1, 2, (0, -1, -1)),
            (0, 0, (Code::FencedLeaderEpoch.code(), -1, -1)),
            (2, 0, (Code::UnknownLeaderEpoch.code(), -1, -1)),
        ];
        for (current, asked, expected) in cases {
            let partition =
                OffsetForLeaderPartition::default().with_current_leader_epoch(current).with_leader_epoch(asked);
            let topic = OffsetForLeaderTopic::default().with_topic(topic_name("t")).with_partitions(vec![partition]);
            let reply =
                link.call_at(version, &OffsetForLeaderEpochRequest::default().with_topics(vec![topic])).await.unwrap();
            let answer = &reply.topics[0].partitions[0];
            assert_eq!((answer.error_code, answer.leader_epoch, answer.end_offset), expected);
        }
    }
    let mut request = fetch_request("t", 33);
    request.topics[0].partitions[0].last_fetched_epoch = 0;
    let diverged = fetch(&mut link, &request).await;
    assert_eq!(
        (diverged.diverging_epoch.epoch, diverged.diverging_epoch.end_offset, spans(&diverged)),
        (0, 30, vec![])
    );
}

#[tokio::test]
async fn create_topics_checks_each_topic_at_every_version() {
    let broker = Broker::builder().brokers(2).topic("a.b", 1).start().unwrap();
    let mut link = connect(&broker).await;
    let new = |name: &str, partitions, replicas| {
        CreatableTopic::default()
            .with_name(topic_name(name))
            .with_num_partitions(partitions)
            .with_replication_factor(replicas)
    };
    let config =
        |key: &'static str| vec![CreatableTopicConfig::default().with_name(key.into()).with_value(Some("5".into()))];
    let on = |broker: i32| vec![CreatableReplicaAssignment::default().with_broker_ids(vec![broker.into()])];
    for version in versions::<CreateTopicsRequest>() {
        let cases = [
            (new(&format!("v{version}"), 3, -1).with_configs(config("retention.ms")), None),
            (new(&format!("placed{version}"), -1, -1).with_assignments(on(1)), None),
            (new("a.b", 1, 1), Some(Code::TopicAlreadyExists)),
            (new("a_b", 1, 1), Some(Code::InvalidTopicException)),
            (new("none", 0, 1), Some(Code::InvalidPartitions)),
            (new("huge", i32::MAX, 1), Some(Code::PolicyViolation)),
            (new("__cluster_metadata", 1, 1), Some(Code::InvalidRequest)),
            (new("wide", 1, 3), Some(Code::InvalidReplicationFactor)),
            (new("elsewhere", -1, -1).with_assignments(on(5)), Some(Code::InvalidReplicaAssignment)),
            (new("both", 1, 1).with_assignments(on(0)), Some(Code::InvalidRequest)),
            (new("misspelt", 1, 1).with_configs(config("retension.ms")), Some(Code::InvalidConfig)),
        ];
        let (topics, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        for validate_only in [true, false] {
            let request = CreateTopicsRequest::default().with_topics(topics.clone()).with_validate_only(validate_only);
            let reply = link.call_at(version, &request).await.unwrap();
            assert_eq!(
                reply.topics.iter().map(|topic| Code::try_from_code(topic.error_code)).collect::<Vec<_>>(),
                expected
            );
            let made = &reply.topics[0];
            assert_eq!(made.topic_id.is_nil(), version < 7);
            if version >= 5 {
                let retention =
                    made.configs.iter().flatten().find(|config| config.name.as_str() == "retention.ms").unwrap();
                assert_eq!(
                    (made.num_partitions, made.replication_factor, retention.value.as_deref()),
                    (3, 2, Some("5"))
                );
            }
        }
    }
}

#[tokio::test]
async fn a_deleted_topic_is_gone_for_good_at_every_version() {
    let broker = Broker::start().unwrap();
    let mut link = connect(&broker).await;
    for version in versions::<DeleteTopicsRequest>() {
        let id = link.call(&metadata_request("t")).await.unwrap().topics[0].topic_id;
        assert_eq!(produce(&mut link, "t", batch(3)).await.base_offset, 0);
        let (request, unknown) = match version {
            6.. => (
                DeleteTopicsRequest::default().with_topics(vec![DeleteTopicState::default().with_topic_id(id)]),
                Code::UnknownTopicId,
            ),
            _ => {
                (DeleteTopicsRequest::default().with_topic_names(vec![topic_name("t")]), Code::UnknownTopicOrPartition)
            }
        };
        for expected in [0, unknown.code()] {
            assert_eq!(link.call_at(version, &request).await.unwrap().responses[0].error_code, expected);
        }
    }
    broker.restart().unwrap();
    assert_eq!(client(&broker).metadata(None).await.unwrap().topics, []);
}

#[tokio::test]
async fn a_retried_batch_keeps_its_offset_across_truncation_and_restart() {
    let broker = Broker::builder().topic("t", 1).start().unwrap();
    let mut link = connect(&broker).await;
    let request = InitProducerIdRequest::default().with_transactional_id(None);
    let mut ids = Vec::new();
    for version in versions::<InitProducerIdRequest>() {
        ids.push(link.call_at(version, &request).await.unwrap().producer_id.0);
    }
    let numbered =
        |sequence| fill(BatchBuilder::new(Codec::None).producer(Producer { id: ids[0], epoch: 0 }, sequence), 1);
    for sequence in 0..6 {
        produce(&mut link, "t", numbered(sequence)).await;
    }
    client(&broker).delete_records("t", 0, KafkaOffset(6)).await.unwrap();
    broker.restart().unwrap();

    let mut link = connect(&broker).await;
    let out_of_order = (Code::OutOfOrderSequenceNumber.code(), -1, 6);
    for (sequence, expected) in [(1, (0, 1, 6)), (5, (0, 5, 6)), (0, out_of_order), (7, out_of_order), (6, (0, 6, 6))] {
        let reply = produce(&mut link, "t", numbered(sequence)).await;
        assert_eq!((reply.error_code, reply.base_offset, reply.log_start_offset), expected, "sequence {sequence}");
        assert_eq!(reply.log_append_time_ms != -1, [1, 5].contains(&sequence), "Kafka gives a retry its timestamp");
    }
    let after_restart = link.call(&request).await.unwrap().producer_id.0;
    assert!(ids.is_sorted_by(|a, b| a < b) && ids.iter().all(|&id| id < after_restart));
}

#[tokio::test]
async fn the_coordinator_is_found_at_every_version() {
    let broker = Broker::builder().advertise("kafka.test:19092").start().unwrap();
    let mut link = connect(&broker).await;
    for version in versions::<FindCoordinatorRequest>() {
        let mut find = async |kind| {
            let request = FindCoordinatorRequest::default().with_key_type(kind);
            if version < 4 {
                let reply = link.call_at(version, &request.with_key("g".into())).await.unwrap();
                return (reply.error_code, reply.host.to_string(), reply.port);
            }
            let found = link
                .call_at(version, &request.with_coordinator_keys(vec!["g".into()]))
                .await
                .unwrap()
                .coordinators
                .remove(0);
            (found.error_code, found.host.to_string(), found.port)
        };
        assert_eq!(find(0).await, (0, "kafka.test".into(), 19092));
        if version >= 1 {
            assert_eq!(find(9).await, (Code::InvalidRequest.code(), String::new(), -1));
        }
    }
}
