//! Decides whether to trust a peer's certificate: by its chain, or because it is that very certificate.
//!
//! The second way admits the self-signed certificates that tests are made with, which chain validation refuses for
//! being marked as authorities, and lets a broker trust itself. The peer must still prove that it holds the key.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme};

use super::SecurityError;

type Certificates = Vec<CertificateDer<'static>>;

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly and needs no CMake")]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn root_store(certificates: &Certificates) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.iter().cloned());
    roots
}

/// Forgives a listed certificate for what rustls files under "other", which is where being an authority falls. Dates
/// are checked before that, so an expired one stays refused.
fn forgive_listed(error: Error, listed: &Certificates, certificate: &CertificateDer<'_>) -> Result<(), Error> {
    let is_forgivable =
        matches!(error, Error::InvalidCertificate(CertificateError::Other(_) | CertificateError::UnknownIssuer));
    if is_forgivable && listed.contains(certificate) { Ok(()) } else { Err(error) }
}

/// Java and OpenSSL fall back on the subject's CN, so a certificate that works there may have no name here.
fn explain_missing_names(error: Error) -> Error {
    match &error {
        Error::InvalidCertificate(CertificateError::NotValidForNameContext { presented, .. })
            if presented.is_empty() =>
        {
            let advice = "the server's certificate has no subjectAltName, and a name in its CN alone is not enough; add one, or set ssl.endpoint.identification.algorithm=none";
            Error::General(advice.into())
        }
        _ => error,
    }
}

/// The methods that both verifier traits have in common.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.provider.signature_verification_algorithms.supported_schemes()
        }
    };
}

/// Which servers a client trusts.
#[derive(Debug)]
pub(super) struct ServerTrust {
    provider: Arc<CryptoProvider>,
    listed: Certificates,
    /// `None` trusts the listed certificates alone, whatever their names and dates.
    roots: Option<RootCertStore>,
    check_name: bool,
}

impl ServerTrust {
    pub(super) fn new(listed: Certificates, check_name: bool) -> Self {
        Self { provider: provider(), roots: Some(root_store(&listed)), listed, check_name }
    }

    pub(super) fn pinned(certificate: CertificateDer<'static>) -> Self {
        Self { provider: provider(), listed: vec![certificate], roots: None, check_name: false }
    }
}

impl ServerCertVerifier for ServerTrust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        let algorithms = self.provider.signature_verification_algorithms.all;
        match &self.roots {
            Some(roots) => verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, algorithms),
            None => Err(CertificateError::UnknownIssuer.into()),
        }
        .or_else(|error| forgive_listed(error, &self.listed, certificate))?;
        if self.check_name {
            verify_server_name(&parsed, name).map_err(explain_missing_names)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    verify_signatures!();
}

/// Which clients a server trusts.
#[derive(Debug)]
pub(super) struct ClientTrust {
    provider: Arc<CryptoProvider>,
    own: CertificateDer<'static>,
    listed: Certificates,
    chains: Arc<dyn ClientCertVerifier>,
    required: bool,
}

impl ClientTrust {
    pub(super) fn new(
        own: CertificateDer<'static>,
        listed: Certificates,
        required: bool,
    ) -> Result<Self, SecurityError> {
        let chains = WebPkiClientVerifier::builder_with_provider(Arc::new(root_store(&listed)), provider())
            .build()
            .map_err(|error| SecurityError::new("ssl.truststore.location", error))?;
        Ok(Self { provider: provider(), own, listed, chains, required })
    }
}

impl ClientCertVerifier for ClientTrust {
    fn client_auth_mandatory(&self) -> bool {
        self.required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.chains.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if *certificate != self.own
            && let Err(error) = self.chains.verify_client_cert(certificate, intermediates, now)
        {
            forgive_listed(error, &self.listed, certificate)?;
        }
        Ok(ClientCertVerified::assertion())
    }

    verify_signatures!();
}
