//! Incremental fetch sessions (KIP-227).
//!
//! A request is widened to every partition of its session before anything else sees it, so ACLs, rules, waits and the
//! journal treat it as a full fetch. Only the reply is narrowed again, to the partitions that have news.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse, TopicName};
use lowmark_cluster::BrokerId;
use parking_lot::Mutex;
use uuid::Uuid;

const NEW_SESSION_EPOCH: i32 = 0;
const NO_SESSION_EPOCH: i32 = -1;
/// A full cache gives up a session that has been unused for this long, as Kafka's does.
const EVICTABLE_AFTER: Duration = Duration::from_mins(2);
/// The partitions of all sessions together. A fetch that would pass it is served without a session.
const MAX_CACHED_PARTITIONS: usize = 250_000;
const MAX_TOPIC_NAME_BYTES: usize = 249;

/// A topic's name or id, as the request's version has it, and a partition's index.
type PartitionKey = (TopicName, Uuid, i32);

#[derive(Default)]
struct CachedPartition {
    asked: FetchPartition,
    /// The high watermark and log start that the client was last told.
    told: Option<(i64, i64)>,
}

struct Session {
    next_epoch: i32,
    uses_topic_ids: bool,
    last_used: Instant,
    /// In the order in which they are read. One that returned records goes to the back, so that none is starved.
    partitions: IndexMap<PartitionKey, CachedPartition>,
}

/// The session of a request that is being served.
#[derive(Clone, Copy)]
pub(crate) struct SessionRef {
    key: (BrokerId, i32),
    is_new: bool,
}

#[derive(Default)]
pub(crate) struct FetchSessions(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    sessions: BTreeMap<(BrokerId, i32), Session>,
    partitions: usize,
}

impl Session {
    fn update(&mut self, request: &FetchRequest) {
        for topic in &request.topics {
            // The request's own name would pin the read buffer.
            let name = TopicName(topic.topic.to_string().into());
            for asked in &topic.partitions {
                let asked = asked.clone().with_unknown_tagged_fields(Default::default());
                let key = (name.clone(), topic.topic_id, asked.partition);
                self.partitions.entry(key).or_default().asked = asked;
            }
        }
        for topic in &request.forgotten_topics_data {
            for &index in &topic.partitions {
                self.partitions.swap_remove(&(topic.topic.clone(), topic.topic_id, index));
            }
        }
        self.next_epoch = self.next_epoch.checked_add(1).unwrap_or(1);
    }

    fn topics(&self) -> Vec<FetchTopic> {
        let mut topics: Vec<FetchTopic> = Vec::new();
        for ((name, id, _), cached) in &self.partitions {
            match topics.last_mut() {
                Some(last) if last.topic == *name && last.topic_id == *id => last.partitions.push(cached.asked.clone()),
                _ => {
                    let topic = FetchTopic::default().with_topic(name.clone()).with_topic_id(*id);
                    topics.push(topic.with_partitions(vec![cached.asked.clone()]));
                }
            }
        }
        topics
    }
}

impl CachedPartition {
    /// Notes what the client is about to be told, and says whether any of it is news.
    fn tell(&mut self, data: &PartitionData) -> bool {
        let bounds = (data.error_code == 0).then_some((data.high_watermark, data.log_start_offset));
        let has_changed = std::mem::replace(&mut self.told, bounds) != bounds;
        has_changed
            || has_records(data)
            || data.error_code != 0
            || data.diverging_epoch.epoch >= 0
            || data.preferred_read_replica.0 >= 0
    }
}

fn has_records(data: &PartitionData) -> bool {
    data.records.as_ref().is_some_and(|records| !records.is_empty())
}

impl Cache {
    fn take(&mut self, key: (BrokerId, i32)) -> Option<Session> {
        let session = self.sessions.remove(&key)?;
        self.partitions -= session.partitions.len();
        Some(session)
    }

    /// Keeps the session if there is room for it.
    fn keep(&mut self, key: (BrokerId, i32), session: Session, slots: usize) -> bool {
        let count = session.partitions.len();
        while self.sessions.len() >= slots || self.partitions + count > MAX_CACHED_PARTITIONS {
            match self.sessions.iter().min_by_key(|(_, session)| session.last_used) {
                Some((&oldest, session)) if session.last_used.elapsed() >= EVICTABLE_AFTER => self.take(oldest),
                _ => return false,
            };
        }
        self.partitions += count;
        self.sessions.insert(key, session);
        true
    }
}

impl FetchSessions {
    /// Makes `request` list every partition of its session. `slots` is the most sessions that may be kept.
    pub fn widen(
        &self,
        broker: BrokerId,
        request: &mut FetchRequest,
        uses_topic_ids: bool,
        slots: usize,
    ) -> Result<Option<SessionRef>, ResponseError> {
        let (mut key, epoch) = ((broker, request.session_id), request.session_epoch);
        let is_full = matches!(epoch, NEW_SESSION_EPOCH | NO_SESSION_EPOCH);
        if is_full && request.session_id == 0 && (epoch == NO_SESSION_EPOCH || slots == 0) {
            return Ok(None);
        }
        let mut cache = self.0.lock();
        if !is_full {
            match cache.sessions.get(&key) {
                None => return Err(ResponseError::FetchSessionIdNotFound),
                Some(session) if session.next_epoch != epoch => return Err(ResponseError::InvalidFetchSessionEpoch),
                Some(session) if session.uses_topic_ids != uses_topic_ids => {
                    return Err(ResponseError::FetchSessionTopicIdError);
                }
                Some(_) => {}
            }
        }
        let mut session = match cache.take(key) {
            Some(session) if !is_full => session,
            _ if epoch == NO_SESSION_EPOCH => return Ok(None),
            _ => {
                while key.1 == request.session_id || key.1 == 0 || cache.sessions.contains_key(&key) {
                    key.1 = Uuid::new_v4().as_u128() as i32 & i32::MAX;
                }
                Session { next_epoch: 0, uses_topic_ids, last_used: Instant::now(), partitions: IndexMap::new() }
            }
        };
        session.update(request);
        let names_are_sound = request.topics.iter().all(|topic| topic.topic.len() <= MAX_TOPIC_NAME_BYTES);
        if !is_full {
            request.topics = session.topics();
        }
        // A session may begin with no partitions, but it ends when it has lost its last.
        if !is_full && session.partitions.is_empty() {
            return Ok(None);
        }
        match names_are_sound && cache.keep(key, session, slots) {
            true => Ok(Some(SessionRef { key, is_new: is_full })),
            false if is_full => Ok(None),
            false => Err(ResponseError::FetchSessionIdNotFound),
        }
    }

    /// Gives `response` its session's id, and leaves out what the client knows already.
    pub fn narrow(&self, SessionRef { key, is_new }: SessionRef, response: &mut FetchResponse) {
        let mut cache = self.0.lock();
        // A full fetch that is throttled or fails as a whole opens no session.
        if is_new && (response.throttle_time_ms > 0 || response.error_code != 0) {
            cache.take(key);
        }
        if response.error_code != 0 {
            return;
        }
        let Some(session) = cache.sessions.get_mut(&key) else { return };
        response.session_id = key.1;
        let mut served = vec![false; session.partitions.len()];
        response.responses.retain_mut(|topic| {
            topic.partitions.retain(|data| {
                let key = (topic.topic.clone(), topic.topic_id, data.partition_index);
                let Some((position, _, cached)) = session.partitions.get_full_mut(&key) else { return true };
                served[position] = has_records(data);
                cached.tell(data) || is_new
            });
            !topic.partitions.is_empty()
        });
        let served_are_at_the_back = served.is_sorted();
        if !is_new && !served_are_at_the_back {
            let mut served = served.into_iter();
            let (back, front): (Vec<_>, Vec<_>) =
                session.partitions.drain(..).partition(|_| served.next() == Some(true));
            session.partitions.extend(front.into_iter().chain(back));
        }
        session.last_used = Instant::now();
    }
}
