//! DescribeCluster. From v2 a client may ask for the stopped brokers too, which are listed as fenced.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};
use lowmark_cluster::{CLUSTER_NAME, Operation, ResourceType};

use super::{Api, Context, Declaration, Report};

const BROKER_ENDPOINTS: i8 = 1;
const CONTROLLER_ENDPOINTS: i8 = 2;

fn failed(error: ResponseError, message: String) -> DescribeClusterResponse {
    DescribeClusterResponse::default().with_error_code(error.code()).with_error_message(Some(message.into()))
}

/// A principal that may not describe the cluster is told of no operation on it.
pub(super) fn cluster_operations(cx: &Context<'_>) -> i32 {
    if cx.allows(Operation::Describe, ResourceType::Cluster, CLUSTER_NAME) {
        cx.authorized_operations(ResourceType::Cluster, CLUSTER_NAME)
    } else {
        0
    }
}

impl Api for DescribeClusterRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    fn declare(&self, _: &mut Declaration<'_>) {}

    async fn handle(self, cx: &mut Context<'_>) -> DescribeClusterResponse {
        match self.endpoint_type {
            BROKER_ENDPOINTS => {}
            CONTROLLER_ENDPOINTS => {
                let cause = "The request was sent to an endpoint of type BROKER, but asks for one of type CONTROLLER";
                return failed(ResponseError::MismatchedEndpointType, cause.into());
            }
            other => {
                return failed(ResponseError::UnsupportedEndpointType, format!("Unsupported endpoint type {other}"));
            }
        }
        let membership = cx.cluster.membership();
        let all = membership.broker_ids().map(|broker| (broker, membership.is_up(broker)));
        let listed = all.filter(|&(_, up)| up || self.include_fenced_brokers);
        let brokers = listed.map(|(broker, up)| {
            let (host, port) = cx.endpoint(broker);
            DescribeClusterBroker::default()
                .with_broker_id(broker.into())
                .with_host(host)
                .with_port(port)
                .with_rack(cx.cluster.rack(broker).map(Into::into))
                .with_is_fenced(!up)
        });
        let mut response = DescribeClusterResponse::default()
            .with_cluster_id(cx.cluster.id().to_owned().into())
            .with_controller_id(membership.controller().unwrap_or(-1).into())
            .with_brokers(brokers.collect());
        if self.include_cluster_authorized_operations {
            response.cluster_authorized_operations = cluster_operations(cx);
        }
        response
    }

    fn refuse(self, _: i16, error: ResponseError) -> DescribeClusterResponse {
        failed(error, error.to_string())
    }

    fn report(response: &DescribeClusterResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
