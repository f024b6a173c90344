//! Incremental fetch sessions (KIP-227).
//!
//! A request is widened to every partition of its session before anything else sees it, so ACLs, rules, waits and the
//! journal treat it as a full fetch. Only the reply is narrowed again, to the partitions that have news.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse, TopicName};
use lowmark_cluster::BrokerId;
use lowmark_cluster::system_time::coarse_monotonic_ms;
use parking_lot::Mutex;
use uuid::Uuid;

const NEW_SESSION_EPOCH: i32 = 0;
const NO_SESSION_EPOCH: i32 = -1;
/// A full cache gives up a session that has been unused for this long, as Kafka's does.
const EVICTABLE_AFTER_MS: i64 = 120_000;
/// The partitions of all sessions together. A fetch that would pass it is served without a session.
const MAX_CACHED_PARTITIONS: usize = 250_000;
const MAX_TOPIC_NAME_BYTES: usize = 249;

/// A topic's name or id, as the request's version has it, and a partition's index.
type PartitionKey = (TopicName, Uuid, i32);

struct CachedPartition {
    asked: FetchPartition,
    /// The high watermark and log start that the client was last told.
    told: Option<(i64, i64)>,
}

struct Session {
    next_epoch: i32,
    uses_topic_ids: bool,
    used_ms: i64,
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
            let own_name = LazyCell::new(|| TopicName(topic.topic.to_string().into()));
            for asked in &topic.partitions {
                let asked = asked.clone().with_unknown_tagged_fields(Default::default());
                if let Some(cached) = self.partitions.get_mut(&(topic.topic.clone(), topic.topic_id, asked.partition)) {
                    cached.asked = asked;
                } else {
                    let key = (own_name.clone(), topic.topic_id, asked.partition);
                    self.partitions.insert(key, CachedPartition { asked, told: None });
                }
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

fn has_sound_names(request: &FetchRequest) -> bool {
    request.topics.iter().all(|topic| topic.topic.len() <= MAX_TOPIC_NAME_BYTES)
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
            match self.sessions.iter().min_by_key(|(_, session)| session.used_ms) {
                Some((&oldest, session)) if coarse_monotonic_ms() - session.used_ms >= EVICTABLE_AFTER_MS => {
                    self.take(oldest)
                }
                _ => return false,
            };
        }
        self.partitions += count;
        self.sessions.insert(key, session);
        true
    }

    /// Opens a session in place of the one that the request names.
    fn open(
        &mut self,
        broker: BrokerId,
        request: &FetchRequest,
        uses_topic_ids: bool,
        slots: usize,
    ) -> Option<SessionRef> {
        let mut key = (broker, request.session_id);
        self.take(key);
        while key.1 == request.session_id || key.1 == 0 || self.sessions.contains_key(&key) {
            key.1 = Uuid::new_v4().as_u128() as i32 & i32::MAX;
        }
        let mut session =
            Session { next_epoch: 0, uses_topic_ids, used_ms: coarse_monotonic_ms(), partitions: IndexMap::new() };
        session.update(request);
        (has_sound_names(request) && self.keep(key, session, slots)).then_some(SessionRef { key, is_new: true })
    }

    /// Applies an incremental request to its session, and widens it.
    fn advance(
        &mut self,
        broker: BrokerId,
        request: &mut FetchRequest,
        uses_topic_ids: bool,
        slots: usize,
    ) -> Result<Option<SessionRef>, ResponseError> {
        let key = (broker, request.session_id);
        let session = self.sessions.get_mut(&key).ok_or(ResponseError::FetchSessionIdNotFound)?;
        if session.next_epoch != request.session_epoch {
            return Err(ResponseError::InvalidFetchSessionEpoch);
        }
        if session.uses_topic_ids != uses_topic_ids {
            return Err(ResponseError::FetchSessionTopicIdError);
        }
        let names_are_sound = has_sound_names(request);
        self.partitions -= session.partitions.len();
        session.update(request);
        self.partitions += session.partitions.len();
        request.topics = session.topics();

        // A session may begin with no partitions, but it ends when it has lost its last.
        if request.topics.is_empty() {
            self.take(key);
            return Ok(None);
        }
        if !names_are_sound || self.partitions > MAX_CACHED_PARTITIONS {
            let is_kept = self.take(key).is_some_and(|session| names_are_sound && self.keep(key, session, slots));
            if !is_kept {
                return Err(ResponseError::FetchSessionIdNotFound);
            }
        }
        Ok(Some(SessionRef { key, is_new: false }))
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
        match request.session_epoch {
            NO_SESSION_EPOCH if request.session_id == 0 => Ok(None),
            NEW_SESSION_EPOCH if request.session_id == 0 && slots == 0 => Ok(None),
            NO_SESSION_EPOCH => {
                self.0.lock().take((broker, request.session_id));
                Ok(None)
            }
            NEW_SESSION_EPOCH => Ok(self.0.lock().open(broker, request, uses_topic_ids, slots)),
            _ => self.0.lock().advance(broker, request, uses_topic_ids, slots),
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
        session.used_ms = coarse_monotonic_ms();
    }
}
