//! Logs on a disk that is full, ordered to fail, or in memory.

use std::sync::Arc;
use std::time::Duration;

use lowmark_records::KafkaOffset;
use lowmark_storage::{Disk, DiskFault, Fault, FaultyDisk, Isolation, Log, LogConfig, MemoryDisk, RealDisk, SimDisk};

use crate::support::*;

#[test]
fn deleting_every_record_frees_a_full_disk() {
    let (disk, mut log) = fresh(&LogConfig::default());
    append_all(&mut log, (0..10).map(|_| sized(0, 10_000)));
    flush(&mut log);
    disk.fail_after(0, Fault::FullButForReserve { steps: u64::MAX });
    assert!(log.append(&plain("a"), NOW).is_err());
    log.truncate_prefix(KafkaOffset(10), NOW).unwrap();
    flush(&mut log);
    assert!(disk.files().values().map(Vec::len).sum::<usize>() < 1000);
    assert_eq!(open(&disk, &LogConfig::default()).bounds().start.0, 10);
}

#[test]
fn a_log_opens_on_a_full_disk_and_begins_its_epoch_with_the_next_append() {
    let (disk, mut log) = fresh(&LogConfig::default());
    log.begin_epoch(0, NOW).unwrap();
    append_all(&mut log, [plain("ab")]);
    disk.fail_after(0, Fault::Full { steps: u64::MAX });
    let mut log = open(&disk, &LogConfig::default());
    log.begin_epoch(1, NOW).unwrap();
    assert_eq!(offsets(&log, Isolation::Uncommitted), [0, 1]);
    assert_eq!(log.end_of_epoch(0), Some((0, KafkaOffset(2))));
    disk.repair();
    append_all(&mut log, [plain("c")]);
    let epochs: Vec<i32> = headers(&open(&disk, &LogConfig::default())).iter().map(|one| one.leader_epoch).collect();
    assert_eq!(epochs, [0, 1]);
}

#[test]
fn on_a_slow_disk_a_record_shows_only_after_a_flush_that_began_later() {
    let disk = Arc::new(FaultyDisk::new(Arc::new(SimDisk::new(0))));
    let mut log = Log::create(disk.clone(), DIR.into(), LogConfig::default());
    append_all(&mut log, [plain("a")]);
    disk.set_fault(Some(DiskFault::Slow(Duration::from_secs(1))));
    append_all(&mut log, [plain("b")]);
    let running = log.begin_flush().unwrap();
    append_all(&mut log, [plain("c")]);
    assert_eq!(log.bounds().high_watermark.0, 1);
    log.end_flush(running.run()).unwrap();
    assert_eq!(log.bounds().high_watermark.0, 2);
    flush(&mut log);
    assert_eq!(log.bounds().high_watermark.0, 3);
}

#[test]
fn a_log_in_memory_moves_to_the_disk_when_it_grows_and_its_readers_go_on() {
    let root = tempfile::tempdir().unwrap();
    let disk = Arc::new(MemoryDisk::new(root.path().into(), RealDisk::new(4), 100_000));
    let config = LogConfig { segment_bytes: 30_000, ..LogConfig::default() };
    let mut log = Log::create(disk.clone(), root.path().join("log"), config.clone());
    // Space that was freed does not count.
    for round in 1..=20 {
        append_all(&mut log, (0..3).map(|_| sized(0, 10_000)));
        log.truncate_prefix(KafkaOffset(round * 3), NOW).unwrap();
        flush(&mut log);
    }
    append_all(&mut log, [plain("a")]);
    let early = read(&log, request(60, usize::MAX, Isolation::Uncommitted));
    assert_eq!(std::fs::read_dir(root.path()).unwrap().count(), 0);

    append_all(&mut log, (0..10).map(|_| sized(0, 10_000)));
    assert!(!disk.is_in_memory());
    assert_eq!(early.read_bytes().unwrap(), stamped(&plain("a"), 60, -1));
    let from_disk = Log::open(Arc::new(RealDisk::new(4)), root.path().join("log"), config, NOW).unwrap();
    assert_eq!(offsets(&from_disk, Isolation::Uncommitted), Vec::from_iter(60..71));
}

#[test]
fn a_spill_that_fails_leaves_everything_in_memory() {
    let root = tempfile::tempdir().unwrap();
    let disk = Arc::new(MemoryDisk::new(root.path().into(), RealDisk::new(4), 20_000));
    let mut log = Log::create(disk.clone(), root.path().join("log"), LogConfig::default());
    append_all(&mut log, [plain("a")]);
    std::fs::write(root.path().join("log"), "in the way").unwrap();
    assert!(log.append(&sized(0, 30_000), NOW).is_err());
    assert!(disk.is_in_memory());
    assert_eq!(offsets(&log, Isolation::Uncommitted), [0]);
}
