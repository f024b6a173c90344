//! Prints a linked file as `.proto` text, in Confluent's layout.
//!
//! Every message keeps its index among its siblings, counting map entries and groups: a record's header names its
//! message by those indexes.

mod fields;
mod ranges;

use std::cell::Cell;
use std::collections::{BTreeSet, HashSet};

use prost_reflect::{
    DynamicMessage, EnumDescriptor, FileDescriptor, MessageDescriptor, OneofDescriptor, ServiceDescriptor, Syntax,
};

use super::names::Names;
use super::options::{self, block, indent, quote};
use crate::{SchemaError, limits};
use fields::{Field, Siblings};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Canonical,
    /// Full names, with imports, options, fields, enum values and ranges sorted.
    Normalized,
}

pub(super) fn print(file: &FileDescriptor, style: Style) -> Result<String, SchemaError> {
    let printer = Printer { names: Names::new(file), style, syntax: file.syntax(), name_bytes: Cell::new(0) };
    let text = printer.file(file);
    limits::SCHEMA_BYTES.check(printer.name_bytes.get())?;
    Ok(text)
}

struct Printer {
    names: Names,
    style: Style,
    syntax: Syntax,
    /// The length of the type names printed. A short name can stand for a long one any number of times.
    name_bytes: Cell<usize>,
}

/// Each part that is not empty, after a line break.
fn sections<const N: usize>(parts: [String; N]) -> String {
    parts.iter().filter(|part| !part.is_empty()).flat_map(|part| ["\n", part]).collect()
}

fn braces(head: &str, body: &str) -> String {
    match body.strip_prefix('\n') {
        Some(body) => format!("{head} {{\n{}}}\n", indent(body)),
        None => format!("{head} {{}}\n"),
    }
}

impl Printer {
    fn normalizes(&self) -> bool {
        self.style == Style::Normalized
    }

    fn file(&self, file: &FileDescriptor) -> String {
        let package = file.package_name();
        let mut head = String::from(match self.syntax {
            Syntax::Proto3 => "syntax = \"proto3\";\n",
            Syntax::Proto2 if self.normalizes() => "",
            Syntax::Proto2 => "syntax = \"proto2\";\n",
        });
        if !package.is_empty() {
            head += &format!("package {package};\n");
        }
        let extensions: Vec<_> = file.extensions().map(Field::from).collect();
        let mut siblings = Siblings::new(file.messages(), &extensions);
        let leading = self.messages_before_implicit(&mut siblings);
        let types = leading + &file.enums().map(|enumeration| self.enumeration(&enumeration)).collect::<String>();
        let extensions = self.extensions(extensions, package, &mut siblings);
        let text = head
            + &sections([
                self.imports(file),
                self.option_statements(&file.options(), package),
                types,
                extensions + &self.messages_before_implicit(&mut siblings),
                file.services().map(|service| self.service(&service)).collect(),
            ]);
        // A proto2 file with nothing in it must not print as no text at all.
        if text.is_empty() { "syntax = \"proto2\";\n".to_owned() } else { text }
    }

    fn imports(&self, file: &FileDescriptor) -> String {
        let proto = file.file_descriptor_proto();
        let (public, weak): (BTreeSet<_>, BTreeSet<_>) =
            (proto.public_dependency.iter().collect(), proto.weak_dependency.iter().collect());
        let modifier = |index| match (public.contains(&index), weak.contains(&index)) {
            (true, _) => "public ",
            (_, true) => "weak ",
            _ => "",
        };
        let mut seen = HashSet::new();
        let imports = (0..).zip(&proto.dependency).filter(|(_, path)| seen.insert(*path));
        let mut imports: Vec<_> = imports.map(|(index, path)| (modifier(index), path.as_str())).collect();
        imports.sort_by_key(|&(modifier, path)| (modifier, if self.normalizes() { path } else { "" }));
        imports.into_iter().map(|(modifier, path)| format!("import {modifier}{};\n", quote(path))).collect()
    }

    fn message(&self, message: &MessageDescriptor) -> String {
        braces(&format!("message {}", message.name()), &self.message_body(message))
    }

    fn message_body(&self, message: &MessageDescriptor) -> String {
        let (scope, proto) = (message.full_name(), message.descriptor_proto());
        let declared = proto.field.iter().filter_map(|field| message.get_field_by_name(field.name()));
        let mut fields: Vec<_> = declared.map(Field::from).collect();
        if self.normalizes() {
            fields.sort_by_key(|field| field.proto.number());
        }
        let extensions: Vec<_> = message.child_extensions().map(Field::from).collect();
        let mut siblings = Siblings::new(message.child_messages(), fields.iter().chain(&extensions));

        let plain = fields.iter().filter(|field| field.oneof.is_none());
        let plain = plain.map(|field| self.field(field, scope, &mut siblings)).collect();
        let mut seen = HashSet::new();
        let oneofs = fields.iter().filter_map(|field| field.oneof.as_ref()).filter(|oneof| seen.insert(oneof.name()));
        let oneofs = oneofs.map(|oneof| self.oneof(oneof, &fields, &mut siblings)).collect();
        let extensions = self.extensions(extensions, scope, &mut siblings);
        let messages = self.messages_before_implicit(&mut siblings);
        sections([
            ranges::reserved_by_message(proto, self.style),
            self.option_statements(&message.options(), scope),
            plain,
            oneofs,
            ranges::extensions(proto, self.style),
            extensions,
            messages + &message.child_enums().map(|enumeration| self.enumeration(&enumeration)).collect::<String>(),
        ])
    }

    fn oneof(&self, oneof: &OneofDescriptor, fields: &[Field], siblings: &mut Siblings) -> String {
        let message = oneof.parent_message();
        let members = fields.iter().filter(|field| field.oneof.as_ref() == Some(oneof));
        // Messages cannot be declared inside a oneof, so those that come before a group in it go ahead of it.
        let mut ahead = String::new();
        let mut lines = String::new();
        for field in members {
            ahead += &self.make_way_for(field, siblings);
            lines += &self.declaration(field, message.full_name());
        }
        let body = sections([self.option_statements(&oneof.options(), message.full_name()), lines]);
        ahead + &braces(&format!("oneof {}", oneof.name()), &body)
    }

    fn enumeration(&self, enumeration: &EnumDescriptor) -> String {
        let (scope, proto) = (enumeration.full_name(), enumeration.enum_descriptor_proto());
        let mut values: Vec<_> = proto.value.iter().filter_map(|v| enumeration.get_value_by_name(v.name())).collect();
        // The first value is the default, so it stays first.
        if let (true, [_, rest @ ..]) = (self.normalizes(), values.as_mut_slice()) {
            rest.sort_by(|a, b| (a.number(), a.name()).cmp(&(b.number(), b.name())));
        }
        let mut body =
            ranges::reserved_by_enum(proto, self.style) + &self.option_statements(&enumeration.options(), scope);
        for value in values {
            let options = self.bracketed(self.option_list(&value.options(), scope));
            body += &format!("{} = {}{options};\n", value.name(), value.number());
        }
        braces(&format!("enum {}", enumeration.name()), &sections([body]))
    }

    fn service(&self, service: &ServiceDescriptor) -> String {
        let scope = service.full_name();
        let argument = |streams: bool, message: MessageDescriptor| {
            format!("({}{})", if streams { "stream " } else { "" }, self.type_name(message.full_name(), scope))
        };
        let methods = service.methods().map(|method| {
            let input = argument(method.is_client_streaming(), method.input());
            let output = argument(method.is_server_streaming(), method.output());
            let head = format!("rpc {} {input} returns {output}", method.name());
            match self.option_statements(&method.options(), scope) {
                options if options.is_empty() => format!("{head};\n"),
                options => format!("{head} {{\n{}}};\n", indent(&options)),
            }
        });
        let body = sections([self.option_statements(&service.options(), scope), methods.collect()]);
        braces(&format!("service {}", service.name()), &body)
    }

    fn type_name(&self, full_name: &str, scope: &str) -> String {
        self.counted(|| if self.normalizes() { format!(".{full_name}") } else { self.names.relative(full_name, scope) })
    }

    /// Once the names alone pass the size limit the text will be refused, so no more are built.
    fn counted(&self, name: impl FnOnce() -> String) -> String {
        let name = if self.name_bytes.get() > limits::SCHEMA_BYTES.max { String::new() } else { name() };
        self.name_bytes.set(self.name_bytes.get() + name.len());
        name
    }

    fn option_list(&self, options: &DynamicMessage, scope: &str) -> Vec<(String, String)> {
        options::list(options, self.style, |full_name| self.counted(|| self.names.qualified(full_name, scope)))
    }

    fn assignments(&self, mut options: Vec<(String, String)>) -> Vec<String> {
        if self.normalizes() {
            options::sort(&mut options);
        }
        options.into_iter().map(|(name, value)| format!("{name} = {value}")).collect()
    }

    fn option_statements(&self, options: &DynamicMessage, scope: &str) -> String {
        let assignments = self.assignments(self.option_list(options, scope));
        assignments.iter().map(|assignment| format!("option {assignment};\n")).collect()
    }

    fn bracketed(&self, options: Vec<(String, String)>) -> String {
        match self.assignments(options).as_slice() {
            [] => String::new(),
            [only] => format!(" [{only}]"),
            several => format!(" {}", block('[', several, ']')),
        }
    }
}
