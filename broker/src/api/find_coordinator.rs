//! FindCoordinator. v4 asks about several keys at once.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;
use lowmark_cluster::{Named, Operation, Resource, ResourceType};

use super::{Api, Context, Declaration, Key, Parts, Report, error_code};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

fn respond(
    request: FindCoordinatorRequest,
    version: i16,
    find: impl Fn(&str) -> Result<(i32, (StrBytes, i32)), ResponseError>,
) -> FindCoordinatorResponse {
    let answer = |key: StrBytes| {
        let found = find(&key);
        let answer = Coordinator::default()
            .with_key(key)
            .with_error_code(error_code(&found))
            .with_error_message(found.as_ref().err().map(|error| error.to_string().into()));
        let (broker, (host, port)) = found.unwrap_or((-1, (StrBytes::default(), -1)));
        answer.with_node_id(broker.into()).with_host(host).with_port(port)
    };
    let response = FindCoordinatorResponse::default();
    if version >= 4 {
        return response.with_coordinators(request.coordinator_keys.into_iter().map(answer).collect());
    }
    let only = answer(request.key);
    response
        .with_error_code(only.error_code)
        .with_error_message(only.error_message)
        .with_node_id(only.node_id)
        .with_host(only.host)
        .with_port(only.port)
}

/// What the keys of a request are.
fn resource_type(key_type: i8) -> ResourceType {
    if key_type == TRANSACTION { ResourceType::TransactionalId } else { ResourceType::Group }
}

impl Api for FindCoordinatorRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=6;
    const NAMES: &'static [Named] = &[Named::Group, Named::TransactionalId];

    fn declare(&self, call: &mut Declaration<'_>) {
        if self.key_type == SHARE {
            call.cluster(Operation::ClusterAction);
        } else if call.version < 4 {
            call.call.scope.push(Resource::new(resource_type(self.key_type), self.key.as_str(), Operation::Describe));
        } else {
            call.each(
                resource_type(self.key_type),
                self.coordinator_keys.iter().map(|key| key.as_str()),
                Operation::Describe,
            );
        }
    }

    async fn handle(self, cx: &mut Context<'_>) -> FindCoordinatorResponse {
        // Only brokers look for a share coordinator, and here they need none.
        if !matches!(self.key_type, GROUP | TRANSACTION) {
            return self.refuse(cx.version, ResponseError::InvalidRequest);
        }
        respond(self, cx.version, |key| {
            let broker = cx.cluster.coordinator_for(key).ok_or(ResponseError::CoordinatorNotAvailable)?;
            Ok((broker, cx.endpoint(broker)))
        })
    }

    fn refuse(self, version: i16, error: ResponseError) -> FindCoordinatorResponse {
        respond(self, version, |_| Err(error))
    }

    fn report(response: &FindCoordinatorResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
        // The reply does not say of which type its keys are, and only one of the two is among the resources.
        for answer in &response.coordinators {
            report.resource(Key::group(&answer.key), answer.error_code);
            report.resource(Key::transactional_id(&answer.key), answer.error_code);
        }
    }

    fn split(&mut self, mut keep: impl FnMut(Key<'_>) -> bool) -> bool {
        let kind = resource_type(self.key_type);
        self.coordinator_keys.retain(|key| keep(Key::new(kind, key)));
        true
    }

    fn merge(response: &mut FindCoordinatorResponse, refused: FindCoordinatorResponse, parts: &mut Parts<'_>) {
        parts.merge(&mut response.coordinators, refused.coordinators, |parts, answer| {
            parts
                .first_position(Key::group(&answer.key))
                .or_else(|| parts.first_position(Key::transactional_id(&answer.key)))
        });
    }
}
