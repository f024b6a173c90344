//! The transaction coordinator, at every version that is offered.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::add_partitions_to_txn_request::{AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction};
use kafka_protocol::messages::*;
use lowmark::Broker;
use lowmark_net::client::{Connection, text};
use lowmark_records::{BatchBuilder, Codec, Producer};

use crate::support::*;

struct Writer {
    link: Connection,
    producer: Producer,
    sequence: i32,
}

fn init_request(timeout_ms: i32) -> InitProducerIdRequest {
    InitProducerIdRequest::default().with_transactional_id(Some(text("tx"))).with_transaction_timeout_ms(timeout_ms)
}

fn error(code: i16) -> Option<Code> {
    Code::try_from_code(code)
}

impl Writer {
    async fn new(broker: &Broker, timeout_ms: i32) -> Self {
        let mut link = connect(broker).await;
        let reply = link.call(&init_request(timeout_ms)).await.unwrap();
        assert_eq!(reply.error_code, 0);
        Self { link, producer: Producer { id: reply.producer_id.0, epoch: reply.producer_epoch }, sequence: 0 }
    }

    async fn add_partitions(&mut self, version: i16, partitions: &[i32]) -> Vec<Option<Code>> {
        let topics =
            vec![AddPartitionsToTxnTopic::default().with_name(topic_name("t")).with_partitions(partitions.into())];
        let Producer { id, epoch } = self.producer;
        let request = if version < 4 {
            AddPartitionsToTxnRequest::default()
                .with_v3_and_below_transactional_id(text("tx"))
                .with_v3_and_below_producer_id(id.into())
                .with_v3_and_below_producer_epoch(epoch)
                .with_v3_and_below_topics(topics)
        } else {
            let one = AddPartitionsToTxnTransaction::default().with_transactional_id(text("tx")).with_topics(topics);
            AddPartitionsToTxnRequest::default()
                .with_transactions(vec![one.with_producer_id(id.into()).with_producer_epoch(epoch)])
        };
        let reply = self.link.call_at(version, &request).await.unwrap();
        let batched = reply.results_by_transaction.into_iter().flat_map(|result| result.topic_results);
        let results = batched.chain(reply.results_by_topic_v3_and_below).flat_map(|topic| topic.results_by_partition);
        results.map(|result| error(result.partition_error_code)).collect()
    }

    async fn append(&mut self, version: i16) -> Option<Code> {
        let records = fill(BatchBuilder::new(Codec::None).producer(self.producer, self.sequence).transactional(), 2);
        let request = produce_request("t", records).with_transactional_id(Some(text("tx")));
        let code = self.link.call_at(version, &request).await.unwrap().responses[0].partition_responses[0].error_code;
        self.sequence += if code == 0 { 2 } else { 0 };
        error(code)
    }

    async fn write(&mut self) {
        assert_eq!((self.add_partitions(3, &[0]).await, self.append(9).await), (vec![None], None));
    }

    async fn end(&mut self, version: i16, commit: bool) -> Option<Code> {
        let request = EndTxnRequest::default().with_transactional_id(text("tx")).with_committed(commit);
        let request = request.with_producer_id(self.producer.id.into()).with_producer_epoch(self.producer.epoch);
        error(self.link.call_at(version, &request).await.unwrap().error_code)
    }

    /// The last stable offset, the high watermark, and where aborted transactions begin.
    async fn committed_view(&mut self, max_wait_ms: i32) -> (i64, i64, Vec<i64>) {
        let data =
            fetch(&mut self.link, &fetch_request("t", 0).with_isolation_level(1).with_max_wait_ms(max_wait_ms)).await;
        let aborted = data.aborted_transactions.unwrap().iter().map(|aborted| aborted.first_offset).collect();
        (data.last_stable_offset, data.high_watermark, aborted)
    }
}

fn start() -> Broker {
    Broker::builder().topic("t", 1).set("fsync", "always").start().unwrap()
}

#[tokio::test]
async fn adding_and_ending_work_at_every_version() {
    let broker = start();
    let mut writer = Writer::new(&broker, 60_000).await;
    assert_eq!(writer.end(3, true).await, Some(Code::InvalidTxnState), "nothing was begun");
    for version in versions::<AddPartitionsToTxnRequest>() {
        let unknown = [Some(Code::OperationNotAttempted), Some(Code::UnknownTopicOrPartition)];
        assert_eq!(writer.add_partitions(version, &[0, 9]).await, unknown);
        assert_eq!(writer.append(10).await, Some(Code::InvalidTxnState));
        assert_eq!(writer.append(11).await, Some(Code::TransactionAbortable));
        assert_eq!((writer.add_partitions(version, &[0]).await, writer.append(11).await), (vec![None], None));

        let (version, commit) = (version.min(*versions::<EndTxnRequest>().end()), version % 2 == 0);
        assert_eq!(writer.end(version, commit).await, None);
        assert_eq!(writer.end(version, commit).await, None, "a retry");
        assert_eq!(writer.end(version, !commit).await, Some(Code::InvalidTxnState));
    }
    assert_eq!(writer.committed_view(0).await, (18, 18, vec![3, 9, 15]));
}

#[tokio::test]
async fn a_fenced_producer_is_told_so_in_the_words_of_its_version() {
    let broker = start();
    let mut old = Writer::new(&broker, 60_000).await;
    old.write().await;
    let mut new = Writer::new(&broker, 60_000).await;
    assert_eq!(new.producer, Producer { epoch: 2, ..old.producer });
    assert_eq!(new.committed_view(0).await, (3, 3, vec![0]));

    assert_eq!(old.append(9).await, Some(Code::InvalidProducerEpoch));
    for version in versions::<AddOffsetsToTxnRequest>() {
        let fenced = Some(if version >= 2 { Code::ProducerFenced } else { Code::InvalidProducerEpoch });
        assert_eq!((old.end(version, true).await, old.add_partitions(version, &[0]).await), (fenced, vec![fenced]));
        for (Producer { id, epoch }, expected) in [(old.producer, fenced), (new.producer, None)] {
            let request = AddOffsetsToTxnRequest::default().with_transactional_id(text("tx")).with_group_id(text("g"));
            let reply =
                new.link.call_at(version, &request.with_producer_id(id.into()).with_producer_epoch(epoch)).await;
            assert_eq!(error(reply.unwrap().error_code), expected);
        }
    }
}

#[tokio::test]
async fn a_producer_may_bump_its_own_epoch_and_retry_the_bump() {
    let broker = start();
    let Writer { mut link, producer, .. } = Writer::new(&broker, 60_000).await;
    let mut bump = async |epoch| {
        let request = init_request(60_000).with_producer_id(producer.id.into()).with_producer_epoch(epoch);
        let reply = link.call(&request).await.unwrap();
        (error(reply.error_code), reply.producer_epoch)
    };
    assert_eq!([bump(0).await, bump(0).await, bump(1).await], [(None, 1), (None, 1), (None, 2)]);
    assert_eq!(bump(0).await, (Some(Code::ProducerFenced), -1));
    let too_long = link.call(&init_request(i32::MAX)).await.unwrap();
    assert_eq!(error(too_long.error_code), Some(Code::InvalidTransactionTimeout));
}

#[tokio::test]
async fn an_open_transaction_survives_a_restart_and_can_be_committed() {
    let broker = start();
    let mut writer = Writer::new(&broker, 600_000).await;
    writer.write().await;
    broker.restart().unwrap();
    writer.link = connect(&broker).await;
    assert_eq!(writer.committed_view(0).await, (0, 2, vec![]));
    assert_eq!((writer.append(9).await, writer.end(3, true).await), (None, None));
    assert_eq!(writer.committed_view(0).await, (5, 5, vec![]));
}

#[tokio::test]
async fn transactions_are_described_and_listed() {
    let broker = start();
    let mut writer = Writer::new(&broker, 60_000).await;
    writer.write().await;
    let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![text("tx"), text("other")]);
    let states = writer.link.call(&request).await.unwrap().transaction_states;
    let (open, topic) = (&states[0], &states[0].topics[0]);
    assert_eq!((open.transaction_state.as_str(), open.transaction_timeout_ms), ("Ongoing", 60_000));
    assert_eq!((topic.topic.as_str(), &topic.partitions[..]), ("t", &[0][..]));
    assert_eq!(error(states[1].error_code), Some(Code::TransactionalIdNotFound));

    let all = ListTransactionsRequest::default;
    let cases = [
        (0, all(), 1),
        (0, all().with_state_filters(vec!["Ongoing".into(), "Bogus".into()]), 1),
        (0, all().with_state_filters(vec!["Empty".into()]), 0),
        (0, all().with_producer_id_filters(vec![(writer.producer.id + 1).into()]), 0),
        (1, all().with_duration_filter(3_600_000), 0),
        (2, all().with_transactional_id_pattern(Some("t.".into())), 1),
        (2, all().with_transactional_id_pattern(Some("t".into())), 0),
    ];
    for (oldest, request, count) in cases {
        for version in oldest..=*versions::<ListTransactionsRequest>().end() {
            let reply = writer.link.call_at(version, &request).await.unwrap();
            assert_eq!(reply.transaction_states.len(), count, "{request:?}");
            assert_eq!(reply.unknown_state_filters, request.state_filters.get(1..).unwrap_or_default());
        }
    }
    let unbalanced = writer.link.call_at(2, &all().with_transactional_id_pattern(Some(")(".into()))).await.unwrap();
    assert_eq!(error(unbalanced.error_code), Some(Code::InvalidRegularExpression));
}
