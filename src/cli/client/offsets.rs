//! `lowmark offsets`.

use std::process::ExitCode;

use clap::Args;
use lowmark_net::client::{ClientError, OffsetSpec};
use serde::Serialize;

use super::output::{print_json, print_table};
use super::remote::{Kafka, Remote};
use crate::cli::Outcome;

#[derive(Args)]
#[command(after_help = "Examples:
  lowmark offsets
  lowmark offsets orders --partition 0 --json")]
pub struct Offsets {
    /// The topic [default: every topic]
    topic: Option<String>,
    /// Show only this partition
    #[arg(long, short, value_name = "P", requires = "topic")]
    partition: Option<i32>,
    /// Print one line of JSON for each partition
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Serialize)]
struct Row {
    topic: String,
    partition: i32,
    start_offset: i64,
    last_stable_offset: i64,
    high_watermark: i64,
}

impl Row {
    /// Asks in rising order, so that a growing log cannot make the three look out of order.
    async fn read(kafka: &Kafka, topic: &str, partition: i32) -> Result<Self, ClientError> {
        let ask = async |spec| kafka.client.list_offset(topic, partition, spec).await.map(|offset| offset.0);
        Ok(Self {
            topic: topic.into(),
            partition,
            start_offset: ask(OffsetSpec::Earliest).await?,
            last_stable_offset: ask(OffsetSpec::LastStable).await?,
            high_watermark: ask(OffsetSpec::Latest).await?,
        })
    }

    fn cells(self) -> [String; 5] {
        let [start, stable, end] =
            [self.start_offset, self.last_stable_offset, self.high_watermark].map(|n| n.to_string());
        [self.topic, self.partition.to_string(), start, stable, end]
    }
}

impl Offsets {
    pub async fn run(self) -> Outcome {
        let kafka = self.remote.kafka().await?;
        let topics = match self.topic {
            Some(topic) => vec![topic],
            None => kafka.client.metadata(None).await?.topics.into_iter().map(|topic| topic.name).collect(),
        };
        let mut rows = Vec::new();
        for topic in &topics {
            for partition in kafka.partitions(topic, self.partition).await? {
                match Row::read(&kafka, topic, partition).await {
                    Ok(row) => rows.push(row),
                    Err(error) => return Err(kafka.explain(error).await),
                }
            }
        }
        if self.json {
            rows.iter().try_for_each(print_json)?;
        } else {
            let titles = ["TOPIC", "PARTITION", "START", "LAST-STABLE", "HIGH-WATERMARK"];
            print_table(titles, rows.into_iter().map(Row::cells))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
