//! ShareGroupHeartbeat (KIP-932): joining, staying in and leaving a share group.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};
use lowmark_cluster::{Named, Operation, Resource};
use lowmark_groups::Refusal;

use super::{Api, Context, Declaration, Report};

impl Api for ShareGroupHeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=1;
    const NAMES: &'static [Named] = &[Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.group(&self.group_id, Operation::Read);
        call.member(&self.member_id, self.member_epoch);
        let topics = self.subscribed_topic_names.iter().flatten();
        call.call.scope.extend(topics.map(|topic| Resource::topic(topic.as_str(), Operation::Describe)));
    }

    async fn handle(self, cx: &mut Context<'_>) -> ShareGroupHeartbeatResponse {
        let step = cx.coordinate(|groups, now_ms| cx.as_caller(|caller| groups.share_heartbeat(caller, &self, now_ms)));
        match step.await {
            Ok(Ok(response)) => response,
            Ok(Err(Refusal { error, message })) => {
                self.refuse(cx.version, error).with_error_message(Some(message.into()))
            }
            Err(error) => self.refuse(cx.version, error),
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> ShareGroupHeartbeatResponse {
        ShareGroupHeartbeatResponse::default().with_error_code(error.code())
    }

    fn report(response: &ShareGroupHeartbeatResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
        if response.error_code == 0 {
            report.member("", response.member_epoch);
        }
    }
}
