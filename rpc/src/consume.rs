//! `Consume` and `Subscribe`, which is `Consume` over and over.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, stream};
use lowmark_cluster::{
    ApiSpec, Cluster, Isolation, OffsetOutOfRange, Operation, Partition, PartitionError, PartitionFetch, PollLimits,
    Resource, Served, rpc_methods,
};
use lowmark_net::http::watch_sending;
use lowmark_proto::grpc::{ConsumeRequest, ConsumeResponse};
use lowmark_records::KafkaOffset;
use tonic::Status;

use crate::backlog::Backlog;
use crate::caller::{Caller, RpcCall};
use crate::encode::{Encoded, Encoding};
use crate::failure::Failure;
use crate::read_ahead::{READ_AHEAD_BYTES, ReadAhead};
use crate::wire::finish_frame;

/// Well within the 4 MiB that gRPC clients accept unless told otherwise.
const DEFAULT_REPLY_BYTES: usize = 1 << 20;
/// The most that `max_bytes` can ask for. A single larger record is still sent whole.
const MAX_REPLY_BYTES: usize = 32 << 20;
/// Stands for "without end" in a subscription: over three weeks.
const LONGEST_WAIT: Duration = Duration::from_millis(i32::MAX as u64);

/// A place in a partition, and how to read from it.
struct Cursor {
    api: ApiSpec,
    topic: Arc<str>,
    index: i32,
    /// Kept once found, so that a stream ends with its topic and does not carry on in a namesake.
    partition: Option<Arc<Partition>>,
    offset: KafkaOffset,
    limits: PollLimits,
    backlog: Backlog,
    read_ahead: ReadAhead,
}

pub(crate) async fn consume(
    caller: &Caller,
    backlog: &Backlog,
    read_ahead: &ReadAhead,
    request: ConsumeRequest,
) -> Result<Bytes, Status> {
    let mut cursor = Cursor::new(rpc_methods::CONSUME, backlog, read_ahead, request)?;
    let reply = cursor.advance(caller).await?;
    if !READ_AHEAD_BYTES.contains(&reply.len()) {
        return Ok(reply);
    }
    // Begun any sooner, it would take a processor from the sending or the receiving.
    let (reply, is_sent) = watch_sending(reply, ());
    let cluster = caller.cluster.clone();
    caller.cluster.spawn(async move {
        let _ = is_sent.await;
        cursor.prepare_next(&cluster).await;
    });
    Ok(reply)
}

pub(crate) fn subscribe(
    caller: Caller,
    backlog: &Backlog,
    read_ahead: &ReadAhead,
    request: ConsumeRequest,
) -> Result<impl Stream<Item = Result<Bytes, Status>> + use<>, Status> {
    let mut cursor = Cursor::new(rpc_methods::SUBSCRIBE, backlog, read_ahead, request)?;
    if cursor.limits.max_wait.is_zero() {
        cursor.limits.max_wait = LONGEST_WAIT;
    }
    Ok(stream::try_unfold((caller, cursor), |(caller, mut cursor)| async {
        Ok(Some((cursor.advance(&caller).await?, (caller, cursor))))
    }))
}

impl Cursor {
    fn new(api: ApiSpec, backlog: &Backlog, read_ahead: &ReadAhead, request: ConsumeRequest) -> Result<Self, Status> {
        let max_bytes = match usize::try_from(request.max_bytes) {
            Ok(0) => DEFAULT_REPLY_BYTES,
            Ok(asked) => asked.min(MAX_REPLY_BYTES),
            Err(_) => return Err(Status::invalid_argument("max_bytes may not be negative")),
        };
        let limits = PollLimits {
            min_bytes: 1,
            max_bytes,
            max_wait: Duration::from_millis(request.max_wait_ms.try_into().unwrap_or(0)),
            isolation: if request.read_committed { Isolation::Committed } else { Isolation::Uncommitted },
        };
        let (topic, index, offset) = (request.topic.into(), request.partition, KafkaOffset(request.offset));
        Ok(Self {
            api,
            topic,
            index,
            partition: None,
            offset,
            limits,
            backlog: backlog.clone(),
            read_ahead: read_ahead.clone(),
        })
    }

    /// Reads one framed reply, and moves past it.
    async fn advance(&mut self, caller: &Caller) -> Result<Bytes, Status> {
        let resource = Resource::topic(self.topic.clone(), Operation::Read).partition(self.index, Some(self.offset.0));
        let mut call = caller.begin(self.api, resource);
        call.0.call.details.isolation = Some(self.limits.isolation);
        let outcome = self.read(&caller.cluster, &mut call).await;
        call.finish(outcome).await
    }

    async fn poll(&mut self, call: &mut RpcCall) -> Result<Arc<Partition>, Failure> {
        let partition = self.partition.clone().map_or_else(|| call.partition(), Ok)?;
        self.partition = Some(partition.clone());
        let fetch = PartitionFetch::new(partition.clone(), self.offset, self.backlog.allowance(self.limits.max_bytes));
        let served = call.0.cluster.poll(&[fetch], self.limits, &call.0.call).await.remove(0)?;
        call.resource().served = Some(served);
        Ok(partition)
    }

    async fn read(&mut self, cluster: &Cluster, call: &mut RpcCall) -> Result<Bytes, Failure> {
        let partition = call.run(async |call| self.poll(call).await).await?;
        let mut served = call.resource().served.clone().expect("rules may change a read, but leave it in place");

        // The reply keeps this first start, which is the one that admitted the offset.
        let start = served.bounds.start;
        let mut from = self.offset;
        let mut encoded = self.encode(cluster, &served, from).await?;
        while !encoded.has_records() && encoded.next > from {
            from = encoded.next;
            served = self.read_on(cluster, &partition, from).await?;
            encoded = self.encode(cluster, &served, from).await?;
        }
        self.offset = encoded.next;
        let rest = ConsumeResponse {
            records: Vec::new(),
            next_offset: encoded.next.0,
            start_offset: Some(start.0),
            high_watermark: served.bounds.high_watermark.0,
        };
        self.backlog.count(finish_frame(encoded.bytes, &rest)).map_err(Failure::OverBudget)
    }

    /// Looks further for a record, after batches that held only markers, aborted records or nothing.
    async fn read_on(&self, cluster: &Cluster, partition: &Partition, from: KafkaOffset) -> Result<Served, Failure> {
        tokio::task::yield_now().await;
        match cluster.read(partition, from, DEFAULT_REPLY_BYTES, self.limits.isolation).await {
            Err(PartitionError::OutOfRange(range)) => {
                Err(PartitionError::from(OffsetOutOfRange { requested: self.offset, ..range }).into())
            }
            outcome => Ok(outcome?),
        }
    }

    async fn encode(&self, cluster: &Cluster, served: &Served, from: KafkaOffset) -> Result<Encoded, Failure> {
        let encoding = Encoding::new(served, from, self.backlog.allowance(self.limits.max_bytes));
        match self.read_ahead.take(&encoding).await {
            Some(encoded) => Ok(encoded),
            None => encoding.run(cluster, &self.backlog).await,
        }
    }

    /// Prepares the reply to the call that a reader who is catching up makes next.
    async fn prepare_next(self, cluster: &Cluster) {
        let Some(partition) = &self.partition else { return };
        let max_bytes = self.backlog.allowance(self.limits.max_bytes);
        let Ok(served) = cluster.read(partition, self.offset, max_bytes, self.limits.isolation).await else { return };
        if served.records.size_bytes() > 0 {
            let encoding = Encoding::new(&served, self.offset, max_bytes);
            self.read_ahead.prepare(&encoding, encoding.clone().run(cluster, &self.backlog)).await;
        }
    }
}
