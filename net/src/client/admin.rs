//! Topics and their configs.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{
    AlterConfigsRequest, CreateTopicsRequest, DeleteTopicsRequest, DescribeConfigsRequest,
    IncrementalAlterConfigsRequest, alter_configs_request as whole, incremental_alter_configs_request as incremental,
};
use kafka_protocol::protocol::StrBytes;

use super::partition::only;
use super::router::{Call, Target};
use super::{Client, ClientError, millis, text};

const TOPIC_RESOURCE: i8 = 2;
const SET_ON_TOPIC: i8 = 1;
const SET: i8 = 0;
const DELETE: i8 = 1;

#[derive(Clone, Debug, Default)]
pub struct NewTopic {
    pub name: String,
    /// `None` leaves it to the cluster, which Kafka allows from 2.4 on.
    pub partitions: Option<i32>,
    /// `None` leaves it to the cluster; one older than Kafka 2.4 gets a replica on each broker, up to three.
    pub replication_factor: Option<i16>,
    pub configs: Vec<(String, String)>,
}

impl NewTopic {
    pub fn new(name: &str, partitions: i32) -> Self {
        Self { name: name.to_owned(), partitions: Some(partitions), ..Self::default() }
    }

    pub fn config(mut self, name: &str, value: &str) -> Self {
        self.configs.push((name.to_owned(), value.to_owned()));
        self
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigEntry {
    pub name: String,
    pub value: Option<String>,
    /// Whether the topic itself sets it, rather than inheriting it.
    pub is_set_on_topic: bool,
}

/// A missing topic is final here, where no other broker could know better.
fn check_topic(topic: &str, code: i16, message: Option<&StrBytes>) -> Result<(), ClientError> {
    if code == ResponseError::UnknownTopicOrPartition.code() {
        return Err(ClientError::UnknownTopic(topic.to_owned()));
    }
    ClientError::check(code, message)
}

impl Client {
    /// Returns `false` if the topic was there already. Either way, each of its partitions has a leader by then.
    pub async fn create_topic(&self, topic: &NewTopic) -> Result<bool, ClientError> {
        let mut outcome = self.create_with(topic, topic.replication_factor.unwrap_or(-1)).await;
        let refusal = outcome.as_ref().err().and_then(ClientError::code);
        if topic.replication_factor.is_none() && refusal == Some(ResponseError::InvalidReplicationFactor) {
            let brokers = self.metadata(Some(&[])).await?.brokers.len();
            outcome = self.create_with(topic, brokers.min(3) as i16).await;
        }
        let is_new = match outcome {
            Err(error) if error.code() == Some(ResponseError::TopicAlreadyExists) => false,
            outcome => outcome.map(|()| true)?,
        };
        self.retry(|| async {
            let metadata = self.refresh(Some(&[&topic.name])).await?;
            match metadata.topic(&topic.name) {
                Some(info) if info.partitions.iter().all(|partition| partition.leader.is_some()) => Ok(is_new),
                _ => Err(ResponseError::LeaderNotAvailable.into()),
            }
        })
        .await
    }

    async fn create_with(&self, topic: &NewTopic, replication_factor: i16) -> Result<(), ClientError> {
        let configs = topic.configs.iter();
        let configs = configs
            .map(|(name, value)| CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value))));
        let wanted = CreatableTopic::default()
            .with_name(text(&topic.name))
            .with_num_partitions(topic.partitions.unwrap_or(-1))
            .with_replication_factor(replication_factor)
            .with_configs(configs.collect());
        let request =
            CreateTopicsRequest::default().with_timeout_ms(millis(self.options().timeout)).with_topics(vec![wanted]);
        self.route(Target::Controller, Call::new(request, 7), |reply| {
            let reply = only(reply.topics)?;
            ClientError::check(reply.error_code, reply.error_message.as_ref())
        })
        .await
    }

    pub async fn delete_topic(&self, topic: &str) -> Result<(), ClientError> {
        let request = DeleteTopicsRequest::default()
            .with_timeout_ms(millis(self.options().timeout))
            .with_topic_names(vec![text(topic)]);
        self.route(Target::Controller, Call::new(request, 5), |reply| {
            let reply = only(reply.responses)?;
            check_topic(topic, reply.error_code, reply.error_message.as_ref())
        })
        .await
    }

    /// Every config of the topic, as a leader of the topic sees them, if it has one.
    pub async fn describe_topic_configs(&self, topic: &str) -> Result<Vec<ConfigEntry>, ClientError> {
        let wanted = DescribeConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(topic))
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default().with_resources(vec![wanted]);
        self.route(Target::Topic(topic), Call::new(request, 4), |reply| {
            let reply = only(reply.results)?;
            ClientError::check(reply.error_code, reply.error_message.as_ref())?;
            let entries = reply.configs.iter().map(|config| ConfigEntry {
                name: config.name.to_string(),
                value: config.value.as_ref().map(ToString::to_string),
                is_set_on_topic: config.config_source == SET_ON_TOPIC,
            });
            Ok(entries.collect())
        })
        .await
    }

    /// Sets these configs, or with `None` unsets them, and leaves the topic's others as they are.
    pub async fn alter_topic_configs(&self, topic: &str, changes: &[(&str, Option<&str>)]) -> Result<(), ClientError> {
        let configs = changes.iter().map(|(name, value)| {
            incremental::AlterableConfig::default()
                .with_name(text(name))
                .with_config_operation(if value.is_some() { SET } else { DELETE })
                .with_value(value.map(text))
        });
        let wanted = incremental::AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(topic))
            .with_configs(configs.collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![wanted]);
        let outcome = self.route(Target::Controller, Call::new(request, 1), |reply| {
            let reply = only(reply.responses)?;
            check_topic(topic, reply.error_code, reply.error_message.as_ref())
        });
        match outcome.await {
            Err(ClientError::Unsupported { .. }) => self.replace_topic_configs(topic, changes).await,
            outcome => outcome,
        }
    }

    /// Before Kafka 2.3, a topic's configs can only be replaced as a whole.
    async fn replace_topic_configs(&self, topic: &str, changes: &[(&str, Option<&str>)]) -> Result<(), ClientError> {
        let present = self.describe_topic_configs(topic).await?;
        let kept = present
            .iter()
            .filter(|entry| entry.is_set_on_topic && changes.iter().all(|(name, _)| *name != entry.name))
            .map(|entry| (entry.name.as_str(), entry.value.as_deref()));
        let configs = kept.chain(changes.iter().copied()).filter_map(|(name, value)| {
            Some(whole::AlterableConfig::default().with_name(text(name)).with_value(Some(text(value?))))
        });
        let wanted = whole::AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(topic))
            .with_configs(configs.collect());
        let request = AlterConfigsRequest::default().with_resources(vec![wanted]);
        self.route(Target::Controller, Call::new(request, 2), |reply| {
            let reply = only(reply.responses)?;
            check_topic(topic, reply.error_code, reply.error_message.as_ref())
        })
        .await
    }
}
