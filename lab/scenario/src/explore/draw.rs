//! Drawing a consumer scenario from a seed. It keeps track of the log, so that every step can be played.

use fastrand::Rng;
use serde_json::{Value, json};

use super::Draft;

const KEYS: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone, Copy, Default)]
struct Log {
    start: i64,
    end: i64,
    /// The last end that was not inside a transaction. An unclean election may cut here.
    boundary: i64,
    has_open_transaction: bool,
}

struct Drawer {
    random: Rng,
    brokers: i32,
    is_compacted: bool,
    /// Only `earliest` says what a client does after an unclean election.
    may_lose_records: bool,
    logs: Vec<Log>,
    steps: Vec<Value>,
}

impl Drawer {
    /// Only draws of a fixed width are used, so a seed means the same on every machine.
    fn below(&mut self, bound: usize) -> usize {
        self.random.u32(..bound as u32) as usize
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    fn any_partition(&mut self) -> usize {
        self.below(self.logs.len())
    }

    fn push(&mut self, partition: usize, mut step: Value) {
        if partition > 0 {
            step["partition"] = json!(partition);
        }
        self.steps.push(step);
    }

    fn append(&mut self, partition: usize, is_plain: bool) {
        let count = 1 + self.below(5);
        let mut step = match self.is_compacted {
            true => {
                json!({ "do": "append", "keys": (0..count).map(|_| KEYS[self.below(KEYS.len())]).collect::<Vec<_>>() })
            }
            false => json!({ "do": "append", "count": count }),
        };
        let mut log = self.logs[partition];
        if !log.has_open_transaction {
            log.boundary = log.end;
        }
        log.end += count as i64;
        match if is_plain { 0 } else { self.below(8) } {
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
            let outcome = ["commit", "abort"][self.below(2)];
            self.logs[partition].end += 1;
            self.push(partition, json!({ "do": "append", "transaction": outcome }));
        }
    }

    fn truncate(&mut self, partition: usize) {
        let Log { start, end, .. } = self.logs[partition];
        let before = self.random.i64(start..=end);
        self.logs[partition].start = before;
        self.push(partition, json!({ "do": "truncate", "before": before }));
    }

    fn move_leader(&mut self, partition: usize) {
        let mut step = json!({ "do": "move_leader", "broker": self.random.i32(0..self.brokers) });
        let Log { start, boundary, has_open_transaction, .. } = self.logs[partition];
        // Compaction would have made the old leader's batches differ from the new one's.
        if self.may_lose_records && !self.is_compacted && !has_open_transaction && boundary >= start && self.one_in(2) {
            step["lose_from"] = json!(boundary);
            self.logs[partition].end = boundary;
        }
        self.push(partition, step);
    }

    fn change_log(&mut self) {
        let partition = self.any_partition();
        match self.below(8) {
            0 | 1 => self.truncate(partition),
            2 | 3 if self.is_compacted => self.push(partition, json!({ "do": "compact" })),
            4 if self.brokers > 1 => self.move_leader(partition),
            5 if self.logs[partition].has_open_transaction => self.end_transaction(partition),
            _ => self.append(partition, false),
        }
    }

    fn set_the_scene(&mut self) {
        for partition in 0..self.logs.len() {
            for _ in 0..2 + self.below(3) {
                self.append(partition, false);
            }
            if self.one_in(2) {
                let offset = self.random.i64(0..=self.logs[partition].end);
                self.push(partition, json!({ "do": "commit", "offset": offset }));
            }
            if self.is_compacted {
                self.push(partition, json!({ "do": "compact" }));
            }
        }
        for _ in 0..self.below(3) {
            self.change_log();
        }
    }

    /// Changes the logs while a fetch is held, or while the client waits at their end.
    fn interfere(&mut self) {
        let holds_a_fetch = self.one_in(2);
        self.steps.push(json!({ "do": "await_end" }));
        if holds_a_fetch {
            let at = ["before_read", "after_read"][self.below(2)];
            self.steps.push(
                json!({ "do": "fault", "name": "fetch", "api": "Fetch", "action": "hold", "at": at, "times": 0 }),
            );
            let partition = self.any_partition();
            self.append(partition, true);
            self.steps.push(json!({ "do": "await_hits", "name": "fetch" }));
        }
        for _ in 0..1 + self.below(4) {
            self.change_log();
        }
        if holds_a_fetch {
            self.steps.push(json!({ "do": "release", "name": "fetch" }));
        }
    }
}

pub(super) fn draw(seed: u64) -> Draft {
    let mut random = Rng::with_seed(seed);
    let (brokers, partitions) = ([1, 1, 3][random.u8(..3) as usize], [1, 1, 2][random.u8(..3) as usize]);
    let (is_compacted, is_latest, cuts_replies) = (random.bool(), random.u8(..5) == 0, random.u8(..3) > 0);
    let logs = vec![Log::default(); partitions];
    let mut drawer = Drawer { random, brokers, is_compacted, may_lose_records: !is_latest, logs, steps: Vec::new() };
    drawer.set_the_scene();
    if cuts_replies {
        drawer.steps.push(json!({ "do": "fault", "api": "Fetch", "action": "one_batch", "times": 0 }));
    }
    drawer.steps.push(json!({ "do": "start" }));
    for _ in 0..drawer.below(3) {
        drawer.interfere();
    }
    drawer.steps.push(json!({ "do": "await_end" }));
    for partition in 0..partitions {
        drawer.end_transaction(partition);
        drawer.append(partition, true);
    }
    let header = [
        is_latest.then(|| r#"reset = "latest""#.into()),
        (brokers > 1).then(|| format!("brokers = {brokers}")),
        (partitions > 1).then(|| format!("partitions = {partitions}")),
        is_compacted.then(|| r#"configs = { "cleanup.policy" = "compact,delete" }"#.into()),
    ];
    Draft { seed, header: header.into_iter().flatten().collect(), steps: drawer.steps }
}
