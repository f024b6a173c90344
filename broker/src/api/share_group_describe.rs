//! ShareGroupDescribe (KIP-932).

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::share_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{GroupId, ShareGroupDescribeRequest, ShareGroupDescribeResponse};
use kafka_protocol::protocol::Encodable;
use lowmark_cluster::{Named, Operation, ResourceType};
use lowmark_groups::Coordinator;

use super::{Api, Context, Declaration, Key, answered_by_resource};

fn refused(group_id: &GroupId, error: ResponseError) -> DescribedGroup {
    DescribedGroup::default().with_group_id(group_id.clone()).with_error_code(error.code())
}

fn describe(cx: &Context<'_>, groups: &Coordinator, id: &GroupId, with_operations: bool) -> DescribedGroup {
    if let Err(error) = cx.check_group(id) {
        return refused(id, error);
    }
    let mut group = match groups.describe_share_group(id) {
        Ok(group) => group,
        Err(refusal) => return refused(id, refusal.error).with_error_message(Some(refusal.message.into())),
    };
    // A description would give away the topics that are assigned in the group.
    let mut topics = group.members.iter().flat_map(|member| &member.assignment.topic_partitions);
    if !topics.all(|topic| cx.allows(Operation::Describe, ResourceType::Topic, &topic.topic_name)) {
        return refused(id, ResponseError::TopicAuthorizationFailed);
    }
    if with_operations {
        group.authorized_operations = cx.authorized_operations(ResourceType::Group, id);
    }
    group
}

impl Api for ShareGroupDescribeRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=1;
    const NAMES: &'static [Named] = &[Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.each(ResourceType::Group, self.group_ids.iter().map(|id| id.as_str()), Operation::Describe);
    }

    async fn handle(self, cx: &mut Context<'_>) -> ShareGroupDescribeResponse {
        let described = cx.coordinate(|groups, _| {
            let each = self.group_ids.iter().map(|id| describe(cx, groups, id, self.include_authorized_operations));
            cx.collect_reply(each, |group| group.compute_size(cx.version).unwrap_or(0))
        });
        match described.await.flatten() {
            Ok(groups) => ShareGroupDescribeResponse::default().with_groups(groups),
            Err(error) => self.refuse(cx.version, error),
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> ShareGroupDescribeResponse {
        ShareGroupDescribeResponse::default().with_groups(self.group_ids.iter().map(|id| refused(id, error)).collect())
    }

    answered_by_resource! {
        request.group_ids: |id| Key::group(id),
        response.groups: |group| Key::group(&group.group_id),
    }
}
