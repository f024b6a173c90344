//! `lowmark truncate`.

use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::Args;
use kafka_protocol::ResponseError;
use lowmark_records::KafkaOffset;
use serde_json::json;

use super::output::{print_json, print_line};
use super::remote::{Kafka, Remote};
use crate::cli::Outcome;

/// What Kafka's DeleteRecords takes for the high watermark.
const END: i64 = -1;

#[derive(Args)]
#[command(after_help = "Examples:
  lowmark truncate orders --partition 0 --before 5
  lowmark truncate orders --before end
  lowmark truncate _schemas --before 2 --force")]
pub struct Truncate {
    /// The topic
    topic: String,
    /// The partition; needed if the topic has several
    #[arg(long, short, value_name = "P")]
    partition: Option<i32>,
    /// The new log start, which may lie inside a batch; `end` is the high watermark
    #[arg(long, value_name = "OFFSET", alias = "offset", allow_negative_numbers = true, value_parser = offset_or_end)]
    before: i64,
    /// Truncate a compacted topic too, which Kafka refuses; this uses the admin API
    #[arg(long)]
    force: bool,
    /// Print the new log start as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

fn offset_or_end(text: &str) -> Result<i64, &'static str> {
    if matches!(text, "end" | "latest") { Ok(END) } else { text.parse().map_err(|_| "give an offset, or `end`") }
}

impl Truncate {
    pub async fn run(self) -> Outcome {
        let (kafka, topic) = (self.remote.kafka().await?, &self.topic);
        let partition = match kafka.partitions(topic, self.partition).await?[..] {
            [only] => only,
            ref all => bail!("topic {topic:?} has {} partitions; choose one with --partition", all.len()),
        };
        let start =
            if self.force { self.over_admin(partition).await? } else { self.over_kafka(&kafka, partition).await? };
        if self.json {
            print_json(&json!({ "topic": topic, "partition": partition, "start_offset": start }))?;
        } else {
            print_line(format!("Partition {partition} of {topic} now starts at offset {start}."))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn over_kafka(&self, kafka: &Kafka, partition: i32) -> Outcome<i64> {
        match kafka.client.delete_records(&self.topic, partition, KafkaOffset(self.before)).await {
            Ok(start) => Ok(start.0),
            Err(error) if error.code() == Some(ResponseError::PolicyViolation) => {
                bail!("the cleanup.policy of {:?} does not allow deleting. Pass --force to do it anyway", self.topic)
            }
            Err(error) => Err(kafka.explain(error).await),
        }
    }

    async fn over_admin(&self, partition: i32) -> Outcome<i64> {
        let admin = self.remote.admin().await?;
        // The topic exists, so its name needs no escaping.
        let path = format!("/v1/topics/{}/partitions/{partition}/truncate", self.topic);
        let reply = admin.http.post(&path, &json!({ "before": self.before })).await;
        reply.map_err(|error| admin.explain(error))?["start_offset"].as_i64().context("the reply has no start_offset")
    }
}
