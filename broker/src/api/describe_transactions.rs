//! DescribeTransactions.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use indexmap::IndexSet;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse, TopicName};
use kafka_protocol::protocol::Encodable;
use lowmark_cluster::{Named, Operation, ResourceType};
use lowmark_groups::Transaction;

use super::{Api, Context, Declaration, Key, answered_by_resource};

fn describe(transaction: Transaction) -> TransactionState {
    let topics = transaction.partitions.into_iter().map(|(topic, indexes)| {
        TopicData::default().with_topic(TopicName(topic.into())).with_partitions(indexes.into_iter().collect())
    });
    TransactionState::default()
        .with_transaction_state(transaction.state.name().into())
        .with_transaction_timeout_ms(transaction.timeout_ms)
        .with_transaction_start_time_ms(transaction.started_ms.unwrap_or(-1))
        .with_producer_id(transaction.producer.id.into())
        .with_producer_epoch(transaction.producer.epoch)
        .with_topics(topics.collect())
}

fn respond(
    cx: &Context<'_>,
    request: DescribeTransactionsRequest,
    find: impl Fn(&str) -> Result<Transaction, ResponseError>,
) -> DescribeTransactionsResponse {
    let states = request.transactional_ids.iter().cloned().map(|id| {
        let failed = |error: ResponseError| TransactionState::default().with_error_code(error.code());
        find(&id).map_or_else(failed, describe).with_transactional_id(id)
    });
    match cx.collect_reply(states, |state| state.compute_size(0).unwrap_or(0)) {
        Ok(states) => DescribeTransactionsResponse::default().with_transaction_states(states),
        Err(error) => refused(request, error),
    }
}

fn refused(request: DescribeTransactionsRequest, error: ResponseError) -> DescribeTransactionsResponse {
    let failed = TransactionState::default().with_error_code(error.code());
    let states = request.transactional_ids.into_iter().map(|id| failed.clone().with_transactional_id(id));
    DescribeTransactionsResponse::default().with_transaction_states(states.collect())
}

impl Api for DescribeTransactionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const NAMES: &'static [Named] = &[Named::TransactionalId];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.each(
            ResourceType::TransactionalId,
            self.transactional_ids.iter().map(|id| id.as_str()),
            Operation::Describe,
        );
    }

    async fn handle(self, cx: &mut Context<'_>) -> DescribeTransactionsResponse {
        let found = cx.server.transactions.inspect(|coordinator| {
            let ids: IndexSet<_> = self.transactional_ids.iter().collect();
            let known = ids.into_iter().filter_map(|id| Some((id.to_string(), coordinator.get(id)?.clone())));
            known.collect::<HashMap<_, _>>()
        });
        let found = found.await;
        respond(cx, self, |id| {
            cx.server.transactions.check_route(cx.route(id))?;
            let missing =
                if id.is_empty() { ResponseError::InvalidRequest } else { ResponseError::TransactionalIdNotFound };
            let mut transaction = found.as_ref().map_err(|error| *error)?.get(id).cloned().ok_or(missing)?;
            transaction.partitions.retain(|topic, _| cx.allows(Operation::Describe, ResourceType::Topic, topic));
            Ok(transaction)
        })
    }

    fn refuse(self, _: i16, error: ResponseError) -> DescribeTransactionsResponse {
        refused(self, error)
    }

    answered_by_resource! {
        request.transactional_ids: |id| Key::transactional_id(id),
        response.transaction_states: |state| Key::transactional_id(&state.transactional_id),
    }
}
