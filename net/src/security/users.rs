//! The users that a broker knows.

use std::collections::HashMap;
use std::sync::OnceLock;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::digest;
use ring::rand::{SystemRandom, generate};

use super::scram::{Hash, Keys};
use super::settings::{Settings, list};
use super::{Mechanism, SecurityError, jaas};

/// A client's way to authenticate.
#[derive(Clone)]
pub(crate) struct Credentials {
    pub(crate) mechanism: Mechanism,
    pub(crate) name: String,
    pub(crate) password: String,
}

struct User {
    password: String,
    /// By hash. Deriving keys takes milliseconds, so it waits for the first login.
    scram_keys: [OnceLock<Keys>; 2],
}

pub(super) struct Users {
    pub(super) mechanisms: Vec<Mechanism>,
    pub(super) internal: Credentials,
    by_name: HashMap<String, User>,
}

/// 144 random bits, as text that needs no escaping anywhere.
pub(super) fn random_token() -> String {
    let bytes = generate::<[u8; 18]>(&SystemRandom::new()).expect("the system has a source of randomness");
    BASE64_URL_SAFE_NO_PAD.encode(bytes.expose())
}

/// Compares digests, so that the time taken tells nothing of either secret, nor of its length.
pub(super) fn secrets_match(one: &[u8], other: &[u8]) -> bool {
    let [one, other] = [one, other].map(|secret| digest::digest(&digest::SHA256, secret));
    one.as_ref().iter().zip(other.as_ref()).fold(0, |difference, (a, b)| difference | (a ^ b)) == 0
}

impl Users {
    pub(super) fn from_settings(settings: &Settings) -> Result<Option<Self>, SecurityError> {
        const MECHANISMS: &str = "sasl.enabled.mechanisms";
        let mut passwords = passwords(settings)?;
        if passwords.is_empty() {
            // GSSAPI alone is Kafka's default, which a listing of a plain-text broker's settings shows too.
            let mut asking = settings.all(MECHANISMS).filter(|(_, value)| *value != "GSSAPI");
            return match asking.next().or_else(|| settings.all("sasl.jaas.config").next()) {
                Some((key, _)) => Err(SecurityError::new(key, "there are no users: set sasl.users=NAME:PASSWORD")),
                None => Ok(None),
            };
        }
        let mut mechanisms = Vec::new();
        for name in list(settings.get(MECHANISMS)?.unwrap_or_default()) {
            mechanisms.push(Mechanism::parse(MECHANISMS, name)?);
        }
        if mechanisms.is_empty() {
            mechanisms.extend(Mechanism::ALL);
        }
        let name = format!("lowmark-{}", random_token());
        let internal = Credentials { mechanism: mechanisms[0], name, password: random_token() };
        passwords.insert(internal.name.clone(), internal.password.clone());
        let user = |(name, password)| (name, User { password, scram_keys: Default::default() });
        Ok(Some(Self { mechanisms, internal, by_name: passwords.into_iter().map(user).collect() }))
    }

    pub(super) fn check_password(&self, name: &str, password: &str) -> bool {
        let user = self.by_name.get(name);
        secrets_match(user.map_or("", |user| &user.password).as_bytes(), password.as_bytes()) && user.is_some()
    }

    pub(super) fn scram_keys(&self, name: &str, hash: Hash) -> Option<&Keys> {
        let user = self.by_name.get(name)?;
        Some(user.scram_keys[hash as usize].get_or_init(|| Keys::with_new_salt(hash, &user.password)))
    }
}

fn passwords(settings: &Settings) -> Result<HashMap<String, String>, SecurityError> {
    let mut passwords = HashMap::new();
    let mut add = |key: &str, name: &str, password: &str| {
        if name.is_empty() || password.is_empty() {
            return Err(SecurityError::new(key, "a user needs a name and a password, as in alice:secret"));
        }
        match passwords.insert(name.to_owned(), password.to_owned()) {
            Some(other) if other != password => Err(SecurityError::new(key, format!("{name:?} has two passwords"))),
            _ => Ok(()),
        }
    };
    for (key, users) in settings.all("sasl.users") {
        for user in users.split(',') {
            let (name, password) = user.split_once(':').unwrap_or_default();
            add(key, name.trim(), password.trim())?;
        }
    }
    for (key, entry) in settings.all("sasl.jaas.config") {
        for (option, password) in jaas::options(entry).map_err(|problem| SecurityError::new(key, problem))? {
            if let Some(name) = option.strip_prefix("user_") {
                add(key, name, &password)?;
            }
        }
    }
    Ok(passwords)
}
