//! Fields, extensions, maps and groups.

use std::collections::{HashSet, VecDeque};

use prost_reflect::{
    DynamicMessage, ExtensionDescriptor, FieldDescriptor, Kind, MessageDescriptor, OneofDescriptor, Syntax, Value,
};
use prost_types::FieldDescriptorProto;
use prost_types::field_descriptor_proto::{Label, Type};

use super::{Printer, braces, sections};
use crate::protobuf::{names, options};

/// A message's field or an extension: they print alike.
pub(super) struct Field {
    pub(super) proto: FieldDescriptorProto,
    /// The oneof that it is declared in; not the one made up for a proto3 `optional`.
    pub(super) oneof: Option<OneofDescriptor>,
    kind: Kind,
    is_map: bool,
    options: DynamicMessage,
    default: Option<Value>,
    extendee: Option<MessageDescriptor>,
}

impl From<FieldDescriptor> for Field {
    fn from(field: FieldDescriptor) -> Self {
        let proto = field.field_descriptor_proto().clone();
        Self {
            oneof: if proto.proto3_optional() { None } else { field.containing_oneof() },
            kind: field.kind(),
            is_map: field.is_map(),
            options: field.options(),
            default: proto.default_value.is_some().then(|| Value::default_value_for_field(&field)),
            extendee: None,
            proto,
        }
    }
}

impl From<ExtensionDescriptor> for Field {
    fn from(field: ExtensionDescriptor) -> Self {
        let proto = field.field_descriptor_proto().clone();
        Self {
            oneof: None,
            kind: field.kind(),
            is_map: false,
            options: field.options(),
            default: proto.default_value.is_some().then(|| Value::default_value_for_extension(&field)),
            extendee: Some(field.containing_message()),
            proto,
        }
    }
}

impl Field {
    /// The message that a map or a group declares along with the field.
    fn implicit_message(&self) -> Option<&MessageDescriptor> {
        if self.is_map || self.proto.r#type() == Type::Group { self.kind.as_message() } else { None }
    }
}

/// The messages of one scope that are still to be printed, in index order. `None` is the slot of an implicit one.
pub(super) struct Siblings(VecDeque<Option<MessageDescriptor>>);

impl Siblings {
    pub(super) fn new<'a>(
        messages: impl Iterator<Item = MessageDescriptor>,
        fields: impl IntoIterator<Item = &'a Field>,
    ) -> Self {
        let implicit: HashSet<_> =
            fields.into_iter().filter_map(Field::implicit_message).map(|m| m.full_name()).collect();
        Self(messages.map(|message| (!implicit.contains(message.full_name())).then_some(message)).collect())
    }
}

impl Printer {
    /// Prints the messages up to the next implicit one, or all that are left.
    pub(super) fn messages_before_implicit(&self, siblings: &mut Siblings) -> String {
        let mut text = String::new();
        while let Some(Some(message)) = siblings.0.pop_front_if(|slot| slot.is_some()) {
            text += &self.message(&message);
        }
        text
    }

    /// Prints the messages that must come before `field` for all to keep their indexes.
    pub(super) fn make_way_for(&self, field: &Field, siblings: &mut Siblings) -> String {
        if field.implicit_message().is_none() {
            return String::new();
        }
        let text = self.messages_before_implicit(siblings);
        siblings.0.pop_front();
        text
    }

    pub(super) fn field(&self, field: &Field, scope: &str, siblings: &mut Siblings) -> String {
        self.make_way_for(field, siblings) + &self.declaration(field, scope)
    }

    pub(super) fn extensions(&self, mut fields: Vec<Field>, scope: &str, siblings: &mut Siblings) -> String {
        if self.normalizes() {
            fields.sort_by(|a, b| (a.proto.extendee(), a.proto.number()).cmp(&(b.proto.extendee(), b.proto.number())));
        }
        let mut text = String::new();
        for run in fields.chunk_by(|a, b| a.extendee == b.extendee) {
            let Some(extendee) = &run[0].extendee else { continue };
            text.extend(run.iter().map(|field| self.make_way_for(field, siblings)));
            let body = sections([run.iter().map(|field| self.declaration(field, scope)).collect()]);
            text += &braces(&format!("extend {}", self.type_name(extendee.full_name(), scope)), &body);
        }
        text
    }

    pub(super) fn declaration(&self, field: &Field, scope: &str) -> String {
        let label = match field.proto.label() {
            _ if field.is_map || field.oneof.is_some() => "",
            Label::Repeated => "repeated ",
            Label::Required => "required ",
            Label::Optional if self.syntax == Syntax::Proto2 || field.proto.proto3_optional() => "optional ",
            Label::Optional => "",
        };
        let (name, number) = (field.proto.name(), field.proto.number());
        let options = self.bracketed(self.field_options(field, scope));
        let type_name = match field.implicit_message() {
            Some(entry) if field.is_map => {
                let (key, value) = (entry.map_entry_key_field().kind(), entry.map_entry_value_field().kind());
                format!("map<{}, {}>", self.kind_name(&key, scope), self.kind_name(&value, scope))
            }
            // Only a group of this scope is printed in place: a crafted descriptor could make one contain itself.
            Some(group) if group.full_name().rsplit_once('.').map_or("", |(parent, _)| parent) == scope => {
                return braces(
                    &format!("{label}group {} = {number}{options}", group.name()),
                    &self.message_body(group),
                );
            }
            _ => self.kind_name(&field.kind, scope),
        };
        format!("{label}{type_name} {name} = {number}{options};\n")
    }

    fn kind_name(&self, kind: &Kind, scope: &str) -> String {
        match kind {
            Kind::Message(_) | Kind::Enum(_) => self.type_name(names::of_kind(kind), scope),
            scalar => names::of_kind(scalar).to_owned(),
        }
    }

    fn field_options(&self, field: &Field, scope: &str) -> Vec<(String, String)> {
        let mut list = self.option_list(&field.options, scope);
        if let Some(default) = &field.default {
            list.push(("default".to_owned(), options::values(default, &field.kind, self.style).concat()));
        }
        // Some compilers fill in every JSON name and some none, so only one that says something new is printed.
        let json_name = field.proto.json_name.as_deref().filter(|&json| json != default_json_name(field.proto.name()));
        list.extend(json_name.map(|json| ("json_name".to_owned(), options::quote(json))));
        list
    }
}

fn default_json_name(name: &str) -> String {
    let mut words = name.split('_');
    let mut json_name = words.next().unwrap_or_default().to_owned();
    for mut word in words.map(str::chars) {
        json_name.extend(word.next().map(|first| first.to_ascii_uppercase()));
        json_name.extend(word);
    }
    json_name
}
