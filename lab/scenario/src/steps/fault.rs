//! `fault` sets a rule. Rules that share a name are alternatives: they fire, and are released, as one.

use lowmark_lab::{Action, Rule};

use super::{FromTable, Mistake, Plan, Step};
use crate::file::{FileError, Table};
use crate::runner::{Play, Stop};
use crate::scenario::{Role, TOPIC};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    name: String,
    rule: Rule,
}

impl FromTable for Fault {
    fn from_table(table: &mut Table<'_>) -> Result<Self, FileError> {
        let name = table.take("name")?;
        let rule = table.read_as_json(Rule::from_json)?;
        Ok(Self { name: name.unwrap_or_else(|| format!("{} on line {}", rule.api, table.line())), rule })
    }
}

impl Step for Fault {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        let rule = &self.rule;
        if let Some(partition) = rule.partition {
            plan.require_partition(partition)?;
        }
        if let Some(broker) = rule.broker {
            plan.require_broker(broker)?;
        }
        if rule.topic.as_deref().is_some_and(|topic| topic != TOPIC && !topic.contains('*')) {
            return Err(Mistake::new("topic", format!("a scenario's one topic is {TOPIC:?}")));
        }
        if plan.role != Role::Consume && matches!(rule.action, Action::Truncate { .. }) {
            return Err(Mistake::misplaced(
                "may not truncate under a producer; hold the request and use a \"truncate\" step",
            ));
        }
        let firings = plan.faults.entry(self.name.clone()).or_default();
        *firings = if rule.times == 0 { u64::MAX } else { firings.saturating_add(rule.times) };
        Ok(())
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        let mut rule = self.rule.clone();
        rule.broker = rule.broker.map(|index| play.broker_id(index));
        Ok(play.faults.set(&self.name, rule)?)
    }
}
