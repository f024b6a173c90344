//! A producer's values are stored once and in order. Records of aborted transactions do not count.
//!
//! A producer without idempotence may repeat or reorder values once a request has failed.

use std::collections::BTreeMap;

use super::Check;
use crate::judge::facts::Facts;
use crate::judge::{Event, Failure, Flaw};
use crate::scenario::TOPIC;

#[derive(Default)]
pub(super) struct StoredValues {
    /// Each value was first stored in this place.
    places: BTreeMap<i64, String>,
    /// Each partition holds no value above this.
    highest_values: BTreeMap<i32, i64>,
    /// This is the first repeat or reordering without idempotence. The failure that excuses it may be reported later.
    disorder: Option<Failure>,
}

impl StoredValues {
    fn store(&mut self, partition: i32, place: String, value: i64) -> Result<(), Failure> {
        if let Some(first) = self.places.get(&value) {
            return Err(Flaw::Repeated.because(format!("value {value} is stored twice, at {first} and {place}")));
        }
        let place = self.places.entry(value).or_insert(place);
        let highest = self.highest_values.entry(partition).or_insert(value);
        if *highest > value {
            return Err(Flaw::OutOfOrder.because(format!("value {value} is stored at {place}, after value {highest}")));
        }
        *highest = value;
        Ok(())
    }
}

impl Check for StoredValues {
    fn observe(&mut self, facts: &Facts, event: &Event) -> Result<(), Failure> {
        let Event::Log { partition, ref log } = *event else { return Ok(()) };
        let last = facts.producer.count - 1;
        for record in facts.producer.newly_stored(partition, log) {
            let place = format!("{TOPIC}/{partition} offset {}", record.offset);
            let Some(value) = record.value.filter(|value| (0..=last).contains(value)) else {
                return Err(Flaw::Invented.because(format!("the value at {place} is not a number from 0 to {last}")));
            };
            match self.store(partition, place, value) {
                Err(failure) if record.is_idempotent => return Err(failure),
                Err(failure) if self.disorder.is_none() => self.disorder = Some(failure),
                _ => {}
            }
        }
        Ok(())
    }

    fn unexcused(&self, facts: &Facts) -> Option<Failure> {
        if facts.producer.has_had_failure { None } else { self.disorder.clone() }
    }
}
