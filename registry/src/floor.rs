//! The id floor: each context's highest id, kept in a topic of its own so that it outlives the records that held it.
//!
//! Each floor has its own key, and a writer tombstones only floors below the one it writes. So whatever order
//! concurrent writers land in, compaction never removes the highest.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use crate::context;
use crate::error::{RegistryError, Result};
use crate::ids::HighestIds;
use crate::log::{Backoff, Entry, ID_FLOOR_TOPIC, Log, LogError};

/// One write tombstones at most this many older floors; the next write takes the rest.
const MAX_TOMBSTONES: usize = 100;

/// The highest ids that a registry has ever known of. They outlive a reset, since clients' caches do.
pub(crate) type KnownIds = Arc<Mutex<HighestIds>>;

#[derive(Deserialize)]
struct FloorKey {
    /// Absent for the default context.
    context: Option<String>,
    id: i32,
}

#[derive(Debug)]
pub(crate) struct Floor {
    known: KnownIds,
    /// The highest floors known to be in the topic.
    stored: HighestIds,
    /// The floors that have no tombstone yet, by context.
    live: BTreeSet<(String, i32)>,
    position: i64,
}

impl Floor {
    pub fn new(known: KnownIds) -> Self {
        Self { known, stored: HighestIds::default(), live: BTreeSet::new(), position: 0 }
    }

    /// Reads the whole topic afresh, and returns the highest ids ever used.
    pub async fn reload(&mut self, log: &Log) -> Result<HighestIds> {
        *self = Self::new(Arc::clone(&self.known));
        self.read_on(log).await?;
        Ok(self.known.lock().clone())
    }

    /// Like [`Self::raise`], for ids that their writer has probably stored already.
    pub async fn confirm(&mut self, log: &Log, ids: &HighestIds) -> Result<()> {
        self.known.lock().raise_to(ids);
        if ids.iter().any(|(context, id)| self.stored.of(context) < id) {
            self.read_on(log).await?;
        }
        self.raise(log, ids).await
    }

    /// Returns once the topic holds floors of at least `ids`.
    pub async fn raise(&mut self, log: &Log, ids: &HighestIds) -> Result<()> {
        self.known.lock().raise_to(ids);
        for (context, id) in ids.iter() {
            if self.stored.of(context) < id {
                self.store(log, context, id).await?;
            }
        }
        Ok(())
    }

    async fn store(&mut self, log: &Log, context: &str, id: i32) -> Result<()> {
        let below = (context.to_owned(), i32::MIN)..(context.to_owned(), id);
        let obsolete: Vec<_> = self.live.range(below).take(MAX_TOMBSTONES).cloned().collect();
        let mut entries = vec![Entry { key: key(context, id), value: Some(json!({"id": id}).to_string().into()) }];
        entries.extend(obsolete.iter().map(|(_, old)| Entry { key: key(context, *old), value: None }));
        append(log, &entries).await.map_err(|error| failure("write", &error))?;
        for floor in &obsolete {
            self.live.remove(floor);
        }
        self.live.insert((context.to_owned(), id));
        self.stored.raise(context, id);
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
                let Some(Ok(FloorKey { context, id })) = record.key.as_deref().map(serde_json::from_slice) else {
                    continue;
                };
                let context = context.unwrap_or_else(|| context::DEFAULT.to_owned());
                self.stored.raise(&context, id);
                if record.value.is_some() {
                    self.live.insert((context, id));
                } else {
                    self.live.remove(&(context, id));
                }
            }
            self.known.lock().raise_to(&self.stored);
            let advanced = page.next_offset > self.position;
            self.position = page.next_offset;
            if !advanced || self.position >= page.bounds.end {
                return Ok(());
            }
        }
    }
}

/// `magic` is the format version.
fn key(context: &str, id: i32) -> bytes::Bytes {
    let key = match context {
        context::DEFAULT => json!({"keytype": "ID_FLOOR", "id": id, "magic": 0}),
        _ => json!({"keytype": "ID_FLOOR", "context": context, "id": id, "magic": 1}),
    };
    key.to_string().into()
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
