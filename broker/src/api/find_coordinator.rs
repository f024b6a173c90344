//! FindCoordinator. One broker coordinates every group and transaction. v4 asks about several keys at once.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use super::{Api, Context, error_code};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

fn respond(
    request: FindCoordinatorRequest,
    version: i16,
    found: Result<(i32, (StrBytes, i32)), ResponseError>,
) -> FindCoordinatorResponse {
    let (error, message) = (error_code(&found), found.as_ref().err().map(|error| error.to_string().into()));
    let (broker, (host, port)) = found.unwrap_or((-1, (StrBytes::default(), -1)));
    let response = FindCoordinatorResponse::default();
    if version < 4 {
        let response = response.with_error_code(error).with_error_message(message);
        return response.with_node_id(broker.into()).with_host(host).with_port(port);
    }
    let answer = Coordinator::default().with_error_code(error).with_error_message(message);
    let answer = answer.with_node_id(broker.into()).with_host(host).with_port(port);
    response.with_coordinators(request.coordinator_keys.into_iter().map(|key| answer.clone().with_key(key)).collect())
}

impl Api for FindCoordinatorRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=6;

    async fn handle(self, cx: &mut Context<'_>) -> FindCoordinatorResponse {
        let coordinator = match self.key_type {
            GROUP | TRANSACTION => cx.cluster.coordinator().ok_or(ResponseError::CoordinatorNotAvailable),
            SHARE if cx.version >= 6 => Err(ResponseError::CoordinatorNotAvailable),
            _ => Err(ResponseError::InvalidRequest),
        };
        respond(self, cx.version, coordinator.map(|broker| (broker, cx.endpoint(broker))))
    }

    fn refuse(self, version: i16, error: ResponseError) -> FindCoordinatorResponse {
        respond(self, version, Err(error))
    }

    fn error_codes(response: &FindCoordinatorResponse) -> Vec<i16> {
        vec![response.coordinators.first().map_or(response.error_code, |coordinator| coordinator.error_code)]
    }
}
