//! The records of `__consumer_offsets`, in Kafka's layouts. A key begins with its type, a value with its version.

mod share;
mod values;
mod wire;

use bytes::Bytes;
use lowmark_records::{Header, Record as LogRecord};

use self::values::Value;
pub use self::wire::DecodeError;
pub(crate) use self::wire::{Decoded, MAX_STRING_BYTES, Reader, Writer};
use crate::classic::Snapshot;
use crate::consumer::ConsumerChange;
use crate::share::ShareChange;
use crate::{CommittedOffset, GroupConfigs};

/// The most that one commit, one subscription, or a classic group's metadata or assignments may add to the log. Kafka's
/// own bound is `message.max.bytes`, a quarter of this by default.
pub(crate) const MAX_STORED_BYTES: usize = 4 << 20;
/// About what the numbers and lengths of one stored offset or member take.
pub(crate) const FIXED_BYTES: usize = 48;

const OFFSET_COMMIT: i16 = 1;
const CLASSIC_GROUP: i16 = 2;
const GROUP_EPOCH: i16 = 3;
const SUBSCRIBED_TOPICS: i16 = 4;
const MEMBER_SUBSCRIPTION: i16 = 5;
const TARGET_EPOCH: i16 = 6;
const MEMBER_TARGET: i16 = 7;
const MEMBER_CURRENT: i16 = 8;
// Kafka keeps these elsewhere or in several records. Its readers skip key types that they do not know.
const GROUP_CONFIGS: i16 = 1000;
const SHARE_EPOCH: i16 = 1001;
const SHARE_MEMBER: i16 = 1002;
const SHARE_PARTITION: i16 = 1003;

/// One change to the stored state. A later record with the same key replaces it wholly.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub(crate) group_id: String,
    pub(crate) change: Change,
}

/// `None` is a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Change {
    Offset { topic: String, partition: i32, value: Option<CommittedOffset> },
    Classic(Option<Snapshot>),
    Consumer(ConsumerChange),
    Share(ShareChange),
    Configs(Option<GroupConfigs>),
}

impl Record {
    pub(crate) fn offset(group_id: &str, topic: &str, partition: i32, value: Option<CommittedOffset>) -> Self {
        Self { group_id: group_id.to_owned(), change: Change::Offset { topic: topic.to_owned(), partition, value } }
    }

    /// The record for the log. An offset's topic id goes in its header.
    pub fn encode(&self) -> LogRecord {
        let header = match &self.change {
            Change::Offset { value: Some(CommittedOffset { topic_id: Some(id), .. }), .. } => {
                Some(Bytes::copy_from_slice(id.as_bytes()))
            }
            _ => None,
        };
        let (key, value) = self.key_and_value();
        log_record(key, value, header)
    }

    fn key_and_value(&self) -> (Bytes, Option<Bytes>) {
        let group_key = |kind| Writer::plain(kind).string(&self.group_id).finish();
        let member_key = |kind, member_id| Writer::plain(kind).string(&self.group_id).string(member_id).finish();
        match &self.change {
            Change::Offset { topic, partition, value } => {
                let key = Writer::plain(OFFSET_COMMIT).string(&self.group_id).string(topic).i32(*partition).finish();
                (key, encode(value))
            }
            Change::Classic(snapshot) => (group_key(CLASSIC_GROUP), encode(snapshot)),
            Change::Consumer(change) => match change {
                ConsumerChange::Epoch(epoch) => (group_key(GROUP_EPOCH), encode(epoch)),
                ConsumerChange::Topics(topics) => (group_key(SUBSCRIBED_TOPICS), encode(topics)),
                ConsumerChange::TargetEpoch(epoch) => (group_key(TARGET_EPOCH), encode(epoch)),
                ConsumerChange::Subscription(id, value) => (member_key(MEMBER_SUBSCRIPTION, id), encode(value)),
                ConsumerChange::Target(id, value) => (member_key(MEMBER_TARGET, id), encode(value)),
                ConsumerChange::Current(id, value) => (member_key(MEMBER_CURRENT, id), encode(value)),
            },
            Change::Share(ShareChange::Epoch(epoch)) => (group_key(SHARE_EPOCH), encode(epoch)),
            Change::Share(ShareChange::Member(id, value)) => (member_key(SHARE_MEMBER, id), encode(value)),
            Change::Share(ShareChange::Partition((topic_id, index), value)) => {
                let key = Writer::plain(SHARE_PARTITION).string(&self.group_id).uuid(*topic_id).i32(*index).finish();
                (key, encode(value))
            }
            Change::Configs(entries) => (group_key(GROUP_CONFIGS), encode(entries)),
        }
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(key: &[u8], value: Option<&[u8]>, header: Option<&[u8]>) -> Result<Self, DecodeError> {
        let mut key = Reader::plain(key);
        let (kind, group_id) = (key.i16()?, key.string()?);
        let change = match kind {
            OFFSET_COMMIT => {
                let topic_id = header.map(|bytes| Reader::plain(bytes).uuid()).transpose()?;
                let value = decode(value)?.map(|offset: CommittedOffset| CommittedOffset { topic_id, ..offset });
                Change::Offset { topic: key.string()?, partition: key.i32()?, value }
            }
            CLASSIC_GROUP => Change::Classic(decode(value)?),
            GROUP_EPOCH => Change::Consumer(ConsumerChange::Epoch(decode(value)?)),
            SUBSCRIBED_TOPICS => Change::Consumer(ConsumerChange::Topics(decode(value)?)),
            TARGET_EPOCH => Change::Consumer(ConsumerChange::TargetEpoch(decode(value)?)),
            MEMBER_SUBSCRIPTION => Change::Consumer(ConsumerChange::Subscription(key.string()?, decode(value)?)),
            MEMBER_TARGET => Change::Consumer(ConsumerChange::Target(key.string()?, decode(value)?)),
            MEMBER_CURRENT => Change::Consumer(ConsumerChange::Current(key.string()?, decode(value)?)),
            GROUP_CONFIGS => Change::Configs(decode(value)?),
            SHARE_EPOCH => Change::Share(ShareChange::Epoch(decode(value)?)),
            SHARE_MEMBER => Change::Share(ShareChange::Member(key.string()?, decode(value)?)),
            SHARE_PARTITION => Change::Share(ShareChange::Partition((key.uuid()?, key.i32()?), decode(value)?)),
            other => return Err(DecodeError::UnknownKey(other)),
        };
        Ok(Self { group_id, change })
    }
}

/// What Kafka's layouts have no field for goes in the record's one header, so that their readers see no difference.
pub(crate) fn log_record(key: Bytes, value: Option<Bytes>, header: Option<Bytes>) -> LogRecord {
    let header = header.map(|value| Header { key: Bytes::from_static(b"lowmark"), value: Some(value) });
    LogRecord { key: Some(key), value, headers: header.into_iter().collect(), ..LogRecord::default() }
}

fn encode<T: Value>(value: &Option<T>) -> Option<Bytes> {
    value.as_ref().map(T::encode)
}

fn decode<T: Value>(value: Option<&[u8]>) -> Decoded<Option<T>> {
    value.map(T::decode).transpose()
}
