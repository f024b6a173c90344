//! One partition's log on disk. No async runtime, no network, no clock of its own.
//!
//! The caller keeps each [`Log`] behind a mutex. Whatever could wait for the disk is a job that is prepared under that
//! lock and run outside it: [`Flush`], [`ReadPlan`], [`TimeLookup`], [`Cleaning`], [`SuffixCopy`] and
//! [`FolderCreation`].
//!
//! - `log`: appends, truncation, flushing and retention; `read` and `time_lookup`: the snapshots that readers use.
//! - `segment`, `entry`, `block`, `folder`: the files, whose layout is in `docs/storage-format.md`.
//! - `producers`, `epochs`: the state that a replay of the entries yields.
//! - `cleaner`: compaction. `recovery`: opening after a stop or a crash. `disk`: the file system, real and simulated.

mod block;
mod cleaner;
mod config;
mod disk;
mod entry;
mod epochs;
mod error;
mod folder;
mod inspect;
mod log;
mod producers;
mod read;
mod recovery;
mod segment;
mod time_lookup;

pub use cleaner::{Cleaned, Cleaning};
pub use config::{Fsync, LogConfig, Now};
pub use disk::{
    Disk, DiskFault, DiskFile, Fault, FaultyDisk, FileStat, FolderLock, MemoryDisk, RealDisk, SimDisk, Wait,
};
pub use disk::{is_disk_full, lock_folder, parent_dir};
pub use entry::{Event, LogOffset};
pub use error::{AppendError, Damage, OffsetOutOfRange, OpenError, ReadError, StorageError, TruncateError};
pub use inspect::{Inspected, inspect, inspect_on};
pub use log::{Appended, Bounds, Flush, Flushed, FolderCreation, Log, SegmentInfo, SuffixCopied, SuffixCopy};
pub use producers::ProducerInfo;
pub use read::{Extent, Isolation, ReadPlan, ReadRequest, Slice};
pub use time_lookup::{TimeLookup, TimeQuery, TimedOffset};
