//! Finds security settings among a broker's or a client's.

use std::collections::BTreeMap;

use super::{SETTINGS, SecurityError};

const LISTENER_PREFIX: &str = "listener.name.";

/// One of Kafka's four security protocols.
#[derive(Clone, Copy)]
pub(super) struct Protocol {
    pub(super) tls: bool,
    pub(super) sasl: bool,
}

impl Protocol {
    pub(super) fn parse(setting: &str, name: &str) -> Result<Self, SecurityError> {
        let (tls, sasl) = match name.to_ascii_uppercase().as_str() {
            "PLAINTEXT" => (false, false),
            "SSL" => (true, false),
            "SASL_PLAINTEXT" => (false, true),
            "SASL_SSL" => (true, true),
            _ => {
                let problem = format!("{name:?} is not one of PLAINTEXT, SSL, SASL_PLAINTEXT and SASL_SSL");
                return Err(SecurityError::new(setting, problem));
            }
        };
        Ok(Self { tls, sasl })
    }
}

/// The entry of [`SETTINGS`] that `key` stands for.
pub(super) fn unprefixed(key: &str) -> Option<&'static str> {
    SETTINGS.iter().copied().find(|name| {
        key.strip_suffix(name)
            .is_some_and(|prefix| prefix.is_empty() || prefix.starts_with(LISTENER_PREFIX) && prefix.ends_with('.'))
    })
}

pub(super) fn list(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// Settings with a value; a blank one counts as unset.
pub(super) struct Settings(BTreeMap<String, String>);

impl Settings {
    pub(super) fn new(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let mut values = BTreeMap::new();
        values
            .extend(pairs.into_iter().map(|(key, value)| (key.as_ref().to_owned(), value.as_ref().trim().to_owned())));
        values.retain(|_, value| !value.is_empty());
        Self(values)
    }

    pub(super) fn exact(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Every key and value that stands for `name`.
    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter(move |(key, _)| unprefixed(key) == Some(name)).map(|(key, value)| (&**key, &**value))
    }

    /// A listener's value overrides the general one, as in Kafka. All listeners share it, so they must agree.
    pub(super) fn get(&self, name: &str) -> Result<Option<&str>, SecurityError> {
        let mut overrides = self.all(name).filter(|(key, _)| *key != name);
        let Some((first_key, value)) = overrides.next() else { return Ok(self.exact(name)) };
        match overrides.find(|(_, other)| *other != value) {
            Some((key, _)) => {
                Err(SecurityError::new(key, format!("differs from {first_key}, and all listeners share one value")))
            }
            None => Ok(Some(value)),
        }
    }

    /// The protocols that the settings name for the broker's listeners, each with the setting that names it.
    pub(super) fn demanded_protocols(&self) -> Result<Vec<(&'static str, Protocol)>, SecurityError> {
        const MAP: &str = "listener.security.protocol.map";
        let items = |key| list(self.exact(key).unwrap_or_default());
        let mut demanded = Vec::new();
        for setting in ["listeners", "advertised.listeners"] {
            for (listener, _) in items(setting).filter_map(|item| item.split_once("://")) {
                let mut mappings = items(MAP).filter_map(|item| item.split_once(':'));
                match mappings.find(|(name, _)| name.trim().eq_ignore_ascii_case(listener)) {
                    Some((_, protocol)) => demanded.push((setting, Protocol::parse(MAP, protocol.trim())?)),
                    // An unmapped name such as CONTROLLER is plain text.
                    None => demanded.extend(Protocol::parse(setting, listener).map(|protocol| (setting, protocol))),
                }
            }
        }
        for setting in ["security.protocol", "security.inter.broker.protocol"] {
            if let Some(name) = self.exact(setting) {
                demanded.push((setting, Protocol::parse(setting, name)?));
            }
        }
        Ok(demanded)
    }
}
