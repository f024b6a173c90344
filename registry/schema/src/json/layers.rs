//! How many schemas can apply to one value inside one another, through `$ref`, `allOf` and their like.
//!
//! The validator recurses once for each of them, at every level of a value, and has no limit of its own.

use super::model::{Model, NodeId, Shape};
use crate::limits::VALIDATION_DEPTH;

/// The most layers anywhere in a model whose references are not yet shortened. It is `None` past the limit, which a
/// schema that applies itself to the same value always passes.
pub(super) fn most_layers(model: &Model) -> Option<usize> {
    let mut known = vec![None; model.nodes.len()];
    (0..model.nodes.len()).try_fold(0, |most, id| Some(most.max(layers(model, NodeId(id), 1, &mut known)?)))
}

fn layers(model: &Model, id: NodeId, depth: usize, known: &mut [Option<usize>]) -> Option<usize> {
    if depth > VALIDATION_DEPTH.max {
        return None;
    }
    if known[id.0].is_none() {
        let mut below = 0;
        for inner in applied_to_the_same_value(model, id) {
            below = below.max(layers(model, inner, depth + 1, known)?);
        }
        known[id.0] = Some(below + 1);
    }
    known[id.0]
}

fn applied_to_the_same_value(model: &Model, id: NodeId) -> Box<dyn Iterator<Item = NodeId> + '_> {
    match &model.nodes[id.0].shape {
        Shape::Reference(target) => Box::new([model.targets[*target]].into_iter()),
        Shape::Not(inner) => Box::new([*inner].into_iter()),
        Shape::Combined(_, members) => Box::new(members.iter().copied()),
        Shape::Conditional(branches) => Box::new(branches.iter().flatten().copied()),
        Shape::Object(rules) => Box::new(rules.dependent_schemas.values().copied()),
        _ => Box::new(std::iter::empty()),
    }
}
