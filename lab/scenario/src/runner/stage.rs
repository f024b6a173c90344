//! Setting up the broker on which a scenario is played.

use lowmark_cluster::{AdminError, NewTopic};
use lowmark_lab::{Action, Lab, Rule};

use super::{Launch, RunError};
use crate::scenario::{Scenario, TOPIC};
use crate::steps::AnyStep;

/// A fresh Kafka takes a while to name a group's coordinator, and again to complete its first join. Some clients count
/// on that time to learn of the topic's partitions, and would fail at random for a reason that no scenario is about.
const FIRST_LOOKUP_DELAY_MS: u32 = 300;
const FIRST_JOIN_DELAY_MS: u64 = 1000;

/// The broker that a scenario needs. Only the `lowmark` crate can assemble one, so the runner asks it to.
pub struct BrokerSetup {
    pub brokers: usize,
    /// These are broker configs. Of two with one name, the later wins.
    pub settings: Vec<(String, String)>,
}

/// A running broker.
pub struct Stage {
    pub lab: Lab,
    pub bootstrap: String,
    /// Dropping this stops the broker.
    pub broker: Box<dyn Send + Sync>,
}

pub(crate) async fn create_topic(lab: &Lab, scenario: &Scenario, partitions: i32) -> Result<(), AdminError> {
    let configs = scenario.configs.iter().cloned().collect();
    lab.cluster().create_topic(NewTopic { configs, ..NewTopic::new(TOPIC, Some(partitions)) }).await.map(drop)
}

impl Stage {
    pub(super) async fn set_up(launch: &Launch, scenario: &Scenario) -> Result<Self, RunError> {
        let mut settings = vec![("group.initial.rebalance.delay.ms".into(), FIRST_JOIN_DELAY_MS.to_string())];
        if scenario.steps.iter().any(|placed| matches!(placed.step, AnyStep::RecreateTopic(_))) {
            // A client's Metadata request must not create the topic in the moment when it is gone.
            settings.push(("auto.create.topics.enable".into(), "false".into()));
        }
        settings.extend(scenario.settings.iter().cloned());
        let stage = launch(&BrokerSetup { brokers: scenario.brokers as usize, settings }).map_err(RunError::Launch)?;

        let created = create_topic(&stage.lab, scenario, scenario.partitions).await;
        created.map_err(|error| RunError::Launch(error.to_string()))?;
        let slow_lookup = Rule::new("FindCoordinator", Action::Delay { ms: FIRST_LOOKUP_DELAY_MS });
        stage.lab.add_fault(slow_lookup).map_err(|error| RunError::Launch(error.to_string()))?;
        Ok(stage)
    }
}
