//! ShareFetch (KIP-932): applies a member's acknowledgements, then locks more records for it.
//!
//! v2 can stop inside a batch, and can renew locks. A fetch ends as soon as any record is locked, whatever `min_bytes`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::share_fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::share_fetch_response::{
    AcquiredRecords, LeaderIdAndEpoch, NodeEndpoint, PartitionData, ShareFetchableTopicResponse,
};
use kafka_protocol::messages::{ShareFetchRequest, ShareFetchResponse};
use lowmark_cluster::Named;
use lowmark_groups::{PartitionId, Quota, Refusal};

use super::share_context::{acknowledgements, adapted_byte, code_and_message, declare, topic_key};
use super::{Api, Context, Declaration, Key, Parts, Report};
use crate::share::{CLOSE, Delivery, OPEN, SessionKey, SessionOwner, ShareLimits};

const RECORD_LIMIT_MODE: u8 = 1;
/// How many partitions that do not exist a session keeps, and reports in every reply.
const MAX_UNKNOWN_PARTITIONS: usize = 1000;

type Answers = BTreeMap<PartitionId, PartitionData>;

fn partitions(request: &ShareFetchRequest) -> impl Iterator<Item = (PartitionId, &FetchPartition)> {
    let topics = request.topics.iter();
    topics.flat_map(|topic| topic.partitions.iter().map(|asked| ((topic.topic_id, asked.partition_index), asked)))
}

/// A new session has nothing to forget.
fn forgotten(request: &ShareFetchRequest) -> BTreeSet<PartitionId> {
    let topics = request.forgotten_topics_data.iter().filter(|_| request.share_session_epoch != OPEN);
    topics.flat_map(|topic| topic.partitions.iter().map(|&index| (topic.topic_id, index))).collect()
}

fn is_renewal(request: &ShareFetchRequest, version: i16) -> bool {
    adapted_byte(&request.unknown_tagged_fields, version, 1) != 0
}

fn answer_for(answers: &mut Answers, id: PartitionId) -> &mut PartitionData {
    let empty = || PartitionData::default().with_partition_index(id.1).with_records(Some(Bytes::new()));
    answers.entry(id).or_insert_with(empty)
}

fn respond(answers: Answers) -> ShareFetchResponse {
    let mut response = ShareFetchResponse::default();
    for ((topic_id, _), answer) in answers {
        match response.responses.last_mut() {
            Some(topic) if topic.topic_id == topic_id => topic.partitions.push(answer),
            _ => {
                let topic = ShareFetchableTopicResponse::default().with_topic_id(topic_id);
                response.responses.push(topic.with_partitions(vec![answer]));
            }
        }
    }
    response
}

/// Checks the request against its session, and gives the session the partitions that the request names.
fn update_session(cx: &mut Context<'_>, request: &ShareFetchRequest, key: &SessionKey) -> Result<(), ResponseError> {
    let limits = [request.max_bytes, request.min_bytes, request.max_records, request.max_wait_ms];
    if is_renewal(request, cx.version) && limits != [0; 4] {
        return Err(ResponseError::InvalidRequest);
    }
    let sessions = &cx.server.share_sessions;
    if request.share_session_epoch == OPEN {
        if partitions(request).any(|(_, asked)| !asked.acknowledgement_batches.is_empty()) {
            return Err(ResponseError::InvalidRequest);
        }
        let connection = cx.call.client.connection;
        sessions.open(key, connection)?;
        let new_owner = || SessionOwner { sessions: sessions.clone(), connection, latest: key.clone() };
        cx.session.share_owner.get_or_insert_with(new_owner).latest = key.clone();
    } else {
        sessions.advance(key, request.share_session_epoch)?;
    }
    if request.share_session_epoch != CLOSE {
        // The call has the refused partitions too. The client counts those as part of its session.
        let named = cx.call.resources.iter().filter_map(|resource| Some((resource.topic_id, resource.partition?)));
        let exists =
            |&(id, index): &PartitionId| cx.cluster.topic_by_id(id).is_some_and(|it| it.partition(index).is_some());
        let kept = &named.collect::<BTreeSet<_>>() - &forgotten(request);
        let (mut kept, unknown): (Vec<_>, Vec<_>) = kept.into_iter().partition(exists);
        kept.extend(unknown.into_iter().take(MAX_UNKNOWN_PARTITIONS));
        sessions.set_partitions(key, kept, request.share_session_epoch == OPEN);
    }
    Ok(())
}

async fn fetch(
    cx: &Context<'_>,
    request: &ShareFetchRequest,
    key: &SessionKey,
) -> Vec<(PartitionId, Result<Option<Delivery>, Refusal>)> {
    let named: BTreeSet<_> = partitions(request).map(|(id, _)| id).collect();
    let mut ids: Vec<_> = named.difference(&forgotten(request)).copied().collect();
    if ids.is_empty() || request.max_records == 0 || request.max_bytes == 0 {
        let unknown = ids.into_iter().filter_map(|id| Some((id, Err(cx.share_reader(key).find_missing(id)?))));
        return unknown.collect();
    }
    // Each request begins at another partition, so that a busy one cannot starve the rest.
    let first = request.share_session_epoch as usize % ids.len();
    ids.rotate_left(first);
    let is_strict = adapted_byte(&request.unknown_tagged_fields, cx.version, 0) == RECORD_LIMIT_MODE;
    let limits = ShareLimits {
        quota: Quota { max_records: request.max_records.into(), batch_size: request.batch_size.into(), is_strict },
        max_bytes: usize::try_from(request.max_bytes).unwrap_or(0).min(cx.cluster.config().max_fetch_bytes),
        max_wait: Duration::from_millis(request.max_wait_ms.try_into().unwrap_or(0)),
    };
    let outcomes = cx.share_reader(key).poll(&ids, limits, || cx.cluster.note_parked(&cx.call)).await;
    ids.into_iter().zip(outcomes).collect()
}

/// Puts what was locked in the reply, and in the call for the journal and the quotas.
fn deliver(cx: &mut Context<'_>, answers: &mut Answers, mut deliveries: BTreeMap<PartitionId, Delivery>) {
    for resource in cx.call.allowed() {
        let id = (resource.topic_id, resource.partition.unwrap_or_default());
        let Some(Delivery { acquired, served }) = deliveries.remove(&id) else { continue };
        let answer = answer_for(answers, id);
        answer.records = served.records.load().ok();
        answer.acquired_records.extend(acquired.iter().map(|run| {
            AcquiredRecords::default()
                .with_first_offset(run.offsets.start)
                .with_last_offset(run.offsets.end - 1)
                .with_delivery_count(run.deliveries)
        }));
        resource.offset = acquired.first().map(|run| run.offsets.start);
        resource.offsets = resource.offset.map(|first| first..served.next.0);
        resource.served = Some(served);
    }
}

async fn serve(cx: &mut Context<'_>, request: &ShareFetchRequest) -> Result<ShareFetchResponse, ResponseError> {
    let key = cx.share_session(&request.group_id, &request.member_id)?;
    update_session(cx, request, &key)?;
    let is_renewal = is_renewal(request, cx.version);
    let acknowledging = partitions(request).filter(|(_, asked)| !asked.acknowledgement_batches.is_empty());
    let acknowledging = acknowledging.map(|(id, asked)| {
        let batches = asked.acknowledgement_batches.iter();
        (
            id,
            acknowledgements(
                batches.map(|it| (it.first_offset, it.last_offset, &it.acknowledge_types[..])),
                is_renewal,
            ),
        )
    });
    let (acknowledged, lock_duration_ms) = cx.acknowledge(&key, acknowledging.collect()).await;
    let mut answers = Answers::new();
    for (id, outcome) in acknowledged {
        let answer = answer_for(&mut answers, id);
        (answer.acknowledge_error_code, answer.acknowledge_error_message) = code_and_message(&outcome);
    }
    let mut deliveries = BTreeMap::new();
    if request.share_session_epoch == CLOSE {
        cx.server.share_sessions.close(&key).await;
    } else if !is_renewal {
        let fetched = fetch(cx, request, &key).await;
        let failures = fetched.iter().map(|(id, outcome)| (*id, outcome.is_err()));
        let listed = cx.server.share_sessions.note_failures(&key, failures);
        for (id, outcome) in fetched {
            if listed.contains(&id) || request.share_session_epoch == OPEN {
                let answer = answer_for(&mut answers, id);
                (answer.error_code, answer.error_message) = code_and_message(&outcome);
            }
            deliveries.extend(outcome.ok().flatten().map(|delivery| (id, delivery)));
        }
    }
    deliver(cx, &mut answers, deliveries);

    let mut new_leaders = BTreeSet::new();
    for (id, answer) in &mut answers {
        if let Some((broker, epoch)) = cx.new_leader(&key, *id) {
            answer.current_leader = LeaderIdAndEpoch::default().with_leader_id(broker).with_leader_epoch(epoch);
            new_leaders.insert(broker);
        }
    }
    let endpoints = new_leaders.into_iter().map(|broker| {
        let (host, port) = cx.endpoint(broker);
        NodeEndpoint::default().with_node_id(broker.into()).with_host(host).with_port(port)
    });
    Ok(respond(answers).with_acquisition_lock_timeout_ms(lock_duration_ms).with_node_endpoints(endpoints.collect()))
}

impl Api for ShareFetchRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=1;
    const NAMES: &'static [Named] = &[Named::Partition, Named::Group];

    /// Adds the session's partitions, so that ACLs, rules and the journal see all that are read.
    fn widen(&mut self, cx: &mut Context<'_>) -> Result<(), ResponseError> {
        if self.share_session_epoch <= OPEN {
            return Ok(());
        }
        let key = cx.share_session(&self.group_id, &self.member_id)?;
        let mut left_out = forgotten(self);
        left_out.extend(partitions(self).map(|(id, _)| id));
        let mut added = cx.server.share_sessions.partitions(&key);
        added.retain(|id| !left_out.contains(id));
        for of_topic in added.chunk_by(|a, b| a.0 == b.0) {
            let partitions = of_topic.iter().map(|&(_, index)| FetchPartition::default().with_partition_index(index));
            self.topics.push(FetchTopic::default().with_topic_id(of_topic[0].0).with_partitions(partitions.collect()));
        }
        Ok(())
    }

    fn declare(&self, call: &mut Declaration<'_>) {
        declare(call, &self.group_id, &self.member_id, partitions(self).map(|(id, _)| id));
    }

    async fn handle(self, cx: &mut Context<'_>) -> ShareFetchResponse {
        serve(cx, &self).await.unwrap_or_else(|error| self.refuse(cx.version, error))
    }

    fn refuse(self, _: i16, error: ResponseError) -> ShareFetchResponse {
        ShareFetchResponse::default().with_error_code(error.code())
    }

    fn refuse_part(self, _: i16, error: ResponseError) -> ShareFetchResponse {
        let mut answers = Answers::new();
        for (id, asked) in partitions(&self) {
            let answer = answer_for(&mut answers, id);
            answer.error_code = error.code();
            answer.current_leader = LeaderIdAndEpoch::default().with_leader_id(-1).with_leader_epoch(-1);
            if !asked.acknowledgement_batches.is_empty() {
                answer.acknowledge_error_code = error.code();
            }
        }
        respond(answers)
    }

    fn split(&mut self, mut keep: impl FnMut(Key<'_>) -> bool) -> bool {
        for topic in &mut self.topics {
            topic.partitions.retain(|asked| keep(topic_key(topic.topic_id).partition(asked.partition_index)));
        }
        true
    }

    fn merge(response: &mut ShareFetchResponse, refused: ShareFetchResponse, parts: &mut Parts<'_>) {
        parts.merge_topics(
            &mut response.responses,
            refused.responses,
            None,
            |topic| topic_key(topic.topic_id),
            |topic| &mut topic.partitions,
            |answer| answer.partition_index,
        );
    }

    fn report(response: &ShareFetchResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
        for topic in &response.responses {
            for answer in &topic.partitions {
                let code = if answer.error_code == 0 { answer.acknowledge_error_code } else { answer.error_code };
                report.resource(topic_key(topic.topic_id).partition(answer.partition_index), code);
            }
        }
    }
}
