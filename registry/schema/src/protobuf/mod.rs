//! Protobuf, given as `.proto` text or as a base64 `FileDescriptorProto`.
//!
//! Both are linked into a descriptor and printed from it, so both give the same text. The model is always built from
//! that text: what a registry stores and reads back is the very schema that it checked.

mod bundled;
mod compare;
mod expansion;
mod link;
mod message;
mod names;
mod number;
mod options;
mod print;
mod shape;
mod source;
mod verbatim;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost_reflect::FileDescriptor;

pub(crate) use compare::compare;
pub(crate) use message::{decode, encode};

use crate::{Dependency, SchemaError, Texts, limits};
use print::Style;

pub(crate) struct Model {
    file: FileDescriptor,
    serialized: String,
}

impl Model {
    pub(crate) fn serialized(&self) -> &str {
        &self.serialized
    }

    /// The fields of the file's top-level messages.
    pub(crate) fn top_level_fields(&self) -> Vec<String> {
        let messages = self.file.file_descriptor_proto().message_type.iter();
        messages.flat_map(|message| &message.field).map(|field| field.name().to_owned()).collect()
    }
}

pub(crate) fn parse(text: &str, dependencies: &[Dependency]) -> Result<(Model, Texts), SchemaError> {
    let mut linker = link::Linker::new(dependencies);
    let mut file = linker.link_root(text)?;
    let canonical = print::print(&file, Style::Canonical)?;
    if canonical != text {
        limits::SCHEMA_BYTES.check(canonical.len())?;
        file = linker.link_root(&canonical)?;
    }
    let normalized = print::print(&file, Style::Normalized)?;
    let serialized = STANDARD.encode(file.encode_to_vec());
    Ok((Model { file, serialized }, Texts { canonical, normalized }))
}
