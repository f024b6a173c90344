//! `append` writes one batch of an exact shape.

use lowmark_lab::Batch;

use super::{FromTable, MAX_RECORDS, Mistake, Plan, Step};
use crate::file::{FileError, Table};
use crate::runner::{Play, Stop};
use crate::scenario::TOPIC;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Append {
    partition: i32,
    batch: Batch,
}

impl FromTable for Append {
    fn from_table(table: &mut Table<'_>) -> Result<Self, FileError> {
        let partition = table.take("partition")?.unwrap_or(0);
        Ok(Self { partition, batch: table.read_as_json(Batch::from_json)? })
    }
}

impl Step for Append {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_partition(self.partition)?;
        plan.records += self.batch.records.len() + self.batch.count as usize;
        if plan.records > MAX_RECORDS as usize {
            return Err(Mistake::new("count", format!("a scenario may append at most {MAX_RECORDS} records")));
        }
        plan.require_no_producer()
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        play.lab.append(TOPIC, self.partition, std::slice::from_ref(&self.batch)).await?;
        Ok(())
    }
}
