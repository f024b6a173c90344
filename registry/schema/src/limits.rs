//! Bounds on size, depth and work. Sizes and depths are checked before any recursive parser runs.

use crate::SchemaError;

/// The most of something that a schema or a comparison may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub max: usize,
    pub what: &'static str,
}

/// The text of one schema, as given and as reprinted. Kafka's default record limit is a quarter of this.
pub const SCHEMA_BYTES: Limit = Limit { max: 4 << 20, what: "bytes in one schema" };
/// The texts of a schema's transitive references, together.
pub const TOTAL_BYTES: Limit = Limit { max: 16 << 20, what: "bytes in the references of one schema" };
/// A schema's transitive references.
pub const DEPENDENCIES: Limit = Limit { max: 1_000, what: "references, direct or not, from one schema" };
/// Arrays and objects inside one another, in Avro and JSON Schema text. A nested Avro record takes three or four.
pub const JSON_DEPTH: Limit = Limit { max: 256, what: "levels of JSON nesting" };
/// Values in one Avro or JSON Schema text. A field or property takes about five.
pub const JSON_VALUES: Limit = Limit { max: 200_000, what: "JSON values in one schema" };
/// Brackets inside one another in `.proto` text, messages inside one another, and parts of a dotted name. `protoc`
/// stops at 32 nested messages.
pub const PROTOBUF_DEPTH: Limit = Limit { max: 48, what: "levels of Protobuf nesting" };
/// Messages, enums, fields, enum values, services and methods in one Protobuf file.
pub const PROTOBUF_DECLARATIONS: Limit = Limit { max: 100_000, what: "declarations in one Protobuf file" };
/// Reserved names and ranges, extension ranges and oneofs of one message or enum; each is checked against every field.
pub const PROTOBUF_RANGES: Limit = Limit { max: 1_000, what: "reservations, ranges and oneofs in one Protobuf type" };
/// One word or number in `.proto` text. The lexer recurses on each character of some.
pub const PROTOBUF_WORD_BYTES: Limit = Limit { max: 4_096, what: "bytes in one Protobuf word or number" };
/// A fully qualified name, or a resolved `$id` or `$ref`. Inner names repeat it, so it multiplies memory.
pub const NAME_BYTES: Limit = Limit { max: 2_048, what: "bytes in a qualified name or URI" };
/// A `patternProperties` pattern that a comparison has to run.
pub const PATTERN_BYTES: Limit = Limit { max: 2_048, what: "bytes in a property pattern" };
/// Types being compared inside one another, following references.
pub const COMPARISON_DEPTH: Limit = Limit { max: 5_000, what: "levels of nested or referenced types" };
/// Work in one comparison, or on one Avro schema's names or defaults. Looking at a name or an alternative is one
/// step, and comparing two types is ten.
pub const STEPS: Limit = Limit { max: 5_000_000, what: "steps of work" };
/// Values in one Avro payload. In encoding, each branch of a union that is tried counts.
pub const PAYLOAD_VALUES: Limit = Limit { max: 2_000_000, what: "values in one Avro key or value" };
/// Types inside one another in one Avro payload. A union is a level.
pub const PAYLOAD_DEPTH: Limit = Limit { max: 256, what: "levels of nesting in one Avro key or value" };
/// Values in the JSON of one Protobuf payload, those of unset fields included.
pub(crate) const MESSAGE_VALUES: Limit = Limit { max: 2_000_000, what: "values in one Protobuf key or value" };
/// Messages inside one another in one Protobuf payload, also through an `Any`.
pub(crate) const MESSAGE_DEPTH: Limit = Limit { max: 100, what: "levels of nested messages" };
/// Each `Any` that is unpacked holds a copy of all that is inside it.
pub(crate) const ANY_DEPTH: Limit = Limit { max: 16, what: "levels of Any in one Protobuf key or value" };
/// Schemas that may be open at once while a JSON value is validated: the levels of the value, times the schemas that
/// apply to one value inside one another.
pub(crate) const VALIDATION_DEPTH: Limit = Limit { max: 5_000, what: "levels of nested schemas in one validation" };
/// An Avro `fixed` that is encoded. A short decimal is padded to this size.
pub const FIXED_BYTES: Limit = Limit { max: 1 << 20, what: "bytes in one Avro fixed" };

/// A comparison reports its first incompatibilities only.
pub const INCOMPATIBILITIES: usize = 100;
/// A pattern that compiles to more than this is not run.
pub(crate) const COMPILED_PATTERN_BYTES: usize = 256 << 10;
/// Longer messages and paths lose their middle.
pub(crate) const MESSAGE_BYTES: usize = 1_000;
/// Longer names and values lose their middle when a message quotes them.
pub(crate) const QUOTE_BYTES: usize = 200;

/// Decoded JSON repeats the schema's names, so a long one counts as further values.
pub(crate) fn values_in_name(name: &str) -> usize {
    name.len() / 64
}

impl Limit {
    pub(crate) fn check(self, amount: usize) -> Result<(), SchemaError> {
        if amount > self.max { Err(SchemaError::OverLimit(self)) } else { Ok(()) }
    }
}

/// Counts work against [`STEPS`].
#[derive(Default)]
pub(crate) struct Budget {
    spent: usize,
}

impl Budget {
    const STEPS_PER_PAIR: usize = 10;
    const BYTES_PER_STEP: usize = 32;

    pub(crate) fn spend(&mut self, steps: usize) -> Result<(), SchemaError> {
        self.spent += steps;
        STEPS.check(self.spent)
    }

    pub(crate) fn spend_on_pair(&mut self) -> Result<(), SchemaError> {
        self.spend(Self::STEPS_PER_PAIR)
    }

    /// Pays for hashing, copying or comparing each of `texts`.
    pub(crate) fn spend_on(&mut self, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(), SchemaError> {
        texts.into_iter().try_for_each(|text| self.spend(1 + text.as_ref().len() / Self::BYTES_PER_STEP))
    }
}
