//! The memory that one HTTP listener's requests and replies may take together.
//!
//! A body is charged as it arrives, then for what it will take once parsed, and both until its request is answered. A
//! reply is charged until it is sent. Small ones are free, so a listener under load still serves ordinary clients.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use futures_util::TryStreamExt;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body as _, Incoming};
use hyper::header::{HeaderValue, RETRY_AFTER};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::gate::error_reply;
use super::sending::watch_sending;

/// A body or reply up to this size is never refused on account of others.
const FREE_BYTES: usize = 64 << 10;
/// No route takes a larger body. The route gets one byte more than this, and refuses it in its own words.
const MAX_BODY_BYTES: usize = 16 << 20;
const BODIES_BYTES: usize = 96 << 20;
const PARSED_BYTES: usize = 96 << 20;
const REPLIES_BYTES: usize = 96 << 20;
/// About what one JSON item or field takes once parsed.
const ITEM_BYTES: usize = 128;
/// How long a body may take to arrive, or wait for memory, and a large reply to be read.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a client has to read a reply that may not be withheld, and for which there is no room.
const OVERDRAFT_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Budget {
    bodies: Arc<Semaphore>,
    parsed: Arc<Semaphore>,
    replies: Arc<Semaphore>,
}

/// A request's share of the budget, which is given back on drop.
#[derive(Default)]
pub(super) struct Charge {
    body: Option<OwnedSemaphorePermit>,
    parsed: Option<OwnedSemaphorePermit>,
}

/// Holds `permit` until the bytes are sent, and cancels `hang_up` unless that is within `patience`.
fn send_within(
    bytes: Bytes,
    permit: Option<OwnedSemaphorePermit>,
    patience: Duration,
    hang_up: &CancellationToken,
) -> Bytes {
    let (bytes, is_sent) = watch_sending(bytes, permit);
    let hang_up = hang_up.clone();
    tokio::spawn(async move {
        if timeout(patience, is_sent).await.is_err() {
            hang_up.cancel();
        }
    });
    bytes
}

/// Why a request was not passed to its route.
pub(super) enum Refused {
    Busy(&'static str, usize),
    Late,
    Broken(hyper::Error),
}

impl Refused {
    pub fn into_reply(self) -> Response {
        match self {
            Self::Busy(what, limit) => {
                let message = format!("{what} on this port may take {limit} bytes together, and do; try again");
                let mut reply = error_reply(StatusCode::SERVICE_UNAVAILABLE, &message);
                reply.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
                reply
            }
            Self::Late => {
                let message = format!("the body did not arrive within {} s", TRANSFER_TIMEOUT.as_secs());
                error_reply(StatusCode::REQUEST_TIMEOUT, &message)
            }
            Self::Broken(error) => error_reply(StatusCode::BAD_REQUEST, &format!("the body is not whole: {error}")),
        }
    }
}

/// Reads the rest of a refused body and keeps none, since a client that is still writing would not see the refusal.
fn discard(mut body: Incoming) {
    tokio::spawn(timeout(TRANSFER_TIMEOUT, async move { while let Some(Ok(_)) = body.frame().await {} }));
}

impl Budget {
    pub fn new() -> Self {
        let pool = |bytes| Arc::new(Semaphore::new(bytes));
        Self { bodies: pool(BODIES_BYTES), parsed: pool(PARSED_BYTES), replies: pool(REPLIES_BYTES) }
    }

    /// Reads a request's whole body.
    pub async fn receive(&self, mut body: Incoming) -> Result<(Body, Charge), Refused> {
        let mut charge = Charge::default();
        let bytes = timeout(TRANSFER_TIMEOUT, self.collect(&mut body, &mut charge)).await.map_err(|_| Refused::Late)?;
        if !body.is_end_stream() {
            discard(body);
        }
        let bytes = bytes?;
        let items = bytes.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
        let parsed_bytes = (bytes.len() + items * ITEM_BYTES).min(PARSED_BYTES / 2);
        if parsed_bytes > FREE_BYTES {
            // Whoever holds this memory has all of its body, and so will give it back: waiting is safe.
            let permit = timeout(TRANSFER_TIMEOUT, self.parsed.clone().acquire_many_owned(parsed_bytes as u32)).await;
            let Ok(Ok(permit)) = permit else { return Err(Refused::Busy("parsed request bodies", PARSED_BYTES)) };
            charge.parsed = Some(permit);
        }
        Ok((bytes.into(), charge))
    }

    async fn collect(&self, body: &mut Incoming, charge: &mut Charge) -> Result<Vec<u8>, Refused> {
        let most = body.size_hint().upper().map_or(usize::MAX, |bytes| bytes as usize).min(MAX_BODY_BYTES + 1);
        let mut bytes = Vec::new();
        while bytes.len() <= MAX_BODY_BYTES
            && let Some(frame) = body.frame().await
        {
            let Ok(chunk) = frame.map_err(Refused::Broken)?.into_data() else { continue };
            let chunk = &chunk[..chunk.len().min(most - bytes.len())];
            if bytes.len() + chunk.len() > bytes.capacity() {
                let capacity = (bytes.len() + chunk.len()).next_power_of_two().min(most);
                self.raise(charge, capacity)?;
                bytes.reserve_exact(capacity - bytes.len());
            }
            bytes.extend_from_slice(chunk);
        }
        Ok(bytes)
    }

    fn raise(&self, charge: &mut Charge, body_bytes: usize) -> Result<(), Refused> {
        if body_bytes <= FREE_BYTES {
            return Ok(());
        }
        let more = body_bytes - charge.body.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let permit = self.bodies.clone().try_acquire_many_owned(more as u32);
        let permit = permit.map_err(|_| Refused::Busy("request bodies", BODIES_BYTES))?;
        match &mut charge.body {
            Some(held) => held.merge(permit),
            None => charge.body = Some(permit),
        }
        Ok(())
    }

    fn reply_permit(&self, size: usize) -> Option<OwnedSemaphorePermit> {
        self.replies.clone().try_acquire_many_owned(size.min(REPLIES_BYTES) as u32).ok()
    }

    /// Charges the reply to a read, or refuses it. If its client does not read it in time, `hang_up` is cancelled.
    pub async fn send(&self, reply: Response, hang_up: &CancellationToken) -> Response {
        let Some(size) = reply.body().size_hint().exact() else {
            // A route bounds how many streams it has open, so a client must not keep one by not reading.
            let hang_up = hang_up.clone();
            let watch = move |part| send_within(part, None, TRANSFER_TIMEOUT, &hang_up);
            return reply.map(|body| Body::from_stream(body.into_data_stream().map_ok(watch)));
        };
        if size as usize <= FREE_BYTES {
            return reply;
        }
        match self.reply_permit(size as usize) {
            Some(permit) => charged(reply, Some(permit), hang_up).await,
            None => Refused::Busy("unread replies", REPLIES_BYTES).into_reply(),
        }
    }

    /// Charges the reply to a change. It is never withheld, since its client would make the change again.
    pub async fn send_outcome(&self, reply: Response, charge: Charge, hang_up: &CancellationToken) -> Response {
        let size = reply.body().size_hint().exact().unwrap_or(0) as usize;
        if size <= FREE_BYTES {
            return reply;
        }
        let own_share = charge.parsed.filter(|parsed| parsed.num_permits() >= size);
        charged(reply, self.reply_permit(size).or(own_share), hang_up).await
    }
}

async fn charged(reply: Response, permit: Option<OwnedSemaphorePermit>, hang_up: &CancellationToken) -> Response {
    let (head, body) = reply.into_parts();
    let bytes = match body.collect().await {
        Ok(collected) => collected.to_bytes(),
        Err(error) => return error_reply(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
    };
    let patience = if permit.is_some() { TRANSFER_TIMEOUT } else { OVERDRAFT_TIMEOUT };
    Response::from_parts(head, send_within(bytes, permit, patience, hang_up).into())
}
