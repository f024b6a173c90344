//! `lowmark inspect`. It takes no lock and changes nothing, so the folder may be in use.

use std::io::{self, BufWriter, StdoutLock, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::Args;
use lowmark_cluster::text::printable;
use lowmark_cluster::{StoredPartition, stored_partitions};
use lowmark_records::BatchHeader;
use lowmark_storage::{Damage, Event, Inspected, OpenError, inspect};
use serde_json::{Map, Value, json};

use super::output::{counted, note, write_json};
use super::progress::Progress;
use crate::cli::Outcome;

/// How long a write that was under way gets to finish, before the flaw that it showed as is looked for again.
const WRITE_GRACE: Duration = Duration::from_millis(100);

#[derive(Args)]
#[command(after_help = "Internal entries take a log offset but no Kafka offset, so the two drift apart.
Damage is reported on stderr, with the file and byte, and makes the exit status 1.

Examples:
  lowmark inspect ./data
  lowmark inspect ./data --topic orders --partition 0 --json
  lowmark inspect ./data > /dev/null && echo sound")]
pub struct Inspect {
    /// A folder that was given to `lowmark serve --data-dir`; the broker may be running
    dir: PathBuf,
    /// Show only this topic
    #[arg(long, short)]
    topic: Option<String>,
    /// Show only this partition
    #[arg(long, short, value_name = "P")]
    partition: Option<i32>,
    /// Print one line of JSON for each entry, and nothing else
    #[arg(long)]
    json: bool,
}

/// A batch, a marker or an internal entry.
struct Entry {
    kind: &'static str,
    log_offset: i64,
    kafka_offset: Option<i64>,
    position: u64,
    size_bytes: u64,
    details: Value,
}

fn batch_details(header: &BatchHeader) -> Value {
    let producer = header.producer();
    json!({
        "last_offset": header.last_offset().0,
        "records": header.record_count,
        "codec": header.codec().ok().map(|codec| codec.name()),
        "leader_epoch": header.leader_epoch,
        "max_timestamp_ms": header.max_timestamp_ms,
        "producer_id": producer.map(|producer| producer.id),
        "producer_epoch": producer.map(|producer| producer.epoch),
        "sequence": Some(header.base_sequence).filter(|&sequence| sequence >= 0),
        "transactional": header.is_transactional(),
    })
}

fn event_details(event: Event) -> (&'static str, Value) {
    match event {
        Event::LeaderEpoch(epoch) => ("leader_epoch", json!({ "leader_epoch": epoch })),
        Event::PrefixTruncation { start } => ("prefix_truncation", json!({ "start_offset": start.0 })),
        Event::SuffixTruncation { start } => ("suffix_truncation", json!({ "start_offset": start.0 })),
    }
}

struct Report {
    json: bool,
    out: BufWriter<StdoutLock<'static>>,
    progress: Progress,
    /// The file whose entries are being shown.
    segment: String,
    entries: u64,
    /// Of the partition being shown.
    flaws: Vec<Damage>,
}

impl Report {
    fn show(&mut self, stored: &StoredPartition, found: Inspected) -> io::Result<()> {
        let entry = match found {
            Inspected::Flaw(flaw) => {
                self.flaws.push(flaw);
                return Ok(());
            }
            Inspected::Segment { path, file_bytes, base, base_log_offset, compacted, .. } => {
                self.segment = path.file_name().unwrap_or_default().to_string_lossy().into();
                let (name, compacted) =
                    (printable(self.segment.as_bytes()), if compacted { ", compacted" } else { "" });
                return self.text(format_args!(
                    "  segment {name}: {file_bytes} bytes, from log offset {base_log_offset}, Kafka offset {base}{compacted}\n\
                     {:>12} {:>12} {:>10} {:>8}  KIND",
                    "LOG OFFSET", "KAFKA OFFSET", "POSITION", "BYTES"
                ));
            }
            Inspected::Batch { position, log_offset, header } => Entry {
                kind: if header.is_control() { "marker" } else { "batch" },
                log_offset: log_offset.0,
                kafka_offset: Some(header.base_offset.0),
                position,
                size_bytes: header.size_bytes as u64,
                details: batch_details(&header),
            },
            Inspected::Internal { position, size_bytes, log_offset, event } => {
                let (kind, details) = event_details(event);
                Entry { kind, log_offset: log_offset.0, kafka_offset: None, position, size_bytes, details }
            }
        };
        self.entries += 1;
        self.progress.update(|| format!("Verified {} entries", self.entries));
        self.show_entry(stored, entry)
    }

    /// A line that only the text form has.
    fn text(&mut self, line: std::fmt::Arguments<'_>) -> io::Result<()> {
        if self.json { Ok(()) } else { writeln!(self.out, "{line}") }
    }

    fn show_entry(&mut self, stored: &StoredPartition, entry: Entry) -> io::Result<()> {
        let Entry { kind, log_offset, kafka_offset, position, size_bytes, mut details } = entry;
        let details = details.as_object_mut().map(std::mem::take).unwrap_or_default();
        if self.json {
            let mut line = json!({
                "topic": stored.topic, "partition": stored.partition, "kind": kind, "log_offset": log_offset,
                "kafka_offset": kafka_offset, "segment": self.segment, "position": position, "size_bytes": size_bytes,
            });
            details.into_iter().for_each(|(name, value)| line[name] = value);
            return write_json(&mut self.out, &line);
        }
        let kafka_offset = kafka_offset.map_or("-".into(), |offset| offset.to_string());
        let details = in_brief(details);
        self.text(format_args!("{log_offset:>12} {kafka_offset:>12} {position:>10} {size_bytes:>8}  {kind}{details}"))
    }

    /// Shows one partition, and returns what is wrong with it.
    fn walk(&mut self, stored: &StoredPartition) -> io::Result<Vec<String>> {
        self.text(format_args!("{}, partition {}", printable(stored.topic.as_bytes()), stored.partition))?;
        let mut printed = Ok(());
        let walked = inspect(&stored.folder, |found| {
            printed = self.show(stored, found);
            if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        printed?;
        let flaws = lasting(&stored.folder, std::mem::take(&mut self.flaws));
        // A partition gets its folder with its first write, and a live broker may delete a topic at any moment.
        let failure = if stored.folder.exists() { walked.err() } else { None };
        Ok(flaws.iter().map(Damage::to_string).chain(failure.as_ref().map(OpenError::to_string)).collect())
    }
}

/// The details worth a place on a line of text.
fn in_brief(details: Map<String, Value>) -> String {
    let says_little = |name: &str, value: &Value| {
        value.is_null() || *value == false || *value == "none" || matches!(name, "max_timestamp_ms" | "producer_epoch")
    };
    let worthwhile = details.iter().filter(|(name, value)| !says_little(name, value));
    worthwhile.map(|(name, value)| format!(" {name}={}", value.to_string().trim_matches('"'))).collect()
}

/// The `flaws` that a second look finds too: on a live folder, the others were writes under way.
fn lasting(folder: &Path, flaws: Vec<Damage>) -> Vec<Damage> {
    if flaws.is_empty() {
        return flaws;
    }
    std::thread::sleep(WRITE_GRACE);
    let mut confirmed = Vec::new();
    let walked = inspect(folder, |found| {
        if let Inspected::Flaw(flaw) = found
            && flaws.contains(&flaw)
        {
            confirmed.push(flaw);
        }
        ControlFlow::Continue(())
    });
    if walked.is_ok() { confirmed } else { flaws }
}

impl Inspect {
    fn partitions(&self) -> Outcome<Vec<StoredPartition>> {
        let dir = self.dir.display();
        ensure!(self.dir.is_dir(), "there is no folder {dir}; give the one that `lowmark serve --data-dir` was given");
        let mut stored = stored_partitions(&self.dir)
            .with_context(|| format!("{dir} is not a sound data folder of `lowmark serve --data-dir`"))?;
        if let Some(name) = &self.topic {
            if stored.iter().all(|one| one.topic != *name) {
                let near = lowmark_lab::near_name(name, stored.iter().map(|one| one.topic.as_str()));
                bail!(
                    "{dir} holds no topic {name:?}{}",
                    near.map_or(String::new(), |near| format!(". Did you mean {near:?}?"))
                );
            }
            stored.retain(|one| one.topic == *name);
        }
        if let Some(partition) = self.partition {
            stored.retain(|one| one.partition == partition);
            ensure!(!stored.is_empty(), "{dir} holds no such partition; leave out --partition to see them all");
        }
        Ok(stored)
    }

    pub fn run(self) -> Outcome {
        let partitions = self.partitions()?;
        let mut report = Report {
            json: self.json,
            out: BufWriter::new(io::stdout().lock()),
            progress: Progress::beside(&io::stdout()),
            segment: String::new(),
            entries: 0,
            flaws: Vec::new(),
        };
        let mut damaged = 0;
        for stored in &partitions {
            let problems = report.walk(stored)?;
            report.out.flush()?;
            if !problems.is_empty() {
                report.progress.erase();
                problems.iter().for_each(note);
                damaged += 1;
            }
        }
        ensure!(
            damaged == 0,
            "found damage in {}. `lowmark serve` cuts off a torn tail; for anything else, restore the partition's \
             folder from a copy, or remove it to begin that partition empty",
            counted(damaged, "partition")
        );
        report.progress.erase();
        report.text(format_args!("{}, no damage", counted(partitions.len(), "partition")))?;
        report.out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}
