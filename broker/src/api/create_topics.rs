//! CreateTopics. From v5 the reply describes the new topic's configs, and from v7 its id.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};
use lowmark_cluster::{Cluster, Named, NewTopic, Operation, ResourceType};

use super::api_error::ApiError;
use super::{Api, Context, Declaration, Key, answered_by_resource};

/// As in Kafka, whose controller takes no more records in one operation.
const MAX_TOPICS_PER_REQUEST: usize = 10_000;
const CONFIGS_FROM: i16 = 5;

fn assignment(asked: &CreatableTopic) -> Result<Option<Vec<Vec<i32>>>, ApiError> {
    if asked.assignments.is_empty() {
        return Ok(None);
    }
    if asked.replication_factor != -1 || asked.num_partitions != -1 {
        let cause = "A manual partition assignment was specified, but numPartitions or replicationFactor was not -1.";
        return Err(ApiError(ResponseError::InvalidRequest, cause.into()));
    }
    let mut sorted: Vec<_> = asked.assignments.iter().collect();
    sorted.sort_by_key(|assignment| assignment.partition_index);
    if !sorted.iter().zip(0..).all(|(assignment, index)| assignment.partition_index == index) {
        let cause = "The partitions of a manual assignment must be numbered from 0, each once.";
        return Err(ApiError(ResponseError::InvalidReplicaAssignment, cause.into()));
    }
    Ok(Some(sorted.iter().map(|assignment| assignment.broker_ids.iter().map(|id| id.0).collect()).collect()))
}

async fn create(
    cluster: &Cluster,
    asked: &CreatableTopic,
    version: i16,
    validate_only: bool,
) -> Result<CreatableTopicResult, ApiError> {
    cluster.check_changeable()?;
    let mut new = NewTopic::new(asked.name.as_str(), (asked.num_partitions != -1).then_some(asked.num_partitions));
    new.replication_factor = (asked.replication_factor != -1).then_some(asked.replication_factor);
    for config in &asked.configs {
        let Some(value) = &config.value else {
            // Kafka checks the name first.
            cluster.check_new_topic(&NewTopic::new(asked.name.as_str(), Some(1)))?;
            let cause = format!("Null value not supported for topic configs: {}", config.name);
            return Err(ApiError(ResponseError::InvalidConfig, cause));
        };
        new.configs.insert(config.name.to_string(), value.to_string());
    }
    new.assignment = match assignment(asked) {
        Ok(assignment) => assignment,
        Err(refusal) => {
            // Kafka checks the name and the configs first.
            cluster.check_new_topic(&NewTopic { partitions: Some(1), replication_factor: Some(1), ..new })?;
            return Err(refusal);
        }
    };
    let checked = cluster.check_new_topic(&new)?;
    let described = if version >= CONFIGS_FROM { checked.config.describe(&cluster.config()) } else { Vec::new() };
    let configs = described.into_iter().map(|config| {
        // Kafka repeats a value as it was given, and not as it is parsed.
        let value = new.configs.get(config.name).cloned().or(config.value);
        CreatableTopicConfigs::default()
            .with_name(config.name.to_string().into())
            .with_value(value.map(Into::into))
            .with_read_only(config.read_only)
            .with_config_source(config.source)
            .with_is_sensitive(config.sensitive)
    });
    let mut result = CreatableTopicResult::default()
        .with_error_message(None)
        .with_num_partitions(checked.replicas.len() as i32)
        .with_replication_factor(checked.replicas[0].len() as i16)
        .with_configs(Some(configs.collect()));
    result.topic_id = if validate_only { uuid::Uuid::new_v4() } else { cluster.create_topic(new).await?.id };
    Ok(result)
}

/// The answer for a principal that may create the topic, but not see its configs.
fn without_configs(created: &CreatableTopicResult, version: i16) -> CreatableTopicResult {
    let error = if version >= CONFIGS_FROM { ResponseError::TopicAuthorizationFailed.code() } else { 0 };
    let result = CreatableTopicResult::default().with_error_message(None);
    result.with_topic_id(created.topic_id).with_topic_config_error_code(error)
}

fn failed(ApiError(error, message): ApiError) -> CreatableTopicResult {
    CreatableTopicResult::default().with_error_code(error.code()).with_error_message(Some(message.into()))
}

impl Api for CreateTopicsRequest {
    const VERSIONS: RangeInclusive<i16> = 2..=7;
    const NAMES: &'static [Named] = &[Named::Topic];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.call.details.knows_quota_refusal = call.version >= 6;
        for asked in &self.topics {
            let count = match (asked.num_partitions, asked.assignments.len()) {
                (-1, 0) => call.cluster.config().num_partitions,
                (-1, assigned) => assigned as i32,
                (count, _) => count,
            };
            let topic = Key::topic(&asked.name).resource(Operation::Create);
            call.changed_topic(topic, |existing| if existing.is_some() { 0 } else { count });
        }
    }

    async fn handle(self, cx: &mut Context<'_>) -> CreateTopicsResponse {
        if self.topics.len() > MAX_TOPICS_PER_REQUEST {
            return self.refuse(cx.version, ResponseError::PolicyViolation);
        }
        let mut mentions = HashMap::<_, usize>::new();
        self.topics.iter().for_each(|topic| *mentions.entry(&topic.name).or_default() += 1);
        let (mut answered, mut results) = (HashSet::new(), Vec::new());
        for asked in &self.topics {
            if !answered.insert(&asked.name) {
                continue;
            }
            let result = match mentions[&asked.name] {
                1 => create(&cx.cluster, asked, cx.version, self.validate_only).await,
                _ => Err(ApiError::invalid_request("Duplicate topic name.")),
            };
            let result = match result {
                Ok(created) if cx.allows(Operation::DescribeConfigs, ResourceType::Topic, &asked.name) => created,
                Ok(created) => without_configs(&created, cx.version),
                Err(refusal) => failed(refusal),
            };
            results.push(result.with_name(asked.name.clone()));
            tokio::task::coop::consume_budget().await;
        }
        CreateTopicsResponse::default().with_topics(results)
    }

    fn refuse(self, _: i16, error: ResponseError) -> CreateTopicsResponse {
        let topics =
            self.topics.into_iter().map(|topic| failed(ApiError(error, error.to_string())).with_name(topic.name));
        CreateTopicsResponse::default().with_topics(topics.collect())
    }

    answered_by_resource! {
        request.topics: |topic| Key::topic(&topic.name),
        response.topics: |topic| Key::topic(&topic.name),
    }
}
