//! `lowmark topics`.

use std::process::ExitCode;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use clap::{Args, Subcommand};
use lowmark_net::client::TopicInfo;
use serde_json::{Map, Value, json};

use super::alter_topic::AlterTopic;
use super::create_topic::CreateTopic;
use super::output::{counted, note, print_json, print_line, print_table};
use super::remote::{Kafka, Remote};
use crate::cli::Outcome;

#[derive(Args)]
#[command(after_help = "Examples:
  lowmark topics
  lowmark topics create orders --partitions 3
  lowmark topics describe orders --json
  lowmark topics delete orders")]
pub struct Topics {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print one line of JSON for each topic
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Action {
    /// List the topics, as `lowmark topics` alone does
    #[command(alias = "ls", after_help = "Examples:\n  lowmark topics list --json")]
    List,
    Create(CreateTopic),
    Alter(AlterTopic),
    /// Show a topic's own configs, and each partition's leader, replicas and offsets
    #[command(after_help = "Examples:\n  lowmark topics describe orders")]
    Describe {
        /// The topic
        name: String,
    },
    /// Delete topics with all their records; their schemas stay in the registry
    #[command(alias = "rm", after_help = "Examples:\n  lowmark topics delete orders payments")]
    Delete {
        /// The topics
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
}

impl Topics {
    pub async fn run(self) -> Outcome {
        let Self { action, json, remote } = self;
        match action.unwrap_or(Action::List) {
            Action::List => list(&remote.kafka().await?, json).await?,
            Action::Create(create) => create.run(&remote, json).await?,
            Action::Alter(alter) => alter.run(&remote.kafka().await?, json).await?,
            Action::Describe { name } => describe(&remote.kafka().await?, &name, json).await?,
            Action::Delete { names } => delete(&remote.kafka().await?, &names, json).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub fn replication_factor(topic: &TopicInfo) -> usize {
    topic.partitions.first().map_or(0, |partition| partition.replicas.len())
}

async fn list(kafka: &Kafka, json: bool) -> Outcome<()> {
    let topics = kafka.client.metadata(None).await?.topics;
    if json {
        for topic in &topics {
            print_json(&json!({
                "name": topic.name,
                "partitions": topic.partitions.len(),
                "replication_factor": replication_factor(topic),
                "internal": topic.is_internal,
            }))?;
        }
    } else if topics.is_empty() {
        note("There are no topics yet. Make one with `lowmark topics create NAME`.");
    } else {
        let row = |topic: &TopicInfo| {
            [topic.name.clone(), topic.partitions.len().to_string(), replication_factor(topic).to_string()]
        };
        print_table(["TOPIC", "PARTITIONS", "REPLICAS"], topics.iter().map(row))?;
    }
    Ok(())
}

async fn describe(kafka: &Kafka, name: &str, json: bool) -> Outcome<()> {
    let topic = kafka.topic(name).await?;
    let configs = kafka.client.describe_topic_configs(name).await?.into_iter().filter(|entry| entry.is_set_on_topic);
    let configs: Map<_, _> = configs.map(|entry| (entry.name, entry.value.into())).collect();
    let mut partitions = Vec::new();
    for partition in &topic.partitions {
        // Only a leader can say what its offsets are.
        let range = match partition.leader {
            Some(_) => Some(kafka.range(name, partition.index).await?),
            None => None,
        };
        partitions.push(json!({
            "partition": partition.index,
            "leader": partition.leader,
            "leader_epoch": partition.leader_epoch,
            "replicas": partition.replicas,
            "in_sync": partition.in_sync,
            "start_offset": range.map(|(start, _)| start.0),
            "high_watermark": range.map(|(_, end)| end.0),
        }));
    }
    // Kafka's tools print an id in this form.
    let id = BASE64_URL_SAFE_NO_PAD.encode(topic.id);
    if json {
        let internal = topic.is_internal;
        let view =
            json!({ "name": name, "id": id, "internal": internal, "configs": configs, "partitions": partitions });
        return Ok(print_json(&view)?);
    }
    print_line(format!("{name}: {}, id {id}", counted(partitions.len(), "partition")))?;
    for (key, value) in &configs {
        print_line(format!("  {key}={}", value.as_str().unwrap_or_default()))?;
    }
    let fields = ["partition", "leader", "leader_epoch", "replicas", "in_sync", "start_offset", "high_watermark"];
    let cell = |value: &Value| if value.is_null() { "-".into() } else { value.to_string().replace(['[', ']'], "") };
    let rows = partitions.iter().map(|partition| fields.map(|field| cell(&partition[field])));
    Ok(print_table(["PARTITION", "LEADER", "EPOCH", "REPLICAS", "IN-SYNC", "START", "HIGH-WATERMARK"], rows)?)
}

async fn delete(kafka: &Kafka, names: &[String], json: bool) -> Outcome<()> {
    // One mistyped name deletes nothing.
    for name in names {
        kafka.topic(name).await?;
    }
    // A closed pipe must not stop the work halfway.
    let mut printed = Ok(());
    for name in names {
        if let Err(error) = kafka.client.delete_topic(name).await {
            return Err(kafka.explain(error).await);
        }
        printed = printed.and_then(|()| match json {
            true => print_json(&json!({ "name": name, "deleted": true })),
            false => print_line(format!("Deleted topic {name}.")),
        });
    }
    Ok(printed?)
}
