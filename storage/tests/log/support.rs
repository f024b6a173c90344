//! Batches, logs and readers for the tests.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use lowmark_records::{
    BatchBuilder, BatchHeader, Codec, KafkaOffset, Marker, Outcome, Producer, Record, ValidBatch, batches, marker_batch,
};
use lowmark_storage::{Disk, Isolation, Log, LogConfig, Now, OpenError, ReadRequest, SimDisk, Slice, Wait};

pub const DIR: &str = "/data/log";
pub const NOW: Now = Now { wall_ms: 1_000_000, advance_ms: 0 };

pub fn advanced(advance_ms: i64) -> Now {
    Now { advance_ms, ..NOW }
}

pub fn count_from_env(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a count"))
}

pub fn try_open(disk: &SimDisk, config: &LogConfig) -> Result<Log, OpenError> {
    Log::open(Arc::new(disk.clone()), DIR.into(), config.clone(), NOW)
}

pub fn open(disk: &SimDisk, config: &LogConfig) -> Log {
    try_open(disk, config).unwrap()
}

pub fn fresh(config: &LogConfig) -> (SimDisk, Log) {
    let disk = SimDisk::new(0);
    let log = open(&disk, config);
    (disk, log)
}

pub fn builder() -> BatchBuilder {
    BatchBuilder::new(Codec::None)
}

/// One record for each letter of `keys`; a capital is the tombstone of its small letter.
pub fn keyed(mut batch: BatchBuilder, keys: &str) -> ValidBatch {
    for key in keys.bytes() {
        batch.push(NOW.wall_ms, Some(&[key.to_ascii_lowercase()]), key.is_ascii_lowercase().then_some(b"value"), &[]);
    }
    batch.finish_trusted()
}

pub fn plain(keys: &str) -> ValidBatch {
    keyed(builder(), keys)
}

pub fn sized(timestamp_ms: i64, value_bytes: usize) -> ValidBatch {
    let mut batch = builder();
    batch.push(timestamp_ms, None, Some(&vec![b'x'; value_bytes]), &[]);
    batch.finish_trusted()
}

pub fn producer(id: i64) -> Producer {
    Producer { id, epoch: 0 }
}

pub fn idempotent(producer: Producer, sequence: i32, keys: &str) -> ValidBatch {
    keyed(builder().producer(producer, sequence), keys)
}

pub fn transactional(producer: Producer, sequence: i32, keys: &str) -> ValidBatch {
    keyed(builder().producer(producer, sequence).transactional(), keys)
}

pub fn marker(producer: Producer, outcome: Outcome) -> ValidBatch {
    marker_batch(producer, Marker { outcome, coordinator_epoch: 1 }, NOW.ms())
}

pub fn append_all(log: &mut Log, batches: impl IntoIterator<Item = ValidBatch>) {
    for batch in batches {
        log.append(&batch, NOW).unwrap();
    }
}

/// The batch as a leader would serve it.
pub fn stamped(batch: &ValidBatch, base: i64, leader_epoch: i32) -> Vec<u8> {
    let header = BatchHeader { base_offset: KafkaOffset(base), leader_epoch, ..*batch.header() };
    [&header.encode(), &batch.body()[..]].concat()
}

pub fn flush(log: &mut Log) {
    while let Some(flush) = log.begin_flush() {
        log.end_flush(flush.run()).unwrap();
    }
}

pub fn request(offset: i64, max_bytes: usize, isolation: Isolation) -> ReadRequest {
    ReadRequest { offset: KafkaOffset(offset), max_bytes, at_least_one_batch: true, isolation }
}

pub fn read(log: &Log, request: ReadRequest) -> Slice {
    log.read(request).unwrap().resolve(Wait::Block).unwrap().unwrap()
}

pub fn headers(log: &Log) -> Vec<BatchHeader> {
    let bytes = read(log, request(log.bounds().start.0, usize::MAX, Isolation::Replica)).read_bytes().unwrap();
    batches(&bytes).map(|batch| batch.unwrap().header).collect()
}

/// The records that a consumer delivers from the start on, fetching `max_bytes` at a time.
pub fn consume(log: &Log, isolation: Isolation, max_bytes: usize) -> Vec<Record> {
    let (mut position, mut delivered) = (log.bounds().start, Vec::new());
    loop {
        let slice = read(log, request(position.0, max_bytes, isolation));
        let (bytes, mut announced, mut aborting) = (slice.read_bytes().unwrap(), slice.aborted, HashSet::new());
        if bytes.is_empty() {
            return delivered;
        }
        for batch in batches(&bytes).map(Result::unwrap) {
            let header = batch.header;
            batch.verify_checksum().unwrap();
            let begun = announced.extract_if(.., |aborted| aborted.first_offset <= header.last_offset());
            aborting.extend(begun.map(|aborted| aborted.producer_id));
            if batch.marker().unwrap().is_some_and(|marker| marker.outcome == Outcome::Abort) {
                aborting.remove(&header.producer_id);
            }
            let hidden = header.is_control() || (header.is_transactional() && aborting.contains(&header.producer_id));
            let deliver = |record: lowmark_records::RecordView<'_>| {
                delivered.extend((!hidden && record.offset >= position).then(|| record.to_record(&bytes)));
            };
            batch.for_each_record(deliver).unwrap();
            position = header.next_offset();
        }
    }
}

pub fn offsets(log: &Log, isolation: Isolation) -> Vec<i64> {
    consume(log, isolation, 1).iter().map(|record| record.offset.0).collect()
}

pub fn files_ending(disk: &SimDisk, extension: &str) -> Vec<PathBuf> {
    disk.files().into_keys().filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

pub fn flip(disk: &SimDisk, path: &std::path::Path, position: usize) {
    disk.open(path).write_at(position as u64, &[!disk.files()[path][position]], &[]).unwrap();
}

/// Names the case when a test panics.
pub struct Context(pub String);

impl Drop for Context {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("failed in {}", self.0);
        }
    }
}
