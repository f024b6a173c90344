use lowmark_proto::grpc::{
    CreateTopicRequest, DeleteRecordsRequest, GetOffsetsRequest, Header, ProduceRequest, Record,
};
use lowmark_proto::guard::MAX_ARRAY_ELEMENTS;

use super::*;
use crate::support::batch;

impl Clients {
    async fn produce(&self, records: Vec<Record>, expected_offset: Option<i64>) -> Result<i64, Code> {
        let request = ProduceRequest { topic: TOPIC.into(), partition: 0, records, expected_offset };
        let outcome = self.log.clone().produce(request).await;
        outcome.map(|reply| reply.get_ref().base_offset).map_err(|status| status.code())
    }

    async fn delete(&self, before_offset: i64, force: bool) -> Result<Option<i64>, Status> {
        let request = DeleteRecordsRequest { topic: TOPIC.into(), partition: 0, before_offset, force };
        self.log.clone().delete_records(request).await.map(|reply| reply.get_ref().start_offset)
    }
}

#[tokio::test]
async fn records_come_back_as_written_with_null_apart_from_empty() {
    let clients = Clients::open();
    let header = |key: &str, value| Header { key: key.into(), value };
    let headers = vec![header("twice", None), header("twice", Some(Bytes::new())), header("", Some("v".into()))];
    let records = vec![
        Record { offset: 0, timestamp_ms: now_ms(), key: None, value: Some(Bytes::new()), headers },
        Record { offset: 1, timestamp_ms: -1, key: Some(vec![7; 300].into()), value: None, headers: Vec::new() },
    ];
    assert_eq!(clients.produce(records.clone(), None).await, Ok(0));
    assert_eq!(clients.consume(at(0)).await.unwrap().records, records);

    let before_ms = now_ms();
    clients.produce(vec![Record::default()], None).await.unwrap();
    assert!((before_ms..=now_ms()).contains(&clients.consume(at(2)).await.unwrap().records[0].timestamp_ms));
}

#[tokio::test]
async fn of_writers_that_expect_one_offset_exactly_one_wins() {
    let clients = Clients::open();
    let writers = (0..8).map(|_| clients.produce(vec![Record::default()], Some(0)));
    let mut outcomes = futures_util::future::join_all(writers).await;
    outcomes.sort_by_key(Result::is_err);
    assert_eq!(outcomes, [vec![Ok(0)], vec![Err(Code::Aborted); 7]].concat());
    assert_eq!(clients.produce(vec![Record::default()], Some(1)).await, Ok(1));
}

#[tokio::test]
async fn what_is_empty_or_too_large_is_refused_and_not_written() {
    let clients = Clients::open();
    let of_size = |bytes| vec![Record { value: Some(vec![0; bytes].into()), ..Record::default() }];
    let many_headers = vec![Record { headers: vec![Header::default(); MAX_ARRAY_ELEMENTS], ..Record::default() }];
    assert_eq!(clients.produce(Vec::new(), None).await, Err(Code::InvalidArgument));
    for records in [of_size(2 << 20), of_size(33 << 20), many_headers] {
        assert_eq!(clients.produce(records, None).await, Err(Code::ResourceExhausted));
    }
    assert_eq!(clients.produce(of_size(1 << 19), None).await, Ok(0));
}

#[tokio::test]
async fn deleting_follows_kafkas_rules_unless_forced() {
    let mut clients = Clients::open();
    clients.append(batch(6)).await;
    assert_eq!(clients.delete(2, false).await.unwrap(), Some(2));
    assert_eq!(clients.delete(1, false).await.unwrap(), Some(2));
    for before in [-2, 7] {
        assert_eq!(range_of(&clients.delete(before, true).await.unwrap_err()), (before, 2, 6));
    }
    clients.kafka.alter_topic_configs(TOPIC, &[("cleanup.policy", Some("compact"))]).await.unwrap();
    assert_eq!(clients.delete(3, false).await.unwrap_err().code(), Code::FailedPrecondition);
    assert_eq!(clients.delete(-1, true).await.unwrap(), Some(6));

    let _open = clients.begin("open", 2).await;
    let bounds =
        clients.log.get_offsets(GetOffsetsRequest { topic: TOPIC.into(), partition: 0 }).await.unwrap().into_inner();
    assert_eq!((bounds.start_offset, bounds.last_stable_offset, bounds.high_watermark), (Some(6), 6, 8));
}

#[tokio::test]
async fn a_topic_is_created_once_and_only_from_valid_parts() {
    let mut clients = Clients::open();
    for (topic, partitions, config, code) in [
        ("new", 3, "retention.ms", Code::Ok),
        ("new", 3, "retention.ms", Code::AlreadyExists),
        ("default", 0, "retention.ms", Code::Ok),
        ("../up", 1, "retention.ms", Code::InvalidArgument),
        ("misspelt", 1, "retension.ms", Code::InvalidArgument),
        ("huge", i32::MAX, "retention.ms", Code::InvalidArgument),
    ] {
        let request =
            CreateTopicRequest { topic: topic.into(), partitions, configs: [(config.into(), "5".into())].into() };
        assert_eq!(
            clients.log.create_topic(request).await.map_or_else(|status| status.code(), |_| Code::Ok),
            code,
            "{topic}"
        );
    }
    let topics = clients.kafka.metadata(None).await.unwrap().topics;
    let created = topics.iter().map(|topic| (topic.name.as_str(), topic.partitions.len()));
    assert_eq!(created.collect::<Vec<_>>(), [("default", 1), ("new", 3), (TOPIC, 1)]);
    let configs = clients.kafka.describe_topic_configs("new").await.unwrap();
    assert!(configs.iter().any(|entry| entry.name == "retention.ms" && entry.value.as_deref() == Some("5")));
}
