//! Converts between Protobuf's JSON mapping and a payload: the path to the message type, then the message.

use prost::Message;
use prost_reflect::{DynamicMessage, FileDescriptor, MessageDescriptor, SerializeOptions};
use serde_json::Value;

use super::{Model, expansion};
use crate::error::{brief, clip};
use crate::{Payload, limits, zigzag};

pub(crate) fn encode(model: &Model, value: &Value, message: Option<&str>) -> Result<Vec<u8>, String> {
    let descriptor = match message {
        Some(name) => find(&model.file, name)?,
        None => model.file.messages().next().ok_or("the schema defines no message")?,
    };
    let mut out = Vec::new();
    // A descriptor's path alternates between a field number and an index.
    match descriptor.path().iter().skip(1).step_by(2).collect::<Vec<_>>()[..] {
        [0] => out.push(0),
        ref indexes => {
            zigzag::put(&mut out, indexes.len() as i64);
            indexes.iter().for_each(|&&index| zigzag::put(&mut out, index.into()));
        }
    }
    let mut track = serde_path_to_error::Track::new();
    let tracked = serde_path_to_error::Deserializer::new(value, &mut track);
    let message = DynamicMessage::deserialize(descriptor, tracked).map_err(|error| {
        let path: String = track.path().iter().map(|step| format!("/{step}")).collect();
        let cause = clip(&error.to_string(), limits::MESSAGE_BYTES);
        if path.is_empty() { cause } else { format!("at {}: {cause}", brief(&path)) }
    })?;
    out.extend(message.encode_to_vec());
    Ok(out)
}

/// Finds a message type of `file` by its full name, or by its name within the package.
fn find(file: &FileDescriptor, name: &str) -> Result<MessageDescriptor, String> {
    let in_package = format!("{}.{name}", file.package_name());
    let mut found = [name, &in_package].into_iter().filter_map(|name| file.parent_pool().get_message_by_name(name));
    found.find(|message| message.parent_file() == *file).ok_or_else(|| {
        let known: Vec<_> = file.messages().map(|message| message.full_name().to_owned()).collect();
        format!("the schema has no message {:?}; it has {}", brief(name), brief(&known.join(", ")))
    })
}

pub(crate) fn decode(model: &Model, mut bytes: &[u8]) -> Result<Payload, String> {
    let descriptor = take_message_type(&model.file, &mut bytes)?;
    let name = descriptor.full_name().to_owned();
    let message = DynamicMessage::decode(descriptor, bytes).map_err(|error| brief(&error.to_string()))?;
    expansion::check(&message).map_err(|error| error.to_string())?;
    // As the user would write it: by the schema's own names, with numbers as numbers and zeros shown.
    let options =
        SerializeOptions::new().use_proto_field_name(true).stringify_64_bit_integers(false).skip_default_fields(false);
    let json = message.serialize_with_options(serde_json::value::Serializer, &options);
    Ok(Payload { json: json.map_err(|error| brief(&error.to_string()))?, message: Some(name) })
}

fn take_message_type(file: &FileDescriptor, bytes: &mut &[u8]) -> Result<MessageDescriptor, String> {
    const UNKNOWN: &str = "its message indexes name no message of the schema";
    let count = zigzag::take(bytes)?;
    if count == 0 {
        return file.messages().next().ok_or_else(|| UNKNOWN.into());
    }
    let mut found: Option<MessageDescriptor> = None;
    for _ in 0..count {
        let index = usize::try_from(zigzag::take(bytes)?).map_err(|_| UNKNOWN)?;
        let inner = match &found {
            None => file.messages().nth(index),
            Some(outer) => outer.child_messages().nth(index),
        };
        found = Some(inner.ok_or(UNKNOWN)?);
    }
    found.ok_or_else(|| UNKNOWN.into())
}
