//! Snapshots, what reads cost, and the real disk.

use std::sync::Arc;

use lowmark_records::KafkaOffset;
use lowmark_storage::{
    AppendError, Disk, Isolation, Log, LogConfig, OpenError, RealDisk, SimDisk, TimeQuery, Wait, lock_folder,
};

use crate::support::*;

#[test]
fn a_snapshot_stays_readable_whatever_removes_its_files() {
    let removals: [fn(&mut Log, &std::path::Path); 5] = [
        |log, _| log.truncate_prefix(KafkaOffset(4), NOW).unwrap(),
        |log, _| _ = log.truncate_suffix(KafkaOffset(0), NOW).unwrap(),
        |log, _| log.restart_at(KafkaOffset(9), NOW).unwrap(),
        |log, _| {
            let cleaning = log.begin_cleaning(NOW, true).unwrap();
            log.end_cleaning(cleaning.run()).unwrap();
        },
        |log, dir| {
            log.retire();
            std::fs::remove_dir_all(dir).unwrap();
            assert!(log.append(&plain("a"), NOW).is_err() && log.close().is_ok() && !dir.exists());
        },
    ];
    for remove in removals {
        let temporary = tempfile::tempdir().unwrap();
        let dir = temporary.path().join("log");
        let config = LogConfig { segment_bytes: 100, compact: true, ..LogConfig::default() };
        let mut log = Log::create(Arc::new(RealDisk::new(1)), dir.clone(), config);
        append_all(&mut log, (0..4).map(|_| plain("a")));
        flush(&mut log);
        let plan = log.read(request(0, 1 << 20, Isolation::Uncommitted)).unwrap();
        remove(&mut log, &dir);
        flush(&mut log);
        assert!(!dir.join("00000000000000000000-000000.log").exists());
        let expected: Vec<u8> = (0..4).flat_map(|base| stamped(&plain("a"), base, -1)).collect();
        assert_eq!(plan.resolve(Wait::Block).unwrap().unwrap().read_bytes().unwrap(), expected);
    }
}

#[test]
fn a_log_that_was_never_written_leaves_the_disk_alone() {
    let disk = SimDisk::new(0);
    let mut log = Log::create(Arc::new(disk.clone()), DIR.into(), LogConfig::default());
    log.begin_epoch(3, NOW).unwrap();
    log.maintain(NOW).unwrap();
    log.close().unwrap();
    assert_eq!((disk.steps(), log.end_of_epoch(3)), (0, Some((3, KafkaOffset(0)))));
    append_all(&mut log, [plain("a")]);
    assert_eq!(open(&disk, &LogConfig::default()).latest_epoch(), Some(3));
}

#[test]
fn an_append_is_one_write_and_reading_it_back_needs_no_search() {
    let (disk, mut log) = fresh(&LogConfig::default());
    append_all(&mut log, (0..100).map(|_| plain("ab")));
    let steps = disk.steps();
    append_all(&mut log, [plain("ab")]);
    assert_eq!(read(&log, request(200, 1 << 20, Isolation::Committed)).extents.len(), 1);
    assert_eq!((disk.steps() - steps, disk.bytes_read()), (1, 0));
}

#[test]
fn the_end_of_a_reply_is_found_in_one_read_when_the_index_has_it() {
    let (disk, mut log) = fresh(&LogConfig::default());
    append_all(&mut log, (0..30).map(|_| sized(0, 2000)));
    for max_bytes in [1, 8000, 9000, 50_000] {
        let before = disk.bytes_read();
        read(&log, request(0, max_bytes, Isolation::Uncommitted));
        assert!(disk.bytes_read() - before <= 8 << 10, "{max_bytes}");
    }
}

#[test]
fn a_cold_read_gives_way_unless_it_may_block() {
    let (disk, mut log) = fresh(&LogConfig::default());
    append_all(&mut log, (0..100).map(|_| plain("a")));
    disk.set_cold(true);
    let plan = log.read(request(0, 1 << 20, Isolation::Uncommitted)).unwrap();
    assert!(plan.resolve(Wait::No).unwrap().is_none());
    assert_eq!(plan.resolve(Wait::Block).unwrap().unwrap().size_bytes() as u64, log.size_bytes());
}

#[test]
fn a_clean_start_a_seek_and_a_time_lookup_read_little_of_a_large_log() {
    let config = LogConfig { segment_bytes: 8 << 20, ..LogConfig::default() };
    let (disk, mut log) = fresh(&config);
    append_all(&mut log, (0..5000).map(|time_ms| sized(time_ms, 4000)));
    log.close().unwrap();
    let log = open(&disk, &config);
    assert!(disk.bytes_read() < 8 << 10, "{}", disk.bytes_read());
    for offset in [1500, 4900] {
        let before = disk.bytes_read();
        assert!(
            read(&log, request(offset, 1, Isolation::Uncommitted)).read_bytes().unwrap()
                == stamped(&sized(offset, 4000), offset, -1)
        );
        let lookup = log.time_lookup(TimeQuery::AtOrAfter(offset), Isolation::Uncommitted).unwrap();
        assert_eq!(lookup.run().unwrap().unwrap().offset.0, offset);
        assert!(disk.bytes_read() - before < 256 << 10);
    }
}

#[test]
fn an_index_too_long_for_one_read_leads_to_every_batch_without_a_walk() {
    let (disk, mut log) = fresh(&LogConfig::default());
    let batch = sized(0, 64 << 10);
    append_all(&mut log, std::iter::repeat_n(batch.clone(), 600));
    log.roll(NOW).unwrap();
    log.close().unwrap();
    let log = open(&disk, &LogConfig::default());
    // The first read after a start checks what it serves.
    read(&log, request(0, usize::MAX, Isolation::Uncommitted));
    // Downwards, so that no read begins where the last one stopped.
    for offset in (0..600).rev() {
        let before = disk.bytes_read();
        let slice = read(&log, request(offset, 1, Isolation::Uncommitted));
        // A block of the index, and a window on the batch's header.
        assert!(disk.bytes_read() - before < 16 << 10, "at {offset}");
        assert!(slice.read_bytes().unwrap() == stamped(&batch, offset, -1), "at {offset}");
    }
}

#[test]
fn a_replica_append_takes_all_of_its_batches_or_none() {
    let (_, mut log) = fresh(&LogConfig::default());
    let first = stamped(&plain("ab"), 0, 0);
    let overlapping = log.append_replica(&[first.clone(), stamped(&plain("cd"), 1, 0)].concat(), NOW);
    assert!(matches!(overlapping, Err(AppendError::OutOfOrderOffset { .. })));
    let mut spoiled = stamped(&plain("cd"), 2, 0);
    *spoiled.last_mut().unwrap() ^= 1;
    assert!(matches!(log.append_replica(&[first, spoiled].concat(), NOW), Err(AppendError::InvalidBatch(_))));
    assert_eq!(log.bounds().end.0, 0);
}

#[cfg(target_os = "linux")]
#[test]
fn many_logs_share_a_few_descriptors() {
    let temporary = tempfile::tempdir().unwrap();
    let disk: Arc<dyn Disk> = Arc::new(RealDisk::new(4));
    let create =
        |number: i32| Log::create(disk.clone(), temporary.path().join(number.to_string()), LogConfig::default());
    let mut logs: Vec<Log> = (0..50).map(create).collect();
    for _ in 0..2 {
        logs.iter_mut().for_each(|log| append_all(log, [plain("a")]));
    }
    assert!(logs.iter().all(|log| offsets(log, Isolation::Uncommitted) == [0, 1]));
    let targets = std::fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| entry.ok()?.path().read_link().ok());
    assert_eq!(targets.filter(|target| target.starts_with(temporary.path())).count(), 4);
}

#[test]
fn a_locked_folder_names_its_holder_until_it_is_released() {
    let temporary = tempfile::tempdir().unwrap();
    let dir = temporary.path().join("data");
    let lock = lock_folder(&dir).unwrap();
    assert_eq!(lock_folder(&dir).unwrap_err(), OpenError::Locked { dir: dir.clone(), pid: Some(std::process::id()) });
    drop(lock);
    lock_folder(&dir).unwrap();
}
