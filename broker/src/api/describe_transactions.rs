//! DescribeTransactions.

use std::ops::RangeInclusive;

use indexmap::IndexSet;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse, TopicName};

use super::{Api, Context};
use crate::transaction::Transaction;

fn describe(transaction: Transaction) -> TransactionState {
    let topics = transaction.partitions.into_iter().map(|(topic, indexes)| {
        TopicData::default().with_topic(TopicName(topic.into())).with_partitions(indexes.into_iter().collect())
    });
    TransactionState::default()
        .with_transaction_state(transaction.phase.name().into())
        .with_transaction_timeout_ms(transaction.timeout_ms)
        .with_transaction_start_time_ms(transaction.started_ms.unwrap_or(-1))
        .with_producer_id(transaction.producer.id.into())
        .with_producer_epoch(transaction.producer.epoch)
        .with_topics(topics.collect())
}

fn respond(
    request: DescribeTransactionsRequest,
    find: impl Fn(&str) -> Result<Transaction, ResponseError>,
) -> DescribeTransactionsResponse {
    let states = request.transactional_ids.into_iter().collect::<IndexSet<_>>().into_iter().map(|id| {
        let failed = |error: ResponseError| TransactionState::default().with_error_code(error.code());
        find(&id).map_or_else(failed, describe).with_transactional_id(id)
    });
    DescribeTransactionsResponse::default().with_transaction_states(states.collect())
}

impl Api for DescribeTransactionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    async fn handle(self, cx: &mut Context<'_>) -> DescribeTransactionsResponse {
        let transactions = cx.check_coordinator().and(cx.door.existing_transactions().await);
        respond(self, |id| {
            let missing =
                if id.is_empty() { ResponseError::InvalidRequest } else { ResponseError::TransactionalIdNotFound };
            transactions.clone()?.and_then(|transactions| transactions.get(id)).ok_or(missing)
        })
    }

    fn refuse(self, _: i16, error: ResponseError) -> DescribeTransactionsResponse {
        respond(self, |_| Err(error))
    }

    fn error_codes(response: &DescribeTransactionsResponse) -> Vec<i16> {
        response.transaction_states.iter().map(|state| state.error_code).collect()
    }
}
