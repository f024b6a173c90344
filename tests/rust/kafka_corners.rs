//! Corners in which a broker that plays Kafka 4.4 gives Kafka's answer, odd as it may be.

use std::time::Duration;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::describe_share_group_offsets_request::{
    DescribeShareGroupOffsetsRequestGroup, DescribeShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestTopic;
use kafka_protocol::messages::share_fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::*;
use lowmark::{Broker, KafkaVersion};
use lowmark_net::client::{Connection, text};
use lowmark_records::{BatchBuilder, Codec, KafkaOffset, Producer};

use crate::support::*;

const SERVER_ERROR: i16 = -1;
const MAX_TIMESTAMP: i64 = -3;

async fn start() -> (Broker, Connection) {
    let broker = Broker::builder().kafka_version(KafkaVersion::V4_4).topic("t", 2).start().unwrap();
    let link = connect(&broker).await;
    (broker, link)
}

/// The offset with the greatest timestamp, and the partition's size.
async fn newest_and_size(link: &mut Connection) -> (i64, i64) {
    let asked = ListOffsetsPartition::default().with_timestamp(MAX_TIMESTAMP);
    let topic = ListOffsetsTopic::default().with_name(topic_name("t")).with_partitions(vec![asked]);
    let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]);
    let newest = link.call_at(7, &request).await.unwrap().topics[0].partitions[0].offset;
    let folders = link.call_at(4, &DescribeLogDirsRequest::default().with_topics(None)).await.unwrap().results;
    let topic = folders[0].topics.iter().find(|topic| topic.name.as_str() == "t").unwrap();
    (newest, topic.partitions[0].partition_size)
}

#[tokio::test]
async fn deleted_records_keep_their_size_and_timestamp_until_retention_runs() {
    let (broker, mut link) = start().await;
    let mut builder = BatchBuilder::new(Codec::None);
    for age_ms in [20, 0, 10] {
        builder.push(now_ms() - age_ms * 1000, None, None, &[]);
    }
    let records = builder.finish();
    let size = records.len() as i64;
    produce(&mut link, "t", records).await;
    for before in [2, 3] {
        client(&broker).delete_records("t", 0, KafkaOffset(before)).await.unwrap();
        assert_eq!(newest_and_size(&mut link).await, (1, size));
    }
    broker.advance_clock(Duration::from_mins(5)).unwrap();
    assert_eq!(newest_and_size(&mut link).await, (-1, 0));
}

#[tokio::test]
async fn a_negative_fetch_size_fails_once_there_are_records() {
    let (_broker, mut link) = start().await;
    let request = fetch_request("t", 0).with_max_bytes(-1);
    assert_eq!(fetch(&mut link, &request).await.error_code, 0);
    produce(&mut link, "t", batch(1)).await;
    assert_eq!(fetch(&mut link, &request).await.error_code, SERVER_ERROR);
}

#[tokio::test]
async fn a_fetch_session_may_begin_with_no_partitions() {
    let (_broker, mut link) = start().await;
    let id = link.call_at(12, &FetchRequest::default().with_session_epoch(0)).await.unwrap().session_id;
    let reply = link.call_at(12, &fetch_request("t", 0).with_session_id(id).with_session_epoch(1)).await.unwrap();
    assert_eq!((reply.error_code, reply.session_id, reply.responses.len()), (0, id, 1));
}

#[tokio::test]
async fn what_kafka_trips_over_is_a_server_error() {
    let (_broker, mut link) = start().await;
    let mut request = fetch_request("t", 0);
    let second = request.topics[0].partitions[0].clone().with_partition(1);
    request.topics[0].partitions.push(second);
    assert_eq!(link.call_at(13, &request).await.unwrap().error_code, SERVER_ERROR, "a zero topic id");

    let request = DescribeTopicPartitionsRequest::default().with_topics(vec![Default::default()]);
    assert_eq!(link.call_at(0, &request).await.unwrap().topics[0].error_code, SERVER_ERROR, "an empty name");

    let nameless = MetadataRequest::default().with_topics(Some(vec![MetadataRequestTopic::default().with_name(None)]));
    assert_eq!(link.call_at(13, &nameless).await.unwrap().error_code, SERVER_ERROR);

    let change = AlterableConfig::default().with_name(text("retention.ms")).with_config_operation(9);
    let topic = AlterConfigsResource::default().with_resource_type(2).with_resource_name(text("t"));
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![topic.with_configs(vec![change])]);
    assert_eq!(link.call_at(1, &request).await.unwrap().responses[0].error_code, SERVER_ERROR);

    let topic = DescribeShareGroupOffsetsRequestTopic::default().with_topic_name(topic_name("t"));
    let group = DescribeShareGroupOffsetsRequestGroup::default().with_group_id(text("g"));
    let group = group.with_topics(Some(vec![topic.with_partitions(vec![-1])]));
    let request = DescribeShareGroupOffsetsRequest::default().with_groups(vec![group]);
    assert_eq!(link.call_at(0, &request).await.unwrap().groups[0].error_code, SERVER_ERROR);
}

#[tokio::test]
async fn null_records_get_no_answer_and_nothing_of_their_request_is_appended() {
    let (broker, mut link) = start().await;
    let mut request = produce_request("t", batch(1));
    let null = request.topic_data[0].partition_data[0].clone().with_index(1).with_records(None);
    request.topic_data[0].partition_data.push(null);
    assert!(link.call_at(11, &request).await.is_err());
    assert_eq!(fetch(&mut connect(&broker).await, &fetch_request("t", 0)).await.high_watermark, 0);
}

#[tokio::test]
async fn a_commit_echoes_a_topic_without_partitions_only_if_it_is_unknown() {
    let (_broker, mut link) = start().await;
    let topics = ["t", "missing"].map(|name| OffsetCommitRequestTopic::default().with_name(topic_name(name)));
    let request = OffsetCommitRequest::default().with_group_id(text("g")).with_topics(topics.into());
    let reply = link.call_at(8, &request).await.unwrap();
    assert_eq!(reply.topics.iter().map(|topic| topic.name.as_str()).collect::<Vec<_>>(), ["missing"]);
}

/// Sends a transactional record under each id and sequence, and gives the error codes.
async fn write_in_transaction<const N: usize>(writes: [(&str, i32); N]) -> Vec<i16> {
    let (_broker, mut link) = start().await;
    let init = InitProducerIdRequest::default().with_transactional_id(Some(text("tx")));
    let reply = link.call(&init.with_transaction_timeout_ms(60_000)).await.unwrap();
    let producer = Producer { id: reply.producer_id.0, epoch: reply.producer_epoch };
    let mut codes = Vec::new();
    for (id, sequence) in writes {
        let records = fill(BatchBuilder::new(Codec::None).producer(producer, sequence).transactional(), 1);
        let request = produce_request("t", records).with_transactional_id(Some(text(id)));
        codes.push(link.call_at(12, &request).await.unwrap().responses[0].partition_responses[0].error_code);
    }
    codes
}

#[tokio::test]
async fn only_the_first_write_to_a_partition_must_name_its_transactional_id() {
    let codes = write_in_transaction([("other", 0), ("tx", 0), ("other", 1)]).await;
    assert_eq!(codes, [Code::InvalidProducerIdMapping.code(), 0, 0]);
}

#[tokio::test]
async fn no_batch_overtakes_one_that_was_refused_for_lack_of_a_transaction() {
    let (_broker, mut link) = start().await;
    let producer = Producer { id: 7, epoch: 0 };
    let builder = |sequence| BatchBuilder::new(Codec::None).producer(producer, sequence);
    let written = fill(builder(1), 1);
    produce(&mut link, "t", written.clone()).await;
    let request = produce_request("t", fill(builder(0).transactional(), 1)).with_transactional_id(Some(text("tx")));
    assert_ne!(link.call_at(11, &request).await.unwrap().responses[0].partition_responses[0].error_code, 0);
    assert_eq!(produce(&mut link, "t", fill(builder(2), 1)).await.error_code, Code::OutOfOrderSequenceNumber.code());
    assert_eq!(produce(&mut link, "t", written).await.error_code, 0, "a retry is still recognised");
}

#[tokio::test]
async fn an_epoch_that_the_log_knows_to_be_old_is_refused_before_the_coordinator_is_asked() {
    let (_broker, mut link) = start().await;
    let builder = |epoch| BatchBuilder::new(Codec::None).producer(Producer { id: 7, epoch }, 0);
    produce(&mut link, "t", fill(builder(1), 1)).await;
    let request = produce_request("t", fill(builder(0).transactional(), 1)).with_transactional_id(Some(text("tx")));
    let reply = link.call_at(11, &request).await.unwrap();
    assert_eq!(reply.responses[0].partition_responses[0].error_code, Code::InvalidProducerEpoch.code());
}

#[tokio::test]
async fn a_share_fetch_lists_a_partition_without_records_only_when_it_is_news() {
    let (broker, mut link) = start().await;
    let topic_id = client(&broker).metadata(None).await.unwrap().topic("t").unwrap().id;
    let request = |epoch, index| {
        let partition = FetchPartition::default().with_partition_index(index);
        ShareFetchRequest::default()
            .with_group_id(Some(text("g")))
            .with_member_id(Some(text("m")))
            .with_share_session_epoch(epoch)
            .with_max_records(1)
            .with_topics(vec![FetchTopic::default().with_topic_id(topic_id).with_partitions(vec![partition])])
    };
    let listed = |reply: ShareFetchResponse| -> Vec<_> {
        let partitions = reply.responses.into_iter().flat_map(|topic| topic.partitions);
        partitions.map(|answer| (answer.partition_index, answer.error_code)).collect()
    };
    assert_eq!(listed(link.call_at(1, &request(0, 0)).await.unwrap()), [(0, SERVER_ERROR)], "nobody has joined");

    let join = ShareGroupHeartbeatRequest::default().with_group_id(text("g")).with_member_id(text("m"));
    link.call_at(1, &join.with_subscribed_topic_names(Some(vec![topic_name("t")]))).await.unwrap();
    assert_eq!(listed(link.call_at(1, &request(1, 0)).await.unwrap()), [(0, 0)], "its error is over");
    assert_eq!(listed(link.call_at(1, &request(2, 1)).await.unwrap()), [(1, 0)], "it is new to the session");
    assert_eq!(listed(link.call_at(1, &request(3, 1)).await.unwrap()), []);
    assert_eq!(listed(link.call_at(1, &request(0, 0).with_max_records(0)).await.unwrap()), []);
}
