//! The invariants that must hold whatever `_schemas` contains.

use std::collections::HashMap;

use bytes::Bytes;
use serde_json::json;

use crate::checkpoint;
use crate::log::Stored;
use crate::record::Draft;
use crate::replica::{Cursor, Prepared, Replica};
use crate::sequence::Stamp;
use crate::status::Status;

/// Replays `data` as `_schemas`, whose lines are keys and values in turn; an empty value is a tombstone.
///
/// # Panics
///
/// If the state is inconsistent, or a checkpoint of it does not replay to the same state.
pub fn fuzz_records(data: &[u8]) {
    let lines: Vec<_> = data.split(|byte| *byte == b'\n').map(Bytes::copy_from_slice).collect();
    let record = |(pair, offset): (&[Bytes], i64)| Stored {
        offset,
        timestamp_ms: 0,
        key: Some(pair[0].clone()),
        value: pair.get(1).filter(|value| !value.is_empty()).cloned(),
    };
    let records: Vec<_> = lines.chunks(2).zip(0..).map(record).collect();
    let replica = replay(&records, 0, records.len() as i64);
    assert!(serde_json::to_string(&Status::of(&replica, None)).is_ok());

    let mut uses = HashMap::new();
    for (_, version) in replica.state.all_versions() {
        *uses.entry((version.definition.context(), version.id)).or_insert(0) += 1;
    }
    for ((context, id), count) in uses {
        assert_eq!(replica.state.ids.binding(context, id).map(|bound| bound.uses), Some(count));
    }

    let begin = replica.cursor.position;
    let rewritten = land(&checkpoint::plan(&replica).drafts, begin, begin, Stamp::fresh_node());
    let restored = replay(&rewritten, begin, begin + rewritten.len() as i64);
    assert!(restored.is_whole());
    assert_eq!(contents(&restored), contents(&replica));
}

/// The records of a write that expected to land at `seq` and landed at `offset`.
pub(crate) fn land(drafts: &[Draft], seq: i64, offset: i64, node: i32) -> Vec<Stored> {
    let record = |(draft, index): (&Draft, i64)| Stored {
        offset: offset + index,
        timestamp_ms: 0,
        key: Some(draft.key_at(seq + index, node)),
        value: draft.value.clone(),
    };
    drafts.iter().zip(0..).map(record).collect()
}

pub(crate) fn replay(records: &[Stored], start: i64, end: i64) -> Replica {
    let mut replica = Replica::default();
    replica.skip_to(start);
    replica.advance(Prepared::new(records), Cursor { position: end, start, end, anchor: None });
    replica
}

/// Everything that the API can show, in a form that compares.
pub(crate) fn contents(replica: &Replica) -> Vec<String> {
    let state = &replica.state;
    let versions = state.all_versions().map(|(subject, v)| {
        let (format, text, references) = (v.definition.format.name(), &v.definition.text, &v.definition.references);
        json!([
            subject,
            v.number,
            v.id,
            v.deleted,
            format,
            text,
            references,
            v.definition.context(),
            v.definition.guid()
        ])
    });
    let configs = (state.configs.iter())
        .map(|(scope, c)| json!([scope, c.value.compatibility_level, c.value.normalize, c.value.foreign.len()]));
    let modes = state.modes.iter().map(|(scope, mode)| json!([scope, mode.value]));
    let mut lines: Vec<_> = versions.chain(configs).chain(modes).map(|line| line.to_string()).collect();
    lines.sort();
    lines
}
