//! Builds the type graph from Avro's JSON.
//!
//! A name may be used before it is defined; every name used must be defined by the end of its document.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::model::{Body, Field, Model, Named, Primitive, Properties, Record, Type, TypeId};
use super::name::{Name, check_identifier};
use crate::error::brief;
use crate::json_text::JsonText;
use crate::limits::Budget;
use crate::{Dependency, SchemaError, Strictness, comments};

type Object = Map<String, Value>;

const TYPE_ATTRIBUTES: [&str; 10] =
    ["type", "name", "namespace", "doc", "aliases", "fields", "symbols", "size", "items", "values"];
const FIELD_ATTRIBUTES: [&str; 6] = ["name", "type", "doc", "default", "order", "aliases"];

pub(super) fn parse(text: &str, dependencies: &[Dependency], strictness: Strictness) -> Result<Model, SchemaError> {
    let mut parser = Parser {
        types: Vec::new(),
        names: HashMap::new(),
        defined_here: HashSet::new(),
        awaited: HashMap::new(),
        strictness: Strictness::Stored,
        importing: true,
        budget: Budget::default(),
    };
    for dependency in dependencies {
        parser.document(dependency.text).map_err(|error| error.within(dependency.name))?;
    }
    parser.strictness = strictness;
    parser.importing = false;
    let root = parser.document(text)?;
    Ok(Model { types: parser.types, root })
}

struct Parser {
    types: Vec<Type>,
    names: HashMap<Name, TypeId>,
    defined_here: HashSet<Name>,
    /// Names used and not yet defined, with the place kept for each.
    awaited: HashMap<Name, TypeId>,
    strictness: Strictness,
    importing: bool,
    budget: Budget,
}

impl Parser {
    fn document(&mut self, text: &str) -> Result<TypeId, SchemaError> {
        let json = JsonText::new(&comments::blank_out(text)?)?.parse()?;
        self.defined_here.clear();
        let root = self.any_type(&json, "")?;
        match self.awaited.iter().min_by_key(|(_, id)| id.0) {
            Some((name, _)) => Err(SchemaError::unresolved("type", name.full())),
            None => Ok(root),
        }
    }

    fn push(&mut self, parsed: Type) -> TypeId {
        self.types.push(parsed);
        TypeId(self.types.len() - 1)
    }

    /// Each name repeats its namespace, so a short text can spell out a great deal.
    fn name(&mut self, written: &str, space: &str) -> Result<Name, SchemaError> {
        self.budget.spend(space.len() / 4)?;
        Name::new(written, space)
    }

    /// Keeps a place for a named type whose body is not known yet.
    fn reserve(&mut self, name: Name) -> TypeId {
        let body = Body::Fixed { size: 0 };
        let properties = Properties::new();
        self.push(Type::Named(Box::new(Named { name, aliases: vec![], doc: None, properties, imported: false, body })))
    }

    fn any_type(&mut self, json: &Value, space: &str) -> Result<TypeId, SchemaError> {
        match json {
            Value::String(name) => self.by_name(name, space, Properties::new()),
            Value::Array(branches) => self.union(branches, space),
            Value::Object(object) => self.complex(object, space),
            _ => Err(SchemaError::invalid(format!("{json} is not a type: expected a name, an object or a union"))),
        }
    }

    fn by_name(&mut self, written: &str, space: &str, properties: Properties) -> Result<TypeId, SchemaError> {
        if let Some(primitive) = Primitive::named(written) {
            return Ok(self.push(Type::Primitive(primitive, properties)));
        }
        let (name, global) = (self.name(written, space)?, Name::new(written, "")?);
        if let Some(&id) = self.names.get(&name).or(self.names.get(&global)).or(self.awaited.get(&name)) {
            return Ok(id);
        }
        let id = self.reserve(name.clone());
        self.awaited.insert(name, id);
        Ok(id)
    }

    fn union(&mut self, branches: &[Value], space: &str) -> Result<TypeId, SchemaError> {
        let mut labels = HashSet::new();
        let mut ids = Vec::new();
        for branch in branches {
            if branch.is_array() {
                return Err(SchemaError::invalid("a union may not hold another union"));
            }
            let id = self.any_type(branch, space)?;
            let label = self.types[id.0].label();
            if !labels.insert(label.to_owned()) {
                return Err(SchemaError::invalid(format!("a union holds {label:?} twice")));
            }
            ids.push(id);
        }
        Ok(self.push(Type::Union(ids)))
    }

    fn complex(&mut self, object: &Object, space: &str) -> Result<TypeId, SchemaError> {
        let properties = unreserved(object, &TYPE_ATTRIBUTES);
        match text(object, "type", "a type")? {
            keyword @ ("record" | "error" | "enum" | "fixed") => self.named(keyword, object, space, properties),
            "array" => {
                let items = self.any_type(required(object, "items", "an array")?, space)?;
                Ok(self.push(Type::Array(items, properties)))
            }
            "map" => {
                let values = self.any_type(required(object, "values", "a map")?, space)?;
                Ok(self.push(Type::Map(values, properties)))
            }
            name => self.by_name(name, space, properties),
        }
    }

    fn named(
        &mut self,
        keyword: &str,
        object: &Object,
        enclosing: &str,
        mut properties: Properties,
    ) -> Result<TypeId, SchemaError> {
        let space = object.get("namespace").and_then(Value::as_str).unwrap_or(enclosing);
        let name = self.name(text(object, "name", &format!("the {keyword}"))?, space)?;
        name.full().split('.').try_for_each(|part| self.check_identifier("name or namespace", part))?;
        if Primitive::named(name.full()).is_some() {
            return Err(SchemaError::invalid(format!("a {keyword} may not take the name {:?}", name.full())));
        }
        if !self.defined_here.insert(name.clone()) {
            return Err(SchemaError::invalid(format!("{:?} is defined twice", name.full())));
        }
        let id = self.awaited.remove(&name).unwrap_or_else(|| self.reserve(name.clone()));
        let imported_twin = self.names.insert(name.clone(), id);

        let owner = format!("{keyword} {:?}", name.full());
        let body = match keyword {
            "enum" => {
                properties.shift_remove("default");
                self.enumeration(object, &owner)?
            }
            "fixed" => fixed(object, &owner)?,
            _ => Body::Record(self.record(object, name.space(), &owner, keyword == "error")?),
        };
        if imported_twin.is_some_and(|twin| self.strictness == Strictness::New && !self.repeats(twin, &body)) {
            return Err(SchemaError::invalid(format!("{owner} is defined differently by a reference")));
        }
        let aliases = aliases(object, &owner)?;
        let aliases = aliases.iter().map(|alias| self.name(alias, name.space())).collect::<Result<_, _>>()?;
        let (doc, imported) = (doc(object), self.importing);
        self.types[id.0] = Type::Named(Box::new(Named { name, aliases, doc, properties, imported, body }));
        Ok(id)
    }

    /// Whether `body` says again what the type `twin` says. Tools that inline references write such copies.
    fn repeats(&self, twin: TypeId, body: &Body) -> bool {
        let Type::Named(twin) = &self.types[twin.0] else { return false };
        let outline = |field: &Field| (field.name.clone(), self.types[field.type_id.0].label());
        match (&twin.body, body) {
            (Body::Record(a), Body::Record(b)) => a.fields.iter().map(outline).eq(b.fields.iter().map(outline)),
            (Body::Enum { symbols: a, .. }, Body::Enum { symbols: b, .. }) => a == b,
            (Body::Fixed { size: a }, Body::Fixed { size: b }) => a == b,
            _ => false,
        }
    }

    fn record(&mut self, object: &Object, space: &str, owner: &str, is_error: bool) -> Result<Record, SchemaError> {
        let mut record = Record { is_error, fields: Vec::new(), positions: HashMap::new() };
        for field in list(object, "fields", owner)? {
            let field = field.as_object().ok_or_else(|| needs(owner, "fields", "that are objects"))?;
            let field = self.field(field, space, owner)?;
            if record.positions.insert(field.name.clone(), record.fields.len()).is_some() {
                return Err(SchemaError::invalid(format!("{owner} has two fields named {:?}", field.name)));
            }
            record.fields.push(field);
        }
        Ok(record)
    }

    fn field(&mut self, object: &Object, space: &str, record: &str) -> Result<Field, SchemaError> {
        let name = text(object, "name", &format!("each field of {record}"))?;
        self.check_identifier("field name", name)?;
        let owner = format!("field {:?} of {record}", brief(name));
        let type_id = self.any_type(required(object, "type", &owner)?, space)?;
        let order = object.get("order").map_or(Some("ascending"), Value::as_str).unwrap_or_default().to_lowercase();
        if !["ascending", "descending", "ignore"].contains(&order.as_str()) {
            return Err(needs(&owner, "order", "to be ascending, descending or ignore"));
        }
        Ok(Field {
            name: name.to_owned(),
            type_id,
            doc: doc(object),
            default: object.get("default").map(|default| self.field_default(type_id, default)),
            order,
            aliases: aliases(object, &owner)?,
            properties: unreserved(object, &FIELD_ATTRIBUTES),
        })
    }

    /// A floating-point field may give its default as a string, which is read as the number.
    fn field_default(&self, type_id: TypeId, default: &Value) -> Value {
        let is_real = matches!(self.types[type_id.0], Type::Primitive(Primitive::Float | Primitive::Double, _));
        if !is_real {
            return default.clone();
        }
        let number = default.as_str().and_then(|text| text.trim().parse::<f64>().ok());
        number.filter(|number| number.is_finite()).map_or_else(|| default.clone(), Value::from)
    }

    fn enumeration(&self, object: &Object, owner: &str) -> Result<Body, SchemaError> {
        let mut symbols = Vec::new();
        let mut seen = HashSet::new();
        for symbol in list(object, "symbols", owner)? {
            let symbol = symbol.as_str().ok_or_else(|| needs(owner, "symbols", "that are strings"))?;
            self.check_identifier("enum symbol", symbol)?;
            if !seen.insert(symbol) {
                return Err(SchemaError::invalid(format!("{owner} has the symbol {symbol:?} twice")));
            }
            symbols.push(symbol.to_owned());
        }
        let default = object.get("default").and_then(Value::as_str);
        if let Some(default) = default.filter(|default| !seen.contains(default)) {
            return Err(SchemaError::invalid(format!("the default {default:?} of {owner} is not one of its symbols")));
        }
        Ok(Body::Enum { symbols, default: default.map(str::to_owned) })
    }

    fn check_identifier(&self, role: &str, identifier: &str) -> Result<(), SchemaError> {
        match self.strictness {
            Strictness::New => check_identifier(role, identifier),
            Strictness::Stored => Ok(()),
        }
    }
}

fn fixed(object: &Object, owner: &str) -> Result<Body, SchemaError> {
    let size = object.get("size").and_then(Value::as_u64).filter(|&size| i32::try_from(size).is_ok());
    Ok(Body::Fixed { size: size.ok_or_else(|| needs(owner, "size", "as a whole number of bytes"))? })
}

fn aliases(object: &Object, owner: &str) -> Result<Vec<String>, SchemaError> {
    if !object.contains_key("aliases") {
        return Ok(Vec::new());
    }
    list(object, "aliases", owner)?
        .iter()
        .map(|alias| alias.as_str().map(str::to_owned).ok_or_else(|| needs(owner, "aliases", "that are strings")))
        .collect()
}

fn doc(object: &Object) -> Option<String> {
    object.get("doc").and_then(Value::as_str).map(str::to_owned)
}

fn unreserved(object: &Object, reserved: &[&str]) -> Properties {
    object.iter().filter(|(key, _)| !reserved.contains(&key.as_str())).map(|(k, v)| (k.clone(), v.clone())).collect()
}

fn required<'a>(object: &'a Object, key: &str, owner: &str) -> Result<&'a Value, SchemaError> {
    object.get(key).ok_or_else(|| SchemaError::invalid(format!("{owner} has no {key:?}")))
}

fn text<'a>(object: &'a Object, key: &str, owner: &str) -> Result<&'a str, SchemaError> {
    object.get(key).and_then(Value::as_str).ok_or_else(|| needs(owner, key, "as a string"))
}

fn list<'a>(object: &'a Object, key: &str, owner: &str) -> Result<&'a Vec<Value>, SchemaError> {
    object.get(key).and_then(Value::as_array).ok_or_else(|| needs(owner, key, "as an array"))
}

fn needs(owner: &str, key: &str, how: &str) -> SchemaError {
    SchemaError::invalid(format!("{owner} needs {key:?} {how}"))
}
