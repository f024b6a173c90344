//! One connection to one broker.

use std::collections::HashMap;
use std::io;
use std::marker::PhantomData;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request, StrBytes, VersionRange};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use super::{ClientError, ClientOptions, text};
use crate::security::Stream;
use lowmark_proto::guard::decode_request;

/// The largest reply that is read. It also tells a Kafka reply from text or a TLS record.
const MAX_REPLY_BYTES: usize = 256 << 20;

/// Stands for a request that was sent. Replies must be received in the order of their requests.
#[derive(Debug)]
pub struct Ticket<R> {
    correlation_id: i32,
    version: i16,
    request: PhantomData<fn() -> R>,
}

/// After an error other than a broker's error code, or a call that was cancelled, drop it and connect again.
#[derive(Debug)]
pub struct Connection {
    stream: BufReader<Stream>,
    address: String,
    client_id: StrBytes,
    timeout: Duration,
    versions: HashMap<i16, VersionRange>,
    last_correlation_id: i32,
}

impl Connection {
    /// Connects to `HOST:PORT`, learns the broker's versions and logs in.
    pub async fn connect(address: &str, options: &ClientOptions) -> Result<Self, ClientError> {
        let stream = timeout(options.timeout, options.security.connect(address, None))
            .await
            .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
            .map_err(|cause| ClientError::Connect { address: address.to_owned(), cause })?;
        let mut connection = Self {
            stream: BufReader::new(stream),
            address: address.to_owned(),
            client_id: text(&options.client_id),
            timeout: options.timeout,
            versions: HashMap::new(),
            last_correlation_id: 0,
        };
        // Every broker understands version 0, and the later ones add nothing that is needed here.
        let reply = connection.call_at(0, &ApiVersionsRequest::default()).await?;
        ClientError::check(reply.error_code, None)?;
        let ranges = reply.api_keys.iter();
        connection.versions =
            ranges.map(|api| (api.api_key, VersionRange { min: api.min_version, max: api.max_version })).collect();
        if let Some(credentials) = &options.security.credentials {
            let (exchange, token) = crate::security::ClientExchange::begin(credentials);
            connection.log_in(credentials.mechanism, exchange, token).await?;
        }
        Ok(connection)
    }

    /// How long each later send and receive may take.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// The versions of `R` that both sides know; `None` if there are none.
    pub fn versions_of<R: Request>(&self) -> Option<VersionRange> {
        Some(self.versions.get(&R::KEY)?.intersect(&R::VERSIONS)).filter(|common| !common.is_empty())
    }

    /// The highest version of `R` that both sides know.
    pub fn version_of<R: Request>(&self) -> Result<i16, ClientError> {
        self.version_up_to::<R>(i16::MAX)
    }

    pub fn version_up_to<R: Request>(&self, cap: i16) -> Result<i16, ClientError> {
        let common = self.versions_of::<R>().filter(|common| common.min <= cap);
        common.map(|common| common.max.min(cap)).ok_or_else(|| ClientError::Unsupported {
            api: ApiKey::try_from(R::KEY).map_or_else(|_| R::KEY.to_string(), |api| format!("{api:?}")),
        })
    }

    /// Calls at the highest common version. Error codes inside the reply are the caller's to check.
    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, ClientError> {
        self.call_up_to(i16::MAX, request).await
    }

    pub async fn call_up_to<R: Request>(&mut self, cap: i16, request: &R) -> Result<R::Response, ClientError> {
        self.call_at(self.version_up_to::<R>(cap)?, request).await
    }

    /// Calls at `version`, whether or not the broker lists it.
    pub async fn call_at<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response, ClientError> {
        let ticket = self.send(version, request).await?;
        self.receive(ticket).await
    }

    /// Sends without waiting for the reply. Drop the ticket of a request that gets none (`acks=0`).
    pub async fn send<R: Request>(&mut self, version: i16, request: &R) -> Result<Ticket<R>, ClientError> {
        self.last_correlation_id = self.last_correlation_id.wrapping_add(1);
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.last_correlation_id)
            .with_client_id(Some(self.client_id.clone()));
        let capacity = request.compute_size(version).unwrap_or(0) + self.client_id.len() + 16;
        let mut frame = BytesMut::with_capacity(capacity);
        frame.put_u32(0);
        header
            .encode(&mut frame, R::header_version(version))
            .and_then(|()| request.encode(&mut frame, version))
            .map_err(|error| ClientError::Encode(error.to_string()))?;
        self.write_frame(frame).await?;
        Ok(Ticket { correlation_id: self.last_correlation_id, version, request: PhantomData })
    }

    pub async fn receive<R: Request>(&mut self, ticket: Ticket<R>) -> Result<R::Response, ClientError> {
        let mut frame = self.read_frame().await?;
        let header: ResponseHeader = decode_request(&mut frame, R::Response::header_version(ticket.version))?;
        if header.correlation_id != ticket.correlation_id {
            let (got, expected) = (header.correlation_id, ticket.correlation_id);
            return Err(ClientError::malformed(format!("it answers request {got}, not request {expected}")));
        }
        // A broker refuses a version of ApiVersions in the layout of version 0.
        let is_refusal = R::KEY == ApiKey::ApiVersions as i16
            && frame.starts_with(&ResponseError::UnsupportedVersion.code().to_be_bytes());
        Ok(decode_request(&mut frame, if is_refusal { 0 } else { ticket.version })?)
    }

    /// Fills in the size, for which `frame` begins with four spare bytes, and sends it.
    pub(super) async fn write_frame(&mut self, mut frame: BytesMut) -> Result<(), ClientError> {
        let size = i32::try_from(frame.len() - 4).map_err(|_| ClientError::Encode("it is above 2 GiB".into()))?;
        frame[..4].copy_from_slice(&size.to_be_bytes());
        let write = async {
            self.stream.write_all(&frame).await?;
            self.stream.flush().await
        };
        let outcome = timeout(self.timeout, write).await;
        self.explain(outcome.ok())
    }

    pub(super) async fn read_frame(&mut self) -> Result<Bytes, ClientError> {
        let read = async {
            let size = self.stream.read_u32().await? as usize;
            if size > MAX_REPLY_BYTES {
                let cause = "the reply is not Kafka's; check the port and security.protocol";
                return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
            }
            let mut frame = BytesMut::with_capacity(size).limit(size);
            while frame.has_remaining_mut() {
                if self.stream.read_buf(&mut frame).await? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            }
            Ok(frame.into_inner().freeze())
        };
        let outcome = timeout(self.timeout, read).await;
        self.explain(outcome.ok())
    }

    /// `None` stands for a timeout.
    fn explain<T>(&self, outcome: Option<io::Result<T>>) -> Result<T, ClientError> {
        match outcome {
            Some(Ok(value)) => Ok(value),
            Some(Err(cause)) => Err(ClientError::Disconnected { address: self.address.clone(), cause }),
            None => Err(ClientError::TimedOut { address: self.address.clone(), timeout: self.timeout }),
        }
    }
}
