//! Keeps the options that come from an import that nobody registered, such as a file of annotations.
//!
//! The linker refuses an option that it cannot resolve. So the missing file is replaced by one that declares a string
//! option for each kind of declaration, and each unknown option travels in that string until it is printed.

use std::collections::HashSet;

use prost_reflect::DescriptorPool;
use prost_types::uninterpreted_option::NamePart;
use prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto, UninterpretedOption,
};

use super::options::quote;

pub(super) const PACKAGE: &str = "lowmark_verbatim";
pub(super) const FILE: &str = "lowmark/verbatim.proto";
/// What stands between a carried option's name and its value.
pub(super) const EQUALS: &str = " = ";

/// The text of [`FILE`].
pub(super) fn declarations() -> String {
    let kinds = ["File", "Message", "Field", "Oneof", "Enum", "EnumValue", "Service", "Method", "ExtensionRange"];
    let extend = |kind| format!("extend google.protobuf.{kind}Options {{ repeated string {kind} = 536870911; }}");
    format!(r#"package {PACKAGE}; import "google/protobuf/descriptor.proto"; {}"#, kinds.map(extend).concat())
}

/// The text that stands in for a missing file.
pub(super) fn stand_in() -> String {
    format!(r#"import public "{FILE}";"#)
}

/// Wraps each option of `file` whose name neither the file nor `imports` declares.
pub(super) fn wrap_unknown_options(file: &mut FileDescriptorProto, imports: &DescriptorPool) {
    let mut known = Known::default();
    for extension in imports.all_extensions() {
        known.add(extension.full_name());
    }
    known.add_declared(file.package(), &file.extension, &file.message_type);

    known.wrap("File", file.options.iter_mut().flat_map(|options| &mut options.uninterpreted_option));
    known.wrap_in(&mut file.extension, &mut file.enum_type, &mut file.message_type);
    for service in &mut file.service {
        known.wrap("Service", service.options.iter_mut().flat_map(|options| &mut options.uninterpreted_option));
        let methods = service.method.iter_mut().flat_map(|method| &mut method.options);
        known.wrap("Method", methods.flat_map(|options| &mut options.uninterpreted_option));
    }
}

/// Every spelling of every extension: `a.b.c`, `b.c` and `c`.
#[derive(Default)]
struct Known(HashSet<String>);

impl Known {
    fn add(&mut self, full_name: &str) {
        let spellings = std::iter::successors(Some(full_name), |name| Some(name.split_once('.')?.1));
        self.0.extend(spellings.map(str::to_owned));
    }

    fn add_declared(&mut self, scope: &str, extensions: &[FieldDescriptorProto], messages: &[DescriptorProto]) {
        for extension in extensions {
            self.add(&format!("{scope}.{}", extension.name()));
        }
        for message in messages {
            self.add_declared(&format!("{scope}.{}", message.name()), &message.extension, &message.nested_type);
        }
    }

    fn wrap_in(
        &self,
        extensions: &mut [FieldDescriptorProto],
        enums: &mut [EnumDescriptorProto],
        messages: &mut [DescriptorProto],
    ) {
        self.wrap_fields(extensions);
        for enumeration in enums {
            self.wrap("Enum", enumeration.options.iter_mut().flat_map(|options| &mut options.uninterpreted_option));
            let values = enumeration.value.iter_mut().flat_map(|value| &mut value.options);
            self.wrap("EnumValue", values.flat_map(|options| &mut options.uninterpreted_option));
        }
        for message in messages {
            self.wrap("Message", message.options.iter_mut().flat_map(|options| &mut options.uninterpreted_option));
            self.wrap_fields(&mut message.field);
            let oneofs = message.oneof_decl.iter_mut().flat_map(|oneof| &mut oneof.options);
            self.wrap("Oneof", oneofs.flat_map(|options| &mut options.uninterpreted_option));
            let ranges = message.extension_range.iter_mut().flat_map(|range| &mut range.options);
            self.wrap("ExtensionRange", ranges.flat_map(|options| &mut options.uninterpreted_option));
            self.wrap_in(&mut message.extension, &mut message.enum_type, &mut message.nested_type);
        }
    }

    fn wrap_fields(&self, fields: &mut [FieldDescriptorProto]) {
        let options = fields.iter_mut().flat_map(|field| &mut field.options);
        self.wrap("Field", options.flat_map(|options| &mut options.uninterpreted_option));
    }

    fn wrap<'a>(&self, kind: &str, options: impl Iterator<Item = &'a mut UninterpretedOption>) {
        let is_unknown =
            |part: &NamePart| part.is_extension && !self.0.contains(part.name_part.trim_start_matches('.'));
        for option in options.filter(|option| option.name.iter().any(is_unknown)) {
            *option = UninterpretedOption {
                name: vec![NamePart { name_part: format!(".{PACKAGE}.{kind}"), is_extension: true }],
                string_value: Some(format!("{}{EQUALS}{}", name(option), value(option)).into_bytes()),
                ..UninterpretedOption::default()
            };
        }
    }
}

fn name(option: &UninterpretedOption) -> String {
    let spell =
        |part: &NamePart| if part.is_extension { format!("({})", part.name_part) } else { part.name_part.clone() };
    option.name.iter().map(spell).collect::<Vec<_>>().join(".")
}

fn value(option: &UninterpretedOption) -> String {
    match option {
        UninterpretedOption { positive_int_value: Some(number), .. } => number.to_string(),
        UninterpretedOption { negative_int_value: Some(number), .. } => number.to_string(),
        UninterpretedOption { double_value: Some(number), .. } => format!("{number:?}").to_lowercase(),
        UninterpretedOption { aggregate_value: Some(members), .. } => format!("{{ {members} }}"),
        UninterpretedOption { string_value: Some(bytes), .. } => match str::from_utf8(bytes) {
            Ok(text) => quote(text),
            Err(_) => format!("\"{}\"", bytes.escape_ascii()),
        },
        _ => option.identifier_value().to_owned(),
    }
}
