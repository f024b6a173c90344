//! Copying the partitions that one broker leads.
//!
//! Each fetch names the leader's epoch, so any election fails it; before fetching under a new epoch, the copy is cut
//! back to where it agrees with the leader (KIP-101, KIP-279).

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use lowmark_cluster::{Access, Partition, PartitionError};
use lowmark_net::client::{ClientError, Fetched, OffsetSpec, text};
use lowmark_records::KafkaOffset;
use lowmark_storage::AppendError;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{FollowError, Follower, RETRY_PAUSE};

/// Kafka does not end a long poll when the log start moves, so this is also how far the start may lag.
const MAX_WAIT: Duration = Duration::from_millis(500);
/// The longest pause before a partition that keeps failing is tried again.
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(1);
const MAX_REPLY_BYTES: i32 = 16 << 20;
const MAX_PARTITION_BYTES: i32 = 4 << 20;
/// The last version that names topics rather than their ids, which older leaders lack.
const FETCH_VERSION: i16 = 12;

#[derive(Clone, Debug)]
pub(super) struct Replica {
    pub partition: Arc<Partition>,
    /// `None` if the leader is too old to say.
    pub leader_epoch: Option<i32>,
}

impl PartialEq for Replica {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.partition, &other.partition) && self.leader_epoch == other.leader_epoch
    }
}

fn request(replicas: &[Replica]) -> FetchRequest {
    let topics = replicas.chunk_by(|a, b| a.partition.topic() == b.partition.topic()).map(|replicas| {
        let partitions = replicas.iter().map(|Replica { partition, leader_epoch }| {
            FetchPartition::default()
                .with_partition(partition.index())
                .with_current_leader_epoch(leader_epoch.unwrap_or(-1))
                .with_fetch_offset(partition.bounds().end.0)
                .with_partition_max_bytes(MAX_PARTITION_BYTES)
        });
        FetchTopic::default().with_topic(text(replicas[0].partition.topic())).with_partitions(partitions.collect())
    });
    let request = FetchRequest::default().with_max_wait_ms(MAX_WAIT.as_millis() as i32).with_min_bytes(1);
    request.with_max_bytes(MAX_REPLY_BYTES).with_topics(topics.collect())
}

impl Follower {
    /// A partition that fails is set aside for a while, and the others go on.
    pub(super) async fn fetch_from(&self, address: &str, assigned: Vec<Replica>, stop: &CancellationToken) {
        let (mut fetching, mut set_aside) = (Vec::new(), assigned);
        let (mut next_try, mut pause) = (Instant::now(), RETRY_PAUSE);
        while !stop.is_cancelled() {
            if !set_aside.is_empty() && Instant::now() >= next_try {
                for replica in std::mem::take(&mut set_aside) {
                    match self.reconcile(&replica.partition).await {
                        Ok(()) => fetching.push(replica),
                        Err(error) => {
                            self.report(&format!("{:?}", replica.partition), &error);
                            set_aside.push(replica);
                        }
                    }
                }
                next_try = Instant::now() + pause;
                pause = (pause * 2).min(MAX_RETRY_PAUSE);
            }
            if fetching.is_empty() {
                stop.run_until_cancelled(sleep_until(next_try)).await;
                continue;
            }
            match stop.run_until_cancelled(self.fetch(address, &fetching)).await {
                Some(Ok(reply)) => set_aside.extend(self.copy_all(&mut fetching, reply).await),
                Some(Err(error)) => {
                    self.report(address, &error.into());
                    set_aside.append(&mut fetching);
                }
                None => return,
            }
            if set_aside.is_empty() {
                pause = RETRY_PAUSE;
            }
            // A reply fills up from its first partition, so each takes a turn at the front.
            let turn = fetching.len().min(1);
            fetching.rotate_left(turn);
        }
    }

    /// Over its quota, a fetch is answered with no topics and the time to wait.
    async fn fetch(&self, address: &str, replicas: &[Replica]) -> Result<FetchResponse, ClientError> {
        let request = request(replicas);
        loop {
            let reply = self.leader.call_broker(address, FETCH_VERSION, MAX_WAIT, &request).await?;
            ClientError::check(reply.error_code, None)?;
            match u64::try_from(reply.throttle_time_ms) {
                Ok(millis @ 1..) if reply.responses.is_empty() => sleep(Duration::from_millis(millis)).await,
                _ => return Ok(reply),
            }
        }
    }

    /// Takes the replicas that fail out of `replicas`, and returns them.
    async fn copy_all(&self, replicas: &mut Vec<Replica>, reply: FetchResponse) -> Vec<Replica> {
        let mut answers = HashMap::new();
        for topic in reply.responses {
            let name = topic.topic.to_string();
            answers.extend(topic.partitions.into_iter().map(|data| ((name.clone(), data.partition_index), data)));
        }
        // The copies run side by side, so that their syncs overlap.
        let mut copies = Vec::new();
        for replica in replicas.drain(..) {
            let topic = replica.partition.topic().to_string();
            let answer = answers.remove(&(topic.clone(), replica.partition.index()));
            copies.push(async move {
                let copied = match answer {
                    Some(data) => self.copy(&replica.partition, data).await,
                    None => Err(ClientError::UnknownTopic(topic).into()),
                };
                (replica, copied)
            });
        }
        let mut failed = Vec::new();
        for (replica, copied) in join_all(copies).await {
            match copied {
                Ok(()) => replicas.push(replica),
                Err(error) => {
                    self.report(&format!("{:?}", replica.partition), &error);
                    failed.push(replica);
                }
            }
        }
        failed
    }

    fn report(&self, subject: &str, error: &FollowError) {
        self.complain(subject, error);
        self.fetch_failed.notify_one();
    }

    async fn copy(&self, partition: &Arc<Partition>, data: PartitionData) -> Result<(), FollowError> {
        let fetched = match Fetched::from_reply(partition.topic(), partition.bounds().end, data) {
            Err(refusal @ ClientError::OffsetOutOfRange { .. }) => {
                // The error does not say on which side the copy lies, and it may have been a passing one.
                let start = self.leader_offset(partition, OffsetSpec::Earliest).await?;
                let end = self.leader_offset(partition, OffsetSpec::Latest).await?;
                if (start..=end).contains(&partition.bounds().end) {
                    return Err(refusal.into());
                }
                return self.restart(partition).await;
            }
            fetched => fetched?,
        };
        if !fetched.batches.is_empty() {
            match partition.append_replica(fetched.batches).await {
                // The leader's batches begin inside ours: the logs differ in a way that no epoch shows.
                Err(PartitionError::Append(AppendError::OutOfOrderOffset { .. })) => {
                    return self.restart(partition).await;
                }
                appended => appended?,
            }
        }
        // A leader may report a start above the records that it served (KAFKA-7104). The next fetch is then out of range.
        let bounds = partition.bounds();
        if let Some(start) =
            fetched.start_offset.map(|start| start.min(bounds.end)).filter(|&start| start > bounds.start)
        {
            partition.delete_records(Some(start), Access::default(), true).await?;
        }
        Ok(())
    }

    async fn leader_offset(&self, partition: &Partition, spec: OffsetSpec) -> Result<KafkaOffset, ClientError> {
        self.leader.list_offset(partition.topic(), partition.index(), spec).await
    }

    async fn restart(&self, partition: &Arc<Partition>) -> Result<(), FollowError> {
        let start = self.leader_offset(partition, OffsetSpec::Earliest).await?;
        tracing::info!("{partition:?} restarts at its leader's start, offset {start}");
        Ok(partition.restart_at(start).await?)
    }

    /// Cuts off what the leader does not have.
    async fn reconcile(&self, partition: &Arc<Partition>) -> Result<(), FollowError> {
        loop {
            let bounds = partition.bounds();
            let Some(epoch) = partition.latest_epoch().filter(|&epoch| epoch >= 0) else { return Ok(()) };
            let theirs = match self.leader.end_of_epoch(partition.topic(), partition.index(), epoch).await {
                Ok(Some(theirs)) => theirs,
                Ok(None) => return self.restart(partition).await,
                Err(ClientError::Unsupported { .. }) => return Ok(()),
                Err(error) => return Err(error.into()),
            };
            let ours = partition.end_of_epoch(theirs.epoch, Access::default())?.map_or(bounds.start, |(_, end)| end);
            let agreed = theirs.end_offset.min(ours);
            if agreed >= bounds.end {
                return Ok(());
            }
            if agreed <= bounds.start {
                return self.restart(partition).await;
            }
            tracing::info!("{partition:?} drops its records from offset {agreed}, which its leader does not have");
            partition.truncate_suffix(agreed).await?;
        }
    }
}
