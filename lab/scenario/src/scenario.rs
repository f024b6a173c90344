//! What a scenario is: a cluster, a role for the client, and steps that are played in order.

use lowmark_lab::{Batch, Rule};

/// The one topic of every scenario.
pub const TOPIC: &str = "orders";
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
    /// How many values a producer sends.
    pub count: u32,
    pub brokers: i32,
    pub partitions: i32,
    /// Broker configs.
    pub settings: Vec<(String, String)>,
    /// Topic configs.
    pub configs: Vec<(String, String)>,
    /// The seed from which it was drawn; 0 if it was written.
    pub seed: u64,
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Consume,
    Produce,
}

/// Kafka's `auto.offset.reset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reset {
    #[default]
    Earliest,
    Latest,
    None,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Step {
    pub line: usize,
    /// The step on one line, for timelines.
    pub text: String,
    pub verb: Verb,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verb {
    Append {
        partition: i32,
        batch: Batch,
    },
    Truncate {
        partition: i32,
        before: i64,
    },
    Compact {
        partition: i32,
    },
    Commit {
        partition: i32,
        offset: i64,
    },
    MoveLeader {
        partition: i32,
        broker: i32,
        lose_from: Option<i64>,
    },
    Watermark {
        partition: i32,
        hold: bool,
    },
    StopBroker(i32),
    StartBroker(i32),
    MoveCoordinator(i32),
    AdvanceClock {
        ms: u64,
    },
    /// Rules that share a name are alternatives: they fire, and are released, as one.
    Fault {
        name: String,
        rule: Rule,
    },
    Release {
        name: String,
    },
    Start,
    AwaitHits {
        name: String,
        hits: u64,
    },
    AwaitEnd,
}

impl Scenario {
    /// Each step on one line, the closing wait included.
    pub fn step_texts(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().map(|step| step.text.as_str())
    }
}

impl Role {
    pub(crate) const ALL: [Self; 2] = [Self::Consume, Self::Produce];

    pub fn name(self) -> &'static str {
        match self {
            Self::Consume => "consume",
            Self::Produce => "produce",
        }
    }
}

impl Reset {
    pub(crate) const ALL: [Self; 3] = [Self::Earliest, Self::Latest, Self::None];

    pub fn name(self) -> &'static str {
        match self {
            Self::Earliest => "earliest",
            Self::Latest => "latest",
            Self::None => "none",
        }
    }
}
