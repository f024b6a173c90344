//! A read-only walk over a log's files, live or damaged.

use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lowmark_records::{BatchHeader, KafkaOffset};

use crate::entry::{Event, LogOffset};
use crate::error::Damage;
use crate::folder::{Folder, SEGMENT};
use crate::recovery::missing_segment;
use crate::recovery::scan::{Found, in_force};
use crate::segment::reader::Entry;
use crate::{Disk, OpenError, RealDisk};

const MAX_OPEN_FILES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Inspected {
    /// The entries that follow are this segment's.
    Segment {
        path: PathBuf,
        file_bytes: u64,
        base: KafkaOffset,
        base_log_offset: LogOffset,
        /// The log's start when the segment was begun.
        start: KafkaOffset,
        compacted: bool,
    },
    /// Data or a marker; `log_offset` is that of `header.base_offset`.
    Batch { position: u64, log_offset: LogOffset, header: BatchHeader },
    /// It has no Kafka offset.
    Internal { position: u64, size_bytes: u64, log_offset: LogOffset, event: Event },
    /// The rest of the file is unsound: damage, a torn tail, or a write under way. The walk goes on with the next file.
    /// A missing segment is reported at the end.
    Flaw(Damage),
}

/// Visits the segments in force in `dir`, oldest first, and the entries of each, with every checksum verified.
pub fn inspect(dir: &Path, visit: impl FnMut(Inspected) -> ControlFlow<()>) -> Result<(), OpenError> {
    inspect_on(Arc::new(RealDisk::new(MAX_OPEN_FILES)), dir, visit)
}

/// A live log may remove a file at any moment.
fn unless_removed<T>(result: Result<T, OpenError>) -> Result<Option<T>, OpenError> {
    match result {
        Err(OpenError::Storage(error)) if error.is(ErrorKind::NotFound) => Ok(None),
        result => result.map(Some),
    }
}

/// [`inspect`], on any disk.
pub fn inspect_on(
    disk: Arc<dyn Disk>,
    dir: &Path,
    mut visit: impl FnMut(Inspected) -> ControlFlow<()>,
) -> Result<(), OpenError> {
    let folder = Folder::new(disk, dir.to_owned());
    let mut files = Vec::new();
    for (name, _) in folder.list()?.into_iter().filter(|(_, extension)| *extension == SEGMENT) {
        let stat = folder.stat(&folder.path(name, SEGMENT)).map_err(OpenError::from);
        files.extend(unless_removed(stat.and_then(|stat| Found::from_header(&folder, name, stat)))?);
    }
    let mut files = in_force(files);
    for found in &mut files {
        let mut going = found.segment.as_ref().is_none_or(|segment| {
            let base = segment.header.base;
            let described = Inspected::Segment {
                path: segment.files.data.path.clone(),
                file_bytes: found.stat.size_bytes,
                base: base.next,
                base_log_offset: LogOffset::of(base.next, base.delta),
                start: base.start,
                compacted: segment.header.compacted.is_some(),
            };
            visit(described).is_continue()
        });
        let replayed = found.replay(|segment, entry| {
            let (position, delta) = (segment.contents.size_bytes, segment.contents.end.delta);
            let described = match *entry {
                Entry::Batch(header) => {
                    Inspected::Batch { position, log_offset: LogOffset::of(header.base_offset, delta), header }
                }
                Entry::Internal(one) => {
                    let size_bytes = entry.size_bytes();
                    Inspected::Internal { position, size_bytes, log_offset: one.log_offset, event: one.event }
                }
            };
            going = going && visit(described).is_continue();
            going
        });
        unless_removed(replayed.map_err(OpenError::from))?;
        if !going || found.flaw.clone().is_some_and(|flaw| visit(Inspected::Flaw(flaw)).is_break()) {
            return Ok(());
        }
    }
    if files.iter().all(|found| found.flaw.is_none())
        && let Some(gap) = missing_segment(&folder, &files)
    {
        let _ = visit(Inspected::Flaw(gap));
    }
    Ok(())
}
