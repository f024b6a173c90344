//! Sequenced writes: catch up, decide, append at the offset that the decision assumed, and start over if beaten.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedRwLockReadGuard;
use tokio::time::{Instant, sleep};

use crate::error::{Code, RegistryError, Result};
use crate::log::{Backoff, Entry, LogError, SCHEMAS_TOPIC};
use crate::parser::Parser;
use crate::plan::Plan;
use crate::record::Draft;
use crate::replica::{Cursor, Replica};
use crate::sequence::Stamp;
use crate::session::Session;

/// How long a write keeps trying, from when its turn comes, while other writers beat it.
const WRITE_DEADLINE: Duration = Duration::from_secs(30);
/// A long write is cut into batches of about this size, well below Kafka's default `max.message.bytes`.
const BATCH_BYTES: usize = 256 << 10;
/// The longest pause after a lost race.
const MAX_PAUSE: Duration = Duration::from_millis(100);

/// Whether a write may go ahead although the truncation policy refuses requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfCut {
    ObeyPolicy,
    Proceed,
}

impl Session {
    /// Carries out what `decide` plans. It is called again, on the newer state, each time that the plan loses a race.
    pub async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        if_cut: IfCut,
        decide: impl Fn(&Replica, &Parser) -> Result<Plan<T>> + Send + Sync + 'static,
    ) -> Result<T> {
        let session = Arc::clone(self);
        self.detach(async move {
            let _turn = session.write_turn.lock().await;
            session.write_in_turn(if_cut, Arc::new(decide)).await
        })
        .await
    }

    async fn write_in_turn<T: Send + 'static>(
        self: &Arc<Self>,
        if_cut: IfCut,
        decide: Arc<impl Fn(&Replica, &Parser) -> Result<Plan<T>> + Send + Sync + 'static>,
    ) -> Result<T> {
        let topic_problem = self.check_topic().await?;
        let deadline = Instant::now() + WRITE_DEADLINE;
        // Tombstones take effect wherever they land, so a deletion that lost its race may find its work done.
        let mut unconfirmed_deletion = None;
        let mut losses = 0;
        loop {
            let began = Instant::now();
            let replica = self.sync_for_writing().await?;
            if if_cut == IfCut::ObeyPolicy {
                self.require_servable(&replica)?;
            }
            let Cursor { position, end, .. } = replica.cursor;
            let mut highest_ids = replica.state.ids.highest.clone();
            let is_in_copy = replica.sequencer.is_in_copy();
            let decide = Arc::clone(&decide);
            let plan = match self.compute(replica, move |replica, parser| decide(replica, parser)).await {
                Err(error) if matches!(error.code, Code::SubjectNotFound | Code::VersionNotFound) => {
                    return unconfirmed_deletion.ok_or(error);
                }
                plan => plan?,
            };
            if plan.drafts.is_empty() {
                return Ok(plan.reply);
            }
            if let Some(problem) = topic_problem {
                return Err(problem.into());
            }
            if position >= end && is_in_copy {
                // Whether it lands or another registry's does, the plan is made again.
                self.commit(position, &[Draft::copy_end()]).await?;
            } else if position >= end {
                if let Some((context, id)) = &plan.id {
                    highest_ids.raise(context, *id);
                }
                self.floor.lock().await.raise(&self.log, &highest_ids).await?;
                if self.commit(position, &plan.drafts).await? {
                    return Ok(plan.reply);
                }
                self.metrics.write_collisions.increment();
                if plan.drafts.iter().all(|draft| draft.value.is_none()) {
                    unconfirmed_deletion.get_or_insert(plan.reply);
                }
            }
            if Instant::now() > deadline {
                return Err(Code::WriteCollision.because(format!(
                    "Other writers, or an open transaction, kept this write out of {SCHEMAS_TOPIC} for {} seconds",
                    WRITE_DEADLINE.as_secs()
                )));
            }
            // Over Kafka a void record takes an offset too, so writers in lockstep can keep voiding each other.
            if losses > 0 {
                sleep((began.elapsed() * losses).min(MAX_PAUSE).mul_f64(fastrand::f64())).await;
            }
            losses += 1;
        }
    }

    /// The current replica, with `ids.highest` covering every id ever used. The floor is consulted only if records
    /// were missed: it also holds ids that were reserved for writes that never landed, which are free.
    async fn sync_for_writing(self: &Arc<Self>) -> Result<OwnedRwLockReadGuard<Replica>> {
        let shared = self.sync().await?;
        loop {
            let replica = Arc::clone(&shared).read_owned().await;
            let gaps = replica.gaps;
            if replica.gaps_at_floor_check == Some(gaps) {
                return Ok(replica);
            }
            drop(replica);
            let floor = self.floor.lock().await.reload(&self.log).await?;
            let mut replica = shared.write().await;
            replica.state.ids.highest.raise_to(&floor);
            replica.gaps_at_floor_check = Some(gaps);
        }
    }

    /// Appends `drafts` from `offset` on. Returns false, and writes no further batch, once one has lost its race.
    async fn commit(&self, mut offset: i64, mut drafts: &[Draft]) -> Result<bool> {
        while !drafts.is_empty() {
            let mut bytes = 0;
            let fitting = drafts.iter().take_while(|draft| {
                bytes += draft.size_bytes();
                bytes <= BATCH_BYTES
            });
            let (batch, rest) = drafts.split_at(fitting.count().max(1));
            match self.commit_batch(offset, batch).await {
                Ok(true) => (offset, drafts) = (offset + batch.len() as i64, rest),
                Ok(false) | Err(LogError::UnknownTopic) => return Ok(false),
                Err(error) => return Err(RegistryError::from_log(&format!("write to {SCHEMAS_TOPIC}"), &error)),
            }
        }
        Ok(true)
    }

    /// When a reply is lost, the record at `offset` tells who won. At most one attempt can land there.
    async fn commit_batch(&self, offset: i64, batch: &[Draft]) -> Result<bool, LogError> {
        let mut backoff = Backoff::default();
        let mut unanswered = Vec::new();
        loop {
            let node = Stamp::fresh_node();
            let stamp =
                |(draft, seq): (&Draft, i64)| Entry { key: draft.key_at(seq, node), value: draft.value.clone() };
            let entries: Vec<_> = batch.iter().zip(offset..).map(stamp).collect();
            let failure = match self.log.append(SCHEMAS_TOPIC, &entries, Some(offset)).await {
                Ok(landed) if landed || unanswered.is_empty() => return Ok(landed),
                Ok(_) => LogError::Transient("the outcome of an earlier attempt is not yet visible".into()),
                Err(error @ (LogError::Transient(_) | LogError::TimedOut)) => {
                    unanswered.push(entries[0].key.clone());
                    error
                }
                Err(error) => return Err(error),
            };
            match self.log.read(SCHEMAS_TOPIC, offset).await {
                Ok(page) if page.bounds.end > offset => {
                    let winner = page.records.first().filter(|record| record.offset == offset);
                    return Ok(winner
                        .and_then(|record| record.key.as_ref())
                        .is_some_and(|key| unanswered.contains(key)));
                }
                Err(LogError::OutOfRange) => return Ok(false),
                Err(error) => return Err(error),
                Ok(_) if backoff.pause().await => {}
                Ok(_) => return Err(failure),
            }
        }
    }
}
