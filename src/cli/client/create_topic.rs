//! `lowmark topics create`: over the admin API if it has schemas, else over Kafka's protocol.

use std::path::PathBuf;

use anyhow::ensure;
use clap::{Args, value_parser};
use lowmark_net::client::NewTopic;
use serde_json::{Map, Value, json};

use super::output::{counted, print_json, print_line};
use super::remote::{Admin, Kafka, Remote};
use super::schema_file::{self, SchemaType};
use super::topics::replication_factor;
use crate::cli::Outcome;
use crate::cli::broker_flags::key_value;

/// Create a topic, with its schemas if you give them; repeating the command is safe
#[derive(Args)]
#[command(after_help = "Examples:
  lowmark topics create orders --partitions 3
  lowmark topics create prices --config cleanup.policy=compact
  lowmark topics create orders --key-schema key.avsc --value-schema order.proto")]
pub struct CreateTopic {
    /// The topic
    name: String,
    /// How many partitions it has [default: the broker's num.partitions]
    #[arg(long, short, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// How many brokers hold each partition [default: as the cluster chooses]
    #[arg(long, short, value_name = "N", alias = "replicas", value_parser = value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// Set a topic config, by Kafka's name; repeatable
    #[arg(long = "config", short, value_name = "KEY=VALUE", alias = "set", value_parser = key_value)]
    configs: Vec<(String, String)>,
    /// Register this .avsc, .proto or .json file as NAME-key before the topic appears
    #[arg(long, value_name = "FILE")]
    key_schema: Option<PathBuf>,
    /// Register this .avsc, .proto or .json file as NAME-value before the topic appears
    #[arg(long, value_name = "FILE")]
    value_schema: Option<PathBuf>,
    /// The key schema's format, whatever its file is called
    #[arg(long, value_name = "TYPE", ignore_case = true, requires = "key_schema")]
    key_schema_type: Option<SchemaType>,
    /// The value schema's format, whatever its file is called
    #[arg(long, value_name = "TYPE", ignore_case = true, requires = "value_schema")]
    value_schema_type: Option<SchemaType>,
    /// The format of both schemas
    #[arg(long, value_name = "TYPE", ignore_case = true)]
    schema_type: Option<SchemaType>,
}

/// A broker describes a config in its own spelling: `0.5` for `0.50`, `true` for `TRUE`, `a,b` for `a, b`.
fn means_the_same(described: &str, given: &str) -> bool {
    let given = given.trim();
    if let (Ok(described), Ok(given)) = (described.parse::<i64>(), given.parse::<i64>()) {
        described == given
    } else if let (Ok(described), Ok(given)) = (described.parse::<f64>(), given.parse::<f64>()) {
        described == given
    } else if matches!(described, "true" | "false") {
        described.eq_ignore_ascii_case(given)
    } else {
        described.split(',').map(str::trim).eq(given.split(',').map(str::trim))
    }
}

impl CreateTopic {
    pub async fn run(self, remote: &Remote, json: bool) -> Outcome<()> {
        let schemas = self.schemas()?;
        let reply = if schemas.is_empty() && !remote.is_named_by_admin() {
            self.over_kafka(&remote.kafka().await?).await?
        } else {
            self.over_admin(&remote.admin().await?, schemas).await?
        };
        if json {
            return Ok(print_json(&reply)?);
        }
        let (name, partitions) = (&self.name, counted(reply["partitions"].as_u64().unwrap_or(0), "partition"));
        print_line(match reply["created"].as_bool() {
            Some(true) => format!("Created topic {name} with {partitions}."),
            _ => format!("Topic {name} already exists, with {partitions}."),
        })?;
        for schema in [&reply["key_schema"], &reply["value_schema"]] {
            if let Some(subject) = schema["subject"].as_str() {
                print_line(format!("Schema {} is version {} of subject {subject}.", schema["id"], schema["version"]))?;
            }
        }
        Ok(())
    }

    /// The request's fields that hold schemas.
    fn schemas(&self) -> Outcome<Map<String, Value>> {
        let roles = [
            ("key_schema", &self.key_schema, self.key_schema_type),
            ("value_schema", &self.value_schema, self.value_schema_type),
        ];
        let mut schemas = Map::new();
        for (field, path, schema_type) in roles {
            if let Some(path) = path {
                schemas.insert(field.into(), schema_file::registration(path, schema_type.or(self.schema_type))?);
            }
        }
        Ok(schemas)
    }

    async fn over_admin(&self, admin: &Admin, schemas: Map<String, Value>) -> Outcome<Value> {
        let mut body = Value::Object(schemas);
        body["name"] = json!(self.name);
        body["partitions"] = json!(self.partitions);
        body["replication_factor"] = json!(self.replication_factor);
        body["configs"] = self.configs.iter().cloned().collect();
        admin.http.post("/v1/topics", &body).await.map_err(|error| admin.explain(error))
    }

    async fn over_kafka(&self, kafka: &Kafka) -> Outcome<Value> {
        let name = &self.name;
        let wanted = NewTopic {
            name: name.clone(),
            partitions: self.partitions,
            replication_factor: self.replication_factor,
            configs: self.configs.clone(),
        };
        let created = match kafka.client.create_topic(&wanted).await {
            Ok(created) => created,
            Err(error) => return Err(kafka.explain(error).await),
        };
        let topic = kafka.topic(name).await?;
        let (partitions, replicas) = (topic.partitions.len(), replication_factor(&topic));
        if !created {
            let differs =
                |what| format!("topic {name:?} already exists, with {what}. Delete it, or choose another name");
            ensure!(
                self.partitions.is_none_or(|n| n as usize == partitions),
                differs(counted(partitions, "partition"))
            );
            ensure!(
                self.replication_factor.is_none_or(|n| n as usize == replicas),
                differs(counted(replicas, "replica"))
            );
            let present = kafka.client.describe_topic_configs(name).await?;
            for (key, value) in &self.configs {
                let current = present.iter().find(|entry| entry.name == *key).and_then(|entry| entry.value.as_deref());
                let is_same = current.is_some_and(|current| means_the_same(current, value));
                ensure!(is_same, differs(format!("another value of {key:?}")));
            }
        }
        Ok(json!({ "name": name, "partitions": partitions, "created": created }))
    }
}
