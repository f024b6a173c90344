//! The users that a broker knows.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::digest;
use ring::rand::{SystemRandom, generate};

use super::oauth::Validator;
use super::scram::{Hash, ScramCredential};
use super::settings::{Settings, list};
use super::{Mechanism, SecurityError, jaas};

/// A client's way to authenticate.
#[derive(Clone)]
pub(crate) struct Credentials {
    pub(crate) mechanism: Mechanism,
    pub(crate) name: String,
    pub(crate) password: String,
}

impl Credentials {
    /// A user that nobody outside this process knows of.
    pub(super) fn internal(mechanism: Mechanism) -> Self {
        Self { mechanism, name: format!("lowmark-{}", random_token()), password: random_token() }
    }
}

struct User {
    password: String,
    /// By hash. Deriving keys takes milliseconds, so it waits for the first login.
    scram_keys: [OnceLock<ScramCredential>; 2],
}

pub(super) struct Users {
    pub(super) mechanisms: Vec<Mechanism>,
    pub(super) internal: Credentials,
    pub(super) validator: Option<Validator>,
    /// How long a session lasts, in the order of `mechanisms`.
    pub(super) max_sessions: Vec<Option<Duration>>,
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
    /// `None` if the settings do not ask for SASL. With `may_start_empty`, SCRAM users may all come from the API.
    pub(super) fn from_settings(settings: &Settings, may_start_empty: bool) -> Result<Option<Self>, SecurityError> {
        const MECHANISMS: &str = "sasl.enabled.mechanisms";
        let options = jaas_options(settings)?;
        let mut passwords = passwords(settings, &options)?;
        let needs_no_password = |name: &str| {
            let name = name.to_ascii_uppercase();
            name == Mechanism::OAuthBearer.name() || (may_start_empty && name.starts_with("SCRAM"))
        };
        if passwords.is_empty() && !settings.all(MECHANISMS).flat_map(|(_, value)| list(value)).any(needs_no_password) {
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
            mechanisms.extend(Mechanism::WITH_PASSWORD);
        }
        let options = options.into_iter().map(|(_, name, value)| (name, value)).collect();
        let validator =
            mechanisms.contains(&Mechanism::OAuthBearer).then(|| Validator::new(settings, &options)).transpose()?;
        let max_sessions = mechanisms.iter().map(|&mechanism| max_session(settings, mechanism)).collect();
        let internal = Credentials::internal(mechanisms[0]);
        passwords.insert(internal.name.clone(), internal.password.clone());
        let user = |(name, password)| (name, User { password, scram_keys: Default::default() });
        Ok(Some(Self {
            mechanisms,
            internal,
            validator,
            max_sessions,
            by_name: passwords.into_iter().map(user).collect(),
        }))
    }

    /// Whether the settings give anyone a password.
    pub(super) fn has_passwords(&self) -> bool {
        self.by_name.keys().any(|name| *name != self.internal.name)
    }

    pub(super) fn check_password(&self, name: &str, password: &str) -> bool {
        let user = self.by_name.get(name);
        secrets_match(user.map_or("", |user| &user.password).as_bytes(), password.as_bytes()) && user.is_some()
    }

    pub(super) fn scram_keys(&self, name: &str, hash: Hash) -> Option<&ScramCredential> {
        let user = self.by_name.get(name)?;
        Some(user.scram_keys[hash as usize].get_or_init(|| ScramCredential::with_new_salt(hash, &user.password)))
    }
}

/// The most specific `connections.max.reauth.ms` for this mechanism, unless that is 0.
fn max_session(settings: &Settings, mechanism: Mechanism) -> Option<Duration> {
    const NAME: &str = "connections.max.reauth.ms";
    let suffix = format!(".{}.{NAME}", mechanism.name().to_ascii_lowercase());
    let own = settings.all(NAME).find(|(key, _)| key.to_ascii_lowercase().ends_with(&suffix));
    let for_listener = settings.all(NAME).find(|(key, _)| key.matches('.').count() == NAME.matches('.').count() + 3);
    let text = own.or(for_listener).map(|(_, value)| value).or(settings.exact(NAME))?;
    text.parse().ok().filter(|&ms| ms > 0).map(Duration::from_millis)
}

/// The setting, name and value of every option in every JAAS entry.
type JaasOptions<'a> = Vec<(&'a str, String, String)>;

fn jaas_options(settings: &Settings) -> Result<JaasOptions<'_>, SecurityError> {
    let mut all = Vec::new();
    for (key, entry) in settings.all("sasl.jaas.config") {
        let options = jaas::options(entry).map_err(|problem| SecurityError::new(key, problem))?;
        all.extend(options.into_iter().map(|(name, value)| (key, name, value)));
    }
    Ok(all)
}

fn passwords(settings: &Settings, options: &JaasOptions<'_>) -> Result<HashMap<String, String>, SecurityError> {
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
    for (key, option, password) in options {
        if let Some(name) = option.strip_prefix("user_") {
            add(key, name, password)?;
        }
    }
    Ok(passwords)
}
