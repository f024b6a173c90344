//! AddPartitionsToTxn. Clients send v0-3; v4 batches transactions, and can verify without adding.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};
use lowmark_cluster::{Named, Operation};
use lowmark_groups::TransactionPartitions;
use lowmark_records::Producer;

use super::repeats::keep_last_mentions;
use super::{Api, Context, Declaration, Exchange, Key, Report, error_code};
use crate::transaction::fencing_error;

const BATCHED_FROM: i16 = 4;

fn transactions(request: AddPartitionsToTxnRequest, version: i16) -> Vec<AddPartitionsToTxnTransaction> {
    if version >= BATCHED_FROM {
        return request.transactions;
    }
    let only = AddPartitionsToTxnTransaction::default()
        .with_transactional_id(request.v3_and_below_transactional_id)
        .with_producer_id(request.v3_and_below_producer_id)
        .with_producer_epoch(request.v3_and_below_producer_epoch)
        .with_topics(request.v3_and_below_topics);
    vec![only]
}

fn answer(
    asked: &AddPartitionsToTxnTransaction,
    result_of: impl Fn(&str, i32) -> Result<(), ResponseError>,
) -> AddPartitionsToTxnResult {
    let topics = asked.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|&index| {
            let result = AddPartitionsToTxnPartitionResult::default().with_partition_index(index);
            result.with_partition_error_code(error_code(&result_of(&topic.name, index)))
        });
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(partitions.collect())
    });
    AddPartitionsToTxnResult::default()
        .with_transactional_id(asked.transactional_id.clone())
        .with_topic_results(topics.collect())
}

async fn add(cx: &Context<'_>, asked: &AddPartitionsToTxnTransaction) -> AddPartitionsToTxnResult {
    let find = |topic: &str, index| cx.cluster.partition(topic, index).map_err(|error| error.code());
    let mut partitions = TransactionPartitions::new();
    for topic in &asked.topics {
        if topic.partitions.iter().any(|&index| find(&topic.name, index).is_err()) {
            // Only this answer comes from a map in Kafka. The others echo the request.
            let mut asked = asked.clone();
            if cx.parses_as_kafka() {
                keep_last_mentions(&mut asked.topics, |it| it.name.clone(), |it| &mut it.partitions, |&index| index);
            }
            return answer(&asked, |topic, index| find(topic, index).and(Err(ResponseError::OperationNotAttempted)));
        }
        if !topic.partitions.is_empty() {
            partitions.entry(topic.name.to_string()).or_default().extend(&topic.partitions);
        }
    }
    let producer = Producer { id: asked.producer_id.0, epoch: asked.producer_epoch };
    let route = cx.route(&asked.transactional_id);
    let transactions = &cx.server.transactions;
    let allowed = transactions.check_route(route).and(cx.cluster.check_changeable().map_err(|error| error.code()));
    let result = match allowed {
        Ok(()) if asked.verify_only => {
            let verified = transactions.inspect(|coordinator| {
                Some(answer(asked, |topic, index| coordinator.verify(route.key, producer, topic, index)))
            });
            match verified.await {
                Ok(Some(verified)) => return verified,
                Ok(None) => Err(ResponseError::InvalidProducerIdMapping),
                Err(error) => Err(error),
            }
        }
        Ok(()) => transactions.add_partitions(route, producer, partitions).await,
        Err(error) => Err(error),
    };
    answer(asked, |_, _| result.map_err(|error| fencing_error(error, cx.version >= 2)))
}

fn respond(results: Vec<AddPartitionsToTxnResult>, version: i16) -> AddPartitionsToTxnResponse {
    let response = AddPartitionsToTxnResponse::default();
    if version >= BATCHED_FROM {
        return response.with_results_by_transaction(results);
    }
    response.with_results_by_topic_v3_and_below(results.into_iter().flat_map(|result| result.topic_results).collect())
}

impl Api for AddPartitionsToTxnRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    const NAMES: &'static [Named] = &[Named::Partition, Named::TransactionalId];

    fn declare(&self, call: &mut Declaration<'_>) {
        if call.version < BATCHED_FROM {
            call.transactional_id(&self.v3_and_below_transactional_id, Operation::Write);
            call.producer(self.v3_and_below_producer_id, self.v3_and_below_producer_epoch);
        } else {
            call.cluster(Operation::ClusterAction);
        }
        let operation = (call.version < BATCHED_FROM).then_some(Operation::Write);
        let topics = self.v3_and_below_topics.iter().chain(self.transactions.iter().flat_map(|asked| &asked.topics));
        call.partitions(topics.map(|topic| (&topic.name, &topic.partitions)), operation, |&index| (index, None));
    }

    async fn handle(self, cx: &mut Context<'_>) -> AddPartitionsToTxnResponse {
        let mut results = Vec::new();
        for asked in transactions(self, cx.version) {
            results.push(add(cx, &asked).await);
        }
        respond(results, cx.version)
    }

    fn refuse(self, version: i16, error: ResponseError) -> AddPartitionsToTxnResponse {
        respond(transactions(self, version).iter().map(|asked| answer(asked, |_, _| Err(error))).collect(), version)
    }

    fn report(response: &AddPartitionsToTxnResponse, report: &mut Report<'_>) {
        let batched = response.results_by_transaction.iter().flat_map(|result| &result.topic_results);
        for topic in response.results_by_topic_v3_and_below.iter().chain(batched) {
            for result in &topic.results_by_partition {
                report.resource(Key::topic(&topic.name).partition(result.partition_index), result.partition_error_code);
            }
        }
    }

    /// Only the partitions that were denied say so. The others were not attempted.
    fn finish(response: &mut AddPartitionsToTxnResponse, exchange: &mut Exchange) {
        let denied = Some(ResponseError::TopicAuthorizationFailed);
        if exchange.call.refusal != denied || exchange.call.resources.iter().all(|resource| resource.refusal.is_none())
        {
            return;
        }
        let results =
            response.results_by_topic_v3_and_below.iter_mut().flat_map(|topic| &mut topic.results_by_partition);
        for (result, resource) in results.zip(&mut exchange.call.resources) {
            let error = resource.refusal.unwrap_or(ResponseError::OperationNotAttempted);
            resource.error = Some(error);
            result.partition_error_code = error.code();
        }
    }
}
