//! LeaveGroup. From v3 it names any number of members, each with an outcome of its own.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};
use lowmark_cluster::{Named, Operation};

use super::{Api, Context, Declaration, Report, error_code};

impl Api for LeaveGroupRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    const NAMES: &'static [Named] = &[Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.group(&self.group_id, Operation::Read);
        call.member(self.members.first().map_or(&self.member_id, |member| &member.member_id), -1);
    }

    async fn handle(mut self, cx: &mut Context<'_>) -> LeaveGroupResponse {
        if cx.version < 3 {
            self.members = vec![MemberIdentity::default().with_member_id(self.member_id.clone())];
        }
        let outcomes =
            match cx.coordinate(|groups, now_ms| groups.leave(&self.group_id, &self.members, now_ms)).await.flatten() {
                Ok(outcomes) => outcomes,
                Err(error) => return self.refuse(cx.version, error),
            };
        if cx.version < 3 {
            return LeaveGroupResponse::default().with_error_code(error_code(&outcomes[0]));
        }
        let members = self.members.into_iter().zip(outcomes).map(|(member, outcome)| {
            MemberResponse::default()
                .with_member_id(member.member_id)
                .with_group_instance_id(member.group_instance_id)
                .with_error_code(error_code(&outcome))
        });
        LeaveGroupResponse::default().with_members(members.collect())
    }

    fn refuse(self, _: i16, error: ResponseError) -> LeaveGroupResponse {
        LeaveGroupResponse::default().with_error_code(error.code())
    }

    fn report(response: &LeaveGroupResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
        response.members.iter().for_each(|member| report.error(member.error_code));
    }
}
