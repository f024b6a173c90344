//! The services that gRPC tools expect of any server.

use axum::Router;
use futures_util::FutureExt;
use lowmark_proto::grpc::{FILE_DESCRIPTOR_SET, log_server};
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_reflection::pb::{v1, v1alpha};
use tonic_reflection::server::Builder;

/// These requests hold a name or two. Their memory is set aside on the word of their length prefix.
const MAX_REQUEST_BYTES: usize = 4 << 10;

pub(crate) fn router() -> Router {
    let (reporter, health) = tonic_health::server::health_reporter();
    let report = reporter.set_service_status(log_server::SERVICE_NAME, ServingStatus::Serving);
    tokio::task::unconstrained(report).now_or_never().expect("nothing else holds the reporter's lock yet");
    let reflection = || {
        let services = [
            FILE_DESCRIPTOR_SET,
            tonic_health::pb::FILE_DESCRIPTOR_SET,
            v1::FILE_DESCRIPTOR_SET,
            v1alpha::FILE_DESCRIPTOR_SET,
        ];
        let builder = Builder::configure().include_reflection_service(false);
        services.into_iter().fold(builder, Builder::register_encoded_file_descriptor_set)
    };
    let v1 = reflection().build_v1().expect("the descriptors were compiled in");
    let v1alpha = reflection().build_v1alpha().expect("the descriptors were compiled in");
    Routes::new(health.max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(v1.max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(v1alpha.max_decoding_message_size(MAX_REQUEST_BYTES))
        .into_axum_router()
}
