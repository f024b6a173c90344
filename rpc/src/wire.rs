//! gRPC's framing: a request's one message in, and replies and their trailers out.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::{Buf, Bytes};
use futures_util::{Stream, StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use lowmark_net::http::CallBudget;
use lowmark_proto::guard::MAX_ARRAY_ELEMENTS;
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use tokio::sync::OwnedSemaphorePermit;
use tonic::Status;

/// A flag for compression, and the message's length.
pub(crate) const PREFIX_BYTES: usize = 5;
/// The largest request.
const MAX_REQUEST_BYTES: usize = 32 << 20;
/// About what a record, a header or a config takes once decoded.
const ELEMENT_BYTES: usize = 128;
/// How long a request may take to arrive.
const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(60);
/// The field numbers of what a request can repeat: its records or configs, and within a record its headers.
const REPEATED_FIELDS: [u32; 2] = [3, 5];

/// Reads one call's request, and holds its memory in the budget until it is dropped.
pub(crate) struct RequestReader {
    budget: CallBudget,
    permits: Vec<OwnedSemaphorePermit>,
}

impl RequestReader {
    pub(crate) fn new(budget: CallBudget) -> Self {
        Self { budget, permits: Vec::new() }
    }

    pub(crate) async fn read<M: Message + Default>(&mut self, body: Body) -> Result<M, Status> {
        let late = |_| Status::deadline_exceeded("the request took too long to arrive");
        let message = tokio::time::timeout(ARRIVAL_TIMEOUT, self.receive(body)).await.map_err(late)??;
        // Two bytes on the wire can become a hundred in memory.
        let elements = count_elements(&message, &REPEATED_FIELDS);
        if elements > MAX_ARRAY_ELEMENTS {
            let problem = format!("a request may hold {MAX_ARRAY_ELEMENTS} records, headers and configs in all");
            return Err(Status::resource_exhausted(problem));
        }
        self.permits.push(self.budget.take(elements * ELEMENT_BYTES)?);
        M::decode(message).map_err(|error| Status::internal(error.to_string()))
    }

    async fn receive(&mut self, body: Body) -> Result<Bytes, Status> {
        let mut chunks = body.into_data_stream();
        let mut bytes = Vec::new();
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| Status::cancelled(error.to_string()))?;
            let size = bytes.len() + chunk.len();
            if size > bytes.capacity() {
                let whole = PREFIX_BYTES + stated_length(&bytes).unwrap_or(0);
                let capacity = (bytes.capacity() * 2).min(whole).max(size);
                self.permits.push(self.budget.take(capacity - bytes.capacity())?);
                bytes.reserve_exact(capacity - bytes.len());
            }
            bytes.extend_from_slice(&chunk);
            if stated_length(&bytes).unwrap_or(0).max(size.saturating_sub(PREFIX_BYTES)) > MAX_REQUEST_BYTES {
                return Err(Status::resource_exhausted(format!("the request is above {MAX_REQUEST_BYTES} bytes")));
            }
            if stated_length(&bytes).is_some_and(|length| PREFIX_BYTES + length < size) {
                break;
            }
        }
        if stated_length(&bytes).is_none_or(|length| PREFIX_BYTES + length != bytes.len()) {
            return Err(Status::internal("the request is not exactly one gRPC message"));
        }
        if bytes[0] != 0 {
            return Err(Status::unimplemented("compressed requests are not supported"));
        }
        Ok(Bytes::from(bytes).slice(PREFIX_BYTES..))
    }
}

fn stated_length(bytes: &[u8]) -> Option<usize> {
    bytes.get(1..PREFIX_BYTES).map(|mut length| length.get_u32() as usize)
}

/// Counts the fields numbered `path[0]`, and those further down `path` inside them, as far as `message` is well-formed.
fn count_elements(mut message: &[u8], path: &[u32]) -> usize {
    let mut count = 0;
    while !path.is_empty() && !message.is_empty() && count <= MAX_ARRAY_ELEMENTS {
        let Ok((number, kind)) = decode_key(&mut message) else { break };
        if (number, kind) == (path[0], WireType::LengthDelimited) {
            let Ok(length) = decode_varint(&mut message) else { break };
            let Some(element) = message.split_off(..length as usize) else { break };
            count += 1 + count_elements(element, &path[1..]);
        } else if skip_field(kind, number, &mut message, DecodeContext::default()).is_err() {
            break;
        }
    }
    count
}

/// Appends `rest` to a message that began with [`PREFIX_BYTES`] spare bytes, and fills those in.
pub(crate) fn finish_frame(mut bytes: Vec<u8>, rest: &impl Message) -> Bytes {
    rest.encode_raw(&mut bytes);
    let length = (bytes.len() - PREFIX_BYTES) as u32;
    bytes[1..PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
    bytes.into()
}

pub(crate) fn frame(message: &impl Message) -> Bytes {
    finish_frame(vec![0; PREFIX_BYTES], message)
}

/// Sends framed replies until they end or one fails. The next is asked for only when the client has room for it.
pub(crate) fn stream(replies: impl Stream<Item = Result<Bytes, Status>> + Send + 'static) -> Response {
    let frames = stream::unfold(Some(Box::pin(replies)), |replies| async {
        let mut replies = replies?;
        let (frame, rest) = match replies.next().await.unwrap_or_else(|| Err(Status::ok(""))) {
            Ok(reply) => (Frame::data(reply), Some(replies)),
            Err(status) => {
                let mut trailers = HeaderMap::new();
                // The text is percent-encoded and the details are base64, so every value is valid.
                let _ = status.add_header(&mut trailers);
                (Frame::trailers(trailers), None)
            }
        };
        Some((Ok::<_, Infallible>(frame), rest))
    });
    ([(CONTENT_TYPE, "application/grpc")], Body::new(StreamBody::new(frames.fuse()))).into_response()
}
