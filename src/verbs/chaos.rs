//! Seeded chaos.

use std::time::Duration;

use lowmark_lab::ChaosOptions;

use crate::{Broker, Error};

impl Broker {
    /// Moves leaders and coordinators and loses replies, one step at every `interval`, until it is stopped. The seed
    /// fixes the steps, but not where each falls among a client's requests.
    pub fn start_chaos(&self, seed: u32, interval: Duration) -> Result<(), Error> {
        let options = ChaosOptions { seed: Some(seed), interval: Some(interval), steps: None };
        self.call(|lab| async move { lab.start_chaos(options).map(drop) })
    }

    /// Stops the chaos, if there is any, and returns the steps that it took.
    pub fn stop_chaos(&self) -> Result<Vec<String>, Error> {
        self.call(|lab| async move { Ok(lab.stop_chaos().await.map(|chaos| chaos.steps.into()).unwrap_or_default()) })
    }
}
