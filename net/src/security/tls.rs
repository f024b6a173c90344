//! The server's TLS configuration, from Kafka's `ssl.*` settings.

use std::sync::Arc;

use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ServerConfig, SupportedProtocolVersion};
use tokio_rustls::TlsAcceptor;

use super::pem::Pem;
use super::principal::{MAPPING_RULES, MappingRule};
use super::settings::{Settings, list};
use super::trust::{ClientTrust, ServerTrust, provider};
use super::{SecurityError, client};

const CLIENT_AUTH: &str = "ssl.client.auth";
const PROTOCOLS: &str = "ssl.enabled.protocols";

pub(super) struct ServerTls {
    config: Arc<ServerConfig>,
    identity: Arc<CertifiedKey>,
    pub(super) mapping_rules: Vec<MappingRule>,
}

impl ServerTls {
    pub(super) fn from_settings(settings: &Settings) -> Result<Option<Self>, SecurityError> {
        let client_auth = client_auth(settings)?;
        let Some(identity) = keystore(settings)?.map(Arc::new) else {
            let says_pem = settings.get("ssl.keystore.type")?.is_some_and(|kind| kind.eq_ignore_ascii_case("PEM"));
            if client_auth.is_some() || says_pem || truststore(settings)?.is_some() {
                let problem = "other ssl settings ask for TLS; set this to a PEM file with a key and its certificate";
                return Err(SecurityError::new("ssl.keystore.location", problem));
            }
            return Ok(None);
        };
        // The broker's own clients must be able to check the certificate.
        ParsedCertificate::try_from(&identity.cert[0]).map_err(|error| {
            let problem = format!("{error}; use an X.509 version 3 certificate, such as one with a subjectAltName");
            SecurityError::new("ssl.keystore", problem)
        })?;
        let builder = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&versions(settings)?)
            .map_err(|_| SecurityError::new(PROTOCOLS, "must name TLSv1.2 or TLSv1.3"))?;
        let builder = match client_auth {
            None => builder.with_no_client_auth(),
            Some(required) => {
                let problem = "needs ssl.truststore.location, a PEM file with the authority that signs the clients";
                let listed = truststore(settings)?.ok_or_else(|| SecurityError::new(CLIENT_AUTH, problem))?;
                let trust = ClientTrust::new(identity.cert[0].clone(), listed.certificates()?, required)?;
                builder.with_client_cert_verifier(Arc::new(trust))
            }
        };
        let config = builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(identity.clone())));
        let rules = if client_auth.is_some() { settings.get(MAPPING_RULES)? } else { None };
        let mapping_rules = MappingRule::parse_all(rules.unwrap_or("DEFAULT"))?;
        Ok(Some(Self { config: Arc::new(config), identity, mapping_rules }))
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.config.clone().into()
    }

    pub(super) fn internal_client(&self) -> Arc<ClientConfig> {
        client::tls_config(ServerTrust::pinned(self.identity.cert[0].clone()), Some(self.identity.clone()))
    }
}

/// `None` if clients are not asked for a certificate, else whether they must show one.
fn client_auth(settings: &Settings) -> Result<Option<bool>, SecurityError> {
    match settings.get(CLIENT_AUTH)?.unwrap_or("none").to_ascii_lowercase().as_str() {
        "none" => Ok(None),
        "requested" => Ok(Some(false)),
        "required" => Ok(Some(true)),
        other => Err(SecurityError::new(CLIENT_AUTH, format!("{other:?} is not one of none, requested and required"))),
    }
}

fn versions(settings: &Settings) -> Result<Vec<&'static SupportedProtocolVersion>, SecurityError> {
    let names = list(settings.get(PROTOCOLS)?.unwrap_or("TLSv1.2,TLSv1.3"));
    let known = [("TLSv1.2", &TLS12), ("TLSv1.3", &TLS13)];
    Ok(names.filter_map(|name| Some(known.iter().find(|(known, _)| *known == name)?.1)).collect())
}

/// The text of `inline`, else the file at `location`, provided that the store's type is one that may be read.
fn store(
    settings: &Settings,
    kind: &str,
    inline: &'static str,
    location: &'static str,
) -> Result<Option<Pem>, SecurityError> {
    let is_set = settings.get(inline)?.or(settings.get(location)?).is_some();
    match settings.get(kind)? {
        // Java reads a PKCS12 store under the type JKS too, which is Kafka's default.
        Some(other) if is_set && !["PEM", "PKCS12", "JKS"].iter().any(|known| known.eq_ignore_ascii_case(other)) => {
            Err(SecurityError::new(kind, format!("only PEM and PKCS12 are supported, not {other:?}")))
        }
        _ => Pem::find(settings, inline, location),
    }
}

pub(super) fn keystore(settings: &Settings) -> Result<Option<CertifiedKey>, SecurityError> {
    let part = |inline| store(settings, "ssl.keystore.type", inline, "ssl.keystore.location");
    match (part("ssl.keystore.key")?, part("ssl.keystore.certificate.chain")?) {
        (Some(key), Some(chain)) => key.identity(&chain).map(Some),
        (Some(key), None) => Err(SecurityError::new(key.setting, "needs ssl.keystore.certificate.chain as well")),
        (None, Some(chain)) => Err(SecurityError::new(chain.setting, "needs ssl.keystore.key as well")),
        (None, None) => Ok(None),
    }
}

pub(super) fn truststore(settings: &Settings) -> Result<Option<Pem>, SecurityError> {
    store(settings, "ssl.truststore.type", "ssl.truststore.certificates", "ssl.truststore.location")
}
