//! `lowmark consume`. It joins no group and commits nothing.

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::Args;
use lowmark_net::client::{ClientError, FetchOptions, Fetched, OffsetSpec};
use lowmark_records::{KafkaOffset, RecordView, visit_fetched};
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use tokio::task::JoinSet;

use super::output::{counted, printable, stdout_closed, write_json};
use super::progress::Progress;
use super::remote::{Kafka, Remote};
use crate::cli::Outcome;
use crate::cli::broker_flags::raise_open_file_limit;

/// Each followed partition has a long poll, and so a connection, of its own.
const MAX_FOLLOWED_PARTITIONS: usize = 1000;
const LONG_POLL: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(after_help = "Examples:
  lowmark consume orders
  lowmark consume orders --partition 0 --offset 5 --count 10 --json
  lowmark consume orders --last 3 --follow --verbose")]
pub struct Consume {
    /// The topic
    topic: String,
    /// Read only this partition [default: each, one after another]
    #[arg(long, short, value_name = "P")]
    partition: Option<i32>,
    /// Where to begin in each partition: an offset, earliest, latest, or @MS for a time in milliseconds since 1970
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
    /// Leave out aborted transactions, and stop before the first open one
    #[arg(long)]
    read_committed: bool,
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
    let number = |text: &str| text.parse().map_err(|_| "give an offset, earliest, latest or @MS");
    match text {
        "earliest" | "beginning" | "start" => Ok(Start::Earliest),
        "latest" | "end" => Ok(Start::Latest),
        _ => text.strip_prefix('@').map_or_else(|| number(text).map(Start::Offset), |ms| number(ms).map(Start::Time)),
    }
}

struct Cursor {
    partition: i32,
    next: KafkaOffset,
    /// Where the log ended when the command began.
    end: KafkaOffset,
}

/// Text if the bytes are UTF-8, else base64 under another name, as in the admin API.
fn put_bytes<M: SerializeMap>(map: &mut M, name: &str, bytes: Option<&[u8]>) -> Result<(), M::Error> {
    match bytes.map(str::from_utf8).transpose() {
        Ok(text) => map.serialize_entry(name, &text),
        Err(_) => map.serialize_entry(&format!("{name}_base64"), &BASE64_STANDARD.encode(bytes.unwrap_or_default())),
    }
}

struct JsonHeader<'a>((&'a [u8], Option<&'a [u8]>));

impl Serialize for JsonHeader<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut map, (key, value)) = (serializer.serialize_map(None)?, self.0);
        put_bytes(&mut map, "key", Some(key))?;
        put_bytes(&mut map, "value", value)?;
        map.end()
    }
}

struct JsonRecord<'a> {
    topic: &'a str,
    partition: i32,
    record: RecordView<'a>,
}

impl Serialize for JsonRecord<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("topic", self.topic)?;
        map.serialize_entry("partition", &self.partition)?;
        map.serialize_entry("offset", &self.record.offset.0)?;
        map.serialize_entry("timestamp_ms", &self.record.timestamp_ms)?;
        put_bytes(&mut map, "key", self.record.key)?;
        put_bytes(&mut map, "value", self.record.value)?;
        map.serialize_entry("headers", &self.record.headers().map(JsonHeader).collect::<Vec<_>>())?;
        map.end()
    }
}

struct Printer<'a> {
    command: &'a Consume,
    out: BufWriter<StdoutLock<'static>>,
    is_terminal: bool,
    printed: u64,
    progress: Progress,
}

impl Printer<'_> {
    fn has_enough(&self) -> bool {
        self.command.count == Some(self.printed)
    }

    fn print(&mut self, partition: i32, record: RecordView<'_>) -> io::Result<()> {
        let shown = |bytes: Option<&[u8]>| bytes.map_or("null".into(), printable);
        self.printed += 1;
        if self.command.json {
            return write_json(&mut self.out, &JsonRecord { topic: &self.command.topic, partition, record });
        } else if self.command.verbose {
            write!(self.out, "{partition}\t{}\t{}\t{}", record.offset, shown(record.key), shown(record.value))?;
            record.headers().try_for_each(|(key, value)| write!(self.out, "\t{}={}", printable(key), shown(value)))?;
        } else if self.is_terminal {
            self.out.write_all(shown(record.value).as_bytes())?;
        } else {
            self.out.write_all(record.value.unwrap_or_default())?;
        }
        self.out.write_all(b"\n")
    }

    /// Prints what was fetched at `cursor`, and moves it on.
    fn take(&mut self, cursor: &mut Cursor, fetched: &Fetched) -> Outcome<()> {
        let mut outcome = Ok(());
        let next = visit_fetched(&fetched.batches, cursor.next, &fetched.aborted, |record| {
            if self.has_enough() || outcome.is_err() || (record.offset >= cursor.end && !self.command.follow) {
                return ControlFlow::Break(());
            }
            outcome = self.print(cursor.partition, record);
            ControlFlow::Continue(())
        });
        outcome.and_then(|()| self.out.flush())?;
        cursor.next = next.map_err(ClientError::from)?;
        self.progress.update(|| {
            let (records, Cursor { partition, next, end }) = (counted(self.printed, "record"), &*cursor);
            format!("Consumed {records}; partition {partition} is at offset {next} of {}", end.max(next))
        });
        Ok(())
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
        Ok(Cursor { partition, next, end })
    }

    fn fetch_options(&self) -> FetchOptions {
        FetchOptions { max_wait: LONG_POLL, read_committed: self.read_committed, ..FetchOptions::default() }
    }

    async fn read_to_end(&self, kafka: &Kafka, cursors: Vec<Cursor>, printer: &mut Printer<'_>) -> Outcome<()> {
        for mut cursor in cursors {
            while cursor.next < cursor.end && !printer.has_enough() {
                let fetched =
                    kafka.client.fetch(&self.topic, cursor.partition, cursor.next, self.fetch_options()).await?;
                // An unclean election may have shortened the log since the command began.
                cursor.end = cursor.end.min(fetched.high_watermark);
                printer.take(&mut cursor, &fetched)?;
            }
        }
        Ok(())
    }

    async fn read_on(&self, kafka: &Kafka, cursors: Vec<Cursor>, printer: &mut Printer<'_>) -> Outcome<()> {
        raise_open_file_limit();
        let poll = |cursor: Cursor| {
            let (client, topic, options) = (kafka.client.clone(), self.topic.clone(), self.fetch_options());
            async move { (client.fetch(&topic, cursor.partition, cursor.next, options).await, cursor) }
        };
        let mut polls: JoinSet<_> = cursors.into_iter().map(poll).collect();
        while !printer.has_enough()
            && let Some(joined) = polls.join_next().await
        {
            let (fetched, mut cursor) = joined?;
            printer.take(&mut cursor, &fetched?)?;
            polls.spawn(poll(cursor));
        }
        Ok(())
    }
}
