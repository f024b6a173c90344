//! A reader's place in one partition, kept true when the log is cut or rewritten under it.

use std::time::Duration;

use anyhow::anyhow;
use clap::ValueEnum;
use lowmark_net::client::{Client, ClientError, FetchOptions, Fetched, OffsetSpec};
use lowmark_records::KafkaOffset;

use super::output::note;
use crate::cli::Outcome;

const LONG_POLL: Duration = Duration::from_secs(5);

/// What to do when the next offset is out of range.
#[derive(Clone, Copy, ValueEnum)]
pub enum Reset {
    Earliest,
    Latest,
    None,
}

pub struct Cursor {
    pub partition: i32,
    pub next: KafkaOffset,
    /// Where the log ended when the command began.
    pub end: KafkaOffset,
    /// The epoch of the last batch that was read.
    last_epoch: Option<i32>,
    /// The epoch of the last leader that was known to have everything before `next`.
    leader_epoch: Option<i32>,
}

impl Cursor {
    pub fn new(partition: i32, next: KafkaOffset, end: KafkaOffset) -> Self {
        Self { partition, next, end, last_epoch: None, leader_epoch: None }
    }
}

pub struct Fetcher {
    pub client: Client,
    pub topic: String,
    pub read_committed: bool,
    pub reset: Reset,
}

impl Fetcher {
    /// Fetches at `cursor`. If the log no longer goes on from there, it first moves the cursor and says so.
    pub async fn fetch(&self, cursor: &mut Cursor) -> Outcome<Fetched> {
        let (partition, timeout) = (cursor.partition, self.client.options().timeout);
        let max_wait = LONG_POLL.min(timeout / 2);
        let options = FetchOptions { max_wait, read_committed: self.read_committed, ..FetchOptions::default() };
        loop {
            match self.client.fetch(&self.topic, partition, cursor.next, options).await {
                Ok(fetched) => {
                    let leader_epoch = self.client.leader_epoch(&self.topic, partition);
                    let has_new_leader = std::mem::replace(&mut cursor.leader_epoch, leader_epoch) != leader_epoch;
                    if !(has_new_leader && self.rewind_if_diverged(cursor).await?) {
                        cursor.last_epoch = fetched.last_epoch().or(cursor.last_epoch);
                        return Ok(fetched);
                    }
                }
                Err(refusal @ ClientError::OffsetOutOfRange { .. }) => {
                    if !self.rewind_if_diverged(cursor).await? {
                        self.apply_reset(cursor, refusal).await?;
                    }
                }
                Err(ClientError::TimedOut { .. }) => {
                    return Err(anyhow!(
                        "a Fetch of partition {partition} timed out: no reply in {timeout:?}. If a rule holds it, \
                         `lowmark why` says so"
                    ));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// After an unclean election, other records may have the offsets that were read (KIP-320).
    async fn rewind_if_diverged(&self, cursor: &mut Cursor) -> Result<bool, ClientError> {
        let Some(epoch) = cursor.last_epoch else { return Ok(false) };
        let agreed = match self.client.end_of_epoch(&self.topic, cursor.partition, epoch).await {
            Ok(Some(agreed)) if agreed.end_offset < cursor.next => agreed,
            Ok(_) | Err(ClientError::Unsupported { .. }) => return Ok(false),
            Err(error) => return Err(error),
        };
        // Within one epoch, a shorter log is a new topic of the same name.
        if self.client.leader_epoch(&self.topic, cursor.partition).is_some_and(|leader| leader <= epoch) {
            return Ok(false);
        }
        let (partition, offset) = (cursor.partition, agreed.end_offset);
        note(format!(
            "warning: an election took the records of partition {partition} from offset {offset} on; reading on from there"
        ));
        cursor.next = offset;
        cursor.last_epoch = Some(agreed.epoch);
        Ok(true)
    }

    async fn apply_reset(&self, cursor: &mut Cursor, refusal: ClientError) -> Result<(), ClientError> {
        let spec = match self.reset {
            Reset::Earliest => OffsetSpec::Earliest,
            Reset::Latest if self.read_committed => OffsetSpec::LastStable,
            Reset::Latest => OffsetSpec::Latest,
            Reset::None => return Err(refusal),
        };
        let offset = self.client.list_offset(&self.topic, cursor.partition, spec).await?;
        if offset == cursor.next {
            return Err(refusal);
        }
        note(format!("warning: {refusal}; reading on from offset {offset}"));
        cursor.next = offset;
        cursor.last_epoch = None;
        Ok(())
    }
}
