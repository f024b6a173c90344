//! The registry's counters, in Prometheus's text format.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use lowmark_net::prometheus::Exposition;

use crate::replica::Replica;

#[derive(Default)]
pub(crate) struct Meter(AtomicU64);

impl Meter {
    pub fn increment(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct Metrics {
    pub replays: Meter,
    pub replay_failures: Meter,
    pub rebuilds: Meter,
    pub write_collisions: Meter,
    pub checkpoints: Meter,
    subjects: Meter,
    start_offset: Meter,
    history_cut: Meter,
    malformed: Meter,
}

impl Metrics {
    pub fn observe(&self, replica: &Replica) {
        self.subjects.set(replica.state.subjects.len() as u64);
        self.start_offset.set(replica.cursor.start.unsigned_abs());
        self.history_cut.set(u64::from(!replica.log_is_whole()));
        self.malformed.set(replica.malformed);
    }

    pub fn render(&self) -> String {
        let mut out = Exposition::default();
        for (name, help, meter) in [
            ("replays_total", "Replays of _schemas that were started.", &self.replays),
            ("replay_failures_total", "Replays of _schemas that failed.", &self.replay_failures),
            ("rebuilds_total", "Rereads of _schemas after a gap that may have held a deletion.", &self.rebuilds),
            ("write_collisions_total", "Writes that lost a race and were decided again.", &self.write_collisions),
            ("checkpoints_total", "Checkpoints that this registry completed.", &self.checkpoints),
            ("subjects", "Subjects, soft-deleted ones included.", &self.subjects),
            ("log_start_offset", "The start offset of _schemas when it was last read.", &self.start_offset),
            ("history_cut", "1 if _schemas is truncated and no complete checkpoint survives.", &self.history_cut),
            ("malformed_records", "Records of _schemas that were skipped.", &self.malformed),
        ] {
            out.single(&format!("registry_{name}"), help, meter.0.load(Relaxed));
        }
        out.0
    }
}
