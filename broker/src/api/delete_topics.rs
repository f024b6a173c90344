//! DeleteTopics: by name, and from v6 by id too.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};
use lowmark_cluster::{CLUSTER_NAME, Named, Operation, ResourceType};
use uuid::Uuid;

use super::{Api, Context, Declaration, Key, Parts, Report};

type NameOrId = (Option<TopicName>, Uuid);

fn named(request: &DeleteTopicsRequest) -> Vec<NameOrId> {
    let by_name = request.topic_names.iter().map(|name| (Some(name.clone()), Uuid::nil()));
    by_name.chain(request.topics.iter().map(|topic| (topic.name.clone(), topic.topic_id))).collect()
}

fn key(name: &Option<TopicName>, id: Uuid) -> Key<'_> {
    Key::topic(name.as_ref().map_or("", |name| name.as_str())).or_id(id)
}

fn failed((name, id): NameOrId, error: ResponseError, message: String) -> DeletableTopicResult {
    let result = DeletableTopicResult::default().with_name(name).with_topic_id(id);
    result.with_error_code(error.code()).with_error_message(Some(message.into()))
}

async fn delete(cx: &Context<'_>, asked: &NameOrId) -> Result<DeletableTopicResult, (ResponseError, String)> {
    let cluster = &cx.cluster;
    let invalid = |cause: &str| (ResponseError::InvalidRequest, cause.to_owned());
    let unknown = |error: ResponseError| (error, "This server does not host this topic.".to_owned());
    let topic = match (&asked.0, asked.1.is_nil()) {
        (None, true) => return Err(invalid("Neither topic name nor id were specified.")),
        (Some(_), false) => return Err(invalid("You may not specify both topic name and topic id.")),
        (Some(name), true) => cluster.topic(name).ok_or_else(|| unknown(ResponseError::UnknownTopicOrPartition))?,
        (None, false) => cluster.topic_by_id(asked.1).ok_or_else(|| unknown(ResponseError::UnknownTopicId))?,
    };
    // It may have been created since the request was authorized.
    let may_delete = |kind, name| cx.allows(Operation::Delete, kind, name);
    if !may_delete(ResourceType::Topic, &topic.name) && !may_delete(ResourceType::Cluster, CLUSTER_NAME) {
        return Err(unknown(ResponseError::UnknownTopicOrPartition));
    }
    let deletion = async {
        cluster.check_changeable()?;
        cluster.delete_topic(topic.id).await
    };
    deletion.await.map_err(|error| (error.code(), error.to_string()))?;
    Ok(DeletableTopicResult::default()
        .with_name(Some(TopicName(topic.name.to_string().into())))
        .with_topic_id(topic.id))
}

impl Api for DeleteTopicsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=6;
    const NAMES: &'static [Named] = &[Named::Topic];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.call.details.knows_quota_refusal = call.version >= 5;
        let may_delete_any =
            call.cluster.allows(&call.call.client, Operation::Delete, ResourceType::Cluster, CLUSTER_NAME);
        for (name, id) in named(self) {
            let name = name.unwrap_or_default();
            // Whoever may describe a topic may learn that it does not exist.
            let is_unknown = id.is_nil() && call.cluster.topic(&name).is_none();
            let needed = if is_unknown { Operation::Describe } else { Operation::Delete };
            let topic = call.topic(&name, id, (!may_delete_any).then_some(needed));
            call.changed_topic(topic, Option::unwrap_or_default);
        }
    }

    async fn handle(self, cx: &mut Context<'_>) -> DeleteTopicsResponse {
        if !cx.cluster.config().delete_topic_enable {
            let error =
                if cx.version < 3 { ResponseError::InvalidRequest } else { ResponseError::TopicDeletionDisabled };
            return self.refuse(cx.version, error);
        }
        let named = named(&self);
        let mut mentions = HashMap::<_, usize>::new();
        named.iter().for_each(|asked| *mentions.entry(asked).or_default() += 1);
        let (mut answered, mut results) = (HashSet::new(), Vec::new());
        for asked in &named {
            if !answered.insert(asked) {
                continue;
            }
            let result = match mentions[asked] {
                1 => delete(cx, asked).await,
                _ => Err((ResponseError::InvalidRequest, "Duplicate topic name or id.".into())),
            };
            results.push(result.unwrap_or_else(|(error, message)| failed(asked.clone(), error, message)));
            tokio::task::coop::consume_budget().await;
        }
        DeleteTopicsResponse::default().with_responses(results)
    }

    fn refuse(self, _: i16, error: ResponseError) -> DeleteTopicsResponse {
        let results = named(&self).into_iter().map(|asked| failed(asked, error, error.to_string()));
        DeleteTopicsResponse::default().with_responses(results.collect())
    }

    fn report(response: &DeleteTopicsResponse, report: &mut Report<'_>) {
        for topic in &response.responses {
            report.resource(key(&topic.name, topic.topic_id), topic.error_code);
        }
    }

    fn split(&mut self, mut keep: impl FnMut(Key<'_>) -> bool) -> bool {
        self.topic_names.retain(|name| keep(Key::topic(name)));
        self.topics.retain(|topic| keep(key(&topic.name, topic.topic_id)));
        true
    }

    fn merge(response: &mut DeleteTopicsResponse, refused: DeleteTopicsResponse, parts: &mut Parts<'_>) {
        parts.merge(&mut response.responses, refused.responses, |parts, topic| {
            parts.first_position(key(&topic.name, topic.topic_id))
        });
    }
}
