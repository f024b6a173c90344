//! What every request goes through: refusals by key, the journal's fields, and the rules that depend on them.

use std::time::Duration;

use kafka_protocol::messages::fetch_request::{FetchPartition, ForgottenTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    DescribeGroupsRequest, FetchRequest, FetchResponse, HeartbeatRequest, InitProducerIdRequest, JoinGroupRequest,
    MetadataRequest, join_group_request,
};
use lowmark::{Batch, Broker, Fault, JournalEntry, KafkaVersion};
use lowmark_lab::{Event, Outcome};
use lowmark_net::client::{Connection, text};
use lowmark_net::http::{HttpClient, Method};
use lowmark_net::security::ClientSecurity;

use crate::support::{batch, connect, fetch, fetch_request, produce, produce_request, topic_name};

const PATIENCE: Duration = Duration::from_secs(60);

async fn start() -> (Broker, Connection) {
    let broker = Broker::builder().topic("t", 2).start().unwrap();
    let link = connect(&broker).await;
    (broker, link)
}

fn entries(broker: &Broker, api: &str) -> Vec<JournalEntry> {
    broker.requests().unwrap().into_iter().filter(|entry| entry.api == api).collect()
}

fn fetch_partitions(count: i32) -> FetchRequest {
    let mut request = fetch_request("t", 0);
    let partition = |index| FetchPartition::default().with_partition(index).with_partition_max_bytes(1 << 20);
    request.topics[0].partitions = (0..count).map(partition).collect();
    request
}

#[tokio::test]
async fn answers_and_refusals_meet_their_resources_by_key() {
    let (broker, mut link) = start().await;
    broker.add_fault(Fault::error("Metadata", "LEADER_NOT_AVAILABLE").topic("ref*d")).unwrap();
    let topics = ["t", "t", "refused", "missing", "missing"];
    let topics = topics.map(|name| MetadataRequestTopic::default().with_name(Some(topic_name(name))));
    let request = MetadataRequest::default().with_allow_auto_topic_creation(false).with_topics(Some(topics.into()));
    let reply = link.call(&request).await.unwrap();
    assert!(reply.topics.iter().map(|topic| topic.error_code).eq([0, 5, 3]));

    let errors: Vec<_> =
        entries(&broker, "Metadata").into_iter().map(|entry| entry.error.unwrap_or_default()).collect();
    assert_eq!(errors, ["", "", "LEADER_NOT_AVAILABLE", "UNKNOWN_TOPIC_OR_PARTITION", "UNKNOWN_TOPIC_OR_PARTITION"]);
}

#[tokio::test]
async fn the_journal_has_the_offsets_that_were_appended_and_served() {
    let (broker, mut link) = start().await;
    for _ in 0..3 {
        produce(&mut link, "t", batch(3)).await;
    }
    fetch(&mut link, &fetch_request("t", 4).with_isolation_level(1)).await;
    fetch(&mut link, &fetch_request("t", 4).with_max_bytes(1)).await;
    broker.add_fault(Fault::one_batch("Fetch")).unwrap();
    fetch(&mut link, &fetch_request("t", 1)).await;
    fetch(&mut link, &fetch_request("t", 9)).await;

    let appended = entries(&broker, "Produce").remove(1);
    assert_eq!((appended.offsets, appended.acks, appended.applied), (Some(3..6), Some(-1), true));
    let reads = entries(&broker, "Fetch");
    assert!(reads.iter().map(|read| read.offsets.clone()).eq([Some(4..9), Some(4..6), Some(1..3), None]));
    assert_eq!(reads[0].isolation_level.as_deref(), Some("read_committed"));
    assert_eq!(reads[0].connection, appended.connection);
}

#[tokio::test]
async fn the_journal_has_the_member_and_the_producer_that_were_answered() {
    let (broker, mut link) = start().await;
    let protocol = join_group_request::JoinGroupRequestProtocol::default().with_name(text("range"));
    let join = JoinGroupRequest::default().with_group_id(text("g")).with_session_timeout_ms(10_000);
    let joined = link.call_at(3, &join.with_protocol_type(text("other")).with_protocols(vec![protocol])).await.unwrap();
    let entry = entries(&broker, "JoinGroup").remove(0);
    assert_eq!(
        (entry.group.as_deref(), entry.member.as_deref(), entry.generation),
        (Some("g"), Some(&*joined.member_id), Some(1))
    );

    let init = InitProducerIdRequest::default().with_transactional_id(Some(text("x")));
    let producer = link.call(&init.with_transaction_timeout_ms(10_000)).await.unwrap();
    let entry = entries(&broker, "InitProducerId").remove(0);
    assert_eq!((entry.transactional_id.as_deref(), entry.producer_id), (Some("x"), Some(producer.producer_id.0)));
}

#[tokio::test]
async fn a_rule_for_a_group_or_a_transactional_id_spares_the_others() {
    let (broker, mut link) = start().await;
    broker.add_fault(Fault::error("*", "NOT_COORDINATOR").group("bill-*").times(0)).unwrap();
    broker.add_fault(Fault::error("Init*", "PRODUCER_FENCED").transactional_id("*-1").times(0)).unwrap();
    for (name, heartbeat_error, init_error) in [("bill-1", 16, 90), ("ship-2", 25, 0)] {
        let heartbeat = HeartbeatRequest::default().with_group_id(text(name));
        assert_eq!(link.call(&heartbeat).await.unwrap().error_code, heartbeat_error);
        let init = InitProducerIdRequest::default().with_transactional_id(Some(text(name)));
        assert_eq!(link.call(&init.with_transaction_timeout_ms(10_000)).await.unwrap().error_code, init_error);
    }
    let describe = DescribeGroupsRequest::default().with_groups(vec![text("bill-1"), text("ship-2")]);
    assert!(link.call_at(5, &describe).await.unwrap().groups.iter().map(|group| group.error_code).eq([16, 0]));
    assert_eq!(produce(&mut link, "t", batch(1)).await.error_code, 0);
    assert!(broker.add_fault(Fault::hold("Fetch").group("g")).is_err());
}

#[tokio::test]
async fn an_error_after_the_write_leaves_the_records_in_the_log() {
    let (broker, mut link) = start().await;
    for fault in [Fault::error("Produce", 7), Fault::error("Produce", 7).topic("t")] {
        broker.add_fault(fault.after_read()).unwrap();
        let answer = produce(&mut link, "t", batch(2)).await;
        assert_eq!((answer.error_code, answer.base_offset), (7, -1));
    }
    assert_eq!(broker.offsets("t", 0).unwrap().end, 4);
    let entry = entries(&broker, "Produce").remove(1);
    assert_eq!((entry.error.as_deref(), entry.applied, entry.offsets), (Some("REQUEST_TIMED_OUT"), true, Some(2..4)));
}

#[tokio::test]
async fn a_share_picks_the_same_requests_for_the_same_seed() {
    let (broker, mut link) = start().await;
    let mut runs = Vec::new();
    for seed in [1, 1, 2] {
        let id = broker.add_fault(Fault::error("Fetch", 6).share(0.25, seed)).unwrap();
        let mut codes = Vec::new();
        for _ in 0..100 {
            codes.push(fetch(&mut link, &fetch_request("t", 0)).await.error_code);
        }
        assert!((10..40).contains(&broker.remove_fault(id).unwrap()));
        runs.push(codes);
    }
    assert!(runs[0] == runs[1] && runs[1] != runs[2]);
}

#[tokio::test]
async fn a_held_request_is_listed_and_can_be_dropped() {
    let (broker, mut link) = start().await;
    let admin = HttpClient::new(&broker.admin_url(), ClientSecurity::default());
    let mut events = broker.lab().unwrap().faults().journal().subscribe();
    broker.add_fault(Fault::hold("Produce")).unwrap();
    let ticket = link.send(11, &produce_request("t", batch(1))).await.unwrap();
    let held = admin.get("/v1/requests/waiting?outcome=held&topic=t&wait_count=1").await.unwrap();
    assert_eq!(held[0]["api"], "Produce");
    assert_eq!(admin.get("/v1/requests/waiting?outcome=parked").await.unwrap().to_string(), "[]");

    admin.delete("/v1/faults?drop=true").await.unwrap();
    assert!(link.receive(ticket).await.is_err());
    assert!(matches!(events.recv().await, Some(Event::Held(_))));
    assert!(
        matches!(events.recv().await, Some(Event::Finished(entry)) if entry.outcome == Outcome::Dropped && !entry.applied)
    );
    assert!(matches!(events.recv().await, Some(Event::Closed { .. })));
    assert_eq!((broker.offsets("t", 0).unwrap().end, broker.waiting_requests().unwrap().len()), (0, 0));
}

#[tokio::test]
async fn a_subscriber_hears_more_than_the_journal_keeps() {
    let (broker, mut link) = start().await;
    let mut events = broker.lab().unwrap().faults().journal().subscribe();
    link.call_at(12, &fetch_partitions(9000)).await.unwrap();
    for index in 0..9000 {
        assert!(matches!(events.try_recv(), Ok(Event::Finished(entry)) if entry.partition == Some(index)));
    }
}

#[tokio::test]
async fn rules_fail_cut_off_and_hold_the_registry() {
    let (broker, _) = start().await;
    let registry = HttpClient::new(&broker.registry_url(), ClientSecurity::default());
    let status =
        async || registry.request(Method::GET, "/subjects", None).await.map(|reply| reply.status.as_u16()).ok();
    let cut_off_clients = broker.add_fault(Fault::disconnect("*").times(0)).unwrap();
    broker.add_fault(Fault::registry_error(503)).unwrap();
    assert_eq!([status().await, status().await], [Some(503), Some(200)]);
    assert_eq!(broker.remove_fault(cut_off_clients).unwrap(), 0);

    let id = broker.add_fault(Fault::disconnect("registry").times(0)).unwrap();
    assert_eq!(status().await, None);
    broker.remove_fault(id).unwrap();

    let id = broker.add_fault(Fault::hold("registry")).unwrap();
    let admin = HttpClient::new(&broker.admin_url(), ClientSecurity::default());
    let release = async {
        admin.get("/v1/requests/waiting?api=registry&wait_count=1").await.unwrap();
        broker.remove_fault(id).unwrap()
    };
    assert_eq!(tokio::join!(status(), release), (Some(200), 1));
}

#[tokio::test]
async fn parked_fetches_count_against_the_budget_and_one_that_finds_it_full_is_answered_at_once() {
    let broker = Broker::builder().topic("t", 200).set("queued.max.request.bytes", 400_000).start().unwrap();
    let (mut first, mut second) = (connect(&broker).await, connect(&broker).await);
    let request = fetch_partitions(200).with_max_wait_ms(i32::MAX);
    first.send(12, &request).await.unwrap();
    assert!(broker.wait_for_long_poll("t", 0, PATIENCE).unwrap());
    assert_eq!(second.call_at(12, &request).await.unwrap().responses[0].partitions.len(), 200);
}

fn answered(reply: &FetchResponse) -> Vec<(i32, i16)> {
    reply
        .responses
        .iter()
        .flat_map(|topic| &topic.partitions)
        .map(|data| (data.partition_index, data.error_code))
        .collect()
}

#[tokio::test]
async fn a_session_answers_only_news_while_rules_and_the_journal_see_every_partition() {
    let broker = Broker::builder().kafka_version(KafkaVersion::V4_4).topic("t", 3).start().unwrap();
    let mut link = connect(&broker).await;
    let full = link.call_at(12, &fetch_partitions(3).with_session_epoch(0)).await.unwrap();
    assert_eq!(answered(&full), [(0, 0), (1, 0), (2, 0)]);
    let next = |epoch| FetchRequest::default().with_session_id(full.session_id).with_session_epoch(epoch);

    let quiet = link.call_at(12, &next(1)).await.unwrap();
    assert_eq!((quiet.session_id, answered(&quiet), entries(&broker, "Fetch").len()), (full.session_id, vec![], 6));

    let ticket = link.send(12, &next(2).with_min_bytes(1).with_max_wait_ms(i32::MAX)).await.unwrap();
    assert!(broker.wait_for_long_poll("t", 1, PATIENCE).unwrap());
    broker.append("t", 1, Batch::count(1)).unwrap();
    assert_eq!(answered(&link.receive(ticket).await.unwrap()), [(1, 0)]);

    broker.add_fault(Fault::error("Fetch", 6).topic("t").partition(2)).unwrap();
    let forgotten = ForgottenTopic::default().with_topic(topic_name("t")).with_partitions(vec![1]);
    let reply = link.call_at(12, &next(3).with_forgotten_topics_data(vec![forgotten])).await.unwrap();
    assert_eq!(answered(&reply), [(2, 6)]);

    broker.add_fault(Fault::throttle("Fetch", Duration::from_millis(1))).unwrap();
    let throttled = link.call_at(12, &next(4)).await.unwrap();
    assert_eq!((throttled.session_id, answered(&throttled)), (full.session_id, vec![]));
    assert_eq!(answered(&link.call_at(12, &next(5)).await.unwrap()), [(2, 0)]);

    assert_eq!(link.call_at(12, &next(5)).await.unwrap().error_code, 71);
    assert_eq!(link.call_at(13, &next(6)).await.unwrap().error_code, 106);
    assert_eq!(link.call_at(12, &next(-1)).await.unwrap().session_id, 0);
    assert_eq!(link.call_at(12, &next(6)).await.unwrap().error_code, 70);
}
