//! `POST /v1/topics`: a topic with its schemas in one step.
//!
//! Everything is checked, then the schemas are registered, and only then is the topic created, so no record can come
//! before its schema. A registration is never undone: it is idempotent, so another caller may be relying on it.

use axum::Json;
use axum::extract::State;
use lowmark_cluster::config::Overrides;
use lowmark_cluster::{AdminError, Cluster, NewTopic, Topic};
use lowmark_registry::SchemaRequest;
use serde_json::{Map, Value, json};

use super::extract::Body;
use crate::{Lab, LabError};

/// Each schema's field, and its subject's suffix.
const ROLES: [(&str, &str); 2] = [("key_schema", "key"), ("value_schema", "value")];

pub(super) async fn create(State(lab): State<Lab>, body: Body) -> Result<Json<Value>, LabError> {
    let mut fields =
        body.fields(&["name", "partitions", "replication_factor", "configs", "key_schema", "value_schema"])?;
    let wanted = NewTopic {
        name: fields.required("name")?,
        partitions: fields.optional("partitions")?,
        replication_factor: fields.optional("replication_factor")?,
        configs: configs(fields.optional("configs")?.unwrap_or_default()),
        ..NewTopic::default()
    };
    let mut schemas = Vec::new();
    for (field, suffix) in ROLES {
        let schema = fields.optional::<SchemaRequest>(field)?;
        schemas.extend(schema.map(|schema| (field, format!("{}-{suffix}", wanted.name), schema)));
    }

    let (cluster, registry) = (lab.cluster(), lab.registry());
    check_topic(cluster, &wanted)?;
    for (field, subject, schema) in &schemas {
        registry.check(subject, schema).await.map_err(|error| LabError::from(error).within(format!("`{field}`")))?;
    }

    let mut reply = json!({ "name": wanted.name });
    for (field, subject, schema) in &schemas {
        let done = registry
            .register(subject, schema)
            .await
            .map_err(|error| LabError::from(error).within(format!("`{field}`")))?;
        reply[field] = json!({ "subject": subject, "id": done.id, "version": done.version, "guid": done.guid });
    }
    let (topic, created) = match cluster.create_topic(wanted.clone()).await {
        Ok(topic) => (topic, true),
        Err(error) => (cluster.topic(&wanted.name).ok_or_else(|| topic_error(error))?, false),
    };
    require_match(&topic, &wanted)?;
    reply["partitions"] = topic.partitions.len().into();
    reply["created"] = created.into();
    Ok(Json(reply))
}

/// A number or a boolean stands for its text.
fn configs(given: Map<String, Value>) -> Overrides {
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    given.into_iter().map(|(name, value)| (name, text(value))).collect()
}

fn check_topic(cluster: &Cluster, wanted: &NewTopic) -> Result<(), LabError> {
    cluster.check_changeable()?;
    match cluster.check_new_topic(wanted) {
        Ok(_) => Ok(()),
        Err(error) => require_match(&*cluster.topic(&wanted.name).ok_or_else(|| topic_error(error))?, wanted),
    }
}

/// A topic that exists will do if it has everything that the request spells out.
fn require_match(topic: &Topic, wanted: &NewTopic) -> Result<(), LabError> {
    let (partitions, replicas) = (topic.partitions.len(), topic.partitions[0].replicas().len());
    let differs = |(name, value): &(&String, &String)| topic.config.overrides.get(*name) != Some(value);
    let (field, difference) = if wanted.partitions.is_some_and(|count| usize::try_from(count) != Ok(partitions)) {
        ("partitions", format!("a partition count of {partitions}"))
    } else if wanted.replication_factor.is_some_and(|count| usize::try_from(count) != Ok(replicas)) {
        ("replication_factor", format!("a replication factor of {replicas}"))
    } else if let Some((name, _)) = wanted.configs.iter().find(differs) {
        ("configs", format!("another value of {name:?}"))
    } else {
        return Ok(());
    };
    Err(LabError::Conflict(format!("`{field}`: topic {:?} already exists, with {difference}", topic.name)))
}

fn topic_error(error: AdminError) -> LabError {
    let field = match error {
        AdminError::InvalidName { .. } => "name",
        AdminError::InvalidPartitions(_) | AdminError::TooManyPartitions { .. } => "partitions",
        AdminError::InvalidReplicationFactor(_) => "replication_factor",
        AdminError::Config(_) => "configs",
        _ => return error.into(),
    };
    LabError::field(field, error)
}
