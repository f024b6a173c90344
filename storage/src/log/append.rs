//! Writing at the end of the log. A write that fails leaves the log as it was.

use std::sync::Arc;

use lowmark_records::{Batch, BatchHeader, KafkaOffset, Marker, ValidBatch, batches};

use super::Log;
use crate::entry::Event;
use crate::epochs::EpochStart;
use crate::folder::{Folder, SEGMENT};
use crate::segment::Segment;
use crate::segment::header::SegmentHeader;
use crate::{AppendError, DiskFault, Fsync, Now, StorageError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub base: KafkaOffset,
    pub next: KafkaOffset,
    pub max_timestamp_ms: i64,
    /// The batch is a retry, and these are the original's offsets, which may not be durable yet.
    pub duplicate: bool,
}

/// The making of a log's folder, to be run without the log's lock ahead of the first append.
#[derive(Debug)]
#[must_use]
pub struct FolderCreation(Arc<Folder>);

impl FolderCreation {
    /// Blocks. After a failure the append tries again, and reports it.
    pub fn run(self) {
        let _ = self.0.create_dir();
    }
}

fn out_of_order(batch: &BatchHeader, end: KafkaOffset) -> AppendError {
    AppendError::OutOfOrderOffset { base: batch.base_offset, last: batch.last_offset(), end }
}

fn marker_in(batch: &ValidBatch) -> Result<Option<Marker>, AppendError> {
    if !batch.header().is_control() {
        return Ok(None);
    }
    let bytes = [&batch.header().encode(), &batch.body()[..]].concat();
    Ok(Batch::parse(&bytes)?.marker()?)
}

impl Log {
    /// Later appends are stamped with `epoch`. A log that was never written, or whose disk takes no write, keeps it in
    /// memory until its next append.
    pub fn begin_epoch(&mut self, epoch: i32, now: Now) -> Result<(), StorageError> {
        self.folder.ensure_online()?;
        self.leader_epoch = epoch;
        if self.segments.is_empty() {
            self.epochs.assign(EpochStart { epoch, offset: self.start });
        } else if self.written().epoch != epoch
            && let Err(error) = self.write_event(Event::LeaderEpoch(epoch), now)
        {
            self.folder.ensure_online()?;
            tracing::debug!(%error, "a leader epoch stays in memory");
            self.epochs.assign(EpochStart { epoch, offset: self.written().next });
        }
        Ok(())
    }

    /// Returns `None` if an append would not have to wait for a folder to be made.
    pub fn begin_folder_creation(&self) -> Option<FolderCreation> {
        if !self.segments.is_empty() || self.folder.is_known_to_exist() || self.folder.disk.is_in_memory() {
            return None;
        }
        Some(FolderCreation(self.folder.clone()))
    }

    /// Appends data or a marker. A batch with a producer but no sequence is a coordinator's, and skips sequence checks.
    pub fn append(&mut self, batch: &ValidBatch, now: Now) -> Result<Appended, AppendError> {
        self.folder.ensure_online()?;
        let end = self.written();
        let header = BatchHeader { base_offset: end.next, leader_epoch: self.leader_epoch, ..*batch.header() };
        let (size, limit) = (header.size_bytes as u64, self.config.segment_bytes);
        // A marker is never refused for its size: its transaction would hang.
        if size > limit && !header.is_control() {
            return Err(AppendError::LargerThanSegment { size, limit });
        }
        if !end.accepts(&header) {
            return Err(out_of_order(&header, end.next));
        }
        let marker = marker_in(batch)?;
        if let Some(original) = self.producers.check(&header, marker)? {
            return Ok(original);
        }
        self.write_batch(&header, batch.body(), marker, now)?;
        Ok(Appended {
            base: header.base_offset,
            next: header.next_offset(),
            max_timestamp_ms: header.max_timestamp_ms,
            duplicate: false,
        })
    }

    /// Appends a leader's batches with its offsets and epochs. Gaps, markers and empty batches are accepted, and so is
    /// a first batch that straddles the start of an empty log. A cut-off last batch is ignored. Unless all the others
    /// are sound and in order, none is written.
    pub fn append_replica(&mut self, bytes: &[u8], now: Now) -> Result<(), AppendError> {
        self.folder.ensure_online()?;
        let (mut end, mut checked) = (self.written(), Vec::new());
        for batch in batches(bytes) {
            let batch = batch?;
            batch.verify_checksum()?;
            if !end.accepts(&batch.header) {
                return Err(out_of_order(&batch.header, end.next));
            }
            end.next = batch.header.next_offset();
            checked.push((batch, batch.marker()?));
        }
        for (batch, marker) in checked {
            self.write_batch(&batch.header, batch.body(), marker, now)?;
            self.leader_epoch = batch.header.leader_epoch;
        }
        Ok(())
    }

    /// Starts a new segment, unless the last one holds no batch.
    pub fn roll(&mut self, now: Now) -> Result<(), StorageError> {
        self.folder.ensure_online()?;
        match self.segments.last() {
            Some(active) if active.batch_bytes() > 0 => self.start_segment(false, now),
            _ => Ok(()),
        }
    }

    fn takes(&self, active: &Segment, batch: &BatchHeader, now: Now) -> bool {
        let (config, header) = (&self.config, &active.header);
        let max_age_ms = config.segment_ms.min(if config.compact { config.max_compaction_lag_ms } else { i64::MAX });
        let full = active.batch_bytes() + batch.size_bytes as u64 > config.segment_bytes;
        let old = header.lab_time_ms(batch, now.ms()).saturating_sub(active.contents.first_ms) > max_age_ms;
        header.compacted.is_none()
            && header.advance_ms == now.advance_ms
            && (header.gaps || batch.base_offset == active.next())
            && (active.batch_bytes() == 0 || !(full || old))
    }

    fn write_batch(
        &mut self,
        batch: &BatchHeader,
        body: &[u8],
        marker: Option<Marker>,
        now: Now,
    ) -> Result<(), StorageError> {
        if !self.segments.last().is_some_and(|active| self.takes(active, batch, now)) {
            self.start_segment(batch.base_offset != self.written().next, now)?;
        }
        if self.written().epoch != batch.leader_epoch {
            self.write_event(Event::LeaderEpoch(batch.leader_epoch), now)?;
        }
        let active = self.write(&batch.encode(), body)?;
        if matches!(self.folder.disk.fault(), Some(DiskFault::Slow(_))) {
            self.delayed_from.get_or_insert(self.written().next);
        }
        if let Some(first) = self.segments[active].record_batch(batch, marker, now.ms(), &mut self.producers) {
            self.unreplicated.push_back(first..batch.last_offset());
            let high_watermark = self.high_watermark();
            while self.unreplicated.pop_front_if(|ended| ended.end < high_watermark).is_some() {}
        }
        Ok(())
    }

    pub(super) fn write_event(&mut self, event: Event, now: Now) -> Result<(), StorageError> {
        if self.segments.last().is_none_or(|active| active.header.compacted.is_some()) {
            self.start_segment(false, now)?;
        }
        let end = self.written();
        let entry = end.entry(end.next, event);
        let active = self.write(&entry.encode(), &[])?;
        self.segments[active].record_internal(entry);
        self.epochs.apply(&entry);
        Ok(())
    }

    /// Writes at the end of the last segment, and returns that segment's place.
    fn write(&mut self, head: &[u8], body: &[u8]) -> Result<usize, StorageError> {
        let active = self.segments.len() - 1;
        let (file, position) = (&self.segments[active].files.data, self.segments[active].contents.size_bytes);
        if let Err(error) = file.write_at(position, head, body) {
            let untouched = self.folder.stat(&file.path).is_ok_and(|stat| stat.size_bytes == position);
            if !untouched {
                file.set_len(position).map_err(|error| self.folder.fail(error))?;
            }
            return Err(error);
        }
        self.count_unsynced(head.len() + body.len());
        Ok(active)
    }

    fn count_unsynced(&mut self, bytes: usize) {
        if self.config.fsync != Fsync::Never {
            self.pending.unsynced_bytes += bytes as u64;
        }
    }

    pub(super) fn create_folder(&mut self) -> Result<(), StorageError> {
        if self.segments.is_empty() {
            self.folder.create_dir()?;
            self.pending.new_folder = true;
        }
        Ok(())
    }

    fn start_segment(&mut self, gaps: bool, now: Now) -> Result<(), StorageError> {
        self.create_folder()?;
        let base = self.written();
        let name = self.folder.new_name(base.next);
        let bytes_since_snapshot = self.bytes_since_snapshot + self.segments.last().map_or(0, Segment::batch_bytes);
        let is_snapshot = self.producers.is_snapshot_due(bytes_since_snapshot);
        let header = SegmentHeader {
            first_id: name.id,
            last_id: name.id,
            base,
            latest_epoch: self.epochs.latest(),
            created_ms: now.ms(),
            advance_ms: now.advance_ms,
            gaps,
            inherits_producers: !is_snapshot,
            compacted: None,
        };
        let bytes =
            if is_snapshot { header.encode(&self.producers) } else { header.encode(&self.producers.only_open()) };
        let file = self.folder.create(self.folder.path(name, SEGMENT))?;
        self.pending.new_names = true;
        if let Err(error) = file.write_at(0, &bytes, &[]) {
            self.folder.remove(&file.path).map_err(|error| self.folder.fail(error))?;
            return Err(error);
        }
        self.count_unsynced(bytes.len());
        if let Some(sealed) = self.segments.last() {
            self.pending.seal_from(sealed.base());
        }
        self.bytes_since_snapshot = if is_snapshot { 0 } else { bytes_since_snapshot };
        self.sealed_bytes = self.size_bytes();
        if self.segments.is_empty() {
            // Most partitions only ever have one.
            self.segments.reserve_exact(1);
        }
        self.segments.push(Segment::empty(name, file, header, bytes.len() as u64));
        Ok(())
    }
}
