//! A coordinator with a log in memory, and requests that are short to write.

use std::collections::BTreeMap;

use bytes::{BufMut, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use lowmark_groups::*;
use uuid::Uuid;

pub const GROUP: &str = "g";
pub const SESSION_MS: i64 = 10_000;
pub const REBALANCE_MS: i64 = 30_000;

pub type Outcome = Result<(), ResponseError>;

#[derive(Clone, Debug)]
pub enum Entry {
    Record { key: Bytes, value: Option<Bytes>, header: Option<Bytes>, transaction: Option<i64> },
    Marker { producer_id: i64, committed: bool },
}

pub struct Rig {
    pub coordinator: Coordinator,
    pub config: Config,
    pub topics: Topics,
    pub now_ms: i64,
    pub log: Vec<Entry>,
    pub replies: BTreeMap<Waiter, Reply>,
    pub waiters: u64,
    topic_ids: u128,
}

pub fn text(value: &str) -> StrBytes {
    value.to_owned().into()
}

/// A record's key, value and header.
pub fn parts_of(mut record: lowmark_records::Record) -> (Bytes, Option<Bytes>, Option<Bytes>) {
    (record.key.unwrap(), record.value, record.headers.pop().and_then(|header| header.value))
}

pub fn error_of(code: i16) -> Option<ResponseError> {
    ResponseError::try_from_code(code)
}

/// A consumer's metadata, in version 0 of the embedded protocol.
pub fn subscription(topics: &[&str]) -> Bytes {
    let mut bytes = vec![0, 0];
    bytes.put_i32(topics.len() as i32);
    for topic in topics {
        bytes.put_i16(topic.len() as i16);
        bytes.put_slice(topic.as_bytes());
    }
    bytes.put_i32(-1);
    bytes.into()
}

/// Partitions of `t`, in version 0 of the embedded protocol.
pub fn assignment(indexes: &[i32]) -> Bytes {
    let mut bytes = b"\0\0\0\0\0\x01\0\x01t".to_vec();
    bytes.put_i32(indexes.len() as i32);
    indexes.iter().for_each(|index| bytes.put_i32(*index));
    bytes.put_i32(-1);
    bytes.into()
}

/// Subscribes to the topic `t`.
pub fn join_request(member_id: &str, protocols: &[&str]) -> JoinGroupRequest {
    let protocol =
        |name: &&str| JoinGroupRequestProtocol::default().with_name(text(name)).with_metadata(subscription(&["t"]));
    JoinGroupRequest::default()
        .with_group_id(text(GROUP).into())
        .with_member_id(text(member_id))
        .with_session_timeout_ms(SESSION_MS as i32)
        .with_rebalance_timeout_ms(REBALANCE_MS as i32)
        .with_protocol_type(text("consumer"))
        .with_protocols(protocols.iter().map(protocol).collect())
}

/// The first heartbeat of a KIP-848 member.
pub fn consumer_join(member_id: &str, topics: &[&str]) -> ConsumerGroupHeartbeatRequest {
    consumer_beat(member_id, 0)
        .with_rebalance_timeout_ms(REBALANCE_MS as i32)
        .with_subscribed_topic_names(Some(topics.iter().map(|name| text(name).into()).collect()))
        .with_topic_partitions(Some(Vec::new()))
}

pub fn consumer_beat(member_id: &str, epoch: i32) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text(GROUP).into())
        .with_member_id(text(member_id))
        .with_member_epoch(epoch)
}

pub fn owning(partitions: impl IntoIterator<Item = (Uuid, i32)>) -> Option<Vec<TopicPartitions>> {
    let topic = |(id, index)| TopicPartitions::default().with_topic_id(id).with_partitions(vec![index]);
    Some(partitions.into_iter().map(topic).collect())
}

pub fn committer(member_id: &str, generation: i32) -> Committer<'_> {
    let kind = CommitKind::Plain { version: 9, retention_ms: None };
    Committer { group_id: GROUP, member_id, instance_id: None, generation, kind }
}

pub fn new_offset(topic: &str, partition: i32, offset: i64) -> NewOffset<'_> {
    NewOffset { topic, partition, offset, leader_epoch: None, metadata: "" }
}

impl Rig {
    /// With the topics `t` (4 partitions) and `u` (2).
    pub fn new() -> Self {
        Self::with(Config::default())
    }

    pub fn with(config: Config) -> Self {
        let mut rig = Self {
            coordinator: Coordinator::new(config.clone()),
            config,
            topics: Topics::new(),
            now_ms: 1_000_000,
            log: Vec::new(),
            replies: BTreeMap::new(),
            waiters: 0,
            topic_ids: 0,
        };
        rig.restart();
        rig.create_topic("t", 4);
        rig.create_topic("u", 2);
        rig
    }

    pub fn step<T>(&mut self, action: impl FnOnce(&mut Coordinator, i64) -> T) -> T {
        let outcome = action(&mut self.coordinator, self.now_ms);
        let effects = self.coordinator.take_effects();
        self.append(&effects.records, None);
        for (waiter, reply) in effects.replies {
            assert!(self.replies.insert(waiter, reply).is_none(), "{waiter:?} was answered twice");
        }
        outcome
    }

    fn append(&mut self, records: &[Record], transaction: Option<i64>) {
        for record in records {
            let (key, value, header) = parts_of(record.encode());
            assert_eq!(Record::decode(&key, value.as_deref(), header.as_deref()).as_ref(), Ok(record));
            self.log.push(Entry::Record { key, value, header, transaction });
        }
    }

    pub fn replayed(&self, log: &[Entry]) -> Coordinator {
        let mut coordinator = Coordinator::new(self.config.clone());
        for entry in log {
            match entry {
                Entry::Marker { producer_id, committed } => coordinator.end_transaction(*producer_id, *committed),
                Entry::Record { key, value, header, transaction } => {
                    coordinator.apply(&Record::decode(key, value.as_deref(), header.as_deref()).unwrap(), *transaction);
                }
            }
        }
        coordinator.resume(self.topics.clone(), self.now_ms);
        coordinator
    }

    pub fn restart(&mut self) {
        self.coordinator = self.replayed(&self.log);
        self.step(|_, _| ());
    }

    pub fn advance(&mut self, ms: i64) {
        self.now_ms += ms;
        // Only when asked to, as the broker's alarm would.
        if self.coordinator.next_deadline_ms().is_some_and(|due_ms| due_ms <= self.now_ms) {
            self.step(Coordinator::expire);
        }
        assert!(self.coordinator.next_deadline_ms().is_none_or(|due_ms| due_ms > self.now_ms));
    }

    pub fn create_topic(&mut self, name: &str, partitions: i32) {
        self.topic_ids += 1;
        let info = TopicInfo { id: Uuid::from_u128(self.topic_ids), partitions };
        self.edit_topics(|topics| topics.insert(name.to_owned(), info));
    }

    pub fn edit_topics<T>(&mut self, edit: impl FnOnce(&mut Topics) -> T) {
        edit(&mut self.topics);
        let topics = self.topics.clone();
        self.step(|coordinator, _| coordinator.set_topics(topics));
    }

    pub fn group(&self) -> GroupSummary {
        self.coordinator.summary(GROUP).expect("the group exists")
    }

    pub fn member_ids(&self) -> Vec<String> {
        self.group().members.into_iter().map(|member| member.id).collect()
    }

    fn waiter(&mut self) -> Waiter {
        self.waiters += 1;
        Waiter(self.waiters)
    }

    /// Client ids rise, so member ids sort in the order in which they were given out.
    pub fn join_at(&mut self, version: i16, request: &JoinGroupRequest) -> Waiter {
        let waiter = self.waiter();
        let caller = Caller { client_id: &format!("c{:05}", waiter.0), client_host: "/127.0.0.1", version };
        self.step(|coordinator, now_ms| coordinator.join(&caller, request, waiter, now_ms));
        waiter
    }

    /// At version 3, which admits a new member in one step.
    pub fn join(&mut self, member_id: &str) -> Waiter {
        self.join_at(3, &join_request(member_id, &["range"]))
    }

    pub fn joined(&self, waiter: Waiter) -> JoinGroupResponse {
        match self.replies.get(&waiter) {
            Some(Reply::Join(response)) => response.clone(),
            other => panic!("no join reply: {other:?}"),
        }
    }

    pub fn join_now(&mut self, version: i16, request: &JoinGroupRequest) -> JoinGroupResponse {
        let waiter = self.join_at(version, request);
        self.joined(waiter)
    }

    /// A leader assigns each member its own id.
    pub fn sync(&mut self, joined: &JoinGroupResponse) -> Waiter {
        self.sync_with(joined, |at| joined.members[at].member_id.clone().into())
    }

    /// `assign` gets a member's position in the leader's list.
    pub fn sync_with(&mut self, joined: &JoinGroupResponse, assign: impl Fn(usize) -> Bytes) -> Waiter {
        let assignments = joined.members.iter().enumerate().map(|(at, member)| {
            SyncGroupRequestAssignment::default().with_member_id(member.member_id.clone()).with_assignment(assign(at))
        });
        let request = SyncGroupRequest::default()
            .with_group_id(text(GROUP).into())
            .with_member_id(joined.member_id.clone())
            .with_generation_id(joined.generation_id)
            .with_protocol_name(joined.protocol_name.clone())
            .with_assignments(assignments.collect());
        let waiter = self.waiter();
        self.step(|coordinator, now_ms| coordinator.sync(&request, waiter, now_ms));
        waiter
    }

    pub fn synced(&self, waiter: Waiter) -> Result<Bytes, ResponseError> {
        match self.replies.get(&waiter) {
            Some(Reply::Sync(response)) => error_of(response.error_code).map_or(Ok(response.assignment.clone()), Err),
            other => panic!("no sync reply: {other:?}"),
        }
    }

    pub fn sync_now(&mut self, joined: &JoinGroupResponse) -> Result<Bytes, ResponseError> {
        let waiter = self.sync(joined);
        self.synced(waiter)
    }

    pub fn is_parked(&self, waiter: Waiter) -> bool {
        !self.replies.contains_key(&waiter)
    }

    /// A group in generation 2 that has not synced: its leader, then its follower.
    pub fn join_pair(&mut self, first: &JoinGroupRequest, second: &JoinGroupRequest) -> [JoinGroupResponse; 2] {
        let version = |request: &JoinGroupRequest| if request.group_instance_id.is_some() { 9 } else { 3 };
        let alone = self.join_now(version(first), first);
        let follower = self.join_at(version(second), second);
        [self.join_now(version(first), &first.clone().with_member_id(alone.member_id)), self.joined(follower)]
    }

    pub fn stable_pair(&mut self) -> [JoinGroupResponse; 2] {
        let request = join_request("", &["range"]);
        self.join_pair(&request, &request).map(|joined| self.sync_now(&joined).map(|_| joined).unwrap())
    }

    pub fn heartbeat_as(&mut self, member_id: &str, instance_id: Option<&str>, generation: i32) -> Outcome {
        let request = HeartbeatRequest::default()
            .with_group_id(text(GROUP).into())
            .with_member_id(text(member_id))
            .with_group_instance_id(instance_id.map(text))
            .with_generation_id(generation);
        self.step(|coordinator, now_ms| coordinator.heartbeat(&request, now_ms))
    }

    pub fn heartbeat(&mut self, joined: &JoinGroupResponse) -> Outcome {
        self.heartbeat_as(&joined.member_id, None, joined.generation_id)
    }

    pub fn leave(&mut self, members: &[(&str, Option<&str>)]) -> Vec<Outcome> {
        let identity = |(id, instance_id): &(&str, Option<&str>)| {
            MemberIdentity::default().with_member_id(text(id)).with_group_instance_id(instance_id.map(text))
        };
        let members: Vec<_> = members.iter().map(identity).collect();
        self.step(|coordinator, now_ms| coordinator.leave(GROUP, &members, now_ms)).unwrap()
    }

    pub fn beat(
        &mut self,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, ResponseError> {
        let caller = Caller { client_id: "client", client_host: "/127.0.0.1", version: 1 };
        self.step(|coordinator, now_ms| coordinator.consumer_heartbeat(&caller, request, None, now_ms))
            .map_err(|it| it.error)
    }

    pub fn commit(&mut self, committer: Committer, offset: NewOffset) -> Outcome {
        self.step(|coordinator, now_ms| coordinator.commit_offsets(&committer, &[offset], now_ms))[0]
    }

    pub fn commit_in(&mut self, producer_id: i64, committer: Committer, offset: NewOffset) -> Outcome {
        let committer = Committer { kind: CommitKind::Transactional, ..committer };
        let (outcomes, records) = self.coordinator.plan_commit(&committer, &[offset], self.now_ms);
        self.append(&records, Some(producer_id));
        records.iter().for_each(|record| self.coordinator.apply(record, Some(producer_id)));
        outcomes[0]
    }

    pub fn end_transaction(&mut self, producer_id: i64, committed: bool) {
        self.log.push(Entry::Marker { producer_id, committed });
        self.coordinator.end_transaction(producer_id, committed);
    }

    pub fn fetch(&self, topic: &str, partition: i32, require_stable: bool) -> Result<Option<i64>, ResponseError> {
        let partitions = [partition];
        let topics = Some(vec![(topic, &partitions[..])]);
        let query = OffsetQuery { group_id: GROUP, member_id: None, member_epoch: -1, topics, require_stable };
        let (_, fetched) = self.coordinator.fetch_offsets(&query)?.remove(0).1.remove(0);
        Ok(fetched?.map(|committed| committed.offset))
    }

    /// The log as the cleaner leaves it once it has passed the first `cleaned` entries: there, aborted records go, and
    /// each key keeps its last record. It stops at an open transaction.
    pub fn compacted(&self, cleaned: usize, keep_tombstones: bool) -> Vec<Entry> {
        let outcome = |at: usize| match &self.log[at] {
            Entry::Record { transaction: Some(id), .. } => self.log[at..].iter().find_map(|entry| match entry {
                Entry::Marker { producer_id, committed } if producer_id == id => Some(*committed),
                _ => None,
            }),
            _ => Some(true),
        };
        let cleaned = (0..cleaned).find(|at| outcome(*at).is_none()).unwrap_or(cleaned);
        let mut last = BTreeMap::new();
        for at in (0..cleaned).filter(|at| outcome(*at) == Some(true)) {
            if let Entry::Record { key, .. } = &self.log[at] {
                last.insert(key, at);
            }
        }
        let survivors = self.log.iter().enumerate().filter(|(at, entry)| match entry {
            Entry::Record { key, value, .. } if *at < cleaned => {
                last.get(key) == Some(at) && (keep_tombstones || value.is_some())
            }
            _ => true,
        });
        survivors.map(|(_, entry)| entry.clone()).collect()
    }
}
