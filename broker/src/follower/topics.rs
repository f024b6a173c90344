//! Keeping the follower's topics in line with the leader's. A copy outlives the deletion of its original, and is
//! replaced only when the leader has a new topic of that name.

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use lowmark_cluster::config::Overrides;
use lowmark_cluster::{NewTopic, Topic};
use lowmark_net::client::{ClientError, TopicInfo};

use super::{FollowError, Follower};

/// Taken from the original. Retention is not: the start follows the leader's, and a copy that is later served on its
/// own must not expire under the user.
const COPIED_CONFIGS: [&str; 5] =
    ["cleanup.policy", "delete.retention.ms", "max.message.bytes", "message.timestamp.type", "min.compaction.lag.ms"];
/// How long one topic's configs may keep the other topics waiting.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(5);

impl Follower {
    pub(super) async fn mirror_topic(&self, remote: &TopicInfo) -> Result<Arc<Topic>, FollowError> {
        let (name, count) = (&remote.name, remote.partitions.len());
        match self.cluster.topic(name) {
            Some(local) if !local.is_copy => return Err(FollowError::NotACopy),
            Some(local) if !remote.id.is_nil() && local.id != remote.id => {
                tracing::warn!("the leader has a new topic {name:?}, which replaces the copy of the old one");
                self.cluster.delete_topic(local.id).await?;
            }
            Some(local) if local.partitions.len() < count => {
                self.cluster.create_partitions(name.clone(), count as i32, None, false).await?;
            }
            Some(local) => return Ok(local),
            None => {}
        }
        let new = NewTopic {
            id: Some(remote.id).filter(|id| !id.is_nil()),
            configs: self.configs_for(name).await?,
            ..NewTopic::new(name, Some(count as i32))
        };
        Ok(self.cluster.ensure_topic(new).await?)
    }

    /// A user who may read a topic but not its configs still gets a copy. After any other failure the copy waits.
    async fn configs_for(&self, topic: &str) -> Result<Overrides, ClientError> {
        let is_final = |error: &ClientError| {
            matches!(error, ClientError::Unsupported { .. })
                || matches!(
                    error.code(),
                    Some(ResponseError::TopicAuthorizationFailed | ResponseError::ClusterAuthorizationFailed)
                )
        };
        let answer = tokio::time::timeout(DESCRIBE_TIMEOUT, self.leader.describe_topic_configs(topic)).await;
        let described = match answer.map_err(|_| ResponseError::RequestTimedOut)? {
            Err(error) if is_final(&error) => {
                tracing::warn!(
                    "the copy of {topic:?} has default configs, since the original's cannot be read: {error}"
                );
                Vec::new()
            }
            described => described?,
        };
        let copied = described.into_iter().filter(|entry| COPIED_CONFIGS.contains(&entry.name.as_str()));
        let kept = ["retention.ms", "retention.bytes"].map(|name| (name.to_owned(), "-1".to_owned()));
        Ok(copied.filter_map(|entry| Some((entry.name, entry.value?))).chain(kept).collect())
    }
}
