//! Arrays and tuples.

use super::{Diff, ExtrasKeyword, scalar, unlisted};
use crate::SchemaError;
use crate::comparison::Findings;
use crate::json::model::{ArrayRules, Extras, NodeId, Shape};

const ADDITIONAL: ExtrasKeyword = ExtrasKeyword {
    name: "additionalItems",
    removed: "ADDITIONAL_ITEMS_REMOVED",
    narrowed: "ADDITIONAL_ITEMS_NARROWED",
};
const UNEVALUATED: ExtrasKeyword = ExtrasKeyword {
    name: "unevaluatedItems",
    removed: "UNEVALUATED_ITEMS_REMOVED",
    narrowed: "UNEVALUATED_ITEMS_NARROWED",
};

impl Diff<'_> {
    pub(super) fn array(
        &mut self,
        reader: &ArrayRules,
        writer: &ArrayRules,
        findings: &mut Findings,
    ) -> Result<(), SchemaError> {
        match (reader.every_item, writer.every_item) {
            (Some(read), Some(written)) => findings.nest(&["items"], self.pair(read, written)?),
            (Some(_), None) => {
                findings.add(
                    &["items"],
                    "SCHEMA_ADDED",
                    "the reader has a schema for every item and the writer has none",
                );
            }
            (None, _) => {}
        }
        for index in 0..reader.tuple.len().max(writer.tuple.len()) {
            self.comparison.budget.spend(1)?;
            let path = ["items", &index.to_string()];
            match (reader.tuple.get(index), writer.tuple.get(index)) {
                (Some(&read), Some(&written)) => findings.nest(&path, self.pair(read, written)?),
                (Some(&read), None) => self.added_item(&path, read, writer, findings)?,
                (None, Some(&written)) => self.removed_item(&path, reader, written, findings)?,
                (None, None) => {}
            }
        }
        self.extras(&ADDITIONAL, reader.additional, writer.additional, findings)?;
        self.extras(&UNEVALUATED, reader.unevaluated, writer.unevaluated, findings)?;
        scalar::bounds(&scalar::ITEMS, &reader.count, &writer.count, findings);
        scalar::bounds(&scalar::CONTAINS, &reader.contains_count, &writer.contains_count, findings);
        if reader.unique && !writer.unique {
            findings.add(&["uniqueItems"], "UNIQUE_ITEMS_ADDED", "the reader forbids repeats, which the writer allows");
        }
        Ok(())
    }

    fn added_item(
        &mut self,
        path: &[&str],
        read: NodeId,
        writer: &ArrayRules,
        findings: &mut Findings,
    ) -> Result<(), SchemaError> {
        match unlisted(writer.additional, writer.unevaluated) {
            Extras::Allowed if *self.reader.shape(read) != Shape::Anything => {
                let explanation = "the reader constrains an item that the writer's open tuple leaves free";
                findings.add(path, "ITEM_ADDED_TO_OPEN_CONTENT_MODEL", explanation);
            }
            Extras::Matching(written) => {
                if let failure @ Some(_) = self.pair(read, written)? {
                    let explanation = "the reader's item does not accept the writer's additional items";
                    findings.add(path, "ITEM_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL", explanation);
                    findings.nest(path, failure);
                }
            }
            Extras::Allowed | Extras::Forbidden => {}
        }
        Ok(())
    }

    fn removed_item(
        &mut self,
        path: &[&str],
        reader: &ArrayRules,
        written: NodeId,
        findings: &mut Findings,
    ) -> Result<(), SchemaError> {
        match unlisted(reader.additional, reader.unevaluated) {
            Extras::Forbidden if *self.writer.shape(written) != Shape::Nothing => {
                let explanation = "the reader's closed tuple lacks an item that the writer has";
                findings.add(path, "ITEM_REMOVED_FROM_CLOSED_CONTENT_MODEL", explanation);
            }
            Extras::Matching(read) => {
                if let failure @ Some(_) = self.pair(read, written)? {
                    let explanation = "the reader's additional items do not accept the writer's item";
                    findings.add(path, "ITEM_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL", explanation);
                    findings.nest(path, failure);
                }
            }
            Extras::Allowed | Extras::Forbidden => {}
        }
        Ok(())
    }
}
