//! What the three config APIs share: naming a resource, and changing its configs.

use std::collections::{HashMap, HashSet};

use kafka_protocol::ResponseError;
use lowmark_cluster::config::{
    self, ConfigError, Definition, Kind, MAX_VALUE_BYTES, Overrides, TopicConfig, list_items, shortened,
};
use lowmark_cluster::{AdminError, BrokerId, Cluster, check_topic_name};
use lowmark_groups::OffsetReset;

use super::api_error::ApiError;
use super::{Context, Key};

pub(super) const TOPIC: i8 = 2;
pub(super) const BROKER: i8 = 4;
pub(super) const BROKER_LOGGER: i8 = 8;
pub(super) const CLIENT_METRICS: i8 = 16;
pub(super) const GROUP: i8 = 32;

/// The ACL resource that guards these configs. The cluster guards all but those of topics and groups.
pub(super) fn key(resource_type: i8, name: &str) -> Key<'_> {
    match resource_type {
        TOPIC => Key::topic(name),
        GROUP => Key::group(name),
        _ => Key::cluster(),
    }
}

/// A broker answers only for itself.
pub(super) fn own_broker_id(cx: &Context<'_>, name: &str) -> Result<BrokerId, ApiError> {
    let own = cx.session.broker;
    match name.parse::<BrokerId>() {
        Ok(broker) if broker == own => Ok(own),
        Ok(broker) => {
            Err(ApiError::invalid_request(format!("Unexpected broker id, expected {own}, but received {broker}")))
        }
        Err(_) => {
            Err(ApiError::invalid_request(format!("Broker id must be an integer, but it is: {}", shortened(name))))
        }
    }
}

pub(super) const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

pub(super) struct Change {
    pub name: String,
    pub operation: i8,
    pub value: Option<String>,
}

/// Changes to one resource, which succeed or fail together.
pub(super) struct Alteration {
    pub resource_type: i8,
    pub name: String,
    pub changes: Vec<Change>,
    /// Whether configs that it does not mention go back to their defaults.
    pub replaces_all: bool,
}

/// One outcome per alteration, in order.
pub(super) async fn alter_all(
    cx: &Context<'_>,
    all: Vec<Alteration>,
    validate_only: bool,
) -> Vec<Result<(), ApiError>> {
    let mut mentions = HashMap::<_, usize>::new();
    all.iter().for_each(|alteration| *mentions.entry(alteration.resource()).or_default() += 1);
    let repeated: Vec<_> = all.iter().map(|alteration| mentions[&alteration.resource()] > 1).collect();
    let mut outcomes = Vec::new();
    for (alteration, repeated) in all.into_iter().zip(repeated) {
        outcomes.push(if repeated {
            Err(ApiError::invalid_request("Each resource must appear at most once."))
        } else {
            alteration.run(cx, validate_only).await
        });
        tokio::task::coop::consume_budget().await;
    }
    if let Err(error) = cx.cluster.elect_where_allowed().await {
        tracing::warn!("an unclean election failed: {error}");
    }
    outcomes
}

impl Alteration {
    fn resource(&self) -> (i8, &str) {
        (self.resource_type, &self.name)
    }

    async fn run(self, cx: &Context<'_>, validate_only: bool) -> Result<(), ApiError> {
        self.check_form().map_err(ApiError::invalid_request)?;
        if let Some(change) = self.changes.iter().find(|change| !(SET..=SUBTRACT).contains(&change.operation)) {
            // Kafka trips over such an operation on a topic or a group.
            let trips = cx.parses_as_kafka() && matches!(self.resource_type, TOPIC | GROUP);
            let error = if trips { ResponseError::UnknownServerError } else { ResponseError::InvalidRequest };
            return Err(ApiError(error, format!("Unknown operation type {}", change.operation)));
        }
        match self.resource_type {
            TOPIC if self.name.is_empty() => Err(ApiError::invalid_request("Default topic resources are not allowed.")),
            TOPIC => Ok(self.alter_topic(&cx.cluster, validate_only).await?),
            BROKER => {
                let broker = (!self.name.is_empty()).then(|| own_broker_id(cx, &self.name)).transpose()?;
                self.alter_broker(&cx.cluster, broker, validate_only).await
            }
            BROKER_LOGGER if !self.replaces_all => {
                own_broker_id(cx, &self.name)?;
                let unknown = |logger: &Change| format!("Logger {} does not exist!", shortened(&logger.name));
                self.changes
                    .first()
                    .map_or(Ok(()), |logger| Err(ApiError(ResponseError::InvalidConfig, unknown(logger))))
            }
            GROUP if cx.cluster.config().profile().groups.has_configs => self.alter_group(cx, validate_only).await,
            CLIENT_METRICS => Err(ApiError::invalid_request("Client metrics subscriptions are not supported.")),
            other => Err(ApiError::invalid_request(format!("Unknown resource type {other}"))),
        }
    }

    fn check_form(&self) -> Result<(), String> {
        let mut names = HashSet::new();
        for Change { name, operation, value } in &self.changes {
            if !names.insert(name) {
                return Err("Error due to duplicate config keys".into());
            } else if value.is_none() && *operation != DELETE {
                return Err(format!("Null value not supported for : {}", shortened(name)));
            }
        }
        Ok(())
    }

    async fn alter_topic(self, cluster: &Cluster, validate_only: bool) -> Result<(), AdminError> {
        cluster.check_changeable()?;
        if cluster.topic(&self.name).is_none() {
            // Kafka checks the configs before it looks for the topic.
            let mut overrides = Overrides::new();
            self.apply(&mut overrides, config::topic_definition)?;
            check_topic_name(&self.name)?;
            cluster.config().check_topic_change(&Overrides::new(), &overrides)?;
            TopicConfig::resolve(&cluster.config(), overrides)?;
        }
        let name = self.name.clone();
        cluster
            .alter_topic_configs(name, validate_only, move |own| Ok(self.apply(own, config::topic_definition)?))
            .await
    }

    async fn alter_group(self, cx: &Context<'_>, validate_only: bool) -> Result<(), ApiError> {
        if self.name.is_empty() {
            return Err(ApiError::invalid_request("Default group resources are not allowed."));
        }
        let broker = cx.cluster.config();
        let altered = cx.server.groups.step(None, |groups, _| {
            let mut configs = groups.group_configs(&self.name);
            self.apply(&mut configs, config::group_definition).map_err(AdminError::from)?;
            broker.check_group_configs(&configs).map_err(AdminError::from)?;
            if configs.get("share.auto.offset.reset").is_some_and(|value| value.trim().parse::<OffsetReset>().is_err())
            {
                let cause = "share.auto.offset.reset must be earliest, latest or by_duration:PnDTnHnMn.nS.";
                return Err(ApiError(ResponseError::InvalidConfig, cause.into()));
            }
            if validate_only {
                return Ok(());
            }
            groups.set_group_configs(&self.name, configs).map_err(|refusal| ApiError(refusal.error, refusal.message))
        });
        altered.await?
    }

    /// `broker` is `None` for the whole cluster.
    async fn alter_broker(
        self,
        cluster: &Cluster,
        broker: Option<BrokerId>,
        validate_only: bool,
    ) -> Result<(), ApiError> {
        let current = cluster.config();
        let altered = cluster.alter_broker_configs(validate_only, move |dynamic| {
            let overrides = match broker {
                Some(broker) => dynamic.brokers.entry(broker).or_default(),
                None => &mut dynamic.cluster,
            };
            let stored = overrides.clone();
            self.apply(overrides, config::broker_definition)?;
            Ok(current.check_broker_change(&stored, overrides)?)
        });
        altered.await.map_err(|error| match &error {
            // Kafka calls a bad broker config an invalid request, and only a bad topic config an invalid config.
            AdminError::Config(cause @ (ConfigError::InvalidValue { .. } | ConfigError::NotAllowed(_))) => {
                ApiError::invalid_request(cause.to_string())
            }
            _ => error.into(),
        })
    }

    fn apply(
        &self,
        overrides: &mut Overrides,
        define: fn(&str) -> Option<&'static Definition>,
    ) -> Result<(), ConfigError> {
        if self.replaces_all {
            overrides.clear();
        }
        for Change { name, operation, value } in &self.changes {
            let given = value.as_deref().unwrap_or_default();
            match *operation {
                DELETE => overrides.remove(name),
                // An unknown name, or a value that is too long, is left for validation to refuse.
                APPEND | SUBTRACT if given.len() <= MAX_VALUE_BYTES => {
                    let definition = define(name);
                    if definition.is_some_and(|known| known.kind != Kind::List) {
                        return Err(ConfigError::NotAList(shortened(name)));
                    }
                    let default = definition.and_then(Definition::default_value);
                    let old = overrides.get(name).map(String::as_str).or(default).unwrap_or_default();
                    overrides.insert(name.clone(), edit_list(old, *operation, given))
                }
                _ => overrides.insert(name.clone(), given.to_owned()),
            };
        }
        Ok(())
    }
}

fn edit_list(old: &str, operation: i8, given: &str) -> String {
    let mut items: Vec<_> = list_items(old).collect();
    // Kafka does not trim these, so " delete" subtracts nothing.
    let given = given.split(',');
    if operation == APPEND {
        let mut present: HashSet<_> = items.iter().copied().collect();
        items.extend(given.filter(|item| present.insert(item)));
    } else {
        let mut unwanted: HashSet<_> = given.collect();
        items.retain(|item| !unwanted.remove(item));
    }
    items.join(",")
}
