//! Whether a request has reached its key's coordinator and, at Kafka's pace, whether that has loaded its state.

use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use lowmark_cluster::{BrokerId, Cluster, Membership};
use parking_lot::Mutex;

/// How long a new coordinator pretends to load at Kafka's pace. It counts from the first request, so that no client
/// misses COORDINATOR_LOAD_IN_PROGRESS by being slow.
const LOAD_TIME: Duration = Duration::from_millis(100);

/// A client's request about a group or transactional id, and the broker that received it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route<'a> {
    pub broker: BrokerId,
    pub key: &'a str,
}

pub(super) struct Router {
    cluster: Cluster,
    /// `None` at the fast pace.
    loading: Option<Mutex<Loading>>,
}

#[derive(Default)]
struct Loading {
    /// The brokers have loaded the keys that this gives them.
    loaded: Option<Membership>,
    /// When the others will have been loaded too.
    until: Option<Instant>,
}

impl Router {
    pub fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), loading: cluster.config().kafka_pace().then(Mutex::default) }
    }

    pub fn check(&self, Route { broker, key }: Route<'_>) -> Result<(), ResponseError> {
        if self.cluster.coordinator_for(key) != Some(broker) {
            return Err(ResponseError::NotCoordinator);
        }
        let Some(loading) = &self.loading else { return Ok(()) };
        let mut loading = loading.lock();
        let profile = self.cluster.config().profile();
        if loading.loaded.as_ref().is_some_and(|loaded| loaded.coordinator_for(key, profile) == Some(broker)) {
            return Ok(());
        }
        let now = Instant::now();
        if now < *loading.until.get_or_insert(now + LOAD_TIME) {
            return Err(ResponseError::CoordinatorLoadInProgress);
        }
        *loading = Loading { loaded: Some(self.cluster.membership()), until: None };
        Ok(())
    }

    /// Notes that every key has to be loaded again.
    pub fn begin_loading(&self) {
        if let Some(loading) = &self.loading {
            *loading.lock() = Loading::default();
        }
    }
}
