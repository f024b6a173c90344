//! DeleteGroups. A group that is named twice is answered once.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};
use lowmark_cluster::{Named, Operation, ResourceType};

use super::{Api, Context, Declaration, Key, answered_by_resource, error_code};

fn respond(
    request: &DeleteGroupsRequest,
    mut delete: impl FnMut(&str) -> Result<(), ResponseError>,
) -> DeleteGroupsResponse {
    let mut seen = HashSet::new();
    let results =
        request.groups_names.iter().filter(|id| seen.insert(id.as_str())).map(|id| {
            DeletableGroupResult::default().with_group_id(id.clone()).with_error_code(error_code(&delete(id)))
        });
    DeleteGroupsResponse::default().with_results(results.collect())
}

impl Api for DeleteGroupsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const NAMES: &'static [Named] = &[Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.each(ResourceType::Group, self.groups_names.iter().map(|id| id.as_str()), Operation::Delete);
    }

    async fn handle(self, cx: &mut Context<'_>) -> DeleteGroupsResponse {
        let outcome = cx
            .coordinate(|groups, _| respond(&self, |id| cx.check_group(id).and_then(|()| groups.delete_group(id))))
            .await;
        outcome.unwrap_or_else(|error| self.refuse(cx.version, error))
    }

    fn refuse(self, _: i16, error: ResponseError) -> DeleteGroupsResponse {
        respond(&self, |_| Err(error))
    }

    answered_by_resource! {
        request.groups_names: |id| Key::group(id),
        response.results: |result| Key::group(&result.group_id),
    }
}
