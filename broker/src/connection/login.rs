//! How far a connection has come with SASL. Until it is through, it may do nothing but ask for versions and log in.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use lowmark_cluster::Client;
use lowmark_net::security::{Identity, Mechanism, SaslExchange, Security};

use super::{Closed, Reply, Session};
use crate::api::ScramCredentials;

/// The largest request before authentication, as in Kafka (`sasl.server.max.receive.size`).
const MAX_ANONYMOUS_FRAME_BYTES: usize = 512 << 10;

pub(crate) enum Login {
    AwaitingHandshake,
    Exchanging {
        exchange: SaslExchange,
        /// After SaslHandshake v0 the tokens travel with no request around them.
        bare: bool,
        /// The connection has logged in before, and must prove to be the same principal (KIP-368).
        is_renewal: bool,
    },
    /// The connection closes once the reply has gone out.
    Failed(String),
    /// It has authenticated, or was not asked to. A session that ends is renewed with the same mechanism.
    Admitted {
        ends: Option<(Instant, Mechanism)>,
    },
}

/// The answer to a client's token.
pub(crate) struct Challenge {
    pub token: Vec<u8>,
    /// How long the session lasts, if this step began one that ends.
    pub lifetime: Option<Duration>,
}

impl Login {
    pub(super) fn new(security: &Security) -> Self {
        if security.mechanisms().is_empty() { Self::Admitted { ends: None } } else { Self::AwaitingHandshake }
    }

    pub(super) fn max_frame_bytes(&self, once_admitted: usize) -> usize {
        if matches!(self, Self::Admitted { .. }) { once_admitted } else { once_admitted.min(MAX_ANONYMOUS_FRAME_BYTES) }
    }

    /// Whether the connection may send this API now.
    pub(super) fn check_api(&self, key: ApiKey) -> Result<(), Closed> {
        match (self, key) {
            (Self::Admitted { ends: Some((end, _)) }, _) if key != ApiKey::SaslHandshake && Instant::now() >= *end => {
                Err(Closed::Refused(format!("it sent {key:?} after its SASL session had expired")))
            }
            (Self::Admitted { .. }, _)
            | (Self::AwaitingHandshake, ApiKey::ApiVersions | ApiKey::SaslHandshake)
            | (Self::Exchanging { .. }, ApiKey::SaslAuthenticate) => Ok(()),
            _ => Err(Closed::Refused(format!("it sent {key:?} before it had logged in; this broker requires SASL"))),
        }
    }

    pub(super) fn check(&self) -> Result<(), Closed> {
        if let Self::Failed(cause) = self { Err(Closed::Refused(cause.clone())) } else { Ok(()) }
    }
}

impl Session {
    pub(super) fn identify_as(&mut self, identity: &Identity) {
        let (principal, is_internal) = (identity.principal().into(), *identity == Identity::Internal);
        self.client = Arc::new(Client { principal, is_internal, ..Client::clone(&self.client) });
    }

    /// Begins to log in with the mechanism of this name, or to renew the session.
    pub(crate) fn begin_login(&mut self, name: &str, bare: bool) -> Result<(), ResponseError> {
        let previous = match self.login {
            Login::AwaitingHandshake => None,
            Login::Admitted { ends: Some((_, mechanism)) } => Some(mechanism),
            _ => return Err(ResponseError::IllegalSaslState),
        };
        match self.security.begin_sasl(name) {
            Some(exchange) if previous.is_none_or(|previous| previous == exchange.mechanism()) => {
                self.login = Login::Exchanging { exchange, bare, is_renewal: previous.is_some() };
                Ok(())
            }
            _ => {
                let purpose = if previous.is_some() { "the one with which it logged in" } else { "enabled" };
                self.login = Login::Failed(format!("the SASL mechanism {name:?} is not {purpose}"));
                Err(ResponseError::UnsupportedSaslMechanism)
            }
        }
    }

    /// Answers a client's token, or says why the login failed. It is `None` unless an exchange is under way.
    pub(crate) fn continue_login(&mut self, token: &[u8]) -> Option<Result<Challenge, String>> {
        let Login::Exchanging { exchange, is_renewal, .. } = &mut self.login else { return None };
        let (mechanism, is_renewal) = (exchange.mechanism(), *is_renewal);
        let stored = self.cluster.section::<ScramCredentials>();
        let step = exchange.step(token, |user| stored.get(user, mechanism).cloned()).map_err(|error| error.to_string());
        let outcome = step.and_then(|step| {
            let lifetime = match step.user {
                Some(user) => self.begin_session(user, mechanism, step.lifetime, is_renewal)?,
                None => None,
            };
            Ok(Challenge { token: step.reply, lifetime })
        });
        if let Err(cause) = &outcome {
            self.login = Login::Failed(cause.clone());
        }
        Some(outcome)
    }

    /// Begins a session, and returns how long it lasts.
    fn begin_session(
        &mut self,
        user: String,
        mechanism: Mechanism,
        token_lifetime: Option<Duration>,
        is_renewal: bool,
    ) -> Result<Option<Duration>, String> {
        let identity = self.security.identify_user(user);
        let (old, new) = (&self.client.principal, identity.principal());
        if is_renewal && **old != new {
            return Err(format!("Cannot change principals during re-authentication from {old}: {new}"));
        }
        let mut lifetime = token_lifetime;
        if self.cluster.config().profile().has_listener_security && identity != Identity::Internal {
            lifetime = lifetime.into_iter().chain(self.security.max_session(mechanism)).min();
        }
        self.identify_as(&identity);
        let end = lifetime.and_then(|lifetime| Instant::now().checked_add(lifetime));
        self.login = Login::Admitted { ends: end.map(|end| (end, mechanism)) };
        Ok(lifetime)
    }

    /// The reply to `frame` if it is a bare token. A wrong one gets no reply.
    pub(super) fn answer_bare_token(&mut self, frame: &[u8]) -> Result<Option<Reply>, Closed> {
        if !matches!(self.login, Login::Exchanging { bare: true, .. }) {
            return Ok(None);
        }
        let challenge = self.continue_login(frame).transpose().map_err(Closed::Refused)?;
        Ok(challenge.map(|Challenge { token, .. }| Reply {
            bytes: [&(token.len() as u32).to_be_bytes(), &token[..]].concat(),
            ..Reply::default()
        }))
    }
}
