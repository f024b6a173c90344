//! Protobuf compatibility: messages match by name and fields by number. Enums may change freely.
//!
//! No rule offers alternatives, so each pair of messages is simply queued once and every finding counts.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use prost_reflect::{Cardinality, FieldDescriptor, Kind, MessageDescriptor, OneofDescriptor, Syntax};

use super::{Model, names};
use crate::SchemaError;
use crate::error::brief;
use crate::limits::{self, Budget};

pub(crate) fn compare(reader: &Model, writer: &Model) -> Result<Vec<String>, SchemaError> {
    let mut diff = Diff::default();
    let (read, written) = (reader.file.package_name(), writer.file.package_name());
    if read != written {
        let explanation = format!("the reader's package is {:?} and the writer's is {:?}", brief(read), brief(written));
        diff.report("PACKAGE_CHANGED", "package", explanation);
    }
    diff.declared_messages(reader.file.messages(), writer.file.messages())?;
    while let Some((reader, writer)) = diff.queue.pop_front() {
        diff.message(&reader, &writer)?;
    }
    Ok(diff.messages)
}

#[derive(Default)]
struct Diff {
    queue: VecDeque<(MessageDescriptor, MessageDescriptor)>,
    queued: HashSet<(String, String)>,
    budget: Budget,
    messages: Vec<String>,
}

/// Types that are encoded alike, and so can replace one another.
#[derive(PartialEq, Eq)]
enum Encoding {
    Varint,
    ZigZag,
    Bytes,
    Fixed32,
    Fixed64,
    Float,
    Double,
    Message,
    Group,
    Map,
}

impl Diff {
    fn report(&mut self, code: &str, place: &str, explanation: impl AsRef<str>) {
        if self.messages.len() < limits::INCOMPATIBILITIES {
            self.messages.push(format!("{code} at {}: {}", brief(place), explanation.as_ref()));
        }
    }

    fn report_field(&mut self, code: &str, field: &FieldDescriptor, explanation: impl AsRef<str>) {
        self.report(code, &format!("{} (field {})", field.full_name(), field.number()), explanation);
    }

    fn enqueue(&mut self, reader: MessageDescriptor, writer: MessageDescriptor) -> Result<(), SchemaError> {
        self.budget.spend_on([reader.full_name(), writer.full_name()])?;
        if self.queued.insert((reader.full_name().to_owned(), writer.full_name().to_owned())) {
            self.queue.push_back((reader, writer));
        }
        Ok(())
    }

    fn declared_messages(
        &mut self,
        readers: impl Iterator<Item = MessageDescriptor>,
        writers: impl Iterator<Item = MessageDescriptor>,
    ) -> Result<(), SchemaError> {
        let mut readers: HashMap<_, _> = readers.map(|message| (message.name().to_owned(), message)).collect();
        self.budget.spend_on(readers.keys())?;
        for writer in writers.filter(|message| !message.is_map_entry()) {
            self.budget.spend_on_pair()?;
            match readers.remove(writer.name()) {
                Some(reader) => self.enqueue(reader, writer)?,
                None if is_group(&writer) => {}
                None => self.report("MESSAGE_REMOVED", writer.full_name(), "the reader lacks this message"),
            }
        }
        Ok(())
    }

    fn message(&mut self, reader: &MessageDescriptor, writer: &MessageDescriptor) -> Result<(), SchemaError> {
        for read in reader.fields() {
            self.budget.spend_on_pair()?;
            match writer.get_field(read.number()) {
                Some(written) => self.field(&read, &written)?,
                None if read.is_required() => {
                    self.report_field(
                        "REQUIRED_FIELD_ADDED",
                        &read,
                        "the reader requires a field that the writer lacks",
                    );
                }
                None => {}
            }
        }
        for written in writer.fields() {
            self.budget.spend(1)?;
            if written.is_required() && reader.get_field(written.number()).is_none() {
                self.report_field(
                    "REQUIRED_FIELD_REMOVED",
                    &written,
                    "the reader lacks a field that the writer requires",
                );
            }
        }
        self.shrunken_oneofs(reader, writer);
        self.merged_oneofs(reader, writer);
        self.declared_messages(reader.child_messages(), writer.child_messages())
    }

    /// A oneof may go as a whole, but not in part.
    fn shrunken_oneofs(&mut self, reader: &MessageDescriptor, writer: &MessageDescriptor) {
        let kept: HashSet<_> = declared_oneofs(reader).map(|oneof| oneof.name().to_owned()).collect();
        for oneof in declared_oneofs(writer) {
            let removed: Vec<_> = oneof.fields().filter(|field| reader.get_field(field.number()).is_none()).collect();
            if kept.contains(oneof.name()) || removed.len() < oneof.fields().len() {
                for field in removed {
                    let explanation =
                        format!("the reader lacks this member of the writer's oneof {}", brief(oneof.name()));
                    self.report_field("ONEOF_FIELD_REMOVED", &field, explanation);
                }
            }
        }
    }

    /// Fields that the writer can set together may not share a oneof.
    fn merged_oneofs(&mut self, reader: &MessageDescriptor, writer: &MessageDescriptor) {
        for oneof in declared_oneofs(reader) {
            let (mut independent, mut origins) = (0, BTreeSet::new());
            for written in oneof.fields().filter_map(|field| writer.get_field(field.number())) {
                match declared_oneof(&written) {
                    Some(origin) => _ = origins.insert(origin.name().to_owned()),
                    None => independent += 1,
                }
            }
            if independent + origins.len() > 1 {
                let code =
                    if independent > 1 { "MULTIPLE_FIELDS_MOVED_TO_ONEOF" } else { "FIELD_MOVED_TO_EXISTING_ONEOF" };
                self.report(
                    code,
                    oneof.full_name(),
                    "the reader's oneof holds fields that the writer can set together",
                );
            }
        }
    }

    fn field(&mut self, reader: &FieldDescriptor, writer: &FieldDescriptor) -> Result<(), SchemaError> {
        let changed = || format!("the reader's {} cannot read the writer's {}", describe(reader), describe(writer));
        let (read, written) = (encoding(reader), encoding(writer));
        if read != written {
            let is_scalar = |encoding| !matches!(encoding, Encoding::Message | Encoding::Group | Encoding::Map);
            let code =
                if is_scalar(read) && is_scalar(written) { "FIELD_SCALAR_KIND_CHANGED" } else { "FIELD_KIND_CHANGED" };
            self.report_field(code, reader, changed());
        } else if let (Kind::Message(read_type), Kind::Message(written_type)) = (reader.kind(), writer.kind()) {
            if read == Encoding::Map || local_name(&read_type) == local_name(&written_type) {
                self.enqueue(read_type, written_type)?;
            } else {
                self.report_field("FIELD_NAMED_TYPE_CHANGED", reader, changed());
            }
        } else if let (Some(read_label), Some(written_label)) = (explicit_label(reader), explicit_label(writer))
            && read_label != written_label
            && read != Encoding::Bytes
        {
            let explanation = format!("the reader's field is {read_label} and the writer's is {written_label}");
            self.report_field("FIELD_NUMERIC_LABEL_CHANGED", reader, explanation);
        }
        Ok(())
    }
}

fn encoding(field: &FieldDescriptor) -> Encoding {
    match field.kind() {
        Kind::Int32 | Kind::Int64 | Kind::Uint32 | Kind::Uint64 | Kind::Bool | Kind::Enum(_) => Encoding::Varint,
        Kind::Sint32 | Kind::Sint64 => Encoding::ZigZag,
        Kind::String | Kind::Bytes => Encoding::Bytes,
        Kind::Fixed32 | Kind::Sfixed32 => Encoding::Fixed32,
        Kind::Fixed64 | Kind::Sfixed64 => Encoding::Fixed64,
        Kind::Float => Encoding::Float,
        Kind::Double => Encoding::Double,
        Kind::Message(_) if field.is_map() => Encoding::Map,
        Kind::Message(_) if field.is_group() => Encoding::Group,
        Kind::Message(_) => Encoding::Message,
    }
}

fn describe(field: &FieldDescriptor) -> String {
    if field.is_map() { "map".to_owned() } else { brief(names::of_kind(&field.kind())) }
}

/// The label that the field has in `.proto` text, if any.
fn explicit_label(field: &FieldDescriptor) -> Option<&'static str> {
    let is_proto2 = field.parent_file().syntax() == Syntax::Proto2;
    match field.cardinality() {
        Cardinality::Repeated => Some("repeated"),
        Cardinality::Required => Some("required"),
        Cardinality::Optional if declared_oneof(field).is_some() => None,
        Cardinality::Optional => (is_proto2 || field.field_descriptor_proto().proto3_optional()).then_some("optional"),
    }
}

/// Leaves out the oneofs made up for proto3 `optional` fields.
fn declared_oneofs(message: &MessageDescriptor) -> impl Iterator<Item = OneofDescriptor> {
    message.oneofs().filter(|oneof| !oneof.is_synthetic())
}

fn declared_oneof(field: &FieldDescriptor) -> Option<OneofDescriptor> {
    field.containing_oneof().filter(|oneof| !oneof.is_synthetic())
}

/// A group comes and goes with its field.
fn is_group(message: &MessageDescriptor) -> bool {
    let field = message.parent_message().and_then(|parent| parent.get_field_by_name(&message.name().to_lowercase()));
    field.is_some_and(|field| field.is_group())
}

/// The name without its package.
fn local_name(message: &MessageDescriptor) -> &str {
    message.full_name()[message.package_name().len()..].trim_start_matches('.')
}
