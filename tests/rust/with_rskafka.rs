//! rskafka against an embedded broker. It has no consumer groups, so its reset policies are its start offsets.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures_util::StreamExt;
use lowmark::Broker;
use rskafka::chrono::DateTime;
use rskafka::client::ClientBuilder;
use rskafka::client::consumer::{StartOffset, StreamConsumer, StreamConsumerBuilder};
use rskafka::client::error::{Error, ProtocolError};
use rskafka::client::partition::{Compression, OffsetAt, PartitionClient, UnknownTopicHandling};
use rskafka::record::Record;

const TOPIC: &str = "events";
const TIMEOUT_MS: i32 = 60_000;

fn records(offsets: Range<i64>) -> Vec<Record> {
    let record = |offset: i64| Record {
        key: Some(offset.to_string().into_bytes()),
        value: Some(vec![b'x'; 100]),
        headers: BTreeMap::from([("origin".to_owned(), b"rskafka".to_vec())]),
        timestamp: DateTime::from_timestamp_millis(1_700_000_000_000 + offset).unwrap(),
    };
    offsets.map(record).collect()
}

fn start_broker() -> Broker {
    Broker::builder().set("log.retention.ms", -1).start().unwrap()
}

async fn create_topic(broker: &Broker) -> Arc<PartitionClient> {
    let client = ClientBuilder::new(vec![broker.bootstrap_servers()]).build().await.unwrap();
    client.controller_client().unwrap().create_topic(TOPIC, 1, 1, TIMEOUT_MS).await.unwrap();
    Arc::new(client.partition_client(TOPIC, 0, UnknownTopicHandling::Error).await.unwrap())
}

/// Offsets 4 to 9 remain of one batch of ten.
async fn create_truncated_topic(broker: &Broker) -> Arc<PartitionClient> {
    let partition = create_topic(broker).await;
    partition.produce(records(0..10), Compression::Gzip).await.unwrap();
    partition.delete_records(4, TIMEOUT_MS).await.unwrap();
    partition
}

fn stream(partition: &Arc<PartitionClient>, start: StartOffset) -> StreamConsumer {
    StreamConsumerBuilder::new(Arc::clone(partition), start).with_max_wait_ms(50).build()
}

async fn take(partition: &Arc<PartitionClient>, start: StartOffset, count: usize) -> Vec<Record> {
    stream(partition, start).take(count).map(|item| item.unwrap().0.record).collect().await
}

#[tokio::test]
async fn records_of_every_codec_come_back_unchanged() {
    let broker = start_broker();
    let partition = create_topic(&broker).await;
    let codecs =
        [Compression::NoCompression, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];
    let mut end = 0;
    for codec in codecs {
        let offsets = partition.produce(records(end..end + 3), codec).await.unwrap();
        assert_eq!(offsets, [end, end + 1, end + 2], "{codec:?}");
        end += 3;
    }
    assert_eq!(take(&partition, StartOffset::At(0), 15).await, records(0..15));
}

#[tokio::test]
async fn offsets_outside_a_truncated_log_are_out_of_range_across_a_restart() {
    let broker = start_broker();
    let partition = create_truncated_topic(&broker).await;
    for _ in 0..2 {
        assert_eq!(partition.get_offset(OffsetAt::Earliest).await.unwrap(), 4);
        for offset in [3, 11] {
            let error = stream(&partition, StartOffset::At(offset)).next().await.unwrap().unwrap_err();
            assert!(matches!(error, Error::ServerError { protocol_error: ProtocolError::OffsetOutOfRange, .. }));
        }
        assert_eq!(take(&partition, StartOffset::At(4), 6).await, records(4..10));
        broker.restart().unwrap();
    }
}

#[tokio::test]
async fn earliest_is_the_first_surviving_record_and_latest_is_the_end() {
    let broker = start_broker();
    let partition = create_truncated_topic(&broker).await;
    assert_eq!(take(&partition, StartOffset::Earliest, 6).await, records(4..10));
    assert_eq!(partition.get_offset(OffsetAt::Latest).await.unwrap(), 10);
}
