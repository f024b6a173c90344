//! Torn tails are cut, derived files are rebuilt, and damage is refused.

use std::path::Path;

use lowmark_records::KafkaOffset;
use lowmark_storage::{Damage, Disk, Fault, Fsync, Isolation, LogConfig, OpenError, SimDisk};

use crate::support::*;

fn config(fsync: Fsync) -> LogConfig {
    LogConfig { segment_bytes: 2000, fsync, ..LogConfig::default() }
}

/// Twelve batches in three segments, left as by a kill or a clean stop.
fn written(fsync: Fsync, close: bool) -> SimDisk {
    let (disk, mut log) = fresh(&config(fsync));
    log.begin_epoch(1, NOW).unwrap();
    append_all(&mut log, (0..12).map(|_| sized(NOW.ms(), 400)));
    flush(&mut log);
    if close {
        log.close().unwrap();
    }
    disk
}

fn batch_bytes() -> usize {
    sized(0, 400).header().size_bytes
}

fn refusal(disk: &SimDisk, fsync: Fsync) -> Damage {
    let before = disk.files();
    let Err(OpenError::Damaged(damage)) = try_open(disk, &config(fsync)) else { panic!("the log was not refused") };
    assert!(disk.files() == before, "a refusal changed files");
    damage
}

#[test]
fn any_flipped_byte_before_the_last_batch_is_refused_with_its_place() {
    for (fsync, close) in [(Fsync::Always, false), (Fsync::Interval, true), (Fsync::Never, false)] {
        let disk = written(fsync, close);
        for (number, path) in files_ending(&disk, "log").iter().enumerate().step_by(2) {
            let last_batch_at = disk.files()[path].len() - batch_bytes();
            let spoilable = if number == 0 { last_batch_at + batch_bytes() } else { last_batch_at };
            for position in (0..spoilable).filter(|position| *position < 260 || position % 5 == 0) {
                let _context = Context(format!("{fsync:?}, byte {position} of {path:?}"));
                flip(&disk, path, position);
                let damage = refusal(&disk, fsync);
                assert_eq!(&damage.path, path);
                assert!((position.saturating_sub(batch_bytes())..=position).contains(&(damage.position as usize)));
                flip(&disk, path, position);
            }
        }
    }
}

#[test]
fn a_blank_sector_is_damage_if_it_was_synced_and_a_torn_tail_if_not() {
    for synced in [true, false] {
        let config = LogConfig::default();
        let (disk, mut log) = fresh(&config);
        append_all(&mut log, [sized(0, 400)]);
        flush(&mut log);
        append_all(&mut log, (0..5).map(|_| sized(0, 400)));
        if synced {
            flush(&mut log);
        }
        disk.open(&files_ending(&disk, "log")[0]).write_at(1536, &[0; 512], &[]).unwrap();
        assert_eq!(try_open(&disk, &config).ok().map(|log| log.bounds().end.0), (!synced).then_some(3));
    }
}

#[test]
fn a_tail_that_is_cut_short_or_followed_by_rubbish_is_cut() {
    for (cut, rubbish, end) in [(1, 0, 11), (batch_bytes() - 5, 0, 11), (20, 20, 11), (0, 7, 12), (0, 900, 12)] {
        let disk = written(Fsync::Always, true);
        let path = files_ending(&disk, "log").pop().unwrap();
        let length = (disk.files()[&path].len() - cut) as u64;
        disk.open(&path).set_len(length).unwrap();
        disk.open(&path).write_at(length, &vec![2; rubbish], &[]).unwrap();
        append_all(&mut open(&disk, &config(Fsync::Always)), [plain("a")]);
        assert_eq!(offsets(&open(&disk, &config(Fsync::Always)), Isolation::Uncommitted), Vec::from_iter(0..=end));
    }
}

#[test]
fn a_torn_batch_is_cut_even_if_its_records_hold_batches() {
    let (disk, mut log) = fresh(&LogConfig::default());
    let mut batch = builder();
    batch.push(0, None, Some(&stamped(&plain("a"), 7, -1).repeat(2)), &[]);
    append_all(&mut log, [batch.finish_trusted()]);
    let path = &files_ending(&disk, "log")[0];
    disk.open(path).set_len(disk.files()[path].len() as u64 - 10).unwrap();
    assert_eq!(open(&disk, &LogConfig::default()).bounds().end.0, 0);
}

#[test]
fn cutting_the_entry_of_a_durable_start_revives_nothing() {
    let disk = written(Fsync::Always, false);
    let mut log = open(&disk, &config(Fsync::Always));
    log.truncate_prefix(KafkaOffset(10), NOW).unwrap();
    flush(&mut log);
    let path = files_ending(&disk, "log").pop().unwrap();
    disk.open(&path).set_len(disk.files()[&path].len() as u64 - 3).unwrap();
    for _ in 0..2 {
        assert_eq!(offsets(&open(&disk, &config(Fsync::Always)), Isolation::Uncommitted), [10, 11]);
    }
}

#[test]
fn a_missing_segment_is_refused() {
    for number in 0..3 {
        let disk = written(Fsync::Always, true);
        disk.remove(&files_ending(&disk, "log")[number]).unwrap();
        assert!(refusal(&disk, Fsync::Always).cause.contains("missing"));
    }
}

#[test]
fn a_sealed_segment_that_lost_whole_batches_is_refused() {
    for number in 0..2 {
        let disk = written(Fsync::Always, true);
        let path = &files_ending(&disk, "log")[number];
        let length = (disk.files()[path].len() - batch_bytes()) as u64;
        disk.open(path).set_len(length).unwrap();
        let damage = refusal(&disk, Fsync::Always);
        assert_eq!((&damage.path, damage.position), (path, length));
    }
}

#[test]
fn lost_or_spoiled_index_files_are_rebuilt() {
    let spoilers: [fn(&SimDisk, &Path); 3] = [
        |disk, path| disk.remove(path).unwrap(),
        |disk, path| flip(disk, path, 40),
        |disk, path| disk.open(path).set_len(30).unwrap(),
    ];
    for spoil in spoilers {
        let disk = written(Fsync::Always, true);
        let before = disk.files();
        let indexes = files_ending(&disk, "index");
        indexes.iter().for_each(|path| spoil(&disk, path));
        let mut log = open(&disk, &config(Fsync::Always));
        assert_eq!(offsets(&log, Isolation::Uncommitted), Vec::from_iter(0..12));
        log.close().unwrap();
        assert!(indexes.len() == 3 && disk.files() == before);
    }
}

#[test]
fn a_newer_format_is_refused_by_its_version() {
    let (disk, mut log) = fresh(&LogConfig::default());
    log.restart_at(KafkaOffset(0), NOW).unwrap();
    let (path, mut bytes) = disk.files().pop_first().unwrap();
    bytes.truncate(bytes.len() - 4);
    bytes[11] = 3;
    disk.open(&path).write_at(0, &bytes, &crc32fast::hash(&bytes).to_be_bytes()).unwrap();
    assert_eq!(try_open(&disk, &LogConfig::default()).unwrap_err(), OpenError::UnknownVersion { path, version: 3 });
}

#[test]
fn a_full_disk_fails_an_append_but_a_failed_sync_ends_them() {
    let (disk, mut log) = fresh(&config(Fsync::Always));
    append_all(&mut log, [plain("a")]);
    disk.fail_after(0, Fault::Full { steps: 1 });
    assert!(log.append(&sized(0, 1000), NOW).is_err());
    assert_eq!(log.append(&plain("b"), NOW).unwrap().base.0, 1);

    disk.fail_after(0, Fault::FailedSync);
    let flush = log.begin_flush().unwrap();
    assert!(log.end_flush(flush.run()).is_err());
    assert!(log.offline().is_some() && log.append(&plain("c"), NOW).is_err() && !log.needs_flush());
    assert_eq!(log.bounds().high_watermark.0, 0);
}

#[test]
fn a_segment_that_inherits_producers_does_not_outlive_a_lost_write_before_it() {
    let (disk, mut log) = fresh(&LogConfig::default());
    append_all(&mut log, (0..8).map(|id| idempotent(producer(id), 0, "a")));
    flush(&mut log);
    append_all(&mut log, [plain("b")]);
    log.truncate_prefix(KafkaOffset(9), NOW).unwrap();
    let first = &files_ending(&disk, "log")[0];
    disk.open(first).set_len(disk.files()[first].len() as u64 - 3).unwrap();
    let log = open(&disk, &LogConfig::default());
    assert_eq!((log.bounds().end.0, log.producers().len()), (8, 8));
}
