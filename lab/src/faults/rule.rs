//! A fault rule, and its JSON form.

use lowmark_cluster::{BrokerId, Named, check_topic_name};
use lowmark_net::REGISTRY_CLIENT_ID;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::Action;
use super::names::{REGISTRY, apis_matching, is_rpc};
use crate::LabError;
use crate::fields::{excerpt, field_names, from_value, unknown_field};
use crate::hints::near_name;

/// The broker cuts a longer client id.
const MAX_CLIENT_ID_BYTES: usize = 255;
/// A longer name can be matched with `*`.
const MAX_NAME_BYTES: usize = 1024;

/// Which requests to change, and how. In `api` and in any name, `*` stands for any text.
///
/// The derived form has the action's fields in an object of their own. Users write them beside the others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
#[non_exhaustive]
pub struct Rule {
    pub api: String,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub client_id: Option<String>,
    pub broker: Option<BrokerId>,
    pub group: Option<String>,
    pub transactional_id: Option<String>,
    /// The number of matching requests to let pass first.
    #[serde(default)]
    pub skip: u64,
    /// How often it fires. 0 means until the rule is removed.
    pub times: u64,
    /// The share of matching requests on which it fires, above 0 and up to 1.
    pub share: Option<f64>,
    /// Decides which requests fall within the share.
    pub seed: Option<u64>,
    /// `Some(false)` if nobody should be warned when it never fires.
    pub must_fire: Option<bool>,
    pub action: Action,
}

/// A share is never NaN in a rule that passed its check.
impl Eq for Rule {}

/// [`Rule`] in its derived form.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Derived(#[serde(with = "Rule")] Rule);

impl Rule {
    /// A rule that fires once, on the next request of `api`. It is checked when it is added.
    pub fn new(api: impl Into<String>, action: Action) -> Self {
        Self {
            api: api.into(),
            topic: None,
            partition: None,
            client_id: None,
            broker: None,
            group: None,
            transactional_id: None,
            skip: 0,
            times: 1,
            share: None,
            seed: None,
            must_fire: None,
            action,
        }
    }

    pub fn topic(self, topic: impl Into<String>) -> Self {
        Self { topic: Some(topic.into()), ..self }
    }

    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    pub fn client_id(self, client_id: impl Into<String>) -> Self {
        Self { client_id: Some(client_id.into()), ..self }
    }

    pub fn group(self, group: impl Into<String>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    pub fn skip(self, skip: u64) -> Self {
        Self { skip, ..self }
    }

    pub fn times(self, times: u64) -> Self {
        Self { times, ..self }
    }

    /// Reads and checks a rule. A field that is null counts as absent.
    pub fn from_json(value: Value) -> Result<Self, LabError> {
        let Value::Object(mut given) = value else {
            return Err(LabError::Invalid(format!("expected an object, not {}", excerpt(&value.to_string()))));
        };
        let own_fields = field_names(|probe| Self::deserialize(probe).map(drop));
        given.retain(|_, value| !value.is_null());
        let (mut fields, action_fields): (Map<_, _>, Map<_, _>) =
            given.into_iter().partition(|(name, _)| own_fields.contains(&name.as_str()));
        // A typo is reported as a typo, and not as the field that it leaves missing.
        let near_own =
            |name: &&String| own_fields.iter().any(|own| strsim::damerau_levenshtein(excerpt(name), own) == 1);
        if let Some(typo) = action_fields.keys().find(near_own) {
            return Err(unknown_field(typo, own_fields));
        }
        if let Some(missing) = ["api", "action"].into_iter().find(|&name| !fields.contains_key(name)) {
            return Err(LabError::Invalid(format!("`{missing}` is required")));
        }
        fields["action"] = json!(read_action(fields["action"].take(), action_fields, own_fields)?);
        let default_times = if fields.contains_key("share") { 0 } else { 1 };
        fields.entry("times").or_insert(default_times.into());
        let Derived(rule) = from_value(fields.into())?;
        rule.check()?;
        Ok(rule)
    }

    /// The form that [`Self::from_json`] reads.
    pub fn to_json(&self) -> Value {
        let mut fields = json!(Derived(self.clone()));
        if let Value::Object(action) = fields["action"].clone() {
            for (name, own_fields) in action {
                fields["action"] = name.into();
                for (name, value) in own_fields.as_object().into_iter().flatten() {
                    fields[name] = value.clone();
                }
            }
        }
        fields.as_object().cloned().into_iter().flatten().filter(|(_, value)| !value.is_null()).collect()
    }

    /// Refuses a rule that could never fire.
    pub(super) fn check(&self) -> Result<(), LabError> {
        let apis = apis_matching(&self.api)?;
        self.action.check(&self.api)?;
        self.check_values()?;
        let api = &self.api;
        let can_name = |named| apis.iter().any(|api| api.can_name(named));
        if self.action.shapes_records() && !can_name(Named::Records) {
            let action = self.to_json()["action"].take();
            let cause = format!("{action} needs an `api` that returns records, such as Fetch, not {api}");
            return Err(LabError::field("action", cause));
        }
        // Where the request names no partition, a truncation's `topic` and `partition` say what to truncate.
        let truncates = self.action.truncates_before().is_some();
        if truncates
            && !can_name(Named::Partition)
            && self.exact_topic().is_none()
            && !(can_name(Named::Topic) && self.topic.is_some())
        {
            let cause = format!("{api} names no partition, so the rule must say which topic to truncate");
            return Err(LabError::field("topic", cause));
        }
        let matchers = [
            ("topic", self.topic.is_some() && !truncates, can_name(Named::Topic)),
            ("partition", self.partition.is_some() && !truncates, can_name(Named::Partition)),
            ("group", self.group.is_some(), can_name(Named::Group)),
            ("transactional_id", self.transactional_id.is_some(), can_name(Named::TransactionalId)),
            ("client_id", self.client_id.is_some(), *api != REGISTRY.name),
            ("broker", self.broker.is_some(), apis.iter().any(|api| *api != REGISTRY && !is_rpc(api.name))),
        ];
        match matchers.into_iter().find(|&(_, is_set, can_match)| is_set && !can_match) {
            Some((field, ..)) => {
                Err(LabError::field(field, format!("{api} names no {field}, so the rule would never fire")))
            }
            None => Ok(()),
        }
    }

    fn check_values(&self) -> Result<(), LabError> {
        if self.partition.is_some_and(|partition| partition < 0) {
            return Err(LabError::field("partition", "may not be negative"));
        }
        if let Some(topic) = &self.topic {
            let checked = check_topic_name(&topic.replace('*', "x"));
            checked.map_err(|error| LabError::field("topic", error))?;
        }
        let names = [
            ("client_id", &self.client_id, MAX_CLIENT_ID_BYTES),
            ("group", &self.group, MAX_NAME_BYTES),
            ("transactional_id", &self.transactional_id, MAX_NAME_BYTES),
        ];
        for (field, name, limit) in names {
            if name.as_ref().is_some_and(|name| name.len() > limit) {
                return Err(LabError::field(field, format!("is longer than {limit} bytes")));
            }
        }
        if self.client_id.as_deref() == Some(REGISTRY_CLIENT_ID) && self.exact_topic().is_none() {
            return Err(LabError::field("topic", "the registry's traffic matches only a rule that names its topic"));
        }
        match (self.share, self.seed) {
            (Some(share), _) if share > 0.0 && share <= 1.0 => Ok(()),
            (Some(_), _) => Err(LabError::field("share", "expected a number above 0 and up to 1")),
            (None, Some(_)) => Err(LabError::field("seed", "has no meaning without `share`")),
            (None, None) => Ok(()),
        }
    }

    /// The topic, unless it has a `*` in it.
    pub(super) fn exact_topic(&self) -> Option<&str> {
        self.topic.as_deref().filter(|topic| !topic.contains('*'))
    }
}

/// Reads the action called `name` from the fields that are not the rule's own.
fn read_action(name: Value, fields: Map<String, Value>, own_fields: &[&str]) -> Result<Action, LabError> {
    let name: String = from_value(name).map_err(|error| error.within("`action`"))?;
    let actions = field_names(|probe| Action::deserialize(probe).map(drop));
    if !actions.contains(&name.as_str()) {
        let hint = match near_name(&name, actions) {
            Some(near) => format!("did you mean {near:?}?"),
            None => format!("the actions are {}", actions.join(", ")),
        };
        return Err(LabError::field("action", format!("{:?} is unknown; {hint}", excerpt(&name))));
    }
    let unknown = |field: &str| {
        let cause = format!("the action {name:?} has no such field, and a rule's own are {}", own_fields.join(", "));
        LabError::field(excerpt(field), cause)
    };
    if let Ok(plain) = serde_json::from_value(json!(name)) {
        return fields.keys().next().map_or(Ok(plain), |field| Err(unknown(field)));
    }
    serde_path_to_error::deserialize(json!({ &name: fields })).map_err(|error| {
        let field = error.path().iter().nth(1).map(ToString::to_string);
        match field {
            Some(field) if error.inner().to_string().starts_with("unknown field") => unknown(&field),
            field => crate::fields::field_error(field, error.inner()),
        }
    })
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
