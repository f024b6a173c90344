//! Any bytes are read or refused as a PKCS12 store, as a certificate's subject and as `ssl.principal.mapping.rules`,
//! and a refusal never shows the password.

use std::sync::LazyLock;

use lowmark_net::security::Security;
use rcgen::{CertifiedKey, KeyPair};

const PASSWORD: &str = "hunter2";

const INTEGER: u8 = 0x02;
const OCTETS: u8 = 0x04;
const OBJECT_ID: u8 = 0x06;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
const IMPLICIT_TAG: u8 = 0x80;
const EXPLICIT_TAG: u8 = 0xa0;
/// The object ids of PKCS begin with 1.2.840.113549.1.
const PKCS: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01";
const SHA_256: &[u8] = b"\x60\x86\x48\x01\x65\x03\x04\x02\x01";
const AES_256: &[u8] = b"\x60\x86\x48\x01\x65\x03\x04\x01\x2a";

static IDENTITY: LazyLock<CertifiedKey<KeyPair>> =
    LazyLock::new(|| rcgen::generate_simple_self_signed(["localhost".into()]).expect("a key can be made"));

fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = match content.len() {
        short @ ..0x80 => vec![short as u8],
        long => vec![0x82, (long >> 8) as u8, long as u8],
    };
    [&[tag], &length[..], content].concat()
}

fn sequence(elements: &[Vec<u8>]) -> Vec<u8> {
    der(SEQUENCE, &elements.concat())
}

fn pkcs_id(rest: &[u8]) -> Vec<u8> {
    der(OBJECT_ID, &[PKCS, rest].concat())
}

fn typed(id: &[u8], value: &[u8]) -> Vec<u8> {
    sequence(&[pkcs_id(id), der(EXPLICIT_TAG, value)])
}

fn data(bytes: &[u8]) -> Vec<u8> {
    typed(&[7, 1], &der(OCTETS, bytes))
}

fn store(content: Vec<u8>) -> Vec<u8> {
    sequence(&[der(INTEGER, &[3]), data(&sequence(&[content]))])
}

fn plain_store() -> Vec<u8> {
    let key = typed(&[12, 10, 1, 1], &IDENTITY.signing_key.serialize_der());
    let certificate = typed(&[9, 22, 1], &der(OCTETS, IDENTITY.cert.der()));
    let attributes = der(SET, &sequence(&[pkcs_id(&[9, 21]), der(SET, &der(OCTETS, b"id"))]));
    let certificate = sequence(&[pkcs_id(&[12, 10, 1, 3]), der(EXPLICIT_TAG, &certificate), attributes]);
    store(data(&sequence(&[key, certificate])))
}

/// Stores that are sound up to their decryption, which fails.
fn encrypted_stores() -> [Vec<u8>; 2] {
    let derivation = sequence(&[pkcs_id(&[5, 12]), sequence(&[der(OCTETS, b"salt"), der(INTEGER, &[1])])]);
    let cipher = sequence(&[der(OBJECT_ID, AES_256), der(OCTETS, &[0; 16])]);
    let algorithm = sequence(&[pkcs_id(&[5, 13]), sequence(&[derivation, cipher])]);
    let key = typed(&[12, 10, 1, 2], &sequence(&[algorithm.clone(), der(OCTETS, &[0; 32])]));
    let bags = sequence(&[pkcs_id(&[7, 1]), algorithm, der(IMPLICIT_TAG, &[0; 32])]);
    [store(data(&sequence(&[key]))), store(typed(&[7, 6], &sequence(&[der(INTEGER, &[0]), bags])))]
}

/// A store with no content, whose MAC is wrong.
fn store_with_mac() -> Vec<u8> {
    let digest = sequence(&[sequence(&[der(OBJECT_ID, SHA_256)]), der(OCTETS, &[0; 32])]);
    let mac = sequence(&[digest, der(OCTETS, b"salt"), der(INTEGER, &[1])]);
    sequence(&[der(INTEGER, &[3]), data(&sequence(&[])), mac])
}

pub fn seeds() -> Vec<Vec<u8>> {
    assert_eq!(open(&plain_store()), Ok(()));
    let mut seeds = Vec::from(encrypted_stores());
    assert!(seeds.iter().all(|store| open(store).is_err_and(|error| error.contains("the password is wrong"))));
    let rules = br"RULE:^CN=(.*?),OU=a\/b$/$1@x/L, RULE:^CN=(\w+) (.*)$/$2$1/U,DEFAULT";
    seeds.extend([plain_store(), store_with_mac(), IDENTITY.cert.der().to_vec(), rules.into()]);
    seeds
}

fn open(store: &[u8]) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new().expect("a temporary file can be made");
    std::fs::write(&file, store).expect("a temporary file can be written");
    let settings = [("ssl.keystore.location", &*file.path().to_string_lossy()), ("ssl.keystore.password", PASSWORD)];
    Security::from_settings(settings).map(drop).map_err(|error| error.to_string())
}

fn map_own_name(rules: &str) {
    let (key, certificate) = (IDENTITY.signing_key.serialize_pem(), IDENTITY.cert.pem());
    let settings = [
        ("ssl.keystore.key", &*key),
        ("ssl.keystore.certificate.chain", &certificate),
        ("ssl.truststore.certificates", &certificate),
        ("ssl.client.auth", "required"),
        ("ssl.principal.mapping.rules", rules),
    ];
    match Security::from_settings(settings) {
        Ok(security) => drop(security.identify_certificate(IDENTITY.cert.der())),
        Err(error) => assert_eq!(error.setting, "ssl.principal.mapping.rules"),
    }
}

pub fn check(input: &[u8]) {
    if let Err(error) = open(input) {
        assert!(!error.contains(PASSWORD), "{error}");
    }
    drop(Security::default().identify_certificate(input));
    if let Ok(rules) = str::from_utf8(input) {
        map_own_name(rules);
    }
}
