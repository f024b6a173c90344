//! DescribeConfigs, for topics, groups, one broker, and the cluster's dynamic defaults. Types are reported from v3.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use lowmark_cluster::config::{BrokerConfig, Described, Synonym, source};
use lowmark_cluster::{Named, Operation, check_topic_name};

use super::api_error::ApiError;
use super::config_resource::{self, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC, own_broker_id};
use super::describe_log_dirs::log_dir;
use super::{Api, Context, Declaration, answered_by_resource};

/// One request may describe every topic once, and this many resources more. Without a limit, a small request that
/// repeats one resource could ask for gigabytes.
const MAX_EXTRA_RESOURCES: usize = 100;
/// A reply is charged to the memory budget in steps of this size, so an ordinary one is free.
const CHARGE_STEP_BYTES: usize = 1 << 20;

/// About what a result takes before it is encoded.
fn memory_bytes(result: &DescribeConfigsResult) -> usize {
    let of_config = |config: &DescribeConfigsResourceResult| {
        let text_bytes = config.name.len() + config.value.as_ref().map_or(0, |value| value.len());
        size_of_val(config) + size_of_val(&config.synonyms[..]) + text_bytes * (1 + config.synonyms.len())
    };
    result.configs.iter().map(of_config).sum()
}

async fn describe<'a>(
    cx: &Context<'_>,
    broker: &'a BrokerConfig,
    asked: &DescribeConfigsResource,
) -> Result<Vec<Described<'a>>, ApiError> {
    let name = asked.resource_name.as_str();
    match asked.resource_type {
        TOPIC => {
            check_topic_name(name)?;
            // Kafka sends no message with this error.
            let topic =
                cx.cluster.topic(name).ok_or(ApiError(ResponseError::UnknownTopicOrPartition, String::new()))?;
            Ok(topic.config.describe(broker))
        }
        BROKER if name.is_empty() => Ok(broker.describe_cluster()),
        BROKER => {
            let mut configs = broker.describe_broker(own_broker_id(cx, name)?);
            configs.iter_mut().for_each(|config| show_what_flags_decided(cx, config));
            Ok(configs)
        }
        GROUP if name.is_empty() => Err(ApiError::invalid_request("Group name must not be empty")),
        GROUP => Ok(broker.describe_group(&cx.server.groups.inspect(|groups| groups.group_configs(name)).await?)),
        // There are no log4j loggers and no metrics subscriptions.
        BROKER_LOGGER => own_broker_id(cx, name).map(|_| Vec::new()),
        _ if name.is_empty() => Err(ApiError::invalid_request("Client metrics subscription name must not be empty")),
        _ => Ok(Vec::new()),
    }
}

/// Tools read these to find a broker's id, address and folder, so they get the truth and not an ignored setting.
fn show_what_flags_decided(cx: &Context<'_>, config: &mut Described<'_>) {
    let listener = |host: &str, port: i32| {
        let security = cx.server.security_at(cx.session.local);
        let sasl = if security.mechanisms().is_empty() { "" } else { "SASL_" };
        let transport = if security.tls_acceptor().is_some() { "SSL" } else { "PLAINTEXT" };
        let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
        format!("{sasl}{transport}://{host}:{port}")
    };
    let value = Some(match config.name {
        "broker.id" | "node.id" => cx.session.broker.to_string(),
        "log.dirs" => log_dir(&cx.cluster),
        "listeners" => listener(&cx.session.local.ip().to_canonical().to_string(), cx.session.local.port().into()),
        "advertised.listeners" => {
            let (host, port) = cx.endpoint(cx.session.broker);
            listener(&host, port)
        }
        _ => return,
    });
    config.synonyms.retain(|synonym| synonym.source == source::DEFAULT);
    config.synonyms.insert(0, Synonym { name: config.name.into(), value: value.clone(), source: source::STATIC });
    (config.value, config.source) = (value, source::STATIC);
}

fn entry(config: Described<'_>, include_synonyms: bool) -> DescribeConfigsResourceResult {
    let synonyms = if include_synonyms { config.synonyms } else { Vec::new() };
    let synonyms = synonyms.into_iter().map(|synonym| {
        DescribeConfigsSynonym::default()
            .with_name(synonym.name.into())
            .with_value(synonym.value.map(Into::into))
            .with_source(synonym.source)
    });
    DescribeConfigsResourceResult::default()
        .with_name(config.name.to_owned().into())
        .with_value(config.value.map(Into::into))
        .with_read_only(config.read_only)
        .with_config_source(config.source)
        .with_is_sensitive(config.sensitive)
        .with_synonyms(synonyms.collect())
        .with_config_type(config.kind.map_or(0, |kind| kind as i8))
        .with_documentation(None)
}

fn result(
    asked: &DescribeConfigsResource,
    outcome: Result<Vec<Described<'_>>, ApiError>,
    include_synonyms: bool,
) -> DescribeConfigsResult {
    let result = DescribeConfigsResult::default()
        .with_resource_type(asked.resource_type)
        .with_resource_name(asked.resource_name.clone());
    match outcome {
        Ok(configs) => {
            let keys: HashSet<_> = asked.configuration_keys.iter().flatten().map(|key| key.as_str()).collect();
            let wanted = configs.into_iter().filter(|config| keys.is_empty() || keys.contains(config.name));
            result.with_configs(wanted.map(|config| entry(config, include_synonyms)).collect())
        }
        Err(ApiError(error, message)) => result.with_error_code(error.code()).with_error_message(Some(message.into())),
    }
}

impl Api for DescribeConfigsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=4;
    const NAMES: &'static [Named] = &[Named::Topic, Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        for asked in &self.resources {
            call.add(
                config_resource::key(asked.resource_type, &asked.resource_name).resource(Operation::DescribeConfigs),
            );
        }
    }

    async fn handle(self, cx: &mut Context<'_>) -> DescribeConfigsResponse {
        let mut known = vec![TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS];
        if cx.cluster.config().profile().groups.has_configs {
            known.push(GROUP);
        }
        if self.resources.iter().any(|asked| !known.contains(&asked.resource_type)) {
            return self.refuse(cx.version, ResponseError::InvalidRequest);
        }
        let broker = cx.cluster.config();
        let (mut described_topics, mut extra) = (HashSet::new(), 0);
        let mut results = Vec::new();
        let mut charges = Vec::new();
        let mut uncharged_bytes = 0;
        for asked in &self.resources {
            let is_new_topic = asked.resource_type == TOPIC && described_topics.insert(&asked.resource_name);
            extra += usize::from(!is_new_topic);
            if uncharged_bytes > CHARGE_STEP_BYTES
                && let Ok(charge) = cx.server.buffers.hold(uncharged_bytes)
            {
                charges.push(charge);
                uncharged_bytes = 0;
            }
            let outcome = if uncharged_bytes > CHARGE_STEP_BYTES {
                let cause = "The reply would pass queued.max.request.bytes. Describe fewer resources at once.";
                Err(ApiError(ResponseError::PolicyViolation, cause.into()))
            } else if !is_new_topic && extra > MAX_EXTRA_RESOURCES {
                let cause =
                    format!("One request may describe each topic once, and {MAX_EXTRA_RESOURCES} resources more.");
                Err(ApiError::invalid_request(cause))
            } else {
                describe(cx, &broker, asked).await
            };
            let result = result(asked, outcome, self.include_synonyms);
            uncharged_bytes += memory_bytes(&result);
            results.push(result);
            tokio::task::coop::consume_budget().await;
        }
        DescribeConfigsResponse::default().with_results(results)
    }

    fn refuse(self, _: i16, error: ResponseError) -> DescribeConfigsResponse {
        let results = self.resources.iter().map(|asked| result(asked, Err(error.into()), false));
        DescribeConfigsResponse::default().with_results(results.collect())
    }

    answered_by_resource! {
        request.resources: |asked| config_resource::key(asked.resource_type, &asked.resource_name),
        response.results: |answer| config_resource::key(answer.resource_type, &answer.resource_name),
    }
}
