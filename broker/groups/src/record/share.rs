//! The value layouts of share groups and group configs, which are lowmark's own. All are flexible, in version 0.

use bytes::Bytes;

use super::values::{Value, open, read_partitions, write_partitions};
use super::wire::{DecodeError, Decoded, Reader, Writer};
use crate::GroupConfigs;
use crate::share::{ShareMember, StoredPartition, StoredRun};

impl Value for GroupConfigs {
    fn encode(&self) -> Bytes {
        Writer::flexible(0).array(self, |writer, (name, value)| writer.string(name).string(value)).no_tags().finish()
    }

    fn decode(bytes: &[u8]) -> Decoded<Self> {
        open(bytes)?.array(|reader| Ok((reader.string()?, reader.string()?)))
    }
}

impl Value for ShareMember {
    fn encode(&self) -> Bytes {
        let mut writer = Writer::flexible(0);
        writer
            .nullable_string(self.rack_id.as_deref())
            .string(&self.client_id)
            .string(&self.client_host)
            .array(&self.topics, |writer, topic| writer.string(topic))
            .i32(self.epoch)
            .i32(self.previous_epoch);
        write_partitions(&mut writer, &self.assigned).no_tags().finish()
    }

    fn decode(bytes: &[u8]) -> Decoded<Self> {
        let mut reader = open(bytes)?;
        Ok(Self {
            rack_id: reader.nullable_string()?,
            client_id: reader.string()?,
            client_host: reader.string()?,
            topics: reader.array(Reader::string)?,
            epoch: reader.i32()?,
            previous_epoch: reader.i32()?,
            assigned: read_partitions(&mut reader)?,
        })
    }
}

impl Value for StoredPartition {
    fn encode(&self) -> Bytes {
        Writer::flexible(0)
            .i64(self.start)
            .array(&self.runs, |writer, run| writer.i64(run.end).i8(run.is_done.into()).i16(run.deliveries))
            .no_tags()
            .finish()
    }

    fn decode(bytes: &[u8]) -> Decoded<Self> {
        let mut reader = open(bytes)?;
        let start = reader.i64()?;
        let runs: Vec<_> = reader.array(|reader| {
            Ok(StoredRun { end: reader.i64()?, is_done: reader.i8()? != 0, deliveries: reader.i16()? })
        })?;
        let bounds = std::iter::once(start).chain(runs.iter().map(|run| run.end));
        if bounds.is_sorted_by(|a, b| a < b) { Ok(Self { start, runs }) } else { Err(DecodeError::Malformed) }
    }
}
