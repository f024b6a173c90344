//! The canonical and normalised texts. A named type is defined where it first appears, unless a dependency defines it.

use std::collections::HashSet;
use std::hash::Hash;
use std::io;

use serde::Serialize;
use serde_json::{Map, Value};

use super::model::{Body, Field, Model, Named, Properties, Type, TypeId};
use crate::json_text::JsonText;
use crate::{SchemaError, limits};

type Object = Map<String, Value>;

/// What Java's `Schema.toString` prints.
pub(super) fn canonical(model: &Model) -> Result<String, SchemaError> {
    print(model, Layout { normalize: false, inline: false })
}

/// The same layout, with aliases, properties and the keys of their values sorted.
pub(super) fn normalized(model: &Model) -> Result<String, SchemaError> {
    print(model, Layout { normalize: true, inline: false })
}

/// The text that needs no dependency, as a generated class holds it.
pub(crate) fn resolved(model: &Model, normalize: bool) -> Result<String, SchemaError> {
    print(model, Layout { normalize, inline: true })
}

struct Layout {
    normalize: bool,
    inline: bool,
}

fn print(model: &Model, Layout { normalize, inline }: Layout) -> Result<String, SchemaError> {
    let mut printer = Printer { model, normalize, inline, defined: HashSet::new(), depth: 0 };
    let mut bytes = Vec::new();
    printer
        .any_type(model.root, "")?
        .serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, JavaNumbers))
        .map_err(|error| SchemaError::Internal(error.to_string()))?;
    let text = String::from_utf8_lossy(&bytes).into_owned();
    // Moving a definition up to its first use can deepen the text past what could be read back.
    JsonText::new(&text)?;
    Ok(text)
}

struct Printer<'a> {
    model: &'a Model,
    normalize: bool,
    /// Whether the types of dependencies are defined too.
    inline: bool,
    defined: HashSet<TypeId>,
    depth: usize,
}

impl Printer<'_> {
    fn any_type(&mut self, id: TypeId, space: &str) -> Result<Value, SchemaError> {
        self.depth += 1;
        limits::JSON_DEPTH.check(self.depth - 1)?;
        let printed = match &self.model[id] {
            Type::Primitive(primitive, properties) if properties.is_empty() => primitive.name().into(),
            Type::Primitive(primitive, properties) => {
                self.finish(object([("type", primitive.name().into())]), properties)
            }
            Type::Array(items, properties) => {
                let items = self.any_type(*items, space)?;
                self.finish(object([("type", "array".into()), ("items", items)]), properties)
            }
            Type::Map(values, properties) => {
                let values = self.any_type(*values, space)?;
                self.finish(object([("type", "map".into()), ("values", values)]), properties)
            }
            Type::Union(branches) => branches.iter().map(|&id| self.any_type(id, space)).collect::<Result<_, _>>()?,
            Type::Named(named) if (named.imported && !self.inline) || !self.defined.insert(id) => {
                reference(named, space).into()
            }
            Type::Named(named) => self.definition(named, space)?,
        };
        self.depth -= 1;
        Ok(printed)
    }

    fn definition(&mut self, named: &Named, enclosing: &str) -> Result<Value, SchemaError> {
        let is_error = matches!(&named.body, Body::Record(record) if record.is_error);
        let keyword = if is_error && !self.normalize { "error" } else { named.body.keyword() };
        let space = named.name.space();
        let mut out = object([("type", keyword.into()), ("name", named.name.simple().into())]);
        put(&mut out, "namespace", (space != enclosing).then_some(space));
        put(&mut out, "doc", named.doc.as_deref().filter(|doc| !(self.normalize && doc.is_empty())));
        self.body(&mut out, named)?;
        put(&mut out, "default", enum_default(named));
        let mut out = self.with_properties(out, &named.properties);
        let aliases = self.aliases(&named.aliases);
        put(
            &mut out,
            "aliases",
            aliases.map(|all| all.iter().map(|alias| alias.relative_to(space)).collect::<Value>()),
        );
        Ok(out.into())
    }

    fn body(&mut self, out: &mut Object, named: &Named) -> Result<(), SchemaError> {
        let (key, value) = match &named.body {
            Body::Record(record) => {
                let fields = record.fields.iter().map(|field| self.field(field, named.name.space()));
                ("fields", fields.collect::<Result<Value, _>>()?)
            }
            Body::Enum { symbols, .. } => ("symbols", symbols.as_slice().into()),
            Body::Fixed { size } => ("size", (*size).into()),
        };
        out.insert(key.to_owned(), value);
        Ok(())
    }

    fn field(&mut self, field: &Field, space: &str) -> Result<Value, SchemaError> {
        let mut out = object([("name", field.name.as_str().into()), ("type", self.any_type(field.type_id, space)?)]);
        let default = field.default.as_ref().map(|default| self.ordered(default));
        let order = (field.order != "ascending").then_some(field.order.as_str());
        put(&mut out, "doc", field.doc.as_deref());
        put(&mut out, "default", default);
        put(&mut out, "order", order);
        put(&mut out, "aliases", self.aliases(&field.aliases));
        Ok(self.finish(out, &field.properties))
    }

    fn aliases<T: Clone + Ord + Hash>(&self, aliases: &[T]) -> Option<Vec<T>> {
        let mut seen = HashSet::new();
        let mut aliases: Vec<_> = aliases.iter().filter(|&alias| seen.insert(alias)).cloned().collect();
        if self.normalize {
            aliases.sort();
        }
        (!aliases.is_empty()).then_some(aliases)
    }

    fn finish(&self, out: Object, properties: &Properties) -> Value {
        self.with_properties(out, properties).into()
    }

    fn with_properties(&self, mut out: Object, properties: &Properties) -> Object {
        let mut properties: Object = properties.iter().map(|(key, value)| (key.clone(), self.ordered(value))).collect();
        if self.normalize {
            properties.sort_keys();
            // A logical type leads, with its parameters.
            if properties.contains_key("logicalType") {
                for key in ["logicalType", "precision", "scale"] {
                    put(&mut out, key, properties.shift_remove(key));
                }
            }
        }
        out.extend(properties);
        out
    }

    fn ordered(&self, value: &Value) -> Value {
        let mut value = value.clone();
        if self.normalize {
            value.sort_all_objects();
        }
        value
    }
}

/// A name without a namespace is found from anywhere, so it needs no leading dot.
fn reference(named: &Named, space: &str) -> String {
    if named.name.space().is_empty() { named.name.full().to_owned() } else { named.name.relative_to(space) }
}

fn enum_default(named: &Named) -> Option<&str> {
    match &named.body {
        Body::Enum { default, .. } => default.as_deref(),
        Body::Record(_) | Body::Fixed { .. } => None,
    }
}

fn object<const N: usize>(members: [(&str, Value); N]) -> Object {
    members.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

fn put(out: &mut Object, key: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        out.insert(key.to_owned(), value.into());
    }
}

/// Prints fractions as Java does, which turns to an exponent below 10^-3 and from 10^7.
struct JavaNumbers;

impl serde_json::ser::Formatter for JavaNumbers {
    fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, value: f64) -> io::Result<()> {
        if value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
            return write!(writer, "{value:?}");
        }
        let text = format!("{value:E}");
        writer.write_all(if text.contains('.') { text } else { text.replace('E', ".0E") }.as_bytes())
    }
}
