//! Both sides of a SASL exchange, apart from how its tokens travel.

use std::sync::Arc;
use std::time::Duration;

use super::scram::{self, Hash, ScramCredential};
use super::users::{Credentials, Users};
use super::{SecurityError, oauth};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
    OAuthBearer,
}

impl Mechanism {
    /// The mechanisms that prove a password, which are enabled unless the settings name others.
    pub(super) const WITH_PASSWORD: [Self; 3] = [Self::Plain, Self::ScramSha256, Self::ScramSha512];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
            Self::OAuthBearer => "OAUTHBEARER",
        }
    }

    pub(super) fn parse(setting: &str, name: &str) -> Result<Self, SecurityError> {
        Self::WITH_PASSWORD
            .into_iter()
            .chain([Self::OAuthBearer])
            .find(|mechanism| mechanism.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                SecurityError::new(
                    setting,
                    format!("{name:?} is not supported; use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"),
                )
            })
    }

    pub(super) fn scram_hash(self) -> Option<Hash> {
        match self {
            Self::Plain | Self::OAuthBearer => None,
            Self::ScramSha256 => Some(Hash::Sha256),
            Self::ScramSha512 => Some(Hash::Sha512),
        }
    }
}

/// Why authentication failed, in Kafka's words, which clients show and applications match on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SaslError {
    #[error("Authentication failed: Invalid username or password")]
    WrongPassword,
    #[error("Authentication failed: Client requested an authorization id that is different from username")]
    ForeignAuthorizationId,
    #[error("Authentication failed during authentication due to invalid credentials with SASL mechanism {}", .0.name())]
    InvalidCredentials(Mechanism),
    /// The JSON that told the client why.
    #[error("{0}")]
    RefusedToken(String),
}

/// The server's answer to one token.
#[derive(Debug)]
pub struct SaslStep {
    pub reply: Vec<u8>,
    /// Who the client has proved to be; `None` while the exchange goes on.
    pub user: Option<String>,
    /// How much longer its token is good, if it showed one.
    pub lifetime: Option<Duration>,
}

enum ServerState {
    Fresh,
    Challenged(Box<scram::Challenge>),
    /// The client has been told why its token is refused, and is to acknowledge that.
    TokenRefused(String),
    Over,
}

/// The server's side of one authentication. After a success or a failure, every further step fails.
pub struct SaslExchange {
    mechanism: Mechanism,
    users: Arc<Users>,
    state: ServerState,
}

impl SaslExchange {
    pub(super) fn new(mechanism: Mechanism, users: Arc<Users>) -> Self {
        Self { mechanism, users, state: ServerState::Fresh }
    }

    pub fn mechanism(&self) -> Mechanism {
        self.mechanism
    }

    /// `stored` gives a user's SCRAM credential, which comes before a password from the settings.
    pub fn step(
        &mut self,
        token: &[u8],
        stored: impl FnOnce(&str) -> Option<ScramCredential>,
    ) -> Result<SaslStep, SaslError> {
        let invalid = SaslError::InvalidCredentials(self.mechanism);
        let state = std::mem::replace(&mut self.state, ServerState::Over);
        let Ok(token) = str::from_utf8(token) else { return Err(invalid) };
        match (state, self.mechanism.scram_hash()) {
            (ServerState::Fresh, None) if self.mechanism == Mechanism::OAuthBearer => self.check_token(token),
            (ServerState::TokenRefused(cause), _) if token == oauth::ACKNOWLEDGEMENT => {
                Err(SaslError::RefusedToken(cause))
            }
            (ServerState::Fresh, None) => self.check_plain(token),
            (ServerState::Fresh, Some(hash)) => {
                let challenge = scram::Challenge::new(hash, token, |name| {
                    stored(name).or_else(|| self.users.scram_keys(name, hash).cloned())
                })
                .ok_or(invalid)?;
                let reply = challenge.server_first.clone().into_bytes();
                self.state = ServerState::Challenged(Box::new(challenge));
                Ok(SaslStep { reply, user: None, lifetime: None })
            }
            (ServerState::Challenged(challenge), _) => {
                let reply = challenge.verify(token).ok_or(invalid)?.into_bytes();
                Ok(SaslStep { reply, user: Some(challenge.user), lifetime: None })
            }
            (ServerState::TokenRefused(_) | ServerState::Over, _) => Err(invalid),
        }
    }

    fn check_token(&mut self, message: &str) -> Result<SaslStep, SaslError> {
        let invalid = || SaslError::InvalidCredentials(Mechanism::OAuthBearer);
        let (acting_as, token) = oauth::parse_first_message(message).ok_or_else(invalid)?;
        match self.users.validator.as_ref().ok_or_else(invalid)?.check(token, &self.users.internal.name) {
            Ok(token) if !acting_as.is_empty() && acting_as != token.user => Err(SaslError::ForeignAuthorizationId),
            Ok(token) => Ok(SaslStep { reply: Vec::new(), user: Some(token.user), lifetime: Some(token.lifetime) }),
            Err(cause) => {
                self.state = ServerState::TokenRefused(cause.clone());
                Ok(SaslStep { reply: cause.into(), user: None, lifetime: None })
            }
        }
    }

    fn check_plain(&self, token: &str) -> Result<SaslStep, SaslError> {
        let [acting_as, name, password] = token.splitn(4, '\0').collect::<Vec<_>>()[..] else {
            return Err(SaslError::InvalidCredentials(Mechanism::Plain));
        };
        if !self.users.check_password(name, password) {
            return Err(SaslError::WrongPassword);
        }
        if !acting_as.is_empty() && acting_as != name {
            return Err(SaslError::ForeignAuthorizationId);
        }
        Ok(SaslStep { reply: Vec::new(), user: Some(name.to_owned()), lifetime: None })
    }
}

/// The client's side of one authentication.
pub(crate) struct ClientExchange(Option<scram::Login>);

impl ClientExchange {
    /// The exchange, and the first token to send.
    pub(crate) fn begin(credentials: &Credentials) -> (Self, String) {
        match credentials.mechanism.scram_hash() {
            None if credentials.mechanism == Mechanism::OAuthBearer => {
                (Self(None), oauth::first_message(&credentials.name))
            }
            None => (Self(None), format!("\0{}\0{}", credentials.name, credentials.password)),
            Some(hash) => {
                let (login, token) = scram::Login::begin(hash, &credentials.name, &credentials.password);
                (Self(Some(login)), token)
            }
        }
    }

    /// The token that answers the server's; `None` once the exchange has succeeded.
    pub(crate) fn step(&mut self, token: &[u8]) -> Result<Option<String>, &'static str> {
        self.0.as_mut().map_or(Ok(None), |login| login.step(&String::from_utf8_lossy(token)))
    }
}
