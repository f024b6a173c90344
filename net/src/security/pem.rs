//! Keys and certificates, from files or from the text of a setting.

use std::io::Read;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use rustls::{Error, InconsistentKeys};

use super::SecurityError;
use super::pkcs12::{self, Passwords};
use super::settings::Settings;

/// The largest key or certificate file. A system's whole bundle of roots is under 1 MiB.
const MAX_FILE_BYTES: u64 = 16 << 20;
const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
/// The tag of an ASN.1 SEQUENCE, with which a PKCS12 store begins.
const SEQUENCE_TAG: u8 = 0x30;

/// PEM text, and the setting that it came from.
pub(super) struct Pem {
    pub(super) setting: &'static str,
    text: String,
}

impl Pem {
    /// A properties file joins a value's lines, so the markers are put back on lines of their own.
    pub(super) fn inline(setting: &'static str, text: &str) -> Self {
        let parts = text.trim_start_matches('\u{feff}').split("-----").enumerate();
        let line = |(index, part): (usize, &str)| match index % 2 {
            0 => part.replace("\\n", " ").split_whitespace().flat_map(|word| [word, "\n"]).collect(),
            _ => format!("-----{part}-----\n"),
        };
        Self { setting, text: parts.map(line).collect() }
    }

    /// Reads a PEM file or a PKCS12 store. The content decides, since `keytool` writes PKCS12 whatever a file is called.
    fn file(settings: &Settings, setting: &'static str, path: &str) -> Result<Self, SecurityError> {
        let refuse = |problem: &str| SecurityError::new(setting, format!("{path:?} {problem}"));
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| SecurityError::new(setting, format!("cannot read {path:?}: {error}")))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(refuse(&format!("is larger than the limit of {MAX_FILE_BYTES} bytes")));
        }
        let text = String::from_utf8_lossy(&bytes);
        if text.contains("-----BEGIN") {
            return Ok(Self { setting, text: text.trim_start_matches('\u{feff}').to_owned() });
        }
        if bytes.starts_with(&JKS_MAGIC) {
            return Err(refuse("is a JKS store, not PEM or PKCS12; convert it with `keytool -importkeystore`"));
        }
        if !bytes.starts_with(&[SEQUENCE_TAG]) {
            return Err(refuse("is not PEM or PKCS12"));
        }
        let is_keystore = setting == "ssl.keystore.location";
        let store = settings.get(if is_keystore { "ssl.keystore.password" } else { "ssl.truststore.password" })?;
        let key = if is_keystore { settings.get("ssl.key.password")?.or(store) } else { store };
        let passwords = Passwords { store: store.unwrap_or_default(), key: key.unwrap_or_default() };
        Ok(Self { setting, text: pkcs12::to_pem(&bytes, &passwords).map_err(refuse)? })
    }

    /// The text of the `inline` setting, else the file that the `location` setting names.
    pub(super) fn find(
        settings: &Settings,
        inline: &'static str,
        location: &'static str,
    ) -> Result<Option<Self>, SecurityError> {
        match settings.get(inline)? {
            Some(text) => Ok(Some(Self::inline(inline, text))),
            None => settings.get(location)?.map(|path| Self::file(settings, location, path)).transpose(),
        }
    }

    pub(super) fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, SecurityError> {
        match CertificateDer::pem_slice_iter(self.text.as_bytes()).collect::<Result<Vec<_>, _>>() {
            Ok(certificates) if !certificates.is_empty() => Ok(certificates),
            _ => Err(SecurityError::new(self.setting, "holds no well-formed PEM certificate")),
        }
    }

    fn key(&self) -> Result<PrivateKeyDer<'static>, SecurityError> {
        if self.text.contains("BEGIN ENCRYPTED") || self.text.contains("4,ENCRYPTED") {
            return Err(SecurityError::new(self.setting, "the key is encrypted; decrypt it with `openssl pkey`"));
        }
        PrivateKeyDer::from_pem_slice(self.text.as_bytes())
            .map_err(|_| SecurityError::new(self.setting, "holds no well-formed PEM private key"))
    }

    /// The key in this text, with the certificates in `chain`.
    pub(super) fn identity(&self, chain: &Self) -> Result<CertifiedKey, SecurityError> {
        let key = rustls::crypto::ring::sign::any_supported_type(&self.key()?).map_err(|_| {
            SecurityError::new(self.setting, "the key is not RSA (2048 to 4096 bits), ECDSA (P-256, P-384) or Ed25519")
        })?;
        let identity = CertifiedKey::new(chain.certificates()?, key);
        match identity.keys_match() {
            Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
                Err(SecurityError::new(self.setting, "the key does not belong to the first certificate of the chain"))
            }
            // Certificates that rustls cannot parse, such as X.509 version 1, may still suit the peer.
            _ => Ok(identity),
        }
    }
}
