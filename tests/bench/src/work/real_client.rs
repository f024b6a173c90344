//! librdkafka, through kcat, producing a file of lines and reading it back.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::{Bench, GIB, MIB, warm_page_cache};
use crate::contender::Running;

/// The size of a record, and how many are sent.
const LOADS: [(usize, usize); 2] = [(100, 1_000_000), (1024, 250_000)];
/// librdkafka rests for up to a second whenever its queue is full, which would be all that a fast broker measures.
const PRODUCER: [&str; 1] = ["queue.buffering.max.messages=10000000"];
/// Roomy queues again, and a short wait, since the last fetch finds nothing and kcat waits for it before it exits.
const CONSUMER: [&str; 3] =
    ["queued.min.messages=10000000", "queued.max.messages.kbytes=2000000", "fetch.wait.max.ms=10"];

fn lines(record_bytes: usize, count: usize) -> Result<NamedTempFile> {
    let file = NamedTempFile::new()?;
    let mut out = BufWriter::new(File::create(&file)?);
    let line: String = std::iter::repeat_with(fastrand::alphanumeric).take(record_bytes).collect();
    (0..count).try_for_each(|_| writeln!(out, "{line}"))?;
    out.flush()?;
    Ok(file)
}

fn kcat(broker: &Running, topic: &str, settings: &[&str], arguments: &[&str]) -> Result<()> {
    let mut command = Command::new("kcat");
    command.args(["-q", "-b", &broker.address.to_string(), "-t", topic]).args(arguments).stdout(Stdio::null());
    let status =
        command.args(settings.iter().flat_map(|setting| ["-X", setting])).status().context("cannot run kcat")?;
    ensure!(status.success(), "kcat {arguments:?} failed");
    Ok(())
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let brokers = bench.start_all(&[&bench.baseline])?;
    for ((record_bytes, count), partitions) in LOADS.into_iter().flat_map(|load| [(load, 1), (load, 64)]) {
        let (input, total_bytes) = (lines(record_bytes, count)?, record_bytes * count);
        bench.repeat(|report, round| {
            let topic = format!("client-{record_bytes}-{partitions}-{round}");
            for broker in report.in_turn(&brokers) {
                let mut link = broker.connect()?;
                link.create_topic(&topic, partitions, &[])?;
                warm_page_cache(total_bytes * 2)?;
                let produced =
                    broker.time(|| kcat(broker, &topic, &PRODUCER, &["-P", "-l", &input.path().to_string_lossy()]))?;
                let consume = ["-C", "-o", "beginning", "-c", &count.to_string(), "-f", ""];
                let consumed = broker.time(|| kcat(broker, &topic, &CONSUMER, &consume))?;
                for (what, (seconds, cpu)) in [("produce", produced), ("consume", consumed)] {
                    let load = format!("{what} {record_bytes} B × {partitions} partitions");
                    report.add(
                        &format!("librdkafka throughput, {load}, MiB/s"),
                        &broker.name,
                        total_bytes as f64 / MIB / seconds,
                    );
                    report.add(
                        &format!("librdkafka {load}, broker CPU s per GiB"),
                        &broker.name,
                        cpu * GIB / total_bytes as f64,
                    );
                }
                link.delete_topic(&topic)?;
            }
            Ok(())
        })?;
    }
    Ok(())
}
