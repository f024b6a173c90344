//! What a scenario is: a cluster, a role for the client, and steps that are played in order.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use crate::steps::AnyStep;

/// The one topic of every scenario.
pub(crate) const TOPIC: &str = "orders";
/// The group that a consumer is told to join.
pub(crate) const GROUP: &str = "lab";

/// A checked scenario. It starts the client exactly once.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Scenario {
    pub name: String,
    pub about: String,
    pub role: Role,
    pub reset: Reset,
    /// A producer sends this many values.
    pub count: u32,
    pub brokers: i32,
    /// The topic starts with this many partitions.
    pub partitions: i32,
    /// These are the broker's configs.
    pub settings: Vec<(String, String)>,
    /// These are the topic's configs.
    pub configs: Vec<(String, String)>,
    /// A client that uses an older version of one of these APIs is skipped, as Kafka would not treat it so.
    pub min_versions: BTreeMap<String, i16>,
    /// A correct client may be silent for this long, waiting out a timeout of its own.
    pub extra_patience: Duration,
    /// It was drawn from this seed, or is 0 if it was written.
    pub seed: u64,
    pub(crate) steps: Vec<PlacedStep>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[default]
    Consume,
    Produce,
    /// The client produces, in transactions.
    Transact,
}

/// Kafka's `auto.offset.reset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reset {
    #[default]
    Earliest,
    Latest,
    None,
}

/// A step with its place in the file.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PlacedStep {
    pub line: usize,
    /// This is the step on one line, for timelines.
    pub text: String,
    pub step: AnyStep,
}

impl Scenario {
    /// Yields each step on one line, the closing wait included.
    pub fn step_texts(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().map(|step| step.text.as_str())
    }
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Consume => "consume",
            Self::Produce => "produce",
            Self::Transact => "transact",
        }
    }
}

impl Reset {
    pub fn name(self) -> &'static str {
        match self {
            Self::Earliest => "earliest",
            Self::Latest => "latest",
            Self::None => "none",
        }
    }
}
