//! Finds security settings among a broker's or a client's.

use std::collections::{BTreeMap, BTreeSet};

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

/// An entry of `listeners` or `advertised.listeners`.
pub(super) struct Listener<'a> {
    pub(super) setting: &'static str,
    pub(super) name: &'a str,
    pub(super) port: Option<u16>,
    pub(super) protocol: Protocol,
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

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Every key and value that stands for `name`.
    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter(move |(key, _)| unprefixed(key) == Some(name)).map(|(key, value)| (&**key, &**value))
    }

    /// A listener's value overrides the general one, as in Kafka. Listeners that share these settings must agree.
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

    /// The entries of `listeners`, and then those of `advertised.listeners`.
    pub(super) fn listeners(&self) -> Result<Vec<Listener<'_>>, SecurityError> {
        const MAP: &str = "listener.security.protocol.map";
        let items = |key| list(self.exact(key).unwrap_or_default());
        let mut listeners = Vec::new();
        for setting in ["listeners", "advertised.listeners"] {
            for (name, address) in items(setting).filter_map(|item| item.split_once("://")) {
                let mut mappings = items(MAP).filter_map(|item| item.split_once(':'));
                let protocol = match mappings.find(|(mapped, _)| mapped.trim().eq_ignore_ascii_case(name)) {
                    Some((_, protocol)) => Protocol::parse(MAP, protocol.trim())?,
                    // An unmapped name such as CONTROLLER is plain text.
                    None => Protocol::parse(setting, name).unwrap_or(Protocol { tls: false, sasl: false }),
                };
                let port = address.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
                listeners.push(Listener { setting, name, port, protocol });
            }
        }
        Ok(listeners)
    }

    /// The listeners that clients use, each once.
    pub(super) fn client_listeners(&self) -> Result<Vec<Listener<'_>>, SecurityError> {
        let controllers = list(self.exact("controller.listener.names").unwrap_or("CONTROLLER"));
        let mut taken: BTreeSet<_> = controllers.map(str::to_ascii_uppercase).collect();
        let mut listeners = self.listeners()?;
        listeners.retain(|listener| taken.insert(listener.name.to_ascii_uppercase()));
        Ok(listeners)
    }

    /// The settings that apply to one listener. As in Kafka, one that uses SASL takes `ssl.client.auth` only by name.
    pub(super) fn of(&self, listener: &Listener<'_>) -> Self {
        let own_prefix = format!("{LISTENER_PREFIX}{}.", listener.name.to_ascii_lowercase());
        let mut own = self.0.clone();
        own.retain(|key, _| !key.starts_with(LISTENER_PREFIX) || key.to_ascii_lowercase().starts_with(&own_prefix));
        if listener.protocol.sasl {
            own.remove("ssl.client.auth");
        }
        Self(own)
    }

    /// The protocols that the settings name for the broker's listeners, each with the setting that names it.
    pub(super) fn demanded_protocols(&self) -> Result<Vec<(&'static str, Protocol)>, SecurityError> {
        let mut demanded: Vec<_> =
            self.listeners()?.iter().map(|listener| (listener.setting, listener.protocol)).collect();
        for setting in ["security.protocol", "security.inter.broker.protocol"] {
            if let Some(name) = self.exact(setting) {
                demanded.push((setting, Protocol::parse(setting, name)?));
            }
        }
        Ok(demanded)
    }
}
