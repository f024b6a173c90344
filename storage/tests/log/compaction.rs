//! What compaction leaves, and when it runs.

use lowmark_records::{KafkaOffset, Outcome};
use lowmark_storage::{Isolation, Log, LogConfig, Now};

use crate::support::*;

fn config() -> LogConfig {
    let never = i64::MAX;
    LogConfig {
        compact: true,
        delete: false,
        delete_retention_ms: 100,
        producer_expiry_ms: never,
        ..Default::default()
    }
}

fn compact(log: &mut Log, now: Now) {
    log.roll(now).unwrap();
    let cleaning = log.begin_cleaning(now, true).unwrap();
    log.end_cleaning(cleaning.run()).unwrap();
    flush(log);
}

/// Cleans as the broker does, and returns how many passes that took.
fn clean_while_due(log: &mut Log, now: Now, max_keys: usize) -> usize {
    let mut passes = 0;
    while log.next_deadline_ms(now).is_some_and(|due_ms| due_ms <= now.ms()) {
        let cleaning = log.begin_cleaning(now, false).expect("a deadline means work");
        log.end_cleaning(cleaning.with_max_keys(max_keys).run()).unwrap();
        passes += 1;
        assert!(passes < 50, "cleaning never settles");
    }
    passes
}

/// The first offset, last offset and record count of each batch.
fn shapes(log: &Log) -> Vec<(i64, i64, i32)> {
    headers(log).iter().map(|batch| (batch.base_offset.0, batch.last_offset().0, batch.record_count)).collect()
}

#[test]
fn a_batch_that_loses_its_tail_keeps_its_span() {
    let (_, mut log) = fresh(&config());
    append_all(&mut log, [plain("abcde"), plain("de")]);
    compact(&mut log, NOW);
    assert_eq!(shapes(&log), [(0, 4, 3), (5, 6, 2)]);
    assert_eq!(offsets(&log, Isolation::Uncommitted), [0, 1, 2, 5, 6]);
}

#[test]
fn a_producers_last_batch_stays_as_an_empty_one() {
    let (disk, mut log) = fresh(&config());
    append_all(&mut log, [plain("abc"), plain("e"), idempotent(producer(1), 0, "de"), plain("de")]);
    compact(&mut log, NOW);
    let mut log = open(&disk, &config());
    assert_eq!(shapes(&log), [(0, 2, 3), (4, 5, 0), (6, 7, 2)]);
    assert!(log.append(&idempotent(producer(1), 0, "de"), NOW).unwrap().duplicate);
}

#[test]
fn a_tombstone_goes_at_its_horizon_and_the_last_offset_stays() {
    let (_, mut log) = fresh(&config());
    append_all(&mut log, [plain("ab"), plain("Ac"), plain("B")]);
    compact(&mut log, NOW);
    assert_eq!(log.next_deadline_ms(NOW), Some(NOW.ms() + 100));
    compact(&mut log, advanced(99));
    assert_eq!(offsets(&log, Isolation::Uncommitted), [2, 3, 4]);
    assert_eq!(clean_while_due(&mut log, advanced(100), 10), 1);
    assert_eq!(shapes(&log), [(2, 3, 1), (4, 4, 0)]);
    assert_eq!(log.next_deadline_ms(advanced(100)), None);
}

#[test]
fn aborted_records_go_first_and_their_marker_a_horizon_later() {
    let (_, mut log) = fresh(&config());
    let writer = producer(1);
    append_all(&mut log, [plain("a"), transactional(writer, 0, "a"), marker(writer, Outcome::Abort)]);
    append_all(&mut log, [transactional(writer, 1, "b"), marker(writer, Outcome::Commit)]);
    compact(&mut log, NOW);
    compact(&mut log, NOW);
    assert_eq!(shapes(&log), [(0, 0, 1), (2, 2, 1), (3, 3, 1), (4, 4, 1)]);
    clean_while_due(&mut log, advanced(100), 10);
    assert_eq!(shapes(&log), [(0, 0, 1), (3, 3, 1), (4, 4, 1)]);
    assert_eq!(offsets(&log, Isolation::Committed), [0, 3]);
}

#[test]
fn cleaning_stops_at_an_open_transaction_and_at_the_minimum_lag() {
    let (_, mut log) = fresh(&LogConfig { min_compaction_lag_ms: 50, ..config() });
    append_all(&mut log, [plain("a"), transactional(producer(1), 0, "a")]);
    log.roll(NOW).unwrap();
    assert!(log.begin_cleaning(advanced(50), true).is_none());
    assert_eq!(log.next_deadline_ms(NOW), None);
    append_all(&mut log, [marker(producer(1), Outcome::Commit)]);
    assert!(log.begin_cleaning(advanced(49), true).is_none());
    assert_eq!(log.next_deadline_ms(NOW), Some(NOW.ms() + 50));
    clean_while_due(&mut log, advanced(50), 10);
    assert_eq!(offsets(&log, Isolation::Committed), [1]);
}

#[test]
fn a_log_below_the_dirty_ratio_waits_for_the_maximum_lag() {
    let (_, mut log) = fresh(&LogConfig { max_compaction_lag_ms: 500, ..config() });
    append_all(&mut log, [plain("abcdefgh")]);
    compact(&mut log, NOW);
    append_all(&mut log, [plain("a")]);
    log.roll(NOW).unwrap();
    assert!(log.begin_cleaning(advanced(499), false).is_none());
    assert_eq!(clean_while_due(&mut log, advanced(500), 10), 1);
    assert_eq!(offsets(&log, Isolation::Uncommitted), [1, 2, 3, 4, 5, 6, 7, 8]);
}

#[test]
fn more_keys_than_fit_take_several_passes_and_small_segments_merge() {
    let (disk, mut log) = fresh(&config());
    for _ in 0..3 {
        append_all(&mut log, [plain("abcdefg")]);
        log.roll(NOW).unwrap();
    }
    assert_eq!(clean_while_due(&mut log, NOW, 3), 7);
    flush(&mut log);
    assert_eq!(offsets(&open(&disk, &config()), Isolation::Uncommitted), Vec::from_iter(14..21));
    assert_eq!(files_ending(&disk, "log").len(), 2);
}

#[test]
fn a_suffix_truncation_voids_a_cleaning_under_way() {
    let (disk, mut log) = fresh(&config());
    append_all(&mut log, [plain("a"), plain("a")]);
    log.roll(NOW).unwrap();
    let cleaning = log.begin_cleaning(NOW, true).unwrap();
    log.truncate_suffix(KafkaOffset(1), NOW).unwrap();
    log.end_cleaning(cleaning.run()).unwrap();
    assert_eq!(offsets(&log, Isolation::Uncommitted), [0]);
    assert_eq!((files_ending(&disk, "log").len(), files_ending(&disk, "tmp").len()), (1, 0));
}

#[test]
fn a_cut_into_compacted_segments_reopens_no_finished_transaction() {
    let (_, mut log) = fresh(&LogConfig { segment_bytes: 200, ..config() });
    append_all(&mut log, [transactional(producer(1), 0, "a")]);
    log.roll(NOW).unwrap();
    append_all(&mut log, [marker(producer(1), Outcome::Abort), sized(0, 30)]);
    log.truncate_prefix(KafkaOffset(1), NOW).unwrap();
    append_all(&mut log, [plain("b"), plain("c")]);
    flush(&mut log);
    compact(&mut log, NOW);
    compact(&mut log, advanced(100));
    assert_eq!(shapes(&log), [(3, 3, 1), (4, 4, 1)]);
    log.truncate_suffix(KafkaOffset(2), NOW).unwrap();
    assert!(!log.has_open_transaction(producer(1)));
}

#[test]
fn a_horizon_whose_tombstone_was_superseded_calls_for_no_cleaning() {
    let (_, mut log) = fresh(&config());
    append_all(&mut log, [plain("Ab")]);
    compact(&mut log, NOW);
    append_all(&mut log, [plain("a")]);
    compact(&mut log, NOW);
    assert_eq!(log.next_deadline_ms(NOW), None);
}

#[test]
fn a_segment_that_compaction_emptied_is_retained_for_its_full_time() {
    let (_, mut log) = fresh(&LogConfig { segment_bytes: 100, delete: true, retention_ms: Some(1000), ..config() });
    append_all(&mut log, [plain("a"), plain("a")]);
    compact(&mut log, NOW);
    assert_eq!((log.segments()[0].size_bytes, log.next_deadline_ms(NOW)), (0, Some(NOW.ms() + 1001)));
}
