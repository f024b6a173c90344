//! Segment recovery either refuses a damaged log and changes nothing, or yields one that reads, appends and reopens.

use std::path::Path;
use std::sync::Arc;

use lowmark_records::{BatchBuilder, Codec, KafkaOffset, Marker, Outcome, Producer, batches, marker_batch};
use lowmark_storage::{Disk, Isolation, Log, LogConfig, Now, OpenError, ReadRequest, SimDisk, TimeQuery, Wait};

const DIR: &str = "/data/log";
const NOW: Now = Now { wall_ms: 1000, advance_ms: 0 };

fn config() -> LogConfig {
    LogConfig { segment_bytes: 400, compact: true, ..LogConfig::default() }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let with_action = |action: u8| [0, 1].map(|closed| vec![closed, action, action, 0, 100, 1]);
    (0..5).flat_map(with_action).collect()
}

/// A log with every kind of entry and file.
fn write_sample(disk: &SimDisk, close: bool) -> Result<(), Box<dyn std::error::Error>> {
    let mut log = Log::create(Arc::new(disk.clone()), DIR.into(), config());
    let producer = Producer { id: 1, epoch: 0 };
    for round in 0..8 {
        log.begin_epoch(round / 3, NOW)?;
        let mut batch = BatchBuilder::new(Codec::None).producer(producer, round).transactional();
        batch.push(round.into(), Some(&[round as u8 % 3]), Some(b"value"), &[]);
        log.append(&batch.finish_trusted(), NOW)?;
        let outcome = if round % 2 == 0 { Outcome::Commit } else { Outcome::Abort };
        log.append(&marker_batch(producer, Marker { outcome, coordinator_epoch: 0 }, 0), NOW)?;
        if round == 4 {
            let cleaning = log.begin_cleaning(NOW, true).ok_or("nothing to clean")?;
            log.end_cleaning(cleaning.run())?;
            log.truncate_prefix(KafkaOffset(1), NOW)?;
        }
    }
    if close {
        log.close()?;
    }
    Ok(())
}

/// Spoils a sample log as `input` directs, and opens it. The first byte chooses whether the log was closed; each
/// further five are an action, a file, a position (two bytes) and a value.
pub fn check(input: &[u8]) {
    let Some((first, edits)) = input.split_first() else { return };
    let disk = SimDisk::new(0);
    write_sample(&disk, first % 2 == 0).expect("the sample log is written");
    for &[action, file, high, low, value] in edits.as_chunks().0 {
        let files = disk.files();
        let Some((path, bytes)) = files.iter().nth(usize::from(file) % files.len().max(1)) else { break };
        let position = u64::from(u16::from_be_bytes([high, low])) % (bytes.len() as u64 + 1);
        spoil(&disk, path, bytes, action, position, value).expect("the simulated disk is sound");
    }

    let before = disk.files();
    match Log::open(Arc::new(disk.clone()), DIR.into(), config(), NOW) {
        Ok(log) => exercise(&disk, log).expect("a recovered log works"),
        Err(OpenError::Damaged(_)) => assert!(disk.files() == before, "a refusal changed files"),
        Err(error) => panic!("recovery failed without naming damage: {error}"),
    }
}

fn spoil(disk: &SimDisk, path: &Path, bytes: &[u8], action: u8, position: u64, value: u8) -> std::io::Result<()> {
    let file = disk.open(path);
    match action % 8 {
        0 => disk.remove(path),
        1 => file.set_len(position),
        2 => file.write_at(position, &vec![0; usize::from(value) * 4], &[]),
        3 => file.write_at(position, &bytes[bytes.len().saturating_sub(value.into())..], &[]),
        _ => file.write_at(position, &[value], &[]),
    }
}

fn exercise(disk: &SimDisk, mut log: Log) -> Result<(), Box<dyn std::error::Error>> {
    let bounds = log.bounds();
    assert!(bounds.start <= bounds.last_stable && bounds.last_stable <= bounds.end, "{bounds:?}");
    let request = ReadRequest {
        offset: bounds.start,
        max_bytes: 1 << 20,
        at_least_one_batch: true,
        isolation: Isolation::Replica,
    };
    let slice = log.read(request)?.resolve(Wait::Block)?.ok_or("a blocking read gave up")?;
    for batch in batches(&slice.read_bytes()?) {
        batch?.verify_checksum()?;
    }
    log.time_lookup(TimeQuery::MaxTimestamp, Isolation::Committed)?.run()?;
    let mut batch = BatchBuilder::new(Codec::None);
    batch.push(0, Some(b"key"), None, &[]);
    let end = log.append(&batch.finish_trusted(), NOW)?.next;
    log.close()?;
    assert_eq!(Log::open(Arc::new(disk.clone()), DIR.into(), config(), NOW)?.bounds().end, end);
    Ok(())
}
