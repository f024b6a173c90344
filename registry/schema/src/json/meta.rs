//! Checks a schema against its draft's meta-schema.
//!
//! Only the meta-schemas built into `boon` are ever compiled. A user's schema is plain data to it, handed over one
//! object at a time and without its patterns: `boon`'s work grows with depth times size, and with the square of a
//! pattern's length.

use std::fmt::Display;
use std::sync::OnceLock;

use boon::{Compiler, ErrorKind, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::{Map, Value};

use super::dialect::Dialect;
use crate::SchemaError;

type MetaSchema = Result<(Schemas, SchemaIndex), String>;

pub(super) fn check(schema: &Value, dialect: Dialect) -> Result<(), SchemaError> {
    static COMPILED: [OnceLock<MetaSchema>; Dialect::ALL.len()] = [const { OnceLock::new() }; Dialect::ALL.len()];
    let compiled = COMPILED[dialect as usize].get_or_init(|| compile(dialect));
    let (schemas, index) = compiled.as_ref().map_err(|error| SchemaError::Internal(error.clone()))?;
    Checker { schemas, index: *index, dialect, path: Vec::new() }.schema(schema)
}

struct Checker<'a> {
    schemas: &'a Schemas,
    index: SchemaIndex,
    dialect: Dialect,
    path: Vec<String>,
}

impl Checker<'_> {
    fn schema(&mut self, schema: &Value) -> Result<(), SchemaError> {
        let object = match schema {
            Value::Object(object) => object,
            Value::Bool(_) => return Ok(()),
            _ => return Err(self.error("", "want an object or a boolean")),
        };
        let mut own_keywords = Map::new();
        for (keyword, value) in object {
            self.path.push(keyword.clone());
            let is_pattern = keyword == "pattern" && value.is_string();
            if !is_pattern && !self.subschemas(keyword, value)? {
                own_keywords.insert(keyword.clone(), value.clone());
            }
            self.path.pop();
        }
        match self.schemas.validate(&own_keywords.into(), self.index).as_ref().err().and_then(fault) {
            Some(fault) => Err(self.error(&fault.instance_location, &fault.kind)),
            None => Ok(()),
        }
    }

    /// Checks the schemas under `keyword`, and says whether it is a keyword that holds schemas.
    fn subschemas(&mut self, keyword: &str, value: &Value) -> Result<bool, SchemaError> {
        let is_modern = self.dialect.is_modern();
        let holds_one = match keyword {
            "not" | "items" | "additionalItems" | "additionalProperties" => true,
            "contains" | "propertyNames" => self.dialect != Dialect::Draft4,
            "if" | "then" | "else" => is_modern || self.dialect == Dialect::Draft7,
            "unevaluatedItems" | "unevaluatedProperties" | "contentSchema" => is_modern,
            _ => false,
        };
        let holds_list = matches!(keyword, "allOf" | "anyOf" | "oneOf")
            || keyword == if self.dialect == Dialect::Draft2020 { "prefixItems" } else { "items" };
        let holds_map = matches!(keyword, "properties" | "patternProperties" | "definitions" | "dependencies")
            || is_modern && matches!(keyword, "$defs" | "dependentSchemas");
        let is_name_list = |value: &Value| value.as_array().is_some_and(|names| names.iter().all(Value::is_string));
        match value {
            Value::Object(_) if holds_one => self.schema(value)?,
            Value::Array(list) if holds_list => list.iter().zip(0..).try_for_each(|(item, i)| self.member(i, item))?,
            Value::Object(map) if holds_map => {
                let mut members = map.iter().filter(|(_, member)| keyword != "dependencies" || !is_name_list(member));
                members.try_for_each(|(name, member)| self.member(name, member))?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn member(&mut self, step: impl Display, schema: &Value) -> Result<(), SchemaError> {
        self.path.push(step.to_string());
        self.schema(schema)?;
        self.path.pop();
        Ok(())
    }

    fn error(&self, rest_of_path: impl Display, cause: impl Display) -> SchemaError {
        let path: String = self.path.iter().map(|step| format!("/{}", step.escape_debug())).collect();
        SchemaError::invalid(format!("not a valid JSON Schema at #{path}{rest_of_path}: {cause}"))
    }
}

fn compile(dialect: Dialect) -> MetaSchema {
    let mut compiler = Compiler::new();
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let mut schemas = Schemas::new();
    let index = compiler.compile(dialect.url(), &mut schemas).map_err(|error| error.to_string())?;
    Ok((schemas, index))
}

/// The most specific error that counts, if any does.
fn fault<'e, 's, 'v>(error: &'e ValidationError<'s, 'v>) -> Option<&'e ValidationError<'s, 'v>> {
    if error.causes.is_empty() {
        return (!is_tolerated(error)).then_some(error);
    }
    if !matches!(error.kind, ErrorKind::AnyOf) {
        return error.causes.iter().find_map(fault);
    }
    let faults: Vec<_> = error.causes.iter().map(fault).collect::<Option<_>>()?;
    faults.into_iter().rev().max_by_key(|fault| fault.instance_location.tokens.len())
}

/// Slips that Confluent accepts, and that leave the meaning plain: a loose URI or anchor, an empty or repetitive
/// list, or a malformed `examples`.
fn is_tolerated(error: &ValidationError) -> bool {
    matches!(
        error.kind,
        ErrorKind::Format { .. }
            | ErrorKind::Pattern { .. }
            | ErrorKind::UniqueItems { .. }
            | ErrorKind::MinItems { .. }
    ) || error.schema_url.ends_with("/properties/examples")
}
