//! What is fixed when a broker starts: which Kafka it plays, and its static configs.

use std::fmt;

use super::definition::MAX_VALUE_BYTES;
use super::error::shortened;
use super::{ConfigError, Overrides, Profile, table};
use crate::BrokerId;

/// Which Kafka a cluster plays, and how.
#[derive(Clone, Copy, Debug)]
pub struct Emulation {
    pub profile: &'static Profile,
    /// Whether to play the waits and passing errors of a real broker, as `--pace kafka` asks.
    pub kafka_pace: bool,
    pub first_broker_id: BrokerId,
}

impl Default for Emulation {
    fn default() -> Self {
        Self { profile: &Profile::BLEND, kafka_pace: false, first_broker_id: 0 }
    }
}

/// The static configs, each with a known name and a valid value.
#[derive(Clone, Default)]
pub struct Settings {
    pub emulation: Emulation,
    values: Overrides,
}

impl Settings {
    /// As [`Self::emulating`], with no Kafka version asked for.
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Result<Self, ConfigError> {
        Self::emulating(Emulation::default(), pairs)
    }

    /// Of two pairs with one name, the later wins.
    pub fn emulating(
        emulation: Emulation,
        pairs: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, ConfigError> {
        let mut values = Overrides::new();
        values.extend(pairs.into_iter().map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())));
        for (name, value) in &values {
            check_broker_config(emulation.profile, name, value)?;
        }
        Ok(Self { emulation, values })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

/// Shows only the names, since some values are passwords.
impl fmt::Debug for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.values.keys()).finish()
    }
}

pub(super) fn check_broker_config(profile: &Profile, name: &str, value: &str) -> Result<(), ConfigError> {
    if name.len().max(value.len()) > MAX_VALUE_BYTES {
        let name = shortened(name);
        return Err(ConfigError::NotAllowed(format!("The config {name:?} is longer than {MAX_VALUE_BYTES} bytes.")));
    }
    match profile.broker_definition(name) {
        Some(definition) => definition.check(value),
        None if table::is_in_open_family(name) => Ok(()),
        None => Err(ConfigError::unknown_for_broker(profile, name)),
    }
}
