//! The gRPC service, alone and beside the Kafka server.

mod both_protocols;
mod faults;
mod read_ahead;
mod reading;
mod writing;

use bytes::Bytes;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::{AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest, ProducerId};
use lowmark::Broker;
use lowmark_net::client::{Client, Connection, text};
use lowmark_net::http::{GrpcChannel, grpc_channel};
use lowmark_net::security::ClientSecurity;
use lowmark_proto::grpc::log_client::LogClient;
use lowmark_proto::grpc::{ConsumeRequest, ConsumeResponse, OutOfRange};
use lowmark_records::{BatchBuilder, Codec, KafkaOffset, Producer};
use tonic::{Code, Response, Status};

use crate::support::{client, connect, fill, now_ms, produce_request};

const TOPIC: &str = "t";

/// A broker with one partition, and a client for each protocol.
struct Clients {
    broker: Broker,
    kafka: Client,
    log: LogClient<GrpcChannel>,
}

impl Clients {
    fn open() -> Self {
        let broker = Broker::builder().topic(TOPIC, 1).start().unwrap();
        let channel = grpc_channel(&broker.rpc_addr().to_string(), &ClientSecurity::default()).unwrap();
        Self { kafka: client(&broker), log: LogClient::new(channel), broker }
    }

    async fn consume(&self, request: ConsumeRequest) -> Result<ConsumeResponse, Status> {
        self.log.clone().consume(request).await.map(Response::into_inner)
    }

    async fn append(&self, batch: Bytes) {
        self.kafka.produce(TOPIC, 0, batch).await.unwrap();
    }

    async fn truncate(&self, before: i64) {
        self.kafka.delete_records(TOPIC, 0, KafkaOffset(before)).await.unwrap();
    }

    /// Opens a transaction and writes one batch of `count` records in it.
    async fn begin(&self, id: &str, count: usize) -> Transaction {
        let mut link = connect(&self.broker).await;
        let init = InitProducerIdRequest::default().with_transactional_id(Some(text(id)));
        let granted = link.call_at(1, &init.with_transaction_timeout_ms(600_000)).await.unwrap();
        let producer = Producer { id: granted.producer_id.0, epoch: granted.producer_epoch };
        let topic = AddPartitionsToTxnTopic::default().with_name(text(TOPIC)).with_partitions(vec![0]);
        let add_partitions = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(id))
            .with_v3_and_below_producer_id(ProducerId(producer.id))
            .with_v3_and_below_producer_epoch(producer.epoch)
            .with_v3_and_below_topics(vec![topic]);
        link.call_at(1, &add_partitions).await.unwrap();
        let batch = fill(BatchBuilder::new(Codec::None).producer(producer, 0).transactional(), count);
        let written = link.call_at(9, &produce_request(TOPIC, batch).with_transactional_id(Some(text(id)))).await;
        assert_eq!(written.unwrap().responses[0].partition_responses[0].error_code, 0);
        let end = EndTxnRequest::default()
            .with_transactional_id(text(id))
            .with_producer_id(ProducerId(producer.id))
            .with_producer_epoch(producer.epoch);
        Transaction { link, end }
    }
}

struct Transaction {
    link: Connection,
    end: EndTxnRequest,
}

impl Transaction {
    async fn end(mut self, commit: bool) {
        assert_eq!(self.link.call_at(1, &self.end.with_committed(commit)).await.unwrap().error_code, 0);
    }
}

fn at(offset: i64) -> ConsumeRequest {
    ConsumeRequest { topic: TOPIC.into(), offset, ..ConsumeRequest::default() }
}

fn offsets(reply: &ConsumeResponse) -> Vec<i64> {
    reply.records.iter().map(|record| record.offset).collect()
}

fn copies(codec: Codec, count: usize, value: &[u8]) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    (0..count).for_each(|_| builder.push(now_ms(), None, Some(value), &[]));
    builder.finish()
}

fn zeros(codec: Codec, count: usize, value_bytes: usize) -> Bytes {
    copies(codec, count, &vec![0; value_bytes])
}

/// The requested offset, the start and the end, from a status that must be the one range error.
fn range_of(status: &Status) -> (i64, i64, i64) {
    assert!(status.code() == Code::OutOfRange && status.message().starts_with("offset_out_of_range"), "{status}");
    let range = OutOfRange::from_status(status).unwrap();
    (range.requested.0, range.start.0, range.end.0)
}
