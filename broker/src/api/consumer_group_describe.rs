//! ConsumerGroupDescribe, for KIP-848 groups. Clients take GROUP_ID_NOT_FOUND as their cue to try DescribeGroups.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, GroupId};
use kafka_protocol::protocol::Encodable;
use lowmark_cluster::{Named, Operation, ResourceType};

use super::{Api, Context, Declaration, Key, answered_by_resource};

fn refused(group_id: &GroupId, error: ResponseError) -> DescribedGroup {
    DescribedGroup::default().with_group_id(group_id.clone()).with_error_code(error.code())
}

/// A description would give away the topics that are assigned in the group.
fn may_see_topics(cx: &Context<'_>, group: &DescribedGroup) -> bool {
    let assignments = group.members.iter().flat_map(|member| [&member.assignment, &member.target_assignment]);
    let mut topics = assignments.flat_map(|assignment| &assignment.topic_partitions);
    topics.all(|topic| cx.allows(Operation::Describe, ResourceType::Topic, &topic.topic_name))
}

impl Api for ConsumerGroupDescribeRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const NAMES: &'static [Named] = &[Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.each(ResourceType::Group, self.group_ids.iter().map(|id| id.as_str()), Operation::Describe);
    }

    async fn handle(self, cx: &mut Context<'_>) -> ConsumerGroupDescribeResponse {
        if let Err(error) = cx.check_consumer_protocol() {
            return self.refuse(cx.version, error);
        }
        let describe = cx.coordinate(|groups, _| {
            let described =
                self.group_ids.iter().map(|id| match cx.check_group(id).map(|()| groups.describe_consumer_group(id)) {
                    Err(error) => refused(id, error),
                    Ok(Ok(group)) if !may_see_topics(cx, &group) => {
                        refused(id, ResponseError::TopicAuthorizationFailed)
                    }
                    Ok(Ok(group)) if self.include_authorized_operations => {
                        group.with_authorized_operations(cx.authorized_operations(ResourceType::Group, id))
                    }
                    Ok(Ok(group)) => group,
                    Ok(Err(refusal)) => refused(id, refusal.error).with_error_message(Some(refusal.message.into())),
                });
            cx.collect_reply(described, |group| group.compute_size(cx.version).unwrap_or(0))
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

    answered_by_resource! {
        request.group_ids: |id| Key::group(id),
        response.groups: |group| Key::group(&group.group_id),
    }
}
