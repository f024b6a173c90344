//! The two resets: back to a fresh start, or only to empty logs under clients that go on.

use std::time::Duration;

use lowmark_cluster::{Access, Partition};
use lowmark_registry::ID_FLOOR_TOPIC;
use serde_json::json;

use crate::coordinators::coordinator_failed;
use crate::{Batch, Lab, LabError};

/// How long a reset waits to learn which schema ids were used. The log's broker may have been stopped.
const SCHEMA_IDS_WAIT: Duration = Duration::from_secs(2);

impl Lab {
    /// Back to a fresh start on the same ports. A data folder that the user chose is emptied only with `force`.
    pub async fn reset(&self, force: bool) -> Result<(), LabError> {
        self.check_reset(force)?;
        self.with_listeners(|lab| async move {
            lab.end_faults().await;
            // Schema ids go on counting, since clients cache them.
            if lab.cluster().topic(ID_FLOOR_TOPIC).is_some() {
                let _ = tokio::time::timeout(SCHEMA_IDS_WAIT, lab.registry().load_used_ids()).await;
            }
            let outcome = lab.kafka().reset().await;
            lab.registry().forget();
            if outcome.is_ok() && lab.cluster().is_durable() {
                lab.registry().store_used_ids().await.map_err(|error| LabError::Failed(error.to_string()))?;
            }
            lab.begin_again().await?;
            Ok(outcome?)
        })
        .await
    }

    /// Empties the logs, rules and journal. Topics, schemas, members, connections and producer ids stay.
    ///
    /// Offsets go on counting, since every live client holds a position or a sequence number.
    pub async fn reset_keeping_clients(&self, force: bool) -> Result<(), LabError> {
        self.check_reset(force)?;
        self.cluster().check_changeable()?;
        self.with_listeners(|lab| async move {
            lab.cluster().set_disk_fault(None);
            lab.end_faults().await;
            for broker in lab.stopped_brokers() {
                lab.kafka().start_broker(broker).await?;
            }
            let partitions: Vec<_> = lab.user_topics().iter().flat_map(|topic| topic.partitions.clone()).collect();
            // A marker is not written until the high watermark has passed it.
            for partition in &partitions {
                partition.hold_watermark(false);
            }
            lab.kafka().abort_open_transactions().await.map_err(coordinator_failed)?;
            for partition in &partitions {
                lab.abort_appended_transactions(partition).await?;
                partition.delete_records(None, Access::default(), true).await?;
            }
            lab.move_groups_to_log_starts().await?;
            lab.begin_again().await
        })
        .await
    }

    fn check_reset(&self, force: bool) -> Result<(), LabError> {
        if self.cluster().is_durable() && !force {
            let folder = self.cluster().data_dir().display();
            return Err(LabError::Conflict(format!(
                "a reset deletes everything in {folder}; set `force` to true to do it"
            )));
        }
        Ok(())
    }

    async fn end_faults(&self) {
        self.stop_chaos().await;
        self.chaos().forget();
        self.faults().clear();
        self.faults().forget_removed();
    }

    async fn begin_again(&self) -> Result<(), LabError> {
        self.faults().journal().clear();
        for rule in self.starting_rules() {
            self.faults().add(rule)?;
        }
        self.load_seeds().await
    }

    /// A transaction that `append` left open has no coordinator to abort it.
    async fn abort_appended_transactions(&self, partition: &Partition) -> Result<(), LabError> {
        let open = partition.producers().into_iter().filter(|state| state.open_transaction_from.is_some());
        let coordinated = self.kafka().open_transactions().await.map_err(coordinator_failed)?;
        for state in open.filter(|state| coordinated.iter().all(|known| known.producer.id != state.producer.id)) {
            let marker = json!({ "transaction": "abort", "producer": { "id": state.producer.id } });
            self.append(partition.topic(), partition.index(), &Batch::list_from_json(marker)?).await?;
        }
        Ok(())
    }

    /// Deletes the groups without members. In the others, a missing or stale offset would have a member skip the next
    /// test's records after a rebalance, so their offsets move to where the logs now start.
    async fn move_groups_to_log_starts(&self) -> Result<(), LabError> {
        let groups = self.kafka().groups();
        for id in self.group_ids().await? {
            let Some(group) = self.find_group(&id).await? else { continue };
            if group.members.is_empty() && groups.delete(&id).await.is_ok() {
                continue;
            }
            // It follows the log start by itself.
            if group.is_share() {
                continue;
            }
            let partitions = self.count_lag(group).await?.partitions;
            let starts: Vec<_> = partitions.iter().map(|at| (&*at.topic, at.partition, at.start_offset)).collect();
            groups.set_offsets(&id, &starts).await.map_err(coordinator_failed)?;
        }
        Ok(())
    }
}
