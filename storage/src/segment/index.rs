//! The sparse index of one segment, by offset, position and time at once: all three only rise.
//!
//! It is in memory while the segment takes appends, and is searched in its file afterwards. It only shortens walks, so
//! a point that cannot be read costs time and nothing else.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use lowmark_records::KafkaOffset;
use parking_lot::RwLock;

use crate::StorageError;
use crate::disk::Wait;
use crate::folder::Handle;

/// A point is kept at most once in this many bytes: 16,384 points for a segment of 1 GiB.
pub(crate) const INTERVAL_BYTES: u64 = 64 << 10;
/// The newest batches have a point each, so that a consumer that keeps up is served with no read.
const RECENT_POINTS: usize = 32;
/// A search in a file reads this many points at once when no more are left, which halves its system calls.
const POINTS_PER_READ: usize = 256;
pub(crate) const POINT_BYTES: usize = 28;

/// The position of a batch, and what lies before it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Point {
    /// The end of the entries before the position.
    pub offset: KafkaOffset,
    pub position: u64,
    /// Among the segment's records before the position.
    pub max_timestamp_ms: i64,
}

impl Point {
    /// `seed` ties the point to one writing of one index file.
    pub fn encode(&self, seed: u32) -> [u8; POINT_BYTES] {
        let mut bytes = [0; POINT_BYTES];
        let (covered, crc) = bytes.split_at_mut(POINT_BYTES - 4);
        let mut out = &mut covered[..];
        out.put_i64(self.offset.0);
        out.put_u64(self.position);
        out.put_i64(self.max_timestamp_ms);
        let mut hasher = crc32fast::Hasher::new_with_initial(seed);
        hasher.update(covered);
        crc.copy_from_slice(&hasher.finalize().to_be_bytes());
        bytes
    }

    fn decode(bytes: &[u8], seed: u32) -> Option<Self> {
        let mut input = bytes;
        let (offset, position) = (KafkaOffset(input.get_i64()), input.get_u64());
        Some(Self { offset, position, max_timestamp_ms: input.get_i64() }).filter(|point| point.encode(seed) == bytes)
    }
}

/// The points in an index file.
#[derive(Debug)]
pub(crate) struct StoredPoints {
    pub file: Handle,
    pub position: u64,
    pub count: u64,
    pub seed: u32,
}

impl StoredPoints {
    fn last_where(&self, before: impl Fn(&Point) -> bool, wait: Wait) -> Result<Option<Point>, StorageError> {
        let (mut low, mut high, mut best) = (0, self.count, None);
        let (mut buffer, mut held) = ([[0; POINT_BYTES]; POINTS_PER_READ], 0..0);
        while low < high {
            let middle = low.midpoint(high);
            if !held.contains(&middle) {
                held = if high - low <= POINTS_PER_READ as u64 { low..high } else { middle..middle + 1 };
                let bytes = buffer[..(held.end - held.start) as usize].as_flattened_mut();
                match self.file.read_at(self.position + held.start * POINT_BYTES as u64, bytes, wait) {
                    Err(error) if error.is(ErrorKind::WouldBlock) => return Err(error),
                    Err(_) => break,
                    Ok(()) => {}
                }
            }
            match Point::decode(&buffer[(middle - held.start) as usize], self.seed).filter(&before) {
                Some(point) => (low, best) = (middle + 1, Some(point)),
                None => high = middle,
            }
        }
        Ok(best)
    }

    /// The sound points, for a segment that will take appends again.
    pub fn load(&self) -> Result<Vec<Point>, StorageError> {
        let mut bytes = vec![0; self.count as usize * POINT_BYTES];
        self.file.read_at(self.position, &mut bytes, Wait::Block)?;
        Ok(bytes.chunks_exact(POINT_BYTES).filter_map(|bytes| Point::decode(bytes, self.seed)).collect())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Index {
    pub points: Vec<Point>,
    recent: VecDeque<Point>,
    pub stored: Option<Arc<StoredPoints>>,
    /// Where the last read stopped for lack of room: a consumer that is catching up asks for that offset next.
    pub resume: Option<(KafkaOffset, u64)>,
}

impl Index {
    pub fn in_memory(points: Vec<Point>) -> Self {
        Self { points, ..Self::default() }
    }

    pub fn in_file(stored: StoredPoints) -> Self {
        Self { stored: Some(Arc::new(stored)), ..Self::default() }
    }

    pub fn push(&mut self, point: Point) {
        if point.position >= self.points.last().map_or(0, |last| last.position) + INTERVAL_BYTES {
            self.points.push(point);
        }
        if self.recent.len() == RECENT_POINTS {
            self.recent.pop_front();
        }
        self.recent.push_back(point);
    }

    pub fn is_recent(&self, position: u64) -> bool {
        self.recent.front().is_some_and(|oldest| oldest.position <= position)
    }

    pub fn pin(&self) {
        if let Some(stored) = self.stored.as_ref().filter(|stored| stored.count > 0) {
            // Without its index a reader walks the segment.
            let _ = stored.file.pin();
        }
    }

    /// The last point for which `before` holds; it must hold for a prefix of them. No lock is held during I/O.
    pub fn last_where(
        index: &RwLock<Self>,
        before: impl Fn(&Point) -> bool,
        wait: Wait,
    ) -> Result<Option<Point>, StorageError> {
        let index = index.read();
        if let Some(stored) = index.stored.clone() {
            drop(index);
            return stored.last_where(before, wait);
        }
        let recent = index.recent.iter().rev().find(|point| before(point));
        Ok(recent.or_else(|| index.points[..index.points.partition_point(&before)].last()).copied())
    }
}
