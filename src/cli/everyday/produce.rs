//! `lowmark produce`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, anyhow, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args, value_parser};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{InitProducerIdRequest, MetadataRequest};
use lowmark_cluster::check_topic_name;
use lowmark_net::client::{ClientError, text};
use lowmark_records::{BatchBuilder, Codec, Header, Producer};
use serde_json::json;

use super::output::{counted, note, print_json, print_line};
use super::partitioner::partition_of;
use super::progress::Progress;
use super::remote::{Kafka, Remote};
use crate::cli::Outcome;

/// The longest line of input: the size of the largest request that Kafka takes by default.
const MAX_LINE_BYTES: usize = 100 << 20;
/// How much input is read ahead, and the size at which a batch is sent: well under Kafka's default limit of 1 MB.
const BATCH_BYTES: usize = 256 << 10;
/// Kafka creates a topic after it has answered, and its answer does not say whether it will.
const AUTO_CREATION_WAIT: Duration = Duration::from_secs(1);
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Args)]
#[command(group = ArgGroup::new("keys"), after_help = "Examples:
  lowmark produce orders first second third
  seq 1000 | lowmark produce orders --partition 2 --codec zstd
  lowmark produce prices --key-separator = apple=3 pear=4
  lowmark produce prices --key apple --header source=test --tombstone")]
pub struct Produce {
    /// The topic; it is created if the broker creates topics on first use
    topic: String,
    /// One record each [default: one for each line of stdin]
    #[arg(value_name = "VALUE", allow_negative_numbers = true)]
    values: Vec<OsString>,
    /// Where every record goes [default: by the key's hash, as Java clients choose; without a key, 0]
    #[arg(long, short, value_name = "P")]
    partition: Option<i32>,
    /// The key of every record
    #[arg(long, short, group = "keys")]
    key: Option<OsString>,
    /// Split each record into key and value where this first occurs; \t is a tab
    #[arg(long, short = 'K', value_name = "TEXT", group = "keys", value_parser = NonEmptyStringValueParser::new())]
    key_separator: Option<String>,
    /// Give every record this header; without =VALUE it is null; repeatable
    #[arg(long = "header", short = 'H', value_name = "NAME=VALUE")]
    headers: Vec<String>,
    /// Send an empty value as null; with --key and no VALUE, send one such record
    #[arg(long)]
    tombstone: bool,
    /// Compress with none, gzip, snappy, lz4 or zstd
    #[arg(long, short = 'z', alias = "compression", default_value_t)]
    codec: Codec,
    /// Every record's time, in milliseconds since 1970 [default: now]
    #[arg(long, value_name = "MS", value_parser = value_parser!(i64).range(0..))]
    timestamp: Option<i64>,
    /// Put at most this many records in a batch [default: all that are at hand, up to 256 KiB]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    batch_records: Option<i32>,
    /// Print one line of JSON for each partition written to
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

/// What has been written to one partition, and what waits to be.
#[derive(Default)]
struct Lane {
    open_batch: Option<BatchBuilder>,
    waiting: i32,
    written: i64,
    /// The offsets of the first and the last record written.
    span: Option<(i64, i64)>,
}

struct Sender<'a> {
    command: &'a Produce,
    kafka: &'a Kafka,
    /// With an id, a batch that is sent again after a lost reply lands once.
    producer: Option<Producer>,
    partition_count: usize,
    headers: Vec<Header>,
    separator: Option<String>,
    lanes: BTreeMap<i32, Lane>,
    accepted: u64,
}

fn header(given: &str) -> Header {
    let (key, value) = given.split_once('=').map_or((given, None), |(key, value)| (key, Some(value)));
    Header { key: key.to_owned().into(), value: value.map(|value| value.to_owned().into()) }
}

fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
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
    let request = InitProducerIdRequest::default().with_transactional_id(None);
    let reply = kafka.client.call_broker(&broker.address, 4, Duration::ZERO, &request).await;
    let granted = reply.ok().filter(|reply| reply.error_code == 0);
    Ok(granted.map(|reply| Producer { id: reply.producer_id.0, epoch: reply.producer_epoch }))
}

impl Sender<'_> {
    fn written(&self) -> i64 {
        self.lanes.values().map(|lane| lane.written).sum()
    }

    async fn push(&mut self, record: &[u8]) -> Outcome<()> {
        let command = self.command;
        let (key, value) = match &self.separator {
            None => (command.key.as_ref().map(|key| key.as_encoded_bytes()), record),
            Some(separator) => {
                let at = record.windows(separator.len()).position(|window| window == separator.as_bytes());
                let at =
                    at.with_context(|| format!("record {} has no {separator:?} after its key", self.accepted + 1))?;
                (Some(&record[..at]), &record[at + separator.len()..])
            }
        };
        let partition = command.partition.or(key.map(|key| partition_of(key, self.partition_count))).unwrap_or(0);
        let is_full = |lane: &Lane| {
            command.batch_records == Some(lane.waiting)
                || lane.open_batch.as_ref().is_some_and(|batch| batch.record_bytes() + record.len() > BATCH_BYTES)
        };
        if self.lanes.get(&partition).is_some_and(is_full) {
            self.send(partition).await?;
        }
        let lane = self.lanes.entry(partition).or_default();
        let batch = lane.open_batch.get_or_insert_with(|| match self.producer {
            Some(producer) => BatchBuilder::new(command.codec).producer(producer, (lane.written % (1 << 31)) as i32),
            None => BatchBuilder::new(command.codec),
        });
        let value = Some(value).filter(|value| !(command.tombstone && value.is_empty()));
        batch.push(command.timestamp.unwrap_or_else(now_ms), key, value, &self.headers);
        lane.waiting += 1;
        self.accepted += 1;
        Ok(())
    }

    async fn send(&mut self, partition: i32) -> Outcome<()> {
        let lane = self.lanes.entry(partition).or_default();
        let Some(batch) = lane.open_batch.take() else { return Ok(()) };
        let count = i64::from(std::mem::take(&mut lane.waiting));
        let base = match self.kafka.client.produce(&self.command.topic, partition, batch.finish()).await {
            Ok(base) => base.0,
            Err(error) if error.code() == Some(ResponseError::MessageTooLarge) => {
                let other_way = if count > 1 { ", or lower --batch-records" } else { "" };
                return Err(anyhow!("{error}. Raise the topic's max.message.bytes{other_way}"));
            }
            Err(error) => return Err(self.kafka.explain(error).await),
        };
        lane.written += count;
        lane.span = Some((lane.span.map_or(base, |(first, _)| first), base + count - 1));
        Ok(())
    }

    async fn flush(&mut self) -> Outcome<()> {
        let waiting = self.lanes.iter().filter(|(_, lane)| lane.waiting > 0).map(|(partition, _)| *partition);
        for partition in waiting.collect::<Vec<_>>() {
            self.send(partition).await?;
        }
        Ok(())
    }

    async fn send_lines(&mut self) -> Outcome<()> {
        if io::stdin().is_terminal() {
            note("Type one record on each line, and Ctrl-D to end.");
        }
        let mut progress = Progress::beside(&io::stdin());
        let (mut input, mut line) = (BufReader::with_capacity(BATCH_BYTES, io::stdin().lock()), Vec::new());
        loop {
            // The next read may block, so what is at hand goes first.
            if !input.buffer().contains(&b'\n') {
                self.flush().await?;
                progress.update(|| format!("Produced {}", counted(self.written(), "record")));
            }
            line.clear();
            if input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                return Ok(());
            }
            ensure!(line.len() <= MAX_LINE_BYTES, "line {} is longer than {MAX_LINE_BYTES} bytes", self.accepted + 1);
            let record = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(&line);
            self.push(record.strip_prefix(BYTE_ORDER_MARK).filter(|_| self.accepted == 0).unwrap_or(record)).await?;
        }
    }

    async fn send_all(&mut self) -> Outcome<()> {
        let Produce { values, tombstone, key, .. } = self.command;
        if !values.is_empty() {
            for value in values {
                self.push(value.as_encoded_bytes()).await?;
            }
        } else if *tombstone && key.is_some() {
            self.push(b"").await?;
        } else {
            self.send_lines().await?;
        }
        self.flush().await
    }

    fn report(&self) -> io::Result<()> {
        let topic = &self.command.topic;
        if self.lanes.is_empty() {
            note("There was nothing to produce.");
        }
        for (partition, Lane { written, span, .. }) in &self.lanes {
            let Some((first, last)) = span else { continue };
            if self.command.json {
                print_json(&json!({
                    "topic": topic, "partition": partition, "count": written, "base_offset": first, "last_offset": last,
                }))?;
            } else {
                let offsets =
                    if first == last { format!("offset {first}") } else { format!("offsets {first} to {last}") };
                print_line(format!(
                    "Produced {} to partition {partition} of {topic}, at {offsets}.",
                    counted(*written, "record")
                ))?;
            }
        }
        Ok(())
    }
}

impl Produce {
    pub async fn run(self) -> Outcome {
        check_topic_name(&self.topic)?;
        let kafka = self.remote.kafka().await?;
        let producer = match introduce(&kafka, &self.topic).await {
            Ok(producer) => producer,
            Err(error) => return Err(kafka.explain(error).await),
        };
        let mut sender = Sender {
            command: &self,
            kafka: &kafka,
            producer,
            partition_count: kafka.partitions(&self.topic, self.partition).await?.len(),
            headers: self.headers.iter().map(|given| header(given)).collect(),
            separator: self.key_separator.as_ref().map(|separator| separator.replace("\\t", "\t")),
            lanes: BTreeMap::new(),
            accepted: 0,
        };
        let outcome = sender.send_all().await;
        outcome.with_context(|| format!("stopped after producing {}", counted(sender.written(), "record")))?;
        sender.report()?;
        Ok(ExitCode::SUCCESS)
    }
}
