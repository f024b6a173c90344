//! Reads one file, in either form, into a descriptor whose names are not yet resolved.

use std::error::Error;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, ReflectMessage, Value};
use prost_types::FileDescriptorProto;

use super::{number, shape};
use crate::error::brief;
use crate::json_text::string_end;
use crate::{SchemaError, comments, limits};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(super) struct Source {
    descriptor: FileDescriptorProto,
    /// The bytes of a file that came as a descriptor. Only they hold its custom options.
    encoded: Option<Vec<u8>>,
}

impl Source {
    pub(super) fn read(text: &str) -> Result<Self, SchemaError> {
        // Every `.proto` statement has a `;` or a `{`, so no text is mistaken for base64.
        let is_base64 =
            text.bytes().all(|b| b.is_ascii_alphanumeric() || b.is_ascii_whitespace() || b"+/=".contains(&b));
        let source = if is_base64 { Self::from_base64(text)? } else { Self::from_text(text)? };
        shape::check(&source.descriptor)?;
        Ok(source)
    }

    pub(super) fn from_descriptor(descriptor: FileDescriptorProto) -> Self {
        Self { descriptor, encoded: None }
    }

    fn from_text(text: &str) -> Result<Self, SchemaError> {
        let text = comments::blank_out(text)?;
        if text.trim_start().strip_prefix("edition").is_some_and(|rest| rest.trim_start().starts_with('=')) {
            return Err(SchemaError::invalid("Protobuf editions are not supported: use proto2 or proto3 syntax"));
        }
        check_nesting(&text)?;
        let mut descriptor = protox_parse::parse("", &text).map_err(|error| {
            syntax_error(&text, error.span().map_or(text.len(), |span| span.start), &error.to_string())
        })?;
        // The linker searches this table once for every option and every error, which is quadratic.
        descriptor.source_code_info = None;
        Ok(Self::from_descriptor(descriptor))
    }

    fn from_base64(text: &str) -> Result<Self, SchemaError> {
        let neither = |cause: &dyn std::fmt::Display| {
            SchemaError::invalid(format!("neither .proto text nor a base64 FileDescriptorProto: {cause}"))
        };
        let bytes = BASE64.decode(text.split_ascii_whitespace().collect::<String>()).map_err(|e| neither(&e))?;
        // Decoding stops at 100 levels by itself.
        let descriptor = FileDescriptorProto::decode(bytes.as_slice()).map_err(|error| match error.to_string() {
            cause if cause.contains("recursion limit") => SchemaError::OverLimit(limits::PROTOBUF_DEPTH),
            cause => neither(&cause),
        })?;
        if descriptor == FileDescriptorProto::default() {
            return Err(neither(&"it decodes to nothing"));
        }
        let mut message = DynamicMessage::decode(descriptor.descriptor(), bytes.as_slice()).map_err(|e| neither(&e))?;
        message.clear_field_by_name("source_code_info");
        if has_uninterpreted_option(&message) {
            return Err(SchemaError::invalid(
                "the descriptor has an uninterpreted option: send it compiled, or as text",
            ));
        }
        Ok(Self { descriptor, encoded: Some(message.encode_to_vec()) })
    }

    pub(super) fn imports(&self) -> &[String] {
        &self.descriptor.dependency
    }

    /// The descriptor of a file that came as text, whose options are not yet interpreted.
    pub(super) fn uncompiled(&mut self) -> Option<&mut FileDescriptorProto> {
        self.encoded.is_none().then_some(&mut self.descriptor)
    }

    /// Adds the file to a pool that has its imports. Its own idea of its name does not count.
    pub(super) fn add_to(self, pool: &mut DescriptorPool, name: &str) -> Result<(), SchemaError> {
        let name = Some(name.to_owned());
        match self.encoded {
            None => pool.add_file_descriptor_proto(FileDescriptorProto { name, ..self.descriptor }),
            Some(mut bytes) => {
                // When a field is encoded twice, the later value wins.
                bytes.extend(FileDescriptorProto { name, ..Default::default() }.encode_to_vec());
                pool.decode_file_descriptor_proto(bytes.as_slice())
            }
        }
        .map_err(|error| match error.source() {
            Some(cause) => SchemaError::invalid(format!("{error}: {cause}")),
            None => SchemaError::invalid(error.to_string()),
        })
    }
}

/// Such an option holds text, which would reach a recursive parser with its depth unchecked.
fn has_uninterpreted_option(message: &DynamicMessage) -> bool {
    message.has_field_by_name("uninterpreted_option")
        || message.fields().any(|(_, value)| {
            let values = value.as_list().unwrap_or(std::slice::from_ref(value));
            values.iter().filter_map(Value::as_message).any(has_uninterpreted_option)
        })
}

/// Bounds the parser's recursion. The parser carries on after an error, so whatever could make it see other brackets
/// than are seen here is refused outright.
fn check_nesting(text: &str) -> Result<(), SchemaError> {
    let bytes = text.as_bytes();
    let mut closers = Vec::new();
    let (mut at, mut dots) = (0, 0);
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'"' | b'\'' => {
                at = string_end(bytes, start);
                if bytes[start..at].iter().any(|byte| b"\n\0".contains(byte)) {
                    return Err(syntax_error(text, start, "a string is not closed on its line"));
                }
            }
            b'{' => closers.push(b'}'),
            b'[' => closers.push(b']'),
            b'(' => closers.push(b')'),
            b'<' => closers.push(b'>'),
            b'}' | b']' | b')' | b'>' if closers.pop() == Some(byte) => {}
            b'}' | b']' | b')' | b'>' | b'#' => {
                return Err(syntax_error(text, start, &format!("unexpected '{}'", char::from(byte))));
            }
            _ if number::begins(&bytes[start..]) => {
                let number = number::at_front(&text[start..]);
                limits::PROTOBUF_WORD_BYTES.check(number.len())?;
                if !number::is_valid(number) {
                    return Err(syntax_error(text, start, &format!("{:?} is not a number", brief(number))));
                }
                at = start + number.len();
            }
            _ if byte.is_ascii_alphanumeric() || byte == b'_' => {
                at += bytes[at..].iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
                limits::PROTOBUF_WORD_BYTES.check(at - start)?;
            }
            // Each dot in an option's name is a message deeper.
            b'.' => dots += 1,
            b'=' | b';' | b',' | b':' => dots = 0,
            _ => {}
        }
        limits::PROTOBUF_DEPTH.check(closers.len().max(dots))?;
    }
    Ok(())
}

fn syntax_error(text: &str, offset: usize, cause: &str) -> SchemaError {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
    SchemaError::invalid(format!("line {line}, column {column}: {cause}"))
}
