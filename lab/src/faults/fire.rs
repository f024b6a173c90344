//! Matching a request against the rules, and giving each rule that fires its turn.

use std::collections::HashSet;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use kafka_protocol::ResponseError;
use lowmark_cluster::{Access, Call, Cluster, Named, Outcome, Partition, Resource, ResourceType, Served};
use lowmark_net::REGISTRY_CLIENT_ID;
use lowmark_records::KafkaOffset;

use super::names::{REGISTRY, matches};
use super::{Action, At, Fault, Faults, Rule};

/// The index of one of a request's resources; `None` for a request that has none.
type Part = Option<usize>;

/// Dropping it counts a hit, so a client that leaves midway does not lose one.
struct Hit<'a> {
    faults: &'a Faults,
    fault: Arc<Fault>,
}

impl Drop for Hit<'_> {
    fn drop(&mut self) {
        self.faults.total_hits.fetch_add(1, Ordering::Relaxed);
        self.fault.hits.send_modify(|hits| *hits += 1);
    }
}

/// A rule's turn on one request.
pub(super) struct Claim<'a> {
    hit: Hit<'a>,
    parts: Vec<Part>,
    cluster: &'a Cluster,
    pub call: &'a mut Call,
}

/// How far one request has come through the rules.
#[derive(Default)]
struct Progress {
    last_id: u64,
    /// Rules with the same action queue up: each part of a request suffers an action once.
    suffered: HashSet<(Discriminant<Action>, Part)>,
}

/// Whether a name satisfies a matcher. One that is not set takes anything, also no name.
fn agrees(pattern: &Option<String>, name: Option<&Arc<str>>) -> bool {
    pattern.as_ref().is_none_or(|pattern| name.is_some_and(|name| matches(pattern, name)))
}

impl Rule {
    fn matches_caller(&self, call: &Call) -> bool {
        let is_shielded =
            &*call.client.id == REGISTRY_CLIENT_ID && (self.exact_topic().is_none() || call.resources.is_empty());
        let api_agrees =
            if call.api == REGISTRY { self.api == REGISTRY.name } else { matches(&self.api, call.api.name) };
        // A request that arrived when no rule was set has kept nothing from which to build a refusal.
        let can_act = call.effects.met_rules || !matches!(self.action, Action::Error { .. });
        api_agrees
            && can_act
            && !is_shielded
            && agrees(&self.client_id, Some(&call.client.id))
            && self.broker.is_none_or(|wanted| Some(wanted) == call.client.broker)
    }

    fn matches_part(&self, call: &Call, resource: Option<&Resource>) -> bool {
        // Where the API names no topic or partition, a truncation's own say what to truncate.
        let truncates = self.action.truncates_before().is_some();
        let topic_agrees = agrees(&self.topic, resource.and_then(|resource| resource.name_as(ResourceType::Topic)));
        let partition_agrees = self.partition.is_none() || self.partition == resource.and_then(|one| one.partition);
        (topic_agrees || (truncates && !call.api.can_name(Named::Topic)))
            && (partition_agrees || (truncates && !call.api.can_name(Named::Partition)))
            && agrees(&self.group, call.group(resource))
            && agrees(&self.transactional_id, call.transactional_id(resource))
            && (!self.action.shapes_records() || resource.is_some_and(|resource| resource.served_bytes() > 0))
    }

    /// The parts of `call` on which the rule could act now.
    fn matching_parts(&self, cluster: &Cluster, call: &Call) -> Vec<Part> {
        let mut parts: Vec<_> = (0..call.resources.len()).map(Some).collect();
        if parts.is_empty() {
            parts.push(None);
        }
        parts.retain(|part| self.matches_part(call, part.map(|index| &call.resources[index])));
        if let Some(before) = self.action.truncates_before() {
            parts.retain(|&part| !self.logs_to_truncate(cluster, call, part, before).is_empty());
        }
        parts
    }

    /// A log that has not reached `before` yet is left out, so the rule waits until it has.
    fn logs_to_truncate(&self, cluster: &Cluster, call: &Call, part: Part, before: i64) -> Vec<Arc<Partition>> {
        let resource = part.map(|index| &call.resources[index]);
        let named = resource.and_then(|resource| resource.name_as(ResourceType::Topic));
        let name = named.map(|name| &**name).or(self.exact_topic());
        let Some(topic) = name.and_then(|name| cluster.topic(name)) else { return Vec::new() };
        let mut logs = match resource.and_then(|resource| resource.partition).or(self.partition) {
            Some(index) => topic.partition(index).cloned().into_iter().collect(),
            None => topic.partitions.clone(),
        };
        logs.retain(|log| log.check_writable().is_ok() && before <= log.bounds().high_watermark.0);
        logs
    }
}

/// Whether an ACL or an earlier rule has decided that this part will not be applied, or not answered.
fn is_decided(call: &Call, part: Part) -> bool {
    let is_refused = part.is_some_and(|index| call.resources[index].refusal.is_some());
    is_refused || call.refusal.is_some() || call.outcome.is_cut_off()
}

impl Faults {
    pub(super) async fn fire_all(&self, moment: At, cluster: &Cluster, call: &mut Call) {
        let mut progress = Progress::default();
        // One at a time, so that a request that was held meets the rules that were added meanwhile.
        while let Some((fault, parts)) = self.claim_next(moment, cluster, call, &mut progress) {
            let (id, action) = (fault.id, fault.rule.action);
            call.effects.fault = Some(id);
            let mut claim = Claim { hit: Hit { faults: self, fault }, parts, cluster, call };
            claim.each_resource(|resource| resource.fault = Some(id));
            action.apply(claim).await;
        }
    }

    fn claim_next(
        &self,
        moment: At,
        cluster: &Cluster,
        call: &Call,
        progress: &mut Progress,
    ) -> Option<(Arc<Fault>, Vec<Part>)> {
        let mut table = self.table.lock();
        for id in table.live.candidates(call, progress.last_id) {
            progress.last_id = id;
            let slot = table.slots.get_mut(&id)?;
            let rule = &slot.fault.rule;
            if rule.action.moment() != moment || !rule.matches_caller(call) {
                continue;
            }
            let mut parts = rule.matching_parts(cluster, call);
            if !parts.is_empty() && slot.skipped < rule.skip {
                slot.skipped += 1;
                continue;
            }
            let action = discriminant(&rule.action);
            parts.retain(|&part| !is_decided(call, part) && !progress.suffered.contains(&(action, part)));
            if parts.is_empty() || rule.share.is_some_and(|share| slot.draws.f64() >= share) {
                continue;
            }
            progress.suffered.extend(parts.iter().map(|&part| (action, part)));
            slot.claimed += 1;
            let fault = slot.fault.clone();
            if slot.is_spent() {
                self.disarm(&mut table, &fault);
            }
            return Some((fault, parts));
        }
        None
    }
}

impl Claim<'_> {
    pub fn each_resource(&mut self, mut change: impl FnMut(&mut Resource)) {
        for &index in self.parts.iter().flatten() {
            change(&mut self.call.resources[index]);
        }
    }

    /// Refuses the request as a whole if the rule picks out no part of it, and otherwise the parts that it matched.
    pub fn refuse(&mut self, error: ResponseError) {
        let rule = &self.hit.fault.rule;
        if rule.topic.is_none() && rule.partition.is_none() && self.parts.len() >= self.call.resources.len() {
            self.call.refusal = Some(error);
        } else {
            self.each_resource(|resource| resource.refusal = Some(error));
        }
    }

    /// Keeps the request waiting until the time is up or the rule is removed.
    pub async fn hold(self, time: Duration) {
        let (journal, fault) = (&self.hit.faults.journal, self.hit.fault.clone());
        journal.begin_wait(self.call, Outcome::Held);
        drop(self.hit);
        let _ = tokio::time::timeout(time, fault.removed.cancelled()).await;
        journal.end_wait(self.call);
        if fault.drops_held.load(Ordering::Acquire) {
            self.call.outcome = Outcome::Dropped;
        }
    }

    /// Moves the start of the matched logs, and shows `truncated` each read of them with the new start.
    pub async fn truncate(&mut self, before: i64, truncated: fn(&mut Served, KafkaOffset)) {
        let Fault { id, rule, .. } = &*self.hit.fault;
        for &part in &self.parts {
            for log in rule.logs_to_truncate(self.cluster, self.call, part, before) {
                let outcome =
                    log.delete_records((before >= 0).then_some(KafkaOffset(before)), Access::default(), true).await;
                let served = part.and_then(|index| self.call.resources[index].served.as_mut());
                match (outcome, served) {
                    (Ok(start), Some(served)) => truncated(served, start),
                    (Ok(_), None) => {}
                    (Err(error), _) => tracing::warn!("fault rule {id} could not truncate {log:?}: {error}"),
                }
            }
        }
    }
}
