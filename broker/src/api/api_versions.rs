//! ApiVersions. A version that we lack is answered in the v0 layout, and the connection stays open.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse, RequestHeader};

use super::context::frame;
use super::{Api, ApiRange, Context, Declaration, Report};
use crate::connection::{Closed, Reply};
use crate::door::Door;

fn advertise(api: &ApiRange) -> ApiVersion {
    // As Kafka 4 does: older librdkafka compresses only for a broker that lists Produce v0.
    let oldest = if api.key == ApiKey::Produce { 0 } else { *api.versions.start() };
    ApiVersion::default().with_api_key(api.key as i16).with_min_version(oldest).with_max_version(*api.versions.end())
}

fn is_valid_software_field(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_edge) && text.ends_with(is_edge) && text.chars().all(|c| is_edge(c) || c == '-' || c == '.')
}

pub(super) fn unsupported(door: &Door, header: &RequestHeader) -> Result<Reply, Closed> {
    let own = door.versions.offered().iter().filter(|api| api.key == ApiKey::ApiVersions);
    let response = ApiVersionsRequest::default().refuse(0, ResponseError::UnsupportedVersion);
    frame(header.correlation_id, 0, &response.with_api_keys(own.map(advertise).collect()))
}

impl Api for ApiVersionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=4;

    fn declare(&self, _: &mut Declaration<'_>) {}

    async fn handle(self, cx: &mut Context<'_>) -> ApiVersionsResponse {
        let fields = [&self.client_software_name, &self.client_software_version];
        if cx.version >= 3 && !fields.into_iter().all(|field| is_valid_software_field(field)) {
            return self.refuse(cx.version, ResponseError::InvalidRequest);
        }
        ApiVersionsResponse::default().with_api_keys(cx.door.versions.offered().iter().map(advertise).collect())
    }

    fn refuse(self, _: i16, error: ResponseError) -> ApiVersionsResponse {
        ApiVersionsResponse::default().with_error_code(error.code())
    }

    fn report(response: &ApiVersionsResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
