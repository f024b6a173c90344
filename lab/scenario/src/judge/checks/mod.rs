//! The checks. Each has a file here, and a place in [`for_role`].

mod acknowledgements;
mod commits;
mod existence;
mod gaps;
mod hot_loop;
mod order;
mod ownership;
mod refetching;
mod reset_policy;
mod stored_values;

use super::facts::Facts;
use super::{Event, Failure};
use crate::scenario::Role;

pub(super) trait Check: Send + Sync {
    /// Judges an event. The facts are those from before it.
    fn observe(&mut self, _facts: &Facts, _event: &Event) -> Result<(), Failure> {
        Ok(())
    }

    /// The run has made progress, so what was repeated until now was not in vain.
    fn progressed(&mut self) {}

    /// Returns a flaw that later events could have explained otherwise. It stands once the run is over.
    fn unexcused(&self, _facts: &Facts) -> Option<Failure> {
        None
    }

    /// Says what a client that is getting nowhere keeps doing.
    fn explain_stall(&self, _facts: &Facts) -> Option<String> {
        None
    }

    /// Says whether the run must go on a little for this check to decide.
    fn is_undecided(&self, _facts: &Facts, _now_ms: i64) -> bool {
        false
    }
}

/// Where two checks find fault with one event, the earlier is reported.
pub(super) fn for_role(role: Role) -> Vec<Box<dyn Check>> {
    match role {
        Role::Consume => vec![
            Box::new(existence::Existence),
            Box::new(reset_policy::ResetPolicy),
            Box::<order::Order>::default(),
            Box::<ownership::Ownership>::default(),
            Box::new(gaps::Gaps),
            Box::<commits::Commits>::default(),
            Box::<refetching::Refetching>::default(),
            Box::<hot_loop::HotLoop>::default(),
        ],
        Role::Produce | Role::Transact => vec![
            Box::<stored_values::StoredValues>::default(),
            Box::new(acknowledgements::Acknowledgements),
            Box::<hot_loop::HotLoop>::default(),
        ],
    }
}
