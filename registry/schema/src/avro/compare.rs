//! The specification's schema resolution: whether a reader's type can read a writer's.

use std::collections::{BTreeSet, HashSet};

use super::model::{Body, Model, Named, Primitive, Record, Type, TypeId};
use crate::SchemaError;
use crate::comparison::{Comparison, Findings, Verdict};
use crate::error::brief;

pub(crate) fn compare(reader: &Model, writer: &Model) -> Result<Vec<String>, SchemaError> {
    let mut resolver = Resolver { reader, writer, comparison: Comparison::new() };
    let verdict = resolver.pair(reader.root, writer.root)?;
    Ok(resolver.comparison.messages("", verdict))
}

struct Resolver<'a> {
    reader: &'a Model,
    writer: &'a Model,
    comparison: Comparison<(TypeId, TypeId)>,
}

impl Resolver<'_> {
    fn pair(&mut self, reader: TypeId, writer: TypeId) -> Result<Verdict, SchemaError> {
        if let Some(verdict) = self.comparison.open((reader, writer))? {
            return Ok(verdict);
        }
        let mut findings = Findings::default();
        match (&self.reader[reader], &self.writer[writer]) {
            (_, Type::Union(branches)) => {
                for &branch in branches {
                    findings.nest(&[], self.pair(reader, branch)?);
                }
            }
            (Type::Union(branches), _) => self.union(branches, writer, &mut findings)?,
            (Type::Primitive(read, _), Type::Primitive(written, _)) if reads(*read, *written) => {}
            (Type::Array(read, _), Type::Array(written, _)) => findings.nest(&["items"], self.pair(*read, *written)?),
            (Type::Map(read, _), Type::Map(written, _)) => findings.nest(&["values"], self.pair(*read, *written)?),
            (Type::Named(read), Type::Named(written)) if read.body.keyword() == written.body.keyword() => {
                self.named(read, written, &mut findings)?;
            }
            (read, written) => findings.add(
                &[],
                "TYPE_MISMATCH",
                format!("the reader's {} cannot read the writer's {}", describe(read), describe(written)),
            ),
        }
        Ok(self.comparison.close((reader, writer), findings))
    }

    fn union(&mut self, branches: &[TypeId], writer: TypeId, findings: &mut Findings) -> Result<(), SchemaError> {
        let written = &self.writer[writer];
        let mut nearest = None;
        for &branch in branches {
            self.comparison.budget.spend(1)?;
            // Unions of hundreds of records are common, so names are matched before any deeper look.
            let is_candidate = match (&self.reader[branch], written) {
                (Type::Named(read), Type::Named(written)) => self.answers_to(read, written)?,
                (Type::Primitive(read, _), Type::Primitive(written, _)) => reads(*read, *written),
                (Type::Array(..), Type::Array(..)) | (Type::Map(..), Type::Map(..)) => true,
                _ => false,
            };
            if is_candidate {
                match self.pair(branch, writer)? {
                    None => return Ok(()),
                    failure => nearest = nearest.or(failure),
                }
            }
        }
        let explanation = format!("no branch of the reader's union can read the writer's {}", describe(written));
        findings.add(&[], "MISSING_UNION_BRANCH", explanation);
        findings.nest(&[], nearest);
        Ok(())
    }

    /// Namespaces do not count, except in an alias.
    fn answers_to(&mut self, reader: &Named, writer: &Named) -> Result<bool, SchemaError> {
        self.comparison.budget.spend(reader.aliases.len())?;
        Ok(reader.name.simple() == writer.name.simple() || reader.aliases.contains(&writer.name))
    }

    fn named(&mut self, reader: &Named, writer: &Named, findings: &mut Findings) -> Result<(), SchemaError> {
        if !self.answers_to(reader, writer)? {
            let (read, written) = (brief(reader.name.full()), brief(writer.name.full()));
            findings.add(&["name"], "NAME_MISMATCH", format!("the reader's {read:?} has no alias for {written:?}"));
        }
        match (&reader.body, &writer.body) {
            (Body::Record(read), Body::Record(written)) => self.record(read, written, findings)?,
            (Body::Enum { symbols: known, default: None }, Body::Enum { symbols: written, .. }) => {
                self.comparison.budget.spend_on(known.iter().chain(written))?;
                let known: HashSet<_> = known.iter().collect();
                let missing: Vec<_> = written.iter().filter(|symbol| !known.contains(symbol)).collect();
                if !missing.is_empty() {
                    let missing = brief(&format!("{missing:?}"));
                    let explanation = format!("the reader's enum lacks {missing} and has no default");
                    findings.add(&["symbols"], "MISSING_ENUM_SYMBOLS", explanation);
                }
            }
            (Body::Fixed { size: read }, Body::Fixed { size: written }) if read != written => {
                let explanation = format!("the reader expects {read} bytes and the writer wrote {written}");
                findings.add(&["size"], "FIXED_SIZE_MISMATCH", explanation);
            }
            _ => {}
        }
        Ok(())
    }

    fn record(&mut self, reader: &Record, writer: &Record, findings: &mut Findings) -> Result<(), SchemaError> {
        for field in &reader.fields {
            let names = || std::iter::once(&field.name).chain(&field.aliases);
            self.comparison.budget.spend_on(names())?;
            let sources: BTreeSet<_> = names().filter_map(|name| writer.positions.get(name)).collect();
            let path = ["fields", field.name.as_str()];
            match sources.first() {
                Some(_) if sources.len() > 1 => {
                    let explanation = "the name and aliases of the reader's field match several of the writer's fields";
                    findings.add(&path, "AMBIGUOUS_FIELD_ALIAS", explanation);
                }
                Some(&&source) => findings.nest(&path, self.pair(field.type_id, writer.fields[source].type_id)?),
                None if field.default.is_some() => {}
                None => findings.add(
                    &path,
                    "READER_FIELD_MISSING_DEFAULT_VALUE",
                    format!("the reader's field {:?} has no default, and the writer lacks it", brief(&field.name)),
                ),
            }
        }
        Ok(())
    }
}

/// The same type, or one of the specification's promotions.
fn reads(reader: Primitive, writer: Primitive) -> bool {
    use Primitive::{Bytes, Double, Float, Int, Long, String};
    reader == writer
        || matches!(
            (reader, writer),
            (Long, Int) | (Float, Int | Long) | (Double, Int | Long | Float) | (Bytes, String) | (String, Bytes)
        )
}

fn describe(described: &Type) -> String {
    match described {
        Type::Named(named) => format!("{} {:?}", named.body.keyword(), brief(named.name.full())),
        _ => described.label().to_owned(),
    }
}
