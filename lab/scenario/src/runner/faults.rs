//! The rules that a scenario has set, by the names that it gave them.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lowmark_lab::{Action, Lab, LabError, Rule};

use crate::judge::{Failure, Flaw};

struct NamedRule {
    name: String,
    id: u64,
    corrupts: bool,
    must_fire: bool,
    /// This is `None` while the rule is set.
    final_hits: Option<u64>,
}

pub(crate) struct NamedFaults<'a> {
    lab: &'a Lab,
    rules: Vec<NamedRule>,
}

impl<'a> NamedFaults<'a> {
    pub(super) fn new(lab: &'a Lab) -> Self {
        Self { lab, rules: Vec::new() }
    }

    pub fn set(&mut self, name: &str, rule: Rule) -> Result<(), LabError> {
        let corrupts = matches!(rule.action, Action::Corrupt);
        let must_fire = rule.must_fire != Some(false);
        let id = self.lab.add_fault(rule)?;
        self.rules.push(NamedRule { name: name.into(), id, corrupts, must_fire, final_hits: None });
        Ok(())
    }

    pub fn release(&mut self, name: &str) -> Result<(), LabError> {
        for rule in &mut self.rules {
            if rule.name == name && rule.final_hits.is_none() {
                rule.final_hits = Some(self.lab.faults().remove(rule.id)?.hits);
            }
        }
        Ok(())
    }

    fn hits_of(&self, rule: &NamedRule) -> u64 {
        rule.final_hits.unwrap_or_else(|| self.lab.faults().status(rule.id).map_or(0, |status| status.hits))
    }

    /// Counts the hits of the rules with this name that are set; if none is, of those that were.
    pub fn hits(&self, name: &str) -> u64 {
        let named = || self.rules.iter().filter(|rule| rule.name == name);
        let is_set = named().any(|rule| rule.final_hits.is_none());
        named().filter(|rule| rule.final_hits.is_none() == is_set).map(|rule| self.hits_of(rule)).sum()
    }

    pub fn never_fired(&self, name: &str) -> Failure {
        Flaw::NeverFired.because(match self.hits(name) {
            0 => format!("no request met the fault {name:?}"),
            hits => format!("only {hits} requests met the fault {name:?}"),
        })
    }

    pub(super) fn require_all_fired(&self) -> Result<(), Failure> {
        match self.rules.iter().find(|rule| rule.must_fire && self.hits(&rule.name) == 0) {
            Some(idle) => Err(self.never_fired(&idle.name)),
            None => Ok(()),
        }
    }

    pub(super) fn corrupts(&self, id: u64) -> bool {
        self.rules.iter().any(|rule| rule.id == id && rule.corrupts)
    }

    /// Yields a future for the next hit of each rule that is set.
    pub(super) fn next_hits(&self) -> impl Iterator<Item = BoxFuture<'a, ()>> {
        let faults = self.lab.faults();
        let set = self.rules.iter().filter(|rule| rule.final_hits.is_none());
        set.map(move |rule| faults.wait_for_hits(rule.id, self.hits_of(rule) + 1, Duration::MAX).map(drop).boxed())
    }
}
