//! Both sides of a SASL exchange, apart from how its tokens travel.

use std::sync::Arc;

use super::SecurityError;
use super::scram::{self, Hash};
use super::users::{Credentials, Users};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
}

impl Mechanism {
    pub(super) const ALL: [Self; 3] = [Self::Plain, Self::ScramSha256, Self::ScramSha512];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
        }
    }

    pub(super) fn parse(setting: &str, name: &str) -> Result<Self, SecurityError> {
        Self::ALL.into_iter().find(|mechanism| mechanism.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            SecurityError::new(setting, format!("{name:?} is not supported; use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"))
        })
    }

    fn scram_hash(self) -> Option<Hash> {
        match self {
            Self::Plain => None,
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
}

/// The server's answer to one token.
#[derive(Debug)]
pub struct SaslStep {
    pub reply: Vec<u8>,
    /// Who the client has proved to be; `None` while the exchange goes on.
    pub user: Option<String>,
}

enum ServerState {
    Fresh,
    Challenged(Box<scram::Challenge>),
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

    pub fn step(&mut self, token: &[u8]) -> Result<SaslStep, SaslError> {
        let invalid = SaslError::InvalidCredentials(self.mechanism);
        let state = std::mem::replace(&mut self.state, ServerState::Over);
        let Ok(token) = str::from_utf8(token) else { return Err(invalid) };
        match (state, self.mechanism.scram_hash()) {
            (ServerState::Fresh, None) => self.check_plain(token),
            (ServerState::Fresh, Some(hash)) => {
                let challenge =
                    scram::Challenge::new(token, |name| self.users.scram_keys(name, hash)).ok_or(invalid)?;
                let reply = challenge.server_first.clone().into_bytes();
                self.state = ServerState::Challenged(Box::new(challenge));
                Ok(SaslStep { reply, user: None })
            }
            (ServerState::Challenged(challenge), _) => {
                let reply = challenge.verify(token).ok_or(invalid)?.into_bytes();
                Ok(SaslStep { reply, user: Some(challenge.user) })
            }
            (ServerState::Over, _) => Err(invalid),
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
        Ok(SaslStep { reply: Vec::new(), user: Some(name.to_owned()) })
    }
}

/// The client's side of one authentication.
pub(crate) struct ClientExchange(Option<scram::Login>);

impl ClientExchange {
    /// The exchange, and the first token to send.
    pub(crate) fn begin(credentials: &Credentials) -> (Self, String) {
        match credentials.mechanism.scram_hash() {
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
