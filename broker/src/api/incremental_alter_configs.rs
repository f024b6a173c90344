//! IncrementalAlterConfigs: set, delete, append and subtract.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::incremental_alter_configs_request::AlterConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};
use lowmark_cluster::{Named, Operation};

use super::api_error::{ApiError, code_and_message};
use super::config_resource::{self, Alteration, Change};
use super::{Api, Context, Declaration, answered_by_resource};

fn alteration(resource: &AlterConfigsResource) -> Alteration {
    let changes = resource.configs.iter().map(|config| Change {
        name: config.name.to_string(),
        operation: config.config_operation,
        value: config.value.as_deref().map(str::to_owned),
    });
    let name = resource.resource_name.to_string();
    Alteration { resource_type: resource.resource_type, name, changes: changes.collect(), replaces_all: false }
}

fn respond(
    request: IncrementalAlterConfigsRequest,
    outcomes: impl IntoIterator<Item = Result<(), ApiError>>,
) -> IncrementalAlterConfigsResponse {
    let responses = request.resources.into_iter().zip(outcomes).map(|(resource, outcome)| {
        let (code, message) = code_and_message(outcome);
        AlterConfigsResourceResponse::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name)
            .with_error_code(code)
            .with_error_message(message)
    });
    IncrementalAlterConfigsResponse::default().with_responses(responses.collect())
}

impl Api for IncrementalAlterConfigsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const NAMES: &'static [Named] = &[Named::Topic, Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        for asked in &self.resources {
            call.add(config_resource::key(asked.resource_type, &asked.resource_name).resource(Operation::AlterConfigs));
        }
    }

    async fn handle(self, cx: &mut Context<'_>) -> IncrementalAlterConfigsResponse {
        let alterations = self.resources.iter().map(alteration).collect();
        let outcomes = config_resource::alter_all(cx, alterations, self.validate_only).await;
        respond(self, outcomes)
    }

    fn refuse(self, _: i16, error: ResponseError) -> IncrementalAlterConfigsResponse {
        respond(self, std::iter::repeat(Err(error.into())))
    }

    answered_by_resource! {
        request.resources: |asked| config_resource::key(asked.resource_type, &asked.resource_name),
        response.responses: |answer| config_resource::key(answer.resource_type, &answer.resource_name),
    }
}
