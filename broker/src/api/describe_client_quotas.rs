//! DescribeClientQuotas.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};
use lowmark_cluster::Operation;
use lowmark_cluster::quota::{EntityName, QuotaEntity, QuotaValues, Quotas};

use super::api_error::ApiError;
use super::{Api, Context, Declaration, Report};

const MATCH_EXACT: i8 = 0;
const MATCH_DEFAULT: i8 = 1;
const MATCH_ANY: i8 = 2;

fn check_filter(components: &[ComponentData]) -> Result<(), ApiError> {
    let invalid = |cause| Err(ApiError::invalid_request(cause));
    let mut seen = Vec::new();
    for component in components {
        match component.entity_type.as_str() {
            "" => return invalid("An entity type is empty."),
            entity if seen.contains(&entity) => return invalid("An entity type appears twice in the filter."),
            entity @ ("ip" | "user" | "client-id") => seen.push(entity),
            _ => return Err(ApiError(ResponseError::UnsupportedVersion, "Unsupported entity type.".into())),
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

/// The types that an entity has, each with its name, or `None` for the default.
fn parts(entity: &QuotaEntity) -> impl Iterator<Item = (&'static str, Option<&str>)> {
    let all = [("user", &entity.user), ("client-id", &entity.client_id), ("ip", &entity.ip)];
    all.into_iter().filter_map(|(kind, name)| match name {
        EntityName::Absent => None,
        EntityName::Default => Some((kind, None)),
        EntityName::Named(name) => Some((kind, Some(name.as_str()))),
    })
}

fn matches(request: &DescribeClientQuotasRequest, entity: &QuotaEntity) -> bool {
    let has_part = |wanted: &ComponentData| {
        parts(entity).any(|(kind, name)| {
            kind == wanted.entity_type.as_str() && (wanted.match_type == MATCH_ANY || name == wanted._match.as_deref())
        })
    };
    request.components.iter().all(has_part) && (!request.strict || parts(entity).count() == request.components.len())
}

fn describe((entity, values): (&QuotaEntity, &QuotaValues)) -> EntryData {
    let entity = parts(entity).map(|(kind, name)| {
        EntityData::default().with_entity_type(kind.into()).with_entity_name(name.map(|name| name.to_owned().into()))
    });
    let values = values.iter().map(|(key, &value)| ValueData::default().with_key(key.clone().into()).with_value(value));
    EntryData::default().with_entity(entity.collect()).with_values(values.collect())
}

fn failed(ApiError(error, message): ApiError) -> DescribeClientQuotasResponse {
    let response = DescribeClientQuotasResponse::default().with_entries(None);
    response.with_error_code(error.code()).with_error_message(Some(message.into()))
}

impl Api for DescribeClientQuotasRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::DescribeConfigs);
    }

    async fn handle(self, cx: &mut Context<'_>) -> DescribeClientQuotasResponse {
        if let Err(refusal) = check_filter(&self.components) {
            return failed(refusal);
        }
        let quotas = cx.cluster.section::<Quotas>();
        let entries = quotas.0.iter().filter(|(entity, _)| matches(&self, entity)).map(describe);
        DescribeClientQuotasResponse::default().with_entries(Some(entries.collect()))
    }

    fn refuse(self, _: i16, error: ResponseError) -> DescribeClientQuotasResponse {
        failed(error.into())
    }

    fn report(response: &DescribeClientQuotasResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
