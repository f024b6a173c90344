//! What a registry is told at start-up.

use lowmark_net::security::ClientSecurity;

const REPLAY_ON_STARTUP: &str = "schema.registry.replay.on.startup";
const TRANSPORT: &str = "schema.registry.transport";
const ON_TRUNCATION: &str = "schema.registry.on.truncation";

/// The settings that [`RegistryConfig::from_settings`] reads.
pub const SETTINGS: &[&str] = &[REPLAY_ON_STARTUP, TRANSPORT, ON_TRUNCATION];

/// How a registry behaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegistryConfig {
    /// Replay in the background at once, not on the first request.
    pub replay_on_startup: bool,
    /// The protocol that a built-in registry uses. Its owner reads this to choose the [`LogEndpoint`].
    pub transport: Transport,
    pub on_truncation: TruncationPolicy,
}

/// A way to reach the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transport {
    #[default]
    Rpc,
    Kafka,
}

/// What a registry does when it has missed records because they were truncated away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TruncationPolicy {
    /// Log a warning and serve what is left.
    #[default]
    Warn,
    /// Answer 503.
    Refuse,
}

/// Where the log is.
#[derive(Clone)]
pub enum LogEndpoint {
    /// `address` is the `HOST:PORT` of a `lowmark.v1.Log` service.
    Rpc { address: String, security: ClientSecurity },
    /// `address` is a comma-separated list of bootstrap servers.
    Kafka { address: String, security: ClientSecurity },
}

/// A setting has a value that it does not take.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid value {value:?} for {name}: expected {expected}")]
pub struct SettingError {
    name: &'static str,
    value: String,
    expected: String,
}

impl RegistryConfig {
    /// Reads each of [`SETTINGS`] through `lookup`.
    pub fn from_settings(lookup: &dyn Fn(&str) -> Option<String>) -> Result<Self, SettingError> {
        use TruncationPolicy::{Refuse, Warn};
        Ok(Self {
            replay_on_startup: choose(lookup, REPLAY_ON_STARTUP, [("false", false), ("true", true)])?,
            transport: choose(lookup, TRANSPORT, [("rpc", Transport::Rpc), ("kafka", Transport::Kafka)])?,
            on_truncation: choose(lookup, ON_TRUNCATION, [("warn", Warn), ("refuse", Refuse)])?,
        })
    }
}

/// The first choice is the default.
fn choose<T: Copy>(
    lookup: &dyn Fn(&str) -> Option<String>,
    name: &'static str,
    choices: [(&str, T); 2],
) -> Result<T, SettingError> {
    let Some(value) = lookup(name) else { return Ok(choices[0].1) };
    match choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value.trim())) {
        Some((_, choice)) => Ok(*choice),
        None => Err(SettingError { name, value, expected: choices.map(|(word, _)| word).join(" or ") }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_value_names_the_setting_and_its_choices() {
        let error = RegistryConfig::from_settings(&|name| (name == ON_TRUNCATION).then(|| "ignore".into()));
        assert_eq!(
            error.unwrap_err().to_string(),
            r#"invalid value "ignore" for schema.registry.on.truncation: expected warn or refuse"#
        );
    }
}
