//! Reads: a snapshot under the lock, and then, without it, the search for batch boundaries.

use std::fs::File;
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use lowmark_records::{AbortedTransaction, BatchHeader, KafkaOffset};

use crate::segment::index::INTERVAL_BYTES;
use crate::segment::reader::{Entry, ONE_READ_WALK_BYTES};
use crate::segment::verify::check_run;
use crate::segment::view::View;
use crate::segment::{Aborted, Files};
use crate::{Bounds, Log, OffsetOutOfRange, ReadError, StorageError, Wait};

/// Whether an extent is in the page cache is judged by one byte in this many, and its last.
const PROBE_STEP_BYTES: usize = 1 << 20;
const WARMING_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// Up to the high watermark.
    Uncommitted,
    /// Up to the last stable offset.
    Committed,
    /// Up to the end.
    Replica,
}

impl Bounds {
    /// The offset below which a reader with this isolation is served.
    pub fn limit(&self, isolation: Isolation) -> KafkaOffset {
        match isolation {
            Isolation::Uncommitted => self.high_watermark,
            Isolation::Committed => self.last_stable,
            Isolation::Replica => self.end,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ReadRequest {
    pub offset: KafkaOffset,
    pub max_bytes: usize,
    /// Serve the first batch even if it is above `max_bytes`.
    pub at_least_one_batch: bool,
    pub isolation: Isolation,
}

/// Whole batches that lie together in one file. They stay readable whatever happens to the log.
#[derive(Clone, Debug)]
pub struct Extent {
    files: Arc<Files>,
    bytes: Range<u64>,
    /// An offset in the first batch, if the batches are whole and may skip none.
    first_offset: Option<KafkaOffset>,
    is_cold: bool,
}

/// Equal extents hold the same bytes, since a segment's file is only ever appended to.
impl PartialEq for Extent {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.files, &other.files) && self.bytes == other.bytes
    }
}

impl Extent {
    pub fn size_bytes(&self) -> usize {
        (self.bytes.end - self.bytes.start) as usize
    }

    pub fn position(&self) -> u64 {
        self.bytes.start
    }

    /// Whether it was found by a read that could wait for the disk. Sending it may have the kernel read further ahead.
    pub fn is_cold(&self) -> bool {
        self.is_cold
    }

    /// The same bytes in runs of at most `max_bytes`, cut without regard to batches.
    pub fn pieces(&self, max_bytes: usize) -> impl Iterator<Item = Self> {
        let first_offset = if self.size_bytes() <= max_bytes { self.first_offset } else { None };
        let piece = move |start| {
            let bytes = start..self.bytes.end.min(start + max_bytes as u64);
            Self { bytes, first_offset, ..self.clone() }
        };
        self.bytes.clone().step_by(max_bytes).map(piece)
    }

    /// Appends the batches to `out`.
    pub fn read_into(&self, out: &mut Vec<u8>) -> Result<(), StorageError> {
        let kept = out.len();
        let read = self.files.data.read_into(self.bytes.start, self.size_bytes(), out);
        read.and_then(|()| self.check(&out[kept..])).inspect_err(|_| out.truncate(kept))
    }

    fn check(&self, buffer: &[u8]) -> Result<(), StorageError> {
        if let Some(first) = self.first_offset
            && let Err((position, cause)) = check_run(buffer, first)
        {
            self.files.unverified.lock().distrust_all();
            return Err(self.files.data.damage(self.bytes.start + position as u64, cause).into());
        }
        Ok(())
    }

    /// For sendfile; `None` if the file is in memory.
    pub fn os_file(&self) -> Result<Option<Arc<File>>, StorageError> {
        self.files.data.os_file()
    }

    /// Makes sure that sending the bytes will not wait for the disk, or fails with `WouldBlock`.
    fn ensure_cached(&self, wait: Wait) -> Result<(), StorageError> {
        if self.files.index.read().is_recent(self.bytes.start) {
            return Ok(());
        }
        let file = &self.files.data;
        let mut probes = self.bytes.clone().step_by(PROBE_STEP_BYTES).chain([self.bytes.end - 1]);
        match probes.try_for_each(|position| file.read_at(position, &mut [0], Wait::No)) {
            Err(error) if error.is(ErrorKind::WouldBlock) && wait == Wait::Block => {}
            result => return result,
        }
        let mut scratch = vec![0; self.size_bytes().min(WARMING_BYTES)];
        self.bytes.clone().step_by(WARMING_BYTES).try_for_each(|position| {
            let count = scratch.len().min((self.bytes.end - position) as usize);
            file.read_at(position, &mut scratch[..count], Wait::Block)
        })
    }
}

/// All that a reply is built from.
#[derive(Clone, Debug)]
pub struct Slice {
    pub bounds: Bounds,
    pub extents: Vec<Extent>,
    /// The extents hold every record from the offset that was asked for up to this one.
    pub next: KafkaOffset,
    /// Those that overlap the extents; only for [`Isolation::Committed`].
    pub aborted: Vec<AbortedTransaction>,
}

impl Slice {
    pub fn size_bytes(&self) -> usize {
        self.extents.iter().map(Extent::size_bytes).sum()
    }

    pub fn read_bytes(&self) -> Result<Bytes, StorageError> {
        let mut out = Vec::with_capacity(self.size_bytes());
        self.extents.iter().try_for_each(|extent| extent.read_into(&mut out))?;
        Ok(out.into())
    }
}

/// One snapshot of the log, from which a read is answered however the log changes meanwhile.
#[derive(Debug)]
pub struct ReadPlan {
    request: ReadRequest,
    bounds: Bounds,
    views: Vec<View>,
    aborted: Vec<Arc<Vec<Aborted>>>,
}

impl Log {
    /// Checks the range, and takes the snapshot.
    pub fn read(&self, request: ReadRequest) -> Result<ReadPlan, ReadError> {
        self.folder.ensure_readable()?;
        let (bounds, requested) = (self.bounds(), request.offset);
        if requested < bounds.start || requested > bounds.end {
            return Err(OffsetOutOfRange { requested, start: bounds.start, end: bounds.end }.into());
        }
        let mut plan = ReadPlan { request, bounds, views: Vec::new(), aborted: Vec::new() };
        let limit = bounds.limit(request.isolation);
        if requested >= limit {
            return Ok(plan);
        }
        let segments = &self.segments[self.segments.partition_point(|segment| segment.next() <= requested)..];
        // The first segment may hold nothing from the requested offset on, so it does not count.
        let mut bytes = 0;
        for segment in segments.iter().take_while(|segment| segment.base() < limit) {
            bytes += if plan.views.is_empty() { 0 } else { segment.batch_bytes() };
            plan.views.push(segment.view());
            if bytes > request.max_bytes as u64 {
                break;
            }
        }
        if request.isolation == Isolation::Committed {
            let reach = plan.views.last().map_or(requested, |view| view.offsets.end);
            for aborted in segments.iter().map(|segment| &segment.contents.aborted) {
                let Some(last) = aborted.last() else { continue };
                plan.aborted.push(aborted.clone());
                if last.stable_after >= reach {
                    break;
                }
            }
        }
        Ok(plan)
    }
}

impl ReadPlan {
    pub fn bounds(&self) -> Bounds {
        self.bounds
    }

    /// Finds the batches. Under [`Wait::No`] it gives `None` if that, or sending them, would wait for the disk.
    pub fn resolve(&self, wait: Wait) -> Result<Option<Slice>, StorageError> {
        match self.slice(wait) {
            Err(error) if wait == Wait::No && error.is(ErrorKind::WouldBlock) => Ok(None),
            result => result.map(Some),
        }
    }

    fn slice(&self, wait: Wait) -> Result<Slice, StorageError> {
        let mut extents = Vec::new();
        let reach = self.gather(&mut extents, wait)?;
        extents.iter().try_for_each(|extent| extent.ensure_cached(wait))?;
        let aborted = if extents.is_empty() { Vec::new() } else { self.aborted_before(reach) };
        Ok(Slice { bounds: self.bounds, extents, next: reach, aborted })
    }

    /// Fills `extents`, and returns an offset that no batch in them reaches.
    fn gather(&self, extents: &mut Vec<Extent>, wait: Wait) -> Result<KafkaOffset, StorageError> {
        let (mut room, limit) = (self.request.max_bytes as u64, self.bounds.limit(self.request.isolation));
        let mut is_empty = true;
        for view in &self.views {
            let start = view.seek(self.request.offset, wait)?;
            let stop = view.seek(limit, wait)?;
            let mut push = |bytes: Range<u64>| {
                let first_offset = view.first_offset_at(bytes.start, self.request.offset);
                extents.push(Extent { files: view.files.clone(), bytes, first_offset, is_cold: wait == Wait::Block });
            };
            for run in view.runs(start..stop) {
                if run.end - run.start <= room {
                    room -= run.end - run.start;
                    is_empty = false;
                    push(run);
                    continue;
                }
                let (mut end, batch) = first_batch_across(view, &run, run.start + room, wait)?;
                let mut reach = batch.base_offset;
                if end == run.start && is_empty && self.request.at_least_one_batch {
                    (end, reach) = (end + batch.size_bytes as u64, batch.next_offset());
                }
                if end > run.start {
                    push(run.start..end);
                }
                self.verify(view, end, wait)?;
                view.files.index.write().resume = Some((reach, end));
                return Ok(reach);
            }
            self.verify(view, start.max(stop), wait)?;
        }
        Ok(limit)
    }

    /// Checks what is served from `view`, and the headers that led the search there.
    fn verify(&self, view: &View, end: u64, wait: Wait) -> Result<(), StorageError> {
        if view.files.unverified.lock().within(view.bytes.start..end).is_empty() {
            return Ok(());
        }
        view.verify(view.last_point(|point| point.offset <= self.request.offset, wait)?, end, wait)
    }

    fn aborted_before(&self, reach: KafkaOffset) -> Vec<AbortedTransaction> {
        let from = self.request.offset;
        let lists = self.aborted.iter();
        let mut found = Vec::new();
        for aborted in lists.flat_map(|list| &list[list.partition_point(|one| one.marker_offset < from)..]) {
            if aborted.transaction.first_offset < reach {
                found.push(aborted.transaction);
            }
            if aborted.stable_after >= reach {
                break;
            }
        }
        found
    }
}

/// The first batch of `run` that does not end by `stop`, and its position.
fn first_batch_across(
    view: &View,
    run: &Range<u64>,
    stop: u64,
    wait: Wait,
) -> Result<(u64, BatchHeader), StorageError> {
    // The index cannot shorten a walk that takes one read.
    let from = match stop - run.start {
        ..=ONE_READ_WALK_BYTES => run.start,
        _ => view.last_point(|point| point.position <= stop, wait)?.position.max(run.start),
    };
    let crosses = |position: u64, batch: &BatchHeader| position + batch.size_bytes as u64 > stop;
    // Only a large batch leaves the index without a point for so long, and it is likely to be the first.
    if stop - from >= INTERVAL_BYTES
        && let Entry::Batch(batch) = view.reader(wait).within(0).entry(from)?
        && crosses(from, &batch)
    {
        return Ok((from, batch));
    }
    let mut reader = view.reader(wait).within(stop - from);
    let found = reader.find(from, crosses)?;
    Ok(found.ok_or_else(|| reader.damage(from, "a batch that was written here is gone"))?)
}
