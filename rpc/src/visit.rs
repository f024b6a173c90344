//! One call's way through the cluster's hooks.

use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use kafka_protocol::ResponseError;
use lowmark_cluster::{Call, Cluster, OffsetOutOfRange, Partition, PartitionError, Target};
use lowmark_records::KafkaOffset;
use tonic::Status;

use crate::failure::Failure;

/// The metadata entry that stands in for Kafka's client id, in fault rules and the journal.
const CLIENT_ID: &str = "client-id";

pub(crate) struct Caller {
    pub(crate) cluster: Cluster,
    client_id: Arc<str>,
}

/// A call under way. It enters the journal when dropped, so also when the client gives up on it.
pub(crate) struct Visit<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) call: Call,
    owes_after_hook: bool,
}

impl Caller {
    pub(crate) fn new(cluster: Cluster, metadata: &HeaderMap) -> Self {
        let client_id = metadata.get(CLIENT_ID).and_then(|value| value.to_str().ok()).unwrap_or_default().into();
        Self { cluster, client_id }
    }

    pub(crate) fn visit(&self, api: &'static str, target: Target) -> Visit<'_> {
        let call = Call { api, client_id: self.client_id.clone(), targets: vec![target], ..Call::default() };
        Visit { cluster: &self.cluster, call, owes_after_hook: false }
    }
}

impl Visit<'_> {
    pub(crate) fn target(&mut self) -> &mut Target {
        &mut self.call.targets[0]
    }

    pub(crate) fn partition(&self) -> Result<Arc<Partition>, PartitionError> {
        let target = &self.call.targets[0];
        self.cluster.partition(&target.topic, target.partition.unwrap_or(0))
    }

    /// Comes before any work, which is not to be done if this fails.
    pub(crate) async fn admit(&mut self) -> Result<(), Failure> {
        self.cluster.before(&mut self.call).await;
        self.obey()?;
        self.owes_after_hook = true;
        Ok(())
    }

    /// Shows the hooks what was done. [`Self::finish`] does it too, but a read needs it before it builds its reply.
    pub(crate) async fn review(&mut self) -> Result<(), Failure> {
        if std::mem::take(&mut self.owes_after_hook) {
            self.cluster.after(&mut self.call).await;
            self.obey()?;
        }
        Ok(())
    }

    pub(crate) async fn finish<T>(mut self, outcome: Result<T, Failure>) -> Result<T, Status> {
        self.target().error = outcome.as_ref().err().and_then(Failure::kafka_code);
        let outcome = self.review().await.and(outcome);
        if self.call.effects.throttle_ms > 0 {
            tokio::time::sleep(Duration::from_millis(self.call.effects.throttle_ms.into())).await;
        }
        outcome.map_err(|failure| {
            let target = self.target();
            target.error = failure.kafka_code().or(target.error);
            failure.into_status(target)
        })
    }

    fn obey(&self) -> Result<(), Failure> {
        if self.call.effects.disconnect {
            return Err(Failure::Disconnected);
        }
        let error = match self.call.injected() {
            None => return Ok(()),
            // Clients read this error's details, so an injected one has them too.
            Some(ResponseError::OffsetOutOfRange) => {
                let bounds = self.partition()?.bounds();
                let requested = KafkaOffset(self.call.targets[0].offset.unwrap_or(-1));
                OffsetOutOfRange { requested, start: bounds.start, end: bounds.end }.into()
            }
            Some(error) => PartitionError::Injected(error),
        };
        Err(error.into())
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.cluster.record(&self.call);
    }
}
