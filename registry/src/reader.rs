//! Brings a replica up to the end of the log. Replay and catching up are this one loop.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedRwLockWriteGuard, RwLock, oneshot};

use crate::log::{Log, LogError, Page, SCHEMAS_TOPIC, Stored};
use crate::replica::{Cursor, Prepared, Replica};

/// A read that is refused although the log's bounds include it is tried this many times.
const MAX_UNEXPLAINED_REFUSALS: u32 = 3;
/// More records than this are applied off the async workers, while the next page is being read.
const MAX_INLINE_RECORDS: usize = 32;

pub(crate) type SharedReplica = Arc<RwLock<Replica>>;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The replica has everything that was committed when the call began.
    Current,
    /// The log is not the one that the replica has read: it was deleted, re-created, or lost a suffix.
    Rewritten,
}

/// Reads the whole log, from its start, into a new replica.
pub(crate) async fn replay(log: &Log) -> Result<SharedReplica, LogError> {
    let bounds = log.open(SCHEMAS_TOPIC).await?;
    let mut replica = Replica::default();
    replica.skip_to(bounds.start);
    replica.cursor.start = bounds.start;
    let replica = Arc::new(RwLock::new(replica));
    match catch_up(log, &replica).await? {
        Outcome::Current => {
            // What a tombstone removes is compacted away before the tombstone is, so a replay reads neither.
            replica.write().await.may_have_missed_tombstones = false;
            Ok(replica)
        }
        Outcome::Rewritten => Err(LogError::Failed("the topic was deleted or lost records while being read".into())),
    }
}

pub(crate) async fn catch_up(log: &Log, replica: &SharedReplica) -> Result<Outcome, LogError> {
    let cursor = replica.read().await.cursor.clone();
    match (Reader { log, replica, cursor }).run().await {
        Err(LogError::UnknownTopic) => Ok(Outcome::Rewritten),
        outcome => outcome,
    }
}

struct Reader<'a> {
    log: &'a Log,
    replica: &'a SharedReplica,
    /// Runs ahead of the replica's own while a page is being applied.
    cursor: Cursor,
}

impl Reader<'_> {
    async fn run(mut self) -> Result<Outcome, LogError> {
        let mut anchor = self.cursor.anchor.clone();
        let mut target = None;
        let mut unexplained = 0;
        loop {
            let known_start = self.cursor.start;
            anchor.take_if(|anchor| anchor.offset < known_start);
            let from = anchor.as_ref().map_or(self.cursor.position, |anchor| anchor.offset);
            let page = match self.log.read(SCHEMAS_TOPIC, from).await {
                Err(error @ (LogError::OutOfRange | LogError::UnknownTopic)) => {
                    if self.find_start().await? == Outcome::Rewritten {
                        return Ok(Outcome::Rewritten);
                    }
                    unexplained += u32::from(self.cursor.start <= from);
                    if unexplained == MAX_UNEXPLAINED_REFUSALS {
                        return Err(LogError::Failed(format!("at offset {from}, within the log's bounds, {error}")));
                    }
                    target = None;
                    continue;
                }
                page => page?,
            };
            if self.contradicts(&page, anchor.take().as_ref()).await? {
                return Ok(Outcome::Rewritten);
            }
            // When the start has moved, the checkpoint that explains it may lie past the first target.
            if target.is_none() || page.bounds.start > known_start {
                target = Some(page.bounds.end);
            }
            let held_by_transaction = page.next_offset <= from;
            self.take(page).await;
            if held_by_transaction || Some(self.cursor.position) >= target {
                return Ok(Outcome::Current);
            }
        }
    }

    /// Asks for the log's start after a read was refused, and moves up to it.
    async fn find_start(&mut self) -> Result<Outcome, LogError> {
        let bounds = self.log.bounds(SCHEMAS_TOPIC).await?;
        if bounds.end < self.cursor.position || bounds.start < self.cursor.start {
            return Ok(Outcome::Rewritten);
        }
        let mut replica = self.replica.write().await;
        replica.skip_to(bounds.start);
        replica.cursor.start = bounds.start;
        self.cursor = replica.cursor.clone();
        Ok(Outcome::Current)
    }

    /// Whether `page` cannot have come from the log that was read so far. The anchor itself may have been compacted.
    async fn contradicts(&self, page: &Page, anchor: Option<&Stored>) -> Result<bool, LogError> {
        let mut read_before = page.records.iter().take_while(|record| record.offset < self.cursor.position);
        if page.bounds.end < self.cursor.position || read_before.any(|record| Some(record) != anchor) {
            return Ok(true);
        }
        Ok(page.bounds.start < self.cursor.start && self.log.bounds(SCHEMAS_TOPIC).await?.start < self.cursor.start)
    }

    async fn take(&mut self, page: Page) {
        let Page { mut records, next_offset, bounds } = page;
        let old = &self.cursor;
        records.retain(|record| record.offset >= old.position);
        let (position, start) = (old.position.max(next_offset), old.start.max(bounds.start));
        if (position, start, bounds.end) == (old.position, old.start, old.end) {
            return;
        }
        let anchor = records.last().map(detach).or_else(|| self.cursor.anchor.take());
        self.cursor = Cursor { position, start, end: bounds.end, anchor };
        let cursor = self.cursor.clone();
        if records.len() <= MAX_INLINE_RECORDS {
            return self.replica.write().await.advance(Prepared::new(&records), cursor);
        }
        // The page is decoded while the one before it is applied. It is not awaited: whoever wants the replica next,
        // the following page included, waits for the lock that it is handed here.
        let (hand_over, turn) = oneshot::channel::<OwnedRwLockWriteGuard<Replica>>();
        tokio::task::spawn_blocking(move || {
            let prepared = Prepared::new(&records);
            if let Ok(mut replica) = turn.blocking_recv() {
                replica.advance(prepared, cursor);
            }
        });
        drop(hand_over.send(Arc::clone(self.replica).write_owned().await));
    }
}

/// A copy that does not keep its page's buffer alive.
fn detach(record: &Stored) -> Stored {
    let copy = |bytes: &Option<Bytes>| bytes.as_deref().map(Bytes::copy_from_slice);
    Stored { key: copy(&record.key), value: copy(&record.value), ..*record }
}
