//! Rolling, retention and the lab's clock.

use lowmark_records::KafkaOffset;
use lowmark_storage::{AppendError, Fsync, Log, LogConfig, Now};

use crate::support::*;

fn maintain(log: &mut Log, now: Now) -> i64 {
    log.maintain(now).unwrap();
    flush(log);
    assert!(log.next_deadline_ms(now).is_none_or(|due_ms| due_ms > now.ms()));
    log.bounds().start.0
}

fn bases(log: &Log) -> Vec<i64> {
    log.segments().iter().map(|segment| segment.base.0).collect()
}

#[test]
fn segments_roll_by_size_and_by_age() {
    let (_, mut log) = fresh(&LogConfig { segment_bytes: 1000, segment_ms: 50, ..LogConfig::default() });
    append_all(&mut log, [sized(0, 400), sized(0, 400), sized(0, 400), sized(50, 1), sized(51, 1)]);
    assert_eq!(bases(&log), [0, 2, 4]);
    assert!(matches!(log.append(&sized(0, 1000), NOW), Err(AppendError::LargerThanSegment { limit: 1000, .. })));
}

#[test]
fn retention_by_size_leaves_at_least_the_limit() {
    let config = LogConfig { segment_bytes: 500, retention_bytes: Some(900), ..LogConfig::default() };
    let (disk, mut log) = fresh(&config);
    append_all(&mut log, (0..5).map(|_| sized(NOW.ms(), 400)));
    assert!(log.next_deadline_ms(NOW).unwrap() <= NOW.ms());
    assert_eq!(maintain(&mut log, NOW), 3);
    assert_eq!(files_ending(&disk, "log").len(), 2);
}

#[test]
fn records_age_by_the_advances_made_after_them_even_across_a_restart() {
    let config = LogConfig { retention_ms: Some(1000), ..LogConfig::default() };
    let (disk, mut log) = fresh(&config);
    log.append(&plain("a"), NOW).unwrap();
    log.append(&plain("b"), advanced(5000)).unwrap();
    let mut log = open(&disk, &config);
    assert_eq!(maintain(&mut log, advanced(5000)), 1);
    assert_eq!(log.next_deadline_ms(advanced(5000)), Some(NOW.ms() + 6001));
    assert_eq!(maintain(&mut log, advanced(6000)), 1);
    assert_eq!(maintain(&mut log, advanced(6001)), 2);
    assert_eq!((log.size_bytes(), log.next_deadline_ms(advanced(6001))), (0, None));
}

#[test]
fn records_without_a_timestamp_age_from_their_writing() {
    let config = LogConfig { retention_ms: Some(1000), ..LogConfig::default() };
    let (disk, mut log) = fresh(&config);
    append_all(&mut log, [sized(-1, 1)]);
    assert_eq!(maintain(&mut log, advanced(1000)), 0);
    let mut log = open(&disk, &config);
    assert_eq!(maintain(&mut log, advanced(1000)), 0);
    assert_eq!(maintain(&mut log, advanced(1001)), 1);
}

#[test]
fn retention_stops_at_the_high_watermark() {
    let (_, mut log) = fresh(&LogConfig { retention_ms: Some(0), ..LogConfig::default() });
    log.hold_watermark(true);
    append_all(&mut log, [plain("a")]);
    assert_eq!(maintain(&mut log, advanced(10)), 0);
    log.hold_watermark(false);
    assert_eq!(maintain(&mut log, advanced(10)), 1);
}

#[test]
fn a_new_start_shows_once_it_is_as_durable_as_the_mode_makes_it() {
    for (fsync, at_once) in [(Fsync::Always, 0), (Fsync::Interval, 0), (Fsync::Never, 2)] {
        let config = LogConfig { fsync, ..LogConfig::default() };
        let (disk, mut log) = fresh(&config);
        append_all(&mut log, [plain("abc")]);
        flush(&mut log);
        log.truncate_prefix(KafkaOffset(2), NOW).unwrap();
        assert_eq!(log.bounds().start.0, at_once);
        flush(&mut log);
        assert_eq!((log.bounds().start.0, open(&disk, &config).bounds().start.0), (2, 2));
    }
}

#[test]
fn only_an_append_that_says_so_brings_the_deadline_forward() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (delete, retention_ms) = (rng.bool(), Some(1000));
        let config =
            LogConfig { delete, retention_ms, segment_bytes: 500, producer_expiry_ms: 100, ..LogConfig::default() };
        let (_, mut log) = fresh(&config);
        let (mut sequence, mut advance_ms) = (0, 0);
        for _ in 0..60 {
            advance_ms += rng.i64(0..150);
            let now = advanced(advance_ms);
            maintain(&mut log, now);
            // A producer that has expired goes on from its last sequence.
            let batch = if rng.bool() {
                sequence += 1;
                idempotent(producer(1), sequence - 1, "a")
            } else {
                sized(NOW.ms() - rng.i64(0..1200), 100)
            };
            let deadline_ms = |log: &Log| log.next_deadline_ms(now).unwrap_or(i64::MAX);
            let (before_ms, is_hastened) = (deadline_ms(&log), log.is_hastened_by(batch.header()));
            log.append(&batch, now).unwrap();
            flush(&mut log);
            assert!(is_hastened || deadline_ms(&log) >= before_ms, "seed {seed}");
        }
    }
}
