//! TLS and SASL, for the broker's listeners and for our own clients.
//!
//! One [`Security`] covers every listener: the Kafka door authenticates with SASL, and gRPC and HTTP with Basic
//! credentials of the same users. Settings that ask for security and fall short of it are an error, never "off".

mod client;
mod jaas;
mod pem;
mod sasl;
mod scram;
mod settings;
mod stream;
mod tls;
mod trust;
mod users;

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio_rustls::TlsAcceptor;

pub use client::ClientSecurity;
pub(crate) use sasl::ClientExchange;
pub use sasl::{Mechanism, SaslError, SaslExchange, SaslStep};
pub(crate) use stream::Stream;

use settings::Settings;
use tls::ServerTls;
use users::Users;

/// The broker settings that are read here. Each may also follow `listener.name.NAME.`, and `sasl.jaas.config` may
/// follow `listener.name.NAME.MECHANISM.`.
pub const SETTINGS: &[&str] = &[
    "sasl.enabled.mechanisms",
    "sasl.jaas.config",
    "sasl.users",
    "ssl.client.auth",
    "ssl.enabled.protocols",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.key",
    "ssl.keystore.location",
    "ssl.keystore.type",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
    "ssl.truststore.type",
];

/// A security setting that cannot be honoured. It never quotes a password or a key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{setting}: {problem}")]
pub struct SecurityError {
    pub setting: String,
    pub problem: String,
}

impl SecurityError {
    fn new(setting: &str, problem: impl fmt::Display) -> Self {
        Self { setting: setting.to_owned(), problem: problem.to_string() }
    }
}

/// What a broker demands of its clients. Cheap to clone; the default demands nothing.
#[derive(Clone, Default)]
pub struct Security {
    tls: Option<Arc<ServerTls>>,
    users: Option<Arc<Users>>,
}

impl Security {
    /// Reads the broker's settings, all of them: `listeners` says what must be on. A later pair overrides an earlier.
    pub fn from_settings(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, SecurityError> {
        let settings = Settings::new(pairs);
        let security = Self {
            tls: ServerTls::from_settings(&settings)?.map(Arc::new),
            users: Users::from_settings(&settings)?.map(Arc::new),
        };
        for (setting, protocol) in settings.demanded_protocols()? {
            let lacking = if protocol.tls && security.tls.is_none() {
                "asks for TLS, but there is no key: set ssl.keystore.location to a PEM file with a key and its certificate"
            } else if protocol.sasl && security.users.is_none() {
                "asks for SASL, but there are no users: set sasl.users=NAME:PASSWORD"
            } else {
                continue;
            };
            return Err(SecurityError::new(setting, lacking));
        }
        Ok(security)
    }

    /// Whether `key` is one of [`SETTINGS`], with or without a listener's prefix.
    pub fn reads(key: &str) -> bool {
        settings::unprefixed(key).is_some()
    }

    /// For the Kafka door; `None` when TLS is off.
    pub fn tls_acceptor(&self) -> Option<TlsAcceptor> {
        self.tls.as_ref().map(|tls| tls.acceptor())
    }

    /// The enabled SASL mechanisms; empty when clients need not authenticate.
    pub fn mechanisms(&self) -> &[Mechanism] {
        self.users.as_ref().map_or(&[], |users| &users.mechanisms)
    }

    /// Begins authenticating a client; `None` if the mechanism is not enabled.
    pub fn begin_sasl(&self, mechanism: &str) -> Option<SaslExchange> {
        let mechanism = self.mechanisms().iter().find(|enabled| enabled.name() == mechanism)?;
        Some(SaslExchange::new(*mechanism, self.users.clone()?))
    }

    /// Whether a request with this `Authorization` header may pass. Any may when there are no users.
    pub fn check_basic(&self, header: Option<&[u8]>) -> bool {
        let Some(users) = &self.users else { return true };
        let check = || {
            let (scheme, encoded) = str::from_utf8(header?).ok()?.split_once(' ')?;
            let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
            let (name, password) = decoded.split_once(':')?;
            Some(scheme.eq_ignore_ascii_case("basic") && users.check_password(name, password))
        };
        check().unwrap_or(false)
    }

    /// The scheme of the HTTP listeners' URLs.
    pub fn http_scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// How this process reaches its own listeners: as a user with a random password that is never stored, trusting
    /// the broker's certificate alone, and showing that same certificate when asked for one.
    pub fn internal_client(&self) -> ClientSecurity {
        ClientSecurity {
            tls: self.tls.as_ref().map(|tls| tls.internal_client()),
            credentials: self.users.as_ref().map(|users| users.internal.clone()),
        }
    }
}

impl fmt::Debug for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Security").field("tls", &self.tls.is_some()).field("sasl", &self.mechanisms()).finish()
    }
}
