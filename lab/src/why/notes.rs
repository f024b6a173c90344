//! Notes: habits of a client that pass a test, and lose or reorder records in production.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::ControlFlow;

use kafka_protocol::ResponseError;
use lowmark_cluster::{Isolation, Partition, Topic};
use lowmark_records::visit_fetched;

use super::{ClientPartition, Evidence};
use crate::Entry;

/// With fewer producers than this, each may well be a process of its own.
const MANY_PRODUCERS: usize = 5;
/// How much is read from the start of each partition, in the search for a key that two of them hold.
const KEY_SEARCH_BYTES: usize = 128 << 10;
/// How many partitions that search reads in all.
const KEY_SEARCH_PARTITIONS: usize = 256;
const QUOTED_KEY_BYTES: usize = 80;

impl Evidence<'_> {
    fn appends(&self) -> impl Iterator<Item = &Entry> {
        self.requests_of("Produce").filter(|request| request.applied && request.error.is_none())
    }

    pub(super) fn weak_producers(&self) -> Vec<String> {
        let texts = self.appends().filter_map(|request| {
            let client_id = &request.client_id;
            match (request.acks, request.producer_id) {
                (Some(acks @ (0 | 1)), _) => Some(format!(
                    "Client {client_id:?} produces with acks={acks}, so a change of leader can lose its records. Set \
                     acks=all and enable.idempotence=true."
                )),
                (_, None | Some(-1)) => Some(format!(
                    "Client {client_id:?} produces without idempotence, so a retry can double or reorder its records. \
                     Set enable.idempotence=true."
                )),
                _ => None,
            }
        });
        texts.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(super) async fn split_keys(&self) -> Vec<String> {
        let mut partitions_left = KEY_SEARCH_PARTITIONS;
        let mut texts = Vec::new();
        // A test that appends to a partition of its choice is no partitioner.
        let produced: BTreeSet<_> = self.appends().filter_map(|request| request.topic.as_deref()).collect();
        for topic in self.topics.iter().filter(|topic| topic.partitions.len() > 1 && produced.contains(&*topic.name)) {
            let searched = topic.partitions.len().min(partitions_left);
            partitions_left -= searched;
            texts.extend(self.split_key(topic, searched).await);
        }
        texts
    }

    async fn split_key(&self, topic: &Topic, partitions: usize) -> Option<String> {
        let mut homes = HashMap::new();
        for partition in &topic.partitions[..partitions] {
            for key in self.first_keys(partition).await.unwrap_or_default() {
                let home = *homes.entry(key.clone()).or_insert(partition.index());
                if home != partition.index() {
                    let key = String::from_utf8_lossy(&key[..key.len().min(QUOTED_KEY_BYTES)]);
                    return Some(format!(
                        "Key {key:?} is in partitions {home} and {} of {}, so its records have no order. The default \
                         partitioners of librdkafka and the Java client differ, and adding partitions moves keys.",
                        partition.index(),
                        topic.name
                    ));
                }
            }
        }
        None
    }

    /// `None` if the log cannot be read, which a note has no need to report.
    async fn first_keys(&self, partition: &Partition) -> Option<Vec<Vec<u8>>> {
        let (cluster, start) = (self.lab.cluster(), partition.bounds().start);
        let served = cluster.read(partition, start, KEY_SEARCH_BYTES, Isolation::Uncommitted).await.ok()?;
        let bytes = served.records.load().ok()?;
        let keys = cluster.computing(move || {
            let (mut keys, mut key_bytes) = (Vec::new(), 0);
            let visited = visit_fetched(&bytes, start, &[], |record| {
                let key = record.key.unwrap_or_default();
                key_bytes += key.len();
                if key_bytes > KEY_SEARCH_BYTES {
                    return ControlFlow::Break(());
                }
                if !key.is_empty() {
                    keys.push(key.to_vec());
                }
                ControlFlow::Continue(())
            });
            visited.ok().map(|_| keys)
        });
        keys.await
    }

    pub(super) fn producers_per_record(&self) -> Vec<String> {
        // By topic, since the Java client numbers its default client ids. A connection that a rule closed is no sign.
        let mut by_topic = BTreeMap::<_, (BTreeSet<_>, i64)>::new();
        for request in self.appends().filter(|request| request.fault.is_none()) {
            let (Some(topic), Some(appended)) = (request.topic.as_deref(), &request.offsets) else { continue };
            let (producers, records) = by_topic.entry(topic).or_default();
            producers.insert(match request.producer_id {
                Some(id) if id >= 0 => (Some(id), None),
                _ => (None, request.connection),
            });
            *records += appended.end - appended.start;
        }
        let mut texts = Vec::new();
        for (topic, (producers, records)) in by_topic {
            let producers = producers.len();
            let has_one_each = producers >= MANY_PRODUCERS.max(2 * self.lab.cluster().broker_count());
            if has_one_each && records * 4 <= producers as i64 * 5 {
                texts.push(format!(
                    "{producers} producers wrote {records} records to {topic}. Each costs the broker a connection and \
                     lasting state: keep one producer for the life of the process."
                ));
            }
        }
        texts
    }

    /// A consumer that has not polled in time leaves its group, and at its next poll joins again. Most clients give no
    /// reason for leaving, so the sign is a return on the same connection, which a consumer that was closed has lost.
    pub(super) fn poll_interval_evictions(&self) -> Vec<String> {
        let mut left = BTreeSet::new();
        let mut returned = BTreeSet::new();
        for request in &self.requests {
            let (Some(connection), Some(group)) = (request.connection, request.group.as_deref()) else { continue };
            let is_lost_commit = request.api == "OffsetCommit" && request.error == Some(ResponseError::UnknownMemberId);
            let (leaves, returns) = match (request.api, request.generation) {
                ("LeaveGroup", _) => (true, false),
                // Only a member that has left is answered with no epoch and no error.
                ("ConsumerGroupHeartbeat", None) => (request.applied, false),
                ("JoinGroup" | "ConsumerGroupHeartbeat", _) => (false, true),
                _ => (false, is_lost_commit),
            };
            if leaves {
                left.insert((connection, group));
            } else if returns && left.contains(&(connection, group)) {
                returned.insert((&request.client_id, group));
            }
        }
        let texts = returned.into_iter().map(|(client_id, group)| {
            format!(
                "Client {client_id:?} left group {group:?} and came back, as a consumer does when it takes longer than \
                 max.poll.interval.ms between polls. What it had not committed is delivered again."
            )
        });
        texts.collect()
    }

    pub(super) fn never_committed(&self) -> Vec<String> {
        let reads = self.requests_of("Fetch").filter(|request| request.bytes > 0);
        let read: BTreeSet<_> = reads.filter_map(ClientPartition::of).collect();
        let mut texts = BTreeSet::new();
        for request in self.requests_of("OffsetFetch") {
            let Some(place) = ClientPartition::of(request).filter(|place| read.contains(place)) else { continue };
            let mut groups = self.groups.iter().map(|counted| &counted.group);
            let Some(group) = groups.find(|group| Some(&*group.id) == request.group.as_deref()) else { continue };
            let ClientPartition { client_id, topic, partition } = place;
            if !group.offsets.iter().any(|offset| offset.topic == topic && offset.partition == partition) {
                texts.insert(format!(
                    "Client {client_id:?} has fetched records from {topic}/{partition}, and group {:?} has never \
                     committed there. After a restart, auto.offset.reset decides where it goes on.",
                    group.id
                ));
            }
        }
        texts.into_iter().collect()
    }
}
