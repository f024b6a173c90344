//! EndTxn. v5 belongs to transactions v2 (KIP-890): it bumps the producer's epoch, and the reply tells the new one.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};
use lowmark_cluster::{Named, Operation};
use lowmark_records::{Outcome, Producer};

use super::{Api, Context, Declaration, Report};
use crate::transaction::fencing_error;

impl Api for EndTxnRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    const NAMES: &'static [Named] = &[Named::TransactionalId];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.transactional_id(&self.transactional_id, Operation::Write);
        call.producer(self.producer_id, self.producer_epoch);
        call.call.details.committed = Some(self.committed);
    }

    async fn handle(self, cx: &mut Context<'_>) -> EndTxnResponse {
        let producer = Producer { id: self.producer_id.0, epoch: self.producer_epoch };
        let outcome = if self.committed { Outcome::Commit } else { Outcome::Abort };
        let route = cx.route(&self.transactional_id);
        match cx.server.transactions.end(route, producer, outcome, cx.transaction_version(5)).await {
            Ok(next) => EndTxnResponse::default().with_producer_id(next.id.into()).with_producer_epoch(next.epoch),
            Err(error) => self.refuse(cx.version, fencing_error(error, cx.version >= 2)),
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> EndTxnResponse {
        EndTxnResponse::default().with_error_code(error.code())
    }

    fn report(response: &EndTxnResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
