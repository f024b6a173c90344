//! How our own clients secure a connection, from librdkafka's or the Java client's settings.

use std::sync::Arc;
use std::{fmt, io};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::header::HeaderValue;
use rustls::ClientConfig;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::pem::Pem;
use super::settings::{Protocol, Settings};
use super::trust::{ServerTrust, provider};
use super::users::Credentials;
use super::{Mechanism, SecurityError, Stream, jaas, tls};

const PROTOCOL: &str = "security.protocol";

/// A client's TLS configuration and credentials. Cheap to clone; the default is plain text with no login.
#[derive(Clone, Default)]
pub struct ClientSecurity {
    pub(super) tls: Option<Arc<ClientConfig>>,
    pub(crate) credentials: Option<Credentials>,
    /// Sent over gRPC and HTTP in place of `credentials`, by this process to its own listeners.
    pub(super) internal: Option<Arc<Credentials>>,
}

impl ClientSecurity {
    /// The client settings that are read here.
    pub const SETTINGS: &[&str] = &[
        "sasl.jaas.config",
        "sasl.mechanism",
        "sasl.mechanisms",
        "sasl.password",
        "sasl.username",
        "security.protocol",
        "ssl.ca.location",
        "ssl.ca.pem",
        "ssl.certificate.location",
        "ssl.certificate.pem",
        "ssl.endpoint.identification.algorithm",
        "ssl.key.location",
        "ssl.key.password",
        "ssl.key.pem",
        "ssl.keystore.certificate.chain",
        "ssl.keystore.key",
        "ssl.keystore.location",
        "ssl.keystore.password",
        "ssl.keystore.type",
        "ssl.truststore.certificates",
        "ssl.truststore.location",
        "ssl.truststore.password",
        "ssl.truststore.type",
    ];

    /// Without `security.protocol`, TLS is on if an authority or a key is given, and SASL if a user is.
    pub fn from_settings(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, SecurityError> {
        let mut check_name = true;
        let settings = Settings::new(pairs.into_iter().inspect(|(key, value)| {
            if key.as_ref() == "ssl.endpoint.identification.algorithm" {
                check_name = !matches!(value.as_ref().trim(), "" | "none");
            }
        }));
        let roots = Pem::find(&settings, "ssl.ca.pem", "ssl.ca.location")?.or(tls::truststore(&settings)?);
        let (identity, credentials) = (identity(&settings)?, credentials(&settings)?);
        let protocol = match settings.exact(PROTOCOL) {
            Some(name) => Protocol::parse(PROTOCOL, name)?,
            None => Protocol { tls: roots.is_some() || identity.is_some(), sasl: credentials.is_some() },
        };
        if protocol.sasl && credentials.is_none() {
            return Err(SecurityError::new(PROTOCOL, "SASL needs sasl.username and sasl.password"));
        }
        let credentials = if protocol.sasl { credentials } else { None };
        let mut security = Self { tls: None, credentials, internal: None };
        if protocol.tls {
            let trust = ServerTrust::new(roots.map_or_else(system_roots, |roots| roots.certificates())?, check_name);
            security.tls = Some(tls_config(trust, identity.map(Arc::new)));
        }
        Ok(security)
    }

    pub fn uses_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// The `Authorization` header for HTTP and gRPC.
    pub(crate) fn basic_header(&self) -> Option<HeaderValue> {
        let Credentials { name, password, .. } = self.internal.as_deref().or(self.credentials.as_ref())?;
        let encoded = BASE64_STANDARD.encode(format!("{name}:{password}"));
        let mut header = HeaderValue::try_from(format!("Basic {encoded}")).ok()?;
        header.set_sensitive(true);
        Some(header)
    }

    /// Connects to `HOST:PORT`, and shakes hands if TLS is on.
    pub(crate) async fn connect(&self, address: &str, alpn: Option<&[u8]>) -> io::Result<Stream> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let Some(mut config) = self.tls.clone() else { return Ok(Stream::Plain(socket)) };
        if let Some(protocol) = alpn {
            Arc::make_mut(&mut config).alpn_protocols = vec![protocol.to_vec()];
        }
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(Stream::Tls(Box::new(TlsConnector::from(config).connect(name, socket).await?.into())))
    }
}

impl fmt::Debug for ClientSecurity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mechanism = self.credentials.as_ref().map(|credentials| credentials.mechanism);
        f.debug_struct("ClientSecurity").field("tls", &self.uses_tls()).field("sasl", &mechanism).finish()
    }
}

pub(super) fn tls_config(trust: ServerTrust, identity: Option<Arc<CertifiedKey>>) -> Arc<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(trust));
    Arc::new(match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        None => builder.with_no_client_auth(),
    })
}

fn system_roots() -> Result<Vec<CertificateDer<'static>>, SecurityError> {
    let roots = rustls_native_certs::load_native_certs().certs;
    if roots.is_empty() {
        return Err(SecurityError::new(
            "ssl.ca.location",
            "must be set, since the system's authorities were not found",
        ));
    }
    Ok(roots)
}

fn identity(settings: &Settings) -> Result<Option<CertifiedKey>, SecurityError> {
    let key = Pem::find(settings, "ssl.key.pem", "ssl.key.location")?;
    match (key, Pem::find(settings, "ssl.certificate.pem", "ssl.certificate.location")?) {
        (Some(key), Some(chain)) => key.identity(&chain).map(Some),
        (Some(both), None) | (None, Some(both)) => both.identity(&both).map(Some),
        (None, None) => tls::keystore(settings),
    }
}

fn credentials(settings: &Settings) -> Result<Option<Credentials>, SecurityError> {
    const JAAS: &str = "sasl.jaas.config";
    let options =
        jaas::options(settings.exact(JAAS).unwrap_or_default()).map_err(|problem| SecurityError::new(JAAS, problem))?;
    let find = |setting, option| {
        let in_jaas = options.iter().find(|(name, _)| name == option).map(|(_, value)| value.as_str());
        settings.exact(setting).or(in_jaas).map(str::to_owned)
    };
    let mechanism = settings.exact("sasl.mechanism").or(settings.exact("sasl.mechanisms"));
    match (find("sasl.username", "username"), find("sasl.password", "password")) {
        (Some(name), Some(password)) => {
            let mechanism = Mechanism::parse("sasl.mechanism", mechanism.unwrap_or("PLAIN"))?;
            if mechanism == Mechanism::OAuthBearer {
                return Err(SecurityError::new(
                    "sasl.mechanism",
                    "lowmark's own clients log in with PLAIN or SCRAM only",
                ));
            }
            Ok(Some(Credentials { mechanism, name, password }))
        }
        (None, None) => Ok(None),
        _ => Err(SecurityError::new("sasl.username", "it and sasl.password must be set together")),
    }
}
