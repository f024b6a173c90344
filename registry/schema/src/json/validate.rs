//! Checks a value against a registered schema.

use std::error::Error;
use std::sync::OnceLock;

use boon::{Compiler, SchemaIndex, Schemas, UrlLoader, ValidationError};
use serde_json::Value;

use super::dialect::Dialect;
use super::model::Model;
use crate::error::clip;
use crate::{Dependency, limits};

/// The base of a schema with no absolute `$id`. URLs are only keys here.
const ROOT_URL: &str = "lowmark://schema/root";

pub(crate) struct Validator {
    text: String,
    /// Each dependency's name and text.
    dependencies: Vec<(String, String)>,
    /// See [`super::layers`].
    layers: Option<usize>,
    /// Compiled on first use, which decoding never makes.
    compiled: OnceLock<Result<(Schemas, SchemaIndex), String>>,
}

/// Serves the dependencies, by name and parsed, and nothing else.
struct Loader(Vec<(String, Value)>);

impl UrlLoader for Loader {
    fn load(&self, url: &str) -> Result<Value, Box<dyn Error>> {
        let is_named = |name: &str| url == name || url.ends_with(&format!("/{}", name.trim_start_matches(['.', '/'])));
        let matching = self.0.iter().filter(|(name, document)| is_named(name) || document["$id"] == url);
        let (_, document) = matching.max_by_key(|(name, _)| name.len()).ok_or("it is not among the references")?;
        Ok(document.clone())
    }
}

/// Parses a schema, and has it declare the draft by which the registry reads it.
fn document(text: &str, fallback: Dialect) -> Result<Value, Box<dyn Error>> {
    let mut document: Value = serde_json::from_str(text)?;
    let dialect = Dialect::declared_by(&document).unwrap_or(fallback);
    if let Some(object) = document.as_object_mut() {
        object.insert("$schema".into(), dialect.url().into());
    }
    Ok(document)
}

impl Validator {
    pub(crate) fn new(model: &Model, text: &str, dependencies: &[Dependency]) -> Self {
        let dependencies = dependencies.iter().map(|dependency| (dependency.name.into(), dependency.text.into()));
        Self {
            text: text.into(),
            dependencies: dependencies.collect(),
            layers: model.layers,
            compiled: OnceLock::new(),
        }
    }

    fn compile(&self) -> Result<(Schemas, SchemaIndex), Box<dyn Error>> {
        let root = document(&self.text, Dialect::default())?;
        let dialect = Dialect::declared_by(&root).unwrap_or_default();
        let mut loader = Loader(Vec::new());
        for (name, text) in &self.dependencies {
            loader.0.push((name.clone(), document(text, dialect)?));
        }
        let mut compiler = Compiler::new();
        compiler.use_loader(Box::new(loader));
        compiler.add_resource(ROOT_URL, root)?;
        let mut schemas = Schemas::new();
        let index = compiler.compile(ROOT_URL, &mut schemas)?;
        Ok((schemas, index))
    }

    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        let depth = self.layers.map_or(usize::MAX, |layers| layers * levels(value));
        limits::VALIDATION_DEPTH.check(depth).map_err(|error| error.to_string())?;
        let compile = || self.compile().map_err(|error| format!("the schema cannot validate anything: {error:#}"));
        let checked = match self.compiled.get_or_init(compile) {
            Ok((schemas, index)) => schemas.validate(value, *index).map_err(|error| describe(&error)),
            Err(cause) => Err(cause.clone()),
        };
        checked.map_err(|cause| clip(&cause, limits::MESSAGE_BYTES))
    }
}

/// A value that holds no other has one level.
fn levels(value: &Value) -> usize {
    let below = match value {
        Value::Array(items) => items.iter().map(levels).max(),
        Value::Object(fields) => fields.values().map(levels).max(),
        _ => None,
    };
    1 + below.unwrap_or(0)
}

/// Describes the cause that lies deepest in the value.
fn describe(error: &ValidationError) -> String {
    match error.causes.iter().rev().max_by_key(|cause| cause.instance_location.tokens.len()) {
        Some(cause) => describe(cause),
        None if error.instance_location.tokens.is_empty() => error.kind.to_string(),
        None => format!("at {}: {}", error.instance_location, error.kind),
    }
}
