//! ListConfigResources. Version 0 lists only client metrics subscriptions, of which there are none.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_config_resources_response::ConfigResource;
use kafka_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};
use lowmark_cluster::Operation;

use super::config_resource::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC};
use super::{Api, Context, Declaration, Report};

const TYPES: [i8; 5] = [GROUP, CLIENT_METRICS, BROKER_LOGGER, BROKER, TOPIC];

async fn names(cx: &Context<'_>, resource_type: i8) -> Vec<String> {
    match resource_type {
        TOPIC => cx.cluster.topics().iter().map(|topic| topic.name.to_string()).collect(),
        BROKER | BROKER_LOGGER => cx.cluster.membership().live_brokers().map(|broker| broker.to_string()).collect(),
        GROUP => cx.server.groups.inspect(|groups| groups.groups_with_configs()).await.unwrap_or_default(),
        _ => Vec::new(),
    }
}

impl Api for ListConfigResourcesRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::DescribeConfigs);
    }

    async fn handle(self, cx: &mut Context<'_>) -> ListConfigResourcesResponse {
        if !self.resource_types.iter().all(|asked| TYPES.contains(asked)) {
            return self.refuse(cx.version, ResponseError::UnsupportedVersion);
        }
        let mut response = ListConfigResourcesResponse::default();
        let wants_all = cx.version > 0 && self.resource_types.is_empty();
        for kind in TYPES.into_iter().filter(|kind| wants_all || self.resource_types.contains(kind)) {
            let resource =
                |name: String| ConfigResource::default().with_resource_type(kind).with_resource_name(name.into());
            response.config_resources.extend(names(cx, kind).await.into_iter().map(resource));
        }
        response
    }

    fn refuse(self, _: i16, error: ResponseError) -> ListConfigResourcesResponse {
        ListConfigResourcesResponse::default().with_error_code(error.code())
    }

    fn report(response: &ListConfigResourcesResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
