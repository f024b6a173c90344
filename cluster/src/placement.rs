//! Which brokers hold a new partition's replicas.

use crate::{AdminError, BrokerId, Membership};

impl Membership {
    /// Partitions take the live brokers in turn. As in Kafka, a stopped broker is used only when the live ones are too
    /// few, and never as the preferred leader.
    pub(crate) fn place(&self, partition: usize, replication_factor: usize) -> Vec<BrokerId> {
        let (mut replicas, stopped): (Vec<_>, Vec<_>) = self.broker_ids().partition(|&broker| self.is_up(broker));
        let first = partition.checked_rem(replicas.len()).unwrap_or(0);
        replicas.rotate_left(first);
        replicas.extend(stopped);
        replicas.truncate(replication_factor);
        replicas
    }

    /// Checks the replicas that a client chose for new partitions.
    pub(crate) fn check_assignment(
        &self,
        assignment: &[Vec<BrokerId>],
        replication_factor: usize,
    ) -> Result<(), AdminError> {
        for replicas in assignment {
            self.check_replicas(replicas)?;
            if replicas.len() != replication_factor {
                let count = replicas.len();
                return invalid(&format!(
                    "a partition with {count} replica(s), where the others have {replication_factor}"
                ));
            }
            if !replicas.iter().any(|&broker| self.is_up(broker)) {
                return invalid("a partition whose brokers are all stopped");
            }
        }
        Ok(())
    }

    /// Checks that `replicas` are one or more different brokers.
    pub fn check_replicas(&self, replicas: &[BrokerId]) -> Result<(), AdminError> {
        if replicas.is_empty() {
            return invalid("an empty replica list");
        }
        for (at, broker) in replicas.iter().enumerate() {
            if !self.broker_ids().contains(broker) {
                return invalid(&format!("broker {broker}, but no such broker is registered"));
            }
            if replicas[..at].contains(broker) {
                return invalid("a broker more than once in one partition");
            }
        }
        Ok(())
    }
}

fn invalid(fault: &str) -> Result<(), AdminError> {
    Err(AdminError::InvalidAssignment(format!("The manual partition assignment includes {fault}.")))
}
