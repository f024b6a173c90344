//! Moving a partition to other brokers. All brokers share one log, so a move is complete at once.

use crate::{AdminError, BrokerId, Cluster, PartitionError};

impl Cluster {
    /// Makes `replicas` the partition's replicas, with the preferred leader first.
    pub async fn reassign(&self, topic: String, index: i32, replicas: Vec<BrokerId>) -> Result<(), AdminError> {
        self.change_metadata(move |cluster, file| {
            let topic = cluster.topic(&topic).ok_or(PartitionError::Unknown)?;
            let partition = topic.partition(index).ok_or(PartitionError::Unknown)?;
            let membership = cluster.membership();
            membership.check_assignment(std::slice::from_ref(&replicas), replicas.len())?;
            if *partition.replicas() == *replicas {
                return Ok(());
            }
            if partition.leader().broker.is_none() {
                return Err(AdminError::InvalidAssignment(format!("{partition:?} has no leader to copy from.")));
            }
            cluster.reserve_epochs(file, std::slice::from_ref(partition))?;
            let mut stored = topic.to_file();
            stored.replicas[index as usize].clone_from(&replicas);
            cluster.0.store.save_topic(&stored)?;
            Ok(partition.reassign(replicas, |broker| membership.is_up(broker))?)
        })
        .await
    }
}
