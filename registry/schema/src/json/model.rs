//! A JSON Schema as the diff sees it: a graph in which each node constrains values in one way.
//!
//! A schema object that mixes families of keywords becomes an `allOf` of one node for each, and a list of types
//! becomes an `anyOf`. Equal nodes share an id. Every chain of references ends at a node that is not one.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Number;

pub(crate) struct Model {
    pub(super) nodes: Vec<Node>,
    /// Where each [`Shape::Reference`] leads in the end.
    pub(super) targets: Vec<NodeId>,
    pub(super) root: NodeId,
    /// See [`super::layers`].
    pub(super) layers: Option<usize>,
}

impl Model {
    pub(super) fn resolve(&self, id: NodeId) -> NodeId {
        match self.nodes[id.0].shape {
            Shape::Reference(target) => self.targets[target],
            _ => id,
        }
    }

    pub(super) fn shape(&self, id: NodeId) -> &Shape {
        &self.nodes[self.resolve(id).0].shape
    }

    pub(super) fn has_default(&self, id: NodeId) -> bool {
        self.nodes[id.0].has_default || self.nodes[self.resolve(id).0].has_default
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct NodeId(pub(super) usize);

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub(super) shape: Shape,
    pub(super) has_default: bool,
    /// Marked `"connect.type": "bytes"`. Kafka Connect has written such values as both strings and numbers.
    pub(super) is_connect_bytes: bool,
    /// Keywords that are not compared, yet tell one member of a combination from another.
    pub(super) notes: String,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Shape {
    Anything,
    Nothing,
    Null,
    Boolean,
    String(StringRules),
    Number(Box<NumberRules>),
    Array(Box<ArrayRules>),
    Object(Box<ObjectRules>),
    /// Values are held as JSON text in which equal values read the same.
    Const(String),
    Enum(BTreeSet<String>),
    Combined(Criterion, Vec<NodeId>),
    Not(NodeId),
    /// `if`, `then` and `else`, whose contents are not compared.
    Conditional([Option<NodeId>; 3]),
    Reference(usize),
}

impl Shape {
    pub(super) fn describe(&self) -> &'static str {
        match self {
            Self::Anything => "any value",
            Self::Nothing => "no value",
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::String(_) => "string",
            Self::Number(rules) if rules.is_integer => "integer",
            Self::Number(_) => "number",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
            Self::Const(_) => "const",
            Self::Enum(_) => "enum",
            Self::Combined(criterion, _) => criterion.keyword(),
            Self::Not(_) => "not",
            Self::Conditional(_) => "if/then/else",
            Self::Reference(_) => "$ref",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Criterion {
    All,
    Any,
    One,
}

impl Criterion {
    pub(super) fn keyword(self) -> &'static str {
        match self {
            Self::All => "allOf",
            Self::Any => "anyOf",
            Self::One => "oneOf",
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Bounds {
    pub(super) min: Option<Number>,
    pub(super) max: Option<Number>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct StringRules {
    pub(super) length: Bounds,
    pub(super) pattern: Option<String>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct NumberRules {
    pub(super) is_integer: bool,
    pub(super) inclusive: Bounds,
    pub(super) exclusive: Bounds,
    pub(super) multiple_of: Option<Number>,
}

/// What an object allows besides its named properties, or an array after its tuple.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Extras {
    Allowed,
    Matching(NodeId),
    Forbidden,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct ArrayRules {
    pub(super) every_item: Option<NodeId>,
    pub(super) tuple: Vec<NodeId>,
    pub(super) additional: Extras,
    pub(super) unevaluated: Extras,
    pub(super) count: Bounds,
    pub(super) unique: bool,
    pub(super) contains: Option<NodeId>,
    pub(super) contains_count: Bounds,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct ObjectRules {
    pub(super) properties: BTreeMap<String, NodeId>,
    pub(super) patterns: Vec<(String, NodeId)>,
    pub(super) required: BTreeSet<String>,
    pub(super) additional: Extras,
    pub(super) unevaluated: Extras,
    pub(super) count: Bounds,
    pub(super) names: Option<NodeId>,
    pub(super) dependent_required: BTreeMap<String, BTreeSet<String>>,
    pub(super) dependent_schemas: BTreeMap<String, NodeId>,
}
