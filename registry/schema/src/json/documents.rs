//! Finds what a `$ref` names, among the schema and its dependencies and nowhere else. URLs are only keys here.

use std::collections::HashMap;
use std::rc::Rc;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use super::dialect::Dialect;
use crate::error::brief;
use crate::{SchemaError, limits};

/// The base of a schema with no absolute `$id`.
const DEFAULT_BASE: &str = "lowmark://schema/";
/// Keywords whose values are data, where an `$id` means nothing.
const DATA_KEYWORDS: [&str; 4] = ["const", "default", "enum", "examples"];
/// Keywords whose values map users' names to schemas.
const MAP_KEYWORDS: [&str; 6] =
    ["properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas"];
/// Stands in for the meta-schemas, which a schema may name without a reference.
static ANYTHING: Value = Value::Bool(true);

/// A value in a document, with what is needed to read it as a schema.
#[derive(Clone)]
pub(super) struct Place<'a> {
    pub(super) value: &'a Value,
    pub(super) dialect: Dialect,
    base: Rc<Url>,
}

impl<'a> Place<'a> {
    /// Steps to a value inside this one, whose `$id` may change the base.
    pub(super) fn enter(&self, value: &'a Value) -> Result<Self, SchemaError> {
        let mut place = Self { value, ..self.clone() };
        if let Some(id) = place.id().filter(|id| !id.starts_with('#')) {
            place.base = Rc::new(split_fragment(join(&self.base, id)?).0);
        }
        Ok(place)
    }

    fn id(&self) -> Option<&'a str> {
        self.value.get(self.dialect.id_keyword())?.as_str()
    }
}

pub(super) struct Documents<'a> {
    pub(super) root: Place<'a>,
    /// By URL and anchor. A whole document or embedded resource has the empty anchor.
    targets: HashMap<(Rc<Url>, String), Place<'a>>,
    /// The dependencies by name, for a `$ref` that spells one out under some other base.
    named: HashMap<&'a str, Place<'a>>,
}

impl<'a> Documents<'a> {
    pub(super) fn new(root: &'a Value, dependencies: &'a [(&'a str, Value)]) -> Result<Self, SchemaError> {
        let base = Rc::new(Url::parse(DEFAULT_BASE).map_err(|error| SchemaError::Internal(error.to_string()))?);
        let root = Place { value: root, dialect: Dialect::declared_by(root).unwrap_or_default(), base }.enter(root)?;
        let mut documents = Self { root: root.clone(), targets: HashMap::new(), named: HashMap::new() };
        documents.register(&root.base, "", &root);
        documents.index(&root)?;
        for (name, value) in dependencies {
            documents.add_dependency(name, value).map_err(|error| error.within(name))?;
        }
        Ok(documents)
    }

    fn add_dependency(&mut self, name: &'a str, value: &'a Value) -> Result<(), SchemaError> {
        let base = Rc::new(split_fragment(join(&self.root.base, name)?).0);
        let dialect = Dialect::declared_by(value).unwrap_or(self.root.dialect);
        let place = Place { value, dialect, base: base.clone() }.enter(value)?;
        self.register(&base, "", &place);
        self.named.insert(name, place.clone());
        self.index(&place)
    }

    fn register(&mut self, url: &Rc<Url>, anchor: &str, place: &Place<'a>) {
        self.targets.entry((url.clone(), anchor.to_owned())).or_insert_with(|| place.clone());
    }

    fn index(&mut self, place: &Place<'a>) -> Result<(), SchemaError> {
        let Some(object) = place.value.as_object() else { return Ok(()) };
        if let Some(id) = place.id() {
            self.register(&place.base, id.split_once('#').map_or("", |(_, anchor)| anchor), place);
        }
        for anchor in ["$anchor", "$dynamicAnchor"].into_iter().filter_map(|key| object.get(key)?.as_str()) {
            self.register(&place.base, anchor, place);
        }
        for (keyword, value) in object.iter().filter(|(keyword, _)| !DATA_KEYWORDS.contains(&keyword.as_str())) {
            let children = match value {
                Value::Object(map) if MAP_KEYWORDS.contains(&keyword.as_str()) => map.values().collect(),
                Value::Array(items) => items.iter().collect(),
                _ => vec![value],
            };
            for child in children.into_iter().filter(|child| child.is_object()) {
                self.index(&place.enter(child)?)?;
            }
        }
        Ok(())
    }

    pub(super) fn resolve(&self, from: &Place<'a>, reference: &str) -> Result<Place<'a>, SchemaError> {
        let unresolved = || SchemaError::unresolved("$ref", reference);
        let (url, fragment) = split_fragment(join(&from.base, reference)?);
        let name = reference.split_once('#').map_or(reference, |(name, _)| name);
        let is_meta_schema = Dialect::with_url(url.as_str()).is_some();
        let document = match self.targets.get(&(Rc::new(url), String::new())) {
            // A dependency copied from the referrer may carry the referrer's `$id`; its name is what counts.
            Some(document) if !name.is_empty() && std::ptr::eq(document.value, self.root.value) => {
                self.named.get(name).or(Some(document))
            }
            Some(document) => Some(document),
            None => self.named.get(name).or_else(|| self.named.get(name.trim_start_matches("./"))),
        };
        let Some(document) = document.or_else(|| self.named.get(reference)) else {
            return if is_meta_schema { from.enter(&ANYTHING) } else { Err(unresolved()) };
        };
        let Some(pointer) = fragment.strip_prefix('/') else {
            let anchored = || self.targets.get(&(document.base.clone(), fragment.clone()));
            return if fragment.is_empty() { Some(document) } else { anchored() }.cloned().ok_or_else(unresolved);
        };
        let mut place = document.clone();
        for step in pointer.split('/') {
            let next = descend(place.value, &step.replace("~1", "/").replace("~0", "~")).ok_or_else(unresolved)?;
            place = place.enter(next)?;
        }
        Ok(place)
    }
}

/// `$defs` also finds what is filed under its older name, `definitions`.
fn descend<'a>(value: &'a Value, step: &str) -> Option<&'a Value> {
    match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ if step == "$defs" => value.get(step).or_else(|| value.get("definitions")),
        _ => value.get(step),
    }
}

fn join(base: &Url, reference: &str) -> Result<Url, SchemaError> {
    limits::NAME_BYTES.check(reference.len())?;
    // A base such as `urn:a` has no path to be relative to.
    let url = base.join(reference).or_else(|_| Url::parse(DEFAULT_BASE)?.join(reference));
    let url = url.map_err(|error| SchemaError::invalid(format!("{:?} is not a URI: {error}", brief(reference))))?;
    limits::NAME_BYTES.check(url.as_str().len())?;
    Ok(url)
}

fn split_fragment(mut url: Url) -> (Url, String) {
    let fragment = percent_decode_str(url.fragment().unwrap_or_default()).decode_utf8_lossy().into_owned();
    url.set_fragment(None);
    (url, fragment)
}
