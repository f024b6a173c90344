//! Fetch. Without a Kafka version to play there are no sessions: every reply lists every partition asked for.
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
use lowmark_cluster::{Isolation, Named, Operation, PartitionError, PartitionFetch, PollLimits, Records, Served};
use lowmark_records::{KafkaOffset, put_unsigned_varint};
use memchr::memmem::Finder;
use uuid::Uuid;

use super::context::{partition_of, set_frame_size};
use super::repeats::keep_last_mentions;
use super::{Api, Context, Declaration, Exchange, Key, Parts, Report};
use crate::connection::{Closed, Reply};

const FLEXIBLE_FROM: i16 = 12;
const TOPIC_IDS_FROM: i16 = 13;

/// Stands in for a partition's records while the reply is encoded, so that they need not pass through memory. It is
/// random so that no topic name or offset in the reply can imitate it.
static PLACEHOLDER: LazyLock<[u8; 16]> = LazyLock::new(|| Uuid::new_v4().into_bytes());
static PLACEHOLDER_FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(&*PLACEHOLDER));

pub(super) fn isolation(level: i8) -> Isolation {
    if level == 1 { Isolation::Committed } else { Isolation::Uncommitted }
}

fn refused(error: ResponseError, version: i16) -> PartitionData {
    use ResponseError::{TopicAuthorizationFailed, UnknownTopicId, UnknownTopicOrPartition};
    let is_unread = matches!(error, UnknownTopicOrPartition | UnknownTopicId | TopicAuthorizationFailed);
    let data = PartitionData::default().with_high_watermark(-1).with_aborted_transactions(is_unread.then(Vec::new));
    data.with_error_code(super::storage_error_for(error, version >= 6).code())
}

fn failed(error: &PartitionError, version: i16, real_bounds: bool) -> PartitionData {
    let mut data = refused(error.code(), version);
    if version >= FLEXIBLE_FROM
        && let Some(leader) = error.leader_hint()
    {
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

fn fill_in(data: &mut PartitionData, served: &Served, isolation: Option<Isolation>) {
    let aborted = served.aborted.iter().map(|aborted| {
        AbortedTransaction::default()
            .with_producer_id(aborted.producer_id.into())
            .with_first_offset(aborted.first_offset.0)
    });
    data.high_watermark = served.bounds.high_watermark.0;
    data.last_stable_offset = served.bounds.last_stable.0;
    data.log_start_offset = served.bounds.start.0;
    data.aborted_transactions = (isolation == Some(Isolation::Committed)).then(|| aborted.collect());
    if let Some(diverged) = served.diverged {
        data.diverging_epoch =
            EpochEndOffset::default().with_epoch(diverged.epoch).with_end_offset(diverged.end_offset.0);
    }
    if served.records.size_bytes() > 0 {
        data.records = Some(Bytes::from_static(&*PLACEHOLDER));
    }
}

/// Puts each of `records`, with its real length, where the encoded reply has a placeholder.
fn splice(reply: Reply, records: &[Records], flexible: bool) -> Result<Reply, Closed> {
    let mut spliced = Reply { bytes: Vec::with_capacity(reply.bytes.len()), records: Vec::new(), ..reply };
    let (mut rest, mut record_bytes) = (&reply.bytes[..], 0);
    for records in records {
        let at = PLACEHOLDER_FINDER.find(rest).expect("each partition with records has a placeholder");
        let size = records.size_bytes();
        if flexible {
            spliced.bytes.extend_from_slice(&rest[..at - 1]);
            put_unsigned_varint(&mut spliced.bytes, size as u64 + 1);
        } else {
            spliced.bytes.extend_from_slice(&rest[..at - 4]);
            spliced.bytes.extend((size as u32).to_be_bytes());
        }
        spliced.records.push((spliced.bytes.len(), records.clone()));
        record_bytes += size;
        rest = &rest[at + PLACEHOLDER.len()..];
    }
    spliced.bytes.extend_from_slice(rest);
    set_frame_size(&mut spliced, record_bytes)?;
    Ok(spliced)
}

/// Kafka has only these errors at the top level.
fn concerns_session(error: ResponseError) -> bool {
    use ResponseError::{FetchSessionIdNotFound, FetchSessionTopicIdError, InvalidFetchSessionEpoch};
    matches!(error, FetchSessionIdNotFound | InvalidFetchSessionEpoch | FetchSessionTopicIdError)
}

/// Kafka trips over a negative limit once there are records to read. The request's own is 0 after its first partition.
fn refuse_negative_sizes(request: &FetchRequest, fetches: &mut [PartitionFetch]) {
    let asked = request.topics.iter().flat_map(|topic| &topic.partitions);
    let mut request_limit = request.max_bytes;
    for (asked, fetch) in asked.zip(fetches) {
        let Ok(partition) = &fetch.partition else { continue };
        let gets_to_read = || {
            partition.check_access(fetch.access).is_ok()
                && fetch.last_fetched_epoch.is_none_or(|epoch| epoch == partition.leader().epoch)
        };
        if asked.partition_max_bytes.min(request_limit) < 0 && gets_to_read() {
            let bounds = partition.bounds();
            if (bounds.start..bounds.limit(isolation(request.isolation_level))).contains(&fetch.offset) {
                fetch.partition = Err(PartitionError::NegativeFetchSize);
            }
        }
        request_limit = request_limit.max(0);
    }
}

async fn read(cx: &Context<'_>, request: &FetchRequest, redirects: bool) -> Vec<Result<Served, PartitionError>> {
    let mut fetches = Vec::with_capacity(cx.call.resources.len());
    for asked in &request.topics {
        let topic = cx.topic(&asked.topic, (cx.version >= TOPIC_IDS_FROM).then_some(asked.topic_id));
        fetches.extend(asked.partitions.iter().map(|asked| PartitionFetch {
            partition: partition_of(&topic, asked.partition),
            offset: KafkaOffset(asked.fetch_offset),
            max_bytes: asked.partition_max_bytes.max(0) as usize,
            access: cx.fetch_access(asked.current_leader_epoch.max(-1)),
            last_fetched_epoch: (asked.last_fetched_epoch != -1).then_some(asked.last_fetched_epoch),
        }));
    }
    if cx.parses_as_kafka() {
        refuse_negative_sizes(request, &mut fetches);
    }
    let max_bytes =
        (request.max_bytes.max(0) as usize).min(cx.cluster.config().max_fetch_bytes).min(cx.max_fetch_bytes());
    // An injected error ends the wait as a real one would. A partition that an ACL denies does not.
    let has_injected_error = cx.call.resources.iter().any(|resource| resource.refusal.and(resource.fault).is_some());
    let max_wait_ms = if has_injected_error || redirects || cx.is_over_budget { 0 } else { request.max_wait_ms.max(0) };
    let limits = PollLimits {
        min_bytes: (request.min_bytes.max(0) as usize).min(max_bytes),
        max_bytes,
        max_wait: Duration::from_millis(max_wait_ms as u64),
        isolation: isolation(request.isolation_level),
    };
    cx.cluster.poll(&fetches, limits, &cx.call).await
}

fn respond(request: &FetchRequest, mut answers: impl Iterator<Item = PartitionData>) -> FetchResponse {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut answers);
        let partitions = partitions.map(|(asked, answer)| answer.with_partition_index(asked.partition));
        FetchableTopicResponse::default()
            .with_partitions(partitions.collect())
            .with_topic(topic.topic.clone())
            .with_topic_id(topic.topic_id)
    });
    FetchResponse::default().with_responses(topics.collect())
}

fn key(topic: &FetchableTopicResponse) -> Key<'_> {
    Key::topic(&topic.topic).or_id(topic.topic_id)
}

/// Kafka answers a throttled fetch with no partitions at all. Programs that set a `throttle` rule and ask for no Kafka
/// version expect their partitions in every reply, so those stay, without their records.
fn withhold_records(response: &mut FetchResponse, exchange: &mut Exchange) {
    if exchange.call.effects.is_over_quota || exchange.cluster.config().profile().has_incremental_fetches {
        response.responses.clear();
    }
    for served in exchange.call.resources.iter_mut().filter_map(|resource| resource.served.as_mut()) {
        served.records = Records::Stored(Vec::new());
        served.aborted.clear();
    }
}

impl Api for FetchRequest {
    const VERSIONS: RangeInclusive<i16> = 4..=18;
    const NAMES: &'static [Named] = &[Named::Partition, Named::Records];

    fn drop_repeats(&mut self) {
        keep_last_mentions(
            &mut self.topics,
            |topic| (topic.topic.clone(), topic.topic_id),
            |topic| &mut topic.partitions,
            |asked| asked.partition,
        );
    }

    fn widen(&mut self, cx: &mut Context<'_>) -> Result<(), ResponseError> {
        let sessions = &cx.server.fetch_sessions;
        let slots = if cx.server.versions.profile.has_incremental_fetches {
            cx.cluster.config().max_incremental_fetch_session_cache_slots
        } else {
            0
        };
        let session = sessions.widen(cx.session.broker, self, cx.version >= TOPIC_IDS_FROM, slots)?;
        cx.fetch_session = session.map(|session| (sessions.clone(), session));
        Ok(())
    }

    fn declare(&self, call: &mut Declaration<'_>) {
        call.call.details.isolation = Some(isolation(self.isolation_level));
        for asked in &self.topics {
            let topic = call.topic(&asked.topic, asked.topic_id, Operation::Read);
            for asked in &asked.partitions {
                call.add(topic.partition(asked.partition, Some(asked.fetch_offset)));
            }
        }
    }

    /// What was read stays in the call, where rules may change it, until [`Self::finish`].
    async fn handle(self, cx: &mut Context<'_>) -> FetchResponse {
        let version = cx.version;
        // Kafka trips when it compares one such partition's topic with the next one's.
        let mut nameless =
            self.topics.iter().filter(|topic| topic.topic_id.is_nil()).flat_map(|topic| &topic.partitions);
        if cx.parses_as_kafka() && version >= TOPIC_IDS_FROM && nameless.nth(1).is_some() {
            return FetchResponse::default().with_error_code(ResponseError::UnknownServerError.code());
        }
        let read_replicas = cx.preferred_read_replicas(&self.rack_id);
        let results = read(cx, &self, !read_replicas.is_empty()).await;
        let real_bounds = results.iter().any(Result::is_err) && cx.cluster.config().real_error_bounds;
        let mut new_leaders = BTreeSet::new();
        let mut answers = Vec::with_capacity(results.len());
        for (resource, result) in cx.call.allowed().zip(results) {
            match result {
                Ok(mut served) => {
                    let replica = read_replicas.get(&(resource.name.clone(), resource.partition));
                    if replica.is_some() {
                        served.records = Records::Stored(Vec::new());
                        served.next = KafkaOffset(resource.offset.unwrap_or_default());
                    }
                    resource.served = Some(served);
                    answers.push(
                        PartitionData::default().with_preferred_read_replica(replica.map_or(-1, |&id| id).into()),
                    );
                }
                Err(error) => {
                    new_leaders.extend(error.leader_hint().and_then(|leader| leader.broker));
                    answers.push(failed(&error, version, real_bounds));
                }
            }
        }
        let mut response = respond(&self, answers.into_iter());
        if version >= 16 {
            response.node_endpoints.extend(new_leaders.into_iter().map(|broker| {
                let (host, port) = cx.endpoint(broker);
                NodeEndpoint::default().with_node_id(broker.into()).with_host(host).with_port(port)
            }));
        }
        response
    }

    fn refuse(self, version: i16, error: ResponseError) -> FetchResponse {
        if version >= 7 && concerns_session(error) {
            return FetchResponse::default().with_error_code(error.code());
        }
        respond(&self, std::iter::repeat(refused(error, version)))
    }

    fn report(response: &FetchResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
        for topic in &response.responses {
            for data in &topic.partitions {
                report.resource(key(topic).partition(data.partition_index), data.error_code);
            }
        }
    }

    fn split(&mut self, mut keep: impl FnMut(Key<'_>) -> bool) -> bool {
        self.topics.retain_mut(|topic| {
            let key = Key::topic(&topic.topic).or_id(topic.topic_id);
            topic.partitions.retain(|asked| keep(key.partition(asked.partition)));
            !topic.partitions.is_empty()
        });
        true
    }

    fn merge(response: &mut FetchResponse, refused: FetchResponse, parts: &mut Parts<'_>) {
        if refused.error_code != 0 {
            *response = refused;
        } else if response.error_code == 0 {
            parts.merge_topics(
                &mut response.responses,
                refused.responses,
                None,
                key,
                |topic| &mut topic.partitions,
                |data| data.partition_index,
            );
        }
    }

    fn finish(response: &mut FetchResponse, exchange: &mut Exchange) {
        if response.throttle_time_ms > 0 {
            withhold_records(response, exchange);
        }
        let is_empty = response.responses.is_empty();
        let call = &mut exchange.call;
        for resource in call.resources.iter_mut().filter(|resource| is_empty || resource.error.is_some()) {
            resource.served = None;
        }
        let mut parts = Parts::new(&call.resources);
        let mut records = Vec::new();
        for topic in &mut response.responses {
            let key = Key::topic(&topic.topic).or_id(topic.topic_id);
            for data in &mut topic.partitions {
                let position = parts.position(key.partition(data.partition_index));
                let Some(served) = position.and_then(|position| call.resources[position].served.as_ref()) else {
                    continue;
                };
                fill_in(data, served, call.details.isolation);
                if served.records.size_bytes() > 0 {
                    records.push(served.records.clone());
                }
            }
        }
        exchange.records = records;
        if let Some((sessions, session)) = &exchange.fetch_session {
            sessions.narrow(*session, response);
        }
    }

    fn write_reply(exchange: &Exchange, response: &FetchResponse) -> Result<Reply, Closed> {
        let reply = exchange.reply(response)?;
        if exchange.records.is_empty() {
            Ok(reply)
        } else {
            splice(reply, &exchange.records, exchange.version >= FLEXIBLE_FROM)
        }
    }
}
