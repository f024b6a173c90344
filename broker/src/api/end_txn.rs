//! EndTxn. v5 belongs to the second transaction protocol (KIP-890), which we do not offer.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};
use lowmark_cluster::{Named, Operation};
use lowmark_records::{Outcome, Producer};

use super::{Api, Context, Declaration, Report, error_code};
use crate::transaction::fencing_error;

impl Api for EndTxnRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=4;
    const NAMES: &'static [Named] = &[Named::TransactionalId];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.transactional_id(&self.transactional_id, Operation::Write);
        call.producer(self.producer_id, self.producer_epoch);
        call.call.details.committed = Some(self.committed);
    }

    async fn handle(self, cx: &mut Context<'_>) -> EndTxnResponse {
        let producer = Producer { id: self.producer_id.0, epoch: self.producer_epoch };
        let outcome = if self.committed { Outcome::Commit } else { Outcome::Abort };
        let end = async {
            cx.check_coordinator()?;
            cx.door.transactions().await?.end(&self.transactional_id, producer, outcome).await
        };
        let result = end.await.map_err(|error| fencing_error(error, cx.version >= 2));
        EndTxnResponse::default().with_error_code(error_code(&result))
    }

    fn refuse(self, _: i16, error: ResponseError) -> EndTxnResponse {
        EndTxnResponse::default().with_error_code(error.code())
    }

    fn report(response: &EndTxnResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
