//! A small Kafka client, for any cluster from 0.11 on.
//!
//! A [`Connection`] speaks to one broker and retries nothing. A [`Client`] finds leaders, and retries until its
//! timeout. It goes round a broker that stays silent, and waits out a quota. Topic configs need Kafka 1.1, and the end of an epoch 2.1.

mod admin;
mod connection;
mod error;
mod login;
mod metadata;
mod partition;
mod router;

use std::time::Duration;

pub use admin::{ConfigEntry, NewTopic};
pub use connection::{Connection, Ticket};
pub use error::ClientError;
pub use metadata::{BrokerInfo, Metadata, PartitionInfo, TopicInfo};
pub use partition::{EpochEnd, FetchOptions, Fetched, OffsetSpec};
pub use router::Client;

use kafka_protocol::protocol::StrBytes;

use crate::security::ClientSecurity;

#[derive(Clone, Debug)]
pub struct ClientOptions {
    pub client_id: String,
    /// How long a call may take, retries included. A fetch may take its wait on top.
    pub timeout: Duration,
    pub security: ClientSecurity,
    /// With `false` a [`Client`] makes one attempt, for callers to whom a repeated request would do harm.
    pub retries: bool,
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self {
            client_id: "lowmark".into(),
            timeout: Duration::from_secs(30),
            security: ClientSecurity::default(),
            retries: true,
        }
    }
}

/// A string as Kafka's messages hold it, or a name made from one.
pub fn text<T: From<StrBytes>>(string: &str) -> T {
    StrBytes::from_string(string.to_owned()).into()
}

fn millis(duration: Duration) -> i32 {
    duration.as_millis().try_into().unwrap_or(i32::MAX)
}
