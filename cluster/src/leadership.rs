//! The simulated cluster: which brokers are up, who leads each partition, and who coordinates.
//!
//! All brokers share one log. Clients see real leader changes and real truncation; there is no consensus.

use std::ops::Range;
use std::sync::Arc;

use lowmark_records::KafkaOffset;
use lowmark_storage::OffsetOutOfRange;
use tokio::sync::watch;

use crate::store::ClusterFile;
use crate::{AdminError, Cluster, Leader, Partition, PartitionError};

pub type BrokerId = i32;

/// Which brokers are up, and which of them coordinates every group and transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership {
    first_id: BrokerId,
    /// In order of broker id.
    up: Vec<bool>,
    /// The coordinator of every key, unless the Kafka version spreads them. `None` while every broker is stopped.
    pub coordinator: Option<BrokerId>,
    /// The lab has moved every key to `coordinator`, whatever the Kafka version.
    pub(crate) is_pinned: bool,
}

impl Membership {
    pub(crate) fn all_up(first_id: BrokerId, brokers: usize) -> Self {
        Self { first_id, up: vec![true; brokers], coordinator: Some(first_id), is_pinned: false }
    }

    pub fn broker_ids(&self) -> Range<BrokerId> {
        self.first_id..self.first_id + self.up.len() as BrokerId
    }

    pub fn is_up(&self, broker: BrokerId) -> bool {
        self.broker_ids().contains(&broker) && self.up[(broker - self.first_id) as usize]
    }

    pub fn live_brokers(&self) -> impl Iterator<Item = BrokerId> {
        self.broker_ids().filter(|&broker| self.is_up(broker))
    }

    pub fn controller(&self) -> Option<BrokerId> {
        self.live_brokers().next()
    }
}

impl Cluster {
    pub fn broker_count(&self) -> usize {
        self.0.environment.brokers as usize
    }

    pub fn broker_ids(&self) -> Range<BrokerId> {
        self.0.membership.borrow().broker_ids()
    }

    /// The place of `broker`, which must exist, in a list that has one item for each broker.
    pub fn broker_index(&self, broker: BrokerId) -> usize {
        (broker - self.broker_ids().start) as usize
    }

    pub fn membership(&self) -> Membership {
        self.0.membership.borrow().clone()
    }

    /// Wakes when a broker stops or starts, or the coordinator moves.
    pub fn watch_membership(&self) -> watch::Receiver<Membership> {
        self.0.membership.subscribe()
    }

    pub fn coordinator(&self) -> Option<BrokerId> {
        self.0.membership.borrow().coordinator
    }

    pub fn is_up(&self, broker: BrokerId) -> bool {
        self.0.membership.borrow().is_up(broker)
    }

    pub fn check_broker(&self, broker: BrokerId) -> Result<(), AdminError> {
        let ids = self.broker_ids();
        if !ids.contains(&broker) {
            return Err(AdminError::UnknownBroker { broker, first: ids.start, last: ids.end - 1 });
        }
        Ok(())
    }

    fn check_live_broker(&self, broker: BrokerId) -> Result<(), AdminError> {
        self.check_broker(broker)?;
        if self.is_up(broker) {
            Ok(())
        } else {
            Err(AdminError::InvalidRequest(format!("Broker {broker} is stopped.")))
        }
    }

    /// An epoch that a client has seen must not come back after a restart, even on a log that was never written.
    pub(crate) fn reserve_epochs(
        &self,
        file: &mut ClusterFile,
        partitions: &[Arc<Partition>],
    ) -> Result<(), AdminError> {
        let floor = partitions.iter().map(|partition| partition.leader().epoch + 2).max().unwrap_or(0);
        if floor > file.leader_epoch_floor {
            self.save(file, |file| file.leader_epoch_floor = floor)?;
        }
        Ok(())
    }

    /// Makes `broker` the leader, in a new epoch. With `lose_from` the election is unclean: the new leader never had
    /// the batch that holds that offset, nor any after it.
    pub async fn move_leader(
        &self,
        partition: Arc<Partition>,
        broker: BrokerId,
        lose_from: Option<KafkaOffset>,
    ) -> Result<Leader, AdminError> {
        self.change_metadata(move |cluster, file| {
            cluster.check_live_broker(broker)?;
            if !partition.replicas().contains(&broker) {
                let cause = format!("Broker {broker} is not a replica of {partition:?}: {:?}.", partition.replicas());
                return Err(AdminError::InvalidRequest(cause));
            }
            let (_, replicas) = partition.leadership();
            if lose_from.is_none() && !replicas.in_sync().any(|replica| replica == broker) {
                let cause = format!(
                    "Broker {broker} lacks records of {partition:?}, so only an unclean election can make it lead."
                );
                return Err(AdminError::InvalidRequest(cause));
            }
            if let Some(requested) = lose_from {
                partition.check_writable()?;
                let (start, end) = (partition.bounds().start, partition.bounds().end);
                if !(start..=end).contains(&requested) {
                    return Err(PartitionError::from(OffsetOutOfRange { requested, start, end }).into());
                }
            }
            cluster.reserve_epochs(file, std::slice::from_ref(&partition))?;
            lose_from.map_or(Ok(()), |from| partition.prepare_suffix_truncation(from))?;
            Ok(partition.elect(Some(broker), lose_from)?)
        })
        .await
    }

    /// Gives a partition that has no leader to the live replica with the most records, and loses the rest.
    pub async fn elect_unclean(&self, partition: Arc<Partition>) -> Result<Leader, AdminError> {
        self.change_metadata(move |cluster, file| {
            if partition.leader().broker.is_none() {
                cluster.reserve_epochs(file, std::slice::from_ref(&partition))?;
                partition.elect_best(true)?;
            }
            Ok(partition.leader())
        })
        .await
    }

    /// Holds the elections that `unclean.leader.election.enable` allows, after a change of configs.
    pub async fn elect_where_allowed(&self) -> Result<(), AdminError> {
        for partition in self.partitions() {
            if partition.leader().broker.is_none() && partition.config().unclean_leader_election {
                self.elect_unclean(partition).await?;
            }
        }
        Ok(())
    }

    /// The rack of `broker`. The brokers take the racks of `broker.rack` in turn.
    pub fn rack(&self, broker: BrokerId) -> Option<String> {
        let racks = &self.config().broker_rack;
        Some(racks[self.broker_index(broker).checked_rem(racks.len())?].clone())
    }

    pub async fn move_coordinator(&self, broker: BrokerId) -> Result<(), AdminError> {
        self.change_metadata(move |cluster, _| {
            cluster.check_live_broker(broker)?;
            cluster.0.membership.send_modify(|membership| {
                membership.coordinator = Some(broker);
                membership.is_pinned = true;
            });
            Ok(())
        })
        .await
    }

    /// Marks a broker as stopped or started, and elects an in-sync replica wherever the leader is stopped. Leaders do not
    /// move back by themselves. The Kafka server closes and opens the listener.
    pub async fn set_broker_up(&self, broker: BrokerId, up: bool) -> Result<(), AdminError> {
        self.change_metadata(move |cluster, file| {
            cluster.check_broker(broker)?;
            let partitions = cluster.partitions();
            cluster.reserve_epochs(file, &partitions)?;
            let mut next = cluster.membership();
            next.up[cluster.broker_index(broker)] = up;
            next.coordinator = next.coordinator.filter(|&current| next.is_up(current)).or(next.controller());
            for partition in partitions {
                if let Err(error) = partition.set_live_brokers(|broker| next.is_up(broker)) {
                    tracing::warn!("{partition:?} has no new leader: {error}");
                }
            }
            cluster.0.membership.send_replace(next);
            Ok(())
        })
        .await
    }
}
