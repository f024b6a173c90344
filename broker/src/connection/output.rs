//! Replies on their way out: small ones are gathered into one write, and record bytes stay in their files until sent.

use std::io;
use std::time::Duration;

use lowmark_cluster::{Extent, Records};

use super::stream::Stream;

/// Below this, copying an extent into the reply is cheaper than a system call of its own.
const SENDFILE_FROM_BYTES: usize = 16 << 10;
/// How much is gathered before it is written, which bounds what a client that never reads can hold.
const GATHER_BYTES: usize = 128 << 10;

/// One response frame, or none.
#[derive(Debug, Default)]
pub(crate) struct Reply {
    /// The frame without its records.
    pub bytes: Vec<u8>,
    /// Records, each with the position in `bytes` at which it goes, in order.
    pub records: Vec<(usize, Records)>,
    /// How long the connection rests after this reply.
    pub throttle: Duration,
}

#[derive(Default)]
pub(super) struct Output(Reply);

impl Output {
    pub fn push(&mut self, reply: Reply) {
        if self.0.bytes.is_empty() && self.0.throttle.is_zero() {
            self.0 = reply;
            return;
        }
        let base = self.0.bytes.len();
        self.0.bytes.extend(reply.bytes);
        self.0.records.extend(reply.records.into_iter().map(|(at, records)| (base + at, records)));
        self.0.throttle += reply.throttle;
    }

    pub fn held_bytes(&self) -> usize {
        self.0.bytes.capacity()
    }

    /// Whether to send now rather than gather more.
    pub fn is_due(&self) -> bool {
        self.0.bytes.len() >= GATHER_BYTES || !self.0.records.is_empty() || !self.0.throttle.is_zero()
    }

    /// Sends everything, and returns how long the connection is to rest.
    pub async fn send(&mut self, stream: &mut Stream) -> io::Result<Duration> {
        let Reply { bytes, records, throttle } = std::mem::take(&mut self.0);
        if records.is_empty() {
            if !bytes.is_empty() {
                stream.write(&bytes).await?;
            }
            return Ok(throttle);
        }
        let copied = records.iter().map(|(_, records)| records.size_bytes()).filter(|&size| size < SENDFILE_FROM_BYTES);
        let mut gathered = Vec::with_capacity(GATHER_BYTES.min(bytes.len() + copied.sum::<usize>()));
        let mut sent = 0;
        for (at, records) in records {
            gathered.extend_from_slice(&bytes[sent..at]);
            sent = at;
            match records {
                Records::Loaded(loaded) => gathered.extend_from_slice(&loaded),
                Records::Stored(extents) => {
                    for extent in extents {
                        send_extent(stream, &mut gathered, &extent).await?;
                    }
                }
            }
        }
        gathered.extend_from_slice(&bytes[sent..]);
        if !gathered.is_empty() {
            stream.write(&gathered).await?;
        }
        Ok(throttle)
    }
}

async fn send_extent(stream: &mut Stream, gathered: &mut Vec<u8>, extent: &Extent) -> io::Result<()> {
    if extent.size_bytes() >= SENDFILE_FROM_BYTES && stream.send_file(gathered, extent).await? {
        gathered.clear();
        return Ok(());
    }
    for piece in extent.pieces(GATHER_BYTES) {
        piece.read_into(gathered).map_err(io::Error::other)?;
        if gathered.len() >= GATHER_BYTES {
            stream.write(gathered).await?;
            gathered.clear();
        }
    }
    Ok(())
}
