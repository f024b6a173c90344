//! Seeded histories of writes, races, checkpoints, compactions, truncations, restarts, restores and resets.
//!
//! Through all of them an id never names two schemas in one context, and what was acknowledged is either served or
//! reported lost. `LOWMARK_HISTORY_SEEDS` runs more seeds.

use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;
use lowmark_registry::{ID_FLOOR_TOPIC, SCHEMAS_TOPIC, Transport};
use serde_json::{Value, json};

use crate::rig::{Api, Rig, avro, avro_text};

over_both_transports!(no_id_names_two_schemas_and_no_loss_is_silent);

const SUBJECTS: [&str; 5] = ["a", "b", ":.x:a", ":.x:b", ":.y:a"];
const STEPS: usize = 40;

struct History {
    rng: Rng,
    rig: Rig,
    registries: [Api; 2],
    /// The seed and the steps so far, for a failure's message.
    trace: String,
    /// The schema that each context's id has ever named.
    named: HashMap<(String, i64), String>,
    /// The subject, version and id of each registration that must be served.
    acknowledged: BTreeSet<(String, i64, i64)>,
    /// Where the log has ended between steps.
    ends: Vec<i64>,
    schemas: usize,
}

impl History {
    fn new(transport: Transport, seed: u64) -> Self {
        let rig = Rig::start(transport);
        Self {
            rng: Rng::with_seed(seed),
            registries: [rig.registry(), rig.registry()],
            rig,
            trace: format!("seed {seed}:"),
            named: HashMap::new(),
            acknowledged: BTreeSet::new(),
            ends: Vec::new(),
            schemas: 0,
        }
    }

    fn any_registry(&mut self) -> Api {
        self.registries[self.rng.usize(..2)].clone()
    }

    fn any_subject(&mut self) -> &'static str {
        SUBJECTS[self.rng.usize(..SUBJECTS.len())]
    }

    fn new_schema(&mut self) -> usize {
        self.schemas += 1;
        self.schemas
    }

    fn note_name(&mut self, subject: &str, id: i64, text: &str) {
        let context = subject.rsplit_once(':').map_or("", |(context, _)| context);
        let first = self.named.entry((context.to_owned(), id)).or_insert_with(|| text.to_owned());
        assert_eq!(first, text, "id {id} of {subject}; {}", self.trace);
    }

    fn note_reply(&mut self, subject: &str, schema: usize, reply: &Value) {
        let (version, id) = (reply["version"].as_i64().unwrap(), reply["id"].as_i64().unwrap());
        self.note_name(subject, id, &avro_text(schema));
        self.acknowledged.insert((subject.to_owned(), version, id));
    }

    async fn step(&mut self) {
        let steps = ["register", "register", "register", "erase", "race", "checkpoint", "compact", "truncate"];
        let step = self.rng.choice([&steps[..], &["restart", "restore", "reset"]].concat()).unwrap();
        self.trace += &format!(" {step}");
        match step {
            "register" => self.register().await,
            "erase" => self.erase().await,
            "race" => self.race().await,
            "checkpoint" => _ = self.any_registry().ok("POST /admin/checkpoint", Value::Null).await,
            "compact" => self.rig.compact().await,
            "truncate" => self.truncate().await,
            "restart" => self.registries[0] = self.rig.registry(),
            "restore" => self.restore().await,
            _ => self.reset().await,
        }
    }

    async fn register(&mut self) {
        let subject = self.any_subject();
        let schema = if self.rng.u8(..4) == 0 { self.rng.usize(..=self.schemas) } else { self.new_schema() };
        let reply = self.any_registry().ok(&format!("POST /subjects/{subject}/versions"), avro(schema)).await;
        self.note_reply(subject, schema, &reply);
    }

    async fn erase(&mut self) {
        let (subject, api) = (self.any_subject(), self.any_registry());
        if api.send(&format!("DELETE /subjects/{subject}"), String::new()).await.0 == 200 {
            api.delete(&format!("/subjects/{subject}?permanent=true")).await;
            self.acknowledged.retain(|(name, ..)| name != subject);
        }
    }

    /// Over Kafka this leaves a void record that has the winner's id.
    async fn race(&mut self) {
        let (slow_schema, fast_schema, [slow, fast]) = (self.new_schema(), self.new_schema(), self.registries.clone());
        let hold = self.rig.fault("Produce", json!({"action": "hold"})).await;
        let (lost, won) = tokio::join!(slow.ok("POST /subjects/slow/versions", avro(slow_schema)), async {
            self.rig.wait_for_hit(&hold).await;
            let won = fast.ok("POST /subjects/fast/versions", avro(fast_schema)).await;
            self.rig.remove(&hold).await;
            won
        });
        self.note_reply("slow", slow_schema, &lost);
        self.note_reply("fast", fast_schema, &won);
    }

    async fn truncate(&mut self) {
        let start = self.rig.bounds().await.0;
        let before = self.rng.choice(&self.ends).map_or(start, |end| start.max(*end));
        self.rig.truncate(before).await;
    }

    async fn restore(&mut self) {
        let new = Rig::start(self.rig.transport);
        for topic in [SCHEMAS_TOPIC, ID_FLOOR_TOPIC] {
            new.restore(topic, self.rig.records(topic).await).await;
        }
        self.registries = [new.registry(), new.registry()];
        self.rig = new;
        self.ends.clear();
    }

    /// The broker's own registry carries the ids over, and stores them with its next write.
    async fn reset(&mut self) {
        self.rig.admin.post("/v1/reset", &json!({})).await.unwrap();
        self.acknowledged.clear();
        self.ends.clear();
        self.register_with_built_in().await;
    }

    async fn register_with_built_in(&mut self) {
        let schema = self.new_schema();
        let reply = self.rig.built_in().post("/subjects/a/versions", &avro(schema)).await.unwrap();
        self.note_reply("a", schema, &reply);
    }

    /// Holds a registry that starts now, and one that has been running, to both promises.
    async fn check(&mut self) {
        for api in [self.rig.registry(), self.any_registry()] {
            let mut served = BTreeSet::new();
            for entry in api.get("/schemas?subjectPrefix=:*:").await.as_array().unwrap() {
                let (subject, id) = (entry["subject"].as_str().unwrap(), entry["id"].as_i64().unwrap());
                self.note_name(subject, id, entry["schema"].as_str().unwrap());
                served.insert((subject.to_owned(), entry["version"].as_i64().unwrap(), id));
            }
            if api.get("/status").await["history"] == "cut" {
                self.acknowledged.retain(|registration| served.contains(registration));
            }
            let lost: Vec<_> = self.acknowledged.difference(&served).collect();
            assert!(lost.is_empty(), "{lost:?} were lost in silence; {}", self.trace);
        }
        self.ends.push(self.rig.bounds().await.1);
    }
}

async fn no_id_names_two_schemas_and_no_loss_is_silent(rig: Rig) {
    let seeds = std::env::var("LOWMARK_HISTORY_SEEDS").map_or(4, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut history = History::new(rig.transport, seed);
        history.register_with_built_in().await;
        for _ in 0..STEPS {
            history.step().await;
            history.check().await;
        }
    }
}
