//! Findings about requests that get no answer, or no good one, and logs that do not advance.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use lowmark_cluster::DiskFault;

use super::{Evidence, describe};
use crate::{Entry, Outcome, error_name};

/// A client that has failed so many times in a row is taken to be stuck.
const REPEATS: usize = 3;

/// What went wrong with a finished request, if anything did.
pub(super) fn failure(request: &Entry) -> Option<String> {
    match (request.outcome, request.error) {
        (Outcome::Disconnected | Outcome::Dropped, None) => Some("a closed connection".into()),
        (Outcome::ReplyLost, _) => Some("a lost reply".into()),
        (_, error) => error.map(|error| error_name(error).to_string()),
    }
}

impl Evidence<'_> {
    pub(super) fn held_requests(&self) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let mut texts = Vec::new();
        for request in &self.requests {
            if request.outcome == Outcome::Held && seen.insert(request.call) {
                let rule = request.fault.map_or("A rule".into(), |id| format!("Rule {id}"));
                texts.push(format!(
                    "{rule} holds or delays a {} from client {:?}. Remove the rule to release it.",
                    describe(request),
                    request.client_id
                ));
            }
        }
        texts
    }

    pub(super) fn refused_versions(&self) -> Vec<String> {
        // Only the latest request counts: a client may try a version and then fall back, as it does with ApiVersions.
        let latest: BTreeMap<_, _> = self.requests.iter().map(|one| ((&one.client_id, one.api), one)).collect();
        let refused = latest.into_values().filter(|request| request.error == Some(ResponseError::UnsupportedVersion));
        let texts = refused.map(|request| {
            let version = request.version.map_or(String::new(), |version| format!(" version {version}"));
            format!(
                "Client {:?} was refused {}{version}, which this broker does not serve. See --kafka-version and \
                 api.max.versions.",
                request.client_id, request.api
            )
        });
        texts.collect()
    }

    pub(super) fn repeated_errors(&self) -> Vec<String> {
        let mut streaks = BTreeMap::new();
        for request in &self.requests {
            let key = (&request.client_id, request.api, &request.group, &request.topic, request.partition);
            match failure(request) {
                Some(failure) => {
                    let earlier = streaks.get(&key).filter(|(same, _, _)| *same == failure);
                    let count = earlier.map_or(0, |(_, count, _)| *count) + 1;
                    streaks.insert(key, (failure, count, request));
                }
                None if request.outcome == Outcome::Answered => {
                    streaks.remove(&key);
                }
                None => {}
            }
        }
        let texts = streaks.into_values().filter(|(_, count, _)| *count >= REPEATS).map(|(failure, count, last)| {
            let rule = last.fault.map_or(String::new(), |id| format!(" Rule {id} causes it."));
            format!("Client {:?} got {failure} for its last {count} tries at {}.{rule}", last.client_id, describe(last))
        });
        texts.collect()
    }

    pub(super) async fn open_transactions(&self) -> Vec<String> {
        let known = self.lab.kafka().open_transactions().await.unwrap_or_default();
        let mut texts = Vec::new();
        for partition in self.topics.iter().flat_map(|topic| &topic.partitions) {
            for state in partition.producers() {
                let Some(from) = state.open_transaction_from else { continue };
                let owner = match known.iter().find(|open| open.producer.id == state.producer.id) {
                    Some(open) => format!("Transactional id {:?}", open.transactional_id),
                    None => format!("Producer {}", state.producer.id),
                };
                texts.push(format!(
                    "{owner} has a transaction open on {}/{} from offset {from}. A read_committed consumer sees \
                     nothing from there on until it is committed or aborted.",
                    partition.topic(),
                    partition.index()
                ));
            }
        }
        texts
    }

    pub(super) fn held_watermarks(&self) -> Vec<String> {
        let mut texts = Vec::new();
        for partition in self.topics.iter().flat_map(|topic| &topic.partitions) {
            let bounds = partition.bounds();
            if bounds.high_watermark < bounds.end {
                texts.push(format!(
                    "The high watermark of {}/{} stands at {}, and its log ends at {}. Consumers do not see the rest, \
                     and acks=all waits for it.",
                    partition.topic(),
                    partition.index(),
                    bounds.high_watermark,
                    bounds.end
                ));
            }
        }
        texts
    }

    pub(super) fn disk_faults(&self) -> Vec<String> {
        let state = match self.lab.cluster().disk_fault() {
            None => return Vec::new(),
            Some(DiskFault::Full) => "full",
            Some(DiskFault::Failing) => "failing",
            Some(DiskFault::Slow(_)) => "slow",
        };
        vec![format!("The disk has been made {state}.")]
    }

    pub(super) fn stopped_brokers(&self) -> Vec<String> {
        let stopped = self.lab.stopped_brokers().into_iter();
        stopped.map(|broker| format!("Broker {broker} is stopped, and its port refuses connections.")).collect()
    }
}
