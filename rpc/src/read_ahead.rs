//! Encodes a reader's next reply while it decodes the last.
//!
//! The call for that reply still reads, and meets every rule. It takes the encoding only if it has read the same bytes.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::encode::{Encoded, Encoding};

/// Reading ahead gains nothing on a smaller reply, and would hold too much for a larger one.
pub(crate) const READ_AHEAD_BYTES: RangeInclusive<usize> = 128 << 10..=4 << 20;
/// More readers than this keep the processors busy without help.
const MAX_PREPARED: usize = 4;
/// How long an encoding waits for its call.
const LINGER: Duration = Duration::from_secs(1);

struct Prepared {
    encoding: Encoding,
    encoded: oneshot::Receiver<Encoded>,
    _kept: oneshot::Sender<()>,
}

#[derive(Clone, Default)]
pub(crate) struct ReadAhead(Arc<Mutex<Vec<Prepared>>>);

impl ReadAhead {
    /// Keeps what `work` makes of `encoding` for a while. It does nothing if too many are kept.
    pub(crate) async fn prepare<E>(&self, encoding: &Encoding, work: impl Future<Output = Result<Encoded, E>>) {
        let (sender, encoded) = oneshot::channel();
        let (kept, is_taken) = oneshot::channel();
        if !self.add(Prepared { encoding: encoding.clone(), encoded, _kept: kept }) {
            return;
        }
        // A call that gets nothing here does the work itself, and reports any failure.
        if let Ok(encoded) = work.await
            && encoded.bytes.len() <= *READ_AHEAD_BYTES.end()
        {
            let _ = sender.send(encoded);
            let _ = timeout(LINGER, is_taken).await;
        }
        self.remove(encoding);
    }

    /// Returns the result of `encoding`, if that is prepared or under way.
    pub(crate) async fn take(&self, encoding: &Encoding) -> Option<Encoded> {
        self.remove(encoding)?.encoded.await.ok()
    }

    fn add(&self, new: Prepared) -> bool {
        let mut prepared = self.0.lock();
        let has_room = prepared.len() < MAX_PREPARED;
        if has_room {
            prepared.push(new);
        }
        has_room
    }

    fn remove(&self, encoding: &Encoding) -> Option<Prepared> {
        let mut prepared = self.0.lock();
        let position = prepared.iter().position(|one| one.encoding == *encoding)?;
        Some(prepared.swap_remove(position))
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use futures_util::FutureExt;
    use lowmark_cluster::{Records, Served};
    use lowmark_records::KafkaOffset;

    use super::*;

    fn encoding(from: i64) -> Encoding {
        let records = Records::Loaded(Bytes::new());
        let served = Served { bounds: <_>::default(), records, next: KafkaOffset(9), aborted: vec![], diverged: None };
        Encoding::new(&served, KafkaOffset(from), 1 << 20)
    }

    async fn reply_of(size: usize) -> Result<Encoded, ()> {
        Ok(Encoded { bytes: vec![0; size], next: KafkaOffset(9) })
    }

    async fn size_taken(read_ahead: &ReadAhead, from: i64) -> Option<usize> {
        read_ahead.take(&encoding(from)).await.map(|encoded| encoded.bytes.len())
    }

    #[tokio::test]
    async fn a_few_encodings_are_kept_each_for_one_call() {
        let read_ahead = ReadAhead::default();
        for from in 0..=MAX_PREPARED {
            read_ahead.prepare(&encoding(from as i64), reply_of(from)).now_or_never();
        }
        assert_eq!(size_taken(&read_ahead, MAX_PREPARED as i64).await, None);
        assert_eq!(size_taken(&read_ahead, 2).await, Some(2));
        assert_eq!(size_taken(&read_ahead, 2).await, None);
    }

    #[tokio::test]
    async fn a_call_gets_nothing_that_failed_is_huge_or_has_waited_too_long() {
        let read_ahead = ReadAhead::default();
        read_ahead.prepare(&encoding(0), async { Err(()) }).now_or_never();
        read_ahead.prepare(&encoding(1), reply_of(READ_AHEAD_BYTES.end() + 1)).now_or_never();
        tokio::time::pause();
        read_ahead.prepare(&encoding(2), reply_of(1)).await;
        for from in 0..3 {
            assert_eq!(size_taken(&read_ahead, from).await, None);
        }
    }
}
