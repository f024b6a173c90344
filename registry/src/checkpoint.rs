//! Manual compaction: the state is rewritten at the tail of the log, and what lies before it is truncated.
//!
//! A checkpoint's records only repeat what the log already says, so one that stops halfway changes nothing. The log
//! is truncated only after the end marker has landed in sequence, which it cannot if another write came between.

use std::sync::Arc;

use serde::Serialize;

use crate::error::{Code, RegistryError, Result};
use crate::log::SCHEMAS_TOPIC;
use crate::plan::Plan;
use crate::record::Draft;
use crate::replica::Replica;
use crate::session::Session;
use crate::writer::IfCut;

#[derive(Debug, Serialize)]
pub(crate) struct Checkpoint {
    /// The offset of the begin marker, which is the log's new start.
    start_offset: i64,
    /// How many records lie between the markers.
    records: usize,
}

impl Session {
    pub async fn checkpoint(self: &Arc<Self>, if_cut: IfCut, drop_skipped: bool) -> Result<Checkpoint> {
        let session = Arc::clone(self);
        self.detach(async move {
            let written = session.write(if_cut, move |replica, _| {
                if !drop_skipped {
                    require_nothing_skipped(replica)?;
                }
                Ok(plan(replica))
            });
            let checkpoint = written.await?;
            // Reading our own records first keeps the truncation from overtaking this registry.
            session.sync().await?;
            let truncated = session.log.truncate(SCHEMAS_TOPIC, checkpoint.start_offset).await;
            let action = format!("truncate {SCHEMAS_TOPIC} before its new checkpoint");
            truncated.map_err(|error| RegistryError::from_log(&action, &error))?;
            session.metrics.checkpoints.increment();
            Ok(checkpoint)
        })
        .await
    }
}

/// A skipped record may be a schema that another registry can read. It cannot be carried over, since its meaning may
/// depend on the records around it.
fn require_nothing_skipped(replica: &Replica) -> Result<()> {
    let offsets = replica.skipped_offsets();
    let Some(first) = offsets.first() else { return Ok(()) };
    Err(Code::NotPermitted.because(format!(
        "A checkpoint would erase the records of {SCHEMAS_TOPIC} that this registry cannot read: {} in all, the first at \
         offset {first}. Replace or tombstone them, or accept the loss with drop_skipped=true",
        offsets.len()
    )))
}

pub(crate) fn plan(replica: &Replica) -> Plan<Checkpoint> {
    let (state, begin) = (&replica.state, replica.cursor.position);
    let mut versions: Vec<_> = state.all_versions().collect();
    versions.sort_unstable_by_key(|(_, version)| version.sources.offset);

    let mut drafts = vec![Draft::checkpoint_begin(&state.ids.highest)];
    drafts.extend(state.context_records.keys().flatten().map(|name| Draft::context(name)));
    drafts.extend(versions.iter().map(|(subject, v)| Draft::schema(subject, v.number, v.id, &v.definition, v.deleted)));
    drafts.extend(state.configs.iter().map(|(scope, config)| Draft::config(scope.as_deref(), &config.value)));
    drafts.extend(state.modes.iter().map(|(scope, mode)| Draft::mode(scope.as_deref(), mode.value)));
    drafts.extend(replica.foreign.iter().map(|(key, value)| Draft::verbatim(key, Some(value))));
    let records = drafts.len() - 1;
    drafts.push(Draft::checkpoint_end(begin));
    Plan::new(drafts, Checkpoint { start_offset: begin, records })
}
