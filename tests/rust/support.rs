//! Requests at an exact version, and the small fixtures that most tests start from.

use bytes::Bytes;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{FetchRequest, ProduceRequest, TopicName};
use kafka_protocol::protocol::Request;
use lowmark::Broker;
use lowmark_cluster::config::Profile;
use lowmark_net::client::{Client, ClientOptions, Connection};
use lowmark_records::{BatchBuilder, Codec};

/// A connection to broker 0.
pub async fn connect(broker: &Broker) -> Connection {
    Connection::connect(&broker.kafka_addr().to_string(), &ClientOptions::default()).await.unwrap()
}

/// A client that follows leaders and retries.
pub fn client(broker: &Broker) -> Client {
    Client::new(&broker.bootstrap_servers(), ClientOptions::default())
}

/// The versions of `R` that a default broker offers and the codec has.
pub fn versions<R: Request>() -> std::ops::RangeInclusive<i16> {
    let api = lowmark_broker::supported_apis().into_iter().find(|api| api.key as i16 == R::KEY).unwrap();
    let (oldest, newest) = Profile::BLEND.api_versions(api.key, api.versions).into_inner();
    oldest.max(R::VERSIONS.min)..=newest.min(R::VERSIONS.max)
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(name.to_owned().into())
}

pub fn now_ms() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// Adds `count` records whose keys and values are their places in the batch.
pub fn fill(mut builder: BatchBuilder, count: usize) -> Bytes {
    for index in 0..count {
        let text = index.to_string();
        builder.push(now_ms(), Some(text.as_bytes()), Some(text.as_bytes()), &[]);
    }
    builder.finish()
}

pub fn batch(count: usize) -> Bytes {
    fill(BatchBuilder::new(Codec::None), count)
}

/// To partition 0, with acks=all.
pub fn produce_request(topic: &str, records: Bytes) -> ProduceRequest {
    let partition = PartitionProduceData::default().with_records(Some(records));
    let topic = TopicProduceData::default().with_name(topic_name(topic)).with_partition_data(vec![partition]);
    ProduceRequest::default().with_acks(-1).with_timeout_ms(60_000).with_topic_data(vec![topic])
}

pub async fn produce(link: &mut Connection, topic: &str, records: Bytes) -> PartitionProduceResponse {
    let mut reply = link.call_at(11, &produce_request(topic, records)).await.unwrap();
    reply.responses.remove(0).partition_responses.remove(0)
}

/// From partition 0, without waiting.
pub fn fetch_request(topic: &str, offset: i64) -> FetchRequest {
    let partition = FetchPartition::default().with_fetch_offset(offset).with_partition_max_bytes(1 << 20);
    let topic = FetchTopic::default().with_topic(topic_name(topic)).with_partitions(vec![partition]);
    FetchRequest::default().with_min_bytes(1).with_topics(vec![topic])
}

pub async fn fetch(link: &mut Connection, request: &FetchRequest) -> PartitionData {
    link.call_at(12, request).await.unwrap().responses.remove(0).partitions.remove(0)
}

/// The first and last offset of each batch in a fetch reply.
pub fn spans(data: &PartitionData) -> Vec<(i64, i64)> {
    let batches = lowmark_records::batches(data.records.as_ref().unwrap()).map(|batch| batch.unwrap().header);
    batches.map(|header| (header.base_offset.0, header.last_offset().0)).collect()
}
