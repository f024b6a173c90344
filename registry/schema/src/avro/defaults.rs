//! Checks that each field's default is a value of the field's type.

use serde_json::Value;

use super::model::{Body, Model, Primitive, Type, TypeId};
use crate::SchemaError;
use crate::error::brief;
use crate::limits::{self, Budget};

pub(super) fn check(model: &Model) -> Result<(), SchemaError> {
    let mut checker = Checker { model, budget: Budget::default() };
    for parsed in &model.types {
        let Type::Named(named) = parsed else { continue };
        let (Body::Record(record), false) = (&named.body, named.imported) else { continue };
        for field in &record.fields {
            if let Some(default) = &field.default
                && !checker.fits(default, field.type_id, 0)?
            {
                return Err(SchemaError::invalid(format!(
                    "invalid default for field {:?} of record {:?}: {} is not a value of its type, {}",
                    field.name,
                    named.name.full(),
                    brief(&default.to_string()),
                    model[field.type_id].label(),
                )));
            }
        }
    }
    Ok(())
}

struct Checker<'a> {
    model: &'a Model,
    budget: Budget,
}

impl Checker<'_> {
    /// A record's default may leave out fields that have their own, so the depth is not bounded by the value's.
    fn fits(&mut self, value: &Value, id: TypeId, depth: usize) -> Result<bool, SchemaError> {
        self.budget.spend(1)?;
        limits::COMPARISON_DEPTH.check(depth)?;
        match (&self.model[id], value) {
            (Type::Primitive(primitive, _), _) => Ok(fits_primitive(value, *primitive)),
            (Type::Array(id, _), Value::Array(items)) => self.all(items.iter().map(|item| (Some(item), *id)), depth),
            (Type::Map(id, _), Value::Object(map)) => self.all(map.values().map(|item| (Some(item), *id)), depth),
            (Type::Array(..) | Type::Map(..), _) => Ok(false),
            (Type::Union(branches), _) => {
                for &branch in branches {
                    if self.fits(value, branch, depth + 1)? {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
            (Type::Named(named), _) => match (&named.body, value) {
                (Body::Record(record), Value::Object(given)) => {
                    self.budget.spend_on(record.fields.iter().map(|field| &field.name))?;
                    let fields = record.fields.iter();
                    self.all(fields.map(|f| (given.get(&f.name).or(f.default.as_ref()), f.type_id)), depth)
                }
                (Body::Record(_), _) => Ok(false),
                (Body::Enum { .. } | Body::Fixed { .. }, _) => Ok(value.is_string()),
            },
        }
    }

    fn all<'v>(
        &mut self,
        members: impl Iterator<Item = (Option<&'v Value>, TypeId)>,
        depth: usize,
    ) -> Result<bool, SchemaError> {
        for (value, id) in members {
            match value {
                Some(value) if self.fits(value, id, depth + 1)? => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}

fn fits_primitive(value: &Value, primitive: Primitive) -> bool {
    match primitive {
        Primitive::Null => value.is_null(),
        Primitive::Boolean => value.is_boolean(),
        Primitive::Int => value.as_i64().is_some_and(|number| i32::try_from(number).is_ok()),
        Primitive::Long => value.is_i64(),
        Primitive::Float | Primitive::Double => {
            value.is_number() || matches!(value.as_str(), Some("NaN" | "Infinity" | "-Infinity"))
        }
        Primitive::Bytes | Primitive::String => value.is_string(),
    }
}
