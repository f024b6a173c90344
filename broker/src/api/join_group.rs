//! JoinGroup. The reply waits for the rest of the group.
//!
//! v1 brings the rebalance timeout, v4 MEMBER_ID_REQUIRED, v5 static members, v7 a null protocol, v9 `skip_assignment`.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use lowmark_cluster::{Named, Operation};
use lowmark_groups::Reply;

use super::{Api, Context, Declaration, Report};

fn for_version(mut response: JoinGroupResponse, version: i16) -> JoinGroupResponse {
    if version < 7 {
        response.protocol_name.get_or_insert_default();
    }
    response
}

impl Api for JoinGroupRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=9;
    const NAMES: &'static [Named] = &[Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.group(&self.group_id, Operation::Read);
        call.member(&self.member_id, -1);
    }

    async fn handle(self, cx: &mut Context<'_>) -> JoinGroupResponse {
        match cx.park(|groups, waiter, now_ms| cx.as_caller(|caller| groups.join(caller, &self, waiter, now_ms))).await
        {
            Ok(Reply::Join(response)) => for_version(response, cx.version),
            other => self.refuse(cx.version, other.err().unwrap_or(ResponseError::UnknownServerError)),
        }
    }

    fn refuse(self, version: i16, error: ResponseError) -> JoinGroupResponse {
        let mut response = JoinGroupResponse::default().with_protocol_name(None);
        if error != ResponseError::GroupAuthorizationFailed {
            response.member_id = self.member_id;
        }
        for_version(response.with_error_code(error.code()), version)
    }

    fn report(response: &JoinGroupResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
        report.member(&response.member_id, response.generation_id);
    }
}
