//! Reads a PKCS12 store (RFC 7292) as current versions of `keytool` and OpenSSL write one: with PBKDF2 and AES.

use std::num::NonZeroU32;

use aes::{Aes128, Aes192, Aes256};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipher, BlockDecryptMut, KeyInit, KeyIvInit};
use ring::{digest, hmac, pbkdf2};

use super::der;

const DATA: &str = "1.2.840.113549.1.7.1";
const KEY_BAG: &str = "1.2.840.113549.1.12.10.1.1";
const ENCRYPTED_KEY_BAG: &str = "1.2.840.113549.1.12.10.1.2";
const CERTIFICATE_BAG: &str = "1.2.840.113549.1.12.10.1.3";
const LOCAL_KEY_ID: &str = "1.2.840.113549.1.9.21";
const PBES2: &str = "1.2.840.113549.1.5.13";
/// Java refuses more too.
const MAX_ITERATIONS: u32 = 5_000_000;

const MALFORMED: &str = "is neither PEM nor a well-formed PKCS12 store";
const WRONG_PASSWORD: &str = "cannot be opened: the password is wrong or missing";
const WRONG_MAC: &str = "fails its integrity check: the password is wrong, or the file is damaged";
const OLD_CIPHER: &str = "is encrypted with something other than AES; convert it with `openssl pkcs12 -legacy -nodes`";

type Problem = &'static str;

pub(super) struct Passwords<'a> {
    pub store: &'a str,
    pub key: &'a str,
}

/// The store's keys and certificates as PEM text. The certificate that belongs to a key comes before the others.
pub(super) fn to_pem(store: &[u8], passwords: &Passwords<'_>) -> Result<String, Problem> {
    let (mut keys, mut certificates) = (Vec::new(), Vec::new());
    let parts = der::sequence(store).ok_or(MALFORMED)?;
    let contents = parts.get(1).and_then(|contents| data(contents)).ok_or(MALFORMED)?;
    // As in Java, a store that is opened without a password is not checked.
    if let Some(mac) = parts.get(2)
        && !passwords.store.is_empty()
        && !mac_agrees(mac, &contents, passwords.store).ok_or(MALFORMED)?
    {
        return Err(WRONG_MAC);
    }
    for content in der::sequence(&contents).ok_or(MALFORMED)? {
        let bags = match data(&content) {
            Some(plain) => plain,
            None => {
                let (algorithm, encrypted) = encrypted_data(&content).ok_or(MALFORMED)?;
                decrypt(&algorithm, encrypted, passwords.store)?
            }
        };
        for bag in der::sequence(&bags).ok_or(MALFORMED)? {
            let (kind, parts) = der::identified(&bag).ok_or(MALFORMED)?;
            let value = parts.first().and_then(|value| der::tagged(value)).ok_or(MALFORMED)?;
            match kind.as_str() {
                KEY_BAG => keys.push(value),
                ENCRYPTED_KEY_BAG => {
                    let [algorithm, encrypted] = &der::sequence(&value).ok_or(MALFORMED)?[..] else {
                        return Err(MALFORMED);
                    };
                    keys.push(decrypt(algorithm, der::octets(encrypted).ok_or(MALFORMED)?, passwords.key)?);
                }
                CERTIFICATE_BAG => certificates.push((!has_key(parts.get(1)), certificate(&value).ok_or(MALFORMED)?)),
                _ => {}
            }
        }
    }
    certificates.sort_by_key(|&(lacks_key, _)| lacks_key);
    let block =
        |label, bytes| format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(bytes));
    let keys = keys.into_iter().map(|key| block("PRIVATE KEY", key));
    Ok(keys.chain(certificates.into_iter().map(|(_, certificate)| block("CERTIFICATE", certificate))).collect())
}

/// `None` if the `MacData` is malformed. A MAC of a kind that is not known here passes.
fn mac_agrees(mac: &[u8], contents: &[u8], password: &str) -> Option<bool> {
    let parts = der::sequence(mac)?;
    let [algorithm, expected] = &der::sequence(parts.first()?)?[..] else { return None };
    let algorithm = match der::identified(algorithm)?.0.as_str() {
        "1.3.14.3.2.26" => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
        "2.16.840.1.101.3.4.2.1" => hmac::HMAC_SHA256,
        "2.16.840.1.101.3.4.2.2" => hmac::HMAC_SHA384,
        "2.16.840.1.101.3.4.2.3" => hmac::HMAC_SHA512,
        _ => return Some(true),
    };
    let salt = der::octets(parts.get(1)?)?;
    let iterations = parts.get(2).map_or(Some(1), |count| der::number(count)).filter(|&it| it <= MAX_ITERATIONS)?;
    let key = mac_key(algorithm.digest_algorithm(), &salt, iterations, password);
    Some(hmac::verify(&hmac::Key::new(algorithm, &key), contents, &der::octets(expected)?).is_ok())
}

/// RFC 7292's appendix B.2, for a key as long as the hash.
fn mac_key(hash: &'static digest::Algorithm, salt: &[u8], iterations: u32, password: &str) -> Vec<u8> {
    const MAC_PURPOSE: u8 = 3;
    let password: Vec<u8> = password.encode_utf16().chain([0]).flat_map(u16::to_be_bytes).collect();
    let mut key = vec![MAC_PURPOSE; hash.block_len()];
    for part in [salt, &password] {
        key.extend(part.iter().cycle().take(part.len().next_multiple_of(hash.block_len())));
    }
    for _ in 0..iterations {
        key = digest::digest(hash, &key).as_ref().to_vec();
    }
    key
}

/// The bytes of a `ContentInfo` that is not encrypted.
fn data(content: &[u8]) -> Option<Vec<u8>> {
    let (kind, parts) = der::identified(content)?;
    if kind == DATA { der::octets(&der::tagged(parts.first()?)?) } else { None }
}

/// The algorithm and bytes of a `ContentInfo` that is encrypted.
fn encrypted_data(content: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let (_, parts) = der::identified(content)?;
    let (_, parts) = der::identified(der::sequence(&der::tagged(parts.first()?)?)?.get(1)?)?;
    Some((parts.first()?.clone(), der::tagged_octets(parts.get(1)?)?))
}

fn certificate(bag: &[u8]) -> Option<Vec<u8>> {
    der::octets(&der::tagged(der::identified(bag)?.1.first()?)?)
}

fn has_key(attributes: Option<&Vec<u8>>) -> bool {
    let attributes = attributes.and_then(|attributes| der::set(attributes)).unwrap_or_default();
    attributes.iter().filter_map(|attribute| der::identified(attribute)).any(|(id, _)| id == LOCAL_KEY_ID)
}

fn decrypt(algorithm: &[u8], mut bytes: Vec<u8>, password: &str) -> Result<Vec<u8>, Problem> {
    fn cbc<C: BlockCipher + BlockDecryptMut + KeyInit>(key: &[u8], iv: &[u8], bytes: &mut [u8]) -> Option<Vec<u8>> {
        let decryptor = cbc::Decryptor::<C>::new_from_slices(key, iv).ok()?;
        decryptor.decrypt_padded_mut::<Pkcs7>(bytes).ok().map(Vec::from)
    }
    let (scheme, parameters) = der::identified(algorithm).ok_or(MALFORMED)?;
    if scheme != PBES2 {
        return Err(OLD_CIPHER);
    }
    let parameters = parameters.first().and_then(|parameters| der::sequence(parameters)).unwrap_or_default();
    let [derivation, cipher] = &parameters[..] else { return Err(MALFORMED) };
    let (cipher, iv) = der::identified(cipher).ok_or(MALFORMED)?;
    let iv = iv.first().and_then(|iv| der::octets(iv)).ok_or(MALFORMED)?;
    let key = derive_key(derivation, password).ok_or(MALFORMED)?;
    let plain = match cipher.as_str() {
        "2.16.840.1.101.3.4.1.2" => cbc::<Aes128>(&key[..16], &iv, &mut bytes),
        "2.16.840.1.101.3.4.1.22" => cbc::<Aes192>(&key[..24], &iv, &mut bytes),
        "2.16.840.1.101.3.4.1.42" => cbc::<Aes256>(&key, &iv, &mut bytes),
        _ => return Err(OLD_CIPHER),
    };
    plain.filter(|plain| der::sequence(plain).is_some()).ok_or(WRONG_PASSWORD)
}

/// The longest key that is needed. A shorter one is its beginning.
fn derive_key(derivation: &[u8], password: &str) -> Option<[u8; 32]> {
    let parameters = der::sequence(der::identified(derivation)?.1.first()?)?;
    let salt = der::octets(parameters.first()?)?;
    let iterations = NonZeroU32::new(der::number(parameters.get(1)?).filter(|&count| count <= MAX_ITERATIONS)?)?;
    let hash = match der::identified(parameters.last()?).as_ref().map(|(id, _)| id.as_str()) {
        None | Some("1.2.840.113549.2.7") => pbkdf2::PBKDF2_HMAC_SHA1,
        Some("1.2.840.113549.2.9") => pbkdf2::PBKDF2_HMAC_SHA256,
        Some("1.2.840.113549.2.10") => pbkdf2::PBKDF2_HMAC_SHA384,
        Some("1.2.840.113549.2.11") => pbkdf2::PBKDF2_HMAC_SHA512,
        Some(_) => return None,
    };
    let mut key = [0; 32];
    pbkdf2::derive(hash, iterations, &salt, password.as_bytes(), &mut key);
    Some(key)
}
