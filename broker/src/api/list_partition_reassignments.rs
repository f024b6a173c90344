//! ListPartitionReassignments, which `kafka-topics --describe` asks. A move is complete at once, so none is under way.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};
use lowmark_cluster::Operation;

use super::{Api, Context, Declaration, Report};

impl Api for ListPartitionReassignmentsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::Describe);
    }

    async fn handle(self, _: &mut Context<'_>) -> ListPartitionReassignmentsResponse {
        ListPartitionReassignmentsResponse::default().with_error_message(None)
    }

    fn refuse(self, _: i16, error: ResponseError) -> ListPartitionReassignmentsResponse {
        let message = Some(error.to_string().into());
        ListPartitionReassignmentsResponse::default().with_error_code(error.code()).with_error_message(message)
    }

    fn report(response: &ListPartitionReassignmentsResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
