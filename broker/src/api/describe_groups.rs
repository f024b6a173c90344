//! DescribeGroups, for classic groups. Any other group is `Dead`, and from v6 also GROUP_ID_NOT_FOUND.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse, GroupId};
use kafka_protocol::protocol::Encodable;
use lowmark_cluster::{Named, Operation, ResourceType};
use lowmark_groups::Refusal;

use super::{Api, Context, Declaration, Key, answered_by_resource};

fn refused(group_id: &GroupId, error: ResponseError) -> DescribedGroup {
    DescribedGroup::default().with_group_id(group_id.clone()).with_error_code(error.code())
}

fn dead(group_id: &GroupId, refusal: Refusal, version: i16) -> DescribedGroup {
    let group = DescribedGroup::default().with_group_id(group_id.clone()).with_group_state("Dead".into());
    if version < 6 {
        return group;
    }
    group.with_error_code(refusal.error.code()).with_error_message(Some(refusal.message.into()))
}

impl Api for DescribeGroupsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=6;
    const NAMES: &'static [Named] = &[Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.each(ResourceType::Group, self.groups.iter().map(|id| id.as_str()), Operation::Describe);
    }

    async fn handle(self, cx: &mut Context<'_>) -> DescribeGroupsResponse {
        let describe = cx.coordinate(|groups, _| {
            let described = self.groups.iter().map(|id| {
                if let Err(error) = cx.check_group(id) {
                    return refused(id, error);
                }
                let mut group =
                    groups.describe_classic_group(id).unwrap_or_else(|refusal| dead(id, refusal, cx.version));
                if self.include_authorized_operations && group.error_code == 0 {
                    group.authorized_operations = cx.authorized_operations(ResourceType::Group, id);
                }
                group
            });
            cx.collect_reply(described, |group| group.compute_size(cx.version).unwrap_or(0))
        });
        match describe.await.flatten() {
            Ok(groups) => DescribeGroupsResponse::default().with_groups(groups),
            Err(error) => self.refuse(cx.version, error),
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> DescribeGroupsResponse {
        DescribeGroupsResponse::default().with_groups(self.groups.iter().map(|id| refused(id, error)).collect())
    }

    answered_by_resource! {
        request.groups: |id| Key::group(id),
        response.groups: |group| Key::group(&group.group_id),
    }
}
