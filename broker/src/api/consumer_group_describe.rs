//! ConsumerGroupDescribe, for KIP-848 groups. Clients take GROUP_ID_NOT_FOUND as their cue to try DescribeGroups.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, GroupId};
use kafka_protocol::protocol::Encodable;

use super::group_context::{GROUP_OPERATIONS, collect_reply};
use super::{Api, Context};

fn refused(group_id: &GroupId, error: ResponseError) -> DescribedGroup {
    DescribedGroup::default().with_group_id(group_id.clone()).with_error_code(error.code())
}

impl Api for ConsumerGroupDescribeRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    async fn handle(self, cx: &mut Context<'_>) -> ConsumerGroupDescribeResponse {
        if let Err(error) = cx.check_consumer_protocol() {
            return self.refuse(cx.version, error);
        }
        let describe = cx.coordinate(|groups, _| {
            let described = self.group_ids.iter().map(|id| match groups.describe_consumer_group(id) {
                Ok(group) if self.include_authorized_operations => group.with_authorized_operations(GROUP_OPERATIONS),
                Ok(group) => group,
                Err(refusal) => refused(id, refusal.error).with_error_message(Some(refusal.message.into())),
            });
            collect_reply(described, |group| group.compute_size(cx.version).unwrap_or(0))
        });
        match describe.await.flatten() {
            Ok(groups) => ConsumerGroupDescribeResponse::default().with_groups(groups),
            Err(error) => self.refuse(cx.version, error),
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> ConsumerGroupDescribeResponse {
        ConsumerGroupDescribeResponse::default()
            .with_groups(self.group_ids.iter().map(|id| refused(id, error)).collect())
    }

    fn error_codes(response: &ConsumerGroupDescribeResponse) -> Vec<i16> {
        response.groups.iter().map(|group| group.error_code).collect()
    }
}
