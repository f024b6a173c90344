//! The id floor: the highest id ever used, kept in a topic of its own so that it outlives the records that held it.
//!
//! Each floor has its own key, and a writer tombstones only floors below the one it writes. So whatever order
//! concurrent writers land in, compaction never removes the highest.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::error::{RegistryError, Result};
use crate::log::{Backoff, Entry, ID_FLOOR_TOPIC, Log, LogError};

/// One write tombstones at most this many older floors; the next write takes the rest.
const MAX_TOMBSTONES: usize = 1000;

#[derive(Deserialize)]
struct FloorKey {
    id: i32,
}

#[derive(Debug, Default)]
pub(crate) struct Floor {
    /// The highest id that this registry has ever known of.
    highest: i32,
    /// The highest floor known to be in the topic.
    stored: i32,
    /// The floors that have no tombstone yet.
    live: BTreeSet<i32>,
    position: i64,
}

impl Floor {
    /// Reads the whole topic afresh, and returns the highest id ever used.
    pub async fn reload(&mut self, log: &Log) -> Result<i32> {
        *self = Self { highest: self.highest, ..Self::default() };
        self.read_on(log).await?;
        Ok(self.highest)
    }

    /// Like [`Self::raise`], for an id that its writer has probably stored already.
    pub async fn confirm(&mut self, log: &Log, id: i32) -> Result<()> {
        self.highest = self.highest.max(id);
        if self.stored < id {
            self.read_on(log).await?;
        }
        self.raise(log, id).await
    }

    /// Returns once the topic holds a floor of at least `id`.
    pub async fn raise(&mut self, log: &Log, id: i32) -> Result<()> {
        self.highest = self.highest.max(id);
        if self.stored >= id {
            return Ok(());
        }
        let obsolete: Vec<_> = self.live.range(..id).take(MAX_TOMBSTONES).copied().collect();
        let mut entries = vec![Entry { key: key(id), value: Some(format!(r#"{{"id":{id}}}"#).into()) }];
        entries.extend(obsolete.iter().map(|old| Entry { key: key(*old), value: None }));
        append(log, &entries).await.map_err(|error| failure("write", &error))?;
        obsolete.iter().for_each(|old| _ = self.live.remove(old));
        self.live.insert(id);
        self.stored = id;
        Ok(())
    }

    async fn read_on(&mut self, log: &Log) -> Result<()> {
        match self.read_to_end(log).await {
            Ok(()) | Err(LogError::UnknownTopic) => Ok(()),
            Err(error) => Err(failure("read", &error)),
        }
    }

    async fn read_to_end(&mut self, log: &Log) -> Result<(), LogError> {
        let mut backoff = Backoff::default();
        loop {
            let page = match log.read(ID_FLOOR_TOPIC, self.position).await {
                Err(LogError::OutOfRange) if backoff.pause().await => {
                    self.position = log.bounds(ID_FLOOR_TOPIC).await?.start;
                    continue;
                }
                page => page?,
            };
            for record in &page.records {
                let Some(Ok(FloorKey { id })) = record.key.as_deref().map(serde_json::from_slice) else { continue };
                self.stored = self.stored.max(id);
                _ = if record.value.is_some() { self.live.insert(id) } else { self.live.remove(&id) };
            }
            self.highest = self.highest.max(self.stored);
            let advanced = page.next_offset > self.position;
            self.position = page.next_offset;
            if !advanced || self.position >= page.bounds.end {
                return Ok(());
            }
        }
    }
}

/// `magic` is the format version.
fn key(id: i32) -> bytes::Bytes {
    format!(r#"{{"keytype":"ID_FLOOR","id":{id},"magic":0}}"#).into()
}

/// A floor that is written twice does no harm.
async fn append(log: &Log, entries: &[Entry]) -> Result<(), LogError> {
    let mut backoff = Backoff::default();
    loop {
        match log.append(ID_FLOOR_TOPIC, entries, None).await {
            Err(LogError::UnknownTopic) if backoff.pause().await => _ = log.open(ID_FLOOR_TOPIC).await?,
            Err(LogError::Transient(_)) if backoff.pause().await => {}
            outcome => return outcome.map(drop),
        }
    }
}

fn failure(verb: &str, error: &LogError) -> RegistryError {
    RegistryError::from_log(&format!("{verb} {ID_FLOOR_TOPIC}"), error)
}
