//! Drawing a consumer scenario from a seed. It keeps track of the log, so that every step can be played.

use serde_json::{Value, json};

use super::Draft;
use super::random::Random;
use crate::scenario::Role;

const KEYS: [&str; 4] = ["a", "b", "c", "d"];
const FETCH_ERRORS: [&str; 2] = ["NOT_LEADER_OR_FOLLOWER", "UNKNOWN_TOPIC_OR_PARTITION"];

#[derive(Clone, Copy, Default)]
struct Log {
    start: i64,
    end: i64,
    /// This is the last end that was not inside a transaction. An unclean election may cut here.
    boundary: i64,
    has_open_transaction: bool,
}

struct Drawer {
    random: Random,
    brokers: usize,
    is_compacted: bool,
    /// Only `earliest` says what a client does after an unclean election.
    may_lose_records: bool,
    logs: Vec<Log>,
    steps: Vec<Value>,
}

impl Drawer {
    fn any_partition(&mut self) -> usize {
        self.random.below(self.logs.len())
    }

    fn push(&mut self, partition: usize, mut step: Value) {
        if partition > 0 {
            step["partition"] = json!(partition);
        }
        self.steps.push(step);
    }

    fn append(&mut self, partition: usize, is_plain: bool) {
        let count = 1 + self.random.below(5);
        let mut step = if self.is_compacted {
            json!({ "do": "append", "keys": (0..count).map(|_| self.random.pick(&KEYS)).collect::<Vec<_>>() })
        } else {
            json!({ "do": "append", "count": count })
        };
        let mut log = self.logs[partition];
        if !log.has_open_transaction {
            log.boundary = log.end;
        }
        log.end += count as i64;
        match if is_plain { 0 } else { self.random.below(8) } {
            1 => step["codec"] = json!("gzip"),
            2 | 3 => step["producer"] = json!(true),
            outcome @ (4 | 5) => {
                step["transaction"] = json!(["commit", "abort"][outcome - 4]);
                log.end += 1;
            }
            6 if !log.has_open_transaction => {
                step["transaction"] = json!("open");
                log.has_open_transaction = true;
            }
            _ => {}
        }
        self.logs[partition] = log;
        self.push(partition, step);
    }

    fn end_transaction(&mut self, partition: usize) {
        if std::mem::take(&mut self.logs[partition].has_open_transaction) {
            let outcome = self.random.pick(&["commit", "abort"]);
            self.logs[partition].end += 1;
            self.push(partition, json!({ "do": "append", "transaction": outcome }));
        }
    }

    fn lone_marker(&mut self, partition: usize) {
        let outcome = self.random.pick(&["commit", "abort"]);
        self.logs[partition].end += 1;
        self.push(partition, json!({ "do": "marker", "transaction": outcome }));
    }

    fn truncate(&mut self, partition: usize) {
        let Log { start, end, .. } = self.logs[partition];
        let before = self.random.offset(start..=end);
        self.logs[partition].start = before;
        self.push(partition, json!({ "do": "truncate", "before": before }));
    }

    fn move_leader(&mut self, partition: usize) {
        let mut step = json!({ "do": "move_leader", "broker": self.random.below(self.brokers) });
        let Log { start, boundary, has_open_transaction, .. } = self.logs[partition];
        // Compaction would have made the old leader's batches differ from the new one's.
        if self.may_lose_records
            && !self.is_compacted
            && !has_open_transaction
            && boundary >= start
            && self.random.one_in(2)
        {
            step["lose_from"] = json!(boundary);
            self.logs[partition].end = boundary;
        }
        self.push(partition, step);
    }

    fn change_log(&mut self) {
        let partition = self.any_partition();
        match self.random.below(9) {
            0 | 1 => self.truncate(partition),
            2 | 3 if self.is_compacted => self.push(partition, json!({ "do": "compact" })),
            4 if self.brokers > 1 => self.move_leader(partition),
            5 if self.logs[partition].has_open_transaction => self.end_transaction(partition),
            6 => self.lone_marker(partition),
            _ => self.append(partition, false),
        }
    }

    fn set_the_scene(&mut self) {
        for partition in 0..self.logs.len() {
            for _ in 0..2 + self.random.below(3) {
                self.append(partition, false);
            }
            if self.random.one_in(2) {
                let offset = self.random.offset(0..=self.logs[partition].end);
                self.push(partition, json!({ "do": "commit", "offset": offset }));
            }
            if self.is_compacted {
                self.push(partition, json!({ "do": "compact" }));
            }
        }
        for _ in 0..self.random.below(3) {
            self.change_log();
        }
    }

    fn change_logs(&mut self) {
        for _ in 0..1 + self.random.below(4) {
            self.change_log();
        }
    }

    /// Sets the fault, and appends so that a fetch meets it. It stays set until `release`.
    fn meet(&mut self, partition: usize, mut fault: Value) {
        fault["name"] = json!("fetch");
        self.steps.push(fault);
        self.append(partition, true);
        self.steps.push(json!({ "do": "await_hits", "name": "fetch" }));
    }

    fn release(&mut self) {
        self.steps.push(json!({ "do": "release", "name": "fetch" }));
    }

    fn truncate_during_fetch(&mut self, partition: usize) {
        // Behind an open transaction, a fetch would find no records to restamp.
        self.end_transaction(partition);
        self.steps.push(json!({ "do": "await_end" }));
        let Log { start, end, .. } = self.logs[partition];
        let before = self.random.offset(start..=end + 1);
        self.logs[partition].start = before;
        let action = self.random.pick(&["truncate", "restamp_start"]);
        let fault =
            json!({ "do": "fault", "api": "Fetch", "action": action, "partition": partition, "before": before });
        self.meet(partition, fault);
        self.release();
    }

    /// Does something to the logs or the fetches of a client that has caught up.
    fn interfere(&mut self) {
        self.steps.push(json!({ "do": "await_end" }));
        let partition = self.any_partition();
        match self.random.below(6) {
            0 => {
                let at = self.random.pick(&["before_read", "after_read"]);
                self.meet(partition, json!({ "do": "fault", "api": "Fetch", "action": "hold", "at": at, "times": 0 }));
                self.change_logs();
                self.release();
            }
            1 | 2 => {
                let fault = self.random.request_fault("Fetch", &FETCH_ERRORS);
                self.meet(partition, fault);
                self.release();
            }
            3 => self.truncate_during_fetch(partition),
            4 => {
                self.push(partition, json!({ "do": "watermark", "hold": true }));
                self.append(partition, true);
                self.steps.push(json!({ "do": "await_end" }));
                self.push(partition, json!({ "do": "watermark", "hold": false }));
            }
            _ => self.change_logs(),
        }
    }

    fn disturb_group(&mut self) {
        self.steps.push(json!({ "do": "await_end" }));
        let broker = self.random.below(self.brokers);
        self.steps.push(match self.random.below(5) {
            0 if self.brokers > 1 => json!({ "do": "move_coordinator", "broker": broker }),
            1 if self.brokers > 1 => json!({ "do": "stop_broker", "broker": broker }),
            2 => json!({ "do": "evict" }),
            3 => json!({ "do": "start_member" }),
            _ => json!({ "do": "rebalance" }),
        });
        self.steps.push(json!({ "do": "await_stable" }));
    }
}

pub(super) fn draw(seed: u64) -> Draft {
    let mut random = Random::new(seed);
    let brokers = random.pick(&[1, 1, 3]);
    let partitions = random.pick(&[1, 1, 2]);
    let is_compacted = random.one_in(2);
    let is_latest = random.one_in(5);
    let mut draft = Draft::new(seed, Role::Consume);
    if is_latest {
        draft.header.push(r#"reset = "latest""#.into());
    }
    if brokers > 1 {
        draft.header.push(format!("brokers = {brokers}"));
    }
    if partitions > 1 {
        draft.header.push(format!("partitions = {partitions}"));
    }
    if is_compacted {
        draft.header.push(r#"configs = { "cleanup.policy" = "compact,delete" }"#.into());
    }

    let logs = vec![Log::default(); partitions];
    let mut drawer = Drawer { random, brokers, is_compacted, may_lose_records: !is_latest, logs, steps: Vec::new() };
    drawer.set_the_scene();
    if !drawer.random.one_in(3) {
        drawer.steps.push(json!({ "do": "fault", "api": "Fetch", "action": "one_batch", "times": 0 }));
    }
    drawer.steps.push(json!({ "do": "start" }));
    for _ in 0..drawer.random.below(4) {
        drawer.interfere();
    }
    // Under `latest`, a member that rejoins before its first commit rightly jumps over what follows.
    if !is_latest && drawer.random.one_in(3) {
        drawer.disturb_group();
    }
    drawer.steps.push(json!({ "do": "await_end" }));
    for partition in 0..partitions {
        drawer.end_transaction(partition);
        drawer.append(partition, true);
    }
    // This comes last, since a client may give up on a corrupt batch.
    if drawer.random.one_in(8) {
        drawer.steps.push(json!({ "do": "await_end" }));
        drawer.meet(0, json!({ "do": "fault", "api": "Fetch", "action": "corrupt" }));
    }
    Draft { steps: drawer.steps, ..draft }
}
