//! Heartbeat, of the classic group protocol.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};
use lowmark_cluster::{Named, Operation};

use super::{Api, Context, Declaration, Report, error_code};

impl Api for HeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=4;
    const NAMES: &'static [Named] = &[Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.group(&self.group_id, Operation::Read);
        call.member(&self.member_id, self.generation_id);
    }

    async fn handle(self, cx: &mut Context<'_>) -> HeartbeatResponse {
        let outcome = cx.coordinate(|groups, now_ms| groups.heartbeat(&self, now_ms)).await.flatten();
        HeartbeatResponse::default().with_error_code(error_code(&outcome))
    }

    fn refuse(self, _: i16, error: ResponseError) -> HeartbeatResponse {
        HeartbeatResponse::default().with_error_code(error.code())
    }

    fn report(response: &HeartbeatResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
