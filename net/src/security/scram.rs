//! SCRAM (RFC 5802) as Kafka speaks it: no channel binding, and passwords taken as they are.

use std::num::NonZeroU32;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use ring::{digest, hmac, pbkdf2};
use serde::{Deserialize, Serialize};

use super::Mechanism;
use super::users::{random_token, secrets_match};

/// The least that Kafka and its clients accept.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();
/// The most rounds of key derivation that a server may ask of our client. Kafka stops at 16,384.
const MAX_ITERATIONS: u32 = 1 << 20;
const NO_BINDING: &str = "n,,";

#[derive(Clone, Copy)]
pub(super) enum Hash {
    Sha256,
    Sha512,
}

impl Hash {
    fn algorithms(self) -> (hmac::Algorithm, pbkdf2::Algorithm) {
        match self {
            Self::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
            Self::Sha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
        }
    }

    fn sign(self, key: &[u8], message: &str) -> hmac::Tag {
        hmac::sign(&hmac::Key::new(self.algorithms().0, key), message.as_bytes())
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithms().0.digest_algorithm(), bytes).as_ref().into()
    }

    fn salted_password(self, password: &str, salt: &[u8], iterations: NonZeroU32) -> Vec<u8> {
        let (mac, derivation) = self.algorithms();
        let mut salted = vec![0; mac.digest_algorithm().output_len()];
        pbkdf2::derive(derivation, iterations, salt, password.as_bytes(), &mut salted);
        salted
    }

    fn client_key(self, salted_password: &[u8]) -> hmac::Tag {
        self.sign(salted_password, "Client Key")
    }
}

/// What a server keeps of a password. It is enough to check a login, and not enough to make one.
#[derive(Clone, Serialize, Deserialize)]
pub struct ScramCredential {
    pub iterations: u32,
    salt: Vec<u8>,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

impl ScramCredential {
    /// `None` unless the mechanism is SCRAM.
    pub fn new(mechanism: Mechanism, iterations: u32, salt: &[u8], salted_password: &[u8]) -> Option<Self> {
        Some(Self::with_hash(mechanism.scram_hash()?, iterations, salt, salted_password))
    }

    fn with_hash(hash: Hash, iterations: u32, salt: &[u8], salted_password: &[u8]) -> Self {
        let stored_key = hash.digest(hash.client_key(salted_password).as_ref());
        let server_key = hash.sign(salted_password, "Server Key").as_ref().into();
        Self { iterations, salt: salt.into(), stored_key, server_key }
    }

    pub(super) fn with_new_salt(hash: Hash, password: &str) -> Self {
        let salt = random_token().into_bytes();
        Self::with_hash(hash, ITERATIONS.get(), &salt, &hash.salted_password(password, &salt, ITERATIONS))
    }

    /// Turns the client's key into its proof, and a proof back into the key.
    fn mask(&self, hash: Hash, transcript: &str, bytes: &[u8]) -> Vec<u8> {
        bytes.iter().zip(hash.sign(&self.stored_key, transcript).as_ref()).map(|(a, b)| a ^ b).collect()
    }

    fn server_signature(&self, hash: Hash, transcript: &str) -> String {
        BASE64.encode(hash.sign(&self.server_key, transcript))
    }
}

fn attribute<'a>(message: &'a str, prefix: &str) -> Option<&'a str> {
    message.split(',').find_map(|attribute| attribute.strip_prefix(prefix))
}

/// A server that has answered the client's first message.
pub(super) struct Challenge {
    pub(super) user: String,
    pub(super) server_first: String,
    hash: Hash,
    keys: ScramCredential,
    client_first_bare: String,
    binding: String,
    nonce: String,
}

impl Challenge {
    pub(super) fn new(
        hash: Hash,
        client_first: &str,
        keys_of: impl FnOnce(&str) -> Option<ScramCredential>,
    ) -> Option<Self> {
        let (flag, rest) = client_first.split_once(',')?;
        let (acting_as, bare) = rest.split_once(',')?;
        let name = attribute(bare, "n=")?;
        if !matches!(flag, "n" | "y") || !acting_as.is_empty() && acting_as.strip_prefix("a=") != Some(name) {
            return None;
        }
        let user = name.replace("=2C", ",").replace("=3D", "=");
        let keys = keys_of(&user)?;
        let nonce = format!("{}{}", attribute(bare, "r=")?, random_token());
        let server_first = format!("r={nonce},s={},i={}", BASE64.encode(&keys.salt), keys.iterations);
        let binding = BASE64.encode(format!("{flag},{acting_as},"));
        Some(Self { user, server_first, hash, keys, client_first_bare: bare.to_owned(), binding, nonce })
    }

    /// The server's last message, if the client's proves that it knows the password.
    pub(super) fn verify(&self, client_final: &str) -> Option<String> {
        let (unproved, proof) = client_final.rsplit_once(",p=")?;
        let transcript = format!("{},{},{unproved}", self.client_first_bare, self.server_first);
        let client_key = self.keys.mask(self.hash, &transcript, &BASE64.decode(proof).ok()?);
        // librdkafka before 2.6.1 repeats its own nonce in front of the combined one.
        let is_proved = attribute(unproved, "r=")?.ends_with(&self.nonce)
            && attribute(unproved, "c=")? == self.binding
            && secrets_match(&self.hash.digest(&client_key), &self.keys.stored_key);
        is_proved.then(|| format!("v={}", self.keys.server_signature(self.hash, &transcript)))
    }
}

/// A client that is logging in.
pub(super) struct Login {
    hash: Hash,
    password: String,
    nonce: String,
    client_first_bare: String,
    expected_signature: Option<String>,
}

impl Login {
    pub(super) fn begin(hash: Hash, name: &str, password: &str) -> (Self, String) {
        let nonce = random_token();
        let client_first_bare = format!("n={},r={nonce}", name.replace('=', "=3D").replace(',', "=2C"));
        let token = format!("{NO_BINDING}{client_first_bare}");
        (Self { hash, password: password.to_owned(), nonce, client_first_bare, expected_signature: None }, token)
    }

    pub(super) fn step(&mut self, message: &str) -> Result<Option<String>, &'static str> {
        match &self.expected_signature {
            None => self.prove(message).map(Some).ok_or("the server's SCRAM challenge is malformed"),
            Some(expected) if attribute(message, "v=") == Some(expected) => Ok(None),
            Some(_) => Err("the server did not prove that it knows the password"),
        }
    }

    fn prove(&mut self, server_first: &str) -> Option<String> {
        let nonce = attribute(server_first, "r=").filter(|nonce| nonce.starts_with(&self.nonce))?;
        let salt = BASE64.decode(attribute(server_first, "s=")?).ok()?;
        let iterations: NonZeroU32 = attribute(server_first, "i=")?.parse().ok()?;
        if iterations < ITERATIONS || iterations.get() > MAX_ITERATIONS {
            return None;
        }
        let salted = self.hash.salted_password(&self.password, &salt, iterations);
        let keys = ScramCredential::with_hash(self.hash, iterations.get(), &salt, &salted);
        let unproved = format!("c={},r={nonce}", BASE64.encode(NO_BINDING));
        let transcript = format!("{},{server_first},{unproved}", self.client_first_bare);
        self.expected_signature = Some(keys.server_signature(self.hash, &transcript));
        let proof = keys.mask(self.hash, &transcript, self.hash.client_key(&salted).as_ref());
        Some(format!("{unproved},p={}", BASE64.encode(proof)))
    }
}
