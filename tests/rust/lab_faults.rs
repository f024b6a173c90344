//! Fault rules on the Kafka server, seen on the wire. `tests/test_lab.py` has the gRPC service and real clients.

use std::time::{Duration, Instant};

use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{FetchRequest, HeartbeatRequest, ListOffsetsRequest};
use lowmark::{Batch, Broker, Error, Fault, FaultId};
use lowmark_net::client::{ClientOptions, Connection};
use lowmark_records::batches;

use crate::support::{batch, connect, fetch, fetch_request, produce, produce_request, spans, topic_name};

const PATIENCE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_hours(1);

/// Partition 0 of `t` holds three batches of three records; partition 1 is empty.
async fn nine_records() -> (Broker, Connection) {
    let broker = Broker::builder().topic("t", 2).start().unwrap();
    for _ in 0..3 {
        broker.append("t", 0, Batch::count(3)).unwrap();
    }
    let link = connect(&broker).await;
    (broker, link)
}

async fn connect_as(broker: &Broker, client_id: &str) -> Connection {
    let options = ClientOptions { client_id: client_id.into(), ..ClientOptions::default() };
    Connection::connect(&broker.kafka_addr().to_string(), &options).await.unwrap()
}

async fn fetch_errors(link: &mut Connection, count: usize) -> Vec<i16> {
    let mut codes = Vec::new();
    for _ in 0..count {
        codes.push(fetch(link, &fetch_request("t", 0)).await.error_code);
    }
    codes
}

fn await_hit(broker: &Broker, id: FaultId) {
    assert_eq!(broker.wait_for_hits(id, 1, PATIENCE).unwrap(), 1);
}

fn end(broker: &Broker) -> i64 {
    broker.offsets("t", 0).unwrap().end
}

fn both_partitions() -> FetchRequest {
    let mut request = fetch_request("t", 0);
    request.topics[0].partitions.push(FetchPartition::default().with_partition(1).with_partition_max_bytes(1 << 20));
    request
}

#[tokio::test]
async fn an_injected_error_applies_nothing_and_is_in_the_journal() {
    let (broker, mut link) = nine_records().await;
    let id = broker.add_fault(Fault::error("Produce", "NOT_ENOUGH_REPLICAS")).unwrap();
    assert_eq!(produce(&mut link, "t", batch(1)).await.error_code, 19);
    assert_eq!(produce(&mut link, "t", batch(1)).await.base_offset, 9);

    let produced = broker.requests().unwrap().into_iter().filter(|entry| entry.api == "Produce");
    let seen: Vec<_> = produced.map(|entry| (entry.version, entry.offset, entry.error, entry.fault)).collect();
    assert_eq!(seen, [(Some(11), None, Some("NOT_ENOUGH_REPLICAS".into()), Some(id)), (Some(11), Some(9), None, None)]);
}

#[tokio::test]
async fn skip_and_times_choose_the_requests() {
    let (broker, mut link) = nine_records().await;
    let id = broker.add_fault(Fault::error("Fetch", 6).skip(1).times(2)).unwrap();
    assert_eq!(fetch_errors(&mut link, 4).await, [0, 6, 6, 0]);
    assert_eq!(broker.hits(id).unwrap(), 2);

    let id = broker.add_fault(Fault::error("Fetch", 1).times(0)).unwrap();
    assert_eq!(fetch_errors(&mut link, 3).await, [1, 1, 1]);
    assert_eq!(broker.remove_fault(id).unwrap(), 3);
    assert_eq!(fetch_errors(&mut link, 1).await, [0]);
    assert!(matches!(broker.hits(id), Err(Error::NotFound(_))));
}

#[tokio::test]
async fn rules_with_one_action_queue_and_different_actions_combine() {
    let (broker, mut link) = nine_records().await;
    for fault in
        [Fault::error("Fetch", 6), Fault::error("Fetch", 74), Fault::truncate("Fetch", 3), Fault::one_batch("Fetch")]
    {
        broker.add_fault(fault).unwrap();
    }
    assert_eq!(fetch_errors(&mut link, 2).await, [6, 74]);
    let data = fetch(&mut link, &fetch_request("t", 3)).await;
    assert_eq!((data.log_start_offset, spans(&data)), (3, vec![(3, 5)]));
}

#[tokio::test]
async fn a_rule_for_one_partition_leaves_the_others_alone() {
    let (broker, mut link) = nine_records().await;
    let other_topic = broker.add_fault(Fault::error("Fetch", 1).topic("u")).unwrap();
    broker.add_fault(Fault::error("Fetch", 6).topic("t").partition(1)).unwrap();
    let partitions = link.call_at(12, &both_partitions()).await.unwrap().responses.remove(0).partitions;
    assert_eq!((partitions[0].error_code, spans(&partitions[0]).len(), partitions[1].error_code), (0, 3, 6));
    assert_eq!(broker.hits(other_topic).unwrap(), 0);
}

#[tokio::test]
async fn client_id_and_broker_narrow_a_rule() {
    let broker = Broker::builder().brokers(2).topic("t", 1).start().unwrap();
    let elsewhere = broker.add_fault(Fault::error("Fetch", 1).broker(1)).unwrap();
    broker.add_fault(Fault::error("Fetch", 7).client_id("victim").broker(0)).unwrap();
    assert_eq!(fetch_errors(&mut connect_as(&broker, "bystander").await, 1).await, [0]);
    assert_eq!(fetch_errors(&mut connect_as(&broker, "victim").await, 1).await, [7]);
    assert_eq!(broker.hits(elsewhere).unwrap(), 0);
}

#[tokio::test]
async fn the_registry_matches_only_a_rule_that_names_its_topic() {
    let (broker, _) = nine_records().await;
    let mut link = connect_as(&broker, "lowmark-registry").await;
    broker.add_fault(Fault::error("Fetch", 1).times(0)).unwrap();
    assert_eq!(fetch_errors(&mut link, 1).await, [0]);
    broker.add_fault(Fault::error("Fetch", 6).topic("t")).unwrap();
    assert_eq!(fetch_errors(&mut link, 1).await, [6]);
}

#[tokio::test]
async fn a_delay_postpones_the_request_until_it_is_over_or_removed() {
    let (broker, mut link) = nine_records().await;
    broker.add_fault(Fault::delay("Produce", Duration::from_millis(50))).unwrap();
    let began = Instant::now();
    assert_eq!(produce(&mut link, "t", batch(1)).await.base_offset, 9);
    assert!(began.elapsed() >= Duration::from_millis(50));

    let id = broker.add_fault(Fault::delay("Produce", HOUR)).unwrap();
    let ticket = link.send(11, &produce_request("t", batch(1))).await.unwrap();
    await_hit(&broker, id);
    assert_eq!(end(&broker), 10);
    broker.clear_faults().unwrap();
    link.receive(ticket).await.unwrap();
    assert_eq!(end(&broker), 11);
}

#[tokio::test]
async fn a_throttle_is_reported_and_mutes_the_connection() {
    let (broker, mut link) = nine_records().await;
    broker.add_fault(Fault::throttle("Fetch", Duration::from_millis(50))).unwrap();
    let began = Instant::now();
    assert_eq!(link.call_at(12, &fetch_request("t", 0)).await.unwrap().throttle_time_ms, 50);
    assert_eq!(link.call_at(12, &fetch_request("t", 0)).await.unwrap().throttle_time_ms, 0);
    assert!(began.elapsed() >= Duration::from_millis(50));
}

#[tokio::test]
async fn disconnect_closes_before_applying_and_lose_reply_after() {
    for (fault, expected_end) in [(Fault::disconnect("Produce"), 9), (Fault::lose_reply("Produce"), 10)] {
        let (broker, mut link) = nine_records().await;
        broker.add_fault(fault).unwrap();
        assert!(link.call_at(11, &produce_request("t", batch(1))).await.is_err());
        assert_eq!(end(&broker), expected_end);
    }
}

#[tokio::test]
async fn a_truncation_is_seen_by_a_fetch_held_before_its_read_but_not_after() {
    for (hold, error_code, start) in [(Fault::hold("Fetch"), 1, -1), (Fault::hold("Fetch").after_read(), 0, 0)] {
        let (broker, mut link) = nine_records().await;
        let id = broker.add_fault(hold).unwrap();
        let ticket = link.send(12, &fetch_request("t", 0)).await.unwrap();
        await_hit(&broker, id);
        broker.truncate("t", 0, 9).unwrap();
        broker.remove_fault(id).unwrap();
        let data = link.receive(ticket).await.unwrap().responses.remove(0).partitions.remove(0);
        assert_eq!((data.error_code, data.log_start_offset), (error_code, start));
        assert_eq!(spans(&data).len(), if error_code == 0 { 3 } else { 0 });
    }
}

#[tokio::test]
async fn a_truncate_rule_runs_before_or_after_the_read() {
    let (broker, mut link) = nine_records().await;
    broker.add_fault(Fault::truncate("Fetch", 2)).unwrap();
    assert_eq!(fetch_errors(&mut link, 1).await, [1]);

    broker.add_fault(Fault::truncate("ListOffsets", 7).after_read()).unwrap();
    let earliest = vec![ListOffsetsPartition::default().with_timestamp(-2)];
    let topic = ListOffsetsTopic::default().with_name(topic_name("t")).with_partitions(earliest);
    let reply = link.call_at(5, &ListOffsetsRequest::default().with_topics(vec![topic])).await.unwrap();
    assert_eq!((reply.topics[0].partitions[0].offset, broker.offsets("t", 0).unwrap().start), (2, 7));
}

#[tokio::test]
async fn a_truncate_rule_waits_for_the_log_to_reach_its_offset() {
    let (broker, mut link) = nine_records().await;
    let id = broker.add_fault(Fault::truncate("Fetch", 10)).unwrap();
    assert_eq!((fetch_errors(&mut link, 1).await, broker.hits(id).unwrap()), (vec![0], 0));
    broker.append("t", 0, Batch::count(1)).unwrap();
    assert_eq!((fetch_errors(&mut link, 1).await, broker.hits(id).unwrap()), (vec![1], 1));
}

#[tokio::test]
async fn a_request_that_names_no_partition_can_set_off_a_truncation() {
    let (broker, mut link) = nine_records().await;
    broker.add_fault(Fault::truncate("Heartbeat", 4).topic("t").partition(0)).unwrap();
    link.call(&HeartbeatRequest::default()).await.unwrap();
    assert_eq!(broker.offsets("t", 0).unwrap().start, 4);
}

#[tokio::test]
async fn restamp_start_reports_a_start_above_the_records_that_it_serves() {
    let (broker, mut link) = nine_records().await;
    broker.add_fault(Fault::restamp_start("Fetch", 7)).unwrap();
    let data = fetch(&mut link, &fetch_request("t", 0)).await;
    assert_eq!((data.log_start_offset, spans(&data)[0]), (7, (0, 2)));
    assert_eq!(fetch_errors(&mut link, 1).await, [1]);
}

#[tokio::test]
async fn one_batch_may_add_a_cut_off_piece_of_the_next() {
    let (broker, mut link) = nine_records().await;
    let all = fetch(&mut link, &fetch_request("t", 0)).await.records.unwrap();
    let batch_bytes = all.len() / 3;
    for (fault, bytes) in
        [(Fault::one_batch("Fetch"), batch_bytes), (Fault::one_batch("Fetch").partial(), batch_bytes * 3 / 2)]
    {
        broker.add_fault(fault).unwrap();
        assert_eq!(fetch(&mut link, &fetch_request("t", 0)).await.records.unwrap(), all[..bytes]);
        assert_eq!(broker.requests().unwrap().last().unwrap().bytes, bytes as u64);
    }
}

#[tokio::test]
async fn corrupt_flips_one_bit_of_the_reply_and_none_of_the_log() {
    let (broker, mut link) = nine_records().await;
    broker.append("t", 0, Batch::count(3).codec(lowmark::Codec::Gzip)).unwrap();
    for offset in [0, 9] {
        broker.add_fault(Fault::corrupt("Fetch")).unwrap();
        let spoiled = fetch(&mut link, &fetch_request("t", offset)).await.records.unwrap();
        let sound = fetch(&mut link, &fetch_request("t", offset)).await.records.unwrap();
        assert_eq!(spoiled.iter().zip(&sound).map(|(a, b)| (a ^ b).count_ones()).sum::<u32>(), 1);
        assert!(batches(&spoiled).next().unwrap().unwrap().verify_checksum().is_err());
        assert!(batches(&sound).all(|batch| batch.unwrap().verify_checksum().is_ok()));
    }
}

#[tokio::test]
async fn a_shaping_rule_counts_no_hit_without_records() {
    let (broker, mut link) = nine_records().await;
    for fault in [Fault::corrupt("Fetch"), Fault::one_batch("Fetch"), Fault::restamp_start("Fetch", 1)] {
        let id = broker.add_fault(fault).unwrap();
        fetch(&mut link, &fetch_request("t", 9)).await;
        assert_eq!(broker.wait_for_hits(id, 1, Duration::from_millis(1)).unwrap(), 0);
        fetch(&mut link, &fetch_request("t", 6)).await;
        assert_eq!(broker.remove_fault(id).unwrap(), 1);
    }
}

#[tokio::test]
async fn a_long_poll_can_be_awaited_and_a_truncation_wakes_it() {
    let (broker, mut link) = nine_records().await;
    assert!(!broker.wait_for_long_poll("t", 0, Duration::ZERO).unwrap());
    let ticket =
        link.send(12, &fetch_request("t", 0).with_min_bytes(1 << 20).with_max_wait_ms(i32::MAX)).await.unwrap();
    assert!(broker.wait_for_long_poll("t", 0, PATIENCE).unwrap());
    assert!(!broker.wait_for_long_poll("t", 1, Duration::ZERO).unwrap());
    broker.truncate("t", 0, 1).unwrap();
    assert_eq!(link.receive(ticket).await.unwrap().responses[0].partitions[0].error_code, 1);
    assert!(!broker.wait_for_long_poll("t", 0, Duration::ZERO).unwrap());
}

#[tokio::test]
async fn the_journal_keeps_the_newest_entries_and_cuts_long_names() {
    let (broker, mut link) = nine_records().await;
    let mut request = fetch_request(&"x".repeat(1000), 0);
    request.topics[0].partitions = (0..9000).map(|index| FetchPartition::default().with_partition(index)).collect();
    link.call_at(12, &request).await.unwrap();
    let journal = broker.requests().unwrap();
    assert_eq!((journal.len(), journal[8191].partition, journal[8191].seq - journal[0].seq), (8192, Some(8999), 8191));
    assert_eq!(journal[0].topic.as_ref().unwrap().len(), 255);
}

#[tokio::test]
async fn a_broker_stops_while_it_holds_a_request() {
    let (broker, mut link) = nine_records().await;
    let id = broker.add_fault(Fault::hold("Produce")).unwrap();
    let ticket = link.send(11, &produce_request("t", batch(1))).await.unwrap();
    await_hit(&broker, id);
    broker.restart().unwrap();
    assert!(link.receive(ticket).await.is_err());
    assert_eq!((end(&broker), broker.faults().unwrap().len()), (9, 0));
}

#[test]
fn a_file_of_rules_reads_the_same_in_every_layout() {
    let (first, second) = (r#"{"api": "Fetch", "action": "hold"}"#, r#"{"api":"Produce","action":"delay","ms":5}"#);
    let loaded = |text: &str| {
        let builder = Fault::parse_all(text).unwrap().into_iter().fold(Broker::builder(), lowmark::Builder::fault);
        builder.start().unwrap().faults().unwrap().into_iter().map(|fault| fault.rule).collect::<Vec<_>>()
    };
    let plain = loaded(&format!("{first}\n{second}"));
    assert_eq!(plain.len(), 2);
    for text in [format!("\u{feff}\r\n{first}\r\n\r\n\u{a0} {second}\r\n"), format!("[\n{first},\n\t{second}\n]\n")] {
        assert_eq!(loaded(&text), plain);
    }
    assert!(loaded(" \n").is_empty());

    let error = |text: String| Fault::parse_all(&text).unwrap_err().to_string();
    assert_eq!(error(format!("[{first},\r\n\r\n {{\"api\": \"Fetch\"}}]")), "line 3: `action` is required");
    assert!(error(format!("{first}\n{{\"api\" 1}}")).starts_with("line 2: not JSON: expected `:`"));
    assert_eq!(error(format!("[{first},\n]")), "line 2: not JSON: a comma may not follow the last item (column 1)");
}
