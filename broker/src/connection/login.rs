//! How far a connection has come with SASL. Until it is through, it may do nothing but ask for versions and log in.

use kafka_protocol::messages::ApiKey;
use lowmark_net::security::{SaslError, SaslExchange, Security};

use super::{Closed, Reply};

/// The largest request before authentication, as in Kafka (`sasl.server.max.receive.size`).
const MAX_ANONYMOUS_FRAME_BYTES: usize = 512 << 10;

pub(crate) enum Login {
    AwaitingHandshake,
    /// After SaslHandshake v0 the tokens travel `bare`, with no request around them.
    Exchanging {
        exchange: SaslExchange,
        bare: bool,
    },
    /// The connection closes once the reply has gone out.
    Failed(String),
    /// Authenticated, or not asked to.
    Admitted,
}

impl Login {
    pub(super) fn new(security: &Security) -> Self {
        if security.mechanisms().is_empty() { Self::Admitted } else { Self::AwaitingHandshake }
    }

    pub(super) fn max_frame_bytes(&self, once_admitted: usize) -> usize {
        if matches!(self, Self::Admitted) { once_admitted } else { once_admitted.min(MAX_ANONYMOUS_FRAME_BYTES) }
    }

    pub(super) fn admit(&self, key: ApiKey) -> Result<(), Closed> {
        match (self, key) {
            (Self::Admitted, _)
            | (Self::AwaitingHandshake, ApiKey::ApiVersions | ApiKey::SaslHandshake)
            | (Self::Exchanging { .. }, ApiKey::SaslAuthenticate) => Ok(()),
            _ => Err(Closed::Refused(format!("it sent {key:?} before it had logged in; this broker requires SASL"))),
        }
    }

    pub(super) fn check(&self) -> Result<(), Closed> {
        if let Self::Failed(cause) = self { Err(Closed::Refused(cause.clone())) } else { Ok(()) }
    }

    /// The answer to a client's token; `None` unless an exchange is under way.
    pub(crate) fn step(&mut self, token: &[u8]) -> Option<Result<Vec<u8>, SaslError>> {
        let Self::Exchanging { exchange, .. } = self else { return None };
        let step = exchange.step(token);
        match &step {
            Ok(step) if step.user.is_some() => *self = Self::Admitted,
            Ok(_) => {}
            Err(error) => *self = Self::Failed(error.to_string()),
        }
        Some(step.map(|step| step.reply))
    }

    /// The reply to `frame` if it is a bare token. A wrong one gets no reply.
    pub(super) fn answer_bare_token(&mut self, frame: &[u8]) -> Result<Option<Reply>, Closed> {
        if !matches!(self, Self::Exchanging { bare: true, .. }) {
            return Ok(None);
        }
        let token = self.step(frame).transpose().map_err(|error| Closed::Refused(error.to_string()))?;
        Ok(token.map(|token| Reply {
            bytes: [&(token.len() as u32).to_be_bytes(), &token[..]].concat(),
            ..Reply::default()
        }))
    }
}
