//! Cutting the byte stream into request frames, with bounded memory.
//!
//! A frame is a slice of the read buffer, so record bytes go from the socket to the file without a copy. Memory is
//! taken as bytes really arrive, never on the word of a size prefix, and all connections share one budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::task::coop::unconstrained;

use super::Closed;
use super::stream::Stream;

const SIZE_PREFIX_BYTES: usize = 4;
/// What a connection holds while it is quiet. It is outside the budget.
const SMALL_BUFFER_BYTES: usize = 8 << 10;
/// A pooled buffer: room for a request of Kafka's default maximum batch size.
const POOLED_BUFFER_BYTES: usize = (1 << 20) + (64 << 10);
/// When no pooled buffer is to be had, a request up to this size still gets a buffer, of this size.
const LAST_RESORT_BYTES: usize = 64 << 10;
const MAX_POOLED_BUFFERS: usize = 8;
/// One read takes in up to this much of pipelined frames. A frame cut off at its end is moved, so it is kept small.
const READ_AHEAD_BYTES: usize = 256 << 10;
/// What one read takes beyond a frame that is larger than the read-ahead: enough to learn the next size.
const PEEK_BYTES: usize = 512;

/// Large read buffers, lent to a connection for as long as it has a partial request.
pub(crate) struct BufferPool {
    idle: Mutex<Vec<BytesMut>>,
    lent_bytes: Arc<AtomicUsize>,
    budget_bytes: usize,
}

impl BufferPool {
    pub fn new(budget_bytes: usize) -> Self {
        Self { idle: Mutex::default(), lent_bytes: Arc::default(), budget_bytes }
    }

    fn charge(&self, bytes: usize, limit: usize) -> Result<(), Closed> {
        let charge = |lent: usize| (lent == 0 || lent + bytes <= limit).then_some(lent + bytes);
        self.lent_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, charge).map(drop).map_err(|lent| {
            Closed::Refused(format!(
                "unfinished requests and unread replies hold {lent} bytes (queued.max.request.bytes)"
            ))
        })
    }

    /// Counts a reply that is too large to ignore against the budget, for as long as its client takes to read it.
    pub fn hold_reply(&self, bytes: usize) -> Result<Option<Charge>, Closed> {
        // Requests that wait may fill the budget, and the replies to those that found it full must still go out.
        let held = || self.hold_within(bytes, self.budget_bytes.saturating_add(self.budget_bytes / 4));
        (bytes > POOLED_BUFFER_BYTES).then(held).transpose()
    }

    /// Counts a decoded request against the budget.
    pub fn hold(&self, bytes: usize) -> Result<Charge, Closed> {
        self.hold_within(bytes, self.budget_bytes)
    }

    fn hold_within(&self, bytes: usize, limit: usize) -> Result<Charge, Closed> {
        self.charge(bytes, limit).map(|()| Charge { lent_bytes: self.lent_bytes.clone(), bytes })
    }

    /// Requests of ordinary size may go a quarter over the budget, so that huge ones cannot shut them out. Small ones may
    /// go further still.
    fn lend(&self, capacity: usize) -> Result<BytesMut, Closed> {
        let ordinary = capacity == POOLED_BUFFER_BYTES;
        let beyond_budget = match capacity {
            POOLED_BUFFER_BYTES => self.budget_bytes / 4,
            LAST_RESORT_BYTES => self.budget_bytes / 8 * 3,
            _ => 0,
        };
        self.charge(capacity, self.budget_bytes.saturating_add(beyond_budget))?;
        let pooled = if ordinary { self.idle.lock().pop() } else { None };
        Ok(pooled.unwrap_or_else(|| BytesMut::with_capacity(capacity)))
    }

    fn take_back(&self, mut buffer: BytesMut, capacity: usize) {
        self.lent_bytes.fetch_sub(capacity, Ordering::Relaxed);
        buffer.clear();
        if capacity == POOLED_BUFFER_BYTES && buffer.try_reclaim(capacity) {
            let mut idle = self.idle.lock();
            if idle.len() < MAX_POOLED_BUFFERS {
                idle.push(buffer);
            }
        }
    }
}

/// Bytes that count against the budget until this is dropped.
pub(crate) struct Charge {
    lent_bytes: Arc<AtomicUsize>,
    bytes: usize,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.lent_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

pub(super) struct Frames<'a> {
    pool: &'a BufferPool,
    buffer: BytesMut,
    /// The capacity of `buffer` if it is lent, else 0.
    lent_bytes: usize,
    pub max_frame_bytes: usize,
    /// The last read left more than a small buffer holds, so the next one gets a large buffer.
    busy: bool,
}

/// Names the protocol that begins with these bytes, if they are not a size at all.
fn foreign_protocol(prefix: [u8; SIZE_PREFIX_BYTES]) -> Option<&'static str> {
    match &prefix {
        [0x16, 0x03, ..] => Some(
            "it began a TLS handshake on the plain Kafka port; use security.protocol=PLAINTEXT, or set ssl.keystore.location",
        ),
        b"PRI " => Some("it spoke HTTP/2 to the Kafka port; gRPC is on the --rpc port"),
        b"GET " | b"POST" | b"PUT " | b"HEAD" | b"DELE" | b"OPTI" | b"PATC" | b"CONN" => {
            Some("it spoke HTTP to the Kafka port; HTTP is on the --admin and --registry ports")
        }
        _ => None,
    }
}

impl<'a> Frames<'a> {
    pub fn new(pool: &'a BufferPool, max_frame_bytes: usize) -> Self {
        Self { pool, buffer: BytesMut::new(), lent_bytes: 0, max_frame_bytes, busy: false }
    }

    /// The size of the frame at the front, prefix included, once the prefix is here.
    fn front_size(&self) -> Result<Option<usize>, Closed> {
        let Some(&prefix) = self.buffer.first_chunk() else { return Ok(None) };
        let (size, limit) = (i32::from_be_bytes(prefix), self.max_frame_bytes);
        match usize::try_from(size) {
            Ok(size) if size <= limit => Ok(Some(SIZE_PREFIX_BYTES + size)),
            _ => Err(Closed::Refused(foreign_protocol(prefix).map_or_else(
                || format!("a request claims {size} bytes, and the limit is {limit} (socket.request.max.bytes)"),
                String::from,
            ))),
        }
    }

    /// The next whole frame, without its size prefix.
    pub fn next(&mut self) -> Result<Option<Bytes>, Closed> {
        let Some(size) = self.front_size()?.filter(|&size| size <= self.buffer.len()) else { return Ok(None) };
        self.buffer.advance(SIZE_PREFIX_BYTES);
        Ok(Some(self.buffer.split_to(size - SIZE_PREFIX_BYTES).freeze()))
    }

    fn replace_buffer(&mut self, mut buffer: BytesMut, lent_bytes: usize) {
        buffer.extend_from_slice(&self.buffer);
        let old = std::mem::replace(&mut self.buffer, buffer);
        if self.lent_bytes > 0 {
            self.pool.take_back(old, self.lent_bytes);
        }
        self.lent_bytes = lent_bytes;
    }

    fn borrow(&mut self, capacity: usize) -> Result<(), Closed> {
        let buffer = self.pool.lend(capacity)?;
        self.replace_buffer(buffer, capacity);
        Ok(())
    }

    /// Makes room for the next read, and says how much it should take at most.
    fn make_room(&mut self) -> Result<usize, Closed> {
        let (held, frame) = (self.buffer.len(), self.front_size()?.unwrap_or(0));
        let wanted = if frame > READ_AHEAD_BYTES { frame + PEEK_BYTES } else { READ_AHEAD_BYTES };
        if self.lent_bytes == 0 {
            if !self.busy {
                self.buffer.reserve(SMALL_BUFFER_BYTES - held);
                return Ok(SMALL_BUFFER_BYTES - held);
            }
            match self.borrow(POOLED_BUFFER_BYTES) {
                Err(_) if frame <= LAST_RESORT_BYTES => self.borrow(LAST_RESORT_BYTES)?,
                borrowed => borrowed?,
            }
        } else if held == self.lent_bytes {
            self.borrow(wanted.min(held * 4))?;
        }
        let room = wanted.min(self.lent_bytes) - held;
        // Starting from the front each time keeps the same few pages in the processor's cache.
        let reclaim = if held <= PEEK_BYTES { self.lent_bytes - held } else { room };
        if !self.buffer.try_reclaim(reclaim) && self.buffer.capacity() - held < room {
            self.borrow(self.lent_bytes)?;
        }
        Ok(room)
    }

    /// Reads once. It can be cancelled without losing bytes.
    pub async fn fill(&mut self, stream: &mut Stream) -> Result<(), Closed> {
        // A large buffer is held only while there is something in it, so a quiet connection costs little.
        loop {
            let room = self.make_room()?;
            let borrowed_for_nothing = self.lent_bytes > 0 && self.buffer.is_empty();
            let mut target = (&mut self.buffer).limit(room);
            let reading = stream.read(&mut target);
            // Out of Tokio's budget, a read is pending though the socket is ready, and this loop would never yield.
            let count = if borrowed_for_nothing { unconstrained(reading).now_or_never() } else { Some(reading.await) };
            match count.transpose()? {
                Some(0) => return Err(Closed::ByClient),
                Some(_) => break,
                None => self.replace_buffer(BytesMut::new(), 0),
            }
            self.busy &= stream.wait_for_bytes().await?;
        }
        self.busy = self.buffer.len() >= SMALL_BUFFER_BYTES;
        Ok(())
    }
}

impl Drop for Frames<'_> {
    fn drop(&mut self) {
        self.buffer.clear();
        self.replace_buffer(BytesMut::new(), 0);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::sync::mpsc;
    use std::time::Duration;

    use tokio::net::TcpListener;
    use tokio::task::coop::{consume_budget, has_budget_remaining};

    use super::*;

    async fn read_with_no_budget_left() -> Option<Bytes> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        client.write_all(b"\0\0\0\x02hi").unwrap();
        let mut stream = Stream::Plain(listener.accept().await.unwrap().0);
        stream.wait_for_bytes().await.unwrap();

        let pool = BufferPool::new(usize::MAX);
        let mut frames = Frames::new(&pool, 100);
        frames.busy = true;
        while has_budget_remaining() {
            consume_budget().await;
        }
        assert!(frames.fill(&mut stream).await.is_ok());
        frames.next().ok().flatten()
    }

    #[test]
    fn a_busy_connection_reads_on_when_its_task_has_used_up_its_turn() {
        // A spinning task stops its runtime's timers too, so the wait is on another thread.
        let (done, frame) = mpsc::channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        std::thread::spawn(move || done.send(runtime.block_on(read_with_no_budget_left())));
        assert_eq!(frame.recv_timeout(Duration::from_secs(20)), Ok(Some(Bytes::from_static(b"hi"))));
    }
}
