//! SaslAuthenticate. From v1 the reply says how long the session lasts, so that the client renews it in time.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};

use super::{Api, Context, Declaration, Report};

impl Api for SaslAuthenticateRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    fn declare(&self, _: &mut Declaration<'_>) {}

    async fn handle(self, cx: &mut Context<'_>) -> SaslAuthenticateResponse {
        match cx.session.continue_login(&self.auth_bytes) {
            Some(Ok(challenge)) => {
                let lifetime_ms =
                    challenge.lifetime.map_or(0, |lifetime| lifetime.as_millis().try_into().unwrap_or(i64::MAX));
                SaslAuthenticateResponse::default()
                    .with_auth_bytes(challenge.token.into())
                    .with_session_lifetime_ms(lifetime_ms)
            }
            Some(Err(error)) => {
                self.refuse(cx.version, ResponseError::SaslAuthenticationFailed).with_error_message(Some(error.into()))
            }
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
