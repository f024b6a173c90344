//! `lowmark topics alter`.

use std::time::Duration;

use anyhow::{Context, ensure};
use clap::{ArgGroup, Args, value_parser};
use kafka_protocol::messages::CreatePartitionsRequest;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use lowmark_net::client::{ClientError, text};
use serde_json::{Map, json};

use super::output::{counted, print_json, print_line};
use super::remote::Kafka;
use crate::cli::Outcome;
use crate::cli::broker_flags::key_value;

/// Add partitions to a topic, or change its configs; repeating the command is safe
#[derive(Args)]
#[command(group = ArgGroup::new("changes").required(true).multiple(true), after_help = "Examples:
  lowmark topics alter orders --partitions 6
  lowmark topics alter orders --config retention.ms=60000 --delete-config segment.ms")]
pub struct AlterTopic {
    /// The topic
    name: String,
    /// How many partitions it has from now on; never fewer than before
    #[arg(long, short, value_name = "N", group = "changes", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// Set a topic config, by Kafka's name; repeatable
    #[arg(long = "config", short, value_name = "KEY=VALUE", group = "changes", value_parser = key_value)]
    #[arg(aliases = ["set", "add-config"])]
    configs: Vec<(String, String)>,
    /// Put a topic config back to its default; repeatable
    #[arg(long = "delete-config", value_name = "KEY", alias = "unset", group = "changes")]
    deleted_configs: Vec<String>,
}

impl AlterTopic {
    pub async fn run(self, kafka: &Kafka, as_json: bool) -> Outcome<()> {
        let name = &self.name;
        let present = kafka.topic(name).await?.partitions.len() as i32;
        let partitions = self.partitions.unwrap_or(present);
        ensure!(partitions >= present, "topic {name:?} has {present} partitions, and Kafka can only add to them");
        // Configs go first: they are more often refused, and new partitions cannot be taken back.
        let set = self.configs.iter().map(|(key, value)| (key.as_str(), Some(value.as_str())));
        let changes: Vec<_> = set.chain(self.deleted_configs.iter().map(|key| (key.as_str(), None))).collect();
        if !changes.is_empty() {
            kafka.client.alter_topic_configs(name, &changes).await?;
        }
        if partitions > present {
            self.grow(kafka, partitions).await?;
        }
        if as_json {
            let configs: Map<_, _> = changes.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
            return Ok(print_json(&json!({ "name": name, "partitions": partitions, "configs": configs }))?);
        }
        print_line(format!("Topic {name} has {}.", counted(partitions, "partition")))?;
        for (key, value) in changes {
            print_line(value.map_or(format!("  {key} has its default"), |value| format!("  {key}={value}")))?;
        }
        Ok(())
    }

    async fn grow(&self, kafka: &Kafka, count: i32) -> Outcome<()> {
        let metadata = kafka.client.metadata(Some(&[])).await?;
        let controller = metadata.controller.and_then(|broker| metadata.address_of(broker));
        let controller = controller.context("the cluster has no controller")?;
        let topic =
            CreatePartitionsTopic::default().with_name(text(&self.name)).with_count(count).with_assignments(None);
        let timeout_ms = kafka.client.options().timeout.as_millis().try_into().unwrap_or(i32::MAX);
        let request = CreatePartitionsRequest::default().with_topics(vec![topic]).with_timeout_ms(timeout_ms);
        for result in kafka.client.call_broker(controller, 3, Duration::ZERO, &request).await?.results {
            ClientError::check(result.error_code, result.error_message.as_ref())?;
        }
        Ok(())
    }
}
