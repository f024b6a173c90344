//! Seeded runs of writers that race on one log, as they do over Kafka, while it is compacted and checkpointed.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::json;

use crate::error::Result;
use crate::fuzz::{contents, fuzz_records, land, replay};
use crate::log::Stored;
use crate::model::{Mode, Selector};
use crate::parser::Parser;
use crate::plan::{delete, register, settings};
use crate::record::Draft;
use crate::replica::{Cursor, Prepared, Replica};
use crate::{SchemaRequest, checkpoint};

fn random_write(rng: &mut Rng, replica: &Replica, parser: &Parser) -> Result<Vec<Draft>> {
    let state = &replica.state;
    let subject = ["a", "b", ":.x:a"][rng.usize(..3)];
    let scope = rng.bool().then_some(subject);
    Ok(match rng.u8(..20) {
        0..6 => {
            let schema = json!({"type": "enum", "name": "E", "symbols": ["A"], "doc": rng.u8(..5).to_string()});
            let request: SchemaRequest = serde_json::from_value(json!({"schema": schema.to_string()})).unwrap();
            register::register(state, parser, subject, &request, register::Options::default())?.drafts
        }
        6..9 => delete::subject(state, subject, rng.bool())?.drafts,
        9..13 => delete::version(state, subject, Selector::Number(rng.i32(1..4)), rng.bool())?.drafts,
        13..15 => {
            let fields = [("compatibility".to_owned(), json!(rng.choice(["NONE", "FULL"])))];
            settings::put_config(state, scope, &settings::ConfigUpdate::new(fields.into_iter().collect())?)?.drafts
        }
        15 => settings::delete_config(state, scope)?.drafts,
        16 => settings::put_mode(state, scope, rng.choice([Mode::Import, Mode::ReadWrite]).unwrap(), false)?.drafts,
        17 => settings::delete_mode(state, scope, rng.bool())?.drafts,
        _ => checkpoint::plan(replica).drafts,
    })
}

/// Keeps each key's last record, unless that is a tombstone.
fn compact(log: &mut Vec<Stored>) {
    let last: HashMap<_, _> = log.iter().map(|record| (record.key.clone(), record.offset)).collect();
    log.retain(|record| record.value.is_some() && last[&record.key] == record.offset);
}

#[test]
fn a_fresh_replay_agrees_with_a_reader_that_saw_every_record() {
    let parser = Parser::default();
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let (mut log, mut start, mut witness) = (Vec::new(), 0, Replica::default());
        let mut in_flight = Vec::new();
        for _ in 0..120 {
            in_flight.extend(random_write(&mut rng, &witness, &parser).map(|drafts| (witness.cursor.position, drafts)));
            while !in_flight.is_empty() && rng.u8(..4) > 0 {
                let (seq, mut drafts) = in_flight.swap_remove(rng.usize(..in_flight.len()));
                if rng.u8(..6) == 0 {
                    // The writer was killed between two batches.
                    drafts.truncate(rng.usize(..=drafts.len()));
                }
                let records = land(&drafts, seq, witness.cursor.position, rng.i32(..0));
                let end = witness.cursor.position + records.len() as i64;
                witness.advance(Prepared::new(&records), Cursor { position: end, start, end, anchor: None });
                log.extend(records);
            }
            match rng.u8(..8) {
                0 => compact(&mut log),
                1 => start = witness.checkpoint().unwrap_or(start),
                _ => continue,
            }
            log.retain(|record| record.offset >= start);
            let fresh = replay(&log, start, witness.cursor.position);
            assert!(fresh.is_whole(), "seed {seed}");
            assert_eq!(contents(&fresh), contents(&witness), "seed {seed}");
        }
        assert_eq!(witness.malformed, 0, "seed {seed}");
    }
}

#[test]
fn damaged_records_never_break_the_state() {
    let sound = r#"{"keytype":"SCHEMA","subject":"a","version":1,"magic":1}
{"subject":"a","version":1,"id":1,"schema":"\"int\"","deleted":false}
{"keytype":"SCHEMA","subject":"a","version":2,"magic":1,"seq":1,"node":0}
{"id":2,"schemaType":"JSON","references":[{"name":"n","subject":"a","version":1}],"schema":"{}"}
{"keytype":"SCHEMA","subject":"b","version":1,"magic":1}
{"id":1,"schema":"\"int\"","metadata":{"properties":{"k":"v"}}}
{"keytype":"CONFIG","subject":null,"magic":0}
{"compatibilityLevel":"FULL","alias":"x"}
{"keytype":"DELETE_SUBJECT","subject":"a","magic":0}
{"subject":"a","version":1}
{"keytype":"NOOP","magic":0,"seq":5,"node":0}
{"checkpoint":"end","format":1,"begin":1}
{"keytype":"SCHEMA","subject":"a","version":3,"magic":1}
"#;
    let mut rng = Rng::with_seed(0);
    for _ in 0..2000 {
        let mut data = sound.as_bytes().to_vec();
        for _ in 0..rng.u8(..4) {
            let at = rng.usize(..data.len());
            data[at] = if data[at].is_ascii_digit() { rng.u8(b'0'..=b'4') } else { rng.u8(..) };
        }
        fuzz_records(&data);
    }
}
