//! TLS and SASL, for the broker's listeners and for our own clients.
//!
//! A [`Security`] covers a listener: Kafka's protocol authenticates with SASL, and gRPC and HTTP with Basic
//! credentials of the same users. Settings that ask for security and fall short of it are an error, never "off".

mod client;
mod der;
mod jaas;
mod oauth;
mod pem;
mod pkcs12;
mod principal;
mod sasl;
mod scram;
mod settings;
mod stream;
mod tls;
mod trust;
mod users;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio_rustls::TlsAcceptor;

pub use client::ClientSecurity;
pub use principal::Identity;
pub(crate) use sasl::ClientExchange;
pub use sasl::{Mechanism, SaslError, SaslExchange, SaslStep};
pub use scram::ScramCredential;
pub(crate) use stream::Stream;

use settings::{Listener, Protocol, Settings};
use tls::ServerTls;
use users::{Credentials, Users, secrets_match};

/// The broker settings that are read here. Each may also follow `listener.name.NAME.`, and `sasl.jaas.config` may
/// follow `listener.name.NAME.MECHANISM.`.
pub const SETTINGS: &[&str] = &[
    "connections.max.reauth.ms",
    "sasl.enabled.mechanisms",
    "sasl.jaas.config",
    "sasl.users",
    "ssl.client.auth",
    "ssl.enabled.protocols",
    "ssl.key.password",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.key",
    "ssl.keystore.location",
    "ssl.keystore.password",
    "ssl.keystore.type",
    "ssl.principal.mapping.rules",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
    "ssl.truststore.password",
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
    /// How this process names itself over gRPC and HTTP, also where nobody has to log in.
    internal: Option<Arc<Credentials>>,
}

impl Security {
    /// Reads the broker's settings, all of them: `listeners` says what must be on. A later pair overrides an earlier.
    pub fn from_settings(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, SecurityError> {
        Self::shared(&Settings::new(pairs))
    }

    /// The security of the Kafka listeners on these ports, each from its entry in `listeners`: the one with its port, or
    /// else the next that is left. One without an entry is as the first. If no entry asks for security, all share it.
    pub fn for_each_listener(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
        ports: &[u16],
    ) -> Result<Vec<Self>, SecurityError> {
        let settings = Settings::new(pairs);
        let mut entries = settings.client_listeners()?;
        if !entries.iter().any(|entry| entry.protocol.tls || entry.protocol.sasl) {
            return Ok(vec![Self::shared(&settings)?; ports.len()]);
        }
        let mut by_port = Vec::new();
        for &port in ports {
            let position = entries.iter().position(|entry| entry.port == Some(port));
            by_port.push(position.map(|position| entries.remove(position)));
        }
        let (mut left, mut all) = (entries.into_iter(), Vec::<Self>::new());
        for entry in by_port {
            all.push(match entry.or_else(|| left.next()) {
                Some(entry) => Self::of_listener(&settings.of(&entry), &entry, ports.len() > 1)?,
                None => all[0].clone(),
            });
        }
        for entry in left.filter(|entry| entry.protocol.tls || entry.protocol.sasl) {
            tracing::warn!("the secured listener {} is not served; give it a --listener of its own", entry.name);
        }
        Ok(all)
    }

    fn new(tls: Option<ServerTls>, users: Option<Users>) -> Self {
        let internal =
            users.as_ref().map_or_else(|| Credentials::internal(Mechanism::Plain), |users| users.internal.clone());
        Self { tls: tls.map(Arc::new), users: users.map(Arc::new), internal: Some(Arc::new(internal)) }
    }

    fn shared(settings: &Settings) -> Result<Self, SecurityError> {
        let security = Self::new(ServerTls::from_settings(settings)?, Users::from_settings(settings, false)?);
        for (setting, protocol) in settings.demanded_protocols()? {
            security.check_offers(protocol, setting)?;
        }
        Ok(security)
    }

    /// With `has_others`, its SCRAM users may be made through another listener.
    fn of_listener(settings: &Settings, listener: &Listener<'_>, has_others: bool) -> Result<Self, SecurityError> {
        let tls = if listener.protocol.tls { ServerTls::from_settings(settings)? } else { None };
        let users = if listener.protocol.sasl { Users::from_settings(settings, has_others)? } else { None };
        let security = Self::new(tls, users);
        security.check_offers(listener.protocol, listener.setting)?;
        Ok(security)
    }

    fn check_offers(&self, protocol: Protocol, setting: &str) -> Result<(), SecurityError> {
        let lacking = if protocol.tls && self.tls.is_none() {
            "asks for TLS, but there is no key: set ssl.keystore.location to a file with a key and its certificate"
        } else if protocol.sasl && self.users.is_none() {
            "asks for SASL, but there are no users: set sasl.users=NAME:PASSWORD"
        } else {
            return Ok(());
        };
        Err(SecurityError::new(setting, lacking))
    }

    /// Whether `key` is one of [`SETTINGS`], with or without a listener's prefix.
    pub fn reads(key: &str) -> bool {
        settings::unprefixed(key).is_some()
    }

    /// `None` when TLS is off.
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

    /// How long a SASL session lasts before the client must authenticate again; `None` if for ever.
    pub fn max_session(&self, mechanism: Mechanism) -> Option<Duration> {
        let users = self.users.as_ref()?;
        users.max_sessions[users.mechanisms.iter().position(|&enabled| enabled == mechanism)?]
    }

    /// Who a user that has logged in is.
    pub fn identify_user(&self, name: String) -> Identity {
        if self.internal.as_ref().is_some_and(|internal| internal.name == name) {
            Identity::Internal
        } else {
            Identity::User(name)
        }
    }

    /// Who showed this certificate, in DER, or why no name can be made of it.
    pub fn identify_certificate(&self, certificate: &[u8]) -> Result<Identity, String> {
        let subject = principal::subject(certificate).ok_or("its certificate has no readable subject")?;
        let name = self.tls.iter().flat_map(|tls| &tls.mapping_rules).find_map(|rule| rule.apply(&subject));
        name.map(Identity::User).ok_or_else(|| format!("none of {} fits {subject:?}", principal::MAPPING_RULES))
    }

    /// Who sent a request with this `Authorization` header; `None` if it may not pass. Any may when nobody has a password.
    pub fn identify_basic(&self, header: Option<&[u8]>) -> Option<Identity> {
        let credentials = header.and_then(basic_credentials);
        if let Some(((name, password), internal)) = credentials.as_ref().zip(self.internal.as_ref())
            && *name == internal.name
            && secrets_match(password.as_bytes(), internal.password.as_bytes())
        {
            return Some(Identity::Internal);
        }
        let Some(users) = self.users.as_ref().filter(|users| users.has_passwords()) else {
            return Some(Identity::Anonymous);
        };
        let (name, password) = credentials?;
        users.check_password(&name, &password).then_some(Identity::User(name))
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
            internal: self.internal.clone(),
        }
    }
}

fn basic_credentials(header: &[u8]) -> Option<(String, String)> {
    let (scheme, encoded) = str::from_utf8(header).ok()?.split_once(' ')?;
    let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (name, password) = decoded.split_once(':')?;
    scheme.eq_ignore_ascii_case("basic").then(|| (name.into(), password.into()))
}

impl fmt::Debug for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Security").field("tls", &self.tls.is_some()).field("sasl", &self.mechanisms()).finish()
    }
}
