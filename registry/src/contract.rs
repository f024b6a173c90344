//! A schema's metadata and rules, which Confluent calls its data contract. Clients run the rules; we only keep them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, OnceLock};

use md5::{Digest, Md5};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::error::{Code, Result};
use crate::limits;

/// The property in which Confluent repeats a version's number, so that versions with one text can have different ids.
const VERSION_PROPERTY: &str = "confluent:version";
/// The property that lists the field names that `validateFields` forbids.
const RESERVED_PROPERTY: &str = "confluent:reserved";
const MAX_RULE_NAME_CHARS: usize = 256;

/// JSON that is served as it came, and read as a `T` only when needed. It takes little more memory than its text.
#[derive(Clone, Debug)]
pub(crate) struct Document<T>(Arc<(Box<RawValue>, OnceLock<T>)>);

impl<T: Default + Serialize + DeserializeOwned> Document<T> {
    pub fn new(fields: T) -> Self {
        let json = serde_json::value::to_raw_value(&fields).expect("maps with string keys serialize");
        Self(Arc::new((json, OnceLock::from(fields))))
    }

    pub fn json(&self) -> &str {
        self.0.0.get()
    }

    /// A stored document of another shape counts as empty.
    pub fn fields(&self) -> &T {
        self.0.1.get_or_init(|| serde_json::from_str(self.json()).unwrap_or_default())
    }

    /// Checks the size and the shape of the request's field `name`.
    pub fn check(&self, name: &str) -> Result<()> {
        if self.json().len() > limits::CONTRACT_BYTES {
            let limit = limits::CONTRACT_BYTES;
            return Err(Code::SchemaTooLarge.because(format!("'{name}' is larger than {limit} bytes")));
        }
        if !self.json().starts_with('{') {
            return Err(Code::BadRequest.because(format!("'{name}' must be a JSON object")));
        }
        let parsed = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(self.json()));
        parsed.map(drop).map_err(|error| Code::BadRequest.because(format!("'{name}' is not valid: {error}")))
    }
}

impl<T: Default + PartialEq + Serialize + DeserializeOwned> PartialEq for Document<T> {
    fn eq(&self, other: &Self) -> bool {
        self.json() == other.json() || self.fields() == other.fields()
    }
}

impl<T> Serialize for Document<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.0.serialize(serializer)
    }
}

impl<'de, T> Deserialize<'de> for Document<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Arc::new((Deserialize::deserialize(deserializer)?, OnceLock::new()))))
    }
}

/// What can be laid over an earlier value of its kind.
pub(crate) trait Overlay: Clone + Default + Serialize + DeserializeOwned {
    fn overlay(&mut self, newer: &Self);
}

/// Lays each document that is there over those before it.
pub(crate) fn merge<T: Overlay>(layers: [Option<&Document<T>>; 3]) -> Option<Document<T>> {
    layers.into_iter().flatten().cloned().reduce(|older, newer| {
        let mut fields = older.fields().clone();
        fields.overlay(newer.fields());
        Document::new(fields)
    })
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Metadata {
    #[serde(deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    tags: BTreeMap<String, BTreeSet<String>>,
    #[serde(deserialize_with = "texts", skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, String>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "BTreeSet::is_empty")]
    sensitive: BTreeSet<String>,
}

impl Overlay for Metadata {
    fn overlay(&mut self, newer: &Self) {
        self.tags.extend(newer.tags.clone());
        self.properties.extend(newer.properties.clone());
        self.sensitive.extend(newer.sensitive.clone());
    }
}

impl Metadata {
    pub fn version(&self) -> Option<i32> {
        self.properties.get(VERSION_PROPERTY)?.parse().ok()
    }

    pub fn with_version(&self, version: Option<i32>) -> Self {
        let mut changed = self.clone();
        match version {
            Some(version) => changed.properties.insert(VERSION_PROPERTY.into(), version.to_string()),
            None => changed.properties.remove(VERSION_PROPERTY),
        };
        changed
    }

    pub fn reserved_fields(&self) -> BTreeSet<&str> {
        let names = self.properties.get(RESERVED_PROPERTY).into_iter().flat_map(|list| list.split(','));
        names.map(str::trim).filter(|name| !name.is_empty()).collect()
    }

    /// Feeds a guid, in Confluent's order.
    pub fn hash_into(&self, hash: &mut Md5) {
        let tags = self.tags.iter().flat_map(|(path, tags)| [path].into_iter().chain(tags));
        let properties = self.properties.iter().flat_map(|(name, value)| [name, value]);
        for text in tags.chain(properties).chain(&self.sensitive) {
            hash.update(text);
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RuleSet {
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    migration_rules: Vec<Rule>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    domain_rules: Vec<Rule>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    encoding_rules: Vec<Rule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    enable_at: Option<String>,
}

impl Overlay for RuleSet {
    /// A rule replaces an older one of its name.
    fn overlay(&mut self, newer: &Self) {
        for (rules, added) in [
            (&mut self.migration_rules, &newer.migration_rules),
            (&mut self.domain_rules, &newer.domain_rules),
            (&mut self.encoding_rules, &newer.encoding_rules),
        ] {
            let replaced: HashSet<_> = added.iter().map(|rule| &rule.name).collect();
            rules.retain(|rule| !replaced.contains(&rule.name));
            rules.extend_from_slice(added);
        }
        self.enable_at = newer.enable_at.clone().or(self.enable_at.take());
    }
}

impl RuleSet {
    fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.migration_rules.iter().chain(&self.domain_rules).chain(&self.encoding_rules)
    }

    pub fn has_type(&self, wanted: &str) -> bool {
        self.rules().any(|rule| rule.r#type.as_deref() == Some(wanted))
    }

    pub fn validate(&self) -> Result<()> {
        let mut names = HashSet::new();
        for (index, rule) in self.rules().enumerate() {
            let modes = if index < self.migration_rules.len() {
                ["UPGRADE", "DOWNGRADE", "UPDOWN"]
            } else {
                ["WRITE", "READ", "WRITEREAD"]
            };
            let problem =
                if names.insert(&rule.name) { rule.problem(modes) } else { Some("its name is used twice".into()) };
            if let Some(problem) = problem {
                return Err(
                    Code::InvalidRuleSet.because(format!("The rule '{:.100}' is not valid: {problem}", rule.name))
                );
            }
        }
        Ok(())
    }

    /// Feeds a guid, in Confluent's order.
    pub fn hash_into(&self, hash: &mut Md5) {
        for rule in self.rules() {
            let head =
                [&rule.name].into_iter().chain(&rule.doc).chain([&rule.kind.0, &rule.mode.0]).chain(&rule.r#type);
            let params = rule.params.iter().flat_map(|(name, value)| [name, value]);
            let tail = rule.expr.iter().chain(&rule.on_success).chain(&rule.on_failure);
            for text in head.chain(&rule.tags).chain(params).chain(tail) {
                hash.update(text);
            }
            if rule.disabled {
                hash.update([1]);
            }
        }
        if let Some(environment) = &self.enable_at {
            hash.update(environment);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    /// It is required, which also keeps a list of empty objects from growing to a hundred times its size.
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    doc: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    kind: RuleKind,
    #[serde(default, deserialize_with = "or_default")]
    mode: RuleMode,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<String>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "BTreeSet::is_empty")]
    tags: BTreeSet<String>,
    #[serde(default, deserialize_with = "texts", skip_serializing_if = "BTreeMap::is_empty")]
    params: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expr: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    on_success: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    on_failure: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    disabled: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RuleKind(String);

impl Default for RuleKind {
    fn default() -> Self {
        Self("TRANSFORM".into())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RuleMode(String);

impl Default for RuleMode {
    fn default() -> Self {
        Self("WRITEREAD".into())
    }
}

impl Rule {
    /// `modes` are those of the rule's phase. The last one runs in both directions.
    fn problem(&self, modes: [&str; 3]) -> Option<String> {
        let has_plain_name = self.name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && self.name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
            && self.name.chars().count() <= MAX_RULE_NAME_CHARS;
        let has_two_actions = self.on_success.iter().chain(&self.on_failure).any(|action| action.contains(','));
        if !has_plain_name {
            Some(format!("a name is up to {MAX_RULE_NAME_CHARS} letters, digits, '_' and '-', led by a letter or '_'"))
        } else if self.r#type.is_none() {
            Some("it has no type".into())
        } else if !["TRANSFORM", "CONDITION"].contains(&self.kind.0.as_str()) {
            Some("its kind must be TRANSFORM or CONDITION".into())
        } else if !modes.contains(&self.mode.0.as_str()) {
            Some(format!("its mode must be one of {}", modes.join(", ")))
        } else if has_two_actions && self.mode.0 != modes[2] {
            Some(format!("two actions need the mode {}", modes[2]))
        } else {
            None
        }
    }
}

/// Clients send `null` for what is empty.
fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Reads a map of strings. As in Confluent, a number or a boolean stands for its text.
fn texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let values: BTreeMap<String, Box<RawValue>> = or_default(deserializer)?;
    let text = |value: &RawValue| serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned());
    Ok(values.into_iter().map(|(name, value)| (name, text(&value))).collect())
}
