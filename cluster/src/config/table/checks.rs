//! The rules that are more than a range or a choice.

use crate::config::list_items;

pub(super) const CLEANUP_POLICIES: &[&str] = &["compact", "delete"];
pub(super) const CODECS: &[&str] = &["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"];
pub(super) const TIMESTAMP_TYPES: &[&str] = &["CreateTime", "LogAppendTime"];

fn require(holds: bool, complaint: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint.into()) }
}

pub(in crate::config) fn parse_max_versions(value: &str) -> Result<Vec<(String, i16)>, String> {
    let parse = |item: &str| {
        let (api, version) = item.split_once(':')?;
        Some((api.trim().to_owned(), version.trim().parse().ok().filter(|&version: &i16| version >= -1)?))
    };
    let caps: Option<_> = list_items(value).map(parse).collect();
    caps.ok_or_else(|| "Each item must be API:VERSION, as in Fetch:11".into())
}

pub(super) fn max_versions(value: &str) -> Result<(), String> {
    parse_max_versions(value).map(drop)
}

pub(super) fn gzip_level(value: &str) -> Result<(), String> {
    require(matches!(value.parse(), Ok(-1 | 1..=9)), "Value must be between 1 and 9 or equal to -1")
}

pub(super) fn retention_time(value: &str) -> Result<(), String> {
    require(value.parse() != Ok(0_i64), "Value must be unlimited (-1) or at least 1")
}

pub(super) fn migration_policy(value: &str) -> Result<(), String> {
    let known = matches!(&*value.to_ascii_lowercase(), "disabled" | "upgrade" | "downgrade" | "bidirectional");
    require(known, "String must be one of (case insensitive): disabled, upgrade, downgrade, bidirectional")
}

pub(super) fn not_empty(value: &str) -> Result<(), String> {
    require(!value.is_empty(), "String must be non-empty")
}

/// A release such as `2.8`, `0.10.2` or `3.0-IV1`.
pub(super) fn kafka_version(value: &str) -> Result<(), String> {
    let (release, revision) = value.split_once("-IV").unwrap_or((value, "0"));
    let numeric = release.split('.').chain([revision]).all(|part| part.parse::<u8>().is_ok());
    require(numeric && release.contains('.'), "Not a valid Kafka version")
}

pub(super) fn throttled_replicas(value: &str) -> Result<(), String> {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let is_replica = |item: &str| item.split_once(':').is_some_and(|(index, broker)| digits(index) && digits(broker));
    let valid = value == "*" || list_items(value).all(|item| item.is_empty() || is_replica(item));
    require(valid, "Value must be the literal '*' or a list of the form [partitionId]:[brokerId],...")
}
