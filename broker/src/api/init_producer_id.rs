//! InitProducerId. Any broker serves an idempotent producer; a transactional one needs the coordinator.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use lowmark_records::Producer;

use super::{Api, Context};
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
    cx.check_coordinator()?;
    cx.door.transactions().await?.init(id, request.transaction_timeout_ms, claimed).await
}

impl Api for InitProducerIdRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;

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

    fn error_codes(response: &InitProducerIdResponse) -> Vec<i16> {
        vec![response.error_code]
    }
}
