//! DescribeClientQuotas, answered as by a Kafka on which no quota is set: a valid filter matches nothing.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};
use lowmark_cluster::Operation;

use super::refusal::Refusal;
use super::{Api, Context, Declaration, Report};

const MATCH_EXACT: i8 = 0;
const MATCH_DEFAULT: i8 = 1;
const MATCH_ANY: i8 = 2;

fn check_filter(components: &[ComponentData]) -> Result<(), Refusal> {
    let invalid = |cause| Err(Refusal::invalid_request(cause));
    let mut seen = Vec::new();
    for component in components {
        match component.entity_type.as_str() {
            "" => return invalid("An entity type is empty."),
            entity if seen.contains(&entity) => return invalid("An entity type appears twice in the filter."),
            entity @ ("ip" | "user" | "client-id") => seen.push(entity),
            _ => return Err(Refusal(ResponseError::UnsupportedVersion, "Unsupported entity type.".into())),
        }
        if !matches!(
            (component.match_type, &component._match),
            (MATCH_EXACT, Some(_)) | (MATCH_DEFAULT | MATCH_ANY, None)
        ) {
            return invalid("The match type must be 0 with a name, or 1 or 2 without one.");
        }
    }
    if seen.len() > 1 && seen.contains(&"ip") { invalid("An ip filter must stand alone.") } else { Ok(()) }
}

fn failed(Refusal(error, message): Refusal) -> DescribeClientQuotasResponse {
    let response = DescribeClientQuotasResponse::default().with_entries(None);
    response.with_error_code(error.code()).with_error_message(Some(message.into()))
}

impl Api for DescribeClientQuotasRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::DescribeConfigs);
    }

    async fn handle(self, _: &mut Context<'_>) -> DescribeClientQuotasResponse {
        check_filter(&self.components).map_or_else(failed, |()| DescribeClientQuotasResponse::default())
    }

    fn refuse(self, _: i16, error: ResponseError) -> DescribeClientQuotasResponse {
        failed(error.into())
    }

    fn report(response: &DescribeClientQuotasResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
