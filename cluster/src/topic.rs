//! A topic as it stands, and the rules for asking for a new one.

use std::sync::Arc;

use uuid::Uuid;

use crate::config::{Overrides, TopicConfig};
use crate::store::TopicFile;
use crate::{AdminError, BrokerId, Partition};

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";
const MAX_NAME_LENGTH: usize = 249;

pub fn is_internal_topic(name: &str) -> bool {
    name == OFFSETS_TOPIC || name == TRANSACTIONS_TOPIC
}

/// A snapshot: changing a topic replaces it, keeping the partitions.
#[derive(Clone)]
pub struct Topic {
    pub name: Arc<str>,
    pub id: Uuid,
    pub partitions: Vec<Arc<Partition>>,
    pub config: Arc<TopicConfig>,
    /// Made by a follower, which may therefore cut or replace it.
    pub is_copy: bool,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&Arc<Partition>> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    pub fn is_internal(&self) -> bool {
        is_internal_topic(&self.name)
    }

    pub(crate) fn to_file(&self) -> TopicFile {
        TopicFile {
            name: self.name.to_string(),
            id: self.id,
            replicas: self.partitions.iter().map(|partition| partition.replicas().to_vec()).collect(),
            configs: self.config.overrides.clone(),
            is_copy: self.is_copy,
        }
    }
}

/// A topic to create. What is `None` comes from the broker's settings.
#[derive(Clone, Debug, Default)]
pub struct NewTopic {
    pub name: String,
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
    /// Each partition's replicas, in place of the two counts.
    pub assignment: Option<Vec<Vec<BrokerId>>>,
    pub configs: Overrides,
    /// A follower keeps its leader's id, and so notices a topic that was deleted and made again.
    pub id: Option<Uuid>,
}

impl NewTopic {
    pub fn new(name: impl Into<String>, partitions: Option<i32>) -> Self {
        Self { name: name.into(), partitions, ..Self::default() }
    }
}

pub fn check_topic_name(name: &str) -> Result<(), AdminError> {
    let cause = if name.is_empty() {
        "it is empty".into()
    } else if name == "." || name == ".." {
        "it may not be '.' or '..'".into()
    } else if name.len() > MAX_NAME_LENGTH {
        format!("it is longer than {MAX_NAME_LENGTH} characters")
    } else if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
        "it holds a character other than ASCII letters, digits, '.', '_' and '-'".into()
    } else {
        return Ok(());
    };
    Err(AdminError::InvalidName { name: name.chars().take(MAX_NAME_LENGTH + 1).collect(), cause })
}

/// Kafka's metrics do not tell '.' from '_', so it refuses two names that differ only there. Such names have one key. A
/// name with neither character has none.
pub(crate) fn collision_key(name: &str) -> Option<String> {
    name.contains(['.', '_']).then(|| name.replace('.', "_"))
}
