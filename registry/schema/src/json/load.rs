//! Builds the graph of nodes from a schema and whatever it refers to.
//!
//! Recursion follows only the nesting of the text. The target of a `$ref` is queued and loaded later, once.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::documents::{Documents, Place};
use super::layers::most_layers;
use super::model::{
    ArrayRules, Bounds, Criterion, Extras, Model, Node, NodeId, NumberRules, ObjectRules, Shape, StringRules,
};
use crate::SchemaError;
use crate::error::brief;

/// The keywords that imply a type when `type` does not name it. Those of the last list do so only in modern drafts.
const FAMILIES: [(&str, &[&str], &[&str]); 4] = [
    (
        "array",
        &["items", "additionalItems", "minItems", "maxItems", "uniqueItems", "contains"],
        &["prefixItems", "unevaluatedItems"],
    ),
    (
        "object",
        &[
            "properties",
            "required",
            "minProperties",
            "maxProperties",
            "dependencies",
            "patternProperties",
            "additionalProperties",
            "propertyNames",
        ],
        &["dependentRequired", "dependentSchemas", "unevaluatedProperties"],
    ),
    ("number", &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"], &[]),
    ("string", &["minLength", "maxLength", "pattern"], &[]),
];

pub(super) fn load(documents: &Documents) -> Result<Model, SchemaError> {
    let mut loader =
        Loader { documents, ids: HashMap::new(), loaded: HashMap::new(), queue: Vec::new(), queued: HashMap::new() };
    let root = loader.schema(&documents.root)?;
    let mut targets = Vec::new();
    while let Some((_, place)) = loader.queue.get(targets.len()).cloned() {
        targets.push(loader.schema(&place)?);
    }
    let mut nodes: Vec<_> = loader.ids.into_iter().collect();
    nodes.sort_unstable_by_key(|(_, id)| id.0);
    let mut model = Model { nodes: nodes.into_iter().map(|(node, _)| node).collect(), targets, root, layers: None };
    model.layers = most_layers(&model);
    shorten_chains(&mut model).map_err(|target| {
        let reference = brief(loader.queue[target].0);
        SchemaError::invalid(format!("$ref {reference:?} is part of a cycle that never reaches a schema"))
    })?;
    Ok(model)
}

/// Points each reference at the end of its chain, or returns one whose chain has no end.
fn shorten_chains(model: &mut Model) -> Result<(), usize> {
    for start in 0..model.targets.len() {
        let mut chain = vec![start];
        let mut end = model.targets[start];
        while let Shape::Reference(next) = model.nodes[end.0].shape {
            if chain.len() > model.targets.len() {
                return Err(next);
            }
            chain.push(next);
            end = model.targets[next];
        }
        chain.into_iter().for_each(|link| model.targets[link] = end);
    }
    Ok(())
}

struct Loader<'d, 'a> {
    documents: &'d Documents<'a>,
    ids: HashMap<Node, NodeId>,
    loaded: HashMap<*const Value, NodeId>,
    /// Each target, with the first `$ref` that named it.
    queue: Vec<(&'a str, Place<'a>)>,
    queued: HashMap<*const Value, usize>,
}

impl<'a> Loader<'_, 'a> {
    fn schema(&mut self, place: &Place<'a>) -> Result<NodeId, SchemaError> {
        if let Some(&id) = self.loaded.get(&std::ptr::from_ref(place.value)) {
            return Ok(id);
        }
        let shape = match place.value {
            Value::Bool(true) => Shape::Anything,
            Value::Bool(false) => Shape::Nothing,
            Value::Object(_) => match <[Shape; 1]>::try_from(self.facets(place)?) {
                Ok([only]) => only,
                Err(none) if none.is_empty() => Shape::Anything,
                Err(several) => self.combine(Criterion::All, several),
            },
            other => {
                let found = brief(&other.to_string());
                return Err(SchemaError::invalid(format!("a schema must be an object or a boolean, not {found}")));
            }
        };
        let notes = place.value.as_object().into_iter().flatten().filter(|(_, v)| !v.is_object() && !v.is_array());
        let id = self.intern(Node {
            shape,
            has_default: place.value.get("default").is_some(),
            is_connect_bytes: place.value.get("connect.type").is_some_and(|kind| kind == "bytes"),
            notes: notes.map(|(key, value)| format!("{key}={value}")).collect::<BTreeSet<_>>().into_iter().collect(),
        });
        self.loaded.insert(place.value, id);
        Ok(id)
    }

    fn intern(&mut self, node: Node) -> NodeId {
        let next = NodeId(self.ids.len());
        *self.ids.entry(node).or_insert(next)
    }

    fn combine(&mut self, criterion: Criterion, shapes: Vec<Shape>) -> Shape {
        let bare = |shape| Node { shape, has_default: false, is_connect_bytes: false, notes: String::new() };
        Shape::Combined(criterion, shapes.into_iter().map(|shape| self.intern(bare(shape))).collect())
    }

    /// One shape for each way in which a schema object constrains values.
    fn facets(&mut self, place: &Place<'a>) -> Result<Vec<Shape>, SchemaError> {
        let mut facets = Vec::new();
        let keywords: &[&str] =
            if place.dialect.is_modern() { &["$ref", "$dynamicRef", "$recursiveRef"] } else { &["$ref"] };
        for reference in keywords.iter().filter_map(|keyword| place.value.get(keyword)?.as_str()) {
            facets.push(self.reference(place, reference)?);
            if !place.dialect.is_modern() {
                return Ok(facets);
            }
        }
        if let Some(values) = place.value.get("enum").and_then(Value::as_array) {
            facets.push(Shape::Enum(values.iter().map(comparable).collect()));
        }
        facets.extend(place.value.get("const").map(|value| Shape::Const(comparable(value))));
        for criterion in [Criterion::All, Criterion::Any, Criterion::One] {
            if place.value.get(criterion.keyword()).is_some() {
                let mut members = self.list(place, criterion.keyword())?;
                let mut seen = HashSet::new();
                members.retain(|&member| seen.insert(member));
                facets.push(Shape::Combined(criterion, members));
            }
        }
        facets.extend(self.child(place, "not")?.map(Shape::Not));
        self.typed_facets(place, &mut facets)?;
        let conditional = [self.child(place, "if")?, self.child(place, "then")?, self.child(place, "else")?];
        if conditional.iter().any(Option::is_some) {
            facets.push(Shape::Conditional(conditional));
        }
        Ok(facets)
    }

    fn reference(&mut self, place: &Place<'a>, reference: &'a str) -> Result<Shape, SchemaError> {
        let target = self.documents.resolve(place, reference)?;
        let index = *self.queued.entry(target.value).or_insert(self.queue.len());
        if index == self.queue.len() {
            self.queue.push((reference, target));
        }
        Ok(Shape::Reference(index))
    }

    fn typed_facets(&mut self, place: &Place<'a>, facets: &mut Vec<Shape>) -> Result<(), SchemaError> {
        let mut declared = Vec::new();
        match place.value.get("type") {
            Some(Value::Array(names)) => {
                let mut shapes = Vec::new();
                for name in names.iter().filter_map(Value::as_str) {
                    if !declared.contains(&name) {
                        declared.push(name);
                        shapes.push(self.typed(place, name)?);
                    }
                }
                facets.push(self.combine(Criterion::Any, shapes));
            }
            Some(Value::String(name)) => {
                declared.push(name);
                facets.push(self.typed(place, name)?);
            }
            _ => {}
        }
        let has = |keyword: &&str| place.value.get(keyword).is_some();
        for (name, keywords, modern_keywords) in FAMILIES {
            let is_declared = declared.contains(&name) || name == "number" && declared.contains(&"integer");
            let is_implied = keywords.iter().any(has) || place.dialect.is_modern() && modern_keywords.iter().any(has);
            if is_implied && !is_declared {
                facets.push(self.typed(place, name)?);
            }
        }
        Ok(())
    }

    fn typed(&mut self, place: &Place<'a>, name: &str) -> Result<Shape, SchemaError> {
        let schema = place.value;
        Ok(match name {
            "null" => Shape::Null,
            "boolean" => Shape::Boolean,
            "string" => Shape::String(StringRules {
                length: bounds(schema, "minLength", "maxLength"),
                pattern: schema["pattern"].as_str().map(str::to_owned),
            }),
            "integer" | "number" => Shape::Number(Box::new(NumberRules {
                is_integer: name == "integer",
                inclusive: bounds(schema, "minimum", "maximum"),
                exclusive: bounds(schema, "exclusiveMinimum", "exclusiveMaximum"),
                multiple_of: schema["multipleOf"].as_number().cloned(),
            })),
            "array" => Shape::Array(Box::new(self.array(place)?)),
            "object" => Shape::Object(Box::new(self.object(place)?)),
            _ => return Err(SchemaError::invalid(format!("{:?} is not a JSON Schema type", brief(name)))),
        })
    }

    fn array(&mut self, place: &Place<'a>) -> Result<ArrayRules, SchemaError> {
        let (schema, is_modern) = (place.value, place.dialect.is_modern());
        let (every_item, tuple, additional) = if schema["items"].is_array() {
            (None, self.list(place, "items")?, self.extras(place, "additionalItems")?)
        } else if is_modern && (schema["prefixItems"].is_array() || schema["items"].is_boolean()) {
            (None, self.list(place, "prefixItems")?, self.extras(place, "items")?)
        } else {
            (self.child(place, "items")?, Vec::new(), self.extras(place, "additionalItems")?)
        };
        let contains = self.child(place, "contains")?;
        let mut contains_count = Bounds { min: None, max: None };
        if is_modern && contains.is_some() {
            contains_count = bounds(schema, "minContains", "maxContains");
            contains_count.min.get_or_insert(1.into());
        }
        Ok(ArrayRules {
            every_item,
            tuple,
            additional,
            unevaluated: if is_modern { self.extras(place, "unevaluatedItems")? } else { Extras::Allowed },
            count: bounds(schema, "minItems", "maxItems"),
            unique: schema["uniqueItems"] == true,
            contains,
            contains_count,
        })
    }

    fn object(&mut self, place: &Place<'a>) -> Result<ObjectRules, SchemaError> {
        let (schema, is_modern) = (place.value, place.dialect.is_modern());
        let (mut dependent_required, mut dependent_schemas) = (BTreeMap::new(), BTreeMap::new());
        let keywords: &[&str] =
            if is_modern { &["dependencies", "dependentRequired", "dependentSchemas"] } else { &["dependencies"] };
        for (name, dependency) in keywords.iter().filter_map(|keyword| schema[keyword].as_object()).flatten() {
            match dependency {
                Value::Array(names) if names.is_empty() => {}
                Value::Array(_) => _ = dependent_required.insert(name.clone(), strings(dependency)),
                _ => _ = dependent_schemas.insert(name.clone(), self.schema(&place.enter(dependency)?)?),
            }
        }
        Ok(ObjectRules {
            properties: self.map(place, "properties")?,
            patterns: self.map(place, "patternProperties")?,
            required: strings(&schema["required"]),
            additional: self.extras(place, "additionalProperties")?,
            unevaluated: if is_modern { self.extras(place, "unevaluatedProperties")? } else { Extras::Allowed },
            count: bounds(schema, "minProperties", "maxProperties"),
            names: self.child(place, "propertyNames")?,
            dependent_required,
            dependent_schemas,
        })
    }

    fn child(&mut self, place: &Place<'a>, keyword: &str) -> Result<Option<NodeId>, SchemaError> {
        place.value.get(keyword).map(|child| self.schema(&place.enter(child)?)).transpose()
    }

    fn list(&mut self, place: &Place<'a>, keyword: &str) -> Result<Vec<NodeId>, SchemaError> {
        place.value[keyword].as_array().into_iter().flatten().map(|child| self.schema(&place.enter(child)?)).collect()
    }

    fn map<C: FromIterator<(String, NodeId)>>(&mut self, place: &Place<'a>, keyword: &str) -> Result<C, SchemaError> {
        let children = place.value[keyword].as_object().into_iter().flatten();
        children.map(|(name, child)| Ok((name.clone(), self.schema(&place.enter(child)?)?))).collect()
    }

    fn extras(&mut self, place: &Place<'a>, keyword: &str) -> Result<Extras, SchemaError> {
        Ok(match place.value.get(keyword) {
            None | Some(Value::Bool(true)) => Extras::Allowed,
            Some(Value::Bool(false)) => Extras::Forbidden,
            Some(child) => Extras::Matching(self.schema(&place.enter(child)?)?),
        })
    }
}

fn bounds(schema: &Value, min: &str, max: &str) -> Bounds {
    Bounds { min: schema[min].as_number().cloned(), max: schema[max].as_number().cloned() }
}

fn strings(list: &Value) -> BTreeSet<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

/// JSON text that ignores the order of keys, and the difference between `1` and `1.0`.
fn comparable(value: &Value) -> String {
    match value {
        Value::Number(number) if number.is_f64() => number.to_string().trim_end_matches(".0").to_owned(),
        _ => {
            let mut value = value.clone();
            value.sort_all_objects();
            value.to_string()
        }
    }
}
