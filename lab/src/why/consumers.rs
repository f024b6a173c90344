//! Findings about consumers that wait in the wrong place.

use std::collections::BTreeMap;
use std::ops::Range;

use kafka_protocol::ResponseError;
use lowmark_cluster::Topic;

use super::{ClientPartition, Evidence, counted};
use crate::{Entry, near_name};

/// Follows one client through one partition, to see whether it jumps ahead.
#[derive(Default)]
struct Reader {
    /// Where its last Fetch, or its group's committed offset, leaves it.
    position: Option<i64>,
    /// The answer to a ListOffsets since its last Fetch.
    looked_up: Option<i64>,
    skipped: Option<Range<i64>>,
}

impl Reader {
    fn follow(&mut self, request: &Entry) {
        match (request.api, request.offset) {
            ("OffsetFetch", committed) => self.position = committed.filter(|&offset| offset >= 0),
            ("ListOffsets", answer) => self.looked_up = answer,
            ("Fetch", Some(offset)) => {
                if self.looked_up.take() == Some(offset) && self.position != Some(offset) {
                    self.skipped = Some(self.position.unwrap_or(0)..offset);
                }
                // It has gone back for them.
                self.skipped.take_if(|skipped| offset < skipped.end);
                self.position = Some(request.offsets.as_ref().map_or(offset, |served| served.end.max(offset)));
            }
            _ => {}
        }
    }
}

fn has_records(topic: &Topic) -> bool {
    topic.partitions.iter().map(|partition| partition.bounds()).any(|bounds| bounds.start < bounds.end)
}

impl Evidence<'_> {
    pub(super) fn resets_to_latest(&self) -> Vec<String> {
        let mut readers = BTreeMap::<_, Reader>::new();
        for request in self.requests.iter().filter(|request| request.error.is_none()) {
            if let Some(place) = ClientPartition::of(request) {
                readers.entry(place).or_default().follow(request);
            }
        }
        let mut texts = Vec::new();
        for (ClientPartition { client_id, topic, partition }, reader) in readers {
            let (Some(skipped), Ok(log)) = (reader.skipped, self.lab.partition(topic, partition)) else { continue };
            let first = skipped.start.max(log.bounds().start.0);
            if first < skipped.end {
                texts.push(format!(
                    "Client {client_id:?} began to read {topic}/{partition} at offset {}, and so skipped offsets \
                     {first} to {}. That is what auto.offset.reset=latest does: set it to earliest, or produce once \
                     the consumer is fetching.",
                    skipped.end,
                    skipped.end - 1
                ));
            }
        }
        texts
    }

    pub(super) fn idle_topics(&self) -> Vec<String> {
        // A client that wants each topic.
        let mut wanted = BTreeMap::<&str, &str>::new();
        for request in &self.requests {
            let is_read = matches!(request.api, "Fetch" | "ShareFetch" | "rpc.Consume" | "rpc.Subscribe");
            let is_sought = request.api == "Metadata" && request.error == Some(ResponseError::UnknownTopicOrPartition);
            if let Some(topic) = request.topic.as_deref()
                && (is_read || (is_sought && self.lab.cluster().topic(topic).is_none()))
            {
                wanted.insert(topic, &request.client_id);
            }
        }
        for member in self.groups.iter().flat_map(|counted| &counted.group.members) {
            wanted.extend(member.partitions.iter().map(|assigned| (&*assigned.topic, &*member.client_id)));
            wanted.extend(member.subscribed.iter().map(|topic| (&**topic, &*member.client_id)));
        }

        let filled: Vec<_> = self.topics.iter().filter(|topic| has_records(topic)).map(|topic| &*topic.name).collect();
        let unread: Vec<_> = filled.iter().copied().filter(|topic| !wanted.contains_key(topic)).collect();
        let (mut likely_typos, mut others) = (Vec::new(), Vec::new());
        for (topic, client_id) in wanted {
            let text = match self.lab.cluster().topic(topic) {
                None => format!("Client {client_id:?} asks for topic {topic:?}, which does not exist."),
                Some(found) if has_records(&found) => continue,
                Some(_) => format!("Client {client_id:?} reads topic {topic:?}, which is empty."),
            };
            match near_name(topic, &unread).or_else(|| near_name(topic, &filled)) {
                Some(near) => likely_typos.push(format!("{text} Did you mean {near:?}, which has records?")),
                None => others.push(text),
            }
        }
        [likely_typos, others].concat()
    }

    pub(super) fn rebalancing_groups(&self) -> Vec<String> {
        let rebalancing = self.groups.iter().map(|counted| &counted.group).filter(|group| group.is_rebalancing());
        let texts = rebalancing.map(|group| {
            format!(
                "Group {:?} is rebalancing ({}), with {}. A member that ended without leaving holds that up until its \
                 session runs out, unless it is evicted.",
                group.id,
                group.state,
                counted(group.members.len(), "member")
            )
        });
        texts.collect()
    }
}
