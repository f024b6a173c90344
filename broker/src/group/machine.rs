//! The group coordinator as the driver runs it: its records, its topics and its parked requests.

use std::collections::HashMap;

use lowmark_cluster::{Cluster, OFFSETS_TOPIC, PartitionError, Receipt, Replayed, Topic, TopicCursor};
use lowmark_groups::{Coordinator, DecodeError, Record, Reply, TopicInfo, Topics, Waiter};
use lowmark_records::{Outcome, Record as LogRecord};
use tokio::sync::{oneshot, watch};

use super::settings;
use crate::driver::{Machine, Unconfirmed, parts_of};

pub(super) struct GroupMachine {
    pub coordinator: Coordinator,
    /// The topics from before the log is replayed. Offsets of the first release name no topic id, so only these show
    /// that their topic has been replaced since.
    first_topics: Topics,
    topic_cursor: TopicCursor,
    /// Dropping one answers its request with NOT_COORDINATOR.
    waiters: HashMap<Waiter, oneshot::Sender<Unconfirmed<Reply>>>,
    next_waiter: u64,
    share_changes: watch::Sender<()>,
}

impl GroupMachine {
    pub fn new_waiter(&mut self) -> (Waiter, oneshot::Receiver<Unconfirmed<Reply>>) {
        let (sender, receiver) = oneshot::channel();
        let waiter = Waiter(self.next_waiter);
        self.next_waiter += 1;
        self.waiters.insert(waiter, sender);
        (waiter, receiver)
    }
}

impl Machine for GroupMachine {
    const TOPIC: &'static str = OFFSETS_TOPIC;
    type Outbox = watch::Sender<()>;

    fn new(cluster: &Cluster, share_changes: watch::Sender<()>) -> Self {
        let mut topic_cursor = TopicCursor::default();
        let mut first_topics = Topics::new();
        if cluster.topic(OFFSETS_TOPIC).is_some() {
            cluster.topics_changed(&mut topic_cursor);
            first_topics = all_topics(cluster);
        }
        let coordinator = Coordinator::new(settings::read(&cluster.config()));
        Self { coordinator, first_topics, topic_cursor, waiters: HashMap::new(), next_waiter: 0, share_changes }
    }

    fn replay(&mut self, entry: Replayed<'_>) -> Result<(), DecodeError> {
        match entry {
            Replayed::Marker { producer, marker, .. } => {
                self.coordinator.end_transaction(producer.id, marker.outcome == Outcome::Commit);
            }
            Replayed::Record { record, transaction } => {
                let (key, value, header) = parts_of(record);
                let record = Record::decode(key, value, header)?;
                self.coordinator.apply(&record, transaction.map(|producer| producer.id));
            }
        }
        Ok(())
    }

    fn resume(&mut self, now_ms: i64) {
        self.coordinator.resume(std::mem::take(&mut self.first_topics), now_ms);
    }

    fn hand_over(&mut self, moved: impl Fn(&str) -> bool, now_ms: i64) {
        self.coordinator.hand_over(moved, now_ms);
    }

    fn catch_up(&mut self, cluster: &Cluster, now_ms: i64) {
        match cluster.topics_changed(&mut self.topic_cursor) {
            Some(names) => {
                for name in names {
                    self.coordinator.set_topic(&name, cluster.topic(&name).as_deref().map(topic_info));
                }
            }
            None => self.coordinator.set_topics(all_topics(cluster)),
        }
        self.coordinator.expire(now_ms);
    }

    fn flush(
        &mut self,
        append: impl FnOnce(&mut dyn Iterator<Item = LogRecord>) -> Result<Option<Receipt>, PartitionError>,
    ) -> Result<(), PartitionError> {
        let effects = self.coordinator.take_effects();
        let last_write =
            append(&mut effects.records.iter().map(Record::encode)).inspect_err(|_| self.waiters.clear())?;
        for (waiter, value) in effects.replies {
            if let Some(sender) = self.waiters.remove(&waiter) {
                // The client may have hung up; its member stays until it times out.
                let _ = sender.send(Unconfirmed { value, last_write: last_write.clone() });
            }
        }
        if effects.share_state_changed {
            self.share_changes.send_replace(());
        }
        Ok(())
    }

    fn next_deadline_ms(&self) -> Option<i64> {
        self.coordinator.next_deadline_ms()
    }
}

fn topic_info(topic: &Topic) -> TopicInfo {
    TopicInfo { id: topic.id, partitions: topic.partitions.len() as i32 }
}

fn all_topics(cluster: &Cluster) -> Topics {
    cluster.topics().iter().map(|topic| (topic.name.to_string(), topic_info(topic))).collect()
}
