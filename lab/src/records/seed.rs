//! Seeds: the records that a topic holds at each fresh start.

use parking_lot::Mutex;

use super::NewRecord;
use crate::{Lab, LabError};

/// Each seeded topic, with its records.
#[derive(Default)]
pub(crate) struct Seeds(Mutex<Vec<(String, Vec<NewRecord>)>>);

impl Lab {
    /// Loads `seeds` now, and again after every reset.
    pub async fn set_seeds(&self, seeds: Vec<(String, Vec<NewRecord>)>) -> Result<(), LabError> {
        *self.seeds().0.lock() = seeds;
        self.load_seeds().await
    }

    /// Loads the seeds of the topics that hold no record. A topic that is absent is created.
    pub async fn load_seeds(&self) -> Result<(), LabError> {
        let mut seeds = self.seeds().0.lock().clone();
        // Decided before any is loaded, since a topic may have several.
        seeds.retain(|(name, _)| self.is_empty(name));
        for (name, records) in seeds {
            let load = async { self.write(&*self.create_default_topic(&name).await?, records).await };
            load.await.map_err(|error| error.within(format!("the seed of topic {name:?}")))?;
        }
        Ok(())
    }

    fn is_empty(&self, topic: &str) -> bool {
        let Some(topic) = self.cluster().topic(topic) else { return true };
        topic.partitions.iter().map(|partition| partition.bounds()).all(|bounds| bounds.start == bounds.end)
    }
}
