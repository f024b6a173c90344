//! Walks a message field by field, copying it with edits.

use std::collections::HashMap;

use kafka_protocol::ResponseError;
use lowmark_records::put_unsigned_varint;
use uuid::Uuid;

use super::Topics;
use crate::guard::{MAX_ARRAY_ELEMENTS, MAX_FIELDS, WireError};

/// Begins the name that stands in for an unknown topic id. No topic can have such a name.
const UNKNOWN_ID_PREFIX: &str = "id:";

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    /// Copies this many bytes.
    Fixed(usize),
    /// Copies a string, which may be null.
    Text,
    /// Copies an array, which may be null, by applying these steps to each element.
    Array(&'static [Step]),
    /// Copies the tagged fields that end a structure.
    Tags,
    Insert(&'static [u8]),
    /// Leaves out what the step would write.
    Skip(&'static Step),
    /// Replaces this many bytes by what the function makes of them.
    Map(usize, fn(&[u8]) -> Vec<u8>),
    /// Makes tagged fields of the last fields of a structure, numbered from 0, in place of its own.
    IntoTags(&'static [Step]),
    /// Moves this many bytes behind the steps, which finish their structure, to be its one tagged field.
    IntoTag(usize, &'static [Step]),
    /// The reverse: puts the structure's tagged field, or else these bytes, ahead of the steps that finish it.
    FromTag(&'static [u8], &'static [Step]),
    TopicIdToName,
    TopicNameToId,
    /// Copies a partition's error code, unless the id of its topic was unknown and the request as a whole allowed.
    PartitionError,
}

pub(super) struct Rewriter<'a> {
    rest: &'a [u8],
    is_flexible: bool,
    topics: &'a dyn Topics,
    pub topic_ids: HashMap<String, Uuid>,
    in_unknown_topic: bool,
}

impl<'a> Rewriter<'a> {
    pub fn new(body: &'a [u8], is_flexible: bool, topics: &'a dyn Topics, topic_ids: HashMap<String, Uuid>) -> Self {
        Self { rest: body, is_flexible, topics, topic_ids, in_unknown_topic: false }
    }

    pub fn rewrite(&mut self, steps: &[Step]) -> Result<Vec<u8>, WireError> {
        let mut out = Vec::with_capacity(self.rest.len());
        self.apply_all(steps, &mut out)?;
        out.extend_from_slice(self.rest);
        Ok(out)
    }

    fn apply_all(&mut self, steps: &[Step], out: &mut Vec<u8>) -> Result<(), WireError> {
        steps.iter().try_for_each(|step| self.apply(step, out))
    }

    fn apply(&mut self, step: &Step, out: &mut Vec<u8>) -> Result<(), WireError> {
        match *step {
            Step::Fixed(count) => out.extend_from_slice(self.take(count)?),
            Step::Text => _ = self.copy(out, Self::text)?,
            Step::Array(element) => {
                for _ in 0..self.copy(out, Self::count)? {
                    self.apply_all(element, out)?;
                }
            }
            Step::Tags => self.copy(out, Self::tags)?,
            Step::Insert(bytes) => out.extend_from_slice(bytes),
            Step::Skip(step) => self.apply(step, &mut Vec::new())?,
            Step::Map(count, map) => out.extend(map(self.take(count)?)),
            Step::IntoTags(fields) => {
                put_unsigned_varint(out, fields.len() as u64);
                for (tag, field) in fields.iter().enumerate() {
                    let mut bytes = Vec::new();
                    self.apply(field, &mut bytes)?;
                    put_unsigned_varint(out, tag as u64);
                    put_unsigned_varint(out, bytes.len() as u64);
                    out.extend(bytes);
                }
                self.tags()?;
            }
            Step::IntoTag(count, rest) => {
                let field = self.take(count)?;
                self.apply_all(rest, out)?;
                self.tags()?;
                for number in [1, 0, count] {
                    put_unsigned_varint(out, number as u64);
                }
                out.extend_from_slice(field);
            }
            Step::FromTag(default, rest) => {
                let mut others = Vec::new();
                self.apply_all(rest, &mut others)?;
                let mut field = default;
                for _ in 0..self.varint()? {
                    let _tag = self.varint()?;
                    let size = self.varint()?;
                    field = self.take(size)?;
                }
                out.extend_from_slice(field);
                out.extend(others);
                put_unsigned_varint(out, 0);
            }
            Step::TopicIdToName => {
                // A name is longer than an id, so this stops what the guard would refuse before it takes the memory.
                if out.len() > MAX_FIELDS * size_of::<Uuid>() {
                    return Err(WireError::TooManyFields);
                }
                let id = Uuid::from_bytes(self.number()?);
                let name = self.topics.name_of(id).unwrap_or_else(|| format!("{UNKNOWN_ID_PREFIX}{id}"));
                put_unsigned_varint(out, name.len() as u64 + 1);
                out.extend_from_slice(name.as_bytes());
                self.topic_ids.insert(name, id);
            }
            Step::TopicNameToId => {
                let name = String::from_utf8_lossy(self.text()?);
                let id = self.topic_ids.get(&*name).copied().or_else(|| self.topics.id_of(&name));
                self.in_unknown_topic = name.starts_with(UNKNOWN_ID_PREFIX);
                out.extend_from_slice(id.unwrap_or_default().as_bytes());
            }
            Step::PartitionError => {
                let own = i16::from_be_bytes(self.number()?);
                let denials =
                    [ResponseError::GroupAuthorizationFailed, ResponseError::TransactionalIdAuthorizationFailed];
                let is_denied = denials.iter().any(|denial| denial.code() == own);
                let code = if self.in_unknown_topic && !is_denied { ResponseError::UnknownTopicId.code() } else { own };
                out.extend(code.to_be_bytes());
            }
        }
        Ok(())
    }

    /// Copies the bytes that `read` passes over.
    fn copy<T>(&mut self, out: &mut Vec<u8>, read: fn(&mut Self) -> Result<T, WireError>) -> Result<T, WireError> {
        let before = self.rest;
        let value = read(self)?;
        out.extend_from_slice(&before[..before.len() - self.rest.len()]);
        Ok(value)
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], WireError> {
        self.rest.split_off(..count).ok_or_else(|| WireError::Malformed("it is cut short".into()))
    }

    fn number<const BYTES: usize>(&mut self) -> Result<[u8; BYTES], WireError> {
        let mut bytes = [0; BYTES];
        bytes.copy_from_slice(self.take(BYTES)?);
        Ok(bytes)
    }

    fn varint(&mut self) -> Result<usize, WireError> {
        let mut number = 0;
        for shift in (0..32).step_by(7) {
            let [byte] = self.number()?;
            number |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(WireError::Malformed("a varint is too long".into()))
    }

    /// A null string counts as empty.
    fn text(&mut self) -> Result<&'a [u8], WireError> {
        let length = if self.is_flexible {
            self.varint()?.saturating_sub(1)
        } else {
            i16::from_be_bytes(self.number()?).max(0) as usize
        };
        self.take(length)
    }

    /// A null array counts as empty.
    fn count(&mut self) -> Result<usize, WireError> {
        let count = if self.is_flexible {
            self.varint()?.saturating_sub(1)
        } else {
            i32::from_be_bytes(self.number()?).max(0) as usize
        };
        if count > MAX_ARRAY_ELEMENTS {
            return Err(WireError::LengthTooLarge(count as u64));
        }
        Ok(count)
    }

    fn tags(&mut self) -> Result<(), WireError> {
        for _ in 0..self.varint()? {
            let _tag = self.varint()?;
            let size = self.varint()?;
            self.take(size)?;
        }
        Ok(())
    }
}
