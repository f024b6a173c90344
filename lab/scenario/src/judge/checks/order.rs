//! Each consumer delivers a partition in order, and goes back only where Kafka lets it lose its place.
//!
//! After a rebalance it may go back to the committed offset. After an unclean election, or an out-of-range error above
//! the log start, it may go back to anywhere.

use std::collections::BTreeMap;

use super::Check;
use crate::judge::facts::{Facts, Partition};
use crate::judge::{Event, Failure, Flaw, Request};
use crate::scenario::Reset;

#[derive(Default)]
pub(super) struct Order {
    partitions: BTreeMap<i32, PartitionOrder>,
}

#[derive(Default)]
struct PartitionOrder {
    /// Each client delivered this offset last.
    last_delivered: BTreeMap<usize, i64>,
    /// Each client that joined later may begin no lower than this.
    first_offsets: BTreeMap<usize, i64>,
    /// The group may go back once for each of these, and no lower than it.
    rewinds: Vec<i64>,
    /// This is the lowest offset fetched since going back was allowed.
    refetched_from: Option<i64>,
}

/// Returns where a member that takes the partition over now would begin, at the lowest.
fn resume_offset(partition: &Partition) -> i64 {
    partition.committed.filter(|&offset| offset <= partition.log.end).unwrap_or(0)
}

impl PartitionOrder {
    fn lower_limits(&mut self, offset: i64) {
        for limit in self.rewinds.iter_mut().chain(self.first_offsets.values_mut()) {
            *limit = offset.min(*limit);
        }
    }

    fn allow_any_rewind(&mut self) {
        self.lower_limits(0);
        self.rewinds.push(0);
    }

    fn fetched(&mut self, offset: i64) {
        if !self.rewinds.is_empty() {
            self.refetched_from = Some(self.refetched_from.map_or(offset, |lowest| lowest.min(offset)));
        }
    }

    fn delivered(&mut self, partition: &Partition, client: usize, offset: i64) -> Result<(), Failure> {
        let delivered = format!("delivered {} offset {offset}", partition.name);
        let below = |limit| Flaw::Repeated.because(format!("{delivered}, below the committed offset {limit}"));
        let Some(last) = self.last_delivered.insert(client, offset) else {
            return match self.first_offsets.get(&client) {
                Some(&limit) if offset < limit => Err(below(limit)),
                _ => Ok(()),
            };
        };
        if offset > last {
            return Ok(());
        }
        let was_refetched = self.refetched_from.is_some_and(|from| from <= offset);
        if was_refetched && !partition.gaps.contains_key(&offset) {
            return self.spend_rewind(offset).map_err(below);
        }
        if partition.delivered.contains(&offset) {
            Err(Flaw::Repeated.because(format!("{delivered} twice")))
        } else {
            Err(Flaw::OutOfOrder.because(format!("{delivered} after offset {last}")))
        }
    }

    /// Uses up the tightest rewind that reaches `offset`. If none does, returns the lowest limit.
    fn spend_rewind(&mut self, offset: i64) -> Result<(), i64> {
        self.rewinds.sort_unstable();
        match self.rewinds.iter().rposition(|&limit| limit <= offset) {
            Some(at) => self.rewinds.remove(at),
            None => return Err(self.rewinds[0]),
        };
        if self.rewinds.is_empty() {
            self.refetched_from = None;
        }
        Ok(())
    }
}

impl Order {
    fn of(&mut self, partition: i32) -> &mut PartitionOrder {
        self.partitions.entry(partition).or_default()
    }

    fn request(&mut self, facts: &Facts, request: &Request) {
        let partitions = &facts.consumer.partitions;
        if let Some((index, offset)) = request.answered("Fetch") {
            self.of(index).fetched(offset);
        } else if let Some((index, offset)) = request.out_of_range() {
            let is_above_start = partitions.get(&index).is_some_and(|partition| offset >= partition.log.start);
            if is_above_start && facts.consumer.reset == Reset::Earliest {
                self.of(index).allow_any_rewind();
            }
        } else if let Some(index) = request.partition
            && request.api == "OffsetFetch"
            && request.succeeded()
        {
            // The offset may have expired, or been committed lower, since the member joined.
            self.of(index).lower_limits(request.offset.unwrap_or(0));
        } else if request.is_rejoin() {
            for (&index, partition) in partitions {
                if partition.lowest_fetch.is_some() {
                    self.of(index).rewinds.push(resume_offset(partition));
                }
            }
        }
    }
}

impl Check for Order {
    fn observe(&mut self, facts: &Facts, event: &Event) -> Result<(), Failure> {
        let partitions = &facts.consumer.partitions;
        if let Some((client, index, offset)) = event.delivery()
            && let Some(partition) = partitions.get(&index)
        {
            return self.of(index).delivered(partition, client, offset);
        }
        match *event {
            Event::Request(ref request) => self.request(facts, request),
            Event::Parked { partition, offset } => self.of(partition).fetched(offset),
            Event::Lost { partition, from } => {
                let has_lost_any = partitions.get(&partition).is_some_and(|known| from < known.log.end);
                if has_lost_any && facts.has_seen_requests() {
                    self.of(partition).allow_any_rewind();
                }
            }
            Event::Started { client: client @ 1.. } => {
                for (&index, partition) in partitions {
                    self.of(index).first_offsets.insert(client, resume_offset(partition));
                }
            }
            _ => {}
        }
        Ok(())
    }
}
