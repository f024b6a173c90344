//! SaslHandshake. After v0 the tokens travel bare; after v1 they travel in SaslAuthenticate.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use super::{Api, Context, Declaration, Report};
use crate::connection::Login;

impl Api for SaslHandshakeRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    fn declare(&self, _: &mut Declaration<'_>) {}

    async fn handle(self, cx: &mut Context<'_>) -> SaslHandshakeResponse {
        if !matches!(cx.session.login, Login::AwaitingHandshake) {
            return self.refuse(cx.version, ResponseError::IllegalSaslState);
        }
        let security = &cx.door.security;
        let enabled = security.mechanisms().iter().map(|mechanism| mechanism.name().into()).collect();
        let response = match security.begin_sasl(&self.mechanism) {
            Some(exchange) => {
                cx.session.login = Login::Exchanging { exchange, bare: cx.version == 0 };
                SaslHandshakeResponse::default()
            }
            None => {
                cx.session.login = Login::Failed(format!("the SASL mechanism {:?} is not enabled", self.mechanism));
                self.refuse(cx.version, ResponseError::UnsupportedSaslMechanism)
            }
        };
        response.with_mechanisms(enabled)
    }

    fn refuse(self, _: i16, error: ResponseError) -> SaslHandshakeResponse {
        SaslHandshakeResponse::default().with_error_code(error.code())
    }

    fn report(response: &SaslHandshakeResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
