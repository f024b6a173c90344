//! What is known, while a file is read, of the state that its steps so far will leave.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::RangeInclusive;

use lowmark_lab::did_you_mean;

use crate::scenario::{Reset, Role, Scenario};

/// A scenario may append this many records. The judge reads the whole log after every change.
pub(crate) const MAX_RECORDS: u32 = 10_000;
pub(crate) const MAX_PARTITIONS: i32 = 64;

/// A field that is well formed, but wrong.
pub(crate) struct Mistake {
    pub field: &'static str,
    pub cause: String,
}

impl Mistake {
    pub fn new(field: &'static str, cause: impl Display) -> Self {
        Self { field, cause: cause.to_string() }
    }

    /// The step as a whole is out of place.
    pub(super) fn misplaced(cause: &str) -> Self {
        Self::new("do", format!("this step {cause}"))
    }
}

pub(crate) fn within<T: PartialOrd + Display>(
    field: &'static str,
    number: T,
    range: RangeInclusive<T>,
) -> Result<(), Mistake> {
    if number < *range.start() {
        Err(Mistake::new(field, format!("{number} is too small; the least is {}", range.start())))
    } else if number > *range.end() {
        Err(Mistake::new(field, format!("{number} is too large; the most here is {}", range.end())))
    } else {
        Ok(())
    }
}

pub(crate) struct Plan {
    pub role: Role,
    pub reset: Reset,
    pub brokers: i32,
    pub partitions: i32,
    /// This many client programs have been started.
    pub clients: usize,
    pub records: usize,
    pub committed_partitions: BTreeSet<i32>,
    /// The faults that are set, by name, can fire this often.
    pub faults: BTreeMap<String, u64>,
}

impl Plan {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            role: scenario.role,
            reset: scenario.reset,
            brokers: scenario.brokers,
            partitions: scenario.partitions,
            clients: 0,
            records: 0,
            committed_partitions: BTreeSet::new(),
            faults: BTreeMap::new(),
        }
    }

    pub(super) fn require_partition(&self, partition: i32) -> Result<(), Mistake> {
        within("partition", partition, 0..=self.partitions - 1)
    }

    pub(super) fn require_broker(&self, broker: i32) -> Result<(), Mistake> {
        within("broker", broker, 0..=self.brokers - 1)
    }

    /// Returns how often the fault can fire.
    pub(super) fn require_fault(&self, name: &str) -> Result<u64, Mistake> {
        self.faults.get(name).copied().ok_or_else(|| {
            let hint = did_you_mean(name, self.faults.keys());
            Mistake::new("name", format!("no fault {name:.80?} is set at this point{hint}"))
        })
    }

    pub(super) fn require_client(&self) -> Result<(), Mistake> {
        if self.clients == 0 {
            return Err(Mistake::misplaced("comes before \"start\", so it would wait for ever"));
        }
        Ok(())
    }

    pub(super) fn require_consumer(&self) -> Result<(), Mistake> {
        if self.role != Role::Consume || self.clients == 0 {
            return Err(Mistake::misplaced("is for a consumer, and must come after \"start\""));
        }
        Ok(())
    }

    pub(super) fn is_producing(&self) -> bool {
        self.role != Role::Consume && self.clients > 0
    }

    /// Once a producer has started, only it may change what the log holds.
    pub(super) fn require_no_producer(&self) -> Result<(), Mistake> {
        if self.is_producing() {
            return Err(Mistake::misplaced(
                "must come before \"start\": from then on the log is the record of what the producer sent",
            ));
        }
        Ok(())
    }
}
