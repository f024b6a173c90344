//! Matching a request against the rules, and applying those that fire.

use std::collections::HashSet;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use lowmark_cluster::{Access, Call, Cluster, Partition, Target};
use lowmark_net::REGISTRY_CLIENT_ID;
use lowmark_records::KafkaOffset;

use super::names::{Scope, scope};
use super::{Action, At, Fault, Faults, Rule, shape};

/// The index of one of a request's targets; `None` for a request that names none.
type Part = Option<usize>;

/// A rule's turn on one request. Dropping it counts the hit, so a client that leaves midway does not lose it.
struct Claim<'a> {
    faults: &'a Faults,
    fault: Arc<Fault>,
    parts: Vec<Part>,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.faults.total_hits.fetch_add(1, Ordering::Relaxed);
        self.fault.hits.send_modify(|hits| *hits += 1);
    }
}

/// How far one request has come through the rules.
#[derive(Default)]
struct Progress {
    last_id: u64,
    /// Rules with the same action queue up: each part of a request suffers an action once.
    suffered: HashSet<(Discriminant<Action>, Part)>,
}

impl Rule {
    fn matches_caller(&self, call: &Call) -> bool {
        let is_shielded = &*call.client_id == REGISTRY_CLIENT_ID && (self.topic.is_none() || call.targets.is_empty());
        self.api == call.api
            && !is_shielded
            && self.client_id.as_deref().is_none_or(|wanted| wanted == &*call.client_id)
            && self.broker.is_none_or(|wanted| Some(wanted) == call.broker)
    }

    fn matches_target(&self, target: &Target) -> bool {
        let has_records = || target.served.as_ref().is_some_and(|served| served.records.size_bytes() > 0);
        self.topic.as_deref().is_none_or(|wanted| wanted == &*target.topic)
            && self.partition.zip(target.partition).is_none_or(|(wanted, named)| wanted == named)
            && (!self.action.shapes_records() || has_records())
    }

    fn is_for_whole_request(&self) -> bool {
        self.topic.is_none() && self.partition.is_none()
    }

    /// The parts of `call` on which the rule could act now.
    fn matching_parts(&self, cluster: &Cluster, call: &Call) -> Vec<Part> {
        let mut parts = Vec::new();
        if !call.targets.is_empty() {
            parts.extend((0..call.targets.len()).filter(|&index| self.matches_target(&call.targets[index])).map(Some));
        } else if !self.action.shapes_records() && (self.is_for_whole_request() || scope(self.api) == Scope::Nothing) {
            parts.push(None);
        }
        if let Action::Truncate { before, .. } | Action::RestampStart { before } = self.action {
            parts.retain(|&part| !self.logs_to_truncate(cluster, call, part, before).is_empty());
        }
        parts
    }

    /// A log that has not reached `before` yet is left out, so the rule waits until it has.
    fn logs_to_truncate(&self, cluster: &Cluster, call: &Call, part: Part, before: i64) -> Vec<Arc<Partition>> {
        let target = part.map(|index| &call.targets[index]);
        let name = target.map(|target| &*target.topic).or(self.topic.as_deref());
        let Some(topic) = name.and_then(|name| cluster.topic(name)) else { return Vec::new() };
        let mut logs = match target.and_then(|target| target.partition).or(self.partition) {
            Some(index) => topic.partition(index).cloned().into_iter().collect(),
            None => topic.partitions.clone(),
        };
        logs.retain(|log| log.admit_client_write().is_ok() && before <= log.bounds().high_watermark.0);
        logs
    }
}

/// Whether an earlier rule has decided that this part will not be applied, or not answered.
fn is_settled(call: &Call, part: Part) -> bool {
    let is_refused = part.is_some_and(|index| call.targets[index].injected.is_some());
    is_refused || call.effects.error.is_some() || call.effects.disconnect
}

impl Faults {
    pub(super) async fn fire_all(&self, moment: At, cluster: &Cluster, call: &mut Call) {
        let mut progress = Progress::default();
        // One at a time, so that a request that was held meets the rules that were added meanwhile.
        while let Some(claim) = self.claim_next(moment, cluster, call, &mut progress) {
            claim.apply(cluster, call).await;
        }
    }

    fn claim_next(&self, moment: At, cluster: &Cluster, call: &Call, progress: &mut Progress) -> Option<Claim<'_>> {
        let mut table = self.table.lock();
        for (&id, slot) in table.slots.range_mut(progress.last_id + 1..) {
            progress.last_id = id;
            let rule = &slot.fault.rule;
            if slot.is_spent() || rule.action.moment() != moment || !rule.matches_caller(call) {
                continue;
            }
            let mut parts = rule.matching_parts(cluster, call);
            if !parts.is_empty() && slot.skipped < rule.skip {
                slot.skipped += 1;
                continue;
            }
            parts.retain(|&part| {
                !is_settled(call, part) && progress.suffered.insert((discriminant(&rule.action), part))
            });
            if parts.is_empty() {
                continue;
            }
            slot.claimed += 1;
            let claim = Claim { faults: self, fault: slot.fault.clone(), parts };
            if slot.is_spent() {
                self.rearm(&table);
            }
            return Some(claim);
        }
        None
    }
}

impl Claim<'_> {
    fn each_target(&self, call: &mut Call, mut change: impl FnMut(&mut Target)) {
        self.parts.iter().flatten().for_each(|&index| change(&mut call.targets[index]));
    }

    async fn apply(self, cluster: &Cluster, call: &mut Call) {
        let fault = self.fault.clone();
        self.each_target(call, |target| target.fault = Some(fault.id));
        if call.targets.is_empty() {
            call.effects.fault = Some(fault.id);
        }
        match fault.rule.action {
            Action::Error(error) if fault.rule.is_for_whole_request() && self.parts.len() >= call.targets.len() => {
                call.effects.error = Some(error);
            }
            Action::Error(error) => self.each_target(call, |target| target.injected = Some(error)),
            Action::Throttle { ms } => call.effects.throttle_ms = ms,
            Action::Disconnect | Action::LoseReply => call.effects.disconnect = true,
            Action::OneBatch { partial } => self.each_target(call, |target| shape::one_batch(target, partial)),
            Action::Corrupt => self.each_target(call, shape::corrupt),
            Action::Truncate { before, .. } => self.truncate(cluster, call, before, false).await,
            Action::RestampStart { before } => self.truncate(cluster, call, before, true).await,
            Action::Delay { ms } => {
                drop(self);
                let _ = tokio::time::timeout(Duration::from_millis(ms.into()), fault.removed.cancelled()).await;
            }
            Action::Hold { .. } => {
                drop(self);
                fault.removed.cancelled().await;
            }
        }
    }

    async fn truncate(&self, cluster: &Cluster, call: &mut Call, before: i64, restamp: bool) {
        for &part in &self.parts {
            for log in self.fault.rule.logs_to_truncate(cluster, call, part, before) {
                let outcome =
                    log.delete_records((before >= 0).then_some(KafkaOffset(before)), Access::default(), true).await;
                let served = part.and_then(|index| call.targets[index].served.as_mut()).filter(|_| restamp);
                match (outcome, served) {
                    (Ok(start), Some(served)) => served.bounds.start = start,
                    (Ok(_), None) => {}
                    (Err(error), _) => {
                        tracing::warn!("fault rule {} could not truncate {log:?}: {error}", self.fault.id)
                    }
                }
            }
        }
    }
}
