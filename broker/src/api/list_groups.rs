//! ListGroups. A broker lists the groups that it coordinates. v4 filters by state, v5 by type.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{ListGroupsRequest, ListGroupsResponse};
use lowmark_cluster::{CLUSTER_NAME, Operation, ResourceType};

use super::{Api, Context, Declaration, Report};

impl Api for ListGroupsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;

    fn declare(&self, _: &mut Declaration<'_>) {}

    async fn handle(self, cx: &mut Context<'_>) -> ListGroupsResponse {
        let listed = cx.server.groups.inspect(|groups| groups.list_groups(&self)).await;
        let size = |group: &ListedGroup| size_of_val(group) + group.group_id.len() + group.protocol_type.len();
        match listed.and_then(|groups| cx.collect_reply(groups.into_iter(), size)) {
            Ok(mut groups) => {
                groups.retain(|group| cx.coordinates(&group.group_id));
                if !cx.allows(Operation::Describe, ResourceType::Cluster, CLUSTER_NAME) {
                    groups.retain(|group| cx.allows(Operation::Describe, ResourceType::Group, &group.group_id));
                }
                ListGroupsResponse::default().with_groups(groups)
            }
            Err(error) => self.refuse(cx.version, error),
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> ListGroupsResponse {
        ListGroupsResponse::default().with_error_code(error.code())
    }

    fn report(response: &ListGroupsResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
