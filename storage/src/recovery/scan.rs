//! Finding the segments in force, and replaying one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::block::BlockError;
use crate::disk::FileStat;
use crate::error::Damage;
use crate::folder::{Folder, Name, SEGMENT};
use crate::producers::Producers;
use crate::segment::header::{SegmentHeader, StoredHeader};
use crate::segment::index::Index;
use crate::segment::reader::{CUT_SHORT, Entry, Reader};
use crate::segment::summary::Summary;
use crate::segment::verify::check_order;
use crate::segment::{Files, Segment};
use crate::{OpenError, StorageError};

/// A segment file, and as much of it as is sound.
#[derive(Debug)]
pub(crate) struct Found {
    pub name: Name,
    pub stat: FileStat,
    /// How much of it is known to have been synced.
    pub proven_bytes: u64,
    /// `None` if its header is unsound.
    pub segment: Option<Segment>,
    /// After the segment's last entry, where known.
    pub producers: Option<Producers>,
    pub flaw: Option<Damage>,
}

impl Found {
    /// Reads the header alone.
    pub fn from_header(folder: &Folder, name: Name, stat: FileStat) -> Result<Self, OpenError> {
        let file = folder.open(folder.path(name, SEGMENT));
        let mut found = Self { name, stat, proven_bytes: 0, segment: None, producers: None, flaw: None };
        match StoredHeader::read(&file, stat.size_bytes)? {
            Ok(StoredHeader { header, .. }) if !is_plausible(&header, name) => {
                found.flaw = Some(file.damage(0, "the segment header does not match the file's name"));
            }
            Ok(StoredHeader { header, producers, size_bytes }) => {
                (found.segment, found.producers) =
                    (Some(Segment::empty(name, file, header, size_bytes)), Some(producers));
            }
            Err(BlockError::CutShort) => found.flaw = Some(file.damage(0, CUT_SHORT)),
            Err(BlockError::Invalid) => found.flaw = Some(file.damage(0, "the segment header fails its CRC-32")),
            Err(BlockError::UnknownVersion(version)) => {
                return Err(OpenError::UnknownVersion { path: file.path, version });
            }
        }
        Ok(found)
    }

    /// Takes the index file's word for the segment if it can, and else reads the header.
    pub fn load(folder: &Folder, name: Name) -> Result<Self, OpenError> {
        let path = folder.path(name, SEGMENT);
        let stat = folder.stat(&path)?;
        let summary = Summary::read(folder, name);
        let proven_bytes = summary.as_ref().map_or(0, |summary| summary.contents.size_bytes);
        let Some(Summary { header, contents, producers, points, .. }) = summary.filter(|one| one.describes(stat))
        else {
            return Ok(Self { proven_bytes, ..Self::from_header(folder, name, stat)? });
        };
        let files = Files::new(name, folder.open(path), Index::in_file(points), proven_bytes);
        let segment = Segment { files, header, contents, synced_bytes: proven_bytes, summarised_bytes: proven_bytes };
        Ok(Self { name, stat, proven_bytes, segment: Some(segment), producers, flaw: None })
    }

    /// The first and last id whose place the file takes.
    pub fn ids(&self) -> (u64, u64) {
        let ids = self.segment.as_ref().map(|segment| (segment.header.first_id, segment.header.last_id));
        ids.unwrap_or((self.name.id, self.name.id))
    }

    /// Replays the entries that are not yet accounted for, up to the first flaw or until `visit` refuses one.
    pub fn replay(&mut self, mut visit: impl FnMut(&Segment, &Entry) -> bool) -> Result<(), StorageError> {
        let (Some(segment), Some(producers)) = (&mut self.segment, &mut self.producers) else { return Ok(()) };
        let written_ms = segment.last_write_ms(self.stat);
        let files = segment.files.clone();
        let mut reader = Reader::scanning(&files.data, self.stat.size_bytes);
        while segment.contents.size_bytes < self.stat.size_bytes {
            let position = segment.contents.size_bytes;
            let checked = reader.entry(position).and_then(|entry| {
                let marker = if let Entry::Batch(batch) = entry { reader.batch(position, batch)?.1 } else { None };
                check_order(&segment.header, segment.contents.end, &entry)
                    .map_err(|cause| reader.damage(position, cause))?;
                Ok((entry, marker))
            });
            match checked {
                Ok((entry, _)) if !visit(segment, &entry) => break,
                Ok((Entry::Batch(batch), marker)) => _ = segment.record_batch(&batch, marker, written_ms, producers),
                Ok((Entry::Internal(entry), _)) => segment.record_internal(entry),
                Err(StorageError::Damaged(flaw)) => {
                    self.flaw = Some(flaw);
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

fn is_plausible(header: &SegmentHeader, name: Name) -> bool {
    header.base.next == name.base
        && header.first_id <= header.last_id
        && header.last_id <= name.id
        && (0..=name.base.0).contains(&header.base.start.0)
        && header.compacted.is_none_or(|compacted| compacted.end >= name.base)
}

/// The files in the log's order, without those that a rewrite has replaced.
pub(crate) fn in_force(mut files: Vec<Found>) -> Vec<Found> {
    files.sort_by_key(|found| Reverse(found.name.id));
    let mut by_first_id = BTreeMap::new();
    for found in files {
        let (first, last) = found.ids();
        if by_first_id.range(..=last).next_back().is_none_or(|(_, &(newer_last, _))| newer_last < first) {
            by_first_id.insert(first, (last, found));
        }
    }
    by_first_id.into_values().map(|(_, found)| found).collect()
}
