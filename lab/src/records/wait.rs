//! Waiting until a topic holds so many records.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::select_all;
use lowmark_cluster::{Partition, Topic};
use lowmark_records::KafkaOffset;

use super::{ReadOptions, Reader};
use crate::{Lab, LabError};

impl Lab {
    /// Returns once a read with `options` would find `count` records. It waits for the topic too, and never times out.
    pub async fn wait_for_records(&self, topic: &str, options: &ReadOptions, count: usize) -> Result<(), LabError> {
        let options = &ReadOptions { decode: options.decode && !options.filter.is_empty(), ..options.clone() };
        let mut progress = Progress::default();
        loop {
            let mut changes = vec![self.cluster().watch_topics()];
            if let Some(topic) = self.cluster().topic(topic) {
                let starts = options.starts(&topic)?;
                changes.extend(starts.iter().map(|(partition, _)| partition.subscribe()));
                let _turn = self.build_turn().await;
                // A new reader each time: the registry's topic or a schema may have appeared.
                if progress.reaches(count, Reader::new(self, options), &topic, starts).await? {
                    return Ok(());
                }
            }
            // A partition that is gone counts as a change.
            let _ = select_all(changes.iter_mut().map(|change| Box::pin(change.changed()))).await;
        }
    }
}

/// How far a wait has counted, so that it reads each record once.
#[derive(Default)]
struct Progress {
    topic_id: uuid::Uuid,
    partitions: HashMap<i32, Counted>,
}

struct Counted {
    /// The log start at which the count began. Once that moves, the count is void.
    start: KafkaOffset,
    next: KafkaOffset,
    records: usize,
}

impl Progress {
    async fn reaches(
        &mut self,
        count: usize,
        mut reader: Reader<'_>,
        topic: &Topic,
        starts: Vec<(Arc<Partition>, KafkaOffset)>,
    ) -> Result<bool, LabError> {
        if self.topic_id != topic.id {
            *self = Self { topic_id: topic.id, ..Self::default() };
        }
        let mut found = 0;
        for (partition, first) in starts {
            let bounds = partition.bounds();
            let fresh = || Counted { start: bounds.start, next: first, records: 0 };
            let counted = self.partitions.entry(partition.index()).or_insert_with(fresh);
            if counted.start != bounds.start || counted.next > bounds.end {
                *counted = fresh();
            }
            while found + counted.records < count
                && let Some(records) = reader.step(&partition, &mut counted.next, bounds.end, count).await?
            {
                counted.records += records.len();
            }
            found += counted.records;
        }
        Ok(found >= count)
    }
}
