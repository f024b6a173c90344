//! ConsumerGroupHeartbeat (KIP-848). v1 brings subscriptions by pattern, and member ids that the client chooses.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use lowmark_cluster::{Named, Operation, Resource, ResourceType};
use lowmark_groups::Refusal;

use super::{Api, Context, Declaration, Report};

impl Api for ConsumerGroupHeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const NAMES: &'static [Named] = &[Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.group(&self.group_id, Operation::Read);
        call.member(&self.member_id, self.member_epoch);
        for topic in self.subscribed_topic_names.iter().flatten() {
            call.call.scope.push(Resource::topic(topic.as_str(), Operation::Describe));
        }
    }

    async fn handle(self, cx: &mut Context<'_>) -> ConsumerGroupHeartbeatResponse {
        if let Err(error) = cx.check_consumer_protocol() {
            return self.refuse(cx.version, error);
        }
        let step = cx.coordinate(|groups, now_ms| {
            let allows = |topic: &str| cx.allows(Operation::Describe, ResourceType::Topic, topic);
            let may_describe = cx.cluster.enforces_acls().then_some(&allows as &dyn Fn(&str) -> bool);
            cx.as_caller(|caller| groups.consumer_heartbeat(caller, &self, may_describe, now_ms))
        });
        match step.await {
            Ok(Ok(response)) => response,
            Ok(Err(Refusal { error, message })) => {
                self.refuse(cx.version, error).with_error_message(Some(message.into()))
            }
            Err(error) => self.refuse(cx.version, error),
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> ConsumerGroupHeartbeatResponse {
        ConsumerGroupHeartbeatResponse::default().with_error_code(error.code())
    }

    fn report(response: &ConsumerGroupHeartbeatResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
        if response.error_code == 0 {
            report.member(response.member_id.as_deref().unwrap_or_default(), response.member_epoch);
        }
    }
}
