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

use super::{Api, Context};

fn message(error: ResponseError) -> Option<StrBytes> {
    Some(match error {
        ResponseError::SecurityDisabled => "No Authorizer is configured on the broker".into(),
        other => other.to_string().into(),
    })
}

impl Api for DescribeAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    async fn handle(self, cx: &mut Context<'_>) -> DescribeAclsResponse {
        self.refuse(cx.version, ResponseError::SecurityDisabled)
    }

    fn refuse(self, _: i16, error: ResponseError) -> DescribeAclsResponse {
        DescribeAclsResponse::default().with_error_code(error.code()).with_error_message(message(error))
    }

    fn error_codes(response: &DescribeAclsResponse) -> Vec<i16> {
        vec![response.error_code]
    }
}

impl Api for CreateAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    async fn handle(self, cx: &mut Context<'_>) -> CreateAclsResponse {
        self.refuse(cx.version, ResponseError::SecurityDisabled)
    }

    fn refuse(self, _: i16, error: ResponseError) -> CreateAclsResponse {
        let result = AclCreationResult::default().with_error_code(error.code()).with_error_message(message(error));
        CreateAclsResponse::default().with_results(vec![result; self.creations.len()])
    }

    fn error_codes(response: &CreateAclsResponse) -> Vec<i16> {
        response.results.iter().map(|result| result.error_code).collect()
    }
}

impl Api for DeleteAclsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    async fn handle(self, cx: &mut Context<'_>) -> DeleteAclsResponse {
        self.refuse(cx.version, ResponseError::SecurityDisabled)
    }

    fn refuse(self, _: i16, error: ResponseError) -> DeleteAclsResponse {
        let result = DeleteAclsFilterResult::default().with_error_code(error.code()).with_error_message(message(error));
        DeleteAclsResponse::default().with_filter_results(vec![result; self.filters.len()])
    }

    fn error_codes(response: &DeleteAclsResponse) -> Vec<i16> {
        response.filter_results.iter().map(|result| result.error_code).collect()
    }
}
