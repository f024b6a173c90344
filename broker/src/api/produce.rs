//! Produce. The batches are appended before `serve` returns; only the reply may wait.
//!
//! v7 brings zstd, v8 per-record errors, v10 the new leader's address, v13 topic ids in place of names.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use lowmark_cluster::{Acks, Leader, Partition, PartitionError, Receipt, Target};
use lowmark_records::{BatchError, BatchHeader, Codec};
use tokio::time::{Instant, timeout_at};

use super::context::Exchange;
use super::topic_ref::TopicRef;
use super::{Answer, Context, decode};
use crate::connection::{Closed, Reply};
use crate::door::Door;

pub(super) const VERSIONS: RangeInclusive<i16> = 3..=13;
const TOPIC_IDS_FROM: i16 = 13;

/// Why one partition's batch was not appended.
enum Refusal {
    Log(PartitionError),
    Request(ResponseError),
}

impl From<PartitionError> for Refusal {
    fn from(error: PartitionError) -> Self {
        Self::Log(error)
    }
}

/// An applied request, with everything that its reply needs and none of its record bytes.
struct Applied {
    exchange: Exchange,
    door: Arc<Door>,
    local: std::net::SocketAddr,
    acks: i16,
    response: ProduceResponse,
    /// In the order of the response's partitions.
    outcomes: Vec<Result<Receipt, Refusal>>,
}

async fn append(
    cx: &Context<'_>,
    request: &ProduceRequest,
    partition: Arc<Partition>,
    records: &Bytes,
) -> Result<Receipt, Refusal> {
    let acks = match request.acks {
        -1 => Acks::All,
        0 | 1 => Acks::Leader,
        _ => return Err(Refusal::Request(ResponseError::InvalidRequiredAcks)),
    };
    if let Ok(header) = BatchHeader::parse(records) {
        if header.is_transactional() && request.transactional_id.is_none() {
            return Err(Refusal::Request(ResponseError::TransactionalIdAuthorizationFailed));
        }
        if cx.version < 7 && header.codec() == Ok(Codec::Zstd) {
            return Err(Refusal::Request(ResponseError::UnsupportedCompressionType));
        }
    }
    let access = cx.access(-1);
    partition.admit_client_write()?;
    partition.admit(access)?;
    let batch = partition.validate(records).await?;
    let write = || partition.append(&batch, access, acks, None);
    let verified = |_: &_| {
        batch.header().is_transactional() && cx.cluster.config().flag("transaction.partition.verification.enable")
    };
    let Some((id, producer)) = request.transactional_id.as_ref().zip(batch.header().producer()).filter(verified) else {
        return Ok(write()?);
    };
    let enrolled = async { cx.door.transactions().await?.while_enrolled(id, producer, &partition, write) };
    match Box::pin(enrolled).await {
        Ok(written) => Ok(written?),
        Err(ResponseError::ProducerFenced) => Err(Refusal::Request(ResponseError::InvalidProducerEpoch)),
        Err(ResponseError::TransactionAbortable) if cx.version < 11 => {
            Err(Refusal::Request(ResponseError::InvalidTxnState))
        }
        // Older producers know no coordinator errors here, but retry this one.
        Err(ResponseError::ConcurrentTransactions | ResponseError::CoordinatorNotAvailable) => {
            Err(Refusal::Request(ResponseError::NotEnoughReplicas))
        }
        Err(error) => Err(Refusal::Request(error)),
    }
}

pub(super) async fn serve(mut cx: Context<'_>, body: Bytes) -> Result<Answer, Closed> {
    let request: ProduceRequest = decode(&cx, body)?;
    let by_id = cx.version >= TOPIC_IDS_FROM;
    let find = |name, id| TopicRef::find(&cx.door.cluster, name, by_id.then_some(id));
    let topics: Vec<_> = request.topic_data.iter().map(|topic| find(&topic.name, topic.topic_id)).collect();
    let targets = request.topic_data.iter().zip(&topics).flat_map(|(data, topic)| {
        data.partition_data.iter().map(|partition| Target::partition(topic.name.clone(), partition.index, None))
    });
    cx.before(targets.collect()).await?;

    let (mut response, no_records) = (ProduceResponse::default(), Bytes::new());
    let mut outcomes = Vec::with_capacity(cx.call.targets.len());
    for (data, topic) in request.topic_data.iter().zip(&topics) {
        for partition in &data.partition_data {
            let records = partition.records.as_ref().unwrap_or(&no_records);
            outcomes.push(match topic.partition(&cx.call, outcomes.len()) {
                Ok(found) => append(&cx, &request, found, records).await,
                Err(error) => Err(error.into()),
            });
            tokio::task::coop::consume_budget().await;
        }
        let partitions =
            data.partition_data.iter().map(|data| PartitionProduceResponse::default().with_index(data.index));
        let answer = TopicProduceResponse::default().with_partition_responses(partitions.collect());
        response.responses.push(answer.with_name(topic.wire_name()).with_topic_id(data.topic_id));
    }
    let (door, local) = (cx.door.clone(), cx.session.local);
    let mut applied = Applied { exchange: cx.into_exchange(), door, local, acks: request.acks, response, outcomes };
    if applied.outcomes.iter().flatten().all(Receipt::is_settled) {
        return applied.reply().await.map(Answer::Now);
    }
    // The timeout is for replication, which only acks=all waits for; a slow disk alone does not fail a Kafka produce.
    let deadline =
        (request.acks == -1).then(|| Instant::now() + Duration::from_millis(request.timeout_ms.max(0) as u64));
    Ok(Answer::Later(Box::pin(async move {
        applied.settle(deadline).await;
        applied.reply().await
    })))
}

fn record_errors(error: &BatchError) -> Vec<BatchIndexAndErrorMessage> {
    let name = |index, cause: String| {
        BatchIndexAndErrorMessage::default().with_batch_index(index).with_batch_index_error_message(Some(cause.into()))
    };
    match error {
        BatchError::InvalidRecord { index, .. } => vec![name(*index, error.to_string())],
        BatchError::RefusedRecords(all) => {
            all.iter().map(|record| name(record.index, record.rule.to_string())).collect()
        }
        _ => Vec::new(),
    }
}

fn fill_in(answer: &mut PartitionProduceResponse, outcome: &Result<Receipt, Refusal>, version: i16) -> Option<Leader> {
    (answer.base_offset, answer.log_append_time_ms, answer.log_start_offset) = (-1, -1, -1);
    let error = match outcome {
        Ok(receipt) => {
            (answer.base_offset, answer.log_start_offset) = (receipt.base.0, receipt.log_start.0);
            answer.log_append_time_ms = receipt.append_time_ms.unwrap_or(-1);
            return None;
        }
        Err(Refusal::Request(error)) => {
            answer.error_code = error.code();
            return None;
        }
        Err(Refusal::Log(error)) => error,
    };
    answer.error_code = super::storage_error_for(error.code(), version >= 4).code();
    answer.error_message = Some(error.to_string().into());
    if let PartitionError::BadBatch(error) = error {
        answer.record_errors = record_errors(error);
    }
    let leader = error.leader_hint().filter(|_| version >= 10)?;
    answer.current_leader =
        LeaderIdAndEpoch::default().with_leader_id(leader.broker.unwrap_or(-1).into()).with_leader_epoch(leader.epoch);
    Some(leader)
}

impl Applied {
    async fn settle(&mut self, deadline: Option<Instant>) {
        for outcome in &mut self.outcomes {
            let Ok(receipt) = outcome else { continue };
            let mut settled = receipt.durable().await;
            if let (Ok(()), Some(deadline)) = (&settled, deadline) {
                settled = timeout_at(deadline, receipt.settled()).await.unwrap_or(Err(PartitionError::TimedOut));
            }
            if let Err(error) = settled {
                *outcome = Err(error.into());
            }
        }
    }

    async fn reply(self) -> Result<Reply, Closed> {
        let Self { mut exchange, door, local, acks, mut response, outcomes } = self;
        let (version, mut new_leaders) = (exchange.version, BTreeSet::new());
        let answers = response.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses);
        for ((answer, outcome), target) in answers.zip(&outcomes).zip(&mut exchange.call.targets) {
            new_leaders.extend(fill_in(answer, outcome, version).and_then(|leader| leader.broker));
            target.offset = outcome.as_ref().ok().map(|receipt| receipt.base.0);
            target.error = ResponseError::try_from_code(answer.error_code);
            if let Err(Refusal::Log(PartitionError::Append(_))) = outcome {
                // Producers compare this with their last acknowledged offset, to tell retention from data loss.
                let partition = door.cluster.partition(&target.topic, answer.index);
                answer.log_start_offset = partition.map_or(-1, |partition| partition.bounds().start.0);
            }
        }
        exchange.after().await?;
        if acks == 0 {
            let failed = exchange.call.targets.iter().find_map(|target| Some((&target.topic, target.error?)));
            return failed.map_or(Ok(Reply::default()), |(topic, error)| {
                Err(Closed::Refused(format!("a produce request with acks=0 to {topic:?} failed: {error}")))
            });
        }
        response.node_endpoints.extend(new_leaders.into_iter().map(|broker| {
            let (host, port) = door.endpoint(broker, local);
            NodeEndpoint::default().with_node_id(broker.into()).with_host(host).with_port(port)
        }));
        response.throttle_time_ms = exchange.throttle_ms();
        exchange.reply(&response)
    }
}
