//! `stop_broker` closes a broker's connections, and moves its work to a live one.

use serde::Deserialize;

use super::{Mistake, Plan, Step};
use crate::judge::Event;
use crate::runner::{Play, Stop};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct StopBroker {
    broker: i32,
}

impl Step for StopBroker {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_broker(self.broker)
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        play.lab.stop_broker(play.broker_id(self.broker)).await?;
        Ok(play.tell(Event::BrokerStopped)?)
    }
}
