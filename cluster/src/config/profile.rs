//! What each Kafka version offers, as data: API versions, features, config names, defaults and limits.
//!
//! Code asks a [`Profile`] for the fact that it needs, and never which version is being played.

use std::ops::RangeInclusive;

use kafka_protocol::messages::ApiKey;

use super::definition::{Change, Releases};
use super::{Definition, Kind, table};
use crate::Operation::{self, AlterConfigs, Delete, Describe, DescribeConfigs, Read};

#[derive(Debug)]
pub struct Profile {
    /// Whether a configured authorizer is enforced.
    pub enforces_acls: bool,
    /// The ACL operations that apply to a group.
    pub group_operations: &'static [Operation],
    /// Whether each entry of `listeners` has its own security, and SASL sessions end after `connections.max.reauth.ms`.
    pub has_listener_security: bool,
    /// Whether a fetch's reply may leave partitions out: those of a session that have no news, and all if a rule throttles it.
    pub has_incremental_fetches: bool,
    /// Whether each group and transactional id has a coordinator of its own, chosen by its key.
    pub many_coordinators: bool,
    pub groups: GroupRules,
    /// Whether a topic's `compression.type` changes the codec of the batches that it is sent.
    pub recompresses: bool,
    /// Whether a follower serves consumers even without a `replica.selector.class`.
    pub followers_serve_consumers: bool,
    /// Whether requests are read as Kafka's parser reads them: a partition that is named twice counts only once, a
    /// code that it refuses closes the connection, and a value that it trips over is an UNKNOWN_SERVER_ERROR.
    pub parses_as_kafka: bool,
    /// Whether deleted records count towards a log's size and its greatest timestamp until retention next runs.
    pub deleted_records_linger: bool,
    /// Whether a transaction's first batch in a partition, if it fails, must be retried before any later one is taken.
    pub orders_unverified_writes: bool,
    /// What ApiVersions reports as supported and finalized.
    pub features: &'static [FeatureLevel],
    api_column: usize,
    /// Which configs are known by name.
    knows: &'static [Releases],
    /// Which of them DescribeConfigs shows even when nobody set them.
    lists: Releases,
    config_changes: &'static [(&'static str, Change)],
}

/// Where the versions' group coordinators differ.
#[derive(Debug)]
pub struct GroupRules {
    /// The epoch of a new KIP-848 or share group, before its first member raises it.
    pub initial_epoch: i32,
    /// A member may commit under an earlier epoch for the partitions that it has held since (KIP-1251).
    pub accepts_earlier_epochs: bool,
    /// A static KIP-848 member that has not left may join again under the same member id.
    pub static_members_rejoin: bool,
    /// A group can have configs of its own.
    pub has_configs: bool,
}

/// A feature flag of KIP-584.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Metadata,
    Transaction,
    Group,
    Share,
    EligibleLeaderReplicas,
}

/// A feature is finalized at the highest level that is supported.
#[derive(Debug)]
pub struct FeatureLevel {
    pub feature: Feature,
    pub supported: RangeInclusive<i16>,
}

impl Feature {
    pub fn name(self) -> &'static str {
        match self {
            Self::Metadata => "metadata.version",
            Self::Transaction => "transaction.version",
            Self::Group => "group.version",
            Self::Share => "share.version",
            Self::EligibleLeaderReplicas => "eligible.leader.replicas.version",
        }
    }
}

const fn feature(feature: Feature, supported: RangeInclusive<i16>) -> FeatureLevel {
    FeatureLevel { feature, supported }
}

impl Profile {
    /// What lowmark is when no version is asked for: it takes whatever either version takes.
    pub const BLEND: Self = Self {
        enforces_acls: false,
        group_operations: &[Read, Delete, Describe],
        has_listener_security: false,
        has_incremental_fetches: false,
        many_coordinators: false,
        groups: GroupRules {
            initial_epoch: 0,
            accepts_earlier_epochs: true,
            static_members_rejoin: true,
            has_configs: true,
        },
        recompresses: false,
        parses_as_kafka: false,
        followers_serve_consumers: false,
        deleted_records_linger: false,
        orders_unverified_writes: false,
        features: &[],
        api_column: 0,
        knows: &[Releases::Until4, Releases::Since4],
        lists: Releases::Until4,
        config_changes: &[],
    };

    pub const KAFKA_3_9: Self = Self {
        enforces_acls: true,
        group_operations: &[Read, Delete, Describe],
        has_listener_security: true,
        has_incremental_fetches: true,
        many_coordinators: true,
        groups: GroupRules {
            initial_epoch: 0,
            accepts_earlier_epochs: false,
            static_members_rejoin: false,
            has_configs: false,
        },
        recompresses: true,
        parses_as_kafka: true,
        followers_serve_consumers: true,
        deleted_records_linger: true,
        orders_unverified_writes: true,
        features: &[feature(Feature::Metadata, 1..=21)],
        api_column: 1,
        knows: &[Releases::Until4],
        lists: Releases::Until4,
        config_changes: &[
            ("group.consumer.migration.policy", Change::Default("disabled")),
            ("group.coordinator.rebalance.protocols", Change::Default("classic")),
            ("group.share.partition.max.record.locks", Change::Default("200")),
            ("max.connections", Change::Default("2147483647")),
        ],
    };

    pub const KAFKA_4_4: Self = Self {
        enforces_acls: true,
        group_operations: &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
        has_listener_security: true,
        has_incremental_fetches: true,
        many_coordinators: true,
        groups: GroupRules {
            initial_epoch: 1,
            accepts_earlier_epochs: true,
            static_members_rejoin: false,
            has_configs: true,
        },
        recompresses: true,
        parses_as_kafka: true,
        followers_serve_consumers: true,
        deleted_records_linger: true,
        orders_unverified_writes: true,
        features: &[
            feature(Feature::Metadata, 7..=33),
            feature(Feature::Group, 0..=1),
            feature(Feature::Share, 0..=1),
            feature(Feature::Transaction, 0..=2),
            feature(Feature::EligibleLeaderReplicas, 0..=1),
        ],
        api_column: 2,
        knows: &[Releases::Since4],
        lists: Releases::Since4,
        config_changes: &[
            ("advertised.listeners", Change::Kind(Kind::List)),
            ("controller.listener.names", Change::Kind(Kind::List)),
            ("early.start.listeners", Change::Kind(Kind::List)),
            ("group.coordinator.append.linger.ms", Change::Default("-1")),
            ("group.coordinator.threads", Change::Default("4")),
            ("group.share.max.size", Change::Kind(Kind::Int)),
            ("listeners", Change::Kind(Kind::List)),
            ("log.dir", Change::Kind(Kind::List)),
            ("log.dirs", Change::Kind(Kind::List)),
            ("log.message.timestamp.after.max.ms", Change::Default("3600000")),
            ("log.segment.bytes", Change::AtLeast(1 << 20)),
            ("max.connections", Change::Default("2147483647")),
            ("message.timestamp.after.max.ms", Change::Default("3600000")),
            ("num.recovery.threads.per.data.dir", Change::Default("2")),
            ("remote.log.manager.copier.thread.pool.size", Change::Default("10")),
            ("remote.log.manager.expiration.thread.pool.size", Change::Default("10")),
            ("remote.log.manager.thread.pool.size", Change::Default("2")),
            ("segment.bytes", Change::AtLeast(1 << 20)),
        ],
    };

    /// The finalized level of `feature`, which is 0 if it is off.
    pub fn level(&self, feature: Feature) -> i16 {
        self.features.iter().find(|level| level.feature == feature).map_or(0, |level| *level.supported.end())
    }

    /// Those of a handler's versions that are on offer. The range may be empty.
    pub fn api_versions(&self, key: ApiKey, handled: RangeInclusive<i16>) -> RangeInclusive<i16> {
        let Some((_, columns)) = API_VERSIONS.iter().find(|(api, _)| *api == key) else { return handled };
        let (oldest, newest) = columns[self.api_column];
        oldest.max(*handled.start())..=newest.min(*handled.end())
    }

    /// The row as this version has it, if it has it.
    pub(super) fn adapt(&self, row: &Definition) -> Option<Definition> {
        if row.releases != Releases::All && !self.knows.contains(&row.releases) {
            return None;
        }
        let mut adapted = *row;
        adapted.listed &= row.releases == Releases::All || row.releases == self.lists;
        let changes = self.config_changes.iter().filter(|(name, _)| *name == row.name);
        Some(changes.fold(adapted, |row, &(_, change)| row.changed(change)))
    }

    /// The definition of a broker config, or of the config that `name` sets for one listener.
    pub fn broker_definition(&self, name: &str) -> Option<Definition> {
        self.adapt(table::broker_definition(name)?)
    }

    pub fn topic_definition(&self, name: &str) -> Option<Definition> {
        self.adapt(table::topic_definition(name)?)
    }

    /// Whether a broker takes a static config of this name.
    pub fn knows_broker_config(&self, name: &str) -> bool {
        self.broker_definition(name).is_some() || table::is_in_open_family(name)
    }
}

const ABSENT: (i16, i16) = (0, -1);

/// The oldest and newest version of each API on which the profiles differ. Any other API offers all that is handled.
#[rustfmt::skip]
const API_VERSIONS: &[(ApiKey, [(i16, i16); 3])] = &[
    //                                     blend    3.9      4.4
    (ApiKey::AlterPartitionReassignments, [(0, 1),  (0, 0),  (0, 1)]),
    (ApiKey::AlterShareGroupOffsets,      [(0, 0),  ABSENT,  (0, 0)]),
    (ApiKey::ApiVersions,                 [(0, 4),  (0, 4),  (0, 5)]),
    (ApiKey::ConsumerGroupDescribe,       [(0, 1),  (0, 0),  (0, 1)]),
    (ApiKey::ConsumerGroupHeartbeat,      [(0, 1),  (0, 0),  (0, 1)]),
    (ApiKey::CreateAcls,                  [(1, 3),  (0, 3),  (1, 3)]),
    (ApiKey::CreateTopics,                [(2, 7),  (0, 7),  (2, 7)]),
    (ApiKey::DeleteAcls,                  [(1, 3),  (0, 3),  (1, 3)]),
    (ApiKey::DeleteGroups,                [(0, 2),  (0, 2),  (0, 3)]),
    (ApiKey::DeleteShareGroupOffsets,     [(0, 0),  ABSENT,  (0, 0)]),
    (ApiKey::DeleteTopics,                [(1, 6),  (0, 6),  (1, 6)]),
    (ApiKey::DescribeAcls,                [(1, 3),  (0, 3),  (1, 3)]),
    (ApiKey::DescribeCluster,             [(0, 2),  (0, 1),  (0, 2)]),
    (ApiKey::DescribeConfigs,             [(0, 4),  (0, 4),  (1, 4)]),
    (ApiKey::DescribeGroups,              [(0, 6),  (0, 5),  (0, 6)]),
    (ApiKey::DescribeLogDirs,             [(1, 4),  (0, 4),  (1, 5)]),
    (ApiKey::DescribeShareGroupOffsets,   [(0, 1),  ABSENT,  (0, 1)]),
    (ApiKey::EndTxn,                      [(0, 4),  (0, 4),  (0, 5)]),
    (ApiKey::Fetch,                       [(4, 18), (4, 17), (4, 18)]),
    (ApiKey::ListConfigResources,         [(0, 1),  (0, 0),  (0, 1)]),
    (ApiKey::ListOffsets,                 [(1, 10), (0, 9),  (1, 11)]),
    (ApiKey::ListTransactions,            [(0, 2),  (0, 1),  (0, 2)]),
    (ApiKey::Metadata,                    [(0, 13), (0, 12), (0, 13)]),
    (ApiKey::OffsetCommit,                [(1, 9),  (0, 9),  (2, 10)]),
    (ApiKey::OffsetFetch,                 [(1, 9),  (0, 9),  (1, 10)]),
    (ApiKey::OffsetForLeaderEpoch,        [(2, 4),  (0, 4),  (2, 4)]),
    (ApiKey::Produce,                     [(3, 13), (3, 11), (3, 13)]),
    (ApiKey::ShareAcknowledge,            [(1, 2),  ABSENT,  (1, 2)]),
    (ApiKey::ShareFetch,                  [(1, 2),  ABSENT,  (1, 2)]),
    (ApiKey::ShareGroupDescribe,          [(1, 1),  ABSENT,  (1, 1)]),
    (ApiKey::ShareGroupHeartbeat,         [(1, 1),  ABSENT,  (1, 1)]),
    (ApiKey::TxnOffsetCommit,             [(0, 4),  (0, 4),  (0, 6)]),
    (ApiKey::UpdateFeatures,              [ABSENT,  (0, 1),  (0, 2)]),
    (ApiKey::WriteTxnMarkers,             [(1, 2),  (0, 1),  (1, 2)]),
];
