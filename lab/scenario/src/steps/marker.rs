//! `marker` ends a transaction that added the partition and wrote nothing to it.

use lowmark_records::{Marker, Outcome, Producer};
use serde::Deserialize;

use super::{Mistake, Plan, Step};
use crate::runner::{Play, Stop};
use crate::scenario::TOPIC;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct LoneMarker {
    #[serde(default)]
    partition: i32,
    transaction: End,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum End {
    Commit,
    Abort,
}

impl Step for LoneMarker {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_partition(self.partition)?;
        plan.require_no_producer()
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        let outcome = match self.transaction {
            End::Commit => Outcome::Commit,
            End::Abort => Outcome::Abort,
        };
        let id = play.lab.cluster().new_producer_id().await.map_err(Stop::refused)?;
        let partition = play.lab.partition(TOPIC, self.partition)?;
        let receipt = partition.append_marker(Producer { id, epoch: 0 }, Marker { outcome, coordinator_epoch: 0 });
        receipt.map_err(Stop::refused)?.durable().await.map_err(Stop::refused)
    }
}
