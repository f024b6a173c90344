//! A broker, registries on its log, and ways to reach into that log.

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use lowmark::Broker;
use lowmark_net::client::{Client, ClientOptions, FetchOptions, NewTopic, OffsetSpec};
use lowmark_net::http::HttpClient;
use lowmark_net::security::ClientSecurity;
use lowmark_records::{BatchBuilder, Codec, Record};
use lowmark_registry::{LogEndpoint, Registry, RegistryConfig, SCHEMAS_TOPIC, Transport, TruncationPolicy};
use serde_json::{Value, json};
use tower::ServiceExt;

/// A key and a value; `Value::Null` makes a tombstone.
pub type Raw = (Value, Value);

pub struct Rig {
    pub broker: Broker,
    pub transport: Transport,
    pub admin: HttpClient,
    pub kafka: Client,
}

impl Rig {
    pub fn start(transport: Transport) -> Self {
        let name = if transport == Transport::Rpc { "rpc" } else { "kafka" };
        let broker = Broker::builder().brokers(2).set("schema.registry.transport", name).start().unwrap();
        let admin = HttpClient::new(&broker.admin_url(), ClientSecurity::default());
        let kafka = Client::new(&broker.bootstrap_servers(), ClientOptions::default());
        Self { broker, transport, admin, kafka }
    }

    /// A registry that has read nothing yet, like one that was just restarted.
    pub fn registry(&self) -> Api {
        self.registry_with(TruncationPolicy::Warn)
    }

    pub fn registry_with(&self, on_truncation: TruncationPolicy) -> Api {
        Api::new(RegistryConfig { on_truncation, ..RegistryConfig::default() }, self.endpoint())
    }

    /// The broker's own registry.
    pub fn built_in(&self) -> HttpClient {
        HttpClient::new(&self.broker.registry_url(), ClientSecurity::default())
    }

    pub fn endpoint(&self) -> LogEndpoint {
        let security = ClientSecurity::default();
        match self.transport {
            Transport::Rpc => LogEndpoint::Rpc { address: self.broker.rpc_addr().to_string(), security },
            Transport::Kafka => LogEndpoint::Kafka { address: self.broker.bootstrap_servers(), security },
        }
    }

    /// Adds a rule for `_schemas` and returns its path. `api` is Kafka's name, which is translated for gRPC.
    pub async fn fault(&self, api: &str, mut rule: Value) -> String {
        rule["api"] = match (self.transport, api) {
            (Transport::Kafka, _) => api.into(),
            (Transport::Rpc, "Fetch") => "rpc.Consume".into(),
            (Transport::Rpc, _) => format!("rpc.{api}").into(),
        };
        if rule["topic"].is_null() {
            rule["topic"] = SCHEMAS_TOPIC.into();
        }
        let id = self.admin.post("/v1/faults", &rule).await.unwrap()["id"].to_string();
        format!("/v1/faults/{}", id.trim_matches('"'))
    }

    pub async fn wait_for_hit(&self, rule: &str) {
        let found = self.admin.get(&format!("{rule}?wait_hits=1&timeout_ms=30000")).await.unwrap();
        assert_ne!(found["hits"], 0, "the rule never fired: {found}");
    }

    pub async fn remove(&self, rule: &str) {
        self.admin.delete(rule).await.unwrap();
    }

    /// Calls one of the lab's verbs on `_schemas`.
    pub async fn edit_log(&self, verb: &str, body: Value) -> Value {
        self.admin.post(&format!("/v1/topics/{SCHEMAS_TOPIC}/partitions/0/{verb}"), &body).await.unwrap()
    }

    pub async fn truncate(&self, before: i64) {
        self.edit_log("truncate", json!({"before": before})).await;
    }

    /// Compacts both of the registry's topics until their tombstones are gone too.
    pub async fn compact(&self) {
        for _ in 0..2 {
            for topic in [SCHEMAS_TOPIC, lowmark_registry::ID_FLOOR_TOPIC] {
                self.admin.post(&format!("/v1/topics/{topic}/partitions/0/compact"), &json!({})).await.unwrap();
            }
            self.admin.post("/v1/clock/advance", &json!({"ms": 2 * 24 * 3_600_000})).await.unwrap();
        }
    }

    /// Writes each record as a batch of its own, as another registry would.
    pub async fn write(&self, records: impl IntoIterator<Item = Raw>) {
        for record in records {
            self.write_batch(Codec::None, [record]).await;
        }
    }

    /// A string stands for its bytes, not for JSON.
    pub async fn write_batch(&self, codec: Codec, records: impl IntoIterator<Item = Raw>) {
        self.kafka.create_topic(&NewTopic::new(SCHEMAS_TOPIC, 1).config("cleanup.policy", "compact")).await.unwrap();
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        let mut batch = BatchBuilder::new(codec);
        for (key, value) in records {
            let value = (!value.is_null()).then(|| text(&value));
            batch.push(now_ms, Some(text(&key).as_bytes()), value.as_deref().map(str::as_bytes), &[]);
        }
        self.kafka.produce(SCHEMAS_TOPIC, 0, batch.finish()).await.unwrap();
    }

    /// Produces a backup into a new topic, as a console producer would: the records get the offsets from 0 on.
    pub async fn restore(&self, topic: &str, records: Vec<Record>) {
        self.kafka.create_topic(&NewTopic::new(topic, 1).config("cleanup.policy", "compact")).await.unwrap();
        for record in records {
            let mut batch = BatchBuilder::new(Codec::None);
            batch.push(
                std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64,
                record.key.as_deref(),
                record.value.as_deref(),
                &[],
            );
            self.kafka.produce(topic, 0, batch.finish()).await.unwrap();
        }
    }

    pub async fn bounds(&self) -> (i64, i64) {
        let offset = async |spec| self.kafka.list_offset(SCHEMAS_TOPIC, 0, spec).await.unwrap().0;
        (offset(OffsetSpec::Earliest).await, offset(OffsetSpec::Latest).await)
    }

    /// The first megabyte of a topic.
    pub async fn records(&self, topic: &str) -> Vec<Record> {
        let start = self.kafka.list_offset(topic, 0, OffsetSpec::Earliest).await.unwrap();
        self.kafka.fetch(topic, 0, start, FetchOptions::default()).await.unwrap().records().unwrap().0
    }
}

/// A registry's REST API, without a socket in between.
#[derive(Clone)]
pub struct Api {
    pub registry: Registry,
    router: Router,
}

impl Api {
    pub fn new(config: RegistryConfig, endpoint: LogEndpoint) -> Self {
        let registry = Registry::new(config, endpoint);
        Self { router: registry.router(), registry }
    }

    /// `line` is a method and a path. A reply that is not JSON comes back as a string.
    pub async fn send(&self, line: &str, body: String) -> (u16, Value) {
        let (method, path) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(path).body(Body::from(body)).unwrap();
        let reply = self.router.clone().oneshot(request).await.unwrap();
        let status = reply.status().as_u16();
        let bytes = to_bytes(reply.into_body(), usize::MAX).await.unwrap();
        (status, serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into()))
    }

    pub async fn ok(&self, line: &str, body: Value) -> Value {
        let (status, reply) = self.send(line, body.to_string()).await;
        assert_eq!(status, 200, "{line}: {reply}");
        reply
    }

    /// Expects this error code, and returns the message.
    pub async fn fails(&self, line: &str, body: Value, code: u16) -> String {
        let (status, reply) = self.send(line, body.to_string()).await;
        assert_eq!(reply["error_code"], code, "{line}: {reply}");
        assert_eq!(status.to_string(), code.to_string()[..3]);
        reply["message"].as_str().unwrap().to_owned()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), Value::Null).await
    }

    pub async fn delete(&self, path: &str) -> Value {
        self.ok(&format!("DELETE {path}"), Value::Null).await
    }

    /// Returns the id.
    pub async fn register(&self, subject: &str, body: Value) -> i64 {
        self.ok(&format!("POST /subjects/{subject}/versions"), body).await["id"].as_i64().unwrap()
    }

    /// Deletes a subject softly, then for good.
    pub async fn erase(&self, subject: &str) {
        self.delete(&format!("/subjects/{subject}")).await;
        self.delete(&format!("/subjects/{subject}?permanent=true")).await;
    }

    /// Every schema, soft-deleted ones included.
    pub async fn dump(&self) -> Value {
        self.get("/schemas?deleted=true").await
    }

    pub async fn metric(&self, name: &str) -> u64 {
        let (text, prefix) = (self.get("/metrics").await, format!("lowmark_registry_{name} "));
        text.as_str().unwrap().lines().find_map(|line| line.strip_prefix(&prefix)).unwrap().parse().unwrap()
    }
}

/// The text of an Avro schema. Those of different numbers differ, and are fully compatible.
pub fn avro_text(number: usize) -> String {
    json!({"type": "record", "name": "R", "fields": [{"name": format!("f{number}"), "type": "int", "default": 0}]})
        .to_string()
}

pub fn avro(number: usize) -> Value {
    json!({"schema": avro_text(number)})
}

/// An Avro schema that uses the `R` of this subject and version.
pub fn referrer(subject: &str, version: i32) -> Value {
    let schema = json!({"type": "record", "name": "Outer", "fields": [{"name": "inner", "type": "R"}]});
    json!({"schema": schema.to_string(), "references": [{"name": "R", "subject": subject, "version": version}]})
}

/// A registration as Confluent's registry writes it.
pub fn schema_record(subject: &str, version: i32, id: usize) -> Raw {
    (
        json!({"keytype": "SCHEMA", "subject": subject, "version": version, "magic": 1}),
        json!({"subject": subject, "version": version, "id": id, "schema": avro_text(id), "deleted": false}),
    )
}

/// The first version of each of the subjects `s1`, `s2`…, whose id is its number.
pub fn numbered(ids: std::ops::RangeInclusive<usize>) -> impl Iterator<Item = Raw> {
    ids.map(|id| schema_record(&format!("s{id}"), 1, id))
}
