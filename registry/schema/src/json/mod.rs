//! JSON Schema, drafts 4 to 2020-12. Compatibility is Confluent's structural diff, not true subsumption.

mod compare;
mod dialect;
mod documents;
mod layers;
mod load;
mod meta;
mod model;
mod validate;

pub(crate) use compare::compare;
pub(crate) use model::Model;
pub(crate) use validate::Validator;

use crate::json_text::{JsonText, KeyOrder};
use crate::{Dependency, SchemaError, Strictness, Texts};
use dialect::Dialect;
use documents::Documents;

pub(crate) fn parse(
    text: &str,
    dependencies: &[Dependency],
    strictness: Strictness,
) -> Result<(Model, Texts), SchemaError> {
    let text = JsonText::new(text)?;
    let root = text.parse()?;
    if strictness == Strictness::New {
        meta::check(&root, Dialect::declared_by(&root).unwrap_or_default())?;
    }
    let dependencies = dependencies
        .iter()
        .map(|&Dependency { name, text }| {
            Ok((name, JsonText::new(text).and_then(|text| text.parse()).map_err(|error| error.within(name))?))
        })
        .collect::<Result<Vec<_>, SchemaError>>()?;
    let model = load::load(&Documents::new(&root, &dependencies)?)?;
    Ok((model, Texts { canonical: text.reprint(KeyOrder::AsWritten)?, normalized: text.reprint(KeyOrder::Sorted)? }))
}
