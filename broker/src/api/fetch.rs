//! Fetch. There are no sessions: every reply has session id 0 and lists every partition asked for.
//!
//! v12 brings the check for a diverged log, v13 topic ids in place of names, v16 the new leader's address.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint, PartitionData,
};
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use lowmark_cluster::{Isolation, PartitionError, PollLimits, Records, Served, Target, Want};
use lowmark_records::KafkaOffset;
use uuid::Uuid;

use super::context::set_frame_size;
use super::topic_ref::TopicRef;
use super::{Context, decode};
use crate::connection::{Closed, Reply};

pub(super) const VERSIONS: RangeInclusive<i16> = 4..=18;
const FLEXIBLE_FROM: i16 = 12;
const TOPIC_IDS_FROM: i16 = 13;

/// Stands in for a partition's records while the reply is encoded, so that they need not pass through memory. It is
/// random so that no topic name or offset in the reply can imitate it.
static PLACEHOLDER: LazyLock<[u8; 16]> = LazyLock::new(|| Uuid::new_v4().into_bytes());

pub(super) fn isolation(level: i8) -> Isolation {
    if level == 1 { Isolation::Committed } else { Isolation::Uncommitted }
}

fn failed(error: &PartitionError, version: i16, real_bounds: bool) -> PartitionData {
    let mut data = PartitionData::default().with_high_watermark(-1).with_aborted_transactions(None);
    data.error_code = super::storage_error_for(error.code(), version >= 6).code();
    if let Some(leader) = error.leader_hint().filter(|_| version >= FLEXIBLE_FROM) {
        let broker = leader.broker.unwrap_or(-1).into();
        data.current_leader = LeaderIdAndEpoch::default().with_leader_id(broker).with_leader_epoch(leader.epoch);
    }
    match error {
        PartitionError::OutOfRange(range) if real_bounds => data
            .with_log_start_offset(range.start.0)
            .with_high_watermark(range.end.0)
            .with_last_stable_offset(range.end.0),
        _ => data,
    }
}

fn served(served: &Served, isolation: Isolation) -> PartitionData {
    let aborted = served.aborted.iter().map(|aborted| {
        AbortedTransaction::default()
            .with_producer_id(aborted.producer_id.into())
            .with_first_offset(aborted.first_offset.0)
    });
    let mut data = PartitionData::default()
        .with_high_watermark(served.bounds.high_watermark.0)
        .with_last_stable_offset(served.bounds.last_stable.0)
        .with_log_start_offset(served.bounds.start.0)
        .with_aborted_transactions((isolation == Isolation::Committed).then(|| aborted.collect()));
    if let Some(diverged) = served.diverged {
        data.diverging_epoch =
            EpochEndOffset::default().with_epoch(diverged.epoch).with_end_offset(diverged.end_offset.0);
    }
    if served.records.size_bytes() > 0 {
        data.records = Some(Bytes::from_static(&*PLACEHOLDER));
    }
    data
}

/// Puts each of `records`, with its real length, where the encoded reply has a placeholder.
fn splice(reply: Reply, records: Vec<Records>, flexible: bool) -> Result<Reply, Closed> {
    let mut spliced = Reply { bytes: Vec::with_capacity(reply.bytes.len()), records: Vec::new(), ..reply };
    let (mut rest, mut record_bytes) = (&reply.bytes[..], 0);
    for records in records {
        let at = memchr::memmem::find(rest, &*PLACEHOLDER).expect("each partition with records has a placeholder");
        let size = records.size_bytes();
        if flexible {
            spliced.bytes.extend_from_slice(&rest[..at - 1]);
            let mut varint = size + 1;
            while varint > 0x7f {
                spliced.bytes.push(varint as u8 | 0x80);
                varint >>= 7;
            }
            spliced.bytes.push(varint as u8);
        } else {
            spliced.bytes.extend_from_slice(&rest[..at - 4]);
            spliced.bytes.extend((size as u32).to_be_bytes());
        }
        spliced.records.push((spliced.bytes.len(), records));
        record_bytes += size;
        rest = &rest[at + PLACEHOLDER.len()..];
    }
    spliced.bytes.extend_from_slice(rest);
    set_frame_size(&mut spliced, record_bytes)?;
    Ok(spliced)
}

/// An error for the request as a whole. Kafka has only these at the top level.
fn session_error(request: &FetchRequest, injected: Option<ResponseError>, version: i16) -> Option<ResponseError> {
    use ResponseError::{FetchSessionIdNotFound, FetchSessionTopicIdError, InvalidFetchSessionEpoch};
    match injected {
        Some(FetchSessionIdNotFound | InvalidFetchSessionEpoch | FetchSessionTopicIdError) if version >= 7 => injected,
        _ => (!matches!(request.session_epoch, -1 | 0)).then_some(FetchSessionIdNotFound),
    }
}

async fn read(cx: &Context<'_>, request: &FetchRequest, topics: &[TopicRef]) -> Vec<Result<Served, PartitionError>> {
    let asked =
        request.topics.iter().zip(topics).flat_map(|(asked, topic)| asked.partitions.iter().map(move |p| (topic, p)));
    let wants = asked.enumerate().map(|(index, (topic, asked))| Want {
        partition: topic.partition(&cx.call, index),
        offset: KafkaOffset(asked.fetch_offset),
        max_bytes: asked.partition_max_bytes.max(0) as usize,
        access: cx.access(asked.current_leader_epoch),
        last_fetched_epoch: (asked.last_fetched_epoch != -1).then_some(asked.last_fetched_epoch),
    });
    let max_bytes = (request.max_bytes.max(0) as usize).min(cx.cluster.config().max_fetch_bytes);
    let limits = PollLimits {
        min_bytes: (request.min_bytes.max(0) as usize).min(max_bytes),
        max_bytes,
        max_wait: Duration::from_millis(request.max_wait_ms.max(0) as u64),
        isolation: isolation(request.isolation_level),
    };
    cx.cluster.poll(&wants.collect::<Vec<_>>(), limits, &cx.call).await
}

pub(super) async fn serve(mut cx: Context<'_>, body: Bytes) -> Result<Reply, Closed> {
    let request: FetchRequest = decode(&cx, body)?;
    let (version, by_id) = (cx.version, cx.version >= TOPIC_IDS_FROM);
    let find = |name, id| TopicRef::find(&cx.door.cluster, name, by_id.then_some(id));
    let topics: Vec<_> = request.topics.iter().map(|topic| find(&topic.topic, topic.topic_id)).collect();
    let targets = request.topics.iter().zip(&topics).flat_map(|(asked, topic)| {
        asked
            .partitions
            .iter()
            .map(|asked| Target::partition(topic.name.clone(), asked.partition, Some(asked.fetch_offset)))
    });
    cx.before(targets.collect()).await?;
    if let Some(error) = session_error(&request, cx.call.injected(), version) {
        cx.note_errors([error.code()]);
        cx.after().await?;
        return cx
            .reply(&FetchResponse::default().with_error_code(error.code()).with_throttle_time_ms(cx.throttle_ms()));
    }

    let results = read(&cx, &request, &topics).await;
    let mut errors = Vec::with_capacity(results.len());
    for (target, result) in cx.call.targets.iter_mut().zip(results) {
        target.error = result.as_ref().err().map(PartitionError::code);
        errors.push(result.map(|found| target.served = Some(found)).err());
    }
    cx.after().await?;

    let (isolation, real_bounds) = (isolation(request.isolation_level), cx.cluster.config().real_error_bounds);
    let mut response = FetchResponse::default().with_throttle_time_ms(cx.throttle_ms());
    let (mut records, mut new_leaders) = (Vec::new(), BTreeSet::new());
    let mut outcomes = cx.call.targets.iter().zip(errors);
    for asked in request.topics {
        let partitions = outcomes.by_ref().take(asked.partitions.len()).map(|(target, error)| {
            let data = match (&target.served, error) {
                (Some(found), _) => {
                    records.extend((found.records.size_bytes() > 0).then(|| found.records.clone()));
                    served(found, isolation)
                }
                (None, error) => {
                    let error = error.unwrap_or(PartitionError::Unknown);
                    new_leaders.extend(error.leader_hint().and_then(|leader| leader.broker).filter(|_| version >= 16));
                    failed(&error, version, real_bounds)
                }
            };
            data.with_partition_index(target.partition.unwrap_or(-1))
        });
        let answer = FetchableTopicResponse::default().with_partitions(partitions.collect());
        response.responses.push(answer.with_topic(asked.topic).with_topic_id(asked.topic_id));
    }
    response.node_endpoints.extend(new_leaders.into_iter().map(|broker| {
        let (host, port) = cx.endpoint(broker);
        NodeEndpoint::default().with_node_id(broker.into()).with_host(host).with_port(port)
    }));
    let reply = cx.reply(&response)?;
    if records.is_empty() { Ok(reply) } else { splice(reply, records, version >= FLEXIBLE_FROM) }
}
