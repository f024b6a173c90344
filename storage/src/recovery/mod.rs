//! Opening a log after a stop or a crash.
//!
//! The segments alone are the truth. Recovery first only reads: it finds the unbroken chain of segments that holds the
//! start, and judges whatever follows the chain. It changes files only once it knows that there is no damage.

pub(crate) mod scan;
mod tail;

use std::collections::HashSet;
use std::ops::Range;

use lowmark_records::KafkaOffset;

use crate::entry::Event;
use crate::error::Damage;
use crate::folder::{Folder, INDEX, Name, SEGMENT, SyncMark};
use crate::producers::Producers;
use crate::segment::Segment;
use crate::segment::index::Index;
use crate::segment::lineage::{lineage, producers_at_base};
use crate::{Fsync, OpenError, StorageError};
use scan::Found;

/// The log's segments, all durable, and the producers after the last.
pub(crate) fn recover(folder: &Folder, fsync: Fsync) -> Result<(Vec<Segment>, Producers), OpenError> {
    let listed = folder.list()?;
    listed.iter().for_each(|(name, _)| folder.reserve(*name));
    let names = listed.iter().filter(|(_, extension)| *extension == SEGMENT);
    let mut files = scan::in_force(names.map(|(name, _)| Found::load(folder, *name)).collect::<Result<_, _>>()?);
    let mark = live_mark(folder, &files)?;
    for found in &mut files {
        found.replay(|_, _| true)?;
        if let Some(mark) = mark.filter(|mark| mark.segment_id == found.name.id) {
            found.proven_bytes = found.proven_bytes.max(mark.size_bytes);
        }
    }
    let chain = chain_with_start(&files, mark);
    if let Some(last) = files[chain.clone()].last_mut().filter(|last| last.producers.is_none()) {
        *last = Found { proven_bytes: last.proven_bytes, ..Found::from_header(folder, last.name, last.stat)? };
        last.replay(|_, _| true)?;
    }
    judge(folder, &files, &chain)?;
    let mut chain: Vec<Found> = files.drain(chain).collect();
    inherit_producers(folder, &mut chain)?;
    Ok(repair(folder, fsync, chain, &listed, mark)?)
}

/// Completes the last segment's producers, unless its header or a clean stop has listed them all.
fn inherit_producers(folder: &Folder, chain: &mut [Found]) -> Result<(), StorageError> {
    let lineage = lineage(chain.iter().filter_map(|found| found.segment.as_ref()));
    if let (Some(last), Some(found)) = (lineage.last(), chain.last_mut())
        && !last.is_snapshot()
        && last.summarised_bytes == 0
    {
        let mut producers = producers_at_base(folder, &lineage)?;
        last.replay_producers(folder, &mut producers)?;
        found.producers = Some(producers);
    }
    Ok(())
}

/// The sync mark, if its segment is in force. A segment only ever gives way to a later one.
fn live_mark(folder: &Folder, files: &[Found]) -> Result<Option<SyncMark>, OpenError> {
    let Some(mark) = folder.read_mark() else { return Ok(None) };
    if files.last().is_none_or(|last| last.ids().1 < mark.segment_id) {
        let cause = format!("the last segment, whose name ends in -{:06}.{SEGMENT}, is missing", mark.segment_id);
        return Err(OpenError::Damaged(Damage { path: folder.mark_path(), position: 0, cause }));
    }
    Ok(files.iter().any(|found| found.name.id == mark.segment_id).then_some(mark))
}

fn continues(before: &Found, after: &Found) -> bool {
    let (None, Some(before), Some(after)) = (&before.flaw, &before.segment, &after.segment) else { return false };
    (before.next(), before.end().delta) == (after.base(), after.header.base.delta)
}

/// Finds the last unbroken run of segments that reaches back to its own start, and to a list of all producers at or below
/// that. What lies before it was being removed.
fn chain_with_start(files: &[Found], mark: Option<SyncMark>) -> Range<usize> {
    let mut end = files.len();
    for run in files.chunk_by(continues).rev() {
        let marked = mark.filter(|mark| run.iter().any(|found| found.name.id == mark.segment_id));
        let written = run.iter().filter_map(|found| Some(found.segment.as_ref()?.end().start)).max();
        let snapshot = run.iter().filter_map(|found| found.segment.as_ref()).find(|segment| segment.is_snapshot());
        if snapshot.is_some_and(|snapshot| written.max(marked.map(|mark| mark.start)) >= Some(snapshot.base())) {
            return end - run.len()..end;
        }
        end -= run.len();
    }
    0..0
}

/// Fails unless all that would be cut after `chain` is a torn tail.
fn judge(folder: &Folder, files: &[Found], chain: &Range<usize>) -> Result<(), OpenError> {
    let (last, later) = (files[chain.clone()].last(), &files[chain.end..]);
    let flawed = match (last, later) {
        (Some(last), _) if last.flaw.is_some() => Some((last, later)),
        (_, [next, rest @ ..]) if next.segment.is_none() => Some((next, rest)),
        _ => None,
    };
    if let Some((file @ Found { flaw: Some(flaw), .. }, later)) = flawed {
        if !tail::is_torn(folder, file, flaw, later)? {
            return Err(OpenError::Damaged(flaw.clone()));
        }
        tracing::warn!(file = ?flaw.path, byte = flaw.position, cause = %flaw.cause, "cutting a torn tail");
        return Ok(());
    }
    let Some(next) = later.first() else { return Ok(()) };
    let shortened = last.filter(|last| last.proven_bytes > last.stat.size_bytes);
    if shortened.is_none() && later.iter().all(|found| found.proven_bytes == 0) {
        tracing::warn!(dir = ?folder.dir, offset = %next.name.base, "dropping segments that follow a lost write");
        return Ok(());
    }
    Err(OpenError::Damaged(gap(folder, last, next)))
}

fn gap(folder: &Folder, last: Option<&Found>, next: &Found) -> Damage {
    let (name, position) = last.map_or((next.name, 0), |last| (last.name, last.stat.size_bytes));
    let cause = format!("the entries that lead up to the segment at offset {} are missing", next.name.base);
    Damage { path: folder.path(name, SEGMENT), position, cause }
}

/// Says where a segment is missing from `files`, which have been replayed and are each sound.
pub(crate) fn missing_segment(folder: &Folder, files: &[Found]) -> Option<Damage> {
    let chain = match live_mark(folder, files) {
        Err(OpenError::Damaged(damage)) => return Some(damage),
        mark => chain_with_start(files, mark.ok()?),
    };
    files.get(chain.end).map(|next| gap(folder, files[chain].last(), next))
}

/// Cuts the tail, removes every file outside `chain`, makes the rest durable, and writes the missing indexes.
fn repair(
    folder: &Folder,
    fsync: Fsync,
    mut chain: Vec<Found>,
    listed: &[(Name, &'static str)],
    mark: Option<SyncMark>,
) -> Result<(Vec<Segment>, Producers), StorageError> {
    let durable = fsync != Fsync::Never;
    let kept: HashSet<u64> = chain.iter().map(|found| found.name.id).collect();
    let needless: Vec<_> = listed.iter().filter(|(name, _)| !kept.contains(&name.id)).collect();
    let producers = chain.last_mut().and_then(|last| last.producers.take()).unwrap_or_default();
    let (file_bytes, proven_bytes) = chain.last().map_or((0, 0), |last| (last.stat.size_bytes, last.proven_bytes));
    let mut segments: Vec<Segment> = chain.into_iter().filter_map(|found| found.segment).collect();
    let clean = needless.is_empty() && segments.iter().all(|segment| segment.summarised_bytes > 0);

    if let Some(last) = segments.last_mut() {
        if last.contents.size_bytes < file_bytes {
            last.files.data.set_len(last.contents.size_bytes)?;
        }
        if last.contents.size_bytes < proven_bytes {
            let (file, byte) = (&last.files.data.path, last.contents.size_bytes);
            tracing::warn!(?file, byte, synced_bytes = proven_bytes, "the lost tail had been synced");
            // These would vouch for bytes that are yet to be written.
            folder.remove(&folder.path(last.files.name, INDEX))?;
            folder.remove(&folder.mark_path())?;
        }
        restore_start(last, mark.map_or(KafkaOffset(0), |mark| mark.start))?;
    }
    // After a mere kill, what was replayed may be in the page cache alone.
    if durable && !clean {
        let mut unsynced = segments.iter().filter(|segment| segment.synced_bytes < segment.contents.size_bytes);
        unsynced.try_for_each(|segment| folder.sync_file(&segment.files.data))?;
        folder.sync_names()?;
        folder.sync_parent()?;
    }
    needless.iter().try_for_each(|(name, extension)| folder.remove(&folder.path(*name, extension)))?;
    if durable && !needless.is_empty() {
        folder.sync_names()?;
    }

    segments.iter_mut().for_each(|segment| segment.synced_bytes = segment.contents.size_bytes);
    if let Some((active, sealed)) = segments.split_last() {
        sealed.iter().filter(|segment| segment.summarised_bytes == 0).for_each(|segment| segment.seal(folder));
        let mut index = active.files.index.write();
        if let Some(stored) = index.stored.take() {
            *index = Index::in_memory(stored.load()?);
        }
    }
    Ok((segments, producers))
}

/// If the cut took the entry of a start that was once durable, writes it again, and lifts the end to it if need be.
fn restore_start(last: &mut Segment, start: KafkaOffset) -> Result<(), StorageError> {
    let end = last.end();
    if start > end.start && last.header.compacted.is_none() {
        let entry = end.entry(end.next.max(start), Event::PrefixTruncation { start });
        last.files.data.write_at(last.contents.size_bytes, &entry.encode(), &[])?;
        last.record_internal(entry);
    }
    Ok(())
}
