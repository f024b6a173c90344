//! Log edits, the clock and several brokers, through the typed verbs.

use std::time::Duration;

use kafka_protocol::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kafka_protocol::messages::{
    FetchRequest, FindCoordinatorRequest, HeartbeatRequest, MetadataRequest, OffsetForLeaderEpochRequest,
};
use lowmark::{Batch, Broker, Codec, Error, Fault, Record, Transaction};
use lowmark_net::client::{ClientOptions, Connection, text};
use lowmark_records::{BatchHeader, KafkaOffset, batches, read_fetched};

use crate::support::{batch, connect, fetch, fetch_request, now_ms, produce, produce_request, spans, topic_name};

const DAY: Duration = Duration::from_hours(24);

fn brokers(count: usize) -> Broker {
    Broker::builder().brokers(count).topic("t", 1).start().unwrap()
}

async fn connect_to(broker: &Broker, id: usize) -> Option<Connection> {
    Connection::connect(&broker.kafka_addrs()[id].to_string(), &ClientOptions::default()).await.ok()
}

async fn headers(broker: &Broker) -> Vec<BatchHeader> {
    let bytes = fetch(&mut connect(broker).await, &fetch_request("t", 0)).await.records.unwrap();
    batches(&bytes).map(|batch| batch.unwrap().header).collect()
}

#[tokio::test]
async fn an_appended_batch_has_exactly_the_shape_asked_for() {
    let broker = brokers(1);
    let records = [
        Record::new().key("k").value([0xff]).header("h", "v").timestamp_ms(7),
        Record::new().tombstone(),
        Record::new(),
    ];
    let shaped = Batch::of(records).timestamp_ms(5).codec(Codec::Lz4).producer_id(70).producer_epoch(2).sequence(40);
    broker.append("t", 0, shaped).unwrap();
    assert_eq!(broker.append("t", 0, Batch::count(2).producer_id(70)).unwrap().last_offset, 4);

    let described = headers(&broker)
        .await
        .into_iter()
        .map(|h| (h.codec().unwrap().name(), h.producer_id, h.producer_epoch, h.base_sequence));
    assert_eq!(described.collect::<Vec<_>>(), [("lz4", 70, 2, 40), ("none", 70, 2, 43)]);
    let bytes = fetch(&mut connect(&broker).await, &fetch_request("t", 0)).await.records.unwrap();
    let (read, _) = read_fetched(&bytes, KafkaOffset(0), &[]).unwrap();
    let seen: Vec<_> =
        read[..3].iter().map(|r| (r.key.as_deref(), r.value.as_deref(), r.timestamp_ms, r.headers.len())).collect();
    assert_eq!(seen, [(Some(&b"k"[..]), Some(&[0xff][..]), 7, 1), (None, None, 5, 0), (None, Some(b"2"), 5, 0)]);
    assert!(matches!(broker.append("t", 0, Batch::count(1).producer_id(70).sequence(99)), Err(Error::Invalid(_))));
}

#[tokio::test]
async fn open_transactions_hold_the_stable_offset_until_each_is_ended() {
    let broker = brokers(1);
    let open = || broker.append("t", 0, Batch::count(2).transaction(Transaction::Open)).unwrap().producer_id.unwrap();
    let (first, _second) = (open(), open());
    assert!(broker.append("t", 0, Batch::marker(Transaction::Abort)).is_err(), "two are open");
    let marker = broker.append("t", 0, Batch::marker(Transaction::Abort).producer_id(first)).unwrap();
    assert_eq!((marker.marker_offset, broker.offsets("t", 0).unwrap().last_stable), (Some(4), 2));
    broker.append("t", 0, Batch::marker(Transaction::Commit)).unwrap();

    let data = fetch(&mut connect(&broker).await, &fetch_request("t", 0).with_isolation_level(1)).await;
    let aborted = data.aborted_transactions.unwrap();
    assert_eq!((data.last_stable_offset, aborted.len(), aborted[0].producer_id.0), (6, 1, first));
}

#[tokio::test]
async fn compaction_leaves_a_short_batch_and_an_empty_one() {
    let broker = Broker::builder().topic_with("t", 1, [("cleanup.policy", "compact")]).start().unwrap();
    for batch in
        [Batch::keys(["a", "b", "d"]), Batch::keys(["d", "e"]).idempotent(), Batch::keys(["d", "e"]).idempotent()]
    {
        broker.append("t", 0, batch).unwrap();
    }
    broker.compact("t", 0).unwrap();
    let left = headers(&broker).await.into_iter().map(|h| (h.base_offset.0, h.last_offset().0, h.record_count));
    assert_eq!(left.collect::<Vec<_>>(), [(0, 2, 2), (3, 4, 0), (5, 6, 2)]);
    assert_eq!(broker.truncate("t", 0, 4).unwrap(), 4, "the cleanup policy is ignored");
}

#[test]
fn a_truncation_never_moves_back_nor_past_the_end() {
    let broker = brokers(1);
    broker.append("t", 0, Batch::count(10)).unwrap();
    assert_eq!([6, 2].map(|before| broker.truncate("t", 0, before).unwrap()), [6, 6]);
    let Err(Error::OffsetOutOfRange(range)) = broker.truncate("t", 0, 11) else { panic!("it was not refused") };
    assert_eq!((range.requested, range.start, range.end), (11, 6, 10));
    assert!(matches!(broker.truncate("t", 1, 0), Err(Error::NotFound(_))));
}

#[test]
fn a_week_of_retention_passes_by_the_clock() {
    let broker = brokers(1);
    broker.append("t", 0, Batch::count(5)).unwrap();
    broker.advance_clock(6 * DAY).unwrap();
    assert_eq!(broker.offsets("t", 0).unwrap().start, 0);
    broker.advance_clock(2 * DAY).unwrap();
    assert_eq!(broker.offsets("t", 0).unwrap().start, 5);
}

#[tokio::test]
async fn a_record_written_after_an_advance_lives_its_own_week() {
    for by_client in [true, false] {
        let broker = brokers(1);
        broker.advance_clock(30 * DAY).unwrap();
        if by_client {
            produce(&mut connect(&broker).await, "t", batch(5)).await;
        } else {
            broker.append("t", 0, Batch::count(5)).unwrap();
        }
        broker.advance_clock(6 * DAY).unwrap();
        assert_eq!(broker.offsets("t", 0).unwrap().start, 0, "by a client: {by_client}");
        broker.advance_clock(2 * DAY).unwrap();
        assert_eq!(broker.offsets("t", 0).unwrap().start, 5, "by a client: {by_client}");
    }
}

#[test]
fn a_restart_does_not_undo_an_advance() {
    let broker = brokers(1);
    broker.append("t", 0, Batch::count(5).timestamp_ms(now_ms())).unwrap();
    broker.advance_clock(6 * DAY).unwrap();
    broker.restart().unwrap();
    assert_eq!(broker.offsets("t", 0).unwrap().start, 0);
    broker.advance_clock(2 * DAY).unwrap();
    assert_eq!(broker.offsets("t", 0).unwrap().start, 5);
}

#[tokio::test]
async fn capped_versions_are_neither_offered_nor_served() {
    let broker = Broker::builder().set("api.max.versions", "Fetch:11,Metadata:5").topic("t", 1).start().unwrap();
    let mut link = connect(&broker).await;
    assert_eq!((link.version_of::<FetchRequest>().unwrap(), link.version_of::<MetadataRequest>().unwrap()), (11, 5));
    assert!(link.call_at(11, &fetch_request("t", 0)).await.is_ok());
    assert!(link.call_at(12, &fetch_request("t", 0)).await.is_err());
}

#[tokio::test]
async fn the_old_leader_says_where_the_new_one_is() {
    let broker = brokers(3);
    let mut link = connect(&broker).await;
    assert_eq!(broker.move_leader("t", 0, 2).unwrap(), 1);

    let reply = link.call_at(11, &produce_request("t", batch(1))).await.unwrap();
    let answer = &reply.responses[0].partition_responses[0];
    assert_eq!((answer.error_code, answer.current_leader.leader_id.0, answer.current_leader.leader_epoch), (6, 2, 1));
    assert_eq!(reply.node_endpoints[0].port, i32::from(broker.kafka_addrs()[2].port()));
    let data = fetch(&mut link, &fetch_request("t", 0)).await;
    assert_eq!((data.error_code, data.current_leader.leader_id.0), (6, 2));
    assert_eq!(produce(&mut connect_to(&broker, 2).await.unwrap(), "t", batch(1)).await.error_code, 0);
}

#[tokio::test]
async fn an_unclean_election_ends_the_old_epoch_where_the_log_was_cut() {
    let broker = brokers(2);
    for _ in 0..3 {
        broker.append("t", 0, Batch::count(3)).unwrap();
    }
    assert!(matches!(broker.move_leader_unclean("t", 0, 1, 10), Err(Error::OffsetOutOfRange(_))));
    broker.move_leader_unclean("t", 0, 1, 4).unwrap();
    assert_eq!(broker.append("t", 0, Batch::count(9)).unwrap().base_offset, 3);

    let asked = vec![OffsetForLeaderPartition::default().with_leader_epoch(0)];
    let topics = vec![OffsetForLeaderTopic::default().with_topic(topic_name("t")).with_partitions(asked)];
    let request = OffsetForLeaderEpochRequest::default().with_topics(topics);
    let reply = connect_to(&broker, 1).await.unwrap().call(&request).await.unwrap();
    assert_eq!((reply.topics[0].partitions[0].leader_epoch, reply.topics[0].partitions[0].end_offset), (0, 3));
}

#[tokio::test]
async fn the_old_coordinator_refuses_and_names_the_new_one() {
    let broker = brokers(2);
    let mut link = connect(&broker).await;
    broker.move_coordinator(1).unwrap();
    assert_eq!(link.call(&HeartbeatRequest::default().with_group_id(text("g"))).await.unwrap().error_code, 16);
    assert_eq!(link.call_at(3, &FindCoordinatorRequest::default().with_key(text("g"))).await.unwrap().node_id.0, 1);
}

#[tokio::test]
async fn a_stopped_broker_refuses_connections_and_comes_back_without_its_leadership() {
    let broker = brokers(2);
    let (mut doomed, mut survivor) = (connect(&broker).await, connect_to(&broker, 1).await.unwrap());
    let everything = MetadataRequest::default().with_topics(None);
    broker.stop_broker(0).unwrap();
    assert!(doomed.call(&everything).await.is_err());
    assert!(connect_to(&broker, 0).await.is_none());
    assert!(matches!(broker.move_leader("t", 0, 0), Err(Error::Invalid(_))));
    let seen = survivor.call(&everything).await.unwrap();
    let partition = &seen.topics[0].partitions[0];
    assert_eq!((seen.brokers.len(), partition.leader_id.0, partition.isr_nodes.len()), (1, 1, 1));

    broker.start_broker(0).unwrap();
    let seen = connect(&broker).await.call(&everything).await.unwrap();
    let partition = &seen.topics[0].partitions[0];
    assert_eq!((seen.brokers.len(), partition.leader_id.0, partition.isr_nodes.len()), (2, 1, 2));
}

#[tokio::test]
async fn a_held_watermark_hides_records_and_withholds_full_acknowledgement() {
    let broker = brokers(2);
    let (mut writer, mut reader) = (connect(&broker).await, connect(&broker).await);
    assert_eq!(broker.hold_watermark("t", 0, true).unwrap(), 0);
    let acknowledged = async |link: &mut Connection, acks| {
        let request = produce_request("t", batch(2)).with_acks(acks).with_timeout_ms(1);
        link.call_at(11, &request).await.unwrap().responses[0].partition_responses[0].error_code
    };
    assert_eq!((acknowledged(&mut writer, 1).await, acknowledged(&mut writer, -1).await), (0, 7));
    let data = fetch(&mut reader, &fetch_request("t", 0)).await;
    assert_eq!((data.high_watermark, spans(&data)), (0, vec![]));

    let waiting = writer.send(11, &produce_request("t", batch(2))).await.unwrap();
    broker.hold_watermark("t", 0, false).unwrap();
    assert_eq!(writer.receive(waiting).await.unwrap().responses[0].partition_responses[0].base_offset, 4);
    assert_eq!(spans(&fetch(&mut reader, &fetch_request("t", 0)).await).len(), 3);
}

#[tokio::test]
async fn a_reset_is_a_fresh_start_with_the_starting_topics_and_rules() {
    let broker = Broker::builder().brokers(2).topic("t", 1).fault(Fault::error("Produce", 7)).start().unwrap();
    assert_eq!(produce(&mut connect(&broker).await, "t", batch(1)).await.error_code, 7);
    broker.append("t", 0, Batch::count(5)).unwrap();
    broker.add_fault(Fault::hold("ApiVersions")).unwrap();
    broker.stop_broker(0).unwrap();
    broker.reset().unwrap();

    assert_eq!((broker.requests().unwrap().len(), broker.faults().unwrap().len()), (0, 1));
    let mut link = connect(&broker).await;
    assert_eq!(produce(&mut link, "t", batch(1)).await.error_code, 7);
    assert_eq!(produce(&mut link, "t", batch(1)).await.base_offset, 0);
}

#[test]
fn a_data_folder_is_reset_only_by_force() {
    let folder = tempfile::tempdir().unwrap();
    let broker = Broker::builder().data_dir(folder.path()).topic("t", 1).start().unwrap();
    broker.append("t", 0, Batch::count(5)).unwrap();
    assert!(broker.reset().unwrap_err().to_string().contains("force"));
    assert_eq!(broker.offsets("t", 0).unwrap().end, 5);
    broker.force_reset().unwrap();
    broker.restart().unwrap();
    assert_eq!(broker.offsets("t", 0).unwrap().end, 0);
}
