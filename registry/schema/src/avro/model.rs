//! A parsed Avro schema: a graph of types, held flat so that recursive types need no cycles of ownership.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::name::Name;

pub(crate) struct Model {
    pub(super) types: Vec<Type>,
    pub(super) root: TypeId,
}

impl Model {
    /// The fields of a schema that is a record.
    pub(crate) fn top_level_fields(&self) -> Vec<String> {
        let Type::Named(named) = &self[self.root] else { return Vec::new() };
        let Body::Record(record) = &named.body else { return Vec::new() };
        record.fields.iter().map(|field| field.name.clone()).collect()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct TypeId(pub(super) usize);

impl std::ops::Index<TypeId> for Model {
    type Output = Type;

    fn index(&self, id: TypeId) -> &Type {
        &self.types[id.0]
    }
}

/// Attributes that the specification does not reserve, logical types among them, in the order written.
pub(super) type Properties = Map<String, Value>;

pub(super) enum Type {
    Primitive(Primitive, Properties),
    Array(TypeId, Properties),
    Map(TypeId, Properties),
    Union(Vec<TypeId>),
    Named(Box<Named>),
}

pub(super) struct Named {
    pub(super) name: Name,
    pub(super) aliases: Vec<Name>,
    pub(super) doc: Option<String>,
    pub(super) properties: Properties,
    /// Defined by a dependency, and so printed by name only.
    pub(super) imported: bool,
    pub(super) body: Body,
}

pub(super) enum Body {
    Record(Record),
    Enum { symbols: Vec<String>, default: Option<String> },
    Fixed { size: u64 },
}

pub(super) struct Record {
    pub(super) is_error: bool,
    pub(super) fields: Vec<Field>,
    pub(super) positions: HashMap<String, usize>,
}

pub(super) struct Field {
    pub(super) name: String,
    pub(super) type_id: TypeId,
    pub(super) doc: Option<String>,
    pub(super) default: Option<Value>,
    /// In lower case.
    pub(super) order: String,
    pub(super) aliases: Vec<String>,
    pub(super) properties: Properties,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Primitive {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
}

impl Primitive {
    const ALL: [Self; 8] =
        [Self::Null, Self::Boolean, Self::Int, Self::Long, Self::Float, Self::Double, Self::Bytes, Self::String];

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|primitive| primitive.name() == name)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bytes => "bytes",
            Self::String => "string",
        }
    }
}

impl Body {
    pub(super) fn keyword(&self) -> &'static str {
        match self {
            Self::Record(_) => "record",
            Self::Enum { .. } => "enum",
            Self::Fixed { .. } => "fixed",
        }
    }
}

impl Type {
    /// What tells this type from the other branches of a union.
    pub(super) fn label(&self) -> &str {
        match self {
            Self::Primitive(primitive, _) => primitive.name(),
            Self::Array(..) => "array",
            Self::Map(..) => "map",
            Self::Union(_) => "union",
            Self::Named(named) => named.name.full(),
        }
    }
}
