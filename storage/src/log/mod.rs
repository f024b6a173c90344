//! One partition's log.
//!
//! `start <= last_stable <= high_watermark <= end` always holds. Under the caller's lock there is only memory work and
//! writing to the page cache, except where a method says that it blocks; the rest is handed out as jobs.

mod append;
mod flush;
pub(crate) mod retention;
mod truncate;

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use lowmark_records::{BatchHeader, KafkaOffset, Producer};

pub use append::{Appended, FolderCreation};
pub use flush::{Flush, Flushed};
pub use truncate::{SuffixCopied, SuffixCopy};

use crate::cleaner::CleanerState;
use crate::epochs::Epochs;
use crate::folder::Folder;
use crate::producers::{ProducerInfo, Producers};
use crate::segment::Segment;
use crate::segment::header::{Cursor, NO_EPOCH};
use crate::{Disk, Fsync, LogConfig, Now, OpenError, StorageError, recovery};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    pub start: KafkaOffset,
    pub last_stable: KafkaOffset,
    pub high_watermark: KafkaOffset,
    pub end: KafkaOffset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentInfo {
    pub base: KafkaOffset,
    pub next: KafkaOffset,
    /// Of its batches.
    pub size_bytes: u64,
}

#[derive(Debug)]
pub struct Log {
    pub(crate) folder: Arc<Folder>,
    pub(crate) config: LogConfig,
    /// Oldest first; none until the first write.
    pub(crate) segments: Vec<Segment>,
    /// The segments below the start from which the first one inherits its producers, oldest first.
    pub(crate) ancestors: Vec<Segment>,
    pub(crate) producers: Producers,
    pub(crate) cleaner: CleanerState,
    /// Counts the cuts of the log's end. A job that began before one knows nothing of the log after it.
    pub(crate) generation: u64,
    pub(crate) pending: flush::Pending,
    epochs: Epochs,
    /// What appends are stamped with.
    leader_epoch: i32,
    start: KafkaOffset,
    synced_end: KafkaOffset,
    held_watermark: Option<KafkaOffset>,
    /// From first offset to marker, the ended transactions whose markers readers cannot see yet.
    unreplicated: VecDeque<Range<KafkaOffset>>,
    /// The batch bytes of all segments but the last.
    sealed_bytes: u64,
    /// The batch bytes of the sealed segments since the last header that lists every producer.
    bytes_since_snapshot: u64,
    /// While the lab makes the disk slow, the first offset that has yet to go through a flush.
    delayed_from: Option<KafkaOffset>,
    /// The copy that the next suffix truncation will need.
    suffix_copy: Option<Box<SuffixCopied>>,
}

impl Log {
    /// An empty log. It does no I/O: `dir` appears with the first write, and its parent must be durable by then.
    pub fn create(disk: Arc<dyn Disk>, dir: PathBuf, config: LogConfig) -> Self {
        Self {
            folder: Arc::new(Folder::new(disk, dir)),
            config,
            segments: Vec::new(),
            ancestors: Vec::new(),
            producers: Producers::default(),
            cleaner: CleanerState::default(),
            generation: 0,
            pending: flush::Pending::default(),
            epochs: Epochs::default(),
            leader_epoch: NO_EPOCH,
            start: KafkaOffset(0),
            synced_end: KafkaOffset(0),
            held_watermark: None,
            unreplicated: VecDeque::new(),
            sealed_bytes: 0,
            bytes_since_snapshot: 0,
            delayed_from: None,
            suffix_copy: None,
        }
    }

    /// Recovers the log in `dir`; a missing folder is an empty log. It blocks.
    pub fn open(disk: Arc<dyn Disk>, dir: PathBuf, config: LogConfig, now: Now) -> Result<Self, OpenError> {
        let mut log = Self::create(disk, dir, config);
        (log.segments, log.producers) = recovery::recover(&log.folder, log.config.fsync)?;
        log.producers.expire(now.ms(), log.config.producer_expiry_ms);
        log.adopt_segments();
        log.leader_epoch = log.latest_epoch().unwrap_or(NO_EPOCH);
        Ok(log)
    }

    /// Derives the bounds and epochs from segments that are wholly durable.
    fn adopt_segments(&mut self) {
        self.epochs = Epochs::default();
        if let Some(latest) = self.segments.first().and_then(|first| first.header.latest_epoch) {
            self.epochs.assign(latest);
        }
        for (_, entry) in self.segments.iter().flat_map(|segment| segment.contents.internal.iter()) {
            self.epochs.apply(entry);
        }
        let written = self.written();
        self.synced_end = written.next;
        self.segments_changed();
        self.publish_start(written.start);
    }

    pub(crate) fn segments_changed(&mut self) {
        self.sealed_bytes = self.sealed().iter().map(Segment::batch_bytes).sum();
        let inheriting = self.ancestors.iter().chain(&self.segments).rev().take_while(|one| !one.is_snapshot()).count();
        let sealed = self.ancestors.iter().chain(self.sealed());
        self.bytes_since_snapshot = sealed.rev().take(inheriting).map(Segment::batch_bytes).sum();
        self.cleaner.forget_survey();
    }

    /// All segments but the one that takes appends.
    pub(crate) fn sealed(&self) -> &[Segment] {
        &self.segments[..self.segments.len().saturating_sub(1)]
    }

    /// The state after the last entry, durable or not.
    fn written(&self) -> Cursor {
        self.segments.last().map_or(Cursor::empty_at(KafkaOffset(0)), Segment::end)
    }

    /// Runs `work`, and on a full disk runs it again with the disk's reserve.
    fn despite_full_disk(&mut self, work: impl Fn(&mut Self) -> Result<(), StorageError>) -> Result<(), StorageError> {
        let mut result = work(self);
        if result.as_ref().is_err_and(StorageError::is_disk_full) {
            self.folder.disk.clone().with_reserve(&mut || result = work(self));
        }
        result
    }

    /// The fsync mode is that of the log's whole life; the one in `config` is ignored.
    pub fn set_config(&mut self, config: LogConfig) {
        self.config = LogConfig { fsync: self.config.fsync, ..config };
        self.cleaner.forget_survey();
    }

    pub fn bounds(&self) -> Bounds {
        let high_watermark = self.high_watermark();
        let unreplicated =
            self.unreplicated.iter().filter(|ended| ended.end >= high_watermark).map(|ended| ended.start);
        let unstable = unreplicated.chain(self.producers.first_open_offset()).fold(high_watermark, KafkaOffset::min);
        Bounds { start: self.start, last_stable: unstable.max(self.start), high_watermark, end: self.written().next }
    }

    fn high_watermark(&self) -> KafkaOffset {
        self.held_watermark.unwrap_or_else(|| self.durable_end())
    }

    /// What is synced under [`Fsync::Always`], else the end. Unlike the high watermark it is never held back.
    pub fn durable_end(&self) -> KafkaOffset {
        if self.config.fsync == Fsync::Always {
            self.synced_end
        } else {
            self.delayed_from.unwrap_or(self.written().next)
        }
    }

    /// Keeps the high watermark where it is, as a lagging replica would, or lets it go.
    pub fn hold_watermark(&mut self, hold: bool) {
        self.held_watermark = hold.then(|| self.high_watermark());
    }

    /// Of the batches in all segments.
    pub fn size_bytes(&self) -> u64 {
        self.sealed_bytes + self.segments.last().map_or(0, Segment::batch_bytes)
    }

    /// Why the log serves nothing more, if so.
    pub fn offline(&self) -> Option<StorageError> {
        self.folder.ensure_online().err()
    }

    pub fn latest_epoch(&self) -> Option<i32> {
        self.epochs.latest().map(|latest| latest.epoch)
    }

    pub fn epoch_of(&self, offset: KafkaOffset) -> Option<i32> {
        self.epochs.epoch_of(offset)
    }

    /// The answer to OffsetForLeaderEpoch: the greatest known epoch up to `epoch`, and where it ends.
    pub fn end_of_epoch(&self, epoch: i32) -> Option<(i32, KafkaOffset)> {
        self.epochs.end_of(epoch, self.written().next)
    }

    pub fn producers(&self) -> Vec<ProducerInfo> {
        self.producers.describe()
    }

    /// Whether an append would find that the log has this batch already.
    pub fn is_retry(&self, batch: &BatchHeader) -> bool {
        matches!(self.producers.check(batch, None), Ok(Some(_)))
    }

    pub fn producer_epoch(&self, id: i64) -> Option<i16> {
        self.producers.epoch_of(id)
    }

    pub fn has_open_transaction(&self, producer: Producer) -> bool {
        self.producers.has_open_transaction(producer)
    }

    pub fn segments(&self) -> Vec<SegmentInfo> {
        let describe =
            |one: &Segment| SegmentInfo { base: one.base(), next: one.next(), size_bytes: one.batch_bytes() };
        self.segments.iter().map(describe).collect()
    }

    /// The topic is deleted: the log creates no more files, and the caller removes its folder. Reads under way finish.
    pub fn retire(&mut self) {
        self.folder.retire();
        let live = self.segments.iter().map(|segment| &segment.files);
        for files in live.chain(&self.pending.garbage) {
            // A reader whose file cannot be kept open gets the error itself.
            let _ = files.pin_if_shared();
        }
    }
}
