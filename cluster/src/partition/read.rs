//! The one read path, and offset lookups.
//!
//! A read is one snapshot taken under the lock, and the reply is built from that alone. So no reply reports a start
//! offset above the offset that it served, however the start moves meanwhile.

use bytes::Bytes;
use lowmark_records::{AbortedTransaction, KafkaOffset};
use lowmark_storage::{Bounds, Extent, Isolation, OffsetOutOfRange, ReadRequest, Slice};
use lowmark_storage::{StorageError, TimeQuery, Wait};

use super::deleted::newer;
use super::{Access, Partition, State};
use crate::PartitionError;

/// After a read has had to wait for the disk, this many of the reader's next ones begin off the async workers.
const COLD_READS: u8 = 64;

/// A reader that is going through data which was not in the page cache.
///
/// Even a read that does not wait has the kernel start its read-ahead, which costs as much as sending the records.
#[derive(Clone, Copy)]
pub(super) struct ColdReader {
    next: KafkaOffset,
    reads_left: u8,
}

/// What a read found.
#[derive(Clone, Debug)]
pub struct Served {
    pub bounds: Bounds,
    pub records: Records,
    /// If there are records, they cover the offsets from the one that was asked for up to this one.
    pub next: KafkaOffset,
    /// Under `read_committed`, the aborted transactions that overlap the records.
    pub aborted: Vec<AbortedTransaction>,
    pub diverged: Option<Diverged>,
}

/// Whole batches, the first of which may begin below the offset that was asked for.
#[derive(Clone, Debug, PartialEq)]
pub enum Records {
    /// Pinned file ranges, which can go out without a copy.
    Stored(Vec<Extent>),
    /// Bytes that a fault rule has reshaped.
    Loaded(Bytes),
}

/// The reader's log has left this one: the two agree only up to `end_offset`, where `epoch` ends here (KIP-320).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Diverged {
    pub epoch: i32,
    pub end_offset: KafkaOffset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetQuery {
    Earliest,
    Latest,
    MaxTimestamp,
    AtOrAfter(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedPosition {
    pub offset: KafkaOffset,
    /// Only lookups by time have one.
    pub timestamp_ms: Option<i64>,
    pub leader_epoch: Option<i32>,
}

impl Records {
    pub fn size_bytes(&self) -> usize {
        match self {
            Self::Stored(extents) => extents.iter().map(|extent| extent.size_bytes()).sum(),
            Self::Loaded(bytes) => bytes.len(),
        }
    }

    /// The batches in memory. A read has just brought them into the page cache, so this does not wait for the disk.
    pub fn load(&self) -> Result<Bytes, StorageError> {
        match self {
            Self::Loaded(bytes) => Ok(bytes.clone()),
            Self::Stored(extents) => {
                let mut bytes = Vec::with_capacity(self.size_bytes());
                extents.iter().try_for_each(|extent| extent.read_into(&mut bytes))?;
                Ok(bytes.into())
            }
        }
    }
}

impl From<Slice> for Served {
    fn from(slice: Slice) -> Self {
        Self {
            bounds: slice.bounds,
            records: Records::Stored(slice.extents),
            next: slice.next,
            aborted: slice.aborted,
            diverged: None,
        }
    }
}

impl State {
    fn divergence(&self, offset: KafkaOffset, last_fetched_epoch: i32) -> Result<Option<Diverged>, OffsetOutOfRange> {
        let Bounds { start, end, .. } = self.log.bounds();
        let known = if offset >= start { self.log.end_of_epoch(last_fetched_epoch) } else { None };
        let (epoch, end_offset) = known.ok_or(OffsetOutOfRange { requested: offset, start, end })?;
        Ok((epoch < last_fetched_epoch || end_offset < offset).then_some(Diverged { epoch, end_offset }))
    }
}

impl Partition {
    /// Reads without waiting for more. This is the only source of a read's `OffsetOutOfRange`.
    pub(crate) async fn read(
        &self,
        request: ReadRequest,
        access: Access,
        last_fetched_epoch: Option<i32>,
    ) -> Result<Served, PartitionError> {
        let (plan, cold_reader) = {
            let mut state = self.state.lock();
            state.check_access(access)?;
            if let Some(epoch) = last_fetched_epoch
                && let diverged @ Some(_) = state.divergence(request.offset, epoch)?
            {
                let records = Records::Stored(Vec::new());
                return Ok(Served {
                    bounds: state.log.bounds(),
                    records,
                    next: request.offset,
                    aborted: Vec::new(),
                    diverged,
                });
            }
            let plan = state.log.read(request)?;
            (plan, state.cold_reader.take_if(|reader| reader.next == request.offset))
        };
        if cold_reader.is_none()
            && let Some(slice) = plan.resolve(Wait::No)?
        {
            return Ok(slice.into());
        }
        let slice = self.services.blocking(move || plan.resolve(Wait::Block)).await?;
        let slice = slice.expect("a blocking read always ends");
        let reads_left = cold_reader.map_or(COLD_READS, |reader| reader.reads_left - 1);
        if reads_left > 0 && slice.next < slice.bounds.limit(request.isolation) {
            self.state.lock().cold_reader = Some(ColdReader { next: slice.next, reads_left });
        }
        Ok(slice.into())
    }

    /// `None` when a lookup by time finds no record that the reader may see.
    pub async fn list_offset(
        &self,
        query: OffsetQuery,
        isolation: Isolation,
        access: Access,
    ) -> Result<Option<TimedPosition>, PartitionError> {
        let (lookup, deleted, may_be_stale) = {
            let state = self.state.lock();
            state.check_access(access)?;
            let bounds = state.log.bounds();
            // KIP-207: the last leader may have reported a higher watermark than this one has reached.
            let is_consumer = access.broker.is_some() && isolation != Isolation::Replica;
            let may_be_stale = is_consumer && bounds.high_watermark < state.epoch_start;
            let at = |offset, leader_epoch| Ok(Some(TimedPosition { offset, timestamp_ms: None, leader_epoch }));
            let query = match (query, isolation) {
                (OffsetQuery::Earliest, _) => return at(bounds.start, state.log.epoch_of(bounds.start)),
                (OffsetQuery::Latest, _) if may_be_stale => return Err(PartitionError::OffsetNotAvailable),
                (OffsetQuery::Latest, Isolation::Committed) => return at(bounds.last_stable, Some(state.leader.epoch)),
                (OffsetQuery::Latest, Isolation::Uncommitted) => {
                    return at(bounds.high_watermark, Some(state.leader.epoch));
                }
                (OffsetQuery::Latest, Isolation::Replica) => return at(bounds.end, Some(state.leader.epoch)),
                (OffsetQuery::MaxTimestamp, _) => TimeQuery::MaxTimestamp,
                (OffsetQuery::AtOrAfter(timestamp_ms), _) => TimeQuery::AtOrAfter(timestamp_ms),
            };
            let lingering = state.lingering(self.services.clock.now_ms()).filter(|_| query == TimeQuery::MaxTimestamp);
            (state.log.time_lookup(query, isolation)?, lingering.and_then(|lingering| lingering.newest), may_be_stale)
        };
        let found = newer(deleted, self.services.computing(move || lookup.run()).await?);
        if found.is_none() && may_be_stale {
            return Err(PartitionError::OffsetNotAvailable);
        }
        Ok(found.map(|found| TimedPosition {
            offset: found.offset,
            timestamp_ms: Some(found.timestamp_ms),
            leader_epoch: Some(found.leader_epoch).filter(|&epoch| epoch >= 0),
        }))
    }

    /// The greatest epoch at or below `epoch`, and the offset at which it ends.
    pub fn end_of_epoch(&self, epoch: i32, access: Access) -> Result<Option<(i32, KafkaOffset)>, PartitionError> {
        let state = self.state.lock();
        state.check_access(access)?;
        Ok(state.log.end_of_epoch(epoch))
    }
}
