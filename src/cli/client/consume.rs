//! `lowmark consume`. It joins no group and commits nothing.

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::ensure;
use clap::Args;
use lowmark_cluster::text::printable;
use lowmark_lab::{RecordFilter, RecordPart, SchemaCodecs, TopicRecord};
use lowmark_net::client::{ClientError, Fetched, OffsetSpec};
use lowmark_records::{KafkaOffset, visit_fetched};
use tokio::task::JoinSet;

use super::cursor::{Cursor, Fetcher, Reset};
use super::output::{counted, note, stdout_closed, write_json};
use super::progress::Progress;
use super::remote::{Kafka, Remote};
use super::time::{format_time, parse_time};
use crate::cli::Outcome;
use crate::cli::broker_flags::raise_open_file_limit;

/// Each followed partition has a long poll, and so a connection, of its own.
const MAX_FOLLOWED_PARTITIONS: usize = 1000;
/// How much of a reply, decompressed, is held in memory at once.
const CHUNK_BYTES: usize = 8 << 20;

#[derive(Args)]
#[command(after_help = "Examples:
  lowmark consume orders
  lowmark consume orders --partition 0 --offset 5 --count 10 --json
  lowmark consume orders --last 3 --follow --verbose
  lowmark consume orders --decode --key o-17 --from @-5m --time")]
pub struct Consume {
    /// The topic
    topic: String,
    /// Read only this partition [default: each, one after another]
    #[arg(long, short, value_name = "P")]
    partition: Option<i32>,
    /// Where to begin in each partition: an offset, earliest, latest, or @ and a time: @MS, @2026-01-31T09:00:00Z, @-5m
    #[arg(long, short, visible_alias = "from", default_value = "earliest")]
    #[arg(allow_negative_numbers = true, value_parser = start)]
    offset: Start,
    /// Begin this many offsets before the end of each partition
    #[arg(long, value_name = "N", conflicts_with = "offset")]
    last: Option<u32>,
    /// Stop after this many records
    #[arg(long, short = 'n', short_alias = 'c', value_name = "N", aliases = ["limit", "max-messages"])]
    count: Option<u64>,
    /// Wait for new records, and do not stop at the high watermark
    #[arg(long, short)]
    follow: bool,
    /// Where to go on if the log loses the offset that is next, as auto.offset.reset does
    #[arg(long, value_enum, value_name = "POLICY", default_value = "none")]
    reset: Reset,
    /// Leave out aborted transactions, and stop before the first open one
    #[arg(long)]
    read_committed: bool,
    /// Show Avro, Protobuf and JSON Schema records as JSON, by the schema that each names
    #[arg(long)]
    decode: bool,
    /// Print only the records with this key
    #[arg(long, short)]
    key: Option<String>,
    /// Print only the records whose value contains this
    #[arg(long, value_name = "TEXT")]
    value: Option<String>,
    /// Print only the records with this header
    #[arg(long, short = 'H', value_name = "NAME[=VALUE]")]
    header: Option<String>,
    /// Begin each line with the record's time, in UTC
    #[arg(long, short, conflicts_with = "json")]
    time: bool,
    /// Print partition, offset, key, value and headers, separated by tabs [default: the value alone]
    #[arg(long, short, conflicts_with = "json")]
    verbose: bool,
    /// Print one line of JSON for each record; what is not UTF-8 is in key_base64 or value_base64
    #[arg(long)]
    json: bool,
    /// The default already; accepted because Kafka's own tool needs it
    #[arg(long, hide = true, conflicts_with_all = ["offset", "last"])]
    from_beginning: bool,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Clone, Copy)]
enum Start {
    Earliest,
    Latest,
    Offset(i64),
    Time(i64),
}

fn start(text: &str) -> Result<Start, &'static str> {
    match (text, text.strip_prefix('@')) {
        ("earliest" | "beginning" | "start", _) => Ok(Start::Earliest),
        ("latest" | "end", _) => Ok(Start::Latest),
        (_, Some(time)) => parse_time(time).map(Start::Time),
        (_, None) => text.parse().map(Start::Offset).map_err(|_| "give an offset, earliest, latest or @MS"),
    }
}

struct Printer<'a> {
    command: &'a Consume,
    kafka: &'a Kafka,
    topic: Arc<str>,
    filter: RecordFilter,
    codecs: SchemaCodecs,
    out: BufWriter<StdoutLock<'static>>,
    is_terminal: bool,
    printed: u64,
    progress: Progress,
}

impl Printer<'_> {
    fn has_enough(&self) -> bool {
        self.command.count == Some(self.printed)
    }

    fn print(&mut self, record: &TopicRecord) -> io::Result<()> {
        self.printed += 1;
        if self.command.json {
            return write_json(&mut self.out, record);
        }
        let TopicRecord { partition, offset, .. } = record;
        for part in RecordPart::BOTH {
            if let Some(Err(cause)) = record.decoded(part) {
                self.progress.erase();
                note(format!("warning: the {} at {partition}:{offset} is not decoded: {cause}", part.name()));
            }
        }
        let harmless = |bytes: Option<&[u8]>| bytes.map_or("null".into(), printable);
        let value = record.shown(RecordPart::Value);
        if self.command.time {
            write!(self.out, "{}\t", format_time(record.timestamp_ms))?;
        }
        if self.command.verbose {
            let key = record.shown(RecordPart::Key);
            write!(self.out, "{partition}\t{offset}\t{}\t{}", harmless(key.as_deref()), harmless(value.as_deref()))?;
            for header in &record.headers {
                write!(self.out, "\t{}={}", printable(&header.key), harmless(header.value.as_deref()))?;
            }
        } else if self.is_terminal {
            self.out.write_all(harmless(value.as_deref()).as_bytes())?;
        } else {
            self.out.write_all(&value.unwrap_or_default())?;
        }
        self.out.write_all(b"\n")
    }

    async fn print_all(&mut self, mut pending: Vec<TopicRecord>) -> Outcome<()> {
        // The registry's topic may appear while the command runs.
        if self.command.decode && !self.codecs.has_registry() {
            self.codecs = self.kafka.schema_codecs().await?;
        }
        while !pending.is_empty() {
            let records = if self.command.decode {
                self.codecs.decode_some(&mut pending).await?
            } else {
                std::mem::take(&mut pending)
            };
            for record in &records {
                if !self.has_enough() && self.filter.passes(record) {
                    self.print(record)?;
                }
            }
        }
        Ok(self.out.flush()?)
    }

    /// Prints what was fetched at `cursor`, and moves it on.
    async fn take(&mut self, cursor: &mut Cursor, fetched: &Fetched) -> Outcome<()> {
        loop {
            let mut records = Vec::new();
            let mut size_bytes = 0;
            let next = visit_fetched(&fetched.batches, cursor.next, &fetched.aborted, |record| {
                if size_bytes >= CHUNK_BYTES || (record.offset >= cursor.end && !self.command.follow) {
                    return ControlFlow::Break(());
                }
                let record = TopicRecord::new(self.topic.clone(), cursor.partition, record.to_record(&fetched.batches));
                size_bytes += record.size_bytes();
                records.push(record);
                ControlFlow::Continue(())
            });
            // The records before a damaged batch are still printed.
            self.print_all(records).await?;
            if self.has_enough() {
                return Ok(());
            }
            cursor.next = next.map_err(ClientError::from)?;
            self.progress.update(|| {
                let (records, Cursor { partition, next, end, .. }) = (counted(self.printed, "record"), &*cursor);
                format!("Consumed {records}; partition {partition} is at offset {next} of {}", end.max(next))
            });
            if size_bytes < CHUNK_BYTES {
                return Ok(());
            }
        }
    }
}

impl Consume {
    pub async fn run(self) -> Outcome {
        let kafka = self.remote.kafka().await?;
        match self.read(&kafka).await.map_err(anyhow::Error::downcast::<ClientError>) {
            Ok(()) => Ok(ExitCode::SUCCESS),
            Err(Ok(refusal)) => Err(kafka.explain(refusal).await),
            Err(Err(other)) => Err(other),
        }
    }

    async fn read(&self, kafka: &Kafka) -> Outcome<()> {
        let partitions = kafka.partitions(&self.topic, self.partition).await?;
        ensure!(
            !self.follow || partitions.len() <= MAX_FOLLOWED_PARTITIONS,
            "--follow takes at most {MAX_FOLLOWED_PARTITIONS} partitions; choose one with --partition"
        );
        let mut cursors = Vec::new();
        for partition in partitions {
            cursors.push(self.cursor(kafka, partition).await?);
        }
        let mut printer = Printer {
            command: self,
            kafka,
            topic: self.topic.as_str().into(),
            filter: RecordFilter {
                key: self.key.clone(),
                value: self.value.clone(),
                header: self.header.clone(),
                search: None,
            },
            codecs: SchemaCodecs::new(None),
            out: BufWriter::with_capacity(64 << 10, io::stdout().lock()),
            is_terminal: io::stdout().is_terminal(),
            printed: 0,
            progress: Progress::beside(&io::stdout()),
        };
        if !self.follow {
            return self.read_to_end(kafka, cursors, &mut printer).await;
        }
        tokio::select! {
            outcome = self.read_on(kafka, cursors, &mut printer) => outcome,
            () = stdout_closed() => Ok(()),
        }
    }

    async fn cursor(&self, kafka: &Kafka, partition: i32) -> Result<Cursor, ClientError> {
        let ask = |spec| kafka.client.list_offset(&self.topic, partition, spec);
        let (first, high_watermark) = kafka.range(&self.topic, partition).await?;
        let end = if self.read_committed { ask(OffsetSpec::LastStable).await? } else { high_watermark };
        let next = match (self.last, self.offset) {
            (Some(count), _) => first.max(end + -i64::from(count)),
            (None, Start::Earliest) => first,
            (None, Start::Latest) => end,
            (None, Start::Time(ms)) => ask(OffsetSpec::AtTime(ms)).await?,
            (None, Start::Offset(offset)) => KafkaOffset(offset),
        };
        if !(first..=high_watermark).contains(&next) && matches!(self.offset, Start::Offset(_)) {
            return Err(ClientError::OffsetOutOfRange { topic: self.topic.clone(), partition, requested: next });
        }
        Ok(Cursor::new(partition, next, end))
    }

    fn fetcher(&self, kafka: &Kafka) -> Fetcher {
        let (client, topic) = (kafka.client.clone(), self.topic.clone());
        Fetcher { client, topic, read_committed: self.read_committed, reset: self.reset }
    }

    async fn read_to_end(&self, kafka: &Kafka, cursors: Vec<Cursor>, printer: &mut Printer<'_>) -> Outcome<()> {
        for mut cursor in cursors {
            while cursor.next < cursor.end && !printer.has_enough() {
                let fetched = self.fetcher(kafka).fetch(&mut cursor).await?;
                if fetched.high_watermark < cursor.end {
                    let (partition, end) = (cursor.partition, fetched.high_watermark);
                    note(format!("warning: partition {partition} has lost its records from offset {end} on"));
                    cursor.end = end;
                }
                printer.take(&mut cursor, &fetched).await?;
            }
        }
        Ok(())
    }

    async fn read_on(&self, kafka: &Kafka, cursors: Vec<Cursor>, printer: &mut Printer<'_>) -> Outcome<()> {
        raise_open_file_limit();
        let poll = |mut cursor: Cursor| {
            let fetcher = self.fetcher(kafka);
            async move { (fetcher.fetch(&mut cursor).await, cursor) }
        };
        let mut polls: JoinSet<_> = cursors.into_iter().map(poll).collect();
        while !printer.has_enough()
            && let Some(joined) = polls.join_next().await
        {
            let (fetched, mut cursor) = joined?;
            printer.take(&mut cursor, &fetched?).await?;
            polls.spawn(poll(cursor));
        }
        Ok(())
    }
}
