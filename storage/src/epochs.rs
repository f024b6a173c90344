//! Where each leader epoch began, with the rules of Kafka's leader epoch cache.

use lowmark_records::KafkaOffset;

use crate::entry::{Event, Internal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EpochStart {
    pub epoch: i32,
    pub offset: KafkaOffset,
}

/// Both epochs and offsets rise strictly.
#[derive(Debug, Default)]
pub(crate) struct Epochs(Vec<EpochStart>);

impl Epochs {
    pub fn latest(&self) -> Option<EpochStart> {
        self.0.last().copied()
    }

    pub fn assign(&mut self, new: EpochStart) {
        if new.epoch >= 0 && self.latest().is_none_or(|latest| latest.epoch != new.epoch) {
            while self.0.pop_if(|old| old.epoch >= new.epoch || old.offset >= new.offset).is_some() {}
            self.0.push(new);
        }
    }

    pub fn apply(&mut self, entry: &Internal) {
        match entry.event {
            Event::LeaderEpoch(epoch) => self.assign(EpochStart { epoch, offset: entry.before }),
            // The start takes effect once it is durable.
            Event::PrefixTruncation { .. } => {}
            Event::SuffixTruncation { start } => {
                self.forget_before(start);
                self.0.retain(|known| known.offset < entry.before);
            }
        }
    }

    pub fn forget_before(&mut self, start: KafkaOffset) {
        if let Some(current) = self.0.partition_point(|known| known.offset <= start).checked_sub(1) {
            self.0.drain(..current);
            self.0[0].offset = start;
        }
    }

    pub fn epoch_of(&self, offset: KafkaOffset) -> Option<i32> {
        self.0[..self.0.partition_point(|known| known.offset <= offset)].last().map(|known| known.epoch)
    }

    pub fn end_of(&self, epoch: i32, log_end: KafkaOffset) -> Option<(i32, KafkaOffset)> {
        if epoch == self.latest()?.epoch {
            return Some((epoch, log_end));
        }
        if epoch == -1 {
            return None;
        }
        let (up_to, later) = self.0.split_at(self.0.partition_point(|known| known.epoch <= epoch));
        let next = later.first()?;
        Some((up_to.last().map_or(epoch, |known| known.epoch), next.offset))
    }
}
