//! ApiVersions. A version that we lack is answered in the v0 layout, and the connection stays open.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse, RequestHeader};
use lowmark_cluster::config::Profile;

use super::context::frame;
use super::{Api, ApiRange, Context, Declaration, Report};
use crate::connection::{Closed, Reply};
use crate::server::Server;

/// The codec has no name for this error.
const REBOOTSTRAP_REQUIRED: i16 = 129;

fn advertise(api: &ApiRange) -> ApiVersion {
    // As Kafka 4 does: older librdkafka compresses only for a broker that lists Produce v0.
    let oldest = if api.key == ApiKey::Produce { 0 } else { *api.versions.start() };
    ApiVersion::default().with_api_key(api.key as i16).with_min_version(oldest).with_max_version(*api.versions.end())
}

fn is_valid_software_field(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_edge) && text.ends_with(is_edge) && text.chars().all(|c| is_edge(c) || c == '-' || c == '.')
}

/// KIP-1242: from v5 a client may say which broker it means to have reached. The adapter gives that as tagged fields.
fn check_destination(request: &ApiVersionsRequest, cx: &Context<'_>) -> i16 {
    let field = |tag| request.unknown_tagged_fields.get(&tag).map_or(&[][..], |bytes| &bytes[..]);
    // A compact string begins with its length, which is 0 for null.
    let cluster_id = if field(0) == [0] { None } else { field(0).get(1..) };
    let node_id = field(1).try_into().map_or(-1, i32::from_be_bytes);
    match (cluster_id, node_id) {
        (None, -1) => 0,
        (None, _) | (_, -1) => ResponseError::InvalidRequest.code(),
        (Some(cluster_id), _) if cluster_id == cx.cluster.id().as_bytes() && node_id == cx.session.broker => 0,
        _ => REBOOTSTRAP_REQUIRED,
    }
}

fn add_features(response: &mut ApiVersionsResponse, profile: &Profile, version: i16) {
    for level in profile.features {
        let (name, lowest, highest) = (level.feature.name(), *level.supported.start(), *level.supported.end());
        // Older clients cannot read a range that starts at 0 (KAFKA-17011).
        if version >= 4 || lowest > 0 {
            let supported = SupportedFeatureKey::default().with_name(name.into());
            response.supported_features.push(supported.with_min_version(lowest).with_max_version(highest));
        }
        let finalized = FinalizedFeatureKey::default().with_name(name.into());
        response.finalized_features.push(finalized.with_min_version_level(highest).with_max_version_level(highest));
        response.finalized_features_epoch = 1;
    }
}

pub(super) fn unsupported(server: &Server, header: &RequestHeader) -> Result<Reply, Closed> {
    let own = server.versions.offered().iter().filter(|api| api.key == ApiKey::ApiVersions);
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
        let mut response = ApiVersionsResponse::default();
        if cx.version >= 5 {
            response.error_code = check_destination(&self, cx);
        }
        if response.error_code == 0 {
            response.api_keys = cx.server.versions.offered().iter().map(advertise).collect();
            if cx.version >= 3 {
                add_features(&mut response, cx.server.versions.profile, cx.version);
            }
        }
        response
    }

    fn refuse(self, _: i16, error: ResponseError) -> ApiVersionsResponse {
        ApiVersionsResponse::default().with_error_code(error.code())
    }

    fn report(response: &ApiVersionsResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
