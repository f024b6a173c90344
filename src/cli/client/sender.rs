//! Sending batches to one topic as an idempotent producer, and keeping count of what has landed.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::MetadataRequest;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use lowmark_lab::{BatchLimits, NewRecord, PlannedBatch, plan_batches};
use lowmark_net::client::{Client, ClientError, text};
use lowmark_records::{BatchBuilder, Codec, ProduceRules, Producer, TimestampType};
use serde_json::json;

use super::output::{counted, note, print_json, print_line};
use super::progress::Progress;
use super::remote::Kafka;
use super::time::now_ms;
use crate::cli::Outcome;

/// Kafka creates a topic after it has answered, and its answer does not say whether it will.
const AUTO_CREATION_WAIT: Duration = Duration::from_secs(1);

/// What has been written to one partition.
struct Written {
    count: i64,
    first_offset: i64,
    last_offset: i64,
}

pub struct Sender<'a> {
    kafka: &'a Kafka,
    topic: &'a str,
    /// With an id, a batch that is sent again after a lost reply lands once.
    producer: Option<Producer>,
    /// It retries only if there is an id.
    client: Client,
    limits: BatchLimits,
    written: BTreeMap<i32, Written>,
    progress: Progress,
}

/// Asks for the topic as any producer does, which creates it if the broker allows that, and for a producer id.
async fn introduce(kafka: &Kafka, topic: &str) -> Result<Option<Producer>, ClientError> {
    let known = kafka.client.metadata(Some(&[topic])).await?;
    let Some(broker) = known.brokers.first() else { return Ok(None) };
    if known.topics.is_empty() {
        let wanted = MetadataRequestTopic::default().with_name(Some(text(topic)));
        let request = MetadataRequest::default().with_topics(Some(vec![wanted])).with_allow_auto_topic_creation(true);
        kafka.client.call_broker(&broker.address, 12, Duration::ZERO, &request).await?;
        let asked = Instant::now();
        while kafka.client.metadata(Some(&[topic])).await?.topics.is_empty() {
            if asked.elapsed() > AUTO_CREATION_WAIT {
                return Err(ClientError::UnknownTopic(topic.into()));
            }
            tokio::time::sleep(AUTO_CREATION_WAIT / 20).await;
        }
        note(format!("Created topic {topic}."));
    }
    match kafka.client.init_producer_id().await {
        Err(error)
            if matches!(error, ClientError::Unsupported { .. })
                || error.code() == Some(ResponseError::ClusterAuthorizationFailed) =>
        {
            note(format!("warning: there is no producer id, so a batch that fails is not sent again: {error}"));
            Ok(None)
        }
        granted => granted.map(Some),
    }
}

impl<'a> Sender<'a> {
    /// Fails if the topic lacks `partition`.
    pub async fn open(
        kafka: &'a Kafka,
        topic: &'a str,
        partition: Option<i32>,
        codec: Codec,
        max_records: usize,
    ) -> Outcome<Self> {
        let producer = match introduce(kafka, topic).await {
            Ok(producer) => producer,
            Err(error) => return Err(kafka.explain(error).await),
        };
        let partitions = match kafka.partitions(topic, partition).await?[..] {
            [.., last] => last as usize + 1,
            [] => 1,
        };
        let limits = BatchLimits { partitions, rules: ProduceRules::default(), codec, max_records };
        let client = if producer.is_some() { kafka.client.clone() } else { kafka.client.without_retries() };
        Ok(Self {
            kafka,
            topic,
            producer,
            client,
            limits,
            written: BTreeMap::new(),
            progress: Progress::beside(&io::stdin()),
        })
    }

    /// Learns what the topic refuses, so that [`Self::plan`] refuses it first. A client that may not read the topic's
    /// configs leaves these checks to the broker.
    pub async fn learn_rules(&mut self) {
        let configs = self.kafka.client.describe_topic_configs(self.topic).await.unwrap_or_default();
        let text = |name: &str| configs.iter().find(|entry| entry.name == name)?.value.as_deref();
        let number = |name| text(name).and_then(|text| text.parse().ok()).unwrap_or(i64::MAX);
        let rules = &mut self.limits.rules;
        rules.max_batch_bytes = number("max.message.bytes") as usize;
        rules.require_keys = text("cleanup.policy").is_some_and(|policy| policy.contains("compact"));
        if text("message.timestamp.type") == Some("LogAppendTime") {
            rules.timestamp_type = TimestampType::LogAppendTime;
        }
        rules.earliest_timestamp_ms = now_ms().saturating_sub(number("message.timestamp.before.max.ms"));
        rules.latest_timestamp_ms = now_ms().saturating_add(number("message.timestamp.after.max.ms"));
    }

    /// Sorts `records` into batches, and sends nothing.
    pub fn plan(&mut self, records: &[NewRecord]) -> Outcome<Vec<PlannedBatch>> {
        self.limits.rules.now_ms = now_ms();
        Ok(plan_batches(records, &self.limits)?)
    }

    pub async fn send(&mut self, records: &[NewRecord], batches: Vec<PlannedBatch>) -> Outcome<()> {
        for batch in batches {
            let sent = self.send_batch(records, &batch).await;
            sent.with_context(|| self.stopped())?;
            let count = self.count();
            self.progress.update(|| format!("Produced {}", counted(count, "record")));
        }
        Ok(())
    }

    async fn send_batch(&mut self, records: &[NewRecord], batch: &PlannedBatch) -> Outcome<()> {
        let mut builder = BatchBuilder::new(self.limits.codec);
        if let Some(producer) = self.producer {
            let earlier = self.written.get(&batch.partition).map_or(0, |written| written.count);
            builder = builder.producer(producer, (earlier % (1 << 31)) as i32);
        }
        for &index in &batch.records {
            records[index].push_to(&mut builder, self.limits.rules.now_ms);
        }
        let count = batch.records.len() as i64;
        let base = match self.client.produce(self.topic, batch.partition, builder.finish()).await {
            Ok(base) => base.0,
            Err(error) if error.code() == Some(ResponseError::MessageTooLarge) => {
                let other_way = if count > 1 { ", or lower --batch-records" } else { "" };
                return Err(anyhow!("{error}. Raise the topic's max.message.bytes{other_way}"));
            }
            Err(error) => return Err(self.kafka.explain(error).await),
        };
        let written = self.written.entry(batch.partition);
        let written = written.or_insert(Written { count: 0, first_offset: base, last_offset: base });
        written.count += count;
        written.last_offset = base + count - 1;
        Ok(())
    }

    fn count(&self) -> i64 {
        self.written.values().map(|written| written.count).sum()
    }

    /// Says how far the command came before it failed.
    pub fn stopped(&self) -> String {
        format!("stopped after producing {}", counted(self.count(), "record"))
    }

    pub fn report(mut self, as_json: bool) -> io::Result<()> {
        self.progress.erase();
        let topic = self.topic;
        if self.written.is_empty() {
            note("There was nothing to produce.");
        }
        for (partition, Written { count, first_offset: first, last_offset: last }) in &self.written {
            if as_json {
                print_json(&json!({
                    "topic": topic, "partition": partition, "count": count, "base_offset": first, "last_offset": last,
                }))?;
            } else {
                let records = counted(*count, "record");
                let offsets =
                    if first == last { format!("offset {first}") } else { format!("offsets {first} to {last}") };
                print_line(format!("Produced {records} to partition {partition} of {topic}, at {offsets}."))?;
            }
        }
        Ok(())
    }
}
