//! Why a test may be hanging, worked out from the journal and the broker's state when somebody asks.
//!
//! Nothing is tracked beforehand, so this costs a request nothing, and it sees only what the journal still holds.

mod consumers;
mod notes;
mod report;
mod stalls;

use std::sync::Arc;

use lowmark_cluster::Topic;
use lowmark_net::REGISTRY_CLIENT_ID;
use serde::Serialize;

use crate::{Entry, GroupLag, Lab, LabError};

/// Further findings of one kind are left out.
const FINDINGS_OF_A_KIND: usize = 10;
/// Further groups are not looked at.
const EXAMINED_GROUPS: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub kind: &'static str,
    /// Whole sentences. Names that a client chose are quoted and escaped.
    pub text: String,
    /// Whether it is a risky habit of a client, and not a cause of a hang.
    pub note: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Why {
    pub findings: Vec<Finding>,
    /// The findings, the groups with their lag, the rules and the latest requests, ready to print.
    pub report: String,
}

/// What the findings are drawn from.
struct Evidence<'a> {
    lab: &'a Lab,
    /// The journal, oldest first, and then the requests that are held or parked.
    requests: Vec<Entry>,
    topics: Vec<Arc<Topic>>,
    groups: Vec<GroupLag>,
    group_count: usize,
}

impl Lab {
    pub async fn why(&self) -> Result<Why, LabError> {
        let _turn = self.build_turn().await;
        let evidence = Evidence::gather(self).await?;
        let causes = [
            ("held_request", evidence.held_requests()),
            ("refused_version", evidence.refused_versions()),
            ("repeated_error", evidence.repeated_errors()),
            ("open_transaction", evidence.open_transactions().await),
            ("held_watermark", evidence.held_watermarks()),
            ("stopped_broker", evidence.stopped_brokers()),
            ("disk_fault", evidence.disk_faults()),
            ("reset_to_latest", evidence.resets_to_latest()),
            ("idle_topic", evidence.idle_topics()),
            ("rebalancing", evidence.rebalancing_groups()),
        ];
        let notes = [
            ("weak_producer", evidence.weak_producers()),
            ("split_key", evidence.split_keys().await),
            ("producer_per_record", evidence.producers_per_record()),
            ("poll_interval", evidence.poll_interval_evictions()),
            ("never_committed", evidence.never_committed()),
        ];
        let findings: Vec<_> = findings_of(causes, false).chain(findings_of(notes, true)).collect();
        Ok(Why { report: evidence.report(&findings), findings })
    }
}

fn findings_of<const N: usize>(kinds: [(&'static str, Vec<String>); N], note: bool) -> impl Iterator<Item = Finding> {
    kinds.into_iter().flat_map(move |(kind, mut texts)| {
        if texts.len() > FINDINGS_OF_A_KIND {
            let more = texts.split_off(FINDINGS_OF_A_KIND).len();
            texts[FINDINGS_OF_A_KIND - 1] += &format!(" There are {more} more of this kind.");
        }
        texts.into_iter().map(move |text| Finding { kind, text, note })
    })
}

impl<'a> Evidence<'a> {
    async fn gather(lab: &'a Lab) -> Result<Self, LabError> {
        let journal = lab.faults().journal();
        let mut requests = journal.since(0);
        requests.extend(journal.waiting());
        requests.retain(|request| &*request.client_id != REGISTRY_CLIENT_ID);

        let ids = lab.group_ids().await?;
        let mut groups = Vec::new();
        for id in ids.iter().take(EXAMINED_GROUPS) {
            if let Some(group) = lab.find_group(id).await? {
                groups.push(lab.count_lag(group).await?);
            }
        }
        Ok(Self { lab, requests, topics: lab.user_topics(), groups, group_count: ids.len() })
    }

    fn requests_of(&self, api: &'static str) -> impl Iterator<Item = &Entry> {
        self.requests.iter().filter(move |request| request.api == api)
    }
}

/// One client's use of one partition.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ClientPartition<'a> {
    client_id: &'a str,
    topic: &'a str,
    partition: i32,
}

impl<'a> ClientPartition<'a> {
    fn of(request: &'a Entry) -> Option<Self> {
        Some(Self { client_id: &request.client_id, topic: request.topic.as_deref()?, partition: request.partition? })
    }
}

/// The API and what it names, such as `Fetch of orders/0`.
fn describe(request: &Entry) -> String {
    let api = request.api;
    match (&request.topic, request.partition, &request.group) {
        (Some(topic), Some(partition), _) => format!("{api} of {}/{partition}", topic.escape_debug()),
        (Some(topic), None, _) => format!("{api} of {}", topic.escape_debug()),
        (None, _, Some(group)) => format!("{api} of group {group:?}"),
        (None, _, None) => api.into(),
    }
}

/// `1 record`, `2 records`.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
