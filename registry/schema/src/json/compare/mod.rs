//! The structural diff: every change from the writer's schema to the reader's must be one that loosens it.

mod array;
mod combined;
mod object;
mod scalar;

use std::collections::HashMap;
use std::mem::discriminant;

use regex::Regex;

use super::model::{Extras, Model, NodeId, Shape};
use crate::comparison::{Comparison, Findings, Verdict};
use crate::error::brief;
use crate::{Policy, SchemaError};

pub(crate) fn compare(reader: &Model, writer: &Model, policy: Policy) -> Result<Vec<String>, SchemaError> {
    let mut diff =
        Diff { reader, writer, policy, swapped: false, comparison: Comparison::new(), patterns: HashMap::new() };
    let verdict = diff.pair(reader.root, writer.root)?;
    Ok(diff.comparison.messages("#", verdict))
}

struct Diff<'a> {
    reader: &'a Model,
    writer: &'a Model,
    policy: Policy,
    /// Under an odd number of `not`s, where the two schemas have traded roles.
    swapped: bool,
    comparison: Comparison<(bool, NodeId, NodeId)>,
    /// `None` for a pattern that cannot be compiled.
    patterns: HashMap<&'a str, Option<Regex>>,
}

/// An `additional...` or `unevaluated...` keyword, and the codes for closing and for narrowing it.
struct ExtrasKeyword {
    name: &'static str,
    removed: &'static str,
    narrowed: &'static str,
}

impl Diff<'_> {
    fn pair(&mut self, reader: NodeId, writer: NodeId) -> Result<Verdict, SchemaError> {
        let (reader, writer) = (self.reader.resolve(reader), self.writer.resolve(writer));
        let pair = (self.swapped, reader, writer);
        if let Some(verdict) = self.comparison.open(pair)? {
            return Ok(verdict);
        }
        let mut findings = Findings::default();
        self.judge(reader, writer, &mut findings)?;
        Ok(self.comparison.close(pair, findings))
    }

    fn judge(&mut self, reader: NodeId, writer: NodeId, findings: &mut Findings) -> Result<(), SchemaError> {
        match (self.reader.shape(reader), self.writer.shape(writer)) {
            (Shape::Anything, _) | (_, Shape::Nothing) => {}
            (Shape::String(read), Shape::String(written)) => {
                self.comparison.budget.spend_on(&read.pattern)?;
                scalar::string(read, written, findings);
            }
            (Shape::Number(read), Shape::Number(written)) => scalar::number(read, written, findings),
            (Shape::Const(read), Shape::Const(written)) => {
                self.comparison.budget.spend_on([read])?;
                if read != written {
                    let explanation = format!("the reader wants {} and the writer {}", brief(read), brief(written));
                    findings.add(&["const"], "ENUM_ARRAY_CHANGED", explanation);
                }
            }
            (Shape::Enum(read), Shape::Enum(written)) => {
                self.comparison.budget.spend_on(read.iter().chain(written))?;
                scalar::enumeration(read, written, findings);
            }
            (Shape::Array(read), Shape::Array(written)) => self.array(read, written, findings)?,
            (Shape::Object(read), Shape::Object(written)) => self.object(read, written, findings)?,
            (Shape::Not(read), Shape::Not(written)) => self.negation(*read, *written, findings)?,
            (Shape::Combined(reader_criterion, read), Shape::Combined(writer_criterion, written)) => {
                self.combined((*reader_criterion, read), (*writer_criterion, written), findings)?;
            }
            (read, written) if discriminant(read) == discriminant(written) => {}
            _ if self.reader.nodes[reader.0].is_connect_bytes && self.writer.nodes[writer.0].is_connect_bytes => {}
            _ => self.unlike(reader, writer, findings)?,
        }
        Ok(())
    }

    /// Whatever the reader excludes, the writer must have excluded.
    fn negation(&mut self, read: NodeId, written: NodeId, findings: &mut Findings) -> Result<(), SchemaError> {
        self.swap();
        let verdict = self.pair(written, read)?;
        self.swap();
        if verdict.is_some() {
            findings.add(&["not"], "NOT_TYPE_EXTENDED", "the reader excludes values that the writer does not");
        }
        Ok(())
    }

    fn swap(&mut self) {
        std::mem::swap(&mut self.reader, &mut self.writer);
        self.swapped = !self.swapped;
    }

    fn extras(
        &mut self,
        keyword: &ExtrasKeyword,
        read: Extras,
        written: Extras,
        findings: &mut Findings,
    ) -> Result<(), SchemaError> {
        let ExtrasKeyword { name, removed, narrowed } = *keyword;
        match (read, written) {
            (Extras::Allowed, _) | (_, Extras::Forbidden) => {}
            (Extras::Forbidden, _) => {
                findings.add(&[name], removed, format!("the reader forbids {name}, which the writer allows"));
            }
            (Extras::Matching(_), Extras::Allowed) => {
                findings.add(&[name], narrowed, format!("the reader constrains {name}, which the writer leaves free"));
            }
            (Extras::Matching(read), Extras::Matching(written)) => findings.nest(&[name], self.pair(read, written)?),
        }
        Ok(())
    }
}

/// What governs a member that the schema does not list: `unevaluated...` counts only where `additional...` is silent.
fn unlisted(additional: Extras, unevaluated: Extras) -> Extras {
    if additional == Extras::Allowed { unevaluated } else { additional }
}
