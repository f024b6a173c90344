//! Inputs that the samples do not show.

use std::collections::BTreeSet;

use bytes::Bytes;
use lowmark_lab::{BatchRecord, RecordValue, Transaction};

use super::{Fault, Leeway, Need, Staged};
use crate::check::Kind;
use crate::check::inputs::Debt;
use crate::check::run::Run;

/// Neither text, JSON, Protobuf nor the registry's wire format.
const GARBAGE_BYTES: &[u8] = b"\xff\xfe{\x00\xc3(garbage";
/// The registry's wire format, with a schema id that was never given out.
const UNKNOWN_SCHEMA_BYTES: &[u8] = b"\x00\x00\x0f\x42\x3f\x00\x02a";

const LOST_BATCH: (Kind, &str) =
    (Kind::Lost, "Handle errors record by record. A bad record must not take the rest of its batch with it.");
const DIVERTED_BATCH: (Kind, &str) =
    (Kind::Diverted, "Send only the bad record to the dead letters, and not its whole batch.");
const POISON_ADVICE: &[(Kind, &str)] = &[
    (Kind::Stuck, "Catch the error of a record that can never be read, log it or write a dead letter, and go on."),
    LOST_BATCH,
    DIVERTED_BATCH,
];

/// Feeds a round with one unsound record in each topic, just after the first sound one of its partition.
async fn poison(run: &mut Run<'_>, what: &str, spoil: fn(&mut BatchRecord)) -> Staged {
    let mut drafts = run.next_round().await?;
    let mut spoilt_topics = BTreeSet::new();
    for mut draft in run.spare_round(Debt::Excused).await? {
        if !spoilt_topics.insert(draft.place.0.clone()) {
            continue;
        }
        spoil(&mut draft.record);
        let neighbour = drafts.iter().position(|sound| sound.place == draft.place);
        drafts.insert(neighbour.map_or(0, |index| index + 1), draft);
    }
    let first = run.inputs.len();
    run.feed(drafts, None).await?;
    for unsound in run.inputs[first..].iter().filter(|input| input.debt == Debt::Excused) {
        run.timeline.action(format!("{unsound} is {what}"));
    }
    Ok(Leeway::OTHER_INPUTS)
}

pub const GARBAGE: Fault = Fault::new(
    "garbage-record",
    "One input's value was bytes that no format reads.",
    &[],
    |run| {
        Box::pin(poison(run, "garbage", |record| record.value = RecordValue::Bytes(Bytes::from_static(GARBAGE_BYTES))))
    },
    POISON_ADVICE,
);

pub const UNKNOWN_SCHEMA: Fault = Fault::new(
    "unknown-schema",
    "One input had a schema id that the registry does not know.",
    &[Need::Registry],
    |run| {
        Box::pin(poison(run, "of an unknown schema", |record| {
            record.value = RecordValue::Bytes(Bytes::from_static(UNKNOWN_SCHEMA_BYTES));
        }))
    },
    POISON_ADVICE,
);

pub const NULL_VALUE: Fault = Fault::new(
    "null-value",
    "One input was a tombstone: its value was null.",
    &[],
    |run| Box::pin(null_value(run)),
    &[(Kind::Stuck, "Test for a null value before you decode it."), LOST_BATCH, DIVERTED_BATCH],
);

async fn null_value(run: &mut Run<'_>) -> Staged {
    let first = run.inputs.len();
    let leeway = poison(run, "a tombstone", |record| record.value = RecordValue::Null).await?;
    // A tombstone may delete what earlier inputs of its key led to.
    let tombstones: Vec<_> = run.inputs[first..].iter().filter(|input| input.debt == Debt::Excused).cloned().collect();
    for tombstone in tombstones.iter().filter(|tombstone| tombstone.key.is_some()) {
        for input in &mut run.inputs {
            if input.place == tombstone.place && input.key == tombstone.key && input.offset < tombstone.offset {
                input.debt = Debt::Excused;
            }
        }
    }
    Ok(leeway)
}

pub const NULL_KEY: Fault = Fault::new(
    "null-key",
    "One input had no key.",
    &[],
    |run| Box::pin(poison(run, "without a key", |record| record.key = None)),
    &[(Kind::Stuck, "Test for a null key before you decode it."), LOST_BATCH, DIVERTED_BATCH],
);

pub const ABORTED_INPUT: Fault = Fault::new(
    "aborted-input",
    "Some inputs were written in a transaction that was then aborted.",
    &[],
    |run| Box::pin(aborted_input(run)),
    &[],
);

async fn aborted_input(run: &mut Run<'_>) -> Staged {
    let aborted = run.spare_round(Debt::Forbidden).await?;
    run.feed(aborted, Some(Transaction::Abort)).await?;
    run.timeline.action("aborted their transaction");
    run.feed_round().await?;
    // Results without tokens can show the mistake only by differing, and only a consumer that sees aborted records can.
    Ok(Leeway { results_may_differ: !run.traffic.reads_uncommitted, ..Leeway::NONE })
}

pub const GAPS: Fault = Fault::new(
    "compacted-input",
    "Its inputs had gaps between their offsets, as compaction leaves them.",
    &[],
    |run| Box::pin(gaps(run)),
    &[
        (Kind::Stuck, "Do not expect the next record at the last offset plus one."),
        (Kind::Duplicated, "Commit the last record's own offset plus one. Do not count records to find it."),
    ],
);

async fn gaps(run: &mut Run<'_>) -> Staged {
    let drafts = run.next_round().await?;
    run.feed_with_gaps(drafts).await?;
    run.timeline.action("two offsets are missing after each of them");
    Ok(Leeway { must_finish_unprompted: true, ..Leeway::OTHER_INPUTS })
}
