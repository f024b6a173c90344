//! Idempotence, fencing and the last stable offset.

use lowmark_records::{KafkaOffset, Marker, Outcome, Producer, marker_batch};
use lowmark_storage::{AppendError, Fsync, Isolation, LogConfig};

use crate::support::*;

#[test]
fn a_retry_among_the_last_five_batches_gets_its_original_offset() {
    let (_, mut log) = fresh(&LogConfig::default());
    append_all(&mut log, (0..6).map(|round| idempotent(producer(1), round * 2, "ab")));
    let retry = log.append(&idempotent(producer(1), 2, "ab"), NOW).unwrap();
    assert_eq!((retry.base.0, retry.next.0, retry.duplicate), (2, 4, true));
    for sequence in [0, 13] {
        let refused = log.append(&idempotent(producer(1), sequence, "ab"), NOW);
        assert_eq!(refused, Err(AppendError::OutOfOrderSequence { expected: 12, got: sequence }));
    }
    assert_eq!(log.bounds().end.0, 12);
}

#[test]
fn a_new_epoch_begins_at_sequence_zero_and_fences_the_old() {
    let (_, mut log) = fresh(&LogConfig::default());
    let bumped = Producer { id: 1, epoch: 1 };
    append_all(&mut log, [idempotent(producer(1), 7, "a")]);
    assert_eq!(
        log.append(&idempotent(bumped, 8, "a"), NOW),
        Err(AppendError::OutOfOrderSequence { expected: 0, got: 8 })
    );
    append_all(&mut log, [idempotent(bumped, 0, "a")]);
    assert_eq!(
        log.append(&idempotent(producer(1), 7, "a"), NOW),
        Err(AppendError::FencedProducer { current_epoch: 1 })
    );
}

#[test]
fn sequences_wrap_to_zero() {
    let (_, mut log) = fresh(&LogConfig::default());
    append_all(&mut log, [idempotent(producer(1), i32::MAX - 1, "ab"), idempotent(producer(1), 0, "c")]);
    assert_eq!(log.producers()[0].last_sequence, 0);
}

#[test]
fn an_open_transaction_refuses_plain_writes_and_old_coordinators() {
    let (_, mut log) = fresh(&LogConfig::default());
    append_all(&mut log, [marker(producer(1), Outcome::Commit), transactional(producer(1), 0, "a")]);
    let refused = log.append(&idempotent(producer(1), 1, "b"), NOW);
    assert_eq!(refused, Err(AppendError::InvalidTransactionState(KafkaOffset(1))));
    let zombie = marker_batch(producer(1), Marker { outcome: Outcome::Abort, coordinator_epoch: 0 }, 0);
    assert_eq!(log.append(&zombie, NOW), Err(AppendError::FencedCoordinator { current_epoch: 1 }));
    assert!(log.has_open_transaction(producer(1)));
}

#[test]
fn a_coordinators_batches_are_never_taken_for_retries() {
    let (_, mut log) = fresh(&LogConfig::default());
    append_all(&mut log, [transactional(producer(1), -1, "a"), transactional(producer(1), -1, "a")]);
    assert_eq!((log.bounds().last_stable.0, log.bounds().end.0), (0, 2));
}

#[test]
fn a_transaction_is_stable_only_once_its_marker_is_synced() {
    let (_, mut log) = fresh(&LogConfig { fsync: Fsync::Always, ..LogConfig::default() });
    append_all(&mut log, [transactional(producer(1), 0, "ab")]);
    flush(&mut log);
    append_all(&mut log, [marker(producer(1), Outcome::Commit)]);
    assert_eq!((log.bounds().last_stable.0, log.bounds().high_watermark.0), (0, 2));
    flush(&mut log);
    assert_eq!(offsets(&log, Isolation::Committed), [0, 1]);
}

#[test]
fn idle_producers_expire_unless_their_transaction_is_open() {
    let config = LogConfig { producer_expiry_ms: 100, delete: false, ..LogConfig::default() };
    let (_, mut log) = fresh(&config);
    append_all(&mut log, [idempotent(producer(1), 0, "a"), transactional(producer(2), 0, "a")]);
    assert_eq!(log.next_deadline_ms(NOW), Some(NOW.ms() + 100));
    log.maintain(advanced(100)).unwrap();
    assert_eq!(log.producers().iter().map(|info| info.producer).collect::<Vec<_>>(), [producer(2)]);
    assert_eq!(log.next_deadline_ms(advanced(100)), None);
}

#[test]
fn many_producers_take_little_space_and_outlive_their_segments() {
    const PRODUCERS: i64 = 1000;
    let config = LogConfig { segment_bytes: 500, ..LogConfig::default() };
    let (disk, mut log) = fresh(&config);
    append_all(&mut log, (0..PRODUCERS).map(|id| idempotent(producer(id), 0, "a")));
    flush(&mut log);
    assert!(disk.files().values().map(Vec::len).sum::<usize>() < 3 * log.size_bytes() as usize);

    log.truncate_prefix(KafkaOffset(PRODUCERS - 20), NOW).unwrap();
    flush(&mut log);
    let mut log = open(&disk, &config);
    assert_eq!(log.producers().len(), PRODUCERS as usize);
    log.truncate_suffix(KafkaOffset(PRODUCERS - 10), NOW).unwrap();
    for id in 0..PRODUCERS {
        let appended = log.append(&idempotent(producer(id), 0, "a"), NOW).unwrap();
        assert_eq!((appended.base.0, appended.duplicate), (id, id < PRODUCERS - 10));
    }

    append_all(&mut log, (0..2000).map(|_| sized(0, 400)));
    flush(&mut log);
    log.truncate_prefix(log.bounds().end, NOW).unwrap();
    flush(&mut log);
    assert!(disk.files().values().map(Vec::len).sum::<usize>() < 1000 * PRODUCERS as usize);
    assert_eq!(open(&disk, &config).producers().len(), PRODUCERS as usize);
}
