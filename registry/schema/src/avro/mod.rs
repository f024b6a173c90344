//! Avro, as its Java library reads, prints and resolves it.
//!
//! The `apache-avro` crate is not used: it lets an alias stand for a type, folds logical types into its own variants
//! and prints another form, and each of those would change which schemas are accepted or share an id.

mod compare;
mod decimal;
mod decode;
mod defaults;
mod encode;
mod model;
mod name;
mod parse;
mod print;

pub(crate) use compare::compare;
pub(crate) use decode::decode;
pub(crate) use encode::encode;
pub(crate) use model::Model;
pub(crate) use print::resolved;

use crate::{Dependency, SchemaError, Strictness, Texts};

pub(crate) fn parse(
    text: &str,
    dependencies: &[Dependency],
    strictness: Strictness,
) -> Result<(Model, Texts), SchemaError> {
    let model = parse::parse(text, dependencies, strictness)?;
    if strictness == Strictness::New {
        defaults::check(&model)?;
    }
    let texts = Texts { canonical: print::canonical(&model)?, normalized: print::normalized(&model)? };
    Ok((model, texts))
}
