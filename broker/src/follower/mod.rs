//! A read-only replica of another cluster's topics, at the same offsets and epochs.
//!
//! It fetches as a consumer does, so it works against any Kafka cluster and copies only what is below the leader's
//! high watermark. Kafka cannot push metadata, so new topics and partitions are found by asking again every second.

mod fetcher;
mod topics;

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use lowmark_cluster::{AdminError, Cluster, PartitionError};
use lowmark_net::client::{Client, ClientError, ClientOptions};
use lowmark_net::security::ClientSecurity;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use fetcher::Replica;

const CLIENT_ID: &str = "lowmark-follower";
const METADATA_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// Complaints remembered so that a lasting fault is logged once.
const MAX_REMEMBERED_COMPLAINTS: usize = 64;

#[derive(Clone, Debug)]
pub struct FollowOptions {
    /// The leader cluster's `HOST:PORT[,HOST:PORT…]`.
    pub bootstrap: String,
    /// Empty means every topic but the internal ones.
    pub topics: Vec<String>,
    pub security: ClientSecurity,
}

#[derive(Debug, thiserror::Error)]
enum FollowError {
    #[error(transparent)]
    Leader(#[from] ClientError),
    #[error(transparent)]
    Log(#[from] PartitionError),
    #[error(transparent)]
    Topic(#[from] AdminError),
    #[error("the data folder has a topic of that name that is not a copy, and it is left alone")]
    NotACopy,
    #[error("the leader has no such topic yet")]
    NotOnLeader,
}

/// The partitions to fetch, by their leader's address.
type Assignment = BTreeMap<String, Vec<Replica>>;

struct Follower {
    cluster: Cluster,
    leader: Client,
    topics: Vec<String>,
    /// Makes the next lookup of the leaders come early.
    fetch_failed: Notify,
    complaints: Mutex<Vec<String>>,
}

/// Copies topics into `cluster`, which must have been opened as a follower, until it shuts down.
pub fn follow(cluster: &Cluster, options: FollowOptions) {
    let client =
        ClientOptions { client_id: CLIENT_ID.into(), security: options.security, retries: false, ..Default::default() };
    let follower = Follower {
        cluster: cluster.clone(),
        leader: Client::new(&options.bootstrap, client),
        topics: options.topics,
        fetch_failed: Notify::new(),
        complaints: Mutex::default(),
    };
    cluster.spawn(async move { follower.run().await });
}

impl Follower {
    async fn run(&self) {
        let mut assignment = self.assign().await;
        loop {
            // Fetchers stop between writes, never in one, so the next set finds each log as the last left it.
            let stop = CancellationToken::new();
            let fetchers =
                assignment.iter().map(|(address, replicas)| self.fetch_from(address, replicas.clone(), &stop));
            let (_, next) = tokio::join!(join_all(fetchers), async {
                let next = self.next_assignment(&assignment).await;
                stop.cancel();
                next
            });
            assignment = next;
        }
    }

    /// Waits for an assignment that differs from `current`.
    async fn next_assignment(&self, current: &Assignment) -> Assignment {
        loop {
            tokio::select! {
                () = self.fetch_failed.notified() => tokio::time::sleep(RETRY_PAUSE).await,
                () = tokio::time::sleep(METADATA_INTERVAL) => {}
            }
            let next = self.assign().await;
            if next != *current {
                return next;
            }
        }
    }

    /// Brings the topics here in line with the leader's, and says where each partition is led.
    async fn assign(&self) -> Assignment {
        let names: Vec<&str> = self.topics.iter().map(String::as_str).collect();
        let mut assignment = Assignment::new();
        let metadata = match self.leader.metadata_of_each((!names.is_empty()).then_some(&names)).await {
            Ok(metadata) => metadata,
            Err(error) => {
                self.complain("the leader", &error.into());
                return assignment;
            }
        };
        for (topic, error) in &metadata.refused {
            self.complain(&format!("{topic:?}"), &ClientError::from(*error).into());
        }
        let is_refused = |name: &str| metadata.refused.iter().any(|(topic, _)| topic == name);
        for missing in names.iter().filter(|name| metadata.topic(name).is_none() && !is_refused(name)) {
            self.complain(&format!("{missing:?}"), &FollowError::NotOnLeader);
        }
        for remote in metadata.topics.iter().filter(|topic| !topic.is_internal && !topic.partitions.is_empty()) {
            let local = match self.mirror_topic(remote).await {
                Ok(local) => local,
                Err(error) => {
                    self.complain(&format!("{:?}", remote.name), &error);
                    continue;
                }
            };
            for info in &remote.partitions {
                let address = info.leader.and_then(|leader| metadata.address_of(leader));
                if let Some((address, partition)) = address.zip(local.partition(info.index)) {
                    let replica = Replica { partition: partition.clone(), leader_epoch: info.leader_epoch };
                    assignment.entry(address.into()).or_default().push(replica);
                }
            }
        }
        assignment
    }

    fn complain(&self, subject: &str, error: &FollowError) {
        let (complaint, mut complaints) = (format!("cannot follow {subject}: {error}"), self.complaints.lock());
        if !complaints.contains(&complaint) {
            tracing::warn!("{complaint}; trying again");
            complaints.truncate(MAX_REMEMBERED_COMPLAINTS - 1);
            complaints.insert(0, complaint);
        }
    }
}
