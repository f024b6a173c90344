//! Drawing a producer scenario. Every fault is one that a producer should retry through.

use serde_json::{Value, json};

use super::Draft;
use super::random::Random;
use crate::scenario::Role;

const PRODUCE_ERRORS: [&str; 3] = ["NOT_LEADER_OR_FOLLOWER", "NOT_ENOUGH_REPLICAS", "REQUEST_TIMED_OUT"];
const COORDINATOR_ERRORS: [&str; 3] = ["NOT_COORDINATOR", "COORDINATOR_LOAD_IN_PROGRESS", "CONCURRENT_TRANSACTIONS"];

/// Draws what happens to the cluster while a request is held.
fn meanwhile(random: &mut Random, role: Role, brokers: usize) -> Option<Value> {
    let broker = random.below(brokers);
    match random.below(4) {
        0 if brokers > 1 => Some(json!({ "do": "move_leader", "broker": broker })),
        1 if brokers > 1 => Some(json!({ "do": "move_coordinator", "broker": broker })),
        2 if brokers > 1 => Some(json!({ "do": "stop_broker", "broker": broker })),
        _ if role == Role::Produce => Some(json!({ "do": "truncate", "before": -1 })),
        _ => None,
    }
}

pub(super) fn draw(seed: u64) -> Draft {
    let mut random = Random::new(seed);
    let role = random.pick(&[Role::Produce, Role::Transact]);
    let brokers = random.pick(&[1, 3]);
    let mut draft = Draft::new(seed, role);
    draft.header.push(format!("count = {}", 1 + random.below(30)));
    if brokers > 1 {
        draft.header.push(format!("brokers = {brokers}"));
    }
    if random.one_in(3) {
        draft.header.push("partitions = 2".into());
    }

    if random.one_in(2) {
        draft.steps.push(json!({ "do": "append", "count": 1 + random.below(5) }));
    }
    // Each of these fires on the first request, or on the retry that an earlier one causes.
    for _ in 0..1 + random.below(3) {
        let fault = if role == Role::Transact && random.one_in(2) {
            random.request_fault("EndTxn", &COORDINATOR_ERRORS)
        } else {
            random.request_fault("Produce", &PRODUCE_ERRORS)
        };
        draft.steps.push(fault);
    }
    if random.one_in(3) {
        draft.steps.push(json!({ "do": "start" }));
        return draft;
    }
    let api = if role == Role::Transact { random.pick(&["Produce", "EndTxn"]) } else { "Produce" };
    let at = random.pick(&["before_read", "after_read"]);
    draft.steps.push(json!({ "do": "fault", "name": "held", "api": api, "action": "hold", "at": at }));
    draft.steps.push(json!({ "do": "start" }));
    draft.steps.push(json!({ "do": "await_hits", "name": "held" }));
    draft.steps.extend(meanwhile(&mut random, role, brokers));
    draft.steps.push(json!({ "do": "release", "name": "held" }));
    draft
}
