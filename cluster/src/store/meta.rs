//! The `.meta` files: one header line, `lowmark FORMAT CRC32`, and then JSON.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use lowmark_storage::{Disk, Wait};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::config::{DynamicOverrides, Overrides};
use crate::{BrokerId, StoreError};

/// Format 2 adds `sections` and `discarded_topics`. A file of format 1 has neither, and is read as it is.
const FORMAT: u32 = 2;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ClusterFile {
    pub cluster_id: String,
    pub clock_advance_ms: i64,
    /// No producer id at or above this has been given out.
    pub producer_id_limit: i64,
    /// This is above every epoch that a leader move has made.
    pub leader_epoch_floor: i32,
    pub configs: DynamicOverrides,
    /// The value of each [`crate::Section`], by name.
    #[serde(default)]
    pub sections: BTreeMap<String, Arc<RawValue>>,
    /// The topics that a reset has deleted, while their folders may still be there.
    #[serde(default)]
    pub discarded_topics: Vec<Uuid>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TopicFile {
    pub name: String,
    pub id: Uuid,
    /// Each partition's replicas, the preferred leader first.
    pub replicas: Vec<Vec<BrokerId>>,
    pub configs: Overrides,
    pub is_copy: bool,
}

pub(super) fn encode(content: &impl Serialize) -> io::Result<Vec<u8>> {
    let body = serde_json::to_string(content)? + "\n";
    Ok(format!("lowmark {FORMAT} {:08x}\n{body}", crc32fast::hash(body.as_bytes())).into_bytes())
}

/// Returns the format and the CRC.
fn parse_header(line: &[u8]) -> Option<(u32, u32)> {
    let (format, crc) = str::from_utf8(line).ok()?.strip_prefix("lowmark ")?.trim_end().split_once(' ')?;
    Some((format.parse().ok()?, u32::from_str_radix(crc, 16).ok()?))
}

pub(super) fn read<T: DeserializeOwned>(disk: &dyn Disk, path: &Path) -> Result<T, StoreError> {
    let mut bytes = vec![0; disk.stat(path).map_err(StoreError::at(path))?.size_bytes as usize];
    disk.open(path).read_at(0, &mut bytes, Wait::Block).map_err(StoreError::at(path))?;
    let damaged = |cause: String| StoreError::Damaged { path: path.to_owned(), cause };
    let body_at = bytes.iter().position(|&byte| byte == b'\n').map_or(0, |at| at + 1);
    let (header, body) = bytes.split_at(body_at);
    let (found, crc) = parse_header(header).ok_or_else(|| damaged("there is no header at byte 0".into()))?;
    if found > FORMAT {
        return Err(StoreError::NewerFormat { path: path.to_owned(), found, supported: FORMAT });
    }
    if crc != crc32fast::hash(body) {
        return Err(damaged(format!("the text from byte {body_at} does not match its checksum")));
    }
    serde_json::from_slice(body).map_err(|error| damaged(error.to_string()))
}
