//! `lowmark produce`.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Stdin};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args, value_parser};
use lowmark_cluster::check_topic_name;
use lowmark_lab::{Content, NewRecord};
use lowmark_records::{Codec, Header};

use super::output::note;
use super::record_file::{file_name, read_records};
use super::remote::{Kafka, Remote};
use super::sender::Sender;
use super::time::parse_time;
use crate::cli::Outcome;

/// The longest line of input: the size of the largest request that Kafka takes by default.
const MAX_LINE_BYTES: usize = 100 << 20;
/// How much input is read ahead.
const READ_AHEAD_BYTES: usize = 256 << 10;
/// A warning is not worth a longer wait for the registry's log.
const WARNING_WAIT: Duration = Duration::from_secs(5);
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Args)]
#[command(group = ArgGroup::new("keys"), after_help = "Examples:
  lowmark produce orders first second third
  seq 1000 | lowmark produce orders --partition 2 --codec zstd
  lowmark produce prices --key-separator = apple=3 pear=4
  lowmark produce prices --key apple --header source=test --tombstone
  lowmark produce orders --records orders.jsonl --encode")]
pub struct Produce {
    /// The topic; it is created if the broker creates topics on first use
    topic: String,
    /// One record each [default: one for each line of stdin]
    #[arg(value_name = "VALUE", allow_negative_numbers = true)]
    values: Vec<OsString>,
    /// Read JSON Lines of key, value, headers, partition and timestamp_ms; - is stdin. One bad line, and none is written
    #[arg(long, value_name = "FILE", conflicts_with_all = ["values", "keys", "tombstone"])]
    records: Option<PathBuf>,
    /// Encode JSON by the latest schemas of TOPIC-value and TOPIC-key, as the registry's serializers do
    #[arg(long)]
    encode: bool,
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
    #[arg(long = "header", short = 'H', value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<Header>,
    /// Send an empty value as null; with --key and no VALUE, send one such record
    #[arg(long)]
    tombstone: bool,
    /// Compress with none, gzip, snappy, lz4 or zstd
    #[arg(long, short = 'z', alias = "compression", default_value_t)]
    codec: Codec,
    /// Every record's time: milliseconds since 1970, 2026-01-31T09:00:00Z, or -5m for 5 minutes ago [default: now]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = timestamp)]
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

fn header(given: &str) -> Result<Header, std::convert::Infallible> {
    let (key, value) = given.split_once('=').map_or((given, None), |(key, value)| (key, Some(value)));
    Ok(Header { key: key.to_owned().into(), value: value.map(|value| value.to_owned().into()) })
}

fn timestamp(text: &str) -> Result<i64, &'static str> {
    match parse_time(text)? {
        ..0 => Err("the time may not be before 1970"),
        ms => Ok(ms),
    }
}

fn content(bytes: &[u8]) -> Content {
    match str::from_utf8(bytes) {
        Ok(text) => Content::Text(text.to_owned()),
        Err(_) => Content::Bytes(bytes.to_vec().into()),
    }
}

/// The lines of stdin, each of which is a record.
struct Lines {
    input: BufReader<Stdin>,
    count: usize,
}

impl Lines {
    fn new() -> Self {
        if io::stdin().is_terminal() {
            note("Type one record on each line, and Ctrl-D to end.");
        }
        Self { input: BufReader::with_capacity(READ_AHEAD_BYTES, io::stdin()), count: 0 }
    }

    /// Waits for a line, and returns it with those that are at hand. Returns none at the end of the input.
    fn next_records(&mut self, command: &Produce) -> Outcome<Vec<NewRecord>> {
        let mut records = Vec::new();
        let mut line = Vec::new();
        while records.is_empty() || self.input.buffer().contains(&b'\n') {
            line.clear();
            if self.input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            self.count += 1;
            ensure!(line.len() <= MAX_LINE_BYTES, "line {} is longer than {MAX_LINE_BYTES} bytes", self.count);
            let mut text = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(&line);
            if self.count == 1 {
                text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
            }
            records.push(command.record(text, self.count)?);
        }
        Ok(records)
    }
}

impl Produce {
    /// Makes the record with this `number` of an argument or a line.
    fn record(&self, text: &[u8], number: usize) -> Outcome<NewRecord> {
        let (key, value) = match &self.key_separator {
            None => (self.key.as_ref().map(|key| key.as_encoded_bytes()), text),
            Some(separator) => {
                let at = text.windows(separator.len()).position(|window| window == separator.as_bytes());
                let at = at.with_context(|| format!("record {number} has no {separator:?} after its key"))?;
                (Some(&text[..at]), &text[at + separator.len()..])
            }
        };
        Ok(self.with_flags(NewRecord {
            key: key.map(content).unwrap_or_default(),
            value: if self.tombstone && value.is_empty() { Content::Null } else { content(value) },
            line: Some(number),
            ..NewRecord::default()
        }))
    }

    /// Applies the flags that hold for every record.
    fn with_flags(&self, mut record: NewRecord) -> NewRecord {
        record.partition = self.partition.or(record.partition);
        record.timestamp_ms = self.timestamp.or(record.timestamp_ms);
        record.headers.extend_from_slice(&self.headers);
        record
    }

    /// Returns every record, unless they are to be sent as the lines of stdin arrive.
    fn whole_input(&self) -> Outcome<Option<Vec<NewRecord>>> {
        let mut records = Vec::new();
        if let Some(path) = &self.records {
            records.extend(read_records(path)?.into_iter().map(|record| self.with_flags(record)));
        } else if !self.values.is_empty() {
            for (number, value) in (1..).zip(&self.values) {
                records.push(self.record(value.as_encoded_bytes(), number)?);
            }
        } else if self.tombstone && self.key.is_some() {
            records.push(self.record(b"", 1)?);
        } else {
            return Ok(None);
        }
        Ok(Some(records))
    }

    /// Says which file an error's line is in.
    fn in_file(&self, error: impl Into<anyhow::Error>) -> anyhow::Error {
        match &self.records {
            Some(path) => error.into().context(file_name(path)),
            None => error.into(),
        }
    }

    async fn encoded(&self, kafka: &Kafka, records: Vec<NewRecord>) -> Outcome<Vec<NewRecord>> {
        if !self.encode {
            return Ok(records);
        }
        kafka.schema_codecs().await?.encode(&self.topic, records).await.map_err(|error| self.in_file(error))
    }

    async fn warn_of_schemas(&self, kafka: &Kafka, records: &[NewRecord]) {
        let look = async { Some(kafka.schema_codecs().await.ok()?.warnings(&self.topic, records).await) };
        for warning in tokio::time::timeout(WARNING_WAIT, look).await.into_iter().flatten().flatten() {
            note(format!("warning: {warning}. Pass --encode."));
        }
    }

    async fn sender<'a>(&'a self, kafka: &'a Kafka) -> Outcome<Sender<'a>> {
        let max_records = self.batch_records.map_or(usize::MAX, |count| count as usize);
        Sender::open(kafka, &self.topic, self.partition, self.codec, max_records).await
    }

    async fn send_whole<'a>(&'a self, kafka: &'a Kafka, records: Vec<NewRecord>) -> Outcome<Sender<'a>> {
        let records = self.encoded(kafka, records).await?;
        let mut sender = self.sender(kafka).await?;
        if self.records.is_some() {
            sender.learn_rules().await;
        }
        let batches = sender.plan(&records).map_err(|error| self.in_file(error))?;
        sender.send(&records, batches).await?;
        if !self.encode {
            self.warn_of_schemas(kafka, &records).await;
        }
        Ok(sender)
    }

    async fn send_lines<'a>(&'a self, kafka: &'a Kafka) -> Outcome<Sender<'a>> {
        let mut sender = self.sender(kafka).await?;
        let mut lines = Lines::new();
        let mut may_warn = !self.encode;
        loop {
            let records = lines.next_records(self).with_context(|| sender.stopped())?;
            if records.is_empty() {
                return Ok(sender);
            }
            let records = self.encoded(kafka, records).await.with_context(|| sender.stopped())?;
            let batches = sender.plan(&records).with_context(|| sender.stopped())?;
            sender.send(&records, batches).await?;
            if std::mem::take(&mut may_warn) {
                self.warn_of_schemas(kafka, &records).await;
            }
        }
    }

    pub async fn run(mut self) -> Outcome {
        check_topic_name(&self.topic)?;
        self.key_separator = self.key_separator.map(|separator| separator.replace("\\t", "\t"));
        let records = self.whole_input()?;
        let kafka = self.remote.kafka().await?;
        let sender = match records {
            Some(records) => self.send_whole(&kafka, records).await?,
            None => self.send_lines(&kafka).await?,
        };
        sender.report(self.json)?;
        Ok(ExitCode::SUCCESS)
    }
}
