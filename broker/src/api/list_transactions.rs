//! ListTransactions. Clients ask every broker, and each lists those that it coordinates. v1 filters by age, v2 by pattern.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_transactions_response::TransactionState;
use kafka_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse, TransactionalId};
use lowmark_cluster::{Operation, ResourceType};
use lowmark_groups::{Transaction, TransactionState as State};
use regex::{Regex, RegexBuilder};

use super::{Api, Context, Declaration, Report};

/// States that Kafka knows and that no listed transaction is ever in.
const PASSING_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];
const MAX_PATTERN_BYTES: usize = 4096;
const MAX_COMPILED_PATTERN_BYTES: usize = 1 << 20;

fn whole_match(pattern: &str) -> Option<Regex> {
    let compile = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_COMPILED_PATTERN_BYTES).build().ok();
    // Alone first, since wrapping could balance a stray bracket.
    (pattern.len() <= MAX_PATTERN_BYTES).then(|| compile(pattern).and(compile(&format!("^(?:{pattern})$"))))?
}

async fn list(request: &ListTransactionsRequest, cx: &Context<'_>) -> Result<Vec<TransactionState>, ResponseError> {
    let pattern = request.transactional_id_pattern.as_deref().filter(|pattern| !pattern.is_empty());
    let pattern =
        pattern.map(|pattern| whole_match(pattern).ok_or(ResponseError::InvalidRegularExpression)).transpose()?;
    let states: HashSet<&str> = request.state_filters.iter().map(|state| state.as_str()).collect();
    let producers: HashSet<i64> = request.producer_id_filters.iter().map(|id| id.0).collect();
    let now_ms = cx.cluster.clock().now_ms();
    let is_listed = |&(id, transaction): &(&str, &Transaction)| {
        (states.is_empty() || states.contains(transaction.state.name()))
            && (producers.is_empty() || producers.contains(&transaction.producer.id))
            && (request.duration_filter < 0 || now_ms - transaction.started_ms.unwrap_or(-1) > request.duration_filter)
            && pattern.as_ref().is_none_or(|pattern| pattern.is_match(id))
            && cx.coordinates(id)
            && cx.allows(Operation::Describe, ResourceType::TransactionalId, id)
    };
    let entry = |(id, transaction): (&str, &Transaction)| {
        TransactionState::default()
            .with_transactional_id(TransactionalId(id.to_owned().into()))
            .with_producer_id(transaction.producer.id.into())
            .with_transaction_state(transaction.state.name().into())
    };
    cx.server.transactions.inspect(|coordinator| coordinator.all().filter(is_listed).map(entry).collect()).await
}

impl Api for ListTransactionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    fn declare(&self, _: &mut Declaration<'_>) {}

    async fn handle(mut self, cx: &mut Context<'_>) -> ListTransactionsResponse {
        match list(&self, cx).await {
            Ok(listed) => {
                let known = State::ALL.map(State::name);
                self.state_filters
                    .retain(|state| !known.iter().chain(&PASSING_STATES).any(|known| *known == state.as_str()));
                ListTransactionsResponse::default()
                    .with_transaction_states(listed)
                    .with_unknown_state_filters(self.state_filters)
            }
            Err(error) => self.refuse(cx.version, error),
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> ListTransactionsResponse {
        ListTransactionsResponse::default().with_error_code(error.code())
    }

    fn report(response: &ListTransactionsResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
