//! One gRPC call's way through the cluster's pipeline.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use kafka_protocol::ResponseError;
use lowmark_cluster::{ApiSpec, Client, Cluster, Exchange, OffsetOutOfRange, Partition, PartitionError, Resource};
use lowmark_net::http::Peer;
use lowmark_net::security::Identity;
use lowmark_records::KafkaOffset;
use tonic::Status;

use crate::failure::Failure;

/// The metadata entry that stands in for Kafka's client id, in fault rules and the journal.
const CLIENT_ID: &str = "client-id";

pub(crate) struct Caller {
    pub(crate) cluster: Cluster,
    client: Arc<Client>,
}

/// A call under way. Every method names exactly one resource.
pub(crate) struct RpcCall(pub(crate) Exchange);

impl Caller {
    pub(crate) fn new(cluster: Cluster, request: &Request) -> Self {
        let client_id = request.headers().get(CLIENT_ID).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let mut client = Client::anonymous(client_id);
        if let Some(Peer { address, identity }) = request.extensions().get() {
            client.principal = identity.principal().into();
            client.is_internal = *identity == Identity::Internal;
            client.host = Some(address.ip().to_canonical());
        }
        Self { cluster, client: Arc::new(client) }
    }

    /// Takes a call through the pipeline, and `handle`s it unless it is refused.
    pub(crate) async fn serve<T>(
        &self,
        api: ApiSpec,
        resource: Resource,
        handle: impl AsyncFnOnce(&mut RpcCall) -> Result<T, Failure>,
    ) -> Result<T, Status> {
        let mut call = self.begin(api, resource);
        let outcome = call.run(handle).await;
        call.finish(outcome).await
    }

    pub(crate) fn begin(&self, api: ApiSpec, resource: Resource) -> RpcCall {
        let mut exchange = self.cluster.begin(api, self.client.clone());
        exchange.call.resources.push(resource);
        RpcCall(exchange)
    }
}

impl RpcCall {
    pub(crate) fn resource(&mut self) -> &mut Resource {
        &mut self.0.call.resources[0]
    }

    pub(crate) fn partition(&self) -> Result<Arc<Partition>, PartitionError> {
        let resource = &self.0.call.resources[0];
        self.0.cluster.partition(&resource.name, resource.partition.unwrap_or(0))
    }

    /// Runs `handle` between the rules. A read builds its reply afterwards, from what the rules have left.
    pub(crate) async fn run<T>(
        &mut self,
        handle: impl AsyncFnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.0.before().await?;
        let outcome = match self.check_refusal() {
            Ok(()) => {
                self.0.call.was_handled = true;
                handle(self).await
            }
            Err(refusal) => Err(refusal),
        };
        self.resource().error = outcome.as_ref().err().and_then(Failure::kafka_code);
        self.0.after().await?;
        self.check_refusal()?;
        outcome
    }

    pub(crate) async fn finish<T>(mut self, outcome: Result<T, Failure>) -> Result<T, Status> {
        let throttle_ms = self.0.call.effects.throttle_ms;
        if throttle_ms > 0 {
            tokio::time::sleep(Duration::from_millis(throttle_ms.into())).await;
        }
        outcome.map_err(|failure| {
            let resource = self.resource();
            resource.error = failure.kafka_code().or(resource.error);
            failure.into_status(resource)
        })
    }

    fn check_refusal(&self) -> Result<(), Failure> {
        match self.0.call.any_refusal() {
            None => Ok(()),
            // Clients read this error's details, so an injected one has them too.
            Some(ResponseError::OffsetOutOfRange) => {
                let bounds = self.partition()?.bounds();
                let requested = KafkaOffset(self.0.call.resources[0].offset.unwrap_or(-1));
                Err(PartitionError::from(OffsetOutOfRange { requested, start: bounds.start, end: bounds.end }).into())
            }
            Some(error) => Err(Failure::Refused(error)),
        }
    }
}
