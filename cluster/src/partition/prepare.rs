//! Slow disk work that is done ahead of a change, without the partition's lock.

use lowmark_records::KafkaOffset;

use super::Partition;
use crate::PartitionError;

impl Partition {
    /// Makes the log's folder off the async workers, if the next append would have to.
    pub async fn create_folder(&self) {
        let creation = self.state.lock().log.begin_folder_creation();
        if let Some(creation) = creation {
            self.services.blocking(move || creation.run()).await;
        }
    }

    /// As [`Self::create_folder`], but it blocks.
    pub(crate) fn create_folder_now(&self) {
        let creation = self.state.lock().log.begin_folder_creation();
        if let Some(creation) = creation {
            creation.run();
        }
    }

    /// Copies what a suffix truncation at `from` keeps of its segment, for that truncation to use. It blocks.
    pub(crate) fn prepare_suffix_truncation(&self, from: KafkaOffset) -> Result<(), PartitionError> {
        let copy = self.state.lock().log.begin_suffix_copy(from);
        if let Some(copy) = copy {
            let copied = copy.run()?;
            self.state.lock().log.end_suffix_copy(copied);
        }
        Ok(())
    }
}
