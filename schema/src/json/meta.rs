//! Checks a schema against its draft's meta-schema.
//!
//! Only the meta-schemas built into `boon` are ever compiled. A user's schema is plain data to it.

use std::sync::OnceLock;

use boon::{Compiler, ErrorKind, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::Value;

use super::dialect::Dialect;
use crate::SchemaError;

type MetaSchema = Result<(Schemas, SchemaIndex), String>;

pub(super) fn check(schema: &Value, dialect: Dialect) -> Result<(), SchemaError> {
    static COMPILED: [OnceLock<MetaSchema>; Dialect::ALL.len()] = [const { OnceLock::new() }; Dialect::ALL.len()];
    let compiled = COMPILED[dialect as usize].get_or_init(|| compile(dialect));
    let (schemas, index) = compiled.as_ref().map_err(|error| SchemaError::Internal(error.clone()))?;
    match schemas.validate(schema, *index).as_ref().err().and_then(fault) {
        Some(fault) => Err(SchemaError::invalid(format!(
            "not a valid JSON Schema at #{}: {}",
            fault.instance_location, fault.kind
        ))),
        None => Ok(()),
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

/// Slips that Confluent accepts, and that leave the meaning plain: a Java regular expression or a loose URI, an empty
/// or repetitive list, or a malformed `examples`.
fn is_tolerated(error: &ValidationError) -> bool {
    matches!(
        error.kind,
        ErrorKind::Format { .. }
            | ErrorKind::Pattern { .. }
            | ErrorKind::UniqueItems { .. }
            | ErrorKind::MinItems { .. }
    ) || error.schema_url.ends_with("/properties/examples")
}
