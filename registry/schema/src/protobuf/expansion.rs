//! Bounds the JSON of a decoded message before it is built.
//!
//! The JSON shows unset fields too, and unpacks each `Any`, where the decoder's own limit on depth starts anew.

use prost::bytes::Bytes;
use prost_reflect::{DynamicMessage, ReflectMessage, Value};

use crate::SchemaError;
use crate::limits::{ANY_DEPTH, MESSAGE_DEPTH, MESSAGE_VALUES, values_in_name};

pub(super) fn check(message: &DynamicMessage) -> Result<(), SchemaError> {
    Expansion::default().message(message, Depth::default())
}

#[derive(Default)]
struct Expansion {
    values: usize,
}

#[derive(Clone, Copy, Default)]
struct Depth {
    messages: usize,
    anys: usize,
}

impl Expansion {
    fn count(&mut self, values: usize) -> Result<(), SchemaError> {
        self.values += values;
        MESSAGE_VALUES.check(self.values)
    }

    fn message(&mut self, message: &DynamicMessage, outer: Depth) -> Result<(), SchemaError> {
        MESSAGE_DEPTH.check(outer.messages)?;
        let depth = Depth { messages: outer.messages + 1, ..outer };
        if let Some(packed) = unpack(message) {
            ANY_DEPTH.check(depth.anys + 1)?;
            return self.message(&packed, Depth { anys: depth.anys + 1, ..depth });
        }
        for field in message.descriptor().fields() {
            self.count(1 + values_in_name(field.name()))?;
        }
        let fields = message.fields().map(|(_, value)| value);
        let extensions = message.extensions().map(|(_, value)| value);
        fields.chain(extensions).try_for_each(|value| self.value(value, depth))
    }

    fn value(&mut self, value: &Value, depth: Depth) -> Result<(), SchemaError> {
        match value {
            Value::Message(message) => self.message(message, depth),
            Value::List(items) => {
                self.count(items.len())?;
                items.iter().try_for_each(|item| self.value(item, depth))
            }
            Value::Map(entries) => {
                self.count(entries.len())?;
                entries.values().try_for_each(|entry| self.value(entry, depth))
            }
            _ => Ok(()),
        }
    }
}

/// What an `Any` holds. If that cannot be read, building the JSON fails and says why.
fn unpack(message: &DynamicMessage) -> Option<DynamicMessage> {
    let descriptor = message.descriptor();
    if descriptor.full_name() != "google.protobuf.Any" {
        return None;
    }
    let any: prost_types::Any = message.transcode_to().ok()?;
    let packed_type = descriptor.parent_pool().get_message_by_name(any.type_url.rsplit('/').next()?)?;
    DynamicMessage::decode(packed_type, Bytes::from(any.value)).ok()
}
