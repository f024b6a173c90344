//! SaslAuthenticate. Sessions never expire, so clients are not asked to authenticate again.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};

use super::{Api, Context, Declaration, Report};

impl Api for SaslAuthenticateRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    fn declare(&self, _: &mut Declaration<'_>) {}

    async fn handle(self, cx: &mut Context<'_>) -> SaslAuthenticateResponse {
        match cx.session.login.step(&self.auth_bytes) {
            Some(Ok(token)) => SaslAuthenticateResponse::default().with_auth_bytes(token.into()),
            Some(Err(error)) => self
                .refuse(cx.version, ResponseError::SaslAuthenticationFailed)
                .with_error_message(Some(error.to_string().into())),
            None => self
                .refuse(cx.version, ResponseError::IllegalSaslState)
                .with_error_message(Some("SaslAuthenticate request received after successful authentication".into())),
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> SaslAuthenticateResponse {
        SaslAuthenticateResponse::default().with_error_code(error.code())
    }

    fn report(response: &SaslAuthenticateResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
