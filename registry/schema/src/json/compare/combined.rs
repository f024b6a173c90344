//! `allOf`, `anyOf` and `oneOf`.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::mem::discriminant;

use super::Diff;
use crate::SchemaError;
use crate::comparison::{Findings, Verdict};
use crate::json::model::{Criterion, NodeId, Shape};

type Combination<'a> = (Criterion, &'a [NodeId]);

impl Diff<'_> {
    /// Two shapes of different kinds agree only if one is a combination with a member that agrees with the other.
    pub(super) fn unlike(
        &mut self,
        reader: NodeId,
        writer: NodeId,
        findings: &mut Findings,
    ) -> Result<(), SchemaError> {
        let (read, written) = (self.reader.shape(reader), self.writer.shape(writer));
        let (readers, writers): (&[NodeId], &[NodeId]) = match (read, written) {
            (Shape::Combined(criterion, members), _) if *criterion != Criterion::All || members.len() == 1 => {
                (members, &[writer])
            }
            (_, Shape::Combined(criterion, members)) if *criterion == Criterion::All || members.len() == 1 => {
                (&[reader], members)
            }
            _ => (&[], &[]),
        };
        for &reader in readers {
            for &writer in writers {
                if self.pair(reader, writer)?.is_none() {
                    return Ok(());
                }
            }
        }
        let explanation = format!("the reader's {} cannot read the writer's {}", read.describe(), written.describe());
        findings.add(&[], "TYPE_CHANGED", explanation);
        findings.nest(&[], self.near_miss(readers, writers)?);
        Ok(())
    }

    pub(super) fn combined(
        &mut self,
        (reader_criterion, readers): Combination,
        (writer_criterion, writers): Combination,
        findings: &mut Findings,
    ) -> Result<(), SchemaError> {
        let (read, written) = (reader_criterion.keyword(), writer_criterion.keyword());
        let criterion_loosens = reader_criterion == writer_criterion
            || reader_criterion == Criterion::Any
            || writers.len() == 1 && (readers.len() == 1 || reader_criterion == Criterion::One)
            || readers.len() == 1 && writer_criterion == Criterion::All;
        if !criterion_loosens {
            findings.add(&[], "COMBINED_TYPE_CHANGED", format!("the reader has {read} where the writer has {written}"));
            return Ok(());
        }
        let counts =
            || format!("the reader's {read} has {} members and the writer's has {}", readers.len(), writers.len());
        if readers.len() > writers.len() && reader_criterion == Criterion::All {
            findings.add(&[], "PRODUCT_TYPE_EXTENDED", counts());
        } else if readers.len() < writers.len() && writer_criterion != Criterion::All {
            findings.add(&[], "SUM_TYPE_NARROWED", counts());
        }

        self.comparison.budget.spend(readers.len() + writers.len())?;
        let mut matching = Matching::new(readers, writers);
        for seeker in 0..matching.seekers.len() {
            if !matching.place(seeker, self)? {
                let (side, keyword) = if matching.readers_seek { ("reader", read) } else { ("writer", written) };
                let explanation = format!("member {seeker} of the {side}'s {keyword} has no compatible counterpart");
                findings.add(&[], "COMBINED_TYPE_SUBSCHEMAS_CHANGED", explanation);
                let lone = [matching.seekers[seeker]];
                let spare: Vec<_> = matching.free.iter().map(|&partner| matching.partners[partner]).collect();
                let miss =
                    if matching.readers_seek { self.near_miss(&lone, &spare) } else { self.near_miss(&spare, &lone) };
                findings.nest(&[keyword, &seeker.to_string()], miss?);
                break;
            }
        }
        Ok(())
    }

    /// Why the first two members of one kind disagree, which is most often the change that the user made.
    fn near_miss(&mut self, readers: &[NodeId], writers: &[NodeId]) -> Result<Verdict, SchemaError> {
        for &reader in readers {
            for &writer in writers {
                if discriminant(self.reader.shape(reader)) == discriminant(self.writer.shape(writer)) {
                    return self.pair(reader, writer);
                }
            }
        }
        Ok(None)
    }
}

/// Gives each member of the shorter list (the seekers) a compatible partner of its own in the other.
///
/// Members are compared only as needed, so two long lists that are nearly the same take linear work.
struct Matching<'a> {
    readers_seek: bool,
    seekers: &'a [NodeId],
    partners: &'a [NodeId],
    free: BTreeSet<usize>,
    /// The seeker that holds each partner that is not free.
    holders: Vec<Option<usize>>,
    /// Where the next search starts: after the partner taken last.
    cursor: usize,
}

impl<'a> Matching<'a> {
    fn new(readers: &'a [NodeId], writers: &'a [NodeId]) -> Self {
        let readers_seek = readers.len() < writers.len();
        let (seekers, partners) = if readers_seek { (readers, writers) } else { (writers, readers) };
        let (free, holders) = ((0..partners.len()).collect(), vec![None; partners.len()]);
        Self { readers_seek, seekers, partners, free, holders, cursor: 0 }
    }

    fn suits(&self, seeker: usize, partner: usize, diff: &mut Diff) -> Result<bool, SchemaError> {
        let (seeker, partner) = (self.seekers[seeker], self.partners[partner]);
        Ok(if self.readers_seek { diff.pair(seeker, partner)? } else { diff.pair(partner, seeker)? }.is_none())
    }

    fn free_partner(&self, seeker: usize, diff: &mut Diff) -> Result<Option<usize>, SchemaError> {
        for &partner in self.free.range(self.cursor..).chain(self.free.range(..self.cursor)) {
            if self.suits(seeker, partner, diff)? {
                return Ok(Some(partner));
            }
        }
        Ok(None)
    }

    /// Finds `newcomer` a partner, moving earlier seekers to others if that helps.
    fn place(&mut self, newcomer: usize, diff: &mut Diff) -> Result<bool, SchemaError> {
        // For each seeker asked to move: who asks, and for which partner.
        let mut asked = HashMap::new();
        let mut queue = VecDeque::from([newcomer]);
        while let Some(seeker) = queue.pop_front() {
            if let Some(partner) = self.free_partner(seeker, diff)? {
                self.free.remove(&partner);
                self.cursor = partner;
                let mut next = Some((seeker, partner));
                while let Some((seeker, partner)) = next {
                    self.holders[partner] = Some(seeker);
                    next = asked.get(&seeker).copied();
                }
                return Ok(true);
            }
            diff.comparison.budget.spend(self.holders.len())?;
            for (partner, holder) in self.holders.iter().enumerate() {
                if let Some(holder) = *holder
                    && !asked.contains_key(&holder)
                    && self.suits(seeker, partner, diff)?
                {
                    asked.insert(holder, (seeker, partner));
                    queue.push_back(holder);
                }
            }
        }
        Ok(false)
    }
}
