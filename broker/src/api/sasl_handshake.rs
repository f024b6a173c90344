//! SaslHandshake. After v0 the tokens travel bare; after v1 they travel in SaslAuthenticate.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use super::{Api, Context, Declaration, Report, error_code};

impl Api for SaslHandshakeRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    fn declare(&self, _: &mut Declaration<'_>) {}

    async fn handle(self, cx: &mut Context<'_>) -> SaslHandshakeResponse {
        let bare = cx.version == 0;
        let outcome = cx.session.begin_login(&self.mechanism, bare);
        let mut response = SaslHandshakeResponse::default().with_error_code(error_code(&outcome));
        if outcome != Err(ResponseError::IllegalSaslState) {
            response
                .mechanisms
                .extend(cx.session.security.mechanisms().iter().map(|mechanism| mechanism.name().into()));
        }
        response
    }

    fn refuse(self, _: i16, error: ResponseError) -> SaslHandshakeResponse {
        SaslHandshakeResponse::default().with_error_code(error.code())
    }

    fn report(response: &SaslHandshakeResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
