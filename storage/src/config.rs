//! A log's settings, and the time that its caller hands it.

const DAY_MS: i64 = 24 * 60 * 60 * 1000;

/// The lab's clock: wall time plus all advances so far. Clients stamp wall time alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    pub wall_ms: i64,
    pub advance_ms: i64,
}

impl Now {
    pub fn ms(self) -> i64 {
        self.wall_ms.saturating_add(self.advance_ms)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fsync {
    /// Readers see a record only once it is synced.
    Always,
    /// Readers see a record at once; the caller flushes in its own time.
    #[default]
    Interval,
    /// Nothing is ever synced: the log survives its process, but not its machine.
    Never,
}

/// The defaults are Kafka's.
#[derive(Clone, Debug, PartialEq)]
pub struct LogConfig {
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<u64>,
    /// Whether the cleanup policy includes `delete`.
    pub delete: bool,
    /// Whether the cleanup policy includes `compact`.
    pub compact: bool,
    pub delete_retention_ms: i64,
    pub min_compaction_lag_ms: i64,
    pub max_compaction_lag_ms: i64,
    pub min_cleanable_dirty_ratio: f64,
    pub producer_expiry_ms: i64,
    pub fsync: Fsync,
}

impl Default for LogConfig {
    fn default() -> Self {
        Self {
            segment_bytes: 1 << 30,
            segment_ms: 7 * DAY_MS,
            retention_ms: Some(7 * DAY_MS),
            retention_bytes: None,
            delete: true,
            compact: false,
            delete_retention_ms: DAY_MS,
            min_compaction_lag_ms: 0,
            max_compaction_lag_ms: i64::MAX,
            min_cleanable_dirty_ratio: 0.5,
            producer_expiry_ms: DAY_MS,
            fsync: Fsync::default(),
        }
    }
}
