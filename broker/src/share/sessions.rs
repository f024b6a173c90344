//! Share sessions: the partitions that one member fetches from one broker.
//!
//! A session ends with its last request or with the connection that opened it. What the member still holds in those
//! partitions is then released. Sessions are not stored.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use kafka_protocol::ResponseError;
use lowmark_cluster::{BrokerId, Cluster};
use lowmark_groups::PartitionId;
use parking_lot::Mutex;

use crate::group::Groups;

/// The session epoch of a request that opens a session.
pub(crate) const OPEN: i32 = 0;
/// The session epoch of a request that closes one.
pub(crate) const CLOSE: i32 = -1;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SessionKey {
    pub broker: BrokerId,
    pub group_id: Arc<str>,
    pub member_id: Arc<str>,
}

struct Session {
    /// What the next request must carry.
    epoch: i32,
    /// Each with whether its next reply lists it even without records: it was added, or it failed the last time.
    partitions: BTreeMap<PartitionId, bool>,
    connection: Option<u64>,
}

impl Session {
    fn partitions(&self) -> Vec<PartitionId> {
        self.partitions.keys().copied().collect()
    }
}

pub(crate) struct ShareSessions {
    cluster: Cluster,
    groups: Groups,
    sessions: Mutex<HashMap<SessionKey, Session>>,
}

/// A connection keeps this once it has opened a session. Dropping it ends the connection's sessions.
pub(crate) struct SessionOwner {
    pub sessions: Arc<ShareSessions>,
    pub connection: Option<u64>,
    /// The latest session that it opened.
    pub latest: SessionKey,
}

impl ShareSessions {
    pub fn new(cluster: &Cluster, groups: &Groups) -> Arc<Self> {
        Arc::new(Self { cluster: cluster.clone(), groups: groups.clone(), sessions: Mutex::default() })
    }

    /// A session's partitions; none if there is no such session.
    pub fn partitions(&self, key: &SessionKey) -> Vec<PartitionId> {
        self.sessions.lock().get(key).map(Session::partitions).unwrap_or_default()
    }

    /// Opens a session in place of any that the member had here. Its locks stay.
    pub fn open(&self, key: &SessionKey, connection: Option<u64>) -> Result<(), ResponseError> {
        let limit = usize::try_from(self.cluster.config().group_share_max_share_sessions).unwrap_or(0);
        let mut sessions = self.sessions.lock();
        sessions.remove(key);
        if sessions.len() >= limit && sessions.keys().filter(|other| other.broker == key.broker).count() >= limit {
            return Err(ResponseError::ShareSessionLimitReached);
        }
        sessions.insert(key.clone(), Session { epoch: OPEN + 1, partitions: BTreeMap::new(), connection });
        Ok(())
    }

    /// Checks the epoch of a request within a session, and moves on to the next.
    pub fn advance(&self, key: &SessionKey, epoch: i32) -> Result<(), ResponseError> {
        let mut sessions = self.sessions.lock();
        let session = sessions.get_mut(key).ok_or(ResponseError::ShareSessionNotFound)?;
        if epoch == session.epoch {
            session.epoch = epoch.checked_add(1).unwrap_or(OPEN + 1);
        } else if epoch != CLOSE {
            return Err(ResponseError::InvalidShareSessionEpoch);
        }
        Ok(())
    }

    pub fn set_partitions(&self, key: &SessionKey, partitions: Vec<PartitionId>, is_first: bool) {
        if let Some(session) = self.sessions.lock().get_mut(key) {
            let must_list = |id| session.partitions.get(&id).copied().unwrap_or(!is_first);
            session.partitions = partitions.into_iter().map(|id| (id, must_list(id))).collect();
        }
    }

    /// Notes whether each partition's fetch failed. Returns those that the reply must list even without records.
    pub fn note_failures(
        &self,
        key: &SessionKey,
        fetched: impl Iterator<Item = (PartitionId, bool)>,
    ) -> BTreeSet<PartitionId> {
        let mut sessions = self.sessions.lock();
        let mut session = sessions.get_mut(key);
        let mut listed = BTreeSet::new();
        for (id, has_failed) in fetched {
            let must_list = session.as_mut().and_then(|session| session.partitions.get_mut(&id));
            if must_list.is_some_and(|must_list| std::mem::replace(must_list, has_failed)) || has_failed {
                listed.insert(id);
            }
        }
        listed
    }

    pub async fn close(&self, key: &SessionKey) {
        let closed = self.sessions.lock().remove(key);
        if let Some(session) = closed {
            self.release(key, &session.partitions()).await;
        }
    }

    /// Kafka unloads a group's share-partitions when a member disconnects and no other has a session with the broker.
    async fn unload_if_unused(&self, key: &SessionKey) {
        let is_peer = |other: &SessionKey| other.broker == key.broker && other.group_id == key.group_id;
        if self.sessions.lock().keys().any(is_peer) {
            return;
        }
        let is_led = |(topic_id, index): PartitionId| {
            let topic = self.cluster.topic_by_id(topic_id);
            topic.is_some_and(|topic| topic.partition(index).is_some_and(|it| it.leader().broker == Some(key.broker)))
        };
        let unloaded =
            self.groups.step_if_any(|groups, now_ms| groups.unload_share_partitions(&key.group_id, is_led, now_ms));
        let _ = unloaded.await;
    }

    async fn release(&self, key: &SessionKey, partitions: &[PartitionId]) {
        let released = self.groups.step_if_any(|coordinator, now_ms| {
            coordinator.release_share_locks(&key.group_id, &key.member_id, partitions, now_ms);
        });
        // A coordinator that fails has said why. It loads its state again, and locks are no part of that.
        let _ = released.await;
    }
}

impl Drop for SessionOwner {
    fn drop(&mut self) {
        let (sessions, latest) = (self.sessions.clone(), self.latest.clone());
        let closed: Vec<_> =
            sessions.sessions.lock().extract_if(|_, session| session.connection == self.connection).collect();
        self.sessions.cluster.spawn(async move {
            for (key, session) in closed {
                sessions.release(&key, &session.partitions()).await;
            }
            sessions.unload_if_unused(&latest).await;
        });
    }
}
