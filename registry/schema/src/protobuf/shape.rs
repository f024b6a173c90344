//! Checks a descriptor's names, depth and counts before it is linked.
//!
//! Names in a descriptor are arbitrary strings, and are later printed as `.proto` text: each must be an identifier.

use prost_types::field_descriptor_proto::Type;
use prost_types::{DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto};

use crate::error::brief;
use crate::{SchemaError, limits};

pub(super) fn check(file: &FileDescriptorProto) -> Result<(), SchemaError> {
    if !["", "proto2", "proto3"].contains(&file.syntax()) {
        let syntax = brief(file.syntax());
        return Err(SchemaError::invalid(format!("the syntax {syntax:?} is not supported: use proto2 or proto3")));
    }
    let mut checker = Checker { declarations: 0 };
    limits::DEPENDENCIES.check(file.dependency.len())?;
    let mut scope = Scope { name_bytes: 0, depth: 0 };
    if !file.package().is_empty() {
        scope = file.package().split('.').try_fold(scope, |scope, part| checker.declare(scope, part))?;
    }
    file.message_type.iter().try_for_each(|message| checker.message(scope, message))?;
    file.enum_type.iter().try_for_each(|enumeration| checker.enumeration(scope, enumeration))?;
    checker.fields(scope, &file.extension)?;
    for service in &file.service {
        let scope = checker.declare(scope, service.name())?;
        service.method.iter().try_for_each(|method| checker.declare(scope, method.name()).map(drop))?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Scope {
    /// The length of the scope's full name.
    name_bytes: usize,
    /// How many messages it is inside.
    depth: usize,
}

struct Checker {
    declarations: usize,
}

impl Checker {
    fn declare(&mut self, scope: Scope, name: &str) -> Result<Scope, SchemaError> {
        self.declarations += 1;
        limits::PROTOBUF_DECLARATIONS.check(self.declarations)?;
        let name_bytes = scope.name_bytes + 1 + name.len();
        limits::NAME_BYTES.check(name_bytes)?;
        let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        if !starts_well || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(SchemaError::invalid(format!("{:?} is not a valid Protobuf name", brief(name))));
        }
        Ok(Scope { name_bytes, ..scope })
    }

    fn message(&mut self, scope: Scope, message: &DescriptorProto) -> Result<(), SchemaError> {
        let scope = Scope { depth: scope.depth + 1, ..self.declare(scope, message.name())? };
        limits::PROTOBUF_DEPTH.check(scope.depth)?;
        let real_oneofs =
            message.oneof_decl.len().saturating_sub(message.field.iter().filter(|f| f.proto3_optional()).count());
        limits::PROTOBUF_RANGES.check(
            message.reserved_range.len() + message.reserved_name.len() + message.extension_range.len() + real_oneofs,
        )?;
        self.fields(scope, &message.field)?;
        self.fields(scope, &message.extension)?;
        message.oneof_decl.iter().try_for_each(|oneof| self.declare(scope, oneof.name()).map(drop))?;
        message.nested_type.iter().try_for_each(|nested| self.message(scope, nested))?;
        message.enum_type.iter().try_for_each(|enumeration| self.enumeration(scope, enumeration))
    }

    fn fields(&mut self, scope: Scope, fields: &[FieldDescriptorProto]) -> Result<(), SchemaError> {
        fields.iter().try_for_each(|field| {
            limits::NAME_BYTES.check(field.type_name().len().max(field.extendee().len()))?;
            let group = field.type_name().rsplit('.').next().unwrap_or_default();
            if field.r#type() == Type::Group && group.to_ascii_lowercase() != field.name() {
                let name = brief(field.name());
                return Err(SchemaError::invalid(format!("the group field {name:?} is not named after its group")));
            }
            self.declare(scope, field.name()).map(drop)
        })
    }

    fn enumeration(&mut self, scope: Scope, enumeration: &EnumDescriptorProto) -> Result<(), SchemaError> {
        let scope = self.declare(scope, enumeration.name())?;
        limits::PROTOBUF_RANGES.check(enumeration.reserved_range.len() + enumeration.reserved_name.len())?;
        enumeration.value.iter().try_for_each(|value| self.declare(scope, value.name()).map(drop))
    }
}
