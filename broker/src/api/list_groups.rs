//! ListGroups. A broker lists the groups that it coordinates: all or none. v4 filters by state, v5 by type.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ListGroupsRequest, ListGroupsResponse};

use super::{Api, Context};

impl Api for ListGroupsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;

    async fn handle(self, cx: &mut Context<'_>) -> ListGroupsResponse {
        if cx.check_coordinator().is_err() {
            return ListGroupsResponse::default();
        }
        match cx.door.groups.inspect(|groups| groups.list_groups(&self)).await {
            Ok(groups) => ListGroupsResponse::default().with_groups(groups),
            Err(error) => self.refuse(cx.version, error),
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> ListGroupsResponse {
        ListGroupsResponse::default().with_error_code(error.code())
    }

    fn error_codes(response: &ListGroupsResponse) -> Vec<i16> {
        vec![response.error_code]
    }
}
