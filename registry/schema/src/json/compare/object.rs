//! Objects: open, closed and partially open.

use regex::RegexBuilder;

use super::{Diff, ExtrasKeyword, scalar, unlisted};
use crate::comparison::Findings;
use crate::error::brief;
use crate::json::model::{Extras, NodeId, ObjectRules, Shape};
use crate::{Policy, SchemaError, limits};

const ADDITIONAL: ExtrasKeyword = ExtrasKeyword {
    name: "additionalProperties",
    removed: "ADDITIONAL_PROPERTIES_REMOVED",
    narrowed: "ADDITIONAL_PROPERTIES_NARROWED",
};
const UNEVALUATED: ExtrasKeyword = ExtrasKeyword {
    name: "unevaluatedProperties",
    removed: "UNEVALUATED_PROPERTIES_REMOVED",
    narrowed: "UNEVALUATED_PROPERTIES_NARROWED",
};
/// The work charged for compiling a pattern, which lets one comparison compile about a thousand.
const STEPS_PER_PATTERN: usize = 5_000;

impl<'a> Diff<'a> {
    pub(super) fn object(
        &mut self,
        reader: &'a ObjectRules,
        writer: &'a ObjectRules,
        findings: &mut Findings,
    ) -> Result<(), SchemaError> {
        self.comparison.budget.spend_on(reader.properties.keys().chain(writer.properties.keys()))?;
        for (name, &read) in &reader.properties {
            let written = writer.properties.get(name);
            let is_demanded = reader.required.contains(name) && !self.reader.has_default(read);
            match written {
                Some(&written) => {
                    if is_demanded && !writer.required.contains(name) {
                        let explanation = "the reader requires, with no default, a property that the writer may omit";
                        findings.add(&["required", name], "REQUIRED_ATTRIBUTE_ADDED", explanation);
                    }
                    findings.nest(&["properties", name], self.pair(read, written)?);
                }
                None => self.added_property(name, read, reader, writer, findings)?,
            }
        }
        for (name, &written) in writer.properties.iter().filter(|(name, _)| !reader.properties.contains_key(*name)) {
            self.removed_property(name, reader, written, findings)?;
        }
        self.dependencies(reader, writer, findings)?;
        for (keyword, read, written) in
            [(ADDITIONAL, reader.additional, writer.additional), (UNEVALUATED, reader.unevaluated, writer.unevaluated)]
        {
            if self.policy == Policy::Strict || matches!((read, written), (Extras::Matching(_), Extras::Matching(_))) {
                self.extras(&keyword, read, written, findings)?;
            }
        }
        scalar::bounds(&scalar::PROPERTIES, &reader.count, &writer.count, findings);
        Ok(())
    }

    fn added_property(
        &mut self,
        name: &str,
        read: NodeId,
        reader: &ObjectRules,
        writer: &'a ObjectRules,
        findings: &mut Findings,
    ) -> Result<(), SchemaError> {
        let path = ["properties", name];
        let (is_required, has_default) = (reader.required.contains(name), self.reader.has_default(read));
        match self.governing(writer, name)? {
            Extras::Allowed => {
                let is_tolerated = self.policy == Policy::Lenient && (has_default || !is_required);
                if *self.reader.shape(read) != Shape::Anything && !is_tolerated {
                    let code = match (is_required, has_default) {
                        (false, _) => "OPTIONAL_PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL",
                        (true, false) => "REQUIRED_PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL",
                        (true, true) => "REQUIRED_PROPERTY_WITH_DEFAULT_ADDED_TO_OPEN_CONTENT_MODEL",
                    };
                    let explanation = "the reader constrains a property to which the writer's open object may give any \
                                       value (an object is open unless additionalProperties is false)";
                    findings.add(&path, code, explanation);
                }
                return Ok(());
            }
            Extras::Matching(written) => {
                if let failure @ Some(_) = self.pair(read, written)? {
                    let explanation = "the reader's property does not accept what the writer allows under that name";
                    findings.add(&path, "PROPERTY_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL", explanation);
                    findings.nest(&path, failure);
                }
            }
            Extras::Forbidden => {}
        }
        if is_required && !has_default {
            let explanation = "the reader requires, with no default, a property that the writer lacks";
            findings.add(&path, "REQUIRED_PROPERTY_ADDED_TO_UNOPEN_CONTENT_MODEL", explanation);
        }
        Ok(())
    }

    fn removed_property(
        &mut self,
        name: &str,
        reader: &'a ObjectRules,
        written: NodeId,
        findings: &mut Findings,
    ) -> Result<(), SchemaError> {
        let path = ["properties", name];
        match self.governing(reader, name)? {
            Extras::Forbidden if self.policy == Policy::Strict && *self.writer.shape(written) != Shape::Nothing => {
                let explanation = "the reader's closed object lacks a property that the writer has";
                findings.add(&path, "PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL", explanation);
            }
            Extras::Matching(read) => {
                if let failure @ Some(_) = self.pair(read, written)? {
                    let explanation = "what the reader allows under that name does not accept the writer's property";
                    findings.add(&path, "PROPERTY_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL", explanation);
                    findings.nest(&path, failure);
                }
            }
            Extras::Allowed | Extras::Forbidden => {}
        }
        Ok(())
    }

    /// What an object allows under a name that it does not list. As in Confluent, an object with patterns counts as
    /// closed to the names that match none, unless it gives a schema for them.
    fn governing(&mut self, object: &'a ObjectRules, name: &str) -> Result<Extras, SchemaError> {
        for (pattern, schema) in &object.patterns {
            if self.matches(pattern, name)? {
                return Ok(Extras::Matching(*schema));
            }
        }
        Ok(match unlisted(object.additional, object.unevaluated) {
            Extras::Allowed if !object.patterns.is_empty() => Extras::Forbidden,
            extras => extras,
        })
    }

    fn matches(&mut self, pattern: &'a str, name: &str) -> Result<bool, SchemaError> {
        limits::PATTERN_BYTES.check(pattern.len())?;
        self.comparison.budget.spend(1 + name.len() + pattern.len())?;
        if !self.patterns.contains_key(pattern) {
            self.comparison.budget.spend(STEPS_PER_PATTERN)?;
            let compiled =
                RegexBuilder::new(&ascii_classes(pattern)).size_limit(limits::COMPILED_PATTERN_BYTES).build();
            self.patterns.insert(pattern, compiled.ok());
        }
        let regex = self.patterns[pattern].as_ref().ok_or_else(|| {
            let (name, pattern) = (brief(name), brief(pattern));
            SchemaError::invalid(format!(
                "cannot tell whether {name:?} matches {pattern:?}: the pattern is malformed or too large, or uses \
                 look-around or back-references"
            ))
        })?;
        Ok(regex.is_match(name))
    }

    fn dependencies(
        &mut self,
        reader: &ObjectRules,
        writer: &ObjectRules,
        findings: &mut Findings,
    ) -> Result<(), SchemaError> {
        for (name, read) in &reader.dependent_required {
            let written = writer.dependent_required.get(name);
            self.comparison.budget.spend_on(read.iter().chain(written.into_iter().flatten()).chain([name]))?;
            let code = match written {
                None => "DEPENDENCY_ARRAY_ADDED",
                Some(written) if read.is_subset(written) => continue,
                Some(written) if written.is_subset(read) => "DEPENDENCY_ARRAY_EXTENDED",
                Some(_) => "DEPENDENCY_ARRAY_CHANGED",
            };
            let explanation = "with this property, the reader requires others that the writer does not";
            findings.add(&["dependencies", name], code, explanation);
        }
        self.comparison.budget.spend_on(reader.dependent_schemas.keys())?;
        for (name, &read) in &reader.dependent_schemas {
            let path = ["dependencies", name];
            match writer.dependent_schemas.get(name) {
                Some(&written) => findings.nest(&path, self.pair(read, written)?),
                None => {
                    let explanation = "with this property, the reader applies a schema that the writer does not";
                    findings.add(&path, "DEPENDENCY_SCHEMA_ADDED", explanation);
                }
            }
        }
        Ok(())
    }
}

/// In JSON Schema `\w` and `\d` are ASCII; to `regex` they are Unicode, and far larger.
fn ascii_classes(pattern: &str) -> String {
    let parts = pattern.split(r"\\").map(|part| part.replace(r"\w", "[0-9A-Za-z_]").replace(r"\d", "[0-9]"));
    parts.collect::<Vec<_>>().join(r"\\")
}
