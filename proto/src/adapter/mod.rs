//! Serves the API versions that `kafka-protocol` lacks, by rewriting their bytes to and from a version that it has.
//!
//! The codec has Kafka 4.1's versions. Those that only 3.9 or 4.4 has differ from a neighbour by a field or two, and
//! each is one row of a table. A rewritten request still passes through the [guard](crate::guard).

mod rewrite;
mod table;

use std::collections::HashMap;
use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;
use uuid::Uuid;

use crate::guard::WireError;
use rewrite::{Rewriter, Step};
use table::ADAPTERS;

/// One version of an API, as edits to the messages of another.
#[derive(Debug)]
struct Adapter {
    key: ApiKey,
    version: i16,
    codec_version: i16,
    /// From `version` to `codec_version`. What follows the last step is copied.
    request: &'static [Step],
    /// From `codec_version` back to `version`, likewise.
    response: &'static [Step],
}

/// The topics of the cluster, for versions that have ids where the codec has names.
pub trait Topics {
    fn name_of(&self, id: Uuid) -> Option<String>;
    fn id_of(&self, name: &str) -> Option<Uuid>;
}

/// One request that goes through an adapter, and then its reply.
#[derive(Debug)]
pub struct Adapted {
    adapter: &'static Adapter,
    /// The ids by which the request named topics, which the reply must repeat even if a topic has gone since.
    topic_ids: HashMap<String, Uuid>,
}

/// The versions that a handler of `handled` serves with the adapters.
pub fn adapted_versions(key: ApiKey, handled: RangeInclusive<i16>) -> RangeInclusive<i16> {
    let usable = ADAPTERS.iter().filter(|adapter| adapter.key == key && handled.contains(&adapter.codec_version));
    usable.fold(handled.clone(), |all, adapter| adapter.version.min(*all.start())..=adapter.version.max(*all.end()))
}

impl Adapted {
    /// Returns `None` if this version needs no adapter.
    pub fn new(key: ApiKey, version: i16) -> Option<Self> {
        let adapter = ADAPTERS.iter().find(|adapter| adapter.key == key && adapter.version == version)?;
        Some(Self { adapter, topic_ids: HashMap::new() })
    }

    /// The version at which to decode the request and to encode the reply.
    pub fn codec_version(&self) -> i16 {
        self.adapter.codec_version
    }

    fn is_flexible(&self) -> bool {
        self.adapter.key.request_header_version(self.adapter.version) >= 2
    }

    pub fn request(&mut self, body: &[u8], topics: &dyn Topics) -> Result<Bytes, WireError> {
        let mut rewriter = Rewriter::new(body, self.is_flexible(), topics, HashMap::new());
        let rewritten = rewriter.rewrite(self.adapter.request)?;
        self.topic_ids = rewriter.topic_ids;
        Ok(rewritten.into())
    }

    pub fn response(&self, body: &[u8], topics: &dyn Topics) -> Result<Vec<u8>, WireError> {
        Rewriter::new(body, self.is_flexible(), topics, self.topic_ids.clone()).rewrite(self.adapter.response)
    }
}
