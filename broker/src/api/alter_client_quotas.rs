//! AlterClientQuotas. A quota on an address is only stored, with a warning.

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;
use std::ops::RangeInclusive;

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_client_quotas_request::{EntryData, OpData};
use kafka_protocol::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse, alter_client_quotas_response};
use lowmark_cluster::Operation;
use lowmark_cluster::config::shortened;
use lowmark_cluster::quota::{
    CONNECTION_CREATION_RATE, CONSUMER_BYTE_RATE, CONTROLLER_MUTATION_RATE, EntityName, PRODUCER_BYTE_RATE,
    QuotaEntity, Quotas, REQUEST_PERCENTAGE,
};

use super::api_error::{ApiError, code_and_message};
use super::{Api, Context, Declaration, Report};

/// The new value of each key, or `None` to remove it.
type Changes = BTreeMap<String, Option<f64>>;

fn entity(entry: &EntryData) -> Result<QuotaEntity, String> {
    let mut entity = QuotaEntity::default();
    for part in &entry.entity {
        let slot = match part.entity_type.as_str() {
            "user" => &mut entity.user,
            "client-id" => &mut entity.client_id,
            "ip" => &mut entity.ip,
            other => return Err(format!("Unhandled client quota entity type: {}", shortened(other))),
        };
        *slot = match part.entity_name.as_deref() {
            None => EntityName::Default,
            Some("") => return Err(format!("Empty {} not supported", part.entity_type)),
            Some(name) => EntityName::Named(name.into()),
        };
    }
    let has_client = entity.user != EntityName::Absent || entity.client_id != EntityName::Absent;
    match &entity.ip {
        EntityName::Absent if has_client => Ok(entity),
        EntityName::Absent => Err("Invalid empty client quota entity".into()),
        _ if has_client => Err("An IP entity cannot be combined with a user or a client id".into()),
        EntityName::Named(ip) if ip.parse::<IpAddr>().is_err() => Err(format!("{} is not a valid IP.", shortened(ip))),
        _ => Ok(entity),
    }
}

fn check_value(entity: &QuotaEntity, OpData { key, value, .. }: &OpData) -> Result<f64, String> {
    let largest_whole_number = match (key.as_str(), &entity.ip) {
        (PRODUCER_BYTE_RATE | CONSUMER_BYTE_RATE, EntityName::Absent) => Some(i64::MAX as f64),
        (REQUEST_PERCENTAGE | CONTROLLER_MUTATION_RATE, EntityName::Absent) => None,
        (CONNECTION_CREATION_RATE, EntityName::Default | EntityName::Named(_)) => Some(i32::MAX.into()),
        _ => return Err(format!("Invalid configuration key {}", shortened(key))),
    };
    match largest_whole_number {
        _ if !value.is_finite() || *value <= 0.0 => Err(format!("Quota {key} must be a number greater than 0")),
        Some(largest) if *value > largest => Err(format!("Proposed value for {key} is too large.")),
        Some(_) if value.fract() > 1e-6 => Err(format!("{key} cannot be a fractional value.")),
        _ => Ok(*value),
    }
}

fn plan(entry: &EntryData, seen: &mut HashSet<QuotaEntity>) -> Result<(QuotaEntity, Changes), String> {
    let entity = entity(entry)?;
    if !seen.insert(entity.clone()) {
        return Err("Ignoring duplicate entity".into());
    }
    let mut changes = Changes::new();
    for op in &entry.ops {
        let value = if op.remove { None } else { Some(check_value(&entity, op)?) };
        if changes.insert(op.key.to_string(), value).is_some() {
            return Err(format!("Duplicate quota key {}", shortened(&op.key)));
        }
    }
    Ok((entity, changes))
}

fn apply(quotas: &mut Quotas, entity: QuotaEntity, changes: Changes) {
    let mut values = quotas.0.remove(&entity).unwrap_or_default();
    for (key, value) in changes {
        match value {
            Some(value) => values.insert(key, value),
            None => values.remove(&key),
        };
    }
    if !values.is_empty() {
        quotas.0.insert(entity, values);
    }
}

fn respond(
    request: AlterClientQuotasRequest,
    outcomes: impl Iterator<Item = Result<(), ApiError>>,
) -> AlterClientQuotasResponse {
    // As in Kafka, an entity that is named twice has only its last outcome.
    let mut by_entity = IndexMap::new();
    for (entry, outcome) in request.entries.into_iter().zip(outcomes) {
        let entity: BTreeMap<_, _> =
            entry.entity.into_iter().map(|part| (part.entity_type, part.entity_name)).collect();
        by_entity.insert(entity, outcome);
    }
    let entries = by_entity.into_iter().map(|(entity, outcome)| {
        let entity = entity.into_iter().map(|(kind, name)| {
            alter_client_quotas_response::EntityData::default().with_entity_type(kind).with_entity_name(name)
        });
        let (code, message) = code_and_message(outcome);
        let answer = alter_client_quotas_response::EntryData::default();
        answer.with_error_code(code).with_error_message(message).with_entity(entity.collect())
    });
    AlterClientQuotasResponse::default().with_entries(entries.collect())
}

impl Api for AlterClientQuotasRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::AlterConfigs);
    }

    async fn handle(self, cx: &mut Context<'_>) -> AlterClientQuotasResponse {
        let mut seen = HashSet::new();
        let plans: Vec<_> = self.entries.iter().map(|entry| plan(entry, &mut seen)).collect();
        let mut stored = Ok(());
        if !self.validate_only {
            let valid: Vec<_> = plans.iter().flatten().cloned().collect();
            let store = cx.cluster.update_section(|quotas| {
                valid.into_iter().for_each(|(entity, changes)| apply(quotas, entity, changes));
                Ok(())
            });
            stored = store.await.map_err(ApiError::from);
        }
        respond(
            self,
            plans.into_iter().map(|plan| plan.map_err(ApiError::invalid_request).and_then(|_| stored.clone())),
        )
    }

    fn refuse(self, _: i16, error: ResponseError) -> AlterClientQuotasResponse {
        respond(self, std::iter::repeat(Err(error.into())))
    }

    fn report(response: &AlterClientQuotasResponse, report: &mut Report<'_>) {
        response.entries.iter().for_each(|entry| report.error(entry.error_code));
    }
}
