//! Produce. The batches are appended before `handle` returns; only the reply may wait.
//!
//! v7 brings zstd, v8 per-record errors, v10 the new leader's address, v12 transactions v2, v13 topic ids in place of names.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::PartitionProduceData;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse, TopicName};
use lowmark_cluster::{Acks, Leader, Named, Operation, Partition, PartitionError, Receipt, Resource, ResourceType};
use lowmark_groups::TransactionVersion;
use lowmark_records::{BatchError, BatchHeader, Codec, KafkaOffset, batches};
use lowmark_storage::AppendError;
use tokio::time::{Instant, timeout_at};

use super::context::partition_of;
use super::repeats::keep_last_mentions;
use super::{Api, Context, Declaration, Exchange, Handled, answered_by_partition};
use crate::connection::{Closed, Reply};
use crate::server::Server;
use crate::transaction::TransactionalWrite;

const TOPIC_IDS_FROM: i16 = 13;

/// Why one partition's batch was not appended.
enum AppendFailure {
    Log(PartitionError),
    Request(ResponseError),
    /// The log refused the batch, and starts here. Producers compare that with their last acknowledged offset, to tell
    /// retention from data loss.
    Append(PartitionError, KafkaOffset),
}

impl From<PartitionError> for AppendFailure {
    fn from(error: PartitionError) -> Self {
        Self::Log(error)
    }
}

/// An applied request, with everything that its reply needs and none of its record bytes.
struct Applied {
    version: i16,
    server: Arc<Server>,
    local: std::net::SocketAddr,
    response: ProduceResponse,
    /// In the order of the response's partitions.
    outcomes: Vec<Result<Receipt, AppendFailure>>,
}

/// Whether Kafka finds this fault as it appends, and not as it reads the request.
fn is_found_by_log(fault: &BatchError, records: &[u8]) -> bool {
    match fault {
        BatchError::RefusedRecords(_) | BatchError::InvalidRecord { .. } | BatchError::ProducerSetAppendTime => true,
        BatchError::InvalidBatch(_) => only_batch(records).is_some(),
        _ => false,
    }
}

/// The header, if the records hold one whole batch. Kafka refuses none or several before it looks further, and drops a
/// cut-off piece after it.
fn only_batch(records: &[u8]) -> Option<BatchHeader> {
    let mut whole = batches(records);
    match (whole.next(), whole.next()) {
        (Some(Ok(batch)), None) => Some(batch.header),
        _ => None,
    }
}

async fn append(
    cx: &Context<'_>,
    request: &ProduceRequest,
    partition: Arc<Partition>,
    records: &Bytes,
) -> Result<Receipt, AppendFailure> {
    let header = only_batch(records);
    if cx.version < 7
        && batches(records).next().is_some_and(|first| first.is_ok_and(|it| it.header.codec() == Ok(Codec::Zstd)))
    {
        return Err(AppendFailure::Request(ResponseError::UnsupportedCompressionType));
    }
    let access = cx.access(-1);
    partition.check_writable()?;
    partition.check_access(access)?;
    let batch = partition.validate(records).await.map_err(|error| match &error {
        PartitionError::BadBatch(cause) if is_found_by_log(cause, records) => {
            AppendFailure::Append(error, partition.bounds().start)
        }
        _ => AppendFailure::Log(error),
    });
    let Some(header) = header else {
        return Err(batch.err().unwrap_or(AppendFailure::Request(ResponseError::InvalidRecord)));
    };
    // As in Kafka, the transaction is checked before the acks and the batch.
    let write = || {
        let acks = match request.acks {
            -1 => Acks::All,
            0 | 1 => Acks::Leader,
            _ => return Err(AppendFailure::Request(ResponseError::InvalidRequiredAcks)),
        };
        partition.append(&batch?, access, acks, None).map_err(|error| match error {
            PartitionError::Append(_) => AppendFailure::Append(error, partition.bounds().start),
            other => AppendFailure::Log(other),
        })
    };
    let (Some(transactional_id), Some(producer), true) =
        (&request.transactional_id, header.producer(), header.is_transactional())
    else {
        return write();
    };
    let version = cx.transaction_version(12);
    if version == TransactionVersion::V1 && !cx.cluster.config().transaction_partition_verification_enable {
        return write();
    }
    if cx.server.versions.profile.orders_unverified_writes {
        let begun = partition.begin_verification(producer, header.base_sequence);
        begun.map_err(|error| AppendFailure::Request(error.code()))?;
    }
    let write_in_order = || {
        // Under transactions v2 every transaction begins at sequence 0, so an unknown producer has lost a batch.
        if version == TransactionVersion::V2
            && header.base_sequence != 0
            && !partition.has_open_transaction(producer)
            && partition.producers().iter().all(|known| known.producer.id != producer.id)
        {
            let gap = AppendError::OutOfOrderSequence { expected: 0, got: header.base_sequence };
            return Err(AppendFailure::Append(PartitionError::Append(gap), partition.bounds().start));
        }
        write()
    };
    let topic = partition.topic();
    let place = TransactionalWrite { transactional_id, producer, topic, partition: partition.index(), version };
    let written = Box::pin(cx.server.transactions.while_open(place, write_in_order)).await;
    written.map_err(|error| AppendFailure::Request(transaction_error(error, cx.version, version)))?
}

/// The transaction coordinator's refusals, in the terms that producers expect of this API.
fn transaction_error(error: ResponseError, api_version: i16, version: TransactionVersion) -> ResponseError {
    match error {
        ResponseError::ProducerFenced => ResponseError::InvalidProducerEpoch,
        ResponseError::TransactionAbortable if api_version < 11 => ResponseError::InvalidTxnState,
        ResponseError::ConcurrentTransactions if version == TransactionVersion::V2 => error,
        // Producers know no coordinator errors here, but retry this one.
        ResponseError::ConcurrentTransactions
        | ResponseError::CoordinatorNotAvailable
        | ResponseError::NotCoordinator => ResponseError::NotEnoughReplicas,
        other => other,
    }
}

fn has_transactional_batch(request: &ProduceRequest) -> bool {
    let partitions = request.topic_data.iter().flat_map(|topic| &topic.partition_data);
    let mut headers = partitions.filter_map(|data| BatchHeader::parse(data.records.as_ref()?).ok());
    headers.any(|header| header.is_transactional())
}

/// The reply's layout, with nothing filled in.
fn empty_response(request: &ProduceRequest) -> ProduceResponse {
    let topics = request.topic_data.iter().map(|topic| {
        let partitions =
            topic.partition_data.iter().map(|data| PartitionProduceResponse::default().with_index(data.index));
        TopicProduceResponse::default()
            .with_name(topic.name.clone())
            .with_topic_id(topic.topic_id)
            .with_partition_responses(partitions.collect())
    });
    ProduceResponse::default().with_responses(topics.collect())
}

impl Api for ProduceRequest {
    const VERSIONS: RangeInclusive<i16> = 3..=13;
    const NAMES: &'static [Named] = &[Named::Partition, Named::TransactionalId];

    fn unreadable_part(&self) -> Option<&'static str> {
        let mut partitions = self.topic_data.iter().flat_map(|topic| &topic.partition_data);
        partitions.any(|data| data.records.is_none()).then_some("null records")
    }

    fn drop_repeats(&mut self) {
        // A mention that is no single batch fails its partition, wherever it stands.
        let is_malformed = |data: &PartitionProduceData| data.records.as_deref().and_then(only_batch).is_none();
        for topic in self.topic_data.iter_mut().filter(|topic| topic.partition_data.len() > 1) {
            topic.partition_data.sort_by_key(is_malformed);
        }
        keep_last_mentions(
            &mut self.topic_data,
            |topic| (topic.name.clone(), topic.topic_id),
            |topic| &mut topic.partition_data,
            |data| data.index,
        );
    }

    fn declare(&self, call: &mut Declaration<'_>) {
        call.call.details.acks = Some(self.acks);
        let mut is_transactional = false;
        for data in &self.topic_data {
            let topic = call.topic(&data.name, data.topic_id, Operation::Write);
            for partition in &data.partition_data {
                let header = partition.records.as_ref().and_then(|records| BatchHeader::parse(records).ok());
                is_transactional |= header.is_some_and(|header| header.is_transactional());
                let producer = header.and_then(|header| header.producer());
                call.add(Resource { producer, ..topic.partition(partition.index, None) });
            }
        }
        if let Some(id) = &self.transactional_id {
            // Kafka asks for a permission on the id only if some batch is part of a transaction.
            let operation = is_transactional.then_some(Operation::Write);
            call.call.scope.push(Resource::new(ResourceType::TransactionalId, id.as_str(), operation));
        }
    }

    async fn handle(self, cx: &mut Context<'_>) -> Handled<ProduceResponse> {
        if self.transactional_id.is_none() && has_transactional_batch(&self) {
            return Handled::Now(self.refuse(cx.version, ResponseError::TransactionalIdAuthorizationFailed));
        }
        let no_records = Bytes::new();
        let mut outcomes = Vec::with_capacity(cx.call.resources.len());
        for data in &self.topic_data {
            let topic = cx.topic(&data.name, (cx.version >= TOPIC_IDS_FROM).then_some(data.topic_id));
            for partition in &data.partition_data {
                let records = partition.records.as_ref().unwrap_or(&no_records);
                outcomes.push(match partition_of(&topic, partition.index) {
                    Ok(found) => append(cx, &self, found, records).await,
                    Err(error) => Err(error.into()),
                });
                tokio::task::coop::consume_budget().await;
            }
        }
        for (resource, outcome) in cx.call.allowed().zip(&outcomes) {
            resource.offsets = outcome.as_ref().ok().map(|receipt| receipt.base.0..receipt.next.0);
        }
        let response = empty_response(&self);
        let mut applied =
            Applied { version: cx.version, server: cx.server.clone(), local: cx.session.local, response, outcomes };
        if applied.outcomes.iter().flatten().all(Receipt::is_acknowledged) {
            return Handled::Now(applied.into_response());
        }
        // The request's own names would pin the read buffer while the reply waits.
        for topic in &mut applied.response.responses {
            topic.name = TopicName(topic.name.to_string().into());
        }
        // The timeout is for replication, which only acks=all waits for; a slow disk alone does not fail a Kafka produce.
        let deadline = (self.acks == -1).then(|| Instant::now() + Duration::from_millis(self.timeout_ms.max(0) as u64));
        Handled::Later(Box::pin(async move {
            applied.await_acks(deadline).await;
            applied.into_response()
        }))
    }

    fn refuse(self, version: i16, error: ResponseError) -> ProduceResponse {
        let mut response = empty_response(&self);
        for answer in response.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses) {
            fill_in(answer, &Err(AppendFailure::Request(super::storage_error_for(error, version >= 4))), version);
        }
        response
    }

    answered_by_partition! {
        request.topic_data[name, topic_id].partition_data[index],
        response.responses[name, topic_id].partition_responses[index],
        offset: base_offset,
    }

    /// With `acks=0` there is no reply, and closing the connection is the only way to report a failure.
    fn write_reply(exchange: &Exchange, response: &ProduceResponse) -> Result<Reply, Closed> {
        if exchange.call.details.acks != Some(0) {
            return exchange.reply(response);
        }
        match exchange.call.resources.iter().find_map(|resource| Some((&resource.name, resource.error?))) {
            None => Ok(Reply::default()),
            Some((topic, error)) => {
                Err(Closed::Refused(format!("a produce request with acks=0 to {topic:?} failed: {error}")))
            }
        }
    }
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

fn fill_in(
    answer: &mut PartitionProduceResponse,
    outcome: &Result<Receipt, AppendFailure>,
    version: i16,
) -> Option<Leader> {
    (answer.base_offset, answer.log_append_time_ms, answer.log_start_offset) = (-1, -1, -1);
    let error = match outcome {
        Ok(receipt) => {
            (answer.base_offset, answer.log_start_offset) = (receipt.base.0, receipt.log_start.0);
            answer.log_append_time_ms = receipt.append_time_ms.unwrap_or(-1);
            return None;
        }
        Err(AppendFailure::Request(error)) => {
            answer.error_code = error.code();
            return None;
        }
        Err(AppendFailure::Append(error, log_start)) => {
            answer.log_start_offset = log_start.0;
            error
        }
        Err(AppendFailure::Log(error)) => error,
    };
    answer.error_code = super::storage_error_for(error.code(), version >= 4).code();
    answer.error_message = Some(error.to_string().into());
    if let PartitionError::BadBatch(error) = error {
        answer.record_errors = record_errors(error);
    }
    if version < 10 {
        return None;
    }
    let leader = error.leader_hint()?;
    answer.current_leader =
        LeaderIdAndEpoch::default().with_leader_id(leader.broker.unwrap_or(-1).into()).with_leader_epoch(leader.epoch);
    Some(leader)
}

impl Applied {
    async fn await_acks(&mut self, deadline: Option<Instant>) {
        for outcome in &mut self.outcomes {
            let Ok(receipt) = outcome else { continue };
            let mut acknowledged = receipt.durable().await;
            if let (Ok(()), Some(deadline)) = (&acknowledged, deadline) {
                acknowledged =
                    timeout_at(deadline, receipt.acknowledged()).await.unwrap_or(Err(PartitionError::TimedOut));
            }
            if let Err(error) = acknowledged {
                *outcome = Err(error.into());
            }
        }
    }

    fn into_response(self) -> ProduceResponse {
        let Self { version, server, local, mut response, outcomes } = self;
        let mut new_leaders = BTreeSet::new();
        let answers = response.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses);
        for (answer, outcome) in answers.zip(&outcomes) {
            new_leaders.extend(fill_in(answer, outcome, version).and_then(|leader| leader.broker));
        }
        response.node_endpoints.extend(new_leaders.into_iter().map(|broker| {
            let (host, port) = server.endpoint(broker, local);
            NodeEndpoint::default().with_node_id(broker.into()).with_host(host).with_port(port)
        }));
        response
    }
}
