//! `start_broker` undoes `stop_broker`.

use serde::Deserialize;

use super::{Mistake, Plan, Step};
use crate::runner::{Play, Stop};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct StartBroker {
    broker: i32,
}

impl Step for StartBroker {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_broker(self.broker)
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        Ok(play.lab.start_broker(play.broker_id(self.broker)).await?)
    }
}
