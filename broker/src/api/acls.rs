//! DescribeAcls, CreateAcls and DeleteAcls, answered as by a Kafka that has no authorizer.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::delete_acls_response::DeleteAclsFilterResult;
use kafka_protocol::messages::{
    CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse, DescribeAclsRequest,
    DescribeAclsResponse,
};
use kafka_protocol::protocol::StrBytes;
use lowmark_cluster::Operation;

use super::{Api, Context, Declaration, Report};

fn message(error: ResponseError) -> Option<StrBytes> {
    Some(match error {
        ResponseError::SecurityDisabled => "No Authorizer is configured on the broker".into(),
        other => other.to_string().into(),
    })
}

impl Api for DescribeAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::Describe);
    }

    async fn handle(self, cx: &mut Context<'_>) -> DescribeAclsResponse {
        self.refuse(cx.version, ResponseError::SecurityDisabled)
    }

    fn refuse(self, _: i16, error: ResponseError) -> DescribeAclsResponse {
        DescribeAclsResponse::default().with_error_code(error.code()).with_error_message(message(error))
    }

    fn report(response: &DescribeAclsResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}

impl Api for CreateAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::Alter);
    }

    async fn handle(self, cx: &mut Context<'_>) -> CreateAclsResponse {
        self.refuse(cx.version, ResponseError::SecurityDisabled)
    }

    fn refuse(self, _: i16, error: ResponseError) -> CreateAclsResponse {
        let result = AclCreationResult::default().with_error_code(error.code()).with_error_message(message(error));
        CreateAclsResponse::default().with_results(vec![result; self.creations.len()])
    }

    fn report(response: &CreateAclsResponse, report: &mut Report<'_>) {
        response.results.iter().for_each(|result| report.error(result.error_code));
    }
}

impl Api for DeleteAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::Alter);
    }

    async fn handle(self, cx: &mut Context<'_>) -> DeleteAclsResponse {
        self.refuse(cx.version, ResponseError::SecurityDisabled)
    }

    fn refuse(self, _: i16, error: ResponseError) -> DeleteAclsResponse {
        let result = DeleteAclsFilterResult::default().with_error_code(error.code()).with_error_message(message(error));
        DeleteAclsResponse::default().with_filter_results(vec![result; self.filters.len()])
    }

    fn report(response: &DeleteAclsResponse, report: &mut Report<'_>) {
        response.filter_results.iter().for_each(|result| report.error(result.error_code));
    }
}
