//! Writing records to a topic, as a producer would.

use std::sync::Arc;

use lowmark_cluster::{Access, Acks, NewTopic, Topic};
use lowmark_records::{Codec, ProduceRules};
use serde::Serialize;

use super::{BatchLimits, NewRecord, Position, plan_batches};
use crate::{Lab, LabError};

/// What [`Lab::produce`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Produced {
    /// Where each record landed, in the order given.
    pub records: Vec<Position>,
    pub warnings: Vec<String>,
}

impl Lab {
    /// Writes `records`, and returns once they are durable. If the topic would refuse one, none is written. With
    /// `encode`, the latest schemas of `TOPIC-key` and `TOPIC-value` encode them. No rule fires, and the journal does
    /// not list the write.
    pub async fn produce(&self, topic: &str, records: Vec<NewRecord>, encode: bool) -> Result<Produced, LabError> {
        let (records, warnings) = if encode {
            (self.encode(topic, records).await?, Vec::new())
        } else {
            let warnings = self.schema_codecs().warnings(topic, &records).await;
            (records, warnings)
        };
        let topic = match self.cluster().topic(topic) {
            None if self.cluster().config().auto_create_topics_enable => self.create_default_topic(topic).await?,
            _ => self.existing_topic(topic)?,
        };
        Ok(Produced { records: self.write(&topic, records).await?, warnings })
    }

    /// Encodes `records` as [`Self::produce`] would, and writes nothing.
    pub async fn encode(&self, topic: &str, records: Vec<NewRecord>) -> Result<Vec<NewRecord>, LabError> {
        self.schema_codecs().encode(topic, records).await
    }

    pub(super) async fn create_default_topic(&self, name: &str) -> Result<Arc<Topic>, LabError> {
        self.cluster().check_changeable()?;
        Ok(self.cluster().ensure_topic(NewTopic::new(name, None)).await?)
    }

    pub(super) async fn write(&self, topic: &Topic, records: Vec<NewRecord>) -> Result<Vec<Position>, LabError> {
        let rules = self.writable(&topic.name, 0)?.produce_rules();
        // A producer stamps wall time; the log adds the clock's advance itself.
        let wall_ms = self.cluster().clock().now().wall_ms;
        let stamp =
            move |record: NewRecord| NewRecord { timestamp_ms: record.timestamp_ms.or(Some(wall_ms)), ..record };
        let limits = limits(topic, rules);
        let mut positions = vec![Position::default(); records.len()];
        let plan = move || plan_batches(&records.into_iter().map(stamp).collect::<Vec<_>>(), &limits);
        let mut receipts = Vec::new();
        for batch in self.cluster().computing(plan).await? {
            let partition = &topic.partitions[batch.partition as usize];
            partition.create_folder().await;
            let receipt = partition.append(&batch.valid, Access::default(), Acks::Leader, None)?;
            for (offset, index) in (receipt.base.0..).zip(batch.records) {
                positions[index] = Position { partition: batch.partition, offset };
            }
            receipts.push(receipt);
        }
        for receipt in receipts {
            receipt.durable().await?;
        }
        Ok(positions)
    }
}

fn limits(topic: &Topic, rules: ProduceRules) -> BatchLimits {
    BatchLimits { partitions: topic.partitions.len(), rules, codec: Codec::None, max_records: usize::MAX }
}
