//! SyncGroup. The reply waits until the leader's assignment is durable.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use lowmark_cluster::{Named, Operation};
use lowmark_groups::Reply;

use super::{Api, Context, Declaration, Report};

impl Api for SyncGroupRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    const NAMES: &'static [Named] = &[Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.group(&self.group_id, Operation::Read);
        call.member(&self.member_id, self.generation_id);
    }

    async fn handle(self, cx: &mut Context<'_>) -> SyncGroupResponse {
        if cx.version >= 5 && (self.protocol_type.is_none() || self.protocol_name.is_none()) {
            return self.refuse(cx.version, ResponseError::InconsistentGroupProtocol);
        }
        match cx.park(|groups, waiter, now_ms| groups.sync(&self, waiter, now_ms)).await {
            Ok(Reply::Sync(response)) => response,
            other => self.refuse(cx.version, other.err().unwrap_or(ResponseError::UnknownServerError)),
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> SyncGroupResponse {
        SyncGroupResponse::default().with_error_code(error.code())
    }

    fn report(response: &SyncGroupResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
