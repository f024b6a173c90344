//! A topic's configs: its own overrides on top of the broker's values.

use std::borrow::Cow;
use std::str::FromStr;

use lowmark_records::{Codec, TimestampType};
use lowmark_storage::LogConfig;

use super::definition::{MAX_VALUE_BYTES, parse_flag};
use super::table::{self, topic_definition};
use super::{BrokerConfig, ConfigError, Feature, Overrides, Profile, list_items};

/// How often `fsync=interval` syncs, unless `flush.ms` says otherwise.
const DEFAULT_FLUSH_INTERVAL_MS: i64 = 1000;

#[derive(Clone, Debug)]
pub struct TopicConfig {
    pub overrides: Overrides,
    pub log: LogConfig,
    pub max_message_bytes: usize,
    pub max_decompressed_message_bytes: usize,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub min_insync_replicas: usize,
    pub unclean_leader_election: bool,
    /// Whether a replica that has every record below the high watermark may lead.
    pub has_eligible_leader_replicas: bool,
    /// The codec of stored batches, or `None` to keep the producer's.
    pub codec: Option<Codec>,
    pub cleaner_rest_ms: i64,
    pub retention_check_ms: i64,
    pub(crate) deleted_records_linger: bool,
    pub flush_interval_ms: i64,
}

impl TopicConfig {
    /// `overrides` may have been stored under another Kafka version, so they need only be valid in some version.
    pub fn resolve(broker: &BrokerConfig, overrides: Overrides) -> Result<Self, ConfigError> {
        if overrides.is_empty()
            && let Some(plain) = &broker.layers.plain_topic
        {
            return Ok(plain.clone());
        }
        overrides.iter().try_for_each(|(name, value)| check_topic_config(&Profile::BLEND, name, value))?;
        let values = Values { broker, overrides: &overrides };
        let log = values.log_config()?;
        if parse_flag(&values.text("remote.storage.enable")) == Some(true)
            && broker.layers.value("remote.log.storage.system.enable").and_then(parse_flag) != Some(true)
        {
            let cause = "Tiered Storage functionality is disabled in the broker";
            return Err(ConfigError::invalid("remote.storage.enable", "true", cause));
        }
        Ok(Self {
            log,
            max_message_bytes: values.number("max.message.bytes")?,
            max_decompressed_message_bytes: values.number("max.decompressed.message.bytes")?,
            timestamp_type: match &*values.text("message.timestamp.type") {
                "LogAppendTime" => TimestampType::LogAppendTime,
                _ => TimestampType::CreateTime,
            },
            timestamp_before_max_ms: values.timestamp_limit("message.timestamp.before.max.ms")?,
            timestamp_after_max_ms: values.timestamp_limit("message.timestamp.after.max.ms")?,
            min_insync_replicas: values.number("min.insync.replicas")?,
            unclean_leader_election: parse_flag(&values.text("unclean.leader.election.enable")) == Some(true),
            has_eligible_leader_replicas: broker.profile().level(Feature::EligibleLeaderReplicas) > 0,
            codec: match &*values.text("compression.type") {
                _ if !broker.profile().recompresses => None,
                "uncompressed" => Some(Codec::None),
                name => Codec::ALL.into_iter().find(|codec| codec.name() == name),
            },
            cleaner_rest_ms: if broker.kafka_pace() { broker.log_cleaner_backoff_ms } else { 0 },
            retention_check_ms: broker.log_retention_check_interval_ms,
            deleted_records_linger: broker.profile().deleted_records_linger,
            flush_interval_ms: match values.number("flush.ms")? {
                i64::MAX => DEFAULT_FLUSH_INTERVAL_MS,
                interval_ms => interval_ms,
            },
            overrides,
        })
    }
}

pub(super) fn check_topic_config(profile: &Profile, name: &str, value: &str) -> Result<(), ConfigError> {
    let definition = profile.topic_definition(name).ok_or_else(|| ConfigError::unknown_for_topic(profile, name))?;
    if value.len() > MAX_VALUE_BYTES {
        return Err(ConfigError::invalid(name, value, format!("Value must be at most {MAX_VALUE_BYTES} bytes long")));
    }
    definition.check(value)
}

/// Looks up the value in force of a topic config.
pub(super) struct Values<'a> {
    pub broker: &'a BrokerConfig,
    pub overrides: &'a Overrides,
}

impl<'a> Values<'a> {
    pub fn text(&self, name: &str) -> Cow<'a, str> {
        let own = self.overrides.get(name).map(|value| value.trim().into());
        let default = || topic_definition(name)?.default.map(Cow::from);
        own.or_else(|| self.inherited(name)).or_else(default).unwrap_or_default()
    }

    fn inherited(&self, name: &str) -> Option<Cow<'a, str>> {
        let mut synonyms = table::broker_synonyms_of(name).iter();
        let (synonym, value) = synonyms.find_map(|synonym| Some((synonym, self.broker.layers.value(synonym)?)))?;
        Some(match value.parse::<i64>() {
            Ok(..0) if name == "retention.ms" => "-1".into(),
            Ok(number) => number.saturating_mul(table::unit_factor(synonym)).to_string().into(),
            Err(_) => value.into(),
        })
    }

    fn number<T: FromStr>(&self, name: &str) -> Result<T, ConfigError> {
        let text = self.text(name);
        text.parse().map_err(|_| ConfigError::invalid(name, &text, "Not a number"))
    }

    /// The older `message.timestamp.difference.max.ms` stands in for a limit that is not set.
    fn timestamp_limit(&self, name: &str) -> Result<i64, ConfigError> {
        match self.number(name)? {
            i64::MAX => self.number("message.timestamp.difference.max.ms"),
            limit_ms => Ok(limit_ms),
        }
    }

    fn log_config(&self) -> Result<LogConfig, ConfigError> {
        let min_compaction_lag_ms: i64 = self.number("min.compaction.lag.ms")?;
        let max_compaction_lag_ms: i64 = self.number("max.compaction.lag.ms")?;
        if min_compaction_lag_ms > max_compaction_lag_ms {
            return Err(ConfigError::NotAllowed(format!(
                "min.compaction.lag.ms ({min_compaction_lag_ms}) is above max.compaction.lag.ms ({max_compaction_lag_ms})"
            )));
        }
        let policy = self.text("cleanup.policy");
        let policy_has = |wanted| list_items(&policy).any(|item| item == wanted);
        Ok(LogConfig {
            segment_bytes: self.number("segment.bytes")?,
            segment_ms: self.number("segment.ms")?,
            retention_ms: Some(self.number("retention.ms")?).filter(|&ms: &i64| ms >= 0),
            retention_bytes: self.number::<i64>("retention.bytes")?.try_into().ok(),
            delete: policy_has("delete"),
            compact: policy_has("compact"),
            delete_retention_ms: self.number("delete.retention.ms")?,
            min_compaction_lag_ms,
            max_compaction_lag_ms,
            min_cleanable_dirty_ratio: self.number("min.cleanable.dirty.ratio")?,
            producer_expiry_ms: self.broker.producer_id_expiration_ms,
            fsync: self.broker.fsync,
        })
    }
}
