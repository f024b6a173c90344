//! InitProducerId. Any broker serves an idempotent producer; a transactional one needs the coordinator.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use lowmark_cluster::{Named, Operation};
use lowmark_records::Producer;

use super::{Api, Context, Declaration, Report};
use crate::transaction::fencing_error;

async fn init(request: &InitProducerIdRequest, cx: &Context<'_>) -> Result<Producer, ResponseError> {
    let claimed = match (request.producer_id.0, request.producer_epoch) {
        (-1, -1) => None,
        (-1, _) | (_, -1) => return Err(ResponseError::InvalidRequest),
        (id, epoch) => Some(Producer { id, epoch }),
    };
    let Some(id) = &request.transactional_id else {
        let id = cx.cluster.new_producer_id().await.map_err(|error| error.code())?;
        return Ok(Producer { id, epoch: 0 });
    };
    cx.server.transactions.init_producer(cx.route(id), request.transaction_timeout_ms, claimed).await
}

impl Api for InitProducerIdRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    const NAMES: &'static [Named] = &[Named::TransactionalId];

    fn declare(&self, call: &mut Declaration<'_>) {
        match &self.transactional_id {
            Some(id) => call.transactional_id(id, Operation::Write),
            None => call.cluster(Operation::IdempotentWrite),
        }
        call.producer(self.producer_id, self.producer_epoch);
    }

    async fn handle(self, cx: &mut Context<'_>) -> InitProducerIdResponse {
        match init(&self, cx).await {
            Ok(Producer { id, epoch }) => {
                InitProducerIdResponse::default().with_producer_id(id.into()).with_producer_epoch(epoch)
            }
            Err(error) => self.refuse(cx.version, fencing_error(error, cx.version >= 4)),
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> InitProducerIdResponse {
        InitProducerIdResponse::default()
            .with_error_code(error.code())
            .with_producer_id((-1).into())
            .with_producer_epoch(-1)
    }

    fn report(response: &InitProducerIdResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
        if response.error_code == 0 {
            report.details.producer = Some(Producer { id: response.producer_id.0, epoch: response.producer_epoch });
        }
    }
}
