//! `move_coordinator` moves the coordinator of every group and transaction.

use serde::Deserialize;

use super::{Mistake, Plan, Step};
use crate::runner::{Play, Stop};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct MoveCoordinator {
    broker: i32,
}

impl Step for MoveCoordinator {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_broker(self.broker)
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        Ok(play.lab.move_coordinator(play.broker_id(self.broker)).await?)
    }
}
