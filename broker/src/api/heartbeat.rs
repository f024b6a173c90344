//! Heartbeat, of the classic group protocol.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::{Api, Context, error_code};

impl Api for HeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=4;

    async fn handle(self, cx: &mut Context<'_>) -> HeartbeatResponse {
        let outcome = cx.coordinate(|groups, now_ms| groups.heartbeat(&self, now_ms)).await.flatten();
        HeartbeatResponse::default().with_error_code(error_code(&outcome))
    }

    fn refuse(self, _: i16, error: ResponseError) -> HeartbeatResponse {
        HeartbeatResponse::default().with_error_code(error.code())
    }

    fn error_codes(response: &HeartbeatResponse) -> Vec<i16> {
        vec![response.error_code]
    }
}
