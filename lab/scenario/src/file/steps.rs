//! Reading steps, each in the light of those before it.

use std::collections::BTreeMap;

use lowmark_lab::{Action, Batch, Fields, LabError, Rule, nearest};
use serde_json::Value;

use super::text::{Table, inline};
use super::{FileError, invalid, within};
use crate::scenario::{Reset, Role, Scenario, Step, TOPIC, Verb};

/// The records that a scenario may append. The judge reads the whole log after every change.
pub(super) const MAX_RECORDS: i64 = 10_000;

/// Each verb with its fields. `append` and `fault` also take those of a batch and a rule.
const VERBS: [(&str, &[&str]); 15] = [
    ("append", &[]),
    ("fault", &[]),
    ("truncate", &["partition", "before"]),
    ("compact", &["partition"]),
    ("commit", &["partition", "offset"]),
    ("move_leader", &["partition", "broker", "lose_from"]),
    ("watermark", &["partition", "hold"]),
    ("stop_broker", &["broker"]),
    ("start_broker", &["broker"]),
    ("move_coordinator", &["broker"]),
    ("advance_clock", &["ms"]),
    ("release", &["name"]),
    ("start", &[]),
    ("await_hits", &["name", "hits"]),
    ("await_end", &[]),
];

pub(super) struct StepReader<'a> {
    scenario: &'a Scenario,
    started: bool,
    records: i64,
    committed: Vec<i32>,
    /// The faults that are set, and how often each can fire.
    faults: BTreeMap<String, u64>,
}

fn required_within(fields: &mut Fields, name: &'static str, least: i64, most: i64) -> Result<i64, LabError> {
    within(fields, name, least, most)?.ok_or_else(|| LabError::Invalid(format!("`{name}` is required")))
}

fn without(table: &Table, names: [&str; 2]) -> Value {
    table.fields.clone().into_iter().filter(|(name, _)| !names.contains(&name.as_str())).collect()
}

impl<'a> StepReader<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        Self { scenario, started: false, records: 0, committed: Vec::new(), faults: BTreeMap::new() }
    }

    pub fn has_started(&self) -> bool {
        self.started
    }

    pub fn read(&mut self, table: &Table) -> Result<Step, FileError> {
        table.read(|mut fields| {
            let word: String = fields.required("do")?;
            let verb = match VERBS.iter().find(|(known, _)| *known == word) {
                Some(("append", _)) => self.append(table, &mut fields)?,
                Some(("fault", _)) => self.fault(table, &mut fields)?,
                Some((_, known)) => {
                    fields.allow_only(known)?;
                    self.plain_verb(&word, &mut fields)?
                }
                None => {
                    let near = nearest(&word, VERBS.map(|(known, _)| known)).unwrap_or_default();
                    return Err(invalid("do", format!("there is no step {word:.80?}; did you mean {near:?}?")));
                }
            };
            self.check_place(&verb).map_err(|cause| invalid("do", format!("{word:?} {cause}")))?;
            let text = format!("{word} {}", inline(table.fields.iter().filter(|(name, _)| *name != "do")));
            Ok(Step { line: table.line, text: text.trim_end().into(), verb })
        })
    }

    fn partition(&self, fields: &mut Fields) -> Result<i32, LabError> {
        Ok(within(fields, "partition", 0, i64::from(self.scenario.partitions) - 1)?.unwrap_or(0) as i32)
    }

    fn broker(&self, fields: &mut Fields) -> Result<i32, LabError> {
        Ok(required_within(fields, "broker", 0, i64::from(self.scenario.brokers) - 1)? as i32)
    }

    fn append(&mut self, table: &Table, fields: &mut Fields) -> Result<Verb, LabError> {
        let (partition, batch) = (self.partition(fields)?, Batch::from_json(without(table, ["do", "partition"]))?);
        self.records += batch.records.len() as i64 + i64::from(batch.count);
        if self.records > MAX_RECORDS {
            return Err(invalid("count", format!("a scenario may append at most {MAX_RECORDS} records")));
        }
        Ok(Verb::Append { partition, batch })
    }

    fn fault(&mut self, table: &Table, fields: &mut Fields) -> Result<Verb, LabError> {
        let rule = Rule::from_json(without(table, ["do", "name"]))?;
        self.partition(fields)?;
        if rule.broker.is_some() {
            self.broker(fields)?;
        }
        if rule.topic.as_deref().is_some_and(|topic| topic != TOPIC) {
            return Err(invalid("topic", format!("a scenario's one topic is {TOPIC:?}")));
        }
        let name = fields.optional("name")?.unwrap_or_else(|| format!("{} on line {}", rule.api, table.line));
        let firings = self.faults.entry(name.clone()).or_default();
        *firings = firings.saturating_add(if rule.times == 0 { u64::MAX } else { rule.times });
        Ok(Verb::Fault { name, rule })
    }

    fn fault_name(&self, fields: &mut Fields) -> Result<String, LabError> {
        let name: String = fields.required("name")?;
        if self.faults.contains_key(&name) {
            return Ok(name);
        }
        let hint = nearest(&name, self.faults.keys()).map(|near| format!("; did you mean {near:.80?}?"));
        Err(invalid("name", format!("no fault {name:.80?} is set at this point{}", hint.unwrap_or_default())))
    }

    fn plain_verb(&mut self, word: &str, fields: &mut Fields) -> Result<Verb, LabError> {
        let partition = self.partition(fields)?;
        Ok(match word {
            "truncate" => Verb::Truncate { partition, before: required_within(fields, "before", -1, i64::MAX)? },
            "compact" => Verb::Compact { partition },
            "commit" => {
                self.committed.push(partition);
                Verb::Commit { partition, offset: required_within(fields, "offset", 0, i64::MAX)? }
            }
            "move_leader" => {
                let lose_from = within(fields, "lose_from", 0, i64::MAX)?;
                Verb::MoveLeader { partition, broker: self.broker(fields)?, lose_from }
            }
            "watermark" => Verb::Watermark { partition, hold: fields.required("hold")? },
            "stop_broker" => Verb::StopBroker(self.broker(fields)?),
            "start_broker" => Verb::StartBroker(self.broker(fields)?),
            "move_coordinator" => Verb::MoveCoordinator(self.broker(fields)?),
            "advance_clock" => Verb::AdvanceClock { ms: fields.required("ms")? },
            "release" => {
                let name = self.fault_name(fields)?;
                self.faults.remove(&name);
                Verb::Release { name }
            }
            "await_hits" => {
                let name = self.fault_name(fields)?;
                let most = self.faults[&name].try_into().unwrap_or(i64::MAX);
                Verb::AwaitHits { hits: within(fields, "hits", 1, most)?.unwrap_or(1) as u64, name }
            }
            "start" => Verb::Start,
            _ => Verb::AwaitEnd,
        })
    }

    /// Refuses what could never be played here, or what would leave the judge without the truth.
    fn check_place(&mut self, verb: &Verb) -> Result<(), &'static str> {
        let Scenario { role, reset, partitions, .. } = *self.scenario;
        let is_producing = self.started && role == Role::Produce;
        let lacks_commit = || (0..partitions).any(|partition| !self.committed.contains(&partition));
        match verb {
            Verb::Start if self.started => Err("comes twice; the client is started once"),
            Verb::Start if role == Role::Consume && reset == Reset::None && lacks_commit() => Err(
                "needs a commit on every partition before it: with reset \"none\", a consumer has no other position",
            ),
            Verb::Start => {
                self.started = true;
                Ok(())
            }
            Verb::AwaitEnd | Verb::AwaitHits { .. } if !self.started => {
                Err("comes before \"start\", so it would wait for ever")
            }
            Verb::Commit { .. } if self.started => {
                Err("must come before \"start\"; after it the client owns its offsets")
            }
            Verb::Append { .. } | Verb::Compact { .. } | Verb::AdvanceClock { .. } if is_producing => {
                Err("must come before \"start\": from then on the log is the record of what the producer sent")
            }
            Verb::MoveLeader { lose_from: Some(_), .. } if is_producing => {
                Err("may not lose records under a producer: it could not know")
            }
            Verb::Fault { rule, .. } if role == Role::Produce && matches!(rule.action, Action::Truncate { .. }) => {
                Err("may not truncate under a producer; hold the request and use a \"truncate\" step")
            }
            _ => Ok(()),
        }
    }
}
